"""Roadside unit positions and the wired links between them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from wayside.core.arrays import FloatArray, IdArray, IntArray, compute_offsets
from wayside.core.errors import InputError
from wayside.io.maps.sites import SiteTable
from wayside.world.mobility.reference_frames import Projection
from wayside.world.settings import MAX_SITES


@dataclass(frozen=True)
class Sites:
    """Site positions (m), shape (sites, 2), with their names and wired links.

    Site `s` is wired to `neighbours[neighbour_offsets[s]:neighbour_offsets[s + 1]]`, nearest first.
    """

    positions: FloatArray
    names: list[str]
    neighbour_offsets: IntArray
    neighbours: IdArray

    def __len__(self) -> int:
        return len(self.names)

    @classmethod
    def from_positions(
        cls, positions: FloatArray, neighbour_count: int, names: list[str] | None = None
    ) -> "Sites":
        """Wire each site to its `neighbour_count` nearest. Links are symmetric, so a site may have more."""
        links = np.zeros((0, 2), np.int64)
        if nearest_count := min(neighbour_count, len(positions) - 1) * (len(positions) > 1):
            from scipy.spatial import KDTree

            nearest = np.reshape(KDTree(positions).query(positions, k=nearest_count + 1)[1], -1)
            links = np.column_stack([np.repeat(np.arange(len(positions)), nearest_count + 1), nearest])
            links = links[links[:, 0] != links[:, 1]]
            links = np.unique(np.concatenate([links, links[:, ::-1]]), axis=0)
            lengths = np.linalg.norm(positions[links[:, 0]] - positions[links[:, 1]], axis=1)
            links = links[np.lexsort((lengths, links[:, 0]))]
        names = names or [f"site {index + 1}" for index in range(len(positions))]
        offsets = compute_offsets(np.bincount(links[:, 0], minlength=len(positions)))
        return cls(positions, names, offsets, links[:, 1].astype(np.int32))

    def get_wired_links(self) -> tuple[IdArray, IdArray]:
        """Return the two site indices of each wired link, the lower index first."""
        source_sites = np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.neighbour_offsets))
        return source_sites[source_sites < self.neighbours], self.neighbours[source_sites < self.neighbours]

    def label_wired_components(self) -> IdArray:
        """Return each site's connected-component label in the graph of wired links."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        a, b = self.get_wired_links()
        graph = coo_array((np.ones(len(a)), (a, b)), shape=(len(self), len(self)))
        return connected_components(graph, directed=False)[1].astype(np.int32)

    @cached_property
    def _kd_tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.positions)

    def find_nearest_sites(self, positions: FloatArray, radio_range: float) -> IdArray:
        """Return the nearest site within `radio_range` (m) of each position, or -1."""
        distance, site = self._kd_tree.query(positions, distance_upper_bound=radio_range * (1 + 1e-12))
        return np.where(np.isfinite(distance), site, -1).astype(np.int32)


def project_site_positions(
    table: SiteTable, projection: Projection | None, max_count: int = MAX_SITES
) -> FloatArray:
    """Return the positions of `table`'s sites in track coordinates (m), shape (sites, 2)."""
    if table.rows.height > max_count:
        raise InputError(f"the file lists {table.rows.height:,} sites", f"Use at most {max_count:,}")
    if ("lon" in table.rows.columns) != (projection is not None):
        expected_columns = "lon and lat" if projection else "x and y"
        raise InputError(
            "the sites and the tracks use different coordinate systems",
            f"Give the sites as {expected_columns}",
        )
    if projection:
        return projection.to_meters(table.rows["lon"].to_numpy(), table.rows["lat"].to_numpy()).clip(
            -1e8, 1e8
        )
    return np.column_stack([table.rows["x"], table.rows["y"]])
