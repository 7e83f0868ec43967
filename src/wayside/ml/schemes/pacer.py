"""Pacer, Wayside's own selector: joint choice of vehicles, CPU frequencies and local passes."""

from typing import Annotated

import numpy as np
from pydantic import Field

from wayside.core.arrays import FloatArray
from wayside.ml.federated.interface import Candidates, Plan, Report, Selector

_TARGET_DURATION_COUNT = 24
_PASS_UTILITY_EXPONENT = 0.6  # Below 1: repeated passes over the same data have diminishing returns.


class Pacer(Selector):
    """Maximize data utility per unit of time and energy, and slow each CPU to the round's target duration.

    A vehicle's utility is its last loss relative to that round's mean, times its sample count, its
    probability of staying in range, and 1 − exp(−rounds since it last took part / `recovery`).
    """

    frequency_control: bool = True
    most_passes: Annotated[int, Field(ge=1, le=100)] = 4
    """The maximum number of local passes. Several are used where transfers cost more than training."""
    recovery: Annotated[float, Field(gt=0)] = 3.0
    """The time constant, in rounds, with which a vehicle's utility recovers after it is selected."""
    patience: Annotated[float, Field(ge=1)] = 4.0
    """The round's deadline, as a multiple of its target duration."""

    def setup(self) -> None:
        """Initialize each vehicle's relative loss to 1, and mark it as never selected."""
        self.relative_loss, self.last_round = np.ones(self.vehicles), np.full(self.vehicles, -np.inf)
        self.deadline_backoff_factor = 1.0

    def select(self, candidates: Candidates, count: int) -> Plan:
        """Return the plan with the best utility-to-cost ratio over 1 to `most_passes` passes."""
        utility, normalizers = self._compute_utility(candidates), candidates.get_cost_normalizers(count)
        options = [
            self._find_best_plan(candidates, utility, count, passes, normalizers)
            for passes in range(1, self.most_passes + 1)
        ]
        return max(options, key=lambda option: option[0])[1]

    def _find_best_plan(
        self,
        candidates: Candidates,
        utility: FloatArray,
        count: int,
        passes: int,
        normalizers: tuple[float, float],
    ) -> tuple[float, Plan]:
        """Return the highest utility-to-cost ratio for `passes` passes, and the plan that attains it."""
        costs = candidates.with_passes(passes)
        time, min_duration = costs.time, np.sort(costs.time)[count - 1]
        target_durations = np.geomspace(
            min_duration, max(2 * min_duration, normalizers[0]), _TARGET_DURATION_COUNT
        )[:, None]
        cpu = (
            costs.cpu_for(target_durations)
            if self.frequency_control
            else np.tile(costs.cpu, (_TARGET_DURATION_COUNT, 1))
        )
        energy = costs.energy_at(cpu) / normalizers[1]
        stay_probability = 1 - np.exp(
            -candidates.stay / (target_durations if self.frequency_control else time)
        )
        utility = np.where(
            time <= target_durations * (1 + 1e-9),
            utility * stay_probability * passes**_PASS_UTILITY_EXPONENT,
            -np.inf,
        )
        # Dinkelbach's iteration: at the best ratio, the maximum of utility − ratio × cost is zero.
        best_ratio = 0.0
        for _ in range(4):
            rows = np.argsort(best_ratio * energy - utility, axis=1)[:, :count]
            total_utility, total_energy = (
                np.take_along_axis(values, rows, axis=1).sum(axis=1) for values in (utility, energy)
            )
            ratios = total_utility / (target_durations[:, 0] / normalizers[0] + total_energy)
            best_index, best_ratio = int(np.argmax(ratios)), float(ratios.max())
        deadline = self.patience * self.deadline_backoff_factor * float(target_durations[best_index, 0])
        return best_ratio, Plan(
            candidates.vehicle[rows[best_index]], cpu[best_index, rows[best_index]], deadline, passes
        )

    def observe(self, report: Report) -> None:
        """Record the relative losses, and double the deadline if under 80% of the updates arrived."""
        self.last_round[report.vehicle] = report.round
        if (has_loss := np.isfinite(report.loss) & (report.loss > 0)).any():
            self.relative_loss[report.vehicle[has_loss]] = (
                report.loss[has_loss] / report.loss[has_loss].mean()
            )
        # Forecasts ignore fading and shared bandwidth, so extend the deadline if many updates miss it.
        self.deadline_backoff_factor = (
            2 * self.deadline_backoff_factor
            if report.arrived.mean() < 0.8
            else max(1.0, 0.9 * self.deadline_backoff_factor)
        )

    def _compute_utility(self, candidates: Candidates) -> FloatArray:
        recovery_factor = 1 - np.exp((self.last_round[candidates.vehicle] - candidates.round) / self.recovery)
        return np.asarray(
            self.relative_loss[candidates.vehicle] * candidates.samples * (recovery_factor + 1e-6)
        )
