"""Client selectors, aggregators, update compression, differential privacy and the DQN."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.stats import norm

import wayside
from wayside.learning import Candidates, Report, Updates
from wayside.ml.dqn.agent import DqnAgent
from wayside.ml.dqn.network import QNetwork
from wayside.ml.federated.compression import UpdateCompressor
from wayside.ml.federated.costs import select_min_cost_clients
from wayside.ml.federated.privacy import compute_epsilon, privatize_update
from wayside.ml.schemes.aggregators import FedAsync, FedAvg, FedBuff, MobilityAsync
from wayside.ml.schemes.oort import Oort
from wayside.ml.schemes.pacer import Pacer
from wayside.ml.schemes.simple import KCenter
from wayside.ml.settings import CompressionSettings, DeviceSettings, PrivacySettings


def create_candidates(cpu, round_number=1, dwell_time=np.inf):
    ones = np.ones(len(cpu))
    costs = np.array(cpu) * 1e9, ones * 1e7, ones * 1e7, ones * 1e9, ones * 1e6, 1e6, 0.0, DeviceSettings()
    return Candidates(
        *costs, round_number, 0.0, np.arange(len(cpu)), 0 * ones, ones, ones * np.inf, ones * dwell_time, ones
    )


def set_up_selector(selector, vehicle_count):
    selector.rng, selector.vehicles = np.random.default_rng(0), vehicle_count
    selector.setup()
    return selector


def create_report(vehicles, losses):
    ones = np.ones(len(vehicles))
    return Report(1, np.array(vehicles), ones > 0, ones, ones, np.array(losses, float))


@given(st.integers(0, 10**6), st.integers(1, 7))
def test_min_cost_selection_and_cost_normalizer_match_brute_force(seed, count):
    candidates = create_candidates(np.random.default_rng(seed).uniform(0.1, 3, 7))
    time, energy = candidates.time, candidates.energy * 5
    subsets = [list(subset) for subset in combinations(range(7), count)]
    best = select_min_cost_clients(time, energy, count)
    assert time[best].max() + energy[best].sum() == pytest.approx(
        min(time[subset].max() + energy[subset].sum() for subset in subsets)
    )
    assert candidates.get_cost_normalizers(count)[0] == pytest.approx(
        np.mean([time[subset].max() for subset in subsets])
    )


def test_k_center_selects_one_client_per_cluster():
    selected = set_up_selector(KCenter(), 6).select(create_candidates([0.1, 0.11, 1, 1.01, 2, 2.01]), 3)
    assert sorted(selected // 2) == [0, 1, 2]


def test_oort_prefers_high_loss_and_penalizes_slow_clients():
    oort, candidates = set_up_selector(Oort(), 4), create_candidates([2, 2, 2, 0.1])
    oort.select(candidates, 4)
    oort.observe(create_report([0, 1, 2, 3], [0.1, 2, 0.1, 3]))
    assert oort.select(candidates, 1).tolist() == [1]


def test_pacer_equalizes_cpu_frequency_and_excludes_slow_and_departing_clients():
    candidates = create_candidates([3, 2, 1.5, 0.1, 3], dwell_time=np.array([99, 99, 99, 99, 0.1]))
    plan = set_up_selector(Pacer(most_passes=1), 5).select(candidates, 3)
    assert sorted(plan.vehicle) == [0, 1, 2]
    assert plan.cpu == pytest.approx([plan.cpu[0]] * 3)
    assert plan.cpu[0] <= 1.5e9


def test_pacer_deprioritizes_recently_selected_clients():
    pacer = set_up_selector(Pacer(), 4)
    pacer.observe(create_report([0, 1], [1, 1]))
    assert sorted(pacer.select(create_candidates([1] * 4, round_number=2), 2).vehicle) == [2, 3]


UPDATES = {
    "change": np.array([[4.0], [8], [16]]),
    "start": [np.array([-1.0])] * 3,
    "vehicle": np.arange(3),
    "site": np.array([5, 2, 5]),
    "samples": np.array([1, 2, 1]),
    "staleness": np.array([3, 0, 15]),
    "share": np.array([0.25, 0.5, 0.25]),
    "rate_share": np.array([1, 0.5, 0]),
    "road_ahead": np.array([1, 0, 0.5]),
}


@pytest.mark.parametrize(
    ("aggregator_class", "expected_weight"),
    [
        (FedAvg, 1 + 9),
        (FedAsync, 0.7 + 0.3 * 3),
        (FedBuff, 1 + (2 + 8 + 4) / 3),
        (MobilityAsync, 1 + 1 + 1 + 1),
    ],
)
def test_aggregators_follow_their_formulas(aggregator_class, expected_weight):
    assert aggregator_class().aggregate(np.ones(1), Updates(**UPDATES)) == pytest.approx([expected_weight])


def test_compressed_updates_with_error_feedback_sum_to_original():
    compressor, rng = UpdateCompressor(CompressionSettings(top_k=0.1, bits=4), 50), np.random.default_rng(0)
    change = rng.normal(size=50)
    compressed_updates = [
        compressor.compress_update(0, change * (round_index == 0), rng) for round_index in range(60)
    ]
    assert max(np.count_nonzero(update) for update in compressed_updates) == 5
    assert np.sum(compressed_updates, axis=0) == pytest.approx(change, abs=1e-4)


def test_quantising_without_feedback_is_unbiased():
    compressor = UpdateCompressor(CompressionSettings(bits=2, error_feedback=False), 3)
    rng = np.random.default_rng(0)
    compressed_updates = np.array(
        [compressor.compress_update(0, np.array([1, 0.3, -0.6]), rng) for _ in range(4000)]
    )
    assert set(compressed_updates.flat) == {-1, 0, 1}
    assert compressed_updates.mean(axis=0) == pytest.approx([1, 0.3, -0.6], abs=0.03)


def test_private_update_is_clipped_and_noised():
    noised = privatize_update(
        np.full(40_000, 50.0), PrivacySettings(clip=200, noise=0.01), np.random.default_rng(0)
    )
    assert (noised.mean(), noised.std()) == pytest.approx((1, 2), abs=0.03)


@pytest.mark.parametrize(("noise", "update_count"), [(2, 1), (20, 30), (0.5, 4)])
def test_epsilon_bounds_exact_gaussian_mechanism_within_15_percent(noise, update_count):
    mu = 2 * np.sqrt(update_count) / noise
    exact = brentq(
        lambda epsilon: (
            norm.cdf(mu / 2 - epsilon / mu) - np.exp(epsilon) * norm.cdf(-mu / 2 - epsilon / mu) - 1e-5
        ),
        0,
        200,
    )
    assert exact <= compute_epsilon(PrivacySettings(noise=noise), update_count) <= 1.15 * exact


@pytest.mark.parametrize("head_width", [0, 16])
def test_dqn_learns_q_values_of_chain_mdp(head_width):
    # Action 1 moves from state 0 to 1, then terminates with reward 1. Action 0 terminates with reward 0.2.
    agent = DqnAgent(
        2,
        2,
        np.random.default_rng(0),
        trunk_widths=[32],
        head_width=head_width,
        discount=0.5,
        learning_rate=3e-3,
        target_update_interval=20,
    )
    states = np.eye(2)[[0, 0, 1, 1]]
    agent.store_transitions(
        states, [0, 1, 0, 1], [0.2, 0, 0.2, 1], np.eye(2)[[1] * 4], np.array([True, False, True, True])
    )
    agent.run_updates(400)
    assert agent.compute_q_values(np.eye(2)) == pytest.approx(np.array([[0.2, 0.5], [0.2, 1]]), abs=0.03)


def test_ddqn_is_near_optimal_and_pacer_halves_time_and_energy_on_mnist(shared_directory):
    changes = {"seeds": 1, "learning.algorithms": ["random", "ddqn", "optimal", "pacer"]}
    runs = wayside.run(shared_directory / "cases/mnist-selection.toml", changes=changes)[
        "learning"
    ].to_dicts()
    random, ddqn, optimal, pacer = runs
    assert all(run["reached_target"] for run in runs)
    assert optimal["round_cost_mean"] < ddqn["round_cost_mean"] < 1.1 * optimal["round_cost_mean"]
    assert ddqn["time_s"] < 0.6 * random["time_s"]
    assert pacer["time_s"] < random["time_s"] / 2
    assert pacer["energy_j"] < random["energy_j"] / 2


@pytest.mark.parametrize("head_width", [0, 3])
def test_q_network_gradient_matches_finite_differences(head_width):
    rng = np.random.default_rng(1)
    network = QNetwork(2, 3, [4], head_width, rng)
    states, weights = rng.normal(size=(5, 2)), rng.normal(size=(5, 3))
    initial_output = np.sum(network.forward(states) * weights)
    network.backward(weights)
    step = (1e-4 * network.gradient * rng.random(len(network.weights))).astype(np.float32)
    network.weights += step
    assert np.sum(network.forward(states) * weights) - initial_output == pytest.approx(
        step @ network.gradient, rel=0.01
    )
