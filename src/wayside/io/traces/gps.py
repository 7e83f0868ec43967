"""Reader of tables of GPS fixes."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from wayside.core.errors import InputError
from wayside.io.settings import TraceSource
from wayside.io.sources import list_file_names
from wayside.io.tables import file_names
from wayside.io.tables.columns import (
    DATE_HEADERS,
    POSITION_HEADERS,
    POSITION_ROLE_SETS,
    TIME_HEADERS,
    VEHICLE_HEADERS,
    MissingColumnError,
    TableSchema,
)
from wayside.io.tables.positions import read_positions
from wayside.io.tables.table import ParsedTable, read_table
from wayside.io.tables.times import is_time_of_day, read_times
from wayside.io.traces.cleaning import clean_fixes
from wayside.io.traces.fixes import Fixes
from wayside.io.traces.layouts import TRACE_LAYOUTS, detect_layout

GPS_SCHEMA = TableSchema(
    kind="GPS fixes",
    role_headers={
        "vehicle": f"{VEHICLE_HEADERS} id name",
        "time": f"{TIME_HEADERS} date",
        "date": DATE_HEADERS,
        "line": "line lineid route routeid linha routeshortname routename linename routenumber lineref",
        **POSITION_HEADERS,
    },
    required_role_sets=[("vehicle", "time", *position) for position in POSITION_ROLE_SETS],
    numeric_roles=("time", *POSITION_HEADERS),
)
_PARTIAL_SCHEMA = replace(
    GPS_SCHEMA,
    required_role_sets=[(role, *position) for role in ("time", "vehicle") for position in POSITION_ROLE_SETS],
)


def read_gps(source: TraceSource) -> Fixes:
    """Read and clean a GPS table. `source.layout` supplies defaults for the reading options."""
    layout = TRACE_LAYOUTS.get(source.layout or "")
    if layout:
        layout_defaults = {key: getattr(layout, key) for key in ("columns", "date_order", "timezone")}
        source = source.model_copy(
            update={key: getattr(source, key) or value for key, value in layout_defaults.items()}
        )
    table = _read_gps_table(source, layout.file_prefix if layout else "")
    time, calendar = read_times(table, source.date_order, source.timezone)
    values = {"vehicle": table.read_identifiers("vehicle"), "time": time, **read_positions(table)}
    if "line" in table.rows.columns:
        values["line"] = table.rows["line"]
    rows, read_statistics = table.select_valid_rows(values, optional_roles=["line"])
    return Fixes(
        *clean_fixes(rows, read_statistics, source),
        calendar,
        read_statistics,
        {"format": "GPS table", "columns": table.headers},
    )


def has_timestamped_files(path: Path) -> bool:
    """Return whether `path` has more than one file, each with a timestamp in its name."""
    return (
        len(names := sorted(list_file_names(path))) > 1 and file_names.extract_timestamps(names) is not None
    )


def _read_gps_table(source: TraceSource, file_prefix: str) -> ParsedTable:
    try:
        return _add_date_from_file_names(read_table(source.path, GPS_SCHEMA, source.columns))
    except MissingColumnError as error:
        try:
            table = _add_columns_from_file_names(
                read_table(source.path, _PARTIAL_SCHEMA, source.columns), file_prefix
            )
        except MissingColumnError:
            table = None
        if table is None:
            raise _add_layout_hint(error, source) from None
        return table


def _add_date_from_file_names(table: ParsedTable) -> ParsedTable:
    needs_date = "date" not in table.rows and is_time_of_day(table.rows["time"]) and len(table.file_names) > 1
    return (
        table.add_per_file_column("date", file_names.extract_dates(table.file_names)) if needs_date else table
    )


def _add_columns_from_file_names(table: ParsedTable, prefix: str) -> ParsedTable | None:
    """Add the missing time or vehicle column from the file names. Return None if they cannot supply it."""
    if "time" not in table.rows:
        times = file_names.extract_timestamps(table.file_names)
        return table.add_per_file_column("time", times) if times else None
    vehicles = [name.removeprefix(prefix) for name in file_names.extract_vehicle_names(table.file_names)]
    table = _add_date_from_file_names(table.add_per_file_column("vehicle", vehicles))
    # Many repeated times indicate several vehicles per file, in a column with an unrecognized header.
    distinct_time_count = table.rows.select(pl.col("vehicle", "time", "^date$")).n_unique()
    return (
        table if prefix or (len(set(vehicles)) > 1 and 2 * distinct_time_count > table.rows.height) else None
    )


def _add_layout_hint(error: InputError, source: TraceSource) -> InputError:
    if source.layout or not (name := detect_layout(source.path)):
        return error
    hint = (
        f"It looks like {TRACE_LAYOUTS[name].summary}. "
        f'If so, set `layout` to "{name}"; if not, give its `columns`'
    )
    return InputError(error.message, hint, error.file, error.location)
