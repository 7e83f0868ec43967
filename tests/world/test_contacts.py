import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from worlds import SMALL_CITY, build_world, create_tracks, get_contact_rows

from wayside.world.contacts.cache import load_or_find_contacts
from wayside.world.contacts.intervals import find_contacts
from wayside.world.mobility.tracks import Tracks

STATIONARY_TRACK = [(0, 0, 0), (100, 0, 0)]


@pytest.mark.parametrize(
    ("other_track", "expected_intervals"),
    [
        ([(0, -500, 60), (100, 500, 60)], [(42, 58)]),  # A chord of 2 × 80 m, at 10 m/s.
        ([(0, -500, 100), (100, 500, 100)], []),  # A tangent has no length.
        ([(0, 50, 0), (30, 50, 0), (60, 0, 50), (100, 50, 0)], [(0, 100)]),
        ([(0, 500, 0), (50, 0, 0), (100, 500, 0)], [(40, 60)]),
        ([(10, 5, 0), (20, 5, 0), None, (70, 5, 0), (200, 5, 0)], [(10, 20), (70, 100)]),
        ([(0, -50_000, 0), (100, 50_000, 0)], [(49.9, 50.1)]),  # Sampling once per second could miss this.
    ],
)
def test_entry_and_exit_times_are_exact(other_track, expected_intervals):
    contacts = find_contacts(create_tracks(STATIONARY_TRACK, other_track), 100)
    assert get_contact_rows(contacts) == [pytest.approx((0, 1, *interval)) for interval in expected_intervals]


def test_site_contacts_are_sorted_by_start_time():
    sites = Tracks.from_static_positions(np.array([[800.0, 0], [300, 0]]), 100)
    contacts = find_contacts(create_tracks([(0, 0, 0), (100, 1000, 0)]), 100, sites)
    assert get_contact_rows(contacts) == [pytest.approx((0, 1, 20, 40)), pytest.approx((0, 0, 70, 90))]


def assert_contacts_match_kd_tree(tracks, radio_range, times):
    contacts = find_contacts(tracks, radio_range)
    for time in times:
        trajectories = np.flatnonzero((tracks.start_times <= time) & (time < tracks.end_times))
        tree = KDTree(tracks.interpolate_positions(trajectories, np.full(len(trajectories), time)))
        expected = tracks.vehicle[trajectories][tree.query_pairs(radio_range, output_type="ndarray")]
        active_contacts = contacts[(contacts.start <= time) & (time < contacts.end)]
        assert sorted(row[:2] for row in get_contact_rows(active_contacts)) == sorted(
            map(tuple, expected.tolist())
        )
    by_pair = contacts[np.lexsort((contacts.start, contacts.b, contacts.a))]
    same_pair = (np.diff(by_pair.a) == 0) & (np.diff(by_pair.b) == 0)
    assert (by_pair.start[1:] > by_pair.end[:-1])[same_pair].all(), "one contact was split in two"
    assert (np.diff(contacts.start) >= 0).all()


@given(st.integers(0, 10**6), st.integers(2, 25), st.sampled_from([3.0, 150.0, 2500.0]))
def test_random_walk_contacts_match_kd_tree(seed, vehicle_count, radio_range):
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.integers(1, 90, (vehicle_count, 20, 1)), axis=1)
    steps = rng.normal(0, 300, (vehicle_count, 20, 2)) * (rng.random((vehicle_count, 20, 1)) < 0.7)
    points = np.concatenate([times, np.cumsum(steps, axis=1)], axis=2).reshape(-1, 3)
    is_connected = rng.random(len(points) - 1) < 0.9
    tracks = Tracks.from_points(np.repeat(np.arange(vehicle_count), 20), points, is_connected, vehicle_count)
    assert_contacts_match_kd_tree(tracks, radio_range, rng.uniform(0, 1000, 40))


def test_city_contacts_match_kd_tree():
    world = build_world({"mobility": {"generator": "city", "vehicles": 1500, "end": "1 h"}})
    assert_contacts_match_kd_tree(world.tracks, 200, np.arange(0.5, 3600, 97))


def test_all_contacts_are_found_when_buffer_overflows():
    assert len(find_contacts(Tracks.from_static_positions(np.zeros((600, 2)), 10), 1)) == 600 * 599 // 2


def test_contact_cache_is_keyed_by_range_and_recomputes_corrupt_files(tmp_path, monkeypatch):
    monkeypatch.setenv("WAYSIDE_CACHE", str(tmp_path))
    tracks = build_world(SMALL_CITY).tracks
    for radio_range in (50, 200, 50):
        assert get_contact_rows(load_or_find_contacts(tracks, radio_range)) == get_contact_rows(
            find_contacts(tracks, radio_range)
        )
    files = list(tmp_path.glob("contacts/*.npz"))
    assert len(files) == 2
    for file in files:
        file.write_bytes(file.read_bytes()[:100])
    assert get_contact_rows(load_or_find_contacts(tracks, 50)) == get_contact_rows(find_contacts(tracks, 50))
