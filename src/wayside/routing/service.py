"""The event loop: transfer completions, link events, and message creation and expiry."""

import math

import numpy as np

from wayside.core.errors import InputError
from wayside.core.jit.bitsets import clear_bit, clear_indexed_bit, set_bit, set_indexed_bit
from wayside.core.jit.hook_calls import call_void_hook
from wayside.core.jit.hooks import BoundHooks
from wayside.core.jit.intrinsics import clear_bytes, draw_next_uniform, find_lowest_bit
from wayside.core.jit.kernels import jit_inline, jit_kernel
from wayside.core.jit.packed_state import pack_state
from wayside.routing.buffers import (
    discard_copy,
    evict_until_fits,
    reserve_buffer_space,
    share_acknowledgements,
    store_copy,
)
from wayside.routing.inputs import ABORTED, EVICTED, EXPIRED, OUTLIVED, RoutingInputs
from wayside.routing.interface import Router
from wayside.routing.scheduler import schedule_transfers
from wayside.routing.state import NO_INDEX, RoutingState, increment_counter, mark_pending
from wayside.routing.transfers import abort_transfer, find_link, finish_transfer
from wayside.world.contacts.intervals import LINK_DOWN

_EVENTS_PER_CALL = 1 << 16  # Python checks for Ctrl-C only between calls.
_DONE, _PAUSED, _OUT_OF_SLOTS = range(3)
_GROWTH_HINT = (
    "Message numbers have grown past their range at `setup`. Make tables by message with `per_message()` or "
    "`per_copy()`, which grow with them, and keep each whole in an attribute."
)


def simulate_routing(
    inputs: RoutingInputs, router: Router, use_interpreter: bool
) -> tuple[RoutingState, BoundHooks]:
    """Simulate `router` on `inputs`, and return the final state and the bound hooks.

    With `use_interpreter`, the hooks run as Python instead of being compiled.
    """
    state = RoutingState(inputs, router)
    hooks = state.bind_hooks(router, use_interpreter)
    packed_state, capacities = pack_state(state), iter(inputs.slot_schedule.find_growth_capacities())

    def repack_arrays() -> None:
        packed_state.update_values(
            {name: value for name, value in vars(state).items() if type(value) is np.ndarray}
        )

    def advance_to(time: float) -> None:
        while (status := process_events(packed_state, _EVENTS_PER_CALL, time)) != _DONE:
            if status == _OUT_OF_SLOTS:
                with hooks.sync_attributes():
                    state.grow_tables(router, next(capacities))
                repack_arrays()

    try:
        with hooks.reraise_hook_errors():
            advance_to(math.nextafter(inputs.warmup, -math.inf))
            state.control_bytes[0] = 0
            with hooks.sync_attributes():
                router._end_warmup(
                    inputs,
                    lambda warmup_inputs, other_router: simulate_routing(warmup_inputs, other_router, False),
                )
            state.locate_recycled_rows(router)  # Training may have allocated more tables.
            repack_arrays()
            advance_to(inputs.duration)
    except IndexError as error:
        if len(state.size) > inputs.slot_schedule.initial_capacity:
            error.add_note(_GROWTH_HINT)
        raise
    if inputs.slot_schedule.has_reused_slots:
        _reject_copied_tables(router)
    with hooks.sync_attributes():
        return state, hooks


def _reject_copied_tables(router: Router) -> None:
    """Raise `InputError` if `router` holds a copy of a per-message table in place of the original.

    The engine clears a reused slot only in the table that it allocated.
    """
    arrays = {name: value for name, value in vars(router).items() if isinstance(value, np.ndarray)}
    tables = [table.array for table, _ in router._growing_tables]
    for table in tables:
        if not any(np.may_share_memory(table, array) for array in arrays.values()):
            for name, array in arrays.items():
                is_unregistered = array.flags.writeable and not any(array is other for other in tables)
                if is_unregistered and array.shape == table.shape:
                    raise InputError(
                        f"`self.{name}` is a copy of a table from `per_message` or `per_copy`, so new "
                        "messages would not start at zero",
                        f"Pass the type as `dtype`, and change the table in place: `self.{name} *= 0.9`",
                    )


@jit_kernel
def process_events(state: RoutingState, max_events: int, until: float) -> int:
    """Process at most `max_events` events up to time `until` (s), and return a status code.

    The status is `_DONE`, `_PAUSED` (`max_events` reached) or `_OUT_OF_SLOTS` (the tables must grow).
    Simultaneous events are ordered: transfer completion, expiry, link event, creation.
    """
    for _ in range(max_events):
        finish_time = state.finish_times[0] if state.finish_heap_size else math.inf
        expiry_time = (
            state.workload_created[state.next_expiry] + state.ttl
            if state.next_expiry < state.next_message
            else math.inf
        )
        link_event_time = (
            state.link_events[state.next_link_event]["time"]
            if state.next_link_event < len(state.link_events)
            else math.inf
        )
        creation_time = (
            state.workload_created[state.next_message]
            if state.next_message < len(state.workload_created)
            else math.inf
        )
        now = min(min(finish_time, expiry_time), min(link_event_time, creation_time))
        if now > until:
            return _DONE
        state.now = state.clock[0] = now
        if now == finish_time:
            finish_transfer(state)
        elif now == expiry_time:
            _expire_message(state)
        elif now == link_event_time:
            _process_link_event(state)
        elif state.message_slots[state.next_message] < len(state.size):
            _create_message(state)
        else:
            return _OUT_OF_SLOTS
        schedule_transfers(state)
    return _PAUSED


@jit_inline
def _process_link_event(state: RoutingState) -> None:
    event = state.link_events[state.next_link_event]
    state.next_link_event += 1
    if event["until"] == LINK_DOWN:
        _disconnect_nodes(state, int(event["a"]), int(event["b"]))
    else:
        if len(state.situations):
            state.situation[event["a"]] = state.situations[event["contact"], 0]
            state.situation[event["b"]] = state.situations[event["contact"], 1]
        _connect_nodes(
            state, int(event["a"]), int(event["b"]), event["until"], state.contact_rates[event["contact"]]
        )


@jit_inline
def _connect_nodes(state: RoutingState, a: int, b: int, until: float, rate: float) -> None:
    for node, peer in ((a, b), (b, a)) if draw_next_uniform(state.rng_state) < 0.5 else ((b, a), (a, b)):
        link = state.links[state.end_link[node]]
        link["peer"], link["until"], link["rate"], link["moved"] = peer, until, rate, 0.0
        state.end_link[node] += 1
        if state.acknowledge:
            share_acknowledgements(state, node, peer)
        mark_pending(state, node)
    if state.on_meet:
        call_void_hook(state.on_meet, state.router_address, (state.node_address[a], state.node_address[b]))


@jit_inline
def _disconnect_nodes(state: RoutingState, a: int, b: int) -> None:
    if state.transfer_peer[a] == b:
        abort_transfer(state, a if state.sending_slot[a] != NO_INDEX else b, ABORTED)
    transferred_bytes = 0.0
    for node, peer in ((a, b), (b, a)):
        removed_link = find_link(state, node, peer)
        transferred_bytes += state.links[removed_link]["moved"]
        state.end_link[node] -= 1
        for link in range(removed_link, state.end_link[node]):  # The oldest link stays first.
            state.links[link] = state.links[link + 1]
    if state.on_part:
        call_void_hook(
            state.on_part,
            state.router_address,
            (state.node_address[a], state.node_address[b], int(transferred_bytes)),
        )


@jit_inline
def _create_message(state: RoutingState) -> None:
    message_index = state.next_message
    state.next_message += 1
    slot, node, destination = (
        state.message_slots[message_index],
        int(state.workload_source[message_index]),
        state.workload_destination[message_index],
    )
    state.message_index[slot], state.source[slot], state.destination[slot] = message_index, node, destination
    state.size[slot], state.created[slot], state.expires[slot] = (
        state.workload_size[message_index],
        state.now,
        state.now + state.ttl,
    )
    set_bit(state.addressed, destination, slot)
    set_indexed_bit(state.awaited, state.awaited_index, destination, slot)
    for table in range(len(state.recycled_rows) if message_index != slot else 0):
        clear_bytes(
            state.recycled_rows[table, 0] + slot * state.recycled_rows[table, 1],
            state.recycled_rows[table, 1],
        )
    if state.size[slot] + _get_pinned_bytes(state, node) > state.buffer_size[node]:
        increment_counter(state, EVICTED, node, slot)
        return
    evict_until_fits(state, node, state.size[slot])
    reserve_buffer_space(state, node, slot)
    store_copy(state, node, slot, 0)
    if state.on_create:
        call_void_hook(state.on_create, state.router_address, (node, slot))
    mark_pending(state, node)


@jit_inline
def _get_pinned_bytes(state: RoutingState, node: int) -> float:
    """Return the buffer bytes that cannot be evicted: those of the copy being sent or received."""
    if state.transfer_peer[node] == NO_INDEX:
        return 0.0
    slot = max(state.sending_slot[node], state.sending_slot[state.transfer_peer[node]])
    return 0.0 if state.destination[slot] == state.node_address[node] else float(state.size[slot])


@jit_inline
def _expire_message(state: RoutingState) -> None:
    slot = state.message_slots[state.next_expiry]
    state.next_expiry += 1
    clear_bit(state.addressed, state.destination[slot], slot)
    clear_indexed_bit(state.awaited, state.awaited_index, state.destination[slot], slot)
    if state.acknowledge:
        for node in range(len(state.transfer_peer)):
            clear_bit(state.acked, node, slot)
    for word in range(state.holders.shape[1]):
        while state.holders[slot, word]:
            node = 64 * word + find_lowest_bit(state.holders[slot, word])
            if state.sending_slot[node] == slot:
                abort_transfer(state, node, OUTLIVED)
            discard_copy(state, node, slot, EXPIRED)
