"""Published claims, and their verdicts from measured results."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl

from wayside.core.arrays import FloatArray
from wayside.experiment.analysis.statistics import MeanEstimate, estimate_mean

HOLDS, FAILS, NOT_COMPARABLE = "holds", "does not hold", "not comparable"
ClaimMeasure: TypeAlias = Callable[["ExperimentResults"], FloatArray]


@dataclass(frozen=True)
class ExperimentResults:
    """The result table of each of a paper's experiments, by experiment name."""

    experiments: Mapping[str, pl.DataFrame]

    def __call__(
        self, experiment: str, algorithm: str, column: str, sweep_point: Mapping[str, Any] | None = None
    ) -> FloatArray:
        """Return `column` per seed, shape (seeds,): at `sweep_point`, or averaged over all sweep points."""
        rows = self.experiments[experiment].filter(algorithm=algorithm, **(sweep_point or {}))
        means = rows.group_by("seed").agg(pl.col(column).cast(pl.Float64).mean()).sort("seed")
        return means[column].to_numpy()


@dataclass(frozen=True)
class Claim:
    """A statement to test. `measure` returns a value per seed, signed so that positive supports it."""

    text: str
    published_value: float | None
    unit: str
    measure: ClaimMeasure | None
    criterion: Literal["direction", "figure", "no loss"] = "direction"
    """The measure must be above 0 ("direction"), also reach `published_value` ("figure"), or be above −1
    ("no loss")."""
    not_comparable_reason: str = ""

    def compute_verdict_row(self, results: ExperimentResults) -> dict[str, Any]:
        """Return the claim's row of claims.csv: the measured mean, its 95% interval and the verdict."""
        estimate = estimate_mean(filter(math.isfinite, self.measure(results))) if self.measure else None
        low, high = (
            (np.nan, np.nan)
            if estimate is None or estimate.margin is None
            else (estimate.mean - estimate.margin, estimate.mean + estimate.margin)
        )
        verdict, reason = self._decide_verdict(estimate, low, high)
        measurements = {"measured": estimate.mean if estimate else np.nan, "low": low, "high": high}
        return {
            "claim": self.text,
            "published": self.published_value,
            **measurements,
            "verdict": verdict,
            "unit": self.unit,
            "reason": reason,
        }

    def _decide_verdict(self, estimate: MeanEstimate | None, low: float, high: float) -> tuple[str, str]:
        """Return the verdict and its reason, given the confidence interval from `low` to `high`."""
        if self.not_comparable_reason:
            return NOT_COMPARABLE, self.not_comparable_reason
        if estimate and estimate.seed_count > 1 and estimate.margin is None:
            if estimate.mean == 0 and self.criterion != "no loss":
                return FAILS, "We find no difference."
            return NOT_COMPARABLE, "Every seed gives the same figure, so there is no interval."
        if math.isnan(low):
            return NOT_COMPARABLE, "Too few runs have a figure for an interval."
        threshold = -1.0 if self.criterion == "no loss" else 0.0
        if high < threshold:
            return FAILS, "We find the opposite."
        if self.criterion == "figure" and self.published_value is not None and high < self.published_value:
            return (
                FAILS,
                "The direction holds, but the figure is out of reach."
                if low > 0
                else "The figure is out of reach.",
            )
        if low > threshold:
            is_below_published = (
                self.criterion == "direction"
                and self.published_value is not None
                and high < self.published_value
            )
            return (
                HOLDS,
                "The direction does; the published difference is larger." if is_below_published else "",
            )
        if self.published_value is not None and self.criterion != "no loss" and high < self.published_value:
            return FAILS, "We find no clear difference, and none as large as the published one."
        return NOT_COMPARABLE, "The seeds cannot tell."


def create_difference_measure(
    experiment: str,
    column: str,
    algorithm: str,
    baseline: str,
    scale: float = 100,
    sweep_point: Mapping[str, Any] | None = None,
) -> ClaimMeasure:
    """Return a measure of `scale` × (`algorithm` − `baseline`); by default in percentage points."""
    return lambda results: (
        scale
        * (
            results(experiment, algorithm, column, sweep_point)
            - results(experiment, baseline, column, sweep_point)
        )
    )


def create_reduction_measure(experiment: str, column: str, algorithm: str, baseline: str) -> ClaimMeasure:
    """Return a measure of the reduction in `column` from `baseline` to `algorithm`, in percent."""
    return lambda results: (
        100 * (1 - results(experiment, algorithm, column) / results(experiment, baseline, column))
    )


def create_value_measure(
    experiment: str, column: str, algorithm: str, sweep_point: Mapping[str, Any]
) -> ClaimMeasure:
    """Return a measure of the ratio `column` at `sweep_point`, in percent."""
    return lambda results: 100 * results(experiment, algorithm, column, sweep_point)


def create_increase_measure(
    experiment: str, column: str, algorithm: str, key: str, low: Any, high: Any
) -> ClaimMeasure:
    """Return a measure of the increase in `column` as `key` goes from `low` to `high`.

    The unit is percentage points.
    """
    return lambda results: (
        100
        * (
            results(experiment, algorithm, column, {key: high})
            - results(experiment, algorithm, column, {key: low})
        )
    )
