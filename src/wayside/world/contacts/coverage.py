"""The intervals in which each vehicle is within range of a site."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from wayside.core.arrays import FloatArray, IdArray, IntArray, compute_offsets
from wayside.world.contacts.intervals import Contacts
from wayside.world.mobility.tracks import Tracks, find_floor_indices

MACRO_CELL, NO_SITE = -1, -2


@dataclass(frozen=True)
class Coverage:
    """Each vehicle's serving site over time.

    Vehicle v is served by `serving_site[k]` during `intervals[k]` (start and end, s), for k from `offsets[v]`
    to `offsets[v + 1]`. Its intervals do not overlap: it keeps a site until that contact ends.
    """

    offsets: IntArray
    intervals: FloatArray
    serving_site: IdArray

    @classmethod
    def from_contacts(cls, contacts: Contacts, vehicle_count: int) -> "Coverage":
        """Build the coverage from vehicle-to-site `contacts` sorted by start time."""
        covered_until = pl.col("end").cum_max().shift().over("a").fill_null(0.0)
        rows = (
            pl.DataFrame(vars(contacts))
            .sort("a", maintain_order=True)
            .with_columns(start=pl.max_horizontal("start", covered_until))
            .filter(pl.col("end") > pl.col("start"))
        )
        offsets = compute_offsets(np.bincount(rows["a"].to_numpy(), minlength=vehicle_count))
        return cls(offsets, np.column_stack([rows["start"], rows["end"]]), rows["b"].to_numpy(writable=True))

    def fill_gaps_with_macro_cell(self, tracks: Tracks) -> "Coverage":
        """Return a copy in which `MACRO_CELL` serves each vehicle while it is present and uncovered."""
        vehicle = np.repeat(np.arange(tracks.vehicle_count), np.diff(self.offsets))
        # A gap runs from a trajectory start or interval end to the next trajectory end or interval start.
        vehicle_indices = np.append(tracks.vehicle, vehicle)
        start_times, end_times = (
            np.append(tracks.start_times, self.intervals[:, 1]),
            np.append(tracks.end_times, self.intervals[:, 0]),
        )
        start_times, end_times = (
            times[np.lexsort((times, vehicle_indices))] for times in (start_times, end_times)
        )
        gaps = Contacts(
            np.sort(vehicle_indices),
            np.full(len(vehicle_indices), MACRO_CELL, np.int32),
            start_times,
            end_times,
        )
        combined = Contacts.from_parts(
            [
                Contacts(vehicle.astype(np.int32), self.serving_site, *self.intervals.T),
                gaps[end_times > start_times],
            ]
        )
        return Coverage.from_contacts(
            combined[np.argsort(combined.start, kind="stable")], tracks.vehicle_count
        )

    @property
    def total_duration(self) -> float:
        """The covered time in seconds, summed over all vehicles."""
        return float(np.sum(self.intervals[:, 1] - self.intervals[:, 0]))

    def find_serving_sites(self, time: float) -> IdArray:
        """Return each vehicle's serving site at `time` (s), or `NO_SITE`."""
        first, end = self.offsets[:-1], self.offsets[1:]
        interval = find_floor_indices(self.intervals, first, end, np.full(len(first), time))
        is_covered, site = interval >= first, np.full(len(first), NO_SITE, np.int32)
        is_covered[is_covered] = time < self.intervals[interval[is_covered], 1]
        site[is_covered] = self.serving_site[interval[is_covered]]
        return site
