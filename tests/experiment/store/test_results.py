import base64
import hashlib
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest
from worlds import SMALL_CITY

import wayside
from wayside import InputError

ALL_STUDIES_SCENARIO = SMALL_CITY | {
    "seeds": 2,
    "routing": {"ttl": "20 min"},
    "caching": {},
    "learning": {"rounds": 3},
}
EPIDEMIC_SCENARIO = SMALL_CITY | {"routing": {"algorithms": ["epidemic"]}}
EXPECTED_COLUMNS = {
    "routing": "created relayed delivered delivery_ratio overhead_ratio latency_mean_s hops_mean",
    "caching": "requests hits hit_ratio neighbour_hit_ratio delay_mean_s backhaul_ratio",
    "learning": "accuracy rounds time_s energy_j bytes_up reached_target",
}


@pytest.fixture(scope="module")
def stored_results(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("out")
    return wayside.run(ALL_STUDIES_SCENARIO, output_directory, jobs=1), output_directory


def assert_same_runs(actual, expected):
    assert {name: table.drop("cpu_s").rows() for name, table in actual.items()} == {
        name: table.drop("cpu_s").rows() for name, table in expected.items()
    }


def test_each_study_csv_has_expected_columns(stored_results):
    for study, columns in EXPECTED_COLUMNS.items():
        assert {"algorithm", "seed", "cpu_s", *columns.split()} <= set(
            pl.read_csv(stored_results[1] / f"{study}.csv").columns
        )


def test_loaded_results_equal_returned_results(stored_results):
    results, loaded = stored_results[0], wayside.load(stored_results[1])
    assert (loaded.manifest, loaded.files) == (results.manifest, results.files)
    assert_same_runs(loaded, results)
    assert all(loaded.tables[name].equals(table) for name, table in results.tables.items())


def test_manifest_scenario_reproduces_results_with_different_job_count(stored_results):
    assert_same_runs(wayside.run(stored_results[0].manifest["scenario"], jobs=2), stored_results[0])


def test_algorithm_results_are_independent_of_other_algorithms(stored_results):
    prophet_only_results = wayside.run(
        SMALL_CITY | {"seeds": 2, "routing": {"ttl": "20 min", "algorithms": ["prophet"]}}, jobs=1
    )
    assert_same_runs(
        prophet_only_results, {"routing": stored_results[0]["routing"].filter(algorithm="prophet")}
    )


def test_report_has_no_external_references(stored_results):
    html = (stored_results[1] / "report.html").read_text()
    assert all(url.startswith(("data:", "#")) for url in re.findall(r'(?:src|href)="([^"]*)"', html))
    assert all(f'id="{study}"' in html for study in EXPECTED_COLUMNS)
    assert 'alt="Map' in html


def test_user_text_is_escaped_in_html_svg_and_csv(tmp_path):
    label = "=1+$x$<script>"
    wayside.run(
        EPIDEMIC_SCENARIO
        | {"name": "<b>", "routing": {"algorithms": [{"name": "epidemic", "label": label}]}},
        tmp_path,
    )
    html = (tmp_path / "report.html").read_text()
    assert not re.search("<script>|<b>", html)
    chart = base64.b64decode(re.findall(r'base64,([^"]*)', html)[1])
    assert label in ElementTree.fromstring(chart).itertext()
    assert pl.read_csv(tmp_path / "routing.csv")["algorithm"][0] == f"'{label}"
    assert wayside.load(tmp_path)["routing"]["algorithm"][0] == label


def test_inputs_are_hashed(write_file):
    path = write_file("t.csv", "vehicle,time,x,y\na,0,0,0\na,99,0,0\nb,0,5,0\nb,99,5,0\n")
    manifest = wayside.run({"mobility": {"path": path}, "routing": {}}).manifest
    assert list(manifest["inputs"].values()) == [hashlib.sha256(path.read_bytes()).hexdigest()]


def test_earlier_results_are_archived(tmp_path, write_file):
    notes = write_file("notes.txt", "mine")
    for name in ("first", "second", "third"):
        wayside.run(EPIDEMIC_SCENARIO | {"name": name}, tmp_path, report=False)
    with pytest.raises(InputError):
        wayside.run(EPIDEMIC_SCENARIO | {"warmup": "9 h"}, tmp_path)
    output_directories = [tmp_path, *(tmp_path / "earlier").iterdir()]
    names = [
        wayside.load(output_directory).manifest["scenario"]["name"] for output_directory in output_directories
    ]
    assert (names[0], sorted(names[1:]), notes.read_text()) == ("third", ["first", "second"], "mine")


def test_unmanaged_file_in_output_directory_is_not_overwritten(tmp_path, write_file):
    write_file("routing.csv", "mine")
    with pytest.raises(InputError, match="not part of Wayside's results"):
        wayside.run(EPIDEMIC_SCENARIO, tmp_path)


def test_newer_result_format_is_rejected(write_file):
    with pytest.raises(InputError, match="newer"):
        wayside.load(write_file("manifest.json", json.dumps({"format_version": 999})).parent)


def test_rio_case_runs_without_interpreter_fallback(shared_directory):
    results = wayside.run(shared_directory / "cases/rio-all.toml", changes={"seeds": 1})
    assert [len(table) for table in results.values()] == [3, 2, 2]
    assert results.manifest["notes"] == []


def test_format_1_results_load_completely():
    results = wayside.load(Path(__file__).parents[2] / "stored/format-1")
    assert {study: table.height for study, table in results.items()} == {
        "routing": 1,
        "caching": 1,
        "learning": 1,
    }
    assert results.tables["routing_messages"].height == results["routing"]["created"][0] > 0
    assert {"caching_series", "learning_series", "learning_vehicles", "world_tracks"} <= set(results.tables)
    assert list(results.files) == ["learning-1-all-seed0-model.safetensors"]
    assert results.manifest["scenario"]["name"] == "Format 1"


def test_format_1_sweep_loads_completely():
    results = wayside.load(Path(__file__).parents[2] / "stored/format-1-sweep")
    assert (results["routing"].height, results.swept_keys) == (8, ["routing.ttl"])
    assert results.tables["routing_messages"].height == results["routing"]["created"].sum() > 0
    assert {"routing_reference", "world_replay"} <= set(results.tables)
    assert len(results.verdicts("routing")) == 2
