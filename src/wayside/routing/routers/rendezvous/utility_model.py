"""The features of a replication decision, and the neural network that predicts its gain."""

import math
from collections.abc import Mapping

import numpy as np

from wayside.core.arrays import Array
from wayside.core.jit.bitsets import find_first_set_bit
from wayside.routing.routers.rendezvous.delivery_probability import (
    HASH_BITS,
    HASHED_FEATURE_COUNT,
    HORIZON_FRACTIONS,
    approximate_log2p1,
    compute_approach_cosine,
    compute_distance,
    hash_features,
    interpolate_log_odds,
    sum_log_odds,
)
from wayside.routing.routers.rendezvous.gossip import GossipRouter

_NODE_FEATURE_COUNT, _CARRIER_FEATURE_COUNT, _MESSAGE_FEATURE_COUNT = len(HORIZON_FRACTIONS) + 8, 7, 9
FEATURE_COUNT, HIDDEN_SIZE = 2 * _NODE_FEATURE_COUNT + _CARRIER_FEATURE_COUNT + _MESSAGE_FEATURE_COUNT, 32
_MAX_AGE = 1e5


class ReplicationUtilityModel(GossipRouter):
    """A base router that predicts the gain in delivery probability from one more copy."""

    def setup(self) -> None:
        """Allocate zeroed model parameters and the feature buffers."""
        super().setup()
        self.horizon, self.cell_size, self.end_time = 1.0, 1.0, math.inf
        self.weights, self.active_table_index = (
            np.zeros((1, 1 << HASH_BITS, len(HORIZON_FRACTIONS)), np.float32),
            0,
        )
        self.first_layer, self.last_layer = (
            np.zeros((FEATURE_COUNT + 1, HIDDEN_SIZE), np.float32),
            np.zeros(HIDDEN_SIZE + 1, np.float32),
        )
        self.feature_indices, self.span_log_odds = (
            np.zeros(HASHED_FEATURE_COUNT, np.uint32),
            np.zeros(len(HORIZON_FRACTIONS)),
        )
        self.features, self.hidden_activations = (
            np.zeros(FEATURE_COUNT, np.float32),
            np.zeros(HIDDEN_SIZE, np.float32),
        )

    def set_model(self, model: Mapping[str, Array]) -> None:
        """Set an attribute for each entry of `model`, converting 0-dimensional arrays to floats."""
        vars(self).update({name: array if array.ndim else float(array) for name, array in model.items()})

    def predict_gain(self) -> float:
        """Return the predicted gain in delivery probability, at most 1, for the current `features`."""
        hidden, total = self.hidden_activations, self.last_layer[HIDDEN_SIZE]
        for unit in range(HIDDEN_SIZE):
            hidden[unit] = self.first_layer[FEATURE_COUNT, unit]
        for feature in range(FEATURE_COUNT):
            value = self.features[feature]
            for unit in range(HIDDEN_SIZE):
                hidden[unit] += value * self.first_layer[feature, unit]
        for unit in range(HIDDEN_SIZE):
            total += max(hidden[unit], 0) * self.last_layer[unit]
        return math.exp(min(total, 0.0))

    def compute_remaining_time(self, message: int) -> float:
        """Return the time (s) until `message` expires or `end_time` is reached, at most `horizon`."""
        return float(min(min(self.expires[message], self.end_time) - self.now, self.horizon))

    def compute_feature_indices(self, node: int, carrier: int, destination: int) -> None:
        """Fill `feature_indices` from the sightings that `node` has of `carrier` and `destination`."""
        hour = int(self.situation[node]["time_of_day"] / 3600)
        hash_features(
            self.sightings[node, carrier],
            self.sightings[node, destination],
            hour,
            self.cell_size,
            self.feature_indices,
        )

    def predict_log_odds(self, node: int, carrier: int, message: int) -> float:
        """Return the log-odds that `carrier` delivers `message` in time, from the sightings of `node`.

        Overwrites `feature_indices` and `span_log_odds`.
        """
        self.compute_feature_indices(node, carrier, self.destination[message])
        sum_log_odds(self.weights[self.active_table_index], self.feature_indices, self.span_log_odds)
        return interpolate_log_odds(self.span_log_odds, self.compute_remaining_time(message) / self.horizon)

    def compute_features(self, node: int, peer: int, message: int) -> None:
        """Fill `features` for copying `message` from `node` to `peer`."""
        self.compute_node_features(node, node, message, 0)
        self.compute_node_features(node, peer, message, _NODE_FEATURE_COUNT)
        self.compute_carrier_features(node, peer, message)
        node_sighting, peer_sighting, destination_sighting = (
            self.sightings[node, node],
            self.sightings[node, peer],
            self.sightings[node, self.destination[message]],
        )
        features = self.features[FEATURE_COUNT - _MESSAGE_FEATURE_COUNT :]
        features[0] = approximate_log2p1(100 * self.compute_remaining_time(message) / self.horizon)
        features[1] = min((self.now - self.created[message]) / self.horizon, 1.0)
        features[2] = approximate_log2p1(min(self.now - destination_sighting["time"], _MAX_AGE) / 60)
        features[3] = approximate_log2p1(
            compute_distance(peer_sighting, destination_sighting) / self.cell_size
        )
        features[4] = approximate_log2p1(destination_sighting["sociability"])
        features[5] = node_sighting["line"] == peer_sighting["line"]
        features[6] = (
            node_sighting["east"] * peer_sighting["east"] + node_sighting["north"] * peer_sighting["north"]
        )
        features[7] = self.compute_meeting_frequency(peer, node)
        features[8] = self.is_site[peer]

    def compute_node_features(self, node: int, carrier: int, message: int, offset: int) -> None:
        """Write the features of `carrier`, as known to `node`, to `features` from `offset`."""
        destination = self.destination[message]
        sighting, destination_sighting, features = (
            self.sightings[node, carrier],
            self.sightings[node, destination],
            self.features[offset:],
        )
        features[0] = self.predict_log_odds(node, carrier, message)
        features[1] = sighting["line"] == destination_sighting["line"]
        features[2] = self.compute_meeting_frequency(carrier, destination)
        features[3] = approximate_log2p1(
            min(self.now - self.last_meeting_time[carrier, destination], _MAX_AGE) / 60
        )
        features[4] = approximate_log2p1(sighting["sociability"])
        features[5] = approximate_log2p1(sighting["speed"])
        features[6] = compute_approach_cosine(sighting, destination_sighting)
        features[7] = self.active_contact_counts[carrier, destination] > 0
        for span in range(len(HORIZON_FRACTIONS)):
            features[8 + span] = self.span_log_odds[span]

    def compute_meeting_frequency(self, node: int, other: int) -> float:
        """Return the pair's log-scaled meeting count, normalized by the elapsed time."""
        return approximate_log2p1(
            4 * self.meeting_counts[node, other] * self.horizon / (self.now + self.horizon)
        )

    def compute_carrier_features(self, node: int, peer: int, message: int) -> None:
        """Write aggregates over the other carriers of `message` known to `node` to `features`."""
        peer_sighting, destination_sighting = (
            self.sightings[node, peer],
            self.sightings[node, self.destination[message]],
        )
        count = peer_line_count = destination_line_count = hazard = meeting_frequency = proximity = 0.0
        max_log_odds = -10.0
        for word in range(self.known_carriers.shape[2]):
            bits = self.known_carriers[node, message, word]
            while bits:
                carrier = 64 * word + find_first_set_bit(bits)
                bits &= bits - 1
                if carrier != node:
                    sighting, log_odds = (
                        self.sightings[node, carrier],
                        self.predict_log_odds(node, carrier, message),
                    )
                    count, max_log_odds, hazard = (
                        count + 1,
                        max(max_log_odds, log_odds),
                        hazard + approximate_log2p1(math.exp(log_odds)),
                    )
                    peer_line_count += sighting["line"] == peer_sighting["line"]
                    destination_line_count += sighting["line"] == destination_sighting["line"]
                    meeting_frequency += self.compute_meeting_frequency(peer, carrier)
                    proximity += 1 / (
                        1
                        + compute_distance(sighting, peer_sighting) / self.cell_size
                        + (self.now - sighting["time"]) / 600
                    )
        features = self.features[2 * _NODE_FEATURE_COUNT :]
        for index, total in enumerate(
            (count, peer_line_count, destination_line_count, hazard, meeting_frequency, proximity)
        ):
            features[index] = approximate_log2p1(total)
        features[6] = max_log_odds
