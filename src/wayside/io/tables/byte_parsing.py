"""Parse numbers and intern strings directly from byte arrays, for the compiled readers of large files."""

import math

import numpy as np

from wayside.core.arrays import Array, IntArray
from wayside.core.jit.kernels import jit_inline

_MINUS, _PLUS, _DOT, _ZERO = b"-+.0"
_POWERS_OF_TEN = 10.0 ** np.arange(19)
_HASH, _START, _END, _NUMBER = range(4)


@jit_inline
def get_byte(text: Array, offset: int) -> int:
    """Return `text[offset]`. The unsigned index avoids Numba's check for a negative index."""
    return int(text[np.uint64(offset)])


@jit_inline
def find_byte(text: Array, byte: int, offset: int) -> int:
    """Return the index of the first `byte` at or after `offset`, or `len(text)` if there is none."""
    while offset < len(text) and get_byte(text, offset) != byte:
        offset += 1
    return offset


@jit_inline
def parse_decimal_prefix(text: Array, start: int, limit: int) -> tuple[float, int]:
    """Parse a decimal of up to 18 digits, without an exponent, from the start of `text[start:limit]`.

    Return its value, or NaN if it is invalid, and the index of the first byte not consumed.
    """
    sign = get_byte(text, start) if start < limit else 0
    offset = digits_start = start + ((sign == _MINUS) | (sign == _PLUS))
    mantissa, point_offset = 0, -1
    while offset < limit:
        digit = get_byte(text, offset) - _ZERO
        if 0 <= digit <= 9:
            mantissa = mantissa * 10 + digit
        elif digit == _DOT - _ZERO and point_offset < 0:
            point_offset = offset
        else:
            break
        offset += 1
    if not 0 < offset - digits_start - (point_offset >= 0) < len(_POWERS_OF_TEN):
        return math.nan, offset
    return (-mantissa if sign == _MINUS else mantissa) / _POWERS_OF_TEN[
        offset - point_offset - 1 if point_offset >= 0 else 0
    ], offset


@jit_inline
def parse_decimal(text: Array, start: int, end: int) -> float:
    """Return the value of `text[start:end]`, or NaN unless the whole slice is a decimal."""
    value, parsed_end = parse_decimal_prefix(text, start, end)
    return value if parsed_end == end else math.nan


class StringInterner:
    """Assigns consecutive indices to distinct byte strings, in order of first occurrence.

    `hash_table` uses open addressing. Each row has a string's hash, start offset, end offset and 1-based
    number (0 in an empty slot). The last row has the number of strings.
    """

    def __init__(self) -> None:
        self.hash_table: IntArray = np.zeros((1 + (1 << 12), 4), np.int64)
        self.strings: list[bytes] = []

    def collect_new_strings(self, text: Array) -> None:
        """Append to `strings` those interned by the last scan of `text`, and grow a half-full table."""
        rows = self.hash_table[:-1][self.hash_table[:-1, _NUMBER] > len(self.strings)]
        self.strings += [
            text[start:end].tobytes() for _, start, end, _ in rows[np.argsort(rows[:, _NUMBER])].tolist()
        ]
        if is_half_full(self.hash_table):
            old_table, self.hash_table = (
                self.hash_table,
                np.zeros((4 * len(self.hash_table) - 3, 4), np.int64),
            )
            self.hash_table[-1] = old_table[-1]
            for row in old_table[:-1][old_table[:-1, _NUMBER] > 0].tolist():
                self.hash_table[_find_slot(self.hash_table, row[_HASH])] = row


@jit_inline
def is_half_full(table: IntArray) -> bool:
    """Return whether a scan must pause so that `StringInterner.collect_new_strings` can grow `table`."""
    return bool(2 * table[-1, _NUMBER] > len(table))


@jit_inline
def _find_slot(table: IntArray, hash_value: int) -> int:
    """Return the slot that has `hash_value`, or the first empty slot found by linear probing."""
    slot_mask = len(table) - 2
    slot = (hash_value >> 32) & slot_mask
    while table[slot, _NUMBER] and table[slot, _HASH] != hash_value:
        slot = (slot + 1) & slot_mask
    return slot


@jit_inline
def intern_string(table: IntArray, text: Array, start: int, end: int) -> int:
    """Return the 0-based index of `text[start:end]`, inserting it if new. Only 64-bit hashes are compared."""
    hash_value = end - start
    for offset in range(start, end):
        hash_value = ((hash_value ^ (hash_value >> 29)) + get_byte(text, offset)) * 0x5851F42D4C957F2D
    slot = _find_slot(table, hash_value)
    if not table[slot, _NUMBER]:
        table[-1, _NUMBER] += 1
        table[slot, _HASH], table[slot, _START], table[slot, _END] = hash_value, start, end
        table[slot, _NUMBER] = table[-1, _NUMBER]
    return int(table[slot, _NUMBER] - 1)
