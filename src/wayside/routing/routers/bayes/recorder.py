"""Tracking of each node's attributes and reward, and recording of them as training data."""

import math

import numpy as np

from wayside.core.arrays import FloatArray
from wayside.core.jit.bitsets import clear_bit, count_set_bits, find_first_set_bit, set_bit
from wayside.routing.history import History, LearningRouter
from wayside.routing.routers.bayes import attributes as at

_REWARD_DECAY = 0.25
_MEETING_REWARD, _REWARD_GAP_BONUS, _SIGMOID_SLOPE = 50.0, 100.0, 0.01
_HOP_REWARD, _DELAY_REWARD = 600.0, 100.0
_RECEIPT_BYTES = 8


class AttributeTracker(LearningRouter):
    """Epidemic routing that keeps each node's latest attribute reading and exchanges delivery receipts."""

    def setup(self) -> None:
        """Allocate the readings, rewards and delivery records."""
        self.latest_readings = self.table((self.nodes, at.READING_LENGTH))
        (
            self.first_meeting_time,
            self.meeting_counts,
            self.last_odometer,
            self.delay_sums,
            self.receipt_counts,
        ) = self.table((5, self.nodes))
        self.reward, self.last_reward_slot = self.table((2, self.nodes))
        self.first_sender = self.per_copy(np.int32)
        """1 + the node from which each copy was first received, or 0. A source is its own sender."""
        self.first_received_at, self.delivered_at = self.per_copy(), self.per_message()
        self.known_deliveries, self.on_delivery_path = (
            self.create_message_bitsets(),
            self.create_message_bitsets(),
        )
        self.reward_slot_duration, self.message_lifetime = 1.0, 1.0
        self.recorded_count, self.recorded_readings = 0, np.zeros((0, at.READING_LENGTH))

    def on_create(self, node: int, message: int) -> None:
        """Clear the slot's delivery bits, and record `node` as the source."""
        for other in range(self.nodes):
            clear_bit(self.known_deliveries, other, message)
            clear_bit(self.on_delivery_path, other, message)
        self.first_sender[node, message], self.first_received_at[node, message] = node + 1, self.now

    def on_meet(self, node: int, peer: int) -> None:
        """Update both nodes' rewards, receipts and readings."""
        self.process_encounter(node, peer)

    def process_encounter(self, node: int, peer: int) -> None:
        """Reward both nodes, the one with the lower reward more, then merge receipts and take readings."""
        self.add_reward(node, 0.0)
        self.add_reward(peer, 0.0)
        peer_lead = self.reward[peer] - self.reward[node]
        for endpoint, other, reward_gap in ((node, peer, peer_lead), (peer, node, -peer_lead)):
            self.add_reward(
                endpoint,
                _MEETING_REWARD + _REWARD_GAP_BONUS * (1 + math.tanh(_SIGMOID_SLOPE * reward_gap / 2)) / 2,
            )
            self.merge_receipts(endpoint, other)
            self.update_reading(endpoint)

    def add_reward(self, node: int, amount: float) -> None:
        """Decay the reward of `node` for each elapsed time slot, then add `amount`."""
        slot = self.now // self.reward_slot_duration
        self.reward[node] = (
            self.reward[node] * (1 - _REWARD_DECAY) ** (slot - self.last_reward_slot[node]) + amount
        )
        self.last_reward_slot[node] = slot

    def merge_receipts(self, node: int, peer: int) -> None:
        """Copy the receipts of `peer` to `node`, and add the delays of those on whose path `node` was."""
        for word in range(self.known_deliveries.shape[1]):
            new_receipts = self.known_deliveries[peer, word] & ~self.known_deliveries[node, word]
            self.known_deliveries[node, word] |= new_receipts
            self.spend(_RECEIPT_BYTES * count_set_bits(new_receipts))
            new_receipts &= self.on_delivery_path[node, word]
            while new_receipts:
                message = 64 * word + find_first_set_bit(new_receipts)
                new_receipts &= new_receipts - 1
                self.delay_sums[node] += self.delivered_at[message] - self.first_received_at[node, message]
                self.receipt_counts[node] += 1

    def update_reading(self, node: int) -> None:
        """Update `latest_readings[node]`, and append it to `recorded_readings` if capacity remains."""
        reading, node_state = self.latest_readings[node], self.situation[node]
        if not self.meeting_counts[node]:
            self.first_meeting_time[node], self.last_odometer[node] = self.now, node_state["driven"]
        reading[at.AREA], reading[at.AREA_Y], reading[at.TIME_OF_DAY] = (
            node_state["x"],
            node_state["y"],
            node_state["time_of_day"],
        )
        reading[at.HEADING], reading[at.SPEED], reading[at.ROUTE] = (
            node_state["heading"],
            node_state["speed"],
            node_state["line"],
        )
        reading[at.CONTACT_GAP] = (self.now - self.first_meeting_time[node]) / max(
            self.meeting_counts[node], 1
        )
        reading[at.FREE_BUFFER] = 1 - self.buffer_used[node] / self.buffer_size[node]
        reading[at.DELAY] = self.delay_sums[node] / max(self.receipt_counts[node], 1)
        reading[at.DISTANCE], reading[at.LEVEL] = (
            node_state["driven"] - self.last_odometer[node],
            self.reward[node],
        )
        self.last_odometer[node] = node_state["driven"]
        self.meeting_counts[node] += 1
        if self.recorded_count < len(self.recorded_readings):
            for column in range(at.READING_LENGTH):
                self.recorded_readings[self.recorded_count, column] = reading[column]
            self.recorded_count += 1

    def on_transfer(self, node: int, peer: int, message: int) -> None:
        """Record the first reception at `peer`, and reward the path if it is the destination."""
        if not self.first_sender[peer, message]:
            self.first_sender[peer, message], self.first_received_at[peer, message] = node + 1, self.now
            if peer == self.destination[message]:
                self.acknowledge_path(node, peer, message)

    def acknowledge_path(self, node: int, destination: int, message: int) -> None:
        """Reward each node on the delivery path, and create the receipt at `destination` and `node`.

        The reward is only a training label, so it reaches the relays instantly, unlike the receipt.
        """
        self.delivered_at[message], relay, next_hop, hops = self.now, node, destination, 1
        while relay != next_hop:
            delay = self.now - self.first_received_at[relay, message]
            self.add_reward(relay, _HOP_REWARD / hops + _DELAY_REWARD * (1 - delay / self.message_lifetime))
            set_bit(self.on_delivery_path, relay, message)
            relay, next_hop, hops = self.first_sender[relay, message] - 1, relay, hops + 1
        set_bit(self.known_deliveries, destination, message)
        self.merge_receipts(node, destination)


class ReadingRecorder(AttributeTracker):
    """An `AttributeTracker` that records both readings of up to `encounter_count` encounters."""

    def __init__(self, encounter_count: int, slot_duration: float, lifetime: float) -> None:
        super().__init__()
        self._parameters = encounter_count, slot_duration, lifetime

    def setup(self) -> None:
        """Also allocate `recorded_readings`, and set the reward's time scales."""
        super().setup()
        encounter_count, self.reward_slot_duration, self.message_lifetime = self._parameters
        self.recorded_readings = self.table((2 * encounter_count, at.READING_LENGTH))


def collect_readings(history: History, slot_duration: float) -> FloatArray:
    """Return two readings per encounter of an Epidemic warm-up run, shape (readings, READING_LENGTH)."""
    recorder = ReadingRecorder(len(history.contacts), slot_duration, min(history.ttl, history.duration))
    history.rehearse(recorder)
    return recorder.recorded_readings[: recorder.recorded_count]
