"""A scanner for SUMO's FCD elements. It parses XML tags, attributes and comments, and expands no entities."""

import math

import numpy as np

from wayside.core.arrays import Array, FloatArray, IntArray
from wayside.core.jit.kernels import jit_helper, jit_inline, jit_kernel
from wayside.io.tables.byte_parsing import find_byte, get_byte, intern_string, is_half_full, parse_decimal

FCD_RECORD_DTYPE = np.dtype(
    [("time", "f8"), ("x", "f8"), ("y", "f8"), ("id", "i4"), ("type", "i4"), ("at", "i8")]
)
"""`id` and `type` are `StringInterner` indices, or -1 if absent. `at` is the element's byte offset."""
_OPEN, _CLOSE, _EXCLAMATION, _DASH, _EQUALS, _SLASH, _DOUBLE_QUOTE, _SINGLE_QUOTE, _SPACE = b"<>!-=/\"' "
_VEHICLE, _TIMESTEP, _PERSON, _CONTAINER, _TIME, _X, _Y, _ID, _TYPE = (
    int.from_bytes(name[-7:]) for name in b"vehicle timestep person container time x y id type".split()
)


@jit_kernel
def scan_fcd_elements(
    text: Array, current_time: FloatArray, string_table: IntArray, records: Array
) -> tuple[int, int, int]:
    """Parse the vehicle elements of `text` into `records`.

    Return the record count, the number of persons and containers skipped, and the bytes consumed. The scan
    stops at an incomplete element, or when `records` is full or `string_table` is half full.
    `current_time[0]` carries the time (s) of the enclosing timestep between calls.
    """
    record_count = skipped_count = consumed_bytes = 0
    while record_count < len(records) and not is_half_full(string_table):
        start = find_byte(text, _OPEN, consumed_bytes)
        if start + 4 >= len(text):
            return record_count, skipped_count, start
        if text[start + 1] == _EXCLAMATION:
            end = _find_comment_end(text, start)
        else:
            tag, name_end = _read_name(text, start + 1)
            end = _parse_attributes(text, name_end, string_table, records[record_count])
            if end < len(text) and tag == _TIMESTEP:
                current_time[0] = records[record_count]["time"]
            elif end < len(text) and tag == _VEHICLE:
                records[record_count]["time"], records[record_count]["at"] = current_time[0], start
                record_count += 1
            skipped_count += end < len(text) and (tag == _PERSON or tag == _CONTAINER)  # noqa: SIM109
        if end >= len(text):
            return record_count, skipped_count, start
        consumed_bytes = end + 1
    return record_count, skipped_count, consumed_bytes


@jit_inline
def _read_name(text: Array, offset: int) -> tuple[int, int]:
    """Return the last seven bytes of the name at `offset` packed into an integer, and its end offset."""
    packed_name = 0
    while offset < len(text):
        byte = get_byte(text, offset)
        if byte <= _SPACE or byte == _EQUALS or byte == _CLOSE or byte == _SLASH:  # noqa: SIM109
            break
        packed_name, offset = ((packed_name << 8) | byte) & ((1 << 56) - 1), offset + 1
    return packed_name, offset


@jit_helper
def _find_comment_end(text: Array, start: int) -> int:
    end = find_byte(text, _CLOSE, start)
    while end < len(text) and text[start + 2] == _DASH and not text[end - 1] == text[end - 2] == _DASH:
        end = find_byte(text, _CLOSE, end + 1)
    return end


@jit_inline
def _parse_attributes(text: Array, offset: int, string_table: IntArray, record: Array) -> int:
    """Fill `record` from a tag's attributes. Return the offset of its `>`, or `len(text)` if it has none."""
    record["time"] = record["x"] = record["y"] = math.nan
    record["id"], record["type"], name = -1, -1, 0
    while offset < len(text):
        byte = get_byte(text, offset)
        if byte == _CLOSE:
            break
        if byte == _DOUBLE_QUOTE or byte == _SINGLE_QUOTE:  # noqa: SIM109
            end = find_byte(text, byte, offset + 1)
            if end == len(text):
                return end
            if name == _X:
                record["x"] = parse_decimal(text, offset + 1, end)
            elif name == _Y:
                record["y"] = parse_decimal(text, offset + 1, end)
            elif name == _TIME:
                record["time"] = _parse_seconds(text, offset + 1, end)
            elif name == _ID and record["id"] < 0:
                record["id"] = intern_string(string_table, text, offset + 1, end)
            elif name == _TYPE and record["type"] < 0:
                record["type"] = intern_string(string_table, text, offset + 1, end)
            name, offset = 0, end + 1
        elif byte <= _SPACE or byte == _EQUALS or byte == _SLASH:  # noqa: SIM109
            offset += 1
        else:
            name, offset = _read_name(text, offset)
    return offset


@jit_helper
def _parse_seconds(text: Array, start: int, end: int) -> float:
    """Parse seconds, or the [days:]hours:minutes:seconds of `--human-readable-time`. NaN if invalid."""
    total = 0.0
    for unit_seconds in (1, 60, 3600, 86400):
        offset = end
        while offset > start and text[offset - 1] != ord(":"):
            offset -= 1
        total += unit_seconds * parse_decimal(text, offset, end)
        if offset == start:
            return total
        end = offset - 1
    return math.nan
