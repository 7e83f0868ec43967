"""Contact detection, one time slice at a time.

Range crossings are solved only for pairs whose bounding boxes overlap. A contact is reported in the time
slice in which it starts, and followed from there to its end. The slice duration affects only speed, not
results.
"""

import math
from collections.abc import Iterator

import numpy as np

from wayside.core.arrays import Array
from wayside.core.jit.kernels import jit_helper, jit_inline, jit_kernel
from wayside.core.jit.packed_state import pack_state
from wayside.world.contacts.range_crossings import (
    advance_segments,
    compute_in_range_interval,
    find_contact_end,
)
from wayside.world.contacts.spatial_index import (
    FIRST_COLUMN_FLAG,
    FIRST_ROW_FLAG,
    SpatialIndex,
    TimeSlice,
    sort_into_buckets,
    update_spatial_index,
)
from wayside.world.mobility.tracks import TIME, Tracks

CONTACT_DTYPE = np.dtype([("a", np.int32), ("b", np.int32), ("start", np.float64), ("end", np.float64)])


class ContactBuffer:
    """The output buffer of contact detection, and scratch space for candidate pairs.

    `count` exceeds `len(contacts)` after an overflow.
    """

    def __init__(self, is_self_join: bool, trajectory_count: int) -> None:
        self.is_self_join = is_self_join
        self.contacts, self.count = np.empty(1 << 16, CONTACT_DTYPE), 0
        self.candidates = np.zeros(trajectory_count + 1, np.int64)


def detect_contacts(first: Tracks, second: Tracks | None, time_slice: TimeSlice) -> Iterator[Array]:
    """Yield the contacts of `first` with `second`, or with itself, in batches of `CONTACT_DTYPE`.

    Each batch is a view of a reused buffer, valid until the next batch is requested.
    """
    spatial_indexes = [SpatialIndex(tracks) for tracks in (first, second) if tracks]
    buffer = ContactBuffer(second is None, len(spatial_indexes[-1].cursors))
    packed_slice, packed_indexes, packed_buffer = (
        pack_state(time_slice),
        [pack_state(spatial_index) for spatial_index in spatial_indexes],
        pack_state(buffer),
    )
    while packed_slice.get_scalar_view("start")[0] < math.inf:
        grid_is_full = _fill_batch(packed_slice, packed_indexes[0], packed_indexes[-1], packed_buffer)
        count = packed_buffer.get_scalar_view("count")[0]
        yield buffer.contacts[:count]
        spatial_indexes[0].sort_by_position(
            packed_indexes[0].get_scalar_view("active_count")[0], time_slice.cell_size
        )
        if grid_is_full:
            for spatial_index, state in zip(spatial_indexes, packed_indexes, strict=True):
                spatial_index.allocate_buffers(2 * len(spatial_index.entries))
                state.update_values(
                    {
                        name: getattr(spatial_index, name)
                        for name in ("unsorted_entries", "entries", "bucket_offsets", "point_cache")
                    }
                )
        elif count == 0:
            buffer.contacts = np.empty(2 * len(buffer.contacts), CONTACT_DTYPE)
            packed_buffer.update_values({"contacts": buffer.contacts})


@jit_kernel
def _fill_batch(
    time_slice: TimeSlice, first: SpatialIndex, second: SpatialIndex, buffer: ContactBuffer
) -> bool:
    """Process whole time slices until none remain or a buffer is full; return True if the grid is."""
    buffer.count = 0
    while time_slice.start < math.inf:
        time_slice.end = time_slice.start + time_slice.duration
        index_count = 1 if buffer.is_self_join else 2
        for side in range(index_count):
            update_spatial_index(time_slice, second if side else first)
        if max(
            first.entry_count, second.entry_count, first.cached_point_count, second.cached_point_count
        ) > len(first.entries):
            return True
        time_slice.bucket_mask = 1
        while time_slice.bucket_mask < max(first.entry_count, second.entry_count):
            time_slice.bucket_mask = 2 * time_slice.bucket_mask + 1
        for side in range(index_count):
            sort_into_buckets(time_slice, second if side else first)
        committed_count = buffer.count
        for entry in range(first.entry_count):
            _probe_bucket(time_slice, first, entry, second, buffer)
        if buffer.count > len(buffer.contacts):
            buffer.count = committed_count
            return False
        next_start_time = (
            first.start_times[first.started_count]
            if first.started_count < len(first.start_times)
            else math.inf
        )
        time_slice.start = time_slice.end if first.active_count else next_start_time
    return False


@jit_inline
def _probe_bucket(
    time_slice: TimeSlice, first: SpatialIndex, index: int, second: SpatialIndex, buffer: ContactBuffer
) -> None:
    """Record the contacts of entry `index` of `first` with the overlapping entries of its bucket."""
    entry, candidate_count = first.entries[index], 0
    bucket = entry["cell"] & time_slice.bucket_mask
    for other_index in range(
        index + 1 if buffer.is_self_join else second.bucket_offsets[bucket],
        second.bucket_offsets[bucket + 1],
    ):
        other = second.entries[other_index]
        overlaps_x = (entry["west"] <= other["east"]) & (other["west"] <= entry["east"])
        overlaps_y = (entry["south"] <= other["north"]) & (other["south"] <= entry["north"])
        # Two boxes may share several cells; process the pair only in the south-west one.
        is_reference_cell = (entry["cell"] == other["cell"]) & (
            entry["edges"] | other["edges"] == FIRST_COLUMN_FLAG + FIRST_ROW_FLAG
        )
        buffer.candidates[candidate_count] = other["mover"]
        candidate_count += overlaps_x & overlaps_y & is_reference_cell
    for candidate in range(candidate_count):
        _find_pair_contacts(time_slice, first, entry["mover"], second, buffer.candidates[candidate], buffer)


@jit_helper
def _find_pair_contacts(
    time_slice: TimeSlice,
    first: SpatialIndex,
    cursor_index: int,
    second: SpatialIndex,
    other_cursor_index: int,
    buffer: ContactBuffer,
) -> None:
    """Record the contacts of one pair that start in this time slice."""
    cursor, other = first.cursors[cursor_index], second.cursors[other_cursor_index]
    a, b, i, j = first.point_cache, second.point_cache, int(cursor["row"]), int(other["row"])
    shift_a, shift_b = cursor["segment"] - i, other["segment"] - j
    while True:
        start = max(a[i, TIME], b[j, TIME])
        if (i + shift_a == cursor["last"]) | (j + shift_b == other["last"]) | (start >= time_slice.end):
            return
        entry_time, exit_time, at_start, at_end = compute_in_range_interval(
            a, i, b, j, time_slice.radio_range
        )
        starts_in_slice = (
            (time_slice.start <= entry_time)
            & (entry_time < time_slice.end)
            & (start < min(a[i + 1, TIME], b[j + 1, TIME]))
        )
        if starts_in_slice & ((not at_start) | (start == max(cursor["appears"], other["appears"]))):
            if at_end:
                exit_time = find_contact_end(
                    first.points,
                    i + shift_a,
                    cursor["last"],
                    second.points,
                    j + shift_b,
                    other["last"],
                    time_slice.radio_range,
                )
            _append_contact(buffer, cursor["vehicle"], other["vehicle"], entry_time, exit_time)
        i, j = advance_segments(a, i, b, j)


@jit_inline
def _append_contact(buffer: ContactBuffer, a: int, b: int, start: float, end: float) -> None:
    if buffer.count < len(buffer.contacts):
        contact = buffer.contacts[buffer.count]
        contact["a"], contact["b"] = (min(a, b), max(a, b)) if buffer.is_self_join else (a, b)
        contact["start"], contact["end"] = start, end
    buffer.count += end > start
