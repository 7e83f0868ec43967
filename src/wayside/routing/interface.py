"""The interface between a router and the engine."""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from wayside.core.arrays import Array, BoolArray, FloatArray, IntArray
from wayside.core.jit.bitsets import compute_word_count, has_bit, list_bit_indices
from wayside.core.jit.intrinsics import draw_next_uniform
from wayside.core.registry import Algorithm
from wayside.routing.inputs import RoutingCounters, RoutingInputs
from wayside.routing.orders import DropPolicy, QueueOrder
from wayside.routing.slots import GrowingTable
from wayside.study import Outcome

ENTRY_BYTES = 8
"""The size of one (node, value) entry in a table that nodes exchange."""


class RouterHooks:
    """The hooks that the engine calls on a router. The defaults implement Epidemic routing.

    Nodes are indexed from 0. A message is identified by a slot index that is reused after it expires.
    """

    def on_create(self, node: int, message: int) -> None:
        """Called when `node` has created `message`."""

    def on_meet(self, node: int, peer: int) -> None:
        """Called once per pair when a contact begins."""

    def on_part(self, node: int, peer: int, moved: int) -> None:
        """Called once per pair when a contact ends; `moved` is the bytes transferred in both directions."""

    def should_send(self, node: int, peer: int, message: int) -> bool:
        """Return whether `node` sends a copy to relay `peer`. The destination always receives it."""
        return True

    def send_priority(self, node: int, peer: int, message: int) -> float:
        """Return the priority of sending `message` to `peer`. The highest is sent first."""
        return 0.0

    def on_transfer(self, node: int, peer: int, message: int) -> None:
        """Called when `peer`, a relay or the destination, has received all of `message` from `node`."""

    def keeps_copy(self, node: int, peer: int, message: int) -> bool:
        """Return whether the sender `node` keeps its copy. Called after `on_transfer`."""
        return True

    def keep_priority(self, node: int, message: int) -> float:
        """Return the priority of keeping `message`. A full buffer evicts the lowest first."""
        return 0.0


class Router(RouterHooks, Algorithm):
    """The base class of routing algorithms. One instance holds the state of all nodes.

    The engine updates the arrays below as events occur, so they never reveal the future. Sizes are in bytes
    and times in s. Arrays indexed by message, including those from `per_message` and `per_copy`, are replaced
    by longer ones as the number of live messages grows.
    """

    send_order: QueueOrder | None = None
    drop: DropPolicy | None = None
    acknowledge: bool | None = None

    nodes: int
    is_site: BoolArray
    buffer_size: FloatArray
    buffer_used: FloatArray
    buffer_changes: IntArray
    """The number of insertions and removals in each node's buffer, for invalidating cached results."""
    source: IntArray
    destination: IntArray
    size: FloatArray
    created: FloatArray
    expires: FloatArray
    hops: Array
    arrived: FloatArray
    """`hops` and `arrived` are indexed by node and message, and are valid while the node has a copy."""

    _held: IntArray
    _rng_state: IntArray
    _control_bytes: FloatArray
    _growing_tables: list[tuple[GrowingTable, int | None]]
    """Each per-message table, with the axis along which a reused slot is cleared (None: not cleared)."""

    def _get_solver(self) -> Callable[[RoutingInputs], RoutingCounters] | None:
        """For a bound, return the function that computes its result in place of the simulation."""
        return None

    def _validate_inputs(self, inputs: RoutingInputs) -> None:
        """Raise an `InputError` if the router cannot run on `inputs`."""

    def _request_situations(self, inputs: RoutingInputs, situation: Array) -> Array | None:
        """Return the node states, shape (contacts, 2), for the engine to copy into `situation`, or None."""
        return None

    def _end_warmup(
        self, inputs: RoutingInputs, simulate: "Callable[[RoutingInputs, Router], object]"
    ) -> None:
        """Called once, uncompiled, when the warm-up ends."""

    def _get_own_outcome(self) -> Outcome:
        """Return what the router adds to the run's outcome."""
        return Outcome(type(self).metrics(self))

    def holds(self, node: int, message: int) -> bool:
        """Return whether `node` has a copy of `message`."""
        return has_bit(self._held, node, message)

    def messages_at(self, node: int) -> IntArray:
        """Return the indices of the messages in the buffer of `node`."""
        return list_bit_indices(self._held, node)

    def random(self) -> float:
        """Return a uniform sample from [0, 1), from the router's own random stream."""
        return draw_next_uniform(self._rng_state)

    def spend(self, size: float) -> None:
        """Add `size` bytes to `control_bytes`. The engine counts acknowledgements itself."""
        self._control_bytes[0] += size

    def per_node(self, dtype: DTypeLike = float, fill: float = 0) -> Array:
        """Allocate a table of shape (nodes,), filled with `fill`."""
        return self.table((self.nodes,), dtype, fill)

    def per_pair(self, dtype: DTypeLike = float, fill: float = 0) -> Array:
        """Allocate a table of shape (nodes, nodes), filled with `fill`."""
        return self.table((self.nodes, self.nodes), dtype, fill)

    def per_message(self, dtype: DTypeLike = float) -> Array:
        """Allocate a table of shape (slots,), in which each new message starts at zero."""
        return self._add_growing_table(lambda slots: self.table((slots,), dtype), 0)

    def per_copy(self, dtype: DTypeLike = float, shape: tuple[int, ...] = ()) -> Array:
        """Allocate a table of shape (nodes, slots, *shape), in which each new message starts at zero."""
        return self._add_growing_table(
            lambda slots: np.swapaxes(self.table((slots, self.nodes, *shape), dtype), 0, 1), 1
        )

    def create_message_bitsets(self) -> IntArray:
        """Allocate a message bitset per node, shape (nodes, words). A reused slot's bit is not cleared."""
        return self._add_growing_table(
            lambda slots: self.table((self.nodes, compute_word_count(slots)), np.int64), None
        )

    def _add_growing_table(self, allocate: Callable[[int], Array], cleared_axis: int | None) -> Array:
        self._growing_tables.append((table := GrowingTable(allocate, len(self.size)), cleared_axis))
        return table.array
