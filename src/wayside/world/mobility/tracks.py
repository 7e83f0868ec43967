"""Piecewise-linear movement, in metres and seconds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wayside.core.arrays import (
    Array,
    BoolArray,
    FloatArray,
    IdArray,
    IntArray,
    compute_offsets,
    compute_ragged_indices,
)
from wayside.core.jit.kernels import jit_inline, jit_kernel

TIME, X, Y = 0, 1, 2


@dataclass(frozen=True)
class Tracks:
    """Vehicle positions as trajectories: intervals of continuous presence, sorted by vehicle and time.

    Trajectory `s` belongs to `vehicle[s]` and consists of `points[offsets[s]:offsets[s + 1]]`, at least two
    rows of (time, x, y) in ascending time. A vehicle is absent between its trajectories.
    """

    points: FloatArray
    offsets: IntArray
    vehicle: IdArray
    vehicle_count: int

    @classmethod
    def from_points(
        cls, vehicle: Array, points: FloatArray, is_connected: BoolArray, vehicle_count: int
    ) -> "Tracks":
        """Build tracks from `points` sorted by vehicle and time, dropping isolated points.

        `is_connected[i]` is whether the vehicle drove from point i to point i + 1.
        """
        is_connected = is_connected & (vehicle[1:] == vehicle[:-1])
        has_predecessor, has_successor = np.append(False, is_connected), np.append(is_connected, False)
        if not (is_used := has_predecessor | has_successor).all():
            points, vehicle, has_predecessor = points[is_used], vehicle[is_used], has_predecessor[is_used]
        starts = np.flatnonzero(~has_predecessor)
        offsets = np.append(starts, len(points))
        return cls(
            np.ascontiguousarray(points, np.float64), offsets, vehicle[starts].astype(np.int32), vehicle_count
        )

    @classmethod
    def from_static_positions(cls, positions: FloatArray, end: float) -> "Tracks":
        """Return one stationary trajectory per position (m), from time 0 to `end` (s)."""
        count = len(positions)
        points = np.column_stack([np.tile([0.0, end], count), np.repeat(positions, 2, axis=0)])
        return cls(points, np.arange(count + 1) * 2, np.arange(count, dtype=np.int32), count)

    @cached_property
    def start_times(self) -> FloatArray:
        """The start time (s) of each trajectory."""
        return np.asarray(self.points[self.offsets[:-1], TIME])

    @cached_property
    def end_times(self) -> FloatArray:
        """The end time (s) of each trajectory."""
        return np.asarray(self.points[self.offsets[1:] - 1, TIME])

    @cached_property
    def vehicle_offsets(self) -> IntArray:
        """The index of each vehicle's first trajectory, shape (vehicle_count + 1,)."""
        return compute_offsets(np.bincount(self.vehicle, minlength=self.vehicle_count))

    @cached_property
    def cumulative_distance(self) -> FloatArray:
        """The distance (m) that the vehicle has driven up to each point, shape (points,)."""
        distances = np.zeros(len(self.points))
        _accumulate_distance(self.points, self.offsets, self.vehicle, distances)
        return distances

    def clip_to_interval(self, start: float, end: float) -> "Tracks":
        """Return the tracks clipped to the interval from `start` to `end` (s), without shifting times."""
        if not len(self.points) or (self.start_times.min() >= start and self.end_times.max() <= end):
            return self
        trajectories = np.flatnonzero((self.start_times < end) & (self.end_times > start))
        start_times, end_times = (
            np.maximum(self.start_times[trajectories], start),
            np.minimum(self.end_times[trajectories], end),
        )
        first, last = (
            self.find_segments(trajectories, start_times),
            self.find_segments(trajectories, end_times),
        )
        last = last + (self.points[last, TIME] < end_times)
        trajectory, point_index = compute_ragged_indices(last - first + 1)
        points, offsets = self.points[first[trajectory] + point_index], compute_offsets(last - first + 1)
        points[offsets[:-1]] = np.column_stack(
            [start_times, self.interpolate_positions(trajectories, start_times)]
        )
        points[offsets[1:] - 1] = np.column_stack(
            [end_times, self.interpolate_positions(trajectories, end_times)]
        )
        return Tracks(points, offsets, self.vehicle[trajectories], self.vehicle_count)

    def find_trajectories(self, vehicles: Array, times: FloatArray) -> IntArray:
        """Return the trajectory index of each vehicle at the corresponding time, or -1 if absent."""
        first, end = self.vehicle_offsets[vehicles], self.vehicle_offsets[vehicles + 1]
        trajectories = find_floor_indices(self.start_times.reshape(-1, 1), first, end, times)
        return np.where((trajectories >= first) & (times <= self.end_times[trajectories]), trajectories, -1)

    def find_segments(self, trajectories: IntArray, times: FloatArray) -> IntArray:
        """Return the index of the first point of the segment that each trajectory is on at each time."""
        return find_floor_indices(
            self.points, self.offsets[trajectories], self.offsets[trajectories + 1] - 1, times
        )

    def interpolate_positions(self, trajectories: IntArray, times: FloatArray) -> FloatArray:
        """Return the position (m) on each trajectory at the corresponding time, shape (n, 2)."""
        segments = self.find_segments(trajectories, times)
        before, after = self.points[segments], self.points[segments + 1]
        fraction = (times - before[:, TIME]) / (after[:, TIME] - before[:, TIME])
        return np.asarray(before[:, X:] + (after[:, X:] - before[:, X:]) * fraction[:, None])

    def sample_presence(self, count: int) -> tuple[IntArray, FloatArray]:
        """Return the trajectories and times (s) of `count` samples spaced evenly over all vehicle time."""
        cumulative_time = np.append(0, np.cumsum(self.end_times - self.start_times))
        sample_offsets = (np.arange(count) + 0.5) * cumulative_time[-1] / count
        trajectories = np.searchsorted(cumulative_time, sample_offsets, "right") - 1
        return trajectories, self.start_times[trajectories] + sample_offsets - cumulative_time[trajectories]

    def compute_speeds(self, segments: IntArray) -> FloatArray:
        """Return the speed (m/s) on each of `segments`, given as the indices of their first points."""
        displacement = self.points[segments + 1] - self.points[segments]
        return np.asarray(np.hypot(displacement[:, X], displacement[:, Y]) / displacement[:, TIME])


def find_floor_indices(table: FloatArray, first: IntArray, end: IntArray, times: FloatArray) -> IntArray:
    """Return `find_floor_index(table, first[i], end[i], times[i])` for each i."""
    indices = np.empty(len(times), np.int64)
    _search_slices(table, first, end, np.array(times, np.float64), indices)
    return indices


@jit_kernel
def _search_slices(
    table: FloatArray, first: IntArray, end: IntArray, times: FloatArray, indices: IntArray
) -> None:
    for index in range(len(times)):
        indices[index] = find_floor_index(table, first[index], end[index], times[index])


@jit_inline
def find_floor_index(table: FloatArray, low: int, high: int, time: float) -> int:
    """Return the last row in [`low`, `high`) whose first column is at most `time`, or `low - 1`.

    Those rows must be sorted by their first column.
    """
    while low < high:
        middle = (low + high) // 2
        if table[middle, TIME] <= time:
            low = middle + 1
        else:
            high = middle
    return low - 1


@jit_kernel
def _accumulate_distance(
    points: FloatArray, offsets: IntArray, vehicle: IdArray, distances: FloatArray
) -> None:
    for trajectory in range(len(vehicle)):
        if trajectory and vehicle[trajectory] == vehicle[trajectory - 1]:
            distances[offsets[trajectory]] = distances[offsets[trajectory] - 1]
        for point in range(offsets[trajectory] + 1, offsets[trajectory + 1]):
            dx, dy = points[point, X] - points[point - 1, X], points[point, Y] - points[point - 1, Y]
            distances[point] = distances[point - 1] + np.sqrt(dx * dx + dy * dy)


@jit_inline
def interpolate_position(points: FloatArray, segment: int, time: float) -> tuple[float, float]:
    """Return x and y (m) on `segment` at `time`, clamped to the segment's end.

    The result is exact at both ends, so adjacent segments agree on their common point.
    """
    fraction = (time - points[segment, TIME]) / (points[segment + 1, TIME] - points[segment, TIME])
    # Clamp to the end point without a branch, which would be mispredicted half the time.
    origin, fraction = segment + (fraction >= 1), fraction * (fraction < 1)
    return (
        points[origin, X] + (points[segment + 1, X] - points[segment, X]) * fraction,
        points[origin, Y] + (points[segment + 1, Y] - points[segment, Y]) * fraction,
    )
