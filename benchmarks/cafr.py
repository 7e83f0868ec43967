"""Time one CAFR round with the authors' workload, compared with their code in the directory `code`.

The ratings are random, in MovieLens-1M's shape. In a round one vehicle of 15 trains for 10 epochs, all
predict, and the DQN makes 9,350 updates.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import psutil
from measure import get_shared_path, report_target

import wayside

USER_COUNT, ITEM_COUNT, RATING_COUNT = 6040, 3952, 1_000_209


def generate_ratings():
    rng, weights = np.random.default_rng(0), 1 / (np.arange(ITEM_COUNT) + 100.0)
    pairs = (
        rng.integers(USER_COUNT, size=2 * RATING_COUNT),
        rng.choice(ITEM_COUNT, 2 * RATING_COUNT, p=weights / weights.sum()),
    )
    rows = (
        pl.DataFrame({"user": pairs[0] + 1, "item": pairs[1] + 1})
        .unique(maintain_order=True)
        .head(RATING_COUNT)
    )
    return rows.with_columns(rating=rng.integers(1, 6, RATING_COUNT), time=np.arange(RATING_COUNT))


def time_reference_round(code_directory, rows, directory):
    """Return the CPU seconds of the authors' code from the start of round 1 to the start of round 2."""
    for file in code_directory.glob("*.py"):
        shutil.copy(file, directory)
    (data_directory := directory / "data/ml-1m").mkdir(parents=True)
    shutil.copy(get_shared_path("data/ratings/ml-1m-without-ratings/users.dat"), data_directory)
    (data_directory / "ratings.dat").write_text(
        rows.sort("user").write_csv(include_header=False).replace(",", "::")
    )
    environment, round_start_times = os.environ | {"MPLBACKEND": "Agg", "OMP_NUM_THREADS": "1"}, []
    with subprocess.Popen(
        [sys.executable, "-u", "ce_round.py"], cwd=directory, env=environment, stdout=subprocess.PIPE
    ) as process:
        for line in process.stdout:
            if b"Global Training Round" in line:
                round_start_times.append(sum(psutil.Process(process.pid).cpu_times()[:2]))
            if len(round_start_times) == 2:
                process.kill()
                return round_start_times[1] - round_start_times[0]
    sys.exit("The authors' code exited before its second round.")


def time_wayside_round(rows, directory):
    """Return the CPU seconds of planning two slots, which exceeds one round.

    Only the second trains the DQN.
    """
    rows.write_csv(directory / "log.csv")
    cafr = {"name": "cafr", "inputs": ITEM_COUNT, "per_round": 1, "epochs": 10, "dqn_updates": 9350}
    world = {"mobility": {"generator": "corridor", "vehicles": 15, "end": "59 s"}, "sites": {"count": 2}}
    caching = {"algorithms": [cafr], "slot": "20 s", "requests": {"path": directory / "log.csv"}}
    return wayside.run(world | {"caching": caching})["caching"]["cpu_s"][0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("code", type=Path)
    code_directory, rows = parser.parse_args().code, generate_ratings()
    with tempfile.TemporaryDirectory() as temporary_directory:
        wayside_seconds, reference_seconds = (
            time_wayside_round(rows, Path(temporary_directory)),
            time_reference_round(code_directory, rows, Path(temporary_directory)),
        )
    report_target(
        f"a round in {wayside_seconds:.1f} s, theirs {reference_seconds:.1f} s",
        reference_seconds / wayside_seconds,
        "×",
        at_least=4,
    )
