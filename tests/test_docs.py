"""The manual's examples are run as they stand."""

import re
import runpy
import tomllib
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from worlds import SMALL_CITY, build_world

import wayside
from wayside.caching import Policy
from wayside.experiment.scenario.studies import STUDIES
from wayside.gym.scenario_env import DEFAULT_SCENARIO

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")])


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def test_readme_scenario_runs_on_a_csv_trace(write_file, tmp_path):
    tracks = build_world(SMALL_CITY).tracks
    fixes = pl.DataFrame(tracks.points, ["time", "x", "y"], orient="row")
    fixes.with_columns(vehicle=np.repeat(tracks.vehicle, np.diff(tracks.offsets))).write_csv(
        tmp_path / "fleet.csv"
    )
    results = wayside.run(
        write_file("fleet.toml", read_code_blocks("README.md", "toml")[0]), changes={"seeds": 1}
    )
    assert list(results) == list(STUDIES)


@pytest.mark.parametrize(
    "source",
    read_code_blocks("docs/extending.md", "python"),
    ids=lambda text: re.search(r"class (\w+)", text)[1],
)
def test_each_example_algorithm_runs_compiled(write_file, source):
    study, name = re.search(r"from wayside\.(\w+)", source)[1], re.search(r"class (\w+)", source)[1]
    results = wayside.run(SMALL_CITY | {study: {"algorithms": [f"{write_file('mine.py', source)}:{name}"]}})
    assert results[study][STUDIES[study].headline_metrics[0].column][0] > 0
    assert not any("plain Python" in note for note in results.manifest["notes"])


def test_scenario_example_prints_each_default_router_on_two_seeds(capsys):
    exec(read_code_blocks("docs/scenarios.md", "python")[0], scope := {})
    runs = scope["results"]["routing"].select("algorithm", "seed", "delivery_ratio")
    assert capsys.readouterr().out == f"{runs}\n"
    assert set(runs["algorithm", "seed"].rows()) == set(
        product(["epidemic", "prophet", "spray-and-wait"], [0, 1])
    )
    assert runs["delivery_ratio"].is_between(0, 1, closed="none").all()


def test_gym_example_prints_the_hit_ratio_of_the_same_policy_in_a_scenario(capsys):
    class MostRequested(Policy):
        def setup(self):
            self.counts = self.table((self.sites, self.items))

        def plan(self, recent):
            is_covered = recent.site >= 0
            np.add.at(self.counts, (recent.site[is_covered], recent.item[is_covered]), 1)
            return [self.best(row) for row in self.counts]

    exec(read_code_blocks("docs/gym.md", "python")[0], {})
    expected = wayside.run(
        DEFAULT_SCENARIO, changes={"learning": None, "caching.algorithms": [MostRequested]}
    )
    assert float(capsys.readouterr().out) == expected["caching"]["hit_ratio"][0] > 0


def test_example_sweep_runs_and_its_results_load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    changes = {"seeds": 1, "mobility.vehicles": 10, "routing.spray_curve": []}
    wayside.run(
        tomllib.loads(read_code_blocks("docs/sweeps.md", "toml")[0]),
        "results",
        changes=changes,
        jobs=1,
        report=False,
    )
    exec(read_code_blocks("docs/results.md", "python")[0], scope := {})
    assert scope["results"]["routing"].height == 36


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve_and_toml_is_valid(page):
    for link in re.findall(r"\]\(([^)#]+)[^)]*\)", page.read_text("utf-8")):
        assert (page.parent / link).exists(), link
    for block in read_code_blocks(page, "toml"):
        assert tomllib.loads(block)


def test_reference_is_up_to_date():
    assert runpy.run_path(str(ROOT / "tools/reference.py"))["format_page"]() == (
        ROOT / "docs/reference.md"
    ).read_text("utf-8")


def test_every_algorithm_is_in_the_manual():
    for study, study_class in STUDIES.items():
        page = (ROOT / f"docs/{study}.md").read_text("utf-8")
        assert [name for name in study_class.registry.built_in_paths if f"`{name}`" not in page] == []
