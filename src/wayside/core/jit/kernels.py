"""Decorators for compiled code, with a disk cache keyed by source digest, and a CPU timer."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

from wayside.core.directories import get_cache_directory
from wayside.core.jit.source_digest import compute_source_digest

F = TypeVar("F", bound=Callable[..., Any])


def jit_kernel(function: F, module_name: str | None = None) -> F:
    """Compile a function that Python calls, and keep the machine code on disk.

    Numba notices edits to the function's own file only, so the cache directory is named by a digest of all
    code that `module_name` can reach. That is the function's own module, unless a subclass binds it.
    """
    module_name = module_name or function.__module__
    directory_name = f"{module_name.split('.')[1]}-{compute_source_digest(module_name)}"
    previous_cache_directory = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(get_cache_directory() / "compiled" / directory_name)
    try:
        return cast(F, numba.njit(cache=True, error_model="numpy", no_cfunc_wrapper=True)(function))
    finally:
        numba.config.CACHE_DIR = previous_cache_directory


def jit_helper(function: F) -> F:
    """Make `function` callable from compiled code. Calls from Python remain interpreted."""
    return cast(F, register_jitable(error_model="numpy", no_cfunc_wrapper=True)(function))


def jit_inline(function: F) -> F:
    """Like `jit_helper`, but always inlined: for small functions, or those with many array arguments."""
    return cast(F, register_jitable(error_model="numpy", no_cfunc_wrapper=True, forceinline=True)(function))


class CpuTimer(event.Listener):
    """Measures process CPU time in seconds, excluding the time in which Numba compiles or loads code."""

    def __init__(self) -> None:
        self.elapsed_seconds = 0.0
        self._lock_depth = 0

    def on_start(self, _: object) -> None:
        """Pause the timer when Numba acquires its compiler lock, which is re-entrant."""
        if self._lock_depth == 0:
            self.elapsed_seconds += time.process_time()
        self._lock_depth += 1

    def on_end(self, _: object) -> None:
        """Resume the timer when Numba releases its outermost hold on the compiler lock."""
        self._lock_depth -= 1
        if self._lock_depth == 0:
            self.elapsed_seconds -= time.process_time()

    @contextmanager
    def measure_time(self) -> Iterator[None]:
        """Add the CPU time of the `with` block to `elapsed_seconds`."""
        with event.install_listener("numba:compiler_lock", self):
            self.elapsed_seconds -= time.process_time()
            yield
            self.elapsed_seconds += time.process_time()
