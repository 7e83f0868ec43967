"""Scores, searches and posteriors against closed-form values, brute force and pyAgrum."""

import math
from itertools import combinations, pairwise, permutations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wayside.routing.routers.bayes import attributes
from wayside.routing.routers.bayes.model import BayesianNetworks, compute_log_posterior
from wayside.routing.routers.bayes.periods import find_annealed_cuts, find_binary_cuts, find_optimal_cuts
from wayside.routing.routers.bayes.scores import FamilyScores, list_mask_indices
from wayside.routing.routers.bayes.search import find_networks
from wayside.routing.routers.bayes.structures import run_k2


def create_mask(*attribute_indices):
    return sum(1 << index for index in attribute_indices)


def compute_reference_score(rows, sizes, child, parents):
    """Return the log K2 score of `child` given `parents`, directly from the counts."""
    total = 0.0
    for cell in {tuple(row) for row in rows[:, parents]}:
        counts = np.bincount(rows[(rows[:, parents] == cell).all(axis=1), child])
        total += math.lgamma(sizes[child]) - math.lgamma(counts.sum() + sizes[child])
        total += sum(math.lgamma(count + 1) for count in counts)
    return total


def generate_correlated_rows(seed, row_count, sizes, slot_count):
    rng = np.random.default_rng(seed)
    slot, rows = rng.integers(slot_count, size=row_count), rng.integers(sizes, size=(row_count, len(sizes)))
    slot[0] = slot_count - 1
    for child in range(1, len(sizes)):
        copied = (rows[:, rng.integers(child)] + slot // 2) % sizes[child]
        rows[:, child] = np.where(rng.random(row_count) < 0.6, copied, rows[:, child])
    return rows, np.array(sizes), slot


def test_family_scores_match_manual_calculation():
    rows = np.array([[0, 0], [0, 0], [0, 1], [1, 2]])
    scores = FamilyScores.from_rows(rows, np.array([2, 3]), np.array([0, 0, 1, 1]), 1)
    likelihood = np.exp(scores.get_period_scores(0, 2))
    assert likelihood[0, 0] == pytest.approx(6 / 120)  # 1! 3! 1! / 5!
    assert likelihood[1, 0] == pytest.approx(2 * 2 / 720)  # 2! 2! 1! 1! / 6!
    assert likelihood[1, scores.parent_set_index[create_mask(0)]] == pytest.approx((2 * 2 / 120) * (2 / 6))
    assert likelihood[1, scores.parent_set_index[create_mask(1)]] == 0
    assert np.exp(scores.get_period_scores(1, 2))[
        1, scores.parent_set_index[create_mask(0)]
    ] == pytest.approx((2 / 6) ** 2)


@given(st.integers(0, 99), st.integers(1, 40), st.lists(st.integers(1, 4), min_size=4, max_size=4))
def test_family_scores_match_reference_in_every_period(seed, count, sizes):
    rows, sizes, slot = generate_correlated_rows(seed, count, sizes, 4)
    scores = FamilyScores.from_rows(rows, sizes, slot, 2)
    for first, end in combinations(range(5), 2):
        period_rows, table = rows[(first <= slot) & (slot < end)], scores.get_period_scores(first, end)
        for parents in np.flatnonzero(scores.parent_set_index >= 0):
            for child in set(range(4)) - set(list_mask_indices(parents)):
                expected = compute_reference_score(period_rows, sizes, child, list_mask_indices(parents))
                assert table[child, scores.parent_set_index[parents]] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_exact_search_matches_brute_force(seed):
    rows, sizes, slot = generate_correlated_rows(seed, 150, [2, 3, 2, 3], 5)

    def compute_best_network_score(first, end):
        period_rows = rows[(first <= slot) & (slot < end)]
        family_scores = {
            (child, parents): compute_reference_score(period_rows, sizes, child, list(parents))
            for child in range(4)
            for count in range(3)
            for parents in combinations(sorted(set(range(4)) - {child}), count)
        }
        return max(
            sum(
                max(
                    score
                    for (family_child, parents), score in family_scores.items()
                    if family_child == child and set(parents) <= set(order[:order_index])
                )
                for order_index, child in enumerate(order)
            )
            for order in permutations(range(4))
        )

    best_scores = {period: compute_best_network_score(*period) for period in combinations(range(6), 2)}
    expected = max(
        sum(map(best_scores.get, pairwise((0, *cuts, 5)))) for cuts in combinations(range(1, 5), 2)
    )
    search_result = find_networks(FamilyScores.from_rows(rows, sizes, slot, 2), 3, "exact", 0)
    assert search_result.score == pytest.approx(expected)
    reference_score = sum(
        compute_reference_score(
            rows[(first <= slot) & (slot < end)], sizes, child, list_mask_indices(parents[child])
        )
        for (first, end), parents in zip(pairwise(search_result.cuts), search_result.parents, strict=True)
        for child in range(4)
    )
    assert reference_score == pytest.approx(expected)


@given(st.integers(0, 999), st.integers(1, 9))
def test_no_search_scores_above_exact_and_all_give_acyclic_networks(seed, periods):
    scores = FamilyScores.from_rows(*generate_correlated_rows(seed, 200, [2, 3, 2, 4, 3, 2], 7), 3)
    search_results = [
        find_networks(scores, periods, search, seed) for search in ("exact", "equal", "binary", "annealing")
    ]
    assert max(search_result.score for search_result in search_results) <= search_results[0].score + 1e-9
    assert search_results[3].score >= search_results[1].score
    for search_result in search_results:
        assert len(set(search_result.cuts)) == min(periods, 7) + 1
        for parents in search_result.parents:
            edges = parents[:, None] >> np.arange(6) & 1
            assert edges.sum(axis=1).max() <= 3
            assert not np.linalg.matrix_power(edges, 6).any()


def test_exact_recovers_planted_periods_and_edges():
    rng = np.random.default_rng(0)
    slot, rows = rng.integers(24, size=30_000), rng.integers(3, size=(30_000, 6))
    planted = {(0, 5): (2, [0, 1]), (5, 17): (3, [1, 4]), (17, 24): (0, [2, 4, 5])}
    for (first, end), (child, parents) in planted.items():
        is_dependent = (first <= slot) & (slot < end) & (rng.random(len(slot)) < 0.7)
        rows[is_dependent, child] = rows[is_dependent][:, parents].max(axis=1)
    search_result = find_networks(FamilyScores.from_rows(rows, np.full(6, 3), slot, 3), 3, "exact", 0)
    assert search_result.cuts == [0, 5, 17, 24]
    for network, (child, parents) in zip(search_result.parents, planted.values(), strict=True):
        assert {
            attribute: list_mask_indices(parent_mask)
            for attribute, parent_mask in enumerate(network)
            if parent_mask
        } == {child: parents}


def test_binary_search_splits_worst_period_and_optimal_search_maximizes_score():
    def score_period(first, end):
        return -100.0 * (end - first) + {(0, 6): 9, (6, 8): 9, (6, 7): 8, (7, 8): 8, (0, 2): 1}.get(
            (first, end), 0
        )

    assert find_binary_cuts(score_period, 8, 3) == [0, 2, 6, 8]
    assert find_optimal_cuts(score_period, 8, 3) == [0, 6, 7, 8]


def test_annealing_escapes_local_optimum():
    def score_period(first, end):
        return -10_000.0 + (0 if first else {5: 1, 9: 30}.get(end, 0))

    assert find_annealed_cuts(score_period, 10, 2, np.random.default_rng(0)) == [0, 9, 10]


def create_networks(rows, sizes, cuts, parents):
    bins = np.column_stack([np.zeros(11), np.ones(11), [*sizes, 1]])
    distinct_rows = np.column_stack(np.unique(rows, return_counts=True, axis=0))
    return BayesianNetworks(
        bins,
        np.arange(sizes[attributes.ROUTE]),
        np.zeros(0),
        np.array(cuts),
        np.array(parents),
        np.zeros(1),
        distinct_rows,
    )


def compute_posterior(networks, values):
    log_posterior = np.zeros(networks.cardinalities[attributes.LEVEL])
    compute_log_posterior(values, networks.cuts, *networks.compute_log_factors(), log_posterior)
    return np.exp(log_posterior) / np.exp(log_posterior).sum()


def test_posterior_matches_manual_calculation():
    rows = np.zeros((4, 10), int)
    rows[:, [attributes.SPEED, attributes.LEVEL]] = [[0, 0], [0, 0], [1, 0], [1, 1]]
    parents = [0] * 10
    parents[attributes.SPEED] = create_mask(attributes.LEVEL)
    networks = create_networks(rows, [1, 1, 1, 1, 2, 1, 1, 1, 1, 2], [0, 1], [parents])
    # Level 0: 4/6 × 2/5. Level 1: 2/6 × 2/3.
    assert compute_posterior(networks, rows[3]) == pytest.approx([6 / 11, 5 / 11])


@pytest.fixture(scope="module")
def pyagrum_case(tmp_path_factory):
    pyagrum = pytest.importorskip("pyagrum")
    rows, sizes, _ = generate_correlated_rows(1, 3000, [5, 6, 3, 4, 2, 3, 2, 3, 2, 4], 4)
    rows[:, attributes.LEVEL] = (
        rows[:, attributes.LEVEL] // 3 + rows[:, attributes.SPEED] + rows[:, attributes.DELAY]
    ) % 4
    path = tmp_path_factory.mktemp("rows") / "rows.csv"
    pl.DataFrame(rows, attributes.ATTRIBUTE_NAMES, orient="row").write_csv(path)
    return (
        pyagrum,
        rows,
        sizes,
        pyagrum.BNLearner(str(path)),
        FamilyScores.from_rows(rows, sizes, rows[:, attributes.TIME_OF_DAY], 3),
    )


def test_scores_and_k2_match_pyagrum(pyagrum_case):
    _, _, _, learner, scores = pyagrum_case
    learner.useScoreK2()
    learner.useNoPrior()
    table = scores.get_period_scores(0, 6)
    for parents in np.flatnonzero(scores.parent_set_index >= 0):
        for child in set(range(10)) - set(list_mask_indices(parents)):
            score_bits = learner.score(
                attributes.ATTRIBUTE_NAMES[child],
                [attributes.ATTRIBUTE_NAMES[parent] for parent in list_mask_indices(parents)],
            )
            assert table[child, scores.parent_set_index[parents]] == pytest.approx(
                score_bits * math.log(2), rel=1e-6
            )
    learner.useK2(list(range(10)))
    learner.setMaxIndegree(3)
    parents = np.zeros(10, np.int64)
    run_k2(table, scores.parent_set_index, np.arange(10), parents)
    assert {(parent, child) for child in range(10) for parent in list_mask_indices(parents[child])} == set(
        learner.learnDAG().arcs()
    )


def test_pyagrum_infers_same_posterior_from_bif_files(pyagrum_case, tmp_path):
    pyagrum, rows, sizes, _, scores = pyagrum_case
    search_result = find_networks(scores, 2, "exact", 0)
    networks = create_networks(rows, sizes, search_result.cuts, search_result.parents)
    for period, (first, end) in enumerate(pairwise(search_result.cuts)):
        (tmp_path / "period.bif").write_text(networks.format_bif(period))
        pyagrum_network = pyagrum.loadBN(str(tmp_path / "period.bif"))
        for values in rows[
            (first <= rows[:, attributes.TIME_OF_DAY]) & (rows[:, attributes.TIME_OF_DAY] < end)
        ][:20]:
            evidence = dict(zip(attributes.ATTRIBUTE_NAMES[:-1], values.tolist(), strict=False))
            expected = pyagrum.getPosterior(pyagrum_network, evs=evidence, target="level").tolist()
            assert compute_posterior(networks, values) == pytest.approx(expected, abs=1e-5)
