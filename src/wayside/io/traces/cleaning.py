"""Removal of invalid GPS fixes: zero coordinates, outliers, duplicates, stale fixes and jumps."""

import numpy as np
import polars as pl

from wayside.core.arrays import Array, BoolArray, FloatArray, compute_offsets, make_read_only_view
from wayside.core.errors import InputError
from wayside.io.read_statistics import ReadStatistics
from wayside.io.settings import TraceSource
from wayside.io.tables.positions import convert_to_cartesian
from wayside.io.tables.times import SECONDS_PER_DAY
from wayside.io.traces.fixes import sort_by_vehicle
from wayside.io.traces.jumps import find_reachable_fixes

_STALE_DAYS, _STALE_FRACTION = 3, 0.002
_MAX_CONFLICT_FRACTION, _CONFLICT_DISTANCE = 0.1, 100.0
_DAYS_PER_CENTURY = 36_525


def clean_fixes(
    rows: pl.DataFrame, read_statistics: ReadStatistics, source: TraceSource
) -> tuple[pl.DataFrame, list[str]]:
    """Return the valid fixes, sorted by vehicle and time, and the vehicle names.

    Dropped rows are recorded in `read_statistics`. Raise an InputError if so many are invalid that the file
    is probably misread.
    """
    row_mask = _find_plausible_coordinates(rows, read_statistics, source) if "lon" in rows else None
    raw_rows, (rows, names) = rows, sort_by_vehicle(rows, read_statistics, row_mask)
    if read_statistics.dropped_counts["duplicate"] > max(10, _MAX_CONFLICT_FRACTION * raw_rows.height):
        _check_position_conflicts(
            raw_rows if row_mask is None else raw_rows.filter(pl.Series(row_mask)), source
        )
    del raw_rows
    rows = _drop_jumps(
        read_statistics.filter_rows(rows, pl.Series(_find_non_stale_fixes(rows)), "stale"),
        read_statistics,
        source,
    )
    return rows, names


def _check_position_conflicts(rows: pl.DataFrame, source: TraceSource) -> None:
    """Raise an InputError if too many fixes with the same vehicle and time have different positions."""
    positions = pl.DataFrame(_compute_positions(rows), orient="row")
    squared_distance = pl.sum_horizontal(
        (pl.col(axis) - pl.col(axis).first().over("vehicle", "time")) ** 2 for axis in positions.columns
    )
    conflict_fraction = (
        rows.hstack(positions).select((squared_distance > _CONFLICT_DISTANCE**2).mean()).item()
    )
    if conflict_fraction > _MAX_CONFLICT_FRACTION:
        message = f"{conflict_fraction:.0%} of the fixes put a vehicle at two positions at the same time"
        hint = (
            "Check `columns`, and that the times are not rounded. "
            "If the trace spans the end of daylight saving time, set `timezone`"
        )
        raise InputError(message, hint, source.path)


def _compute_positions(rows: pl.DataFrame) -> FloatArray:
    """Return Cartesian positions (m): shape (fixes, 3) from lon and lat, or (fixes, 2) from x and y."""
    if "lon" in rows.columns:
        return convert_to_cartesian(rows["lon"].to_numpy(), rows["lat"].to_numpy())
    return np.column_stack([rows["x"], rows["y"]])


def _find_plausible_coordinates(
    rows: pl.DataFrame, read_statistics: ReadStatistics, source: TraceSource
) -> BoolArray:
    """Return a mask of the fixes with nonzero coordinates within `source.max_distance` of the median."""
    lon, lat = rows["lon"].to_numpy(), rows["lat"].to_numpy()
    is_nonzero = (lon != 0) & (lat != 0)
    if not is_nonzero.any():
        raise InputError(
            "every fix has a zero coordinate",
            "If the coordinates are metres, name the columns x and y",
            source.path,
        )
    median = rows.select(pl.col("lon", "lat").filter(pl.Series(is_nonzero)).median())
    # Only the few fixes outside a box that lies well within the limit need an exact distance.
    margin = min(source.max_distance / 2e5, 1.0)
    outside_box = np.flatnonzero(
        is_nonzero & ((np.abs(lon - median[0, 0]) > margin) | (np.abs(lat - median[0, 1]) > margin))
    )
    is_near = is_nonzero & (np.abs(lon) <= 360) & (np.abs(lat) <= 90)
    is_near[outside_box] &= (
        np.linalg.norm(_compute_positions(rows[outside_box]) - _compute_positions(median), axis=1)
        <= source.max_distance
    )
    nonzero_count, far_count = int(is_nonzero.sum()), int(is_nonzero.sum() - is_near.sum())
    if far_count > max(10, 0.1 * nonzero_count) or far_count == nonzero_count:
        raise InputError(
            f"{far_count / nonzero_count:.0%} of the fixes lie over {source.max_distance / 1e3:g} km from "
            "the fleet's median position, too many to drop as outliers",
            "Raise `max_distance` if these positions are valid",
            source.path,
        )
    read_statistics.record_dropped("zero", len(is_nonzero) - nonzero_count)
    read_statistics.record_dropped("far", far_count)
    return np.asarray(is_near)


def _find_non_stale_fixes(rows: pl.DataFrame) -> BoolArray:
    """Return a mask that excludes small groups of fixes that lie days before or after the others.

    A GPS unit that reports its last known position produces such fixes.
    """
    time, vehicle = rows["time"].to_numpy(), rows["vehicle"].to_numpy()
    if np.ptp(time) < _STALE_DAYS * SECONDS_PER_DAY:
        return np.ones(len(time), np.bool_)
    day = (
        ((time - time[len(time) // 2]) / SECONDS_PER_DAY).clip(-_DAYS_PER_CENTURY, _DAYS_PER_CENTURY)
        + _DAYS_PER_CENTURY
    ).astype(np.int32)
    counts = np.bincount(day)
    days = np.flatnonzero(counts)
    periods = np.split(days, np.flatnonzero(np.diff(days) > _STALE_DAYS) + 1)
    sizes = [int(counts[period].sum()) for period in periods]

    def is_active_period(period: Array, size: int) -> bool:
        if size == max(sizes) or size > max(vehicle[-1] + 1, 3, _STALE_FRACTION * len(time)):
            return True
        return size > max(_STALE_FRACTION * len(time), min(3, len(time) // 20)) and size > len(
            np.unique(vehicle[np.isin(day, period)])
        )

    active_periods = [
        period for period, size in zip(periods, sizes, strict=True) if is_active_period(period, size)
    ]
    return np.asarray((day >= active_periods[0][0]) & (day <= active_periods[-1][-1]))


def _drop_jumps(rows: pl.DataFrame, read_statistics: ReadStatistics, source: TraceSource) -> pl.DataFrame:
    counts = np.bincount(rows["vehicle"].to_numpy())
    offsets = compute_offsets(counts[counts > 0])
    keep_mask = find_reachable_fixes(
        offsets, make_read_only_view(rows["time"].to_numpy()), _compute_positions(rows), source.max_speed
    )
    if np.count_nonzero(~keep_mask) > max(10, 0.5 * len(keep_mask)):
        raise InputError(
            f"{1 - keep_mask.mean():.0%} of the fixes imply a speed above {source.max_speed * 3.6:.0f} km/h",
            "Check that times are in seconds and the vehicle column is correct, or raise `max_speed`",
            source.path,
        )
    rows = rows.with_columns(after_jump=np.append(False, ~keep_mask[:-1]))
    return read_statistics.filter_rows(rows, pl.Series(keep_mask), "jump")
