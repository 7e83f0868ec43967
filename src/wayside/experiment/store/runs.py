"""Finished runs, each stored as a ZIP archive under its hash, so that none is executed twice."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

import polars as pl

from wayside.core.errors import InputError
from wayside.experiment.dependencies.states import Dependencies, DependencyChecker
from wayside.study import Outcome

_RECORD_FILE, _TABLES_PREFIX, _FILES_PREFIX = "run.json", "tables/", "files/"
_INVALIDATED_SUFFIX = ".invalidated"


@dataclass(frozen=True)
class InputSummary:
    """The serialized read statistics of a run's input files by path (`rows`), and notes on the inputs."""

    rows: dict[str, dict[str, Any]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    named_vehicles: list[str] = field(default_factory=list)
    """The real vehicles whose names appear in the scenario, which reports must mask."""


def serialize_outcome(
    outcome: Outcome, cpu_s: float, dependencies: Dependencies, inputs: InputSummary
) -> bytes:
    """Return the ZIP archive that `StoredRun` reads. `cpu_s` (s) is added to the metrics."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        record = {
            "metrics": dict(outcome.metrics) | {"cpu_s": cpu_s},
            "notes": outcome.notes,
            "dependencies": vars(dependencies),
            "inputs": vars(inputs),
        }
        archive.writestr(_RECORD_FILE, json.dumps(record, default=lambda number: number.item()))
        for name, table in outcome.tables.items():
            table.rechunk().write_ipc_stream(stream := io.BytesIO(), compression="zstd")
            archive.writestr(_TABLES_PREFIX + name, stream.getvalue())
        for name, content in outcome.files.items():
            archive.writestr(_FILES_PREFIX + name, content, zipfile.ZIP_DEFLATED, 1)
    return buffer.getvalue()


class StoredRun:
    """A run's archive from `serialize_outcome`. Tables and files are read on demand."""

    def __init__(self, data: bytes) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(data))
        record = json.loads(self._archive.read(_RECORD_FILE))
        self.metrics: dict[str, Any] = record["metrics"]
        self.notes: list[str] = record["notes"]
        self.dependencies = Dependencies(**record["dependencies"])
        self.inputs = InputSummary(**record["inputs"])

    def is_intact(self) -> bool:
        """Return whether every member of the archive passes its CRC check."""
        return self._archive.testzip() is None

    def read_tables(self) -> dict[str, pl.DataFrame]:
        """Return the run's tables by name."""
        return {
            name: pl.read_ipc_stream(self._archive.read(_TABLES_PREFIX + name))
            for name in self._list_member_names(_TABLES_PREFIX)
        }

    def list_file_names(self) -> list[str]:
        """Return the names of the files that the run produced."""
        return self._list_member_names(_FILES_PREFIX)

    def read_file(self, name: str) -> bytes:
        """Return the contents of the run's file `name`."""
        return self._archive.read(_FILES_PREFIX + name)

    def _list_member_names(self, prefix: str) -> list[str]:
        return [name.removeprefix(prefix) for name in self._archive.namelist() if name.startswith(prefix)]


@contextmanager
def translate_write_errors(directory: Path) -> Iterator[None]:
    """Convert an `OSError` in the block to an `InputError` that names `directory`."""
    try:
        yield
    except OSError as error:
        hint = (
            "Free disk space or choose another `--out`. Finished runs are kept, and the same command resumes"
        )
        raise InputError(
            f"results cannot be written here ({error.strerror or error})", hint, directory
        ) from None


class RunStore:
    """Finished runs by hash, in `directory`, or in memory if it is None. Processes may share a directory."""

    def __init__(self, directory: Path | None) -> None:
        self._directory, self._memory = directory and directory.absolute(), dict[str, bytes]()
        self._checker = DependencyChecker()

    def __getitem__(self, key: str) -> StoredRun:
        """Return the run, even if it has been invalidated: another command may be collecting it."""
        if self._directory is None:
            return StoredRun(self._memory[key])
        for suffix in (".zip", _INVALIDATED_SUFFIX):
            with suppress(FileNotFoundError):
                return StoredRun((self._directory / f"{key}{suffix}").read_bytes())
        return StoredRun((self._directory / f"{key}.zip").read_bytes())  # It has just been replaced.

    def __contains__(self, key: str) -> bool:
        """Return whether the run is stored intact, and all its dependencies are unchanged."""
        try:
            run = StoredRun(
                (self._directory / f"{key}.zip").read_bytes() if self._directory else self._memory[key]
            )
            is_intact = run.is_intact()
        except (OSError, KeyError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
            return False
        return is_intact and self._checker.is_current(run.dependencies)

    def invalidate_run(self, key: str) -> None:
        """Keep any later command from reusing the stored run, even if this one is interrupted."""
        if self._directory:
            with translate_write_errors(self._directory.parent), suppress(FileNotFoundError):
                (self._directory / f"{key}.zip").replace(self._directory / f"{key}{_INVALIDATED_SUFFIX}")

    def add_run(self, key: str, data: bytes) -> None:
        """Store the archive `data` under `key`, atomically replacing any earlier one."""
        if self._directory is None:
            self._memory[key] = data
            return
        temporary_path = self._directory / f"{uuid4().hex}.incomplete"
        with translate_write_errors(self._directory.parent):
            self._directory.mkdir(parents=True, exist_ok=True)
            try:
                temporary_path.write_bytes(data)
                temporary_path.replace(self._directory / f"{key}.zip")
                (self._directory / f"{key}{_INVALIDATED_SUFFIX}").unlink(missing_ok=True)
            finally:
                temporary_path.unlink(missing_ok=True)
