"""A road graph built from WKT lines, which are connected where they have an identical point."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import KDTree

from wayside.core.arrays import Array, FloatArray, IntArray
from wayside.core.errors import InputError
from wayside.io.maps.wkt import read_wkt_shapes

_MAX_SNAP_DISTANCE = 1.0
_MIN_MAIN_COMPONENT_SHARE = 0.9
_MAX_CACHED_NEXT_HOPS = 50_000_000


class RoadGraph:
    """An undirected road graph whose edge weights are lengths in metres.

    `positions` (m), shape (nodes, 2), are relative to the map's south-west corner. Each row of `edges` holds
    two node indices and the 1-based number of the source file. `nodes` lists the nodes with a usable edge.
    """

    def __init__(
        self, positions: FloatArray, corner: FloatArray, edges: IntArray, usable_nodes: IntArray
    ) -> None:
        self.positions, self._corner, self._edges = positions, corner, edges
        pairs = np.unique(np.vstack([edges[:, :2], edges[:, 1::-1]]), axis=0)
        pairs = pairs[np.isin(pairs, usable_nodes).all(axis=1) & (pairs[:, 0] != pairs[:, 1])]
        lengths = np.hypot(*(positions[pairs[:, 0]] - positions[pairs[:, 1]]).T)
        self._graph = coo_array(
            (lengths, (pairs[:, 0], pairs[:, 1])), shape=(len(positions), len(positions))
        ).tocsr()
        self.nodes = np.unique(pairs)
        self._get_next_hops = lru_cache(_MAX_CACHED_NEXT_HOPS // len(positions))(self._compute_next_hops)

    @classmethod
    def from_files(cls, files: Sequence[Path]) -> "RoadGraph":
        """Build the graph from the LINESTRING shapes of the WKT `files`."""
        lines = [
            (file_number, line)
            for file_number, file in enumerate(files, 1)
            for line in read_wkt_shapes(file, "LINESTRING")
        ]
        endpoints = np.concatenate([np.stack([line[:-1], line[1:]], axis=1) for _, line in lines])
        if not len(endpoints):
            raise InputError(
                "the map has no LINESTRING with at least two points", "Add at least one", files[0]
            )
        positions, nodes = np.unique(endpoints.reshape(-1, 2), return_inverse=True, axis=0)
        file_numbers = np.concatenate([np.full(len(line) - 1, file_number) for file_number, line in lines])
        edges = np.column_stack([nodes.reshape(-1, 2), file_numbers])
        return cls(positions - positions.min(axis=0), positions.min(axis=0), edges, np.arange(len(positions)))

    def extract_subgraph(self, files: Sequence[int]) -> "RoadGraph":
        """Return the largest connected component on the nodes of `files` (1-based; all if empty).

        Raises `InputError` unless that component has more than 90% of those nodes.
        """
        usable_nodes = self._edges[np.isin(self._edges[:, 2], files), :2] if files else self.nodes
        subgraph = RoadGraph(self.positions, self._corner, self._edges, usable_nodes.ravel())
        component_labels = connected_components(subgraph._graph)[1][subgraph.nodes]
        main_component = subgraph.nodes[
            component_labels == np.argmax(np.bincount(component_labels, minlength=1))
        ]
        if len(main_component) <= _MIN_MAIN_COMPONENT_SHARE * len(component_labels):
            message = f"the group's map has {len(set(component_labels))} disconnected components"
            raise InputError(message, "Connect them with lines that have identical points")
        return RoadGraph(self.positions, self._corner, self._edges, main_component)

    def find_nodes(self, points: FloatArray, file: Path | str) -> IntArray:
        """Return the node at each of `points` (map coordinates); raise if none is within 1 m."""
        distances, nearest = KDTree(self.positions[self.nodes]).query(points - self._corner)
        if np.max(distances) > _MAX_SNAP_DISTANCE:
            x, y = points[np.argmax(distances)]
            raise InputError(
                f"the point {x:.10g} {y:.10g} is not on the group's map", "Move it to a point of a line", file
            )
        return np.asarray(self.nodes[nearest])

    def get_neighbours(self, node: int) -> Array:
        """Return the indices of the nodes adjacent to `node`."""
        return self._graph.indices[self._graph.indptr[node] : self._graph.indptr[node + 1]]

    def _compute_next_hops(self, goal: int) -> Array:
        return np.asarray(dijkstra(self._graph, indices=[goal], return_predecessors=True)[1][0])

    def find_shortest_path(self, start: int, goal: int) -> list[int]:
        """Return the node indices of the shortest path from `start` to `goal`, both included."""
        path, next_hops = [start], self._get_next_hops(goal)
        while path[-1] != goal:
            path.append(next_hops.item(path[-1]))
        return path

    def sample_random_walk(self, start: int, step_count: int, rng: np.random.Generator) -> list[int]:
        """Return the nodes of a random walk of `step_count` edges that reverses only at dead ends."""
        path = [start]
        for draw in rng.random(step_count):
            neighbours = self.get_neighbours(path[-1]).tolist()
            candidates = [node for node in neighbours if node not in path[-2:]] or neighbours
            path.append(candidates[int(draw * len(candidates))])
        return path
