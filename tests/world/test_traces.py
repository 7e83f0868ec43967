import numpy as np
import pytest
from pyproj import Geod
from worlds import build_world

from wayside import InputError

DATED_TRACE = "vehicle,time,lon,lat\n" + "".join(
    f"a,2024-03-15T08:0{minute}:00+01:00,{13.4 + minute / 100},52.5\n" for minute in range(6)
)


def build_trace_world(write_file, times, **options):
    text = "vehicle,time,x,y\n" + "".join(f"v,{time},{time},0\n" for time in times)
    return build_world({"mobility": {"path": write_file("t.csv", text), **options}})


def test_a_vehicle_is_absent_across_a_long_gap(write_file):
    tracks = build_trace_world(write_file, [0, 60, 120, 721, 781, 1381]).tracks
    assert (tracks.start_times.tolist(), tracks.end_times.tolist()) == ([0, 721], [120, 1381])
    assert tracks.find_trajectories(np.zeros(3, int), np.array([100.0, 400, 1000])).tolist() == [0, -1, 1]


def test_default_max_gap_scales_with_fix_interval(write_file):
    assert build_trace_world(write_file, [0, 900, 1800, 2700, 9000, 9900]).tracks.end_times.tolist() == [
        2700,
        9900,
    ]


def test_time_window_clips_segments(write_file):
    world = build_trace_world(write_file, [0, 100, 200], start="50 s", end="150 s")
    assert world.tracks.points.tolist() == [[0, 50, 0], [50, 100, 0], [100, 150, 0]]


def test_projection_preserves_fixes_and_geodesic_distance(write_file):
    world = build_world({"mobility": {"path": write_file("t.csv", DATED_TRACE)}})
    positions = world.tracks.interpolate_positions(np.zeros(6, int), np.arange(6) * 60.0)
    assert world.movement.projection.to_degrees(positions)[:, 0] == pytest.approx(13.4 + np.arange(6) / 100)
    geodesic = Geod(ellps="WGS84").inv(13.4, 52.5, 13.45, 52.5)[2]
    assert np.linalg.norm(positions[-1] - positions[0]) == pytest.approx(geodesic, rel=1e-5)


def test_start_is_local_time(write_file):
    world = build_world(
        {"mobility": {"path": write_file("t.csv", DATED_TRACE), "start": "2024-03-15 08:02:00"}}
    )
    assert (world.duration, world.movement.clock.to_time_of_day(0.0)) == (180, 8 * 3600 + 120)


def test_time_window_outside_trace_is_rejected(write_file):
    with pytest.raises(InputError, match="the trace has no data from"):
        build_world({"mobility": {"path": write_file("t.csv", DATED_TRACE), "start": "2024-03-16 08:00:00"}})


def test_swapped_site_coordinates_are_rejected(write_file):
    with pytest.raises(InputError, match="no vehicle ever comes within range"):
        build_world(
            {
                "mobility": {"path": write_file("t.csv", DATED_TRACE)},
                "sites": {"path": write_file("s.csv", "lon,lat\n52.5,13.4")},
            }
        )


def test_isolated_fix_with_outlier_date_does_not_extend_duration(write_file):
    assert (
        build_world(
            {"mobility": {"path": write_file("t.csv", DATED_TRACE + "a,1970-01-01T00:00:00Z,13.4,52.5")}}
        ).duration
        == 300
    )
