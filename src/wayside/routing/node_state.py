"""The position, motion and line of both nodes at the start of each contact."""

import numpy as np

from wayside.core.arrays import Array, FloatArray
from wayside.world.contacts.intervals import Contacts
from wayside.world.mobility.kinematics import get_position_and_velocity
from wayside.world.mobility.movement import Movement
from wayside.world.mobility.tracks import X

NODE_STATE_DTYPE = np.dtype(
    [
        *((name, np.float64) for name in ("x", "y", "speed", "heading", "driven", "time_of_day")),
        ("line", "i8"),
    ]
)


def compute_node_states(contacts: Contacts, movement: Movement, site_positions: FloatArray) -> Array:
    """Return the states of nodes `a` and `b` at each contact's start, shape (contacts, 2).

    The fields of `NODE_STATE_DTYPE` are `x`, `y` and `driven` (odometer) in m, `speed` in m/s, `heading` in
    radians clockwise from north, `time_of_day` in s, and the `line` ID.
    """
    nodes, times = np.column_stack([contacts.a, contacts.b]).ravel(), np.repeat(contacts.start, 2)
    states, tracks = np.zeros(len(nodes), NODE_STATE_DTYPE), movement.tracks
    states["time_of_day"] = movement.clock.to_time_of_day(times)
    is_site = nodes >= tracks.vehicle_count
    states["x"][is_site], states["y"][is_site] = site_positions[nodes[is_site] - tracks.vehicle_count].T
    if movement.contacts is None:
        rows = np.flatnonzero(~is_site)
        vehicles, times = nodes[rows], times[rows]
        positions, velocity = get_position_and_velocity(tracks, vehicles, times)
        states["x"][rows], states["y"][rows] = positions.T
        states["speed"][rows] = np.hypot(*velocity.T)
        states["heading"][rows] = np.arctan2(*velocity.T) % (2 * np.pi)
        segment = tracks.find_segments(tracks.find_trajectories(vehicles, times), times)
        states["driven"][rows] = tracks.cumulative_distance[segment] + np.hypot(
            *(positions - tracks.points[segment, X:]).T
        )
        if movement.line_assignments:
            states["line"][rows] = movement.line_assignments.find_line_ids(vehicles, times)
    return states.reshape(-1, 2)
