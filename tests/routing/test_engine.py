import pytest
from contact_scripts import get_delivery_times, get_node_column, run_router
from scipy.stats import chisquare


def get_metrics(outcome, *names):
    return [outcome.metrics[name] for name in names]


def test_message_is_delivered_over_two_hops():
    outcome = run_router("epidemic", [(0, 1, 10, 20), (1, 2, 50, 60)], [(0, 2, 5, 4)])
    assert get_metrics(outcome, "relayed", "delivered", "overhead_ratio") == [2, 1, 1]
    assert get_metrics(outcome, "latency_mean_s", "hops_mean") == [49, 2]
    assert get_node_column(outcome, "held") == [1, 1, 0]


def test_aborted_transfer_restarts_from_zero():
    outcome = run_router("epidemic", [(0, 1, 0, 9), (0, 1, 20, 30)], [(0, 1, 0, 10)])
    assert get_delivery_times(outcome) == [30]
    assert get_metrics(outcome, "started", "aborted") == [2, 1]


def test_node_has_one_transfer_at_a_time():
    outcome = run_router("epidemic", [(0, 2, 1, 99), (1, 2, 2, 99)], [(0, 2, 0, 10), (1, 2, 0, 10)])
    assert get_delivery_times(outcome) == [11, 21]


def test_deliveries_precede_relays_in_both_directions():
    messages = [(0, 2, 0, 5), (0, 1, 1, 5), (1, 0, 2, 5)]
    outcome = run_router("epidemic", [(0, 1, 10, 20)], messages, send_order="fifo")
    assert sorted(get_delivery_times(outcome)[1:]) == [15, 20]


def test_destination_neither_forwards_nor_receives_duplicates():
    outcome = run_router("epidemic", [(0, 1, 1, 5), (1, 2, 6, 9), (0, 1, 10, 15)], [(0, 1, 0, 1)])
    assert outcome.metrics["relayed"] == 1


def test_full_buffer_evicts_first_received_message():
    outcome = run_router("epidemic", [(0, 1, 10, 99)], [(0, 1, time, 4) for time in range(3)], buffer=8)
    assert [time is not None for time in get_delivery_times(outcome)] == [False, True, True]
    assert get_metrics(outcome, "evicted", "expired") == [1, 0]


def test_aborted_transfer_does_not_restore_evicted_messages():
    outcome = run_router("epidemic", [(0, 1, 10, 11)], [(0, 2, 0, 4), (1, 0, 10.5, 4)], buffer=4)
    assert get_metrics(outcome, "aborted", "evicted", "delivered") == [1, 1, 0]


def test_delivery_evicts_nothing_at_destination():
    outcome = run_router("epidemic", [(0, 1, 10, 14)], [(0, 1, 0, 4), (1, 2, 0, 4)], buffer=4)
    assert get_metrics(outcome, "delivered", "evicted") == [1, 0]


@pytest.mark.parametrize(("ttl", "arrival", "outlived"), [(20, 20, 0), (19.9, None, 1), (10, None, 0)])
def test_ttl_expiry_is_exact(ttl, arrival, outlived):
    outcome = run_router("epidemic", [(0, 1, 15, 99)], [(0, 1, 0, 5)], ttl=ttl)
    assert get_delivery_times(outcome) == [arrival]
    assert get_metrics(outcome, "outlived", "expired", "evicted") == [outlived, 1, 0]


def test_warmup_messages_use_links_but_are_excluded_from_metrics():
    messages = [(0, 1, 0, 10), (0, 1, 6, 1)]
    outcome = run_router("epidemic", [(0, 1, 5, 99)], messages, warmup=6)
    assert get_metrics(outcome, "created", "relayed", "latency_mean_s") == [1, 1, 10]


def test_slot_reuse_keeps_messages_distinct():
    messages = [(0, 2, 10 * index, 1) for index in range(500)]
    outcome = run_router("spray-and-wait", [(0, 1, 0, 1e4), (1, 2, 0, 1e4)], messages, ttl=25)
    assert outcome.tables["messages"]["latency_s"].to_list() == [2] * 500


def test_latency_median_is_upper_median():
    outcome = run_router("epidemic", [(0, 1, 0, 99)], [(0, 1, 10, 1), (0, 1, 20, 3)])
    assert get_metrics(outcome, "latency_median_s", "latency_mean_s") == [3, 2]


THREE_MESSAGES = [(0, 1, 0, 2), (0, 1, 1, 3), (0, 1, 2, 1)]


@pytest.mark.parametrize(
    ("order", "expected_times"),
    [("fifo", [12, 15, 16]), ("lifo", [16, 14, 11]), ("smallest", [13, 16, 11]), ("largest", [15, 13, 16])],
)
def test_send_order_determines_delivery_times(order, expected_times):
    assert (
        get_delivery_times(run_router("epidemic", [(0, 1, 10, 99)], THREE_MESSAGES, send_order=order))
        == expected_times
    )


def test_random_send_order_is_uniform():
    messages = [(0, 2, 0, 1)] * 150
    outcomes = (run_router("epidemic", [(0, 1, 10, 60)], messages, seed=seed) for seed in range(60))
    assert (
        chisquare(sum(outcome.tables["messages"]["relays"].to_numpy() for outcome in outcomes)).pvalue > 0.01
    )


@pytest.mark.parametrize(
    ("drop", "evicted_index"), [("fifo", 0), ("youngest", 1), ("largest", 1), ("smallest", 0)]
)
def test_drop_policy_determines_evicted_message(drop, evicted_index):
    assert (
        get_delivery_times(
            run_router("epidemic", [(0, 1, 10, 99)], THREE_MESSAGES, buffer=5, drop=drop)
        ).index(None)
        == evicted_index
    )


def test_acknowledgement_propagates_only_over_contacts():
    contacts = [(0, 1, 1, 3), (0, 2, 4, 6), (1, 3, 10, 12)]
    without_contact, with_contact = (
        run_router("epidemic", contacts + extra_contacts, [(0, 3, 0, 1)], acknowledge=True)
        for extra_contacts in ([], [(1, 2, 20, 20)])
    )
    assert (get_node_column(without_contact, "held"), get_node_column(with_contact, "held")) == (
        [1, 0, 1, 0],
        [1, 0, 0, 0],
    )


def test_thousands_of_concurrent_messages_are_all_delivered():
    outcome = run_router("epidemic", [(0, 1, 10, 1e4), (1, 2, 1e4, 2e4)], [(0, 2, 0, 1)] * 9000)
    assert get_metrics(outcome, "relayed", "delivered") == [18_000, 9000]
