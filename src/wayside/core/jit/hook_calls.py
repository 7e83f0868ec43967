"""Calling a hook from an engine by its address, so that one cached engine serves every algorithm.

Each function takes the address of a hook, the address of the algorithm's state, and the hook's
integer arguments. They differ in their return type.
"""

from collections.abc import Callable
from typing import Any, cast

from numba.core import cgutils, types
from numba.extending import intrinsic


class HookError(Exception):
    """A hook raised an exception, which aborted the engine."""


def _create_hook_caller(return_type: Any) -> Any:
    @intrinsic
    def call_hook(_: Any, hook_address: Any, state_address: Any, arguments: Any) -> Any:
        parameter_types = (types.voidptr, *[types.int64] * len(arguments))

        def generate_code(context: Any, builder: Any, _: Any, values: Any) -> Any:
            convention = context.call_conv
            function = builder.inttoptr(
                values[0], convention.get_function_type(return_type, parameter_types).as_pointer()
            )
            integer_arguments = [
                context.cast(builder, value, argument_type, types.int64)
                for value, argument_type in zip(
                    cgutils.unpack_tuple(builder, values[2]), arguments, strict=True
                )
            ]
            call_arguments = [builder.inttoptr(values[1], cgutils.voidptr_t), *integer_arguments]
            status, return_value = convention.call_function(
                builder, function, return_type, parameter_types, call_arguments
            )
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_user_exc(builder, HookError, ())
            return return_value

        return return_type(types.int64, types.int64, arguments), generate_code

    return call_hook


call_void_hook = cast(Callable[[int, int, tuple[int, ...]], None], _create_hook_caller(types.none))
call_bool_hook = cast(Callable[[int, int, tuple[int, ...]], bool], _create_hook_caller(types.boolean))
call_float_hook = cast(Callable[[int, int, tuple[int, ...]], float], _create_hook_caller(types.float64))
call_int_hook = cast(Callable[[int, int, tuple[int, ...]], int], _create_hook_caller(types.int64))
