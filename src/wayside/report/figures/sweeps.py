"""A metric along one swept key, with the other keys at their first values."""

import re
import textwrap
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from wayside.experiment.analysis.comparison import Comparison
from wayside.experiment.analysis.statistics import estimate_algorithm_means
from wayside.experiment.scenario.studies import STUDIES
from wayside.experiment.scenario.sweep import split_axis_keys
from wayside.report.figures.chart_data import ChartData
from wayside.report.scale import MetricScale
from wayside.units import LENGTH, RATE, SIZE, SPEED, TIME

_MAX_TICKS = 9


def group_by_swept_key(comparisons: list[Comparison]) -> dict[str, list[Comparison]]:
    """Return the comparisons along each multi-point sweep axis, with other keys at their first values."""
    comparisons_by_key, first_values = {}, comparisons[0].swept_values
    for keys in map(split_axis_keys, comparisons[0].results.manifest["scenario"].get("sweep", {})):
        axis_comparisons = [
            comparison
            for comparison in comparisons
            if all(
                comparison.swept_values[key] == first_values[key] for key in first_values if key not in keys
            )
        ]
        if len(axis_comparisons) > 1:
            comparisons_by_key[next(key for key in keys if key in first_values)] = axis_comparisons
    return comparisons_by_key


def _parse_number(value: Any) -> float | None:
    """Return a swept number, or a quantity in its base unit; None for any other value."""
    if not isinstance(value, str):
        return None if isinstance(value, bool) else float(value)
    for dimension in (TIME, LENGTH, SPEED, SIZE, RATE):
        if re.fullmatch(r"[\d.]+ ?(\S+)", value) and value.lstrip("0123456789. ") in dimension.units:
            return dimension.parse(value)
    return None


def create_sweep_figure(key: str, comparisons: list[Comparison], chart_data: ChartData) -> Figure:
    """Plot the study's sweep metrics against `key`: numeric values to scale, and others evenly spaced."""
    numbers = [_parse_number(comparison.swept_values[key]) for comparison in comparisons]
    x_values = np.arange(len(comparisons)) if None in numbers else np.array(numbers, np.float64)
    order = np.argsort(x_values, kind="stable")
    comparisons, x_values = [comparisons[index] for index in order], x_values[order]
    value_labels = [
        str(comparison.results.redact(comparison.swept_values[key])) for comparison in comparisons
    ]
    figure, metrics = (
        Figure(figsize=(9.6, max(5.6, 0.3 * len(chart_data.labels)))),
        STUDIES[comparisons[0].study].sweep_metrics,
    )
    for axes, metric in zip(figure.subplots(len(metrics) // 2, 2).flat, metrics, strict=True):
        estimates_by_point = [
            estimate_algorithm_means(comparison.paired_rows, metric.column) for comparison in comparisons
        ]
        scale = MetricScale.from_values(
            metric,
            *(estimate.mean for by_label in estimates_by_point for estimate in by_label.values() if estimate),
        )
        handles = []
        for label in chart_data.labels:
            estimates = [by_label.get(label) for by_label in estimates_by_point]
            mean, margin = (
                np.array(
                    [
                        (estimate.mean, estimate.margin or 0) if estimate else (np.nan, 0)
                        for estimate in estimates
                    ]
                ).T
                / scale.unit_size
            )
            line_style, marker = (
                chart_data.get_line_style(label),
                chart_data.get_marker(label) if len(comparisons) < 30 else "",
            )
            handles += axes.plot(x_values, mean, marker=marker, markersize=4, linewidth=1.5, **line_style)
            axes.fill_between(
                x_values, mean - margin, mean + margin, color=line_style["color"], alpha=0.12, linewidth=0
            )
        if (
            None not in numbers
            and x_values[0] > 0
            and x_values[-1] > 8 * x_values[0]
            and np.median(x_values) < x_values[-1] / 3
        ):
            axes.set_xscale("log")
            axes.minorticks_off()
        tick_indices = np.unique(np.linspace(0, len(comparisons) - 1, _MAX_TICKS).round().astype(int))
        tick_labels = [
            textwrap.shorten(
                value_labels[index].rpartition("/")[2] if key.endswith("path") else value_labels[index],
                24,
                placeholder="…",
            )
            or "…"
            for index in tick_indices
        ]
        rotation_style: dict[str, Any] = (
            {"rotation": 35, "ha": "right"} if sum(map(len, tick_labels)) > 30 else {}
        )
        axes.set_xticks(x_values[tick_indices], tick_labels, **rotation_style)
        axes.set(xlabel=key, ylabel=scale.title)
        axes.grid()
    figure.legend(
        handles, [chart_data.format_label(label) for label in chart_data.labels], loc="outside right upper"
    )
    return figure
