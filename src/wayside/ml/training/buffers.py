"""A module's state that SGD does not train: constants, running statistics and per-vehicle state."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor, nn

from wayside.core.errors import InputError

_NormalizationLayer = nn.modules.batchnorm._NormBase
_SHORT_PROBE_STEPS, _LONG_PROBE_STEPS = 2, 256
_ABSENT = object()


@dataclass(frozen=True)
class BufferRoles:
    """Names of the buffers, frozen parameters and plain attributes that training changes."""

    statistic_names: list[str]
    """Floating-point tensors of the `state_dict`. They are uploaded and averaged."""
    non_negative_names: list[str]
    """The statistics that must not fall below zero, such as variances."""
    stateful_names: list[str]
    """Per-vehicle state that can influence training, which rules out the batched path."""
    affects_evaluation: bool
    """Whether the output in evaluation mode depends on the state in `stateful_names`."""


def copy_module(module: nn.Module) -> nn.Module:
    """Return a deep copy, even of a module that keeps a tensor with a gradient history in an attribute."""
    tensors = (value for value in _get_attributes(module).values() if isinstance(value, Tensor))
    return deepcopy(module, {id(tensor): tensor.detach().clone() for tensor in tensors if not tensor.is_leaf})


@torch.no_grad()
def classify_buffers(module: nn.Module, batches: Iterator[Tensor]) -> BufferRoles:
    """Run a copy of `module` in training mode on some of the endless `batches`, and compare its state."""
    probe, before = copy_module(module).train(), _get_untrained_state(module)
    layers = {
        f"{prefix}.{name}".lstrip("."): layer
        for prefix, layer in probe.named_modules()
        if isinstance(layer, _NormalizationLayer) and layer.training
        for name, _ in layer.named_buffers(recurse=False)
    }
    candidate_names = _find_saved_floats(module) & before.keys()
    # A normalization layer reads its batch counter only for a cumulative average.
    unread_counters = {name for name, layer in layers.items() if layer.momentum is not None}
    for step_count in (_SHORT_PROBE_STEPS, _LONG_PROBE_STEPS):
        for inputs in islice(batches, step_count):
            probe(inputs)
        after = _get_untrained_state(probe)
        changed_names = [
            name for name in after if name in layers or not _is_equal(before.get(name), after[name])
        ]
        statistic_names = [
            name
            for name in changed_names
            if name in candidate_names and before[name].shape == after[name].shape
        ]
        stateful_names = [
            name for name in changed_names if name not in statistic_names and name not in unread_counters
        ]
        if not (
            stateful_names
            and candidate_names.intersection(dict(module.named_buffers())).difference(changed_names)
        ):
            break  # Otherwise a counter may start to update a buffer later.
    non_negative_names = [
        name
        for name in statistic_names
        if not name.endswith("running_mean") and bool((before[name] >= 0).all() and (after[name] >= 0).all())
    ]
    _reject_infinite_statistics({name: before[name] for name in statistic_names})
    affects_evaluation = bool(stateful_names) and _check_evaluation(
        module, probe, stateful_names, next(batches)
    )
    return BufferRoles(statistic_names, non_negative_names, stateful_names, affects_evaluation)


def _reject_infinite_statistics(initial_values: Mapping[str, Tensor]) -> None:
    for name, tensor in initial_values.items():
        if not tensor.isfinite().all():
            raise InputError(
                f"the buffer `{name}` changes in training but starts infinite, so its update would be NaN",
                "Give it a finite initial value",
                location="learning.model",
            )


def _check_evaluation(module: nn.Module, probe: nn.Module, stateful_names: list[str], inputs: Tensor) -> bool:
    """Return whether `probe`'s output depends on `stateful_names`; raise if on an unsaved float tensor."""
    initial, trained = _get_untrained_state(module), _get_untrained_state(probe)

    def compute_outputs(reset_names: list[str]) -> Tensor:
        copy = copy_module(probe).eval()
        _set_state(copy, {name: initial.get(name, _ABSENT) for name in reset_names})
        with torch.random.fork_rng(devices=[inputs.device] if inputs.is_cuda else []):
            outputs: Tensor = copy(inputs)
        return outputs

    expected = compute_outputs([])
    for name in (name for name in stateful_names if _is_float_tensor(trained[name])):
        if not torch.allclose(compute_outputs([name]), expected, equal_nan=True):
            raise InputError(
                f"the model's output depends on `{name}`, which changes in training but is not in its "
                "`state_dict` with a fixed shape, so it can be neither federated nor saved",
                "Create it in `__init__` with `register_buffer`, as a persistent buffer",
                location="learning.model",
            )
    return not torch.allclose(compute_outputs(stateful_names), expected, equal_nan=True)


class VehicleBuffers:
    """Each vehicle's own values of the buffers and plain attributes that are not federated."""

    def __init__(
        self, module: nn.Module, statistic_names: Collection[str], stateful_names: Collection[str]
    ) -> None:
        self._module, self._statistic_names = module, set(statistic_names)
        self._initial = {name: _copy_value(value) for name, value in self._get_state().items()}
        self._constant_names = _find_saved_floats(module).difference(stateful_names)
        self._by_vehicle: dict[int, dict[str, Any]] = {}

    @contextmanager
    def use_values(self, vehicle: int | None) -> Iterator[None]:
        """Load the state of `vehicle`; on exit, store its changes and restore the initial values.

        With `vehicle` None, the initial values are used and changes are discarded.
        """
        _set_state(self._module, {} if vehicle is None else self._by_vehicle.get(vehicle, {}))
        try:
            yield
        finally:
            state = self._get_state()
            changed_values = {
                name: _copy_value(value)
                for name, value in state.items()
                if not _is_equal(self._initial.get(name), value)
            }
            _set_state(self._module, {name: self._initial.get(name, _ABSENT) for name in changed_values})
        if vehicle is not None:
            self._by_vehicle[vehicle] = changed_values
            reject_changed_constants(self._constant_names & changed_values.keys())

    def _get_state(self) -> dict[str, Any]:
        state = {**dict(self._module.named_buffers()), **_get_attributes(self._module)}
        return {name: value for name, value in state.items() if name not in self._statistic_names}


def reject_changed_constants(names: Collection[str]) -> None:
    """Raise an `InputError` for any `names` of buffers that were classed as constant but have changed."""
    if names:
        raise InputError(
            f"the buffer `{min(names)}` changed in training, though not in the trial steps before the run, "
            "so it is not being federated",
            "Update it from the first training step on",
            location="learning.model",
        )


def get_float_buffers(module: nn.Module) -> dict[str, Tensor]:
    """Return the floating-point buffers of `module`, by name."""
    return {name: tensor for name, tensor in module.named_buffers() if tensor.is_floating_point()}


def find_changed_buffers(module: nn.Module, initial_values: Mapping[str, Tensor]) -> list[str]:
    """Return the names of those `initial_values` from which the buffers of `module` differ."""
    return [
        name for name, tensor in initial_values.items() if not _is_equal(tensor, attrgetter(name)(module))
    ]


def _get_attributes(module: nn.Module) -> dict[str, Any]:
    return {
        f"{prefix}.{name}".lstrip("."): value
        for prefix, layer in module.named_modules()
        for name, value in vars(layer).items()
        if name != "training" and isinstance(value, Tensor | int | float | None)
    }


def _get_untrained_state(module: nn.Module) -> dict[str, Any]:
    frozen = {name: tensor for name, tensor in module.named_parameters() if not tensor.requires_grad}
    return {**frozen, **dict(module.named_buffers()), **_get_attributes(module)}


def _find_saved_floats(module: nn.Module) -> set[str]:
    return {name for name, value in module.state_dict().items() if _is_float_tensor(value)}


def _set_state(module: nn.Module, values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        prefix, _, attribute = name.rpartition(".")
        layer = module.get_submodule(prefix)
        if value is _ABSENT and attribute in vars(layer):
            delattr(layer, attribute)
        else:  # A buffer that was registered as None is not listed either.
            setattr(layer, attribute, None if value is _ABSENT else _copy_value(value))


def _copy_value(value: Any) -> Any:
    return value.detach().clone() if isinstance(value, Tensor) else value


def _is_float_tensor(value: object) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


def _is_equal(before: Any, after: Any) -> bool:
    if not (isinstance(before, Tensor) and isinstance(after, Tensor)):
        return type(before) is type(after) and (before is after or before == after)
    if (before.shape, before.dtype) != (after.shape, after.dtype):
        return False
    return torch.equal(before, after) or torch.allclose(before, after, rtol=0, atol=0, equal_nan=True)
