"""MaxProp (Burgess, Gallagher, Jensen and Levine), with The ONE's constants."""

import math

import numpy as np

from wayside.core.jit.bitsets import compute_word_count, has_bit, set_bit
from wayside.routing.routers.meeting_costs import MeetingCostRouter

_RECENT_CONTACTS = 10
# A priority is packed into one float: 48 bits of cost above 5 bits of hops.
_MAX_FIELD_VALUE = 31
_COST_SCALE = 2.0**43


class MaxProp(MeetingCostRouter):
    """Send copies with few hops first and the rest by lowest path cost; acknowledge deliveries.

    Copies below an adaptive hop limit are ordered by hop count, and the others by the path cost of
    `MeetingCostRouter`. Eviction uses the reverse order (Burgess, Gallagher, Jensen and Levine).
    """

    acknowledge: bool | None = True

    def setup(self) -> None:
        """Allocate the per-copy node bitsets and the hop limit state."""
        super().setup()
        self.visited_nodes = self.per_copy(np.int64, (compute_word_count(self.nodes),))
        self.sent_to = self.per_copy(np.int64, (compute_word_count(self.nodes),))
        self.recent_contact_bytes = self.table((self.nodes, _RECENT_CONTACTS))
        self.ended_contact_counts, self.hop_limit = self.table((2, self.nodes), np.int64)
        self.hop_limit_version = self.per_node(np.int64, fill=-1)

    def on_part(self, node: int, peer: int, moved: int) -> None:
        """Record the contact's transferred bytes, and invalidate both nodes' hop limits."""
        for endpoint in (node, peer):
            self.recent_contact_bytes[endpoint, self.ended_contact_counts[endpoint] % _RECENT_CONTACTS] = (
                moved
            )
            self.ended_contact_counts[endpoint] += 1
            self.hop_limit_version[endpoint] = -1

    def should_send(self, node: int, peer: int, message: int) -> bool:
        """Return whether this copy has neither visited `peer` nor been sent to it by `node`."""
        return not (
            has_bit(self.visited_nodes[node], message, peer) or has_bit(self.sent_to[node], message, peer)
        )

    def on_transfer(self, node: int, peer: int, message: int) -> None:
        """Add `node` to the new copy's visited nodes, and record the transfer to `peer`."""
        for word in range(self.visited_nodes.shape[2]):
            self.visited_nodes[peer, message, word] = self.visited_nodes[node, message, word]
        set_bit(self.visited_nodes[peer], message, node)
        set_bit(self.sent_to[node], message, peer)

    def send_priority(self, node: int, peer: int, message: int) -> float:
        """Return 1 / (1 + hops) below the hop limit; otherwise the negated packed path cost and hops."""
        if self.hop_limit_version[node] != self.buffer_changes[node]:
            self.hop_limit_version[node], self.hop_limit[node] = (
                self.buffer_changes[node],
                self.compute_hop_limit(node),
            )
        hops = int(self.hops[node, message])
        if hops < self.hop_limit[node]:
            return 1 / (1 + hops)
        cost = min(self.compute_path_cost(node, peer, self.destination[message]), float(_MAX_FIELD_VALUE))
        return -float(math.floor(cost * _COST_SCALE) * (_MAX_FIELD_VALUE + 1) + min(hops, _MAX_FIELD_VALUE))

    def keep_priority(self, node: int, message: int) -> float:
        """Return the send priority, with the path cost from `node` itself."""
        return self.send_priority(node, node, message)

    def compute_hop_limit(self, node: int) -> int:
        """Return the hop count below which copies have priority.

        It is the lowest limit whose copies total min(mean, buffer size - mean) bytes, or that covers all
        copies. The mean is of the bytes transferred in recent non-empty contacts.
        """
        total_bytes = nonempty_count = 0.0
        for moved in self.recent_contact_bytes[node]:
            total_bytes, nonempty_count = total_bytes + moved, nonempty_count + (moved > 0)
        mean_bytes = total_bytes / max(nonempty_count, 1.0)
        remaining_bytes, messages, limit = (
            min(mean_bytes, self.buffer_size[node] - mean_bytes),
            self.messages_at(node),
            0,
        )
        while remaining_bytes > 0:
            min_hops, size = math.inf, 0.0
            for message in messages:
                hops = float(self.hops[node, message])
                if limit <= hops <= min_hops:
                    min_hops, size = hops, self.size[message] + (size if hops == min_hops else 0.0)
            if min_hops == math.inf:
                break
            remaining_bytes, limit = remaining_bytes - size, int(min_hops) + 1
        return limit
