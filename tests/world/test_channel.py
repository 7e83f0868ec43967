import math

import numpy as np
import pytest
from numba import njit
from scipy.special import exp1
from worlds import SMALL_CITY, create_world

import wayside
from wayside.world.radio.random_fields import sample_correlated_normal

NO_SHADOWING_OR_FADING = {"shadowing": False, "fading": False}


def compute_rates(distance, times=(0.0,), ends=(0, 1), seed=0, **radio):
    """Return the link rates (bytes/s) between a stationary vehicle (node 0) and a site (node 1)."""
    channel = create_world([[(0, 0, 0), (1e6, 0, 0)]], [(distance, 0)], **radio).create_channel(seed)
    return channel.compute_rates(*(np.full(len(times), end) for end in ends), np.array(times))


def compute_shannon_rate(snr_db):
    return 10e6 * math.log2(1 + 10 ** (snr_db / 10)) / 8


@pytest.mark.parametrize(
    ("model", "loss"),
    [
        ("highway", 32.4 + 20 * math.log10(300) + 20 * math.log10(5.9)),
        ("macro-cell", 128.1 + 37.6 * math.log10(math.hypot(300, 23.5) / 1000)),
    ],
)
def test_rate_equals_shannon_capacity_after_path_loss(model, loss):
    snr_db = 23 + 3 + 8 - loss - (-174 + 70)
    assert compute_rates(300, model=model, **NO_SHADOWING_OR_FADING)[0] == pytest.approx(
        compute_shannon_rate(snr_db - 5)
    )
    assert compute_rates(300, ends=(1, 0), model=model, **NO_SHADOWING_OR_FADING)[0] == pytest.approx(
        compute_shannon_rate(snr_db - 9)
    )


def test_urban_line_of_sight_probability_matches_formula():
    los_loss, nlos_loss = 38.77 + 16.7 * 2 + 18.2 * math.log10(5.9), 36.85 + 30 * 2 + 18.9 * math.log10(5.9)
    rates = np.array([compute_rates(100, seed=seed, **NO_SHADOWING_OR_FADING)[0] for seed in range(400)])
    assert np.unique(rates) == pytest.approx(
        [compute_shannon_rate(133 - nlos_loss), compute_shannon_rate(133 - los_loss)]
    )
    assert np.mean(rates == rates.max()) == pytest.approx(1.05 * math.exp(-1.14), abs=0.06)


def test_rayleigh_fading_gives_the_ergodic_capacity():
    snr = 2 ** (compute_rates(2000, model="highway", **NO_SHADOWING_OR_FADING)[0] * 8 / 10e6) - 1
    faded_rates = compute_rates(2000, np.arange(50_000.0), model="highway", shadowing=False)
    assert faded_rates.mean() == pytest.approx(
        10e6 / 8 * math.exp(1 / snr) * exp1(1 / snr) / math.log(2), rel=0.01
    )


def test_shadowing_decorrelates_with_distance():
    values = njit(lambda count: np.array([sample_correlated_normal(7, index / 4) for index in range(count)]))(
        200_000
    )
    assert (values.mean(), values.std()) == pytest.approx((0, 1), abs=0.02)
    for lag in (1, 4, 8):
        assert np.corrcoef(values[lag:], values[:-lag])[0, 1] == pytest.approx(math.exp(-lag / 4), abs=0.02)


def test_rate_is_constant_for_stationary_shadowing_and_fixed_rate():
    assert len(set(compute_rates(300, [0, 50, 900], fading=False))) == 1
    assert compute_rates(300, [0, 50], rate="5 B/s").tolist() == [5, 5]


def test_bandwidth_affects_all_studies_and_latency_bound_holds():
    routing = {"algorithms": ["epidemic", "bound"], "ttl": "10 min", "messages": {"size": "5 MB"}}
    studies = {
        "routing": routing,
        "caching": {"algorithms": ["lru"]},
        "learning": {"algorithms": ["all"], "rounds": 2},
    }
    wide, narrow = (
        wayside.run(SMALL_CITY | studies | {"radio": radio}) for radio in ({}, {"bandwidth": "200 kHz"})
    )
    assert narrow["routing"]["delivered"][1] < wide["routing"]["delivered"][1]
    assert narrow["caching"]["delay_mean_s"][0] > wide["caching"]["delay_mean_s"][0]
    assert narrow["learning"]["time_s"][0] > wide["learning"]["time_s"][0]
    epidemic_latencies, bound_latencies = (
        wide.tables["routing_messages"]["latency_s"].fill_null(np.inf).to_numpy().reshape(2, -1)
    )
    assert (bound_latencies <= epidemic_latencies + 1e-9).all()
