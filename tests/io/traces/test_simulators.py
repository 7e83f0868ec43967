"""Traces of SUMO, ns-2 and The ONE, contact tables, and track export."""

import numpy as np
import pytest
from samples import CONTACTS, EXTERNAL, FCD, GEOJSON, NS2
from worlds import SMALL_CITY, build_world, get_contact_rows

import wayside
from wayside import InputError, inspect
from wayside.io import sources
from wayside.io.maps.sites import read_sites
from wayside.io.traces import fcd


def read_trajectories(file, **options):
    world = build_world({"mobility": {"path": file, **options}})
    parts = np.split(world.tracks.points.round(3), world.tracks.offsets[1:-1])
    return [
        (world.movement.vehicle_names[vehicle], part.tolist())
        for vehicle, part in zip(world.tracks.vehicle, parts, strict=True)
    ]


@pytest.mark.parametrize("chunk_bytes", [1 << 20, 1, 7, 50])
def test_fcd_result_is_independent_of_chunk_size(write_file, monkeypatch, chunk_bytes):
    monkeypatch.setattr(sources, "_CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(fcd, "_BATCH_SIZE", 2)
    path = write_file("fcd.xml", FCD)
    assert read_trajectories(path) == [
        ("a&b", [[0, -10.5, 20], [10, 89.5, 20]]),
        ("c", [[10, 500, 600], [20, 500, 700]]),
    ]
    assert build_world({"mobility": {"path": path}}).movement.first_lines == ["bus", "car"]
    assert inspect(path)["dropped"]["not a vehicle"] == 1


def test_truncated_fcd_keeps_complete_elements(write_file):
    summary = inspect(write_file("fcd.xml", FCD[: FCD.rindex('y="700"')]))
    assert (summary["rows_kept"], summary["dropped"]["incomplete"]) == (3, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FCD.replace("<fcd-export>", '<!DOCTYPE x [<!ENTITY a "aaaa">]><fcd-export>'), "entities"),
        ("<routes><vehicle id='a'/></routes>", "not SUMO's floating car data"),
        (FCD.replace(" x=", " q="), "lack an id, a time, or x and y"),
    ],
)
def test_invalid_fcd_xml_is_rejected(write_file, text, message):
    with pytest.raises(InputError, match=message):
        inspect(write_file("fcd.xml", text))


def test_ns2_nodes_pause_move_and_change_destination(write_file):
    assert read_trajectories(write_file("m.tcl", NS2)) == [
        ("0", [[0, 0, 0], [10, 0, 0], [15, 50, 0], [20, 50, 100], [40, 50, 100]]),
        ("1", [[0, 50, 50], [30, 50, 50], [40, 50, 60]]),
    ]


def test_the_one_external_movement_is_parsed(write_file):
    assert read_trajectories(write_file("m.txt", EXTERNAL))[0] == (
        "a",
        [[0, 0, 0], [10, 100, 0], [20, 100, 100]],
    )


@pytest.mark.parametrize(("export_format", "tolerance"), [("ns2", 0.01), ("one", 0.01)])
def test_exported_tracks_round_trip(write_file, tmp_path, export_format, tolerance):
    scenario = write_file(
        "city.toml", 'mobility = { generator = "city", vehicles = 30, end = "2 h" }\n[routing]'
    )
    assert wayside.write_tracks(scenario, tmp_path / "out.txt", format=export_format) == 30
    original_tracks, imported_world = (
        build_world(SMALL_CITY).tracks,
        build_world({"mobility": {"path": tmp_path / "out.txt"}}),
    )
    vehicles, times = np.repeat(np.arange(30), 700), np.tile(np.arange(700) * 10.0, 30)
    trajectories = original_tracks.find_trajectories(vehicles, times)
    is_interior = (
        (trajectories >= 0)
        & (times > original_tracks.start_times[trajectories] + 10)
        & (times < original_tracks.end_times[trajectories] - 10)
    )
    imported_vehicles = np.array(
        [imported_world.movement.vehicle_names.index(str(vehicle)) for vehicle in range(30)]
    )[vehicles]
    imported_positions = imported_world.tracks.interpolate_positions(
        imported_world.tracks.find_trajectories(imported_vehicles[is_interior], times[is_interior]),
        times[is_interior],
    )
    assert (
        np.ptp(
            imported_positions
            - original_tracks.interpolate_positions(trajectories[is_interior], times[is_interior]),
            axis=0,
        ).max()
        < tolerance
    )
    if export_format == "ns2":
        assert len(imported_world.vehicle_contacts) == pytest.approx(
            len(build_world(SMALL_CITY).vehicle_contacts), abs=2
        )


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CONTACTS, {}),
        ("Node 1;Node 2;Start;Duration\n1;2;10;10\n3;1;15;0\n2;3;40;20,0\n2;2;1;1", {}),
        (CONTACTS.partition("\n")[2].replace(",", " "), {"columns": "a,b,start,end"}),
        (
            CONTACTS.replace(",1", ",13/02/2024 00:00:1")
            .replace(",20", ",13/02/2024 00:00:20")
            .replace(",40,60", ",13/02/2024 00:00:40,13/02/2024 00:01:00")
            .replace("3,13/02/2024 00:00:1,", "3,1,"),
            {},
        ),
    ],
)
def test_contact_table_variants_give_identical_contacts(write_file, text, options):
    path = write_file("c.csv", text)
    world = build_world({"mobility": {"path": path, **options}})
    assert get_contact_rows(world.vehicle_contacts) == [(0, 1, 0, 10), (0, 2, 5, 5), (1, 2, 30, 50)]
    assert inspect(path, **options)["contacts"] == 3


def test_geojson_sites_accept_points_and_reject_polygons(write_file):
    assert read_sites(write_file("s.geojson", GEOJSON)).rows.rows() == [
        ("Depot", 13.4, 52.5),
        ("2", 13.5, 52.6),
    ]
    with pytest.raises(InputError, match="Polygon, not a point"):
        inspect(write_file("s.geojson", GEOJSON.replace("MultiPoint", "Polygon")))
