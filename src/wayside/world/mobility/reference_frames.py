"""Conversion of world time to calendar time, and of world positions to geographic coordinates."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wayside.core.arrays import Array, FloatArray
from wayside.io.tables.times import SECONDS_PER_DAY, Calendar


@dataclass(frozen=True)
class WorldClock:
    """Maps world time to the trace's clock, on which world time 0 is `origin` (s)."""

    origin: float = 0.0
    calendar: Calendar = field(default_factory=Calendar)

    @classmethod
    def from_time_of_day(cls, origin: float, time_of_day: float) -> "WorldClock":
        """Return an undated clock whose trace time 0 is `time_of_day` seconds after midnight."""
        return cls(origin, Calendar(utc_offsets=np.array([time_of_day])))

    def to_local_time(self, times: FloatArray | float) -> FloatArray:
        """Convert world times to local seconds, which count from 1970 for a dated trace."""
        return self.calendar.to_local(times + self.origin)

    def to_time_of_day(self, times: FloatArray | float) -> FloatArray:
        """Convert world times to seconds since local midnight."""
        return self.to_local_time(times) % SECONDS_PER_DAY

    def format_time(self, time: float) -> str:
        """Format a world time (s) in the trace's calendar."""
        return self.calendar.format_time(time + self.origin)

    def to_world_time(self, seconds: FloatArray, calendar: Calendar) -> FloatArray:
        """Convert `seconds` in another table's `calendar` to world times.

        With a dated trace, undated seconds count from world time 0.
        """
        if calendar.kind == "seconds":
            return seconds - (self.origin if self.calendar.kind == "seconds" else 0.0)
        if calendar.kind == self.calendar.kind:
            return seconds - self.origin
        return self.calendar.from_local(calendar.to_local(seconds)) - self.origin


@dataclass(frozen=True)
class Projection:
    """A transverse Mercator projection centred on the fleet: accurate to 1 part in 8,000 within 100 km."""

    lon: float
    lat: float

    def to_meters(self, lon: Array, lat: Array) -> FloatArray:
        """Project longitudes and latitudes (degrees) to positions (m), shape (n, 2)."""
        return np.column_stack(self._create_projector()(lon, lat))

    def to_degrees(self, positions: FloatArray) -> FloatArray:
        """Convert `positions` (m) to longitude and latitude (degrees), shape (n, 2)."""
        return np.column_stack(self._create_projector()(positions[:, 0], positions[:, 1], inverse=True))

    def _create_projector(self) -> Any:
        from pyproj import Proj

        return Proj(proj="tmerc", lon_0=self.lon, lat_0=self.lat, ellps="WGS84")
