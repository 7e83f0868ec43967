"""The city's map: a distorted street grid with missing streets, avenues and traffic hot spots."""

from dataclasses import dataclass

import numpy as np

from wayside.core.arrays import FloatArray, IntArray

BLOCK_LENGTH = 300.0
AVENUE_SPEED, STREET_SPEED = 50 / 3.6, 30 / 3.6
_AVENUE_PERIOD = 4
_CLOSED_SHARE = 0.25
_AREA_PER_HOT_SPOT = 4e6


@dataclass(frozen=True)
class StreetGrid:
    """Intersections on a `grid_size` × `grid_size` grid, with `positions` in metres.

    `exits[n]` holds the intersections adjacent to n (east, north, west, south), or -1 where there is no road.
    """

    grid_size: int
    positions: FloatArray
    exits: IntArray
    free_flow_time: FloatArray
    """The travel time (s) along each exit without congestion."""
    hot_spots: IntArray
    congestion_weights: FloatArray
    """Each intersection's sensitivity to congestion, from 0 to 1."""

    def get_intersections(self, row: FloatArray, column: FloatArray) -> IntArray:
        """Return the intersections nearest to grid coordinates, which are reflected at the boundary."""
        last = self.grid_size - 1
        rows, columns = (
            last - np.abs(np.rint(axis).astype(np.int64) % (2 * last) - last) for axis in (row, column)
        )
        return np.asarray(rows * self.grid_size + columns)

    def sample_nearby_intersections(
        self, intersections: IntArray, deviation: float, rng: np.random.Generator
    ) -> IntArray:
        """Displace each intersection by a normal offset with `deviation` metres per axis."""
        row, column = np.divmod(intersections, self.grid_size)
        shift = rng.normal(0, deviation / BLOCK_LENGTH, (2, *intersections.shape))
        return self.get_intersections(row + shift[0], column + shift[1])

    def find_nearest_hot_spots(self, intersections: IntArray, count: int) -> IntArray:
        """Return up to `count` hot spots for each of `intersections`, nearest first."""
        from scipy.spatial import KDTree

        ranks = list(range(1, min(count, len(self.hot_spots)) + 1))
        return self.hot_spots[
            KDTree(self.positions[self.hot_spots]).query(self.positions[intersections], k=ranks)[1]
        ]


def generate_street_grid(width: float, rng: np.random.Generator) -> StreetGrid:
    """Return a random square street grid that is about `width` metres wide."""
    from scipy.spatial import KDTree

    grid_size = round(width / BLOCK_LENGTH) + 1
    intersections = np.arange(grid_size * grid_size)
    row, column = np.divmod(intersections, grid_size)
    distortion = 0.5 * np.column_stack([np.sin(row / 3.1), np.sin(column / 3.7)])
    positions = BLOCK_LENGTH * (
        np.column_stack([column, row]) + distortion + rng.uniform(-0.2, 0.2, (grid_size * grid_size, 2))
    )
    exits, free_flow_time = np.full((grid_size * grid_size, 4), -1), np.zeros((grid_size * grid_size, 4))
    for axis, (along, across, index_stride) in enumerate(((column, row, 1), (row, column, grid_size))):
        is_avenue = across % _AVENUE_PERIOD == _AVENUE_PERIOD // 2
        # Only east-west streets are removed, so every intersection still reaches an avenue.
        is_open = is_avenue | (axis == 1) | (rng.random(grid_size * grid_size) > _CLOSED_SHARE)
        tail = intersections[(along < grid_size - 1) & is_open]
        head = tail + index_stride
        speed = np.where(is_avenue[tail], AVENUE_SPEED, STREET_SPEED)
        exits[tail, axis], exits[head, axis + 2] = head, tail
        free_flow_time[tail, axis] = free_flow_time[head, axis + 2] = (
            np.linalg.norm(positions[head] - positions[tail], axis=1) / speed
        )
    hot_spots = rng.choice(intersections, max(3, round(width**2 / _AREA_PER_HOT_SPOT)), replace=False)
    distance = KDTree(positions[hot_spots]).query(positions)[0]
    return StreetGrid(
        grid_size, positions, exits, free_flow_time, hot_spots, np.exp(-((distance / 800.0) ** 2))
    )
