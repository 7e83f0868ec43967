"""A chain of linear layers and ReLUs, trained in compiled code.

Such a model does so little arithmetic for each weight that a batch of them spends its time on memory and on
Python. Here one vehicle's weights stay in the cache from its first step to its last.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  Numba's products use its BLAS, whose threads can be limited only once loaded.
import torch
from numba import literal_unroll
from torch import nn

from wayside.core.arrays import Array, FloatArray, IntArray
from wayside.core.jit.kernels import jit_helper, jit_kernel
from wayside.core.jit.simd import create_row_type
from wayside.ml.task import Samples
from wayside.ml.training.buffers import copy_module
from wayside.ml.training.local_sgd import ClientBatches, TrainingConfig, compute_rms_losses
from wayside.ml.training.sparse_products import add_sparse_product
from wayside.ml.training.weight_layout import WeightLayout

_MAX_DENSE_PARAMETERS = 50_000
_RESHAPE_OPERATIONS = ("Flatten", "flatten", "view", "reshape", "size", "getattr", "getitem")


class CompiledMlpTrainer:
    """Trains a multilayer perceptron with Numba kernels, one vehicle at a time."""

    def __init__(self, module: nn.Module, layout: WeightLayout, samples: Samples) -> None:
        self.module, self.layout = module, layout
        self._widths = np.array(
            [samples.features[0].size, *(len(bias) for bias in list(module.parameters())[1::2])]
        )
        if self.layout.size != np.sum((self._widths[:-1] + 1) * self._widths[1:]):
            raise ValueError("it has running statistics")
        self._row_types = tuple(create_row_type(int(width)) for width in np.unique(self._widths[1:]))
        self._data = samples.features.reshape(len(samples), -1), samples.feature_scale or 1.0, samples.labels
        self._weights = torch.empty(self.layout.size).numpy()  # PyTorch aligns what it allocates.

    @staticmethod
    def supports_module(module: nn.Module, samples: Samples) -> bool:
        """Return whether `module` is a trainable CPU chain of linear layers and ReLUs that suits the kernels.

        It must be small or have sparse inputs, since PyTorch is faster for large dense products.
        """
        parameters, feature_sample = list(module.parameters()), samples.features[:100]
        is_small_or_sparse = (
            sum(parameter.numel() for parameter in parameters) < _MAX_DENSE_PARAMETERS
            or np.mean(feature_sample != 0) < 0.6
        )
        if not (
            is_small_or_sparse
            and all(parameter.is_cpu and parameter.requires_grad for parameter in parameters)
        ):
            return False
        operations = [
            operation.lower()
            for operation in _trace_operations(module)
            if operation not in _RESHAPE_OPERATIONS
        ]
        shapes = [parameter.shape for parameter in parameters]
        widths = [feature_sample[0].size, *(shape[0] for shape in shapes[::2])]
        expected_shapes = [
            shape
            for input_width, output_width in pairwise(widths)
            for shape in ((output_width, input_width), (output_width,))
        ]
        return shapes == expected_shapes and operations == (["relu", "linear"] * (len(widths) - 1))[1:]

    def train_clients(
        self, clients: Sequence[ClientBatches], config: TrainingConfig, changes: Array
    ) -> FloatArray:
        """Fill `changes`, shape (clients, weights), and return each client's root-mean-square loss."""
        squared_loss_sums = np.zeros(len(clients))
        for row, client in enumerate(clients):
            start_weights = np.array(client.start_weights, np.float32)
            self._weights[:] = start_weights
            model_arguments = self._row_types, self._widths, self._weights, start_weights
            squared_loss_sums[row] = _train_client(
                *model_arguments, *self._data, client.batches, config.learning_rate, config.proximal_weight
            )
            np.subtract(self._weights, start_weights, out=changes[row])
        return compute_rms_losses(torch.from_numpy(squared_loss_sums), clients)


def _trace_operations(module: nn.Module) -> list[str]:
    """Return the names of the operations in the forward pass, or an empty list if tracing fails."""
    try:
        nodes = torch.fx.symbolic_trace(copy_module(module)).graph.nodes
    except Exception:  # Tracing fails in many ways, such as at a branch on the data.
        return []
    targets = [
        module.get_submodule(node.target) if node.op == "call_module" else node.target for node in nodes
    ]
    return [
        target if isinstance(target, str) else getattr(target, "__name__", type(target).__name__)
        for target in targets[1:-1]
    ]


@jit_kernel
def _train_client(
    row_types: Any,
    widths: IntArray,
    weights: Array,
    start_weights: Array,
    features: Array,
    scale: float,
    labels: IntArray,
    batches: IntArray,
    learning_rate: float,
    proximal_weight: float,
) -> float:
    """Run SGD on `weights` in place, and return the sum of squared losses.

    Each layer is stored in `weights` as one row per input, followed by its bias.
    """
    activations = [np.zeros((batches.shape[1], width), np.float32) for width in widths]
    gradients = [np.zeros((batches.shape[1], width), np.float32) for width in widths]
    layers, squared_loss_sum, offset = [], 0.0, 0
    for layer_index in range(len(widths) - 1):
        end = offset + (widths[layer_index] + 1) * widths[layer_index + 1]
        layers.append(weights[offset:end].reshape(widths[layer_index] + 1, widths[layer_index + 1]))
        offset = end
    for batch in batches:
        sample_count = _fetch_batch(features, scale, batch, activations[0])
        for layer_index in range(len(layers)):
            _forward_layer(
                row_types,
                activations[layer_index][:sample_count],
                layers[layer_index],
                activations[layer_index + 1][:sample_count],
                layer_index + 1 < len(layers),
            )
        for sample in range(sample_count):
            squared_loss_sum += (
                _compute_cross_entropy(activations[-1][sample], labels[batch[sample]], gradients[-1][sample])
                ** 2
            )
        for layer_index in range(len(layers) - 1, 0, -1):
            _backpropagate_layer(
                activations[layer_index][:sample_count],
                layers[layer_index],
                gradients[layer_index + 1][:sample_count],
                gradients[layer_index][:sample_count],
            )
        for index in range(len(weights) if proximal_weight else 0):
            weights[index] += np.float32(learning_rate * proximal_weight) * (
                start_weights[index] - weights[index]
            )
        for layer_index in range(len(layers)):
            _update_layer(
                row_types,
                activations[layer_index][:sample_count],
                layers[layer_index],
                gradients[layer_index + 1][:sample_count],
                -learning_rate / sample_count,
            )
    return squared_loss_sum


@jit_helper
def _fetch_batch(features: Array, scale: float, batch: IntArray, inputs: Array) -> int:
    """Copy the scaled features of `batch` into `inputs`, and return the sample count without padding."""
    sample_count = 0
    while sample_count < len(batch) and batch[sample_count] >= 0:
        sample = features[batch[sample_count]]
        for column in range(len(sample)):
            inputs[sample_count, column] = np.float32(sample[column]) * np.float32(scale)
        sample_count += 1
    return sample_count


@jit_helper
def _dispatch_sparse_product(
    row_types: Any, sparse: Array, dense: Array, out: Array, scale: float, transposed: bool
) -> None:
    for row_type in literal_unroll(row_types):
        if row_type.itemsize == 4 * out.shape[1]:
            add_sparse_product(row_type, sparse, dense, out, scale, transposed)


@jit_helper
def _forward_layer(row_types: Any, inputs: Array, layer: Array, outputs: Array, applies_relu: bool) -> None:
    for sample in range(len(outputs)):
        for column in range(outputs.shape[1]):
            outputs[sample, column] = layer[len(layer) - 1, column]
    _dispatch_sparse_product(row_types, inputs, layer[:-1], outputs, 1.0, np.bool_(False))  # type: ignore[arg-type]
    for sample in range(len(outputs) if applies_relu else 0):
        for column in range(outputs.shape[1]):
            outputs[sample, column] = (
                np.float32(0) if outputs[sample, column] < 0 else outputs[sample, column]
            )


@jit_helper
def _compute_cross_entropy(scores: Array, label: int, gradient: Array) -> float:
    """Return the softmax cross-entropy of `scores`, and write its gradient to `gradient`."""
    max_score, exp_sum = scores[0], 0.0
    for score in scores:
        max_score = max(max_score, score)
    for score in scores:
        exp_sum += math.exp(score - max_score)
    for column in range(len(scores)):
        gradient[column] = math.exp(scores[column] - max_score) / exp_sum - (column == label)
    return float(math.log(exp_sum) + max_score - scores[label])


@jit_helper
def _backpropagate_layer(inputs: Array, layer: Array, output_gradient: Array, input_gradient: Array) -> None:
    """Write the gradient through `layer` and the preceding ReLU to `input_gradient`."""
    np.dot(output_gradient, layer[:-1].T, input_gradient)
    for sample in range(len(inputs)):
        for unit in range(inputs.shape[1]):
            input_gradient[sample, unit] *= np.float32(inputs[sample, unit] > 0)


@jit_helper
def _update_layer(row_types: Any, inputs: Array, layer: Array, gradients: Array, scale: float) -> None:
    _dispatch_sparse_product(row_types, inputs, gradients, layer[:-1], scale, np.bool_(True))  # type: ignore[arg-type]
    for sample in range(len(gradients)):
        for column in range(gradients.shape[1]):
            layer[len(layer) - 1, column] += np.float32(scale) * gradients[sample, column]
