"""Assigning messages to slots, and growing the tables that are indexed by slot.

A table sized for the whole run would reveal a later burst of messages, so tables start at a size that
follows from the settings, and grow when the live messages no longer fit.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from wayside.core.arrays import Array, FloatArray, IntArray
from wayside.core.jit.kernels import jit_kernel

_MAX_NESTING = 4


@dataclass(frozen=True)
class SlotSchedule:
    """Each message's slot, and the table size at its creation; both of shape (messages,)."""

    initial_capacity: int
    slot: IntArray
    capacity: IntArray

    @classmethod
    def from_creation_times(
        cls, created: FloatArray, ttl: float, initial_capacity: int | None
    ) -> "SlotSchedule":
        """Assign slots to messages with creation times `created` and lifetime `ttl`, in s.

        If `initial_capacity` is None, it is the peak number of live messages. It is rounded up to a multiple
        of 64.
        """
        if initial_capacity is None:
            live_counts = np.searchsorted(created, created + ttl, "right") - np.arange(len(created))
            initial_capacity = int(live_counts.max(initial=1))
        initial_capacity = -(-initial_capacity // 64) * 64
        slot, capacity = np.zeros((2, len(created)), np.int64)
        _assign_slots(np.array(created), float(ttl), initial_capacity, slot, capacity)
        return cls(initial_capacity, slot, capacity)

    @property
    def has_reused_slots(self) -> bool:
        """Whether any slot is assigned to more than one message."""
        return bool(self.slot.max(initial=-1) + 1 < len(self.slot))

    def find_growth_capacities(self) -> list[int]:
        """Return the sizes to which the tables grow, in order."""
        return [size for size in np.unique(self.capacity).tolist() if size > self.initial_capacity]


@jit_kernel
def _assign_slots(created: FloatArray, ttl: float, size: int, slot: IntArray, capacity: IntArray) -> None:
    """Take an unused slot, or else that of the oldest expired message, or else grow by half."""
    used_count = oldest = 0
    for message in range(len(created)):
        if used_count == size and created[oldest] + ttl < created[message]:
            slot[message], oldest = slot[oldest], oldest + 1
        else:
            size += (used_count == size) * -(-size // 128) * 64
            slot[message], used_count = used_count, used_count + 1
        capacity[message] = size


class GrowingTable:
    """A resizable array with a slot axis. `allocate(capacity)` must return a zeroed array."""

    def __init__(self, allocate: Callable[[int], Array], capacity: int) -> None:
        self._allocate, self.array = allocate, allocate(capacity)

    def grow_to(self, capacity: int) -> Array:
        """Replace `array` by a copy with `capacity` slots, and return the previous array."""
        previous, self.array = self.array, self._allocate(capacity)
        self.array[tuple(map(slice, previous.shape))] = previous
        return previous


def replace_references(container: object, replacements: dict[int, Array], depth: int = 0) -> object:
    """Replace each array whose `id` is a key of `replacements`, in attributes, lists, tuples and dicts."""
    if id(container) in replacements:
        return replacements[id(container)]
    if depth > _MAX_NESTING or isinstance(container, ModuleType):
        return container
    if type(container) is tuple:
        values = [replace_references(value, replacements, depth + 1) for value in container]
        return container if all(map(operator.is_, values, container)) else tuple(values)
    if isinstance(container, list):
        container[:] = [replace_references(value, replacements, depth + 1) for value in container]
    elif isinstance(
        members := container if isinstance(container, dict) else getattr(container, "__dict__", None), dict
    ):
        for key, value in list(members.items()):
            if (replaced := replace_references(value, replacements, depth + 1)) is not value:
                members[key] = replaced
    return container
