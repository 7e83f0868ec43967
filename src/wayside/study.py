"""The interface of a study, which keeps the higher layers independent of any one study or algorithm."""

import reprlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np
import polars as pl
from pydantic import model_validator

from wayside.core.errors import InputError, suggest_closest_name
from wayside.core.last_value_cache import LastValueCache
from wayside.core.registry import Algorithm, AlgorithmEntries, AlgorithmEntry, AlgorithmRegistry
from wayside.core.settings import Settings
from wayside.io.read_statistics import ReadStatistics
from wayside.io.settings import TableSource
from wayside.world.world import World


class StudySettings(Settings):
    """Base class of a study's table in a scenario: the algorithms to compare, and the baseline's label."""

    algorithms: AlgorithmEntries
    baseline: str | None = None

    comparison_keys: ClassVar[set[str]] = {"algorithms", "baseline"}
    """The keys that choose which runs are made and compared, and that change no single run's result."""

    @model_validator(mode="after")
    def _check_baseline_is_listed(self) -> Self:
        labels = [entry.label for entry in self.algorithms]
        if self.baseline is not None and self.baseline not in labels:
            raise ValueError(
                f'the baseline "{self.baseline}" is not among the `algorithms`. '
                f"{suggest_closest_name(self.baseline, labels)}"
            )
        return self

    def get_reference_curves(self) -> dict[str, list[AlgorithmEntry]]:
        """Return each reference curve's algorithm entries by name. Their runs fill the table `reference`."""
        return {}

    def get_event_source(self) -> TableSource | None:
        """Return the file of timed events that the study replays, or None if it generates them."""
        return None

    def needs_mobility(self) -> bool:
        """Return whether the study cannot run without a `[mobility]` table."""
        return True


@dataclass(frozen=True)
class InputProfile:
    """Properties of the input file from which `wayside init` derives a scenario. `duration` is in seconds."""

    kind: Literal["tracks", "contacts", "requests", "sites"]
    duration: float
    vehicle_count: int = 0
    item_count: int = 0
    source: Mapping[str, Any] = field(default_factory=dict)
    """For a log of requests: the keys that name it in a scenario."""


@dataclass(frozen=True)
class Outcome:
    """The result of one run: a row of metrics, detail tables and files by name, and notes for the user."""

    metrics: Mapping[str, float | int | bool | None]
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)

    def merge_extras(self, extra: "Outcome") -> "Outcome":
        """Return this outcome merged with `extra`, the algorithm's own metrics, tables, notes and files."""
        metrics = merge_extra_metrics(self.metrics, extra.metrics)
        return Outcome(
            metrics, extra.tables | self.tables, self.notes + extra.notes, self.files | extra.files
        )


@dataclass(frozen=True)
class Metric:
    """A column of the results, with its display title and unit."""

    column: str
    title: str
    unit: Literal["", "%", "s", "B", "J"] = ""


@dataclass(frozen=True)
class Goal:
    """The metric by which algorithms are ranked, and the cost metrics reported with it."""

    metric: Metric
    cost_metrics: tuple[Metric, ...]
    sign: int = 1
    """1 if higher values are better, -1 if lower values are."""
    required_column: str = ""
    """A boolean column that must be true on every seed for an algorithm to be ranked."""


@dataclass(frozen=True)
class AlgorithmTraits:
    """Properties that determine whether one algorithm bounds another. Each study defines the capabilities."""

    sees_future: bool = False
    capabilities: frozenset[str] = frozenset()
    """What the algorithm does, such as prefetching."""
    optimal_among: frozenset[str] | None = None
    """For a proven bound: the capabilities that a rival may have and still be bounded."""


@dataclass(frozen=True)
class BarChart:
    """A bar for each algorithm, with an optional line for a baseline that every run reports."""

    metric: Metric
    baseline: Metric | None = None

    @property
    def description(self) -> str:
        """The chart's title, used in its file name and alternative text."""
        return f"{self.metric.title}, by algorithm"


@dataclass(frozen=True)
class LineChart:
    """A line for each algorithm from the detail table `table_name`, averaged over seeds."""

    table_name: str
    x: Metric
    y: Metric
    baseline: Metric | None = None
    y_from_zero: bool = True
    allows_log_x: bool = False
    """Whether `x` uses a log scale if the algorithms' final values differ by more than a factor of 4."""

    @property
    def description(self) -> str:
        """The chart's title, used in its file name and alternative text."""
        return f"{self.y.title} against {self.x.title.lower()}"


@dataclass(frozen=True)
class TradeoffChart:
    """A point for each algorithm, its gain against its cost, beside the study's reference curves."""

    cost: Metric
    gain: Metric

    @property
    def description(self) -> str:
        """The chart's title, used in its file name and alternative text."""
        return f"{self.gain.title} against {self.cost.title.lower()}"


@dataclass(frozen=True)
class GraphChart:
    """For each algorithm with rows in the detail table `table_name`, a directed graph per period of the day.

    The table has the columns `period`, `start_s`, `end_s`, `parent` and `child`. `highlighted_node` and its
    edges are drawn in colour.
    """

    table_name: str
    highlighted_node: str
    description: str


Chart: TypeAlias = BarChart | LineChart | TradeoffChart | GraphChart


class Trial(ABC):
    """One seed's world and demand, the same for every algorithm. It may be sent to another process."""

    def validate_algorithm(self, algorithm: Algorithm) -> None:  # noqa: B027
        """Raise `InputError` if `algorithm` is incompatible with the settings. Cheap; precedes every run."""

    def check_setup(self, algorithm: Algorithm) -> int:
        """Set `algorithm` up without running it, to fail early. Return the memory that it needs, in bytes."""
        return 0

    def import_dependencies(self) -> None:  # noqa: B027
        """Import the modules that `run_algorithm` needs, so that import time is not counted as run time."""

    @abstractmethod
    def run_algorithm(self, algorithm: Algorithm) -> Outcome:
        """Simulate `algorithm` on this trial, and return its outcome."""


class Study(ABC):
    """A simulation task on a world, such as routing. The constructor reads its input files, to fail early.

    A subclass is registered by being defined in `wayside.<name>.study`. That package also holds
    `scenario.toml.jinja`, the study's part of the scenario that `wayside init` writes.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    sort_order: ClassVar[int]
    """Scenarios and reports list the studies in ascending order of this."""
    settings_class: ClassVar[type[StudySettings]]
    needs_sites: ClassVar[bool] = False
    registry: ClassVar[AlgorithmRegistry]
    headline_metrics: ClassVar[tuple[Metric, ...]]
    """The columns of the comparison table: gains, then their costs."""
    metrics_description: ClassVar[str]
    """The report's explanation of the headline metrics."""
    charts: ClassVar[tuple[Chart, ...]]
    sweep_metrics: ClassVar[tuple[Metric, ...]]
    """The metrics plotted against each swept key, two panels per row."""
    always_bounded_columns: ClassVar[tuple[str, ...]] = ()
    """The metrics on which the study's bounds hold for any rival, under any settings."""
    plan_columns: ClassVar[tuple[str, ...]]
    """The headline metrics on which a plan compares site layouts."""
    supports_storage_sizing: ClassVar[bool] = False
    """Whether a plan searches the setting `capacity` for the least value that reaches a `hit_ratio`."""
    sweep_example: ClassVar[str]
    """A line of a `[sweep]` table, for the comments of a first scenario."""

    def __init__(self, settings: StudySettings, value_cache: LastValueCache) -> None:
        self.value_cache = value_cache
        self.read_statistics: dict[Path, ReadStatistics] = {}
        self.event_time_range: list[float] = []
        """The first and the last time in the study's own files, where those are timed in seconds."""
        self.notes: list[str] = []

    @staticmethod
    @abstractmethod
    def get_goal(rows: pl.DataFrame) -> Goal:
        """Return the goal by which the runs in `rows` are ranked."""

    @staticmethod
    def get_traits(algorithm: Algorithm) -> AlgorithmTraits:
        """Return the traits that determine which rivals `algorithm` bounds, or is bounded by."""
        return AlgorithmTraits(algorithm.sees_future, optimal_among=algorithm.get_bounded_capabilities())

    @classmethod
    def get_bounded_columns(cls, settings: StudySettings, has_wires: bool) -> list[str]:
        """Return the metrics that this study's bounds can bound, given whether any sites are wired."""
        return list(cls.always_bounded_columns)

    @staticmethod
    def add_derived_columns(rows: pl.DataFrame) -> pl.DataFrame:
        """Return the runs with the headline metrics that results stored by an earlier release lack."""
        return rows

    @staticmethod
    def suggest_template_values(profile: InputProfile) -> dict[str, Any] | None:
        """Return the variables of the study's template for such a file, or None to leave the study out."""
        return None

    @staticmethod
    def get_changes_with_sites(settings: StudySettings) -> dict[str, Any]:
        """Return the changes to `settings`, by dotted key, with which a plan compares site layouts."""
        return {}

    @staticmethod
    def get_changes_without_sites(settings: StudySettings) -> dict[str, Any] | None:
        """Return the further changes that take all sites out of use, or None if the study depends on them."""
        return None

    @staticmethod
    def choose_plan_target(
        settings: StudySettings, run_at_planned_sites: Callable[[], pl.DataFrame]
    ) -> tuple[dict[str, Any], list[str]]:
        """Return changes that depend on the study's results at the planned sites, and notes on them."""
        return {}, []

    @classmethod
    def get_plan_metrics(cls, rows: pl.DataFrame) -> list[Metric]:
        """Return the columns of a plan's table for the runs in `rows`."""
        return [metric for metric in cls.headline_metrics if metric.column in cls.plan_columns]

    @abstractmethod
    def create_trial(self, world: World, seed: int) -> Trial:
        """Create the trial that all algorithms share for `world` and `seed`."""


def escape_spreadsheet_formulas(table: pl.DataFrame) -> pl.DataFrame:
    """Prefix an apostrophe to strings such as =1+1, which a spreadsheet would evaluate in a CSV file."""
    return table.with_columns(pl.col(pl.String).str.replace(r"^([=+\-@\t\r])", "'$1"))


def merge_extra_metrics(metrics: Mapping[str, Any], extras: Mapping[str, Any]) -> dict[str, Any]:
    """Return `metrics` with an algorithm's `extras`. Raise `InputError` if one redefines a column."""
    if not isinstance(extras, Mapping) or any(np.ndim(value) for value in extras.values()):
        raise InputError(f"`metrics` returned {reprlib.repr(extras)}", "Return a dictionary of single values")
    for name in extras.keys() & {*metrics, "algorithm", "seed", "cpu_s"}:
        raise InputError(
            f'`metrics` returned "{name}", a column that the run already has',
            "Use a different column name",
        )
    return {**metrics, **extras}


def divide_or_none(numerator: float, denominator: float) -> float | None:
    """Return `numerator / denominator`, or None if `denominator` is zero."""
    return float(numerator / denominator) if denominator else None
