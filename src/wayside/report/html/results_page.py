"""The report on a scenario's results."""

from collections import Counter
from pathlib import Path
from typing import Any

from wayside.experiment.analysis.results import StoredResults
from wayside.experiment.scenario.studies import STUDIES
from wayside.experiment.scenario.toml_writer import format_toml
from wayside.report.figures.map import create_map_figure, describe_density
from wayside.report.figures.study_figures import create_study_figures
from wayside.report.figures.style import use_figure_style
from wayside.report.html.replay import build_replay_data
from wayside.report.html.writer import PageWriter
from wayside.report.tables import build_differences_table, build_means_table
from wayside.report.verdicts import describe_study_verdicts
from wayside.world.map_tables import MAX_REPLAY_VEHICLES


def write_report(results: StoredResults, output_directory: Path) -> None:
    """Write the HTML report, and its figure and LaTeX files, into `output_directory`."""
    writer = PageWriter(output_directory)
    writer.write_html("page", **build_page_context(results, writer))


def build_page_context(results: StoredResults, writer: PageWriter) -> dict[str, Any]:
    """Write the figures and tables through `writer`, and return the variables of the page's template."""
    manifest = results.manifest
    with use_figure_style():
        studies, map_context = (
            [build_study_section(results, study, writer) for study in results],
            _build_map_context(results, writer),
        )
    return (
        manifest
        | map_context
        | {
            "title": manifest["scenario"]["name"],
            "version": manifest["versions"]["wayside"],
            "day": manifest["created"][:10],
            "scenario": {"sweep": {}} | manifest["scenario"],
            "scenario_text": format_scenario_toml(results),
            "notes": results.redact(manifest["notes"]),
            "redact": results.redact,
            "studies": studies,
            "failed": _describe_failed_runs(manifest.get("failures", [])),
        }
    )


def _build_map_context(results: StoredResults, writer: PageWriter) -> dict[str, Any]:
    shows_tracks = results.shows_tracks
    has_density = results.manifest["scenario"].get("report", {}).get("tracks") is None
    names = ["world_sites", "world_wires", *["world_tracks"] * shows_tracks, *["world_density"] * has_density]
    tables = {name: results.tables[name] for name in names if name in results.tables}
    if not any(table.height for table in tables.values()):
        return {"map": None}
    figure = create_map_figure(tables, results.manifest["world"])
    image = writer.write_figure("map", figure)
    replay = build_replay_data(results, figure) if shows_tracks and "world_replay" in results.tables else None
    return {
        "map": image,
        "replay": replay if replay and replay["times"] else None,
        "most_replayed": MAX_REPLAY_VEHICLES,
        "map_caption": describe_density(tables),
    }


def build_study_section(results: StoredResults, study: str, writer: PageWriter) -> dict[str, Any]:
    """Write one study's figures and tables through `writer`, and return its section's template variables."""
    charts = []
    for named_figure in create_study_figures(results, study):
        caption = f"At {named_figure.point_description}." if named_figure.point_description else ""
        image, is_wide = (
            writer.write_figure(named_figure.name, named_figure.figure),
            named_figure.figure.get_figwidth() > 6,
        )
        charts.append(
            {"image": image, "description": named_figure.description, "caption": caption, "wide": is_wide}
        )
    tables = filter(None, (build_means_table(results, study), build_differences_table(results, study)))
    return {
        "name": study,
        "title": STUDIES[study].title,
        "verdicts": describe_study_verdicts(results, study),
        "tables": [writer.write_table(table) for table in tables],
        "charts": charts,
        "reading": STUDIES[study].metrics_description,
    }


def _describe_failed_runs(failures: list[dict[str, Any]]) -> list[str]:
    """Return a sentence per algorithm with failed runs. Errors are omitted: they expose paths and code."""
    counts = Counter((failure["study"], failure["algorithm"]) for failure in failures)
    return [
        f"{count:,} of the {study} runs of {label} failed, and are left out."
        for (study, label), count in counts.items()
    ]


def format_scenario_toml(results: StoredResults) -> str:
    """Return the resolved scenario as TOML, without absolute paths or the names of private vehicles."""

    def drop_unset(value: Any) -> Any:
        if isinstance(value, dict):
            return {
                key: drop_unset(element)
                for key, element in value.items()
                if element is not None and (element != {} or key not in ("sweep", "report"))
            }
        return [drop_unset(element) for element in value] if isinstance(value, list) else value

    return format_toml(results.redact(drop_unset(results.manifest["scenario"])))
