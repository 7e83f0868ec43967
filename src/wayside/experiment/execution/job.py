"""Executing a single run, in this process or in a worker."""

import pickle
import sys
import traceback
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from threadpoolctl import ThreadpoolController

from wayside.core.errors import InputError
from wayside.core.jit.kernels import CpuTimer
from wayside.core.plugin_loader import get_worker_path, hash_plugin_sources, read_plugin_sources
from wayside.core.randomness import SeededGlobalGenerators
from wayside.core.registry import AlgorithmEntry
from wayside.experiment.dependencies.states import compute_file_digest
from wayside.experiment.scenario.expansion import build_algorithm, format_algorithm_location, locate_errors
from wayside.experiment.scenario.hashing import create_file_changed_error
from wayside.experiment.scenario.plugins import PluginCode
from wayside.experiment.store.runs import InputSummary, serialize_outcome
from wayside.study import Trial


@dataclass(frozen=True)
class RunJob:
    """Everything except the trial that a process needs to execute one run."""

    study: str
    entry: AlgorithmEntry
    plugin_code: PluginCode
    file_digests: dict[Path, str]
    """The files that the parameters name, with the SHA-256 that each had when the run got its hash."""
    inputs: InputSummary


@dataclass(frozen=True)
class RunFailure:
    """The exception that ended a run, and the message to show for it."""

    error: BaseException
    message: str

    @classmethod
    def from_exception(cls, error: BaseException) -> "RunFailure":
        """Wrap `error`. The message is its traceback, or only its text for an `InputError`."""
        return cls(
            error, str(error) if isinstance(error, InputError) else "".join(traceback.format_exception(error))
        )

    def to_picklable(self) -> "RunFailure":
        """Return a copy that another process can unpickle without importing a user's exception class."""
        error = self.error
        try:
            if type(error).__module__.partition(".")[0] not in ("builtins", "wayside"):
                raise TypeError
            error = pickle.loads(pickle.dumps(error))
        except Exception:
            error = RuntimeError(repr(error))
        if not isinstance(error, InputError):
            error.add_note(f"In the worker:\n{self.message}")
        return RunFailure(error, self.message)


@cache
def _get_thread_pool_controller(module_count: int) -> ThreadpoolController:
    return ThreadpoolController()


def _limit_to_one_thread() -> Any:
    """Sums split over threads round differently, and a result must not depend on `--jobs`."""
    # The thread pools are looked up again only after new imports.
    return _get_thread_pool_controller(len(sys.modules)).limit(limits=1)


def execute_job(job: RunJob, trial: Trial) -> bytes | RunFailure:
    """Run the job's algorithm on `trial` in one thread, and return the serialized outcome or the failure."""
    try:
        _check_plugins_unchanged(job.plugin_code)
        timer = CpuTimer()
        with locate_errors(format_algorithm_location(job.study, job.entry)):
            trial.import_dependencies()
            with job.plugin_code.track_dependencies() as dependencies:
                # A plug-in may draw random numbers while it is imported or constructed.
                with SeededGlobalGenerators(0) if job.plugin_code else nullcontext():
                    algorithm = build_algorithm(job.study, job.entry)
                    trial.validate_algorithm(algorithm)
                algorithm.import_dependencies()
                with _limit_to_one_thread(), timer.measure_time():
                    outcome = trial.run_algorithm(algorithm)
        if any(
            compute_file_digest(get_worker_path(path)) != digest for path, digest in job.file_digests.items()
        ):
            dependencies.unverifiable_reason = "a file that a parameter names changed during the command"
        return serialize_outcome(outcome, timer.elapsed_seconds, dependencies, job.inputs)
    except (Exception, SystemExit) as error:
        return RunFailure.from_exception(error)


def _check_plugins_unchanged(code: PluginCode) -> None:
    for file, digest in code.files.items():
        if hash_plugin_sources(read_plugin_sources(get_worker_path(file))) != digest:
            raise create_file_changed_error(file)
