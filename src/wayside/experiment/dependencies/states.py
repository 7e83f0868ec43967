"""A run's dependencies, and the current state of each.

A dependency is named "type:target", such as "file:/data/weights.npy". Its state is a short text.
"""

import os
import stat
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import invalidate_caches
from importlib.machinery import PathFinder
from pathlib import Path

from wayside.core.disk_cache import compute_fingerprint
from wayside.experiment.dependencies.libraries import (
    find_library_directories,
    find_required_distributions,
    list_package_files,
)
from wayside.io.sources import hash_file

MISSING_STATE = "missing"
_TIMESTAMP_RESOLUTION_NS = 2 * 10**9


@dataclass
class Dependencies:
    """What the user's code in one run depended on."""

    states: dict[str, str] = field(default_factory=dict)
    written_files: list[str] = field(default_factory=list)
    unverifiable_reason: str = ""
    """If not empty, why `states` may be incomplete. The run is then never reused."""

    def get_file_digests(self) -> dict[str, str]:
        """Return the SHA-256 of each file that was read, by path."""
        return {
            name.removeprefix("file:"): state
            for name, state in self.states.items()
            if name.startswith("file:") and state != MISSING_STATE
        }


def get_stat_signature(path: str | Path) -> tuple[int, ...] | None:
    """Return values that change whenever the file is written or replaced; None if it is missing."""
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def compute_file_digest(path: str | Path) -> str:
    """Return the SHA-256 of a regular file, or `MISSING_STATE`."""
    if not ((signature := get_stat_signature(path)) and Path(path).is_file()):
        return MISSING_STATE
    # A second edit within one tick of the file system's clock would leave the signature unchanged.
    is_cacheable = time.time_ns() - max(signature[1:3]) > _TIMESTAMP_RESOLUTION_NS
    return (_get_cached_digest if is_cacheable else _get_cached_digest.__wrapped__)(
        Path(path).absolute(), signature
    )


@lru_cache(65536)
def _get_cached_digest(path: Path, signature: tuple[int, ...]) -> str:
    try:
        return hash_file(path)
    except OSError:
        return MISSING_STATE


def _describe_listing(directory: str) -> str:
    try:
        return compute_fingerprint(
            sorted(path.name for path in Path(directory).iterdir() if path.name != "__pycache__")
        )
    except (OSError, ValueError):
        return MISSING_STATE


def _describe_status(path: str) -> str:
    try:
        status, link = Path(path).stat(), Path(path).readlink() if Path(path).is_symlink() else ""
    except (OSError, ValueError):
        return MISSING_STATE
    return f"{'directory' if stat.S_ISDIR(status.st_mode) else status.st_size} {link}"


def _describe_metadata(path: str) -> str:
    """Return a hash of the size and modification time of a file, or of each entry of a directory."""
    entries = sorted(Path(path).glob("*")) if Path(path).is_dir() else [Path(path)]
    return compute_fingerprint((get_stat_signature(entry) or ())[:2] for entry in entries)


def _describe_variable(name: str) -> str:
    """Return a hash of the environment variable's value, since the value may be a secret."""
    return compute_fingerprint([os.environ.get(name)])


def locate_module(name: str, search_path: Sequence[str] | None = None) -> str:
    """Return where the top-level module `name` is found on `search_path`, by default `sys.path`."""
    entries = list(sys.path if search_path is None else search_path)
    if (spec := PathFinder.find_spec(name, entries)) is None:
        return MISSING_STATE
    location = spec.origin or next(iter(spec.submodule_search_locations or []), "")
    return "installed" if location.startswith(find_library_directories(tuple(entries))) else location


def _describe_library(package: str) -> str:
    versions = [
        (distribution.name, distribution.version) for distribution in find_required_distributions(package)
    ]
    return compute_fingerprint([versions, *map(compute_file_digest, list_package_files(package))])


_DESCRIBERS: Mapping[str, Callable[[str], str]] = {
    "file": compute_file_digest,
    "listing": _describe_listing,
    "status": _describe_status,
    "metadata": _describe_metadata,
    "variable": _describe_variable,
    "working directory": lambda _: str(Path.cwd()),
    "module": locate_module,
    "library": _describe_library,
}


def compute_dependency_state(name: str) -> str:
    """Return the current state of the dependency `name`."""
    dependency_type, _, target = name.partition(":")
    return _DESCRIBERS[dependency_type](target)


class DependencyChecker:
    """Compares recorded states with current ones, each of which it computes once."""

    def __init__(self) -> None:
        invalidate_caches()
        self._compute_state = lru_cache(None)(compute_dependency_state)

    def is_current(self, dependencies: Dependencies) -> bool:
        """Return whether a run with these dependencies would read the same again."""
        return not dependencies.unverifiable_reason and all(
            self._compute_state(name) == state for name, state in dependencies.states.items()
        )


def find_outdated_runs(runs: Mapping[str, Dependencies]) -> dict[str, str]:
    """Return, by run key, a file of which that run read an older version than another of `runs` did."""
    digests = {key: run.get_file_digests() for key, run in runs.items()}
    written_paths = {path for run in runs.values() for path in run.written_files}
    versions: dict[str, set[str]] = {}
    for path, digest in (entry for files in digests.values() for entry in files.items()):
        versions.setdefault(path, set()).add(digest)
    current_digests = {
        path: compute_file_digest(path) for path in versions.keys() - written_paths if len(versions[path]) > 1
    }
    return {
        key: path
        for key, files in digests.items()
        for path, current_digest in current_digests.items()
        if files.get(path, current_digest) != current_digest
    }
