"""The "corridor" (one straight road) and "parked" (stationary vehicles) generators."""

import math

import numpy as np

from wayside.core.arrays import FloatArray
from wayside.core.randomness import create_rng
from wayside.world.mobility.tracks import Tracks
from wayside.world.settings import CorridorSettings, ParkedSettings

_POINT_SPACING = 100.0


def generate_corridor_tracks(settings: CorridorSettings, seed: int) -> Tracks:
    """Return tracks with one trajectory per pass along the road, each at a random constant speed."""
    pass_count = math.ceil(settings.end * settings.speed[1] / settings.length) + 1
    initial_progress = create_rng(seed, "mobility", 0).random(settings.vehicles)
    # One row of draws per pass, so that a later `end` does not change the earlier passes.
    durations = (
        settings.length
        / _compute_speeds(settings, create_rng(seed, "mobility", 1).random((pass_count, settings.vehicles))).T
    )
    pass_boundaries = np.cumsum(np.column_stack([-initial_progress * durations[:, 0], durations]), axis=1)
    road_fractions = np.linspace(0, 1, math.ceil(settings.length / _POINT_SPACING) + 1)
    points = np.zeros((settings.vehicles, pass_count, len(road_fractions), 3))
    points[..., 0] = (
        pass_boundaries[:, :-1, None] * (1 - road_fractions) + pass_boundaries[:, 1:, None] * road_fractions
    )
    points[..., 1] = road_fractions * settings.length
    return _build_equal_length_tracks(points)


def _compute_speeds(settings: CorridorSettings, uniform: FloatArray) -> FloatArray:
    """Map `uniform` draws to a normal distribution centred on and truncated to the speed range."""
    from scipy.special import ndtr, ndtri

    low, high = settings.speed
    tail_probability = ndtr((low - high) / 2 / settings.speed_deviation)
    return np.clip(
        (low + high) / 2
        + settings.speed_deviation * ndtri(tail_probability + uniform * (1 - 2 * tail_probability)),
        low,
        high,
    )


def compute_corridor_site_positions(settings: CorridorSettings, count: int) -> FloatArray:
    """Return `count` positions (m) evenly spaced along the road, shape (count, 2)."""
    return np.column_stack([(np.arange(count) + 0.5) * settings.length / count, np.zeros(count)])


def compute_parked_site_positions(count: int, site_range: float) -> FloatArray:
    """Return `count` positions (m) on a square grid spaced so that site ranges do not overlap."""
    row, column = np.divmod(np.arange(count), math.ceil(math.sqrt(count)))
    return np.column_stack([column, row]).astype(np.float64) * (3.0 * site_range)


def generate_parked_tracks(
    settings: ParkedSettings, site_positions: FloatArray, site_range: float, seed: int
) -> Tracks:
    """Assign vehicles to sites round-robin, each at a uniform position within 95% of `site_range`."""
    radius, angle = create_rng(seed, "mobility").random((settings.vehicles, 2)).T
    offset = 0.95 * site_range * np.sqrt(radius) * np.exp(2j * np.pi * angle)
    positions = site_positions[np.arange(settings.vehicles) % len(site_positions)] + np.column_stack(
        [offset.real, offset.imag]
    )
    times = (
        np.arange(math.ceil(settings.end / settings.estimate_fix_interval()) + 1)
        * settings.estimate_fix_interval()
    )
    points = np.zeros((settings.vehicles, 1, len(times), 3))
    points[..., 0] = times
    points[..., 1:] = positions[:, None, None, :]
    return _build_equal_length_tracks(points)


def _build_equal_length_tracks(points: FloatArray) -> Tracks:
    vehicle_count, trajectories_per_vehicle, point_count, _ = points.shape
    vehicle_indices = np.repeat(np.arange(vehicle_count, dtype=np.int32), trajectories_per_vehicle)
    return Tracks(
        points.reshape(-1, 3),
        np.arange(vehicle_count * trajectories_per_vehicle + 1) * point_count,
        vehicle_indices,
        vehicle_count,
    )
