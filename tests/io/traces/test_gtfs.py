import shutil
from datetime import datetime

import numpy as np
import pytest
from samples import GTFS
from worlds import build_world

from wayside import InputError, inspect
from wayside.io.settings import create_trace_source
from wayside.io.traces.detection import read_trace


@pytest.fixture
def write_feed(write_file, tmp_path):
    def write_files(**changes):
        for name, text in GTFS.items():
            write_file(f"feed/{name}", changes.get(name.removesuffix(".txt"), text))
        return tmp_path / "feed"

    return write_files


def get_elapsed_minutes(fixes):
    return ((fixes.rows["time"] - fixes.rows["time"].min()) / 60).round(2).to_list()


def test_round_trip_across_midnight_uses_one_bus(write_feed, tmp_path):
    for path in (write_feed(), shutil.make_archive(tmp_path / "zipped", "zip", tmp_path, "feed")):
        fixes = read_trace(create_trace_source(path))
        assert (fixes.vehicle_names, fixes.metadata["date"]) == (["Red-1"], "2024-03-04")
        assert fixes.calendar.format_time(fixes.rows["time"][-1]) == "2024-03-05 00:30:00"
        assert get_elapsed_minutes(fixes) == [0, 5, 15, 25, 35, 37, 40]
        assert fixes.rows["lat"].to_list() == pytest.approx([50, 50.01, 50.03, 50.03, 50.01, 50.01, 50])
    assert len(build_world({"mobility": {"path": write_feed()}}).tracks.start_times) == 1


def test_calendar_exception_selects_sunday_trip_that_follows_shape(write_feed):
    fixes = read_trace(create_trace_source(write_feed(), date="2024-03-01"))
    assert get_elapsed_minutes(fixes) == [0, 10, 15, 20]
    assert fixes.rows["lon"].to_list() == pytest.approx([8, 8, 8.01, 8])


def test_frequencies_repeat_trip_and_add_buses(write_feed):
    path = write_feed(frequencies=GTFS["frequencies.txt"] + "loop,09:00:00,10:00:00,600\n")
    summary = inspect(path)
    assert (summary["trips"], summary["vehicles"], summary["start"]) == (6, 2, "2024-03-01 09:00:00")
    assert summary["duration_s"] == 70 * 60


def test_block_id_assigns_trips_to_buses(write_feed):
    trips = GTFS["trips.txt"].replace("out,,", "out,1,").replace("back,,", "back,2,")
    assert read_trace(create_trace_source(write_feed(trips=trips))).vehicle_names == ["block 1", "block 2"]


def test_bus_is_absent_between_service_days(write_feed):
    world = build_world({"mobility": {"path": write_feed(), "date": datetime(2024, 3, 4).date(), "days": 2}})
    assert np.column_stack([world.tracks.start_times, world.tracks.end_times]).tolist() == [
        [0, 2400],
        [86400, 88800],
    ]


def test_stops_with_equal_times_are_interpolated(write_feed):
    stop_times = GTFS["stop_times.txt"].replace("out,,,B", "out,23:50:00,23:50:00,B")
    assert get_elapsed_minutes(read_trace(create_trace_source(write_feed(stop_times=stop_times))))[:3] == [
        0,
        5,
        15,
    ]


def test_midnight_wraparound_is_corrected_and_outlier_stop_is_dropped(write_feed):
    stop_times = GTFS["stop_times.txt"].replace("24:05", "00:05") + "out,,,far,3\n"
    fixes = read_trace(
        create_trace_source(write_feed(stop_times=stop_times, stops=GTFS["stops.txt"] + "far,8,50.02\n"))
    )
    assert (get_elapsed_minutes(fixes)[:3], fixes.read_statistics.dropped_counts["unknown stop"]) == (
        [0, 5, 15],
        1,
    )


def test_date_without_service_and_missing_table_are_rejected(write_feed):
    with pytest.raises(InputError, match="runs from 2024-03-01 to 2024-03-31"):
        inspect(write_feed(), date="2024-03-02")
    with pytest.raises(InputError, match=r"stops\.txt is missing"):
        inspect(write_feed(stops=""))
