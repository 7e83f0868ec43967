"""Measure time and memory for 5,000 nodes and 50,000 messages without expiry as the contact count grows."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from measure import measure_peak_memory, report_target

import wayside

NODE_COUNT, MESSAGE_COUNT, SECONDS_PER_DAY = 5000, 50_000, 86_400


def write_trace(path, contact_count):
    rng = np.random.default_rng(0)
    a, start = rng.integers(NODE_COUNT, size=contact_count), rng.uniform(0, SECONDS_PER_DAY, contact_count)
    links = pl.DataFrame(
        {"event": "CONN", "a": a, "b": (a + rng.integers(1, NODE_COUNT, contact_count)) % NODE_COUNT}
    )
    changes = (("up", start), ("down", start + rng.exponential(10, contact_count)))
    events = pl.concat(
        links.select(pl.Series("time", time), pl.all(), state=pl.lit(state)) for state, time in changes
    )
    events.sort("time").write_csv(path, separator=" ", include_header=False, float_precision=3)


def run_router(path, router, buffer):
    routing = {
        "algorithms": [router],
        "buffer": buffer,
        "messages": {"every": f"{SECONDS_PER_DAY / (MESSAGE_COUNT + 0.5)} s"},
    }
    scenario = {"mobility": {"path": path, "start": "0 s", "end": f"{SECONDS_PER_DAY} s"}, "routing": routing}
    return wayside.run(scenario)["routing"].row(0, named=True)


def main():
    with tempfile.TemporaryDirectory() as directory:
        traces = {
            contact_count: Path(directory) / f"{contact_count}.txt" for contact_count in (100_000, 1_000_000)
        }
        for contact_count, path in traces.items():
            write_trace(path, contact_count)
        for router in ("epidemic", "spray-and-wait"):
            for buffer in ("10 MB", "1 TB"):
                runs = [measure_peak_memory(run_router, path, router, buffer) for path in traces.values()]
                (small_run, _), (large_run, peak_memory_gb) = runs
                for contact_count, (row, _) in zip(traces, runs, strict=True):
                    print(
                        f"{router}, {buffer}, {contact_count:,} contacts:",
                        f"{row['relayed']:,} relays, {row['cpu_s']:.1f} s",
                    )
                report_target("peak memory", peak_memory_gb, " GB", at_most=4)
                report_target(
                    "time for ten times the contacts",
                    large_run["cpu_s"] / small_run["cpu_s"],
                    "×",
                    at_most=12,
                )


if __name__ == "__main__":
    main()
