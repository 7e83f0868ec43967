"""Shareable outputs expose no individual vehicle of a GPS trace, and no absolute path."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from worlds import SMALL_CITY, build_world, create_tracks

import wayside
from wayside.experiment.analysis.redaction import Redactor
from wayside.world.map_tables import compute_density


@pytest.fixture(scope="module")
def trace_path(tmp_path_factory):
    tracks, path = build_world(SMALL_CITY).tracks, tmp_path_factory.mktemp("fleet") / "fleet.csv"
    names = [f"plate{vehicle:03}" for vehicle in np.repeat(tracks.vehicle, np.diff(tracks.offsets))]
    pl.DataFrame(tracks.points, ["time", "x", "y"], orient="row").with_columns(
        vehicle=pl.Series(names)
    ).write_csv(path)
    return path


def create_scenario(trace_path, **routing):
    return {"mobility": {"path": trace_path}, "routing": {"algorithms": ["direct"]} | routing}


def read_published_text(directory):
    files = [directory / "report.html", *directory.glob("report-*/*.svg"), *directory.glob("report-*/*.tex")]
    return "".join(file.read_text() for file in files)


def test_density_suppresses_cells_with_fewer_than_five_vehicles():
    dense_track, sparse_track = [(0, 10, 10), (100, 20, 10)], [(0, 1010, 10), (100, 1020, 10)]
    density = compute_density(create_tracks(*[dense_track] * 5, *[sparse_track] * 4))
    assert density.rows() == [(0, 0, 200, pytest.approx(5 / 9, abs=1e-4))]


def test_report_on_a_gps_trace_has_no_track_name_or_absolute_path(trace_path, tmp_path, write_file):
    plugin = write_file("mine.py", "from wayside.routing import Router\nclass Mine(Router):\n    pass\n")
    scenario = create_scenario(trace_path, algorithms=[f"{plugin}:Mine"], buffers={"plate003": "1 MB"})
    sweep = {
        "mobility.path": [str(trace_path), str(shutil.copy(trace_path, tmp_path))],
        "routing.messages.sources": ["plate001"],
    }
    results = wayside.run(scenario | {"sweep": sweep}, tmp_path / "out", jobs=1)
    text = read_published_text(tmp_path / "out") + results._repr_html_()
    assert "Heavy traffic" in text
    assert [word for word in ('id="replay"', "<image", "plate0", str(tmp_path.parent)) if word in text] == []
    assert not {"world_tracks", "world_replay"} & set(results.tables)


def test_no_tracks_removes_the_tables_and_the_earlier_pages_with_tracks(trace_path, tmp_path):
    for _ in range(2):
        wayside.run(create_scenario(trace_path), tmp_path, changes={"report.tracks": True})
    assert 'id="replay"' in read_published_text(tmp_path)
    wayside.redraw(tmp_path, tracks=False)
    wayside.redraw(tmp_path)
    assert [*tmp_path.rglob("world_tracks*"), *tmp_path.rglob("world_replay*")] == []
    assert not any('id="replay"' in page.read_text() for page in tmp_path.rglob("report.html"))
    assert len(list(tmp_path.rglob("routing.csv"))) == 2


def test_sumo_output_keeps_its_replay(write_file):
    steps = [
        f'<timestep time="{time}"><vehicle id="a" x="{time}" y="0"/><vehicle id="b" x="{time}" y="9"/>'
        "</timestep>"
        for time in range(0, 100, 10)
    ]
    path = write_file("fcd.xml", "\n".join(["<fcd-export>", *steps, "</fcd-export>"]))
    assert "world_replay" in wayside.run(create_scenario(path)).tables


def test_gps_results_stored_before_the_default_changed_are_redrawn_without_tracks(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "stored/format-1-sweep", directory := tmp_path / "old")
    manifest = json.loads((directory / "manifest.json").read_text())
    for max_gap, has_replay in ((None, True), (600.0, False)):
        manifest["world"]["max_gap_s"] = max_gap
        (directory / "manifest.json").write_text(json.dumps(manifest))
        wayside.redraw(directory)
        assert ('id="replay"' in read_published_text(directory)) == has_replay


def test_plan_names_vehicles_only_on_request(trace_path, tmp_path):
    wayside.plan(trace_path, tmp_path / "private", sites=2)
    assert (
        "plate0"
        not in read_published_text(tmp_path / "private") + (tmp_path / "private/gaps.csv").read_text()
    )
    wayside.plan(trace_path, tmp_path / "open", sites=2, changes={"report.tracks": True})
    assert "plate0" in read_published_text(tmp_path / "open")


def test_paths_without_a_common_directory_are_reduced_to_unique_suffixes():
    paths = ["/home/ann/fleet.csv", "/data/may/log.csv", "/data/june/log.csv"]
    assert Redactor(paths, paths)([*paths, "200 km/h"]) == [
        "fleet.csv",
        "may/log.csv",
        "june/log.csv",
        "200 km/h",
    ]


def test_names_in_patterns_and_of_a_later_sweep_points_trace_are_masked(trace_path, tmp_path, write_file):
    other_trace_path = write_file("other.csv", trace_path.read_text().replace("plate", "lorry"))
    sweep = {
        "mobility.path, routing.selfish": [
            [str(trace_path), ["plate001*"]],
            [str(other_trace_path), ["lorry002"]],
        ]
    }
    wayside.run(create_scenario(trace_path) | {"sweep": sweep}, tmp_path / "out", jobs=1)
    text = read_published_text(tmp_path / "out")
    assert ("plate0" in text, "lorry0" in text, "200 m" in text) == (False, False, True)
