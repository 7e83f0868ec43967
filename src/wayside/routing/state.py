"""The state of one run, as flat arrays.

A live message occupies a slot, which is reused after it expires (see `slots`). Sets of messages are bitsets
indexed by slot, so the difference between two nodes' buffers takes a few word operations.
"""

from functools import partial
from typing import get_args

import numpy as np

from wayside.core.arrays import Array, FloatArray, IntArray, make_read_only_view
from wayside.core.jit.bitsets import compute_word_count
from wayside.core.jit.hooks import BoundHooks
from wayside.core.jit.kernels import jit_inline
from wayside.core.jit.packed_state import pack_state
from wayside.core.memory import MemoryBudget
from wayside.core.randomness import create_rng
from wayside.routing.inputs import RoutingCounters, RoutingInputs
from wayside.routing.interface import Router, RouterHooks
from wayside.routing.node_state import NODE_STATE_DTYPE
from wayside.routing.orders import QueueOrder
from wayside.routing.slots import GrowingTable, replace_references

QUEUE_ORDERS = get_args(QueueOrder)
RANDOM, FIFO, LIFO, OLDEST, YOUNGEST, SMALLEST, LARGEST, FEWEST_HOPS, MOST_HOPS = range(len(QUEUE_ORDERS))
NO_INDEX = -1

_LINK_DTYPE = np.dtype(
    [("peer", np.int64), ("until", np.float64), ("rate", np.float64), ("moved", np.float64)]
)
_ROUTER_VIEW_NAMES = (
    "is_site buffer_size buffer_used buffer_changes source destination size created expires hops arrived"
)


class RoutingState(RoutingCounters):
    """The mutable engine state: links, buffers, transfers, counters and hook addresses."""

    on_create: int
    on_meet: int
    on_part: int
    should_send: int
    send_priority: int
    on_transfer: int
    keeps_copy: int
    keep_priority: int
    message_index: IntArray
    candidate_slots: IntArray
    source: IntArray
    destination: IntArray
    size: FloatArray
    created: FloatArray
    expires: FloatArray
    arrived: FloatArray
    hops: Array
    held: IntArray
    awaited: IntArray
    acked: IntArray
    """Per-node bitsets: `held` is buffered, `awaited` is undelivered to it, `acked` is known delivered."""
    addressed: IntArray
    held_index: IntArray
    awaited_index: IntArray
    holders: IntArray

    def __init__(self, inputs: RoutingInputs, router: Router) -> None:
        super().__init__(inputs)
        self.now, self.channel = 0.0, pack_state(inputs.channel)
        self.duration, self.ttl = float(inputs.duration), float(inputs.ttl)
        self.setup_time = float(inputs.setup_time)
        self.first_scored_message = inputs.first_scored_message
        self.acknowledge = inputs.acknowledge if router.acknowledge is None else router.acknowledge
        self.send_order = QUEUE_ORDERS.index(router.send_order or inputs.send_order)
        drop = router.drop or inputs.drop
        self.uses_router_drop_policy = drop == "router"
        self.drop_order = FIFO if drop == "router" else QUEUE_ORDERS.index(drop)
        self.rng_state = create_rng(inputs.seed, "turns").integers(1 << 32, size=1)
        budget = MemoryBudget("Shorten `ttl`, send fewer messages, use fewer nodes, or leave this router out")
        self._initialize_nodes(inputs)
        self._initialize_messages(inputs, budget)
        self._bind_router(router, inputs, budget)

    def _initialize_nodes(self, inputs: RoutingInputs) -> None:
        topology, node_count = inputs.topology, len(inputs.topology)
        self.is_site, self.can_relay, self.buffer_size = (
            topology.is_site,
            topology.can_relay,
            topology.buffer_size,
        )
        self.node_address, self.wired_group = topology.node_address, topology.wired_group
        link_schedule = topology.link_schedule
        self.link_events, self.contact_rates, self.next_link_event = (
            link_schedule.link_events,
            link_schedule.rates,
            0,
        )
        self.links = np.zeros(link_schedule.first_link[-1], _LINK_DTYPE)
        self.first_link, self.end_link = link_schedule.first_link, link_schedule.first_link[:-1].copy()
        self.buffer_used = np.zeros(node_count)
        self.buffer_changes, self.copy_counts = np.zeros((2, node_count), np.int64)
        self.transfer_peer = np.full(node_count, NO_INDEX)
        """The peer of each node's single active transfer, or `NO_INDEX`."""
        self.sending_slot = np.full(node_count, NO_INDEX)
        self.transfer_start, self.transfer_bytes = np.zeros((2, node_count))
        self.finish_times, self.finish_senders, self.finish_heap_size = (
            np.zeros(node_count),
            np.zeros(node_count, np.int64),
            0,
        )
        """A heap of the transfers that will complete."""
        self.is_pending = np.zeros(node_count, np.bool_)
        self.pending_nodes, self.pending_count = np.zeros(node_count, np.int64), 0
        """The nodes whose links the scheduler must evaluate after the current event."""

    def _initialize_messages(self, inputs: RoutingInputs, budget: MemoryBudget) -> None:
        workload, node_count, self.message_slots = (
            inputs.traffic,
            len(inputs.topology),
            inputs.slot_schedule.slot,
        )
        self.workload_created, self.workload_source, self.workload_destination = (
            workload.created,
            workload.source,
            workload.destination,
        )
        self.workload_size = workload.size
        self.next_message = self.next_expiry = 0
        self._tables = {
            name: GrowingTable(
                partial(_allocate_table, budget, name, node_count), inputs.slot_schedule.initial_capacity
            )
            for name in _describe_tables(node_count, 0)
        }
        vars(self).update({name: table.array for name, table in self._tables.items()})
        self.best_slot = self.best_peer = NO_INDEX
        self.best_priority = self.best_rank = 0.0

    def _bind_router(self, router: Router, inputs: RoutingInputs, budget: MemoryBudget) -> None:
        for name in _ROUTER_VIEW_NAMES.split():
            setattr(router, name, make_read_only_view(getattr(self, name)))
        rng = create_rng(inputs.seed, "algorithm")
        router._bind_to_run(inputs.warmup, rng, budget)
        router.nodes, router._held, router._growing_tables = (
            len(inputs.topology),
            make_read_only_view(self.held),
            [],
        )
        router._rng_state, router._control_bytes = rng.integers(1 << 32, size=1), self.control_bytes
        self.situation = np.zeros(len(inputs.topology), NODE_STATE_DTYPE)
        situations = router._request_situations(inputs, make_read_only_view(self.situation))
        self.situations = np.zeros((0, 2), NODE_STATE_DTYPE) if situations is None else situations
        router.setup()
        self.locate_recycled_rows(router)

    def locate_recycled_rows(self, router: Router) -> None:
        """Record where the router's per-message tables are, so that reused slots can be cleared."""
        rows = [
            (table.array.ctypes.data, table.array.strides[axis])
            for table, axis in router._growing_tables
            if axis is not None
        ]
        self.recycled_rows = np.array(rows, np.int64).reshape(-1, 2)
        """The address and slot stride (bytes) of each per-message table, shape (tables, 2)."""

    def grow_tables(self, router: Router, capacity: int) -> None:
        """Grow the engine's and the router's per-message tables to `capacity` slots."""
        tables = [*self._tables.values(), *(table for table, _ in router._growing_tables)]
        previous = [table.grow_to(capacity) for table in tables]
        router._memory_budget.used_bytes -= sum(array.nbytes for array in previous)
        vars(self).update({name: table.array for name, table in self._tables.items()})
        replacements = {id(array): table.array for array, table in zip(previous, tables, strict=True)}
        views = [getattr(router, name) for name in _ROUTER_VIEW_NAMES.split()] + [router._held]
        replacements |= {
            id(view): make_read_only_view(replacements[id(view.base)])
            for view in views
            if id(view.base) in replacements
        }
        replace_references(router, replacements)
        self.locate_recycled_rows(router)

    def bind_hooks(self, router: Router, use_interpreter: bool) -> BoundHooks:
        """Bind the router's hooks, compiled unless `use_interpreter`, and store their addresses."""
        hooks = BoundHooks(router, RouterHooks, {"now": 0.0}, use_interpreter)
        vars(self).update(hooks.addresses)
        self.router_address = hooks.state.address
        self.clock = router._clock = hooks.state.get_scalar_view("now")
        return hooks


def _describe_tables(node_count: int, slots: int) -> dict[str, tuple[tuple[int, ...], type]]:
    """Return the shape and type of each per-slot table. All are signed, so hook arithmetic cannot wrap."""
    words = slots // 64
    return {
        **dict.fromkeys(("message_index", "candidate_slots", "source", "destination"), ((slots,), np.int64)),
        **dict.fromkeys(("size", "created", "expires"), ((slots,), np.float64)),
        "arrived": ((node_count, slots), np.float64),
        "hops": ((node_count, slots), np.int32),
        **dict.fromkeys(("held", "awaited", "acked", "addressed"), ((node_count, words), np.int64)),
        **dict.fromkeys(("held_index", "awaited_index"), ((node_count, compute_word_count(words)), np.int64)),
        "holders": ((slots, compute_word_count(node_count)), np.int64),
    }


def _allocate_table(budget: MemoryBudget, name: str, node_count: int, slots: int) -> Array:
    return budget.allocate_zeros(*_describe_tables(node_count, slots)[name])


@jit_inline
def increment_counter(state: RoutingState, counter: int, node: int, slot: int) -> None:
    """Increment `counter` of `node`, unless the message in `slot` was created during the warm-up."""
    state.node_counters[node, counter] += state.message_index[slot] >= state.first_scored_message


@jit_inline
def mark_pending(state: RoutingState, node: int) -> None:
    """Add `node` to `pending_nodes`, unless present, so that the scheduler evaluates its links."""
    if not state.is_pending[node]:
        state.is_pending[node] = True
        state.pending_nodes[state.pending_count] = node
        state.pending_count += 1
