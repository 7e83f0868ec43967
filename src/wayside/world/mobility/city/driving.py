"""Simulation of shifts along the fastest free-flow routes, with time-dependent congestion."""

import math

import numpy as np

from wayside.core.arrays import FloatArray, IntArray
from wayside.core.jit.intrinsics import draw_next_uniform
from wayside.core.jit.kernels import jit_helper, jit_inline, jit_kernel
from wayside.core.jit.packed_state import pack_state
from wayside.world.mobility.city.shifts import HOUR, Shifts
from wayside.world.mobility.city.streets import AVENUE_SPEED, StreetGrid

_BATCH_POINTS = 1 << 20
_MAX_POINTS_PER_SHIFT = 1 << 15
_MIN_STOP_DURATION = 1.0


class DrivingState:
    """One day's shifts, the street grid, the output buffer and the scratch arrays of the A* search."""

    def __init__(
        self,
        streets: StreetGrid,
        shifts: Shifts,
        end_times: FloatArray,
        congestion_factor: float,
        seeds: IntArray,
    ) -> None:
        self.positions, self.exits, self.free_flow_time = (
            streets.positions,
            streets.exits,
            streets.free_flow_time,
        )
        self.congestion_weights = streets.congestion_weights
        self.stops, self.timetable, self.dwell_times = (
            np.array(table, order="C").reshape(-1)
            for table in (shifts.stops, shifts.timetable, shifts.dwell_times)
        )
        self.stops_per_shift = shifts.stops.shape[1]
        self.end_times, self.congestion_factor, self.seeds = end_times, congestion_factor, seeds
        self.rng_state = np.zeros(1, np.int64)
        intersection_count = len(streets.positions)
        self.path_cost, self.estimated_total_cost = np.zeros((2, intersection_count))
        self.next_exit, self.last_search_id, self.frontier = np.zeros((3, intersection_count), np.int64)
        self.search_id = 0
        self.points = np.empty(3 * _BATCH_POINTS)
        self.point_count = 0
        self.shift_point_counts = np.zeros(len(end_times), np.int64)


def simulate_shifts(
    streets: StreetGrid, shifts: Shifts, end: float, congestion_factor: float, rng: np.random.Generator
) -> tuple[FloatArray, IntArray]:
    """Return the (time, x, y) points of all shifts, shape (points, 3), and the point count per shift.

    Times are in seconds since midnight. A shift stops at its first point at or after `end`.
    """
    state = DrivingState(
        streets,
        shifts,
        np.minimum(shifts.end_times, end),
        congestion_factor,
        rng.integers(1 << 32, size=len(shifts.end_times)),
    )
    packed_state, batches, shift = pack_state(state), [np.zeros((0, 3))], 0
    while shift < len(shifts.end_times):
        shift = _drive_batch(packed_state, shift)
        batches.append(
            state.points[: 3 * packed_state.get_scalar_view("point_count")[0]].reshape(-1, 3).copy()
        )
    return np.concatenate(batches), state.shift_point_counts


@jit_kernel
def _drive_batch(state: DrivingState, shift: int) -> int:
    state.point_count = 0
    while shift < len(state.end_times) and state.point_count + _MAX_POINTS_PER_SHIFT <= _BATCH_POINTS:
        initial_point_count = state.point_count
        _drive_shift(state, shift)
        state.shift_point_counts[shift] = state.point_count - initial_point_count
        shift += 1
    return shift


@jit_inline
def _drive_shift(state: DrivingState, shift: int) -> None:
    state.rng_state[0] = state.seeds[shift]
    first_stop = shift * state.stops_per_shift
    current, time = state.stops[first_stop], state.timetable[first_stop]
    for stop in range(first_stop, first_stop + state.stops_per_shift):
        if time >= state.end_times[shift]:
            return
        goal = state.stops[stop]
        if stop == first_stop:
            _append_point(state, current, time)
        _find_route(state, current, goal)
        while current != goal and time < state.end_times[shift]:
            exit_index = state.next_exit[current]
            time += state.free_flow_time[current, exit_index] * _sample_slowdown(state, current, time)
            current = state.exits[current, exit_index]
            _append_point(state, current, time)
        departure_time = max(time + state.dwell_times[stop], state.timetable[stop])
        if current == goal and departure_time >= time + _MIN_STOP_DURATION:
            time = departure_time
            _append_point(state, current, time)


@jit_inline
def _append_point(state: DrivingState, intersection: int, time: float) -> None:
    state.points[3 * state.point_count] = time
    state.points[3 * state.point_count + 1] = state.positions[intersection, 0]
    state.points[3 * state.point_count + 2] = state.positions[intersection, 1]
    state.point_count += 1


@jit_inline
def _sample_slowdown(state: DrivingState, intersection: int, time: float) -> float:
    hour = time / HOUR
    rush_hour_intensity = math.exp(-((hour - 8.2) ** 2) / 1.5) + math.exp(-((hour - 17.7) ** 2) / 2.0)
    congestion = (
        state.congestion_factor
        * (0.15 + rush_hour_intensity)
        * (0.3 + 2.5 * state.congestion_weights[intersection])
    )
    return float((1 + congestion) * (1 + 0.3 * draw_next_uniform(state.rng_state)))


@jit_helper
def _find_route(state: DrivingState, start: int, goal: int) -> None:
    """Run A* backwards from `goal`, and set `next_exit` for each intersection on the route."""
    state.search_id += 1
    state.last_search_id[goal], state.path_cost[goal], state.frontier[0] = state.search_id, 0.0, goal
    frontier_size = 1
    while True:
        # Trips are short and the frontier is small, so a linear scan is faster than a heap.
        best = 0
        for index in range(1, frontier_size):
            if (
                state.estimated_total_cost[state.frontier[index]]
                < state.estimated_total_cost[state.frontier[best]]
            ):
                best = index
        current = state.frontier[best]
        if current == start:
            return
        frontier_size -= 1
        state.frontier[best] = state.frontier[frontier_size]
        for exit_index in range(4):
            neighbour, cost = (
                state.exits[current, exit_index],
                state.path_cost[current] + state.free_flow_time[current, exit_index],
            )
            if neighbour < 0 or (
                state.last_search_id[neighbour] == state.search_id and cost >= state.path_cost[neighbour]
            ):
                continue
            if state.last_search_id[neighbour] != state.search_id:
                state.last_search_id[neighbour], state.frontier[frontier_size] = state.search_id, neighbour
                frontier_size += 1
            dx = state.positions[neighbour, 0] - state.positions[start, 0]
            dy = state.positions[neighbour, 1] - state.positions[start, 1]
            state.path_cost[neighbour], state.next_exit[neighbour] = cost, exit_index ^ 2
            state.estimated_total_cost[neighbour] = cost + math.sqrt(dx * dx + dy * dy) / AVENUE_SPEED
