"""The claims for multi-period Bayesian routing. The paper's method is annealing with three periods."""

from functools import partial
from itertools import pairwise

import numpy as np

from wayside.core.arrays import FloatArray
from wayside.papers.claims import (
    Claim,
    ExperimentResults,
    create_difference_measure,
    create_reduction_measure,
)
from wayside.papers.paper import Paper, PaperExperiment
from wayside.papers.paper_datasets import resolve_routing_trace

_TTL_100_MIN, _TTL_120_MIN, _BUFFER_17_MB = (
    {"routing.ttl": "100 min"},
    {"routing.ttl": "120 min"},
    {"routing.buffer": "17 MB"},
)
_BASELINES = ("prophet", "naive-bayes")
_COMPARED_ROUTERS = ("annealing", "epidemic", *_BASELINES)
_BUFFER_SWEEP_ROUTERS = [
    "prophet",
    "epidemic",
    "naive-bayes",
    {"name": "bayes", "search": "annealing", "label": "annealing"},
    "rendezvous",
]


def _compute_min_difference(column: str, router: str, scale: float, results: ExperimentResults) -> FloatArray:
    """Return, per seed, the smallest scaled difference between `router` and the other three routers."""
    return np.asarray(
        np.min(
            [
                create_difference_measure("ttl", column, router, baseline, scale)(results)
                for baseline in _COMPARED_ROUTERS
                if baseline != router
            ],
            axis=0,
        )
    )


def _create_delivery_claim(
    text: str, published_gain: float, baseline: str, experiment: str, sweep_point: dict[str, str]
) -> Claim:
    return Claim(
        text,
        published_gain,
        "points",
        create_difference_measure(
            experiment, "delivery_ratio", "annealing", baseline, sweep_point=sweep_point
        ),
        "figure",
    )


PAPER = Paper(
    name="bayes-routing",
    citation=(
        "Wu, Guo, Cai and Liu, Vehicular delay tolerant network routing algorithm based "
        "on optimized multi-period Bayesian network, 2021"
    ),
    study="routing",
    resolve_dataset=resolve_routing_trace,
    experiments=[
        PaperExperiment(
            "ttl",
            "Against the TTL",
            {"sweep": {"routing.ttl": ["40 min", "60 min", "80 min", "100 min", "120 min"]}},
        ),
        PaperExperiment(
            "buffer",
            "Against the buffer",
            {
                "routing.algorithms": _BUFFER_SWEEP_ROUTERS,
                "sweep": {"routing.buffer": ["5 MB", "9 MB", "13 MB", "17 MB"]},
            },
        ),
    ],
    quick_changes={"seeds": 2, "routing.messages.every": "3 min"},
    claims=[
        _create_delivery_claim(
            "At a TTL of 100 min it delivers more than PRoPHET", 10, "prophet", "ttl", _TTL_100_MIN
        ),
        _create_delivery_claim(
            "At 100 min it delivers more than naive Bayes", 8, "naive-bayes", "ttl", _TTL_100_MIN
        ),
        _create_delivery_claim(
            "At 100 min three periods deliver more than one", 5, "1 period", "ttl", _TTL_100_MIN
        ),
        _create_delivery_claim(
            "At 120 min annealing delivers more than binary", 3, "binary", "ttl", _TTL_120_MIN
        ),
        _create_delivery_claim(
            "At 120 min annealing delivers more than equal", 7, "equal", "ttl", _TTL_120_MIN
        ),
        _create_delivery_claim(
            "With 17 MB it delivers more than PRoPHET", 7, "prophet", "buffer", _BUFFER_17_MB
        ),
        _create_delivery_claim(
            "With 17 MB it delivers more than naive Bayes", 4, "naive-bayes", "buffer", _BUFFER_17_MB
        ),
        Claim(
            "At 120 min four periods deliver less than three",
            None,
            "points",
            create_difference_measure(
                "ttl", "delivery_ratio", "annealing", "4 periods", sweep_point=_TTL_120_MIN
            ),
        ),
        Claim(
            "Its overhead is the lowest of the four routers",
            None,
            "relays a delivery",
            partial(_compute_min_difference, "overhead_ratio", "annealing", -1),
        ),
        *(
            Claim(
                f"{router.capitalize()} has less latency than {baseline}",
                None,
                "%",
                create_reduction_measure("ttl", "latency_mean_s", router, baseline),
            )
            for router, baseline in pairwise(("exact", "annealing", "binary", "equal"))
        ),
        *(
            Claim(
                f"It has less latency than {baseline}",
                None,
                "%",
                create_reduction_measure("ttl", "latency_mean_s", "annealing", baseline),
            )
            for baseline in _BASELINES
        ),
        Claim(
            "Epidemic delivers the most",
            None,
            "points",
            partial(_compute_min_difference, "delivery_ratio", "epidemic", 100),
        ),
        Claim(
            "Epidemic has the least latency",
            None,
            "min",
            partial(_compute_min_difference, "latency_mean_s", "epidemic", -1 / 60),
        ),
        Claim(
            "Epidemic has the most overhead",
            None,
            "relays a delivery",
            partial(_compute_min_difference, "overhead_ratio", "epidemic", 1),
        ),
        Claim(
            "Ours: at 100 min rendezvous delivers more than it",
            None,
            "points",
            create_difference_measure(
                "ttl", "delivery_ratio", "rendezvous", "annealing", sweep_point=_TTL_100_MIN
            ),
        ),
    ],
)
