"""A router that records its decisions in a warm-up replay, for labelling with counterfactual arrivals."""

import math

import numpy as np

from wayside.core.arrays import Array
from wayside.core.jit.bitsets import has_bit, set_bit
from wayside.routing.routers.rendezvous.counterfactuals import QUERY_DTYPE
from wayside.routing.routers.rendezvous.delivery_probability import HASHED_FEATURE_COUNT
from wayside.routing.routers.rendezvous.utility_model import FEATURE_COUNT, ReplicationUtilityModel

_MIN_COPY_COST, _MAX_COPY_COST = 0.002, 0.05
_RANDOM_GAIN_SCALE = 4.0


class DecisionRecorder(ReplicationUtilityModel):
    """Records up to `capacity` training samples.

    If `message_count` is 0, it samples about `sampling_rate` (carrier, destination) pairs per contact.
    Otherwise it records each replication decision with probability `sampling_rate`.
    """

    acknowledge: bool | None = True

    def __init__(
        self,
        model: dict[str, Array],
        warmup_end: float,
        destinations: Array,
        message_count: int,
        capacity: int,
        sampling_rate: float,
    ) -> None:
        super().__init__()
        self._model, self._message_count = model, message_count
        self.warmup_end, self.sample_destinations, self.sampling_rate = (
            warmup_end,
            destinations,
            sampling_rate,
        )
        self.queries, self.recorded_count = np.zeros(capacity, QUERY_DTYPE), 0
        self.recorded_feature_indices = np.zeros(
            (0 if message_count else capacity, HASHED_FEATURE_COUNT), np.uint32
        )
        self.recorded_features = np.zeros((capacity if message_count else 0, FEATURE_COUNT), np.float32)

    def setup(self) -> None:
        """Load the model so far, and allocate the per-message records."""
        super().setup()
        self.set_model(self._model)
        self.end_time, self.has_utility_model = self.warmup_end, "first_layer" in self._model
        self.message_index, self.created_count = self.per_message(np.int64), 0
        self.gain_threshold = self.per_message()
        self.carrier_lists = self.table((max(self._message_count, 1), self.nodes), np.int32)
        self.carrier_counts = np.zeros(self._message_count, np.int64)
        self.delivered_at = np.full(self._message_count, math.inf)

    def on_create(self, node: int, message: int) -> None:
        """Index the message, draw its log-uniform gain threshold, and record its source as a carrier."""
        set_bit(self.known_carriers[node], message, node)
        self.message_index[message] = self.created_count
        self.created_count += 1
        self.gain_threshold[message] = _MIN_COPY_COST * (_MAX_COPY_COST / _MIN_COPY_COST) ** self.random()
        self.record_carrier(node, message)

    def record_carrier(self, node: int, message: int) -> None:
        """Append `node` to the carrier list of `message`, unless the list is full."""
        message_index = self.message_index[message]
        if self.carrier_counts[message_index] < self.nodes:
            self.carrier_lists[message_index, self.carrier_counts[message_index]] = node
            self.carrier_counts[message_index] += 1

    def on_meet(self, node: int, peer: int) -> None:
        """Exchange state and, if there are no messages, sample (carrier, destination) queries."""
        self.exchange_state(node, peer)
        # Each half of the warm-up uses the delivery weights trained on the other half.
        self.active_table_index = int(self.now < self.warmup_end / 2 and len(self.weights) > 1)
        for _ in range(int(self.sampling_rate + self.random()) if len(self.recorded_feature_indices) else 0):
            carrier = node if self.random() < 0.5 else peer
            destination = self.sample_destinations[int(self.random() * len(self.sample_destinations))]
            if destination != node and destination != peer and self.recorded_count < len(self.queries):
                self.compute_feature_indices(carrier, carrier, destination)
                self.recorded_feature_indices[self.recorded_count] = self.feature_indices
                self.record_query(carrier, destination, 0, 0)

    def record_query(self, peer: int, destination: int, message_index: int, carrier_count: int) -> None:
        """Append a query at the current time, about `peer` and the first `carrier_count` carriers."""
        query = self.queries[self.recorded_count]
        query["time"], query["peer"], query["goal"] = self.now, peer, destination
        query["message"], query["carriers"] = message_index, carrier_count
        self.recorded_count += 1

    def should_send(self, node: int, peer: int, message: int) -> bool:
        """Sample the decision, and return whether the gain exceeds the message's threshold.

        The gain is random until a utility model has been trained.
        """
        if has_bit(self.rejected_peers[node], message, peer):
            return False
        message_index = self.message_index[message]
        self.compute_features(node, peer, message)
        if self.recorded_count < len(self.queries) and self.random() < self.sampling_rate:
            self.recorded_features[self.recorded_count] = self.features
            self.record_query(
                peer, self.destination[message], message_index, self.carrier_counts[message_index]
            )
        gain = (
            self.predict_gain()
            if self.has_utility_model
            else _RANDOM_GAIN_SCALE * _MIN_COPY_COST / self.random() / self.carrier_counts[message_index]
        )
        if gain <= self.gain_threshold[message]:
            set_bit(self.rejected_peers[node], message, peer)
        return bool(gain > self.gain_threshold[message])

    def on_transfer(self, node: int, peer: int, message: int) -> None:
        """Record the first delivery time, or `peer` as a new carrier."""
        self.record_copy(node, peer, message)
        if peer == self.destination[message]:
            self.delivered_at[self.message_index[message]] = min(
                self.now, self.delivered_at[self.message_index[message]]
            )
        else:
            self.record_carrier(peer, message)
