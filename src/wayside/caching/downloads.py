"""Downloads from a site: their airtime, and the bytes transferred before the vehicle leaves coverage."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from wayside.caching.workload import Demand
from wayside.core.arrays import FloatArray, IdArray, IntArray
from wayside.core.jit.heap import pop_heap, push_heap
from wayside.core.jit.kernels import jit_kernel
from wayside.core.jit.packed_state import pack_state
from wayside.world.radio.channel import Channel, compute_transfer_end
from wayside.world.world import World


@dataclass(frozen=True)
class Downloads:
    """The download of each request, assuming that its site serves it.

    All arrays have shape (requests,). `size` is in bytes; `airtime` and `coverage_exit_time` are in seconds.
    """

    size: FloatArray
    airtime: FloatArray
    transferred_bytes: FloatArray
    coverage_exit_time: FloatArray

    @classmethod
    def from_demand(cls, demand: Demand, world: World, seed: int) -> "Downloads":
        """Simulate each request's download in isolation, with the site's full bandwidth."""
        requests, size = demand.requests, demand.item_size[demand.requests.item]
        exit_time = (
            _find_coverage_exit_times(demand, world) if world.has_positions else np.full(len(size), np.inf)
        )
        airtime, transferred_bytes = np.zeros((2, len(size)))
        endpoints = requests.site, requests.vehicle
        _simulate_transfers(
            pack_state(world.create_channel(seed)),
            *endpoints,
            requests.time,
            size,
            exit_time,
            airtime,
            transferred_bytes,
        )
        if not world.radio.rate:  # In a deep fade the vehicle would fall back to the macro cell.
            airtime = np.minimum(airtime, transferred_bytes / world.radio.macro_cell_rate)
        return cls(size, airtime, transferred_bytes, exit_time)

    def apply_bandwidth_sharing(self, time: FloatArray, site: IdArray, served: IntArray) -> "Downloads":
        """Return a copy in which concurrent downloads in `served` share their site's bandwidth."""
        airtime, transferred_bytes = self.airtime.copy(), self.transferred_bytes.copy()
        rows = served[np.argsort(site[served], kind="stable")]
        for site_rows in np.split(rows, np.flatnonzero(np.diff(site[rows])) + 1):
            _share_site_bandwidth(site_rows, time, self.coverage_exit_time, airtime, transferred_bytes)
        return Downloads(self.size, airtime, transferred_bytes, self.coverage_exit_time)


def _find_coverage_exit_times(demand: Demand, world: World) -> FloatArray:
    """Return when each request's site contact ends (s); infinity if it lasts to the end of the run."""
    requests = demand.requests
    request_rows = pl.DataFrame({"a": requests.vehicle, "b": requests.site, "time": requests.time})
    contacts = pl.DataFrame(vars(world.site_contacts))
    matched_contacts = request_rows.join_asof(
        contacts, left_on="time", right_on="start", by=["a", "b"], check_sortedness=False
    )
    contact_end = matched_contacts["end"].fill_null(0).to_numpy()
    return np.where(contact_end >= world.duration, np.inf, np.maximum(contact_end, requests.time))


@jit_kernel
def _simulate_transfers(
    channel: Channel,
    site: IdArray,
    vehicle: IdArray,
    time: FloatArray,
    size: FloatArray,
    exit_time: FloatArray,
    airtime: FloatArray,
    transferred_bytes: FloatArray,
) -> None:
    """Fill `airtime` and `transferred_bytes` for each request made in coverage."""
    for row in range(len(time)):
        if site[row] >= 0:
            endpoints, deadline = (
                (channel.vehicle_count + site[row], int(vehicle[row])),
                min(exit_time[row], time[row] + 3600),
            )
            finish_time, transferred_bytes[row] = compute_transfer_end(
                channel, channel.fixed_rate, endpoints[0], endpoints[1], time[row], size[row], deadline
            )
            airtime[row] = min(finish_time, deadline) - time[row]


@jit_kernel
def _share_site_bandwidth(
    rows: IntArray,
    time: FloatArray,
    exit_time: FloatArray,
    airtime: FloatArray,
    transferred_bytes: FloatArray,
) -> None:
    """Apply processor sharing to one site's `rows`, updating `airtime` and `transferred_bytes` in place.

    `virtual_time` is the airtime that a download active since the start would have received.
    """
    finish_keys, exit_keys, virtual_start = np.zeros((3, len(rows) + 1))
    finish_heap, exit_heap = np.zeros((2, len(rows) + 1), np.int64)
    is_finished = np.zeros(len(rows), np.bool_)
    now, virtual_time, next_arrival, active_count, finish_count, exit_count = 0.0, 0.0, 0, 0, 0, 0
    while next_arrival < len(rows) or active_count:
        arrival_time = time[rows[next_arrival]] if next_arrival < len(rows) else math.inf
        finish_time = (
            now + max(0.0, finish_keys[0] - virtual_time) * active_count if active_count else math.inf
        )
        event_time = min(arrival_time, min(finish_time, exit_keys[0] if active_count else math.inf))
        virtual_time, now = (
            virtual_time + ((event_time - now) / active_count if active_count else 0.0),
            event_time,
        )
        if event_time == finish_time:
            index, finish_count = pop_heap(finish_keys, finish_heap, finish_count), finish_count - 1
        elif event_time < arrival_time:
            index, exit_count = pop_heap(exit_keys, exit_heap, exit_count), exit_count - 1
        else:
            push_heap(
                finish_keys,
                finish_heap,
                finish_count,
                virtual_time + airtime[rows[next_arrival]],
                next_arrival,
            )
            push_heap(exit_keys, exit_heap, exit_count, exit_time[rows[next_arrival]], next_arrival)
            virtual_start[next_arrival] = virtual_time
            next_arrival, active_count, finish_count, exit_count = (
                next_arrival + 1,
                active_count + 1,
                finish_count + 1,
                exit_count + 1,
            )
            continue
        if not is_finished[index]:
            row, is_finished[index], active_count = rows[index], True, active_count - 1
            transferred_bytes[row] *= (
                1.0 if event_time == finish_time else (virtual_time - virtual_start[index]) / airtime[row]
            )
            airtime[row] = now - time[row]
        if not active_count:
            finish_count = exit_count = 0
