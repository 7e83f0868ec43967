"""The results class of the Python API."""

from typing import TYPE_CHECKING, Self

import polars as pl

from wayside.experiment.analysis.comparison import build_summary_table
from wayside.experiment.analysis.results import StoredResults
from wayside.experiment.scenario.studies import STUDIES
from wayside.io.read_statistics import describe_dropped_rows
from wayside.report.latex import format_latex_table
from wayside.report.tables import build_means_table
from wayside.report.verdicts import describe_study_verdicts

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Results(StoredResults):
    """A table for each study that ran, with a row for each run: `results["routing"]`.

    `tables` holds the detail tables, such as `learning_series`; `files` holds outputs such as trained models;
    and `manifest` records the scenario, inputs and versions.
    """

    @classmethod
    def from_stored(cls, stored: StoredResults) -> Self:
        """Wrap `stored`, sharing its tables, manifest and files."""
        return cls(stored, stored.tables, stored.manifest, stored.files)

    def verdicts(self, study: str) -> list[str]:
        """Return sentences that state which algorithm wins in `study`, and at what cost."""
        return describe_study_verdicts(self, study)

    def summary(self, study: str) -> pl.DataFrame:
        """Return the means of `study` with their confidence intervals, and differences from the baseline."""
        return build_summary_table(self, study)

    def latex(self, study: str) -> str:
        """Return the table of means of `study` as LaTeX source."""
        return format_latex_table(build_means_table(self, study))

    def figures(self, study: str) -> "dict[str, Figure]":
        """Return the report's Matplotlib figures for `study` by name."""
        from wayside.report.figures.study_figures import create_study_figures
        from wayside.report.figures.style import use_figure_style

        with use_figure_style():
            return {
                named_figure.name: named_figure.figure for named_figure in create_study_figures(self, study)
            }

    def _repr_html_(self) -> str:
        from wayside.report.html.templates import load_html_template

        studies = [
            (STUDIES[study].title, self.verdicts(study), build_means_table(self, study)) for study in self
        ]
        notes = [*describe_dropped_rows(self.manifest["rows"]), *self.manifest["notes"]]
        return load_html_template("notebook").render(studies=studies, notes=self.redact(notes))
