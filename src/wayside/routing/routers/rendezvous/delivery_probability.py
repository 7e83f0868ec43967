"""A carrier's probability of delivering to a destination within each of a few time spans.

The model is a logistic regression on feature crosses, such as the two nodes' lines, or the carrier's line,
cell and heading with the destination's line. Crosses are hashed, so any fleet and map fit one table.
"""

import math
from typing import Any

import numpy as np

from wayside.core.arrays import Array, FloatArray, IntArray
from wayside.core.jit.kernels import jit_inline, jit_kernel
from wayside.core.randomness import create_rng

HORIZON_FRACTIONS = np.array([0.125, 0.25, 0.5, 1.0])
"""The time spans, as fractions of the horizon."""
HASH_BITS = 18
_COARSE_CELL_FACTOR = 3
_EPOCHS, _LEARNING_RATE, _INITIAL_ACCUMULATOR = 2, 0.15, 4.0

# A capitalized name is a feature of the destination. `who` is the node, `way` its heading quadrant, and
# `square` and `area` its fine and coarse grid cells. The order matches `base_features` in `hash_features`.
_BASE_FEATURES = (
    "who line way square area sociable Who Line Way Area Sociable age same_line apart closing hour"
)
_COMBINATIONS = (
    "same_line age",
    "line Line",
    "who Who",
    "who",
    "Who",
    "who Line",
    "line Who",
    "line square way Line",
    "area way Line",
    "area Who",
    "line Line Area Way age",
    "same_line apart closing age",
    "hour line",
    "sociable same_line",
    "Sociable age",
    "area way Area Way same_line",
)
HASHED_FEATURE_COUNT = len(_COMBINATIONS)
_HASH_MULTIPLIERS = (
    create_rng(0, "hashing").integers(
        1 << 32, size=(1 + len(_BASE_FEATURES.split()), HASHED_FEATURE_COUNT), dtype=np.uint32
    )
    | 1
)
_HASH_MULTIPLIERS[1:] *= np.array(
    [
        [base_feature in combination.split() for combination in _COMBINATIONS]
        for base_feature in _BASE_FEATURES.split()
    ]
)


@jit_inline
def _compute_cell_id(sighting: Any, cell_size: float) -> int:
    return int(math.floor(sighting["x"] / cell_size) * 65536 + math.floor(sighting["y"] / cell_size))


@jit_inline
def _compute_heading_quadrant(sighting: Any) -> int:
    return (
        0
        if sighting["east"] == sighting["north"]
        else 1 + (sighting["east"] > 0) + 2 * (sighting["north"] > 0)
    )


@jit_inline
def approximate_log2p1(value: float) -> float:
    """Approximate log2(1 + value) from the float32 bits. Exact logarithms would dominate the run time."""
    return float(np.float32(1.0 + value).view(np.int32) * 2.0**-23 - 127)


@jit_inline
def _compute_log_bucket(value: float) -> int:
    return int(approximate_log2p1(value))


@jit_inline
def compute_distance(origin: Any, target: Any) -> float:
    """Return the distance (m) between two sightings."""
    return math.sqrt((target["x"] - origin["x"]) ** 2 + (target["y"] - origin["y"]) ** 2)


@jit_inline
def compute_approach_cosine(origin: Any, target: Any) -> float:
    """Return the approximate cosine between the heading of `origin` and the direction to `target`."""
    east, north = target["x"] - origin["x"], target["y"] - origin["y"]
    return float((origin["east"] * east + origin["north"] * north) / (compute_distance(origin, target) + 1.0))


@jit_kernel
def hash_features(
    carrier: Any, destination: Any, hour: int, cell_size: float, feature_indices: Array
) -> None:
    """Write the weight table row of each feature cross to `feature_indices`.

    `carrier` and `destination` are sightings, and `cell_size` is the side of a grid cell in m.
    """
    coarse_cell_size, closing = (
        _COARSE_CELL_FACTOR * cell_size,
        round(compute_approach_cosine(carrier, destination)) * 3
        + round(compute_approach_cosine(destination, carrier)),
    )
    base_features: tuple[Any, ...] = (
        1,
        *(np.int64(carrier["node"]), np.int64(carrier["line"]), _compute_heading_quadrant(carrier)),
        *(
            _compute_cell_id(carrier, cell_size),
            _compute_cell_id(carrier, coarse_cell_size),
            _compute_log_bucket(carrier["sociability"]),
        ),
        *(
            np.int64(destination["node"]),
            np.int64(destination["line"]),
            _compute_heading_quadrant(destination),
        ),
        *(_compute_cell_id(destination, coarse_cell_size), _compute_log_bucket(destination["sociability"])),
        *(
            _compute_log_bucket(abs(carrier["time"] - destination["time"]) / 600),
            np.int64(carrier["line"] == destination["line"]),
        ),
        *(_compute_log_bucket(compute_distance(carrier, destination) / cell_size), closing, hour),
    )
    feature_indices[:] = 0
    for index, base_feature in enumerate(base_features):
        for feature in range(HASHED_FEATURE_COUNT):
            feature_indices[feature] += _HASH_MULTIPLIERS[index, feature] * np.uint32(base_feature)
    for feature in range(HASHED_FEATURE_COUNT):
        feature_indices[feature] >>= 32 - HASH_BITS


@jit_inline
def sum_log_odds(weights: Array, feature_indices: Array, log_odds: FloatArray) -> None:
    """Write the sum of the `feature_indices` rows of `weights` to `log_odds`, shape (spans,)."""
    for span in range(len(HORIZON_FRACTIONS)):
        total = np.float32(0)
        for feature in range(HASHED_FEATURE_COUNT):
            total += weights[feature_indices[feature], span]
        log_odds[span] = total


@jit_inline
def interpolate_log_odds(log_odds: FloatArray, fraction: float) -> float:
    """Return the log-odds at `fraction` of the horizon, linear in log time between the spans."""
    position = min(
        approximate_log2p1(max(fraction, 1e-3) / HORIZON_FRACTIONS[0] - 1), len(HORIZON_FRACTIONS) - 1
    )
    lower_index = min(max(int(position), 0), len(HORIZON_FRACTIONS) - 2)
    return float(
        log_odds[lower_index] + (position - lower_index) * (log_odds[lower_index + 1] - log_odds[lower_index])
    )


def fit_delivery_model(feature_indices: Array, arrival_rates: FloatArray, rng: np.random.Generator) -> Array:
    """Fit and return the weights, shape (2 ** HASH_BITS, spans).

    `arrival_rates`, shape (samples, spans), is the fraction of replays that arrived within each span, or NaN
    if the history ends first.
    """
    weights = np.zeros((1 << HASH_BITS, len(HORIZON_FRACTIONS)), np.float32)
    order = np.concatenate([rng.permutation(len(feature_indices)) for _ in range(_EPOCHS)])
    _run_adagrad(
        weights,
        np.full_like(weights, _INITIAL_ACCUMULATOR),
        feature_indices,
        arrival_rates,
        order,
        _LEARNING_RATE,
    )
    return weights


@jit_kernel
def _run_adagrad(
    weights: Array,
    squared_gradients: Array,
    feature_indices: Array,
    arrival_rates: FloatArray,
    order: IntArray,
    learning_rate: float,
) -> None:
    """Update `weights` by AdaGrad. The accumulator's initial value limits the steps of rare features."""
    log_odds = np.zeros(len(HORIZON_FRACTIONS))
    for row in order:
        sum_log_odds(weights, feature_indices[row], log_odds)
        for span in range(len(HORIZON_FRACTIONS)):
            error = 1 / (1 + math.exp(-log_odds[span])) - arrival_rates[row, span]
            if not math.isnan(error):
                for feature in feature_indices[row]:
                    squared_gradients[feature, span] += error * error
                    weights[feature, span] -= (
                        learning_rate * error / math.sqrt(squared_gradients[feature, span])
                    )
