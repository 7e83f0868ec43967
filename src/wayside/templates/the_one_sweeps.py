"""Conversion of The ONE's settings file to a scenario. Run arrays become algorithms, seeds and a sweep."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from wayside.core.errors import InputError
from wayside.io.traces.the_one_settings import TheOneSettings
from wayside.templates.the_one_converter import TheOneConverter, TomlTable, find_unused_keys

_MAX_RUNS = 2000


def convert_the_one_settings(path: Path) -> tuple[TomlTable, list[str]]:
    """Return the scenario tables, and warnings about the settings that could not be converted."""
    settings = TheOneSettings.from_file(path)
    seed_count = len(set(settings.values.pop("MovementModel.rngSeed", ["0"])))
    if settings.run_count > _MAX_RUNS:
        raise InputError(
            f"the run arrays define {settings.run_count:,} runs",
            f"Reduce them to at most {_MAX_RUNS:,}",
            path,
        )
    runs = [TheOneConverter(replace(settings, run_index=run)) for run in range(settings.run_count)]
    routers = _remove_duplicates([run.tables["routing"].pop("algorithms")[0] for run in runs])
    tables, warnings = runs[0].tables, [line for run in runs for line in run.warnings]
    sweep = _build_sweep([dict(_flatten_tables(run.tables)) for run in runs], warnings)
    if len(routers) * math.prod(map(len, sweep.values())) > len(runs):
        warnings.append(
            "Its arrays advance together, and here every router is run at every point of the sweep."
        )
    if unused_keys := find_unused_keys(settings, tables):
        warnings.append(f"These settings: {', '.join(unused_keys)}.")
    tables["routing"] = {"algorithms": _label_routers(routers)} | tables["routing"]
    name = re.sub(r"[-_ ]*\w?%%.*?%%", "", settings.get_text("Scenario.name", "")) or path.stem
    return {"name": name, "seeds": seed_count} | tables | ({"sweep": sweep} if sweep else {}), list(
        dict.fromkeys(warnings)
    )


def _remove_duplicates(values: list[Any]) -> list[Any]:
    return list({repr(value): value for value in values}.values())


def _label_routers(routers: list[TomlTable]) -> list[TomlTable | str]:
    """Return the `algorithms` entries. Routers of one name are labelled by the parameters that differ."""
    entries: list[TomlTable | str] = []
    for router in routers:
        variants = [variant for variant in routers if variant["name"] == router["name"]]
        differences = [
            f"{key} {str(value).lower()}"
            for key, value in router.items()
            if any(variant.get(key) != value for variant in variants)
        ]
        label = {"label": f"{router['name']} ({', '.join(differences)})"} if differences else {}
        entries.append(router | label if len(router) > 1 else router["name"])
    return entries


def _flatten_tables(tables: TomlTable, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each dotted key and its value. The `buffers` table counts as a single value."""
    for key, value in tables.items():
        if isinstance(value, dict) and key != "buffers":
            yield from _flatten_tables(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _build_sweep(runs: list[TomlTable], warnings: list[str]) -> dict[str, list[Any]]:
    """Return the sweep table that reproduces the flattened `runs`, and append to `warnings`.

    A key whose values occur in every combination with the others becomes its own axis. The remaining keys
    vary together on one axis.
    """
    varied_keys = [
        key
        for key in dict.fromkeys(key for run in runs for key in run)
        if any(run.get(key) != runs[0].get(key) for run in runs)
    ]
    warnings += [
        f"The array behind {key}: it stays as in the first run."
        for key in varied_keys
        if not all(key in run for run in runs)
    ]
    zipped_keys = [key for key in varied_keys if all(key in run for run in runs)]

    def list_points(keys: list[str]) -> list[Any]:
        return _remove_duplicates([[run[key] for key in keys] for run in runs])

    sweep = {}
    for key in zipped_keys.copy():
        other_keys = [other_key for other_key in zipped_keys if other_key != key]
        if len(list_points([key])) * len(list_points(other_keys)) == len(list_points(zipped_keys)):
            sweep[key], zipped_keys = [value for (value,) in list_points([key])], other_keys
    return sweep | ({", ".join(zipped_keys): list_points(zipped_keys)} if zipped_keys else {})
