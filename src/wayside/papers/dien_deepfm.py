"""The claims for DIEN-DeepFM. The full cache is assumed to hold 100 items."""

from functools import partial

from wayside.core.arrays import FloatArray
from wayside.papers.claims import (
    Claim,
    ExperimentResults,
    create_difference_measure,
    create_increase_measure,
    create_value_measure,
)
from wayside.papers.paper import Paper, PaperExperiment
from wayside.papers.paper_datasets import resolve_movielens

_FULL_CAPACITY = {"caching.capacity": 100}
# Per baseline: the QoE gain and the traffic load reduction, in percentage points.
_PUBLISHED_GAINS = {
    "dien": (1.9, 17.0),
    "deepfm": (4.3, 27.3),
    "user-cf": (23.2, 51.0),
    "item-cf": (None, None),
}
_MISSING_DETAILS_REASON = "The paper states neither its split, nor its threshold, nor the size of its cache."


def _compute_qoe_loss_difference(baseline: str, results: ExperimentResults) -> FloatArray:
    method_loss, baseline_loss = (
        create_increase_measure("capacity", "qoe", algorithm, "caching.capacity", 60, 100)(results)
        for algorithm in ("dien-deepfm", baseline)
    )
    return baseline_loss - method_loss


def _compute_topic_qoe_gain(results: ExperimentResults) -> FloatArray:
    return 100 * (
        results("capacity", "dien-deepfm", "qoe", _FULL_CAPACITY) - results("ablations", "no-topics", "qoe")
    )


def _compute_origin_load_reduction(results: ExperimentResults) -> FloatArray:
    return 100 * (
        results("ablations", "no-topics", "traffic_load") - results("ablations", "no-topics", "origin_ratio")
    )


PAPER = Paper(
    name="dien-deepfm",
    citation="Liu and Wu, on proactive edge caching with an interest evolution unit inside DeepFM",
    study="caching",
    resolve_dataset=partial(resolve_movielens, "100K"),
    experiments=[
        PaperExperiment("capacity", "Against capacity", {"sweep": {"caching.capacity": [60, 80, 100]}}),
        PaperExperiment(
            "ablations",
            "Without topics, and with a second tier as large as the first",
            {
                "caching.algorithms": [{"name": "dien-deepfm", "topics": False, "label": "no-topics"}],
                "caching.macro_cache": {"capacity": 100},
            },
        ),
    ],
    quick_changes={"seeds": 2, "caching.slot": "5 min"},
    claims=[
        Claim(
            "DIEN-DeepFM's QoE",
            83.4,
            "%",
            create_value_measure("capacity", "qoe", "dien-deepfm", _FULL_CAPACITY),
            not_comparable_reason=_MISSING_DETAILS_REASON,
        ),
        Claim(
            "DIEN-DeepFM's traffic load",
            21.3,
            "%",
            create_value_measure("capacity", "traffic_load", "dien-deepfm", _FULL_CAPACITY),
            not_comparable_reason=_MISSING_DETAILS_REASON,
        ),
        *(
            Claim(
                f"Its QoE is above {baseline}'s",
                qoe_gain,
                "points",
                create_difference_measure(
                    "capacity", "qoe", "dien-deepfm", baseline, sweep_point=_FULL_CAPACITY
                ),
            )
            for baseline, (qoe_gain, _) in _PUBLISHED_GAINS.items()
        ),
        *(
            Claim(
                f"Its traffic load is below {baseline}'s",
                load_reduction,
                "points",
                create_difference_measure(
                    "capacity", "traffic_load", baseline, "dien-deepfm", sweep_point=_FULL_CAPACITY
                ),
            )
            for baseline, (_, load_reduction) in _PUBLISHED_GAINS.items()
        ),
        *(
            Claim(
                f"At 60% of the cache it loses less QoE than {baseline}",
                published_difference,
                "points",
                partial(_compute_qoe_loss_difference, baseline),
            )
            for baseline, published_difference in (("dien", 7.1), ("deepfm", 6.0))
        ),
        Claim("LDA topics add QoE", None, "points", _compute_topic_qoe_gain),
        Claim("A second tier spares the origin", None, "points", _compute_origin_load_reduction),
        Claim(
            "DeepFM beats a CNN over the history",
            None,
            "",
            None,
            not_comparable_reason="The paper gives neither that network nor a result.",
        ),
        Claim(
            "Ours: lookahead's traffic load is below DIEN-DeepFM's",
            None,
            "points",
            create_difference_measure(
                "capacity", "traffic_load", "dien-deepfm", "lookahead", sweep_point=_FULL_CAPACITY
            ),
        ),
    ],
)
