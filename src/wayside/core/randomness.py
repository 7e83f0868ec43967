"""Independent random streams from one seed, so that all algorithms get the same world and demand."""

import random
import sys
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np


def create_rng(seed: int, purpose: str, *subkeys: int) -> np.random.Generator:
    """Return a generator for `seed` that is independent of those with another `purpose` or `subkeys`."""
    spawn_key = (zlib.crc32(purpose.encode()), *subkeys)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=spawn_key))


class SeededGlobalGenerators:
    """Context manager that seeds the global generators of `random`, NumPy and, if imported, PyTorch's CPU.

    The caller's states are restored on exit. Entering the same instance again continues its sequences.

    Args:
        seed: The run's seed, below 2³².
        device_generators: Further `torch.Generator`s to seed, such as that of the GPU in use.
    """

    def __init__(self, seed: int, device_generators: Sequence[Any] = ()) -> None:
        torch = sys.modules.get("torch")
        self._torch_generators = [torch.default_generator, *device_generators] if torch else []
        self._seed = seed
        self._inactive_states: list[Any] | None = None

    def __enter__(self) -> None:
        caller_states = self._get_states()
        if self._inactive_states is None:
            self._seed_generators()
        else:
            self._set_states(self._inactive_states)
        self._inactive_states = caller_states

    def __exit__(self, *_: object) -> None:
        assert self._inactive_states is not None
        own_states = self._get_states()
        self._set_states(self._inactive_states)
        self._inactive_states = own_states

    def _seed_generators(self) -> None:
        random.seed(self._seed)
        np.random.seed(self._seed)
        for generator in self._torch_generators:  # `torch.manual_seed` would also reseed every GPU.
            generator.manual_seed(int(create_rng(self._seed, "model").integers(1 << 62)))

    def _get_states(self) -> list[Any]:
        torch_states = [generator.get_state() for generator in self._torch_generators]
        return [random.getstate(), np.random.get_state(), *torch_states]

    def _set_states(self, states: list[Any]) -> None:
        random.setstate(states[0])
        np.random.set_state(states[1])
        for generator, state in zip(self._torch_generators, states[2:], strict=True):
            generator.set_state(state)
