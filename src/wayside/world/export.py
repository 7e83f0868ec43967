"""Export of tracks in the movement formats of other simulators.

Neither format supports absent nodes, so each absent node is moved to its own parking position south of the
map.
"""

from collections.abc import Callable
from typing import BinaryIO

import numpy as np
import polars as pl

from wayside.core.arrays import FloatArray, IntArray
from wayside.core.errors import InputError
from wayside.io.sources import MAX_ROWS
from wayside.world.mobility.tracks import TIME, X, Y
from wayside.world.world import World

_ROWS_PER_CHUNK = 1_000_000


def _compute_parking_layout(world: World) -> tuple[FloatArray, FloatArray]:
    """Return each vehicle's parking position (m), and the shift (m) that makes coordinates non-negative.

    Parking positions are out of radio range of each other and of all tracks.
    """
    positions, spacing = world.tracks.points[:, X:], max(1000.0, 2 * world.radio.range)
    column_count = int(np.ceil(np.sqrt(world.vehicle_count)))
    row, column = np.divmod(np.arange(world.vehicle_count), column_count)
    parking_positions = positions.min(axis=0) + spacing * np.column_stack([column, -1 - row])
    tracks = world.tracks
    is_ever_absent = (
        len(tracks.vehicle) > world.vehicle_count
        or tracks.start_times.max() > 0
        or tracks.end_times.min() < world.duration
    )
    return parking_positions, -np.minimum((parking_positions if is_ever_absent else positions).min(axis=0), 0)


def _write_rows(rows: pl.DataFrame, file: BinaryIO) -> None:
    rows.write_csv(
        file,
        include_header=False,
        separator=" ",
        quote_style="never",
        float_precision=3,
        float_scientific=False,
    )


def write_external_movement(world: World, file: BinaryIO, step: float) -> None:
    """Write The ONE's external movement format, which lists every node every `step` seconds."""
    tracks, (parking_positions, shift), step_count = (
        world.tracks,
        _compute_parking_layout(world),
        int(world.duration // step) + 1,
    )
    if step_count * world.vehicle_count > MAX_ROWS:
        raise InputError(
            f"`step` = {step:g} s gives {step_count * world.vehicle_count:,} rows, "
            f"above the limit of {MAX_ROWS:,}",
            "Increase `step`, or export a shorter time window",
        )
    max_x, max_y = np.maximum(tracks.points[:, X:].max(axis=0), parking_positions.max(axis=0)) + shift
    file.write(f"0 {(step_count - 1) * step:.3f} 0 {max_x:.3f} 0 {max_y:.3f}\n".encode())
    for step_indices in np.array_split(
        np.arange(step_count), step_count * world.vehicle_count // _ROWS_PER_CHUNK + 1
    ):
        times, vehicles = (
            np.repeat(step_indices * step, world.vehicle_count),
            np.tile(np.arange(world.vehicle_count), len(step_indices)),
        )
        trajectories, positions = tracks.find_trajectories(vehicles, times), parking_positions[vehicles]
        positions[trajectories >= 0] = tracks.interpolate_positions(
            trajectories[trajectories >= 0], times[trajectories >= 0]
        )
        _write_rows(
            pl.DataFrame(
                {
                    "time": times,
                    "id": vehicles,
                    "x": positions[:, 0] + shift[0],
                    "y": positions[:, 1] + shift[1],
                }
            ),
            file,
        )


def write_ns2(world: World, file: BinaryIO, step: float) -> None:
    """Write an ns-2 movement script with one `setdest` command per segment. `step` is unused."""
    tracks, (parking_positions, shift) = world.tracks, _compute_parking_layout(world)
    points, vehicle = tracks.points + np.append(0, shift), np.repeat(tracks.vehicle, np.diff(tracks.offsets))
    first_points, last_points, parking_positions = (
        tracks.offsets[:-1],
        tracks.offsets[1:] - 1,
        parking_positions + shift,
    )
    initial_positions, initial_points = parking_positions.copy(), first_points[tracks.start_times == 0]
    initial_positions[vehicle[initial_points]] = points[initial_points, X:]
    for node, (name, (x, y)) in enumerate(zip(world.movement.vehicle_names, initial_positions, strict=True)):
        file.write(f"# {node} is {' '.join(name.split())}\n".encode())
        file.write(f"$node_({node}) set X_ {x:.3f}\n$node_({node}) set Y_ {y:.3f}\n".encode())
    arrivals, departures = (
        first_points[tracks.start_times > 0],
        last_points[tracks.end_times < world.duration],
    )
    segments = np.setdiff1d(np.arange(len(points)), last_points)

    def build_commands(point_indices: IntArray, action: str, *arguments: FloatArray) -> pl.DataFrame:
        text = pl.format(action, *(pl.lit(pl.Series(values)).round(6) for values in arguments))
        rows = pl.DataFrame({"time": points[point_indices, TIME].round(6), "node": vehicle[point_indices]})
        return rows.select("time", line=pl.format('$ns_ at {} "$node_({}) {}"', "time", "node", text))

    parts = [
        build_commands(point_indices, f"set {axis}_ {{}}", positions[:, column])
        for point_indices, positions in (
            (departures, parking_positions[vehicle[departures]]),
            (arrivals, points[arrivals, X:]),
        )
        for column, axis in enumerate("XY")
    ]
    parts.append(
        build_commands(
            segments,
            "setdest {} {} {}",
            points[segments + 1, X],
            points[segments + 1, Y],
            tracks.compute_speeds(segments),
        )
    )
    _write_rows(pl.concat(parts).sort("time", maintain_order=True).select("line"), file)


TRACK_WRITERS: dict[str, Callable[[World, BinaryIO, float], None]] = {
    "ns2": write_ns2,
    "one": write_external_movement,
}
