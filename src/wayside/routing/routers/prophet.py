"""Routing by delivery predictability (Lindgren, Doria and Schelén), with The ONE's constants."""

import math
from typing import Annotated

from pydantic import Field

from wayside.core.settings import Proportion, cast_default
from wayside.routing.interface import ENTRY_BYTES, Router
from wayside.units import Duration

DecayFactor = Annotated[float, Field(gt=0, le=1)]


class Prophet(Router):
    """Copy to a neighbour with a higher delivery predictability for the destination.

    PRoPHET (Lindgren, Doria and Schelén). When a meets b, P(a, b) += (1 - P(a, b)) * `encounter`, and P(a, c)
    += (1 - P(a, c)) * P(a, b) * P(b, c) * `beta` for every c. P decays by `gamma` per `time_unit`.
    """

    time_unit: Duration = cast_default("30 s")
    encounter: Proportion = 0.75
    beta: Proportion = 0.25
    gamma: DecayFactor = 0.98

    def setup(self) -> None:
        """Allocate the predictabilities, shape (nodes, nodes), and the decay state."""
        self.predictability = self.per_pair()
        self.decay_rate = math.log(self.gamma) / self.time_unit
        # A row is aged only when it changes. In between, one factor per node brings it up to date.
        self.row_aged_at, self.decay_computed_at, self.decay_factor = (
            self.per_node(),
            self.per_node(),
            self.per_node(fill=1),
        )

    def get_decay_factor(self, node: int) -> float:
        """Return the decay of the row of `node` since it was last aged, cached for the current time."""
        if self.decay_computed_at[node] != self.now:
            self.decay_computed_at[node] = self.now
            self.decay_factor[node] = math.exp(self.decay_rate * (self.now - self.row_aged_at[node]))
        return float(self.decay_factor[node])

    def get_predictability(self, node: int, message: int) -> float:
        """Return the current delivery predictability of `node` for the destination of `message`."""
        return float(self.predictability[node, self.destination[message]] * self.get_decay_factor(node))

    def on_meet(self, node: int, peer: int) -> None:
        """Age and exchange both nodes' rows, then update them."""
        for endpoint in (node, peer):
            decay_factor, row = self.get_decay_factor(endpoint), self.predictability[endpoint]
            entry_count = 0
            for other in range(self.nodes):
                row[other] *= decay_factor
                entry_count += row[other] > 0
            self.spend(entry_count * ENTRY_BYTES)
            self.row_aged_at[endpoint], self.decay_factor[endpoint] = self.now, 1.0
        for endpoint, other in ((node, peer), (peer, node)):
            self.update_predictability(endpoint, other)
            self.predictability[endpoint, endpoint] = 0.0

    def update_predictability(self, node: int, peer: int) -> None:
        """Apply the direct and transitive updates to the row of `node`."""
        node_row, peer_row = self.predictability[node], self.predictability[peer]
        node_row[peer] += (1 - node_row[peer]) * self.encounter
        transitive_weight = node_row[peer] * self.beta
        for other in range(self.nodes):
            node_row[other] += (1 - node_row[other]) * transitive_weight * peer_row[other]

    def should_send(self, node: int, peer: int, message: int) -> bool:
        """Return whether `peer` has a strictly higher predictability than `node`."""
        return self.get_predictability(peer, message) > self.get_predictability(node, message)

    def send_priority(self, node: int, peer: int, message: int) -> float:
        """Return the predictability of `peer`."""
        return self.get_predictability(peer, message)


class ProphetV2(Prophet):
    """PRoPHET with frequent contacts discounted, and transitivity taken as a maximum.

    `encounter` is scaled by min(1, time since the pair's last contact / `typical_interval`), and P(a, c) =
    max(P(a, c), P(a, b) * P(b, c) * `beta`).
    """

    encounter: Proportion = 0.5
    typical_interval: Duration = cast_default("30 min")
    beta: Proportion = 0.9
    gamma: DecayFactor = 0.999885791

    def setup(self) -> None:
        """Also allocate each pair's last contact time (s)."""
        super().setup()
        self.last_meeting_time = self.per_pair(fill=-math.inf)

    def update_predictability(self, node: int, peer: int) -> None:
        """Apply the interval-weighted direct update and the maximum transitive update."""
        node_row, peer_row = self.predictability[node], self.predictability[peer]
        interval_weight = min(1.0, (self.now - self.last_meeting_time[node, peer]) / self.typical_interval)
        self.last_meeting_time[node, peer] = self.now
        node_row[peer] += (1 - node_row[peer]) * self.encounter * interval_weight
        transitive_weight = node_row[peer] * self.beta
        for other in range(self.nodes):
            node_row[other] = max(node_row[other], transitive_weight * peer_row[other])

    def should_send(self, node: int, peer: int, message: int) -> bool:
        """Return whether the predictability of `peer` is at least that of `node`."""
        return self.get_predictability(peer, message) >= self.get_predictability(node, message)
