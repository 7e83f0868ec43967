"""Vehicle time aggregated into grid cells, and the candidate site positions derived from it."""

from dataclasses import dataclass

import numpy as np

from wayside.core.arrays import FloatArray, IntArray
from wayside.world.mobility.tracks import Tracks

_MAX_SAMPLES = 500_000
_CELLS_PER_RANGE = 8


@dataclass(frozen=True)
class OccupancyGrid:
    """Each occupied cell's time-weighted centroid (m), shape (cells, 2), and share of vehicle time."""

    centroids: FloatArray
    time_shares: FloatArray
    cell_size: float

    @classmethod
    def from_tracks(cls, tracks: Tracks, radio_range: float) -> "OccupancyGrid":
        """Sample `tracks` evenly in time and aggregate into cells of one eighth of `radio_range` (m)."""
        sample_count = int(np.clip(np.sum(tracks.end_times - tracks.start_times), 1000, _MAX_SAMPLES))
        samples = cls(
            tracks.interpolate_positions(*tracks.sample_presence(sample_count)),
            np.full(sample_count, 1 / sample_count),
            0.0,
        )
        return samples.aggregate_cells(radio_range / _CELLS_PER_RANGE)

    def compute_cell_indices(self, cell_size: float) -> IntArray:
        """Return each centroid's index among the occupied cells of a grid with `cell_size` (m)."""
        column, row = np.floor(self.centroids / cell_size).astype(np.int64).T
        return np.unique(column * (1 << 32) + row, return_inverse=True)[1]

    def aggregate_cells(self, cell_size: float) -> "OccupancyGrid":
        """Return the occupancy aggregated into cells of `cell_size` (m)."""
        cells = self.compute_cell_indices(cell_size)
        shares = np.bincount(cells, self.time_shares).astype(np.float64)
        return OccupancyGrid(
            np.column_stack(
                [np.bincount(cells, self.time_shares * axis) / shares for axis in self.centroids.T]
            ),
            shares,
            cell_size,
        )

    def select_candidate_positions(self, max_count: int) -> FloatArray:
        """Return up to `max_count` visited positions (m), more densely spaced where traffic is high."""
        fine, coarse = self._find_busiest_cell_per_block(2), self._find_busiest_cell_per_block(4)
        if len(fine) > max_count:
            fine = np.concatenate([fine[: max_count // 2], coarse, fine])
            fine = fine[np.sort(np.unique(fine, return_index=True)[1])]
        return self.centroids[fine[:max_count]]

    def _find_busiest_cell_per_block(self, cells_per_block_side: int) -> IntArray:
        """Return the index of the busiest cell of each block, in descending order of block occupancy."""
        blocks = self.compute_cell_indices(cells_per_block_side * self.cell_size)
        busiest = np.zeros(blocks.max() + 1, np.int64)
        order = np.argsort(self.time_shares, kind="stable")
        busiest[blocks[order]] = order
        return busiest[np.argsort(-np.bincount(blocks, self.time_shares), kind="stable")]
