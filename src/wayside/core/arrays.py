"""Aliases for the array types that pass between layers, and operations on ragged arrays."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
FloatArray: TypeAlias = NDArray[np.float64]
IntArray: TypeAlias = NDArray[np.int64]
IdArray: TypeAlias = NDArray[np.int32]
BoolArray: TypeAlias = NDArray[np.bool_]


def compute_offsets(lengths: Array) -> IntArray:
    """Return the start offset of each of n segments with `lengths`, then the total length; shape (n + 1,)."""
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def compute_ragged_indices(lengths: Array) -> tuple[IntArray, IntArray]:
    """Return each element's segment index, and its index within that segment; both shape (sum(lengths),)."""
    segment_indices = np.repeat(np.arange(len(lengths)), lengths)
    return segment_indices, np.arange(len(segment_indices)) - compute_offsets(lengths)[segment_indices]


def extend_rows(array: Array, row_count: int, fill: float = 0) -> Array:
    """Return `array`, or if it has fewer than `row_count` rows a longer copy that is padded with `fill`."""
    if len(array) >= row_count:
        return array
    padding = np.full((max(row_count - len(array), len(array)), *array.shape[1:]), fill, array.dtype)
    return np.concatenate([array, padding])


def make_read_only_view(array: Array) -> Array:
    """Return a non-writeable view that shares the memory of `array`."""
    view = array.view()
    view.flags.writeable = False
    return view
