"""A Gymnasium environment in which the agent selects each site's cached items, once per slot."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from wayside.caching.interface import Policy
from wayside.caching.service import LOCAL_TIER, CachingService
from wayside.caching.trial import CachingTrial
from wayside.core.arrays import Array
from wayside.core.errors import InputError
from wayside.gym.scenario_env import ScenarioEnv, ScenarioSource, StepResult

_MAX_ACTION_SIZE = 10_000_000


class CachePlacementEnv(ScenarioEnv):
    """Cache placement, with one step per slot.

    An action scores each item at each site, shape (sites, items). A site caches the best items that fit,
    among those with a positive score.

    The observation has shape (3, sites, items): each item's share of the site's requests in the last slot,
    its share of all the site's requests so far, and whether the site caches it. The reward is the slot's hit
    count minus `fetch_cost` per item fetched; it is 0 during the warm-up.
    """

    def __init__(
        self,
        scenario: ScenarioSource = None,
        *,
        changes: Mapping[str, Any] | None = None,
        fetch_cost: float = 0.0,
    ) -> None:
        super().__init__(scenario, "caching", changes)
        self._fetch_cost = fetch_cost
        self._start_episode(self._create_trial(0))
        shape = self._engine.caches.holds.shape
        if shape[0] * shape[1] > _MAX_ACTION_SIZE:
            raise InputError(
                f"the action shape {shape} exceeds the limit of {_MAX_ACTION_SIZE:,} elements",
                "Use fewer sites or items",
            )
        self.action_space, self.observation_space = Box(-1, 1, shape), Box(0, 1, (3, *shape))

    def _start_episode(self, trial: object) -> None:
        assert isinstance(trial, CachingTrial)
        self._trial, self._engine, inputs = trial, CachingService(trial.inputs, Policy()), trial.inputs
        self._request_counts = np.zeros((2, *self._engine.caches.holds.shape))
        # As in a run, the agent decides at every slot, those of the warm-up included.
        self._slot_end_times = [np.inf, *inputs.slot_starts[::-1].tolist()]
        if len(self._slot_end_times) == 1:
            raise InputError(
                f"no slot of {inputs.slot:g} s starts within the simulated time", "Shorten `caching.slot`"
            )
        self._serve_slot()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Start an episode, and return the observation at the first slot and an empty info dictionary."""
        self._start_episode(self._create_episode_trial(seed))
        return self._build_observation(), {}

    def step(self, action: Array) -> StepResult:
        """Apply the placement `action` and serve one slot.

        The info dictionary has `hits` and `fetched`, and the run's `metrics` after the last slot.
        """
        engine, previous_holds = self._engine, self._engine.caches.holds.copy()
        if not self._slot_end_times:
            raise RuntimeError("the episode is over: call reset() before step()")
        is_scored = engine.policy.now >= engine.inputs.world.warmup
        engine.apply_plan([engine.policy.best(row) for row in self._validate_action(action)])
        fetch_count, hit_count = (
            int(np.count_nonzero(engine.caches.holds & ~previous_holds)),
            self._serve_slot(),
        )
        info: dict[str, Any] = {"hits": hit_count, "fetched": fetch_count}
        if not self._slot_end_times:
            info["metrics"] = dict(self._trial.compute_outcome(engine).metrics)
        return (
            self._build_observation(),
            hit_count - self._fetch_cost * fetch_count * is_scored,
            not self._slot_end_times,
            False,
            info,
        )

    def _serve_slot(self) -> int:
        """Serve the requests up to the next slot, and return the number of local hits after the warm-up."""
        rows = self._engine.serve_requests(self._slot_end_times.pop())
        recent = self._engine.reveal_requests(rows)
        self._request_counts[0] = 0
        np.add.at(self._request_counts[0], (recent.site[recent.site >= 0], recent.item[recent.site >= 0]), 1)
        self._request_counts[1] += self._request_counts[0]
        is_scored = recent.time >= self._engine.inputs.world.warmup
        return int(np.count_nonzero((self._engine.caches.tier[rows] == LOCAL_TIER) & is_scored))

    def _build_observation(self) -> Array:
        layers = [
            *(self._request_counts / self._request_counts.sum(axis=2, keepdims=True).clip(1)),
            self._engine.caches.holds,
        ]
        return np.array(layers, np.float32)
