"""A digest of all code and constants that Numba embeds in a user's compiled hooks.

A plug-in is imported anew for each run. Its machine code is shared between runs with an equal digest.
"""

import hashlib
import inspect
from collections.abc import Iterable, Iterator
from enum import Enum
from types import CodeType, FunctionType
from uuid import uuid4

import numpy as np

_LIBRARIES = ("wayside", "numpy", "numba", "scipy", "math", "random", "builtins")
_LITERAL_TYPES = (int, float, complex, str, bytes, slice, Enum, np.generic, np.dtype, np.ufunc, type(None))


def compute_code_digest(functions: Iterable[FunctionType]) -> str:
    """Hash the code of `functions`, with the global and captured values that they use, at any depth."""
    visited: set[int] = set()
    digest = hashlib.sha256()
    for part in (part for function in functions for part in _describe_value(function, [], visited)):
        digest.update(part if isinstance(part, bytes) else f"{part!r};".encode())
    return digest.hexdigest()[:16]


def _describe_value(value: object, attribute_names: list[str], visited: set[int]) -> Iterator[object]:
    value = getattr(value, "py_func", value) if type(value).__module__.startswith("numba") else value
    if isinstance(value, _LITERAL_TYPES):
        yield value
    elif isinstance(value, np.ndarray):
        yield from (value.dtype, value.shape, value.tobytes())
    elif isinstance(value, tuple):
        yield getattr(value, "_fields", len(value))
        yield from (part for element in value for part in _describe_value(element, attribute_names, visited))
    elif inspect.ismodule(value):
        yield value.__name__
        if not _is_library(value.__name__):
            for index, name in enumerate(attribute_names):
                other_names = attribute_names[:index] + attribute_names[index + 1 :]
                if name in vars(value) and vars(value)[name] is not value:
                    yield from _describe_value(vars(value)[name], other_names, visited)
    elif inspect.isfunction(value) and not _is_library(value.__module__):
        yield from _describe_function(value, visited)
    elif type(value).__module__.startswith(("numba", "ctypes", "_ctypes")) and callable(value):
        yield uuid4()  # Compiled code whose source is unavailable: never share it.
    elif isinstance(value, type) and issubclass(value, Enum):
        yield list(value)
    else:  # A library's function, or an object that compiled code cannot use.
        named_object = value if hasattr(value, "__qualname__") else type(value)
        yield (
            getattr(named_object, "__module__", ""),
            getattr(named_object, "__qualname__", ""),
            getattr(named_object, "_fields", ()),
        )


def _describe_function(function: FunctionType, visited: set[int]) -> Iterator[object]:
    yield function.__qualname__
    if id(function) in visited:
        return
    visited.add(id(function))
    codes = list(walk_code(function.__code__))
    names = list(dict.fromkeys(name for code in codes for name in code.co_names))
    for code in codes:
        yield code.co_code
        yield code.co_names, [constant for constant in code.co_consts if not isinstance(constant, CodeType)]
    captured = inspect.getclosurevars(function).nonlocals.values()
    used_globals = [function.__globals__[name] for name in names if name in function.__globals__]
    for value in (function.__defaults__, *captured, *used_globals):
        yield from _describe_value(value, names, visited)


def walk_code(code: CodeType) -> Iterator[CodeType]:
    """Yield `code`, and that of every function, class and comprehension defined in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from walk_code(constant)


def _is_library(module_name: str | None) -> bool:
    return (module_name or "").partition(".")[0] in _LIBRARIES
