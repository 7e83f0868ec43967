"""The claims for CAFR. The published differences are means over its four capacities."""

from functools import partial

from wayside.papers.claims import (
    Claim,
    create_difference_measure,
    create_increase_measure,
    create_reduction_measure,
    create_value_measure,
)
from wayside.papers.paper import Paper, PaperExperiment
from wayside.papers.paper_datasets import resolve_movielens

# Per baseline: the hit ratio gain (percentage points) and the delay reduction (%).
_PUBLISHED_GAINS = {"epsilon-greedy": (2.6, 6.5), "thompson": (7.0, 10.0), "random": (29.1, 19.4)}
_DATA_LEAKAGE_REASON = "The authors' code predicts from the very requests that it is scored on."

PAPER = Paper(
    name="cafr",
    citation=(
        "Wu and others, Mobility-Aware Cooperative Caching in Vehicular Edge Computing Based on "
        "Asynchronous Federated and Deep Reinforcement Learning, 2022"
    ),
    study="caching",
    resolve_dataset=partial(resolve_movielens, "1M"),
    experiments=[
        PaperExperiment("capacity", "Against capacity", {"sweep": {"caching.capacity": [50, 100, 200, 400]}}),
        PaperExperiment(
            "density",
            "Against the number of vehicles on 2 km",
            {
                "caching.algorithms": ["cafr", "lookahead"],
                "sweep": {"mobility.vehicles": [4, 10, 20, 30, 40, 50, 60]},
            },
        ),
    ],
    quick_changes={"seeds": 2, "caching.slot": "2 min"},
    claims=[
        Claim(
            "CAFR's hit ratio with room for 100",
            23.3,
            "%",
            create_value_measure("capacity", "hit_ratio", "cafr", {"caching.capacity": 100}),
            not_comparable_reason=_DATA_LEAKAGE_REASON,
        ),
        *(
            Claim(
                f"CAFR has more hits than {baseline}",
                hit_gain,
                "points",
                create_difference_measure("capacity", "hit_ratio", "cafr", baseline),
            )
            for baseline, (hit_gain, _) in _PUBLISHED_GAINS.items()
        ),
        *(
            Claim(
                f"CAFR has less delay than {baseline}",
                delay_reduction,
                "%",
                create_reduction_measure("capacity", "delay_mean_s", "cafr", baseline),
            )
            for baseline, (_, delay_reduction) in _PUBLISHED_GAINS.items()
        ),
        Claim(
            "The DQN adds hits",
            8.0,
            "points",
            create_difference_measure("capacity", "hit_ratio", "cafr", "cafr-no-dqn"),
        ),
        Claim(
            "Hits rise from room for 50 to room for 400",
            45.2,
            "points",
            create_increase_measure("capacity", "hit_ratio", "cafr", "caching.capacity", 50, 400),
        ),
        Claim(
            "Hits rise from 2 to 30 vehicles a km",
            10.3,
            "points",
            create_increase_measure("density", "hit_ratio", "cafr", "mobility.vehicles", 4, 60),
        ),
        Claim(
            "Asynchronous training loses under a point of hits to FedAvg",
            0.4,
            "points",
            create_difference_measure(
                "capacity", "hit_ratio", "cafr", "cafr-fedavg", sweep_point={"caching.capacity": 100}
            ),
            "no loss",
        ),
        Claim(
            "A round of training takes less time than FedAvg's",
            93.7,
            "%",
            None,
            not_comparable_reason=(
                "The published times are those of the authors' computer, "
                "training one vehicle against 15 in turn."
            ),
        ),
        Claim(
            "Ours: lookahead has less delay than CAFR",
            None,
            "%",
            create_reduction_measure("capacity", "delay_mean_s", "lookahead", "cafr"),
        ),
    ],
)
