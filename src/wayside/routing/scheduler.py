"""Selection of the next transfers.

Invariant: after each event, no two idle neighbours have a message to send each other. So only the nodes that
an event marked as pending need all their links evaluated; their neighbours need only the shared link.
"""

from wayside.core.jit.bitsets import append_bit_indices, find_next_word, has_bit
from wayside.core.jit.hook_calls import call_bool_hook, call_float_hook
from wayside.core.jit.intrinsics import draw_next_uniform, find_lowest_bit
from wayside.core.jit.kernels import jit_helper, jit_inline
from wayside.routing.buffers import compute_sort_key
from wayside.routing.state import NO_INDEX, RANDOM, RoutingState
from wayside.routing.transfers import start_transfer


@jit_inline
def schedule_transfers(state: RoutingState) -> None:
    """Start transfers for the pending nodes, then from their neighbours, and clear the pending list."""
    for index in range(2 * state.pending_count):
        is_first_pass = index < state.pending_count
        node = state.pending_nodes[index if is_first_pass else index - state.pending_count]
        if state.transfer_peer[node] != NO_INDEX or state.end_link[node] == state.first_link[node]:
            continue
        sender = (
            _select_node_transfer(state, node) if is_first_pass else _select_neighbour_transfer(state, node)
        )
        if state.best_slot != NO_INDEX:
            start_transfer(state, sender, state.best_peer, state.best_slot)
            state.best_slot = NO_INDEX
    for index in range(state.pending_count):
        state.is_pending[state.pending_nodes[index]] = False
    state.pending_count = 0


@jit_inline
def _is_link_idle(state: RoutingState, link: int) -> bool:
    return bool(
        state.transfer_peer[state.links[link]["peer"]] == NO_INDEX and state.links[link]["until"] > state.now
    )


@jit_inline
def _select_node_transfer(state: RoutingState, node: int) -> int:
    """Select an outgoing delivery, else an incoming delivery, else an outgoing relay.

    Return the sender of `best_slot`, which stays `NO_INDEX` if there is nothing to send.
    """
    links = range(state.first_link[node], state.end_link[node])
    for link in links:
        if _is_link_idle(state, link):
            _evaluate_deliveries(state, node, state.links[link]["peer"])
    if state.best_slot != NO_INDEX:
        return node
    for link in links:
        if _is_link_idle(state, link):
            _evaluate_deliveries(state, state.links[link]["peer"], node)
            if state.best_slot != NO_INDEX:
                return int(state.links[link]["peer"])
    for link in links:
        if _is_link_idle(state, link):
            _evaluate_relays(state, node, state.links[link]["peer"])
            if state.best_slot != NO_INDEX and not state.send_priority:
                break
    return node


@jit_inline
def _select_neighbour_transfer(state: RoutingState, node: int) -> int:
    """Return a neighbour with a copy to relay to `node`, or `NO_INDEX`. The scan starts at a random link."""
    first, count = state.first_link[node], state.end_link[node] - state.first_link[node]
    offset = int(draw_next_uniform(state.rng_state) * count) if count > 1 else 0
    for step in range(offset, offset + count):
        link = first + (step if step < count else step - count)
        peer = state.links[link]["peer"]
        if _is_link_idle(state, link) and not state.is_pending[peer]:
            _evaluate_relays(state, peer, node)
            if state.best_slot != NO_INDEX:
                return int(peer)
    return NO_INDEX


@jit_helper
def _evaluate_deliveries(state: RoutingState, node: int, peer: int) -> None:
    address = state.node_address[peer]
    word = find_next_word(state.held_index, node, state.awaited_index, address, 0)
    while word >= 0:
        bits = state.held[node, word] & state.awaited[address, word]
        while bits:
            _update_best_candidate(state, node, peer, word * 64 + find_lowest_bit(bits), 0.0)
            bits &= bits - 1
        word = find_next_word(state.held_index, node, state.awaited_index, address, word + 1)


@jit_helper
def _evaluate_relays(state: RoutingState, node: int, peer: int) -> None:
    accepts_first = state.send_order == RANDOM and not state.send_priority
    if not state.can_relay[peer] or (
        accepts_first and not state.should_send and _sample_candidate(state, node, peer)
    ):
        return
    count = _collect_candidates(state, node, peer)
    while count:
        index = int(draw_next_uniform(state.rng_state) * count) if accepts_first else count - 1
        slot = state.candidate_slots[index]
        count -= 1
        state.candidate_slots[index] = state.candidate_slots[count]
        if _evaluate_candidate(state, node, peer, slot) and accepts_first:
            return


@jit_inline
def _get_candidate_bits(state: RoutingState, node: int, peer: int, word: int) -> int:
    """Return the bits of `word` for the slots that `node` holds and `peer` would accept as a relay."""
    excluded_bits = state.held[peer, word] | state.addressed[peer, word]
    if state.acknowledge:
        excluded_bits |= state.acked[state.wired_group[peer], word]
    return int(state.held[node, word] & ~excluded_bits)


@jit_inline
def _collect_candidates(state: RoutingState, node: int, peer: int) -> int:
    count, word = 0, find_next_word(state.held_index, node, state.held_index, node, 0)
    while word >= 0:
        count = append_bit_indices(
            _get_candidate_bits(state, node, peer, word), 64 * word, state.candidate_slots, count
        )
        word = find_next_word(state.held_index, node, state.held_index, node, word + 1)
    return count


@jit_inline
def _sample_candidate(state: RoutingState, node: int, peer: int) -> bool:
    """Try to select a candidate by rejection sampling, which is faster than listing a large buffer."""
    live_count, copy_count = state.next_message - state.next_expiry, state.copy_counts[node]
    for _ in range(min(copy_count, live_count >> 5) if copy_count * copy_count > live_count else 0):
        slot = state.message_slots[state.next_expiry + int(draw_next_uniform(state.rng_state) * live_count)]
        if (
            has_bit(state.held, node, slot)
            and (_get_candidate_bits(state, node, peer, slot >> 6) >> (slot & 63)) & 1
        ):
            return _evaluate_candidate(state, node, peer, slot)
    return False


@jit_inline
def _evaluate_candidate(state: RoutingState, node: int, peer: int, slot: int) -> bool:
    """Return whether the copy may be sent, and if so compare it with the best candidate so far."""
    if state.size[slot] > state.buffer_size[peer]:
        return False
    if state.should_send and not call_bool_hook(state.should_send, state.router_address, (node, peer, slot)):
        return False
    priority = (
        call_float_hook(state.send_priority, state.router_address, (node, peer, slot))
        if state.send_priority
        else 0.0
    )
    _update_best_candidate(state, node, peer, slot, priority)
    return True


@jit_inline
def _update_best_candidate(state: RoutingState, node: int, peer: int, slot: int, priority: float) -> None:
    if state.best_slot == NO_INDEX or priority >= state.best_priority:
        sort_key = compute_sort_key(state, state.send_order, node, slot)
        if state.best_slot == NO_INDEX or priority > state.best_priority or sort_key < state.best_rank:
            state.best_slot, state.best_peer, state.best_priority, state.best_rank = (
                slot,
                peer,
                priority,
                sort_key,
            )
