"""End-to-end runs on a CUDA device. Every test is skipped without one."""

import numpy as np
import pytest
import torch
from safetensors.torch import load
from torch import nn

import wayside
from wayside.ml.models import build_model

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")

IMAGE_SHAPE, CLASS_COUNT = (1, 16, 16), 4


def create_arrays():
    """Return noisy copies of one image for each class, which overlap so that accuracy stays below 1."""
    rng = np.random.default_rng(0)
    class_means = rng.normal(size=(CLASS_COUNT, 1, 4, 4)).repeat(4, 2).repeat(4, 3)
    labels = rng.integers(CLASS_COUNT, size=1400)
    images = (0.2 * class_means[labels] + rng.normal(size=(len(labels), *IMAGE_SHAPE))).astype(np.float32)
    return {"x": images[:1000], "y": labels[:1000], "x_test": images[1000:], "y_test": labels[1000:]}


ARRAYS = create_arrays()


def build_batchnorm_dropout_model():
    return nn.Sequential(
        *(nn.Conv2d(1, 6, 5), nn.BatchNorm2d(6), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout2d(0.1), nn.Flatten()),
        *(nn.Linear(216, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Dropout(0.3), nn.Linear(32, CLASS_COUNT)),
    )


def build_self_seeding_model():
    torch.manual_seed(0)  # This reseeds the generator of every GPU too.
    return build_batchnorm_dropout_model()


def create_scenario(model, device, **settings):
    learning = {"algorithms": ["fedavg"], "task": {"data": ARRAYS}, "model": model, "device": device}
    return {
        "seeds": 1,
        "mobility": {"generator": "parked", "vehicles": 6},
        "sites": {"count": 1},
        "learning": learning | {"rounds": 8, "batch_size": 16} | settings,
    }


def run_scenario(scenario, output_directory, jobs=1):
    """Return the accuracy and the saved model's bytes of the first seed."""
    results = wayside.run(scenario, output_directory, jobs=jobs, report=False)
    (model_file,) = output_directory.glob("files/*-seed0-model.safetensors")
    return results["learning"]["accuracy"][0], model_file.read_bytes()


@pytest.mark.parametrize("batched", [True, False], ids=["batched", "sequential"])
@pytest.mark.parametrize("model", ["mlp", "cnn", build_batchnorm_dropout_model])
def test_cuda_run_is_repeatable_and_saved_model_scores_reported_accuracy_on_cpu(model, batched, tmp_path):
    scenario = create_scenario(model, "cuda", batched=batched)
    torch.manual_seed(1)
    accuracy, model_bytes = run_scenario(scenario, tmp_path / "first")
    torch.manual_seed(2)
    assert run_scenario(scenario, tmp_path / "second") == (accuracy, model_bytes)
    assert 0.5 < accuracy < 1

    module = build_model(model, IMAGE_SHAPE, CLASS_COUNT, None).eval()
    module.load_state_dict(load(model_bytes))
    predictions = module(torch.from_numpy(ARRAYS["x_test"])).argmax(1).numpy()
    assert np.mean(predictions == ARRAYS["y_test"]) == accuracy


def test_cuda_run_in_worker_processes_equals_run_in_calling_process(tmp_path):
    scenario = create_scenario("cnn", "cuda") | {"seeds": 2}
    assert run_scenario(scenario, tmp_path / "pool", jobs=2) == run_scenario(scenario, tmp_path / "serial")


@pytest.mark.parametrize("model", ["mlp", "cnn"])
def test_cuda_run_gives_weights_of_cpu_run(model, tmp_path):
    actual, expected = (
        load(run_scenario(create_scenario(model, device, rounds=1), tmp_path / device)[1])
        for device in ("cuda", "cpu")
    )
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("model", [build_batchnorm_dropout_model, build_self_seeding_model])
def test_run_preserves_callers_cuda_generator_state(model, device):
    torch.cuda.manual_seed(1)
    torch.rand(3, device="cuda")
    expected_state = torch.cuda.get_rng_state()
    wayside.run(create_scenario(model, device, rounds=2), jobs=1)
    assert torch.equal(torch.cuda.get_rng_state(), expected_state)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("model", [build_batchnorm_dropout_model, build_self_seeding_model])
def test_selection_env_preserves_callers_cuda_generator_state(model, device):
    pytest.importorskip("gymnasium")
    from wayside.gym import VehicleSelectionEnv

    torch.cuda.manual_seed(1)
    torch.rand(3, device="cuda")
    expected_state = torch.cuda.get_rng_state()
    env = VehicleSelectionEnv(create_scenario(model, device))
    env.reset(seed=0)
    assert torch.equal(torch.cuda.get_rng_state(), expected_state)
    for _ in range(3):
        torch.rand(3, device="cuda")
        expected_state = torch.cuda.get_rng_state()
        env.step(np.zeros(env.action_space.shape, np.float32))
        assert torch.equal(torch.cuda.get_rng_state(), expected_state)
