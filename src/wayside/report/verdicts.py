"""Verdicts: sentences that state which algorithm wins, and at what cost."""

from collections import Counter

import polars as pl

from wayside.experiment.analysis.comparison import Comparison, build_comparisons
from wayside.experiment.analysis.results import StoredResults
from wayside.experiment.analysis.statistics import estimate_algorithm_means
from wayside.report.scale import MetricScale

_MAX_DESCRIBED_POINTS = 4
_MAX_NAMED_ALGORITHMS = 4


def describe_study_verdicts(results: StoredResults, study: str) -> list[str]:
    """Return a verdict per sweep point, or for a long sweep win counts and the first and last verdicts."""
    comparisons = build_comparisons(results, study)
    if len(comparisons) == 1:
        return [describe_verdict(comparisons[0])]
    if len(comparisons) <= _MAX_DESCRIBED_POINTS:
        return [f"At {comparison.point_label}: {describe_verdict(comparison)}" for comparison in comparisons]
    return [
        _describe_win_counts(comparisons),
        *(
            f"At {comparison.point_label}: {describe_verdict(comparison)}"
            for comparison in (comparisons[0], comparisons[-1])
        ),
    ]


def _describe_win_counts(comparisons: list[Comparison]) -> str:
    if comparisons[0].results.manifest["scenario"]["seeds"] == 1:
        lead_counts = Counter(comparison.ranking[0] for comparison in comparisons if comparison.ranking)
        counts_phrase = _join_with_and(
            [f"{label} is ahead at {count}" for label, count in lead_counts.most_common()]
        )
        return (
            f"Of {len(comparisons):,} points, {counts_phrase or 'none has a result'}. "
            f"One seed cannot tell a lead from chance."
        )
    win_counts = Counter(
        comparison.best_labels[0]
        for comparison in comparisons
        if len(comparison.best_labels) == 1 < len(comparison.competitors)
    )
    parts = [f"{label} wins at {count}" for label, count in win_counts.most_common()]
    if undecided_count := len(comparisons) - win_counts.total():
        parts.append(f"there is no clear winner at {undecided_count}")
    return f"Of {len(comparisons):,} points, {_join_with_and(parts)}."


def _join_with_and(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _describe_means(comparison: Comparison, labels: list[str]) -> tuple[str, int]:
    """Return the goal and its costs on the seeds that all of `labels` finished, and the number of those."""
    rows = comparison.rows.filter(pl.col("algorithm").is_in(labels))
    rows, parts = rows.filter(pl.len().over("seed") == len(labels)), []
    for metric in (comparison.goal.metric, *comparison.goal.cost_metrics):
        estimate_by_label = estimate_algorithm_means(rows, metric.column)
        means = [estimate.mean for label in labels if (estimate := estimate_by_label.get(label))]
        separator, scale = " against " if len(labels) == 2 else ", ", MetricScale.from_values(metric, *means)
        parts.append(
            f"{metric.title.lower()} {separator.join(map(scale.format_with_unit, means)) or 'unknown'}"
        )
    return "; ".join(parts), rows["seed"].n_unique()


def describe_verdict(comparison: Comparison) -> str:
    """Return a sentence on the leading algorithms at one sweep point, and whether the lead is significant."""
    ranking, leaders = comparison.ranking, comparison.best_labels
    if not ranking:
        return "No algorithm has a result to rank."
    is_tested = any(
        (lead := comparison.differences_from_best[label]) and lead.p_value is not None
        for label in leaders[1:]
    )
    labels = leaders[:_MAX_NAMED_ALGORITHMS] if is_tested else [ranking[0], *(leaders[1:] or ranking[1:])[:1]]
    means, seed_count = _describe_means(comparison, labels)
    if not seed_count:
        return f"{_join_with_and(labels)} finished no seed in common, so they cannot be compared."
    seeds_text = f"{seed_count} seed{'s' * (seed_count > 1)}"
    if seed_count < comparison.results.manifest["scenario"]["seeds"]:
        means += f", on the {seeds_text} that {('it', 'both', 'all')[min(len(labels), 3) - 1]} finished"
    if len(ranking) == 1:
        sole_ranked_phrase = (
            "alone reaches the target on every seed"
            if len(comparison.competitors) > 1
            else "has no rival here"
        )
        return f"{ranking[0]} {sole_ranked_phrase}: {means}."
    if len(leaders) == 1:
        return f"{labels[0]} wins, ahead of {labels[1]}: {means}."
    if is_tested:
        omitted_phrases = [f"{len(leaders) - len(labels)} more"] * (len(leaders) > len(labels))
        return f"The seeds cannot tell {_join_with_and(labels + omitted_phrases)} apart: {means}."
    lead = comparison.differences_from_best[labels[1]]
    if lead is None or comparison.goal.sign * lead.mean <= 0:
        return f"On {seeds_text}, {labels[0]} ties with {labels[1]}: {means}."
    if seed_count == 1:
        return f"{labels[0]} is ahead of {labels[1]} ({means}), but one seed cannot tell a lead from chance."
    return (
        f"{labels[0]} is ahead of {labels[1]} ({means}), but by the same amount on all {seeds_text}, "
        "so the lead cannot be tested."
    )
