"""Scoring of site layouts on the held-out part of the trace, from exact contacts."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from wayside.core.arrays import Array, FloatArray
from wayside.world.contacts.coverage import Coverage
from wayside.world.contacts.intervals import Contacts, find_contacts
from wayside.world.mobility.line_assignments import hash_line_name
from wayside.world.mobility.movement import Movement
from wayside.world.mobility.tracks import Tracks

_SAMPLE_COUNT = 200_000
_MAX_REPORTED_GAPS = 10


@dataclass(frozen=True)
class LayoutScorer:
    """Computes coverage metrics of site layouts, for `site_range` (m) and `max_wait` (s).

    Intervals are placed on a global time axis, on which each vehicle's time follows the previous vehicle's.
    """

    movement: Movement
    tracks: Tracks
    scored_tracks: Tracks
    """The part of `tracks` that is scored."""
    site_range: float
    max_wait: float

    def find_site_contacts(self, positions: FloatArray) -> Contacts:
        """Return the contacts of the vehicles with sites at `positions` (m)."""
        return (
            find_contacts(
                self.tracks, self.site_range, Tracks.from_static_positions(positions, self.movement.duration)
            )
            if len(positions)
            else Contacts.from_records([])
        )

    def _to_global_time(self, vehicles: Array, times: FloatArray) -> FloatArray:
        return np.asarray(vehicles * (self.movement.duration + 1) + times)

    @cached_property
    def _scored_time_curve(self) -> tuple[FloatArray, FloatArray]:
        """The trajectory boundaries on the global time axis, and the scored time (s) up to each."""
        scored_tracks = self.scored_tracks
        boundaries = np.column_stack(
            [
                self._to_global_time(scored_tracks.vehicle, times)
                for times in (scored_tracks.start_times, scored_tracks.end_times)
            ]
        )
        cumulative_time = np.cumsum(scored_tracks.end_times - scored_tracks.start_times)
        return boundaries.ravel(), np.column_stack(
            [cumulative_time - (scored_tracks.end_times - scored_tracks.start_times), cumulative_time]
        ).ravel()

    def _compute_scored_durations(self, intervals: FloatArray) -> FloatArray:
        return np.asarray(np.diff(np.interp(intervals, *self._scored_time_curve), axis=1)[:, 0])

    def _compute_served_intervals(self, contacts: Contacts, wait: float) -> FloatArray:
        """Return the disjoint global-time intervals that are in a contact or within `wait` s before one."""
        coverage = Coverage.from_contacts(
            replace(contacts, start=contacts.start - wait), self.tracks.vehicle_count
        )
        return self._to_global_time(
            np.repeat(np.arange(self.tracks.vehicle_count), np.diff(coverage.offsets))[:, None],
            coverage.intervals,
        )

    def compute_coverage_shares(self, contacts: Contacts) -> dict[str, float]:
        """Return the shares of scored time in range ("coverage") and within `max_wait` of it ("wait")."""
        waits = {"coverage": 0.0, "wait": self.max_wait}
        return {
            name: float(
                self._compute_scored_durations(self._compute_served_intervals(contacts, wait)).sum()
                / self._scored_time_curve[1][-1]
            )
            for name, wait in waits.items()
        }

    def find_longest_gaps(self, contacts: Contacts) -> pl.DataFrame:
        """Return each vehicle's longest scored time without a site, for the ten worst vehicles."""
        served, vehicles = self._compute_served_intervals(contacts, 0.0), np.arange(self.tracks.vehicle_count)
        start_times = np.sort(np.append(served[:, 1], self._to_global_time(vehicles, np.zeros(1))))
        end_times = np.sort(
            np.append(served[:, 0], self._to_global_time(vehicles, np.full(1, self.movement.duration)))
        )
        durations, (boundaries, cumulative_time) = (
            self._compute_scored_durations(np.column_stack([start_times, end_times])),
            self._scored_time_curve,
        )
        vehicle = (start_times // (self.movement.duration + 1)).astype(np.int64)
        # The reported start of a gap is its first scored instant.
        gap_starts = np.interp(
            np.interp(start_times, boundaries, cumulative_time) + 1e-3, cumulative_time, boundaries
        ) - self._to_global_time(vehicle, np.zeros(1))
        rows = pl.DataFrame({"vehicle": vehicle, "start_s": gap_starts, "gap_s": durations}).filter(
            pl.col("gap_s") > 1
        )
        rows = (
            rows.sort("gap_s", descending=True, maintain_order=True)
            .unique("vehicle", keep="first", maintain_order=True)
            .head(_MAX_REPORTED_GAPS)
        )
        return rows.with_columns(
            vehicle=pl.Series(self.movement.vehicle_names).gather(rows["vehicle"]),
            line=self._find_line_names(rows["vehicle"].to_numpy(), rows["start_s"].to_numpy()),
            start=pl.Series(
                [self.movement.clock.format_time(round(time)) for time in rows["start_s"]], dtype=pl.String
            ),
        )

    def _find_line_names(self, vehicles: Array, times: FloatArray) -> pl.Series:
        assignments = self.movement.line_assignments
        if assignments is None:
            return pl.Series([None] * len(times), dtype=pl.String)
        names = {hash_line_name(name): name for name in assignments.line_names}
        return pl.Series(assignments.find_line_ids(vehicles, times)).replace_strict(
            names, default=None, return_dtype=pl.String
        )

    def compute_coverage_by_line(self, contacts: Contacts) -> pl.DataFrame:
        """Return the coverage shares per line, from time samples because a vehicle may change lines."""
        trajectories, times = self.scored_tracks.sample_presence(_SAMPLE_COUNT)
        vehicles = self.scored_tracks.vehicle[trajectories]
        served = {
            name: np.searchsorted(
                self._compute_served_intervals(contacts, wait).ravel(), self._to_global_time(vehicles, times)
            )
            % 2
            for name, wait in (("coverage", 0.0), ("wait", self.max_wait))
        }
        rows = pl.DataFrame(
            {"line": self._find_line_names(vehicles, times), "vehicle": vehicles, **served}
        ).drop_nulls("line")
        return (
            rows.group_by("line")
            .agg(
                pl.col("coverage", "wait").mean(),
                vehicles=pl.col("vehicle").n_unique(),
                share=pl.len() / _SAMPLE_COUNT,
            )
            .sort("coverage", "line")
        )
