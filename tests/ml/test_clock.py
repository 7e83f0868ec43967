"""Round time and energy against closed-form values.

The model has 16 B. Each vehicle has 10 samples of 4 B, which take 3,200 cycles to train on.
"""

import numpy as np
import pytest
from worlds import create_world

from wayside import InputError
from wayside.learning import Plan, Selector
from wayside.learning.service import LearningTrial
from wayside.learning.settings import LearningSettings
from wayside.learning.workload.datasets import load_dataset
from wayside.ml.federated.fleet import LearningInputs
from wayside.ml.schemes.aggregators import FedAsync, FedBuff, MobilityAsync
from wayside.ml.schemes.simple import All, Central, Optimal, Staying

STATIONARY_PATH = [(0, 0, 0), (1000, 0, 0)]
PASSING_PATH = [(0, 0, 0), (1, 10, 0), (100, 1000, 0)]  # In range from 0 to 10 s, and from 60 to 80 s.
DEVICES = {
    "cpu": "1.6 kHz",
    "min_cpu": "1 Hz",
    "cycles_per_bit": 10,
    "capacitance": 1e-9,
    "radio_power": "2 W",
}
TRAINING_ENERGY_J = 1e-9 * 1600**2 * 3200


def run_scheme(scheme, paths, radio=None, devices=None, start=0.0, **settings):
    radio = {"rate": "4 B/s"} if radio is None else radio
    world = create_world(paths, [(0, 0), (700, 0)], site_range="100 m", **{"wire_rate": "16 B/s"} | radio)
    x = np.linspace(-1, 1, 10 * len(paths))
    task = {"data": {"x": x, "y": x > 0, "x_test": x, "y_test": x > 0}}
    defaults = {"task": task, "hidden": [], "rounds": 1, "devices": DEVICES | (devices or {})}
    settings = LearningSettings.parse(defaults | settings)
    inputs = LearningInputs.from_world(
        world, load_dataset(settings.task).create_task(world, settings.task, 0), settings, start, 0
    )
    return LearningTrial(inputs, settings, world.movement.vehicle_names).run_algorithm(scheme)


def get_approx_metrics(outcome, *names):
    return pytest.approx([outcome.metrics[name] for name in names])


def test_round_cost_sums_download_training_upload_and_wired_transfer():
    outcome = run_scheme(All(), [STATIONARY_PATH] * 2, rounds=2)
    assert get_approx_metrics(outcome, "time_s", "energy_j", "bytes_up", "bytes_wired") == [
        22,
        4 * (TRAINING_ENERGY_J + 16),
        64,
        32,
    ]


@pytest.mark.parametrize(
    ("settings", "end_time", "expected_bytes"),
    [({}, 63, 16), ({"resume": False}, 65, 24), ({"macro_cell": True}, 19, 16)],
)
def test_interrupted_upload_resumes_restarts_or_uses_macro_cell(settings, end_time, expected_bytes):
    assert get_approx_metrics(
        run_scheme(All(), [PASSING_PATH], start=2.0, **settings), "time_s", "bytes_up"
    ) == [end_time - 2, expected_bytes]


def test_lost_update_consumes_energy_and_server_waits_until_deadline():
    outcome = run_scheme(All(), [PASSING_PATH], start=2.0, deadline="30 s")
    assert get_approx_metrics(outcome, "time_s", "updates_lost", "energy_j", "bytes_up") == [
        30,
        1,
        TRAINING_ENERGY_J + 12,
        8,
    ]
    assert outcome.tables["series"]["loss"].n_unique() == 1


def test_vehicles_at_same_site_share_bandwidth():
    radio = {
        "model": "highway",
        "shadowing": False,
        "fading": False,
        "bandwidth": "1 Hz",
        "wire_rate": "1 TB/s",
    }
    other_site_path = [(0, 700, 0), (1000, 700, 0)]
    single_time, separate_sites_time, same_site_time = (
        run_scheme(All(), paths, radio).metrics["time_s"] - 2
        for paths in ([STATIONARY_PATH], [STATIONARY_PATH, other_site_path], [STATIONARY_PATH] * 2)
    )
    assert (separate_sites_time, same_site_time) == pytest.approx((single_time, 2 * single_time))


def test_vehicle_stops_when_battery_is_below_round_energy():
    outcome = run_scheme(All(), [STATIONARY_PATH], devices={"battery": "60 J"}, rounds=5)
    assert outcome.metrics["rounds"] == 2
    assert outcome.tables["vehicles"]["battery_j"][0] == pytest.approx(60 - 2 * (TRAINING_ENERGY_J + 16))


def test_half_cpu_frequency_doubles_time_and_quarters_energy():
    class HalfFrequencySelector(Selector):
        def select(self, candidates, count):
            return Plan(candidates.vehicle, candidates.cpu / 2, passes=3)

    assert get_approx_metrics(
        run_scheme(HalfFrequencySelector(), [STATIONARY_PATH]), "time_s", "energy_j"
    ) == [9 + 12, 3 * TRAINING_ENERGY_J / 4 + 16]


def test_selecting_non_candidate_is_rejected():
    class NonCandidateSelector(Selector):
        def select(self, candidates, count):
            return [7]

    with pytest.raises(InputError, match="not a candidate"):
        run_scheme(NonCandidateSelector(), [STATIONARY_PATH])


@pytest.mark.parametrize("scheme", [Staying, Optimal, MobilityAsync])
def test_vehicle_about_to_leave_coverage_is_not_selected(scheme):
    outcome = run_scheme(scheme(), [PASSING_PATH, STATIONARY_PATH], start=2.0, per_round=1)
    assert outcome.tables["vehicles"]["updates"].to_list() == [0, 1]


def test_asynchronous_aggregation_does_not_wait_for_vehicle_out_of_coverage():
    aggregated = []

    class RecordingAggregator(FedAsync):
        def aggregate(self, weights, updates):
            aggregated.append((int(updates.vehicle[0]), int(updates.staleness[0])))
            return super().aggregate(weights, updates)

    outcome = run_scheme(
        RecordingAggregator(), [PASSING_PATH, STATIONARY_PATH], start=2.0, per_round=2, rounds=4
    )
    assert aggregated[:7] == [(1, 0)] * 5 + [(0, 5), (1, 1)]
    assert outcome.tables["series"]["time_s"].is_sorted()


def test_fedbuff_defers_aggregation_until_buffer_is_full():
    assert (
        run_scheme(FedBuff(buffer=3), [STATIONARY_PATH] * 2, per_round=2).tables["series"]["loss"].n_unique()
        == 1
    )


def test_late_update_is_added_to_next_update():
    changes = []

    class RecordingAggregator(MobilityAsync):
        def aggregate(self, weights, updates):
            changes.append(updates.change[0])
            return weights

    for weight in (0, 0.5):
        run_scheme(
            RecordingAggregator(late_weight=weight, selection="all"),
            [PASSING_PATH],
            start=2.0,
            deadline="30 s",
            per_round=1,
            rounds=2,
        )
    assert changes[1] == pytest.approx(1.5 * changes[0], abs=1e-6)


@pytest.mark.parametrize(("resend", "expected_bytes"), [(True, 100), (False, 50)])
def test_central_uploads_raw_samples(resend, expected_bytes):
    assert (
        run_scheme(Central(resend=resend), [STATIONARY_PATH], rounds=2).metrics["bytes_up"] == expected_bytes
    )


def test_compressed_bytes_are_counted_as_sent():
    # Two of four values in 8 bits each, a mask of 4 bits, and a scale.
    outcome = run_scheme(All(compression={"top_k": 0.5, "bits": 8}), [STATIONARY_PATH])
    assert get_approx_metrics(outcome, "bytes_up", "time_s") == [7, 4 + 2 + 7 / 4 + 1]


def test_privacy_hides_loss_and_enforces_epsilon_budget():
    class LossCheckingSelector(All):
        def observe(self, report):
            assert np.isnan(report.loss).all()

    outcome = run_scheme(
        LossCheckingSelector(privacy={"noise": 8, "max_epsilon": 2}), [STATIONARY_PATH], rounds=20
    )
    assert 0 < outcome.metrics["rounds"] < 20
    assert 1.5 < outcome.metrics["epsilon_max"] <= 2
