"""Seeded runs of every registered algorithm. Run this file to store their results as the expected ones."""

import json
from importlib.metadata import version
from pathlib import Path

from llvmlite.binding import get_host_cpu_name
from worlds import SMALL_CITY

import wayside
from wayside.experiment.scenario.studies import STUDIES

PINNED_FILE = Path(__file__).with_name("pinned_results.json")
SCENARIOS = {
    "fixed rate": SMALL_CITY
    | {
        "routing": {"ttl": "40 min", "buffer": "8 MB", "spray_curve": []},
        "caching": {"capacity": 20, "slot": "10 min", "requests": {"items": 300}},
        "learning": {"rounds": 6, "per_round": 4},
    },
    "channel model": SMALL_CITY
    | {
        "radio": {"model": "urban"},
        "routing": {"buffer": "20 MB", "sites": "wired", "acknowledge": True, "spray_curve": []},
        "caching": {"capacity": "15 MB", "slot": "15 min", "macro_cache": {"capacity": 50}},
        "learning": {"rounds": 4, "per_round": 3, "round_every": "10 min", "devices": {"battery": "50 J"}},
    },
}


def describe_platform():
    """Return what decides the rounding of matrix products, which training amplifies."""
    libraries = (f"{name} {version(name)}" for name in ("numpy", "scipy", "torch", "scikit-learn"))
    return ", ".join([get_host_cpu_name(), *libraries])


def run_algorithm(scenario_name, study, algorithm):
    """Return the metrics of seed 0, and the row count of each longer table of the study."""
    other_studies = dict.fromkeys(STUDIES.keys() - {study})
    results = wayside.run(
        SCENARIOS[scenario_name], changes=other_studies | {f"{study}.algorithms": [algorithm]}, jobs=1
    )
    row_counts = {
        f"{name} rows": table.height for name, table in results.tables.items() if name.startswith(study)
    }
    return results[study].drop("algorithm", "seed", "cpu_s").row(0, named=True) | row_counts


def list_cases():
    """Return each (scenario name, study, algorithm)."""
    return [
        (scenario_name, study, algorithm)
        for study, study_class in STUDIES.items()
        for algorithm in study_class.registry.built_in_paths
        for scenario_name in SCENARIOS
    ]


if __name__ == "__main__":
    pinned = {"platform": describe_platform()} | {
        "/".join(case): run_algorithm(*case) for case in list_cases()
    }
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in pinned.items())
    PINNED_FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
