"""The summary sentences and report tables of a deployment plan."""

from typing import Any

import polars as pl

from wayside.experiment.analysis.statistics import estimate_algorithm_means
from wayside.experiment.scenario.studies import STUDIES
from wayside.planning.site_selection import PLAN_LAYOUT
from wayside.report.scale import MetricScale
from wayside.report.tables import ReportTable, TableCell, describe_seeds, format_estimate_cell
from wayside.study import Metric
from wayside.units import describe_duration, describe_size

_EXTRA_SITE_COUNT = 10


def build_objective_metrics(metadata: dict[str, Any]) -> dict[str, Metric]:
    """Return the metric of each planning objective, "coverage" and "wait"."""
    wait_title = f"Within {describe_duration(metadata['wait_s'])} of a site"
    return {"coverage": Metric("coverage", "In coverage", "%"), "wait": Metric("wait", wait_title, "%")}


def format_plan_verdicts(tables: dict[str, pl.DataFrame], metadata: dict[str, Any]) -> list[str]:
    """Return sentences on the plan's coverage, best baseline, cost, optimality gap and storage."""
    rows, objective, new_count = tables["coverage"], metadata["objective"], metadata["new"]
    plan_rows = {row["sites"]: row for row in rows.filter(layout=PLAN_LAYOUT).iter_rows(named=True)}
    best_baseline = (
        rows.filter(pl.col("layout") != PLAN_LAYOUT, sites=new_count).sort(objective).row(-1, named=True)
    )
    time_label = "vehicle time" if metadata["parked"] else "driving time"
    existing_clause = f" beside the {metadata['existing']} existing" * bool(metadata["existing"])
    sentences = [
        f"With {new_count} new site{'s' * (new_count > 1)}{existing_clause}, "
        f"{plan_rows[new_count]['coverage']:.1%} of {time_label} is in coverage, and "
        f"{plan_rows[new_count]['wait']:.1%} is within {describe_duration(metadata['wait_s'])} of a site.",
        f"{build_objective_metrics(metadata)[objective].title}: {plan_rows[new_count][objective]:.1%}, "
        f"against {best_baseline[objective]:.1%} "
        f"for the best of the usual layouts ({best_baseline['layout']}).",
    ]
    if (extended_count := min(max(plan_rows), new_count + _EXTRA_SITE_COUNT)) > new_count:
        sentences.append(
            f"{extended_count - new_count} more would make that {plan_rows[extended_count][objective]:.1%}."
        )
    if metadata["asked"] and new_count < metadata["asked"]:
        sentences.append(f"The other {metadata['asked'] - new_count} that you asked for would add nothing.")
    if metadata["budget"]:
        sentences.append(f"They cost {metadata['cost']:,.10g} of the budget of {metadata['budget']:,.10g}.")
    sentences.append(
        f"On the part that it was chosen on, the plan is proven within {metadata['gap']:.2%} "
        f"of the best among {metadata['candidates']:,} candidates."
    )
    return sentences + ([_format_storage_verdict(metadata["storage"])] if "storage" in metadata else [])


def _format_storage_verdict(metadata: dict[str, Any]) -> str:
    def format_capacity(capacity: int) -> str:
        return describe_size(capacity) if metadata["in_bytes"] else f"{capacity:,} items"

    if metadata["least"] is None:
        return (
            f"No policy reaches a hit ratio of {metadata['target']:.1%}: "
            f"with up to {format_capacity(metadata['largest'])} "
            f"at each site, the best is {metadata['best']:.1%}."
        )
    target_clause = "" if metadata["given"] else ", nine tenths of the best that more storage gave,"
    return (
        f"A hit ratio of {metadata['target']:.1%}{target_clause} needs {format_capacity(metadata['least'])} "
        f"at each site, with {metadata['policy']}."
    )


def _build_table(
    name: str, rows: pl.DataFrame, label_columns: dict[str, str], metrics: list[Metric], caption: str
) -> ReportTable:
    scales = [MetricScale.from_values(metric, *rows[metric.column]) for metric in metrics]
    cells = [
        [TableCell(str(row[key] or "")) for key in label_columns]
        + [
            TableCell(scale.format_value(row[metric.column]), value=row[metric.column])
            for metric, scale in zip(metrics, scales, strict=True)
        ]
        for row in rows.iter_rows(named=True)
    ]
    return ReportTable(
        name,
        [*label_columns.values(), *(scale.title for scale in scales)],
        cells,
        caption,
        len(label_columns),
    )


def build_layouts_table(tables: dict[str, pl.DataFrame], metadata: dict[str, Any]) -> ReportTable:
    """Return the table that compares the plan with the baselines at the same number of new sites."""
    caption = (
        f"Chosen on the traffic until {metadata['split']}, and scored on the rest. "
        f"Each layout has {metadata['new']} new sites"
        f"{', whatever they cost' * bool(metadata['budget'])}. Random is the mean of ten draws."
    )
    rows = tables["coverage"].filter(sites=metadata["new"])
    return _build_table(
        "layouts", rows, {"layout": "Layout"}, list(build_objective_metrics(metadata).values()), caption
    )


def build_detail_tables(tables: dict[str, pl.DataFrame], metadata: dict[str, Any]) -> dict[str, ReportTable]:
    """Return the tables of longest gaps and of coverage by line, keyed by title, omitting empty ones."""
    gaps, lines = tables["gaps"], tables["lines"]
    label_columns = {"vehicle": "Vehicle"} | ({"line": "Line"} if lines.height else {}) | {"start": "From"}
    label_columns = label_columns if gaps["vehicle"].count() else {"rank": "Rank"}
    parked_note = "" if metadata["parked"] else " Time spent parked or absent is left out."
    line_metrics = [Metric("share", "Share of the time", "%"), *build_objective_metrics(metadata).values()]
    report_tables = {
        "Longest gaps": _build_table(
            "gaps",
            gaps.with_row_index("rank", 1),
            label_columns,
            [Metric("gap_s", "Without a site", "s")],
            f"The longest of each vehicle.{parked_note}",
        ),
        "By line": _build_table(
            "lines", lines, {"line": "Line", "vehicles": "Vehicles"}, line_metrics, "The worst served first."
        ),
    }
    return {title: table for title, table in report_tables.items() if table.rows}


def build_plan_study_table(study: str, rows: pl.DataFrame) -> ReportTable:
    """Return the table of `study`'s metrics for each layout and algorithm, averaged over seeds."""
    layout_tables = rows.partition_by("layout", maintain_order=True)
    cells = [
        [TableCell(layout_rows["layout"][0]), TableCell(label)]
        for layout_rows in layout_tables
        for label in layout_rows["algorithm"].unique(maintain_order=True)
    ]
    metrics, headers = STUDIES[study].get_plan_metrics(rows), ["Layout", "Algorithm"]
    for metric in metrics:
        values = [
            value
            for layout_rows in layout_tables
            for value in estimate_algorithm_means(layout_rows, metric.column).values()
        ]
        scale = MetricScale.from_values(metric, *(value.mean for value in values if value))
        headers.append(scale.title)
        for row, value in zip(cells, values, strict=True):
            row.append(format_estimate_cell(value, scale))
    return ReportTable(study, headers, cells, describe_seeds(rows["seed"].n_unique()), 2)
