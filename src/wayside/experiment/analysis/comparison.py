"""Statistical comparison of the algorithms of one study at one sweep point."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from wayside.experiment.analysis.results import StoredResults
from wayside.experiment.analysis.statistics import (
    MeanEstimate,
    PairedDifference,
    ValuesBySeed,
    compute_paired_differences,
    estimate_algorithm_means,
    estimate_mean,
    group_values_by_seed,
    subtract_paired,
)
from wayside.experiment.scenario.studies import STUDIES
from wayside.study import Goal


@dataclass(frozen=True)
class Comparison:
    """The runs of `study` at the sweep point `swept_values`. `rows` has one row per algorithm and seed."""

    results: StoredResults
    study: str
    swept_values: dict[str, Any]
    rows: pl.DataFrame

    @cached_property
    def goal(self) -> Goal:
        """The goal by which the study ranks the competitors."""
        return STUDIES[self.study].get_goal(self.rows.filter(pl.col("algorithm").is_in(self.competitors)))

    @cached_property
    def scores_by_seed(self) -> dict[str, ValuesBySeed]:
        """The goal metric by algorithm label and seed, for the algorithms that have a finite value."""
        return {
            label: values
            for label, values in group_values_by_seed(self.rows, self.goal.metric.column).items()
            if values
        }

    @cached_property
    def seed_counts(self) -> dict[str, int]:
        """The number of seeds that each algorithm finished."""
        return dict(self.rows.group_by("algorithm", maintain_order=True).len().rows())

    @cached_property
    def paired_rows(self) -> pl.DataFrame:
        """The runs on the seeds that every algorithm finished; all runs if there is no such seed.

        Seeds differ in difficulty, so means over different seeds cannot be compared.
        """
        paired = self.rows.filter(pl.len().over("seed") == len(self.labels))
        return self.rows if paired.is_empty() else paired

    @property
    def point_label(self) -> str:
        """`display_values` as comma-separated `key = value` pairs."""
        return ", ".join(f"{key} = {value}" for key, value in self.display_values.items())

    @property
    def display_values(self) -> dict[str, Any]:
        """The swept values, redacted, with the study and `algorithms.` prefixes removed from their keys."""
        return {
            key.removeprefix(f"{self.study}.").removeprefix("algorithms."): self.results.redact(value)
            for key, value in self.swept_values.items()
        }

    @cached_property
    def labels(self) -> list[str]:
        """The labels of all algorithms, in row order."""
        return self.rows["algorithm"].unique(maintain_order=True).to_list()

    @property
    def competitors(self) -> list[str]:
        """The labels of the algorithms that do not see the future."""
        return [label for label in self.labels if not self.is_bound(label)]

    @cached_property
    def _bounds(self) -> dict[str, tuple[list[str], list[str]]]:
        """For each algorithm that sees the future: the rivals and metrics that it claims to bound."""
        if (name := f"{self.study}_bounds") not in self.results.tables:
            # Format 1 did not always have that table.
            columns = list(STUDIES[self.study].always_bounded_columns)
            return dict.fromkeys(self.results.manifest["bounds"][self.study], (self.labels, columns))
        rows = self.results.tables[name].filter(
            True, *(pl.col(key) == value for key, value in self.swept_values.items())
        )
        return {
            label: (rivals, metrics)
            for label, rivals, metrics in rows["algorithm", "rivals", "metrics"].rows()
        }

    def is_bound(self, label: str) -> bool:
        """Return whether the algorithm sees the future at this point."""
        return label in self._bounds

    def find_bounds(self, column: str, rivals: list[str]) -> list[str]:
        """Return the algorithms that are upper bounds on `column` for all of `rivals`.

        A declared bound counts only if none of them exceeds it on any seed.
        """
        values = group_values_by_seed(self.rows, column)
        return [
            label
            for label, (bounded_labels, columns) in self._bounds.items()
            if values.get(label) and column in columns and set(rivals) <= set(bounded_labels)
            if all((subtract_paired(values[label], values[rival]) >= 0).all() for rival in rivals)
        ]

    @cached_property
    def ranking(self) -> list[str]:
        """The competitors' labels, best first, except those with no score or that fail a required target.

        Algorithms are ordered by wins minus losses against the others on shared seeds, then by the sum of
        their mean paired differences.
        """
        failed_labels = (
            set(self.rows.filter(~pl.col(self.goal.required_column))["algorithm"])
            if self.goal.required_column
            else set()
        )
        rivals = [
            label for label in self.competitors if label in self.scores_by_seed and label not in failed_labels
        ]

        def compute_ranking_key(label: str) -> tuple[float, float]:
            paired_differences = [
                subtract_paired(self.scores_by_seed[label], self.scores_by_seed[other]) for other in rivals
            ]
            mean_differences = [
                self.goal.sign * math.fsum(differences) / len(differences)
                for differences in paired_differences
                if len(differences)
            ]
            return float(np.sign(mean_differences).sum()), math.fsum(mean_differences)

        return sorted(rivals, key=compute_ranking_key, reverse=True)

    @cached_property
    def differences_from_best(self) -> dict[str, PairedDifference | None]:
        """The best algorithm's paired difference from each other one.

        The best was selected from the data, so the multiple-comparison correction covers all pairs.
        """
        score_pairs = [
            (self.scores_by_seed[self.ranking[0]], self.scores_by_seed[label]) for label in self.ranking[1:]
        ]
        return dict(
            zip(
                self.ranking[1:],
                compute_paired_differences(score_pairs, math.comb(len(self.ranking), 2)),
                strict=True,
            )
        )

    @cached_property
    def best_labels(self) -> list[str]:
        """The label of the best algorithm, and of those that are not significantly worse."""
        return self.ranking[:1] + [
            label
            for label, difference in self.differences_from_best.items()
            if not (difference and difference.is_significant and self.goal.sign * difference.mean > 0)
        ]

    @cached_property
    def baseline(self) -> str | None:
        """The label of the scenario's `baseline`, by default the first competitor; None if it has no rows."""
        label = self.results.manifest["scenario"][self.study].get("baseline") or next(
            iter(self.competitors), None
        )
        return label if label in self.labels else None

    def compare_with_baseline(self, column: str) -> dict[str, PairedDifference | None]:
        """Return each other competitor's paired difference from the baseline on `column`, by label.

        Bounds are not tested, and do not count in the multiple-comparison correction.
        """
        values = group_values_by_seed(self.rows, column)
        others = [label for label in self.competitors if label != self.baseline]
        if not (others and self.baseline):
            return {}
        return dict(
            zip(
                others,
                compute_paired_differences([(values[label], values[self.baseline]) for label in others]),
                strict=True,
            )
        )

    def compute_gap_closed(self, column: str) -> dict[str, MeanEstimate | None]:
        """Return the fraction of the gap from the baseline to the tightest bound that each rival closes."""
        values, baseline, shares = group_values_by_seed(self.rows, column), self.baseline, {}
        if baseline not in self.competitors or baseline is None:
            return {}
        for label in (label for label in self.competitors if label != baseline):
            candidates = [
                _estimate_gap_share(values[label], values[baseline], values[bound])
                for bound in self.find_bounds(column, [label, baseline])
            ]
            shares[label] = max(filter(None, candidates), key=lambda share: abs(share.mean), default=None)
        return shares


def _estimate_gap_share(
    algorithm_values: ValuesBySeed, baseline_values: ValuesBySeed, bound_values: ValuesBySeed
) -> MeanEstimate | None:
    """Estimate mean(algorithm - baseline) / mean(bound - baseline), with a delta-method interval."""
    pairs = [
        (algorithm_values[seed] - baseline_values[seed], bound_values[seed] - baseline_values[seed])
        for seed in algorithm_values
        if seed in baseline_values and seed in bound_values
    ]
    total_gap = sum(bound_gain for _, bound_gain in pairs)
    if total_gap <= 0:
        return None
    share = sum(algorithm_gain for algorithm_gain, _ in pairs) / total_gap
    return estimate_mean(
        share + (algorithm_gain - share * bound_gain) * len(pairs) / total_gap
        for algorithm_gain, bound_gain in pairs
    )


def get_study_sweep_keys(results: StoredResults, study: str) -> list[str]:
    """Return the swept keys that can affect `study`: all except those of other studies."""
    return [key for key in results.swept_keys if key.partition(".")[0] not in set(STUDIES) - {study}]


def build_comparisons(results: StoredResults, study: str) -> list[Comparison]:
    """Return one `Comparison` for each distinct combination of the swept values that affect `study`."""
    keys = get_study_sweep_keys(results, study)
    rows = STUDIES[study].add_derived_columns(results[study])
    rows = rows.unique(["algorithm", "seed", *keys], keep="first", maintain_order=True)
    point_tables = rows.partition_by(keys, maintain_order=True) if keys else [rows]
    return [
        Comparison(results, study, {key: point_rows[key][0] for key in keys}, point_rows)
        for point_rows in point_tables
    ]


def build_summary_table(results: StoredResults, study: str) -> pl.DataFrame:
    """Return means and differences from the baseline, one row per point, algorithm and headline metric."""
    float_columns = (
        "mean",
        "low",
        "high",
        "difference",
        "difference_low",
        "difference_high",
        "p",
        "gap_closed",
    )
    schema = {key: results[study][key].dtype for key in get_study_sweep_keys(results, study)}
    schema |= dict.fromkeys(("algorithm", "metric", "baseline"), pl.String()) | dict.fromkeys(
        float_columns, pl.Float64()
    )
    schema |= dict.fromkeys(("seeds", "paired_seeds"), pl.Int64())
    return pl.DataFrame(
        [
            row
            for comparison in build_comparisons(results, study)
            for row in _iterate_summary_rows(comparison)
        ],
        schema,
        orient="row",
    )


def _iterate_summary_rows(comparison: Comparison) -> Iterator[tuple[Any, ...]]:
    for column in (
        metric.column
        for metric in STUDIES[comparison.study].headline_metrics
        if metric.column in comparison.rows
    ):
        differences, shares = comparison.compare_with_baseline(column), comparison.compute_gap_closed(column)
        for label, estimate in estimate_algorithm_means(comparison.rows, column).items():
            difference, share = differences.get(label), shares.get(label)
            if estimate:
                label_cells = *comparison.swept_values.values(), label, column, comparison.baseline
                seed_counts = estimate.seed_count, difference and difference.seed_count
                yield (
                    *label_cells,
                    *_get_mean_and_interval(estimate),
                    *_get_mean_and_interval(difference),
                    difference and difference.p_value,
                    share and share.mean,
                    *seed_counts,
                )


def _get_mean_and_interval(estimate: MeanEstimate | None) -> tuple[float | None, ...]:
    if estimate is None or estimate.margin is None:
        return estimate.mean if estimate else None, None, None
    return estimate.mean, estimate.mean - estimate.margin, estimate.mean + estimate.margin
