"""Routing problems written out by hand. A link carries 1 B/s, so a size is also a transfer time."""

import numpy as np

from wayside.routing.inputs import RoutingInputs
from wayside.routing.routers.registry import ROUTERS
from wayside.routing.study import RoutingTrial
from wayside.routing.topology import LinkSchedule, Topology
from wayside.routing.workload import MessageWorkload
from wayside.world.contacts.intervals import Contacts
from wayside.world.mobility.tracks import Tracks
from wayside.world.radio.channel import Channel
from wayside.world.radio.settings import RadioSettings

CHANNEL = Channel(
    RadioSettings(rate="1 B/s"), Tracks.from_static_positions(np.zeros((1, 2)), 1), np.zeros((0, 2)), 0
)
_COLUMN_DTYPES = (np.int32, np.int32, float, float)


def _split_columns(rows):
    table = np.reshape(rows, (-1, 4))
    return [table[:, index].astype(dtype) for index, dtype in enumerate(_COLUMN_DTYPES)]


def create_routing_inputs(contacts, messages, buffer=np.inf, nodes=None, duration=1e6, **rules):
    """Contacts are (a, b, start, end), and messages (source, destination, created, size)."""
    nodes = nodes or 1 + int(max(max(row[:2]) for row in [*contacts, *messages]))
    node_addresses = np.arange(nodes, dtype=np.int32)
    topology = Topology(
        names=[str(node) for node in range(nodes)],
        is_site=np.zeros(nodes, bool),
        can_relay=np.ones(nodes, bool),
        buffer_size=np.full(nodes, buffer, float),
        node_address=node_addresses,
        wired_group=node_addresses,
        link_schedule=LinkSchedule.from_contacts(
            Contacts(*_split_columns(contacts)), np.ones(len(contacts)), nodes
        ),
    )
    source, destination, created, size = _split_columns(messages)
    return RoutingInputs(
        topology, MessageWorkload(created, source, destination, size), CHANNEL, duration, **rules
    )


def run_router(router, contacts, messages, **rules):
    algorithm = ROUTERS.find_class(router)() if isinstance(router, str) else router
    return RoutingTrial(create_routing_inputs(contacts, messages, **rules)).run_algorithm(algorithm)


def get_delivery_times(outcome):
    return outcome.tables["messages"]["delivered_s"].to_list()


def get_node_column(outcome, column):
    return outcome.tables["nodes"][column].to_list()
