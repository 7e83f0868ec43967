"""Time one cache on 5 million Zipf requests, compared with libcachesim reading its own binary format."""

import tempfile
from functools import partial
from pathlib import Path

import libcachesim
import numpy as np
import polars as pl
from measure import measure_min_cpu_time, report_target

import wayside

REQUEST_COUNT, ITEM_COUNT = 5_000_000, 1_000_000
RECORD_DTYPE = np.dtype([("time", "<u4"), ("item", "<u8"), ("size", "<u4"), ("next", "<i8")])
PEERS = {"lru": libcachesim.LRU, "s3-fifo": libcachesim.S3FIFO}


def count_peer_hits(cache_class, capacity, path, hashpower):
    reader = libcachesim.TraceReader(str(path), libcachesim.TraceType.ORACLE_GENERAL_TRACE)
    return round((1 - cache_class(capacity, hashpower=hashpower).process_trace(reader)[0]) * REQUEST_COUNT)


def main():
    rng, weights = np.random.default_rng(0), 1 / np.arange(1.0, ITEM_COUNT + 1)
    records = np.ones(REQUEST_COUNT, RECORD_DTYPE)
    records["item"] = (
        1 + rng.permutation(ITEM_COUNT)[rng.choice(ITEM_COUNT, REQUEST_COUNT, p=weights / weights.sum())]
    )
    records["time"] = np.arange(REQUEST_COUNT)
    with tempfile.TemporaryDirectory() as directory:
        binary_path, csv_path = Path(directory) / "log.bin", Path(directory) / "log.csv"
        records.tofile(binary_path)
        pl.DataFrame(records).select("time", "item").write_csv(csv_path)
        for capacity in (10_000, 100_000):
            compare_with_peer(capacity, csv_path, binary_path)


def compare_with_peer(capacity, csv_path, binary_path):
    caching = {"algorithms": list(PEERS), "capacity": capacity, "requests": {"path": csv_path}}
    runs = wayside.run({"seeds": 3, "caching": caching}, jobs=1)["caching"]
    for name, cache_class in PEERS.items():
        wayside_row = runs.filter(algorithm=name).min().row(0, named=True)
        seconds, hits = min(
            measure_min_cpu_time(partial(count_peer_hits, cache_class, capacity, binary_path, hashpower), 2)
            for hashpower in (16, 18, 20)
        )
        print(
            f"{wayside_row['hits']:,} hits in {wayside_row['cpu_s']:.3f} s; "
            f"libcachesim {hits:,} in {seconds:.3f} s"
        )
        report_target(f"{name}, room for {capacity:,}", seconds / wayside_row["cpu_s"], "×", at_least=3)
        assert name != "lru" or hits == wayside_row["hits"]


if __name__ == "__main__":
    main()
