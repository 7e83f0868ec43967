"""Structure learning for one period: a parent bit mask per attribute, from that period's family scores."""

import math

import numpy as np

from wayside.core.arrays import FloatArray, IntArray
from wayside.core.jit.intrinsics import draw_next_uniform, find_lowest_bit
from wayside.core.jit.kernels import jit_helper, jit_inline, jit_kernel

_CROSSOVER_RATE, _MUTATION_RATE = 0.8, 0.2


@jit_kernel
def run_k2(scores: FloatArray, parent_set_index: IntArray, order: IntArray, parents: IntArray) -> float:
    """Run K2 for the attribute `order`, write the masks to `parents`, and return the total score.

    Each attribute greedily gains the predecessor that most increases its score, until none does. `scores` has
    shape (attributes, parent sets).
    """
    total, predecessor_mask = 0.0, 0
    for child in order:
        parent_mask, best, improved = 0, scores[child, 0], True
        while improved:
            base, candidates, improved = parent_mask, predecessor_mask & ~parent_mask, False
            while candidates:
                trial_mask = base | (candidates & -candidates)
                candidates &= candidates - 1
                if parent_set_index[trial_mask] >= 0 and scores[child, parent_set_index[trial_mask]] > best:
                    parent_mask, best, improved = (
                        trial_mask,
                        scores[child, parent_set_index[trial_mask]],
                        True,
                    )
        parents[child] = parent_mask
        total, predecessor_mask = total + best, predecessor_mask | (1 << child)
    return total


@jit_kernel
def run_k2ga(
    scores: FloatArray,
    parent_set_index: IntArray,
    population_size: int,
    generation_count: int,
    rng_state: IntArray,
    parents: IntArray,
) -> float:
    """Search K2's order with a genetic algorithm, write the masks to `parents`, and return the score.

    It uses binary tournament selection, order crossover, swap mutation and elitism.
    """
    orders, fitness = np.empty((population_size, len(parents)), np.int64), np.empty(population_size)
    for member in range(population_size):
        for index in range(len(parents)):
            orders[member, index] = index
            _swap_entries(orders[member], index, _draw_index(rng_state, index + 1))
    for generation in range(generation_count):
        if generation:
            orders = _create_next_generation(orders, fitness, rng_state)
        for member in range(population_size):
            fitness[member] = run_k2(scores, parent_set_index, orders[member], parents)
    return run_k2(scores, parent_set_index, orders[np.argmax(fitness)], parents)


@jit_inline
def _draw_index(rng_state: IntArray, count: int) -> int:
    return int(draw_next_uniform(rng_state) * count)


@jit_inline
def _swap_entries(order: IntArray, first: int, second: int) -> None:
    order[first], order[second] = order[second], order[first]


@jit_inline
def _select_by_tournament(fitness: FloatArray, rng_state: IntArray) -> int:
    first, second = _draw_index(rng_state, len(fitness)), _draw_index(rng_state, len(fitness))
    return first if fitness[first] >= fitness[second] else second


@jit_helper
def _create_next_generation(orders: IntArray, fitness: FloatArray, rng_state: IntArray) -> IntArray:
    children, length = np.empty_like(orders), orders.shape[1]
    for member in range(len(orders)):
        first_parent = orders[_select_by_tournament(fitness, rng_state) if member else np.argmax(fitness)]
        filled_count = (
            _draw_index(rng_state, length)
            if member and draw_next_uniform(rng_state) < _CROSSOVER_RATE
            else length
        )
        used_mask = 0
        for index in range(filled_count):
            children[member, index], used_mask = first_parent[index], used_mask | (1 << first_parent[index])
        for attribute in orders[_select_by_tournament(fitness, rng_state)]:
            if not (used_mask >> attribute) & 1:
                children[member, filled_count], filled_count = attribute, filled_count + 1
        if member and draw_next_uniform(rng_state) < _MUTATION_RATE:
            _swap_entries(children[member], _draw_index(rng_state, length), _draw_index(rng_state, length))
    return children


@jit_kernel
def find_optimal_network(scores: FloatArray, parent_set_index: IntArray, parents: IntArray) -> float:
    """Write the highest-scoring network's masks to `parents`, and return its score.

    Dynamic programming over subsets: the optimal network on a set is a sink plus the optimal one on the rest.
    """
    attribute_count, subset_count = len(parents), len(parent_set_index)
    best_family_scores = _compute_best_family_scores(scores, parent_set_index)
    best, sink = np.zeros(subset_count), np.zeros(subset_count, np.int64)
    for mask in range(1, subset_count):
        best[mask], remaining_bits = -math.inf, mask
        while remaining_bits:
            child = find_lowest_bit(remaining_bits)
            remaining_bits &= remaining_bits - 1
            total = best[mask ^ (1 << child)] + best_family_scores[mask ^ (1 << child), child]
            if total > best[mask]:
                best[mask], sink[mask] = total, child
    mask = subset_count - 1
    for _ in range(attribute_count):
        child = sink[mask]
        mask ^= 1 << child
        for parent_mask in range(mask, -1, -1):
            if (
                not parent_mask & ~mask
                and parent_set_index[parent_mask] >= 0
                and scores[child, parent_set_index[parent_mask]] == best_family_scores[mask, child]
            ):
                parents[child] = parent_mask
    return float(best[-1])


@jit_inline
def _compute_best_family_scores(scores: FloatArray, parent_set_index: IntArray) -> FloatArray:
    """Return each child's best score with parents within each subset, shape (subsets, attributes)."""
    best_family_scores = np.full((len(parent_set_index), len(scores)), -math.inf)
    for mask in range(len(parent_set_index)):
        for child in range(len(scores) if parent_set_index[mask] >= 0 else 0):
            best_family_scores[mask, child] = scores[child, parent_set_index[mask]]
        remaining_bits = mask
        while remaining_bits:
            subset = mask ^ (remaining_bits & -remaining_bits)
            remaining_bits &= remaining_bits - 1
            for child in range(len(scores)):
                best_family_scores[mask, child] = max(
                    best_family_scores[mask, child], best_family_scores[subset, child]
                )
    return best_family_scores
