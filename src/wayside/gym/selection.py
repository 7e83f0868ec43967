"""A Gymnasium environment in which the agent selects the vehicles that train, once per round."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from wayside.core.arrays import Array, FloatArray, IntArray
from wayside.core.errors import InputError
from wayside.gym.scenario_env import ScenarioEnv, ScenarioSource, StepResult
from wayside.learning.service import LearningTrial
from wayside.ml.federated.interface import Candidates, Selector

_FEATURE_COUNT = 6
_SECONDS_PER_MINUTE = 60.0


class _ScoreSelector(Selector):
    scores: FloatArray

    def select(self, candidates: Candidates, count: int) -> IntArray:
        return candidates.vehicle[np.argsort(-self.scores[candidates.vehicle], kind="stable")[:count]]


class VehicleSelectionEnv(ScenarioEnv):
    """Client selection for federated learning, with one step per round.

    An action scores each vehicle, shape (vehicles,). The `per_round` best candidates train.

    The observation has shape (vehicles, 6), and a row is zero unless the vehicle is a candidate. The columns
    are: 1; its round time, energy and sample count, each divided by the candidates' mean; its time in range
    in minutes; and its updates per completed round. Each of the middle four values r is mapped to r / (1 +
    r). The reward is the gain in accuracy minus `cost_weight` times the round's cost, which is about 2 for a
    random selection.
    """

    def __init__(
        self,
        scenario: ScenarioSource = None,
        *,
        changes: Mapping[str, Any] | None = None,
        cost_weight: float = 0.01,
    ) -> None:
        super().__init__(scenario, "learning", changes)
        trial, self._cost_weight = self._create_trial(0), cost_weight
        assert isinstance(trial, LearningTrial)
        vehicle_count = len(trial.vehicle_names)
        self.action_space, self.observation_space = (
            Box(-1, 1, (vehicle_count,)),
            Box(0, 1, (vehicle_count, _FEATURE_COUNT)),
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Start an episode, and return the first observation and an info dictionary with `accuracy`."""
        from wayside.ml.training.trainer import create_generators, use_deterministic_torch

        trial = self._create_episode_trial(seed)
        assert isinstance(trial, LearningTrial)
        self._settings, self._selector = trial.settings, _ScoreSelector()
        self._generators = create_generators(trial.inputs.seed, trial.settings.device)
        self._imports = self._isolate_plugins()
        with self._imports, use_deterministic_torch(self._generators):
            self._engine, self._trainer, _ = trial.create_engine(self._selector)
            self._accuracy = self._trainer.evaluate_weights(self._engine.server.weights)[0]
        if self._engine.server.is_asynchronous:
            raise InputError(
                "VehicleSelectionEnv needs rounds, which an asynchronous server does not have",
                "Use a synchronous `aggregation`",
            )
        return self._build_observation(self._engine.wait_for_candidates()), {"accuracy": self._accuracy}

    def step(self, action: Array) -> StepResult:
        """Run one round with the candidates that `action` scores highest.

        The episode terminates at `target_accuracy`. It is truncated after `rounds` rounds, or when no
        candidates remain.
        """
        from wayside.ml.training.trainer import use_deterministic_torch

        engine, previous_accuracy, self._selector.scores = (
            self._engine,
            self._accuracy,
            self._validate_action(action),
        )
        with self._imports, use_deterministic_torch(self._generators):
            round_record = engine.run_round()
            self._accuracy = self._trainer.evaluate_weights(engine.server.weights)[0]
        reward = (
            self._accuracy
            - previous_accuracy
            - self._cost_weight * (round_record.cost or 0 if round_record else 0)
        )
        reached_target = self._accuracy >= (self._settings.target_accuracy or np.inf)
        candidates = engine.wait_for_candidates()
        is_finished = candidates is None or engine.completed_rounds >= self._settings.rounds
        info = (asdict(round_record) if round_record else {}) | {"accuracy": self._accuracy}
        return (
            self._build_observation(candidates),
            float(reward),
            bool(reached_target),
            is_finished and not reached_target,
            info,
        )

    def _build_observation(self, candidates: Candidates | None) -> Array:
        rows = np.zeros((len(self._engine.vehicle_counters), _FEATURE_COUNT), np.float32)
        if candidates is not None:
            ratios = [
                values / (values.mean() or 1)
                for values in (candidates.time, candidates.energy, candidates.samples)
            ]
            normalized_ratios = [
                1 - 1 / (1 + values) for values in (*ratios, candidates.stay / _SECONDS_PER_MINUTE)
            ]
            participation = self._engine.vehicle_counters["updates"][candidates.vehicle] / max(
                self._engine.completed_rounds, 1
            )
            rows[candidates.vehicle] = np.column_stack(
                [np.ones(len(candidates)), *normalized_ratios, participation]
            )
        return rows
