import numpy as np
import polars as pl
import pytest
from scipy import stats
from worlds import SMALL_CITY

import wayside
from wayside import Results
from wayside.experiment.analysis.comparison import build_comparisons
from wayside.experiment.analysis.results import ParquetTables
from wayside.experiment.analysis.statistics import compute_paired_differences


def create_results(delivery_ratios, bounds=(), **settings):
    rows = [
        {"algorithm": label, "seed": seed, "delivery_ratio": value, "relays_per_message": 10.0 * len(label)}
        for label, values in delivery_ratios.items()
        for seed, value in enumerate(values)
    ]
    scenario = {"seeds": len(rows) // len(delivery_ratios), "routing": settings}
    return Results(
        {"routing": pl.DataFrame(rows)},
        ParquetTables({}),
        {"scenario": scenario, "bounds": {"routing": bounds}},
        {},
    )


def test_differences_match_scipy_with_holms_and_bonferronis_corrections():
    baseline, *others = np.random.default_rng(0).normal([[0], [2], [0.3], [1.2]], 1, (4, 8))
    differences = compute_paired_differences(
        [(dict(enumerate(values)), dict(enumerate(baseline))) for values in others]
    )
    t_tests = [stats.ttest_rel(values, baseline) for values in others]
    order = np.argsort([test.pvalue for test in t_tests])
    expected_p_values = np.maximum.accumulate(
        [t_tests[index].pvalue * factor for index, factor in zip(order, (3, 2, 1), strict=True)]
    )
    assert [differences[index].p_value for index in order] == pytest.approx(expected_p_values.clip(max=1))
    for difference, test in zip(differences, t_tests, strict=True):
        assert (difference.mean - difference.margin, difference.mean + difference.margin) == pytest.approx(
            test.confidence_interval(1 - 0.05 / 3)
        )


def test_summary_matches_closed_form_values():
    results = create_results(
        {"a": [0.3, 0.5], "base": [0.2, 0.2], "top": [0.5, 0.7]}, ["top"], baseline="base"
    )
    row = results.summary("routing").filter(algorithm="a", metric="delivery_ratio").row(0, named=True)
    # Student's t with one degree of freedom is the Cauchy distribution, and the standard error is 0.1.
    assert (row["mean"], row["high"], row["difference"]) == pytest.approx((0.4, 0.4 + 1.27062, 0.2), abs=1e-5)
    assert (row["p"], row["gap_closed"], row["baseline"]) == (
        pytest.approx(1 - 2 * np.arctan(2) / np.pi),
        pytest.approx(0.5),
        "base",
    )


def test_paired_test_detects_small_difference_and_verdict_reports_cost():
    results = create_results({"a": [0.1, 0.5, 0.9], "bb": [0.121, 0.52, 0.919], "top": [1, 1, 1]}, ["top"])
    assert results.verdicts("routing") == [
        "bb wins, ahead of a: delivered 52.0% against 50.0%; relays per message 20.0 against 10.0."
    ]


def test_verdict_names_no_winner_without_significance():
    assert (
        create_results({"a": [0.1, 0.9], "b": [0.8, 0.3]})
        .verdicts("routing")[0]
        .startswith("The seeds cannot tell b and a apart")
    )
    assert "one seed cannot tell" in create_results({"a": [0.1], "b": [0.8]}).verdicts("routing")[0]


def test_false_winner_rate_is_at_most_5_percent():
    samples = np.random.default_rng(0).normal(0.5, 0.1, (200, 3, 5))
    winner_count = sum(
        " wins" in create_results(dict(zip("abc", sample, strict=True))).verdicts("routing")[0]
        for sample in samples
    )
    assert winner_count <= 10


def test_constant_differences_give_no_p_value_or_winner_despite_rounding():
    results = create_results({"a": [0.1, 0.2, 0.7], "b": [0.1 + 0.1, 0.2 + 0.1, 0.7 + 0.1]})
    assert results.summary("routing").filter(algorithm="b", metric="delivery_ratio")["p"].to_list() == [None]
    assert "cannot be tested" in results.verdicts("routing")[0]


def test_ranking_follows_the_sign_of_paired_differences_not_the_means():
    results = create_results({"crashes": [0.79, 0.88, 0.84], "steady": [0.8, 0.9, 0.855, 0.1, 0.1]})
    (comparison,) = build_comparisons(results, "routing")
    assert (comparison.ranking, comparison.differences_from_best["crashes"].seed_count) == (
        ["steady", "crashes"],
        3,
    )


def test_gap_closed_is_null_if_competitor_exceeds_bound():
    results = create_results({"base": [0.2, 0.2], "a": [0.3, 0.8], "top": [0.5, 0.7]}, ["top"])
    assert results.summary("routing")["gap_closed"].count() == 0


def test_each_sweep_point_has_its_own_bounds():
    algorithms = ["direct", "first-contact", {"name": "epidemic", "label": "r"}]
    sweep = {"routing.algorithms.r.name": ["epidemic", "bound"]}
    results = wayside.run(
        SMALL_CITY | {"routing": {"algorithms": algorithms, "spray_curve": []}, "sweep": sweep}, jobs=1
    )
    assert [comparison.competitors[-1] for comparison in build_comparisons(results, "routing")] == [
        "r",
        "first-contact",
    ]
    assert results.latex("routing").count("r (sees the future)") == 1


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [("lfu", "hit_ratio")]),
        ({"sites.neighbours": 0}, [("lfu", "edge_hit_ratio"), ("lfu", "hit_ratio")]),
        ({"caching.capacity": "10 MB"}, []),
    ],
)
def test_belady_bounds_only_local_hits_of_policies_that_do_not_prefetch(changes, expected):
    caching = {"algorithms": ["lru", "lfu", "uniform", "belady"], "capacity": 10}
    summary = wayside.run(SMALL_CITY | {"caching": caching}, changes=changes).summary("caching")
    assert summary.drop_nulls("gap_closed")["algorithm", "metric"].rows() == expected
