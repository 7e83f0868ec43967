"""The times at which two moving points enter and leave each other's radio range.

While each stays on one segment, their squared distance is quadratic in time. Whether they are in range is
tested only at the ends of such intervals, from positions that adjacent intervals compute identically, so
rounding can neither split a contact nor report it twice.
"""

import math

from wayside.core.arrays import FloatArray
from wayside.core.jit.kernels import jit_helper, jit_inline
from wayside.world.mobility.tracks import TIME, interpolate_position


@jit_inline
def compute_in_range_interval(
    a: FloatArray, i: int, b: FloatArray, j: int, radio_range: float
) -> tuple[float, float, bool, bool]:
    """Solve when segment `i` of `a` and segment `j` of `b` are in range, during their common time.

    Returns the entry and exit times (s), or (inf, -inf) if they are never in range, and whether they are in
    range at the start and at the end of the common time.
    """
    start, end = max(a[i, TIME], b[j, TIME]), min(a[i + 1, TIME], b[j + 1, TIME])
    (ax, ay), (bx, by) = interpolate_position(a, i, start), interpolate_position(b, j, start)
    x, y = ax - bx, ay - by
    (ax, ay), (bx, by) = interpolate_position(a, i, end), interpolate_position(b, j, end)
    end_x, end_y = ax - bx, ay - by
    excess = x * x + y * y - radio_range * radio_range
    at_start, at_end = excess <= 0, end_x * end_x + end_y * end_y - radio_range * radio_range <= 0
    if at_start and at_end:
        return start, end, True, True
    dx, dy = end_x - x, end_y - y
    squared_displacement, approach = dx * dx + dy * dy, -(x * dx + y * dy)
    discriminant = approach * approach - squared_displacement * excess
    if not (at_start or at_end or (discriminant > 0 and 0 < approach < squared_displacement)):
        return math.inf, -math.inf, False, False
    root = math.sqrt(max(discriminant, 0.0))
    entry_time = (
        start
        if at_start
        else min(end, start + (end - start) * max(0.0, (approach - root) / squared_displacement))
    )
    exit_time = (
        end
        if at_end
        else max(start, min(end, start + (end - start) * (approach + root) / squared_displacement))
    )
    return entry_time, exit_time, at_start, at_end


@jit_inline
def advance_segments(a: FloatArray, i: int, b: FloatArray, j: int) -> tuple[int, int]:
    """Return `i` and `j` advanced past the segment that ends first, or past both on a tie."""
    return i + (a[i + 1, TIME] <= b[j + 1, TIME]), j + (b[j + 1, TIME] <= a[i + 1, TIME])


@jit_helper
def find_contact_end(
    a: FloatArray, i: int, last_a: int, b: FloatArray, j: int, last_b: int, radio_range: float
) -> float:
    """Return the end time (s) of a contact that is open on segments `i` and `j`.

    `last_a` and `last_b` are the indices of the last points of the two trajectories.
    """
    while True:
        _, exit_time, _, at_end = compute_in_range_interval(a, i, b, j, radio_range)
        i, j = advance_segments(a, i, b, j)
        if not at_end or i == last_a or j == last_b:
            return exit_time
