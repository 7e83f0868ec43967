"""Detection of GPS jumps: fixes that a vehicle cannot reach without exceeding a maximum speed."""

import numpy as np

from wayside.core.arrays import BoolArray, FloatArray, IdArray, IntArray
from wayside.core.jit.kernels import jit_helper, jit_kernel

_MAX_LOOKBACK_FIXES = 2000


def find_reachable_fixes(
    offsets: IntArray, time: FloatArray, positions: FloatArray, max_speed: float
) -> BoolArray:
    """Return a mask of each vehicle's longest subsequence of fixes that respects `max_speed` (m/s).

    Vehicle v has rows `offsets[v]:offsets[v + 1]` of `time` (s) and `positions` (m, shape (fixes, axes)).
    Comparing each fix with the last one kept would accept an outlier first fix and drop the valid ones after
    it.
    """
    keep_mask = np.zeros(len(time), np.bool_)
    chain_length, parent, best_end = np.empty((3, len(time)), np.int32)
    _mark_longest_chains(offsets, time, positions, max_speed, chain_length, parent, best_end, keep_mask)
    return keep_mask


@jit_kernel
def _mark_longest_chains(
    offsets: IntArray,
    time: FloatArray,
    positions: FloatArray,
    max_speed: float,
    chain_length: IdArray,
    parent: IdArray,
    best_end: IdArray,
    keep_mask: BoolArray,
) -> None:
    """Set `keep_mask` on each vehicle's longest chain of reachable fixes, by dynamic programming.

    `chain_length[i]` is the length of the longest chain that ends at fix i, `parent[i]` is the previous fix
    in that chain, and `best_end[i]` is the end of the longest chain up to fix i.
    """
    for vehicle in range(len(offsets) - 1):
        first, end = offsets[vehicle], offsets[vehicle + 1]
        for fix in range(first, end):
            chain_length[fix], parent[fix] = 1, -1
            for earlier in range(fix - 1, first - 1, -1):
                if chain_length[best_end[earlier]] < chain_length[fix]:
                    break
                if (
                    fix - earlier > _MAX_LOOKBACK_FIXES
                ):  # A permanent relocation: keep the fixes on both sides.
                    chain_length[fix], parent[fix] = chain_length[best_end[earlier]] + 1, best_end[earlier]
                    break
                if chain_length[earlier] >= chain_length[fix] and _is_reachable(
                    time, positions, earlier, fix, max_speed
                ):
                    chain_length[fix], parent[fix] = chain_length[earlier] + 1, earlier
            best_end[fix] = (
                fix
                if fix == first or chain_length[fix] > chain_length[best_end[fix - 1]]
                else best_end[fix - 1]
            )
        fix = best_end[end - 1]
        while fix >= 0:
            keep_mask[fix] = True
            fix = parent[fix]


@jit_helper
def _is_reachable(time: FloatArray, positions: FloatArray, start: int, end: int, max_speed: float) -> bool:
    squared_distance = 0.0
    for axis in range(positions.shape[1]):
        squared_distance += (positions[end, axis] - positions[start, axis]) ** 2
    return bool(squared_distance <= (max_speed * (time[end] - time[start])) ** 2)
