"""Upper bounds on the optimal site selection, by Lagrangian relaxation and mixed-integer programming."""

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import csr_array, eye_array, hstack

from wayside.core.arrays import FloatArray
from wayside.core.randomness import create_rng
from wayside.world.sites.placement.coverage_matrix import CoverageMatrix
from wayside.world.sites.placement.search import PlacementConstraints

_MAX_MILP_NONZEROS = 1_500_000
_OBJECTIVE_SCALE = 1e4
_MAX_ITERATIONS, _MAX_STALLED_ITERATIONS = 600, 15


def refine_and_bound_selection(
    matrix: CoverageMatrix, constraints: PlacementConstraints, selected: list[int], time_limit: float
) -> tuple[list[int], float]:
    """Return the better of `selected` and the HiGHS solution, and an upper bound on covered weight.

    `time_limit` is the solver's limit in seconds. HiGHS is skipped if it is 0 or the problem is too large.
    """
    fixed_weight, covered_weight = (
        matrix.compute_covered_weight(constraints.fixed_sites),
        matrix.compute_covered_weight(constraints.fixed_sites + selected),
    )
    gain_bounds = _compute_gain_bounds(matrix, constraints, covered_weight - fixed_weight)
    bound = fixed_weight + min(float(gain_bounds.max()), 1 - fixed_weight)
    # Pass HiGHS only the candidates whose bound reaches the gain of the current selection.
    viable_candidates = np.flatnonzero(gain_bounds >= covered_weight - fixed_weight)
    uncovered_weights = matrix.weights * (matrix.count_covering_sites(constraints.fixed_sites) == 0)
    if (
        time_limit > 0
        and len(viable_candidates)
        and (
            subproblem := CoverageMatrix(matrix.by_candidate[viable_candidates], uncovered_weights)
        ).by_candidate.nnz
        <= _MAX_MILP_NONZEROS
    ):
        solution, gain = _solve_milp(
            subproblem,
            PlacementConstraints(
                constraints.max_count, constraints.costs[viable_candidates], constraints.budget
            ),
            time_limit,
        )
        bound = min(bound, fixed_weight + gain)
        if (
            matrix.compute_covered_weight(constraints.fixed_sites + viable_candidates[solution].tolist())
            > covered_weight + 1e-12
        ):
            selected = viable_candidates[solution].tolist()
    return selected, max(bound, matrix.compute_covered_weight(constraints.fixed_sites + selected))


def _compute_gain_bounds(
    matrix: CoverageMatrix, constraints: PlacementConstraints, incumbent_gain: float
) -> FloatArray:
    """Return, for each candidate, an upper bound on the gain of any selection that contains it.

    Give each element a Lagrange multiplier between 0 and its weight. A selection gains at most the sum of
    (weight - multiplier) over all elements, plus the multipliers of the elements that each of its candidates
    covers. Subgradient steps minimize this bound.
    """
    costs, budget = (
        (constraints.costs, constraints.budget)
        if np.isfinite(constraints.budget)
        else (np.ones(len(constraints.costs)), constraints.max_count)
    )
    incidence, weights = (
        matrix.by_candidate.astype(np.float64),
        matrix.weights * (matrix.count_covering_sites(constraints.fixed_sites) == 0),
    )
    multipliers, gain_bounds = weights.copy(), np.full(len(costs), np.inf)
    best_bound, step_size, stalled_count = np.inf, 1.0, 0
    for _ in range(_MAX_ITERATIONS):
        values = incidence @ multipliers
        fractions, critical_ratio = _solve_fractional_knapsack(values, costs, budget)
        bound = float((weights - multipliers).sum() + values @ fractions)
        gain_bounds = np.minimum(gain_bounds, bound - (critical_ratio * costs - values).clip(0) + 1e-12)
        best_bound, stalled_count = (bound, 0) if bound < best_bound else (best_bound, stalled_count + 1)
        step_size, stalled_count = (
            (step_size / 2, 0) if stalled_count > _MAX_STALLED_ITERATIONS else (step_size, stalled_count)
        )
        subgradient = incidence[fractions > 0].T @ fractions[fractions > 0] - 1
        subgradient[
            ((subgradient < 0) & (multipliers >= weights)) | ((subgradient > 0) & (multipliers <= 0))
        ] = 0
        if not (squared_norm := float(weights @ subgradient**2)) or best_bound <= incumbent_gain * (1 + 1e-6):
            break
        multipliers = (
            multipliers - step_size * (bound - incumbent_gain) / squared_norm * weights * subgradient
        ).clip(0, weights)
    return gain_bounds


def _solve_fractional_knapsack(
    values: FloatArray, costs: FloatArray, budget: float
) -> tuple[FloatArray, float]:
    """Return the fraction taken of each item, and the value/cost ratio of the first that does not fit."""
    ratios = values / costs.clip(1e-12)
    order, fractions = np.argsort(-ratios), np.zeros(len(values))
    fractions[order] = ((budget - np.cumsum(costs[order]) + costs[order]) / costs[order].clip(1e-12)).clip(
        0, 1
    )
    fractions[costs == 0] = 1
    return fractions, float(ratios[fractions < 1].max(initial=0))


def _merge_equivalent_elements(matrix: CoverageMatrix) -> tuple[csr_array, FloatArray]:
    """Merge elements that the same candidates cover; return their matrix rows and summed weights."""
    signatures = matrix.by_element @ create_rng(0, "marks").integers(
        1, 1 << 62, matrix.by_candidate.shape[0]
    ).astype(np.uint64)
    coverable_elements = np.flatnonzero((matrix.weights > 0) & (signatures != 0))
    _, representatives, group = np.unique(
        signatures[coverable_elements], return_index=True, return_inverse=True
    )
    return csr_array(matrix.by_element[coverable_elements[representatives]]), np.bincount(
        group, matrix.weights[coverable_elements]
    ).astype(np.float64)


def _solve_milp(
    matrix: CoverageMatrix, constraints: PlacementConstraints, time_limit: float
) -> tuple[list[int], float]:
    """Return the candidates that HiGHS selects and its upper bound on the gain.

    Each candidate has a binary variable. Each element has a continuous variable that is at most the sum of
    the variables of the candidates that cover it.
    """
    by_element, weights = _merge_equivalent_elements(matrix)
    element_count, candidate_count = by_element.shape
    is_site = np.arange(candidate_count + element_count) < candidate_count
    linear_constraints = [
        LinearConstraint(hstack([-by_element.astype(np.float64), eye_array(element_count)]), ub=0),
        LinearConstraint(
            [is_site, np.append(constraints.costs, np.zeros(element_count))],
            ub=[constraints.max_count, constraints.budget],
        ),
    ]
    result = milp(
        np.append(np.zeros(candidate_count), -_OBJECTIVE_SCALE * weights),
        constraints=linear_constraints,
        integrality=is_site.astype(np.int64),
        bounds=Bounds(0, 1),
        options={"time_limit": time_limit, "mip_rel_gap": 1e-6, "presolve": False},
    )
    if result.x is None or result.mip_dual_bound is None:
        return [], np.inf
    solution = np.flatnonzero(result.x[:candidate_count] > 0.5)
    return solution.tolist() if constraints.costs[solution].sum() <= constraints.budget * (
        1 + 1e-9
    ) else [], -result.mip_dual_bound / _OBJECTIVE_SCALE
