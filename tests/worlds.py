"""Small worlds, made by hand or by the generators."""

import numpy as np

from wayside import load_scenario
from wayside.world.builder import WorldBuilder
from wayside.world.mobility.movement import Movement
from wayside.world.mobility.tracks import Tracks
from wayside.world.radio.settings import RadioSettings
from wayside.world.sites.layout import Sites
from wayside.world.world import World

SMALL_CITY = {
    "warmup": "30 min",
    "mobility": {"generator": "city", "vehicles": 30, "end": "2 h"},
    "sites": {"count": 4},
    "radio": {"rate": "6 Mbit/s"},
}


def create_tracks(*paths):
    """One vehicle for each list of (time, x, y). None in a list is a gap."""
    rows = [(vehicle, point) for vehicle, path in enumerate(paths) for point in path]
    is_present = np.array([point is not None for _, point in rows])
    points = np.array([point or (0, 0, 0) for _, point in rows], float)
    return Tracks.from_points(
        np.array([row[0] for row in rows]), points, is_present[:-1] & is_present[1:], len(paths)
    )


def create_world(paths, sites=(), warmup=0.0, **radio):
    tracks = create_tracks(*paths)
    movement = Movement(tracks, [str(index) for index in range(len(paths))], float(tracks.end_times.max()))
    return World(
        movement,
        Sites.from_positions(np.reshape(sites, (-1, 2)).astype(float), 1),
        RadioSettings(**radio),
        warmup,
    )


def build_world(tables, seed=0):
    scenario = load_scenario({"routing": {}} | tables)
    return WorldBuilder(scenario.mobility, scenario.sites, scenario.radio, scenario.warmup).build_world(seed)


def get_contact_rows(contacts):
    return [tuple(row) for row in zip(*(column.tolist() for column in vars(contacts).values()), strict=True)]
