"""Compare the cache policies on the MovieLens corridor, CAFR's road, Rio and the built-in city."""

import sys

import polars as pl
from measure import get_shared_path, report_target

import wayside
from wayside.caching.policies.registry import POLICIES
from wayside.templates import DEMO_SCENARIO_PATH

COLUMNS = ["hits", "hit_ratio", "neighbour_hit_ratio", "delay_mean_s", "backhaul_ratio", "cpu_s"]


def run_and_average(scenario, changes):
    table = wayside.run(scenario, changes=changes)["caching"]
    table = table.group_by("algorithm", maintain_order=True).agg(pl.col(COLUMNS).mean())
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=200, tbl_hide_column_data_types=True):
        print(table)
    return table.rows_by_key("algorithm", named=True, unique=True)


def benchmark_corridor():
    runs = run_and_average(get_shared_path("cases/corridor/scenario.toml"), {})
    report_target("lru's hits, off 4,367", abs(runs["lru"]["hits"] - 4367), "", at_most=10)
    for name, min_hit_percent in {"popularity": 27, "lookahead-eager": 33.5, "lookahead": 30.2}.items():
        report_target(f"{name}'s hits", 100 * runs[name]["hit_ratio"], "%", at_least=min_hit_percent)
    report_target("lookahead's backhaul", 100 * runs["lookahead"]["backhaul_ratio"], "%", at_most=75.1)


def benchmark_cafr_road():
    random_placement = {"name": "cafr", "placement": "coin", "label": "coin"}
    runs = run_and_average(
        get_shared_path("cases/cafr-road.toml"), {"caching.algorithms": ["cafr", random_placement]}
    )
    report_target(
        "the DQN's delay, of a coin's",
        100 * runs["cafr"]["delay_mean_s"] / runs["coin"]["delay_mean_s"],
        "%",
        at_most=100,
    )


def benchmark_lookahead_delay(scenario):
    names = [name for name in POLICIES.built_in_paths if not POLICIES.find_class(name).sees_future]
    runs = run_and_average(
        scenario, {"seeds": 1, "routing": None, "learning": None, "caching.algorithms": names}
    )
    delays = {name: run["delay_mean_s"] for name, run in runs.items()}
    report_target(
        "lookahead's delay, of the next best",
        100 * delays.pop("lookahead") / min(delays.values()),
        "%",
        at_most=100,
    )


BENCHMARKS = {
    "corridor": benchmark_corridor,
    "road": benchmark_cafr_road,
    "rio": lambda: benchmark_lookahead_delay(get_shared_path("cases/rio-all.toml")),
    "city": lambda: benchmark_lookahead_delay(DEMO_SCENARIO_PATH),
}

if __name__ == "__main__":
    for benchmark_name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[benchmark_name]()
