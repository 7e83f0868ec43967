"""The incidence matrix between candidate sites and the elements of vehicle time that they cover."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from wayside.core.arrays import Array, FloatArray, IntArray
from wayside.world.mobility.tracks import Tracks
from wayside.world.sites.placement.occupancy import OccupancyGrid

_MAX_TIME_SAMPLES, _MAX_POSITION_SAMPLES, _MAX_PAIRS = 60_000, 1_500_000, 15_000_000
_TYPICAL_SPEED = 15.0


@dataclass(frozen=True)
class CoverageMatrix:
    """A weighted maximum coverage instance.

    `by_candidate` is a boolean matrix of shape (candidates, elements). `weights` is each element's share of
    vehicle time.
    """

    by_candidate: csr_array
    weights: FloatArray

    @classmethod
    def from_occupancy(
        cls, candidates: FloatArray, occupancy: OccupancyGrid, radio_range: float
    ) -> "CoverageMatrix":
        """Build the matrix whose elements are grid cells, covered within `radio_range` (m)."""
        return cls(
            _build_in_range_matrix(candidates, occupancy.centroids, radio_range), occupancy.time_shares
        )

    @classmethod
    def from_max_wait(
        cls,
        candidates: FloatArray,
        tracks: Tracks,
        scored_tracks: Tracks,
        radio_range: float,
        max_wait: float,
    ) -> "CoverageMatrix":
        """Build the matrix whose elements are (vehicle, time) samples of `scored_tracks`.

        A candidate covers a sample if the vehicle comes within `radio_range` (m) of it in the next `max_wait`
        seconds of `tracks`.
        """
        time_offsets = np.linspace(
            0, max_wait, int(min(max_wait * _TYPICAL_SPEED / (radio_range / 2), 200)) + 2
        )
        mean_candidates_in_range = (
            _build_in_range_matrix(
                candidates,
                scored_tracks.interpolate_positions(*scored_tracks.sample_presence(1000)),
                radio_range,
            ).nnz
            / 1000
        )
        sample_count = int(
            max(
                1000,
                min(
                    _MAX_TIME_SAMPLES,
                    _MAX_POSITION_SAMPLES / len(time_offsets),
                    4 * _MAX_PAIRS / len(time_offsets) / (mean_candidates_in_range + 1),
                ),
            )
        )
        trajectories, times = scored_tracks.sample_presence(sample_count)
        sample_index, times = (
            np.repeat(np.arange(sample_count), len(time_offsets)),
            (times[:, None] + time_offsets).ravel(),
        )
        trajectories = tracks.find_trajectories(scored_tracks.vehicle[trajectories][sample_index], times)
        is_present = trajectories >= 0
        visited = OccupancyGrid(
            tracks.interpolate_positions(trajectories[is_present], times[is_present]),
            np.ones(is_present.sum()),
            0.0,
        )
        cells = visited.compute_cell_indices(radio_range / 8)
        visits = csr_array(
            (np.ones(len(cells), np.bool_), (cells, sample_index[is_present])),
            shape=(cells.max() + 1, sample_count),
        )
        return cls(
            csr_array(
                _build_in_range_matrix(
                    candidates, visited.aggregate_cells(radio_range / 8).centroids, radio_range
                )
                @ visits
            ),
            np.full(sample_count, 1 / sample_count),
        )

    @cached_property
    def by_element(self) -> csr_array:
        """The transpose of `by_candidate`, shape (elements, candidates)."""
        return csr_array(self.by_candidate.T)

    def get_covered_elements(self, candidate: int) -> Array:
        """Return the indices of the elements that `candidate` covers."""
        return self.by_candidate.indices[
            self.by_candidate.indptr[candidate] : self.by_candidate.indptr[candidate + 1]
        ]

    def count_covering_sites(self, selected: IntArray | list[int]) -> IntArray:
        """Return how many `selected` candidates cover each element, shape (elements,)."""
        return np.bincount(
            self.by_candidate[np.array(selected, np.int64)].indices, minlength=len(self.weights)
        )

    def compute_covered_weight(self, selected: IntArray | list[int]) -> float:
        """Return the total weight of the elements that the `selected` candidates cover."""
        return float(self.weights[self.count_covering_sites(selected) > 0].sum())

    def compute_marginal_gains(self, selected: IntArray | list[int]) -> FloatArray:
        """Return the weight that each candidate would add to `selected`, shape (candidates,)."""
        return np.asarray(self.by_candidate @ (self.weights * (self.count_covering_sites(selected) == 0)))


def _build_in_range_matrix(candidates: FloatArray, positions: FloatArray, radio_range: float) -> csr_array:
    trees = [KDTree(points, balanced_tree=False, compact_nodes=False) for points in (candidates, positions)]
    pairs = trees[0].sparse_distance_matrix(trees[1], radio_range, output_type="ndarray")
    indices = pairs["i"].astype(np.int32), pairs["j"].astype(np.int32)
    return csr_array((np.ones(len(pairs), np.bool_), indices), shape=(len(candidates), len(positions)))
