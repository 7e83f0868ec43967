"""Loading of the tables of a GTFS feed."""

from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from wayside.core.errors import InputError
from wayside.io.sources import list_file_names
from wayside.io.tables.columns import TableSchema, normalize_header
from wayside.io.tables.numbers import read_numbers
from wayside.io.tables.table import EmptyTableError, ParsedTable, read_table

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_COLUMNS = {  # The columns after "|" are optional.
    "stops": "stop_id | stop_lat stop_lon stop_name",
    "routes": "route_id | route_short_name",
    "trips": "trip_id route_id service_id | block_id shape_id",
    "stop_times": "trip_id stop_id stop_sequence | arrival_time departure_time",
    "shapes": "shape_id shape_pt_lat shape_pt_lon shape_pt_sequence |",
    "frequencies": "trip_id start_time end_time headway_secs |",
    "calendar": f"service_id start_date end_date {' '.join(WEEKDAYS)} |",
    "calendar_dates": "service_id date exception_type |",
}
_REQUIRED_TABLES = ("stops", "trips", "stop_times")
_NUMERIC_SUFFIXES = ("sequence", "_lat", "_lon", "headway_secs", "exception_type", "day")
_OUTLIER_DEGREES = 5
_MAX_HOUR = 7 * 24


def is_gtfs_feed(path: Path) -> bool:
    """Return whether `path` contains stop_times.txt, or both trips.txt and stops.txt."""
    names = list_file_names(path)
    return "stop_times.txt" in names or {"trips.txt", "stops.txt"} <= names


@dataclass(frozen=True)
class GtfsFeed:
    """A GTFS directory or archive. `malformed_row_counts` has the rows dropped from each loaded table."""

    path: Path
    malformed_row_counts: dict[str, int] = field(default_factory=dict)

    def load_table(self, name: str) -> pl.DataFrame:
        """Return the valid rows of `name`.txt, with dates as day numbers and times in seconds.

        A missing optional file gives an empty table, and a missing optional column is null.
        """
        required, optional = (part.split() for part in _COLUMNS[name].split("|"))
        schema = TableSchema(
            f"{name}.txt",
            {column: normalize_header(column) for column in required + optional},
            [required],
            (),
        )
        try:
            table = read_table(self.path, schema, file_name=f"{name}.txt")
        except EmptyTableError:
            if name in _REQUIRED_TABLES:
                raise InputError(
                    f"{name}.txt is missing or empty", "Provide a complete GTFS feed", self.path
                ) from None
            table = ParsedTable(pl.DataFrame(schema=dict.fromkeys(required, pl.String)), [], {})
        null_columns = [
            pl.lit(None, pl.String).alias(column) for column in optional if column not in table.rows
        ]
        table = ParsedTable(table.rows.with_columns(null_columns), table.origins, table.headers)
        values = {column: _parse_column(table, column) for column in required + optional}
        if table.rows.is_empty():
            return pl.DataFrame(values).clear()
        rows, read_statistics = table.select_valid_rows(values, optional)
        self.malformed_row_counts[name] = read_statistics.rows_read - read_statistics.rows_kept
        return rows

    def load_stops(self) -> pl.DataFrame:
        """Return one row per stop, excluding stops with invalid coordinates or far from the median."""
        has_position = pl.col("stop_lat").abs().is_between(1e-9, 90) & pl.col("stop_lon").abs().is_between(
            1e-9, 180
        )
        stops = (
            self.load_table("stops").filter(has_position).unique("stop_id", keep="first", maintain_order=True)
        )
        median_offset = pl.max_horizontal(
            (pl.col("stop_lat", "stop_lon") - pl.col("stop_lat", "stop_lon").median()).abs()
        )
        return stops.filter(median_offset <= _OUTLIER_DEGREES + 10 * median_offset.quantile(0.9, "lower"))


def _parse_column(table: ParsedTable, column: str) -> pl.Series:
    text = table.rows[column]
    if column.endswith(_NUMERIC_SUFFIXES):
        return read_numbers(table, column)
    if column.endswith("date"):
        return text.str.replace_all("-", "").str.to_date("%Y%m%d", strict=False).to_physical()
    if column.endswith("_time"):
        distinct_times = text.drop_nulls().unique()
        parts = (
            distinct_times.str.extract_groups(r"^(\d{1,3}):([0-5]?\d)(?::([0-5]?\d))?$")
            .struct.unnest()
            .cast(pl.Float64)
        )
        hours, minutes, seconds = parts.get_columns()
        total_seconds = hours.set(hours > _MAX_HOUR, None) * 3600 + minutes * 60 + seconds.fill_null(0)
        return text.replace_strict(distinct_times, total_seconds, default=None, return_dtype=pl.Float64)
    return text
