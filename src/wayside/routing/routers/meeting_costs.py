"""MaxProp's path costs, from the meeting probabilities that each node has received."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from wayside.routing.interface import ENTRY_BYTES, Router

_UNKNOWN_VERSION = 0


class MeetingCostRouter(Router):
    """A base router whose path cost is the sum over hops of 1 - meeting probability.

    Each contact creates a new version of both nodes' probability vectors. Versions are shared and
    reference-counted, so an exchange copies one index per node instead of a vector.
    """

    alpha: Annotated[float, Field(gt=0)] = 1.0

    def setup(self) -> None:
        """Allocate the version pool, the meeting probabilities and the search state."""
        version_count = self.nodes**2 + 2
        self.edge_weights = self.table((version_count, self.nodes))
        self.min_edge_weight, self.version_timestamps, self.entry_counts = self.table((3, version_count))
        self.reference_counts, self.free_versions = self.table((2, version_count), np.int64)
        self.edge_weights[_UNKNOWN_VERSION], self.min_edge_weight[_UNKNOWN_VERSION] = math.inf, math.inf
        self.reference_counts[_UNKNOWN_VERSION] = version_count
        self.free_versions[:], self.free_version_count = np.arange(version_count)[::-1], version_count - 1
        self.meeting_count = 0
        self.meeting_probability = self.per_pair()
        self.known_versions = self.per_pair(np.int32)
        # Each node has two resumable searches: from itself, and from the neighbour that it last evaluated.
        self.search_origin = self.table((self.nodes, 2), np.int64, fill=-1)
        self.distance, self.closed_penalty = self.table((2, self.nodes, 2, self.nodes))
        self.next_open_node = self.table((self.nodes, 2), np.int64)
        self.settled_distance = self.table((self.nodes, 2))

    def on_meet(self, node: int, peer: int) -> None:
        """Publish both nodes' vectors, and give both the newer version of every node's vector."""
        self.meeting_count += 1
        for endpoint, other in ((node, peer), (peer, node)):
            self.publish_version(endpoint, other)
            self.search_origin[endpoint, 0] = self.search_origin[endpoint, 1] = -1
        entry_count = 0.0
        for other in range(self.nodes):
            node_version, peer_version = self.known_versions[node, other], self.known_versions[peer, other]
            # One entry for the timestamp, which determines whose version is newer.
            entry_count += (node_version != _UNKNOWN_VERSION) or (peer_version != _UNKNOWN_VERSION)
            if node_version != peer_version:
                is_node_newer = self.version_timestamps[node_version] > self.version_timestamps[peer_version]
                self.store_version(
                    peer if is_node_newer else node, other, node_version if is_node_newer else peer_version
                )
                entry_count += self.entry_counts[node_version if is_node_newer else peer_version]
        self.spend(entry_count * ENTRY_BYTES)

    def publish_version(self, node: int, peer: int) -> None:
        """Add `alpha` to the probability that `node` meets `peer`, normalize, and store a new version."""
        self.free_version_count -= 1
        version, previous = self.free_versions[self.free_version_count], self.known_versions[node, node]
        probabilities, weights, previous_weights = (
            self.meeting_probability[node],
            self.edge_weights[version],
            self.edge_weights[previous],
        )
        probabilities[peer] += self.alpha
        normalizer = 1 / (self.alpha + (previous != _UNKNOWN_VERSION))
        for other in range(self.nodes):
            # Below 1e-30 a probability cannot change a weight, and would decay to a slow subnormal.
            probabilities[other] = probabilities[other] * normalizer if probabilities[other] > 1e-30 else 0.0
            weights[other] = math.inf if previous_weights[other] == math.inf else 1 - probabilities[other]
        weights[peer] = 1 - probabilities[peer]
        self.entry_counts[version] = self.entry_counts[previous] + (previous_weights[peer] == math.inf)
        self.min_edge_weight[version] = min(
            weights[peer], 1 - (1 - min(1.0, self.min_edge_weight[previous])) * normalizer
        )
        self.version_timestamps[version] = self.meeting_count
        self.store_version(node, node, version)

    def store_version(self, node: int, owner: int, version: int) -> None:
        """Set the version of `owner`'s vector that `node` knows, and free the previous if unreferenced."""
        previous_version = self.known_versions[node, owner]
        self.known_versions[node, owner] = version
        self.reference_counts[version] += 1
        self.reference_counts[previous_version] -= 1
        self.free_versions[self.free_version_count] = previous_version
        self.free_version_count += self.reference_counts[previous_version] == 0

    def compute_path_cost(self, node: int, origin: int, destination: int) -> float:
        """Return the lowest path cost from `origin` to `destination` in the graph known to `node`.

        Dijkstra's search is resumed between calls, and runs only until `destination` is settled.
        """
        search_index = int(origin != node)
        if self.search_origin[node, search_index] != origin:
            (
                self.search_origin[node, search_index],
                self.next_open_node[node, search_index],
                self.settled_distance[node, search_index],
            ) = (
                origin,
                origin,
                0.0,
            )
            self.distance[node, search_index, :], self.closed_penalty[node, search_index, :] = math.inf, 0.0
            self.distance[node, search_index, origin] = 0.0
        while self.distance[node, search_index, destination] > self.settled_distance[node, search_index]:
            self.expand_next_node(node, search_index)
        return float(self.distance[node, search_index, destination])

    def expand_next_node(self, node: int, search_index: int) -> None:
        """Relax the edges of the next open node, and select its successor.

        Nodes are expanded in order of the lower bound on any path through them, which ends a search early.
        """
        distance, closed, current = (
            self.distance[node, search_index],
            self.closed_penalty[node, search_index],
            self.next_open_node[node, search_index],
        )
        weights, current_distance = self.edge_weights[self.known_versions[node, current]], distance[current]
        closed[current] = math.inf
        for other in range(self.nodes):
            distance[other] = min(distance[other], current_distance + weights[other])
        min_bound = math.inf
        for other in range(self.nodes):
            lower_bound = (
                distance[other] + closed[other] + self.min_edge_weight[self.known_versions[node, other]]
            )
            if lower_bound < min_bound:
                min_bound, current = lower_bound, other
        self.next_open_node[node, search_index], self.settled_distance[node, search_index] = (
            current,
            min_bound,
        )
