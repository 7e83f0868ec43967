"""Read the coordinate columns of a table, in degrees or in metres."""

import math
from dataclasses import replace

import numpy as np
import polars as pl

from wayside.core.arrays import Array, FloatArray, make_read_only_view
from wayside.core.jit.kernels import jit_kernel
from wayside.io.tables.numbers import read_numbers
from wayside.io.tables.table import ParsedTable

EARTH_RADIUS = 6_371_008.8
_NUMBER_PATTERN = r"[-+]?[\d.]+(?:e[-+]?\d+)?"


def read_positions(table: ParsedTable) -> dict[str, pl.Series]:
    """Return `lon` and `lat` (degrees) if the table has both, and otherwise `x` and `y` (m).

    Raise an `InputError` if most latitudes exceed 90 degrees, or if `x` and `y` appear to be degrees.
    """
    if "point" in table.rows or "latlon" in table.rows:
        table = _split_point_column(table)
    if {"lon", "lat"} <= set(table.rows.columns):
        lon, lat = read_numbers(table, "lon"), read_numbers(table, "lat")
        if (is_out_of_range := lat.abs() > 90).sum() * 2 > len(lat):
            row = is_out_of_range.arg_true()[0]
            message = f"{lat[row]} is not a latitude: the coordinates are swapped, or not in degrees"
            raise table.make_row_error(
                row, message, "Map roles to columns with `columns`; x and y are in metres"
            )
        return {"lon": lon, "lat": lat}
    x, y = read_numbers(table, "x"), read_numbers(table, "y")
    if is_in_degrees(x.drop_nulls().to_numpy(), y.drop_nulls().to_numpy()):
        mapping = f'"lon={table.headers.get("x")},lat={table.headers.get("y")}"'
        raise table.make_row_error(
            0, "x and y should be metres, but look like degrees", f"Set `columns` to {mapping}"
        )
    return {"x": x.set(x.abs() > 1e8, None), "y": y.set(y.abs() > 1e8, None)}


def _split_point_column(table: ParsedTable) -> ParsedTable:
    """Split the `point` or `latlon` column into two coordinate columns.

    `point` must be well-known text, longitude first. A pair without `POINT` is accepted only as `latlon`.
    """
    if "latlon" in table.rows:
        pairs = table.rows["latlon"].str.extract_groups(
            rf"(?i)^(?:POINT)?\s*[(\[]?\s*(?<lat>{_NUMBER_PATTERN})[\s,;]+(?<lon>{_NUMBER_PATTERN})\s*[)\]]?$"
        )
    else:
        pairs = table.rows["point"].str.extract_groups(
            rf"(?i)^(?:SRID=\d+;)?POINT\s*Z?\s*\(\s*(?<lon>{_NUMBER_PATTERN})\s+(?<lat>{_NUMBER_PATTERN})[^()]*\)$"
        )
    columns = pairs.struct.unnest().cast(pl.Float64, strict=False)
    if columns["lon"].is_null().all() and table.rows.height and "point" in table.rows:
        message = f'"{table.get_cell_text("lon", 0)[:60]}" is not a point like POINT(13.4 52.5)'
        hint = f'If it is a latitude and then a longitude, set `columns` to "latlon={table.headers["point"]}"'
        raise table.make_row_error(0, message, hint)
    if (columns["lon"].abs() > 360).sum() * 2 > columns.height:
        columns = columns.rename({"lon": "x", "lat": "y"})
    return replace(table, rows=table.rows.with_columns(columns))


def is_in_degrees(x: Array, y: Array) -> bool:
    """Return whether `x` and `y` appear to be the longitudes and latitudes of one city, not metres."""
    return _has_city_scale_degrees(x, 180) and _has_city_scale_degrees(y, 90)


def _has_city_scale_degrees(values: Array, limit: float) -> bool:
    """Return whether `values` span under 2 degrees within `limit`, and most have more than two decimals."""
    values = values[:: len(values) // 10_000 + 1]
    values = values[values != 0]
    if len(values) < 3:
        return False
    low, high = np.quantile(values, [0.05, 0.95])
    return bool(high - low < 2 and abs(low) <= limit and np.mean(values != values.round(2)) > 0.5)


def convert_to_cartesian(lon: Array, lat: Array) -> FloatArray:
    """Convert degrees to Earth-centred coordinates (m) on a sphere, shape (points, 3).

    At city scale, the Euclidean distance approximates the great-circle distance.
    """
    positions = np.empty((len(lon), 3))
    _fill_cartesian_positions(
        make_read_only_view(np.ascontiguousarray(lon)),
        make_read_only_view(np.ascontiguousarray(lat)),
        positions,
    )
    return positions


@jit_kernel
def _fill_cartesian_positions(lon: FloatArray, lat: FloatArray, positions: FloatArray) -> None:
    for index in range(len(lon)):
        lon_radians, lat_radians = math.radians(lon[index]), math.radians(lat[index])
        parallel_radius = EARTH_RADIUS * math.cos(lat_radians)
        positions[index, 0], positions[index, 1] = (
            parallel_radius * math.cos(lon_radians),
            parallel_radius * math.sin(lon_radians),
        )
        positions[index, 2] = EARTH_RADIUS * math.sin(lat_radians)
