"""The HTML report of a deployment plan."""

from pathlib import Path
from typing import Any

import polars as pl
from matplotlib.figure import Figure

from wayside.experiment.scenario.studies import STUDIES
from wayside.io.read_statistics import describe_dropped_rows
from wayside.planning.site_selection import PLAN_LAYOUT
from wayside.planning.summary import (
    build_detail_tables,
    build_layouts_table,
    build_objective_metrics,
    build_plan_study_table,
    format_plan_verdicts,
)
from wayside.report.figures.map import create_map_figure, describe_density
from wayside.report.figures.style import FOREGROUND_COLOR, PALETTE, add_side_legend, use_figure_style
from wayside.report.html.writer import PageWriter
from wayside.report.scale import MetricScale
from wayside.study import Metric

_MAX_LABELLED_SITES = 60


def write_plan_report(
    tables: dict[str, pl.DataFrame],
    map_tables: dict[str, pl.DataFrame],
    metadata: dict[str, Any],
    output_directory: Path,
) -> None:
    """Write the plan's HTML page, figures and tables to `output_directory`."""
    page = PageWriter(output_directory)
    with use_figure_style():
        figures = {
            "map": _create_site_map_figure(map_tables, metadata),
            "coverage": _create_coverage_figure(tables["coverage"], metadata),
        }
        figures |= (
            {"storage": _create_storage_figure(tables["storage"], metadata["storage"])}
            if "storage" in tables
            else {}
        )
        images = {name: page.write_figure(name, figure) for name, figure in figures.items()}
    page.write_html(
        "plan",
        title=metadata["name"],
        version=metadata["version"],
        day=metadata["created"][:10],
        notes=[*describe_dropped_rows(metadata["rows"]), *metadata["notes"]],
        map_caption=describe_density(map_tables),
        verdicts=format_plan_verdicts(tables, metadata),
        images=images,
        layouts=page.write_table(build_layouts_table(tables, metadata)),
        details={
            title: page.write_table(table) for title, table in build_detail_tables(tables, metadata).items()
        },
        studies={
            name: (
                study.title,
                page.write_table(build_plan_study_table(name, tables[name])),
                study.supports_storage_sizing,
            )
            for name, study in STUDIES.items()
            if name in tables
        },
    )


def _create_site_map_figure(map_tables: dict[str, pl.DataFrame], metadata: dict[str, Any]) -> Figure:
    figure = create_map_figure(map_tables, metadata)
    positions = map_tables["world_sites"]["x", "y"].to_numpy() / 1000
    for number, position in enumerate(
        positions if len(positions) <= _MAX_LABELLED_SITES else (), 1 - metadata["existing"]
    ):
        text = str(number) if number > 0 else "old"
        figure.axes[0].annotate(
            text, position, (4, 4), textcoords="offset points", fontsize=7.5, fontweight="bold"
        )
    return figure


def _create_coverage_figure(rows: pl.DataFrame, metadata: dict[str, Any]) -> Figure:
    figure, layouts = Figure(figsize=(9.6, 3.5)), rows.partition_by("layout", maintain_order=True)
    for axes, metric in zip(figure.subplots(1, 2), build_objective_metrics(metadata).values(), strict=True):
        handles = []
        for layout, colour in zip(layouts, PALETTE, strict=False):
            line_style: dict[str, Any] = (
                {"linewidth": 2.2}
                if layout["layout"][0] == PLAN_LAYOUT
                else {"linewidth": 1.2, "marker": "."}
            )
            handles += axes.plot(layout["sites"], 100 * layout[metric.column], color=colour, **line_style)
        axes.axvline(metadata["new"], color=FOREGROUND_COLOR, linestyle=":", linewidth=1)
        axes.set(xlabel="New sites", ylabel=f"{metric.title} (%)", xlim=(0, None), ylim=(0, None))
        axes.locator_params("x", integer=True)
        axes.grid()
    add_side_legend(axes, handles, [layout["layout"][0] for layout in layouts])
    return figure


def _create_storage_figure(rows: pl.DataFrame, metadata: dict[str, Any]) -> Figure:
    figure, policies = Figure(figsize=(9.6, 3.3)), rows.partition_by("algorithm", maintain_order=True)
    metric = (
        Metric("capacity", "Storage at each site", "B")
        if metadata["in_bytes"]
        else Metric("capacity", "Items at each site")
    )
    axes, scale = figure.add_subplot(), MetricScale.from_values(metric, *rows["capacity"])
    handles = [
        axes.plot(
            policy_rows["capacity"] / scale.unit_size,
            100 * policy_rows["hit_ratio"],
            marker=".",
            color=PALETTE[index % len(PALETTE)],
        )[0]
        for index, policy_rows in enumerate(policies)
    ]
    handles.append(axes.axhline(100 * metadata["target"], color=FOREGROUND_COLOR, linestyle=":", linewidth=1))
    axes.set(xscale="log", xlabel=scale.title, ylabel="Hits (%)", ylim=(0, None))
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.grid()
    add_side_legend(axes, handles, [*(policy_rows["algorithm"][0] for policy_rows in policies), "target"])
    return figure
