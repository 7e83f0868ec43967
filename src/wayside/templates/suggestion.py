"""Template variables suggested from an input file's type, duration and size."""

import re
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from wayside.core.errors import InputError
from wayside.experiment.scenario.studies import STUDIES
from wayside.io.inspection import InspectionResult
from wayside.io.read_statistics import ReadStatistics, log_dropped_rows, serialize_read_statistics
from wayside.io.settings import TraceSource
from wayside.io.tables.times import SECONDS_PER_DAY
from wayside.io.traces.fixes import Fixes
from wayside.study import InputProfile
from wayside.units import describe_duration
from wayside.world.mobility.movement import build_movement
from wayside.world.settings import MAX_SITES, TraceSettings

_SECONDS_PER_HOUR = 3600.0


def suggest_city_settings() -> dict[str, Any]:
    """Return the template variables for the built-in city."""
    mobility = {"generator": "city", "vehicles": 100, "end": "8 h"}
    values = {"name": "The built-in city", "warmup": 2 * _SECONDS_PER_HOUR, "mobility": mobility, "sites": 10}
    return values | _suggest_studies(InputProfile("tracks", 8 * _SECONDS_PER_HOUR, 100))


def suggest_file_settings(inspection: InspectionResult, source: TraceSource) -> dict[str, Any]:
    """Return the template variables for an inspected file of tracks, contacts, requests or sites."""
    summary, read_options = inspection.summary, source.model_dump(exclude_unset=True)
    name = re.sub(r"\..*", "", source.path.name)
    counts = [f"{summary[key]:,} {key}" for key in ("vehicles", "nodes", "items", "sites") if key in summary]
    time_range = f", {summary['start']} to {summary['end']}" if "start" in summary else ""
    common_values = {
        "name": name,
        "summary": f"The file has {summary['rows_kept']:,} usable rows: {', '.join(counts)}{time_range}.",
    }
    if inspection.fixes:
        return common_values | _suggest_track_settings(inspection.fixes, read_options, summary)
    read_statistics = ReadStatistics(summary["rows_read"], summary["dropped"])
    read_statistics.check_row_loss(source.path)
    log_dropped_rows(serialize_read_statistics({source.path: read_statistics}))
    duration = max(summary["duration_s"], 1.0)
    if summary["kind"] == "contacts":
        mobility = read_options | (
            {"sighting": "30 s"} if summary["zero_length"] > 0.05 * summary["contacts"] else {}
        )
        studies = _suggest_studies(InputProfile("contacts", duration))
        return common_values | {"warmup": duration / 8, "mobility": mobility} | studies
    source_table = {
        key: value for key, value in read_options.items() if key in ("path", "columns", "date_order")
    }
    if summary["kind"] == "requests":
        profile = InputProfile("requests", duration, item_count=summary["items"], source=source_table)
        return common_values | {"seeds": 1} | _suggest_studies(profile)
    if summary["kind"] == "sites" and summary["sites"] <= MAX_SITES:
        mobility = {"generator": "parked", "vehicles": 100, "end": "2 h"}
        return (
            common_values
            | {"mobility": mobility, "sites": source_table}
            | _suggest_studies(InputProfile("sites", 2 * _SECONDS_PER_HOUR, 100))
        )
    raise InputError(
        f"cannot create a scenario from these {summary['kind']} alone", "Provide a vehicle trace", source.path
    )


def _suggest_track_settings(
    fixes: Fixes, read_options: dict[str, Any], summary: dict[str, Any]
) -> dict[str, Any]:
    mobility = read_options | ({"date": date.fromisoformat(summary["date"])} if "date" in summary else {})
    if summary["duration_s"] > 1.5 * SECONDS_PER_DAY and "date" not in summary:
        times = fixes.rows["time"].to_numpy()
        days = fixes.calendar.to_local(times) // SECONDS_PER_DAY
        busiest_day_times = times[days == pl.Series(days).mode().sort()[0]]
        if np.ptp(busiest_day_times) >= 1:
            mobility |= {
                "start": fixes.calendar.format_time(busiest_day_times.min()),
                "end": fixes.calendar.format_time(busiest_day_times.max()),
            }
    movement = build_movement(fixes, TraceSettings.parse(mobility))
    log_dropped_rows(
        serialize_read_statistics({read_options["path"]: movement.read_statistics or fixes.read_statistics})
    )
    studies = _suggest_studies(InputProfile("tracks", movement.duration, len(movement.vehicle_names)))
    # Site placement uses the warm-up period, so that period must contain traffic.
    tracks = movement.tracks
    warmup = max(
        movement.duration / 4,
        min(float(np.quantile(tracks.sample_presence(1000)[1], 0.2)), movement.duration / 2),
    )
    early_tracks = tracks.clip_to_interval(0, warmup / 2)
    occupied_cells = np.unique(
        (early_tracks if len(early_tracks.points) else tracks).points[:, 1:] // 400, axis=0
    )
    needs_timezone = (
        fixes.calendar.kind == "utc"
        and not fixes.calendar.utc_offsets.any()
        and "timezone" not in read_options
    )
    return studies | {
        "warmup": warmup,
        "mobility": mobility,
        "sites": min(10, len(occupied_cells)),
        "needs_zone": needs_timezone,
    }


def _suggest_studies(profile: InputProfile) -> dict[str, Any]:
    """Return the template variables of each study that suits `profile`, and the first one's sweep example."""
    suggestions = {name: study.suggest_template_values(profile) for name, study in STUDIES.items()}
    studies = {name: values for name, values in suggestions.items() if values is not None}
    return {"studies": studies, "sweep_example": STUDIES[next(iter(studies))].sweep_example}


def format_rounded_duration(seconds: float) -> str:
    """Format `seconds` to one significant figure, in the unit that `describe_duration` selects."""
    number, unit = describe_duration(seconds).split()
    return f"{float(f'{float(number):.1g}'):g} {unit}"
