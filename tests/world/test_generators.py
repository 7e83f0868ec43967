import numpy as np
import pytest
from scipy import stats
from worlds import SMALL_CITY, build_world

HOUR = 3600


def test_city_tracks_are_determined_by_seed():
    first, same_seed, other_seed = (build_world(SMALL_CITY, seed).tracks.points for seed in (0, 0, 1))
    assert np.array_equal(first, same_seed)
    assert not np.array_equal(first, other_seed)


@pytest.fixture(scope="module")
def two_day_city():
    return build_world({"mobility": {"generator": "city", "vehicles": 200, "end": "44 h"}})


def test_commuter_presence_peaks_in_rush_hours(two_day_city):
    commuters = np.flatnonzero(np.array(two_day_city.movement.first_lines) == "commuter")

    def count_present_commuters(hour):
        return np.sum(
            two_day_city.tracks.find_trajectories(commuters, np.full(len(commuters), (hour - 6) * HOUR)) >= 0
        )

    assert min(count_present_commuters(8.2), count_present_commuters(17.7)) > 3 * max(
        1, count_present_commuters(10.5), count_present_commuters(22)
    )


def test_bus_positions_repeat_daily_with_small_deviation(two_day_city):
    buses = np.flatnonzero([line.startswith("line") for line in two_day_city.movement.first_lines])
    first_day, second_day = (
        two_day_city.tracks.interpolate_positions(two_day_city.tracks.find_trajectories(buses, times), times)
        for times in (np.full(len(buses), hours * HOUR + 0.0) for hours in (5, 29))
    )
    same_bus_distances, other_bus_distances = (
        np.linalg.norm(first_day - positions, axis=1) for positions in (second_day, second_day[::-1])
    )
    assert 0 < same_bus_distances.mean() < other_bus_distances.mean() / 4


def test_city_speeds_do_not_exceed_speed_limit(two_day_city):
    tracks = two_day_city.tracks
    segments = np.setdiff1d(np.arange(len(tracks.points)), tracks.offsets[1:] - 1)
    assert tracks.compute_speeds(segments).max() <= 50 / 3.6


def test_corridor_speeds_follow_truncated_normal_distribution():
    world = build_world({"mobility": {"generator": "corridor", "vehicles": 100}, "sites": {"count": 2}})
    speeds = world.tracks.compute_speeds(world.tracks.offsets[:-1]) * 3.6
    assert stats.kstest(speeds, stats.truncnorm(-2, 2, 55, 2.5).cdf).pvalue > 0.01
    assert world.sites.positions.tolist() == [[500, 0], [1500, 0]]
    assert world.coverage.total_duration == pytest.approx(100 * world.duration)


def test_parked_vehicles_are_evenly_distributed_and_always_covered():
    world = build_world({"mobility": {"generator": "parked", "vehicles": 12}, "sites": {"count": 3}})
    assert np.bincount(world.coverage.find_serving_sites(100.0)).tolist() == [4, 4, 4]
    assert world.coverage.total_duration == 12 * world.duration
