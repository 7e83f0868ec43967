"""Site placement for a scenario that sets only `sites.count`."""

import numpy as np

from wayside.core.arrays import FloatArray
from wayside.core.errors import InputError
from wayside.world.mobility.tracks import Tracks
from wayside.world.sites.placement.coverage_matrix import CoverageMatrix
from wayside.world.sites.placement.occupancy import OccupancyGrid
from wayside.world.sites.placement.parking import remove_parked_intervals
from wayside.world.sites.placement.search import (
    PlacementConstraints,
    rank_by_marginal_gain,
    select_sites_by_local_search,
)

DEFAULT_CANDIDATE_COUNT = 10_000


def optimize_site_positions(tracks: Tracks, count: int, radio_range: float) -> FloatArray:
    """Return `count` site positions (m) chosen by local search to cover the most driving time."""
    occupancy = OccupancyGrid.from_tracks(remove_parked_intervals(tracks), radio_range)
    candidates = occupancy.select_candidate_positions(max(DEFAULT_CANDIDATE_COUNT, 2 * count))
    if count > len(candidates):
        message = f"the vehicles visit only {len(candidates)} candidate positions, too few for {count} sites"
        raise InputError(message, "Reduce `sites.count`, or set `sites.path`", location="sites.count")
    matrix, selected = CoverageMatrix.from_occupancy(candidates, occupancy, radio_range), list[int]()
    while len(selected) < count:  # Sites left after full coverage form another coverage layer.
        costs = np.isin(np.arange(len(candidates)), selected).astype(np.float64)
        selected += rank_by_marginal_gain(
            matrix,
            select_sites_by_local_search(
                matrix, PlacementConstraints(count - len(selected), costs, 0.0 if selected else np.inf)
            ),
            [],
        )
    return candidates[selected]
