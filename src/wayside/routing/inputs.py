"""The inputs that all routers of one seed share, and the counters that a run produces."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from wayside.core.arrays import Array, FloatArray, IntArray
from wayside.routing.node_state import NODE_STATE_DTYPE, compute_node_states
from wayside.routing.orders import DropPolicy, QueueOrder
from wayside.routing.slots import SlotSchedule
from wayside.routing.topology import Topology
from wayside.routing.workload import MessageWorkload
from wayside.world.mobility.movement import Movement
from wayside.world.radio.channel import Channel

STARTED, RELAYED, ABORTED, OUTLIVED, RECEIVED, EVICTED, EXPIRED, REMOVED, HELD = range(9)
COUNTER_NAMES = (
    "started",
    "relayed",
    "aborted",
    "outlived",
    "received",
    "evicted",
    "expired",
    "removed",
    "held",
)


@dataclass(frozen=True)
class RoutingInputs:
    """The topology, workload, channel and engine settings of one routing trial. Times are in s."""

    topology: Topology
    traffic: MessageWorkload
    channel: Channel
    duration: float
    warmup: float = 0.0
    ttl: float = np.inf
    setup_time: float = 0.0
    send_order: QueueOrder = "random"
    drop: DropPolicy = "router"
    acknowledge: bool = False
    seed: int = 0
    movement: Movement | None = None
    site_positions: FloatArray = field(default_factory=lambda: np.zeros((0, 2)))
    initial_slots: int | None = None
    """The initial capacity of per-message tables. None fits the whole run, which suits a warm-up replay."""

    @cached_property
    def situations(self) -> Array:
        """The node states at each contact's start, shape (contacts, 2); zeros if `movement` is None."""
        contacts = self.topology.link_schedule.contacts
        if self.movement is None:
            return np.zeros((len(contacts), 2), NODE_STATE_DTYPE)
        return compute_node_states(contacts, self.movement, self.site_positions)

    @property
    def first_scored_message(self) -> int:
        """The index of the first message after the warm-up. Earlier ones only load the network."""
        return int(np.searchsorted(self.traffic.created, self.warmup))

    @cached_property
    def slot_schedule(self) -> SlotSchedule:
        """The slot of each message, and the table capacity at its creation."""
        return SlotSchedule.from_creation_times(self.traffic.created, self.ttl, self.initial_slots)


class RoutingCounters:
    """The per-message and per-node counters of one run. Times are in s.

    `node_counters` has one column per entry of `COUNTER_NAMES`. `delivered_at` is NaN for an undelivered
    message.
    """

    def __init__(self, inputs: RoutingInputs) -> None:
        message_count, node_count = len(inputs.traffic), len(inputs.topology)
        self.delivered_at: FloatArray = np.full(message_count, np.nan)
        self.delivered_hops: IntArray = np.zeros(message_count, np.int64)
        self.relay_counts: IntArray = np.zeros(message_count, np.int64)
        self.node_counters: IntArray = np.zeros((node_count, len(COUNTER_NAMES)), np.int64)
        self.peak_buffer_bytes: FloatArray = np.zeros(node_count)
        self.airtime: FloatArray = np.zeros(node_count)
        self.total_buffer_time: FloatArray = np.zeros(1)
        self.control_bytes: FloatArray = np.zeros(1)
