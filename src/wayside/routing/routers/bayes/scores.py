"""The Cooper-Herskovits score of every family in every period: the one table that all searches read.

A family is a child and its parents, and a period is a run of time slots. With r values of the child,
and N rows in each cell of the parents or of the family, the score is

    Σ over cells of the parents [ln Γ(r) − ln Γ(N + r)]  +  Σ over cells of the family ln Γ(N + 1).

A set of attributes is a bit mask.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import gammaln

from wayside.core.arrays import Array, FloatArray, IntArray
from wayside.core.disk_cache import load_or_compute_arrays
from wayside.core.jit.kernels import jit_inline, jit_kernel
from wayside.core.jit.source_digest import compute_source_digest
from wayside.core.memory import MemoryBudget


def list_mask_indices(mask: int) -> list[int]:
    """Return the indices of the set bits of `mask`, in ascending order."""
    return [index for index in range(int(mask).bit_length()) if mask >> index & 1]


def compute_period_index(first: int, end: int) -> int:
    """Return the triangular index of the period that covers time slots [first, end)."""
    return end * (end - 1) // 2 + first


@dataclass(frozen=True)
class FamilyScores:
    """The Cooper-Herskovits score of every child, parent set and period."""

    table: FloatArray
    """Shape (children, parent sets, periods). A child among its own parents scores minus infinity."""
    parent_set_index: IntArray
    """The index of each bit mask among the parent sets, or -1 if it has too many members."""
    slot_count: int

    @classmethod
    def from_rows(
        cls, rows: Array, cardinalities: IntArray, slot: IntArray, max_parents: int
    ) -> "FamilyScores":
        """Score all families with at most `max_parents` parents.

        `rows[:, k]` takes `cardinalities[k]` values, and `slot` is each row's time slot, counted from 0.
        """
        attribute_count, slot_count = rows.shape[1], int(slot.max()) + 1
        parent_sets = [
            sum(1 << attribute for attribute in combination)
            for count in range(max_parents + 1)
            for combination in combinations(range(attribute_count), count)
        ]
        parent_set_index = np.full(1 << attribute_count, -1)
        parent_set_index[parent_sets] = np.arange(len(parent_sets))
        budget = MemoryBudget("Lower `parents`, or lengthen `slot`")
        table = budget.allocate_zeros(
            (attribute_count, len(parent_sets), compute_period_index(0, slot_count + 1)), np.float64
        )
        scores = cls(table, parent_set_index, slot_count)
        counts = np.arange(len(rows) + 1)
        terms = {size: gammaln(size) - gammaln(counts + size) for size in {1, *cardinalities.tolist()}}
        order = np.argsort(slot, kind="stable")
        accumulator = _ScoreAccumulator(
            np.ascontiguousarray(rows[order].T, np.int32),
            slot[order].astype(np.int32),
            cardinalities,
            terms,
            scores,
        )
        accumulator.visit_subset(0, np.arange(len(rows), dtype=np.int32), np.zeros(len(rows), np.int32))
        return scores

    @classmethod
    def from_rows_cached(
        cls, rows: Array, cardinalities: IntArray, slot: IntArray, max_parents: int
    ) -> "FamilyScores":
        """Return `from_rows(...)`, cached on disk so that all searches on these rows share it."""
        cache_key = compute_source_digest(__name__), rows, cardinalities, slot, max_parents
        parts = load_or_compute_arrays(
            "scores", cache_key, lambda: vars(cls.from_rows(rows, cardinalities, slot, max_parents))
        )
        return cls(parts["table"], parts["parent_set_index"], int(parts["slot_count"]))

    def get_period_scores(self, first: int, end: int) -> FloatArray:
        """Return the scores of time slots [first, end), shape (children, parent sets)."""
        return np.ascontiguousarray(self.table[:, :, compute_period_index(first, end)])


@dataclass(frozen=True)
class _ScoreAccumulator:
    columns: Array
    slot: Array
    sizes: IntArray
    terms: dict[int, FloatArray]
    scores: FamilyScores

    def visit_subset(self, mask: int, order: Array, cell: Array) -> None:
        """Add the terms of attribute set `mask` and its extensions. `order` sorts rows by cell and slot."""
        table, parent_set_index = self.scores.table, self.scores.parent_set_index
        runs = _encode_runs(order, cell, self.slot)
        family_terms = -_sum_terms_by_period(runs, self.terms[1], self.scores.slot_count)
        for child in list_mask_indices(mask):
            table[child, parent_set_index[mask ^ (1 << child)]] += family_terms
        if parent_set_index[mask] < 0:
            return
        non_members = [child for child in range(len(self.sizes)) if not mask >> child & 1]
        parent_terms = {
            size: _sum_terms_by_period(runs, self.terms[size], self.scores.slot_count)
            for size in set(self.sizes[non_members])
        }
        table[list_mask_indices(mask), parent_set_index[mask]] = -np.inf
        for child in non_members:
            table[child, parent_set_index[mask]] += parent_terms[self.sizes[child]]
        for added in range(mask.bit_length(), len(self.sizes)):
            self.visit_subset(
                mask | 1 << added, *_split_cells(order, cell, self.columns[added], self.sizes[added])
            )


@jit_kernel
def _split_cells(order: Array, cell: Array, column: Array, size: int) -> tuple[Array, Array]:
    """Refine the cells by `column` with a stable counting sort; return the new order and cell indices."""
    offsets = np.zeros(size + 1, np.int64)
    for value in column:
        offsets[value + 1] += 1
    offsets = np.cumsum(offsets)
    sorted_order, sorted_cell = np.empty_like(order), np.empty_like(cell)
    for index in range(len(order)):
        value = column[order[index]]
        sorted_order[offsets[value]], sorted_cell[offsets[value]] = order[index], cell[index]
        offsets[value] += 1
    cell_index, previous, value = -1, -1, -1
    for index in range(len(order)):
        while value < 0 or index >= offsets[value]:
            value, previous = value + 1, -1
        cell_index += sorted_cell[index] != previous
        previous, sorted_cell[index] = sorted_cell[index], cell_index
    return sorted_order, sorted_cell


@jit_kernel
def _encode_runs(order: Array, cell: Array, slot: Array) -> Array:
    """Run-length encode the sorted rows as (cell, slot, row offset), followed by a sentinel row."""
    runs, count = np.empty((len(order) + 1, 3), np.int32), 0
    last_cell = last_slot = -1
    for index in range(len(order)):
        current_slot = slot[order[index]]
        runs[count, 0], runs[count, 1], runs[count, 2] = cell[index], current_slot, index
        count += (cell[index] != last_cell) | (current_slot != last_slot)
        last_cell, last_slot = cell[index], current_slot
    runs[count, 0], runs[count, 2] = -1, len(order)
    return runs[: count + 1]


@jit_kernel
def _sum_terms_by_period(runs: Array, term: FloatArray, slot_count: int) -> FloatArray:
    """Return the sum over cells of `term[N]`, for every period.

    A cell's term changes only at the slots in which it has rows, so those changes are recorded and summed.
    """
    changes = np.zeros((slot_count + 1, slot_count))
    for first in range(len(runs) - 1):
        last = first
        while runs[last, 0] == runs[first, 0]:
            changes[runs[first, 1], runs[last, 1]] += _compute_interaction_term(runs, term, first, last)
            last += 1
    for start in range(slot_count - 1, -1, -1):
        changes[start] = changes[start + 1] + np.cumsum(changes[start])
    sums, period = np.empty(slot_count * (slot_count + 1) // 2), 0
    for end in range(slot_count):
        sums[period : period + end + 1] = changes[: end + 1, end]
        period += end + 1
    return sums


@jit_inline
def _compute_interaction_term(runs: Array, term: FloatArray, first: int, last: int) -> float:
    """Return a cell's inclusion-exclusion term for the periods that contain runs `first` and `last`."""
    whole = term[runs[last + 1, 2] - runs[first, 2]]
    if first == last:
        return float(whole)
    without_first, without_last = (
        term[runs[last + 1, 2] - runs[first + 1, 2]],
        term[runs[last, 2] - runs[first, 2]],
    )
    return float(whole - without_first - without_last + term[runs[last, 2] - runs[first + 1, 2]])
