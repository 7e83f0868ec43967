"""Generation of the city's tracks, one day at a time."""

import math

import numpy as np

from wayside.core.arrays import FloatArray, IntArray, compute_offsets
from wayside.core.randomness import create_rng
from wayside.io.tables.times import SECONDS_PER_DAY
from wayside.world.mobility.city.driving import simulate_shifts
from wayside.world.mobility.city.shifts import HOUR, Buses, Commuters, Taxis
from wayside.world.mobility.city.streets import generate_street_grid
from wayside.world.mobility.tracks import TIME, Tracks
from wayside.world.settings import CitySettings

START_TIME_OF_DAY = 6 * HOUR
"""The time of day, in seconds since midnight, at generator time 0."""

_AREA_PER_VEHICLE = 250_000.0


def generate_city_tracks(settings: CitySettings, seed: int) -> tuple[Tracks, list[str]]:
    """Return the tracks and each vehicle's label: its bus line, "taxi" or "commuter".

    The streets and bus lines depend on `settings.map_seed`, not on `seed`.
    """
    width = settings.width or max(3e3, math.sqrt(settings.vehicles * _AREA_PER_VEHICLE))
    streets = generate_street_grid(width, create_rng(settings.map_seed, "streets"))
    bus_count = round(settings.vehicles * settings.buses)
    taxi_count = min(round(settings.vehicles * settings.taxis), settings.vehicles - bus_count)
    commuter_count = settings.vehicles - bus_count - taxi_count
    buses = Buses.from_streets(streets, bus_count, create_rng(settings.map_seed, "lines"))
    taxis = Taxis.from_streets(streets, taxi_count, create_rng(seed, "taxis"))
    commuters = Commuters.from_streets(streets, commuter_count, create_rng(seed, "commuters"))
    trajectories: list[tuple[int, FloatArray]] = []
    for day in range(int((settings.end + START_TIME_OF_DAY) // SECONDS_PER_DAY) + 1):
        rng, midnight = create_rng(seed, "mobility", day), day * SECONDS_PER_DAY - START_TIME_OF_DAY
        congestion_factor = rng.uniform(0.85, 1.15)
        fleets = (
            buses.generate_shifts(rng),
            taxis.generate_shifts(streets, rng),
            commuters.generate_shifts(streets, rng),
        )
        for first_vehicle, shifts in zip((0, bus_count, bus_count + taxi_count), fleets, strict=True):
            points, point_counts = simulate_shifts(
                streets, shifts, settings.end - midnight, congestion_factor, rng
            )
            points[:, TIME] += midnight
            trajectories += _split_into_trajectories(points, point_counts, shifts.vehicle + first_vehicle)
    lines = (
        [f"line {line + 1}" for line in buses.line] + ["taxi"] * taxi_count + ["commuter"] * commuter_count
    )
    return _concatenate_trajectories(trajectories, settings.vehicles), lines


def _split_into_trajectories(
    points: FloatArray, point_counts: IntArray, vehicles: IntArray
) -> list[tuple[int, FloatArray]]:
    ends = np.cumsum(point_counts).tolist()
    rows = zip(vehicles.tolist(), ends, point_counts.tolist(), strict=True)
    return [
        (vehicle, points[end - point_count : end]) for vehicle, end, point_count in rows if point_count > 1
    ]


def _concatenate_trajectories(trajectories: list[tuple[int, FloatArray]], vehicle_count: int) -> Tracks:
    trajectories.sort(key=lambda trajectory: trajectory[0])
    points = np.concatenate([np.zeros((0, 3)), *(points for _, points in trajectories)])
    vehicle_indices = np.array([vehicle for vehicle, _ in trajectories], np.int32)
    return Tracks(
        points,
        compute_offsets(np.array([len(points) for _, points in trajectories])),
        vehicle_indices,
        vehicle_count,
    )
