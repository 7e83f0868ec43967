"""The `[caching]` table of a scenario."""

from typing import Annotated, TypeAlias

from pydantic import AfterValidator, Discriminator, Field, Tag

from wayside.core.registry import AlgorithmEntries, AlgorithmEntryField
from wayside.core.settings import Count, Proportion, Settings, cast_default
from wayside.io.settings import FILE_OR_GENERATOR, TableSource
from wayside.study import StudySettings
from wayside.units import SIZE, Duration, Rate, Size


class TasteSettings(Settings):
    """Parameters of generated requests. `every` is a vehicle's mean interval between requests (s)."""

    every: Duration = cast_default("2 min")
    items: Annotated[Count, Field(le=10_000_000)] = 2000
    zipf: Annotated[float, Field(ge=0, le=5)] = 0.8
    groups: Annotated[Count, Field(le=1000)] = 6
    taste: Proportion = 0.5
    follow: Annotated[float, Field(ge=0, lt=1)] = 0.25
    drift: Annotated[float, Field(ge=0, le=10)] = 0.05


RequestSource: TypeAlias = Annotated[
    Annotated[TableSource, Tag("<file>")] | Annotated[TasteSettings, Tag("<made>")], FILE_OR_GENERATOR
]


def _validate_size(text: str) -> str:
    if SIZE.parse(text) < 0:
        raise ValueError(f'the size "{text}" is negative. Use a size of at least 0 B')
    return text


_ITEMS_OR_BYTES = Discriminator(lambda value: "<bytes>" if isinstance(value, str) else "<items>")
Capacity: TypeAlias = Annotated[
    Annotated[Annotated[int, Field(ge=0, le=10**12, strict=True)], Tag("<items>")]
    | Annotated[Annotated[str, AfterValidator(_validate_size)], Tag("<bytes>")],
    _ITEMS_OR_BYTES,
]


class MacroCacheSettings(Settings):
    """The macro cell's cache, whose misses are fetched from the origin server at `origin_rate`."""

    capacity: Capacity
    policy: AlgorithmEntryField = cast_default("lru")
    origin_rate: Rate = cast_default("10 Mbit/s")


class CachingSettings(StudySettings):
    """The settings of the caching study."""

    algorithms: AlgorithmEntries = cast_default(["lru", "popularity"])
    requests: RequestSource = cast_default({})
    capacity: Capacity = 100
    item_size: Size = cast_default("1 MB")
    slot: Duration = cast_default("5 min")
    macro_cache: MacroCacheSettings | None = None
    qoe_threshold: Annotated[float, Field(ge=0)] = 0.25
    export_plans: bool = False

    def get_event_source(self) -> TableSource | None:
        """Return the request log's source, or None if requests are generated."""
        return self.requests if isinstance(self.requests, TableSource) else None

    def needs_mobility(self) -> bool:
        """Return whether requests are generated, which requires vehicle tracks."""
        return self.get_event_source() is None
