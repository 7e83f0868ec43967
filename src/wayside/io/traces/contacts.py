"""Readers of contact traces: tables of intervals, and The ONE's link up and down events."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from wayside.core.arrays import BoolArray, FloatArray
from wayside.core.errors import InputError
from wayside.core.jit.kernels import jit_kernel
from wayside.io.read_statistics import ReadStatistics
from wayside.io.settings import TraceSource
from wayside.io.tables.columns import TableSchema
from wayside.io.tables.dialect import has_columns
from wayside.io.tables.numbers import read_numbers
from wayside.io.tables.table import read_table
from wayside.io.tables.times import Calendar, read_times
from wayside.io.traces.the_one_events import (
    LINK_EVENT,
    has_events,
    parse_host_number,
    read_events,
    require_valid_rows,
)

CONTACT_SCHEMA = TableSchema(
    kind="contacts",
    role_headers={
        "a": "a node1 nodea id1 ida device1 vehicle1 vehiclea user1 host1 i u source src from",
        "b": "b node2 nodeb id2 idb device2 vehicle2 vehicleb user2 host2 j v peer target destination dst to",
        "start": "start starttime starts tstart begin up timeup",
        "end": "end endtime ends tend stop finish down timedown",
        "duration": "duration durations length",
    },
    required_role_sets=[("a", "b", "start", "end"), ("a", "b", "start", "duration")],
    numeric_roles=("start", "end", "duration"),
)


@dataclass(frozen=True)
class ContactLog:
    """The contacts of a recorded trace.

    `rows` has `a` < `b` (indices into `node_names`), and `start` and `end` (s). `end` is infinite if the link
    never goes down.
    """

    rows: pl.DataFrame
    node_names: list[str]
    start_time: float
    end_time: float
    read_statistics: ReadStatistics
    calendar: Calendar = field(default_factory=Calendar)
    headers: dict[str, str] = field(default_factory=dict)


def is_contact_trace(source: TraceSource) -> bool:
    """Return whether `source` has link events or the columns of a contact table."""
    return not source.layout and (
        _is_event_file(source) or has_columns(source.path, CONTACT_SCHEMA, source.columns)
    )


def _is_event_file(source: TraceSource) -> bool:
    return not source.columns and has_events(source.path, LINK_EVENT)


def read_contacts(source: TraceSource) -> ContactLog:
    """Read the contacts of an event file or a contact table."""
    return _read_contact_events(source.path) if _is_event_file(source) else _read_contact_table(source)


def _index_node_pairs(
    first_nodes: pl.Series, second_nodes: pl.Series
) -> tuple[list[str], dict[str, pl.Expr]]:
    """Return the node names, and expressions for each row's lower (`a`) and higher (`b`) node index."""
    names, node_indices = _index_hosts(pl.concat([first_nodes, second_nodes]).unique().to_list())
    first_nodes, second_nodes = (
        nodes.replace_strict(node_indices, return_dtype=pl.Int32) for nodes in (first_nodes, second_nodes)
    )
    return names, {
        "a": pl.min_horizontal(first_nodes, second_nodes),
        "b": pl.max_horizontal(first_nodes, second_nodes),
    }


def _read_contact_table(source: TraceSource) -> ContactLog:
    table = read_table(source.path, CONTACT_SCHEMA, source.columns)
    end_role, row_count = "end" if "end" in table.rows else "duration", table.rows.height
    # Both ends are read as one column, so that they share one date order and one calendar.
    time_rows = pl.concat(
        table.rows.select("_row", time=role) for role in ("start", "end") if role in table.rows
    )
    times, calendar = read_times(replace(table, rows=time_rows), source.date_order, source.timezone)
    start = times[:row_count]
    end = times[row_count:] if end_role == "end" else start + read_numbers(table, end_role)
    rows, read_statistics = table.select_valid_rows(
        {
            "a": table.read_identifiers("a"),
            "b": table.read_identifiers("b"),
            "start": start,
            end_role: end.set(end < start, None),
        }
    )
    names, pairs = _index_node_pairs(rows["a"], rows["b"])
    rows = read_statistics.filter_rows(
        rows.select(**pairs, start="start", end=end_role), pl.col("a") != pl.col("b"), "self"
    )
    rows = read_statistics.filter_rows(rows, pl.struct(pl.all()).is_first_distinct(), "duplicate")
    if rows.is_empty():
        raise InputError(
            "no contact is between two different nodes",
            "Provide rows in which `a` and `b` differ",
            source.path,
        )
    time_range = rows.select(pl.col("start").min(), pl.col("end").max()).row(0)
    return ContactLog(rows, names, time_range[0], time_range[1], read_statistics, calendar, table.headers)


def _read_contact_events(path: Path) -> ContactLog:
    table, other_event_count = read_events(path, LINK_EVENT)
    state = table.rows["third"].str.to_lowercase()
    require_valid_rows(
        table,
        state.is_in(["up", "down"]),
        'the link state is neither "up" nor "down"',
        'Use the format "12.5 CONN 3 7 up"',
    )
    names, pairs = _index_node_pairs(table.read_identifiers("first"), table.read_identifiers("second"))
    rows = table.rows.select(
        "time",
        **pairs,
        radio="fourth",
        up=state == "up",
    )
    read_statistics = ReadStatistics(rows.height + other_event_count, {"other event": other_event_count})
    rows = read_statistics.filter_rows(rows, pl.col("a") != pl.col("b"), "self")
    rows = rows.sort("a", "b", "radio", "time", maintain_order=True)
    is_new_link = rows.select(
        pl.any_horizontal(pl.col("a", "b", "radio").ne_missing(pl.col("a", "b", "radio").shift()))
    )
    time, is_up = (rows[name].to_numpy(writable=True) for name in ("time", "up"))
    end = np.full(rows.height, np.nan)
    _match_link_events(is_new_link.to_series().to_numpy(writable=True), time, is_up, end)
    opens_contact, closed_count = ~np.isnan(end), int(np.isfinite(end).sum())
    if not opens_contact.any():
        raise InputError(
            'the trace has no "up" event between two different hosts', "Provide a trace with contacts", path
        )
    read_statistics.record_dropped("already up", int(is_up.sum() - opens_contact.sum()))
    read_statistics.record_dropped("not up", int((~is_up).sum()) - closed_count)
    contacts = rows.select("a", "b", start="time", end=end).filter(opens_contact)
    return ContactLog(contacts, names, float(time.min()), float(time.max()), read_statistics)


def _index_hosts(raw_names: list[str]) -> tuple[list[str], dict[str, int]]:
    """Return the sorted host names, and the host index of each raw name.

    Prefixes are removed only if the numbers stay distinct: bus1 and taxi1 are not both host 1.
    """
    prefixed_numbers = [parse_host_number(name) for name in raw_names if not name.isdecimal()]
    use_host_numbers = None not in prefixed_numbers and len(set(prefixed_numbers)) == len(prefixed_numbers)
    canonical_names = {name: (use_host_numbers and parse_host_number(name)) or name for name in raw_names}
    names = sorted(set(canonical_names.values()), key=lambda name: (len(name), name))
    index_by_name = {name: index for index, name in enumerate(names)}
    return names, {name: index_by_name[canonical_names[name]] for name in raw_names}


@jit_kernel
def _match_link_events(is_new_link: BoolArray, time: FloatArray, is_up: BoolArray, end: FloatArray) -> None:
    """Set `end` at each row that opens a contact. As in The ONE, the first down event closes it.

    Sorting a file as text puts a zero-length contact's down event before its up event, so an unmatched down
    event is paired with a later up event that has the same time.
    """
    open_row, unmatched_ups, early_downs, early_down_time = -1, 0, 0, np.nan
    for row in range(len(time)):
        if is_new_link[row]:
            open_row, unmatched_ups = -1, 0
        if is_new_link[row] or time[row] != early_down_time:
            early_downs, early_down_time = 0, time[row]
        if is_up[row] and early_downs:
            end[row], early_downs = time[row], early_downs - 1
        elif is_up[row]:
            unmatched_ups += 1
            if open_row < 0:
                open_row, end[row] = row, np.inf
        elif unmatched_ups:
            unmatched_ups -= 1
            if open_row >= 0:
                end[open_row], open_row = time[row], -1
        else:
            early_downs += 1
