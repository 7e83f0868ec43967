"""The ONE's event files: `<time> CONN <a> <b> up|down` and `<time> C <id> <from> <to> <size>`."""

import re
from pathlib import Path

import polars as pl

from wayside.core.errors import InputError
from wayside.io.sources import UnpackedFile, iterate_files, read_file_head
from wayside.io.tables.dialect import normalize_text
from wayside.io.tables.numbers import read_numbers
from wayside.io.tables.table import ParsedTable, RowOrigin

LINK_EVENT, MESSAGE_EVENT = "CONN", "C"
_IGNORED_EVENTS = ("S", "DE", "A", "DR", "R")
_FIELDS = ("time", "event", "first", "second", "third", "fourth")
_SEPARATOR_PATTERN, _FIELD_PATTERN = rb'[ \t,;|"]+', rb'[^\s,;|"]+'
_EVENT_PATTERNS = {
    LINK_EVENT: rb"CONN(?:%b%b){2}%b(?:up|down)\b" % (_SEPARATOR_PATTERN, _FIELD_PATTERN, _SEPARATOR_PATTERN),
    MESSAGE_EVENT: rb"C(?:%b%b){3}%b\d" % (_SEPARATOR_PATTERN, _FIELD_PATTERN, _SEPARATOR_PATTERN),
}


def _find_first_event(text: bytes, *events: str) -> re.Match[bytes] | None:
    alternatives = b"|".join(_EVENT_PATTERNS[event] for event in events)
    return re.search(
        rb'(?im)^[ \t,;"]*[-+]?\d[\d.,e+-]*?(%b)(?:%b)' % (_SEPARATOR_PATTERN, alternatives), text
    )


def has_events(path: Path, event: str) -> bool:
    """Return whether the head of the first file at `path` has a line of type `event`."""
    return _find_first_event(normalize_text(read_file_head(path)), event) is not None


def read_events(path: Path, event: str) -> tuple[ParsedTable, int]:
    """Return the rows of type `event`, with a numeric `time`, and the number of other events."""
    parts, origins, row_count = [], [], 0
    for member in iterate_files(path):
        if member.data.strip():
            rows, skipped_line_count = _parse_event_file(member)
            parts.append(rows.with_row_index("_row", row_count))
            origins.append(RowOrigin(row_count, member.name, skipped_line_count + 1))
            row_count += rows.height
    if not parts:
        raise InputError("the event file is empty", f"Provide a file with {event} events", path)
    rows = pl.concat(parts).filter(~pl.col("time").str.starts_with("#"))
    table = ParsedTable(rows.with_columns(pl.col("event").str.to_uppercase()), origins, {})
    time = read_numbers(table, "time")
    is_known_event = table.rows["event"].is_in([LINK_EVENT, MESSAGE_EVENT, *_IGNORED_EVENTS]).fill_null(False)
    require_valid_rows(
        table,
        is_known_event & time.is_not_null(),
        "the line is not an event: expected a numeric time and a known event type",
        "Remove it, or comment it out with #",
    )
    matching_rows = table.rows.with_columns(time).filter(event=event)
    if matching_rows.is_empty():
        raise InputError(f"the file has no {event} events", "Provide a file with at least one", path)
    return ParsedTable(matching_rows, origins, {}), rows.height - matching_rows.height


def require_valid_rows(table: ParsedTable, is_valid: pl.Series, message: str, hint: str) -> None:
    """Raise an InputError at the first row where `is_valid` is false or null.

    Invalid rows are never skipped, because one missing event would change all later state.
    """
    if (is_invalid := ~is_valid.fill_null(False)).any():
        raise table.make_row_error(is_invalid.arg_true()[0], message, hint)


def _parse_event_file(member: UnpackedFile) -> tuple[pl.DataFrame, int]:
    """Return the fields of each line as strings, and the number of lines before the first event."""
    text = normalize_text(member)
    first_event = _find_first_event(text, LINK_EVENT, MESSAGE_EVENT)
    if first_event is None:
        raise InputError("the file has no events", 'Use the format "12.5 CONN 3 7 up"', member.name)
    separators = b'\t;|"' + (b"," if b"," in first_event[1] else b"")  # Else it is a decimal comma.
    space_separated = text[first_event.start() :].translate(
        bytes.maketrans(separators, b" " * len(separators))
    )
    rows = pl.scan_csv(
        re.sub(b"  +", b" ", space_separated).replace(b"\n ", b"\n").lstrip(b" "),
        has_header=False,
        separator=" ",
        schema=dict.fromkeys(_FIELDS, pl.String),
        encoding="utf8-lossy",
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
    )
    return rows.collect(), text.count(b"\n", 0, first_event.start())


def parse_host_number(name: str) -> str | None:
    """Return the host number in `name` as a string, or None. The ONE treats p12 and 12 as one host."""
    match = re.fullmatch(r"\D*0*(\d+)", name)
    return match and match[1]
