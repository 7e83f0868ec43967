"""The learning study: compares federated schemes by accuracy, time, energy and bytes."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import polars as pl

from wayside.core.errors import InputError
from wayside.core.last_value_cache import LastValueCache
from wayside.learning.service import LearningTrial
from wayside.learning.settings import LearningSettings
from wayside.learning.workload.congestion import create_congestion_task
from wayside.learning.workload.datasets import load_dataset
from wayside.learning.workload.settings import CongestionSettings
from wayside.ml.federated.fleet import LearningInputs
from wayside.ml.schemes.registry import SCHEMES
from wayside.ml.task import LearningTask
from wayside.study import BarChart, Goal, InputProfile, LineChart, Metric, Study, StudySettings
from wayside.world.world import World

_ARRAYS_FROM_PYTHON = Path("task.data")
_ACCURACY = Metric("accuracy", "Accuracy", "%")
_NO_CHANGE_ACCURACY = Metric("no_change_accuracy", '"No change"', "%")
_TIME, _ENERGY = Metric("time_s", "Time", "s"), Metric("energy_j", "Energy", "J")
_UPLOADED = Metric("bytes_up", "Uploaded", "B")


class LearningStudy(Study):
    """The study configured by the `[learning]` table of a scenario."""

    name = "learning"
    title = "Federated learning"
    sort_order = 3
    settings_class = LearningSettings
    needs_sites = True
    registry = SCHEMES
    headline_metrics = (
        _ACCURACY,
        _NO_CHANGE_ACCURACY,
        Metric("rounds", "Rounds"),
        _TIME,
        _ENERGY,
        _UPLOADED,
        Metric("epsilon_max", "Largest ε"),
    )
    metrics_description = (
        "Accuracy is measured on samples that no vehicle trained on. Time is simulated; energy and bytes are "
        "the vehicles', lost updates included. A run with a target stops when it gets there."
    )
    plan_columns = ("accuracy", "time_s", "energy_j")
    sweep_example = '"learning.per_round" = [5, 10]'
    sweep_metrics = (_ACCURACY, _TIME, _ENERGY, _UPLOADED)
    charts = (
        BarChart(_ACCURACY, _NO_CHANGE_ACCURACY),
        BarChart(_TIME),
        BarChart(_ENERGY),
        BarChart(_UPLOADED),
        LineChart("series", _TIME, _ACCURACY, _NO_CHANGE_ACCURACY, y_from_zero=False, allows_log_x=True),
        LineChart(
            "series",
            Metric("total_energy_j", "Energy", "J"),
            _ACCURACY,
            _NO_CHANGE_ACCURACY,
            y_from_zero=False,
            allows_log_x=True,
        ),
    )

    def __init__(self, settings: LearningSettings, value_cache: LastValueCache) -> None:
        super().__init__(settings, value_cache)
        self.settings = settings
        if not isinstance(task_settings := settings.task, CongestionSettings):
            cache_key = (
                task_settings.name,
                task_settings.path,
                id(getattr(task_settings, "data", None)),
                getattr(task_settings, "test_share", None),
            )
            self._dataset = value_cache("dataset", cache_key, lambda: load_dataset(task_settings))

    @staticmethod
    def get_goal(rows: pl.DataFrame) -> Goal:
        """Rank by time to the target if any scheme reaches it on every seed, otherwise by accuracy."""
        if rows.group_by("algorithm").agg(pl.col("reached_target").all())["reached_target"].any():
            return Goal(_TIME, (_ENERGY,), sign=-1, required_column="reached_target")
        return Goal(_ACCURACY, (_ENERGY,))

    @staticmethod
    def suggest_template_values(profile: InputProfile) -> dict[str, Any] | None:
        """Return whether the tracks cover 3 hours and 10 vehicles, or None if the input has no tracks."""
        has_enough_data = profile.duration >= 3 * 3600 and profile.vehicle_count >= 10
        return {"has_enough_data": has_enough_data} if profile.kind == "tracks" else None

    @staticmethod
    def choose_plan_target(
        settings: StudySettings, run_at_planned_sites: Callable[[], pl.DataFrame]
    ) -> tuple[dict[str, Any], list[str]]:
        """Return the setting changes and notes that supply a `target_accuracy` if none is set.

        Site layouts are compared by their time to that accuracy. It is the lowest accuracy at the planned
        sites, rounded down to a whole percent, and at least 1%.
        """
        assert isinstance(settings, LearningSettings)
        if settings.target_accuracy is not None:
            return {}, []
        target = max(math.floor(100 * min(run_at_planned_sites()["accuracy"])), 1) / 100
        note = f"Learning stops at an accuracy of {target:.0%}, which every run reaches at the plan's sites."
        return {"target_accuracy": target}, [note]

    @classmethod
    def get_plan_metrics(cls, rows: pl.DataFrame) -> list[Metric]:
        """Return the default plan metrics, plus `reached_target` if any run reached the target."""
        reached_target = Metric("reached_target", "Seeds that reached the target", "%")
        return super().get_plan_metrics(rows) + [reached_target] * rows["reached_target"].any()

    def create_trial(self, world: World, seed: int) -> LearningTrial:
        """Create the task and the inputs for `seed`. Raise an `InputError` if no vehicle has coverage."""
        settings = self.settings
        world.require_sites("learning")
        if not (len(world.coverage.serving_site) or settings.macro_cell):
            raise InputError(
                "no vehicle ever comes within range of a site", "Move the sites, or set `macro_cell = true`"
            )
        task = self._create_task(world, seed)
        if settings.round_every is None and isinstance(settings.task, CongestionSettings):
            # Without an interval, all rounds would end within a second and use the same few vehicles.
            settings = settings.model_copy(
                update={"round_every": (task.end_time - world.warmup) / (settings.rounds + 1)}
            )
        return LearningTrial(
            LearningInputs.from_world(world, task, settings, world.warmup, seed),
            settings,
            world.movement.vehicle_names,
        )

    def _create_task(self, world: World, seed: int) -> LearningTask:
        if not isinstance(task_settings := self.settings.task, CongestionSettings):
            dataset_task = self._dataset.create_task(world, task_settings, seed)
            self.read_statistics[self._dataset.path or _ARRAYS_FROM_PYTHON] = (
                self._dataset.compute_read_statistics(dataset_task, task_settings)
            )
            return dataset_task
        return self.value_cache(
            "congestion", (world, task_settings), lambda: create_congestion_task(world, task_settings)
        )
