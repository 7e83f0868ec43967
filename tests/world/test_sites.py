import numpy as np
import pytest
from worlds import SMALL_CITY, build_world, create_tracks, create_world

from wayside.world.sites.layout import Sites
from wayside.world.sites.placement.automatic import optimize_site_positions


def test_placement_ignores_parked_vehicles():
    def create_shuttle_track(x, end_time):
        return [(time, x + 100 * (time % 20 > 0), 0) for time in range(0, end_time + 1, 10)]

    depot = [(0, 9000, 0), (5000, 9000, 0)]
    positions = optimize_site_positions(
        create_tracks(create_shuttle_track(0, 200), create_shuttle_track(5000, 900), depot), 2, 200
    )
    assert positions[:, 0] == pytest.approx([5050, 50], abs=50)


def test_placement_uses_only_warmup_traffic():
    longer_scenario = SMALL_CITY | {"mobility": SMALL_CITY["mobility"] | {"end": "5 h"}}
    assert np.array_equal(
        build_world(SMALL_CITY).sites.positions, build_world(longer_scenario).sites.positions
    )


def test_wired_links_are_symmetric():
    sites = Sites.from_positions(np.array([[0.0, 0], [10, 0], [30, 0], [500, 0], [505, 0]]), 1)
    assert np.column_stack(sites.get_wired_links()).tolist() == [[0, 1], [1, 2], [3, 4]]
    assert sites.label_wired_components().tolist() == [0, 0, 0, 1, 1]


def test_serving_site_is_nearest_in_range():
    world = create_world([[(0, 0, 0), (100, 1000, 0)]], [(200, 0), (300, 0)], site_range="100 m")
    assert world.find_serving_sites(np.zeros(4, int), np.array([5.0, 24, 26, 50])).tolist() == [-1, 0, 1, -1]
