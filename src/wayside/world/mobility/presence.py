"""Random sampling of the vehicles that are present at a given time."""

import numpy as np

from wayside.core.arrays import FloatArray, IdArray, IntArray
from wayside.core.jit.kernels import jit_kernel
from wayside.world.mobility.tracks import Tracks


def sample_present_vehicles(tracks: Tracks, times: FloatArray, rng: np.random.Generator) -> IdArray:
    """Return two distinct present vehicles for each of the ascending `times`, shape (times, 2).

    An entry is -1 if too few vehicles are present.
    """
    event_times = np.concatenate([tracks.end_times, tracks.start_times])
    order = np.argsort(event_times, kind="stable")
    vehicles = np.tile(tracks.vehicle, 2)[order]
    samples = np.full((len(times), 2), -1, np.int32)
    present_vehicles, index_by_vehicle = np.zeros((2, tracks.vehicle_count), np.int32)
    event_counts = np.searchsorted(event_times[order], times, "right")
    _sample_pairs(
        np.where(order < len(tracks.end_times), ~vehicles, vehicles),
        event_counts,
        rng.random(samples.shape),
        present_vehicles,
        index_by_vehicle,
        samples,
    )
    return samples


@jit_kernel
def _sample_pairs(
    events: IdArray,
    event_counts: IntArray,
    uniform: FloatArray,
    present_vehicles: IdArray,
    index_by_vehicle: IdArray,
    samples: IdArray,
) -> None:
    """Fill `samples`. `events` holds `vehicle` for an arrival and `~vehicle` for a departure."""
    present_count = event_index = 0
    for row in range(len(event_counts)):
        while event_index < event_counts[row]:
            vehicle = events[event_index]
            if vehicle >= 0:
                present_vehicles[present_count], index_by_vehicle[vehicle] = vehicle, present_count
                present_count += 1
            else:
                present_count -= 1
                (
                    present_vehicles[index_by_vehicle[~vehicle]],
                    index_by_vehicle[present_vehicles[present_count]],
                ) = present_vehicles[present_count], index_by_vehicle[~vehicle]
            event_index += 1
        first = int(uniform[row, 0] * present_count)
        if present_count > 0:
            samples[row, 0] = present_vehicles[first]
        if present_count > 1:
            samples[row, 1] = present_vehicles[
                (first + 1 + int(uniform[row, 1] * (present_count - 1))) % present_count
            ]
