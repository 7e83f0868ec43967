"""Executing the runs of a scenario that are not yet stored."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from wayside.core.errors import InputError
from wayside.core.memory import get_available_memory
from wayside.core.randomness import SeededGlobalGenerators
from wayside.experiment.analysis.results import StoredResults
from wayside.experiment.dependencies.states import find_outdated_runs
from wayside.experiment.execution.cluster import ClusterExecutor
from wayside.experiment.execution.collection import collect_results
from wayside.experiment.execution.executors import (
    ExecutorTask,
    LocalPoolExecutor,
    RunExecutor,
    execute_in_process,
)
from wayside.experiment.execution.job import RunFailure, RunJob
from wayside.experiment.execution.manifest import build_manifest
from wayside.experiment.execution.trial_factory import TrialFactory
from wayside.experiment.scenario.expansion import (
    ExpandedScenario,
    RunSpec,
    build_algorithm,
    format_algorithm_location,
    locate_errors,
)
from wayside.experiment.scenario.hashing import create_file_changed_error
from wayside.experiment.store.runs import InputSummary, RunStore
from wayside.study import Trial
from wayside.world.map_tables import build_map_tables
from wayside.world.settings import TraceSettings


class ProgressObserver:
    """Receives progress notifications. This base class ignores them."""

    def start_stage(self, description: str) -> None:
        """Report that the stage `description` has started."""

    def update_run_count(self, done: int, total: int) -> None:
        """Report that `done` of `total` runs have finished or failed."""


@dataclass(frozen=True)
class WorkerOptions:
    """Where runs execute: in up to `jobs` local processes (None for automatic), or on a Dask `client`."""

    jobs: int | None = None
    client: Any = None

    def __post_init__(self) -> None:
        if self.jobs is not None and (self.jobs < 1 or self.client is not None):
            raise InputError(
                f"`jobs` cannot be {self.jobs}", "Give 1 or more, or omit it when using a cluster"
            )


def find_missing_runs(expansion: ExpandedScenario, store: RunStore | None) -> dict[str, RunSpec]:
    """Return the runs that `store` lacks, by hash, grouped by world and trial."""
    world_order = {
        key: index for index, key in enumerate(dict.fromkeys(point.world_key for point in expansion.points))
    }
    trial_order = {
        key: index for index, key in enumerate(dict.fromkeys(run.trial_key for run in expansion.runs))
    }
    # Each study's first run is scheduled first, so that workers compile different engines in parallel.
    first_runs = [
        run
        for run in expansion.runs
        if run.point is expansion.points[0] and run.algorithm_index == run.seed == 0
    ]
    ordered_runs = first_runs + sorted(
        expansion.runs,
        key=lambda run: (world_order[run.point.world_key], run.seed, run.study, trial_order[run.trial_key]),
    )
    distinct_runs = dict[str, RunSpec]()
    for run in ordered_runs:
        distinct_runs.setdefault(run.key, run)
    return {key: run for key, run in distinct_runs.items() if store is None or key not in store}


class ScenarioRunner:
    """Executes a scenario's missing runs and collects the results. `failures` has failed runs by hash."""

    def __init__(
        self,
        expansion: ExpandedScenario,
        store: RunStore,
        observer: ProgressObserver,
        trial_factory: TrialFactory | None = None,
    ) -> None:
        self._expansion, self._store, self._observer = expansion, store, observer
        self._trial_factory = trial_factory or TrialFactory()
        self.failures: dict[str, RunFailure] = {}
        self._checked_keys: dict[str, str] = {}

    def execute_runs(self, workers: WorkerOptions, fresh: bool) -> StoredResults:
        """Execute the missing runs, or all runs if `fresh`, and return the scenario's results.

        The first sweep point is validated before any run starts. Later errors fail only the affected runs.
        """
        expansion, trial_factory, first_point = (
            self._expansion,
            self._trial_factory,
            self._expansion.points[0],
        )
        self._observer.start_stage("Reading the inputs")
        for name in first_point.algorithm_specs:
            trial_factory.get_study(first_point, name)
        self._observer.start_stage("Building the world")
        world = trial_factory.get_world(first_point, 0)
        required_bytes = max(
            self._validate_run(run) for run in expansion.runs if run.point is first_point and not run.seed
        )
        manifest = build_manifest(
            expansion,
            world,
            [trial_factory.summarize_inputs(first_point, name, 0) for name in first_point.algorithm_specs],
        )
        tables = build_map_tables(world, expansion.scenario.report.tracks)
        del world
        missing_runs = find_missing_runs(expansion, None if fresh else self._store)
        for key in missing_runs if fresh else ():
            self._store.invalidate_run(key)
        self._observer.start_stage("Running")
        self._observer.update_run_count(stored_count := 0, len(missing_runs))
        if missing_runs:
            with closing(  # type: ignore[type-var]
                self._create_executor(workers, missing_runs, required_bytes)(
                    self._iterate_tasks(missing_runs)
                )
            ) as results:
                for key, result in results:
                    if isinstance(result, RunFailure):
                        self.failures[key] = result
                    else:
                        self._store.add_run(key, result)
                        stored_count += 1
                    self._observer.update_run_count(stored_count + len(self.failures), len(missing_runs))
        self._observer.start_stage("Collecting the results")
        self._fail_outdated_runs()
        manifest["runs_done_now"] = stored_count
        return collect_results(expansion, self._store, self.failures, manifest, tables)

    def _validate_run(self, run: RunSpec) -> int:
        """Validate the run's algorithm against its trial, and return the memory that it needs, in bytes."""
        trial = self._trial_factory.get_trial(run.point, run.study, run.seed)
        location, generators = (
            format_algorithm_location(run.study, run.algorithm_spec.entry),
            SeededGlobalGenerators(run.seed),
        )
        with locate_errors(location), run.plugin_code.track_dependencies() as dependencies, generators:
            trial.validate_algorithm(algorithm := build_algorithm(run.study, run.algorithm_spec.entry))
            required_bytes = trial.check_setup(algorithm)
        self._expansion.worker_paths |= set(map(Path, dependencies.get_file_digests()))
        return required_bytes

    def _fail_outdated_runs(self) -> None:
        """Runs that read different versions of one file must not be compared with each other."""
        keys = {run.key for run in self._expansion.runs if run.plugin_code} - self.failures.keys()
        for key, path in find_outdated_runs({key: self._store[key].dependencies for key in keys}).items():
            self.failures[key] = RunFailure.from_exception(create_file_changed_error(path))

    def _create_executor(
        self, workers: WorkerOptions, missing_runs: dict[str, RunSpec], bytes_per_worker: int
    ) -> RunExecutor:
        if workers.client is not None:
            return ClusterExecutor(workers.client, self._expansion.worker_paths)
        worker_count = workers.jobs or min(
            len({(id(run.point), run.seed) for run in missing_runs.values()}), _count_cpu_cores()
        )
        worker_count = min(
            worker_count, len(missing_runs), max(1, get_available_memory() // max(1, bytes_per_worker))
        )
        return LocalPoolExecutor(worker_count) if worker_count > 1 else execute_in_process

    def _iterate_tasks(self, missing_runs: dict[str, RunSpec]) -> Iterator[ExecutorTask]:
        for trial_key, group in groupby(missing_runs.items(), lambda entry: entry[1].trial_key):
            runs = dict(group)
            try:
                trial, inputs = self._prepare_trial(next(iter(runs.values())))
            except Exception as error:
                self.failures |= dict.fromkeys(runs, RunFailure.from_exception(error))
                continue
            for key, run in runs.items():
                job = RunJob(
                    run.study,
                    run.algorithm_spec.entry,
                    run.plugin_code,
                    run.algorithm_spec.file_digests,
                    inputs,
                )
                yield ExecutorTask(key, job, trial_key, trial)

    def _prepare_trial(self, run: RunSpec) -> tuple[Trial, InputSummary]:
        trial = self._trial_factory.get_trial(run.point, run.study, run.seed)
        # A trace is read once for all seeds, and checking its many files again would be slow.
        uses_trace = isinstance(run.point.scenario.mobility, TraceSettings)
        read_key = run.point.study_keys[run.study] if uses_trace else run.trial_key
        if self._checked_keys.get(run.study) != read_key:
            self._expansion.hasher.check_inputs_unchanged()
            self._checked_keys[run.study] = read_key
        return trial, self._trial_factory.summarize_inputs(run.point, run.study, run.seed)


def _count_cpu_cores() -> int:
    from loky import cpu_count

    return int(cpu_count())
