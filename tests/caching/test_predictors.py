"""Demand predictors, their neural layers, and the site forecast."""

import numpy as np
import polars as pl
import pytest
import torch
from worlds import SMALL_CITY, create_world

import wayside
from wayside.caching.predictors.dien_layers import InterestNetwork
from wayside.caching.predictors.dien_model import _sum_pairwise_products
from wayside.caching.predictors.site_forecast import SiteForecaster
from wayside.caching.surroundings import Surroundings
from wayside.io.datasets.catalogue import read_catalogue


@pytest.fixture(scope="module")
def sequential_scenario(tmp_path_factory):
    """Return a scenario in which each user requests one of 12 sequences of 40 items in order.

    Popularity therefore predicts the next request poorly.
    """
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("log") / "log.csv"
    user, episode = np.divmod(np.arange(400 * 40), 40)
    rows = {
        "time": 12 * user + episode,
        "user": user,
        "item": 40 * rng.integers(12, size=400)[user] + episode,
    }
    pl.DataFrame(rows).write_csv(path)
    return {"warmup": "3600 s", "caching": {"capacity": 100, "slot": "4 s", "requests": {"path": path}}}


@pytest.mark.parametrize(
    "name", ["item-cf", "user-cf", "sequence-knn", "lookahead", "deepfm", "dien", "dien-deepfm"]
)
def test_predictor_outperforms_popularity_on_sequential_requests(sequential_scenario, name):
    popularity_hit_ratio, predictor_hit_ratio = wayside.run(
        sequential_scenario, changes={"caching.algorithms": ["popularity", name]}
    )["caching"]["hit_ratio"]
    assert predictor_hit_ratio > 2 * popularity_hit_ratio


@pytest.mark.parametrize(("user_count", "candidate_count"), [(2, 5), (5, 2)])
def test_augru_matches_reference_equations(user_count, candidate_count):
    torch.manual_seed(0)
    layer, states, items = (
        InterestNetwork(3),
        torch.randn(4, user_count, 3),
        torch.randn(user_count, 3, candidate_count),
    )
    is_valid = torch.arange(4)[:, None] >= torch.arange(user_count) % 3
    actual = layer.evolve_interests(states, is_valid, items)
    for user in range(user_count):
        steps, interest = states[is_valid[:, user], user], torch.zeros(3)
        for state, attention_weight in zip(
            steps, (layer.attention(steps) @ items[user, :, 1]).softmax(0), strict=True
        ):
            input_terms, state_terms = (
                layer.input_projection(state).chunk(3),
                layer.state_projection(interest).chunk(3),
            )
            update = attention_weight * torch.sigmoid(input_terms[1] + state_terms[1])
            proposal = torch.tanh(
                (input_terms[2] + torch.sigmoid(input_terms[0] + state_terms[0]) * state_terms[2]) / 2
            )
            interest = (1 - update) * interest + update * proposal
        assert torch.allclose(actual[user, :, 1], interest, atol=1e-5)


def test_factorization_machine_sums_all_pairwise_products():
    assert _sum_pairwise_products(torch.tensor([[[1.0, 2], [3, 4], [5, 6]]])).item() == 11 + 17 + 39


def test_site_forecast_extrapolates_linearly_until_turn_is_observed():
    lap = [(0, -100, 0), (10, 0, 0), (11, 0, 10), (19, 0, 1000), (30, -100, 0)]
    path = [(30 * lap_index + time, x, y) for lap_index in range(9) for time, x, y in lap[:-1]]
    clock = np.zeros(1)
    forecaster = SiteForecaster(
        Surroundings(create_world([path], [(150, 0), (0, 1000)], site_range="100 m"), clock, 0), 2, 10
    )
    forecasts = []
    for clock[0] in np.arange(0.0, 240, 10):
        forecasts.append(forecaster.forecast_site_shares()[:, 0])
    assert forecasts[1].tolist() == [0.5, 0]
    assert forecasts[-2][1] > forecasts[-2][0]


def test_cafr_trains_on_vehicles_and_dqn_has_lower_delay_than_random_swaps(shared_directory):
    coin = {"name": "cafr", "placement": "coin", "label": "coin"}
    changes = {"seeds": 1, "warmup": "6 min", "mobility.end": "10 min", "caching.algorithms": ["cafr", coin]}
    dqn, coin = wayside.run(shared_directory / "cases/cafr-road.toml", changes=changes)["caching"].to_dicts()
    assert dqn["delay_mean_s"] < coin["delay_mean_s"]
    assert dqn["training_updates"] > 50


@pytest.mark.parametrize(
    ("name", "user_count", "item_count"),
    [("ml-100k", 943, 1682), ("ml-1m-without-ratings", 6040, 3883), ("ml-latest-small", 0, 9742)],
)
def test_movielens_catalogue_has_all_users_and_items(shared_directory, name, user_count, item_count):
    catalogue = read_catalogue(shared_directory / "data/ratings" / name)
    assert (len(catalogue.user_profiles), len(catalogue.items)) == (user_count, item_count)
    assert "Animation" in catalogue.items["1"][1]


@pytest.mark.parametrize("capacity", [0, 20, "20.5 MB"])
def test_predictors_support_every_placement(capacity):
    algorithms = [
        {"name": name, "placement": placement, "audience": "predicted", "label": f"{name} {placement}"}
        for name in ("popularity", "item-cf", "lookahead", "clairvoyant")
        for placement in ("top", "cooperative", "dqn", "coin")
    ]
    caching = {"algorithms": algorithms, "capacity": capacity, "requests": {"items": 100}, "slot": "15 min"}
    hits = wayside.run(SMALL_CITY | {"caching": caching})["caching"]["hits"]
    assert ((hits > 0) == bool(capacity)).all()
