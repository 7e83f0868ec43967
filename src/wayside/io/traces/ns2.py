"""Reader of ns-2 mobility traces: `set` positions a node, and `setdest` moves it to a point at a speed."""

import math
import re
from pathlib import Path

import numpy as np
import polars as pl

from wayside.core.arrays import FloatArray, IntArray
from wayside.core.errors import InputError
from wayside.core.jit.kernels import jit_inline, jit_kernel
from wayside.io.read_statistics import ReadStatistics
from wayside.io.sources import check_row_count, iterate_files
from wayside.io.tables.dialect import normalize_text
from wayside.io.tables.table import has_too_many_malformed
from wayside.io.tables.times import Calendar
from wayside.io.traces.fixes import Fixes, sort_by_vehicle

_COMMAND_PATTERN = (
    r'(?i)^\s*(?:\$ns_?\s+at\s+(?<time>\S+)\s+"?\s*)?\\?\$node_?\((?<node>\d{1,9})\)\s+'
    r'(?:set\s+(?<axis>[XYZ])_\s+(?<value>[^\s"]+)|setdest\s+(?<x>\S+)\s+(?<y>\S+)\s+(?<speed>[^\s"]+))'
    r'\s*"?\s*;?\s*(?:#.*)?$'
)
_TIME, _X, _Y, _SPEED = range(4)
_MAX_MAGNITUDE = 1e8


def is_ns2(head: bytes) -> bool:
    """Return whether `head`, the first bytes of a file, contains an ns-2 `set` or `setdest` command."""
    return bool(re.search(rb"(?i)\$node_?\(\d+\)\s+set", head))


def read_ns2(path: Path) -> Fixes:
    """Read an ns-2 mobility trace as fixes in metres."""
    commands, read_statistics = _parse_commands(path)
    initial_positions = (
        commands.filter(pl.col("time").is_null()).group_by("node").agg(pl.col("x", "y").drop_nulls().last())
    )
    timed_commands = commands.drop_nulls("time").sort("node", "time", maintain_order=True)
    moves = timed_commands.drop_nulls("speed")
    if moves.is_empty():
        raise InputError(
            "the trace has no valid `setdest` command", "Provide a trace in which nodes move", path
        )
    read_statistics.rows_read += moves.height
    if is_sumo_export := _are_position_samples(moves, initial_positions):
        rows = moves.select("node", "time", "x", "y")
    else:
        rows = _compute_waypoints(
            pl.concat([initial_positions.with_columns(time=0.0), timed_commands], how="diagonal").sort(
                "node", maintain_order=True
            )
        )
        if (unpositioned := rows.filter(pl.col("x").is_nan() | pl.col("y").is_nan())).height:
            raise InputError(
                f"node {unpositioned['node'][0]} has no initial position",
                "Add its `set X_` and `set Y_`",
                path,
            )
    rows, names = sort_by_vehicle(
        rows.select(pl.exclude("node"), vehicle=pl.col("node").cast(pl.String)), ReadStatistics(0)
    )
    metadata: dict[str, object] = {"format": "ns-2 mobility"}
    return Fixes(
        rows, names, Calendar(), read_statistics, metadata, not is_sumo_export, has_fix_per_row=is_sumo_export
    )


def _parse_commands(path: Path) -> tuple[pl.DataFrame, ReadStatistics]:
    """Return the valid commands as rows of time, x, y, speed and node, and the read statistics."""
    text = b"".join(normalize_text(member) for member in iterate_files(path))
    check_row_count(text.count(b"\n"), path)
    lines = (
        pl.Series([text.decode(errors="replace")])
        .str.split("\n")
        .explode()
        .to_frame("line")
        .with_row_index("number", 1)
    )
    lines = lines.filter(pl.col("line").str.contains(r"(?i)^[^#]*\$node_?\(.*\sset(dest|\s+[XYZ]_)"))
    parts = lines["line"].str.extract_groups(_COMMAND_PATTERN).struct.unnest()
    numbers = parts.select(pl.col("time", "value", "x", "y", "speed").cast(pl.Float64, strict=False))
    is_valid = (
        parts["node"].is_not_null()
        & (numbers["speed"] >= 0).fill_null(True)
        & (numbers["time"] >= 0).fill_null(True)
    )
    for column in numbers:
        is_valid &= (column.abs() < _MAX_MAGNITUDE).fill_null(False) | parts[column.name].is_null()
    if has_too_many_malformed(malformed_count := int((~is_valid).sum()), len(is_valid)):
        line_number, line = lines.filter(~is_valid).row(0)
        message = (
            f'{malformed_count:,} of {len(is_valid):,} commands cannot be read; the first is "{line[:100]}"'
        )
        raise InputError(
            message, 'Use the format $ns_ at 2.0 "$node_(0) setdest 10 20 5"', path, f"line {line_number}"
        )
    axis = parts["axis"].str.to_uppercase()
    commands = numbers.select(
        pl.when(pl.col("speed").is_not_null())
        .then(pl.col("time").fill_null(0.0))
        .otherwise("time")
        .alias("time"),
        *(pl.when(axis == name.upper()).then("value").otherwise(name).alias(name) for name in "xy"),
        "speed",
        node=parts["node"].cast(pl.Int64),
    )
    return commands.filter(is_valid & axis.ne_missing("Z")), ReadStatistics(
        malformed_count, {"unreadable": malformed_count}
    )


def _are_position_samples(moves: pl.DataFrame, initial_positions: pl.DataFrame) -> bool:
    """Return whether the `setdest` targets are position samples and not destinations.

    SUMO's exporter writes each vehicle's current position at every step, starting with its initial one.
    """
    first_moves = moves.unique("node", keep="first").join(initial_positions, on=["node", "x", "y"])
    intervals = moves.select(pl.col("time").diff().over("node").round(3)).to_series().drop_nulls()
    is_regular = len(intervals) > first_moves.height and (intervals == intervals.median()).sum() > 0.9 * len(
        intervals
    )
    return is_regular and first_moves.height == moves["node"].n_unique()


def _compute_waypoints(commands: pl.DataFrame) -> pl.DataFrame:
    """Return the waypoints that `commands` produce. As in ns-2, nodes exist from time 0 to the end."""
    nodes, table = (
        commands["node"].to_numpy(writable=True),
        commands["time", "x", "y", "speed"].to_numpy(order="c"),
    )
    points = np.zeros((4 * len(nodes), 5))
    rows = pl.DataFrame(
        points[: _execute_commands(nodes, table.copy(), points)],
        ["node", "time", "x", "y", "driven_to"],
        orient="row",
    )
    final_rows = rows.unique("node", keep="last", maintain_order=True).with_columns(
        time=rows["time"].max(), driven_to=1.0
    )
    return pl.concat([rows, final_rows]).cast({"node": pl.Int64, "driven_to": pl.Boolean})


@jit_kernel
def _execute_commands(nodes: IntArray, commands: FloatArray, points: FloatArray) -> int:
    """Write the waypoints of `commands` to `points`, and return their count.

    A command with no speed repositions its node instantly. Any command ends the preceding move.
    """
    point_count, x, y = 0, math.nan, math.nan
    for row in range(len(nodes)):
        node, command = nodes[row], commands[row]
        if not row or node != nodes[row - 1]:
            x = y = math.nan
        time, has_next = command[_TIME], row + 1 < len(nodes) and nodes[row + 1] == node
        next_time = commands[row + 1, _TIME] if has_next else _MAX_MAGNITUDE
        if math.isnan(command[_SPEED]):
            if (
                point_count
                and points[point_count - 1, 0] == node
                and points[point_count - 1, 1] < time - 1e-3
            ):
                point_count = _append_waypoint(points, point_count, node, time - 1e-3, x, y, True)
            x, y = (
                (x if math.isnan(command[_X]) else command[_X]),
                (y if math.isnan(command[_Y]) else command[_Y]),
            )
            point_count = _append_waypoint(points, point_count, node, time, x, y, False)
            continue
        point_count = _append_waypoint(points, point_count, node, time, x, y, True)
        distance = math.hypot(command[_X] - x, command[_Y] - y)
        if distance > 0 and command[_SPEED] > 0:
            fraction = min(1.0, (next_time - time) * command[_SPEED] / distance)
            x, y = x + fraction * (command[_X] - x), y + fraction * (command[_Y] - y)
            point_count = _append_waypoint(
                points, point_count, node, min(next_time, time + distance / command[_SPEED]), x, y, True
            )
    return point_count


@jit_inline
def _append_waypoint(
    points: FloatArray, point_count: int, node: int, time: float, x: float, y: float, driven_to: bool
) -> int:
    """Append a waypoint, replacing the last if it has the same node and time. Return the new count."""
    if point_count and points[point_count - 1, 0] == node and points[point_count - 1, 1] == time:
        point_count, driven_to = point_count - 1, driven_to and points[point_count - 1, 4] > 0
    (
        points[point_count, 0],
        points[point_count, 1],
        points[point_count, 2],
        points[point_count, 3],
        points[point_count, 4],
    ) = (
        node,
        time,
        x,
        y,
        driven_to,
    )
    return point_count + 1
