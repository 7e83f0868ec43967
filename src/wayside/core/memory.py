"""Memory accounting, to reject a run whose tables exceed the available memory before it starts."""

import math

import numpy as np
import psutil
from numpy.typing import DTypeLike

from wayside.core.arrays import Array
from wayside.core.errors import InputError
from wayside.units import describe_size


def get_available_memory() -> int:
    """Return the available system memory in bytes."""
    return int(psutil.virtual_memory().available)


class MemoryBudget:
    """Allocates one run's large tables, up to the memory that was available at construction.

    `hint` is the hint of the `InputError` raised when the limit is exceeded.
    """

    def __init__(self, hint: str) -> None:
        self._hint = hint
        self._available_bytes = get_available_memory()
        self.used_bytes = 0

    def allocate_zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        """Return a zero-filled array, or raise `InputError` if `used_bytes` would exceed the limit."""
        required_bytes = self.used_bytes + math.prod(shape) * np.dtype(dtype).itemsize
        if required_bytes > self._available_bytes:
            raise InputError(
                f"the run's tables need at least {describe_size(required_bytes)} of memory, "
                f"but only {describe_size(self._available_bytes)} is available",
                self._hint,
            )
        self.used_bytes = required_bytes
        return np.zeros(shape, dtype)
