"""Baseline site layouts, computed from the same part of the trace as the plan."""

import numpy as np
from scipy.spatial import KDTree
from threadpoolctl import threadpool_limits

from wayside.core.arrays import FloatArray
from wayside.core.randomness import create_rng
from wayside.world.sites.placement.coverage_matrix import CoverageMatrix
from wayside.world.sites.placement.occupancy import OccupancyGrid

_RANDOM_LAYOUT_COUNT = 10
_OUTLIER_QUANTILE = 0.01
_MAX_KMEANS_CELLS = 20_000


def compute_baseline_layouts(
    occupancy: OccupancyGrid,
    candidates: FloatArray,
    count: int,
    radio_range: float,
    allows_any_position: bool,
) -> dict[str, list[FloatArray]]:
    """Return layouts of up to `count` site positions (m) by baseline: ten for "random", else one.

    Unless `allows_any_position`, grid and k-means positions move to the nearest unused candidate.
    """
    count, rng = min(count, len(candidates)), create_rng(0, "random sites", count)
    unconstrained_layouts = {
        "grid": _compute_grid_layout(occupancy, count),
        "k-means": _compute_kmeans_layout(occupancy, count),
    }
    return {
        name: [positions if allows_any_position else _snap_to_candidates(positions, candidates)]
        for name, positions in unconstrained_layouts.items()
    } | {
        "random": [rng.choice(candidates, count, replace=False) for _ in range(_RANDOM_LAYOUT_COUNT)],
        "busiest": [_select_busiest_candidates(occupancy, candidates, count, radio_range)],
    }


def _compute_grid_layout(occupancy: OccupancyGrid, count: int) -> FloatArray:
    """Return evenly spaced rows of positions over the bounding box of the traffic, without outliers."""
    low, high = np.quantile(
        occupancy.centroids,
        [_OUTLIER_QUANTILE, 1 - _OUTLIER_QUANTILE],
        axis=0,
        weights=occupancy.time_shares,
        method="inverted_cdf",
    )
    width, height = (high - low).clip(1)
    rows = np.array_split(np.arange(count), int(np.clip(round(np.sqrt(count * height / width)), 1, count)))
    relative_positions = [
        ((column + 0.5) / len(row), (row_index + 0.5) / len(rows))
        for row_index, row in enumerate(rows)
        for column in range(len(row))
    ]
    return np.asarray(low + (high - low) * relative_positions)


def _compute_kmeans_layout(occupancy: OccupancyGrid, count: int) -> FloatArray:
    from sklearn.cluster import KMeans

    while len(occupancy.centroids) > max(_MAX_KMEANS_CELLS, 5 * count):
        occupancy = occupancy.aggregate_cells(2 * occupancy.cell_size)
    with threadpool_limits(1):
        model = KMeans(min(count, len(occupancy.centroids)), n_init=3, random_state=0)
        return np.asarray(
            model.fit(
                occupancy.centroids, sample_weight=occupancy.time_shares * len(occupancy.time_shares)
            ).cluster_centers_
        )


def _select_busiest_candidates(
    occupancy: OccupancyGrid, candidates: FloatArray, count: int, radio_range: float
) -> FloatArray:
    """Select the candidates with the most traffic in range, out of each other's range if possible."""
    scores, tree, selected = (
        CoverageMatrix.from_occupancy(candidates, occupancy, radio_range).compute_marginal_gains([]) + 1,
        KDTree(candidates),
        [],
    )
    for _ in range(count):
        selected.append(best := int(np.argmax(scores)))
        scores[tree.query_ball_point(candidates[best], radio_range)] -= 1
        scores[best] = -np.inf
    return candidates[selected]


def _snap_to_candidates(positions: FloatArray, candidates: FloatArray) -> FloatArray:
    is_taken = np.zeros(len(candidates), np.bool_)
    for position in positions:
        is_taken[np.argmin(np.where(is_taken, np.inf, np.hypot(*(candidates - position).T)))] = True
    return candidates[is_taken]
