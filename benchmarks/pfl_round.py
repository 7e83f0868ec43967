"""Time each round of federated averaging in pfl. Evaluation is disabled after the first, untimed, round."""

import os
import time

import torch
from pfl.aggregate.simulate import SimulatedBackend
from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
from pfl.callback.base import TrainingProcessCallback
from pfl.data.dataset import Dataset
from pfl.data.federated_dataset import FederatedDataset
from pfl.data.sampling import get_user_sampler
from pfl.hyperparam import NNEvalHyperParams, NNTrainHyperParams
from pfl.metrics import Metrics
from pfl.model.pytorch import PyTorchModel


class ModuleWithLoss(torch.nn.Module):
    def __init__(self, module):
        super().__init__()
        self.module = module

    def loss(self, features, labels):
        return torch.nn.functional.cross_entropy(self.module(features), labels)

    def metrics(self, features, labels, eval=False):
        return {}


def read_clock(device):
    """Return CPU seconds for "cpu", and for "cuda" wall-clock seconds once all queued kernels have run."""
    if device == "cpu":
        return time.process_time()
    torch.cuda.synchronize()
    return time.perf_counter()


class RoundTimer(TrainingProcessCallback):
    def __init__(self, device):
        self.device, self.times = device, []

    def after_central_iteration(self, aggregate_metrics, model, *, central_iteration):
        self.times.append(read_clock(self.device))
        return False, Metrics()


def time_pfl_rounds(
    module, vehicle_datasets, batch_size, rounds, device="cpu", local_optimizer=torch.optim.SGD
):
    """Return the seconds of each round. Ten of the (features, labels) `vehicle_datasets` train in a round."""
    os.environ["PFL_PYTORCH_DEVICE"] = device  # By default pfl uses any GPU that it finds.
    sampler = get_user_sampler("random", list(range(len(vehicle_datasets))))
    if device == "cpu":
        data = FederatedDataset(lambda vehicle: Dataset(vehicle_datasets[vehicle]), sampler)
    else:
        datasets = [
            Dataset((features.to(device), labels.to(device))) for features, labels in vehicle_datasets
        ]
        for dataset in datasets:
            next(dataset.iter(batch_size))  # Fills the dataset's cache of batches.
        data = FederatedDataset(datasets.__getitem__, sampler)
    model = PyTorchModel(
        ModuleWithLoss(module), local_optimizer, torch.optim.SGD(module.parameters(), lr=1.0)
    )
    timer = RoundTimer(device)
    FederatedAveraging().run(
        NNAlgorithmParams(rounds + 1, evaluation_frequency=10**9, train_cohort_size=10, val_cohort_size=0),
        SimulatedBackend(data, data),
        model,
        NNTrainHyperParams(local_num_epochs=1, local_learning_rate=0.1, local_batch_size=batch_size),
        NNEvalHyperParams(local_batch_size=None),
        callbacks=[timer],
        send_metrics_to_platform=False,
    )
    return torch.tensor(timer.times, dtype=torch.float64).diff().tolist()
