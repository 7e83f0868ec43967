"""Buffer management: storing, ordering and evicting message copies."""

import math

from wayside.core.jit.bitsets import (
    append_bit_indices,
    clear_bit,
    clear_indexed_bit,
    find_next_word,
    set_bit,
    set_indexed_bit,
)
from wayside.core.jit.hook_calls import call_float_hook
from wayside.core.jit.intrinsics import count_bits, draw_next_uniform, find_lowest_bit
from wayside.core.jit.kernels import jit_helper, jit_inline
from wayside.routing.inputs import EVICTED, HELD, REMOVED
from wayside.routing.state import LARGEST, LIFO, NO_INDEX, RANDOM, YOUNGEST, RoutingState, increment_counter

_ACK_BYTES = 4


@jit_inline
def reserve_buffer_space(state: RoutingState, node: int, slot: int) -> None:
    """Add the size of `slot` to the buffer usage of `node`, and update its peak."""
    state.buffer_used[node] += state.size[slot]
    state.peak_buffer_bytes[node] = max(state.peak_buffer_bytes[node], state.buffer_used[node])


@jit_inline
def store_copy(state: RoutingState, node: int, slot: int, hops: int) -> None:
    """Store a copy of `slot` at `node`, in buffer space that is already reserved."""
    set_indexed_bit(state.held, state.held_index, node, slot)
    set_bit(state.holders, slot, node)
    state.copy_counts[node] += 1
    state.arrived[node, slot], state.hops[node, slot] = state.now, hops
    state.buffer_changes[node] += 1
    increment_counter(state, HELD, node, slot)


@jit_helper
def discard_copy(state: RoutingState, node: int, slot: int, reason: int) -> None:
    """Remove the copy of `slot` from `node`, and increment its counter `reason`."""
    clear_indexed_bit(state.held, state.held_index, node, slot)
    clear_bit(state.holders, slot, node)
    state.copy_counts[node] -= 1
    state.buffer_used[node] -= state.size[slot]
    state.buffer_changes[node] += 1
    if state.message_index[slot] >= state.first_scored_message:
        state.node_counters[node, reason] += 1
        state.node_counters[node, HELD] -= 1
        state.total_buffer_time[0] += state.now - state.arrived[node, slot]


@jit_inline
def compute_sort_key(state: RoutingState, order: int, node: int, slot: int) -> float:
    """Return a copy's sort key under `order`, an index into `QUEUE_ORDERS`. The lowest key is first."""
    if order == RANDOM:
        return draw_next_uniform(state.rng_state)
    if order <= LIFO:
        value = state.arrived[node, slot]
    elif order <= YOUNGEST:
        value = state.message_index[slot]
    elif order <= LARGEST:
        value = state.size[slot]
    else:
        value = state.hops[node, slot]
    return float(value if order & 1 else -value)


@jit_inline
def _list_copies(state: RoutingState, node: int) -> int:
    """Write the slots that `node` holds to `candidate_slots`, and return their count."""
    count, word = 0, find_next_word(state.held_index, node, state.held_index, node, 0)
    while word >= 0:
        count = append_bit_indices(state.held[node, word], 64 * word, state.candidate_slots, count)
        word = find_next_word(state.held_index, node, state.held_index, node, word + 1)
    return count


@jit_helper
def evict_until_fits(state: RoutingState, node: int, size: float) -> None:
    """Evict copies from `node` until `size` bytes fit. The caller must have checked that they can."""
    uses_keep_priority = state.uses_router_drop_policy and state.keep_priority != 0
    while state.buffer_used[node] + size > state.buffer_size[node]:
        victim, lowest_priority, lowest_key = NO_INDEX, math.inf, math.inf
        for index in range(_list_copies(state, node)):
            slot = state.candidate_slots[index]
            if slot == state.sending_slot[node]:
                continue
            priority = (
                call_float_hook(state.keep_priority, state.router_address, (node, slot))
                if uses_keep_priority
                else 0.0
            )
            sort_key = compute_sort_key(state, state.drop_order, node, slot)
            if (
                victim == NO_INDEX
                or priority < lowest_priority
                or (priority == lowest_priority and sort_key < lowest_key)
            ):
                victim, lowest_priority, lowest_key = slot, priority, sort_key
        discard_copy(state, node, victim, EVICTED)


@jit_helper
def share_acknowledgements(state: RoutingState, node: int, peer: int) -> None:
    """Merge the acknowledgements of `peer` into those of `node`, and discard the delivered copies."""
    node_group, peer_group = state.wired_group[node], state.wired_group[peer]
    for word in range(state.held.shape[1]):
        state.control_bytes[0] += _ACK_BYTES * count_bits(
            state.acked[peer_group, word] & ~state.acked[node_group, word]
        )
        state.acked[node_group, word] |= state.acked[peer_group, word]
        bits = state.held[node, word] & state.acked[node_group, word]
        while bits:
            slot = word * 64 + find_lowest_bit(bits)
            bits &= bits - 1
            if slot != state.sending_slot[node]:
                discard_copy(state, node, slot, REMOVED)
