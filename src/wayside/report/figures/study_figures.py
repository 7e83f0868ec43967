"""All the figures of one study."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from matplotlib.figure import Figure

from wayside.experiment.analysis.comparison import build_comparisons
from wayside.experiment.analysis.results import StoredResults
from wayside.experiment.scenario.studies import STUDIES
from wayside.report.figures.chart_data import ChartData
from wayside.report.figures.charts import create_chart_figures
from wayside.report.figures.sweeps import create_sweep_figure, group_by_swept_key


@dataclass(frozen=True)
class NamedFigure:
    """A figure with its file name and description."""

    name: str
    """The file name without an extension: lower-case letters, digits and hyphens."""
    description: str
    figure: Figure
    point_description: str = ""
    """The values of the swept keys that are fixed in the figure."""


def _make_file_name(*words: object) -> str:
    return re.sub(r"[^a-z0-9]+", "-", " ".join(map(str, words)).lower()).strip("-")[:100]


def create_study_figures(results: StoredResults, study: str) -> Iterator[NamedFigure]:
    """Yield a figure per sweep axis, and then the study's own charts at the first sweep point."""
    comparisons = build_comparisons(results, study)
    chart_data = ChartData(comparisons[0])
    for key, axis_comparisons in group_by_swept_key(comparisons).items():
        fixed_values = ", ".join(
            f"{name} = {value}"
            for name, value in axis_comparisons[0].display_values.items()
            if value == axis_comparisons[1].display_values[name]
        )
        description = f"{STUDIES[study].title} against {key}"
        yield NamedFigure(
            _make_file_name(study, "sweep", key),
            description,
            create_sweep_figure(key, axis_comparisons, ChartData(comparisons[0], spans_sweep=True)),
            fixed_values,
        )
    for chart in STUDIES[study].charts:
        for index, figure in enumerate(create_chart_figures(chart, chart_data)):
            yield NamedFigure(
                _make_file_name(study, chart.description, index or ""),
                chart.description,
                figure,
                comparisons[0].point_label,
            )
