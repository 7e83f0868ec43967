"""The manifest: the scenario, input digests and software versions that produced a set of results."""

import json
import platform
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from wayside.core.plugin_loader import resolve_plugin_paths
from wayside.experiment.analysis.results import FORMAT_VERSION
from wayside.experiment.scenario.expansion import ExpandedScenario
from wayside.experiment.scenario.hashing import get_package_versions
from wayside.experiment.scenario.sweep import split_axis_keys
from wayside.experiment.store.runs import InputSummary
from wayside.world.map_tables import get_map_metadata
from wayside.world.world import World


def build_manifest(expansion: ExpandedScenario, world: World, inputs: list[InputSummary]) -> dict[str, Any]:
    """Return the JSON-compatible manifest of a scenario.

    `world` and `inputs` are those of the first sweep point. `collect_results` adds the other points' inputs.
    """
    scenario, first_point = expansion.scenario, expansion.points[0]
    resolved_scenario = scenario.model_dump(exclude_none=True) | {"sweep": _resolve_sweep_paths(expansion)}
    bounds = {}
    for study, all_specs in first_point.algorithm_specs.items():
        algorithm_specs = [spec for spec in all_specs if not spec.reference_curve]
        resolved_scenario[study]["algorithms"] = [
            spec.entry.to_dict() | spec.parameters for spec in algorithm_specs
        ]
        specs_of_all_points = (spec for point in expansion.points for spec in point.algorithm_specs[study])
        bounds[study] = list(
            {spec.entry.label: None for spec in specs_of_all_points if spec.traits.sees_future}
        )
    rows = {path: record for summary in inputs for path, record in summary.rows.items()}
    # A download is an input that no setting names.
    expansion.hasher.compute_hash([Path(path) for path in rows if Path(path).is_absolute()])
    return {
        "format_version": FORMAT_VERSION,
        "created": datetime.now().astimezone().isoformat(timespec="seconds"),
        "scenario": to_json_compatible(resolved_scenario),
        "inputs": dict(expansion.hasher.input_digests),
        "versions": {"python": platform.python_version()} | get_package_versions(),
        "rows": rows,
        "world": _summarize_world(world) | {"named_vehicles": inputs[0].named_vehicles},
        "bounds": bounds,
        "notes": [note for summary in inputs for note in summary.notes],
    }


def _resolve_sweep_paths(expansion: ExpandedScenario) -> dict[str, list[Any]]:
    """Return the sweep with absolute paths, so that the manifest's scenario runs from any directory."""
    base_directory = expansion.scenario.base_directory

    def resolve_paths(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: resolve_paths(name, element) for name, element in value.items()}
        is_path = key.rpartition(".")[2] in ("path", "route") and isinstance(value, str)
        return (
            (base_directory / Path(value).expanduser()).resolve()
            if is_path
            else resolve_plugin_paths(value, base_directory)
        )

    return {
        axis: [
            list(map(resolve_paths, split_axis_keys(axis), value))
            if "," in axis
            else resolve_paths(axis, value)
            for value in values
        ]
        for axis, values in expansion.scenario.sweep.items()
    }


def to_json_compatible(tables: dict[str, Any]) -> Any:
    """Return a copy of `tables` in which each value that JSON cannot represent is replaced by a string."""
    return json.loads(json.dumps(tables, default=_describe_value))


def _describe_value(value: object) -> str:
    """Return a string for a non-JSON value. An array may be private, so only its shape is recorded."""
    return f"an array of shape {tuple(value.shape)}" if hasattr(value, "shape") else str(value)


def _summarize_world(world: World) -> dict[str, Any]:
    movement = world.movement
    summary = {
        "vehicles": world.vehicle_count,
        "sites": len(world.sites),
        "start": movement.clock.format_time(0.0),
        "end": movement.clock.format_time(world.duration),
        "start_of_day_s": float(movement.clock.to_time_of_day(0.0)),
        "duration_s": world.duration,
        "warmup_s": world.warmup,
        "max_gap_s": movement.max_gap,
        "is_recorded": movement.is_recorded,
        **get_map_metadata(world),
    }
    if movement.contacts:
        summary["contacts"] = len(movement.contacts)
    if len(world.sites):
        summary["coverage"] = world.coverage.total_duration / float(
            np.sum(world.tracks.end_times - world.tracks.start_times)
        )
    return summary
