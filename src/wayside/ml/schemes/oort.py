"""Oort (Lai, Zhu, Madhyastha and Chowdhury)."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from wayside.core.arrays import FloatArray, IntArray
from wayside.core.settings import Count, Proportion
from wayside.ml.federated.interface import Candidates, Report, Selector


class Oort(Selector):
    """Prefer vehicles with a high loss on many samples, penalize slow ones, and explore untried ones.

    Utility is (U + sqrt(0.1 ln(round + 1) / last round)) × min(1, T / time)^`penalty`. U is samples × loss,
    clipped at its 95th percentile and scaled to [0, 1], and T is the preferred duration (Lai, Zhu, Madhyastha
    and Chowdhury).
    """

    penalty: Annotated[float, Field(ge=0)] = 2.0
    exploration: Proportion = 0.9
    exploration_decay: Proportion = 0.98
    least_exploration: Proportion = 0.2
    preferred: Proportion = 0.3
    """The initial quantile of durations above which a vehicle is penalized. It rises when utility falls."""
    window: Count = 20
    cut_off: Proportion = 0.95

    def setup(self) -> None:
        """Initialize the per-vehicle utilities and the preferred duration quantile."""
        self.statistical_utility, self.last_round, self.sample_counts = np.zeros((3, self.vehicles))
        self.duration_quantile, self.utility_history = self.preferred, list[float]()

    def select(self, candidates: Candidates, count: int) -> IntArray:
        """Sample unexplored vehicles by size and speed, and the rest by utility above the cut-off."""
        vehicle, time = candidates.vehicle, candidates.time
        self.sample_counts[vehicle] = candidates.samples
        speed_factor = np.minimum(1, np.quantile(time, self.duration_quantile) / time) ** self.penalty
        is_explored = self.last_round[vehicle] > 0
        exploration_rate = max(
            self.least_exploration, self.exploration * self.exploration_decay ** (candidates.round - 1)
        )
        explore_count = int(
            np.clip(
                self.rng.binomial(count, exploration_rate), count - is_explored.sum(), (~is_explored).sum()
            )
        )
        selected = self._sample_vehicles(
            vehicle[~is_explored], (candidates.samples * speed_factor)[~is_explored], explore_count
        )
        if explore_count == count:
            return selected
        explored_vehicles = vehicle[is_explored]
        clipped_utility = np.minimum(
            self.statistical_utility[explored_vehicles],
            np.quantile(self.statistical_utility[explored_vehicles], 0.95),
        )
        staleness_bonus = np.sqrt(0.1 * math.log(candidates.round + 1) / self.last_round[explored_vehicles])
        utility = (
            (clipped_utility - clipped_utility.min()) / (np.ptp(clipped_utility) or 1) + staleness_bonus
        ) * speed_factor[is_explored]
        is_above_cut_off = utility >= self.cut_off * np.sort(utility)[explore_count - count]
        return np.append(
            selected,
            self._sample_vehicles(
                explored_vehicles[is_above_cut_off], utility[is_above_cut_off], count - explore_count
            ),
        )

    def observe(self, report: Report) -> None:
        """Update the utilities, and raise the duration quantile if their sum fell over the last `window`."""
        self.statistical_utility[report.vehicle] = self.sample_counts[report.vehicle] * np.nan_to_num(
            report.loss, posinf=0
        )
        self.last_round[report.vehicle] = report.round
        self.utility_history.append(float(self.statistical_utility[report.vehicle].sum()))
        previous_window, current_window = (
            self.utility_history[-2 * self.window : -self.window],
            self.utility_history[-self.window :],
        )
        if report.round % self.window == 0 and sum(previous_window) > sum(current_window):
            self.duration_quantile = min(1.0, self.duration_quantile + 0.05)

    def _sample_vehicles(self, vehicles: IntArray, weights: FloatArray, count: int) -> IntArray:
        return (
            self.rng.choice(vehicles, count, replace=False, p=weights / weights.sum())
            if count
            else vehicles[:0]
        )
