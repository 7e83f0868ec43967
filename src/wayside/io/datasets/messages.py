"""Read a message workload from a table or from The ONE's `C` (message creation) events."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from wayside.io.read_statistics import ReadStatistics
from wayside.io.tables.columns import DATE_HEADERS, TIME_HEADERS, ColumnSpec, TableSchema
from wayside.io.tables.dialect import has_columns
from wayside.io.tables.numbers import read_numbers
from wayside.io.tables.table import ParsedTable, read_table
from wayside.io.tables.times import Calendar, DateOrder, read_times
from wayside.io.traces.the_one_events import MESSAGE_EVENT, read_events, require_valid_rows
from wayside.io.traces.the_one_settings import SUFFIX_MULTIPLIERS

MESSAGE_SCHEMA = TableSchema(
    kind="messages",
    role_headers={
        "time": f"{TIME_HEADERS} created createds date",
        "date": DATE_HEADERS,
        "source": "source from src sender origin",
        "destination": "destination to dst dest receiver target",
        "size": "size bytes sizebytes",
        "message": "message messageid id name",
    },
    required_role_sets=[("time", "source", "destination")],
    numeric_roles=("time",),
)


@dataclass(frozen=True)
class MessageLog:
    """Messages sorted by `time` (s).

    `rows` also has `source` and `destination`, and optionally `size` (bytes) and `message`.
    """

    rows: pl.DataFrame
    calendar: Calendar
    read_statistics: ReadStatistics
    headers: dict[str, str]


def read_messages(
    path: Path, columns: ColumnSpec | None = None, date_order: DateOrder | None = None
) -> MessageLog:
    """Read messages from a table, or from The ONE's events if neither `columns` nor a header is present.

    Any invalid row raises an `InputError`.
    """
    if columns or has_columns(path, MESSAGE_SCHEMA):
        table, other_event_count = read_table(path, MESSAGE_SCHEMA, columns), 0
        time, calendar = read_times(table, date_order)
        require_valid_rows(
            table,
            time.is_not_null(),
            "the message's `time` is missing or cannot be parsed",
            "Correct or remove the row",
        )
        values = {"time": time} | ({"size": read_numbers(table, "size")} if "size" in table.rows else {})
    else:
        table, other_event_count = _read_creation_events(path)
        values, calendar = (
            {"time": table.rows["time"], "size": _parse_event_sizes(table.rows["size"])},
            Calendar(),
        )
    values |= {
        role: table.read_identifiers(role)
        for role in ("source", "destination", "message")
        if role in table.rows
    }
    has_distinct_endpoints = values["source"] != values["destination"]
    require_valid_rows(
        table,
        has_distinct_endpoints,
        "the message does not go from one node to another: `source` and `destination` are equal or missing",
        "Correct or remove the row",
    )
    if "size" in values:
        is_valid_size = values["size"].is_between(0, 1e18)
        require_valid_rows(
            table,
            is_valid_size,
            "the message's `size` is not a number of bytes from 0 to 1e18",
            "Use a value such as 500000",
        )
    read_statistics = ReadStatistics(
        table.rows.height + other_event_count, {"other event": other_event_count}
    )
    return MessageLog(
        pl.DataFrame(values).sort("time", maintain_order=True), calendar, read_statistics, table.headers
    )


def _read_creation_events(path: Path) -> tuple[ParsedTable, int]:
    """Return the message creation events with columns named by role, and the number of other events."""
    table, other_event_count = read_events(path, MESSAGE_EVENT)
    roles = {"first": "message", "second": "source", "third": "destination", "fourth": "size"}
    return ParsedTable(table.rows.rename(roles), table.origins, {}), other_event_count


def _parse_event_sizes(text: pl.Series) -> pl.Series:
    parts = text.str.extract_groups(r"^(?<number>\d+(?:\.\d+)?)(?<suffix>\D*)$").struct.unnest()
    multiplier = parts["suffix"].replace_strict(SUFFIX_MULTIPLIERS, default=None, return_dtype=pl.Float64)
    return parts["number"].cast(pl.Float64, strict=False) * multiplier
