"""The movement of a fleet, and its construction from a GPS trace."""

from dataclasses import dataclass, field
from datetime import datetime

import numpy as np
import polars as pl

from wayside.core.arrays import Array, BoolArray, FloatArray
from wayside.core.errors import InputError
from wayside.io.read_statistics import ISOLATED, OUTSIDE_SPAN, OUTSIDE_WINDOW, ReadStatistics
from wayside.io.tables.times import Calendar
from wayside.io.traces.fixes import Fixes
from wayside.units import describe_duration
from wayside.world.contacts.intervals import Contacts
from wayside.world.mobility.line_assignments import LineAssignments
from wayside.world.mobility.reference_frames import Projection, WorldClock
from wayside.world.mobility.tracks import TIME, Tracks, X, Y
from wayside.world.settings import TraceSettings

_MIN_DEFAULT_MAX_GAP = 600.0
_MAX_GAP_INTERVALS = 3


@dataclass(frozen=True)
class Movement:
    """Tracks from time 0 to `duration` (s), with their names, reference frames and provenance."""

    tracks: Tracks
    vehicle_names: list[str]
    duration: float
    clock: WorldClock = field(default_factory=WorldClock)
    projection: Projection | None = None
    line_assignments: LineAssignments | None = None
    """Each vehicle's bus line, or its type or group name if generated."""
    read_statistics: ReadStatistics | None = None
    max_gap: float | None = None
    contacts: Contacts | None = None
    """The contacts of a contact trace, whose tracks have only placeholder positions."""
    is_recorded: bool = False
    """Whether these may be real vehicles' tracks, which a report must not show by default."""
    has_explicit_bounds: tuple[bool, bool] = (True, True)
    """Whether the user chose the start, and the end, of the simulated time; else the trace's extent did."""

    @property
    def first_lines(self) -> list[str] | None:
        """The name of each vehicle's first line, or None without line assignments."""
        return self.line_assignments.get_first_lines() if self.line_assignments else None

    def filter_to_time_window(
        self, rows: pl.DataFrame, calendar: Calendar, row_description: str
    ) -> tuple[pl.DataFrame, dict[str, int]]:
        """Return the rows of another table that fall in the time simulated, and count the others by reason.

        The returned `time` is in seconds on the world's clock.
        """
        time = self.clock.to_world_time(rows["time"].to_numpy(), calendar)
        rows_in_window = rows.with_columns(time=time).filter(pl.col("time").is_between(0, self.duration))
        if rows_in_window.is_empty():
            window_text = f"{self.clock.format_time(0)} to {self.clock.format_time(self.duration)}"
            message = f"no {row_description} falls in the simulated time ({window_text}); the first is at "
            raise InputError(
                message + calendar.format_time(rows["time"][0]), "Use the same time base as the mobility data"
            )
        excluded_count = int(
            np.dot([np.sum(time < 0), np.sum(time > self.duration)], self.has_explicit_bounds)
        )
        dropped = {
            OUTSIDE_WINDOW: excluded_count,
            OUTSIDE_SPAN: rows.height - rows_in_window.height - excluded_count,
        }
        return rows_in_window.sort("time", maintain_order=True), dropped


def build_movement(fixes: Fixes, settings: TraceSettings) -> Movement:
    """Project `fixes` to metres, split them into trajectories and clip them to the time window.

    Vehicles that are never present in the window are removed.
    """
    if fixes.is_snapshot:
        message = "most vehicles have only one fix, so this is a snapshot and not a trace"
        raise InputError(
            message, "Give a file with many fixes of each vehicle, or a glob of many snapshots", settings.path
        )
    times, vehicle = fixes.rows["time"].to_numpy(), fixes.rows["vehicle"].to_numpy()
    projection, positions = project_to_meters(fixes.rows)
    points = np.column_stack([times, positions])
    del positions
    is_connected, max_gap = _find_connected_fixes(fixes, points, settings)
    tracks = Tracks.from_points(vehicle, points, is_connected, len(fixes.vehicle_names))
    track_times = tracks.points[:, TIME] if len(tracks.points) else times  # Isolated fixes may be misdated.
    start, end = resolve_time_window(
        settings, fixes.calendar, float(track_times.min()), float(track_times.max())
    )
    outside_count = int(np.count_nonzero((tracks.points[:, TIME] < start) | (tracks.points[:, TIME] > end)))
    dropped = {ISOLATED: len(times) - len(tracks.points), OUTSIDE_WINDOW: outside_count}
    read_statistics = fixes.read_statistics.copy_with_dropped(dropped if fixes.has_fix_per_row else {})
    tracks.points[:, TIME] -= start
    tracks = tracks.clip_to_interval(0.0, end - start)
    if not len(tracks.points):
        gap_text = describe_duration(max_gap or end - start)
        message = f"in the simulated time, no vehicle has two fixes within {gap_text}"
        raise InputError(
            message, "Set an earlier `start` or a later `end`, or increase `max_gap`", location="mobility"
        )
    read_statistics.check_row_loss(settings.path)
    is_timetable = "date" in fixes.metadata  # A timetable's service date counts as an explicit bound.
    # Vehicles that are never present would be given messages that they cannot carry.
    present_vehicles, renumbered = np.unique(tracks.vehicle, return_inverse=True)
    tracks = Tracks(tracks.points, tracks.offsets, renumbered.astype(np.int32), len(present_vehicles))
    return Movement(
        tracks,
        [fixes.vehicle_names[index] for index in present_vehicles],
        end - start,
        WorldClock(start, fixes.calendar),
        projection,
        _build_line_assignments(fixes, present_vehicles, start),
        read_statistics,
        max_gap,
        is_recorded=fixes.is_recorded,
        has_explicit_bounds=(
            is_timetable or settings.start is not None,
            is_timetable or settings.end is not None,
        ),
    )


def _find_connected_fixes(
    fixes: Fixes, points: FloatArray, settings: TraceSettings
) -> tuple[BoolArray, float | None]:
    """Return whether each fix connects to the next, and the maximum gap (s) that was applied."""
    intervals = np.diff(points[:, TIME])
    if "driven_to" in fixes.rows:
        return fixes.rows["driven_to"].to_numpy()[1:] & (
            intervals <= (settings.max_gap or np.inf)
        ), settings.max_gap
    max_gap = settings.max_gap or max(
        _MIN_DEFAULT_MAX_GAP, _MAX_GAP_INTERVALS * (fixes.compute_median_interval() or 0)
    )
    # After a dropped jump, a step near `max_speed` is the same jump over a longer interval.
    speed_factor = (
        np.where(fixes.rows["after_jump"].to_numpy()[1:], 0.5, 1.05) if "after_jump" in fixes.rows else 1.05
    )
    is_plausible = (
        np.hypot(np.diff(points[:, X]), np.diff(points[:, Y]))
        <= speed_factor * settings.max_speed * intervals
    )
    return is_plausible & (intervals > 0) & (intervals <= max_gap), max_gap


def resolve_time_window(
    settings: TraceSettings, calendar: Calendar, first_time: float, last_time: float
) -> tuple[float, float]:
    """Return the start and end (s) of the simulated time on the trace's clock.

    They default to `first_time` and `last_time`, the extent of the trace.
    """
    start = (
        first_time
        if settings.start is None
        else _to_trace_time(settings.start, calendar, first_time, "start")
    )
    end = last_time if settings.end is None else _to_trace_time(settings.end, calendar, first_time, "end")
    if end <= start or end <= first_time or start >= last_time:
        raise InputError(
            f"the trace has no data from {calendar.format_time(start)} to {calendar.format_time(end)}",
            f"Keep `start` and `end` within {calendar.format_time(first_time)} "
            f"to {calendar.format_time(last_time)}",
            location="mobility",
        )
    return start, end


def _to_trace_time(time_point: datetime | float, calendar: Calendar, first_time: float, key: str) -> float:
    if not isinstance(time_point, datetime):
        return (
            time_point
            if calendar.kind == "seconds" or time_point >= first_time / 2
            else first_time + time_point
        )
    if calendar.kind == "seconds":
        message = f"`{key}` is the date-time {time_point}, but the trace is timed in seconds and has no dates"
        raise InputError(message, 'Write a duration such as "90 min"', location=f"mobility.{key}")
    return float(calendar.from_local((time_point - datetime(1970, 1, 1)).total_seconds()))


def project_to_meters(rows: pl.DataFrame) -> tuple[Projection | None, FloatArray]:
    """Return a projection centred on `rows` (None for x and y columns) and the positions (m)."""
    if "lon" not in rows:
        return None, np.column_stack([rows["x"], rows["y"]])
    lon, lat = rows["lon"].to_numpy(), rows["lat"].to_numpy()
    projection = Projection(float(np.quantile(lon, 0.5, method="lower")), float(np.median(lat)))
    return projection, projection.to_meters(lon, lat)


def _build_line_assignments(fixes: Fixes, present_vehicles: Array, start: float) -> LineAssignments | None:
    if "line" not in fixes.rows.columns:
        return None
    rows = fixes.rows.select(
        pl.col("vehicle").replace_strict(present_vehicles, np.arange(len(present_vehicles)), default=None),
        pl.col("time") - start,
        "line",
    )
    return LineAssignments.from_rows(rows.drop_nulls("vehicle"), len(present_vehicles))
