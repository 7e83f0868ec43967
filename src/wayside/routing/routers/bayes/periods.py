"""Partitioning the day's time slots into periods to maximize the sum of their networks' scores.

Cuts are an ascending list from 0 to the number of slots. `score(first, end)` scores one period's network.
"""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

PeriodScoreFunction = Callable[[int, int], float]

_ANNEALING_STEPS, _COOLING_FACTOR = 400, 0.985
_INITIAL_TEMPERATURE = 0.002
"""A fraction of the score. Initially, a decrease of this size is accepted with probability 1/e."""


def compute_total_score(score: PeriodScoreFunction, cuts: list[int]) -> float:
    """Return the sum of the scores of the periods between `cuts`."""
    return sum(score(*period) for period in pairwise(cuts))


def compute_equal_cuts(slot_count: int, period_count: int) -> list[int]:
    """Return the cuts of `period_count` periods of nearly equal length."""
    return [slot_count * index // period_count for index in range(period_count + 1)]


def find_binary_cuts(score: PeriodScoreFunction, slot_count: int, period_count: int) -> list[int]:
    """Return the cuts from repeatedly splitting the lowest-scoring period at its best slot."""
    cuts = [0, slot_count]
    while len(cuts) <= period_count:
        first, end = min(
            (span for span in pairwise(cuts) if span[1] - span[0] > 1), key=lambda span: score(*span)
        )
        _, cut = max((compute_total_score(score, [first, cut, end]), cut) for cut in range(first + 1, end))
        cuts = sorted([*cuts, cut])
    return cuts


def find_annealed_cuts(
    score: PeriodScoreFunction, slot_count: int, period_count: int, rng: np.random.Generator
) -> list[int]:
    """Return the best cuts found by simulated annealing, which moves one cut per step."""
    best = cuts = compute_equal_cuts(slot_count, period_count)
    temperature, max_shift = (
        _INITIAL_TEMPERATURE * abs(compute_total_score(score, cuts)),
        max(1, slot_count // (2 * period_count)),
    )
    for _ in range(_ANNEALING_STEPS if period_count > 1 else 0):
        index, proposal = int(rng.integers(1, period_count)), cuts.copy()
        proposal[index] = min(
            max(cuts[index] + int(rng.integers(-max_shift, max_shift + 1)), cuts[index - 1] + 1),
            cuts[index + 1] - 1,
        )
        gain = compute_total_score(score, proposal) - compute_total_score(score, cuts)
        if gain >= temperature * math.log1p(-rng.random()):
            cuts = proposal
            best = max(best, cuts, key=lambda candidate: compute_total_score(score, candidate))
        temperature *= _COOLING_FACTOR
    return best


def find_optimal_cuts(score: PeriodScoreFunction, slot_count: int, period_count: int) -> list[int]:
    """Return the highest-scoring cuts, by dynamic programming over each period's end slot."""
    best = {0: (0.0, [0])}
    for period_number in range(1, period_count + 1):
        ends = (
            [slot_count]
            if period_number == period_count
            else range(period_number, slot_count - period_count + period_number + 1)
        )
        best = {
            end: max(
                (total + score(first, end), [*cuts, end])
                for first, (total, cuts) in best.items()
                if first < end
            )
            for end in ends
        }
    return best[slot_count][1]
