"""Detection of the intervals in which a vehicle is parked."""

import numpy as np

from wayside.core.arrays import BoolArray, FloatArray, IntArray
from wayside.core.jit.kernels import jit_kernel
from wayside.world.mobility.tracks import TIME, Tracks, X, Y

PARKING_RADIUS, MIN_PARKING_DURATION = 75.0, 600.0


def remove_parked_intervals(tracks: Tracks) -> Tracks:
    """Return `tracks` without the parked intervals, or unchanged if no vehicle ever drives.

    A vehicle is parked if it stays within `PARKING_RADIUS` (m) for `MIN_PARKING_DURATION` (s). A speed
    threshold would misclassify both GPS noise on a parked vehicle and a bus waiting at a red light.
    """
    is_driving = np.zeros(len(tracks.points), np.bool_)
    _mark_driving(tracks.points, tracks.offsets, is_driving)
    if not is_driving.any():
        return tracks
    return Tracks.from_points(
        np.repeat(tracks.vehicle, np.diff(tracks.offsets)),
        tracks.points,
        is_driving[:-1],
        tracks.vehicle_count,
    )


@jit_kernel
def _mark_driving(points: FloatArray, offsets: IntArray, is_driving: BoolArray) -> None:
    for trajectory in range(len(offsets) - 1):
        first, last = offsets[trajectory], offsets[trajectory + 1] - 1
        while first < last:
            end = first
            while (
                end < last
                and (points[end + 1, X] - points[first, X]) ** 2
                + (points[end + 1, Y] - points[first, Y]) ** 2
                <= PARKING_RADIUS**2
            ):
                end += 1
            if points[end, TIME] - points[first, TIME] >= MIN_PARKING_DURATION:
                first = end
            else:
                # For speed, test only some points as the start of a parked interval.
                step = max(1, (end - first) // 4)
                is_driving[first : first + step] = True
                first += step
