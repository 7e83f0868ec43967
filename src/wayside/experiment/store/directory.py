"""Result directories. New results are staged and then renamed into place; earlier ones are archived."""

import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

import polars as pl
from filelock import FileLock

from wayside.core.errors import InputError
from wayside.experiment.analysis.comparison import build_summary_table
from wayside.experiment.analysis.results import (
    FORMAT_VERSION,
    ParquetTables,
    StoredResults,
    serialize_parquet,
)
from wayside.experiment.scenario.studies import STUDIES
from wayside.experiment.store.runs import translate_write_errors
from wayside.io.sources import wrap_read_errors
from wayside.study import escape_spreadsheet_formulas
from wayside.world.map_tables import MOVEMENT_TABLES

MANIFEST_FILE, TABLES_DIRECTORY, FILES_DIRECTORY, EARLIER_DIRECTORY, RUNS_DIRECTORY = (
    "manifest.json",
    "tables",
    "files",
    "earlier",
    ".runs",
)
REPORT_FILE, FIGURES_DIRECTORY, LATEX_DIRECTORY = "report.html", "report-figures", "report-tables"
_INCOMPLETE_MARKER = ".incomplete"
_CSV_FILES = (f"{study}{part}.csv" for study in STUDIES for part in ("", "-summary"))
_MANAGED_NAMES = (
    *_CSV_FILES,
    TABLES_DIRECTORY,
    FILES_DIRECTORY,
    FIGURES_DIRECTORY,
    LATEX_DIRECTORY,
    REPORT_FILE,
    MANIFEST_FILE,
)


def check_output_directory(
    output_directory: Path, names: Sequence[str] = _MANAGED_NAMES, manifest_name: str = MANIFEST_FILE
) -> None:
    """Raise an `InputError` if `output_directory` is not writable, or has unmanaged files among `names`.

    Called before the runs, so that a command fails early. A valid `manifest_name` marks the files as managed
    by Wayside.
    """
    try:
        with tempfile.TemporaryFile(
            dir=next(
                path for path in (output_directory, *output_directory.absolute().parents) if path.exists()
            )
        ):
            pass
    except OSError as error:
        raise InputError(
            f"results cannot be written here ({error.strerror})", "Choose another `--out`", output_directory
        ) from None
    # Another command may be committing its results concurrently.
    with FileLock(output_directory / ".lock") if (output_directory / ".lock").exists() else nullcontext():
        existing_names = [name for name in names if (output_directory / name).exists()]
        is_managed = (
            "format_version" in _read_manifest(output_directory, manifest_name)
            or (output_directory / _INCOMPLETE_MARKER).exists()
        )
    if existing_names and not is_managed:
        message = f"the directory contains {existing_names[0]}, which is not part of Wayside's results"
        raise InputError(message, "Move it elsewhere, or choose another `--out`", output_directory)


@contextmanager
def _create_staging_directory(output_directory: Path) -> Iterator[Path]:
    with translate_write_errors(output_directory):
        (staging_directory := output_directory / f".incomplete-{uuid4().hex}").mkdir(parents=True)
        try:
            yield staging_directory
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)


@contextmanager
def stage_results(results: StoredResults, output_directory: Path) -> Iterator[Path]:
    """Write `results` to a staging directory, and yield it so that a report can be added.

    The files are then moved to `output_directory`, even if the block raised an exception.
    """
    with _create_staging_directory(output_directory) as staging_directory:
        (staging_directory / TABLES_DIRECTORY).mkdir()
        for study, table in results.items():
            for name, rows in {study: table, f"{study}-summary": build_summary_table(results, study)}.items():
                (staging_directory / f"{name}.csv").write_bytes(
                    escape_spreadsheet_formulas(rows).write_csv().encode()
                )
        for name, data in (
            {study: serialize_parquet(table) for study, table in results.items()}
            | results.tables.parquet_bytes
        ).items():
            (staging_directory / TABLES_DIRECTORY / f"{name}.parquet").write_bytes(data)
        for name, content in results.files.items():
            (staging_directory / FILES_DIRECTORY).mkdir(exist_ok=True)
            (staging_directory / FILES_DIRECTORY / name).write_bytes(content)
        _write_manifest(results.manifest, staging_directory)
        try:
            yield staging_directory
        finally:
            _commit_staged_files(staging_directory, output_directory, _MANAGED_NAMES)


@contextmanager
def stage_replacement(
    output_directory: Path, names: Sequence[str] = (FIGURES_DIRECTORY, LATEX_DIRECTORY, REPORT_FILE)
) -> Iterator[Path]:
    """Yield a staging directory whose `names` replace those in `output_directory` if the block succeeds."""
    with _create_staging_directory(output_directory) as staging_directory:
        yield staging_directory
        _commit_staged_files(staging_directory, output_directory, names)


def _commit_staged_files(staging_directory: Path, output_directory: Path, names: Sequence[str]) -> None:
    """Archive the existing `names`, and move the staged ones to `output_directory`.

    The manifest, the last of `names`, is removed first and added last, so a partial set of files never loads.
    `_INCOMPLETE_MARKER` marks the directory as Wayside's while it has no manifest.
    """
    with FileLock(output_directory / ".lock"):
        (output_directory / _INCOMPLETE_MARKER).touch()
        _archive_earlier_results(output_directory, names)
        for name in names:
            if (staging_directory / name).exists():
                (staging_directory / name).rename(output_directory / name)
        (output_directory / _INCOMPLETE_MARKER).unlink()


@contextmanager
def open_new_file(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file that is renamed to `path` once it is complete. An existing file is refused."""
    temporary_path = path.parent / f".incomplete-{uuid4().hex}"
    try:
        _refuse_existing_file(path)
        file = temporary_path.open("xb")
    except OSError as error:
        raise InputError(
            f"the file cannot be created ({error.strerror})", "Choose another `--out`", path
        ) from None
    try:
        with file:
            yield file
        _refuse_existing_file(path)
        temporary_path.rename(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _refuse_existing_file(path: Path) -> None:
    if path.exists() or path.is_symlink():
        raise InputError("the file cannot be created (File exists)", "Choose another `--out`", path)


def remove_tracks(output_directory: Path, manifest: dict[str, Any]) -> None:
    """Delete the track tables, and the maps and reports with tracks, from current and earlier results.

    `manifest`, which records that tracks are off, replaces the stored one.
    """
    with (
        _create_staging_directory(output_directory) as staging_directory,
        FileLock(output_directory / ".lock"),
    ):
        for directory in (output_directory, *(output_directory / EARLIER_DIRECTORY).glob("*")):
            for name in MOVEMENT_TABLES:
                (directory / TABLES_DIRECTORY / f"{name}.parquet").unlink(missing_ok=True)
            map_files = list((directory / FIGURES_DIRECTORY).glob("map.*"))
            # Tracks are the only raster image on a map.
            if any(b"<image" in file.read_bytes() for file in map_files if file.suffix == ".svg"):
                for file in (*map_files, directory / REPORT_FILE):
                    file.unlink(missing_ok=True)
        _write_manifest(manifest, staging_directory)
        (staging_directory / MANIFEST_FILE).replace(output_directory / MANIFEST_FILE)


def _write_manifest(manifest: dict[str, Any], directory: Path) -> None:
    (directory / MANIFEST_FILE).write_text(json.dumps(manifest, indent=2, ensure_ascii=False), "utf-8")


def _archive_earlier_results(output_directory: Path, managed_names: Sequence[str]) -> None:
    if earlier_paths := [
        output_directory / name for name in managed_names if (output_directory / name).exists()
    ]:
        timestamp = datetime.fromtimestamp(earlier_paths[-1].stat().st_mtime).strftime("%Y-%m-%d_%H-%M-%S")
        candidate_directories = (
            output_directory / EARLIER_DIRECTORY / (f"{timestamp}_{number}" if number else timestamp)
            for number in count()
        )
        archive_directory = next(path for path in candidate_directories if not path.exists())
        archive_directory.mkdir(parents=True)
        for path in reversed(earlier_paths):
            path.rename(archive_directory / path.name)


def load_results(output_directory: Path) -> StoredResults:
    """Load the results in `output_directory`. Raise an `InputError` if they are missing or too new."""
    manifest = _read_manifest(output_directory)
    if not isinstance(format_version := manifest.get("format_version"), int):
        if (output_directory / _INCOMPLETE_MARKER).exists():
            raise InputError(
                "the command that wrote these results did not finish", "Run it again", output_directory
            )
        raise InputError(
            f"the directory has no readable {MANIFEST_FILE}",
            "Give a directory that `wayside run` wrote",
            output_directory,
        )
    if format_version > FORMAT_VERSION:
        raise InputError(
            f"these results are in format {format_version}, "
            f"which is newer than the supported format {FORMAT_VERSION}",
            "Upgrade Wayside",
            output_directory,
        )
    tables = {
        file.stem: file.read_bytes()
        for file in sorted((output_directory / TABLES_DIRECTORY).glob("*.parquet"))
    }
    files = {
        file.name: file.read_bytes()
        for file in sorted((output_directory / FILES_DIRECTORY).glob("*"))
        if file.is_file()
    }
    with wrap_read_errors(output_directory / TABLES_DIRECTORY):
        metrics = {study: pl.read_parquet(tables.pop(study)) for study in STUDIES if study in tables}
    return StoredResults(metrics, ParquetTables(tables), manifest, files)


def _read_manifest(output_directory: Path, manifest_name: str = MANIFEST_FILE) -> dict[str, object]:
    try:
        manifest = json.loads((output_directory / manifest_name).read_text("utf-8"))
    except (OSError, ValueError):
        return {}
    return manifest if isinstance(manifest, dict) else {}
