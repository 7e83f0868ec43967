"""Streaming reader of SUMO's floating car data (FCD)."""

import html
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from wayside.core.arrays import Array
from wayside.core.errors import InputError
from wayside.io import sources
from wayside.io.read_statistics import ReadStatistics
from wayside.io.tables.byte_parsing import StringInterner
from wayside.io.tables.positions import is_in_degrees
from wayside.io.tables.table import has_too_many_malformed
from wayside.io.tables.times import Calendar
from wayside.io.traces.fcd_scanner import FCD_RECORD_DTYPE, scan_fcd_elements
from wayside.io.traces.fixes import Fixes, sort_by_vehicle

_BATCH_SIZE = 1 << 18
_MAX_ELEMENT_BYTES = 1 << 20


def is_xml(head: bytes) -> bool:
    """Return whether `head`, the first bytes of a file, starts with an XML tag or declaration."""
    return bool(re.match(rb"(\xef\xbb\xbf)?\s*<[?!\w]", head))


def read_fcd(path: Path) -> Fixes:
    """Read an FCD file as fixes, with each vehicle's `type` as its line."""
    head, interner, read_statistics = sources.read_file_head(path).data, StringInterner(), ReadStatistics(0)
    if re.search(rb"<!(DOCTYPE|ENTITY)", head):
        raise InputError(
            "the XML declares a document type or entities, which are not supported",
            "Remove that declaration",
            path,
        )
    if not re.search(rb"<(fcd-export|timestep)\b", head):
        raise InputError("this XML is not SUMO's floating car data", "Run SUMO with --fcd-output", path)
    parts = []
    for text, records in _iterate_batches(path, interner, read_statistics):
        is_valid = (records["id"] >= 0) & np.isfinite(records["time"] + records["x"] + records["y"])
        read_statistics.record_dropped("unreadable", int(np.count_nonzero(~is_valid)))
        if not is_valid.all() and has_too_many_malformed(
            read_statistics.dropped_counts["unreadable"], read_statistics.rows_read
        ):
            first_invalid = (
                text[records["at"][~is_valid][0] :][:150]
                .tobytes()
                .partition(b">")[0]
                .decode(errors="replace")
            )
            message = f"too many vehicles lack an id, a time, or x and y; one is {first_invalid}>"
            raise InputError(message, "Write the file with those attributes", path)
        parts.append(pl.DataFrame({key: records[key][is_valid] for key in ("id", "type", "time", "x", "y")}))
    if not read_statistics.rows_kept:
        raise InputError("the file has no vehicles", "Provide the output of a SUMO run with vehicles", path)
    strings = [html.unescape(name.decode(errors="replace")) for name in interner.strings]
    categories, rows = pl.Series([*strings, None], dtype=pl.Categorical), pl.concat(parts)
    rows = rows.select(
        "time", "x", "y", vehicle=categories.gather(rows["id"]), line=categories.gather(rows["type"])
    )
    del parts
    declares_degrees = re.search(rb'fcd-output\.geo value="(true|1)"', head)
    if declares_degrees or is_in_degrees(rows["x"].to_numpy(), rows["y"].to_numpy()):
        rows = read_statistics.filter_rows(
            rows.rename({"x": "lon", "y": "lat"}),
            (pl.col("lon").abs() <= 180) & (pl.col("lat").abs() <= 90),
            "far",
        )
        if rows.is_empty():
            raise InputError(
                "the header sets fcd-output.geo, but no x and y are a valid longitude and latitude",
                "Correct the header",
                path,
            )
    return Fixes(
        *sort_by_vehicle(rows, read_statistics),
        Calendar(),
        read_statistics,
        {"format": "SUMO FCD"},
        is_recorded=False,
    )


def _iterate_batches(
    path: Path, interner: StringInterner, read_statistics: ReadStatistics
) -> Iterator[tuple[Array, Array]]:
    """Yield the scanned bytes and the records parsed from them. The record buffer is reused."""
    records = np.empty(_BATCH_SIZE, FCD_RECORD_DTYPE)
    for file_name, chunks in sources.stream_files(path, sources.MAX_STREAMED_BYTES):
        text, current_time = b"", np.full(1, np.nan)
        with sources.wrap_read_errors(file_name):
            for chunk in chunks:
                remaining, consumed_bytes = np.frombuffer(text + chunk, np.uint8), 1
                while consumed_bytes:
                    record_count, skipped_count, consumed_bytes = scan_fcd_elements(
                        remaining, current_time, interner.hash_table, records
                    )
                    interner.collect_new_strings(remaining)
                    read_statistics.rows_read += record_count + skipped_count
                    read_statistics.record_dropped("not a vehicle", skipped_count)
                    sources.check_row_count(read_statistics.rows_read, path)
                    yield remaining, records[:record_count]
                    remaining = remaining[consumed_bytes:]
                text = remaining.tobytes()
                if len(text) > _MAX_ELEMENT_BYTES:
                    raise InputError(
                        f"an XML tag, quote or comment is not closed within {_MAX_ELEMENT_BYTES:,} bytes",
                        "Add the missing terminator",
                        file_name,
                    )
        if text.count(b"<") > 2:
            message = f"unterminated XML attribute value or comment at {text[:80].decode(errors='replace')}"
            raise InputError(message, "Add the missing terminator", file_name)
        is_truncated = text.startswith(b"<vehicle")  # SUMO was interrupted while writing.
        read_statistics.rows_read += is_truncated
        read_statistics.record_dropped("incomplete", int(is_truncated))
