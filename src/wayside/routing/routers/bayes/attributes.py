"""The ten attributes of a node at an encounter, and their discretization."""

import math
from typing import Literal, TypeAlias

import numpy as np

from wayside.core.arrays import Array, FloatArray, IntArray
from wayside.core.jit.kernels import jit_helper, jit_inline, jit_kernel
from wayside.io.tables.times import SECONDS_PER_DAY

_NAMES = "area time_of_day heading contact_gap speed route free_buffer delay distance level"
ATTRIBUTE_NAMES = tuple(_NAMES.split())
AREA, TIME_OF_DAY, HEADING, CONTACT_GAP, SPEED, ROUTE, FREE_BUFFER, DELAY, DISTANCE, LEVEL = range(
    len(ATTRIBUTE_NAMES)
)
AREA_Y = len(ATTRIBUTE_NAMES)
"""The column of y in a reading. The area attribute takes two columns, with x at `AREA`."""
READING_LENGTH = AREA_Y + 1
BIN_LOW, BIN_WIDTH, BIN_COUNT = range(3)

BinningMethod: TypeAlias = Literal["extent", "paper"]
_PAPER_BINS = {CONTACT_GAP: (300.0, 10), SPEED: (24 / 3.6, 5), DELAY: (1000.0, 7), DISTANCE: (5000.0, 7)}
_PAPER_CELL_SIZE, _TARGET_CELL_COUNT, _MAX_CELLS_PER_AXIS = 5000.0, 35, 30
_OUTLIER_FRACTION = 0.01


def compute_bins(
    readings: FloatArray, routes: IntArray, slot_duration: float, level_count: int, binning: BinningMethod
) -> FloatArray:
    """Return `BIN_LOW`, `BIN_WIDTH` and `BIN_COUNT` per reading column, shape (READING_LENGTH, 3).

    `slot_duration` is the width of a time-of-day bin in s. The first and last bins are unbounded.
    """
    low, high = np.quantile(readings, [_OUTLIER_FRACTION, 1 - _OUTLIER_FRACTION], axis=0)
    extent, bins = np.maximum(high - low, 1e-9), np.zeros((READING_LENGTH, 3))
    for attribute, (width, count) in _PAPER_BINS.items():
        bins[attribute] = 0, width if binning == "paper" else max(high[attribute], 1e-9) / count, count
    area_extent = extent[[AREA, AREA_Y]]
    cell_size = (
        _PAPER_CELL_SIZE
        if binning == "paper"
        else max(
            math.sqrt(area_extent.prod() / _TARGET_CELL_COUNT), area_extent.max() / _MAX_CELLS_PER_AXIS, 1
        )
    )
    for axis in (AREA, AREA_Y):
        bins[axis] = low[axis], cell_size, min(max(round(extent[axis] / cell_size), 1), _MAX_CELLS_PER_AXIS)
    first, last = (extreme(readings[:, TIME_OF_DAY]) // slot_duration for extreme in (np.min, np.max))
    bins[TIME_OF_DAY] = first * slot_duration, slot_duration, last - first + 1
    bins[HEADING], bins[FREE_BUFFER] = (0, math.pi / 4, 8), (0, 0.1, 10)
    bins[ROUTE], bins[LEVEL] = (0, 1, len(routes)), (low[LEVEL], extent[LEVEL] / level_count, level_count)
    return bins


def compute_cardinalities(bins: FloatArray) -> IntArray:
    """Return the number of values of each attribute. That of the area is its number of grid cells."""
    cardinalities = bins[:AREA_Y, BIN_COUNT].astype(np.int64)
    cardinalities[AREA] *= int(bins[AREA_Y, BIN_COUNT])
    return cardinalities


@jit_inline
def _compute_bin_index(reading: FloatArray, bins: FloatArray, column: int) -> int:
    return int(
        min(
            max((reading[column] - bins[column, BIN_LOW]) / bins[column, BIN_WIDTH], 0),
            bins[column, BIN_COUNT] - 1,
        )
    )


@jit_inline
def _wrap_time_of_day(time_of_day: float, bins: FloatArray) -> float:
    """Shift `time_of_day` (s) by whole days to lie nearest to the range covered by training."""
    middle = bins[TIME_OF_DAY, BIN_LOW] + bins[TIME_OF_DAY, BIN_WIDTH] * bins[TIME_OF_DAY, BIN_COUNT] / 2
    return float(
        middle + (time_of_day - middle + SECONDS_PER_DAY / 2) % SECONDS_PER_DAY - SECONDS_PER_DAY / 2
    )


@jit_helper
def discretize_reading(reading: FloatArray, bins: FloatArray, routes: IntArray, values: Array) -> None:
    """Write the bin index of each attribute to `values`. Wraps the time of day in `reading` in place.

    `routes` holds ascending line IDs. Its first entry represents no line or an unknown line.
    """
    reading[TIME_OF_DAY] = _wrap_time_of_day(reading[TIME_OF_DAY], bins)
    for attribute in range(AREA_Y):
        values[attribute] = _compute_bin_index(reading, bins, attribute)
    values[AREA] += int(bins[AREA, BIN_COUNT]) * _compute_bin_index(reading, bins, AREA_Y)
    route = min(int(np.searchsorted(routes, int(reading[ROUTE]))), len(routes) - 1)
    values[ROUTE] = route if routes[route] == reading[ROUTE] else 0


@jit_kernel
def discretize_readings(readings: FloatArray, bins: FloatArray, routes: IntArray) -> Array:
    """Return the bin indices of `readings`, shape (readings, attributes)."""
    rows = np.empty((len(readings), AREA_Y), np.int32)
    for row in range(len(readings)):
        discretize_reading(readings[row].copy(), bins, routes, rows[row])
    return rows
