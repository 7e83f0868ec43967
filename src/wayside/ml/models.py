"""The built-in models, and the instantiation of user-defined models."""

import inspect
import math
from itertools import pairwise
from pathlib import Path
from typing import Any

from torch import nn

from wayside.core.errors import InputError
from wayside.core.plugin_loader import load_plugin_member
from wayside.ml.training.buffers import copy_module

_SMALL_INPUT_SIZE = 100


def build_mlp(sample_shape: tuple[int, ...], class_count: int, hidden_widths: list[int] | None) -> nn.Module:
    """Build a multilayer perceptron with ReLU activations on the flattened sample.

    By default it has two hidden layers: of 32 units below `_SMALL_INPUT_SIZE` inputs, otherwise of 200.
    """
    input_size = math.prod(sample_shape)
    widths = [
        input_size,
        *([32 if input_size < _SMALL_INPUT_SIZE else 200] * 2 if hidden_widths is None else hidden_widths),
        class_count,
    ]
    layers = [layer for sizes in pairwise(widths) for layer in (nn.Linear(*sizes), nn.ReLU())]
    return nn.Sequential(nn.Flatten(), *layers[:-1])


def build_cnn(sample_shape: tuple[int, ...], class_count: int, hidden_widths: list[int] | None) -> nn.Module:
    """Build two stages of 5×5 convolution, 2×2 max pooling and ReLU, followed by a perceptron."""
    if len(sample_shape) != 3 or min(sample_shape[1:]) < 16:
        message = (
            "`cnn` requires samples of shape (channels, height, width), at least 16 by 16 pixels, "
            f"got {sample_shape}"
        )
        raise InputError(message, 'Use "mlp", or a model of your own')
    output_sides = [((side - 4) // 2 - 4) // 2 for side in sample_shape[1:]]
    stages = [
        layer
        for sizes in pairwise([sample_shape[0], 10, 20])
        for layer in (nn.Conv2d(*sizes, 5), nn.MaxPool2d(2), nn.ReLU())
    ]
    return nn.Sequential(
        *stages,
        *build_mlp(
            (20, *output_sides), class_count, [50] if hidden_widths is None else hidden_widths
        ).children(),
    )


def build_model(
    model: Any, sample_shape: tuple[int, ...], class_count: int, hidden_widths: list[int] | None
) -> nn.Module:
    """Return a new module from `model`: a built-in name, "file.py:Class", a factory, or a module to copy."""
    if model in ("mlp", "cnn"):
        return (build_mlp if model == "mlp" else build_cnn)(sample_shape, class_count, hidden_widths)
    if isinstance(model, str):
        file, _, name = model.rpartition(":")
        model = load_plugin_member(Path(file), name)
    module = (
        copy_module(model)
        if isinstance(model, nn.Module)
        else _call_model_factory(model, sample_shape, class_count)
    )
    if not isinstance(module, nn.Module) or not any(
        parameter.requires_grad for parameter in module.parameters()
    ):
        raise InputError(
            f"`model` must be a PyTorch module with trainable parameters, got {type(module).__name__}",
            "Subclass torch.nn.Module and define at least one trainable parameter",
        )
    return module


def _call_model_factory(factory: Any, sample_shape: tuple[int, ...], class_count: int) -> object:
    """Call `factory` with those of `shape`, `inputs` and `classes` that its signature names."""
    signature, available_arguments = (
        inspect.signature(factory),
        {"shape": sample_shape, "inputs": math.prod(sample_shape), "classes": class_count},
    )
    arguments = {name: value for name, value in available_arguments.items() if name in signature.parameters}
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise InputError(
            f"`model` cannot be instantiated ({error})",
            "Its only required parameters may be `shape`, `inputs` and `classes`",
        ) from None
    return factory(**arguments)
