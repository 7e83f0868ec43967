"""Detect the kind of a data file, read it, and summarize its contents."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from wayside.io.datasets import messages, requests
from wayside.io.maps import sites
from wayside.io.maps.geojson import is_json
from wayside.io.read_statistics import ReadStatistics
from wayside.io.settings import TraceSource, create_trace_source
from wayside.io.sources import read_file_head
from wayside.io.tables.columns import TIME_HEADERS, TableSchema
from wayside.io.tables.dialect import has_columns
from wayside.io.tables.times import Calendar
from wayside.io.traces import gps
from wayside.io.traces.contacts import ContactLog, is_contact_trace
from wayside.io.traces.detection import read_trace
from wayside.io.traces.fixes import Fixes
from wayside.io.traces.gtfs.feed import is_gtfs_feed
from wayside.io.traces.the_one_events import MESSAGE_EVENT, has_events

# Positions with a time or vehicle column indicate a trace with an unrecognised column, not a site table.
_TRACE_MARKER_SCHEMA = TableSchema(
    "", {"time": TIME_HEADERS, "vehicle": "vehicle vehicleid"}, [("time",), ("vehicle",)], ()
)
_CLOCK_DESCRIPTIONS = {"seconds": "plain seconds", "local": "local time, as written", "utc": "local time"}


@dataclass(frozen=True)
class InspectionResult:
    """The summary of a data file, with its fixes or positions if it has any."""

    summary: dict[str, Any]
    fixes: Fixes | None = None
    positions: pl.DataFrame | None = None
    """The positions of the sites, or of the vehicles if the trace is a snapshot."""


def inspect(path: str | PathLike[str], **options: Any) -> dict[str, Any]:
    """Return a summary of the data file at `path`: its kind, row counts, time span and extent.

    `options` are the keys of `[mobility]` that specify how to read a trace.
    """
    return inspect_source(create_trace_source(Path(path), **options)).summary


def inspect_source(source: TraceSource) -> InspectionResult:
    """Read `source` as messages, requests, sites, contacts or tracks, as detected, and summarize it."""
    schema = _detect_schema(source)
    if schema is messages.MESSAGE_SCHEMA:
        message_log = messages.read_messages(source.path, source.columns, source.date_order)
        return InspectionResult(
            _summarize_rows("messages", message_log.read_statistics, message_log.headers)
            | _summarize_time_span(message_log.rows["time"], message_log.calendar)
        )
    if schema is requests.REQUEST_SCHEMA:
        request_log = requests.read_requests(source.path, source.columns, source.date_order)
        counts = {
            f"{role}s": request_log.rows[role].n_unique()
            for role in ("item", "vehicle", "user")
            if role in request_log.rows
        }
        return InspectionResult(
            _summarize_rows("requests", request_log.read_statistics, request_log.headers)
            | _summarize_time_span(request_log.rows["time"], request_log.calendar)
            | counts
        )
    if schema is sites.SITE_SCHEMA:
        table = sites.read_sites(source.path, source.columns)
        summary: dict[str, Any] = {"duration_s": 0.0, "sites": table.rows.height}
        return InspectionResult(
            _summarize_rows("sites", table.read_statistics, table.headers)
            | summary
            | _summarize_extent(table.rows),
            positions=table.rows,
        )
    trace = read_trace(source)
    if isinstance(trace, ContactLog):
        return InspectionResult(_summarize_contacts(trace))
    summary = (
        {"kind": "tracks"}
        | trace.metadata
        | _summarize_rows("tracks", trace.read_statistics, {})
        | _summarize_time_span(trace.rows["time"], trace.calendar)
    )
    summary |= {
        "vehicles": trace.rows["vehicle"].n_unique(),
        "such_as": trace.vehicle_names[:4],
        "interval_s": trace.compute_median_interval(),
    } | _summarize_extent(trace.rows)
    if trace.is_snapshot:
        summary["warning"] = (
            "Most vehicles have one fix, so this is a snapshot and cannot be run. "
            "Give a glob of many, or check its `columns`."
        )
    return InspectionResult(summary, trace, trace.rows if trace.is_snapshot else None)


def _summarize_contacts(log: ContactLog) -> dict[str, Any]:
    zero_length_count = log.rows.filter(pl.col("start") == pl.col("end")).height
    counts = {"nodes": len(log.node_names), "contacts": log.rows.height, "zero_length": zero_length_count}
    return (
        _summarize_rows("contacts", log.read_statistics, log.headers)
        | _summarize_time_span(pl.Series([log.start_time, log.end_time]), log.calendar)
        | counts
    )


def _detect_schema(source: TraceSource) -> TableSchema | None:
    """Return the message, request or site schema that `source` matches, or None for a trace."""
    path, columns = source.path, source.columns
    if source.layout or is_gtfs_feed(path):
        return None
    if requests.find_ratings_file_name(path):
        return requests.REQUEST_SCHEMA
    if is_json(read_file_head(path).data):
        return sites.SITE_SCHEMA
    if is_contact_trace(source) or has_columns(path, gps.GPS_SCHEMA, columns):
        return None
    for schema in (requests.REQUEST_SCHEMA, messages.MESSAGE_SCHEMA):
        if has_columns(path, schema, columns):
            return schema
    if not columns and has_events(path, MESSAGE_EVENT):
        return messages.MESSAGE_SCHEMA
    has_trace_columns = has_columns(path, _TRACE_MARKER_SCHEMA) or has_columns(
        path, _TRACE_MARKER_SCHEMA, columns
    )
    return (
        sites.SITE_SCHEMA
        if has_columns(path, sites.SITE_SCHEMA, columns)
        and not has_trace_columns
        and not gps.has_timestamped_files(path)
        else None
    )


def _summarize_rows(kind: str, read_statistics: ReadStatistics, headers: dict[str, str]) -> dict[str, Any]:
    counts = {
        "rows_read": read_statistics.rows_read,
        "rows_kept": read_statistics.rows_kept,
        "dropped": read_statistics.dropped_counts,
    }
    return {"kind": kind, **counts} | ({"columns": headers} if headers else {})


def _summarize_time_span(times: pl.Series, calendar: Calendar) -> dict[str, Any]:
    start_time, end_time = float(np.min(times.to_numpy())), float(np.max(times.to_numpy()))
    is_utc = calendar.kind == "utc" and not calendar.utc_offsets.any()
    clock = "UTC; `timezone` gives the local time of day" if is_utc else _CLOCK_DESCRIPTIONS[calendar.kind]
    return {
        "start": calendar.format_time(start_time),
        "end": calendar.format_time(end_time),
        "duration_s": end_time - start_time,
        "clock": clock,
    }


def _summarize_extent(rows: pl.DataFrame) -> dict[str, Any]:
    key, axes = ("bbox", ["lon", "lat"]) if "lon" in rows.columns else ("extent_m", ["x", "y"])
    return {key: [*rows[axes].min().row(0), *rows[axes].max().row(0)]}
