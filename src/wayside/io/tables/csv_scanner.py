"""A compiled fast path for large, regular CSV files. On irregular input the caller uses the general parser.

It converts coordinates and times to numbers in one pass, without allocating a string per cell.
"""

import math
import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from wayside.core.arrays import Array, FloatArray, IntArray
from wayside.core.jit.kernels import jit_inline, jit_kernel
from wayside.io.tables.byte_parsing import (
    StringInterner,
    get_byte,
    intern_string,
    is_half_full,
    parse_decimal_prefix,
)
from wayside.io.tables.dialect import TableBody
from wayside.io.tables.iso_times import parse_iso_timestamp

_UNUSED, _NUMBER, _TIMESTAMP, _TEXT = range(4)
_QUOTE, _LINE_FEED = b'"\n'
_IRREGULAR = -1


def scan_regular_csv(bodies: Sequence[TableBody], numeric_roles: Sequence[str]) -> pl.DataFrame | None:
    """Parse `bodies` into one column per role, or return None if any row is irregular.

    `numeric_roles` are floats and text columns are categorical. An ISO 8601 `time` is returned as local
    seconds since 1970, with its UTC offset (s) in `_offset`.
    """
    roles = list(bodies[0].dialect.column_indices)
    if any(set(body.dialect.column_indices) != set(roles) for body in bodies):
        return None
    field_types = {
        role: _NUMBER if role in numeric_roles else _TEXT for role in roles
    } | _detect_time_field_type(bodies[0])
    values, interner, row = (
        np.empty((len(roles) + 1, sum(body.line_count for body in bodies))),
        StringInterner(),
        0,
    )
    for body in bodies:
        field_specs, offset = np.zeros((len(body.dialect.headers), 2), np.int64), 0
        for role, field_index in body.dialect.column_indices.items():
            field_specs[field_index] = field_types[role], roles.index(role)
        while offset < len(body.content):
            offset, row = _scan_rows(
                body.content,
                offset,
                ord(body.dialect.separator),
                field_specs,
                interner.hash_table,
                values,
                row,
            )
            if offset == _IRREGULAR:
                return None
            interner.collect_new_strings(body.content)
    categories = pl.Series(
        [string.decode("utf-8", "replace").strip(" \t\u00a0") or None for string in interner.strings],
        dtype=pl.Categorical,
    )
    columns = {
        role: categories.gather(cells.astype(np.uint32)) if field_types[role] == _TEXT else pl.Series(cells)
        for role, cells in zip(roles, values[:, :row], strict=False)
    }
    if field_types.get("time") == _TIMESTAMP:
        columns["_offset"] = pl.Series(values[-1, :row], nan_to_null=True)
        if 0 < columns["_offset"].count() < row:
            return None
    return pl.DataFrame(columns).with_columns(_overlong=False)


def _detect_time_field_type(body: TableBody) -> dict[str, int]:
    if "time" not in body.dialect.column_indices:
        return {}
    line = body.content[:4096].tobytes().partition(b"\n")[0]
    cell = dict(enumerate(line.split(body.dialect.separator.encode()))).get(
        body.dialect.column_indices["time"], b""
    )
    if re.match(rb'"?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d', cell):
        return {"time": _TIMESTAMP}
    return {"time": _NUMBER if re.fullmatch(rb'"?(?!\d{14}\b)\d+(\.\d*)?"?', cell) else _TEXT}


@jit_kernel
def _scan_rows(
    text: Array,
    offset: int,
    separator: int,
    field_specs: IntArray,
    hash_table: IntArray,
    values: FloatArray,
    row: int,
) -> tuple[int, int]:
    """Parse rows from `offset` into `values` until `text` ends or `hash_table` is half full.

    Return the next byte offset, or `_IRREGULAR`, and the next row index. `field_specs` has each field's type
    and output column, shape (fields, 2). `text` must end in a line feed.
    """
    while offset < len(text) and not is_half_full(hash_table):
        for field in range(len(field_specs)):
            field_type, column, is_quoted = (
                field_specs[field, 0],
                field_specs[field, 1],
                get_byte(text, offset) == _QUOTE,
            )
            start, value = offset + is_quoted, 0.0
            if field_type == _NUMBER:
                value, offset = parse_decimal_prefix(text, start, len(text))
            elif field_type == _TIMESTAMP:
                value, values[-1, row], offset = parse_iso_timestamp(text, start)
            else:
                offset = _find_field_end(text, start, _QUOTE if is_quoted else separator)
                value = intern_string(hash_table, text, start, offset) if field_type == _TEXT else 0.0
            if math.isnan(value) or (is_quoted and get_byte(text, offset) != _QUOTE):
                return _IRREGULAR, row
            if get_byte(text, offset + is_quoted) != (
                separator if field + 1 < len(field_specs) else _LINE_FEED
            ):
                return _IRREGULAR, row
            if field_type != _UNUSED:
                values[column, row] = value
            offset += is_quoted + 1
        row += 1
    return offset, row


@jit_inline
def _find_field_end(text: Array, offset: int, terminator: int) -> int:
    while (
        get_byte(text, offset) != terminator
        and get_byte(text, offset) != _LINE_FEED
        and get_byte(text, offset) != _QUOTE
    ):
        offset += 1
    return offset
