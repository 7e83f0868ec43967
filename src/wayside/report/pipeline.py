"""The pipeline of the `run` command: execute the runs, store the results and write the report."""

from contextlib import nullcontext
from pathlib import Path

from wayside.core.errors import InputError
from wayside.experiment.execution.cluster import connect_to_cluster
from wayside.experiment.execution.runner import ScenarioRunner, WorkerOptions
from wayside.experiment.scenario.expansion import ExpandedScenario
from wayside.experiment.scenario.settings import Scenario
from wayside.experiment.store.directory import (
    RUNS_DIRECTORY,
    check_output_directory,
    stage_results,
)
from wayside.experiment.store.runs import RunStore
from wayside.io.read_statistics import log_dropped_rows
from wayside.report.results import Results
from wayside.report.terminal import ProgressBar


def run_and_report(
    scenario: Scenario,
    output_directory: Path | None,
    workers: WorkerOptions,
    fresh: bool = False,
    report: bool = True,
) -> Results:
    """Execute the runs that are not stored in `output_directory`, or all of them if `fresh`.

    With `output_directory` None nothing is written. If runs fail, the others are stored, and the first
    error is raised with them as its attribute `results`.
    """
    if output_directory:
        check_output_directory(output_directory)
    progress = ProgressBar()
    with progress.display:
        runner = ScenarioRunner(
            ExpandedScenario(scenario),
            RunStore(output_directory and output_directory / RUNS_DIRECTORY),
            progress,
        )
        with nullcontext() if workers.client is None else connect_to_cluster(workers.client) as client:
            results = Results.from_stored(runner.execute_runs(WorkerOptions(workers.jobs, client), fresh))
        if output_directory and results:
            with stage_results(results, output_directory) as staging_directory:
                if report:
                    from wayside.report.html.results_page import write_report

                    progress.start_stage("Drawing the report")
                    write_report(results, staging_directory)
    log_dropped_rows(results.manifest["rows"])
    if errors := [failure.error for failure in runner.failures.values()]:
        first_error = next((error for error in errors if not isinstance(error, InputError)), errors[0])
        vars(first_error)["results"] = results
        raise first_error
    return results
