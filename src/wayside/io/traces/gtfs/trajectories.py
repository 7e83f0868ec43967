"""The trajectory of one GTFS trip, from its first stop to its last."""

import math
from dataclasses import dataclass

import numpy as np

from wayside.core.arrays import FloatArray
from wayside.core.jit.kernels import jit_inline, jit_kernel
from wayside.io.tables.positions import convert_to_cartesian
from wayside.io.tables.times import SECONDS_PER_DAY

_MAX_MEAN_SHAPE_DISTANCE = 300.0  # m
_FINAL_LEG_SPEED = 25.0  # m/s
_MAX_STOP_VERTEX_PAIRS = 20_000_000


def _compute_cumulative_distances(positions: FloatArray) -> FloatArray:
    return np.append(0, np.cumsum(np.linalg.norm(np.diff(positions, axis=0), axis=1)))


@dataclass(frozen=True)
class TripGeometry:
    """A polyline of (lon, lat), and the distance (m) along it of each vertex and each stop."""

    polyline: FloatArray
    vertex_distances: FloatArray
    stop_distances: FloatArray

    @classmethod
    def from_stops(cls, stops: FloatArray, shape: FloatArray | None) -> "TripGeometry":
        """Follow `shape` if the (lon, lat) `stops` lie near it, or else join them with straight lines."""
        positions = convert_to_cartesian(*stops.T)
        if shape is not None and 1 < len(shape) < _MAX_STOP_VERTEX_PAIRS / len(stops):
            vertices, stop_distances = convert_to_cartesian(*shape.T), np.zeros(len(stops))
            vertex_distances = _compute_cumulative_distances(vertices)
            if _match_stops_to_shape(
                positions, vertices, vertex_distances, stop_distances
            ) < _MAX_MEAN_SHAPE_DISTANCE * len(stops):
                return cls(shape, vertex_distances, np.maximum.accumulate(stop_distances))
        return cls(stops, _compute_cumulative_distances(positions), _compute_cumulative_distances(positions))

    def compute_trajectory(self, arrivals: FloatArray, departures: FloatArray) -> FloatArray:
        """Return rows of time (s), lon and lat, given the arrival and departure time at each stop.

        Stops with NaN times are passed at constant speed. The first and last stops must have times.
        """
        time, distance = np.column_stack([arrivals, departures]).ravel(), np.repeat(self.stop_distances, 2)
        time, distance = time[~np.isnan(time)], distance[~np.isnan(time)]
        # Some feeds wrap to 00:00 at midnight instead of continuing past 24:00.
        time = np.maximum.accumulate(
            time + SECONDS_PER_DAY * np.cumsum(np.diff(time, prepend=0) < -SECONDS_PER_DAY / 2)
        )
        # A timetable in whole minutes gives several stops the same time; only the first keeps it.
        is_increasing = np.append(True, np.diff(time) > 0)
        if not is_increasing[-1] and distance[-1] > distance[is_increasing][-1]:
            time[-1], is_increasing[-1] = (
                time[-1] + (distance[-1] - distance[is_increasing][-1]) / _FINAL_LEG_SPEED,
                True,
            )
        time, distance = time[is_increasing], distance[is_increasing]
        inner_vertex_distances = self.vertex_distances[
            (self.vertex_distances > distance[0]) & (self.vertex_distances < distance[-1])
        ]
        times = np.unique(np.append(time, np.interp(inner_vertex_distances, distance, time)).round(3))
        distance = np.interp(times, time, distance)
        return np.column_stack(
            [times, *(np.interp(distance, self.vertex_distances, axis) for axis in self.polyline.T)]
        )


@jit_kernel
def _match_stops_to_shape(
    stops: FloatArray, vertices: FloatArray, vertex_distances: FloatArray, stop_distances: FloatArray
) -> float:
    """Match the stops to the polyline in order, by dynamic programming, and fill `stop_distances`.

    Return the total matching distance (m), which is minimized. Matching each stop to its nearest point could
    put it on the wrong side of a loop.
    """
    segment_count = len(vertices) - 1
    cost, predecessor = np.zeros(segment_count), np.zeros((len(stops), segment_count), np.int32)
    previous_fraction = np.zeros(segment_count)
    for stop in range(len(stops)):
        min_cost, best_segment = math.inf, 0
        for segment in range(segment_count):
            distance, fraction = _project_onto_segment(stops[stop], vertices[segment], vertices[segment + 1])
            same_segment_cost = cost[segment] + max(previous_fraction[segment] - fraction, 0.0) * (
                vertex_distances[segment + 1] - vertex_distances[segment]
            )
            predecessor[stop, segment] = segment if same_segment_cost < min_cost else best_segment
            total_cost = distance + min(same_segment_cost, min_cost)
            if cost[segment] < min_cost:
                min_cost, best_segment = cost[segment], segment
            cost[segment], previous_fraction[segment] = total_cost, fraction
    segment = int(np.argmin(cost))
    for stop in range(len(stops) - 1, -1, -1):
        fraction = _project_onto_segment(stops[stop], vertices[segment], vertices[segment + 1])[1]
        stop_distances[stop] = vertex_distances[segment] + fraction * (
            vertex_distances[segment + 1] - vertex_distances[segment]
        )
        segment = predecessor[stop, segment]
    return float(cost.min())


@jit_inline
def _project_onto_segment(point: FloatArray, start: FloatArray, end: FloatArray) -> tuple[float, float]:
    """Return the distance from `point` to the segment, and the nearest point's fraction along it."""
    dot_product = squared_length = squared_offset = 0.0
    for axis in range(3):
        dot_product += (point[axis] - start[axis]) * (end[axis] - start[axis])
        squared_length += (end[axis] - start[axis]) ** 2
        squared_offset += (point[axis] - start[axis]) ** 2
    fraction = min(max(dot_product / (squared_length + 1e-12), 0.0), 1.0)
    return math.sqrt(
        max(squared_offset - 2 * fraction * dot_product + fraction * fraction * squared_length, 0.0)
    ), fraction
