"""Writing a self-contained HTML page, with its figures and tables also as separate files."""

import base64
import hashlib
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from wayside.experiment.store.directory import FIGURES_DIRECTORY, LATEX_DIRECTORY, REPORT_FILE, open_new_file
from wayside.report.figures.style import render_figure
from wayside.report.html.templates import load_html_template
from wayside.report.latex import format_latex_table
from wayside.report.tables import ReportTable


@dataclass(frozen=True)
class PageWriter:
    """Writes one page, and its figure and table files, into `output_directory`."""

    output_directory: Path
    file_prefix: str = ""
    """The prefix of the figures' and tables' file names."""

    def write_figure(self, name: str, figure: Figure) -> str:
        """Write `figure` as SVG and PDF. Return a data URL for an <img>, which cannot inject markup."""
        (self.output_directory / FIGURES_DIRECTORY).mkdir(exist_ok=True)
        svg = render_figure(figure, "svg")
        figure.set_layout_engine("none")  # Reuse the layout, which takes half of the rendering time.
        for file_format, data in (("svg", svg), ("pdf", render_figure(figure, "pdf"))):
            (
                self.output_directory / FIGURES_DIRECTORY / f"{self.file_prefix}{name}.{file_format}"
            ).write_bytes(data)
        return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()

    def write_table(self, table: ReportTable) -> ReportTable:
        """Write `table` as a LaTeX file, and return it unchanged."""
        prefixed_table = replace(table, name=self.file_prefix + table.name)
        (self.output_directory / LATEX_DIRECTORY).mkdir(exist_ok=True)
        (self.output_directory / LATEX_DIRECTORY / f"{prefixed_table.name}.tex").write_text(
            format_latex_table(prefixed_table), "utf-8"
        )
        return table

    def write_html(self, name: str, **values: Any) -> None:
        """Render the template `name` with `values` and the inlined script, and write the report file."""
        script = files("wayside.report.html").joinpath("page.js").read_text("utf-8")
        digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        text = load_html_template(name).render(values, script=script, script_hash=digest)
        with open_new_file(self.output_directory / REPORT_FILE) as file:
            file.write(text.encode())
