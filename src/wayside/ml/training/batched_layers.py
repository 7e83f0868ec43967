"""Layers that hold weights for each vehicle, and take their SGD step during the backward pass.

The vehicles' samples follow each other along the batch axis, so the code between layers runs unchanged.
"""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import Function
from torch.func import functional_call, vmap
from torch.nn.functional import conv2d

from wayside.core.jit.simd import create_row_type
from wayside.ml.training.convolution import SparseConvolution, is_sparse_on_cpu
from wayside.ml.training.image_batches import ChannelGroupedBatch, ungroup_tensors
from wayside.ml.training.sparse_products import add_sparse_products
from wayside.ml.training.weight_layout import is_trainable

# The minimum number of layer inputs, and of inputs in a filter's row, at which skipping zeros is faster.
_MIN_SPARSE_INPUTS, _MIN_SPARSE_FILTER_ROW = 128, 16


@dataclass
class SgdState:
    """The SGD state shared by the layers of one model. Weight tensors have shape (vehicles, ...).

    Only the first `active_count` vehicles have batches left.
    """

    statistic_names: list[str]
    current_weights: dict[str, Tensor] = field(default_factory=dict)
    start_weights: dict[str, Tensor] = field(default_factory=dict)
    active_count: int = 0
    learning_rate: float = 0.0
    proximal_weight: float = 0.0
    autograd_anchor: Tensor = field(default_factory=lambda: torch.zeros((), requires_grad=True))
    """A dummy input that makes autograd call each layer's `backward`, since no weight requires a gradient."""
    used_names: set[str] = field(default_factory=set)

    def acquire_tensor(self, name: str) -> Tensor:
        """Return the active vehicles' tensor `name`. Raise `RuntimeError` if it is reused or tied."""
        if name in self.used_names:
            raise RuntimeError(f"{name} is used twice, so it cannot step during the backward pass")
        if name not in self.current_weights:
            raise RuntimeError(f"{name} is tied to a tensor of another layer")
        self.used_names.add(name)
        return self.current_weights[name][: self.active_count]

    def apply_proximal_term(self, name: str) -> Tensor:
        """Apply the proximal term's step to the active vehicles' tensor `name` in place, and return it."""
        weights = self.current_weights[name][: self.active_count]
        return (
            weights.lerp_(
                self.start_weights[name][: self.active_count], self.learning_rate * self.proximal_weight
            )
            if self.proximal_weight
            else weights
        )


class _SgdStep(Function):
    """Returns a weight tensor in the forward pass, and applies its SGD step in the backward pass."""

    @staticmethod
    def forward(context: Any, _: Tensor, sgd_state: SgdState, name: str) -> Tensor:
        context.sgd_state, context.key = sgd_state, name
        return sgd_state.acquire_tensor(name)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[None, ...]:
        context.sgd_state.apply_proximal_term(context.key).sub_(
            gradients[0], alpha=context.sgd_state.learning_rate
        )
        return None, None, None


class _LinearSgdStep(Function):
    """A batched linear layer that adds the SGD step directly to its weights, storing no weight gradient."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, _: Tensor, sgd_state: SgdState, prefix: str) -> Tensor:
        weights, has_bias = (
            sgd_state.acquire_tensor(prefix + "weight"),
            prefix + "bias" in sgd_state.current_weights,
        )
        context.held = inputs, weights, sgd_state, prefix, has_bias
        context.sparse = (
            not context.needs_input_grad[0]
            and inputs.shape[2] >= _MIN_SPARSE_INPUTS
            and is_sparse_on_cpu(inputs[:, :2])
        )
        out = inputs.new_empty((*inputs.shape[:2], weights.shape[2]))
        out.copy_(sgd_state.acquire_tensor(prefix + "bias")[:, None]) if has_bias else out.zero_()
        return _add_product(out, inputs, weights, 1.0, context.sparse, transposed=False)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weights, sgd_state, prefix, has_bias), gradient = context.held, gradients[0].contiguous()
        input_gradient = torch.bmm(gradient, weights.mT) if context.needs_input_grad[0] else None
        _add_product(
            sgd_state.apply_proximal_term(prefix + "weight"),
            inputs,
            gradient,
            -sgd_state.learning_rate,
            context.sparse,
            True,
        )
        if has_bias:
            sgd_state.apply_proximal_term(prefix + "bias").sub_(
                gradient.sum(1), alpha=sgd_state.learning_rate
            )
        return input_gradient, None, None, None


def _add_product(
    out: Tensor, inputs: Tensor, other: Tensor, scale: float, is_sparse: bool, transposed: bool
) -> Tensor:
    if not is_sparse:
        return out.baddbmm_(inputs.mT if transposed else inputs, other, alpha=scale)
    add_sparse_products(
        create_row_type(out.shape[2]), inputs.numpy(), other.numpy(), out.numpy(), scale, transposed
    )
    return out


class BatchedLayer(nn.Module):
    """Any layer, mapped over the vehicles. Its frozen parameters and constant buffers are shared."""

    def __init__(self, layer: nn.Module, prefix: str, sgd_state: SgdState) -> None:
        super().__init__()
        self.layer, self.prefix, self.sgd_state = layer, prefix, sgd_state
        self.is_trainable_by_name = _find_federated_tensors(layer, prefix, sgd_state)

    def acquire_tensors(self) -> dict[str, Tensor]:
        """Return the per-vehicle tensors by name. Trainable ones are updated in the backward pass."""
        sgd_state = self.sgd_state
        return {
            name: _SgdStep.apply(sgd_state.autograd_anchor, sgd_state, self.prefix + name)
            if requires_grad
            else sgd_state.acquire_tensor(self.prefix + name)
            for name, requires_grad in self.is_trainable_by_name.items()
        }

    def forward(self, inputs: Any) -> Any:
        """Apply each vehicle's layer to its part of `inputs`, shape (vehicles × samples, ...)."""
        mapped_layer = vmap(
            lambda tensors, samples: functional_call(self.layer, tensors, samples), randomness="different"
        )
        return mapped_layer(
            self.acquire_tensors(), ungroup_tensors(inputs).unflatten(0, (self.sgd_state.active_count, -1))
        ).flatten(0, 1)


class BatchedLinear(BatchedLayer):
    """`nn.Linear` with per-vehicle weights, computed as one batched matrix product."""

    def forward(self, inputs: Any) -> Tensor:
        """Map (vehicles × samples, ..., in_features) to (vehicles × samples, ..., out_features)."""
        inputs, sgd_state = ungroup_tensors(inputs), self.sgd_state
        rows = inputs.reshape(sgd_state.active_count, -1, inputs.shape[-1]).contiguous()
        out: Tensor = _LinearSgdStep.apply(rows, sgd_state.autograd_anchor, sgd_state, self.prefix)
        return out.view(*inputs.shape[:-1], -1)


class BatchedConv2d(BatchedLayer):
    """`nn.Conv2d` with per-vehicle filters, computed as one grouped convolution."""

    layer: nn.Conv2d

    def forward(self, inputs: Any) -> ChannelGroupedBatch:
        """Convolve `inputs`, and return the result with the vehicles grouped along the channel axis."""
        layer, vehicle_count = self.layer, self.sgd_state.active_count
        tensors = {name: tensor.flatten(0, 1) for name, tensor in self.acquire_tensors().items()}
        convolution_options: tuple[Any, ...] = (
            layer.stride,
            layer.padding,
            layer.dilation,
            layer.groups * vehicle_count,
        )
        images = ChannelGroupedBatch.from_tensor(inputs, vehicle_count).grouped
        has_default_geometry = (layer.stride, layer.padding, layer.dilation, layer.groups) == (
            (1, 1),
            (0, 0),
            (1, 1),
            1,
        )
        if has_default_geometry and layer.in_channels * layer.kernel_size[1] >= _MIN_SPARSE_FILTER_ROW:
            return ChannelGroupedBatch(
                SparseConvolution.apply(images, tensors["weight"], tensors.get("bias"), vehicle_count),
                vehicle_count,
            )
        return ChannelGroupedBatch(
            conv2d(images, tensors["weight"], tensors.get("bias"), *convolution_options), vehicle_count
        )


def _find_federated_tensors(layer: nn.Module, prefix: str, sgd_state: SgdState) -> dict[str, bool]:
    """Map the name of each trainable parameter to True, and that of each running statistic to False."""
    return {
        name: tensor.requires_grad
        for name, tensor in (*layer.named_parameters(), *layer.named_buffers())
        if tensor.requires_grad or prefix + name in sgd_state.statistic_names
    }


def convert_to_batched_layers(module: nn.Module, sgd_state: SgdState, prefix: str = "") -> nn.Module:
    """Replace each layer that has trainable parameters or statistics. The module is changed in place."""
    if type(module) is nn.Linear and is_trainable(module):
        return BatchedLinear(module, prefix, sgd_state)
    if type(module) is nn.Conv2d and module.padding_mode == "zeros" and is_trainable(module):
        return BatchedConv2d(module, prefix, sgd_state)
    if any("." not in name for name in _find_federated_tensors(module, prefix, sgd_state)):
        if any(type(layer) is nn.Linear and is_trainable(layer) for layer in module.modules()):
            raise RuntimeError(f"{type(module).__name__} has both weights and layers of its own")
        return BatchedLayer(module, prefix, sgd_state)
    for name, child in module.named_children():
        setattr(module, name, convert_to_batched_layers(child, sgd_state, f"{prefix}{name}."))
    return module
