"""Recording the files, modules and environment variables that a user's code uses.

Python's audit events report opened files, listed directories and started processes. Imports of loaded
modules, tests for a file's existence and environment variables have no event, so those functions are wrapped.
"""

import builtins
import hashlib
import importlib.util
import os
import re
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, wraps
from pathlib import Path
from types import FrameType
from typing import Any

import psutil

from wayside.core.directories import get_cache_directory
from wayside.core.jit.code_digest import walk_code
from wayside.core.plugin_loader import get_original_path
from wayside.experiment.dependencies.isolation import (
    IsolatedImports,
    compile_source,
    get_module_location,
    patch_attribute,
)
from wayside.experiment.dependencies.libraries import (
    NATIVE_READERS,
    OBSERVABLE_PACKAGES,
    find_required_distributions,
    is_extension_module,
    list_package_files,
)
from wayside.experiment.dependencies.states import (
    Dependencies,
    compute_dependency_state,
    get_stat_signature,
    locate_module,
)

_UNOBSERVABLE_EVENTS = {
    **dict.fromkeys(
        ("subprocess.Popen", "os.system", "os.fork", "os.posix_spawn", "os.spawn"),
        "it starts another process",
    ),
    **dict.fromkeys(("_thread.start_new_thread", "_thread.start_joinable_thread"), "it starts a thread"),
    "socket.connect": "it uses the network",
    "sqlite3.connect": "it opens a database",
    "ctypes.dlopen": "it loads a shared library",
    "os.chdir": "it changes the working directory",
}
_UNOBSERVABLE_MODULES = ("multiprocessing", "dbm", "shelve", "ctypes", "linecache")
_METADATA_NAMES = re.compile(r"st_(size|[mc]time(_ns)?)|get[mc]time")
_EVENTS = {"open", "os.listdir", "os.scandir", *_UNOBSERVABLE_EVENTS}
_SYSTEM_DIRECTORIES = ("/proc/", "/sys/", "/dev/")

_active_recorders: list["_Recorder"] = []
_loaded_libraries: dict[str, tuple[object, str, str]] = {}
"""By package: its module object, its state when it was loaded, and why it is unverifiable, if it is."""


@contextmanager
def record_dependencies(plugin_packages: Collection[str] = ()) -> Iterator[Dependencies]:
    """Run users' code in `IsolatedImports`. The yielded record is complete once the block has ended."""
    _install_audit_hook()
    recorder = _Recorder(IsolatedImports(plugin_packages))
    with recorder.imports, ExitStack() as stack:
        for owner, names in (
            (os, ("stat", "lstat", "access", "readlink")),
            (os.path, ("exists", "isfile", "isdir")),
        ):
            for name in names:
                patch_attribute(stack, owner, name, lambda function: _wrap_with_observer(function, "status"))
        patch_attribute(
            stack, type(os.environ), "__getitem__", lambda function: _wrap_with_observer(function, "variable")
        )
        patch_attribute(
            stack, os, "getcwd", lambda function: _wrap_with_observer(function, "working directory")
        )
        patch_attribute(stack, importlib.util, "find_spec", _observe_import)
        patch_attribute(stack, builtins, "__import__", _observe_import)
        patch_attribute(stack, importlib, "import_module", _observe_import)
        _active_recorders.append(recorder)
        stack.callback(_active_recorders.pop)
        yield recorder.dependencies
    recorder.finish_recording()


@cache
def _install_audit_hook() -> None:
    def handle_event(event: str, arguments: tuple[Any, ...]) -> None:
        if _active_recorders and event in _EVENTS:
            _active_recorders[-1].dispatch_event(event, arguments, sys._getframe(1))

    sys.addaudithook(handle_event)  # It cannot be removed.


def _wrap_with_observer(function: Callable[..., Any], event: str) -> Callable[..., Any]:
    @wraps(function)
    def observed_function(*arguments: Any, **options: Any) -> Any:
        if _active_recorders:
            _active_recorders[-1].dispatch_event(event, arguments, sys._getframe(1))
        return function(*arguments, **options)

    return observed_function


def _observe_import(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def observed_function(name: str, *arguments: Any, **options: Any) -> Any:
        if (
            not _active_recorders
            or sys._getframe(1).f_code.co_filename not in _active_recorders[-1].imports.sources
        ):
            return function(name, *arguments, **options)
        package, level = (
            name.partition(".")[0],
            options.get("level", arguments[3] if len(arguments) > 3 else 0),
        )
        was_loaded = package in sys.modules
        try:
            return function(name, *arguments, **options)
        finally:
            if package and not level:
                _active_recorders[-1].dispatch_event("import", (package, was_loaded), sys._getframe(1))

    return observed_function


class _Recorder:
    def __init__(self, imports: IsolatedImports) -> None:
        self.imports, self.dependencies = imports, Dependencies()
        self._is_dispatching = False
        self._signatures: dict[str, tuple[int, ...] | None] = {}
        self._created_files: set[str] = set()
        self._written_files: set[str] = set()
        self._imported_packages: set[str] = set()
        self._probed_paths: set[str] = set()
        self._ignored_directories = (*_SYSTEM_DIRECTORIES, f"{get_cache_directory().absolute()}{os.sep}")

    def dispatch_event(self, event: str, arguments: tuple[Any, ...], frame: FrameType) -> None:
        """Record an event that arose in `frame`, if the user's code caused it."""
        if self._is_dispatching or (is_direct := self._find_user_frame(frame)) is None:
            return
        self._is_dispatching = True  # Computing a state raises further events.
        try:
            if event == "import":
                self._record_import(*arguments)
            elif event in ("variable", "working directory"):
                if is_direct:  # Libraries read these for purposes that cannot change a result.
                    name = f"{event}:{os.fsdecode(arguments[1]) if arguments else ''}"
                    self.dependencies.states.setdefault(name, compute_dependency_state(name))
            elif event in _UNOBSERVABLE_EVENTS:
                self._mark_unverifiable(_UNOBSERVABLE_EVENTS[event])
            elif arguments and not isinstance(arguments[0], int):
                self._record_path_event(event, os.fsdecode(arguments[0] or "."), arguments, is_direct)
        finally:
            self._is_dispatching = False

    def finish_recording(self) -> None:
        """Add what is known only at the end: the sources, and changes to files since they were read."""
        for file_name, source in self.imports.sources.items():
            self.dependencies.states[f"file:{_to_original_path(file_name)}"] = hashlib.sha256(
                source
            ).hexdigest()
        for path, signature in self._signatures.items():
            if get_stat_signature(path) != signature:
                self._mark_unverifiable(f"{Path(path).name} changed during the run")
        self.dependencies.written_files = sorted(map(_to_original_path, self._written_files))
        names = {name for entry in self.imports.sources.items() for name in _collect_names(*entry)}
        if any(map(_METADATA_NAMES.fullmatch, names)):  # The code may choose a file by its age or size.
            for path in self._probed_paths:
                self._record_state("metadata", path)
        for package in self._imported_packages & NATIVE_READERS.keys():
            for name in sorted(filter(NATIVE_READERS[package].fullmatch, names)):
                self._mark_unverifiable(f"{package}'s `{name}` reads files in compiled code")

    def _find_user_frame(self, frame: FrameType | None) -> bool | None:
        """Return whether user code caused the event with no library between; None if it did not cause it.

        What the import system, Numba's compiler or a library's own import does is no dependency.
        """
        is_direct = True
        while frame:
            file_name, package = (
                frame.f_code.co_filename,
                str(frame.f_globals.get("__name__")).partition(".")[0],
            )
            if file_name in self.imports.sources:
                return is_direct
            # A loader's `get_data` also serves `pkgutil.get_data`, which is no import.
            is_importing = file_name.startswith("<frozen importlib") and frame.f_code.co_name != "get_data"
            if is_importing or package in ("numba", "threadpoolctl"):
                return None
            is_direct &= package in sys.stdlib_module_names or frame.f_globals is globals()
            frame = frame.f_back
        return None

    def _record_path_event(self, event: str, path: str, arguments: tuple[Any, ...], is_direct: bool) -> None:
        absolute_path = str(Path(path).absolute())
        is_library_file = absolute_path.startswith(self.imports.library_directories)
        if absolute_path.startswith(self._ignored_directories) or (is_library_file and not is_direct):
            return
        if event != "open":
            if path not in self._created_files:
                self._record_state("status" if event == "status" else "listing", path)
                if event != "status" or not Path(path).is_dir():
                    self._probed_paths.add(path)
            return
        flags, was_written = arguments[2], path in self._written_files
        if flags & (os.O_WRONLY | os.O_RDWR):
            self._written_files.add(path)
        if flags & (os.O_TRUNC | os.O_EXCL):
            self._created_files.add(path)
        if not (flags & os.O_WRONLY or path in self._created_files):
            self._signatures.setdefault(path, () if was_written else get_stat_signature(path))
            self._record_state("file", path)

    def _record_import(self, package: str, was_loaded: bool) -> None:
        if package in self._imported_packages:
            return
        self._imported_packages.add(package)
        if package in _UNOBSERVABLE_MODULES:
            self._mark_unverifiable(f"it imports {package}")
        if package in sys.stdlib_module_names or package in OBSERVABLE_PACKAGES:
            return
        # A module of this name may later appear elsewhere on the search path.
        self.dependencies.states[f"module:{package}"] = locate_module(package, self.imports.base_search_path)
        for directory in set(sys.path) - set(self.imports.base_search_path):
            for name in (package, f"{package}.py"):
                self._record_state("status", str(Path(directory, name)))
        location = get_module_location(sys.modules.get(package))
        if package in sys.modules and not self.imports.is_user_code(package, location):
            state, reason = _describe_loaded_library(package, was_loaded)
            self.dependencies.states[f"library:{package}"] = state
            self._mark_unverifiable(reason)
        elif package == "__main__" or self._has_native_modules(package):
            self._mark_unverifiable(f"{package} is not loaded from Python source")

    def _has_native_modules(self, package: str) -> bool:
        modules = [module for name, module in list(sys.modules.items()) if name.partition(".")[0] == package]
        files = filter(None, (vars(module).get("__file__") for module in modules))
        return any(file not in self.imports.sources for file in files)

    def _record_state(self, dependency_type: str, target: str) -> None:
        name = f"{dependency_type}:{_to_original_path(target)}"
        if name not in self.dependencies.states:
            self.dependencies.states[name] = compute_dependency_state(f"{dependency_type}:{target}")

    def _mark_unverifiable(self, reason: str) -> None:
        self.dependencies.unverifiable_reason = self.dependencies.unverifiable_reason or reason


def _to_original_path(path: str) -> str:
    return str(get_original_path(Path(path)))


@cache
def _collect_names(file_name: str, source: bytes) -> set[str]:
    return {name for code in walk_code(compile_source(source, file_name)) for name in code.co_names}


def _describe_loaded_library(package: str, was_loaded: bool) -> tuple[str, str]:
    """Return the state that an installed library had when it was loaded, and why it is unverifiable."""
    module = sys.modules[package]
    if _loaded_libraries.get(package, (None,))[0] is not module:
        package_files, reason = list_package_files(package), ""
        required = (
            file for distribution in find_required_distributions(package) for file in distribution.files or []
        )
        if any(map(is_extension_module, (*package_files, *required))):
            reason = f"{package} has compiled code, whose reads cannot be observed"
        elif was_loaded and any(
            file.stat().st_ctime > psutil.Process().create_time() for file in package_files
        ):
            reason = f"{package} has changed since this process started"
        _loaded_libraries[package] = (
            module,
            "" if reason else compute_dependency_state(f"library:{package}"),
            reason,
        )
    return _loaded_libraries[package][1:]
