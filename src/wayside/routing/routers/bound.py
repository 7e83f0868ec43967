"""A bound on routing: each message's earliest arrival, by a search over all future contacts."""

import math
from collections.abc import Callable

import numpy as np

from wayside.core.arrays import FloatArray, IntArray, compute_offsets
from wayside.core.jit.heap import pop_heap, push_heap
from wayside.core.jit.kernels import jit_helper, jit_inline, jit_kernel
from wayside.core.jit.packed_state import pack_state
from wayside.routing.inputs import RECEIVED, RELAYED, STARTED, RoutingCounters, RoutingInputs
from wayside.routing.interface import Router
from wayside.world.radio.channel import compute_transfer_end

_MESSAGES_PER_CALL = 256  # Python checks for Ctrl-C only between calls.


class EarliestArrivalSearch(RoutingCounters):
    """The state of the earliest-arrival search.

    Node n's contacts are `incident_contacts[first_incident[n]:first_incident[n + 1]]`, sorted by start time.
    """

    def __init__(self, inputs: RoutingInputs) -> None:
        super().__init__(inputs)
        topology, workload, contacts = (
            inputs.topology,
            inputs.traffic,
            inputs.topology.link_schedule.contacts,
        )
        self.contact_a, self.contact_b, self.contact_start, self.contact_end = (
            contacts.a,
            contacts.b,
            contacts.start,
            contacts.end,
        )
        self.contact_rates, self.channel = topology.link_schedule.rates, pack_state(inputs.channel)
        self.can_relay, self.node_address, self.buffer_size = (
            topology.can_relay,
            topology.node_address,
            topology.buffer_size,
        )
        self.created, self.source, self.destination = workload.created, workload.source, workload.destination
        self.size, self.first_scored_message = workload.size, inputs.first_scored_message
        self.deadline = np.minimum(workload.created + inputs.ttl, inputs.duration)
        self.setup_time = float(inputs.setup_time)
        self.first_later_contact = np.searchsorted(contacts.start, workload.created, "right")
        endpoints = np.column_stack([contacts.a, contacts.b]).reshape(-1)
        self.incident_contacts = np.argsort(endpoints, kind="stable") // 2
        self.first_incident = compute_offsets(np.bincount(endpoints, minlength=len(topology)))
        self.previous_later_ending = np.empty(len(endpoints), np.int64)
        _link_later_ending_contacts(
            self.first_incident, contacts.end[self.incident_contacts], self.previous_later_ending
        )
        self.arrival_time, self.departure_time = np.zeros((2, len(topology)))
        self.parent = np.zeros(len(topology), np.int64)
        self.heap_times, self.heap_nodes = (
            np.empty(len(endpoints) + 1),
            np.empty(len(endpoints) + 1, np.int64),
        )
        self.heap_size = 0


def compute_earliest_arrivals(inputs: RoutingInputs) -> RoutingCounters:
    """Return the counters for sending each scored message along its earliest-arrival path."""
    search, message_count = EarliestArrivalSearch(inputs), len(inputs.traffic)
    state = pack_state(search)
    for first in range(inputs.first_scored_message, message_count, _MESSAGES_PER_CALL):
        _search_messages(state, first, min(first + _MESSAGES_PER_CALL, message_count))
    return search


class Bound(Router):
    """The earliest possible arrival of each message, given all future contacts and no contention."""

    sees_future = True

    def _get_solver(self) -> Callable[[RoutingInputs], RoutingCounters]:
        return compute_earliest_arrivals

    def get_bounded_capabilities(self) -> frozenset[str]:
        """Return the empty set: the bound holds only for routers without optional capabilities."""
        return frozenset()


@jit_kernel
def _link_later_ending_contacts(first: IntArray, end: FloatArray, previous_later_ending: IntArray) -> None:
    """For each contact of a node, store the last earlier one that ends later, to skip ended contacts."""
    for node in range(len(first) - 1):
        for index in range(first[node], first[node + 1]):
            earlier = index - 1
            while earlier >= first[node] and end[earlier] <= end[index]:
                earlier = previous_later_ending[earlier]
            previous_later_ending[index] = earlier


@jit_kernel
def _search_messages(search: EarliestArrivalSearch, first: int, end: int) -> None:
    for message in range(first, end):
        source = int(search.source[message])
        if search.size[message] > search.buffer_size[source]:
            continue
        for node in range(len(search.arrival_time)):
            search.arrival_time[node] = math.inf
        search.arrival_time[source] = search.heap_times[0] = search.created[message]
        search.heap_nodes[0], search.heap_size = source, 1
        receiver = _search_earliest_arrival(search, message)
        if receiver >= 0:
            _record_path(search, message, receiver)


@jit_inline
def _search_earliest_arrival(search: EarliestArrivalSearch, message: int) -> int:
    """Process arrivals and contact starts in time order. Return the destination node reached, or -1."""
    contact = search.first_later_contact[message]
    while True:
        contact_start = search.contact_start[contact] if contact < len(search.contact_start) else math.inf
        if search.heap_size and search.heap_times[0] < contact_start:
            time, node = (
                search.heap_times[0],
                pop_heap(search.heap_times, search.heap_nodes, search.heap_size),
            )
            search.heap_size -= 1
            if search.node_address[node] == search.destination[message]:
                return node
            if time == search.arrival_time[node]:
                _relax_open_contacts(search, message, node, contact)
        elif contact_start > search.deadline[message]:
            return -1
        else:
            a, b = int(search.contact_a[contact]), int(search.contact_b[contact])
            if (search.arrival_time[a] < contact_start) != (search.arrival_time[b] < contact_start):
                _relax_contact(
                    search,
                    message,
                    contact,
                    a if search.arrival_time[a] < contact_start else b,
                    contact_start,
                )
            contact += 1


@jit_inline
def _relax_open_contacts(search: EarliestArrivalSearch, message: int, node: int, next_contact: int) -> None:
    first, time = search.first_incident[node], search.arrival_time[node]
    low, high = first, search.first_incident[node + 1]
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if search.incident_contacts[middle] < next_contact else (low, middle)
    index = low - 1
    while index >= first:
        if search.contact_end[search.incident_contacts[index]] > time:
            _relax_contact(search, message, search.incident_contacts[index], node, time)
            index -= 1
        else:
            index = search.previous_later_ending[index]


@jit_helper
def _relax_contact(search: EarliestArrivalSearch, message: int, contact: int, node: int, time: float) -> None:
    peer, size = search.contact_a[contact] + search.contact_b[contact] - node, search.size[message]
    deadline = min(min(search.contact_end[contact], search.deadline[message]), search.arrival_time[peer])
    can_carry = search.can_relay[peer] and size <= search.buffer_size[peer]
    if deadline < time or not (can_carry or search.node_address[peer] == search.destination[message]):
        return
    finish, _ = compute_transfer_end(
        search.channel, search.contact_rates[contact], node, peer, time + search.setup_time, size, deadline
    )
    if finish < search.arrival_time[peer]:
        search.arrival_time[peer], search.departure_time[peer], search.parent[peer] = finish, time, node
        push_heap(search.heap_times, search.heap_nodes, search.heap_size, finish, peer)
        search.heap_size += 1


@jit_inline
def _record_path(search: EarliestArrivalSearch, message: int, node: int) -> None:
    search.delivered_at[message] = search.arrival_time[node]
    while node != search.source[message]:
        sender = search.parent[node]
        search.node_counters[sender, STARTED] += 1
        search.node_counters[sender, RELAYED] += 1
        search.node_counters[node, RECEIVED] += 1
        search.airtime[sender] += search.arrival_time[node] - search.departure_time[node]
        search.airtime[node] += search.arrival_time[node] - search.departure_time[node]
        search.delivered_hops[message] += 1
        search.relay_counts[message] += 1
        node = sender
