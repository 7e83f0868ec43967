"""Running a scenario, and loading its results."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from wayside.core.errors import InputError
from wayside.experiment.execution.runner import WorkerOptions, find_missing_runs
from wayside.experiment.scenario.expansion import ExpandedScenario
from wayside.experiment.scenario.settings import Scenario, load_scenario
from wayside.experiment.store.directory import (
    RUNS_DIRECTORY,
    load_results,
    remove_tracks,
    stage_replacement,
)
from wayside.experiment.store.runs import RunStore
from wayside.io.read_statistics import log_dropped_rows
from wayside.report.pipeline import run_and_report
from wayside.report.results import Results

AnyPath: TypeAlias = str | PathLike[str]
ScenarioSource: TypeAlias = AnyPath | Mapping[str, Any] | Scenario


def run(
    scenario: ScenarioSource,
    out: AnyPath | None = None,
    *,
    changes: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    cluster: Any = None,
    fresh: bool = False,
    report: bool = True,
) -> Results:
    """Run a scenario, given as a TOML file, a dictionary of the same shape, or a `Scenario`.

    Nothing is written unless `out` names a directory. Runs stored there are reused, unless `fresh`. `changes`
    maps dotted keys to values, as `--set` does. `jobs` is the number of processes, and `cluster` a Dask
    `Client` or its scheduler's address. With `report` false, only the tables are written.

    If runs fail, the others are completed and stored. The first error is then raised, with the completed runs
    in its attribute `results`.
    """
    output_directory, workers = None if out is None else Path(out), WorkerOptions(jobs, cluster)
    with _locate_errors(scenario):
        return run_and_report(load_scenario(scenario, changes), output_directory, workers, fresh, report)


@contextmanager
def _locate_errors(scenario: ScenarioSource) -> Iterator[None]:
    """Attribute an `InputError` that names no file to the scenario's file."""
    try:
        yield
    except InputError as error:
        located_error = error.with_location(scenario if isinstance(scenario, str | PathLike) else "")
        # A failed run's error also carries the `results`.
        vars(located_error).update(vars(error) | vars(located_error))
        raise located_error from None


@dataclass(frozen=True)
class RunCount:
    """The numbers of sweep points, result rows, distinct runs, and distinct runs not yet stored."""

    points: int
    rows: int
    """Rows of the studies' tables. Rows that differ in no swept key relevant to their study share one run."""
    runs: int
    missing: int


def count_runs(
    scenario: ScenarioSource, out: AnyPath | None = None, *, changes: Mapping[str, Any] | None = None
) -> RunCount:
    """Check the settings of every point, and count the runs, those of reference curves included."""
    with _locate_errors(scenario):
        expansion = ExpandedScenario(load_scenario(scenario, changes))
    row_count, distinct_runs = (
        sum(not run.algorithm_spec.reference_curve for run in expansion.runs),
        find_missing_runs(expansion, None),
    )
    store = RunStore(None if out is None else Path(out) / RUNS_DIRECTORY)
    return RunCount(
        len(expansion.points), row_count, len(distinct_runs), sum(key not in store for key in distinct_runs)
    )


def load(folder: AnyPath) -> Results:
    """Load the results that an earlier run wrote to the directory `folder`."""
    return Results.from_stored(load_results(Path(folder)))


def redraw(folder: AnyPath, *, tracks: bool = True) -> None:
    """Regenerate the report from the results stored in the directory `folder`, without executing any run.

    With `tracks` false, the page shows no movement, and the stored track tables are deleted.
    """
    from wayside.report.html.results_page import write_report

    results = load(folder)
    if not tracks:
        results.manifest["scenario"]["report"] = {"tracks": False}
    with stage_replacement(Path(folder)) as staging_directory:
        write_report(results, staging_directory)
    if not tracks:
        remove_tracks(Path(folder), results.manifest)
    log_dropped_rows(results.manifest["rows"])
