import traceback
from importlib.metadata import EntryPoint, EntryPoints

import pytest
from worlds import SMALL_CITY

import wayside
from wayside import InputError
from wayside.caching import Policy, Predictor
from wayside.core import registry
from wayside.ml.schemes.aggregators import FedAvg
from wayside.ml.schemes.simple import All
from wayside.routing import Router

PLUGIN_SOURCE = """
from wayside.routing import Router

class Compiled(Router):
    max_hops: int = 1

    def should_send(self, node, peer, message):
        return self.hops[node, message] < self.max_hops and self.random() < 0.5

class Plain(Compiled):
    def setup(self):
        self.met = {}

    def on_meet(self, node, peer):
        self.met[node, peer] = self.now

class Broken(Router):
    def setup(self):
        self.seen = self.per_node()

    def on_meet(self, node, peer):
        self.seen[node + self.nodes] = 1

class Halves(Router):
    def setup(self):
        self.total = 0

    def add(self):
        self.total += 0.5

    def on_meet(self, node, peer):
        self.add()

    def should_send(self, node, peer, message):
        return self.total > 0

class Misspelt(Router):
    def shuld_send(self, node, peer, message):
        return False

class Short(Router):
    def should_send(self, node):
        return False

class Silent(Router):
    def should_send(self, node, peer, message):
        pass

class Huge(Router):
    def setup(self):
        self.everything = self.table((10**7, 10**7))
"""


@pytest.fixture
def run_plugins(write_file):
    path = write_file("mine.py", PLUGIN_SOURCE)

    def run_plugins(*names, **parameters):
        algorithms = [{"name": f"{path}:{name}", **parameters} for name in names]
        return wayside.run(SMALL_CITY | {"routing": {"algorithms": algorithms, "ttl": "20 min"}})

    return run_plugins


def test_interpreted_hooks_match_compiled_result_and_add_a_note(run_plugins):
    results = run_plugins("Compiled", "Plain", max_hops=2)
    compiled, interpreted = results["routing"].drop("algorithm", "cpu_s").rows()
    assert compiled == interpreted
    assert results.tables["routing_messages"]["hops"].max() == 3
    assert [note.split(",")[0] for note in results.manifest["notes"]] == ["Plain ran as plain Python"]


def test_exception_in_compiled_hook_has_traceback_to_its_source_line(run_plugins):
    with pytest.raises(IndexError) as exception_info:
        run_plugins("Broken")
    assert traceback.extract_tb(exception_info.tb)[-1].line == "self.seen[node + self.nodes] = 1"


def test_hook_without_return_value_raises_type_error(run_plugins):
    with pytest.raises(TypeError, match="returned None"):
        run_plugins("Silent")


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [("Misspelt", '"should_send"'), ("Short", "wrong arguments"), ("Huge", "memory"), ("Plane", "no class")],
)
def test_invalid_plugin_raises_input_error(run_plugins, name, expected_message):
    with pytest.raises(InputError, match=expected_message):
        run_plugins(name)


def test_algorithm_can_be_given_as_class_or_entry_point(monkeypatch):
    class NeverForwards(Router):
        def should_send(self, node, peer, message):
            return False

    entry_points = EntryPoints(
        [EntryPoint("theirs", "wayside.routing.routers.simple:Epidemic", "wayside.routers")]
    )
    monkeypatch.setattr(registry, "entry_points", entry_points.select)
    table = wayside.run(SMALL_CITY | {"routing": {"algorithms": [NeverForwards, "theirs", "epidemic"]}})[
        "routing"
    ]
    assert table["hops_mean"][0] == 1
    assert table["relayed"][1] == table["relayed"][2]


def test_integer_attribute_assigned_a_float_is_not_truncated(run_plugins):
    results = run_plugins("Halves")
    assert results["routing"]["hops_mean"][0] > 1
    assert "self.total began as int64" in results.manifest["notes"][0]


def test_router_that_edits_its_history_changes_no_other_run():
    class HistoryMutator(wayside.routing.LearningRouter):
        def train(self, history):
            history.topology.buffer_size[:] = 1

    def count_deliveries(*algorithms):
        return wayside.run(SMALL_CITY | {"routing": {"algorithms": algorithms, "spray_curve": []}})[
            "routing"
        ]["delivered"]

    assert count_deliveries(HistoryMutator, "epidemic")[1] == count_deliveries("epidemic")[0] > 0


def test_negative_integer_power_gives_pythons_result():
    class Integer(Router):
        def should_send(self, node, peer, message):
            return 2 ** -int(self.hops[node, message]) > 0.2

    class Square(Router):
        def should_send(self, node, peer, message):
            return self.hops[node, message] ** 2 < 5

    results = wayside.run(SMALL_CITY | {"routing": {"algorithms": [Integer, Square], "spray_curve": []}})
    assert results["routing"]["relayed"].n_unique() == 1
    assert [note.split()[0] for note in results.manifest["notes"]] == ["Integer"]


@pytest.mark.parametrize(
    ("study", "base", "method_name", "return_value", "pattern"),
    [
        ("routing", Router, "metrics", {"x": [1, 2]}, "dictionary of single values"),
        ("caching", Policy, "metrics", None, "`metrics` returned None"),
        ("caching", Predictor, "setup", None, "Define `prepare` instead"),
        ("learning", All, "get_sample_upload", "every_round", "returned 'every_round'"),
        ("learning", All, "select", None, "`select` returned None"),
    ],
)
def test_invalid_method_is_rejected_with_its_name(study, base, method_name, return_value, pattern):
    plugin = type("Invalid", (base,), {method_name: lambda self, *arguments: return_value})
    with pytest.raises(wayside.InputError, match=pattern):
        wayside.run(SMALL_CITY | {study: {"algorithms": [plugin]}})


def test_selector_and_aggregator_cannot_report_the_same_metric():
    selector, aggregator = (
        type("Counting", (base,), {"metrics": lambda self: {"n": 1}}) for base in (All, FedAvg)
    )
    with pytest.raises(wayside.InputError, match='returned "n"'):
        wayside.run(
            SMALL_CITY | {"learning": {"algorithms": [selector], "aggregation": aggregator, "rounds": 1}}
        )
