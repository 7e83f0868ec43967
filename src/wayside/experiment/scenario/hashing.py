"""Hashing the settings, files and software that determine a run's result. Equal hashes mean equal runs."""

import hashlib
import sys
from collections.abc import Iterator, Mapping
from datetime import date
from functools import cache
from importlib.metadata import distributions, version
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from wayside.core.disk_cache import compute_fingerprint
from wayside.core.errors import InputError
from wayside.core.jit.source_digest import compute_source_digest
from wayside.core.plugin_loader import hash_plugin_sources, parse_plugin_path, read_plugin_sources
from wayside.experiment.dependencies.states import get_stat_signature
from wayside.io.datasets.catalogue import find_catalogue_files
from wayside.io.sources import compute_file_digests, find_files

VERSIONED_PACKAGES = ("wayside", "numpy", "numba", "scipy", "polars", "pyproj", "torch", "scikit-learn")
_SECONDARY_PACKAGES = (
    "llvmlite",
    "pydantic",
    "opacus",
    "safetensors",
    "fastexcel",
    "python-dateutil",
    "tzdata",
)


@cache
def get_package_versions() -> dict[str, str]:
    """Return the installed version of each of `VERSIONED_PACKAGES`, by name."""
    return {name: version(name) for name in VERSIONED_PACKAGES}


@cache
def get_secondary_versions() -> list[str]:
    """Return the versions of Python and of the further installed packages that can change a result."""
    return [
        sys.version,
        *(distribution.version for name in _SECONDARY_PACKAGES for distribution in distributions(name=name)),
    ]


def get_wayside_digest() -> str:
    """Return the digest of all Wayside source code that can change a result."""
    return compute_source_digest()


class SettingsHasher:
    """Hashes settings together with the contents of the files that they name, reading each file once."""

    def __init__(self) -> None:
        self.input_digests: dict[str, str] = {}
        """The SHA-256 of each file that has been named."""
        self._digests_by_path: dict[Path, list[tuple[str, str]]] = {}
        self._sources_by_file: dict[Path, dict[Path, bytes]] = {}
        self._signatures: dict[Path, dict[Path, tuple[int, ...] | None]] = {}
        self._tokens_by_object_id: dict[int, tuple[object, object]] = {}

    def compute_hash(self, *values: Any) -> str:
        """Return a hex digest of nested `values`. Paths and plug-ins contribute their files' contents."""
        return compute_fingerprint(part for value in values for part in self._iterate_hash_parts(value))

    def read_plugin_sources(self, file: Path) -> dict[Path, bytes]:
        """Return the source files of the plug-in `file` by path, and add them to `input_digests`."""
        if file not in self._sources_by_file:
            sources = self._sources_by_file[file] = read_plugin_sources(file)
            self.input_digests |= {
                str(path): hashlib.sha256(source).hexdigest() for path, source in sources.items()
            }
        return self._sources_by_file[file]

    def check_inputs_unchanged(self) -> None:
        """Raise an `InputError` if a data file has changed since it was hashed."""
        for path, signatures in self._signatures.items():
            if _get_signatures(path) != signatures:
                raise create_file_changed_error(path)

    def _iterate_hash_parts(self, value: Any) -> Iterator[object]:
        if isinstance(value, Mapping | list | tuple):
            yield len(value)
            for element in value.items() if isinstance(value, Mapping) else value:
                yield from self._iterate_hash_parts(element)
        elif isinstance(value, Path):
            yield self._get_file_digests(value)
        elif file := parse_plugin_path(value):
            # The path is hashed too: identical plug-ins may have different sibling files.
            yield value, hash_plugin_sources(self.read_plugin_sources(file))
        elif isinstance(value, str | int | float | date | np.generic | None):
            yield value
        else:
            if id(value) not in self._tokens_by_object_id:
                self._tokens_by_object_id[id(value)] = value, self._compute_object_token(value)
            yield self._tokens_by_object_id[id(value)][1]

    def _get_file_digests(self, path: Path) -> list[tuple[str, str]]:
        """Return (name, digest) pairs for `path`. Names are hashed as they can encode vehicles or dates."""
        if path not in self._digests_by_path:
            self._signatures[path] = _get_signatures(path)
            digests = {
                name: digest
                for input_path in (path, *find_catalogue_files(path))
                for name, digest in compute_file_digests(input_path).items()
            }
            self.input_digests |= digests
            self._digests_by_path[path] = [
                (name.removeprefix(str(path.parent)), digest) for name, digest in digests.items()
            ]
        return self._digests_by_path[path]

    def _compute_object_token(self, value: Any) -> object:
        """Return an array's digest, or a unique token for other objects, whose dependencies are unknown."""
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return compute_fingerprint([value])
        return uuid4().hex


def create_file_changed_error(path: str | Path) -> InputError:
    """Return the error for a file that changed between two runs of one command."""
    return InputError(
        "the file was edited while the runs were in progress", "Run the same command again", path
    )


def _get_signatures(path: Path) -> dict[Path, tuple[int, ...] | None]:
    return {file: get_stat_signature(file) for file in (*find_files(path), *find_catalogue_files(path))}
