"""Every name that the manual shows is imported and used as the manual shows it. None may be renamed."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest
import samples
from worlds import SMALL_CITY

import wayside
from wayside.caching import Policy, Predictor
from wayside.learning import Aggregator, Plan, Selector
from wayside.ml.schemes.aggregators import FedAvg
from wayside.ml.schemes.simple import All
from wayside.routing import LearningRouter, Router
from wayside.routing.routers.spray import SprayAndWait
from wayside.study import Outcome
from wayside.units import Duration

SIGNATURES = re.findall(
    r"^\| `(\w+)\((.*)\)` \|",
    (Path(__file__).parents[1] / "docs/scenarios.md").read_text("utf-8"),
    re.MULTILINE,
)
ROUTING = SMALL_CITY | {"routing": {"algorithms": ["direct", "epidemic"], "spray_curve": []}}
called_hooks = set()


def run_plugin(study, algorithm, **settings):
    """Return the run's row of metrics, and the names of the hooks that were called."""
    called_hooks.clear()
    results = wayside.run(SMALL_CITY | {study: {"algorithms": [algorithm], **settings}}, jobs=1)
    return results[study].row(0, named=True), set(called_hooks)


def record_hooks(**return_values):
    """Return a class decorator that defines each hook to record its call and return the given value."""

    def create_hook(name):
        return lambda self, *arguments: called_hooks.add(name) or return_values[name]

    return lambda base: type(base.__name__, (base,), {name: create_hook(name) for name in return_values})


def get_shapes(owner, names):
    return {np.shape(getattr(owner, name)) for name in names.split()}


def test_manual_lists_every_exported_function():
    assert {name for name, _ in SIGNATURES} == set(wayside.__all__) - {"InputError", "Results", "Scenario"}


@pytest.mark.parametrize(("name", "parameters"), SIGNATURES)
def test_function_has_the_documented_parameters_and_defaults(name, parameters):
    actual = inspect.signature(getattr(wayside, name)).parameters
    expected = inspect.signature(eval(f"lambda {parameters}: None")).parameters
    for index, parameter in enumerate(expected.values()):
        if parameter.kind == parameter.VAR_KEYWORD:
            assert list(actual.values())[-1].kind == parameter.kind
        else:
            assert actual[parameter.name].default == parameter.default
        if parameter.kind == parameter.POSITIONAL_OR_KEYWORD:
            assert list(actual)[index] == parameter.name


def test_results_are_counted_stored_loaded_and_redrawn(tmp_path):
    scenario = wayside.load_scenario(source=ROUTING, changes={"seeds": 2})
    assert isinstance(scenario, wayside.Scenario)
    assert wayside.count_runs(scenario=scenario, out=tmp_path, changes=None).runs == 4
    wayside.run(scenario=scenario, out=tmp_path, changes=None, jobs=1, cluster=None, fresh=True, report=False)
    wayside.redraw(folder=tmp_path, tracks=True)
    results = wayside.load(folder=tmp_path)
    assert (tmp_path / "report.html").exists()
    assert results["routing"].height == 4
    assert results.tables["routing_messages"].height > 4
    assert results.summary("routing")["algorithm"].n_unique() == 2
    assert "epidemic" in results.verdicts("routing")[0]
    assert "epidemic" in results.latex("routing")
    assert {type(figure).__name__ for figure in results.figures("routing").values()} == {"Figure"}
    assert results.manifest["scenario"]["seeds"] == 2
    assert dict(results.files) == {}


def test_file_functions_read_and_write_a_trace(write_file, tmp_path):
    trace = write_file("trace.csv", samples.GPS)
    assert wayside.inspect(path=trace)["kind"] == "tracks"
    wayside.init(path=trace, out=tmp_path / "scenario.toml")
    wayside.write_contacts(source=trace, out=tmp_path / "contacts.txt", range="5 km")
    wayside.write_tracks(source=trace, out=tmp_path / "tracks.tcl", format="ns2", step="10 s")
    assert "[mobility]" in (tmp_path / "scenario.toml").read_text()
    assert "CONN" in (tmp_path / "contacts.txt").read_text()
    assert "setdest" in (tmp_path / "tracks.tcl").read_text()
    with pytest.raises(wayside.InputError):
        wayside.inspect(tmp_path / "missing.csv")


def test_plan_returns_its_sites_tables_facts_and_verdicts():
    plan = wayside.plan(source=SMALL_CITY, out=None, sites=2, changes={"plan.most_candidates": 50})
    assert plan.sites.height == plan.tables["sites"].height == plan.facts["new"] == 2
    assert plan.verdicts()


def test_router_has_its_documented_hooks_and_attributes():
    hooks = dict.fromkeys(["on_create", "on_meet", "on_part", "on_transfer"])
    hooks |= {"send_priority": 0.0, "keep_priority": 0.0, "keeps_copy": True}

    @record_hooks(**hooks)
    class Complete(Router):
        timeout: Duration = 60.0

        def setup(self):
            nodes, messages = self.nodes, len(self.size)
            self.tables = [
                self.per_node(),
                self.per_pair(fill=1),
                self.per_message(),
                self.per_copy(np.int16),
            ]
            assert [table.shape for table in self.tables] == [
                (nodes,),
                (nodes, nodes),
                (messages,),
                (nodes, messages),
            ]
            assert self.table((2, 3)).shape == (2, 3)
            assert get_shapes(self, "source destination size created expires") == {(messages,)}
            assert get_shapes(self, "hops arrived") == {(nodes, messages)}
            assert get_shapes(self, "is_site buffer_size buffer_used buffer_changes") == {(nodes,)}
            assert self.timeout == 120

        def should_send(self, node, peer, message):
            assert self.holds(node, message)
            assert message in self.messages_at(node)
            assert self.created[message] <= self.now
            self.spend(1)
            return self.random() < 0.5

    row, called = run_plugin(
        "routing", {"name": Complete, "timeout": "2 min"}, buffer="2 MB", messages={"every": "5 min"}
    )
    assert called == hooks.keys()
    assert row["control_bytes"] > 0


def test_built_in_router_can_be_subclassed():
    class Reordered(SprayAndWait):
        def send_priority(self, node, peer, message):
            return self.created[message]

    assert 0 < run_plugin("routing", {"name": Reordered, "copies": 2})[0]["relays_per_message"] <= 3


def test_learning_router_has_its_documented_history():
    class Complete(LearningRouter):
        def needs_history(self):
            return True

        def train(self, history):
            fields = {"x", "y", "speed", "heading", "driven", "time_of_day", "line"}
            assert set(self.situation.dtype.names) == set(history.situations.dtype.names) == fields
            assert len(history.contacts.a) == len(history.contacts.b) == len(history.situations)
            history.rehearse(Router(), history.messages)
            self.message_count = len(history.messages)

        def learned(self):
            return Outcome({"message_count": self.message_count})

    assert run_plugin("routing", Complete, messages={"every": "7 min"})[0]["message_count"] == 4


def test_policy_has_its_documented_hooks_and_attributes():
    hooks = dict.fromkeys(["on_hit", "on_insert", "on_evict"]) | {"admit": True}

    @record_hooks(**hooks)
    class Complete(Policy):
        def victim(self, site):
            return self.rng.choice(np.flatnonzero(self.holds[site]))

        def plan(self, recent):
            assert get_shapes(recent, "time vehicle user item site rating") == {(len(recent.time),)}
            assert (recent.time < self.now).all()
            assert get_shapes(self, "size weight") == {(self.items,)}
            assert self.table((self.sites, self.items)).shape == self.holds.shape
            assert len(self.used) == len(self.neighbours) == self.sites
            assert (self.slot, self.by_size, self.users) == (300, False, len(self.features.users))
            assert len(self.features.genres) == len(self.features.items) <= self.request + 1
            vehicles = self.surroundings.get_vehicles(seconds_ago=1)
            assert get_shapes(vehicles, "position velocity") == {(len(vehicles.vehicle), 2)}
            assert (self.surroundings.find_sites(vehicles.position) == vehicles.site).all()
            assert (self.surroundings.vehicle_count, self.surroundings.site_range) == (30, 500)
            assert 0 < self.surroundings.neighbour_hit_value < 1
            best = self.best(np.full(self.items, 1 + self.random()))
            assert len(best) == self.capacity
            return [best] * self.sites

    assert run_plugin("caching", Complete, capacity=3)[1] == hooks.keys()


@pytest.mark.parametrize("hook", ["scores", "demand"])
def test_predictor_forecasts_by_user_or_by_site(hook):
    @record_hooks(prepare=None, observe=None)
    class Base(Predictor):
        pass

    forecasts = {
        "scores": lambda self, users: np.ones((len(users), self.history.items)),
        "demand": lambda self: np.ones((self.sites, self.history.items)),
    }
    row, called = run_plugin("caching", type("Complete", (Base,), {hook: forecasts[hook]}))
    assert called == {"prepare", "observe"}
    assert row["hits"] > 0


def test_selector_has_its_documented_candidates_and_report():
    class Complete(Selector):
        def setup(self):
            self.report_count = 0

        def select(self, candidates, count):
            arrays = "vehicle site samples cpu uplink downlink battery stay road_ahead time energy"
            assert get_shapes(candidates, arrays) == {(len(candidates.vehicle),)}
            assert candidates.energy_at(candidates.cpu) == pytest.approx(candidates.energy)
            assert candidates.cpu_for(candidates.time) == pytest.approx(candidates.cpu)
            assert candidates.round >= 0
            assert candidates.now >= 1800
            assert self.vehicles == 30
            rows = self.rng.permutation(len(candidates.vehicle))[:count]
            return Plan(vehicle=candidates.vehicle[rows], cpu=candidates.cpu[rows], deadline=60, passes=2)

        def observe(self, report):
            assert get_shapes(report, "vehicle arrived time energy loss") == {(len(report.vehicle),)}
            self.report_count += 1

        def metrics(self):
            return {"report_count": self.report_count}

    assert run_plugin("learning", Complete, rounds=2)[0]["report_count"] == 2


def test_aggregator_has_its_documented_updates():
    class Complete(Aggregator):
        asynchronous, buffer, proximal = True, 2, 0.1

        def aggregate(self, weights, updates):
            assert get_shapes(updates, "vehicle site samples staleness") == {(2,)}
            assert get_shapes(updates, "change start") == {(2, len(weights))}
            called_hooks.add("aggregate")
            return weights

    assert run_plugin("learning", Complete, rounds=2)[1] == {"aggregate"}


@pytest.mark.parametrize(
    ("study", "base"),
    [("routing", SprayAndWait), ("caching", Policy), ("learning", All), ("learning", FedAvg)],
)
def test_every_interface_has_the_common_attributes(study, base):
    class Common(base):
        def setup(self):
            super().setup()
            self.values = self.table(2, np.int64, fill=3)

        def metrics(self):
            return {
                "end": self.now,
                "warmup_s": self.warmup,
                "total": self.values.sum() + self.rng.integers(1),
            }

    row, _ = run_plugin(study, Common)
    assert (row["warmup_s"], row["total"]) == (1800, 6)
    assert 1800 < row["end"] <= 7200


def test_selector_keeps_its_own_attributes_with_the_common_names():
    class Own(All):
        warmup = 3
        now: float

        def select(self, candidates, count):
            self.now = -1
            return super().select(candidates, count)

        def metrics(self):
            return {"own": self.warmup * self.now}

    assert run_plugin("learning", Own, rounds=2)[0]["own"] == -3
    assert not {"warmup", "now"} & Own().get_parameter_values().keys()
