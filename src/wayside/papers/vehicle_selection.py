"""The claims for vehicle selection by a double DQN. Costs are measured up to the target accuracy."""

from functools import partial

import numpy as np

from wayside.core.arrays import FloatArray
from wayside.papers.claims import Claim, ClaimMeasure, ExperimentResults
from wayside.papers.paper import Paper, PaperExperiment
from wayside.papers.paper_datasets import resolve_mnist


def _get_cost_to_target(results: ExperimentResults, scheme: str, column: str) -> FloatArray:
    """Return `column` per seed, with NaN where the run missed the target: that cost is not comparable."""
    return np.where(
        results("schemes", scheme, "reached_target") > 0, results("schemes", scheme, column), np.nan
    )


def _compute_reduction(
    column: str, scheme: str, baseline: str, baseline_column: str, results: ExperimentResults
) -> FloatArray:
    return 100 * (
        1
        - _get_cost_to_target(results, scheme, column)
        / _get_cost_to_target(results, baseline, baseline_column or column)
    )


def _create_reduction_measure(
    column: str, scheme: str, baseline: str, baseline_column: str = ""
) -> ClaimMeasure:
    """Return a measure of the reduction (%) in `column` from `baseline` to `scheme`.

    If `baseline_column` is given, the baseline's value is read from that column instead.
    """
    return partial(_compute_reduction, column, scheme, baseline, baseline_column)


def _compute_round_energy_reduction(results: ExperimentResults) -> FloatArray:
    ddqn_energy, baseline_energy = (
        results("schemes", scheme, "energy_j") / results("schemes", scheme, "rounds")
        for scheme in ("ddqn", "all")
    )
    return 100 * (1 - ddqn_energy / baseline_energy)


PAPER = Paper(
    name="vehicle-selection",
    citation=(
        "Zhang and Xie, on privacy protection and resource optimisation in "
        "vehicle networks by reinforcement learning"
    ),
    study="learning",
    resolve_dataset=resolve_mnist,
    experiments=[PaperExperiment("schemes", "To the target accuracy", {})],
    quick_changes={"seeds": 2, "learning.task.per_vehicle": 100, "learning.target_accuracy": 0.8},
    claims=[
        Claim(
            "DDQN uses less energy than all",
            82.02,
            "%",
            _create_reduction_measure("energy_j", "ddqn", "all"),
            "figure",
        ),
        Claim(
            "DDQN uses less energy a round than all", 90.56, "%", _compute_round_energy_reduction, "figure"
        ),
        Claim(
            "DDQN uploads less than all",
            80.95,
            "%",
            _create_reduction_measure("bytes_up", "ddqn", "all"),
            "figure",
        ),
        Claim(
            "DDQN's round is shorter than central's",
            10.0,
            "%",
            _create_reduction_measure("round_time_mean_s", "ddqn", "central"),
            "figure",
        ),
        Claim(
            "DDQN uploads less than central, which sends its data every round",
            98.49,
            "%",
            _create_reduction_measure("bytes_up", "ddqn", "central"),
            "figure",
        ),
        Claim(
            "DDQN uploads less than the raw data sent once",
            98.49,
            "%",
            _create_reduction_measure("bytes_up", "ddqn", "central", "raw_data_bytes"),
            "figure",
        ),
        Claim(
            "All uploads less than central",
            92.06,
            "%",
            _create_reduction_measure("bytes_up", "all", "central"),
            "figure",
        ),
        *(
            Claim(
                f"{scheme.capitalize()} uses less energy than all",
                77.0,
                "%",
                _create_reduction_measure("energy_j", scheme, "all"),
                "figure",
            )
            for scheme in ("random", "k-center")
        ),
        *(
            Claim(
                f"DDQN takes less time than {scheme}",
                None,
                "%",
                _create_reduction_measure("time_s", "ddqn", scheme),
            )
            for scheme in ("random", "k-center")
        ),
        *(
            Claim(
                f"{scheme.capitalize()} takes less time than DDQN",
                None,
                "%",
                _create_reduction_measure("time_s", scheme, "ddqn"),
            )
            for scheme in ("central", "all")
        ),
        Claim(
            "Ours: pacer takes less time than DDQN",
            None,
            "%",
            _create_reduction_measure("time_s", "pacer", "ddqn"),
        ),
        Claim(
            "Ours: pacer uses less energy than DDQN",
            None,
            "%",
            _create_reduction_measure("energy_j", "pacer", "ddqn"),
        ),
    ],
)
