"""The tables of a study as text, shared by the terminal, the page and LaTeX."""

from dataclasses import dataclass

from wayside.experiment.analysis.comparison import Comparison, build_comparisons
from wayside.experiment.analysis.results import StoredResults
from wayside.experiment.analysis.statistics import MeanEstimate, PairedDifference, estimate_algorithm_means
from wayside.experiment.scenario.studies import STUDIES
from wayside.report.scale import MetricScale
from wayside.study import Metric

_PARTIAL_CAPTION = (
    "Some runs failed. Means are of the seeds that every algorithm finished, or of each one's own where "
    "there is no such seed; ± half the 95% interval."
)


@dataclass(frozen=True)
class TableCell:
    """A formatted table cell, with an optional margin of error such as "±0.3"."""

    text: str
    margin: str = ""
    value: float | None = None
    """The numeric sort key."""


@dataclass(frozen=True)
class ReportTable:
    """A formatted table whose first `label_column_count` columns identify the row."""

    name: str
    headers: list[str]
    rows: list[list[TableCell]]
    caption: str
    label_column_count: int = 1


def format_algorithm_label(label: str, sees_future: bool) -> str:
    """Return `label`, with a suffix if the algorithm reads the future."""
    return f"{label} (sees the future)" if sees_future else label


def _build_label_cells(comparison: Comparison, label: str) -> list[TableCell]:
    display_label = format_algorithm_label(label, comparison.is_bound(label))
    return [
        TableCell(display_label),
        *(TableCell(str(value)) for value in comparison.display_values.values()),
    ]


def format_estimate_cell(
    estimate: MeanEstimate | None, scale: MetricScale, signed: bool = False
) -> TableCell:
    """Format a mean and its margin in `scale`, or a dash for None. `signed` adds "+" to positive means."""
    if estimate is None:
        return TableCell("–")
    margin, text = scale.format_value(estimate.margin or 0), scale.format_value(abs(estimate.mean))
    sign = "" if text == scale.format_value(0) else "−" if estimate.mean < 0 else "+" * signed
    return TableCell(sign + text, f"±{margin}" if margin != scale.format_value(0) else "", estimate.mean)


def build_means_table(results: StoredResults, study: str) -> ReportTable:
    """Return the means of the headline metrics, with a row per sweep point and algorithm."""
    comparisons = build_comparisons(results, study)
    headers = ["Algorithm", *comparisons[0].display_values]
    rows = [
        _build_label_cells(comparison, label) for comparison in comparisons for label in comparison.labels
    ]
    if has_missing_runs := _has_missing_runs(comparisons):
        seed_counts = [
            comparison.paired_rows.filter(algorithm=label).height
            for comparison in comparisons
            for label in comparison.labels
        ]
        _append_column(headers, rows, "Seeds", [TableCell(str(count), value=count) for count in seed_counts])
    for metric in STUDIES[study].headline_metrics:
        if metric.column in comparisons[0].rows and any(
            comparison.rows[metric.column].count() for comparison in comparisons
        ):
            means_by_comparison = [
                estimate_algorithm_means(comparison.paired_rows, metric.column) for comparison in comparisons
            ]
            estimates = [
                means[label]
                for comparison, means in zip(comparisons, means_by_comparison, strict=True)
                for label in comparison.labels
            ]
            scale = MetricScale.from_values(metric, *(estimate.mean for estimate in estimates if estimate))
            _append_column(
                headers, rows, scale.title, [format_estimate_cell(estimate, scale) for estimate in estimates]
            )
    seed_count = results.manifest["scenario"]["seeds"]
    caption = _PARTIAL_CAPTION if has_missing_runs else describe_seeds(seed_count)
    return ReportTable(study, headers, rows, caption, 1 + len(comparisons[0].swept_values))


def build_differences_table(results: StoredResults, study: str) -> ReportTable | None:
    """Return the paired differences from the baseline in the goal and cost metrics, or None if none exist."""
    comparisons = build_comparisons(results, study)
    goal = comparisons[0].goal
    comparisons = [comparison for comparison in comparisons if comparison.goal == goal]
    goal_differences = [comparison.compare_with_baseline(goal.metric.column) for comparison in comparisons]
    if not any(goal_differences):
        return None
    headers = ["Algorithm", *comparisons[0].display_values]
    rows = [
        _build_label_cells(comparison, label)
        for comparison, difference_by_label in zip(comparisons, goal_differences, strict=True)
        for label in difference_by_label
    ]
    for metric in (goal.metric, *goal.cost_metrics):
        differences = [
            difference
            for comparison in comparisons
            for difference in comparison.compare_with_baseline(metric.column).values()
        ]
        scale = MetricScale.from_values(
            metric, *(abs(difference.mean) for difference in differences if difference)
        )
        title = scale.title.replace("(%)", "(points)")
        _append_column(
            headers,
            rows,
            title,
            [format_estimate_cell(difference, scale, signed=True) for difference in differences],
        )
        if metric == goal.metric:
            _append_column(headers, rows, "p", [_format_p_value(difference) for difference in differences])
            if _has_missing_runs(comparisons):
                seed_counts = [difference.seed_count if difference else 0 for difference in differences]
                _append_column(
                    headers,
                    rows,
                    "Shared seeds",
                    [TableCell(str(count), value=count) for count in seed_counts],
                )
    gap_shares = [
        gap_closed_by_label.get(label)
        for comparison, difference_by_label in zip(comparisons, goal_differences, strict=True)
        for gap_closed_by_label in [comparison.compute_gap_closed(goal.metric.column)]
        for label in difference_by_label
    ]
    if any(gap_shares):
        scale = MetricScale.from_values(Metric("", "Gap to the bound closed", "%"))
        _append_column(
            headers, rows, scale.title, [format_estimate_cell(share, scale) for share in gap_shares]
        )
    baselines = " or ".join(
        dict.fromkeys(comparison.baseline for comparison in comparisons if comparison.baseline)
    )
    caption = (
        f"Differences from {baselines}, paired by seed. The 95% intervals (Bonferroni) and p (Holm) "
        "allow for the number of algorithms compared. A difference that is equal on all seeds has neither."
    )
    return ReportTable(f"{study}-differences", headers, rows, caption, 1 + len(comparisons[0].swept_values))


def describe_seeds(seed_count: int) -> str:
    """Return the caption that states the number of seeds and the meaning of the margins."""
    return (
        f"Means of {seed_count} seeds, ± half the 95% interval."
        if seed_count > 1
        else "One seed, so no intervals."
    )


def _has_missing_runs(comparisons: list[Comparison]) -> bool:
    seed_count = comparisons[0].results.manifest["scenario"]["seeds"]
    return any(count < seed_count for comparison in comparisons for count in comparison.seed_counts.values())


def _append_column(
    headers: list[str], rows: list[list[TableCell]], title: str, cells: list[TableCell]
) -> None:
    headers.append(title)
    for row, cell in zip(rows, cells, strict=True):
        row.append(cell)


def _format_p_value(difference: PairedDifference | None) -> TableCell:
    if difference is None or difference.p_value is None:
        return TableCell("–")
    return TableCell(
        "<0.001" if difference.p_value < 0.001 else f"{difference.p_value:.3f}", value=difference.p_value
    )
