"""Shared benchmark helpers: timing, peak memory, the data directory, and reporting against targets."""

import os
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path


def get_shared_path(relative_path):
    """Return `relative_path` under WAYSIDE_SHARED, or exit with status 0 if that variable is unset."""
    if "WAYSIDE_SHARED" not in os.environ:
        print("Skipped: set WAYSIDE_SHARED to the directory of data sets (docs/benchmarks.md).")
        sys.exit()
    return Path(os.environ["WAYSIDE_SHARED"]).resolve() / relative_path


def measure_min_cpu_time(function, repeats=5):
    """Return the minimum CPU seconds of `repeats` calls, the least affected by load, and the last result."""
    min_seconds = float("inf")
    for _ in range(repeats):
        result = None  # Two results alive at once would double the peak memory.
        start = time.process_time()
        result = function()
        min_seconds = min(min_seconds, time.process_time() - start)
    return min_seconds, result


@dataclass
class CommandTiming:
    cpu: float
    wall: float


def time_command(arguments, **options):
    """Run a command and return its CPU and wall-clock seconds, including its child processes."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(
        [str(argument) for argument in arguments], check=True, stdout=subprocess.DEVNULL, **options
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return CommandTiming(cpu, time.perf_counter() - start)


def measure_peak_memory(function, *arguments):
    """Call `function` in a new process, and return its result and the process's peak memory in GB."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_call_and_measure_memory, function, arguments).result()


def _call_and_measure_memory(function, arguments):
    result = function(*arguments)
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e9


def report_target(name, measured, unit, *, at_least=None, at_most=None):
    """Print `measured` with its target, `at_least` or `at_most`, and whether the target is met."""
    is_met = measured >= at_least if at_most is None else measured <= at_most
    target = f"at least {at_least}" if at_most is None else f"at most {at_most}"
    print(f"{'met   ' if is_met else 'MISSED'} {name}: {measured:,.2f}{unit} ({target}{unit})", flush=True)
