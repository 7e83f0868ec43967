"""The base class of the Gymnasium environments."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from os import PathLike
from typing import Any, TypeAlias

import gymnasium
import numpy as np

from wayside.core.arrays import Array
from wayside.core.errors import InputError
from wayside.experiment.dependencies.isolation import IsolatedImports
from wayside.experiment.execution.trial_factory import TrialFactory
from wayside.experiment.scenario.expansion import ExpandedScenario
from wayside.experiment.scenario.settings import Scenario, load_scenario
from wayside.study import Trial

ScenarioSource: TypeAlias = str | PathLike[str] | Mapping[str, Any] | Scenario | None
StepResult: TypeAlias = tuple[Array, float, bool, bool, dict[str, Any]]

DEFAULT_SCENARIO = {
    "warmup": "30 min",
    "mobility": {"generator": "city", "vehicles": 40, "end": "4 h"},
    "sites": {"count": 4},
    "radio": {"rate": "6 Mbit/s"},
    "caching": {"capacity": 10, "requests": {"items": 100, "every": "1 min"}},
    "learning": {"rounds": 30, "per_round": 4},
}


class ScenarioEnv(gymnasium.Env[Array, Array]):
    """An environment in which an episode is one seed of a study, at the scenario's first sweep point."""

    def __init__(self, scenario: ScenarioSource, study: str, changes: Mapping[str, Any] | None) -> None:
        loaded_scenario = load_scenario(DEFAULT_SCENARIO if scenario is None else scenario, changes)
        if study not in loaded_scenario.get_studies():
            raise InputError(f"the scenario has no [{study}] table", f"Add a [{study}] table")
        self._point, self._study, self._trial_factory = (
            ExpandedScenario(loaded_scenario).points[0],
            study,
            TrialFactory(),
        )

    def _create_trial(self, seed: int) -> Trial:
        return self._trial_factory.get_trial(self._point, self._study, seed)

    def _isolate_plugins(self) -> AbstractContextManager[None]:
        """Return a context, which can be entered repeatedly, in which an episode imports plug-ins anew."""
        code = self._point.study_plugin_code[self._study]
        return IsolatedImports(code.packages) if code else nullcontext()

    def _create_episode_trial(self, seed: int | None) -> Trial:
        """Return the trial that `wayside run` uses for `seed`, or that of a random seed if it is None."""
        super().reset(seed=seed)
        return self._create_trial(int(self.np_random.integers(1 << 20, 1 << 31)) if seed is None else seed)

    def _validate_action(self, action: Array) -> Array:
        scores = np.asarray(action, np.float64)
        if scores.shape != self.action_space.shape or np.isnan(scores).any():
            raise ValueError(
                f"`action` must have shape {self.action_space.shape} and no NaN, "
                f"got shape {scores.shape} with {np.isnan(scores).sum()} NaN values"
            )
        return scores
