"""Hash-based random fields that are independent of read order, so all algorithms see the same channel."""

import math

import numpy as np

from wayside.core.jit.kernels import jit_helper, jit_inline

_STEPS_PER_UNIT = 8  # Grid steps per decorrelation distance.
_LEVELS = 7
_CORRELATIONS = np.exp(-(2.0 ** np.arange(_LEVELS)) / _STEPS_PER_UNIT)
_MIDPOINT_WEIGHTS, _MIDPOINT_DEVIATIONS = (
    _CORRELATIONS / (1 + _CORRELATIONS**2),
    np.sqrt((1 - _CORRELATIONS**2) / (1 + _CORRELATIONS**2)),
)


@jit_inline
def combine_hash(key: int, number: int) -> int:
    """Return a 64-bit hash of `key` and `number`, using the SplitMix64 finaliser."""
    bits = np.uint64(key) + np.uint64(number + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


@jit_inline
def hash_to_uniform(key: int) -> float:
    """Map the low 32 bits of the hash `key` to a uniform float in the open interval (0, 1)."""
    return ((key & 0xFFFFFFFF) + 0.5) / 4294967296.0


@jit_helper
def hash_to_normal(key: int) -> float:
    """Map the 64-bit hash `key` to a standard normal value by the Box-Muller transform."""
    return math.sqrt(-2 * math.log(hash_to_uniform(key))) * math.cos(2 * math.pi * hash_to_uniform(key >> 32))


@jit_helper
def sample_correlated_normal(key: int, position: float) -> float:
    """Return the value at `position` of a standard normal field with correlation exp(−d) at distance d.

    `position` is in decorrelation distances. This is a first-order autoregressive process with random access:
    values 16 apart are treated as independent, and the midpoint of two known values has a known conditional
    distribution, so bisection reaches any position in seven draws.
    """
    index = int(position * _STEPS_PER_UNIT)
    low = index >> _LEVELS << _LEVELS
    left, right = (
        hash_to_normal(combine_hash(key, low)),
        hash_to_normal(combine_hash(key, low + (1 << _LEVELS))),
    )
    for level in range(_LEVELS - 1, -1, -1):
        middle = low + (1 << level)
        value = _MIDPOINT_WEIGHTS[level] * (left + right) + _MIDPOINT_DEVIATIONS[level] * hash_to_normal(
            combine_hash(key, middle)
        )
        if index >= middle:
            low, left = middle, value
        else:
            right = value
    return left
