"""Merging running statistics, such as the means and variances of batch normalization.

They bypass the aggregator and the compressor: an extrapolated or sparsified variance can be negative.
"""

import numpy as np

from wayside.core.arrays import Array, BoolArray, IntArray

_MIN_RATIO = 0.5


def average_statistics(current: Array, local: Array, sample_counts: IntArray, mixing_weight: float) -> Array:
    """Return a convex combination of the server's statistics and the vehicles' sample-weighted mean.

    Args:
        current: The server's statistics, shape (statistics,).
        local: Each vehicle's statistics after training, shape (vehicles, statistics).
        sample_counts: Shape (vehicles,).
        mixing_weight: The weight of the vehicles' mean, from 0 to 1.
    """
    mean = np.average(local, axis=0, weights=sample_counts) if len(current) else current
    return np.asarray((1 - mixing_weight) * current + mixing_weight * mean, np.float32)


def limit_noisy_decrease(current: Array, merged: Array, is_non_negative: BoolArray) -> Array:
    """Keep each non-negative statistic at half its `current` value or more, despite privacy noise.

    A floor of zero would be valid, but a variance near zero makes the layer's outputs diverge. This is
    post-processing, which costs no ε. All arrays have the shape (statistics,).
    """
    return np.where(is_non_negative, np.maximum(merged, _MIN_RATIO * current), merged)
