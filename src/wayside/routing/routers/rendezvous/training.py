"""Training on the warm-up: first the delivery probability model, then the gain of one more copy."""

import warnings
from collections.abc import Iterator

import numpy as np

from wayside.core.arrays import Array, FloatArray
from wayside.core.randomness import create_rng
from wayside.routing.history import History
from wayside.routing.routers.rendezvous.counterfactuals import compute_counterfactual_arrivals
from wayside.routing.routers.rendezvous.decision_recorder import DecisionRecorder
from wayside.routing.routers.rendezvous.delivery_probability import HORIZON_FRACTIONS, fit_delivery_model
from wayside.routing.routers.rendezvous.utility_model import FEATURE_COUNT, HIDDEN_SIZE
from wayside.routing.workload import MessageWorkload

_SAMPLE_COUNT = 300_000
_DECISION_COUNT = 200_000
_ITERATION_COUNT = 2
_MAX_MESSAGES = 6000
_REPLAY_COUNT = 8
_RELAY_PROBABILITY = 0.25
_CELLS_PER_DIAGONAL = 20
_EPOCHS, _L2_PENALTY = 4, 5.0


def train_model(history: History) -> dict[str, Array]:
    """Train both models on `history`, and return the arrays for `ReplicationUtilityModel.set_model`."""
    rng = create_rng(history.seed, "rendezvous")
    positions = np.column_stack([history.situations["x"].ravel(), history.situations["y"].ravel()])
    extent = float(np.hypot(*np.ptp(np.quantile(positions, [0.05, 0.95], axis=0), axis=0)))
    horizon = min(history.ttl, history.duration / 3)
    model = {"horizon": np.array(horizon), "cell_size": np.array(max(extent / _CELLS_PER_DIAGONAL, 100.0))}
    delivery_weights = _train_delivery_weights(history, model, rng)
    model["weights"] = delivery_weights
    # A message is evaluated about twice at each contact of each of its few carriers.
    lifetime_fraction = min(history.ttl, history.duration) / history.duration
    decisions_per_message = max(
        1.0, 10 * len(history.contacts) * lifetime_fraction / len(history.topology.node_address)
    )
    message_count = int(np.clip(_DECISION_COUNT / decisions_per_message, 2000, _MAX_MESSAGES))
    features, gains = [], []
    for _ in range(_ITERATION_COUNT):
        messages = _sample_messages(history, message_count, rng)
        recorder = DecisionRecorder(
            model,
            history.duration,
            messages.destination,
            message_count,
            3 * _DECISION_COUNT,
            min(1.0, _DECISION_COUNT / decisions_per_message / message_count),
        )
        history.rehearse(recorder, messages)
        features.append(recorder.recorded_features[: recorder.recorded_count])
        gains.append(_compute_gains(history, recorder, messages, horizon, rng))
        model |= _fit_utility_model(np.concatenate(features), np.concatenate(gains), history.seed)
    return model | {"weights": delivery_weights.mean(axis=0, keepdims=True)}


def _train_delivery_weights(history: History, model: dict[str, Array], rng: np.random.Generator) -> Array:
    """Return one weight table per half of the warm-up, shape (2, hash buckets, spans)."""
    destinations, sampling_rate = (
        history.messages.destination,
        min(_SAMPLE_COUNT / len(history.contacts), 60.0),
    )
    recorder = DecisionRecorder(
        model, history.duration, destinations, 0, _SAMPLE_COUNT + _SAMPLE_COUNT // 10, sampling_rate
    )
    history.rehearse(recorder, _sample_messages(history, 0, rng))
    times, feature_indices = (
        recorder.queries["time"][: recorder.recorded_count],
        recorder.recorded_feature_indices[: recorder.recorded_count],
    )
    deadlines = times[:, None] + HORIZON_FRACTIONS * model["horizon"]
    arrived = (
        sum(arrival[:, None] <= deadlines for arrival, _ in _iterate_replays(history, recorder, rng))
        / _REPLAY_COUNT
    )
    arrived = np.where(deadlines <= history.duration, arrived, np.nan)
    is_first_half = times < history.duration / 2
    return np.stack(
        [
            fit_delivery_model(feature_indices[half], arrived[half], rng)
            for half in (is_first_half, ~is_first_half)
        ]
    )


def _sample_messages(history: History, message_count: int, rng: np.random.Generator) -> MessageWorkload:
    """Return synthetic messages, with endpoints drawn from warm-up messages created at a similar time."""
    warmup_messages = history.messages
    created = np.sort(rng.uniform(0, history.duration, message_count))
    nearby_indices = np.searchsorted(warmup_messages.created, created)[:, None] + rng.integers(
        -15, 15, (message_count, 2)
    )
    first, second = nearby_indices.clip(0, len(warmup_messages) - 1).T
    second = np.where(warmup_messages.source[first] == warmup_messages.destination[second], first, second)
    return MessageWorkload(
        created, warmup_messages.source[first], warmup_messages.destination[second], np.ones(message_count)
    )


def _iterate_replays(
    history: History, recorder: DecisionRecorder, rng: np.random.Generator
) -> Iterator[tuple[FloatArray, FloatArray]]:
    queries = recorder.queries[: recorder.recorded_count]
    for _ in range(_REPLAY_COUNT):
        relay_mask = rng.random((len(history.contacts), 2)) < _RELAY_PROBABILITY
        yield compute_counterfactual_arrivals(
            history.topology.link_schedule.link_events,
            relay_mask,
            history.topology.node_address,
            history.topology.can_relay,
            queries,
            recorder.carrier_lists,
        )


def _compute_gains(
    history: History,
    recorder: DecisionRecorder,
    messages: MessageWorkload,
    horizon: float,
    rng: np.random.Generator,
) -> FloatArray:
    """Return, per recorded decision, the fraction of replays in which only that copy arrives in time."""
    queries = recorder.queries[: recorder.recorded_count]
    times, message = queries["time"], queries["message"]
    deadline = np.minimum(messages.created[message] + history.ttl, times + horizon)
    sole_delivery_counts = sum(
        (peer_arrival <= deadline) & (carrier_arrival > deadline)
        for peer_arrival, carrier_arrival in _iterate_replays(history, recorder, rng)
    )
    return np.asarray(sole_delivery_counts / _REPLAY_COUNT * (recorder.delivered_at[message] > times))


def _fit_utility_model(features: Array, gains: FloatArray, seed: int) -> dict[str, Array]:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPRegressor

    if not len(features):  # No decision was recorded. Zero weights predict a gain of 1.
        return {
            "first_layer": np.zeros((FEATURE_COUNT + 1, HIDDEN_SIZE), np.float32),
            "last_layer": np.zeros(HIDDEN_SIZE + 1, np.float32),
        }
    mean, scale = features.mean(axis=0), features.std(axis=0) + 1e-2
    # The Poisson loss is sensitive to ratios between small gains, which determine nearly every decision.
    network = MLPRegressor(
        loss="poisson",
        hidden_layer_sizes=HIDDEN_SIZE,
        batch_size=min(1024, len(features)),
        learning_rate_init=3e-3,
        alpha=_L2_PENALTY,
        max_iter=_EPOCHS,
        random_state=seed,
    )
    mean_gain = max(float(gains.mean()), 1e-6)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit((features - mean) / scale, (gains / mean_gain).astype(np.float32))
    (first_weights, last_weights), (first_bias, last_bias) = network.coefs_, network.intercepts_
    return {
        "first_layer": np.vstack(
            [first_weights / scale[:, None], first_bias - (mean / scale) @ first_weights]
        ).astype(np.float32),
        "last_layer": np.append(last_weights, last_bias + np.log(mean_gain)).astype(np.float32),
    }
