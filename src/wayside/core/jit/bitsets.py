"""Sets of non-negative integers, stored as rows of 64-bit words in an array of shape (sets, words).

An indexed bitset has a second array, `index`, with one bit per word that is set if the word is non-zero.
"""

import numpy as np

from wayside.core.arrays import IntArray
from wayside.core.jit.intrinsics import count_bits, find_lowest_bit
from wayside.core.jit.kernels import jit_inline, jit_kernel


def compute_word_count(bit_count: int) -> int:
    """Return the number of 64-bit words needed for `bit_count` bits."""
    return -(-bit_count // 64)


@jit_inline
def has_bit(rows: IntArray, row: int, bit_index: int) -> bool:
    """Return whether bit `bit_index` of `rows[row]` is set."""
    return bool((rows[row, bit_index >> 6] >> (bit_index & 63)) & 1)


@jit_inline
def set_bit(rows: IntArray, row: int, bit_index: int) -> None:
    """Set bit `bit_index` of `rows[row]`."""
    rows[row, bit_index >> 6] |= np.int64(1) << (bit_index & 63)


@jit_inline
def clear_bit(rows: IntArray, row: int, bit_index: int) -> None:
    """Clear bit `bit_index` of `rows[row]`."""
    rows[row, bit_index >> 6] &= ~(np.int64(1) << (bit_index & 63))


@jit_inline
def set_indexed_bit(rows: IntArray, index: IntArray, row: int, bit_index: int) -> None:
    """Set bit `bit_index` of `rows[row]`, and mark its word as non-zero in `index`."""
    set_bit(rows, row, bit_index)
    set_bit(index, row, bit_index >> 6)


@jit_inline
def clear_indexed_bit(rows: IntArray, index: IntArray, row: int, bit_index: int) -> None:
    """Clear bit `bit_index` of `rows[row]`, and unmark its word in `index` if the word becomes zero."""
    clear_bit(rows, row, bit_index)
    index[row, bit_index >> 12] &= ~(int(rows[row, bit_index >> 6] == 0) << ((bit_index >> 6) & 63))


@jit_inline
def find_next_word(index: IntArray, row: int, other_index: IntArray, other_row: int, start: int) -> int:
    """Return the first word from `start` on that both index rows mark as non-empty, or else -1."""
    mask = np.int64(-1) << (start & 63)
    for block in range(start >> 6, index.shape[1]):
        words = index[row, block] & other_index[other_row, block] & mask
        if words:
            return block * 64 + find_lowest_bit(words)
        mask = np.int64(-1)
    return -1


@jit_inline
def append_bit_indices(bits: int, base_index: int, indices: IntArray, count: int) -> int:
    """Write `base_index` plus the index of each set bit to `indices[count:]`; return the new count."""
    while bits:
        indices[count] = base_index + find_lowest_bit(bits)
        count += 1
        bits &= bits - 1
    return count


@jit_kernel
def list_bit_indices(rows: IntArray, row: int) -> IntArray:
    """Return the indices of the set bits of `rows[row]` in ascending order."""
    count = 0
    for word in rows[row]:
        count += count_bits(word)
    indices, count = np.empty(count, np.int64), 0
    for word in range(rows.shape[1]):
        count = append_bit_indices(rows[row, word], 64 * word, indices, count)
    return indices


@jit_kernel
def count_set_bits(word: int) -> int:
    """Return the number of set bits in `word`. Unlike `count_bits`, it is also callable from Python."""
    return count_bits(word)


@jit_kernel
def find_first_set_bit(word: int) -> int:
    """Return the index of the lowest set bit of a non-zero `word`. It is also callable from Python."""
    return find_lowest_bit(word)
