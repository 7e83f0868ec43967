"""The part of a module's state that is federated, as one flat vector."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

import torch
from torch import Tensor, nn

from wayside.core.arrays import Array


@dataclass(frozen=True)
class WeightSlice:
    """One tensor of `module`, stored at `span` of the vector.

    A trainable linear layer's weights are stored transposed, for the batched product.
    """

    module: nn.Module
    name: str
    span: slice
    is_transposed: bool

    @property
    def tensor(self) -> Tensor:
        """A detached view of the module's tensor, transposed if `is_transposed`."""
        # Looked up on each access, since `forward` may assign a new tensor to a buffer.
        tensor: Tensor = attrgetter(self.name)(self.module).detach()
        return tensor.T if self.is_transposed else tensor


class WeightLayout:
    """The trainable parameters, followed by the running statistics named in `statistic_names`.

    Frozen parameters and all other buffers are not in the vector.
    """

    def __init__(self, module: nn.Module, statistic_names: Sequence[str] = ()) -> None:
        linear_weights = {
            id(layer.weight) for layer in module.modules() if type(layer) is nn.Linear and is_trainable(layer)
        }
        trainable = {name: tensor for name, tensor in module.named_parameters() if tensor.requires_grad}
        self.statistic_names = list(statistic_names)
        self.parameter_count = sum(tensor.numel() for tensor in trainable.values())
        self.slices, self.size = list[WeightSlice](), 0
        for name in (*trainable, *statistic_names):
            tensor = attrgetter(name)(module)
            span = slice(self.size, self.size + tensor.numel())
            self.slices.append(WeightSlice(module, name, span, id(tensor) in linear_weights))
            self.size = span.stop

    def read_weights(self) -> Array:
        """Return a copy of the module's federated state, shape (size,)."""
        return torch.cat([weight_slice.tensor.reshape(-1) for weight_slice in self.slices]).cpu().numpy()

    def load_weights(self, weights: Array) -> None:
        """Copy `weights`, shape (size,), into the module's tensors."""
        vector = torch.tensor(weights)
        for weight_slice in self.slices:
            tensor = weight_slice.tensor
            tensor.copy_(vector[weight_slice.span].view(tensor.shape))


def is_trainable(layer: nn.Module) -> bool:
    """Return whether none of the layer's parameters is frozen."""
    return all(parameter.requires_grad for parameter in layer.parameters())
