"""The base class of algorithms, and their lookup by name, by "file.py:Class" or by class."""

import inspect
import os
import pkgutil
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import lru_cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, get_origin, get_type_hints

import numpy as np
from numpy.typing import DTypeLike
from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    create_model,
)

from wayside.core.arrays import Array
from wayside.core.errors import InputError, suggest_closest_name
from wayside.core.memory import MemoryBudget
from wayside.core.plugin_loader import get_worker_path, load_plugin_member, resolve_plugin_paths
from wayside.core.settings import Settings, get_base_directory

_base_directory: ContextVar[Path | None] = ContextVar("base_directory", default=None)
"""The scenario's directory, while `AlgorithmRegistry.create_algorithm` constructs an algorithm."""


class _SimulatedTime:
    """The simulated time in seconds. Unlike a `property`, an instance attribute can override it."""

    def __get__(self, algorithm: "Algorithm | None", owner: type) -> float:
        if algorithm is None:  # A class has no time, so an annotation of `now` declares no parameter.
            raise AttributeError("now")
        return float(algorithm._clock[0])


class Algorithm:
    """The base of routers, cache policies, selectors and aggregators.

    A class attribute with an annotation and a default is a parameter, which a scenario may set.
    """

    sees_future: ClassVar[bool] = False
    """If true, the algorithm may read the future; it is labelled so, and is never ranked."""

    now = _SimulatedTime()
    if TYPE_CHECKING:  # At run time these would turn a subclass's constant of the same name into a parameter.
        rng: np.random.Generator
        """The algorithm's own seeded generator."""
        warmup: float
        """The end of the warm-up, in simulated seconds."""

    _clock: Array
    _memory_budget: MemoryBudget

    def __init__(self, **parameters: object) -> None:
        directory = _base_directory.get()
        for name, value in self._get_parameter_model().parse(parameters, directory or Path()):
            setattr(self, name, map_paths(value, lambda path: _resolve_path(path, directory)))

    def _bind_to_run(self, warmup: float, rng: np.random.Generator, memory_budget: MemoryBudget) -> None:
        """Attach the algorithm to a run, before `setup`. A subclass may have a `warmup` of its own."""
        self._clock, self._memory_budget, self.rng = np.zeros(1), memory_budget, rng
        self._warmup_end = float(warmup)
        if not hasattr(self, "warmup"):
            self.warmup = self._warmup_end

    def setup(self) -> None:
        """Create the algorithm's tables, before the run. This is always plain Python."""

    def table(self, shape: int | tuple[int, ...], dtype: DTypeLike = float, fill: float = 0) -> Array:
        """Return a new array filled with `fill`. If it cannot fit in memory, the scenario is refused."""
        table = self._memory_budget.allocate_zeros(tuple(np.atleast_1d(shape).tolist()), dtype)
        if fill:
            table.fill(fill)
        return table

    def metrics(self) -> dict[str, float]:
        """Return further columns for the run's row of results."""
        return {}

    def get_bounded_capabilities(self) -> frozenset[str] | None:
        """For a proven bound, return the capabilities that a rival may have and still be bounded by it."""
        return None

    def import_dependencies(self) -> None:
        """Import the modules that the run needs, so that import time is not counted as run time."""

    def get_parameter_values(self) -> dict[str, Any]:
        """Return each parameter's value by name, serialized as in a scenario. None values are omitted."""
        model = self._get_parameter_model()
        values = {name: getattr(self, name) for name in model.model_fields}
        return model.model_construct(**values).model_dump(exclude_none=True)

    @classmethod
    @lru_cache(256)
    def _get_parameter_model(cls) -> type[Settings]:
        """Return a `Settings` class with a field for each parameter of this algorithm."""
        definitions: dict[str, Any] = {
            name: (annotation, getattr(cls, name))
            for name, annotation in get_type_hints(cls, include_extras=True).items()
            if hasattr(cls, name) and not name.startswith("_") and get_origin(annotation) is not ClassVar
        }
        return create_model(cls.__name__, __base__=Settings, **definitions)


@dataclass(frozen=True)
class AlgorithmEntry:
    """One entry of a study's `algorithms`."""

    name: str | type[Algorithm]
    label: str
    parameters: Mapping[str, Any]
    base_directory: Path = Path()

    @classmethod
    def parse(cls, entry: object, info: ValidationInfo) -> "AlgorithmEntry":
        """Validate an entry: a name, a class, or a table with `name`, an optional `label` and parameters."""
        if isinstance(entry, AlgorithmEntry):
            return entry
        parameters = resolve_plugin_paths(
            entry if isinstance(entry, Mapping) else {"name": entry}, get_base_directory(info)
        )
        name = parameters.pop("name", None)
        if not isinstance(name, type | str):
            raise ValueError('this algorithm has no `name`. Write "its-name" or { name = "its-name", ... }')
        parameters.pop("label", None)
        return cls(name, cls.get_label(entry), parameters, get_base_directory(info))

    @staticmethod
    def get_label(entry: object) -> str:
        """Return the `label` of an unparsed entry, by default its algorithm's name or class name."""
        table = entry if isinstance(entry, Mapping) else {"name": entry}
        default_label = (
            getattr(table.get("name"), "__name__", None) or str(table.get("name")).rpartition(":")[2]
        )
        return str(table.get("label", "")).strip() or default_label

    def to_dict(self) -> dict[str, Any]:
        """Return the entry as a scenario table of its name, label and parameters."""
        return {"name": self.name, "label": self.label, **self.parameters}


def map_paths(value: Any, function: Callable[[Path], Any]) -> Any:
    """Return a parameter's value with `function` applied to each `Path` in it, at any depth."""
    if isinstance(value, Path):
        return function(value)
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(map_paths(element, function) for element in value)
    if type(value) is dict:
        return {key: map_paths(element, function) for key, element in value.items()}
    if isinstance(value, BaseModel):
        changes = {
            name: new_value
            for name, old_value in value
            if (new_value := map_paths(old_value, function)) is not old_value
        }
        return value.model_copy(update=changes)
    if is_dataclass(value) and not isinstance(value, type | AlgorithmEntry):
        names = [field.name for field in fields(value) if field.init]
        return replace(value, **{name: map_paths(getattr(value, name), function) for name in names})
    return value


def _resolve_path(path: Path, directory: Path | None) -> Path:
    return (
        get_worker_path(Path(os.path.normpath(directory.absolute() / path.expanduser())))
        if directory
        else path
    )


def _check_unique_labels(entries: list[AlgorithmEntry]) -> list[AlgorithmEntry]:
    labels = [entry.label for entry in entries]
    for label in labels:
        if labels.count(label) > 1:
            raise ValueError(f'two algorithms have the label "{label}". Give one of them a different `label`')
    return entries


AlgorithmEntryField = Annotated[
    AlgorithmEntry, PlainValidator(AlgorithmEntry.parse), PlainSerializer(AlgorithmEntry.to_dict)
]
AlgorithmEntries = Annotated[
    list[AlgorithmEntryField],
    Field(min_length=1),
    AfterValidator(_check_unique_labels),
]


@dataclass(frozen=True)
class AlgorithmRegistry:
    """The algorithms of one study: the built-in ones, and those that packages add as entry points."""

    base_class: type[Algorithm]
    entry_point_group: str
    built_in_paths: Mapping[str, str]

    def list_names(self) -> list[str]:
        """Return the built-in names, followed by the sorted entry-point names."""
        return list(self.built_in_paths) + sorted(
            entry_points(group=self.entry_point_group).names - set(self.built_in_paths)
        )

    def find_class(self, name: str | type[Algorithm]) -> type[Algorithm]:
        """Return the class for `name`. Raise `InputError` unless it exists and derives from `base_class`."""
        algorithm_class = name if isinstance(name, type) else self._load_by_name(name)
        if not (isinstance(algorithm_class, type) and issubclass(algorithm_class, self.base_class)):
            package = self.base_class.__module__.rpartition(".")[0]
            raise InputError(
                f"{name} is not a {self.base_class.__name__} subclass",
                f"Derive it from {package}.{self.base_class.__name__}",
            )
        return algorithm_class

    def create_algorithm(self, entry: AlgorithmEntry) -> Algorithm:
        """Instantiate the algorithm of `entry`, resolving path parameters against its base directory."""
        algorithm_class = self.find_class(entry.name)
        token = _base_directory.set(entry.base_directory)
        try:
            return algorithm_class(**entry.parameters)
        finally:
            _base_directory.reset(token)

    def find_package(self, name: str) -> str | None:
        """Return the top-level package of the entry point `name`; None for a built-in or an unknown name."""
        if name in self.built_in_paths or ":" in name:
            return None
        return next(
            (
                entry_point.module.partition(".")[0]
                for entry_point in entry_points(group=self.entry_point_group, name=name)
            ),
            None,
        )

    def get_summary(self, name: str) -> str:
        """Return the first line of the docstring of the algorithm `name`."""
        return (inspect.getdoc(self.find_class(name)) or "").partition("\n")[0]

    def _load_by_name(self, name: str) -> object:
        file, _, member = name.rpartition(":")
        if file:
            return load_plugin_member(Path(file), member)
        if name in self.built_in_paths:
            return pkgutil.resolve_name(self.built_in_paths[name])
        for entry_point in entry_points(group=self.entry_point_group, name=name):
            return entry_point.load()
        raise InputError(f'there is no algorithm "{name}"', suggest_closest_name(name, self.list_names()))
