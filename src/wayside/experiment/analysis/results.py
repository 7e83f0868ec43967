"""The results of a scenario, in memory."""

import io
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any, TypeVar

import polars as pl

from wayside.experiment.analysis.redaction import Redactor
from wayside.experiment.scenario.sweep import split_axis_keys
from wayside.world.map_tables import should_show_tracks

T = TypeVar("T")

FORMAT_VERSION = 1


def serialize_parquet(table: pl.DataFrame) -> bytes:
    """Return `table` as the contents of a Parquet file."""
    table.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


class LazyMapping(Mapping[str, T]):
    """A mapping whose values are loaded on every access, so that a large sweep takes little memory."""

    def __init__(self, loaders: Mapping[str, Callable[[], T]]) -> None:
        self._loaders = loaders

    def __getitem__(self, name: str) -> T:
        return self._loaders[name]()

    def __contains__(self, name: object) -> bool:
        return name in self._loaders

    def __iter__(self) -> Iterator[str]:
        return iter(self._loaders)

    def __len__(self) -> int:
        return len(self._loaders)

    def __repr__(self) -> str:
        return f"<{', '.join(self)}>"


class ParquetTables(LazyMapping[pl.DataFrame]):
    """Tables by name, held as Parquet bytes and decoded on every access."""

    def __init__(self, parquet_bytes: dict[str, bytes]) -> None:
        super().__init__({name: partial(pl.read_parquet, data) for name, data in parquet_bytes.items()})
        self.parquet_bytes = parquet_bytes


class StoredResults(Mapping[str, pl.DataFrame]):
    """The contents of a result directory: a mapping from study name to its metrics, one row per run.

    `tables` has the detail tables, `files` the files that runs produced, and `manifest` their provenance.
    """

    def __init__(
        self,
        metrics: Mapping[str, pl.DataFrame],
        tables: ParquetTables,
        manifest: dict[str, Any],
        files: Mapping[str, bytes],
    ) -> None:
        self._metrics = dict(metrics)
        self.tables, self.files = tables, files
        self.manifest = manifest

    @property
    def swept_keys(self) -> list[str]:
        """The dotted keys of the scenario's sweep."""
        return [key for axis in self.manifest["scenario"].get("sweep", {}) for key in split_axis_keys(axis)]

    @property
    def shows_tracks(self) -> bool:
        """Whether reports and figures may show individual vehicles."""
        world, tracks_setting = (
            self.manifest["world"],
            self.manifest["scenario"].get("report", {}).get("tracks"),
        )
        if "is_recorded" not in world:
            # Early format 1 manifests lack `is_recorded`, and store the default of `tracks` as true.
            # Only GPS traces had a `max_gap_s`.
            return tracks_setting is not False and not world.get("max_gap_s")
        return should_show_tracks(tracks_setting, world["is_recorded"])

    @cached_property
    def redact(self) -> Redactor:
        """A callable that shortens absolute paths and masks vehicle names in values from the scenario."""
        is_public = self.manifest["scenario"].get("report", {}).get("tracks")
        names = [] if is_public else self.manifest.get("world", {}).get("named_vehicles", [])
        return Redactor(self.manifest["scenario"], [*self.manifest["inputs"], *self.manifest["rows"]], names)

    def __getitem__(self, study: str) -> pl.DataFrame:
        if study in self.tables:
            raise KeyError(f'{study} is a detail table, not a study: use results.tables["{study}"]')
        return self._metrics[study]

    def __iter__(self) -> Iterator[str]:
        return iter(self._metrics)

    def __len__(self) -> int:
        return len(self._metrics)

    def __repr__(self) -> str:
        return "\n".join(f"{study} {table!r}" for study, table in self.items())
