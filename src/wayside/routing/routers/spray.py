"""Routers that limit the copies of a message with tickets (Spyropoulos, Psounis and Raghavendra)."""

import numpy as np

from wayside.core.settings import cast_default
from wayside.routing.interface import ENTRY_BYTES, Router
from wayside.routing.settings import CopyCount
from wayside.units import Elapsed


class SprayAndWait(Router):
    """Distribute a fixed number of copies, each of which is then delivered only directly.

    A message starts with `copies` tickets. A node with more than one passes half of them, rounded down, to a
    relay if `binary`, and otherwise one (Spyropoulos, Psounis and Raghavendra).
    """

    copies: CopyCount = 6
    binary: bool = True

    def setup(self) -> None:
        """Allocate the ticket counts."""
        # Signed, with headroom for a subclass's arithmetic; int32 would add 3 bytes per node and message.
        self.tickets = self.per_copy(np.min_scalar_type(-16 * self.copies))

    def on_create(self, node: int, message: int) -> None:
        """Assign all `copies` tickets to the source."""
        self.tickets[node, message] = self.copies

    def should_send(self, node: int, peer: int, message: int) -> bool:
        """Return whether `node` has more than one ticket."""
        return bool(self.tickets[node, message] > 1)

    def on_transfer(self, node: int, peer: int, message: int) -> None:
        """Split the tickets between `node` and `peer`."""
        self.transfer_tickets(node, peer, message, self.count_tickets_to_transfer(node, message))

    def count_tickets_to_transfer(self, node: int, message: int) -> int:
        """Return half of the node's tickets, rounded down, if `binary`; otherwise at most 1."""
        tickets = int(self.tickets[node, message])
        return tickets // 2 if self.binary else min(tickets, 1)

    def transfer_tickets(self, node: int, peer: int, message: int, tickets: int) -> None:
        """Subtract `tickets` from the count of `node`, and set the count of `peer` to it."""
        self.tickets[node, message] -= tickets
        self.tickets[peer, message] = tickets


class SprayAndFocus(SprayAndWait):
    """Spray as Spray and Wait does, then forward single tickets to nodes that saw the destination later.

    A last ticket is forwarded if the peer's last-seen time is more than `threshold` later (Spyropoulos,
    Psounis and Raghavendra). A node adopts a neighbour's last-seen times minus `second_hand`. The paper
    derives that penalty from distance and a mobility model, which a contact trace does not have.
    """

    threshold: Elapsed = cast_default("1 min")
    second_hand: Elapsed = cast_default("10 min")

    def setup(self) -> None:
        """Allocate the last-seen times (s), shape (nodes, nodes)."""
        super().setup()
        self.last_seen_time = self.per_pair(fill=-np.inf)

    def on_meet(self, node: int, peer: int) -> None:
        """Merge the two nodes' last-seen times, with the `second_hand` penalty."""
        node_times, peer_times = self.last_seen_time[node], self.last_seen_time[peer]
        entry_count = 0
        for other in range(self.nodes):
            entry_count += int(node_times[other] > -np.inf) + int(peer_times[other] > -np.inf)
            transitive_time = max(node_times[other], peer_times[other]) - self.second_hand
            node_times[other], peer_times[other] = (
                max(node_times[other], transitive_time),
                max(peer_times[other], transitive_time),
            )
        node_times[peer] = peer_times[node] = self.now
        self.spend(entry_count * ENTRY_BYTES)

    def on_part(self, node: int, peer: int, moved: int) -> None:
        """Set the pair's last-seen times to the end of the contact."""
        self.last_seen_time[node, peer] = self.last_seen_time[peer, node] = self.now

    def should_send(self, node: int, peer: int, message: int) -> bool:
        """Return whether `node` has spare tickets, or `peer` saw the destination over `threshold` later."""
        destination = self.destination[message]
        is_more_recent = (
            self.last_seen_time[peer, destination] > self.last_seen_time[node, destination] + self.threshold
        )
        return bool(self.tickets[node, message] > 1 or is_more_recent)

    def on_transfer(self, node: int, peer: int, message: int) -> None:
        """Transfer at least one ticket to `peer`."""
        self.transfer_tickets(node, peer, message, max(1, self.count_tickets_to_transfer(node, message)))

    def keeps_copy(self, node: int, peer: int, message: int) -> bool:
        """Return whether `node` has a ticket left."""
        return bool(self.tickets[node, message] > 0)
