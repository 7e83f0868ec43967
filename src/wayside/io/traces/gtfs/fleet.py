"""Assignment of a GTFS feed's trips to buses, and the resulting fixes."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from wayside.core.arrays import FloatArray
from wayside.core.errors import InputError
from wayside.io.read_statistics import ReadStatistics
from wayside.io.sources import check_row_count
from wayside.io.tables.positions import EARTH_RADIUS
from wayside.io.tables.times import SECONDS_PER_DAY, Calendar
from wayside.io.traces.fixes import Fixes, sort_by_vehicle
from wayside.io.traces.gtfs.calendar import ServiceCalendar, format_day
from wayside.io.traces.gtfs.feed import GtfsFeed
from wayside.io.traces.gtfs.trajectories import TripGeometry

_TERMINUS_RADIUS = 500.0  # m
_MAX_LAYOVER = 1800.0  # s
_DEADHEAD_SPEED = 15.0  # m/s
_MAX_TRIPS = 2_000_000


@dataclass
class _Bus:
    name: str
    free_at: float = -math.inf
    position: FloatArray = field(default_factory=lambda: np.zeros(2))


def read_gtfs(path: Path, first_day: date | None, days: int) -> Fixes:
    """Return the fixes of the buses that run the feed's trips on `days` consecutive days.

    The days start at `first_day`, or at the busiest day of service if that is None.
    """
    feed = GtfsFeed(path)
    stop_times, calendar = feed.load_table("stop_times"), ServiceCalendar.from_feed(feed)
    departures = _load_departures(feed)
    start_day = (first_day - date(1970, 1, 1)).days if first_day else calendar.find_busiest_day(departures)
    active_trips = departures.join(
        calendar.find_active_services(
            [start_day + day_offset for day_offset in range(days)] if start_day else []
        ),
        on="service_id",
    )
    if start_day is None or active_trips.is_empty():
        service_range = (
            f"The feed runs from {format_day(calendar.list_change_days()[0])} "
            f"to {format_day(calendar.list_change_days()[-1])}"
        )
        raise InputError(
            f"no trip runs on {first_day or 'any day'}",
            f"{service_range}. Set `date` to a day of service",
            path,
        )
    read_statistics = ReadStatistics(
        stop_times.height + feed.malformed_row_counts["stop_times"],
        {"unreadable": feed.malformed_row_counts["stop_times"]},
    )
    stop_times = read_statistics.filter_rows(
        stop_times, pl.col("trip_id").is_in(active_trips["trip_id"].implode()), "on other days"
    )
    stop_times = stop_times.join(feed.load_stops(), on="stop_id", how="left").sort("trip_id", "stop_sequence")
    stop_times = read_statistics.filter_rows(stop_times, pl.col("stop_lon").is_not_null(), "unknown stop")
    stop_times = stop_times.with_columns(
        arrival_time=pl.coalesce("arrival_time", "departure_time"),
        departure_time=pl.coalesce("departure_time", "arrival_time"),
    )
    count_timed_stops = pl.col("arrival_time").is_not_null().cum_sum
    stop_times = read_statistics.filter_rows(
        stop_times,
        ((count_timed_stops() > 0) & (count_timed_stops(reverse=True) > 0)).over("trip_id"),
        "untimed",
    )
    trajectories = _compute_trajectories(stop_times, feed, active_trips)
    read_statistics.filter_rows(
        stop_times, pl.col("trip_id").is_in(list(trajectories)), "trip that goes nowhere"
    )
    if not trajectories:
        raise InputError(
            f"no trip of {format_day(start_day)} has two stops with a time and coordinates",
            "Check stops.txt and stop_times.txt",
            path,
        )
    active_trips = active_trips.filter(pl.col("trip_id").is_in(list(trajectories)))
    scheduled_start = pl.col("trip_id").replace_strict(
        {trip: trajectory[0, 0] for trip, trajectory in trajectories.items()}
    )
    active_trips = active_trips.with_columns(
        start=pl.col("date") * SECONDS_PER_DAY + pl.col("start").fill_null(scheduled_start)
    )
    check_row_count(sum(len(trajectories[trip]) for trip in active_trips["trip_id"]), path)
    rows, names = sort_by_vehicle(
        _assign_trips_to_buses(active_trips.sort("start", "trip_id"), trajectories), ReadStatistics(0)
    )
    metadata = {
        "format": "GTFS feed",
        "date": format_day(start_day),
        "trips": active_trips.height,
        "lines": active_trips["line"].n_unique(),
    }
    return Fixes(
        rows, names, Calendar("local"), read_statistics, metadata, is_recorded=False, has_fix_per_row=False
    )


def _load_departures(feed: GtfsFeed) -> pl.DataFrame:
    """Return a row per trip with a null `start`, or per `start` (s) for a trip in frequencies.txt."""
    routes = feed.load_table("routes").unique("route_id", keep="first")
    trips = feed.load_table("trips").unique("trip_id", keep="first").join(routes, on="route_id", how="left")
    frequencies = feed.load_table("frequencies").filter(
        pl.col("headway_secs") >= 1, pl.col("end_time") > pl.col("start_time")
    )
    if (
        (frequencies["end_time"] - frequencies["start_time"]) / frequencies["headway_secs"]
    ).sum() > _MAX_TRIPS:
        raise InputError(
            f"frequencies.txt defines more than the limit of {_MAX_TRIPS:,} trips",
            "Check its `headway_secs` column",
            feed.path,
        )
    bounds = (pl.col(name).clip(0, 1e9).cast(pl.Int64) for name in ("start_time", "end_time", "headway_secs"))
    starts = frequencies.select("trip_id", start=pl.int_ranges(*bounds)).explode("start").unique()
    return trips.join(starts.cast({"start": pl.Float64}), on="trip_id", how="left").with_columns(
        line=pl.coalesce("route_short_name", "route_id"),
        block_id=pl.when(pl.col("start").is_null()).then("block_id"),
    )


def _compute_trajectories(
    stop_times: pl.DataFrame, feed: GtfsFeed, active_trips: pl.DataFrame
) -> dict[str, FloatArray]:
    """Return each trip's rows of time (s), lon and lat. Trips with fewer than two rows are omitted."""
    shape_ids = dict(active_trips["trip_id", "shape_id"].iter_rows())
    shape_points = feed.load_table("shapes").filter(
        pl.col("shape_id").is_in(active_trips["shape_id"].implode())
    )
    shapes = {
        name: rows["shape_pt_lon", "shape_pt_lat"].to_numpy()
        for (name,), rows in shape_points.sort("shape_pt_sequence")
        .partition_by("shape_id", as_dict=True)
        .items()
    }
    table = stop_times["stop_lon", "stop_lat", "arrival_time", "departure_time"].to_numpy(order="c")
    first_rows = stop_times["trip_id"].is_first_distinct().arg_true().to_numpy()
    geometries: dict[tuple[str, bytes], TripGeometry] = {}
    trajectories = {}
    for trip, rows in zip(
        stop_times["trip_id"].gather(first_rows), np.split(table, first_rows[1:]), strict=False
    ):
        if (key := (shape_ids[trip], rows[:, :2].tobytes())) not in geometries:
            geometries[key] = TripGeometry.from_stops(rows[:, :2], shapes.get(key[0]))
        if len(trajectory := geometries[key].compute_trajectory(rows[:, 2], rows[:, 3])) > 1:
            trajectories[trip] = trajectory
    return trajectories


def _compute_distance(start: FloatArray, end: FloatArray) -> float:
    """Return the equirectangular distance (m) between two (lon, lat) points."""
    east_degrees = (start[0] - end[0]) * math.cos(math.radians(start[1]))
    return EARTH_RADIUS * math.radians(math.hypot(east_degrees, start[1] - end[1]))


def _assign_trips_to_buses(active_trips: pl.DataFrame, trajectories: dict[str, FloatArray]) -> pl.DataFrame:
    """Assign each trip to a bus, and return the fixes of all trips.

    A trip is assigned to its block's bus, or to the line's bus that has been idle longest at its first stop.
    A bus is added if none is available.
    """
    pools: dict[tuple[str, bool], list[_Bus]] = defaultdict(list)
    parts, trips = [], []
    for trip, line, block, start in active_trips["trip_id", "line", "block_id", "start"].iter_rows():
        trajectory, pool = (
            trajectories[trip] + (start - trajectories[trip][0, 0], 0, 0),
            pools[block or line, bool(block)],
        )
        available = [
            bus
            for bus in pool
            if bus.free_at <= start
            and (block or _compute_distance(bus.position, trajectory[0, 1:]) <= _TERMINUS_RADIUS)
        ]
        if not available:
            bus_number = len(pool) + 1
            available = [
                _Bus(
                    f"{line}-{bus_number}"
                    if not block
                    else f"block {block}" + (f" ({bus_number})" if pool else "")
                )
            ]
            pool += available
        bus = min(available, key=lambda bus: bus.free_at)
        layover = start - bus.free_at
        stays_in_service = layover <= _MAX_LAYOVER and _compute_distance(
            bus.position, trajectory[0, 1:]
        ) <= max(_DEADHEAD_SPEED * layover, _TERMINUS_RADIUS)
        bus.free_at, bus.position = trajectory[-1, 0], trajectory[-1, 1:]
        parts.append(trajectory)
        trips.append((bus.name, line, stays_in_service))
    lengths = np.array([len(part) for part in parts])
    assignments = pl.DataFrame(trips, ["vehicle", "line", "driven_to"], orient="row").cast(
        {pl.String: pl.Categorical}
    )
    rows = assignments[np.repeat(np.arange(len(parts)), lengths)]
    is_within_trip = np.ones(rows.height, np.bool_)
    is_within_trip[np.cumsum(lengths) - lengths] = False
    waypoints = pl.DataFrame(np.concatenate(parts), ["time", "lon", "lat"], orient="row")
    return rows.with_columns(*waypoints, pl.col("driven_to") | pl.Series(is_within_trip))
