"""Plug-in files: loading them, finding their local imports, and copying them to remote workers."""

import ast
import hashlib
import importlib.util
import re
import sys
from collections.abc import Mapping
from functools import lru_cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from wayside.core.errors import InputError, suggest_closest_name

PLUGIN_MODULE_PREFIX = "_wayside_user_"
_worker_copies: dict[Path, Path] = {}


def parse_plugin_path(value: object) -> Path | None:
    """Return the file path of a "file.py:Class" reference, or None if `value` is not one."""
    match = re.fullmatch(r"(.+\.py):\w+", value) if isinstance(value, str) else None
    return Path(match[1]) if match else None


def resolve_plugin_paths(value: Any, base_directory: Path) -> Any:
    """Return `value` with each "file.py:Class" in it, or in nested mappings, made absolute."""
    if isinstance(value, Mapping):
        return {key: resolve_plugin_paths(element, base_directory) for key, element in value.items()}
    file = parse_plugin_path(value)
    return f"{(base_directory / file).resolve()}:{value.rpartition(':')[2]}" if file else value


def install_worker_copies(files: Mapping[Path, bytes], directory: Path) -> None:
    """On a worker without shared storage, write `files` under `directory` and use those copies."""
    _worker_copies.clear()
    for path, content in files.items():
        _worker_copies.update({part: directory.joinpath(*part.parts[1:]) for part in (path, *path.parents)})
        if not (copy := _worker_copies[path]).exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)


def get_worker_path(path: Path) -> Path:
    """Return this worker's copy of a file or directory, or `path` itself if there is none."""
    return _worker_copies.get(path, path)


def get_original_path(path: Path) -> Path:
    """Return the path on the submitting machine of which `path` is this worker's copy."""
    for original, copy in _worker_copies.items():
        if original == original.parent and path.is_relative_to(copy):
            return original / path.relative_to(copy)
    return path


def read_plugin_sources(path: Path) -> dict[Path, bytes]:
    """Return the contents by path of a plug-in file, and of its transitive local imports."""
    sources, pending_files = dict[Path, bytes](), [path]
    while pending_files:
        if (file := pending_files.pop()) not in sources and file.is_file():
            sources[file] = file.read_bytes()
            for level, parts in _parse_imports(sources[file]):
                import_root = file.parents[min(level, len(file.parents)) - 1] if level else path.parent
                for stem in (import_root.joinpath(*parts[: depth + 1]) for depth in range(len(parts))):
                    pending_files += [stem.parent / f"{stem.name}.py", stem / "__init__.py"]
    return sources


@lru_cache(256)
def _parse_imports(source: bytes) -> list[tuple[int, list[str]]]:
    """Return the relative-import level and the dotted-name parts of each name that `source` imports."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        return []  # Executing the module reports the error, with its line number.
    return [
        (
            getattr(node, "level", 0),
            f"{getattr(node, 'module', None) or ''} {alias.name}".replace(".", " ").split(),
        )
        for node in nodes
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    ]


def hash_plugin_sources(sources: Mapping[Path, bytes]) -> str:
    """Return the SHA-256 hex digest of the file contents in `sources`, in order."""
    return hashlib.sha256(b"\0".join(sources.values())).hexdigest()


def load_plugin_member(path: Path, member: str) -> object:
    """Import the plug-in file at `path`, and return its class or other callable named `member`."""
    path = get_worker_path(path)
    if path.suffix != ".py" or not path.is_file():
        raise InputError(
            f"there is no Python file {path}", "Give its path relative to the scenario's directory"
        )
    sources = read_plugin_sources(path)
    # The module name includes a content hash, so that a file edited between two runs is reloaded.
    digest = hashlib.sha256(bytes(path) + hash_plugin_sources(sources).encode()).hexdigest()[:16]
    module_name = f"{PLUGIN_MODULE_PREFIX}{digest}"
    if module_name not in sys.modules:
        _execute_module(module_name, path, sources)
    callables = {key: value for key, value in vars(sys.modules[module_name]).items() if callable(value)}
    if member not in callables:
        raise InputError(f'{path.name} has no class "{member}"', suggest_closest_name(member, callables))
    return callables[member]


def _execute_module(name: str, path: Path, sources: Mapping[Path, bytes]) -> None:
    _prepare_imports(path.parent, [file for file in sources if file.is_relative_to(path.parent)])
    loader = SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise


def _prepare_imports(directory: Path, helper_files: list[Path]) -> None:
    """Make a plug-in's helper modules importable, even if another plug-in has some of the same names."""
    plugin_directories = {
        str(Path(module.__file__ or "").parent)
        for name, module in list(sys.modules.items())
        if name.startswith(PLUGIN_MODULE_PREFIX)
    }
    # Insert after all library paths, so that no file beside a plug-in can shadow a library.
    if str(directory) not in sys.path:
        plugin_indices = (
            index for index, entry in enumerate(sys.path) if index and entry in plugin_directories
        )
        sys.path.insert(next(plugin_indices, len(sys.path)), str(directory))
    for helper_file in helper_files:
        name = ".".join(helper_file.relative_to(directory).with_suffix("").parts).removesuffix(".__init__")
        loaded_file = str(getattr(sys.modules.get(name), "__file__", ""))
        if (
            loaded_file != str(helper_file)
            and loaded_file.startswith(tuple(plugin_directories))
            and name != "wayside"
        ):
            del sys.modules[name]
    importlib.invalidate_caches()
