"""Time reading and cleaning GPS tables against pandas, and reading SUMO FCD against sumolib and iterparse."""

import tarfile
import tempfile
import time
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import sumolib
from measure import get_shared_path, measure_min_cpu_time, measure_peak_memory, report_target

from wayside.io.settings import create_trace_source
from wayside.io.traces.detection import read_trace
from wayside.world.mobility.movement import build_movement
from wayside.world.settings import TraceSettings

EARTH_RADIUS = 6_371_008.8


def compute_haversine_distance(lon, lat, other_lon, other_lat):
    lon, lat, other_lon, other_lat = map(np.radians, (lon, lat, other_lon, other_lat))
    haversine = (
        np.sin((other_lat - lat) / 2) ** 2
        + np.cos(lat) * np.cos(other_lat) * np.sin((other_lon - lon) / 2) ** 2
    )
    return 2 * EARTH_RADIUS * np.arcsin(np.sqrt(haversine))


def read_with_pandas(path):
    """Apply Wayside's cleaning steps in pandas.

    The jump filter is one pass, which is less work than Wayside's.
    """
    rows = pd.read_csv(path)
    rows["time"] = pd.to_datetime(rows["time"], format="ISO8601")
    rows = rows[(rows.lon != 0) & (rows.lat != 0)]
    rows = rows[compute_haversine_distance(rows.lon, rows.lat, rows.lon.median(), rows.lat.median()) <= 1e5]
    rows = rows.drop_duplicates(["vehicle", "time"]).sort_values(["vehicle", "time"])
    previous = rows.shift()
    speed = (
        compute_haversine_distance(rows.lon, rows.lat, previous.lon, previous.lat)
        / (rows.time - previous.time).dt.total_seconds()
    )
    return rows[~((rows.vehicle == previous.vehicle) & (speed > 200 / 3.6))]


def read_with_wayside(path):
    return read_trace(create_trace_source(path)).rows


def measure_min_wall_time(function):
    def time_call():
        start = time.perf_counter()
        function()
        return time.perf_counter() - start

    return min(time_call() for _ in range(5))


def benchmark_gps_tables(directory):
    with tarfile.open(get_shared_path("data/gps/beijing-tdrive/tdrive-dense-120.tar.gz")) as tar:
        text = b"".join(tar.extractfile(entry).read() for entry in tar if entry.isfile())
    taxis = pl.read_csv(text, has_header=False, new_columns=["vehicle", "time", "lon", "lat"])
    feed = taxis.sort("time").with_columns(
        vehicle="bus-" + pl.col("vehicle").cast(str), time=pl.col("time").str.replace(" ", "T") + "+08:00"
    )
    for name, rows in {"by vehicle": taxis, "by time, with offsets": feed}.items():
        rows.write_csv(path := directory / "fixes.csv")
        wayside_seconds, pandas_seconds = (
            measure_min_cpu_time(lambda read=read, path=path: read(path))[0]
            for read in (read_with_wayside, read_with_pandas)
        )
        wall_times = [
            measure_min_wall_time(lambda read=read, path=path: read(path))
            for read in (read_with_wayside, read_with_pandas)
        ]
        print(
            f"{rows.height:,} rows {name}: {wayside_seconds:.2f} s against {pandas_seconds:.2f} s; "
            f"wall {wall_times[0]:.2f} s against {wall_times[1]:.2f} s"
        )
        report_target("CPU beside pandas", pandas_seconds / wayside_seconds, "x", at_least=3)
        report_target("wall time beside pandas", wall_times[1] / wall_times[0], "x", at_least=3)
    rows.head(rows.height // 10).write_csv(path)
    report_target(
        "ten times the rows",
        wayside_seconds / measure_min_cpu_time(lambda: read_with_wayside(path))[0],
        "x",
        at_most=12,
    )


def write_fcd(path, step_count, vehicle_count=1000):
    rng = np.random.default_rng(0)
    positions = rng.uniform(0, 5000, (vehicle_count, 2))
    with path.open("w") as file:
        file.write("<fcd-export>\n")
        for step in range(step_count):
            positions += rng.uniform(-5, 9, positions.shape)
            lines = [
                f'        <vehicle id="veh{index + step // 600 * vehicle_count}" x="{x:.2f}" y="{y:.2f}" '
                'angle="68.60" '
                'type="DEFAULT_VEHTYPE" speed="13.17" pos="5.10" lane="143308542#3_2" slope="0.00"/>\n'
                for index, (x, y) in enumerate(positions.tolist())
            ]
            file.write(f'    <timestep time="{step}.00">\n{"".join(lines)}    </timestep>\n')
        file.write("</fcd-export>\n")


def read_with_sumolib(path):
    records = sumolib.xml.parse_fast_nested(str(path), "timestep", ["time"], "vehicle", ["id", "x", "y"])
    return [(vehicle.id, float(step.time), float(vehicle.x), float(vehicle.y)) for step, vehicle in records]


def read_with_iterparse(path):
    rows = []
    for _, element in ET.iterparse(path):
        if element.tag == "timestep":
            step_time = float(element.get("time"))
            rows += [
                (vehicle.get("id"), step_time, float(vehicle.get("x")), float(vehicle.get("y")))
                for vehicle in element
            ]
            element.clear()
    return rows


def load_tracks(path):
    settings = TraceSettings(path=path)
    return len(build_movement(read_trace(settings), settings).tracks.points)


def benchmark_fcd(directory):
    write_fcd(small_path := directory / "small.xml", 660)
    wayside_result, *peer_results = (
        measure_min_cpu_time(lambda read=read: len(read(small_path)), 3)
        for read in (read_with_wayside, read_with_sumolib, read_with_iterparse)
    )
    assert wayside_result[1] == peer_results[0][1] == peer_results[1][1]
    print(
        f"{wayside_result[1]:,} records: {wayside_result[0]:.2f} s "
        f"against {peer_results[0][0]:.2f} s for sumolib "
        f"and {peer_results[1][0]:.2f} s for iterparse"
    )
    report_target("beside the quicker", min(peer_results)[0] / wayside_result[0], "x", at_least=2)
    write_fcd(large_path := directory / "large.xml", 6600)
    report_target(
        f"memory for the tracks of {large_path.stat().st_size / 1e9:.2f} GB",
        measure_peak_memory(load_tracks, large_path)[1],
        " GB",
        at_most=2,
    )
    report_target(
        "ten times the records",
        measure_min_cpu_time(lambda: read_with_wayside(large_path), 3)[0] / wayside_result[0],
        "x",
        at_most=12,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark_gps_tables(Path(temporary_directory))
        benchmark_fcd(Path(temporary_directory))
