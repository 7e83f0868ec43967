"""Drawing the charts that a study declares."""

import textwrap
from functools import singledispatch
from itertools import cycle
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from wayside.core.arrays import FloatArray
from wayside.experiment.analysis.statistics import estimate_algorithm_means
from wayside.report.figures.chart_data import ChartData
from wayside.report.figures.graphs import create_graphs_figure
from wayside.report.figures.style import FOREGROUND_COLOR, MUTED_COLOR, add_side_legend
from wayside.report.scale import MetricScale
from wayside.study import BarChart, Chart, GraphChart, LineChart, TradeoffChart

_MAX_CURVE_POINTS = 1000


def create_chart_figures(chart: Chart, chart_data: ChartData) -> list[Figure]:
    """Draw `chart`: one figure, or for a `GraphChart` one per algorithm with rows, from its first seed."""
    if isinstance(chart, GraphChart):
        rows_by_algorithm = chart_data.load_table(chart.table_name).partition_by(
            "algorithm", maintain_order=True
        )
        return [
            create_graphs_figure(rows.filter(pl.col("seed") == pl.col("seed").min()), chart.highlighted_node)
            for rows in rows_by_algorithm
        ]
    figure = Figure()
    _draw_chart(chart, figure.add_subplot(), chart_data)
    return [figure]


@singledispatch
def _draw_chart(chart: Chart, axes: Axes, chart_data: ChartData) -> None:
    raise NotImplementedError(type(chart))


@_draw_chart.register
def _draw_bar_chart(chart: BarChart, axes: Axes, chart_data: ChartData) -> None:
    estimates = {
        label: value
        for label, value in estimate_algorithm_means(
            chart_data.comparison.paired_rows, chart.metric.column
        ).items()
        if value
    }
    upper_bounds = [label for label in chart_data.find_upper_bounds(chart.metric) if label in estimates]
    reference_lines = {
        chart_data.format_label(label): estimates.pop(label).mean for label in upper_bounds
    } | chart_data.compute_baseline(chart.baseline)
    scale = MetricScale.from_values(chart.metric, *(value.mean for value in estimates.values()))
    for row, (label, value) in enumerate(estimates.items()):
        length, margin = value.mean / scale.unit_size, (value.margin or 0) / scale.unit_size
        axes.barh(
            row,
            length,
            0.62,
            xerr=margin or None,
            ecolor=FOREGROUND_COLOR,
            color=chart_data.get_line_style(label)["color"],
            hatch=chart_data.get_hatch(label),
            edgecolor="white",
            linewidth=0,
        )
        text_background = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        bar_end = (length + margin, row)
        axes.annotate(
            scale.format_value(value.mean),
            bar_end,
            (5, 0),
            textcoords="offset points",
            va="center",
            bbox=text_background,
        )
    handles = [
        axes.axvline(value / scale.unit_size, color=FOREGROUND_COLOR, linestyle="--", linewidth=1)
        for value in reference_lines.values()
    ]
    if handles:
        legend_labels = [
            f"{name.replace(chr(10), ' ')}: {scale.format_value(value)}"
            for name, value in reference_lines.items()
        ]
        axes.legend(handles, legend_labels, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    axes.set_yticks(range(len(estimates)), [chart_data.format_label(label) for label in estimates])
    axes.tick_params(axis="y", length=0)
    axes.margins(x=0.16)
    axes.set(xlabel=scale.title, xlim=(0, None), ylim=(max(1, len(estimates)) - 0.4, -0.6))
    axes.grid(axis="x")
    _resize_figure(axes, 4.7, 1.1 + 0.32 * len(estimates))


@_draw_chart.register
def _draw_line_chart(chart: LineChart, axes: Axes, chart_data: ChartData) -> None:
    x, y = chart.x.column, chart.y.column
    points = chart_data.load_table(chart.table_name).drop_nulls([x, y])
    final_x_values = points.group_by("algorithm").agg(pl.col(x).max())[x].cast(pl.Float64).to_numpy()
    use_log_x = chart.allows_log_x and final_x_values.max(initial=0) > 4 * final_x_values.min(
        initial=np.inf, where=final_x_values > 0
    )
    points = points.filter(pl.col(x) > 0) if use_log_x else points
    x_scale = MetricScale.from_values(chart.x, float(points[x].to_numpy().max(initial=0)))
    y_scale = MetricScale.from_values(chart.y, float(points[y].to_numpy().max(initial=0)))
    handles, legend_labels = [], []
    for label in chart_data.labels:
        if not (rows := points.filter(algorithm=label)).is_empty():
            x_values, mean = _compute_mean_curve(rows.sort(x), x, y)
            line_style: dict[str, Any] = chart_data.get_line_style(label) | {
                "markevery": [-1],
                "marker": "o" if rows.height == rows["seed"].n_unique() else "",
            }
            handles += axes.plot(
                x_values / x_scale.unit_size, mean / y_scale.unit_size, linewidth=1.6, **line_style
            )
            legend_labels.append(chart_data.format_label(label))
    for name, value in chart_data.compute_baseline(chart.baseline).items():
        handles.append(
            axes.axhline(value / y_scale.unit_size, color=FOREGROUND_COLOR, linestyle=":", linewidth=1)
        )
        legend_labels.append(name)
    if use_log_x:
        axes.set_xscale("log")
        axes.xaxis.set(major_formatter="{x:,g}", minor_formatter=LogFormatter(minor_thresholds=(1.2, 0.4)))
    add_side_legend(axes, handles, legend_labels)
    axes.set(xlabel=x_scale.title, ylabel=y_scale.title)
    if chart.y_from_zero:
        axes.set_ylim(bottom=0)
    axes.margins(x=0)
    axes.grid()
    _resize_figure(axes, 9.6, max(2.9, 0.3 * len(legend_labels)))


@_draw_chart.register
def _draw_tradeoff_chart(chart: TradeoffChart, axes: Axes, chart_data: ChartData) -> None:
    table, metrics = chart_data.comparison.paired_rows, (chart.cost, chart.gain)
    costs, gains = (estimate_algorithm_means(table, metric.column) for metric in metrics)
    x_scale, y_scale = (
        MetricScale.from_values(metric, *(estimate.mean for estimate in estimates.values() if estimate))
        for metric, estimates in zip(metrics, (costs, gains), strict=True)
    )
    legend_entries: list[tuple[Any, str]] = []
    for label in chart_data.labels:
        if not ((cost := costs.get(label)) and (gain := gains.get(label))):
            continue
        x, y, line_style = (
            cost.mean / x_scale.unit_size,
            gain.mean / y_scale.unit_size,
            chart_data.get_line_style(label),
        )
        if label in chart_data.find_upper_bounds(chart.gain):
            legend_entries.append(
                (axes.axhline(y, linewidth=1, **line_style), chart_data.format_label(label))
            )
            continue
        margins = (gain.margin or 0) / y_scale.unit_size, (cost.margin or 0) / x_scale.unit_size
        point = axes.errorbar(
            x,
            y,
            *margins,
            chart_data.get_marker(label) or "*",
            color=line_style["color"],
            elinewidth=1,
            zorder=3,
        )
        legend_entries.append((point[0], chart_data.format_label(label)))
    curves = chart_data.load_table("reference").partition_by("algorithm", maintain_order=True)
    for rows, dash_pattern in zip(curves, cycle(("-", ":")), strict=False):
        means = rows.group_by("point", maintain_order=True).agg(
            x=pl.col(chart.cost.column).mean() / x_scale.unit_size,
            y=pl.col(chart.gain.column).mean() / y_scale.unit_size,
        )
        (line,) = axes.plot(
            means["x"], means["y"], ".", linestyle=dash_pattern, color=MUTED_COLOR, linewidth=1
        )
        legend_entries.append((line, textwrap.fill(rows["algorithm"][0], 26)))
        for point, x, y in means.iter_rows() if rows is curves[0] else ():
            axes.annotate(point, (x, y), (3, -10), textcoords="offset points", color=MUTED_COLOR, fontsize=7)
    add_side_legend(axes, [handle for handle, _ in legend_entries], [name for _, name in legend_entries])
    axes.set(xlabel=x_scale.title, ylabel=y_scale.title, xlim=(0, None))
    axes.grid()
    _resize_figure(axes, 9.6, max(3.8, 0.3 * len(legend_entries)))


def _compute_mean_curve(rows: pl.DataFrame, x: str, y: str) -> tuple[FloatArray, FloatArray]:
    """Return x values and the mean of `y` over seeds, interpolated. A seed that ends keeps its last value."""
    x_values = np.unique(rows[x].to_numpy())
    x_values = x_values[np.unique(np.linspace(0, len(x_values) - 1, _MAX_CURVE_POINTS).astype(int))]
    return x_values, np.mean(
        [np.interp(x_values, run[x], run[y]) for run in rows.partition_by("seed")], axis=0
    )


def _resize_figure(axes: Axes, width: float, height: float) -> None:
    assert isinstance(axes.figure, Figure)
    axes.figure.set_size_inches(width, height)
