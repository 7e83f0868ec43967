"""Finding the users' code that a run involves."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numba

from wayside.core.directories import get_cache_directory
from wayside.core.disk_cache import compute_fingerprint
from wayside.core.plugin_loader import hash_plugin_sources, parse_plugin_path
from wayside.core.registry import AlgorithmRegistry
from wayside.experiment.dependencies.isolation import patch_attribute
from wayside.experiment.dependencies.recorder import record_dependencies
from wayside.experiment.dependencies.states import Dependencies
from wayside.experiment.scenario.hashing import SettingsHasher


@dataclass(frozen=True)
class PluginCode:
    """Plug-in files with the digests of their sources, and installed packages that provide entry points."""

    files: Mapping[Path, str] = field(default_factory=dict)
    packages: frozenset[str] = frozenset()

    @classmethod
    def from_settings(
        cls, settings: object, registry: AlgorithmRegistry, hasher: SettingsHasher
    ) -> "PluginCode":
        """Search `settings`, as dumped from a scenario, for "file.py:Class" and for names of entry points."""
        values = list(_walk_values(settings))
        files = {
            file: hash_plugin_sources(hasher.read_plugin_sources(file))
            for _, value in values
            if (file := parse_plugin_path(value))
        }
        names = {value for key, value in values if key == "name" and isinstance(value, str)}
        return cls(files, frozenset(filter(None, map(registry.find_package, names))) - {"wayside"})

    def __bool__(self) -> bool:
        return bool(self.files or self.packages)

    def __or__(self, other: "PluginCode") -> "PluginCode":
        return PluginCode({**self.files, **other.files}, self.packages | other.packages)

    @contextmanager
    def track_dependencies(self) -> Iterator[Dependencies]:
        """Return a context in which this code is imported anew, and what it reads is recorded."""
        if not self:
            yield Dependencies()
            return
        # Numba's cache for a user's `cache=True` would miss an edit to a constant in another file.
        directory = (
            get_cache_directory() / "compiled" / f"plugin-{compute_fingerprint(self.files.values())[:16]}"
        )
        with ExitStack() as stack:
            patch_attribute(stack, numba.config, "CACHE_DIR", lambda _: str(directory))
            yield stack.enter_context(record_dependencies(self.packages))


def _walk_values(value: object, key: object = None) -> Iterator[tuple[object, object]]:
    """Yield each scalar with its key. A `name` counts only in an algorithm's table, which has a `label`."""
    if isinstance(value, Mapping):
        for inner_key, element in value.items():
            yield from _walk_values(element, inner_key if "label" in value else None)
    elif isinstance(value, list | tuple):
        for element in value:
            yield from _walk_values(element)
    else:
        yield key, value
