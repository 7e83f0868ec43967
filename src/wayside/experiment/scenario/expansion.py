"""A scenario expanded into runs, each with its hash."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from wayside.core.disk_cache import compute_fingerprint
from wayside.core.errors import InputError
from wayside.core.registry import Algorithm, AlgorithmEntry, map_paths
from wayside.experiment.dependencies.states import compute_file_digest
from wayside.experiment.scenario.hashing import (
    SettingsHasher,
    get_package_versions,
    get_secondary_versions,
    get_wayside_digest,
)
from wayside.experiment.scenario.plugins import PluginCode
from wayside.experiment.scenario.settings import NO_STUDY_MESSAGE, Scenario
from wayside.experiment.scenario.studies import STUDIES
from wayside.experiment.scenario.sweep import MAX_RUNS, iterate_sweep_points
from wayside.study import AlgorithmTraits

_WORLD_SETTINGS_KEYS = {"mobility", "sites", "radio", "warmup"}


@dataclass(frozen=True)
class AlgorithmSpec:
    """An algorithm entry with its resolved parameters, and the hash `key` that identifies both."""

    entry: AlgorithmEntry
    key: str
    parameters: dict[str, Any]
    traits: AlgorithmTraits
    plugin_code: PluginCode
    file_digests: dict[Path, str]
    """The SHA-256 of each file that a parameter names."""
    reference_curve: str = ""
    """The name of the reference curve on which this algorithm is a point; empty if there is none."""


@dataclass(frozen=True, eq=False)
class SweepPoint:
    """One combination of the swept values, with its scenario and the hashes of its world and studies."""

    swept_values: dict[str, Any]
    scenario: Scenario
    world_key: str
    study_keys: dict[str, str]
    study_plugin_code: dict[str, PluginCode]
    """The users' code in each study's own settings, such as a model."""
    algorithm_specs: dict[str, list[AlgorithmSpec]]

    def format_values(self) -> str:
        """Return the swept values as comma-separated `key = value` pairs."""
        return ", ".join(f"{key} = {value}" for key, value in self.swept_values.items())


@dataclass(frozen=True, slots=True)
class RunSpec:
    """One run: an algorithm of a study, at one sweep point, with one seed."""

    point: SweepPoint
    study: str
    algorithm_index: int
    seed: int

    @property
    def algorithm_spec(self) -> AlgorithmSpec:
        """The algorithm that this run executes."""
        return self.point.algorithm_specs[self.study][self.algorithm_index]

    @property
    def plugin_code(self) -> PluginCode:
        """The user code named by the study's settings or by the algorithm."""
        return self.point.study_plugin_code[self.study] | self.algorithm_spec.plugin_code

    @property
    def trial_key(self) -> str:
        """The identifier shared by all runs with the same world, study settings and seed."""
        return f"{self.point.study_keys[self.study]}-{self.seed}"

    @property
    def key(self) -> str:
        """The run's hash (40 hex digits), under which its outcome is stored."""
        return compute_fingerprint([self.trial_key, self.algorithm_spec.key])[:40]


@contextmanager
def locate_errors(location: str) -> Iterator[None]:
    """Add the scenario `location` to any `InputError` raised in the block."""
    try:
        yield
    except InputError as error:
        raise error.with_location(location=location) from None


def format_algorithm_location(study: str, entry: AlgorithmEntry) -> str:
    """Return the location of an algorithm entry in a scenario, for error messages."""
    return f'{study}.algorithms "{entry.label}"'


def build_algorithm(study: str, entry: AlgorithmEntry) -> Algorithm:
    """Instantiate the algorithm `entry` from the registry of `study`."""
    with locate_errors(format_algorithm_location(study, entry)):
        return STUDIES[study].registry.create_algorithm(entry)


@dataclass
class ExpandedScenario:
    """A scenario's validated sweep `points`, and its `runs` in the order of the result rows."""

    scenario: Scenario
    hasher: SettingsHasher = field(default_factory=SettingsHasher)
    worker_paths: set[Path] = field(default_factory=set)
    """The plug-ins, and the files and directories that algorithms read: what a remote worker needs."""
    _specs_by_settings_hash: dict[str, AlgorithmSpec] = field(default_factory=dict)

    def __post_init__(self) -> None:
        scenario, value_combinations = self.scenario, list(iterate_sweep_points(self.scenario.sweep))
        if not scenario.get_studies():
            raise InputError(NO_STUDY_MESSAGE)
        runs_per_point = scenario.seeds * sum(
            len(settings.algorithms) for settings in scenario.get_studies().values()
        )
        if runs_per_point * len(value_combinations) > MAX_RUNS:
            raise InputError(
                f"the scenario expands to {runs_per_point * len(value_combinations):,} runs, "
                f"and the limit is {MAX_RUNS:,}",
                "Use fewer sweep values or `seeds`",
            )
        self.points = [self._build_point(swept_values) for swept_values in value_combinations]
        self.runs = [
            RunSpec(point, study, algorithm_index, seed)
            for point in self.points
            for study, algorithm_specs in point.algorithm_specs.items()
            for algorithm_index in range(len(algorithm_specs))
            for seed in range(scenario.seeds)
        ]

    def _build_point(self, swept_values: dict[str, Any]) -> SweepPoint:
        scenario = self.scenario.apply_sweep_point(swept_values)
        algorithm_specs = {
            name: [
                self._get_algorithm_spec(name, entry, curve)
                for curve, entries in ({"": settings.algorithms} | settings.get_reference_curves()).items()
                for entry in entries
            ]
            for name, settings in scenario.get_studies().items()
        }
        tables = {
            name: settings.model_dump(exclude=settings.comparison_keys)
            for name, settings in scenario.get_studies().items()
        }
        plugin_code = {name: self._find_plugin_code(name, table) for name, table in tables.items()}
        # A contact trace's time span is extended to cover the event times in every study's files.
        sources = (settings.get_event_source() for settings in scenario.get_studies().values())
        event_source_settings = [source.model_dump() for source in sources if source]
        software_versions = get_wayside_digest(), get_package_versions(), get_secondary_versions()
        world_key = self.hasher.compute_hash(
            software_versions, scenario.model_dump(include=_WORLD_SETTINGS_KEYS), event_source_settings
        )
        study_keys = {
            name: self.hasher.compute_hash(
                world_key, name, table, str(scenario.base_directory) if plugin_code[name] else None
            )
            for name, table in tables.items()
        }
        return SweepPoint(swept_values, scenario, world_key, study_keys, plugin_code, algorithm_specs)

    def _get_algorithm_spec(self, study: str, entry: AlgorithmEntry, curve: str) -> AlgorithmSpec:
        settings_hash = self.hasher.compute_hash(study, entry.name, map_paths(dict(entry.parameters), str))
        if settings_hash not in self._specs_by_settings_hash:
            self._specs_by_settings_hash[settings_hash] = self._inspect_algorithm(study, entry)
        return replace(self._specs_by_settings_hash[settings_hash], entry=entry, reference_curve=curve)

    def _inspect_algorithm(self, study: str, entry: AlgorithmEntry) -> AlgorithmSpec:
        plugin_code = self._find_plugin_code(study, entry.to_dict())
        with plugin_code.track_dependencies() as dependencies:
            algorithm = build_algorithm(study, entry)
            parameters, traits = algorithm.get_parameter_values(), STUDIES[study].get_traits(algorithm)
        plugin_code |= self._find_plugin_code(study, parameters)  # A nested algorithm may be a default.
        paths: dict[str, list[Path]] = {name: [] for name in parameters}
        for name, value in parameters.items():
            map_paths(value, paths[name].append)
        digests = {
            path: compute_file_digest(path)
            for parameter_paths in paths.values()
            for path in parameter_paths
            if path.is_file()
        }
        self.hasher.input_digests |= {str(path): digest for path, digest in digests.items()}
        self.worker_paths |= {path for name in entry.parameters for path in paths.get(name, [])}
        self.worker_paths |= {*digests, *map(Path, dependencies.get_file_digests())}
        # Wayside's own algorithms depend on a file's contents alone; a user's may also use its location.
        hashed_parameters = map_paths(
            parameters, lambda path: (digests.get(path), str(path) if plugin_code else None)
        )
        key = self.hasher.compute_hash(
            entry.name, hashed_parameters, str(entry.base_directory) if plugin_code else None
        )
        return AlgorithmSpec(entry, key, parameters, traits, plugin_code, digests)

    def _find_plugin_code(self, study: str, settings: object) -> PluginCode:
        plugin_code = PluginCode.from_settings(settings, STUDIES[study].registry, self.hasher)
        self.worker_paths |= {
            path for file in plugin_code.files for path in self.hasher.read_plugin_sources(file)
        }
        return plugin_code
