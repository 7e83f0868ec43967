"""The `[mobility]` and `[sites]` tables of a scenario."""

from collections.abc import Mapping
from datetime import date, datetime
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    PlainSerializer,
    PlainValidator,
    Tag,
    model_validator,
)

from wayside.core.errors import suggest_closest_name
from wayside.core.settings import Count, DataPath, Proportion, Settings, ValueRange, cast_default
from wayside.io.settings import TraceSource
from wayside.io.tables.columns import ColumnSpec
from wayside.units import TIME, Duration, Elapsed, Length, Speed
from wayside.world.mobility.generator_settings import GeneratorSettings, VehicleCount
from wayside.world.mobility.group_settings import GroupsSettings

MAX_SITES = 10_000


def _parse_time_point(value: object) -> datetime | float:
    try:
        time_point = (
            datetime.fromisoformat(str(value)) if isinstance(value, date) or "-" in str(value)[4:5] else None
        )
        if time_point is None:
            return TIME.parse(value)
    except ValueError:
        raise ValueError(
            f'"{value}" is not a date-time or a duration. Use the form "2014-10-01 07:00:00" or "90 min"'
        ) from None
    if time_point.tzinfo:
        raise ValueError(f'"{value}" has a UTC offset. Give the local time without an offset')
    return time_point


def _format_time_point(time_point: datetime | float) -> str:
    return time_point.isoformat(" ") if isinstance(time_point, datetime) else TIME.format_value(time_point)


TimePoint = Annotated[
    datetime | float, PlainValidator(_parse_time_point), PlainSerializer(_format_time_point)
]


class TraceSettings(TraceSource):
    """Movement read from a trace file, with its time window and gap handling."""

    start: TimePoint | None = None
    end: TimePoint | None = None
    max_gap: Duration | None = None
    sighting: Elapsed = cast_default("0 s")


class CitySettings(GeneratorSettings):
    """Buses, taxis and commuters on the streets of a synthetic city, from 06:00 of its first day."""

    generator: Literal["city"] = "city"
    vehicles: VehicleCount = 150
    buses: Proportion = 0.3
    taxis: Proportion = 0.3
    width: Annotated[Length, Field(ge=2e3, le=2e5)] | None = None
    map_seed: Annotated[int, Field(ge=0)] = 0

    @model_validator(mode="after")
    def _check_shares(self) -> Self:
        if self.buses + self.taxis > 1 + 1e-9:
            raise ValueError(
                f"`buses` ({self.buses:g}) and `taxis` ({self.taxis:g}) add up to more than 1. "
                "Reduce one of them"
            )
        return self


class CorridorSettings(GeneratorSettings):
    """One straight road; a vehicle that leaves its end enters again at its start."""

    generator: Literal["corridor"] = "corridor"
    vehicles: VehicleCount = 30
    end: Duration = cast_default("1 h")
    length: Annotated[Length, Field(ge=10, le=1e6)] = cast_default("2 km")
    speed: ValueRange[Annotated[Speed, Field(ge=0.1, le=200)]] = cast_default(["50 km/h", "60 km/h"])
    speed_deviation: Speed = cast_default("2.5 km/h")

    def estimate_fix_interval(self) -> float:
        """Return the time (s) between track points at the maximum speed."""
        return min(self.length, 100.0) / self.speed[1]


class ParkedSettings(GeneratorSettings):
    """Stationary vehicles, distributed evenly among the sites and always in coverage."""

    generator: Literal["parked"] = "parked"
    vehicles: VehicleCount = 100

    def estimate_fix_interval(self) -> float:
        """Return the constant time (s) between track points."""
        return 60.0


GENERATORS: dict[str, type[GeneratorSettings]] = {
    "city": CitySettings,
    "corridor": CorridorSettings,
    "parked": ParkedSettings,
    "groups": GroupsSettings,
}


def _get_generator_tag(table: Any) -> str:
    name = table.get("generator") if isinstance(table, Mapping) else getattr(table, "generator", None)
    return f"<{name or 'trace'}>"


def _check_generator(table: Any) -> Any:
    if isinstance(table, Mapping) and "generator" in table:
        if "path" in table:
            raise ValueError("both `path` and `generator` are set. Remove one of them")
        if str(table["generator"]) not in GENERATORS:
            name = str(table["generator"])
            raise ValueError(f'there is no generator "{name}". {suggest_closest_name(name, GENERATORS)}')
    elif isinstance(table, Mapping) and "path" not in table and set(table) <= set(CitySettings.model_fields):
        raise ValueError('neither `path` nor `generator` is set. Add a `path`, or `generator = "city"`')
    return table


MobilitySettings: TypeAlias = Annotated[
    Annotated[TraceSettings, Tag("<trace>")]
    | Annotated[CitySettings, Tag("<city>")]
    | Annotated[CorridorSettings, Tag("<corridor>")]
    | Annotated[ParkedSettings, Tag("<parked>")]
    | Annotated[GroupsSettings, Tag("<groups>")],
    Discriminator(_get_generator_tag),
    BeforeValidator(_check_generator),
]


class SiteSettings(Settings):
    """The `[sites]` table: a site file or a site count, and the number of wired neighbours per site."""

    path: DataPath | None = None
    columns: ColumnSpec | None = None
    count: Annotated[Count, Field(le=MAX_SITES)] | None = None
    neighbours: Annotated[int, Field(ge=0, le=100)] = 2

    @model_validator(mode="after")
    def _check_single_source(self) -> Self:
        if (self.path is None) == (self.count is None):
            raise ValueError("`path` and `count` are both set or both missing. Set exactly one of them")
        if self.path is None:
            self.reject_unused_keys(["columns"], "without a `path`")
        return self
