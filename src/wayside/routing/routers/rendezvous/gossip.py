"""The state that nodes exchange: the latest sighting of each node, and the carriers of each message."""

import math

import numpy as np

from wayside.core.jit.bitsets import clear_bit, compute_word_count, set_bit
from wayside.routing.history import LearningRouter

SIGHTING_DTYPE = np.dtype(
    [
        ("time", np.float64),
        *((name, np.float32) for name in ("x", "y", "east", "north", "speed", "sociability")),
        ("line", np.uint32),
        ("node", np.int32),
    ]
)
NEVER_SEEN_TIME = -1e9
_SOCIABILITY_TIME_CONSTANT = 3600.0
_MAX_STATIONARY_SPEED = 0.5
# A transmitted sighting holds a node, time, position, heading, speed, sociability and line.
_SIGHTING_BYTES, _TIMESTAMP_BYTES = 20, 4


class GossipRouter(LearningRouter):
    """A base router that exchanges sightings and carrier sets at each contact."""

    def setup(self) -> None:
        """Allocate the per-pair sightings and contact statistics, and the per-copy node bitsets."""
        self.sightings = self.per_pair(SIGHTING_DTYPE)
        self.sightings["time"], self.sightings["node"] = NEVER_SEEN_TIME, np.arange(self.nodes)
        self.meeting_counts, self.last_meeting_time = (
            self.per_pair(np.float32),
            self.per_pair(fill=NEVER_SEEN_TIME),
        )
        self.active_contact_counts = self.per_pair(np.int16)
        self.known_carriers = self.per_copy(np.int64, (compute_word_count(self.nodes),))
        self.rejected_peers = self.per_copy(np.int64, (compute_word_count(self.nodes),))

    def on_create(self, node: int, message: int) -> None:
        """Record the source as a carrier."""
        set_bit(self.known_carriers[node], message, node)

    def on_meet(self, node: int, peer: int) -> None:
        """Exchange sightings and carrier sets."""
        self.exchange_state(node, peer)

    def exchange_state(self, node: int, peer: int) -> None:
        """Update the pair's contact statistics, clear their rejections, and merge carriers and sightings."""
        # Contacts in quick succession are discounted, so that they count as about one meeting.
        meeting_weight = min(
            1.0, 6 * (self.now - self.last_meeting_time[node, peer]) / _SOCIABILITY_TIME_CONSTANT
        )
        for endpoint, other in ((node, peer), (peer, node)):
            self.meeting_counts[endpoint, other] += meeting_weight
            self.last_meeting_time[endpoint, other] = self.now
            self.active_contact_counts[endpoint, other] += 1
            self.update_own_sighting(endpoint, meeting_weight)
            for message in self.messages_at(endpoint):
                clear_bit(self.rejected_peers[endpoint], message, other)
                if self.holds(other, message):
                    self.share_carriers(endpoint, other, message)
        control_bytes = 0
        for other in range(self.nodes):
            node_time, peer_time = self.sightings[node, other]["time"], self.sightings[peer, other]["time"]
            control_bytes += _TIMESTAMP_BYTES * (
                max(node_time, peer_time) > NEVER_SEEN_TIME
            ) + _SIGHTING_BYTES * (node_time != peer_time)
            if node_time > peer_time:
                self.sightings[peer, other] = self.sightings[node, other]
            elif peer_time > node_time:
                self.sightings[node, other] = self.sightings[peer, other]
        self.spend(control_bytes)

    def update_own_sighting(self, node: int, meeting_weight: float) -> None:
        """Refresh the node's sighting of itself, and add `meeting_weight` to its decayed sociability."""
        sighting, node_state = self.sightings[node, node], self.situation[node]
        sighting["sociability"] = (
            sighting["sociability"] * math.exp((sighting["time"] - self.now) / _SOCIABILITY_TIME_CONSTANT)
            + meeting_weight
        )
        sighting["time"], sighting["x"], sighting["y"], sighting["line"] = (
            self.now,
            node_state["x"],
            node_state["y"],
            node_state["line"],
        )
        is_moving = node_state["speed"] > _MAX_STATIONARY_SPEED
        sighting["east"], sighting["north"] = (
            is_moving * math.sin(node_state["heading"]),
            is_moving * math.cos(node_state["heading"]),
        )
        sighting["speed"] = node_state["speed"]

    def on_part(self, node: int, peer: int, moved: int) -> None:
        """Decrement the pair's active contact counts."""
        self.active_contact_counts[node, peer] -= 1
        self.active_contact_counts[peer, node] -= 1

    def on_transfer(self, node: int, peer: int, message: int) -> None:
        """Record `peer` as a carrier."""
        self.record_copy(node, peer, message)

    def record_copy(self, node: int, peer: int, message: int) -> None:
        """Add `peer` to the carriers known to `node`, and share that set with `peer`."""
        set_bit(self.known_carriers[node], message, peer)
        self.share_carriers(node, peer, message)

    def share_carriers(self, node: int, peer: int, message: int) -> None:
        """Merge the carriers of `message` known to `node` into those known to `peer`."""
        for word in range(self.known_carriers.shape[2]):
            self.known_carriers[peer, message, word] |= self.known_carriers[node, message, word]
        self.spend((self.nodes + 7) // 8)
