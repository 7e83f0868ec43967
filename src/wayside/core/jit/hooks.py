"""Converting an algorithm's methods to function addresses that an engine can call.

Methods are compiled if Numba can compile all of them. Otherwise each is wrapped in a C callback with
the calling convention of compiled code, so the engine calls both in the same way.
"""

import ctypes
import hashlib
import inspect
import random
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from difflib import get_close_matches
from functools import cache
from typing import Any, TypeVar

import numba
import numpy as np
from filelock import FileLock
from numba.core import types
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import overload_method

from wayside.core.errors import InputError, suggest_closest_name
from wayside.core.jit.code_digest import compute_code_digest
from wayside.core.jit.hook_calls import HookError
from wayside.core.jit.kernels import jit_kernel
from wayside.core.jit.packed_state import PackedState, PackedStateType
from wayside.core.jit.semantics import check_python_semantics

T = TypeVar("T")

_RETURN_TYPES: dict[object, tuple[Any, Any]] = {
    None: (types.none, ctypes.c_void_p),
    bool: (types.boolean, ctypes.c_bool),
    int: (types.int64, ctypes.c_int64),
    float: (types.float64, ctypes.c_double),
}
_class_by_name: dict[str, type] = {}
_called_methods: dict[str, list[Any]] = defaultdict(list)


class BoundHooks:
    """The hook addresses and the packed state of one algorithm, for one run.

    `interface` is the class that declares the hooks. `addresses[name]` is 0 for a hook that is not
    overridden, which the engine then skips. `shared_scalars` holds the initial values of the scalars that the
    engine writes through `state.get_scalar_view`. With `use_interpreter`, no hook is compiled.
    """

    def __init__(
        self, algorithm: object, interface: type, shared_scalars: Mapping[str, float], use_interpreter: bool
    ) -> None:
        algorithm_class = type(algorithm)
        declared_hooks = {name: hook for name, hook in vars(interface).items() if not name.startswith("_")}
        overridden_hooks = {
            name: hook for name, hook in declared_hooks.items() if getattr(algorithm_class, name) is not hook
        }
        self.state = PackedState(
            _register_class(algorithm_class),
            {**_get_class_members(algorithm_class), **vars(algorithm), **shared_scalars},
        )
        self.addresses = dict.fromkeys(declared_hooks, 0)
        self.fallback_reason = "it did something that compiled code cannot" if use_interpreter else ""
        self._algorithm, self._shared_scalars = algorithm, shared_scalars
        self._hook_error: BaseException | None = None
        self._callbacks: list[object] = []
        check_hook_names(algorithm_class, declared_hooks)
        for name, hook in overridden_hooks.items():
            _check_arguments(algorithm_class, name, hook)
        if not use_interpreter:
            addresses_or_reason = _compile_hooks(self.state._numba_type_, tuple(overridden_hooks.items()))
            if isinstance(addresses_or_reason, str):
                self.fallback_reason = addresses_or_reason
            else:
                self.addresses |= addresses_or_reason
        if self.fallback_reason:
            self.addresses |= {
                name: self._create_callback(getattr(algorithm, name), overridden_hooks[name])
                for name in overridden_hooks
            }

    def _create_callback(self, method: Callable[..., Any], declared_hook: Callable[..., Any]) -> int:
        """Wrap `method` in a C callback with Numba's calling convention, and return its address."""
        return_type, argument_count = _get_hook_signature(declared_hook)

        def call_hook(result_pointer: Any, _error: int, _state: int, *arguments: int) -> int:
            try:
                value = method(*arguments)
                if return_type is not None:
                    if value is None:
                        raise TypeError(
                            f"{method.__qualname__} returned None; expected {return_type.__name__}"
                        )
                    result_pointer[0] = return_type(value)
            except BaseException as error:
                self._hook_error = error
                return 1
            return 0

        pointer_types = (ctypes.POINTER(_RETURN_TYPES[return_type][1]), ctypes.c_void_p, ctypes.c_void_p)
        callback = ctypes.CFUNCTYPE(ctypes.c_int, *pointer_types, *[ctypes.c_int64] * argument_count)(
            call_hook
        )
        self._callbacks.append(callback)
        return ctypes.cast(callback, ctypes.c_void_p).value or 0

    @property
    def notes(self) -> list[str]:
        """A note with the reason if the hooks run in the interpreter; otherwise empty."""
        return (
            [f"ran as plain Python, which is slower ({self.fallback_reason})"] if self.fallback_reason else []
        )

    @contextmanager
    def sync_attributes(self) -> Iterator[None]:
        """Copy the packed scalars to the algorithm before a Python call, and its attributes back after it.

        Raises `HookError` if an attribute has changed its type, so that the run falls back to the
        interpreter.
        """
        if self.fallback_reason or not any(self.addresses.values()):
            yield
            return
        attributes = vars(self._algorithm)
        attributes |= {
            name: value
            for name, value in self.state.get_scalars().items()
            if name not in self._shared_scalars
        }
        yield
        if not self.state.update_values(attributes):
            raise HookError

    @contextmanager
    def reraise_hook_errors(self) -> Iterator[None]:
        """Around an engine call, replace `HookError` with the exception that an interpreted hook raised."""
        try:
            yield
        except HookError:
            if self._hook_error is None:
                raise
            raise self._hook_error from None


def run_with_interpreter_fallback(simulate: Callable[[bool], T]) -> T:
    """Call `simulate(False)`, and if a compiled hook raises, `simulate(True)` to use the interpreter.

    Compiled code keeps no traceback. Runs are deterministic, so the second one fails at the same line.
    """
    try:
        return simulate(False)
    except HookError:
        pass
    return simulate(True)


@jit_kernel
def seed_compiled_generators(seed: int) -> None:
    """Seed the generators behind `random` and `numpy.random` in compiled code, which are Numba's own."""
    random.seed(seed)
    np.random.seed(seed)


def is_built_in(algorithm_class: type) -> bool:
    """Return whether `algorithm_class` is defined in Wayside itself."""
    return algorithm_class.__module__.startswith("wayside.")


def _register_class(algorithm_class: type) -> str:
    """Register `algorithm_class` under a name that identifies its code, and return that name."""
    # Built-in classes keep their names, for the disk cache. A user may redefine a class under the same name.
    name = algorithm_class.__name__
    if not is_built_in(algorithm_class):
        methods = [
            member for member in _get_class_members(algorithm_class).values() if inspect.isfunction(member)
        ]
        method_names = [
            key for key, member in _get_class_members(algorithm_class).items() if inspect.isfunction(member)
        ]
        name += (
            "_" + hashlib.sha256(repr((method_names, compute_code_digest(methods))).encode()).hexdigest()[:16]
        )
    _class_by_name[name] = algorithm_class
    return name


def _get_class_members(algorithm_class: type) -> dict[str, object]:
    """Return the class attributes and methods by name, including inherited ones and excluding dunders."""
    members = {
        name: value for base in reversed(algorithm_class.__mro__) for name, value in vars(base).items()
    }
    return {name: value for name, value in members.items() if not name.startswith("__")}


def _get_hook_signature(declared_hook: Callable[..., Any]) -> tuple[Any, int]:
    """Return a hook's return annotation, and its number of parameters apart from `self`."""
    signature = inspect.signature(declared_hook)
    return signature.return_annotation, len(signature.parameters) - 1


def check_hook_names(algorithm_class: type, hooks: Mapping[str, object]) -> None:
    """Raise `InputError` for a method that looks like a misspelt hook, and so is never called."""
    methods = {
        name: member
        for name, member in _get_class_members(algorithm_class).items()
        if inspect.isfunction(member)
    }
    referenced_names = {name for method in methods.values() for name in method.__code__.co_names}
    for name in methods.keys() - hooks.keys() - referenced_names:
        if name.startswith("on_") or get_close_matches(name, hooks, cutoff=0.8):
            raise InputError(
                f"{algorithm_class.__name__}.{name} is not a hook, so nothing calls it",
                suggest_closest_name(name, hooks),
            )


def _check_arguments(algorithm_class: type, name: str, declared_hook: Callable[..., Any]) -> None:
    expected_parameters = list(inspect.signature(declared_hook).parameters)
    try:
        inspect.signature(getattr(algorithm_class, name)).bind(*expected_parameters)
    except TypeError:
        raise InputError(
            f"{algorithm_class.__name__}.{name} takes the wrong arguments",
            f"Define it as {name}({', '.join(expected_parameters)})",
        ) from None


@cache
def _compile_hooks(
    state_type: PackedStateType, hooks: tuple[tuple[str, Callable[..., Any]], ...]
) -> dict[str, int] | str:
    """Return the address of each compiled hook by name, or the reason why one cannot be compiled."""
    algorithm_class, addresses = _class_by_name[state_type.owner_name], {}
    with global_compiler_lock, warnings.catch_warnings():
        warnings.simplefilter("ignore", numba.NumbaWarning)
        for name, member in _get_class_members(algorithm_class).items():
            if inspect.isfunction(member):
                _expose_method(name)
        for name, declared_hook in hooks:
            return_type, argument_count = _get_hook_signature(declared_hook)
            signature = _RETURN_TYPES[return_type][0](state_type, *[types.int64] * argument_count)
            try:
                addresses[name] = _compile_to_address(_get_dispatcher(state_type, name), signature)
                for method in (
                    []
                    if is_built_in(algorithm_class)
                    else [_get_dispatcher(state_type, name), *_called_methods[state_type.owner_name]]
                ):
                    check_python_semantics(method)
            except Exception as error:  # Numba has no common base for what it cannot compile.
                if is_built_in(algorithm_class):
                    raise
                lines = [
                    line for line in str(error).splitlines() if line and not line.startswith("Failed in")
                ]
                return f"{name}: {lines[0] if lines else type(error).__name__}"
    return addresses


def _compile_to_address(dispatcher: Any, signature: Any) -> int:
    # Routers that share a method share its cache index, which Numba does not guard between processes.
    cache_directory = dispatcher.stats.cache_path
    with FileLock(f"{cache_directory}/hooks.lock") if cache_directory else nullcontext():
        dispatcher.compile(signature)
    compiled = dispatcher.overloads[signature.args]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@cache
def _get_dispatcher(state_type: PackedStateType, name: str) -> Any:
    algorithm_class = _class_by_name[state_type.owner_name]
    method = getattr(algorithm_class, name)
    if is_built_in(algorithm_class):
        return jit_kernel(method, algorithm_class.__module__)
    # Not cached on disk: the cache would miss an edit to a constant or a function in another file.
    return numba.njit(boundscheck=True, no_cfunc_wrapper=True)(method)


@cache
def _expose_method(name: str) -> None:
    """Let compiled hooks call `self.<name>(...)`."""

    @overload_method(PackedStateType, name, strict=False, forceinline=True)
    def resolve_method(self: Any, *arguments: Any) -> Any:
        algorithm_class = _class_by_name[self.owner_name]
        is_user_code = not is_built_in(algorithm_class)
        options = {"boundscheck": is_user_code, "error_model": "python" if is_user_code else "numpy"}
        method = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)(
            getattr(algorithm_class, name)
        )
        _called_methods[self.owner_name].append(method)
        return lambda self, *arguments: method(self, *arguments)
