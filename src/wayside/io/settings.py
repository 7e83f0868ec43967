"""Scenario settings that locate a timestamped table or a trace and specify how to read it."""

import datetime
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Discriminator, Field

from wayside.core.errors import suggest_closest_name
from wayside.core.settings import Count, DataPath, Settings, cast_default
from wayside.io.tables.columns import ColumnSpec
from wayside.io.tables.times import DateOrder, TimeZone
from wayside.io.traces.layouts import TRACE_LAYOUTS
from wayside.units import Length, Speed


class TableSource(Settings):
    """The path of a timestamped table, its column mapping and its date order."""

    path: DataPath
    columns: ColumnSpec | None = None
    date_order: DateOrder | None = None


def _validate_layout(name: str) -> str:
    if name.lower() not in TRACE_LAYOUTS:
        raise ValueError(f'there is no layout "{name}". {suggest_closest_name(name, TRACE_LAYOUTS)}')
    return name.lower()


class TraceSource(TableSource):
    """The path of a mobility or contact trace, and the options for reading and cleaning it."""

    layout: Annotated[str, AfterValidator(_validate_layout)] | None = None
    timezone: TimeZone | None = None
    max_speed: Speed = cast_default("200 km/h")
    max_distance: Length = cast_default("100 km")
    date: datetime.date | None = None
    days: Annotated[Count, Field(le=31)] = 1


def create_trace_source(path: Path, **options: object) -> TraceSource:
    """Return a validated `TraceSource` for `path`, ignoring the `options` that are None."""
    return TraceSource.parse(
        {"path": path} | {key: value for key, value in options.items() if value is not None}
    )


def _get_source_tag(table: object) -> str:
    if isinstance(table, list):
        return "<several>"
    return (
        "<file>"
        if isinstance(table, TableSource) or (isinstance(table, Mapping) and "path" in table)
        else "<made>"
    )


FILE_OR_GENERATOR = Discriminator(_get_source_tag)
"""Discriminates between a list of tables, a table with a `path`, and the settings of a generator."""
