"""Constants, running statistics, per-vehicle buffers and non-finite updates."""

import random

import numpy as np
import pytest
import torch
from safetensors.torch import load
from torch import nn
from worlds import SMALL_CITY

import wayside
from wayside import InputError
from wayside.learning import Aggregator
from wayside.ml.federated.running_statistics import average_statistics, limit_noisy_decrease
from wayside.ml.schemes.aggregators import FedAvg

FEATURES = (np.random.default_rng(0).normal(size=(360, 4)) * [0.05, 0.05, 1, 1]).astype(np.float32)
LABELS = (FEATURES[:, 0] > FEATURES[:, 1]).astype(int)
DATA = {"x": FEATURES[:240], "y": LABELS[:240], "x_test": FEATURES[240:], "y_test": LABELS[240:]}


def run_learning(world=None, **settings):
    world = world or {"mobility": {"generator": "parked", "vehicles": 4}, "sites": {"count": 1}}
    defaults = {"algorithms": ["fedavg"], "task": {"data": DATA}, "rounds": 8, "batch_size": 10}
    return wayside.run(world | {"learning": defaults | settings}, jobs=1)


def build_batchnorm_model():
    return nn.Sequential(nn.BatchNorm1d(4, momentum=0.5), nn.Linear(4, 2))


class CustomNormalization(nn.Module):
    """Assigns new tensors to its running variance, and counts its training steps."""

    def __init__(self):
        super().__init__()
        self.register_buffer("variance", torch.ones(4))
        self.register_buffer("step_count", torch.tensor(0))
        self.linear = nn.Linear(4, 2)

    def forward(self, inputs):
        if self.training:
            self.step_count += 1
            self.variance = torch.lerp(self.variance, inputs.square().mean(0), 0.5)
        return self.linear(inputs / self.variance.sqrt())


class LogInputLinear(nn.Linear):
    def forward(self, inputs):
        return super().forward((inputs + 2).log())


def score_saved_model(module, model_bytes):
    module.load_state_dict(load(model_bytes))
    return float(np.mean(module.eval()(torch.tensor(DATA["x_test"])).argmax(1).numpy() == DATA["y_test"]))


def test_statistics_are_a_convex_combination_weighted_by_samples():
    merged = average_statistics(np.array([1.0]), np.array([[0.0], [4.0]]), np.array([3, 1]), 0.25)
    assert merged.tolist() == [1.0]
    limited = limit_noisy_decrease(np.array([1.0, 1.0]), np.array([-3.0, -3.0]), np.array([True, False]))
    assert limited.tolist() == [0.5, -3.0]


@pytest.mark.parametrize(
    ("model", "name"), [(build_batchnorm_model, "0.running_var"), (CustomNormalization, "variance")]
)
def test_variance_is_valid_and_the_saved_model_scores_as_reported_under_every_scheme(model, name):
    algorithms = [
        *("central", "fedavg", "fedasync", "mobility-async"),
        {"name": "fedbuff", "buffer": 2, "server_rate": 4},
        {"name": "fedavg", "compression": {"top_k": 0.2, "bits": 2}, "label": "compressed"},
        {"name": "fedasync", "privacy": {"noise": 2}, "label": "private"},
    ]
    results = run_learning(model=model, algorithms=algorithms)
    for accuracy, model_bytes in zip(results["learning"]["accuracy"], results.files.values(), strict=True):
        assert (load(model_bytes)[name] > 0).all()
        assert score_saved_model(model(), model_bytes) == accuracy
    fedavg_variance = load(results.files["learning-2-fedavg-seed0-model.safetensors"])[name]
    assert fedavg_variance.numpy() == pytest.approx(FEATURES.var(axis=0), rel=0.4)


def test_statistics_are_counted_in_the_upload_hidden_from_the_aggregator_and_noised():
    sizes = set()

    class SizeRecordingFedAvg(FedAvg):
        def aggregate(self, weights, updates):
            sizes.update({len(weights), updates.change.shape[1], len(updates.start[0])})
            return super().aggregate(weights, updates)

    results = run_learning(
        model=build_batchnorm_model,
        algorithms=[SizeRecordingFedAvg],
        rounds=1,
        privacy={"clip": 1e-4, "noise": 1},
    )
    assert (sizes, results["learning"]["bytes_up"][0]) == ({8 + 10}, 4 * 4 * (8 + 10 + 8))
    # Unclipped, the first variance would fall to 0.02.
    assert load(*results.files.values())["0.running_var"].numpy() == pytest.approx(1, abs=1e-3)


def test_batched_and_sequential_training_save_same_model():
    batched, sequential = (
        load(*run_learning(model=build_batchnorm_model, batched=is_batched).files.values())
        for is_batched in (True, False)
    )
    torch.testing.assert_close(batched, sequential, atol=1e-3, rtol=1e-3)


def test_integer_buffer_is_kept_by_each_vehicle():
    counts = []

    class StepCountRecorder(CustomNormalization):
        def forward(self, inputs):
            counts.extend([int(self.step_count)] * self.training)
            return super().forward(inputs)

    results = run_learning(model=StepCountRecorder, rounds=2, batch_size=60)
    assert counts[-8:] == [0, 0, 0, 0, 1, 1, 1, 1]
    assert load(*results.files.values())["step_count"] == 0


def test_asynchronous_run_that_ends_in_mid_round_saves_the_scored_model():
    world = {"mobility": {"generator": "parked", "vehicles": 4, "end": "30 s"}, "sites": {"count": 1}}

    class RandomWeightAggregator(Aggregator):
        asynchronous = True

        def aggregate(self, weights, updates):
            return self.rng.normal(size=len(weights))

    settings = {
        "per_round": 3,
        "round_every": "40 s",
        "devices": {"cpu": ["10 kHz", "1 MHz"], "min_cpu": "1 kHz"},
    }
    results = run_learning(
        world, model=build_batchnorm_model, algorithms=[RandomWeightAggregator], **settings
    )
    assert (
        score_saved_model(build_batchnorm_model(), *results.files.values())
        == results["learning"]["accuracy"][0]
    )


@pytest.mark.parametrize(
    ("settings", "expected_hint"),
    [
        ({"learning_rate": 1e12}, "Lower `learning_rate`"),
        ({"learning_rate": 1e12, "privacy": {"noise": 0.1}}, "Lower `learning_rate`"),
        ({"model": lambda: LogInputLinear(4, 2)}, "even with no training step"),
        ({"model": lambda: LogInputLinear(4, 2), "privacy": {"noise": 0.1}}, "even with no training step"),
        ({"privacy": {"noise": 1e9}}, "Lower `privacy.noise`"),
    ],
)
def test_non_finite_updates_are_counted_and_their_cause_is_named(settings, expected_hint):
    results = run_learning(**settings)
    assert results["learning"]["updates_non_finite"][0] > 0
    assert expected_hint in results.manifest["notes"][-1]
    assert all(tensor.isfinite().all() for tensor in load(*results.files.values()).values())


def test_nan_aggregate_error_names_aggregator():
    class NanAggregator(Aggregator):
        def aggregate(self, weights, updates):
            return weights * np.nan

    with pytest.raises(InputError, match=r"NanAggregator\.aggregate returned infinite or NaN"):
        run_learning(algorithms=[NanAggregator])


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({"learning.model": build_batchnorm_model, "learning.hidden": [8]}, "hidden"),
        ({"learning.task": {"data": DATA, "test_share": 0.2}}, "test_share"),
        ({"learning.aggregation": {"name": "fedavg", "selection": "oort"}}, "selection"),
        ({"radio.bandwidth": "20 MHz"}, "bandwidth"),
        ({"sites.columns": "x,y"}, "columns"),
    ],
)
def test_setting_without_effect_is_rejected(changes, key):
    with pytest.raises(InputError, match=f"`{key}`"):
        wayside.run(SMALL_CITY | {"learning": {}}, changes=changes)


def test_run_preserves_callers_random_generator_states(monkeypatch):
    def get_states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    monkeypatch.setattr(torch.cuda, "manual_seed_all", pytest.fail)
    expected_states = get_states()
    studies = {
        "routing": {"algorithms": ["direct"]},
        "caching": {"algorithms": ["deepfm"]},
        "learning": {"rounds": 1},
    }
    wayside.run(SMALL_CITY | studies, jobs=1)
    assert get_states() == expected_states


class CenteringLinear(nn.Linear):
    """Subtracts a running mean, whose updates start after `delay` steps."""

    def __init__(self, delay=0, persistent=True):
        super().__init__(4, 2)
        self.register_buffer("mean", torch.full((4,), 5.0), persistent)
        self.delay, self.step_count = delay, 0

    def forward(self, inputs):
        self.step_count += self.training
        if self.training and self.step_count > self.delay:
            self.mean = 0.5 * self.mean + 0.5 * inputs.mean(0)
        return super().forward(inputs - self.mean)


@pytest.mark.parametrize("delay", [0, 10])
def test_statistic_that_starts_to_change_late_is_federated(delay):
    saved = load(*run_learning(model=lambda: CenteringLinear(delay)).files.values())
    assert saved["mean"].numpy() == pytest.approx(FEATURES.mean(axis=0), abs=0.3)


@pytest.mark.parametrize(
    ("build_model", "message"),
    [
        (lambda: CenteringLinear(persistent=False), "neither federated nor saved"),
        (lambda: CenteringLinear(300), "trial steps"),
    ],
)
def test_statistic_that_cannot_be_federated_is_rejected(build_model, message):
    with pytest.raises(InputError, match=message):
        run_learning(model=build_model, batch_size=1)


def test_setup_checks_do_not_leak_sample_data_into_model():
    class DataInitialized(nn.Linear):
        def __init__(self):
            super().__init__(4, 2)
            self.register_buffer("offset", torch.zeros(4))
            self.is_initialized = False

        def forward(self, inputs):
            if not self.is_initialized:
                self.offset, self.is_initialized = inputs.mean(0), True
            return super().forward(inputs - self.offset)

    results = run_learning(model=DataInitialized, rounds=1, privacy={"clip": 1e-5, "noise": 1})
    assert load(*results.files.values())["offset"].abs().max() < 1e-4
    assert "`is_initialized`" in results.manifest["notes"][-1]


@pytest.mark.filterwarnings("ignore:.*weight_norm.*")
def test_lazy_and_reparametrized_layers_train():
    def build_model():
        return nn.Sequential(nn.LazyLinear(8), nn.LazyBatchNorm1d(), nn.utils.weight_norm(nn.Linear(8, 2)))

    results = run_learning(model=build_model, rounds=30)
    assert results["learning"]["accuracy"][0] > 0.7
