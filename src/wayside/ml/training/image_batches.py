"""Several vehicles' images concatenated along the channel axis, as a grouped convolution requires."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from wayside.ml.training.pooling import MaxPool2x2, is_cpu_2x2_pooling

_CHANNELWISE_NAMES = (
    "relu leaky_relu elu gelu silu relu6 hardtanh dropout dropout2d max_pool2d avg_pool2d adaptive_avg_pool2d"
)
_CHANNELWISE_FUNCTIONS = {
    torch.relu,
    torch.tanh,
    torch.sigmoid,
    *(getattr(functional, name) for name in _CHANNELWISE_NAMES.split()),
}


class ChannelGroupedBatch:
    """A proxy for a tensor of shape (vehicles × samples, channels, height, width) between convolutions.

    `grouped` has shape (samples, vehicles × channels, height, width). Channel-wise functions operate on it
    directly; any other operation uses `ungrouped`.
    """

    def __init__(self, grouped: Tensor, vehicle_count: int) -> None:
        self.grouped, self.vehicle_count = grouped, vehicle_count

    @classmethod
    def from_tensor(cls, images: "Tensor | ChannelGroupedBatch", vehicle_count: int) -> "ChannelGroupedBatch":
        """Convert `images` to the grouped layout, unless they already have it."""
        if isinstance(images, ChannelGroupedBatch):
            return images
        by_sample = images.unflatten(0, (vehicle_count, -1)).permute(1, 3, 4, 0, 2)
        return cls(by_sample.contiguous().flatten(3).permute(0, 3, 1, 2), vehicle_count)

    @cached_property
    def ungrouped(self) -> Tensor:
        """The tensor of shape (vehicles × samples, channels, height, width)."""
        by_vehicle: Tensor = self.grouped.unflatten(1, (self.vehicle_count, -1)).transpose(0, 1)
        return by_vehicle.contiguous().flatten(0, 1)

    @classmethod
    def __torch_function__(cls, function: Any, _: object, arguments: Any = (), options: Any = None) -> Any:
        if function in _CHANNELWISE_FUNCTIONS:
            first, *others = arguments
            if function is functional.max_pool2d and is_cpu_2x2_pooling(
                first.grouped, *others, **options or {}
            ):
                return cls(MaxPool2x2.apply(first.grouped), first.vehicle_count)
            return cls(function(first.grouped, *others, **options or {}), first.vehicle_count)
        return function(*ungroup_tensors(arguments), **options or {})

    def __getattr__(self, name: str) -> Any:
        return getattr(self.ungrouped, name)


def ungroup_tensors(value: Any) -> Any:
    """Replace each `ChannelGroupedBatch` in `value`, or in its nested lists and tuples, by its tensor."""
    if isinstance(value, list | tuple):
        return (
            [ungroup_tensors(element) for element in value]
            if isinstance(value, list)
            else tuple(map(ungroup_tensors, value))
        )
    return value.ungrouped if isinstance(value, ChannelGroupedBatch) else value


def _create_delegating_operator(name: str) -> Callable[..., Any]:
    return lambda self, *others: getattr(self.ungrouped, name)(*ungroup_tensors(others))


for _name in ("add", "radd", "sub", "rsub", "mul", "rmul", "truediv", "neg", "getitem", "len"):
    setattr(ChannelGroupedBatch, f"__{_name}__", _create_delegating_operator(f"__{_name}__"))
