"""The built-in aggregators, which merge updates into the global model."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from wayside.core.arrays import Array
from wayside.core.registry import AlgorithmEntryField
from wayside.core.settings import Count, Proportion, cast_default
from wayside.ml.federated.interface import Aggregator, Updates

NonNegativeFloat = Annotated[float, Field(ge=0)]


def _compute_weighted_sum(coefficients: Array, rows: Array) -> Array:
    return np.asarray(coefficients.astype(np.float32) @ rows)


class FedAvg(Aggregator):
    """Average the updates at each site, then the sites at the server, both weighted by sample count.

    The result is w + Σ n_i Δ_i / Σ n_i, for updates Δ_i trained on n_i samples (McMahan et al., 2017).
    """

    def aggregate(self, weights: Array, updates: Updates) -> Array:
        """Return `weights` plus the sample-weighted mean of the updates."""
        samples_by_site = (np.unique(updates.site)[:, None] == updates.site) * updates.samples
        site_sample_counts = samples_by_site.sum(axis=1)
        site_averages = _compute_weighted_sum(samples_by_site / site_sample_counts[:, None], updates.change)
        return np.asarray(
            weights + _compute_weighted_sum(site_sample_counts / site_sample_counts.sum(), site_averages)
        )


class FedProx(FedAvg):
    """FedAvg with a proximal term that keeps local training near the global model.

    The local loss gains `proximal` / 2 × |w − w_start|² (Li et al., 2020).
    """

    proximal: NonNegativeFloat = 0.01


class FedAsync(Aggregator):
    """Mix in each vehicle's model on arrival, with a weight that decreases with staleness.

    w ← (1 − α) w + α w_vehicle, where α = `mixing` × (1 + staleness)^−`decay` (Xie et al., 2019).
    """

    asynchronous = True
    mixing: Proportion = 0.6
    decay: NonNegativeFloat = 0.5
    proximal: NonNegativeFloat = 0.005

    def aggregate(self, weights: Array, updates: Updates) -> Array:
        """Return `weights` interpolated towards the one local model in `updates`."""
        mixing_weight = self.mixing * (1 + int(updates.staleness[0])) ** -self.decay
        return np.asarray(weights + mixing_weight * (updates.start[0] + updates.change[0] - weights))


class FedBuff(Aggregator):
    """Apply the mean of every `buffer` updates, with stale updates scaled down.

    w ← w + `server_rate` × mean((1 + staleness_i)^−`decay` × Δ_i) (Nguyen et al., 2022).
    """

    asynchronous = True
    buffer: Count = 5
    decay: NonNegativeFloat = 0.5
    server_rate: NonNegativeFloat = 1.0

    def aggregate(self, weights: Array, updates: Updates) -> Array:
        """Return `weights` plus `server_rate` times the mean of the staleness-scaled updates."""
        coefficients = self.server_rate / len(updates.change) * (1.0 + updates.staleness) ** -self.decay
        return np.asarray(weights + _compute_weighted_sum(coefficients, updates.change))


class MobilityAsync(Aggregator):
    """CAFR's asynchronous aggregation, weighted by remaining distance in coverage and by uplink rate.

    w ← w + Σ share_i × (p × road_ahead_i + (1 − p) × rate_share_i) × Δ_i, where p is `position_weight` (Wu et
    al., 2022).
    """

    asynchronous = True
    selection: AlgorithmEntryField = cast_default("staying")
    position_weight: Proportion = 0.5
    proximal: NonNegativeFloat = 1e-4
    late_weight: NonNegativeFloat = 0.001
    growing_rate: bool = False

    def aggregate(self, weights: Array, updates: Updates) -> Array:
        """Return `weights` plus the updates weighted by sample share and mobility."""
        mobility_weights = (
            self.position_weight * updates.road_ahead + (1 - self.position_weight) * updates.rate_share
        )
        return np.asarray(weights + _compute_weighted_sum(updates.share * mobility_weights, updates.change))

    def get_learning_rate(self, base_rate: float, round_number: int) -> float:
        """Return `base_rate`, multiplied by max(1, ln `round_number`) if `growing_rate` is set."""
        return base_rate * max(1.0, math.log(round_number)) if self.growing_rate else base_rate
