"""The assignment of vehicles to lines over time."""

import zlib
from dataclasses import dataclass

import numpy as np
import polars as pl

from wayside.core.arrays import Array, FloatArray, IntArray, compute_offsets
from wayside.world.mobility.tracks import find_floor_indices

NO_LINE = 0


def hash_line_name(name: str) -> int:
    """Return a line's ID: the CRC-32 of its name, which is the same in every trace."""
    return zlib.crc32(name.encode())


@dataclass(frozen=True)
class LineAssignments:
    """Each vehicle's line changes.

    Vehicle v serves `line_names[k]` from `start_times[k]` (s), for k from `offsets[v]` to `offsets[v + 1]`.
    """

    offsets: IntArray
    start_times: FloatArray
    line_names: list[str]

    @classmethod
    def from_rows(cls, rows: pl.DataFrame, vehicle_count: int) -> "LineAssignments":
        """Build from `rows` with columns `vehicle`, `time` and `line`, sorted by vehicle and time."""
        changes = rows.drop_nulls("line").filter(
            (pl.col("line") != pl.col("line").shift()).fill_null(True) | (pl.col("vehicle").diff() != 0)
        )
        offsets = compute_offsets(np.bincount(changes["vehicle"].to_numpy(), minlength=vehicle_count))
        return cls(offsets, changes["time"].to_numpy(writable=True), changes["line"].to_list())

    @classmethod
    def from_fixed_lines(cls, lines: list[str]) -> "LineAssignments":
        """Assign vehicle v to `lines[v]` for all time."""
        return cls(np.arange(len(lines) + 1), np.full(len(lines), -np.inf), lines)

    def get_first_lines(self) -> list[str]:
        """Return the name of each vehicle's first line, or "" if it has none."""
        has_assignment = np.diff(self.offsets) > 0
        return [
            self.line_names[offset] if is_assigned else ""
            for offset, is_assigned in zip(self.offsets[:-1], has_assignment, strict=True)
        ]

    def find_line_ids(self, vehicles: Array, times: FloatArray) -> IntArray:
        """Return the ID of the line that each vehicle last reported by each time, or `NO_LINE`."""
        first = self.offsets[vehicles]
        assignment = find_floor_indices(
            self.start_times.reshape(-1, 1), first, self.offsets[vehicles + 1], times
        )
        line_ids = np.array([*map(hash_line_name, self.line_names), NO_LINE])
        return np.where(assignment >= first, line_ids[assignment], NO_LINE)
