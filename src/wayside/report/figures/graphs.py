"""Directed graphs, one for each period, under a timeline of the day."""

import textwrap
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wayside.report.figures.style import FOREGROUND_COLOR, MUTED_COLOR, PALETTE

_SECONDS_PER_HOUR = 3600
_COLUMN_COUNT = 3


def create_graphs_figure(rows: pl.DataFrame, highlighted_node: str) -> Figure:
    """Draw a timeline of the day and a directed graph per period, from one run's `GraphChart` rows."""
    periods = rows.partition_by("period", maintain_order=True)
    row_count = -(-len(periods) // _COLUMN_COUNT)
    figure = Figure(figsize=(9.6, 1.0 + 2.5 * row_count))
    grid = figure.add_gridspec(1 + row_count, _COLUMN_COUNT, height_ratios=[0.12] + [1] * row_count)
    timeline = figure.add_subplot(grid[0, :])
    for index, edges in enumerate(periods):
        start, end, color = edges["start_s"][0], edges["end_s"][0], PALETTE[index % len(PALETTE)]
        timeline.axvspan(
            start / _SECONDS_PER_HOUR, end / _SECONDS_PER_HOUR, facecolor=color, edgecolor="white"
        )
        timeline.text(
            (start + end) / 2 / _SECONDS_PER_HOUR,
            0.45,
            str(index + 1),
            color="white",
            ha="center",
            va="center",
        )
        axes = figure.add_subplot(grid[1 + index // _COLUMN_COUNT, index % _COLUMN_COUNT])
        axes.set_title(f"{index + 1}: {_format_time_of_day(start)} to {_format_time_of_day(end)}", fontsize=9)
        _draw_graph(axes, edges, highlighted_node, color)
    title = f"{textwrap.shorten(rows['algorithm'][0], 60)}: periods and networks of seed {rows['seed'][0]}"
    timeline.set_title(title, loc="left", fontsize=10)
    timeline.set_xticks(
        range(0, 25, 3), [_format_time_of_day(hour * _SECONDS_PER_HOUR) for hour in range(0, 25, 3)]
    )
    timeline.set(xlim=(0, 24), yticks=[], facecolor="#eef1f4")
    timeline.spines["left"].set_visible(False)
    return figure


def _format_time_of_day(seconds: float) -> str:
    return f"{seconds // _SECONDS_PER_HOUR:02.0f}:{seconds % _SECONDS_PER_HOUR // 60:02.0f}"


def _draw_graph(axes: Axes, edges: pl.DataFrame, highlighted_node: str, color: str) -> None:
    """Draw one period's graph. Nodes have the same positions on a ring in all periods, for comparison."""
    names, labels = edges["child"].unique(maintain_order=True).to_list(), {}
    for index, name in enumerate(names):
        angle = 2 * np.pi * (index + 1) / len(names)
        box_style = {
            "boxstyle": "round",
            "facecolor": "white",
            "edgecolor": color if name == highlighted_node else MUTED_COLOR,
        }
        text_style: dict[str, Any] = {
            "bbox": box_style | {"linewidth": 1.8 if name == highlighted_node else 0.6},
            "fontsize": 7.5,
        }
        labels[name] = axes.text(
            np.sin(angle), np.cos(angle), name.replace("_", " "), ha="center", va="center", **text_style
        )
    for parent, child in edges.select("parent", "child").drop_nulls().iter_rows():
        is_highlighted = highlighted_node in (parent, child)
        arrow_style = {
            "arrowstyle": "-|>",
            "color": color if is_highlighted else FOREGROUND_COLOR,
            "linewidth": 1.3 if is_highlighted else 0.5,
        }
        arrow_style |= {"patchA": labels[parent].get_bbox_patch(), "patchB": labels[child].get_bbox_patch()}
        arrow_style["connectionstyle"] = "arc3,rad=0.12"
        axes.annotate(
            "", labels[child].get_position(), labels[parent].get_position(), arrowprops=arrow_style, zorder=4
        )
    axes.set(xlim=(-1.35, 1.35), ylim=(-1.15, 1.15))
    axes.set_axis_off()
