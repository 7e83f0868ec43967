"""The four search methods for the period boundaries and each period's network."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Literal, TypeAlias

import numpy as np

from wayside.core.arrays import IntArray
from wayside.core.randomness import create_rng
from wayside.routing.routers.bayes.periods import (
    compute_equal_cuts,
    compute_total_score,
    find_annealed_cuts,
    find_binary_cuts,
    find_optimal_cuts,
)
from wayside.routing.routers.bayes.scores import FamilyScores
from wayside.routing.routers.bayes.structures import find_optimal_network, run_k2ga

SearchMethod: TypeAlias = Literal["equal", "binary", "annealing", "exact"]
POPULATION_SIZE, GENERATION_COUNT = 30, 40


@dataclass(frozen=True)
class StructureSearchResult:
    """The period boundaries (slot indices), parent sets and total score that a search found."""

    cuts: list[int]
    parents: IntArray
    """Parent bit masks, shape (periods, attributes)."""
    score: float
    evaluated_network_count: int


def find_networks(
    scores: FamilyScores, period_count: int, search: SearchMethod, seed: int
) -> StructureSearchResult:
    """Split the time slots into at most `period_count` periods, and find a network for each.

    The "exact" method is optimal in both. The others use K2GA for the networks.
    """

    @cache
    def find_period_network(first: int, end: int) -> tuple[float, IntArray]:
        table, parents = scores.get_period_scores(first, end), np.zeros(len(scores.table), np.int64)
        if search == "exact":
            return find_optimal_network(table, scores.parent_set_index, parents), parents
        # A period has its own random stream, so every K2GA-based method finds the same network for it.
        rng_state = create_rng(seed, "k2ga", first, end).integers(1 << 32, size=1)
        return run_k2ga(
            table, scores.parent_set_index, POPULATION_SIZE, GENERATION_COUNT, rng_state, parents
        ), parents

    def score_period(first: int, end: int) -> float:
        return find_period_network(first, end)[0]

    dimensions = scores.slot_count, min(period_count, scores.slot_count)
    if search == "equal":
        cuts = compute_equal_cuts(*dimensions)
    elif search == "annealing":
        cuts = find_annealed_cuts(score_period, *dimensions, create_rng(seed, "annealing"))
    else:
        cuts = (find_binary_cuts if search == "binary" else find_optimal_cuts)(score_period, *dimensions)
    parents = np.array([find_period_network(*period)[1] for period in pairwise(cuts)])
    return StructureSearchResult(
        cuts, parents, compute_total_score(score_period, cuts), find_period_network.cache_info().currsize
    )
