"""Collecting finished runs into result tables, without holding all their detail tables in memory."""

import io
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import PurePath
from typing import Any

import polars as pl

from wayside.experiment.analysis.bounds import tabulate_bounds
from wayside.experiment.analysis.results import LazyMapping, ParquetTables, StoredResults, serialize_parquet
from wayside.experiment.execution.job import RunFailure
from wayside.experiment.scenario.expansion import ExpandedScenario, RunSpec
from wayside.experiment.scenario.sweep import to_cell_value
from wayside.experiment.store.runs import RunStore, StoredRun

_ROWS_PER_CHUNK, _RUNS_PER_CHUNK = 100_000, 200


class _DetailTableBuilder:
    """Concatenates the runs' detail tables with label columns, compressing them to Parquet in chunks."""

    def __init__(self, labels: pl.DataFrame) -> None:
        self._labels, self._chunks = labels, list[bytes]()
        self._pending_tables: list[tuple[int, pl.DataFrame]] = []
        self._pending_row_count = 0

    def add_rows(self, run_index: int, rows: pl.DataFrame) -> None:
        self._pending_tables.append((run_index, rows))
        self._pending_row_count += rows.height
        if self._pending_row_count > _ROWS_PER_CHUNK or len(self._pending_tables) > _RUNS_PER_CHUNK:
            self._flush_pending_tables()

    def _flush_pending_tables(self) -> None:
        if self._pending_tables:
            run_indices, parts = zip(*self._pending_tables, strict=True)
            run_index_per_row = (
                pl.Series(run_indices)
                .repeat_by(pl.Series([part.height for part in parts]))
                .explode()
                .drop_nulls()
            )
            rows = pl.concat(parts, how="diagonal_relaxed")
            self._chunks.append(
                serialize_parquet(
                    self._labels[run_index_per_row].hstack(rows.drop(self._labels.columns, strict=False))
                )
            )
            self._pending_tables, self._pending_row_count = [], 0

    def to_parquet(self) -> bytes:
        self._flush_pending_tables()
        if len(self._chunks) == 1:
            return self._chunks[0]
        parts = pl.concat([pl.scan_parquet(part) for part in self._chunks], how="diagonal_relaxed")
        parts.sink_parquet(buffer := io.BytesIO(), row_group_size=_ROWS_PER_CHUNK)
        return buffer.getvalue()


def collect_results(
    expansion: ExpandedScenario,
    store: RunStore,
    failures: Mapping[str, RunFailure],
    manifest: dict[str, Any],
    tables: Mapping[str, pl.DataFrame],
) -> StoredResults:
    """Combine the stored runs of `expansion`, except `failures`, with the additional `tables`.

    `manifest` is updated in place with the runs' inputs, notes and failures.
    """
    labels, point_indices = (
        _build_label_columns(expansion),
        {id(point): index for index, point in enumerate(expansion.points)},
    )
    rows: dict[str, dict[int, dict[str, Any]]] = defaultdict(dict)
    detail_tables: dict[str, _DetailTableBuilder] = defaultdict(lambda: _DetailTableBuilder(labels))
    files: dict[str, Callable[[], bytes]] = {}
    notes = dict.fromkeys(manifest["notes"])
    for run_index, run in enumerate(expansion.runs):
        key, label = run.key, run.algorithm_spec.entry.label
        if key in failures:
            continue
        stored_run = store[key]
        _merge_inputs(manifest, stored_run)
        notes |= dict.fromkeys(stored_run.inputs.notes)
        if run.algorithm_spec.reference_curve:
            rows[f"{run.study}_reference"][run_index] = {"point": label} | stored_run.metrics
            continue
        rows[run.study][run_index] = stored_run.metrics
        for name, table in stored_run.read_tables().items():
            detail_tables[f"{run.study}_{name}"].add_rows(run_index, table)
        stem = _format_file_stem(run, point_indices[id(run.point)] + 1 if run.point.swept_values else 0)
        for name in stored_run.list_file_names():
            # After an edit to a dependency, a later command stores another run under the same key.
            is_replaceable = bool(stored_run.dependencies.states)
            loader = (
                partial(bytes, stored_run.read_file(name))
                if is_replaceable
                else partial(_read_run_file, store, key, name)
            )
            files[f"{stem}-{name}"] = loader
        if reason := stored_run.dependencies.unverifiable_reason:
            notes[
                f"{label} is run again by every command, since its inputs cannot be verified: {reason}."
            ] = None
        notes |= dict.fromkeys(f"{label} {note}." for note in stored_run.notes)
    metrics = {
        name: labels[list(rows_by_run)].hstack(_build_metrics_table(list(rows_by_run.values())))
        for name, rows_by_run in rows.items()
    }
    studies = {name: metrics.pop(name) for name in expansion.points[0].algorithm_specs if name in metrics}
    other_tables = {
        **tables,
        **tabulate_bounds(expansion, labels),
        **{name: table.drop("cpu_s") for name, table in metrics.items()},
    }
    parquet = {name: serialize_parquet(table) for name, table in other_tables.items()} | {
        name: table.to_parquet() for name, table in detail_tables.items()
    }
    manifest |= {"notes": list(notes), "failures": _list_failures(expansion, failures)}
    return StoredResults(studies, ParquetTables(parquet), manifest, LazyMapping(files))


def _merge_inputs(manifest: dict[str, Any], run: StoredRun) -> None:
    """Add a run's inputs to the manifest. Of several reads of a file, keep the one with fewest rows."""
    manifest["inputs"] |= run.dependencies.get_file_digests()
    world, rows = manifest["world"], manifest["rows"]
    world["named_vehicles"] = sorted({*world["named_vehicles"], *run.inputs.named_vehicles})
    for path, record in run.inputs.rows.items():
        if path not in rows and path not in manifest["inputs"]:  # The run was stored before its inputs moved.
            path = next(
                (known_path for known_path in rows if PurePath(known_path).name == PurePath(path).name), path
            )
        if path not in rows or record["kept"] < rows[path]["kept"]:
            rows[path] = record


def _build_label_columns(expansion: ExpandedScenario) -> pl.DataFrame:
    """Return the columns that identify each run: algorithm, seed and swept values."""
    runs = expansion.runs
    columns = [
        pl.Series(
            "algorithm",
            [run.algorithm_spec.reference_curve or run.algorithm_spec.entry.label for run in runs],
        ),
        pl.Series("seed", [run.seed for run in runs]),
    ]
    for key in expansion.points[0].swept_values:
        cells = [to_cell_value(run.point.swept_values[key]) for run in runs]
        columns.append(
            pl.Series(
                key,
                list(map(str, cells)) if any(isinstance(cell, str) for cell in cells) else cells,
                strict=False,
            )
        )
    return pl.DataFrame(columns)


def _build_metrics_table(rows: list[dict[str, Any]]) -> pl.DataFrame:
    table = pl.DataFrame(rows, infer_schema_length=None).cast({pl.Null: pl.Float64})
    return table.select(pl.exclude("cpu_s"), "cpu_s")


def _format_file_stem(run: RunSpec, point_number: int) -> str:
    """Return the prefix of a run's file names. It has the index, as sanitized labels may collide."""
    label = re.sub(r"[^A-Za-z0-9]+", "-", run.algorithm_spec.entry.label)[:60]
    return (
        f"{run.study}-{run.algorithm_index + 1}-{label}-"
        f"{f'point{point_number}-' if point_number else ''}seed{run.seed}"
    )


def _read_run_file(store: RunStore, key: str, name: str) -> bytes:
    return store[key].read_file(name)


def _list_failures(expansion: ExpandedScenario, failures: Mapping[str, RunFailure]) -> list[dict[str, Any]]:
    return [
        {
            "study": run.study,
            "algorithm": run.algorithm_spec.reference_curve or run.algorithm_spec.entry.label,
            "seed": run.seed,
            "point": run.point.format_values(),
            "error": failures[run.key].message,
        }
        for run in (expansion.runs if failures else ())
        if run.key in failures
    ]
