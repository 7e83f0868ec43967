"""Detecting updates that are not finite, and finding their cause."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from wayside.core.arrays import Array

if TYPE_CHECKING:
    from wayside.ml.training.local_sgd import ClientBatches
    from wayside.ml.training.trainer import Trainer

_NEGLIGIBLE_LEARNING_RATE = 1e-30
_MAX_WEIGHT_GROWTH = 1e3
_MODEL_ADVICE = (
    "The model's output or gradient is not finite on some samples, even with no training step. "
    "Check it for a logarithm, root or division that can fail, and check the scale of the inputs"
)
_NOISE_ADVICE = "The privacy noise has made the weights too large. Lower `privacy.noise` or `privacy.clip`"
_RATE_ADVICE = "Local training diverges. Lower `learning_rate`, or scale the inputs down"
_AGGREGATOR_ADVICE = "The shared weights grew without bound. Lower `learning_rate`, or the aggregator's step"


def is_finite_update(change: Array) -> bool:
    """Return whether the squared norm of `change` is finite in float32, so that merging cannot overflow."""
    with np.errstate(invalid="ignore", over="ignore"):
        return bool(np.isfinite(change @ change))


def diagnose_update(
    trainer: "Trainer", client_batches: "ClientBatches", learning_rate: float, is_private: bool
) -> str:
    """Return advice on a non-finite update, by retraining on `client_batches` with one input changed."""

    def is_finite_from(start_weights: Array, probe_rate: float) -> bool:
        repeated = replace(client_batches, start_weights=start_weights, vehicle=None)
        return is_finite_update(trainer.train_clients([repeated], probe_rate)[0][0])

    has_grown = _has_grown(client_batches.start_weights, trainer.initial_weights)
    if not has_grown and not is_finite_from(client_batches.start_weights, _NEGLIGIBLE_LEARNING_RATE):
        return _MODEL_ADVICE
    if is_finite_from(trainer.initial_weights, learning_rate) and (is_private or has_grown):
        return _NOISE_ADVICE if is_private else _AGGREGATOR_ADVICE
    return _RATE_ADVICE


def diagnose_test_loss(weights: Array, initial_weights: Array, is_private: bool) -> str:
    """Return advice for final `weights` whose loss on the test set is not finite."""
    if not _has_grown(weights, initial_weights):
        return _MODEL_ADVICE
    return _NOISE_ADVICE if is_private else _AGGREGATOR_ADVICE


def _has_grown(weights: Array, initial_weights: Array) -> bool:
    return bool(np.abs(weights).max() > _MAX_WEIGHT_GROWTH * max(1.0, np.abs(initial_weights).max()))
