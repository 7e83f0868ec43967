"""Parse ISO 8601 timestamps, such as 2024-03-15T08:00:00.5+01:00, in compiled code."""

import math

import numpy as np
import polars as pl

from wayside.core.arrays import Array, FloatArray
from wayside.core.jit.kernels import jit_inline, jit_kernel
from wayside.io.tables.byte_parsing import get_byte, parse_decimal_prefix

_DAYS_BEFORE_MONTH = np.array([0, 0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365])
_ZERO, _DOT, _COLON, _PLUS, _MINUS, _SPACE, _T, _Z = b"0.:+- TZ"
_DATETIME_LENGTH = len("2024-03-15T08:00:00")


def parse_iso_times(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return the local seconds since 1970 and the UTC offsets (s), each null where absent or malformed."""
    local_seconds, utc_offsets = np.empty((2, len(text)))
    joined = np.frombuffer(text.fill_null("").str.join("\n").cast(pl.Binary)[0] + b"\n", np.uint8)
    _parse_lines(
        joined, text.str.len_bytes().fill_null(0).to_numpy(writable=True), local_seconds, utc_offsets
    )
    return pl.Series(local_seconds, nan_to_null=True), pl.Series(utc_offsets, nan_to_null=True)


@jit_kernel
def _parse_lines(text: Array, lengths: Array, local_seconds: FloatArray, utc_offsets: FloatArray) -> None:
    start = 0
    for row in range(len(lengths)):
        seconds, utc_offsets[row], end = parse_iso_timestamp(text, start)
        start += lengths[row] + 1
        local_seconds[row] = seconds if end == start - 1 else math.nan


@jit_inline
def parse_iso_timestamp(text: Array, start: int) -> tuple[float, float, int]:
    """Parse the timestamp at byte `start` of `text`, which must end in a line feed.

    Return the local seconds since 1970 (NaN if invalid), the UTC offset in seconds (NaN if absent), and the
    index of the first byte not consumed.
    """
    index = start + _DATETIME_LENGTH
    if index >= len(text):
        return math.nan, math.nan, start
    seconds, utc_offset = _parse_datetime(text, start), math.nan
    if get_byte(text, index) == _DOT:
        fraction, index = parse_decimal_prefix(text, index, len(text))
        seconds += fraction
    sign = get_byte(text, index)
    if sign == _Z:
        return seconds, 0.0, index + 1
    if (sign == _PLUS or sign == _MINUS) and index + 3 < len(text):  # noqa: SIM109
        minutes, index = 60 * _parse_two_digits(text, index + 1), index + 3
        has_colon = get_byte(text, index) == _COLON
        if index + has_colon + 2 < len(text) and _parse_two_digits(text, index + has_colon) < 60:
            minutes, index = minutes + _parse_two_digits(text, index + has_colon), index + has_colon + 2
        seconds, utc_offset = (
            seconds if minutes < 1440 else math.nan,
            minutes * (60.0 if sign == _PLUS else -60.0),
        )
    return seconds, utc_offset, index


@jit_inline
def _parse_two_digits(text: Array, index: int) -> int:
    """Return the two-digit number at `index`, or 10,000, which is invalid in every field, for non-digits."""
    tens, units = get_byte(text, index) - _ZERO, get_byte(text, index + 1) - _ZERO
    return int(tens * 10 + units) if 0 <= tens <= 9 and 0 <= units <= 9 else 10_000


@jit_inline
def _parse_datetime(text: Array, index: int) -> float:
    """Return the seconds since 1970 of YYYY-MM-DDTHH:MM:SS at `index`, or NaN if it is invalid."""
    year, month, day = (
        _parse_two_digits(text, index) * 100 + _parse_two_digits(text, index + 2),
        _parse_two_digits(text, index + 5),
        _parse_two_digits(text, index + 8),
    )
    hour, minute, second = (
        _parse_two_digits(text, index + 11),
        _parse_two_digits(text, index + 14),
        _parse_two_digits(text, index + 17),
    )
    has_separators = (
        get_byte(text, index + 4) == get_byte(text, index + 7) == _MINUS
        and get_byte(text, index + 13) == get_byte(text, index + 16) == _COLON
    )
    if not (
        has_separators
        and (get_byte(text, index + 10) == _SPACE or get_byte(text, index + 10) == _T)
        and 1900 < year < 2100
        and 1 <= month <= 12
    ):
        return math.nan
    is_leap_year = year % 4 == 0
    days_in_month = _DAYS_BEFORE_MONTH[month + 1] - _DAYS_BEFORE_MONTH[month] + (is_leap_year and month == 2)
    days = (
        (year - 1970) * 365
        + ((year - 1969) >> 2)
        + _DAYS_BEFORE_MONTH[month]
        + (is_leap_year and month > 2)
        + day
        - 1
    )
    is_valid = 1 <= day <= days_in_month and hour < 24 and minute < 60 and second < 60
    return float(days * 86400 + hour * 3600 + minute * 60 + second) if is_valid else math.nan
