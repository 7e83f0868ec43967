"""Finding operations in a user's compiled hook whose result would differ from plain Python's."""

import operator
from typing import Any

from numba.core import errors, types
from numba.core.ir import SetAttr

from wayside.core.jit.packed_state import PackedStateType

_TYPES_BY_WIDTH = (types.Boolean, types.Integer, types.Number)
_UNBOUNDED_OPERATORS = {
    **dict.fromkeys((operator.pow, operator.ipow), "an integer to a variable power is truncated to 64 bits"),
    **dict.fromkeys((operator.lshift, operator.ilshift), "a shift by a variable is truncated to 64 bits"),
}


def check_python_semantics(dispatcher: Any) -> None:
    """Raise Numba's `TypingError` if an operation in `dispatcher` could give another result than in Python.

    The hooks then run in the interpreter.
    """
    for compiled in dispatcher.overloads.values():
        type_by_name = compiled.type_annotation.typemap
        for block in compiled.type_annotation.blocks.values():
            for store in block.find_insts(SetAttr):
                _reject_narrowing(store, type_by_name)
            for expression in (*block.find_exprs("binop"), *block.find_exprs("inplace_binop")):
                _reject_truncation(expression, type_by_name)


def _reject_narrowing(store: Any, type_by_name: Any) -> None:
    """Python lets an attribute change its type, but Numba would cast the new value."""
    if isinstance(state_type := type_by_name[store.target.name], PackedStateType):
        field_type, value_type = state_type.fields[store.attr][0], type_by_name[store.value.name]
        if _get_width_rank(value_type) > _get_width_rank(field_type):
            raise errors.TypingError(f"self.{store.attr} began as {field_type} and is set to {value_type}")


def _get_width_rank(numba_type: Any) -> int:
    return next(
        (rank for rank, type_class in enumerate(_TYPES_BY_WIDTH) if isinstance(numba_type, type_class)),
        len(_TYPES_BY_WIDTH),
    )


def _reject_truncation(expression: Any, type_by_name: Any) -> None:
    """In compiled code `2 ** -3` is 0, and `1 << 70` wraps around."""
    left, right = type_by_name[expression.lhs.name], type_by_name[expression.rhs.name]
    is_small_constant = isinstance(right, types.IntegerLiteral) and 0 <= right.literal_value < 63
    are_integers = isinstance(left, types.Integer) and isinstance(right, types.Integer)
    if expression.fn in _UNBOUNDED_OPERATORS and are_integers and not is_small_constant:
        raise errors.TypingError(_UNBOUNDED_OPERATORS[expression.fn])
