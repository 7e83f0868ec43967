"""Node groups with The ONE's movement models: map-based, route, random waypoint and stationary."""

from collections.abc import Iterator
from itertools import cycle, pairwise

import numpy as np

from wayside.core.arrays import FloatArray, IntArray
from wayside.core.errors import InputError
from wayside.core.randomness import create_rng
from wayside.io.maps.wkt import read_wkt_shapes
from wayside.world.maps.road_graph import RoadGraph
from wayside.world.mobility.generator_settings import MAX_FIXES
from wayside.world.mobility.group_settings import GroupsSettings, NodeGroupSettings
from wayside.world.mobility.tracks import Tracks

_WALK_STEP_RANGE = (10, 100)
_EMPTY_TRIP_DURATION = 1.0


def generate_group_tracks(settings: GroupsSettings, seed: int) -> tuple[Tracks, list[str]]:
    """Return the tracks of all nodes, and each node's group name."""
    paths, group_names, remaining_fixes = list[FloatArray](), list[str](), MAX_FIXES
    roads = (
        RoadGraph.from_files(settings.maps)
        if any(group.uses_map for group in settings.groups.values())
        else None
    )
    for name, group in settings.groups.items():
        try:
            trip_generator = _TripGenerator(
                group, settings, roads.extract_subgraph(group.maps) if roads and group.uses_map else None
            )
        except InputError as error:
            raise error.with_location(location=f"mobility.groups.{name}") from None
        for member_index in range(group.count):
            rng = create_rng(seed, "groups", len(paths))
            paths.append(
                _compute_timed_points(
                    trip_generator.generate_trips(member_index, rng),
                    group,
                    -settings.settling,
                    settings.end,
                    rng,
                )
            )
            group_names.append(name)
            if (remaining_fixes := remaining_fixes - len(paths[-1])) < 0:
                raise InputError(
                    f"the groups would generate over {MAX_FIXES:,} fixes",
                    "Use fewer nodes or an earlier `end`",
                )
    vehicle, points = np.repeat(np.arange(len(paths)), [len(path) for path in paths]), np.concatenate(paths)
    return Tracks.from_points(vehicle, points, np.ones(len(points) - 1, np.bool_), len(paths)), group_names


def _compute_timed_points(
    trips: Iterator[FloatArray], group: NodeGroupSettings, start: float, end: float, rng: np.random.Generator
) -> FloatArray:
    """Return (time, x, y) points for consecutive `trips`, each a pause followed by constant speed."""
    parts, time = [], start
    for trip in trips:
        lengths = np.append(0, np.cumsum(np.hypot(*np.diff(trip, axis=0).T)))
        departure = time + rng.uniform(*group.pause) + (0 if lengths[-1] else _EMPTY_TRIP_DURATION)
        times = np.append(time, departure + lengths / rng.uniform(*group.speed))
        parts.append(np.column_stack([times, np.vstack([trip[:1], trip])]))
        if (time := times[-1]) >= end:
            break
    else:
        parts.append(np.array([[end, *parts[-1][-1, 1:]]]))
    points = np.concatenate(parts)
    return np.asarray(points[np.append(True, np.diff(points[:, 0]) > 0)])


class _TripGenerator:
    def __init__(self, group: NodeGroupSettings, settings: GroupsSettings, roads: RoadGraph | None) -> None:
        self.group, self.area, self.roads = group, settings.area, roads
        if roads is not None:
            route_lines = read_wkt_shapes(group.route, "LINESTRING") if group.route else []
            self.routes = [roads.find_nodes(line, group.route or "") for line in route_lines]
            self.interests = [
                roads.find_nodes(np.concatenate(read_wkt_shapes(interest.path, "POINT")), interest.path)
                for interest in group.interests
            ]

    def generate_trips(self, member_index: int, rng: np.random.Generator) -> Iterator[FloatArray]:
        if self.group.movement == "stationary":
            yield np.array([self.group.place])
        elif self.roads is None:
            waypoints = iter(lambda: tuple(rng.uniform((0, 0), self.area)), None)
            yield from map(np.array, pairwise(waypoints))
        elif self.group.movement == "route":
            for start, end in pairwise(self._cycle_stops(self.routes[member_index % len(self.routes)], rng)):
                yield self.roads.positions[self.roads.find_shortest_path(start, end)]
        else:
            yield from self._generate_map_trips(self.roads, rng)

    def _cycle_stops(self, route: IntArray, rng: np.random.Generator) -> Iterator[int]:
        first = self.group.first_stop or 1 + int(rng.integers(max(len(route) - 1, 1)))
        stops = np.append(route, route[-2:0:-1]) if self.group.back_and_forth else route
        return cycle(np.roll(stops, 1 - first).tolist())

    def _generate_map_trips(self, roads: RoadGraph, rng: np.random.Generator) -> Iterator[FloatArray]:
        node = int(rng.choice(roads.nodes))
        position = roads.positions[node] + rng.random() * (
            roads.positions[rng.choice(roads.get_neighbours(node))] - roads.positions[node]
        )
        cumulative_shares = np.cumsum([interest.share for interest in self.group.interests])
        while True:
            if self.group.movement == "map-walk":
                path = roads.sample_random_walk(node, int(rng.integers(*_WALK_STEP_RANGE)), rng)
            else:
                goals = [*self.interests, roads.nodes][
                    np.searchsorted(cumulative_shares, rng.random(), "right")
                ]
                path = roads.find_shortest_path(node, int(goals[rng.integers(len(goals))]))
            yield np.vstack([position, roads.positions[path]])
            node, position = path[-1], roads.positions[path[-1]]
