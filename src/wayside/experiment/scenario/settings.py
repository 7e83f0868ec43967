"""A scenario: one world, and the studies to run in it."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, create_model, model_validator

from wayside.core.errors import InputError, suggest_closest_name
from wayside.core.registry import AlgorithmEntry
from wayside.core.settings import Count, Settings, cast_default
from wayside.experiment.scenario.plan_settings import PlanSettings
from wayside.experiment.scenario.studies import STUDIES
from wayside.experiment.scenario.sweep import Sweep, iterate_sweep_points, split_axis_keys, validate_axes
from wayside.study import StudySettings
from wayside.units import Elapsed
from wayside.world.radio.settings import RadioSettings
from wayside.world.settings import MobilitySettings, SiteSettings

MAX_SEEDS = 1000
NO_STUDY_MESSAGE = (
    f"there is no study to run. Add one of the tables {', '.join(f'[{name}]' for name in STUDIES)}"
)
_MAX_SCENARIO_BYTES = 10**6


class ReportSettings(Settings):
    """The `[report]` table. `tracks` sets whether individual vehicles' tracks are shown."""

    tracks: bool | None = None


class _WorldTables(Settings):
    name: str = "Untitled scenario"
    seeds: Annotated[Count, Field(le=MAX_SEEDS)] = 1
    warmup: Elapsed = cast_default("0 s")
    mobility: MobilitySettings | None = None
    sites: SiteSettings | None = None
    radio: RadioSettings = cast_default({})


if TYPE_CHECKING:
    _StudyTables = _WorldTables
else:
    _StudyTables = create_model(
        "_StudyTables",
        __base__=_WorldTables,
        **{name: (study.settings_class | None, None) for name, study in STUDIES.items()},
    )


class Scenario(_StudyTables):
    """A validated scenario. It has an attribute for each study, which is None if its table is absent."""

    plan: PlanSettings | None = None
    sweep: Sweep = cast_default({})
    report: ReportSettings = cast_default({})
    _source: tuple[dict[str, Any], Path] | None = None

    @model_validator(mode="after")
    def _validate_required_tables(self) -> Self:
        if self.plan and self.mobility:
            return self
        if not self.get_studies():
            raise ValueError(NO_STUDY_MESSAGE)
        if self.mobility is None:
            needs_mobility = any(settings.needs_mobility() for settings in self.get_studies().values())
            if needs_mobility or self.sites or self.radio.model:
                raise ValueError(
                    "there is no [mobility] table, and only a request log runs without one. Add it"
                )
            return self
        for name in self.get_studies():
            if STUDIES[name].needs_sites and self.sites is None:
                raise ValueError(
                    f"{name} needs roadside units. Add a [sites] table with a `count` or a `path`"
                )
        return self

    def get_studies(self) -> dict[str, StudySettings]:
        """Return the settings of each study that has a table in the scenario, by name."""
        return {name: getattr(self, name) for name in STUDIES if getattr(self, name) is not None}

    @property
    def base_directory(self) -> Path:
        """The directory against which relative paths are resolved; by default the working directory."""
        return self._source[1] if self._source else Path.cwd()

    def apply_sweep_point(self, point: Mapping[str, Any]) -> "Scenario":
        """Return the scenario with the values of the sweep `point` applied, and no sweep."""
        if not point:
            return self
        tables, base_directory = self._source or (self.model_dump(exclude_unset=True), Path())
        with _locate_sweep_errors(point):
            return Scenario.parse(_apply_changes(tables | {"sweep": {}}, point), base_directory)


@contextmanager
def _locate_sweep_errors(point: Mapping[str, Any]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        is_swept = any(key.startswith(error.location) or error.location.startswith(key) for key in point)
        raise error.with_location(location="sweep" if is_swept else "") from None


def _parse_scenario(tables: dict[str, Any], changes: Mapping[str, Any], base_directory: Path) -> Scenario:
    """Apply `changes` and validate at the first sweep point. A key in `changes` is no longer swept."""
    tables = _apply_changes(
        tables,
        {key: value for key, value in changes.items() if key == "sweep" or not key.startswith("sweep.")},
    )
    try:
        axes = validate_axes(tables.get("sweep", {}))
        axes = {axis: values for axis, values in axes.items() if axis not in changes}
        axes = validate_axes(
            axes | {key[6:].strip('"'): value for key, value in changes.items() if key.startswith("sweep.")}
        )
    except ValueError as error:
        raise InputError(str(error), location="sweep") from None
    if conflicting_keys := [key for axis in axes for key in split_axis_keys(axis) if key in changes]:
        raise InputError(
            f"{conflicting_keys[0]} is swept, so it cannot be set",
            "Change the sweep instead",
            location="sweep",
        )
    with _locate_sweep_errors(first_point := next(iterate_sweep_points(axes))):
        scenario = Scenario.parse(_apply_changes(tables | {"sweep": axes}, first_point), base_directory)
    scenario._source = tables | {"sweep": axes}, base_directory.absolute()
    return scenario


def load_scenario(
    source: str | PathLike[str] | Mapping[str, Any] | Scenario,
    changes: Mapping[str, Any] | None = None,
    defaults: Mapping[str, Any] | None = None,
) -> Scenario:
    """Load a scenario from a TOML file, a dictionary of the same shape, or a `Scenario`.

    `changes` maps dotted keys to new values. `defaults` gives the top-level keys that `source` lacks.
    """
    default_tables = dict(defaults or {})
    if isinstance(source, Scenario):
        tables, base_directory = source._source or (source.model_dump(exclude_unset=True), Path())
        return (
            _parse_scenario(default_tables | tables, changes or {}, base_directory)
            if changes or default_tables
            else source
        )
    if isinstance(source, Mapping):
        return _parse_scenario(default_tables | dict(source), changes or {}, Path())
    path = Path(source)
    try:
        return _parse_scenario(
            default_tables | {"name": path.stem} | _read_toml(path), changes or {}, path.parent
        )
    except InputError as error:
        raise error.with_location(path) from None


def load_scenario_or_trace(
    source: Any, trace_options: Mapping[str, Any], changes: Mapping[str, Any], defaults: Mapping[str, Any]
) -> Scenario:
    """Like `load_scenario`, but `source` may also be the path of a trace, which becomes `mobility.path`.

    `trace_options` has keys of `[mobility]`; those whose value is None are ignored.
    """
    if not (isinstance(source, Mapping | Scenario) or Path(source).suffix.lower() == ".toml"):
        source = {"name": Path(source).name.partition(".")[0] or "A trace", "mobility": {"path": source}}
    mobility_changes = {f"mobility.{key}": value for key, value in trace_options.items() if value is not None}
    return load_scenario(source, mobility_changes | dict(changes), defaults)


def parse_changes(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse `KEY=VALUE` pairs. The shell strips quotes, so a value that is not TOML is taken as a string."""
    changes = {}
    for assignment in assignments:
        key, separator, value = (part.strip() for part in assignment.partition("="))
        if not (key and separator):
            raise InputError(
                f'--set "{assignment}" is not KEY=VALUE', 'Write it like --set "routing.ttl=90 min"'
            )
        try:
            changes[key] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError as error:
            if value.startswith(("[", "{", '"', "'")):
                message = f"--set {key}: {value} is not a TOML value ({error})"
                raise InputError(
                    message, """Quote the argument for the shell, like --set 'key=["a", "b"]'"""
                ) from None
            changes[key] = value
    return changes


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _MAX_SCENARIO_BYTES:
            raise InputError(
                f"the file is too large to be a scenario (the limit is {_MAX_SCENARIO_BYTES:,} bytes)",
                "Give a TOML file that names this file as its `path`",
            )
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(
            f"the file cannot be read ({error.strerror})", "Give the path of a scenario file"
        ) from None
    except UnicodeDecodeError:
        raise InputError("the file is not UTF-8 text", "A scenario is a TOML file, saved as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        match = re.fullmatch(r"(.*) \(at (.*)\)", str(error))
        message, location = match.groups() if match else (str(error), "")
        hint = 'Put text and quantities in straight quotes, like range = "200 m", and write paths with /'
        raise InputError(f"the file is not valid TOML ({message})", hint, location=location) from None


def _apply_changes(tables: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    for key, value in changes.items():
        try:
            tables = _replace_value(tables, key.split("."), value)
        except InputError as error:
            raise error.with_location(location=key) from None
    return tables


def _replace_value(table: Any, key_parts: list[str], value: Any) -> Any:
    """Return a copy of `table` with `value` at `key_parts`. An algorithm list is indexed by label."""
    if not key_parts:
        return value
    if isinstance(table, list):
        labels = [str(AlgorithmEntry.get_label(entry)) for entry in table]
        if (label := ".".join(key_parts[:-1])) not in labels and (label := key_parts[0]) not in labels:
            raise InputError(f'this list has no entry "{label}"', suggest_closest_name(label, labels))
        remaining_parts = key_parts[label.count(".") + 1 :]
        return [
            _replace_value(entry, remaining_parts, value) if entry_label == label else entry
            for entry, entry_label in zip(table, labels, strict=True)
        ]
    if isinstance(table, str | type):  # A bare name is short for a table with that name.
        table = {"name": table}
    if not isinstance(table, Mapping):
        raise InputError(
            f"cannot set `{key_parts[0]}`: its parent has type {type(table).__name__}, and is not a table",
            "Set the parent key instead",
        )
    return {**table, key_parts[0]: _replace_value(table.get(key_parts[0], {}), key_parts[1:], value)}
