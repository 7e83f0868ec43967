"""Time contact detection for 998 Beijing taxis over a week, against a SciPy KD-tree query per second."""

import time

import numpy as np
from measure import get_shared_path, measure_min_cpu_time, report_target
from scipy.spatial import KDTree

from wayside.io.traces.gps import read_gps
from wayside.world.contacts.intervals import find_contacts
from wayside.world.mobility.movement import build_movement
from wayside.world.settings import TraceSettings

RADIO_RANGE = 200.0
SAMPLED_SECONDS = 5000


def query_kd_tree(tracks, second):
    """Return the CPU seconds to build and query the tree, excluding interpolation, and the pairs in range."""
    trajectories = np.flatnonzero((tracks.start_times <= second) & (second < tracks.end_times))
    positions = tracks.interpolate_positions(trajectories, np.full(len(trajectories), second))
    start = time.process_time()
    tree = KDTree(positions, balanced_tree=False, compact_nodes=False)
    pairs = tree.query_pairs(RADIO_RANGE, output_type="ndarray")
    return time.process_time() - start, set(map(tuple, tracks.vehicle[trajectories][pairs].tolist()))


def main():
    path = get_shared_path("data/gps/beijing-tdrive/tdrive-ids-1-1000.tar.gz")
    settings = TraceSettings.parse({"path": path, "layout": "tdrive"})
    movement = build_movement(read_gps(settings), settings)
    wayside_seconds, contacts = measure_min_cpu_time(lambda: find_contacts(movement.tracks, RADIO_RANGE))
    kd_tree_seconds = pair_count = mismatch_count = 0
    for second in np.random.default_rng(0).choice(int(movement.duration), SAMPLED_SECONDS, replace=False):
        seconds, kd_tree_pairs = query_kd_tree(movement.tracks, float(second))
        active_contacts = contacts[(contacts.start <= second) & (second < contacts.end)]
        kd_tree_seconds, pair_count = kd_tree_seconds + seconds, pair_count + len(kd_tree_pairs)
        mismatch_count += len(
            kd_tree_pairs ^ set(zip(active_contacts.a.tolist(), active_contacts.b.tolist(), strict=True))
        )
    baseline_seconds = kd_tree_seconds / SAMPLED_SECONDS * movement.duration
    print(
        f"Wayside: {len(contacts):,} contacts in {wayside_seconds:.2f} s. "
        f"KD-tree: {baseline_seconds:.1f} s for every second."
    )
    report_target("speed beside the KD-tree", baseline_seconds / wayside_seconds, "×", at_least=20)
    report_target(f"pairs that differ, of {pair_count:,} seen", mismatch_count, "", at_most=0)


if __name__ == "__main__":
    main()
