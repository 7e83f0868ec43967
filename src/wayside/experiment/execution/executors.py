"""Executing runs in this process, or in a pool of local worker processes."""

import os
import pickle
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import psutil

from wayside.core.last_value_cache import LastValueCache
from wayside.experiment.dependencies.isolation import replace_environment
from wayside.experiment.execution.job import RunFailure, RunJob, execute_job
from wayside.study import Trial

TaskResult: TypeAlias = tuple[str, bytes | RunFailure]
_THREAD_COUNT_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "NUMBA_NUM_THREADS",
)
_IDLE_TIMEOUT_SECONDS = 300
_trial_cache = LastValueCache()


@dataclass(frozen=True)
class ExecutorTask:
    """A run's job and trial, each with its hash."""

    key: str
    job: RunJob
    trial_key: str
    trial: Trial


class RunExecutor(Protocol):
    """The interface of executors: a callable from tasks to their results."""

    def __call__(self, tasks: Iterable[ExecutorTask]) -> Iterator[TaskResult]:
        """Yield each task's key with its serialized outcome or its failure, in any order.

        Tasks that share a trial are consecutive in `tasks`.
        """


def execute_in_process(tasks: Iterable[ExecutorTask]) -> Iterator[TaskResult]:
    """Execute `tasks` lazily and sequentially in this process."""
    return ((task.key, execute_job(task.job, task.trial)) for task in tasks)


def execute_serialized_job(job: bytes, trial_key: str, read_trial: Any) -> bytes | RunFailure:
    """Execute a pickled job in a worker, and return its serialized outcome or a picklable failure.

    `read_trial()` returns the pickled trial, and is called only when `trial_key` changes. Nothing is
    unpickled outside the `try`, since a class that cannot be imported would terminate the worker.
    """
    try:
        result = execute_job(
            pickle.loads(job), _trial_cache("trial", trial_key, lambda: pickle.loads(read_trial()))
        )
    except Exception as error:
        result = RunFailure.from_exception(error)
    return result.to_picklable() if isinstance(result, RunFailure) else result


def serialize_object(value: object) -> bytes:
    """Pickle `value` with cloudpickle, which serializes classes from a script or a notebook by value."""
    import cloudpickle

    return bytes(cloudpickle.dumps(value))


def create_worker_crash_failure() -> RunFailure:
    """Return the failure of a run whose worker process died repeatedly."""
    message = "this run's worker process died, also when retried alone: it crashed, or ran out of memory"
    return RunFailure(RuntimeError(message), f"RuntimeError: {message}\n")


@dataclass(frozen=True)
class _SerializedTask:
    key: str
    job: bytes
    trial: Path


class LocalPoolExecutor:
    """Executes tasks in a loky process pool, which needs no `if __name__` guard in the caller.

    Each trial is serialized once, to a temporary file that the workers read.
    """

    def __init__(self, worker_count: int) -> None:
        self._worker_count = worker_count
        self._running: dict[Future[bytes | RunFailure], _SerializedTask] = {}
        self._task_counts_by_trial = Counter[Path]()

    def __call__(self, tasks: Iterable[ExecutorTask]) -> Iterator[TaskResult]:
        for _ in range(self._worker_count):  # Workers import while the first trial is built.
            self._get_pool().submit(int)
        with tempfile.TemporaryDirectory(prefix="wayside-") as directory:
            try:
                for task in tasks:
                    self._start_task(self._serialize_task(task, Path(directory)))
                    while len(self._running) >= 2 * self._worker_count:
                        yield from self._collect_finished_tasks()
                while self._running:
                    yield from self._collect_finished_tasks()
            finally:
                if self._running:
                    self._get_pool().shutdown(kill_workers=True)

    def _get_pool(self) -> Any:
        from loky import get_reusable_executor

        # By default loky restarts a worker that has grown by 300 MB, which importing PyTorch alone can do.
        growth_limit = {"LOKY_MAX_MEMORY_LEAK_SIZE": str(psutil.virtual_memory().total)}
        environment = dict.fromkeys(_THREAD_COUNT_VARIABLES, "1") | growth_limit
        initializer_options = {
            "initializer": _prepare_worker,
            "initargs": (os.getpid(), Path.cwd(), sys.path.copy()),
        }
        return get_reusable_executor(
            self._worker_count, timeout=_IDLE_TIMEOUT_SECONDS, env=environment, **initializer_options
        )

    def _serialize_task(self, task: ExecutorTask, directory: Path) -> _SerializedTask:
        path = directory / task.trial_key
        if path not in self._task_counts_by_trial:
            for unused_path in [
                trial_path for trial_path, task_count in self._task_counts_by_trial.items() if not task_count
            ]:
                unused_path.unlink()
                del self._task_counts_by_trial[unused_path]
            path.write_bytes(serialize_object(task.trial))
        self._task_counts_by_trial[path] += 1
        return _SerializedTask(task.key, serialize_object(task.job), path)

    def _submit_task(self, serialized_task: _SerializedTask) -> Future[bytes | RunFailure]:
        future: Future[bytes | RunFailure] = self._get_pool().submit(
            _run_in_environment,
            dict(os.environ),
            serialized_task.job,
            str(serialized_task.trial),
            serialized_task.trial.read_bytes,
        )
        return future

    def _start_task(self, serialized_task: _SerializedTask) -> None:
        self._running[self._submit_task(serialized_task)] = serialized_task

    def _collect_finished_tasks(self) -> Iterator[TaskResult]:
        finished_futures = wait(self._running, return_when=FIRST_COMPLETED).done
        # A worker crash fails all pending runs. Retried one at a time, only the faulty run crashes again.
        if any(isinstance(future.exception(), BrokenExecutor) for future in finished_futures):
            finished_futures = wait(self._running).done
        for future in sorted(finished_futures, key=lambda future: future.exception() is not None):
            serialized_task = self._running[future]
            final_future = self._submit_task(serialized_task) if future.exception() else future
            result = create_worker_crash_failure() if final_future.exception() else final_future.result()
            del self._running[future]
            self._task_counts_by_trial[serialized_task.trial] -= 1
            yield serialized_task.key, result


def _run_in_environment(environment: dict[str, str], *arguments: Any) -> bytes | RunFailure:
    """A worker outlives a command, and a plug-in must see the caller's present environment variables."""
    replace_environment(environment | dict.fromkeys(_THREAD_COUNT_VARIABLES, "1"))
    return execute_serialized_job(*arguments)


def _prepare_worker(parent_pid: int, working_directory: Path, search_path: list[str]) -> None:
    os.chdir(working_directory)
    sys.path[:] = search_path
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    """Exit this worker once the parent process has ended, so that a killed command leaves no orphans."""
    while os.getppid() == parent_pid:
        time.sleep(0.5)
    os._exit(1)
