"""A hashed grid of the bounding boxes of the trajectories within one time slice."""

import math

import numpy as np

from wayside.core.jit.intrinsics import prefetch_address
from wayside.core.jit.kernels import jit_helper, jit_inline
from wayside.world.mobility.tracks import TIME, Tracks, X, Y, interpolate_position

FIRST_COLUMN_FLAG, FIRST_ROW_FLAG = 1, 2

_BOX_FIELDS = [(side, np.float64) for side in ("west", "south", "east", "north")]
_CURSOR_DTYPE = np.dtype(
    [
        ("segment", np.int64),
        ("last", np.int64),
        ("appears", np.float64),
        ("vehicle", np.int32),
        ("row", np.int32),
    ]
)
_ENTRY_DTYPE = np.dtype([*_BOX_FIELDS, ("cell", np.int64), ("mover", np.int32), ("edges", np.int32)])
# Adjacent columns map to nearby buckets, so a pass over the map accesses memory sequentially.
_COLUMN_STRIDE = (1 << 32) + 101
_PREFETCH_DISTANCE = 12


class TimeSlice:
    """The current time slice, `start` to `end` (s), with the radio range and grid cell size (m)."""

    def __init__(self, radio_range: float, duration: float, cell_size: float) -> None:
        self.radio_range, self.duration, self.cell_size = (
            float(radio_range),
            float(duration),
            float(cell_size),
        )
        self.start = self.end = 0.0
        self.bucket_mask = 0


class SpatialIndex:
    """A set of tracks, with a cursor and grid entries for each trajectory in the current time slice.

    Bucket b is `entries[bucket_offsets[b]:bucket_offsets[b + 1]]`. There is one entry per bounding box and
    cell that it overlaps; its `mover` field is an index into `cursors`. `point_cache` holds a copy of each
    cursor's points in this slice, starting at its `row`. In the tracks these points are megabytes apart, so
    cache misses would dominate the run time for a large fleet.
    """

    def __init__(self, tracks: Tracks) -> None:
        order = np.argsort(tracks.start_times, kind="stable")
        self.points = tracks.points
        self.start_times, self.vehicle = tracks.start_times[order], tracks.vehicle[order]
        self.first_point, self.last_point = tracks.offsets[order], tracks.offsets[order + 1] - 1
        self.cursors = np.zeros(len(order), _CURSOR_DTYPE)
        self.started_count = self.active_count = self.entry_count = self.cached_point_count = 0
        self.allocate_buffers(1 << 10)

    def allocate_buffers(self, capacity: int) -> None:
        """Replace the entry, bucket and point buffers with empty ones for `capacity` rows."""
        self.unsorted_entries, self.entries = np.zeros((2, capacity), _ENTRY_DTYPE)
        self.bucket_offsets = np.zeros(2 * capacity + 2, np.int32)
        self.point_cache = np.zeros((capacity, 3))

    def sort_by_position(self, active_count: int, cell_size: float) -> None:
        """Sort the active cursors by position for memory locality, which lasts for many time slices."""
        positions = self.points[self.cursors["segment"][:active_count]]
        self.cursors[:active_count] = self.cursors[
            np.lexsort((positions[:, Y], positions[:, X] // cell_size))
        ]


@jit_helper
def update_spatial_index(time_slice: TimeSlice, spatial_index: SpatialIndex) -> None:
    """Add the trajectories that start in this time slice, remove ended ones and insert bounding boxes.

    Points and entries beyond the buffer capacity are counted but not retained.
    """
    while (
        spatial_index.started_count < len(spatial_index.start_times)
        and spatial_index.start_times[spatial_index.started_count] < time_slice.end
    ):
        cursor = spatial_index.cursors[spatial_index.active_count]
        cursor["segment"], cursor["appears"] = (
            spatial_index.first_point[spatial_index.started_count],
            spatial_index.start_times[spatial_index.started_count],
        )
        cursor["last"], cursor["vehicle"] = (
            spatial_index.last_point[spatial_index.started_count],
            spatial_index.vehicle[spatial_index.started_count],
        )
        spatial_index.started_count += 1
        spatial_index.active_count += 1
    kept_count = spatial_index.entry_count = spatial_index.cached_point_count = 0
    for index in range(spatial_index.active_count):
        cursor, prefetch_cursor = (
            spatial_index.cursors[index],
            spatial_index.cursors[min(index + _PREFETCH_DISTANCE, spatial_index.active_count - 1)],
        )
        for point in (1, 3):
            prefetch_address(
                spatial_index.points.ctypes.data
                + (prefetch_cursor["segment"] + point) * spatial_index.points.strides[0]
            )
        while (
            cursor["segment"] < cursor["last"]
            and spatial_index.points[cursor["segment"] + 1, TIME] < time_slice.start
        ):
            cursor["segment"] += 1
        if cursor["segment"] < cursor["last"]:
            cursor["row"] = spatial_index.cached_point_count
            _insert_box(
                time_slice,
                spatial_index,
                kept_count,
                _cache_points_and_compute_box(time_slice, spatial_index, cursor["segment"], cursor["last"]),
            )
            spatial_index.cursors[kept_count] = cursor
            kept_count += 1
    spatial_index.active_count = kept_count


@jit_inline
def _cache_points_and_compute_box(
    time_slice: TimeSlice, spatial_index: SpatialIndex, segment: int, last: int
) -> tuple[float, float, float, float]:
    """Copy this slice's points to `point_cache`; return their bounding box padded by half the range."""
    points = spatial_index.points
    west, south = interpolate_position(points, segment, max(time_slice.start, points[segment, TIME]))
    east, north = west, south
    while True:
        for column in range(3):
            spatial_index.point_cache[
                min(spatial_index.cached_point_count, len(spatial_index.point_cache) - 1), column
            ] = points[segment, column]
        spatial_index.cached_point_count += 1
        if segment == last or points[segment, TIME] >= time_slice.end:
            margin = time_slice.radio_range / 2 + 1e-6
            return west - margin, south - margin, east + margin, north + margin
        x, y = interpolate_position(points, segment, time_slice.end)
        west, south, east, north = min(west, x), min(south, y), max(east, x), max(north, y)
        segment += 1


@jit_inline
def _insert_box(
    time_slice: TimeSlice,
    spatial_index: SpatialIndex,
    cursor_index: int,
    box: tuple[float, float, float, float],
) -> None:
    west, south, east, north = box
    first_column, first_row = (
        math.floor(west / time_slice.cell_size),
        math.floor(south / time_slice.cell_size),
    )
    for column in range(first_column, math.floor(east / time_slice.cell_size) + 1):
        for row in range(first_row, math.floor(north / time_slice.cell_size) + 1):
            entry = spatial_index.unsorted_entries[
                min(spatial_index.entry_count, len(spatial_index.unsorted_entries) - 1)
            ]
            entry["west"], entry["south"], entry["east"], entry["north"] = box
            entry["cell"], entry["mover"] = column * _COLUMN_STRIDE + row, cursor_index
            entry["edges"] = FIRST_COLUMN_FLAG * (column == first_column) + FIRST_ROW_FLAG * (
                row == first_row
            )
            spatial_index.entry_count += 1


@jit_helper
def sort_into_buckets(time_slice: TimeSlice, spatial_index: SpatialIndex) -> None:
    """Counting-sort `unsorted_entries` into `entries`, so that each bucket is contiguous."""
    offsets = spatial_index.bucket_offsets
    for bucket in range(time_slice.bucket_mask + 3):
        offsets[bucket] = 0
    for index in range(spatial_index.entry_count):
        offsets[(spatial_index.unsorted_entries[index]["cell"] & time_slice.bucket_mask) + 2] += 1
    for bucket in range(2, time_slice.bucket_mask + 3):
        offsets[bucket] += offsets[bucket - 1]
    for index in range(spatial_index.entry_count):
        bucket = (spatial_index.unsorted_entries[index]["cell"] & time_slice.bucket_mask) + 1
        spatial_index.entries[offsets[bucket]] = spatial_index.unsorted_entries[index]
        offsets[bucket] += 1
