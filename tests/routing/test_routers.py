import numpy as np
import pytest
from contact_scripts import create_routing_inputs, get_delivery_times, get_node_column, run_router
from scipy.sparse.csgraph import csgraph_from_dense, dijkstra

from wayside.routing.routers.maxprop import MaxProp
from wayside.routing.routers.prophet import Prophet, ProphetV2
from wayside.routing.routers.spray import SprayAndFocus, SprayAndWait
from wayside.routing.service import simulate_routing

STAR_CONTACTS = [(0, peer, 10 * peer, 10 * peer + 5) for peer in range(1, 8)]


def simulate_router(router, contacts, messages=((0, 1, 1e7, 1),), **rules):
    """Simulate `router`, and return it with its tables in their final state."""
    simulate_routing(create_routing_inputs(contacts, messages, **rules), router, use_interpreter=False)
    return router


@pytest.mark.parametrize(("binary", "tickets"), [(True, [1, 2, 1, 1, 0]), (False, [1, 1, 1, 1, 1])])
def test_spray_and_wait_distributes_tickets(binary, tickets):
    router = simulate_router(SprayAndWait(copies=5, binary=binary), STAR_CONTACTS, [(0, 8, 0, 1)])
    assert router.tickets[:, 0].tolist() == [*tickets, 0, 0, 0, 0]


def test_prophet_predictability_matches_equations():
    predictability = simulate_router(Prophet(), [(1, 2, 0, 1), (0, 1, 60, 61)]).predictability
    aged_predictability = 0.75 * 0.98**2
    assert predictability[0, 1] == 0.75
    assert predictability[0, 2] == pytest.approx(0.75 * aged_predictability * 0.25)
    assert predictability[1, 2] == pytest.approx(
        aged_predictability + (1 - aged_predictability) * 0.75 * predictability[0, 2] * 0.25
    )


def test_prophet_forwards_only_to_higher_delivery_predictability():
    contacts = [(1, 3, 0, 1), (0, 2, 10, 15), (0, 1, 20, 25)]
    assert get_node_column(run_router("prophet", contacts, [(0, 3, 5, 1)]), "held") == [1, 1, 0, 0]


def test_direct_sends_only_to_destination():
    outcome = run_router("direct", [(0, 1, 1, 5), (1, 2, 6, 9), (0, 2, 50, 60)], [(0, 2, 0, 1)])
    assert (get_delivery_times(outcome), outcome.metrics["relayed"]) == ([51], 1)


def test_first_contact_moves_single_copy_and_never_revisits_node():
    outcome = run_router("first-contact", [(0, 1, 1, 9), (1, 2, 10, 19), (0, 2, 20, 29)], [(0, 3, 0, 1)])
    assert (get_node_column(outcome, "held"), outcome.metrics["relayed"]) == ([0, 0, 1, 0], 2)


def test_spray_and_focus_forwards_last_ticket_to_more_recent_contact_of_destination():
    contacts = [(2, 3, 0, 1), (0, 1, 10, 15), (1, 2, 20, 25)]
    waiting, focused = (
        run_router(router_class(copies=2), contacts, [(0, 3, 5, 1)])
        for router_class in (SprayAndWait, SprayAndFocus)
    )
    assert (get_node_column(waiting, "held"), get_node_column(focused, "held")) == (
        [1, 1, 0, 0],
        [1, 0, 1, 0],
    )


def test_prophet_v2_discounts_closely_spaced_contacts():
    predictability = simulate_router(
        ProphetV2(gamma=1), [(1, 2, 0, 1), (1, 2, 900, 901), (0, 1, 1000, 1001)]
    ).predictability
    assert predictability[1, 2] == 0.5 + 0.5 * 0.5 * 0.5
    assert predictability[0, 2] == pytest.approx(0.5 * 0.625 * 0.9)


@pytest.mark.parametrize("alpha", [1.0, 0.3])
@pytest.mark.parametrize("seed", range(5))
def test_maxprop_costs_match_dense_reference_and_scipy_dijkstra(seed, alpha):
    rng, node_count = np.random.default_rng(seed), 9
    contact_pairs = [rng.choice(node_count, 2, replace=False) for _ in range(12 * (seed + 1))]
    likelihoods, timestamps = (
        np.zeros((node_count, node_count, node_count)),
        np.zeros((node_count, node_count)),
    )
    for time, (a, b) in enumerate(contact_pairs, 1):
        for node, peer in ((a, b), (b, a)):
            likelihoods[node, node, peer] += alpha
            likelihoods[node, node] /= likelihoods[node, node].sum()
            timestamps[node, node] = time
        likelihoods[[a, b]] = np.where(
            (timestamps[a] > timestamps[b])[:, None], likelihoods[a], likelihoods[b]
        )
        timestamps[[a, b]] = timestamps[[a, b]].max(axis=0)
    router = simulate_router(
        MaxProp(alpha=alpha),
        [(*pair, time, time + 0.5) for time, pair in enumerate(contact_pairs)],
        nodes=node_count,
    )
    for node in range(node_count):
        expected = dijkstra(
            csgraph_from_dense(np.where(likelihoods[node] > 0, 1 - likelihoods[node], np.inf).clip(0), np.inf)
        )
        costs = [
            [router.compute_path_cost(node, origin, destination) for destination in range(node_count)]
            for origin in range(node_count)
        ]
        assert np.array(costs) == pytest.approx(expected)


def test_maxprop_sends_lowest_cost_first_and_never_resends():
    contacts = [(1, 3, 0, 1), (1, 2, 2, 3), (1, 2, 4, 5), (0, 1, 10, 11), (1, 2, 20, 29)]
    assert get_delivery_times(run_router("maxprop", contacts, [(0, 3, 6, 1), (0, 2, 7, 1)])) == [None, 21]
    # The relay loses its copy to a message of its own, and does not receive it again.
    outcome = run_router("maxprop", [(0, 1, 1, 2), (0, 1, 10, 20)], [(0, 2, 0, 1), (1, 0, 5, 1)], buffer=1)
    assert outcome.tables["messages"]["relays"].to_list() == [1, 1]
