"""Detection of a trace's format, and dispatch to its reader."""

import re
from pathlib import Path

from wayside.core.errors import InputError
from wayside.io.settings import TraceSource
from wayside.io.sources import read_file_head
from wayside.io.tables.dialect import read_first_lines
from wayside.io.tables.numbers import read_numbers
from wayside.io.tables.table import read_table
from wayside.io.tables.times import Calendar
from wayside.io.traces.contacts import ContactLog, is_contact_trace, read_contacts
from wayside.io.traces.fcd import is_xml, read_fcd
from wayside.io.traces.fixes import Fixes, sort_by_vehicle
from wayside.io.traces.gps import GPS_SCHEMA, read_gps
from wayside.io.traces.gtfs.feed import is_gtfs_feed
from wayside.io.traces.gtfs.fleet import read_gtfs
from wayside.io.traces.ns2 import is_ns2, read_ns2

_NUMBER_PATTERN = r"[-+]?[\d.]+(?:[eE][-+]?\d+)?"


def read_trace(source: TraceSource) -> Fixes | ContactLog:
    """Detect the format of `source`, and read it as position fixes or as contacts."""
    if is_gtfs_feed(source.path):
        return read_gtfs(source.path, source.date, source.days)
    if source.date or source.days > 1:
        raise InputError(
            "`date` and `days` apply only to a GTFS feed, and this trace is not one",
            "Use `start` and `end`",
            source.path,
        )
    if is_contact_trace(source):
        return read_contacts(source)
    if not (source.layout or source.columns):
        head = read_file_head(source.path)
        if is_xml(head.data):
            return read_fcd(source.path)
        if is_ns2(head.data):
            return read_ns2(source.path)
        if bounds_line := _find_bounds_line(read_first_lines(head)):
            return _read_external_movement(source.path, bounds_line)
    return read_gps(source)


def _find_bounds_line(lines: list[str]) -> int:
    """Return the 1-based number of the bounds line of The ONE's external movement format, or 0 if absent.

    That format has a line of six or eight bounds, then rows of time, id, x and y.
    """
    data_lines = [
        (line_number, line)
        for line_number, line in enumerate(lines, 1)
        if line.strip() and not line.startswith("#")
    ]
    if len(data_lines) < 2 or len(bounds := data_lines[0][1].split()) not in (6, 8):
        return 0
    is_numeric = all(re.fullmatch(_NUMBER_PATTERN, bound) for bound in bounds)
    return data_lines[0][0] if is_numeric and len(data_lines[1][1].split()) == 4 else 0


def _read_external_movement(path: Path, title_line_count: int) -> Fixes:
    table = read_table(path, GPS_SCHEMA, "time,vehicle,x,y", title_line_count=title_line_count)
    numbers = {role: read_numbers(table, role) for role in ("time", "x", "y")}
    values = {role: column.set(column.abs() > 1e10, None) for role, column in numbers.items()}
    rows, read_statistics = table.select_valid_rows({"vehicle": table.read_identifiers("vehicle")} | values)
    return Fixes(
        *sort_by_vehicle(rows, read_statistics),
        Calendar(),
        read_statistics,
        {"format": "The ONE's external movement"},
    )
