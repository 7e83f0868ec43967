"""The tables from which a report draws the map of a world."""

from typing import Any

import numpy as np
import polars as pl

from wayside.core.arrays import compute_ragged_indices
from wayside.io.inspection import InspectionResult
from wayside.io.settings import TraceSource
from wayside.world.mobility.movement import Movement, build_movement, project_to_meters
from wayside.world.mobility.tracks import Tracks, X, Y
from wayside.world.radio.settings import RadioSettings
from wayside.world.settings import TraceSettings
from wayside.world.sites.layout import Sites
from wayside.world.world import World

MOVEMENT_TABLES = ("world_tracks", "world_replay", "world_density")
MIN_VEHICLES_PER_CELL = 5
_DENSITY_SAMPLES, _CELLS_PER_AXIS, _MIN_CELL_SIDE = 500_000, 80, 200.0
_MAX_MAP_POINTS = 200_000
_MAX_REPLAY_POINTS, MAX_REPLAY_VEHICLES, _MAX_FRAMES = 700_000, 2000, 1441


def should_show_tracks(setting: bool | None, is_recorded: bool) -> bool:
    """Resolve `report.tracks`: by default, only tracks that are not of real vehicles are shown."""
    return not is_recorded if setting is None else setting


def build_map_tables(world: World, tracks_setting: bool | None) -> dict[str, pl.DataFrame]:
    """Return the tables of sites, wired links and the movement data that `report.tracks` allows."""
    if not world.has_positions:
        return {}
    sites, projection = world.sites, world.movement.projection
    coordinates = {"x": sites.positions[:, 0], "y": sites.positions[:, 1]}
    if projection:
        coordinates |= dict(zip(("lon", "lat"), projection.to_degrees(sites.positions).T, strict=True))
    tables = {
        "world_sites": pl.DataFrame({"site": pl.Series(sites.names, dtype=pl.String), **coordinates}),
        "world_wires": pl.DataFrame(dict(zip("ab", sites.get_wired_links(), strict=True))),
    }
    if should_show_tracks(tracks_setting, world.movement.is_recorded):
        return tables | {
            "world_tracks": _build_polyline_table(world.tracks),
            "world_replay": _build_replay_table(world),
        }
    return tables | ({"world_density": compute_density(world.tracks)} if tracks_setting is None else {})


def compute_density(tracks: Tracks) -> pl.DataFrame:
    """Return the `share` of vehicle time in each square cell that `MIN_VEHICLES_PER_CELL` or more visit.

    `x` and `y` are a cell's south-west corner and `side_m` its width, in metres.
    """
    trajectories, times = tracks.sample_presence(_DENSITY_SAMPLES)
    positions = tracks.interpolate_positions(trajectories, times)
    extent = float(np.ptp(np.quantile(positions, [0.01, 0.99], axis=0), axis=0).max())
    cell_size = max(_MIN_CELL_SIDE, 50.0 * round(extent / _CELLS_PER_AXIS / 50))
    x, y = (np.floor(positions / cell_size) * cell_size).T
    cells = pl.DataFrame({"x": x, "y": y, "vehicle": tracks.vehicle[trajectories]}).group_by("x", "y")
    return (
        cells.agg(vehicle_count=pl.col("vehicle").n_unique(), share=pl.len() / _DENSITY_SAMPLES)
        .filter(pl.col("vehicle_count") >= MIN_VEHICLES_PER_CELL)
        .select("x", "y", side_m=cell_size, share="share")
        .sort("x", "y")
    )


def _build_replay_table(world: World) -> pl.DataFrame:
    """Return vehicle positions at evenly spaced times, for at most `MAX_REPLAY_VEHICLES` vehicles."""
    sampled_vehicles = np.unique(
        np.linspace(0, world.tracks.vehicle_count - 1, MAX_REPLAY_VEHICLES).astype(np.int32)
    )
    frame_count = int(
        np.clip(world.duration, 2, min(_MAX_FRAMES, _MAX_REPLAY_POINTS // len(sampled_vehicles)))
    )
    times, vehicles = (
        np.repeat(np.linspace(0, world.duration, frame_count), len(sampled_vehicles)),
        np.tile(sampled_vehicles, frame_count),
    )
    trajectories = world.tracks.find_trajectories(vehicles, times)
    x, y = (
        world.tracks.interpolate_positions(trajectories[trajectories >= 0], times[trajectories >= 0])
        .astype(np.float32)
        .T
    )
    return pl.DataFrame({"time_s": times[trajectories >= 0], "x": x, "y": y})


def _build_polyline_table(tracks: Tracks) -> pl.DataFrame:
    trajectory, point_index = compute_ragged_indices(np.diff(tracks.offsets))
    # Keep runs of consecutive points, because decimating a track would distort its corners.
    run_index = np.cumsum(point_index % 50 == 0)
    is_shown = run_index % -(-len(trajectory) // _MAX_MAP_POINTS) == run_index[0] % -(
        -len(trajectory) // _MAX_MAP_POINTS
    )
    polyline_ids = np.cumsum((point_index == 0) | ~np.roll(is_shown, 1))
    points = tracks.points[is_shown].astype(np.float32)
    return pl.DataFrame({"piece": polyline_ids[is_shown], "x": points[:, X], "y": points[:, Y]})


def get_map_metadata(world: World) -> dict[str, Any]:
    """Return the radio ranges (m) and the projection centre as [lon, lat], or None without one."""
    projection = world.movement.projection
    return {
        "range_m": world.radio.range,
        "site_range_m": world.radio.site_range,
        "centre": projection and [projection.lon, projection.lat],
    }


def build_file_map(
    inspection: InspectionResult, source: TraceSource
) -> tuple[dict[str, pl.DataFrame], dict[str, Any]]:
    """Return the map tables and map metadata for an inspected trace or site file."""
    site_positions = np.zeros((0, 2))
    if inspection.positions is None:
        assert inspection.fixes
        movement = build_movement(
            inspection.fixes, TraceSettings.parse(source.model_dump(exclude_unset=True))
        )
    else:
        projection, positions = project_to_meters(inspection.positions)
        site_positions, vehicle_positions = (
            (site_positions, positions) if inspection.fixes else (positions, positions[:1])
        )
        movement = Movement(
            Tracks.from_static_positions(vehicle_positions, 1.0), [], 1.0, projection=projection
        )
    world = World(movement, Sites.from_positions(site_positions, 0), RadioSettings(), 0.0)
    return build_map_tables(world, tracks_setting=True), get_map_metadata(world)
