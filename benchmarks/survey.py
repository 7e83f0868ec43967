"""Time every command, reader and algorithm on a small and a large input, to detect outliers.

To run a subset, pass any of: commands, readers, algorithms.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl
from measure import get_shared_path, measure_min_cpu_time

import wayside
from wayside.experiment.scenario.studies import STUDIES
from wayside.io.tables.excel import read_sheets


def measure_command(arguments, directory, cache_directory=None):
    """Run a Wayside command, and return its wall-clock seconds and peak memory in MB."""
    start, environment = (
        time.perf_counter(),
        os.environ | ({"WAYSIDE_CACHE": cache_directory} if cache_directory else {}),
    )
    command = [sys.executable, "-m", "wayside", *map(str, arguments)]
    process = subprocess.Popen(command, cwd=directory, env=environment, stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0, arguments
    return time.perf_counter() - start, usage.ru_maxrss / 1e3


def benchmark_commands(directory):
    inputs = {
        "small": get_shared_path("data/sumo/osm-town-fcd"),
        "large": get_shared_path("data/gtfs/porto-alegre"),
    }
    for size, path in inputs.items():
        for arguments in (
            ["inspect", path],
            ["init", path, "--out", f"{size}.toml"],
            ["contacts", path, "--out", f"{size}.txt"],
            ["export", path, "--format", "ns2", "--out", f"{size}.tcl"],
            ["plan", path, "--out", f"{size}-plan"],
            ["run", f"{size}.toml", "--set", "seeds=1", "--out", size],
            ["report", size],
        ):
            wall, memory = measure_command(arguments, directory)
            line = f"{arguments[0]:9}{size:6}{wall:6.1f} s {memory:6.0f} MB"
            if size == "small" and arguments[0] in ("inspect", "plan", "run"):
                uncached_arguments = [*arguments, "--fresh"] if arguments[0] == "run" else arguments
                cold_seconds = measure_command(
                    uncached_arguments, directory, tempfile.mkdtemp(dir=directory)
                )[0]
                line += f"   with an empty cache {cold_seconds:.0f} s"
            print(line, flush=True)


def benchmark_readers(directory):
    """Time `wayside.inspect` on the tracks of a synthetic city, written in each format."""
    for vehicle_count in (20, 2000):
        city = {"mobility": {"generator": "city", "vehicles": vehicle_count, "end": "2 h", "map_seed": 5}}
        the_one_path, ns2_path, events_path = (
            directory / f"{vehicle_count}.{suffix}" for suffix in ("txt", "tcl", "events")
        )
        wayside.write_tracks(city, the_one_path, format="one")
        wayside.write_tracks(city, ns2_path, format="ns2")
        wayside.write_contacts(city, events_path)
        rows = pl.read_csv(
            the_one_path,
            separator=" ",
            skip_lines=1,
            has_header=False,
            new_columns=["time", "vehicle", "x", "y"],
        )
        rows = rows.filter(pl.col("y") > rows["y"].max() - 1500 * vehicle_count**0.5 / 2)
        timestamps = pl.from_epoch(pl.col("time").cast(int) + 1_710_500_000).dt.strftime("%d.%m.%Y %H:%M:%S")
        rows.write_csv(regular_path := directory / "tidy.csv")
        rows.with_columns(timestamps).write_csv(
            european_path := directory / "european.csv", separator=";", decimal_comma=True
        )
        rows.write_parquet(parquet_path := directory / "rows.parquet")
        rows.head(200_000).write_excel(excel_path := directory / "rows.xlsx")
        rows.select("time", item="vehicle").write_csv(log_path := directory / "log.csv")
        for path in (
            regular_path,
            european_path,
            parquet_path,
            excel_path,
            the_one_path,
            ns2_path,
            events_path,
            log_path,
        ):
            seconds, summary = measure_min_cpu_time(
                lambda path=path: read_sheets.cache_clear() or wayside.inspect(path), 2
            )
            print(
                f"{path.name:14}{summary['rows_read']:>10,} rows {seconds:6.2f} s "
                f"{1e6 * seconds / summary['rows_read']:6.2f} µs a row",
                flush=True,
            )


def benchmark_algorithms(_):
    times = {}
    for vehicle_count, hours in ((30, 2), (300, 4)):
        world = {"warmup": f"{hours / 2} h", "sites": {"count": vehicle_count // 10}}
        world["mobility"] = {
            "generator": "city",
            "vehicles": vehicle_count,
            "end": f"{hours} h",
            "map_seed": 5,
        }
        settings = {
            "routing": {"ttl": "30 min", "buffer": "20 MB", "spray_curve": []},
            "learning": {"rounds": 20},
        }
        for study, study_spec in STUDIES.items():
            table = settings.get(study, {}) | {"algorithms": list(study_spec.registry.built_in_paths)}
            for name, seconds in wayside.run(world | {study: table})[study]["algorithm", "cpu_s"].rows():
                times.setdefault(f"{study} {name}", []).append(seconds)
    for name, (small, large) in times.items():
        print(f"{name:28}{small:7.3f} s {large:7.3f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        for part in sys.argv[1:] or ("commands", "readers", "algorithms"):
            {
                "commands": benchmark_commands,
                "readers": benchmark_readers,
                "algorithms": benchmark_algorithms,
            }[part](Path(temporary_directory))
