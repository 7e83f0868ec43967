"""The common in-memory representation of all position traces."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from wayside.core.arrays import Array, BoolArray, FloatArray, IntArray, compute_offsets, make_read_only_view
from wayside.core.jit.kernels import jit_kernel
from wayside.io.read_statistics import ReadStatistics
from wayside.io.tables.times import Calendar


@dataclass(frozen=True)
class Fixes:
    """Cleaned position fixes, sorted by `vehicle` (an index into `vehicle_names`) and `time` (s).

    The other columns are `lon` and `lat` (degrees), or `x` and `y` (m), and optionally:

    - `line`;
    - `after_jump`, true where the fix before this one was dropped as a jump;
    - `driven_to`, if the source states whether the vehicle drove here from its previous fix.
    """

    rows: pl.DataFrame
    vehicle_names: list[str]
    calendar: Calendar
    read_statistics: ReadStatistics
    metadata: dict[str, object] = field(default_factory=dict)
    """The detected format and related details, reported by `inspect`."""
    is_recorded: bool = True
    """Whether these may be real vehicles' tracks, and so private; False for a timetable or a simulation."""
    has_fix_per_row: bool = True
    """Whether each fix is one row of the file, so that a dropped fix counts in `read_statistics`."""

    def compute_median_interval(self) -> float | None:
        """Return the median time (s) between consecutive fixes of a vehicle, or None if there is no pair."""
        intervals = np.diff(self.rows["time"].to_numpy())[np.diff(self.rows["vehicle"].to_numpy()) == 0]
        return float(np.median(intervals)) if len(intervals) else None

    @property
    def is_snapshot(self) -> bool:
        """Whether there are fewer than 1.5 fixes per vehicle, too few to describe movement."""
        return self.rows.height < 1.5 * len(self.vehicle_names)


def sort_by_vehicle(
    rows: pl.DataFrame, read_statistics: ReadStatistics, row_mask: BoolArray | None = None
) -> tuple[pl.DataFrame, list[str]]:
    """Return `rows` sorted by vehicle and time, and the sorted vehicle names.

    The `vehicle` column becomes an index into the names. Only rows selected by `row_mask` are used. The first
    fix of each vehicle and time is kept, and the others are recorded as duplicates.
    """
    vehicle_categories = rows["vehicle"].cast(pl.Categorical)
    codes = vehicle_categories.to_physical().to_numpy()
    write_offsets, order = np.zeros(codes.max() + 1, np.int64), np.empty(len(codes), np.int64)
    row_mask = np.ones(len(codes), np.bool_) if row_mask is None else row_mask
    counts = np.bincount(codes[row_mask], minlength=len(write_offsets))
    present_codes = np.flatnonzero(counts)
    names = pl.Series(present_codes, dtype=pl.UInt32).cat.to(pl.Categorical).cast(pl.String)
    present_codes = present_codes[names.arg_sort().to_numpy()]
    offsets = compute_offsets(counts[present_codes])
    write_offsets[present_codes] = offsets[:-1]
    kept_counts = _sort_and_deduplicate(
        make_read_only_view(codes),
        make_read_only_view(rows["time"].to_numpy()),
        row_mask,
        write_offsets,
        offsets,
        order,
    )
    read_statistics.record_dropped("duplicate", int(offsets[-1] - kept_counts.sum()))
    vehicle = np.repeat(np.arange(len(present_codes), dtype=np.int32), kept_counts)
    return rows.drop("vehicle")[order[: len(vehicle)]].insert_column(
        0, pl.Series("vehicle", vehicle)
    ), names.sort().to_list()


@jit_kernel
def _sort_and_deduplicate(
    codes: Array,
    time: FloatArray,
    row_mask: BoolArray,
    write_offsets: IntArray,
    offsets: IntArray,
    order: IntArray,
) -> IntArray:
    """Fill `order` with the indices of the rows to keep, and return their count per vehicle."""
    times, kept_counts, count = np.empty(offsets[-1]), np.zeros(len(offsets) - 1, np.int64), 0
    for row in range(len(codes)):
        if row_mask[row]:
            order[write_offsets[codes[row]]], times[write_offsets[codes[row]]] = row, time[row]
            write_offsets[codes[row]] += 1
    for vehicle in range(len(kept_counts)):
        rows, vehicle_times = (
            order[offsets[vehicle] : offsets[vehicle + 1]],
            times[offsets[vehicle] : offsets[vehicle + 1]],
        )
        if np.any(vehicle_times[1:] < vehicle_times[:-1]):  # Most files are already sorted by time.
            time_order = np.argsort(vehicle_times, kind="mergesort")
            rows, vehicle_times = rows[time_order], vehicle_times[time_order]
        for index in range(len(rows)):
            if not index or vehicle_times[index] != vehicle_times[index - 1]:
                order[count] = rows[index]
                count, kept_counts[vehicle] = count + 1, kept_counts[vehicle] + 1
    return kept_counts
