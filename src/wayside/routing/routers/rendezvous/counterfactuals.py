"""Counterfactual arrival times of copies, computed in a backward pass over the warm-up's contacts.

Each later relay opportunity is used at random. If all were used, as by Epidemic, nearly every copy would be
redundant with a later one.
"""

import math

import numpy as np

from wayside.core.arrays import Array, BoolArray, FloatArray, IdArray
from wayside.core.jit.kernels import jit_inline, jit_kernel
from wayside.world.contacts.intervals import LINK_DOWN

QUERY_DTYPE = np.dtype(
    [("time", np.float64), *((name, np.int32) for name in ("peer", "goal", "message", "carriers"))]
)
"""Requests the arrival times at `goal` from `peer`, and from the first `carriers` carriers of `message`."""


@jit_kernel
def compute_counterfactual_arrivals(
    link_events: Array,
    relay_mask: BoolArray,
    node_address: IdArray,
    can_relay: BoolArray,
    queries: Array,
    carrier_lists: IdArray,
) -> tuple[FloatArray, FloatArray]:
    """Return the arrival times (s) from each query's peer and from its carriers; inf if never.

    `queries` must be sorted by time. `relay_mask`, shape (contacts, 2), selects the directions that relay.
    """
    node_count = len(node_address)
    # The earliest arrival by (node, destination), through contacts that have not yet started.
    future_arrivals = np.full((node_count, node_count), math.inf)
    links, degree = np.zeros((node_count, node_count), np.int32), np.zeros(node_count, np.int64)
    peer_arrivals, carrier_arrivals = np.full(len(queries), math.inf), np.full(len(queries), math.inf)
    query_index = len(queries) - 1
    for index in range(len(link_events) - 1, -1, -1):
        event = link_events[index]
        while query_index >= 0 and queries[query_index]["time"] >= event["time"]:
            query = queries[query_index]
            peer_arrivals[query_index] = _get_arrival_on_receipt(
                future_arrivals, links[query["peer"], : degree[query["peer"]]], node_address, query
            )
            for carrier in carrier_lists[query["message"], : query["carriers"]]:
                carrier_arrivals[query_index] = min(
                    carrier_arrivals[query_index], future_arrivals[carrier, query["goal"]]
                )
            query_index -= 1
        for side, (node, peer) in enumerate(((event["a"], event["b"]), (event["b"], event["a"]))):
            if event["until"] == LINK_DOWN:
                links[node, min(degree[node], node_count - 1)] = peer
                degree[node] += 1
                continue
            _remove_neighbour(links[node, : degree[node]], peer)
            degree[node] -= 1
            future_arrivals[node, node_address[peer]] = event["time"]
            if relay_mask[event["contact"], side] and can_relay[peer]:
                for destination in range(node_count):
                    future_arrivals[node, destination] = min(
                        future_arrivals[node, destination], future_arrivals[peer, destination]
                    )
                for neighbour in links[peer, : degree[peer]]:
                    future_arrivals[node, node_address[neighbour]] = event["time"]
    return peer_arrivals, carrier_arrivals


@jit_inline
def _get_arrival_on_receipt(
    future_arrivals: FloatArray, neighbours: IdArray, node_address: IdArray, query: Array
) -> float:
    for neighbour in neighbours:
        if node_address[neighbour] == query["goal"]:
            return float(query["time"])
    return float(future_arrivals[query["peer"], query["goal"]])


@jit_inline
def _remove_neighbour(neighbours: IdArray, peer: int) -> None:
    for index in range(len(neighbours)):
        if neighbours[index] == peer:
            neighbours[index] = neighbours[-1]
            return
