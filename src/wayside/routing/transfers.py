"""Starting, completing and aborting the transfer of one message over one link."""

from wayside.core.jit.bitsets import clear_indexed_bit, has_bit, set_bit
from wayside.core.jit.heap import pop_heap, push_heap
from wayside.core.jit.hook_calls import call_bool_hook, call_void_hook
from wayside.core.jit.kernels import jit_helper, jit_inline
from wayside.routing.buffers import discard_copy, evict_until_fits, reserve_buffer_space, store_copy
from wayside.routing.inputs import RECEIVED, RELAYED, REMOVED, STARTED
from wayside.routing.state import NO_INDEX, RoutingState, increment_counter, mark_pending
from wayside.world.radio.channel import compute_transfer_end


@jit_inline
def find_link(state: RoutingState, node: int, peer: int) -> int:
    """Return the index in `state.links` of the link from `node` to `peer`, which must exist."""
    link = state.first_link[node]
    while state.links[link]["peer"] != peer:
        link += 1
    return int(link)


@jit_inline
def _is_destination(state: RoutingState, peer: int, slot: int) -> bool:
    return bool(state.node_address[peer] == state.destination[slot])


@jit_helper
def start_transfer(state: RoutingState, node: int, peer: int, slot: int) -> None:
    """Start sending `slot` from `node` to `peer`, reserving buffer space if `peer` is a relay."""
    if not _is_destination(state, peer, slot):
        evict_until_fits(state, peer, state.size[slot])
        reserve_buffer_space(state, peer, slot)
    state.transfer_peer[node], state.transfer_peer[peer] = peer, node
    state.sending_slot[node], state.transfer_start[node] = slot, state.now
    increment_counter(state, STARTED, node, slot)
    link = state.links[find_link(state, node, peer)]
    start_time, deadline = (
        state.now + state.setup_time,
        min(min(link["until"], state.expires[slot]), state.duration),
    )
    finish_time, state.transfer_bytes[node] = compute_transfer_end(
        state.channel, link["rate"], node, peer, start_time, state.size[slot], deadline
    )
    # A transfer that cannot finish needs no event: the link's end or the message's expiry aborts it.
    if finish_time <= deadline:
        push_heap(state.finish_times, state.finish_senders, state.finish_heap_size, finish_time, node)
        state.finish_heap_size += 1


@jit_helper
def _release_link(state: RoutingState, node: int, outcome: int) -> None:
    peer = state.transfer_peer[node]
    increment_counter(state, outcome, node, state.sending_slot[node])
    state.links[find_link(state, node, peer)]["moved"] += state.transfer_bytes[node]
    if state.message_index[state.sending_slot[node]] >= state.first_scored_message:
        state.airtime[node] += state.now - state.transfer_start[node]
        state.airtime[peer] += state.now - state.transfer_start[node]
    state.transfer_peer[node] = state.transfer_peer[peer] = state.sending_slot[node] = NO_INDEX
    # The sender is scheduled first, so it keeps the link until it has nothing more to send.
    mark_pending(state, node)
    mark_pending(state, peer)


@jit_helper
def abort_transfer(state: RoutingState, node: int, reason: int) -> None:
    """Abort the transfer that `node` is sending, and increment its counter `reason`."""
    peer, slot = state.transfer_peer[node], state.sending_slot[node]
    if not _is_destination(state, peer, slot):
        state.buffer_used[peer] -= state.size[slot]
    _release_link(state, node, reason)
    if has_bit(state.acked, state.wired_group[node], slot):
        discard_copy(state, node, slot, REMOVED)


@jit_inline
def finish_transfer(state: RoutingState) -> None:
    """Complete the earliest-finishing transfer: deliver or store the copy, and call the hooks."""
    node = pop_heap(state.finish_times, state.finish_senders, state.finish_heap_size)
    state.finish_heap_size -= 1
    peer, slot = state.transfer_peer[node], state.sending_slot[node]
    _release_link(state, node, RELAYED)
    state.relay_counts[state.message_index[slot]] += 1
    increment_counter(state, RECEIVED, peer, slot)
    if _is_destination(state, peer, slot):
        _record_delivery(state, node, peer, slot)
    else:
        store_copy(state, peer, slot, state.hops[node, slot] + 1)
    hook_arguments = (node, state.node_address[peer], slot)
    if state.on_transfer:
        call_void_hook(state.on_transfer, state.router_address, hook_arguments)
    keeps_copy = (
        call_bool_hook(state.keeps_copy, state.router_address, hook_arguments) if state.keeps_copy else True
    )
    if not keeps_copy or has_bit(state.acked, state.wired_group[node], slot):
        discard_copy(state, node, slot, REMOVED)


@jit_inline
def _record_delivery(state: RoutingState, node: int, peer: int, slot: int) -> None:
    # Two sites may be receiving the same upload at once; the first to finish delivers it.
    if has_bit(state.awaited, state.destination[slot], slot):
        clear_indexed_bit(state.awaited, state.awaited_index, state.destination[slot], slot)
        state.delivered_at[state.message_index[slot]] = state.now
        state.delivered_hops[state.message_index[slot]] = state.hops[node, slot] + 1
    if state.acknowledge:
        set_bit(state.acked, state.wired_group[node], slot)
        set_bit(state.acked, state.wired_group[peer], slot)
