"""Importing users' modules anew for each run, so that no run sees the state that another left in them."""

import os
import sys
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from functools import lru_cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from wayside.core.plugin_loader import PLUGIN_MODULE_PREFIX
from wayside.experiment.dependencies.libraries import (
    OBSERVABLE_PACKAGES,
    find_library_directories,
    is_extension_module,
)

_SHARED_PACKAGES = {"__main__", "__mp_main__", *sys.stdlib_module_names, *OBSERVABLE_PACKAGES}


def patch_attribute(stack: ExitStack, owner: object, name: str, wrap: Callable[[Any], Any]) -> None:
    """Replace the attribute `name` of `owner` by `wrap(original)`, until `stack` is closed."""
    original = getattr(owner, name)
    setattr(owner, name, wrap(original))
    stack.callback(setattr, owner, name, original)


def replace_environment(environment: Mapping[str, str]) -> None:
    """Make the process's environment variables equal to `environment`."""
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment.items() - os.environ.items())


class IsolatedImports:
    """Context manager in which user modules are loaded from their source, apart from those already loaded.

    A user module is one that is not installed, or that belongs to one of `plugin_packages`. Their changes to
    `sys.path`, the environment and the working directory end with the block. Entering the same instance again
    continues with all of those.
    """

    def __init__(self, plugin_packages: Collection[str] = ()) -> None:
        self.base_search_path = tuple(sys.path)
        self.library_directories = find_library_directories(self.base_search_path)
        self.sources: dict[str, bytes] = {}
        """The source of each user module that has been loaded, by file name."""
        self._plugin_packages = set(plugin_packages)
        self._inactive_modules: dict[str, ModuleType] = {}
        self._inactive_path = list(sys.path)
        self._inactive_environment, self._inactive_directory = dict(os.environ), Path.cwd()
        self._patches = ExitStack()

    def __enter__(self) -> None:
        self._swap_state()
        patch_attribute(self._patches, SourceFileLoader, "get_code", self._wrap_get_code)

    def __exit__(self, *_: object) -> None:
        self._patches.close()
        self._swap_state()

    def is_user_code(self, module_name: str, location: str) -> bool:
        """Return whether the module `module_name`, whose file or directory is `location`, is a user's."""
        package = module_name.partition(".")[0]
        if package in self._plugin_packages or package.startswith(PLUGIN_MODULE_PREFIX):
            return True
        is_installed = not location or location.startswith(self.library_directories)
        return not is_installed and package not in _SHARED_PACKAGES

    def _swap_state(self) -> None:
        active_modules = {name: sys.modules.pop(name) for name in self._find_user_modules()}
        sys.modules.update(self._inactive_modules)
        self._inactive_modules = active_modules
        self._inactive_path, sys.path[:] = list(sys.path), self._inactive_path
        environment, self._inactive_environment = self._inactive_environment, dict(os.environ)
        replace_environment(environment)
        directory, self._inactive_directory = self._inactive_directory, Path.cwd()
        os.chdir(directory)

    def _find_user_modules(self) -> list[str]:
        """Return the loaded user modules' names, except packages with extensions, which cannot reload."""
        modules = dict(sys.modules)
        packages = {
            name
            for name in modules
            if "." not in name and self.is_user_code(name, get_module_location(modules[name]))
        }
        prefixes = tuple(f"{package}." for package in packages)
        names = [name for name in modules if name in packages or name.startswith(prefixes)]
        native_packages = {
            name.partition(".")[0]
            for name in names
            if is_extension_module(get_module_location(modules[name]))
        }
        return [name for name in names if name.partition(".")[0] not in native_packages]

    def _wrap_get_code(self, get_code: Callable[..., CodeType | None]) -> Callable[..., CodeType | None]:
        def load_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            if not self.is_user_code(name, loader.path):
                return get_code(loader, name)
            # Python's bytecode cache misses an edit that keeps a file's size and its time to the second.
            self.sources[loader.path] = Path(loader.path).read_bytes()
            return compile_source(self.sources[loader.path], loader.path)

        return load_code


@lru_cache(1024)
def compile_source(source: bytes, file_name: str) -> CodeType:
    """Return the code object of a module's source."""
    return compile(source, file_name, "exec", dont_inherit=True)


def get_module_location(module: object) -> str:
    """Return a module's file, or a namespace package's first directory, or else an empty string."""
    attributes = getattr(module, "__dict__", {})
    return str(attributes.get("__file__") or next(iter(attributes.get("__path__", ())), ""))
