"""Local training: the batched and compiled trainers against sequential PyTorch SGD."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

import wayside
from wayside import InputError
from wayside.ml.settings import TrainingSettings
from wayside.ml.task import LearningTask, Samples
from wayside.ml.training.trainer import Trainer, create_generators, use_deterministic_torch

RNG = np.random.default_rng(0)
IMAGES = (RNG.integers(256, size=(120, 1, 16, 16)) * (RNG.random((120, 1, 16, 16)) < 0.2)).astype(np.uint8)
LABELS = RNG.integers(3, size=120)


class CustomCnn(nn.Module):
    """A typical user-defined model: functional calls between layers, a view, and a residual connection."""

    def __init__(self):
        super().__init__()
        self.first, self.second = (
            nn.Conv2d(1, 6, 3, padding=1),
            nn.Conv2d(6, 6, 3, padding="same", bias=False),
        )
        self.third, self.last = nn.Conv2d(6, 4, 3), nn.Linear(4 * 6 * 6, 3)

    def forward(self, x):
        x = functional.relu(functional.max_pool2d(self.first(x), 2))
        x = torch.tanh(self.third(x + self.second(x)))
        return functional.log_softmax(self.last(x.view(x.size(0), -1)), dim=1)


class CustomMlp(nn.Module):
    def __init__(self, inputs, classes):
        super().__init__()
        self.first, self.last = nn.Linear(inputs, 119), nn.Linear(119, classes)

    def forward(self, x):
        return self.last(functional.relu(self.first(x.view(-1, 256))))


class ReusedLayerMlp(CustomMlp):
    def forward(self, x):
        x = x.flatten(1)
        return self.last(self.first(x) * self.first(1 - x))


class BatchCenteringMlp(CustomMlp):
    def forward(self, x):
        return super().forward(x - x.mean(0))


class ScaledMlp(CustomMlp):
    def __init__(self, inputs, classes):
        super().__init__(inputs, classes)
        self.scale = nn.Parameter(torch.ones(1))

    def forward(self, x):
        return super().forward(x) * self.scale


def make_model_factory(*layer_factories):
    return lambda: nn.Sequential(
        nn.Flatten(), *(build_layer() for build_layer in layer_factories), nn.Linear(20, 3)
    )


def build_input_layer():
    return nn.Linear(256, 20)


def freeze_bias(layer):
    layer.bias.requires_grad_(False)
    return layer


MODELS = {
    "mlp": ("mlp", "CompiledMlpTrainer"),
    "custom mlp": (CustomMlp, "CompiledMlpTrainer"),
    "cnn": ("cnn", "BatchedTrainer"),
    "custom cnn": (CustomCnn, "BatchedTrainer"),
    "relu6": (make_model_factory(build_input_layer, nn.ReLU6), "BatchedTrainer"),
    "in place": (make_model_factory(build_input_layer, lambda: nn.LeakyReLU(inplace=True)), "BatchedTrainer"),
    "frozen bias": (make_model_factory(lambda: freeze_bias(build_input_layer()), nn.ReLU), "BatchedTrainer"),
    "cumulative average": (
        make_model_factory(build_input_layer, lambda: nn.BatchNorm1d(20, momentum=None)),
        "SequentialTrainer",
    ),
    "layer norm": (make_model_factory(build_input_layer, lambda: nn.LayerNorm(20)), "BatchedTrainer"),
    "batch norm": (make_model_factory(build_input_layer, lambda: nn.BatchNorm1d(20)), "BatchedTrainer"),
    "frozen": (
        make_model_factory(lambda: build_input_layer().requires_grad_(False), nn.ReLU),
        "BatchedTrainer",
    ),
    "reused layer": (ReusedLayerMlp, "SequentialTrainer"),
    "batch centering": (BatchCenteringMlp, "SequentialTrainer"),
    "extra parameter": (ScaledMlp, "SequentialTrainer"),
}


def create_trainer(model, **settings):
    samples = Samples(IMAGES, LABELS, 1 / 255)
    task = LearningTask(samples, samples, 3, np.arange(120), np.array([0, 120]), np.zeros(120), 120, 1.0)
    with use_deterministic_torch(create_generators(0)):
        return Trainer(
            task, TrainingSettings.parse({"model": model, "batch_size": 8, "epochs": 2} | settings)
        )


def compute_updates(trainer, proximal=0.0):
    weights = trainer.initial_weights
    client_data = [
        (weights, range(19)),
        (weights * 0.9, range(19, 61)),
        (weights, range(61, 70)),
        (weights, range(66, 85)),
    ]
    client_batches = [
        trainer.create_batches(start, np.array(rows), np.random.default_rng(1)) for start, rows in client_data
    ]
    return trainer.train_clients(client_batches, 0.03, proximal)


def assert_updates_close(actual_updates, expected_updates):
    for actual, expected in zip(actual_updates, expected_updates, strict=True):
        assert np.linalg.norm(actual - expected) < 2e-3 * np.linalg.norm(expected)


@pytest.mark.parametrize("proximal", [0, 2.0])
@pytest.mark.parametrize("name", MODELS)
def test_batched_update_matches_sequential_update(name, proximal):
    model, expected_trainer = MODELS[name]
    batched, sequential = create_trainer(model), create_trainer(model, batched=False)
    assert (type(batched._local).__name__, bool(batched.fallback_reason)) == (
        expected_trainer,
        expected_trainer == "SequentialTrainer",
    )
    assert_updates_close(compute_updates(batched, proximal), compute_updates(sequential, proximal))
    assert batched.serialize_weights(sequential.initial_weights) == sequential.serialize_weights(
        sequential.initial_weights
    )


def test_sequential_trainer_matches_pytorch_sgd_with_proximal_term():
    trainer = create_trainer(CustomCnn, batched=False)
    client_batches = trainer.create_batches(trainer.initial_weights, np.arange(20), np.random.default_rng(0))
    change, module = trainer.train_clients([client_batches], 0.1, 3.0)[0][0], trainer._module
    trainer._local.layout.load_weights(client_batches.start_weights)
    optimizer, starts = (
        torch.optim.SGD(module.parameters(), 0.1),
        [parameter.detach().clone() for parameter in module.parameters()],
    )
    for batch in client_batches.batches:
        rows = batch[batch >= 0]
        loss = functional.cross_entropy(module(torch.tensor(IMAGES[rows]) / 255), torch.tensor(LABELS[rows]))
        loss += 1.5 * sum(
            (parameter - start).square().sum()
            for parameter, start in zip(module.parameters(), starts, strict=True)
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    assert change == pytest.approx(
        trainer._local.layout.read_weights() - client_batches.start_weights, abs=1e-5
    )


def test_dropout_is_batched_and_disabled_in_evaluation():
    trainer = create_trainer(make_model_factory(build_input_layer, nn.ReLU, nn.Dropout))
    assert type(trainer._local).__name__ == "BatchedTrainer"
    assert not np.array_equal(compute_updates(trainer)[0], compute_updates(trainer)[0])
    assert trainer.evaluate_weights(trainer.initial_weights) == trainer.evaluate_weights(
        trainer.initial_weights
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
@pytest.mark.parametrize("model", ["mlp", "cnn", "batch norm", "frozen", "cumulative average"])
def test_cuda_update_matches_cpu_update(model):
    model = MODELS[model][0]
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        assert_updates_close(
            compute_updates(create_trainer(model, device="cuda")), compute_updates(create_trainer(model))
        )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": make_model_factory()}, "fails on a batch"),
        ({"model": make_model_factory(build_input_layer), "device": "cuda:99"}, "no .cuda:99"),
    ],
)
def test_invalid_model_or_device_is_rejected(settings, message):
    with pytest.raises(InputError, match=message):
        create_trainer(**settings)


def test_user_model_is_trained_hashed_and_saved_without_pickle(write_file, tmp_path):
    source = write_file(
        "mine.py", "from torch import nn\ndef Net(inputs, classes):\n    return nn.Linear(inputs, classes)\n"
    )
    x = np.random.default_rng(0).normal(size=(400, 2)).astype(np.float32)
    np.savez(tmp_path / "d.npz", x=x, y=np.where(x[:, 0] > x[:, 1], "b", "a"))
    scenario = '[mobility]\ngenerator = "parked"\nvehicles = 4\n[sites]\ncount = 1\n[learning]\n'
    scenario += 'algorithms = ["fedprox"]\nmodel = "mine.py:Net"\ntask = { path = "d.npz" }'
    results = wayside.run(write_file("s.toml", scenario), tmp_path / "out")
    assert results["learning"]["accuracy"][0] > 0.9
    assert str(source.resolve()) in results.manifest["inputs"]
    model = nn.Linear(2, 2)
    model.load_state_dict(load_file(tmp_path / "out/files/learning-1-fedprox-seed0-model.safetensors"))
    assert model(torch.tensor([[2.0, -2], [-2, 2]])).argmax(1).tolist() == [1, 0]
