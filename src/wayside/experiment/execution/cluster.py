"""Executing runs on a Dask cluster, whose workers need no shared file system."""

import inspect
import sys
import sysconfig
import tempfile
import threading
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4

from wayside.core.disk_cache import compute_fingerprint
from wayside.core.errors import InputError
from wayside.core.plugin_loader import install_worker_copies
from wayside.experiment.execution.executors import (
    ExecutorTask,
    TaskResult,
    create_worker_crash_failure,
    execute_serialized_job,
    serialize_object,
)
from wayside.experiment.execution.job import RunFailure
from wayside.experiment.scenario.hashing import get_package_versions, get_wayside_digest

_CONNECT_TIMEOUT_SECONDS = 15
_MAX_DIRECTORY_BYTES = 10**9
_run_lock = threading.Lock()


@contextmanager
def connect_to_cluster(cluster: Any) -> Iterator[Any]:
    """Yield a Dask `Client` for an address or a scheduler file. A caller's own client is left open."""
    if not isinstance(cluster, str | Path):
        yield cluster
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a cluster needs Dask", 'Install it with: pip install "wayside[cluster]"') from None
    try:
        connection_options: dict[str, Any] = {
            "scheduler_file" if Path(cluster).is_file() else "address": str(cluster)
        }
        client = Client(**connection_options, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        message = f"no Dask scheduler responds at {cluster} ({error})"
        raise InputError(message, "Start `dask scheduler`, and give the address that it prints") from None
    with client:
        yield client


class ClusterExecutor:
    """Executes tasks on Dask workers, to which it sends the files under `paths`.

    Trials and files are uploaded as task results, which the scheduler can recompute if a worker is lost.
    """

    def __init__(self, client: Any, paths: Iterable[Path]) -> None:
        self._client = client
        self._files = {
            file: file.read_bytes() for path in sorted(paths) for file in _list_files_to_send(path)
        }

    def __call__(self, tasks: Iterable[ExecutorTask]) -> Iterator[TaskResult]:
        from distributed import as_completed

        files_future = trial = self._upload_data(self._files)
        trial_key = ""
        running, run_keys = as_completed(loop=self._client.loop), dict[str, str]()
        with ExitStack() as stack:
            stack.callback(lambda: self._client.cancel(list(running.futures)))
            for task in tasks:
                _register_pickle_by_value(task.job.entry.name, stack)
                if task.trial_key != trial_key:
                    trial_key, trial = task.trial_key, self._upload_data(serialize_object(task.trial))
                future_key = f"wayside-run-{uuid4().hex}"
                run_keys[future_key] = task.key
                running.add(
                    self._client.submit(
                        _execute_on_worker,
                        serialize_object(task.job),
                        f"of {trial.key}",
                        trial,
                        files_future,
                        _get_software_versions(),
                        key=future_key,
                    )
                )
                while run_keys and (running.has_ready() or len(run_keys) >= self._get_max_pending_tasks()):
                    yield _get_task_result(next(running), run_keys)
            while run_keys:
                yield _get_task_result(next(running), run_keys)

    def _upload_data(self, data: object) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(_OpaqueData(data), key=f"wayside-input-{uuid4().hex}")

    def _get_max_pending_tasks(self) -> int:
        """Return twice the current thread count, at least 8. It is queried each time, as workers may join."""
        return max(8, 2 * int(self._client.scheduler_info(n_workers=0).get("total_threads", 0)))


def _list_files_to_send(path: Path) -> list[Path]:
    """A directory over `_MAX_DIRECTORY_BYTES` is not sent; workers then need it at the same path."""
    if not path.is_dir():
        return [path] * (path.is_absolute() and path.is_file())
    files = sorted(file for file in path.rglob("*") if file.is_file())
    return files if sum(file.stat().st_size for file in files) <= _MAX_DIRECTORY_BYTES else []


class _OpaqueData:
    """Data that Dask does not search for keys."""

    def __init__(self, data: object) -> None:
        self._data = data

    def __call__(self) -> object:
        return self._data


def _get_task_result(future: Any, run_keys: dict[str, str]) -> TaskResult:
    from distributed import KilledWorker

    key = run_keys.pop(future.key)
    try:
        return key, future.result()
    except KilledWorker:
        return key, create_worker_crash_failure()
    except (CancelledError, OSError) as error:
        hint = "Finished runs are kept, and the same command resumes"
        raise InputError(f"the connection to the cluster was lost ({type(error).__name__})", hint) from None
    except Exception as error:
        return key, RunFailure.from_exception(error)


def _register_pickle_by_value(algorithm_class: object, stack: ExitStack) -> None:
    """Pickle the user modules that define `algorithm_class` by value, until `stack` is closed."""
    import cloudpickle

    for base in algorithm_class.__mro__ if isinstance(algorithm_class, type) else ():
        module = inspect.getmodule(base)
        file = getattr(module, "__file__", None)
        is_installed = not file or file.startswith((sysconfig.get_path("purelib"), sys.base_prefix))
        if not (
            is_installed
            or base.__module__.startswith("wayside.")
            or base.__module__ in cloudpickle.list_registry_pickle_by_value()
        ):
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)


def _get_software_versions() -> dict[str, str]:
    """Return the versions that workers must match. A local version label, such as +cpu, may differ."""
    return {name: version.partition("+")[0] for name, version in get_package_versions().items()} | {
        "Wayside's code": get_wayside_digest()
    }


@cache
def _get_scratch_directory() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="wayside-")


def _execute_on_worker(
    job: bytes, trial_key: str, trial: bytes, files: dict[Path, bytes], expected_versions: dict[str, str]
) -> bytes | RunFailure:
    if mismatched_names := [
        name for name, version in _get_software_versions().items() if expected_versions.get(name) != version
    ]:
        message = (
            f"a worker has another version of {' and of '.join(mismatched_names)}, "
            "so its results could differ"
        )
        return RunFailure.from_exception(
            InputError(message, "Install the same versions everywhere, and restart the workers")
        )
    with _run_lock:  # Random generators and the CPU clock belong to the whole process.
        install_worker_copies(files, Path(_get_scratch_directory().name, compute_fingerprint(files.items())))
        return execute_serialized_job(job, trial_key, lambda: trial)
