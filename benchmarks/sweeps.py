"""Measure the overhead of a sweep per run, the speedup from a second core, and the size of a report."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl
import psutil
from measure import report_target

import wayside
from wayside.templates import DEMO_SCENARIO_PATH

SHORT_RUNS_SCENARIO = """
seeds = 10
mobility = {{ generator = "city", vehicles = 20, end = "1 h" }}
radio.rate = "6 Mbit/s"
routing = {{ algorithms = ["epidemic", "direct"], spray_curve = [] }}
sweep."routing.ttl" = {}
"""
LONG_RUNS_SCENARIO = """
seeds = 4
mobility = { generator = "city", vehicles = 200, end = "12 h" }
radio.rate = "6 Mbit/s"
routing = { algorithms = ["maxprop"], ttl = "2 h", messages.every = "10 s" }
sweep."routing.buffer" = ["20 MB", "21 MB", "22 MB", "23 MB"]
"""


def measure_scenario(scenario_text, jobs):
    """Run a scenario; return wall seconds, the main process's peak memory in MB, and total `cpu_s`."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "s.toml").write_text(scenario_text)
        command = [sys.executable, "-m", "wayside", "run", "s.toml", "--no-report", "--jobs", str(jobs)]
        start, peak_memory = time.perf_counter(), 0
        process = psutil.Popen(command, cwd=directory, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            peak_memory = max(peak_memory, process.memory_info().rss)
            time.sleep(0.05)
        wall = time.perf_counter() - start
        return wall, peak_memory / 1e6, pl.read_csv(Path(directory, "results/routing.csv"))["cpu_s"].sum()


def measure_short_runs(run_count, jobs):
    return measure_scenario(
        SHORT_RUNS_SCENARIO.format([f"{60 + step} s" for step in range(run_count // 20)]), jobs
    )


def main():
    measure_scenario(LONG_RUNS_SCENARIO.replace("12 h", "1 h"), 1)  # Fills the compilation cache.
    for jobs in (1, 2):
        wall, peak_memory, cpu = measure_short_runs(1000, jobs)
        report_target(
            f"overhead of a run with {jobs} jobs, start-up included", wall - cpu / jobs, " ms", at_most=10
        )
        print(
            f"       peak memory {peak_memory:.0f} MB, "
            f"and {measure_short_runs(5000, jobs)[1]:.0f} MB for 5,000 runs"
        )
    one_core_seconds, two_core_seconds = (measure_scenario(LONG_RUNS_SCENARIO, jobs)[0] for jobs in (1, 2))
    report_target(
        f"two cores on 16 long runs ({one_core_seconds:.0f} s against {two_core_seconds:.0f} s)",
        one_core_seconds / two_core_seconds,
        "x",
        at_least=1.8,
    )
    with tempfile.TemporaryDirectory() as directory:
        wayside.run(
            DEMO_SCENARIO_PATH,
            directory,
            changes={"mobility.vehicles": 1000, "seeds": 1, "routing.algorithms": ["epidemic", "direct"]},
        )
        report_target(
            "report on 1,000 vehicles", Path(directory, "report.html").stat().st_size / 1e6, " MB", at_most=10
        )


if __name__ == "__main__":
    main()
