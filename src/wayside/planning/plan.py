"""The `plan` entry point: site selection, scoring, study runs and output files."""

import json
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

from wayside.core.errors import InputError
from wayside.core.last_value_cache import LastValueCache
from wayside.experiment.analysis.results import FORMAT_VERSION
from wayside.experiment.execution.manifest import to_json_compatible
from wayside.experiment.execution.runner import WorkerOptions
from wayside.experiment.execution.trial_factory import TrialFactory
from wayside.experiment.scenario.hashing import get_package_versions
from wayside.experiment.scenario.settings import Scenario, load_scenario, load_scenario_or_trace
from wayside.experiment.scenario.studies import STUDIES
from wayside.experiment.store.directory import (
    FIGURES_DIRECTORY,
    LATEX_DIRECTORY,
    REPORT_FILE,
    check_output_directory,
    stage_replacement,
)
from wayside.experiment.store.runs import RunStore
from wayside.io.read_statistics import log_dropped_rows, serialize_read_statistics
from wayside.planning.site_selection import PLAN_LAYOUT, SiteSelection, build_coordinate_table, select_sites
from wayside.planning.study_effects import CapacitySearch, LayoutRunner
from wayside.planning.summary import format_plan_verdicts
from wayside.report.terminal import ProgressBar
from wayside.study import escape_spreadsheet_formulas
from wayside.world.builder import WorldBuilder
from wayside.world.map_tables import build_map_tables, get_map_metadata, should_show_tracks
from wayside.world.mobility.movement import Movement
from wayside.world.sites.layout import Sites
from wayside.world.world import World

PLAN_MANIFEST_NAME = "plan.json"
_TABLE_NAMES = ("sites", "coverage", "gaps", "lines", "storage", *STUDIES)
_OUTPUT_NAMES = (
    *(f"{name}.csv" for name in _TABLE_NAMES),
    "sites.geojson",
    FIGURES_DIRECTORY,
    LATEX_DIRECTORY,
    REPORT_FILE,
    PLAN_MANIFEST_NAME,
)


@dataclass(frozen=True)
class DeploymentPlan:
    """The result of `plan`: its tables, and in `facts` the metadata that is written to plan.json.

    `tables` has `sites`, `coverage`, `gaps` and `lines`, one table per study in the scenario, and `storage`
    if a study supports storage sizing.
    """

    tables: dict[str, pl.DataFrame]
    facts: dict[str, Any]

    @property
    def sites(self) -> pl.DataFrame:
        """The table of existing and new sites."""
        return self.tables["sites"]

    def verdicts(self) -> list[str]:
        """Return the sentences that summarize the plan."""
        return format_plan_verdicts(self.tables, self.facts)

    def __repr__(self) -> str:
        return "\n".join(self.verdicts())


def plan(
    source: Any,
    out: Any = None,
    *,
    sites: int | None = None,
    changes: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    **reading: Any,
) -> DeploymentPlan:
    """Plan the sites for the scenario or trace `source`, and write the files to `out` if given.

    `sites` sets `plan.sites`, `changes` overrides scenario settings by dotted key, and `jobs` is the number
    of workers for the studies. `reading` takes the keys of `[mobility]`, such as `layout`.
    """
    changes = ({} if sites is None else {"plan.sites": sites}) | dict(changes or {})
    scenario = load_scenario_or_trace(source, reading, changes, {"plan": {}})
    if out is not None:
        check_output_directory(Path(out), _OUTPUT_NAMES, PLAN_MANIFEST_NAME)
    progress = ProgressBar()
    with progress.display:
        deployment_plan, world = _compute_plan(scenario, progress, jobs)
        if out is not None:
            progress.start_stage("Drawing the report")
            with stage_replacement(Path(out), _OUTPUT_NAMES) as staging_directory:
                _write_plan(deployment_plan, world, scenario.report.tracks, staging_directory)
    log_dropped_rows(deployment_plan.facts["rows"])
    return deployment_plan


def _compute_plan(
    scenario: Scenario, progress: ProgressBar, jobs: int | None
) -> tuple[DeploymentPlan, World]:
    progress.start_stage("Reading the inputs")
    input_cache = LastValueCache()
    builder = WorldBuilder(scenario.mobility, None, scenario.radio, scenario.warmup, input_cache=input_cache)
    world = builder.build_world(0) if scenario.mobility else None
    if world is None or not world.has_positions or scenario.plan is None:
        raise InputError(
            "a plan needs the vehicles' positions",
            "Set `mobility` to a position trace or a generator",
            location="mobility",
        )
    progress.start_stage("Choosing the sites")
    settings, movement = scenario.plan, world.movement
    selection = select_sites(scenario, settings, movement)
    world = World(
        movement,
        Sites.from_positions(selection.layouts[PLAN_LAYOUT], 0),
        scenario.radio,
        scenario.warmup,
        world.read_statistics,
    )
    metadata = {
        "format_version": FORMAT_VERSION,
        "created": datetime.now().astimezone().isoformat(timespec="seconds"),
    }
    deployment_plan = DeploymentPlan(
        {"sites": selection.sites} | selection.tables, metadata | selection.metadata | get_map_metadata(world)
    )
    deployment_plan.facts.update(
        name=scenario.name,
        version=get_package_versions()["wayside"],
        split=movement.clock.format_time(round(selection.metadata["split_s"])),
        wait_s=settings.wait,
        notes=[],
        rows=serialize_read_statistics(world.read_statistics) | selection.metadata["rows"],
        **settings.model_dump(include={"objective", "parked", "budget"}),
        scenario=to_json_compatible(scenario.model_dump(exclude_none=True)),
    )
    if scenario.get_studies():
        _add_study_results(
            deployment_plan, scenario, selection, movement, WorkerOptions(jobs), progress, input_cache
        )
    return deployment_plan, world


def _add_study_results(
    deployment_plan: DeploymentPlan,
    scenario: Scenario,
    selection: SiteSelection,
    movement: Movement,
    workers: WorkerOptions,
    progress: ProgressBar,
    input_cache: LastValueCache,
) -> None:
    with tempfile.TemporaryDirectory(prefix="wayside-") as temporary_directory:
        layout_files = {name: Path(temporary_directory, f"{name}.csv") for name in selection.layouts}
        for name, positions in selection.layouts.items():
            build_coordinate_table(positions, movement).write_csv(layout_files[name])
        # Extend the warm-up, so that study metrics exclude the time used to select the sites.
        held_out_scenario = load_scenario(
            scenario, {"warmup": f"{max(scenario.warmup, selection.metadata['split_s'])} s"}
        )
        store = RunStore(Path(temporary_directory, "runs"))
        layout_runner = LayoutRunner(
            held_out_scenario,
            layout_files,
            workers,
            progress,
            store,
            deployment_plan.facts["rows"],
            TrialFactory(input_cache),
        )
        tables, deployment_plan.facts["notes"] = layout_runner.run_all_layouts()
        deployment_plan.tables.update(tables)
        for name in scenario.get_studies():
            if STUDIES[name].supports_storage_sizing and scenario.plan:
                deployment_plan.tables["storage"], deployment_plan.facts["storage"] = CapacitySearch(
                    layout_runner, name
                ).find_minimum_capacity(scenario.plan.hit_ratio)


def _write_plan(
    deployment_plan: DeploymentPlan, world: World, tracks_setting: bool | None, output_directory: Path
) -> None:
    from wayside.planning.html_report import write_plan_report

    gaps = deployment_plan.tables["gaps"]
    if not should_show_tracks(tracks_setting, world.movement.is_recorded):
        gaps = gaps.with_columns(
            pl.lit(None, gaps[name].dtype).alias(name) for name in gaps.drop("gap_s").columns
        )
    tables = deployment_plan.tables | {"gaps": gaps.clear() if tracks_setting is False else gaps}
    for name, table in tables.items():
        (output_directory / f"{name}.csv").write_bytes(
            escape_spreadsheet_formulas(table).write_csv().encode()
        )
    (output_directory / "sites.geojson").write_text(
        json.dumps(_build_geojson(deployment_plan.sites), indent=1, ensure_ascii=False), "utf-8"
    )
    (output_directory / PLAN_MANIFEST_NAME).write_text(
        json.dumps(deployment_plan.facts, indent=2, ensure_ascii=False), "utf-8"
    )
    write_plan_report(
        tables, build_map_tables(world, tracks_setting), deployment_plan.facts, output_directory
    )


def _build_geojson(sites: pl.DataFrame) -> dict[str, Any]:
    coordinate_columns = sites.columns[1:3]
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": [row.pop(column) for column in coordinate_columns]},
            "properties": row,
        }
        for row in sites.iter_rows(named=True)
    ]
    return (
        {"type": "FeatureCollection"}
        | ({"units": "metres"} if "x" in coordinate_columns else {})
        | {"features": features}
    )
