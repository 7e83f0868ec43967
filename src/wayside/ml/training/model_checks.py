"""Checks, before the first round, that a model can be trained on the task."""

import torch
from torch import Tensor, nn

from wayside.core.errors import InputError
from wayside.ml.task import LearningTask
from wayside.ml.training.buffers import copy_module


@torch.no_grad()
def check_outputs(module: nn.Module, inputs: Tensor, task: LearningTask) -> None:
    """Check that `module` maps `inputs`, a batch of two samples, to a score for each class."""
    try:
        _materialize_lazy_layers(module, inputs)
        shape = tuple(getattr(copy_module(module).eval()(inputs), "shape", ()))
    except RuntimeError as error:
        message = f"the model fails on a batch of shape {tuple(inputs.shape)} ({str(error).splitlines()[0]})"
        raise InputError(
            message, "Match its first layer to that input shape", location="learning.model"
        ) from None
    is_matrix = len(shape) == 2 and shape[0] == 2
    if is_matrix and shape[1] >= task.class_count:
        return
    first_label = int(min(task.train_set.labels.min(), task.test_set.labels.min()))
    if is_matrix and first_label and shape[1] >= task.class_count - first_label:
        raise InputError(
            f"the labels start at {first_label} and end at {task.class_count - 1}, "
            f"but the model's {shape[1]} outputs are indexed from 0",
            f"Subtract {first_label} from `y`, or give the model {task.class_count} outputs",
            location="learning.model",
        )
    raise InputError(
        f"the model returns shape {shape} for two samples, expected (2, {task.class_count})",
        f"Return a score for each of the {task.class_count} classes",
        location="learning.model",
    )


def _materialize_lazy_layers(module: nn.Module, inputs: Tensor) -> None:
    """Give lazy layers their shapes, from zeros so that no sample leaves a trace in the shared model."""
    if any(map(nn.parameter.is_lazy, (*module.parameters(), *module.buffers()))):
        module.eval()(torch.zeros_like(inputs))


def check_parameters(module: nn.Module) -> None:
    """Check that every trainable parameter is finite, since its update would otherwise be NaN."""
    for name, parameter in module.named_parameters():
        if parameter.requires_grad and not parameter.isfinite().all():
            raise InputError(
                f"the trainable parameter `{name}` holds an infinite or NaN value",
                "If it is a constant such as a mask, register it with `register_buffer`",
                location="learning.model",
            )


@torch.no_grad()
def can_train_on_one_sample(module: nn.Module, inputs: Tensor) -> bool:
    """Return False if the model, in training mode, works on the batch `inputs` but not on its first row."""

    def is_finite(batch: Tensor) -> bool:
        probe = copy_module(module).train()
        return not any(tensor.isnan().any() for tensor in (probe(batch), *probe.buffers()))

    try:
        return is_finite(inputs[:1]) or not is_finite(inputs)
    except ValueError:  # Batch normalization raises this for a batch without variance.
        return False
