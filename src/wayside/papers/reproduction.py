"""Execution of a paper's experiments, and evaluation of its claims."""

import json
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import polars as pl

from wayside.core.errors import InputError, suggest_closest_name
from wayside.experiment.analysis.redaction import Redactor
from wayside.experiment.analysis.results import FORMAT_VERSION
from wayside.experiment.execution.manifest import to_json_compatible
from wayside.experiment.execution.runner import WorkerOptions
from wayside.experiment.scenario.hashing import get_package_versions
from wayside.experiment.scenario.settings import load_scenario
from wayside.experiment.store.directory import (
    FIGURES_DIRECTORY,
    LATEX_DIRECTORY,
    REPORT_FILE,
    check_output_directory,
    stage_replacement,
)
from wayside.papers import bayes_routing, cafr, dien_deepfm, vehicle_selection
from wayside.papers.claims import ExperimentResults
from wayside.papers.paper import Paper
from wayside.report.pipeline import run_and_report
from wayside.report.results import Results
from wayside.report.tables import ReportTable, TableCell

PAPERS: dict[str, Paper] = {
    module.PAPER.name: module.PAPER for module in (cafr, vehicle_selection, dien_deepfm, bayes_routing)
}
_RECORD_FILE = "reproduction.json"
_OUTPUT_FILES = ("claims.csv", FIGURES_DIRECTORY, LATEX_DIRECTORY, REPORT_FILE, _RECORD_FILE)
_QUICK_RUN_NOTE = (
    "This is a quick run, on a smaller setting with two seeds. Its verdicts are no test of the paper."
)


@dataclass(frozen=True)
class Reproduction:
    """The result of `reproduce`: a verdict row per claim, each experiment's results, and notes."""

    claims: pl.DataFrame
    experiments: dict[str, Results]
    notes: list[str]


def reproduce(
    paper: str,
    out: Any = None,
    *,
    data: Any = None,
    quick: bool = False,
    changes: dict[str, Any] | None = None,
    jobs: int | None = None,
) -> Reproduction:
    """Run the experiments of `paper`, and return the verdicts on its claims.

    If `out` is given, the claims and the report are written there, with each experiment's results in a
    subdirectory of its name. `data` is the path of the data set, `quick` selects a smaller scenario with two
    seeds, `changes` overrides scenario keys, and `jobs` is the number of worker processes.
    """
    if paper not in PAPERS:
        raise InputError(f'unknown paper "{paper}"', suggest_closest_name(paper, PAPERS))
    definition, output_directory = PAPERS[paper], None if out is None else Path(out)
    if output_directory:
        check_output_directory(output_directory, _OUTPUT_FILES, _RECORD_FILE)
    dataset = definition.resolve_dataset(None if data is None else Path(data))
    common_changes = {**dataset.changes, **(definition.quick_changes if quick else {}), **(changes or {})}
    experiments = {
        experiment.name: run_and_report(
            load_scenario(definition.scenario_path, {**experiment.changes, **common_changes}),
            output_directory and output_directory / experiment.name,
            WorkerOptions(jobs),
            report=False,
        )
        for experiment in definition.experiments
    }
    experiment_results = ExperimentResults(
        {name: results[definition.study] for name, results in experiments.items()}
    )
    claims = pl.DataFrame(
        [claim.compute_verdict_row(experiment_results) for claim in definition.claims],
        schema_overrides={"published": pl.Float64},
    ).fill_nan(None)
    notes = [
        dataset.substitution_note,
        _QUICK_RUN_NOTE * quick,
        f"Changed: {json.dumps(Redactor(json_changes := to_json_compatible(changes or {}))(json_changes))}"
        * bool(changes),
    ]
    notes += [note for results in experiments.values() for note in results.redact(results.manifest["notes"])]
    reproduction = Reproduction(claims, experiments, list(dict.fromkeys(filter(None, notes))))
    if output_directory:
        with stage_replacement(output_directory, _OUTPUT_FILES) as staging_directory:
            _write_reproduction(definition, reproduction, staging_directory)
    return reproduction


def build_claims_table(claims: pl.DataFrame) -> ReportTable:
    """Return the report table of each claim's verdict, published value and measured value."""

    def format_cell(number: float | None, unit: str, margin: str = "") -> TableCell:
        return (
            TableCell("–")
            if number is None
            else TableCell(f"{number:,.1f}{' ' * (unit != '%')}{unit}".replace("-", "−"), margin, number)
        )

    rows = [
        [
            TableCell(row["claim"]),
            TableCell(row["verdict"].capitalize() + f". {row['reason']}".rstrip(" ")),
            format_cell(row["published"], row["unit"]),
            format_cell(
                row["measured"],
                row["unit"],
                "" if row["low"] is None else f"±{row['high'] - row['measured']:,.1f}",
            ),
        ]
        for row in claims.iter_rows(named=True)
    ]
    caption = "Ours are means over seeds, ± half the 95% interval. A figure above 0 is in the claim's favour."
    return ReportTable("claims", ["Claim", "Verdict", "Published", "Ours"], rows, caption, 2)


def _write_reproduction(paper: Paper, reproduction: Reproduction, output_directory: Path) -> None:
    from wayside.report.figures.style import use_figure_style
    from wayside.report.html.results_page import build_study_section, format_scenario_toml
    from wayside.report.html.writer import PageWriter

    (output_directory / "claims.csv").write_bytes(reproduction.claims.write_csv().encode())
    record = {
        "format_version": FORMAT_VERSION,
        "paper": paper.name,
        "notes": reproduction.notes,
        "experiments": list(reproduction.experiments),
    }
    (output_directory / _RECORD_FILE).write_text(json.dumps(record, indent=2), "utf-8")
    with use_figure_style():
        sections = [
            build_study_section(
                results := reproduction.experiments[experiment.name],
                paper.study,
                PageWriter(output_directory, f"{experiment.name}-"),
            )
            | {"name": experiment.name, "title": experiment.title, "scenario": format_scenario_toml(results)}
            for experiment in paper.experiments
        ]
    verdicts = reproduction.claims.filter(~pl.col("claim").str.starts_with("Ours"))["verdict"]
    PageWriter(output_directory).write_html(
        "paper",
        title=f"{results.manifest['scenario']['name']}: a reproduction",
        version=get_package_versions()["wayside"],
        day=date.today().isoformat(),
        citation=paper.citation,
        counts=dict(verdicts.value_counts().rows()),
        notes=reproduction.notes,
        claims=PageWriter(output_directory).write_table(build_claims_table(reproduction.claims)),
        sections=sections,
    )
