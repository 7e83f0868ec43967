"""Means over seeds with confidence intervals, and paired differences between algorithms on the same seeds."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import numpy as np
import polars as pl

from wayside.core.arrays import FloatArray

SIGNIFICANCE_LEVEL = 0.05
_ROUNDING_ERROR = 1e-11
ValuesBySeed: TypeAlias = Mapping[int, float]


@dataclass(frozen=True)
class MeanEstimate:
    """A mean over `seed_count` seeds. `margin` is its 95% interval's half-width; None if no value varies."""

    mean: float
    margin: float | None
    seed_count: int


@dataclass(frozen=True)
class PairedDifference(MeanEstimate):
    """A mean paired difference, corrected for a family of tests.

    `margin` has Bonferroni's correction, and `p_value` has Holm's.
    Both are None if the differences do not vary: equal values give no estimate of the variance.
    """

    p_value: float | None

    @property
    def is_significant(self) -> bool:
        """Whether the adjusted p-value is below `SIGNIFICANCE_LEVEL`."""
        return self.p_value is not None and self.p_value < SIGNIFICANCE_LEVEL


@cache
def _compute_critical_t(sample_count: int, family_size: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(sample_count - 1, 1 - SIGNIFICANCE_LEVEL / 2 / family_size))


def _compute_standard_error(values: FloatArray) -> float:
    return float(values.std(ddof=1)) / math.sqrt(len(values))


def estimate_mean(values: Iterable[float], family_size: int = 1, scale: float = 0.0) -> MeanEstimate | None:
    """Return the mean of `values` with Student's interval, widened for `family_size` intervals.

    `scale` is the magnitude of the numbers that `values` were computed from, which sets their rounding error.
    """
    samples = np.fromiter(values, np.float64)
    if not len(samples):
        return None
    if np.ptp(samples) <= _ROUNDING_ERROR * max(scale, np.abs(samples).max()):
        return MeanEstimate(float(samples.mean()), None, len(samples))
    margin = _compute_critical_t(len(samples), family_size) * _compute_standard_error(samples)
    return MeanEstimate(float(samples.mean()), margin, len(samples))


def group_values_by_seed(table: pl.DataFrame, column: str) -> dict[str, ValuesBySeed]:
    """Return the finite values of `column` by algorithm label and seed, in row order."""
    values_by_label: dict[str, dict[int, float]] = {}
    for label, seed, value in zip(table["algorithm"], table["seed"], table[column], strict=True):
        values_by_label.setdefault(label, {}).update(
            {seed: float(value)} if value is not None and math.isfinite(value) else {}
        )
    return dict(values_by_label)


def estimate_algorithm_means(table: pl.DataFrame, column: str) -> dict[str, MeanEstimate | None]:
    """Return each algorithm's mean of `column` over seeds; None for one with no finite value."""
    return {
        label: estimate_mean(values.values()) for label, values in group_values_by_seed(table, column).items()
    }


def subtract_paired(first: ValuesBySeed, second: ValuesBySeed) -> FloatArray:
    """Return `first` minus `second` on each seed that both have."""
    return np.array([first[seed] - second[seed] for seed in first if seed in second])


def compute_paired_differences(
    pairs: list[tuple[ValuesBySeed, ValuesBySeed]], family_size: int | None = None
) -> list[PairedDifference | None]:
    """Return first minus second for each of `pairs`, with a paired t-test; None if they share no seed.

    `family_size` is the number of tests to correct for, including any not in `pairs`; by default
    `len(pairs)`.
    """
    family_size = family_size or len(pairs)
    differences = [subtract_paired(*pair) for pair in pairs]
    scales = [max(map(abs, (*first.values(), *second.values())), default=0.0) for first, second in pairs]
    estimates = [
        estimate_mean(pair_differences, family_size, scale)
        for pair_differences, scale in zip(differences, scales, strict=True)
    ]
    raw_p_values = np.array(
        [
            _compute_p_value(pair_differences) if estimate and estimate.margin else 1.0
            for pair_differences, estimate in zip(differences, estimates, strict=True)
        ]
    )
    order, adjusted_p_values = np.argsort(raw_p_values), np.empty(len(raw_p_values))
    adjusted_p_values[order] = np.maximum.accumulate(
        raw_p_values[order] * (family_size - np.arange(len(raw_p_values)))
    ).clip(max=1)
    return [
        PairedDifference(
            estimate.mean, estimate.margin, estimate.seed_count, float(p_value) if estimate.margin else None
        )
        if estimate
        else None
        for estimate, p_value in zip(estimates, adjusted_p_values, strict=True)
    ]


def _compute_p_value(differences: FloatArray) -> float:
    from scipy.special import stdtr

    return float(
        2 * stdtr(len(differences) - 1, -abs(differences.mean()) / _compute_standard_error(differences))
    )
