"""CPU time of a federated round on MNIST against pfl: 10 vehicles, 600 images each, one epoch, one thread.

With `--device cuda`, both train on the GPU and the times are wall-clock times.
"""

import argparse
import statistics
from functools import partial
from importlib.metadata import version

import numpy as np
import torch
from measure import get_shared_path, report_target
from pfl_round import read_clock, time_pfl_rounds

import wayside
from wayside.io.datasets.images import read_images
from wayside.ml.models import build_model
from wayside.ml.schemes.simple import RandomSelector

CASES = [("mlp", 10, 4), ("mlp", 50, 2), ("cnn", 10, 2), ("cnn", 50, 2)]
# Options of the local SGD, and whether cuDNN autotunes and the backward pass runs on the calling thread.
PFL_CUDA_CONFIGURATIONS = {"default": ({}, False), "tuned": ({}, True), "fused": ({"fused": True}, True)}


def run_case(model, batch_size, rounds, selector="random", device="cpu"):
    learning = {"algorithms": [selector], "model": model, "batch_size": batch_size, "rounds": rounds}
    changes = {f"learning.{key}": value for key, value in (learning | {"device": device}).items()}
    changes |= {"seeds": 1, "learning.target_accuracy": None, "learning.score_every": rounds}
    return wayside.run(get_shared_path("cases/mnist-selection.toml"), changes=changes)["learning"]


def time_wayside_round(model, batch_size, rounds):
    """Return the whole run's CPU seconds (simulation, set-up and two evaluations) divided by `rounds`."""
    return run_case(model, batch_size, rounds)["cpu_s"][0] / rounds


def time_wayside_on_cuda(model, batch_size, rounds):
    """Return the median seconds of a round, and those of all of `wayside.run` divided by `rounds`."""
    round_end_times = []

    class TimedRandom(RandomSelector):
        def observe(self, report):
            round_end_times.append(read_clock("cuda"))

    start_time = read_clock("cuda")
    row = run_case(model, batch_size, rounds, TimedRandom, "cuda").row(0, named=True)
    total_seconds = read_clock("cuda") - start_time
    assert (len(round_end_times), row["updates"], row["updates_lost"]) == (rounds, 10 * rounds, 0)
    return np.median(np.diff(round_end_times)), total_seconds / rounds


def time_pfl_on_cuda(model, vehicle_datasets, batch_size, rounds):
    """Return the median seconds of a round for each of pfl's configurations, by name."""
    medians = {}
    for name, (sgd_options, is_tuned) in PFL_CUDA_CONFIGURATIONS.items():
        module = build_model(model, (1, 28, 28), 10, None)
        optimizer = partial(torch.optim.SGD, **sgd_options)
        with (
            torch.backends.cudnn.flags(enabled=True, benchmark=is_tuned, allow_tf32=True),
            torch.autograd.set_multithreading_enabled(not is_tuned),
        ):
            times = time_pfl_rounds(module, vehicle_datasets, batch_size, rounds, "cuda", optimizer)
        medians[name] = statistics.median(times)
    return medians


def compare_on_cuda(vehicle_datasets):
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, pfl {version('pfl')}", flush=True)
    for model, batch_size, _ in CASES:
        pfl_medians = time_pfl_on_cuda(model, vehicle_datasets, batch_size, rounds=10)
        run_case(model, batch_size, rounds=2, device="cuda")  # Loads kernels, as pfl's untimed round does.
        median, amortized_seconds = time_wayside_on_cuda(model, batch_size, rounds=40)
        pfl_figures = ", ".join(f"{seconds:.4f} s {name}" for name, seconds in pfl_medians.items())
        print(
            f"{model}, batch {batch_size}: {median:.4f} s ({amortized_seconds:.4f} s "
            "with loading, set-up and "
            f"evaluation), pfl {pfl_figures}: {min(pfl_medians.values()) / median:.1f}× against its fastest",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    device = parser.parse_args().device
    if device == "cuda" and not torch.cuda.is_available():
        parser.error("--device is cuda, but PyTorch finds no CUDA device")
    torch.set_num_threads(1)
    arrays = read_images(get_shared_path("data/images/mnist"))
    images, labels = torch.tensor(arrays["x"])[:, None] / 255, torch.tensor(arrays["y"]).long()
    vehicle_datasets = list(zip(images.split(600), labels.split(600), strict=True))
    if device == "cuda":
        compare_on_cuda(vehicle_datasets)
        return
    for model, batch_size, min_speedup in CASES:
        rounds = 40 if model == "mlp" else 15
        module = build_model(model, (1, 28, 28), 10, None)
        pfl_seconds = statistics.median(time_pfl_rounds(module, vehicle_datasets, batch_size, rounds // 3))
        wayside_seconds = time_wayside_round(model, batch_size, rounds)
        report_target(
            f"{model}, batch {batch_size}: {wayside_seconds:.3f} s, pfl {pfl_seconds:.3f} s",
            pfl_seconds / wayside_seconds,
            "×",
            at_least=min_speedup,
        )


if __name__ == "__main__":
    main()
