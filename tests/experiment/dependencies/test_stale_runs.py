"""After any edit, a command gives what `--fresh` gives; with no edit, it reuses the stored runs."""

import os
import sys
import textwrap

import numpy as np
import pytest

import wayside
from wayside import InputError
from wayside.core.jit import hooks
from wayside.experiment.store.runs import RunStore
from wayside.routing.study import RoutingTrial

WORLD_TOML = """
mobility = { generator = "city", vehicles = 12, end = "40 min" }
radio = { rate = "6 Mbit/s", range = "400 m" }
"""
ROUTER_TEMPLATE = """
import importlib, json, os, runpy, subprocess, sys
from pathlib import Path

import numpy as np
from wayside.routing import Router

HERE = Path(__file__).parent
{module}

class Mine(Router):
    directory: Path = Path("data")
    paths: list[Path] = []
    table: dict[str, Path] = {{}}

    def setup(self):
        self.relays = float({expression})

    def should_send(self, node, peer, message):
        return self.relays > 0.5
"""


@pytest.fixture
def create_scenario(write_file):
    def create_scenario(expression, module="", parameters="", seeds=1):
        write_file(
            "plugins/mine.py", ROUTER_TEMPLATE.format(module=textwrap.dedent(module), expression=expression)
        )
        routing = f'[routing]\nalgorithms = [{{ name = "plugins/mine.py:Mine"{parameters} }}]'
        return write_file("scenario.toml", f"seeds = {seeds}{WORLD_TOML}{routing}")

    return create_scenario


def run_scenario(scenario, **options):
    """Return whether each run relayed messages, and how many runs were not reused."""
    results = wayside.run(scenario, scenario.parent / "out", jobs=1, report=False, **options)
    return (results["routing"]["hops_mean"] > 1).to_list(), results.manifest["runs_done_now"]


READ_CASES = {
    "directory": ("(self.directory / 'p').read_text()", "", ', directory = "other"', "other/p", "{}"),
    "default directory": ("(self.directory / 'p').read_text()", "", "", "data/p", "{}"),
    "list": ("self.paths[0].read_text()", "", ', paths = ["p"]', "p", "{}"),
    "table": ("np.loadtxt(self.table['a'])", "", ', table = { a = "p" }', "p", "{}"),
    "sibling": ("(HERE / 'p').read_text()", "", "", "plugins/p", "{}"),
    "at import": ("VALUE", "VALUE = (HERE / 'p').read_text()", "", "plugins/p", "{}"),
    "sys.path": (
        "far.VALUE",
        "sys.path.insert(0, str(HERE.parent / 'lib'))\nimport far",
        "",
        "lib/far.py",
        "VALUE = {}",
    ),
    "importlib": ("importlib.import_module('ne' + 'ar').VALUE", "", "", "plugins/near.py", "VALUE = {}"),
    "package": ("part.VALUE", "from package import part", "", "plugins/package/part.py", "VALUE = {}"),
    "pkgutil": ("pkgutil.get_data(__name__, 'p')", "import pkgutil", "", "plugins/p", "{}"),
    "runpy": ("runpy.run_path(str(HERE / 'c.py'))['VALUE']", "", "", "plugins/c.py", "VALUE = {}"),
}


@pytest.mark.parametrize("case", READ_CASES)
def test_edit_to_plugin_dependency_triggers_rerun(create_scenario, write_file, case):
    expression, module, parameters, path, template = READ_CASES[case]
    scenario, file = create_scenario(expression, module, parameters), write_file(path, template.format(0))
    assert run_scenario(scenario) == ([False], 1)
    write_file("plugins/unrelated.txt", "")
    assert run_scenario(scenario) == ([False], 0)
    original_stat = file.stat()
    write_file(path, template.format(1))
    os.utime(file, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    assert wayside.count_runs(scenario, scenario.parent / "out").missing == 1
    assert run_scenario(scenario) == ([True], 1)


@pytest.mark.parametrize(
    ("expression", "module", "path"),
    [
        ("(HERE / 'flag').exists()", "", "plugins/flag"),
        ("bool(importlib.util.find_spec('local'))", "import importlib.util", "plugins/local.py"),
        ("len(list(HERE.glob('*.flag')))", "", "plugins/a.flag"),
        (
            "VALUE",
            "try:\n    __import__('optional')\n    VALUE = 1\nexcept ImportError:\n    VALUE = 0",
            "plugins/optional.py",
        ),
    ],
)
def test_new_file_reruns_a_plugin_that_looked_for_it(create_scenario, write_file, expression, module, path):
    scenario = create_scenario(expression, module)
    assert [run_scenario(scenario) for _ in range(2)] == [([False], 1), ([False], 0)]
    write_file(path, "")
    assert run_scenario(scenario) == ([True], 1)


def test_newer_checkpoint_reruns_plugin_that_selects_by_modification_time(create_scenario, write_file):
    scenario = create_scenario("max(self.directory.glob('*'), key=os.path.getmtime).read_text()")
    os.utime(older_file := write_file("data/a", "1"), (0, 0))
    os.utime(write_file("data/b", "0"), (9, 9))
    assert [run_scenario(scenario) for _ in range(2)] == [([False], 1), ([False], 0)]
    older_file.touch()
    assert run_scenario(scenario) == ([True], 1)


@pytest.mark.parametrize("expression", ["(Path.cwd() / 'p').read_text()", "open('p').read()"])
def test_other_working_directory_reruns_a_plugin_that_uses_it(
    create_scenario, write_file, monkeypatch, expression
):
    scenario = create_scenario(expression)
    for relays in (0, 1):
        monkeypatch.chdir(write_file(f"{relays}/p", str(relays)).parent)
        assert [run_scenario(scenario) for _ in range(2)] == [([relays], 1), ([relays], 0)]


def test_plugin_environment_changes_are_reverted(create_scenario):
    run_scenario(create_scenario("os.environ.setdefault('LEFT_BEHIND', '1')"))
    assert "LEFT_BEHIND" not in os.environ


def test_changed_environment_variable_reruns_and_is_not_stored(create_scenario, monkeypatch):
    scenario = create_scenario("'SECRET_TOKEN' in os.environ")
    assert [run_scenario(scenario) for _ in range(2)] == [([False], 1), ([False], 0)]
    monkeypatch.setenv("SECRET_TOKEN", "hunter2")
    assert run_scenario(scenario) == ([True], 1)
    assert not any(b"hunter2" in file.read_bytes() for file in scenario.parent.glob("out/.runs/*"))


def test_upgraded_library_reruns(create_scenario, write_file, tmp_path, monkeypatch):
    def install_library(name, version, source, requires=""):
        write_file(f"site/{name}/__init__.py", source)
        write_file(f"site/{name}-0.dist-info/METADATA", f"Name: {name}\nVersion: {version}\n{requires}")
        write_file(f"site/{name}-0.dist-info/top_level.txt", name)

    def run_in_new_interpreter_state():
        for name in ("outer", "inner"):
            monkeypatch.delitem(sys.modules, name, raising=False)
        return run_scenario(scenario)

    install_library("outer", "1.0", "from inner import VALUE", "Requires-Dist: inner>=1\n")
    install_library("inner", "1.0", "VALUE = 0")
    monkeypatch.syspath_prepend(tmp_path / "site")
    scenario = create_scenario("outer.VALUE", "import outer")
    assert [run_in_new_interpreter_state() for _ in range(2)] == [([False], 1), ([False], 0)]
    install_library("inner", "2.0", "VALUE = 1.0")
    assert run_in_new_interpreter_state() == ([True], 1)


@pytest.mark.parametrize(
    ("expression", "module", "reason"),
    [
        ("pl.read_csv(HERE / 'p', has_header=False).item()", "import polars as pl", "`read_csv`"),
        ("subprocess.check_output([sys.executable, '-c', 'print(1)'])", "", "another process"),
        ("1", "import safetensors", "safetensors has compiled code"),
    ],
)
def test_run_with_unobservable_reads_is_never_reused(create_scenario, write_file, expression, module, reason):
    scenario = create_scenario(expression, module)
    write_file("plugins/p", "1")
    assert [run_scenario(scenario) for _ in range(2)] == [([True], 1)] * 2
    assert reason in wayside.load(scenario.parent / "out").manifest["notes"][0]


def test_run_is_not_reused_if_file_changed_during_it_and_was_restored(
    create_scenario, write_file, monkeypatch
):
    scenario, run_trial = create_scenario("(HERE / 'p').read_text()"), RoutingTrial.run_algorithm
    write_file("plugins/p", "0")
    with monkeypatch.context() as patch:
        patch.setattr(
            RoutingTrial,
            "run_algorithm",
            lambda *arguments: (run_trial(*arguments), write_file("plugins/p", "1"))[0],
        )
        assert run_scenario(scenario) == ([False], 1)
    write_file("plugins/p", "0")
    assert run_scenario(scenario) == ([False], 1)


def test_runs_that_read_two_versions_of_a_file_are_not_mixed(create_scenario, write_file, monkeypatch):
    scenario, add_run = create_scenario("(HERE / 'p').read_text()", seeds=2), RunStore.add_run
    write_file("plugins/p", "0")
    with monkeypatch.context() as patch:
        patch.setattr(
            RunStore, "add_run", lambda *arguments: write_file("plugins/p", "1") and add_run(*arguments)
        )
        with pytest.raises(InputError, match="edited while the runs were in progress"):
            run_scenario(scenario)
    assert run_scenario(scenario) == ([True, True], 1)


def test_input_edited_before_it_is_read_is_not_stored_under_its_old_hash(write_file, monkeypatch):
    logs, add_run = (
        [write_file(name, "time,item\n1,a\n2,a\n") for name in ("a.csv", "b.csv")],
        RunStore.add_run,
    )
    scenario = {"caching": {"algorithms": ["lru"]}, "sweep": {"caching.requests.path": logs}}
    write_file("b.csv", original := "time,item\n1,a\n2,b\n")
    with monkeypatch.context() as patch:
        patch.setattr(
            RunStore,
            "add_run",
            lambda *arguments: write_file("b.csv", "time,item\n1,b\n2,b\n") and add_run(*arguments),
        )
        with pytest.raises(InputError, match="edited while"):
            wayside.run(scenario, logs[0].parent / "out", jobs=1, report=False)
    write_file("b.csv", original)
    assert wayside.run(scenario, logs[0].parent / "out", jobs=1, report=False)["caching"][
        "hits"
    ].to_list() == [1, 0]


def test_interrupted_fresh_run_keeps_old_runs_invalidated(create_scenario, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    scenario = create_scenario("1", seeds=2)
    run_scenario(scenario)
    with monkeypatch.context() as patch:
        patch.setattr(RunStore, "add_run", raise_interrupt)
        with pytest.raises(KeyboardInterrupt):
            run_scenario(scenario, fresh=True)
    assert run_scenario(scenario) == ([True, True], 2)
    assert len(list(scenario.parent.glob("out/.runs/*"))) == 2


def test_module_state_does_not_carry_over_between_runs_and_hooks_compile_once(create_scenario):
    scenario = create_scenario("CALLS.append(1) or len(CALLS) == 1", "CALLS = []", seeds=3)
    misses = hooks._compile_hooks.cache_info().misses
    assert run_scenario(scenario) == ([True] * 3, 3)
    assert hooks._compile_hooks.cache_info().misses <= misses + 1


def test_constant_in_a_helper_module_recompiles_the_hook(write_file):
    source = """
import numba, helper
from wayside.routing import Router

@numba.njit(cache=True)
def get_limit():
    return helper.LIMIT

class Mine(Router):
    def should_send(self, node, peer, message):
        return get_limit() > 0
"""
    write_file("mine.py", source)
    scenario = write_file("scenario.toml", WORLD_TOML + 'routing.algorithms = ["mine.py:Mine"]')
    for limit in (0, 1):
        write_file("helper.py", f"LIMIT = {limit}")
        assert run_scenario(scenario) == ([bool(limit)], 1)


def test_nested_aggregation_path_is_relative_to_scenario_and_tracked(write_file, tmp_path):
    write_file(
        "scaled.py",
        """
from pathlib import Path
from wayside.learning import Aggregator

class Scaled(Aggregator):
    step: Path = Path("none")

    def aggregate(self, weights, updates):
        return weights + float(self.step.read_text()) * updates.change.mean(axis=0)
""",
    )
    features = np.random.default_rng(0).normal(size=(200, 2))
    np.savez(tmp_path / "samples.npz", x=features, y=features[:, 0] > 0)
    scenario = write_file(
        "scenario.toml",
        """
mobility = { generator = "parked", vehicles = 2 }
sites.count = 1
[learning]
algorithms = [{ name = "all", aggregation = { name = "scaled.py:Scaled", step = "step.txt" } }]
task.path = "samples.npz"
""",
    )
    accuracies = []
    for step in "01":
        write_file("step.txt", step)
        accuracies.append(wayside.run(scenario, tmp_path / "out", report=False)["learning"]["accuracy"][0])
    assert accuracies[0] < 0.8 < accuracies[1]


def test_trained_model_of_a_users_class_is_not_cached_under_its_name(write_file):
    source = """
from wayside.routing.routers.bayes.router import NaiveBayes

class Mine(NaiveBayes):
    def _learn_structure(self, rows, sizes, history):
        cuts, parents, score = super()._learn_structure(rows, sizes, history)
        return cuts, parents * {factor}, score
"""
    scenario = write_file(
        "scenario.toml", 'warmup = "20 min"' + WORLD_TOML + 'routing.algorithms = ["mine.py:Mine"]'
    )
    models = []
    for factor in (1, 0):
        write_file("mine.py", source.format(factor=factor))
        models.append(wayside.run(scenario).files["routing-1-Mine-seed0-period1.bif"])
    assert models[0] != models[1]


def test_later_sweep_point_is_validated_like_the_first(write_file):
    routing = 'routing.algorithms = [{ name = "direct", label = "r" }]\n'
    routing += 'sweep."routing.algorithms.r.name" = ["direct", "bayes"]'
    with pytest.raises(InputError, match="learns from the warm-up"):
        wayside.run(write_file("scenario.toml", WORLD_TOML + routing), jobs=1)


def test_reused_workers_see_the_current_environment(create_scenario, monkeypatch):
    scenario = create_scenario("os.environ['RELAYS']", seeds=2)
    for relays in (0, 1):
        monkeypatch.setenv("RELAYS", str(relays))
        assert (wayside.run(scenario, jobs=2)["routing"]["hops_mean"] > 1).to_list() == [relays] * 2
