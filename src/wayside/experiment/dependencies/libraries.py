"""Distinguishing installed libraries from users' own code, and describing a library's installed state."""

import re
import site
import sys
import sysconfig
from collections.abc import Iterable
from functools import lru_cache
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder
from importlib.metadata import Distribution, distributions, packages_distributions
from pathlib import Path

OBSERVABLE_PACKAGES = frozenset(
    {"wayside", "numpy", "numba", "llvmlite", "scipy", "polars", "torch", "sklearn", "pydantic"}
)
"""They open files through Python, apart from `NATIVE_READERS`, and their versions are in every run's hash."""
NATIVE_READERS = {
    "polars": re.compile(r"(read|scan)_(?!text$|bytes$)\w+|sql|SQLContext|deserialize"),
    "torch": re.compile(r"jit|from_file|load_library|PyTorchFileReader"),
    "scipy": re.compile(r"mmread|mminfo"),
    "wayside": re.compile(r"inspect|wayside\.io\b.*"),
}
"""By package, the names of functions that read files in compiled code."""


@lru_cache(32)
def find_library_directories(search_path: tuple[str, ...]) -> tuple[str, ...]:
    """Return the directories of the standard library, of Wayside, and of all installed distributions."""
    directories = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    directories += [*site.getsitepackages(), site.getusersitepackages(), str(Path(__file__).parents[2])]
    directories += [entry for entry in search_path if entry and any(Path(entry).glob("*.dist-info"))]
    return tuple(str(Path(directory).absolute() / "_")[:-1] for directory in directories)


def is_extension_module(file: object) -> bool:
    """Return whether `file` is the name of a compiled module or a shared library."""
    return str(file).endswith((*EXTENSION_SUFFIXES, ".dylib", ".dll"))


def list_package_files(package: str) -> list[Path]:
    """Return the files of the top-level `package`, as found on `sys.path`."""
    spec = PathFinder.find_spec(package, sys.path)
    if spec is None or spec.submodule_search_locations is None:
        return [Path(spec.origin)] if spec and spec.origin else []
    files = (file for directory in spec.submodule_search_locations for file in Path(directory).rglob("*"))
    return sorted(file for file in files if file.suffix != ".pyc" and file.is_file())


def find_required_distributions(package: str) -> list[Distribution]:
    """Return the distributions of `package` and all that they require, without the observable ones."""
    providers = packages_distributions()
    observable = {_normalize_name(name) for top in OBSERVABLE_PACKAGES for name in providers.get(top, [])}
    required: dict[str, Distribution] = {}
    pending = list(providers.get(package, []))
    while pending:
        name = _normalize_name(pending.pop())
        if name not in required and name not in observable | {"wayside"}:
            for distribution in list(distributions(name=name))[:1]:
                required[name] = distribution
                pending += _parse_requirements(distribution.requires or [])
    return [required[name] for name in sorted(required)]


def _parse_requirements(requirements: Iterable[str]) -> list[str]:
    return [re.split(r"[^\w.-]", line)[0] for line in requirements if "extra ==" not in line]


def _normalize_name(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()
