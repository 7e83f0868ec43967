"""Heuristic site selection for large instances: lazy greedy followed by swap-based local search."""

import heapq
from dataclasses import dataclass, field

import numpy as np

from wayside.core.arrays import FloatArray, IntArray
from wayside.core.jit.kernels import jit_inline, jit_kernel
from wayside.core.jit.packed_state import pack_state
from wayside.world.sites.placement.coverage_matrix import CoverageMatrix

_EPSILON = 1e-12


@dataclass(frozen=True)
class PlacementConstraints:
    """Select at most `max_count` candidates whose `costs` sum to at most `budget`.

    `fixed_sites` are always present and count towards neither limit.
    """

    max_count: int
    costs: FloatArray
    budget: float = np.inf
    fixed_sites: list[int] = field(default_factory=list)


def select_sites_greedily(
    matrix: CoverageMatrix, constraints: PlacementConstraints, per_cost: bool = False
) -> list[int]:
    """Return candidates in greedy order of marginal gain, or of gain per cost if `per_cost`.

    Gains never increase, so a gain is recomputed only when it reaches the top of the heap.
    """
    uncovered_weights, gain_divisors = (
        matrix.weights * (matrix.count_covering_sites(constraints.fixed_sites) == 0),
        constraints.costs.clip(_EPSILON) if per_cost else np.ones(len(constraints.costs)),
    )
    heap = list(
        zip(
            (-matrix.compute_marginal_gains(constraints.fixed_sites) / gain_divisors).tolist(),
            range(len(gain_divisors)),
            strict=True,
        )
    )
    heapq.heapify(heap)
    selected, remaining_budget = list[int](), constraints.budget
    while heap and len(selected) < constraints.max_count:
        candidate = heapq.heappop(heap)[1]
        if constraints.costs[candidate] > remaining_budget * (1 + _EPSILON) or not (
            gain := float(uncovered_weights[matrix.get_covered_elements(candidate)].sum())
        ):
            continue
        if heap and gain / gain_divisors[candidate] < -heap[0][0] - _EPSILON * gain:
            heapq.heappush(heap, (-gain / gain_divisors[candidate], candidate))
            continue
        selected.append(candidate)
        uncovered_weights[matrix.get_covered_elements(candidate)], remaining_budget = (
            0,
            remaining_budget - constraints.costs[candidate],
        )
    return selected


def select_sites_by_local_search(matrix: CoverageMatrix, constraints: PlacementConstraints) -> list[int]:
    """Return the greedy selection after improving it by swaps.

    Under a budget, greedy by gain and greedy by gain per cost can each be arbitrarily bad, so both are run
    and the better result is returned.
    """
    per_cost_options = (False, True) if np.isfinite(constraints.budget) else (False,)
    selections = [
        _improve_by_swaps(matrix, constraints, select_sites_greedily(matrix, constraints, per_cost))
        for per_cost in per_cost_options
    ]
    return max(
        selections, key=lambda selected: matrix.compute_covered_weight(constraints.fixed_sites + selected)
    )


def rank_by_marginal_gain(matrix: CoverageMatrix, selected: list[int], fixed_sites: list[int]) -> list[int]:
    """Return `selected` in greedy order of marginal gain, given `fixed_sites`."""
    costs = np.ones(matrix.by_candidate.shape[0])
    costs[selected] = 0
    order = select_sites_greedily(matrix, PlacementConstraints(len(selected), costs, 0.0, fixed_sites))
    return order + [candidate for candidate in selected if candidate not in order]


class _SwapState:
    def __init__(
        self, matrix: CoverageMatrix, constraints: PlacementConstraints, selected: list[int]
    ) -> None:
        self.element_offsets, self.elements = (
            array.astype(np.int32) for array in (matrix.by_candidate.indptr, matrix.by_candidate.indices)
        )
        self.candidate_offsets, self.candidates = (
            array.astype(np.int32) for array in (matrix.by_element.indptr, matrix.by_element.indices)
        )
        self.weights, self.costs = matrix.weights, constraints.costs.astype(np.float64)
        self.cover_counts, self.gains = (
            matrix.count_covering_sites(constraints.fixed_sites + selected),
            matrix.compute_marginal_gains(constraints.fixed_sites + selected),
        )
        self.remaining_budget = float(constraints.budget * (1 + _EPSILON) - constraints.costs[selected].sum())
        self.selected: IntArray = np.array(selected, np.int64)


def _improve_by_swaps(
    matrix: CoverageMatrix, constraints: PlacementConstraints, selected: list[int]
) -> list[int]:
    """Alternate swaps and greedy additions, since a swap may free budget for another site."""
    while True:
        state = _SwapState(matrix, constraints, selected)
        _swap_until_local_optimum(pack_state(state))
        selected = list(map(int, state.selected))
        remaining_budget = constraints.budget - constraints.costs[selected].sum()
        additional_sites = len(selected) < constraints.max_count and select_sites_greedily(
            matrix,
            PlacementConstraints(
                constraints.max_count - len(selected),
                constraints.costs,
                remaining_budget,
                constraints.fixed_sites + selected,
            ),
        )
        if not additional_sites:
            return selected
        selected += additional_sites


@jit_kernel
def _swap_until_local_optimum(state: _SwapState) -> None:
    index = unchanged_count = 0
    while unchanged_count < len(state.selected):
        current = best = state.selected[index]
        _update_coverage(state, current, -1)
        for candidate in range(len(state.gains)):
            if (
                state.gains[candidate] > state.gains[best] + _EPSILON
                and state.costs[candidate] <= state.remaining_budget
            ):
                best = candidate
        _update_coverage(state, best, 1)
        state.selected[index] = best
        index, unchanged_count = (
            (index + 1) % len(state.selected),
            unchanged_count + 1 if best == current else 1,
        )


@jit_inline
def _update_coverage(state: _SwapState, site: int, delta: int) -> None:
    """Add (`delta` = 1) or remove (-1) `site`, and update every candidate's marginal gain."""
    state.remaining_budget -= delta * state.costs[site]
    for element in state.elements[state.element_offsets[site] : state.element_offsets[site + 1]]:
        state.cover_counts[element] += delta
        if state.cover_counts[element] == (delta > 0):
            for candidate in state.candidates[
                state.candidate_offsets[element] : state.candidate_offsets[element + 1]
            ]:
                state.gains[candidate] -= delta * state.weights[element]
