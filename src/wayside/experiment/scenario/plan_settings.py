"""The `[plan]` table of a scenario."""

from typing import Annotated, Literal

from pydantic import Discriminator, Field, Tag

from wayside.core.settings import Count, DataPath, Settings, cast_default
from wayside.io.tables.columns import ColumnSpec
from wayside.units import Duration, Elapsed
from wayside.world.settings import MAX_SITES
from wayside.world.sites.placement.automatic import DEFAULT_CANDIDATE_COUNT

MAX_CANDIDATES = 200_000
_CANDIDATES_DISCRIMINATOR = Discriminator(
    lambda value: "<name>" if value in ("traces", "stops") else "<file>"
)


class PlanSettings(Settings):
    """Settings of site planning: the objective, the site count or budget, and the candidate locations."""

    sites: Annotated[Count, Field(le=MAX_SITES)] | None = None
    budget: Annotated[float, Field(gt=0)] | None = None
    objective: Literal["coverage", "wait"] = "coverage"
    wait: Duration = cast_default("10 min")
    candidates: Annotated[
        Annotated[Literal["traces", "stops"], Tag("<name>")] | Annotated[DataPath, Tag("<file>")],
        _CANDIDATES_DISCRIMINATOR,
    ] = "traces"
    columns: ColumnSpec | None = None
    most_candidates: Annotated[Count, Field(le=MAX_CANDIDATES)] = DEFAULT_CANDIDATE_COUNT
    existing: DataPath | None = None
    parked: bool = False
    choose_until: Duration | None = None
    time_limit: Elapsed = cast_default("30 s")
    hit_ratio: Annotated[float, Field(gt=0, le=1)] | None = None
