"""Daily schedules of buses, taxis and commuters: fixed lines and homes, with random daily variation."""

from dataclasses import dataclass

import numpy as np

from wayside.core.arrays import FloatArray, IntArray
from wayside.world.mobility.city.streets import BLOCK_LENGTH, StreetGrid

HOUR = 3600.0
_BUSES_PER_LINE = 6
_STOPS_PER_LINE = 11
_STOP_SPACING = 600.0
_TIME_BETWEEN_STOPS = 190.0
_LAYOVER = 420.0
_SERVICE_PERIOD = (5.5 * HOUR, 23 * HOUR)
_TAXI_SHIFT_DURATION = 20 * HOUR
_STOPS_PER_TAXI_SHIFT = 400


@dataclass(frozen=True)
class Shifts:
    """One row per shift, with times in seconds since midnight.

    A vehicle appears at its first stop, and disappears after its last stop or at `end_times[s]`. It leaves
    intersection `stops[s, k]` after `dwell_times[s, k]` seconds, but not before `timetable[s, k]`.
    """

    vehicle: IntArray
    stops: IntArray
    timetable: FloatArray
    dwell_times: FloatArray
    end_times: FloatArray


@dataclass(frozen=True)
class Buses:
    """Bus lines that run in both directions through a hot spot, with evenly spaced buses."""

    stops: IntArray
    line: IntArray

    @classmethod
    def from_streets(cls, streets: StreetGrid, count: int, rng: np.random.Generator) -> "Buses":
        """Create straight lines with random headings for `count` buses, up to six buses per line."""
        line_count = -(-count // _BUSES_PER_LINE)
        row, column = np.divmod(np.resize(streets.hot_spots, line_count), streets.grid_size)
        heading = rng.uniform(0, np.pi, (line_count, 1))
        stop_offsets = (np.arange(_STOPS_PER_LINE) - _STOPS_PER_LINE // 2) * _STOP_SPACING / BLOCK_LENGTH
        stops = streets.get_intersections(
            row[:, None] + stop_offsets * np.sin(heading), column[:, None] + stop_offsets * np.cos(heading)
        )
        return cls(stops, np.arange(count) // _BUSES_PER_LINE)

    def generate_shifts(self, rng: np.random.Generator) -> Shifts:
        """Return one day's shift for each bus, with a fixed timetable and random dwell times."""
        count, legs_per_direction = len(self.line), _STOPS_PER_LINE - 1
        round_trip_time = 2 * (legs_per_direction * _TIME_BETWEEN_STOPS + _LAYOVER)
        visit_index = np.arange(
            int((_SERVICE_PERIOD[1] - _SERVICE_PERIOD[0]) / round_trip_time + 1) * 2 * legs_per_direction
        )
        stop = legs_per_direction - np.abs(visit_index % (2 * legs_per_direction) - legs_per_direction)
        phase = np.arange(count) % _BUSES_PER_LINE / np.bincount(self.line)[self.line]
        timetable = (
            (_SERVICE_PERIOD[0] + phase * round_trip_time)[:, None]
            + visit_index * _TIME_BETWEEN_STOPS
            + visit_index // legs_per_direction * _LAYOVER
        )
        dwell_times = rng.uniform(10, 35, timetable.shape)
        return Shifts(
            np.arange(count),
            self.stops[self.line][:, stop],
            timetable,
            dwell_times,
            np.full(count, _SERVICE_PERIOD[1]),
        )


@dataclass(frozen=True)
class Taxis:
    """Taxis that alternate between a stand at a hot spot and a random destination near it."""

    taxi_stands: IntArray
    start_times: FloatArray

    @classmethod
    def from_streets(cls, streets: StreetGrid, count: int, rng: np.random.Generator) -> "Taxis":
        """Give each of `count` taxis a start time and the (up to) four hot spots nearest a random home."""
        homes = rng.integers(len(streets.positions), size=count)
        return cls(streets.find_nearest_hot_spots(homes, 4), rng.uniform(3.5 * HOUR, 6 * HOUR, count))

    def generate_shifts(self, streets: StreetGrid, rng: np.random.Generator) -> Shifts:
        """Return one day's 20-hour shift for each taxi."""
        count = len(self.start_times)
        stand_indices = rng.integers(self.taxi_stands.shape[1], size=(count, _STOPS_PER_TAXI_SHIFT // 2))
        stands = np.take_along_axis(self.taxi_stands, stand_indices, axis=1)
        stops = np.stack([stands, streets.sample_nearby_intersections(stands, 1500.0, rng)], axis=2).reshape(
            count, _STOPS_PER_TAXI_SHIFT
        )
        dwell_times = rng.exponential(np.resize([240.0, 30.0], _STOPS_PER_TAXI_SHIFT), stops.shape)
        start = self.start_times + rng.uniform(-300, 300, count)
        return Shifts(
            np.arange(count),
            stops,
            np.broadcast_to(start[:, None], stops.shape),
            dwell_times,
            start + _TAXI_SHIFT_DURATION,
        )


@dataclass(frozen=True)
class Commuters:
    """Commuters who drive to work near a hot spot in the morning and home in the evening.

    Some also make a round trip at noon.
    """

    home: IntArray
    work: IntArray
    departure_offsets: FloatArray

    @classmethod
    def from_streets(cls, streets: StreetGrid, count: int, rng: np.random.Generator) -> "Commuters":
        """Draw a home, a workplace and a departure offset (s) for each of `count` commuters."""
        home = rng.integers(len(streets.positions), size=count)
        nearest_hot_spots = streets.find_nearest_hot_spots(home, 6)
        work = streets.sample_nearby_intersections(
            nearest_hot_spots[np.arange(count), rng.integers(nearest_hot_spots.shape[1], size=count)],
            300.0,
            rng,
        )
        return cls(home, work, np.clip(rng.normal(0, 0.6 * HOUR, count), -1.5 * HOUR, 1.5 * HOUR))

    def generate_shifts(self, streets: StreetGrid, rng: np.random.Generator) -> Shifts:
        """Return one day's trips, up to three per commuter, each with one intermediate stop."""
        count = len(self.home)
        school, shop = (
            streets.sample_nearby_intersections(self.home, 900.0, rng),
            streets.sample_nearby_intersections(self.work, 1200.0, rng),
        )
        trips = [(self.home, school, self.work), (self.work, shop, self.work), (self.work, shop, self.home)]
        stops = np.array(trips).transpose(2, 0, 1)
        start = (
            np.array([8, 12.5, 17.5]) * HOUR
            + self.departure_offsets[:, None]
            + rng.uniform(-600, 600, (count, 3))
        )
        is_trip_taken = rng.random((count, 3)) < (0.95, 0.3, 1.0)
        is_trip_taken[:, 1:] &= is_trip_taken[:, :1]
        dwell_times = np.broadcast_to([0.0, 1.0, 0.0], stops.shape) * rng.uniform(30, 420, (count, 3, 1))
        timetable = np.repeat(start[is_trip_taken][:, None], 3, axis=1)
        return Shifts(
            np.nonzero(is_trip_taken)[0],
            stops[is_trip_taken],
            timetable,
            dwell_times[is_trip_taken],
            start[is_trip_taken] + 2 * HOUR,
        )
