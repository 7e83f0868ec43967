"""The settings common to all mobility generators."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from wayside.core.settings import Count, Settings, cast_default
from wayside.units import Duration, Elapsed

MAX_VEHICLES = 100_000
MAX_FIXES = 200_000_000
VehicleCount = Annotated[Count, Field(le=MAX_VEHICLES)]


class GeneratorSettings(Settings):
    """Base class of generator settings: the time window from `start` to `end`."""

    start: Elapsed = cast_default("0 s")
    end: Duration = cast_default("12 h")

    @model_validator(mode="after")
    def _check_time_window(self) -> Self:
        if self.end <= self.start:
            raise ValueError(
                f"`end` ({self.end:g} s) is not after `start` ({self.start:g} s). Increase `end`"
            )
        if self.vehicle_count * self.end / self.estimate_fix_interval() > MAX_FIXES:
            raise ValueError(
                f"{self.vehicle_count:,} vehicles until {self.end:g} s would generate over "
                f"{MAX_FIXES:,} fixes. Use fewer `vehicles` or an earlier `end`"
            )
        return self

    @property
    def vehicle_count(self) -> int:
        """The number of vehicles to generate."""
        return int(vars(self)["vehicles"])

    def estimate_fix_interval(self) -> float:
        """Return the approximate time (s) between consecutive points of a track."""
        return 30.0
