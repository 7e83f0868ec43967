"""Runs of the scenario's studies on each layout, and the search for the minimum site storage."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from wayside.core.errors import InputError
from wayside.experiment.analysis.results import StoredResults
from wayside.experiment.execution.runner import ProgressObserver, ScenarioRunner, WorkerOptions
from wayside.experiment.execution.trial_factory import TrialFactory
from wayside.experiment.scenario.expansion import ExpandedScenario
from wayside.experiment.scenario.hashing import SettingsHasher
from wayside.experiment.scenario.settings import Scenario, load_scenario
from wayside.experiment.scenario.studies import STUDIES
from wayside.experiment.store.runs import RunStore
from wayside.planning.site_selection import PLAN_LAYOUT
from wayside.units import SIZE

NO_SITES_LAYOUT = "no sites"
_CAPACITY_EXPONENTS = range(-3, 6)
_DEFAULT_TARGET_FRACTION = 0.9
_BISECTION_TOLERANCE_RATIO = 1.05


@dataclass(frozen=True)
class LayoutRunner:
    """Runs the scenario with its sites replaced by those in one of `layout_files`."""

    scenario: Scenario
    layout_files: Mapping[str, Path]
    workers: WorkerOptions
    observer: ProgressObserver
    store: RunStore
    read_statistics: dict[str, Any]
    """Updated with the read statistics of the studies' input files."""
    trial_factory: TrialFactory
    settings_hasher: SettingsHasher = field(default_factory=SettingsHasher)
    """Shared by all layouts, like `trial_factory`, so that each input is read and hashed once."""

    def run_layout(self, layout: str, changes: Mapping[str, Any], only_study: str = "") -> StoredResults:
        """Run all studies, or `only_study`, on `layout` with `changes`; raise if any run fails."""
        wiring = self.scenario.sites.model_dump(include={"neighbours"}) if self.scenario.sites else {}
        tables: dict[str, Any] = {name: None for name in STUDIES if only_study and name != only_study}
        tables |= {"sweep": {}, "sites": {"path": self.layout_files[layout], **wiring}}
        for name, settings in self.scenario.get_studies().items():
            if only_study in ("", name):
                tables |= _prefix_keys(name, STUDIES[name].get_changes_with_sites(settings))
        layout_scenario = load_scenario(load_scenario(self.scenario, tables), changes)
        runner = ScenarioRunner(
            ExpandedScenario(layout_scenario, self.settings_hasher),
            self.store,
            self.observer,
            self.trial_factory,
        )
        results = runner.execute_runs(self.workers, fresh=False)
        for failure in runner.failures.values():
            raise failure.error
        return results

    def _choose_targets(self) -> tuple[dict[str, Any], list[str]]:
        """Return the changes and notes of every study's `choose_plan_target`."""
        changes, notes = dict[str, Any](), list[str]()
        for name, settings in self.scenario.get_studies().items():
            study_changes, study_notes = STUDIES[name].choose_plan_target(
                settings, partial(self.run_study, name, {})
            )
            changes |= _prefix_keys(name, study_changes)
            notes += study_notes
        return changes, notes

    def run_study(self, study: str, changes: Mapping[str, Any]) -> pl.DataFrame:
        """Return the rows of one study at the planned sites, with `changes` to its own table."""
        return self.run_layout(PLAN_LAYOUT, _prefix_keys(study, changes), only_study=study)[study]

    def run_all_layouts(self) -> tuple[dict[str, pl.DataFrame], list[str]]:
        """Return each study's rows with a `layout` column, and notes that include any skipped layouts."""
        tables_by_study: dict[str, list[pl.DataFrame]] = {name: [] for name in self.scenario.get_studies()}
        changes, notes = self._choose_targets()
        for layout in self.layout_files:
            try:
                results = self.run_layout(layout, changes)
            except InputError as error:
                if layout == PLAN_LAYOUT:
                    raise
                notes.append(f"The studies cannot run with the {layout} layout: {error.message}.")
                continue
            if layout == PLAN_LAYOUT:
                notes += results.redact(results.manifest["notes"])
                self.read_statistics.update(results.manifest["rows"])
                del self.read_statistics[str(self.layout_files[PLAN_LAYOUT].resolve())]
            for name, table in results.items():
                tables_by_study[name].append(table.with_columns(layout=pl.lit(layout)))
        for name, settings in self.scenario.get_studies().items():
            if (without_sites := STUDIES[name].get_changes_without_sites(settings)) is not None:
                tables_by_study[name].append(
                    self.run_study(name, without_sites).with_columns(layout=pl.lit(NO_SITES_LAYOUT))
                )
        return {
            name: pl.concat(parts, how="diagonal_relaxed") for name, parts in tables_by_study.items()
        }, notes


@dataclass(frozen=True)
class CapacitySearch:
    """Measures hit ratio against cache capacity, in items or bytes, at the plan's sites."""

    layout_runner: LayoutRunner
    study_name: str

    @property
    def capacity(self) -> int | str:
        """The scenario's own capacity: a number of items, or a size with its unit."""
        capacity: int | str = vars(self.layout_runner.scenario.get_studies()[self.study_name])["capacity"]
        return capacity

    def _measure_hit_ratios(self, capacities: list[int], policy: Any = None) -> pl.DataFrame:
        setting_values = [
            SIZE.format_value(value) if isinstance(self.capacity, str) else value for value in capacities
        ]
        study, key = self.study_name, f"{self.study_name}.capacity"
        changes = _prefix_keys(study, {"algorithms": [policy], "baseline": None} if policy else {})
        results = self.layout_runner.run_layout(
            PLAN_LAYOUT, {"sweep": {key: setting_values}} | changes, only_study=study
        )
        rows = results[study].filter(~pl.col("algorithm").is_in(results.manifest["bounds"][study]))
        capacity = pl.col(key).replace_strict(setting_values, capacities).alias("capacity")
        return rows.group_by("algorithm", capacity, maintain_order=True).agg(
            pl.col("hit_ratio").mean().fill_null(0)
        )

    def find_minimum_capacity(self, target: float | None) -> tuple[pl.DataFrame, dict[str, Any]]:
        """Return the hit-ratio curves and metadata with the minimum capacity that reaches `target`.

        `target` defaults to 90% of the best measured hit ratio. The capacity, under the key "least", is found
        by bisection to within 5% or one unit, and is None if no policy reaches the target.
        """
        base_capacity = max(
            1.0, SIZE.parse(self.capacity) if isinstance(self.capacity, str) else self.capacity
        )
        capacities = sorted({math.ceil(base_capacity * 2.0**exponent) for exponent in _CAPACITY_EXPONENTS})
        curves = self._measure_hit_ratios(capacities)
        best_hit_ratio = max(curves["hit_ratio"], default=0.0)
        metadata: dict[str, Any] = {
            "target": target or _DEFAULT_TARGET_FRACTION * best_hit_ratio,
            "best": best_hit_ratio,
            "in_bytes": isinstance(self.capacity, str),
            "given": bool(target),
        }
        sufficient_rows = curves.filter(pl.col("hit_ratio") >= metadata["target"]).sort(
            "capacity", "hit_ratio", descending=[False, True]
        )
        if sufficient_rows.is_empty():
            return curves, metadata | {"least": None, "largest": capacities[-1]}
        label, high, _ = sufficient_rows.row(0)
        algorithms = self.layout_runner.scenario.get_studies()[self.study_name].algorithms
        policy = next(algorithm for algorithm in algorithms if algorithm.label == label)
        low = max((value for value in capacities if value < high), default=0)
        while high - low > 1 and high > low * _BISECTION_TOLERANCE_RATIO:
            middle = (low + high) // 2
            low, high = (
                (low, middle)
                if self._measure_hit_ratios([middle], policy)["hit_ratio"][0] >= metadata["target"]
                else (middle, high)
            )
        return curves, metadata | {"least": high, "policy": label}


def _prefix_keys(study: str, changes: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{study}.{key}": value for key, value in changes.items()}
