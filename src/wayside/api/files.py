"""Commands that write a single file: an initial scenario, a map, or a trace for another simulator."""

from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from wayside.core.errors import InputError, suggest_closest_name
from wayside.experiment.scenario.settings import load_scenario_or_trace
from wayside.experiment.store.directory import open_new_file
from wayside.io.inspection import InspectionResult
from wayside.io.read_statistics import log_dropped_rows, serialize_read_statistics
from wayside.io.settings import TraceSource
from wayside.units import TIME
from wayside.world.builder import WorldBuilder
from wayside.world.contacts.contact_traces import write_contact_events
from wayside.world.export import TRACK_WRITERS
from wayside.world.world import World

AnyPath: TypeAlias = str | PathLike[str]


def init(path: AnyPath | None = None, out: AnyPath = "scenario.toml", **reading: Any) -> list[str]:
    """Write a commented scenario for a data file, for The ONE's settings, or for the built-in city.

    `reading` takes the options of `inspect`. Returns a description of each setting of The ONE that could not
    be converted.
    """
    from wayside.templates.rendering import render_initial_scenario

    with open_new_file(Path(out)) as file:
        text, unconverted_settings = render_initial_scenario(
            None if path is None else Path(path), Path(out).absolute().parent, **reading
        )
        file.write(text.encode())
    return unconverted_settings


def write_contacts(source: AnyPath, out: AnyPath, *, range: str | None = None, **reading: Any) -> int:
    """Write the contacts of a trace or a scenario's first seed as The ONE's events; return their number.

    `range` is the radio range, such as "200 m". `reading` takes the keys of `[mobility]`, such as `layout`.
    """
    with open_new_file(Path(out)) as file:
        return write_contact_events(_build_world(source, reading, range), file)


def write_tracks(source: AnyPath, out: AnyPath, *, format: str, step: str = "10 s", **reading: Any) -> int:
    """Write the tracks of a trace or a scenario's first seed; return the number of vehicles.

    `format` is "ns2" or "one", and `step` is the sampling interval for "one". `reading` takes the keys of
    `[mobility]`.
    """
    if format not in TRACK_WRITERS:
        raise InputError(f'unknown `format` "{format}"', suggest_closest_name(format, TRACK_WRITERS))
    try:
        step_seconds = TIME.parse(step)
    except ValueError as error:
        raise InputError(str(error), location="step") from None
    if step_seconds < 1e-3:
        raise InputError(f'`step` is "{step}", below the time resolution of the output', 'Use "1 ms" or more')
    with open_new_file(Path(out)) as file:
        world = _build_world(source, reading, None)
        if not world.has_positions:
            raise InputError("a contact trace has no positions to export", "Use a mobility trace", source)
        TRACK_WRITERS[format](world, file, step_seconds)
    return world.vehicle_count


def write_map(inspection: InspectionResult, source: TraceSource, out: Path) -> None:
    """Draw the inspected file's positions into the new file `out`, in PNG, SVG or PDF by its extension."""
    from wayside.report.figures.map import save_map
    from wayside.world.map_tables import build_file_map

    if not (inspection.fixes or inspection.positions is not None):
        raise InputError(
            f"{inspection.summary['kind']} have no positions to draw", "Leave out `--map`", source.path
        )
    if out.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f'unsupported map file extension "{out.suffix}"', "Use .png, .svg or .pdf", out)
    with open_new_file(out) as file:
        save_map(*build_file_map(inspection, source), file, out.suffix[1:].lower())


def _build_world(source: AnyPath, read_options: dict[str, Any], radio_range: str | None) -> World:
    changes = {} if radio_range is None else {"radio.range": radio_range}
    scenario = load_scenario_or_trace(source, read_options, changes, {"plan": {}})  # A plan needs no study.
    if scenario.mobility is None:
        raise InputError("the scenario has no [mobility] table", "Add one, or pass a trace file", source)
    world = WorldBuilder(scenario.mobility, scenario.sites, scenario.radio, scenario.warmup).build_world(0)
    log_dropped_rows(serialize_read_statistics(world.read_statistics))
    return world
