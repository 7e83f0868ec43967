"""An in-memory cache through which consecutive runs share values, with one entry per name."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

T = TypeVar("T")


class LastValueCache:
    """Stores the most recently computed value under each name, with the key that it was computed for."""

    def __init__(self) -> None:
        self._entries: dict[str, tuple[object, Any]] = {}

    def __call__(self, name: str, key: object, compute: Callable[[], T]) -> T:
        """Return the value stored under `name` if its key equals `key`; else replace it with `compute()`."""
        if name not in self._entries or self._entries[name][0] != key:
            self._entries.pop(name, None)  # Free the old value before computing the new one.
            self._entries[name] = key, compute()
        return cast(T, self._entries[name][1])
