"""Creating worlds, studies and trials, each once for all consecutive runs that need it."""

from wayside.core.last_value_cache import LastValueCache
from wayside.experiment.analysis.redaction import find_names_in_settings
from wayside.experiment.scenario.expansion import SweepPoint, locate_errors
from wayside.experiment.scenario.studies import STUDIES
from wayside.experiment.store.runs import InputSummary
from wayside.io.read_statistics import serialize_read_statistics
from wayside.study import Study, Trial
from wayside.world.builder import WorldBuilder
from wayside.world.world import World


class TrialFactory:
    """Creates studies, worlds and trials on demand, and caches the most recent of each."""

    def __init__(self, cache: LastValueCache | None = None) -> None:
        self._cache = cache or LastValueCache()

    def get_study(self, point: SweepPoint, study_name: str) -> Study:
        """Return the study `study_name` with its settings at `point`."""
        return self._cache(
            study_name,
            point.study_keys[study_name],
            lambda: STUDIES[study_name](point.scenario.get_studies()[study_name], self._cache),
        )

    def get_world(self, point: SweepPoint, seed: int) -> World:
        """Return the world of `point` for `seed`."""

        def create_world_builder() -> WorldBuilder:
            scenario, event_times = (
                point.scenario,
                [
                    time
                    for study_name in point.algorithm_specs
                    for time in self.get_study(point, study_name).event_time_range
                ],
            )
            return WorldBuilder(
                scenario.mobility, scenario.sites, scenario.radio, scenario.warmup, event_times, self._cache
            )

        return self._cache(
            "world",
            (point.world_key, seed),
            lambda: self._cache("builder", point.world_key, create_world_builder).build_world(seed),
        )

    def get_trial(self, point: SweepPoint, study_name: str, seed: int) -> Trial:
        """Return the trial that all algorithms of the study share at `point` for `seed`."""

        def create_trial() -> Trial:
            study, world = self.get_study(point, study_name), self.get_world(point, seed)
            with locate_errors(study_name):
                return study.create_trial(world, seed)

        return self._cache(f"{study_name} trial", (point.study_keys[study_name], seed), create_trial)

    def summarize_inputs(self, point: SweepPoint, study_name: str, seed: int) -> InputSummary:
        """Return the dropped rows and the notes of a trial that has been created."""
        study, world = self.get_study(point, study_name), self.get_world(point, seed)
        vehicle_names = world.movement.vehicle_names if world.movement.is_recorded else []
        named_vehicles = self._cache(
            "named vehicles",
            point,
            lambda: find_names_in_settings(point.scenario.model_dump(), vehicle_names),
        )
        return InputSummary(
            serialize_read_statistics(world.read_statistics | study.read_statistics),
            world.notes + study.notes,
            named_vehicles,
        )
