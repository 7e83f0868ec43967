"""Measure the time and energy that each selection scheme needs to reach an accuracy, on MNIST and Rio."""

import polars as pl
from measure import get_shared_path, report_target

import wayside

UNPACED = {"name": "pacer", "frequency_control": False, "label": "unpaced"}
ONE_PASS = {"name": "pacer", "most_passes": 1, "label": "one-pass"}
COMPRESSED = {"name": "random", "compression": {"top_k": 0.05, "bits": 8}, "label": "compressed"}
COLUMNS = ["rounds", "time_s", "energy_j", "bytes_up", "round_cost_mean", "reached_target", "cpu_s"]


def run_and_average(title, case, changes):
    table = wayside.run(get_shared_path(f"cases/{case}.toml"), changes=changes)["learning"]
    table = table.group_by("algorithm", maintain_order=True).agg(
        pl.col(COLUMNS).mean(), pl.col("^practice.*$").mean()
    )
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=200, tbl_hide_column_data_types=True):
        print(title, table)
    return table.rows_by_key("algorithm", named=True, unique=True)


def compute_percentage(runs, column, algorithm, baseline):
    return 100 * runs[algorithm][column] / runs[baseline][column]


def benchmark_rio(title, changes):
    baselines = ["random", "oort", "ddqn"]
    only_learning = {"routing": None, "caching": None, "learning.rounds": 150}
    runs = run_and_average(
        title, "rio-all", only_learning | {"learning.algorithms": [*baselines, "pacer", ONE_PASS]} | changes
    )
    for baseline in baselines:
        report_target(
            f"pacer's time, of {baseline}'s",
            compute_percentage(runs, "time_s", "pacer", baseline),
            "%",
            at_most=100,
        )


def main():
    runs = run_and_average("Hardware redrawn", "mnist-selection", {})
    report_target(
        "ddqn's energy, of all's", compute_percentage(runs, "energy_j", "ddqn", "all"), "%", at_most=5
    )
    report_target(
        "ddqn's time, of random's", compute_percentage(runs, "time_s", "ddqn", "random"), "%", at_most=60
    )
    report_target(
        "ddqn's round cost, of optimal's",
        compute_percentage(runs, "round_cost_mean", "ddqn", "optimal"),
        "%",
        at_most=110,
    )
    schemes = ["random", "oort", "ddqn", "pacer", UNPACED, COMPRESSED]
    runs = run_and_average(
        "Hardware kept", "mnist-selection", {"learning.devices.redraw": False, "learning.algorithms": schemes}
    )
    for column in ("time_s", "energy_j"):
        report_target(
            f"pacer's {column}, of random's",
            compute_percentage(runs, column, "pacer", "random"),
            "%",
            at_most=50,
        )
    report_target("uploaded with compression", runs["compressed"]["bytes_up"] / 1e6, " MB", at_most=47)
    benchmark_rio('Rio, congestion, to "no change"', {"seeds": 10, "learning.target_accuracy": 0.553})
    task = {"name": "mnist", "path": get_shared_path("data/images/mnist"), "skew": 0.7}
    benchmark_rio(
        "Rio, MNIST, to 93%",
        {"learning.task": task, "learning.batch_size": 10, "learning.target_accuracy": 0.93},
    )


if __name__ == "__main__":
    main()
