"""Motion estimates from past fixes only, because the current segment would reveal the next fix."""

import numpy as np

from wayside.core.arrays import Array, FloatArray
from wayside.world.mobility.tracks import TIME, Tracks, X


def get_position_and_velocity(
    tracks: Tracks, vehicles: Array, times: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return each present vehicle's position (m) and velocity (m/s), both of shape (n, 2).

    The velocity is that of the last completed segment, or zero on the first segment of a trajectory.
    """
    trajectories = tracks.find_trajectories(vehicles, times)
    segment = tracks.find_segments(trajectories, times)
    displacement = (
        tracks.points[segment] - tracks.points[np.maximum(segment - 1, tracks.offsets[trajectories])]
    )
    return tracks.interpolate_positions(trajectories, times), displacement[:, X:] / np.maximum(
        displacement[:, TIME, None], 1e-300
    )


def predict_coverage_exit(
    tracks: Tracks, vehicles: Array, times: FloatArray, centres: FloatArray, radio_range: float
) -> tuple[FloatArray, FloatArray]:
    """Return the time (s) and distance (m) until each vehicle leaves a circle at constant velocity.

    The circles have `centres` and radius `radio_range`. A stationary vehicle gets an infinite time and the
    diameter as its distance.
    """
    positions, velocity = get_position_and_velocity(tracks, vehicles, times)
    offset, speed = positions - centres, np.linalg.norm(velocity, axis=1)
    is_moving = speed > 0
    outward_offset = np.sum(offset * velocity, axis=1) / np.where(is_moving, speed, 1)
    distance = (
        np.sqrt((outward_offset**2 + radio_range**2 - np.sum(offset**2, axis=1)).clip(0)) - outward_offset
    ).clip(0)
    return np.where(is_moving, distance / np.where(is_moving, speed, 1), np.inf), np.where(
        is_moving, distance, 2 * radio_range
    )
