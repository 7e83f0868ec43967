"""Local SGD for several vehicles: as one batched computation, or one after another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch
from torch import Tensor, nn

from wayside.core.arrays import Array, FloatArray, IntArray
from wayside.ml.training.batched_layers import SgdState, convert_to_batched_layers
from wayside.ml.training.buffers import (
    VehicleBuffers,
    copy_module,
    find_changed_buffers,
    get_float_buffers,
    reject_changed_constants,
)
from wayside.ml.training.image_batches import ungroup_tensors
from wayside.ml.training.weight_layout import WeightLayout

# On a CPU, a group's weights and activations should stay in its cache.
_MAX_GROUP_WEIGHTS, _MAX_GROUP_INPUTS = 3_000_000, 400_000
_GPU_GROUP_FACTOR = 32


@dataclass(frozen=True)
class ClientBatches:
    """One vehicle's training input: its start weights and its sample indices.

    `batches` has shape (steps, batch size). A short batch is padded with -1.
    """

    start_weights: Array
    batches: IntArray
    vehicle: int | None = None
    """Whose non-federated buffers are used and updated. None uses the initial values and keeps no change."""


@dataclass(frozen=True)
class TrainingConfig:
    """The data access, loss function and SGD hyperparameters of local training.

    `fetch_samples` maps sample indices to inputs and targets, and `compute_losses` maps outputs and targets
    to one loss per sample. `input_size` is the number of values in one sample.
    """

    fetch_samples: Callable[[Tensor], tuple[Tensor, Tensor]]
    compute_losses: Callable[[Tensor, Tensor], Tensor]
    input_size: int
    learning_rate: float
    proximal_weight: float = 0.0


class SequentialTrainer:
    """Trains one vehicle at a time with a standard PyTorch loop, which supports any module."""

    def __init__(self, module: nn.Module, layout: WeightLayout, buffers: VehicleBuffers) -> None:
        self.module, self.layout, self._buffers = module, layout, buffers
        self.device = layout.slices[0].tensor.device

    def train_clients(
        self, clients: Sequence[ClientBatches], config: TrainingConfig, changes: Array
    ) -> FloatArray:
        """Fill `changes`, shape (clients, weights), and return each client's root-mean-square loss."""
        squared_loss_sums = torch.zeros(len(clients), device=self.device)
        for row, client in enumerate(clients):
            self.layout.load_weights(client.start_weights)
            with self._buffers.use_values(client.vehicle):
                squared_loss_sums[row] = self._run_steps(client, config)
            changes[row] = self.layout.read_weights() - client.start_weights
        return compute_rms_losses(squared_loss_sums, clients)

    def _run_steps(self, client: ClientBatches, config: TrainingConfig) -> Tensor:
        """Take one SGD step for each batch, and return the sum of the squared losses."""
        parameters = [parameter for parameter in self.module.parameters() if parameter.requires_grad]
        starts = [parameter.detach().clone() for parameter in parameters]
        squared_loss_sum = torch.zeros((), device=self.device)
        for batch in client.batches:
            inputs, targets = config.fetch_samples(torch.from_numpy(batch[batch >= 0]).to(self.device))
            losses = config.compute_losses(self.module(inputs), targets)
            gradients = torch.autograd.grad(losses.mean(), parameters, allow_unused=True)
            with torch.no_grad():
                squared_loss_sum += losses.square().sum()
                for parameter, start, gradient in zip(parameters, starts, gradients, strict=True):
                    if config.proximal_weight:
                        parameter.lerp_(start, config.learning_rate * config.proximal_weight)
                    if gradient is not None:
                        parameter.sub_(gradient, alpha=config.learning_rate)
        return squared_loss_sum


class BatchedTrainer:
    """Trains a group of vehicles as one batched computation, on a copy of `module`."""

    def __init__(self, module: nn.Module, layout: WeightLayout) -> None:
        self.layout, self.device = layout, layout.slices[0].tensor.device
        self._sgd_state, self._capacity = SgdState(layout.statistic_names), 0
        self.module = convert_to_batched_layers(copy_module(module), self._sgd_state)
        self._constants = {name: tensor.clone() for name, tensor in get_float_buffers(self.module).items()}
        # Padding would enter a batch's statistics.
        self._allows_padding = not (layout.statistic_names or has_batch_normalization(module))

    def train_clients(
        self, clients: Sequence[ClientBatches], config: TrainingConfig, changes: Array
    ) -> FloatArray:
        """Train in cache-sized groups. Fill `changes` and return losses as `SequentialTrainer` does."""
        batch_size = max(client.batches.shape[1] for client in clients)
        max_group_size = min(
            _MAX_GROUP_WEIGHTS // self.layout.size, _MAX_GROUP_INPUTS // (batch_size * config.input_size)
        )
        max_group_size = max(1, max_group_size * (1 if self.device.type == "cpu" else _GPU_GROUP_FACTOR))
        sample_counts = [int((client.batches >= 0).sum()) for client in clients]
        order = sorted(range(len(clients)), key=lambda row: (-len(clients[row].batches), sample_counts[row]))
        squared_loss_sums = torch.zeros(len(clients), device=self.device)
        for _, compatible_rows in groupby(order, lambda row: self._allows_padding or sample_counts[row]):
            rows = list(compatible_rows)
            for group in np.array_split(rows, -(-len(rows) // max_group_size)):
                members = [clients[row] for row in group]
                squared_loss_sums[group] = self._train_group(members, config)
                self._write_changes(members, [changes[row] for row in group])
        reject_changed_constants(find_changed_buffers(self.module, self._constants))
        return compute_rms_losses(squared_loss_sums, clients)

    def _train_group(self, clients: Sequence[ClientBatches], config: TrainingConfig) -> Tensor:
        """Train `clients`, sorted by decreasing step count, and return each one's sum of squared losses."""
        sgd_state, index_table = self._sgd_state, _stack_batches(clients)
        self._load_start_weights([client.start_weights for client in clients])
        sgd_state.learning_rate, sgd_state.proximal_weight = config.learning_rate, config.proximal_weight
        sgd_state.start_weights = {
            name: tensor.clone()
            for name, tensor in sgd_state.current_weights.items()
            if config.proximal_weight
        }
        is_sample = index_table >= 0
        loss_weights = torch.from_numpy(is_sample / is_sample.sum(2, keepdims=True).clip(1)).to(
            self.device, torch.float32
        )
        sample_indices = torch.from_numpy(np.where(is_sample, index_table, index_table[:, :, :1])).to(
            self.device
        )
        step_losses = torch.zeros_like(loss_weights)
        for step, (active_count, batch_size) in enumerate(
            zip(is_sample[:, :, 0].sum(1).tolist(), is_sample.sum(2).max(1).tolist(), strict=True)
        ):
            sgd_state.active_count = active_count
            inputs, targets = config.fetch_samples(
                sample_indices[step, :active_count, :batch_size].reshape(-1)
            )
            losses = config.compute_losses(self._run_forward_pass(inputs), targets).view(
                active_count, batch_size
            )
            torch.autograd.backward(losses, loss_weights[step, :active_count, :batch_size])
            step_losses[step, :active_count, :batch_size] = losses.detach()
        return (step_losses.square() * (loss_weights > 0)).sum((0, 2))

    def _load_start_weights(self, starts: Sequence[Array]) -> None:
        self._sgd_state.active_count = len(starts)
        # The tensors are reused across rounds: page faults on new memory cost more than the arithmetic.
        if self._capacity < len(starts):
            self._capacity = len(starts)
            self._sgd_state.current_weights = {
                weight_slice.name: torch.empty(
                    (self._capacity, *weight_slice.tensor.shape), device=self.device
                )
                for weight_slice in self.layout.slices
            }
        for row, start in enumerate(starts):
            if row == 0 or start is not starts[row - 1]:
                vector = torch.tensor(start)
            for weight_slice in self.layout.slices:
                weights = self._sgd_state.current_weights[weight_slice.name][row]
                weights.copy_(vector[weight_slice.span].view(weights.shape))

    def _write_changes(self, clients: Sequence[ClientBatches], changes: Sequence[Array]) -> None:
        for weight_slice in self.layout.slices:
            trained = (
                self._sgd_state.current_weights[weight_slice.name][: len(clients)]
                .cpu()
                .numpy()
                .reshape(len(clients), -1)
            )
            for weights, client, change in zip(trained, clients, changes, strict=True):
                np.subtract(weights, client.start_weights[weight_slice.span], out=change[weight_slice.span])

    def _run_forward_pass(self, inputs: Tensor) -> Tensor:
        self._sgd_state.used_names.clear()
        outputs: Tensor = ungroup_tensors(self.module(inputs))
        return outputs


def has_batch_normalization(module: nn.Module) -> bool:
    """Return whether `module` contains a batch normalization layer."""
    return any(isinstance(layer, nn.modules.batchnorm._BatchNorm) for layer in module.modules())


def _stack_batches(clients: Sequence[ClientBatches]) -> IntArray:
    """Return the sample indices, shape (steps, clients, batch size), padded with -1."""
    index_table = np.full(
        (len(clients[0].batches), len(clients), max(client.batches.shape[1] for client in clients)), -1
    )
    for column, client in enumerate(clients):
        index_table[: len(client.batches), column, : client.batches.shape[1]] = client.batches
    return index_table


def compute_rms_losses(squared_loss_sums: Tensor, clients: Sequence[ClientBatches]) -> FloatArray:
    """Return each client's root-mean-square loss over the samples in its batches, shape (clients,)."""
    return np.asarray(
        np.sqrt(squared_loss_sums.cpu().numpy() / [(client.batches >= 0).sum() for client in clients])
    )
