from itertools import combinations
from typing import get_args

import numpy as np
import pytest
from contact_scripts import create_routing_inputs, get_delivery_times, get_node_column, run_router
from hypothesis import given
from hypothesis import strategies as st

from wayside.core.jit.packed_state import pack_state
from wayside.routing.orders import DropPolicy, QueueOrder
from wayside.routing.routers.registry import ROUTERS
from wayside.routing.service import process_events
from wayside.routing.state import RoutingState
from wayside.routing.study import RoutingTrial

ENGINE_ROUTERS = [name for name in ROUTERS.built_in_paths if name != "bound"]
NODE_COUNT = 6


@st.composite
def draw_contact_script(draw):
    """Draw contacts, messages and rules. Times are whole seconds, so that many events are simultaneous."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    contacts = []
    for a, b in combinations(range(NODE_COUNT), 2):
        starts = np.sort(rng.choice(300, rng.integers(6), replace=False))
        ends = np.minimum(
            starts + rng.integers(0, 40, len(starts)), np.append(starts[1:], 400)[: len(starts)]
        )
        contacts += [(a, b, start, end) for start, end in zip(starts, ends, strict=True)]
    times = np.sort(rng.integers(0, 250, draw(st.sampled_from([1, 15, 150]))))
    messages = [(*rng.choice(NODE_COUNT, 2, replace=False), time, rng.integers(1, 6)) for time in times]
    rules = {
        "buffer": draw(st.sampled_from([4, 12, np.inf])),
        "ttl": draw(st.sampled_from([20.0, 90.0, np.inf])),
        "setup_time": draw(st.sampled_from([0.0, 1.0])),
        "send_order": draw(st.sampled_from(get_args(QueueOrder))),
        "drop": draw(st.sampled_from(get_args(DropPolicy))),
        "acknowledge": draw(st.booleans()),
    }
    return contacts, messages, rules | {"nodes": NODE_COUNT, "duration": 300.0}


@given(draw_contact_script(), st.sampled_from(ENGINE_ROUTERS))
def test_buffer_and_link_limits_are_never_exceeded(script, name):
    contacts, messages, rules = script
    router = ROUTERS.find_class(name)()
    routing_state = RoutingState(create_routing_inputs(contacts, messages, **rules), router)
    hooks, packed_state = routing_state.bind_hooks(router, use_interpreter=False), pack_state(routing_state)
    assert not hooks.fallback_reason
    while process_events(packed_state, 1, rules["duration"]):
        now, senders = routing_state.clock[0], np.flatnonzero(routing_state.sending_slot >= 0)
        stored_bytes = np.array(
            [routing_state.size[router.messages_at(node)].sum() for node in range(NODE_COUNT)]
        )
        receivers = routing_state.transfer_peer[senders]
        assert len({*senders, *receivers}) == 2 * len(senders), "a node is in two transfers"
        for node, peer, slot in zip(senders, receivers, routing_state.sending_slot[senders], strict=True):
            stored_bytes[peer] += routing_state.size[slot] * (routing_state.destination[slot] != peer)
            transfer_start = routing_state.transfer_start[node]
            assert router.holds(node, slot)
            assert now - transfer_start <= rules["setup_time"] + routing_state.size[slot]
            assert any(
                {a, b} == {node, peer} and start <= transfer_start and now <= end
                for a, b, start, end in contacts
            )
        assert (stored_bytes == routing_state.buffer_used).all()
        assert (stored_bytes <= rules["buffer"]).all()


@given(draw_contact_script(), st.sampled_from(ENGINE_ROUTERS))
def test_copy_and_transfer_counts_are_conserved(script, name):
    contacts, messages, rules = script
    outcome = run_router(name, contacts, messages, **rules)
    totals = outcome.metrics
    copy_count = totals["created"] + totals["relayed"] - totals["delivered"]
    assert copy_count == totals["held"] + totals["evicted"] + totals["expired"] + totals["removed"]
    assert (
        0 <= totals["started"] - totals["relayed"] - totals["aborted"] - totals["outlived"] <= NODE_COUNT // 2
    )
    assert (
        outcome.tables["messages"]["relays"].sum()
        == sum(get_node_column(outcome, "received"))
        == totals["relayed"]
    )
    assert max(get_node_column(outcome, "airtime_s")) <= rules["duration"]


@given(draw_contact_script())
def test_no_router_delivers_earlier_than_bound(script):
    contacts, messages, rules = script
    earliest_arrivals = get_delivery_times(run_router("bound", contacts, messages, **rules))
    for name in ENGINE_ROUTERS:
        for arrival, earliest_arrival in zip(
            get_delivery_times(run_router(name, contacts, messages, **rules)), earliest_arrivals, strict=True
        ):
            assert arrival is None or earliest_arrival <= arrival, name


@given(draw_contact_script())
def test_bound_matches_iterative_contact_relaxation(script):
    contacts, messages, rules = script
    expected = []
    for source, destination, created, size in messages[:15]:
        arrival_times = {source: created} if size <= rules["buffer"] else {}
        for _ in range(NODE_COUNT):
            for a, b, start, end in contacts:
                for node, peer in ((a, b), (b, a)):
                    transfer_end = max(arrival_times.get(node, np.inf), start) + rules["setup_time"] + size
                    if transfer_end <= min(
                        end, created + rules["ttl"], rules["duration"], arrival_times.get(peer, np.inf)
                    ):
                        arrival_times[peer] = transfer_end
        expected.append(arrival_times.get(destination))
    assert get_delivery_times(run_router("bound", contacts, messages[:15], **rules)) == expected


@pytest.mark.parametrize("name", ENGINE_ROUTERS)
@given(script=draw_contact_script())
def test_built_in_router_gives_same_metrics_compiled_and_interpreted(name, script):
    contacts, messages, rules = script
    trial = RoutingTrial(create_routing_inputs(contacts, messages[:15], **rules))
    compiled, interpreted = (
        trial._simulate_router(ROUTERS.find_class(name)(), use_interpreter).metrics
        for use_interpreter in (False, True)
    )
    assert compiled == interpreted
