"""Selection by a double DQN (Zhang and Xie)."""

from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from wayside.core.arrays import FloatArray, IntArray
from wayside.core.settings import Count, Proportion
from wayside.ml.dqn.agent import DqnAgent
from wayside.ml.federated.interface import Candidates, Report, Selector

_FEATURE_COUNT = 6
_MIN_EXPLORATION = 0.02


class Ddqn(Selector):
    """Score each vehicle's resources with one Q network, and select the highest scores.

    Follows Zhang and Xie. A vehicle's reward is −log(1 + 10 n c), for n vehicles in the round. Its cost share
    c is its normalized energy, plus the round's normalized time in proportion to its own, plus 1 / n if its
    update was lost. The agent is first pretrained on the cost model for `practice_rounds` rounds, with the
    first candidates' resources shuffled.
    """

    practice_rounds: Annotated[int, Field(ge=0, le=100_000)] = 300
    updates: Count = 4
    discount: Proportion = 0.1

    def setup(self) -> None:
        """Create the agent and the per-vehicle state vectors."""
        self.agent = DqnAgent(
            _FEATURE_COUNT, 1, self.rng, discount=self.discount, batch_size=128, replay_capacity=2000
        )
        self.states, self.feature_scale = np.zeros((self.vehicles, _FEATURE_COUNT)), np.zeros(0)
        self.cost_normalizers, self.practice_costs = (1.0, 1.0), np.zeros(2)
        self.pending_transitions: list[tuple[IntArray, FloatArray, FloatArray]] = []

    def select(self, candidates: Candidates, count: int) -> IntArray:
        """Pretrain on the first call, then select by Q value; explore only if `practice_rounds` is 0."""
        if not len(self.feature_scale):
            self.feature_scale = _compute_resource_features(candidates).max(axis=0).clip(1e-9)
            self._pretrain_agent(candidates, count)
        return self._select_epsilon_greedy(
            candidates, count, 0.0 if self.practice_rounds else 0.9 ** (candidates.round - 1)
        )

    def observe(self, report: Report) -> None:
        """Compute each vehicle's reward, and queue its transition until the next state is known."""
        time, energy = report.time / self.cost_normalizers[0], report.energy / self.cost_normalizers[1]
        cost_shares = energy + time.max() * time / time.sum() + ~report.arrived / len(time)
        # The log scale separates two low costs as clearly as a low cost and a high one.
        self.pending_transitions.append(
            (report.vehicle, self.states[report.vehicle], -np.log1p(10 * len(time) * cost_shares))
        )

    def metrics(self) -> dict[str, float]:
        """Return the number of pretraining rounds, and their modelled time (s) and energy (J)."""
        practice_metrics = dict(
            zip(("practice_time_s", "practice_energy_j"), self.practice_costs.tolist(), strict=True)
        )
        return {"practice_rounds": self.practice_rounds, **practice_metrics}

    def _select_epsilon_greedy(self, candidates: Candidates, count: int, exploration: float) -> IntArray:
        self.states[candidates.vehicle] = 4 * _compute_resource_features(candidates) / self.feature_scale - 2
        for vehicles, states, rewards in self.pending_transitions:
            is_terminal = ~np.isin(vehicles, candidates.vehicle)
            self.agent.store_transitions(
                states, np.zeros(len(states)), rewards, self.states[vehicles], is_terminal
            )
            self.agent.run_updates(self.updates)
        self.pending_transitions, self.cost_normalizers = [], candidates.get_cost_normalizers(count)
        ranked_rows = np.argsort(-self.agent.compute_q_values(self.states[candidates.vehicle])[:, 0])
        greedy_count = count - self.rng.binomial(count, exploration)
        return candidates.vehicle[
            np.append(
                ranked_rows[:greedy_count],
                self.rng.choice(ranked_rows[greedy_count:], count - greedy_count, replace=False),
            )
        ]

    def _pretrain_agent(self, candidates: Candidates, count: int) -> None:
        for round_index in range(self.practice_rounds):
            progress = round_index / self.practice_rounds
            self.agent.learning_rate = 2e-3 * (1.05 - progress)
            shuffled = replace(
                candidates,
                cpu=self.rng.permutation(candidates.cpu),
                uplink=candidates.uplink[link_order := self.rng.permutation(len(candidates))],
                downlink=candidates.downlink[link_order],
            )
            vehicles = self._select_epsilon_greedy(shuffled, count, max(_MIN_EXPLORATION, 0.02**progress))
            rows = np.searchsorted(candidates.vehicle, vehicles)
            time, energy = shuffled.time[rows], shuffled.energy[rows]
            self.practice_costs += time.max(), energy.sum()
            self.observe(Report(0, vehicles, np.ones(count, np.bool_), time, energy, np.full(count, np.nan)))


def _compute_resource_features(candidates: Candidates) -> FloatArray:
    battery = np.nan_to_num(candidates.battery, posinf=1)
    stay_probability = 1 - np.exp(-candidates.stay / candidates.time)
    return np.column_stack(
        [
            battery,
            candidates.cpu,
            candidates.uplink,
            candidates.downlink,
            candidates.samples,
            stay_probability,
        ]
    )
