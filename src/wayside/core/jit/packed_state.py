"""An object's scalars and arrays, passed to compiled code as one pointer.

An engine has dozens of arrays. Passed as a tuple they would be copied and reference-counted at every
call; packed, `state.name` is one load from a block of memory that Python laid out and keeps alive.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, errors, imputils, types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, lower_getattr_generic, lower_setattr_generic, models
from numba.extending import register_model as register_data_model
from numba.extending import unbox as register_unboxing

from wayside.core.arrays import Array

_SCALAR_TYPES = ((bool | np.bool_, np.bool_), (int | np.integer, np.int64), (float | np.floating, np.float64))


class PackedStateType(types.Type):
    """The Numba type of a `PackedState`: the type and the byte offset of each field."""

    def __init__(self, owner_name: str, fields: Mapping[str, tuple[Any, int]]) -> None:
        self.owner_name = owner_name
        self.fields = dict(fields)
        super().__init__(f"{owner_name}_{hashlib.sha256(repr(self.fields).encode()).hexdigest()[:12]}")


class PackedState:
    """Named scalars, arrays and nested states in one memory block. Values of other types are omitted."""

    def __init__(self, owner_name: str, values: Mapping[str, object]) -> None:
        self._values = {name: value for name, value in values.items() if _encode_value(value) is not None}
        encoded_values = {name: _encode_value(value) for name, value in self._values.items()}
        layout = np.dtype(
            [(name, encoded.dtype, encoded.shape) for name, encoded in encoded_values.items()], align=True
        )
        self._block = np.array([tuple(encoded_values.values())], layout)
        self.address = self._block.ctypes.data
        fields = {
            name: (_get_numba_type(self._values[name]), field[1])
            for name, field in (layout.fields or {}).items()
        }
        self._numba_type_ = PackedStateType(owner_name, fields)

    def get_scalar_view(self, name: str) -> Array:
        """Return a view of shape (1,) on the scalar `name`, which compiled code also reads and writes."""
        return self._block[name]

    def get_scalars(self) -> dict[str, object]:
        """Return the current value of each field that is not an array, by name."""
        return {name: self._block[name].item() for name in self._values if self._block[name].ndim == 1}

    def update_values(self, values: Mapping[str, object]) -> bool:
        """Update existing fields between two kernel calls. Return False if a value has changed its type."""
        for name, value in values.items():
            if name not in self._values or (value is self._values[name] and isinstance(value, np.ndarray)):
                continue
            if _encode_value(value) is None or _get_numba_type(value) != self._numba_type_.fields[name][0]:
                return False
            self._values[name], self._block[name] = value, _encode_value(value)
        return True


def _encode_value(value: Any) -> Any:
    """Encode a scalar as itself, and an array as its address, shape and strides; None if unsupported."""
    if isinstance(value, PackedState):
        return np.int64(value.address)
    if type(value) is np.ndarray:
        is_supported = value.dtype.kind in "biufV" and not value.dtype.hasobject
        return np.array([value.ctypes.data, *value.shape, *value.strides], np.int64) if is_supported else None
    return next(
        (numpy_type(value) for python_type, numpy_type in _SCALAR_TYPES if isinstance(value, python_type)),
        None,
    )


def _get_numba_type(value: object) -> Any:
    return numba.typeof(value if isinstance(value, np.ndarray | PackedState) else _encode_value(value))


def pack_state(instance: object) -> Any:
    """Pack the attributes of `instance` for a kernel: arrays are shared, and scalars are copied."""
    return PackedState(type(instance).__name__, vars(instance))


register_data_model(PackedStateType)(models.OpaqueModel)


@register_unboxing(PackedStateType)
def _unbox_state(_: PackedStateType, state: Any, unboxer: Any) -> Any:
    address = unboxer.pyapi.object_getattr_string(state, "address")
    pointer = unboxer.pyapi.long_as_voidptr(address)
    unboxer.pyapi.decref(address)
    return NativeValue(pointer)


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = PackedStateType

    def generic_resolve(self, state_type: PackedStateType, name: str) -> Any:
        return state_type.fields[name][0] if name in state_type.fields else None


def _get_field_pointer(builder: Any, block: Any, offset: int, element_type: Any) -> Any:
    return builder.bitcast(builder.gep(block, [cgutils.intp_t(offset)]), element_type.as_pointer())


@lower_getattr_generic(PackedStateType)
def _load_field(context: Any, builder: Any, state_type: PackedStateType, block: Any, name: str) -> Any:
    field_type, offset = state_type.fields[name]
    if not isinstance(field_type, types.Array):
        pointer = _get_field_pointer(builder, block, offset, context.get_data_type(field_type))
        return context.unpack_value(builder, field_type, pointer)

    def load_word(index: int, element_type: Any = cgutils.intp_t) -> Any:
        value = builder.load(_get_field_pointer(builder, block, offset + 8 * index, element_type))
        # An array cannot move or change shape while a kernel runs, so the load can be hoisted out of loops.
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    element_type = context.get_data_type(field_type.dtype)
    array = context.make_array(field_type)(context, builder)
    context.populate_array(
        array,
        data=load_word(0, ir.PointerType(element_type)),
        shape=[load_word(1 + axis) for axis in range(field_type.ndim)],
        strides=[load_word(1 + field_type.ndim + axis) for axis in range(field_type.ndim)],
        itemsize=context.get_abi_sizeof(element_type),
        meminfo=None,
    )
    return imputils.impl_ret_untracked(context, builder, field_type, array._getvalue())


@lower_setattr_generic(PackedStateType)
def _store_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    state_type, value_type = signature.args
    field_type, offset = state_type.fields[name]
    if not isinstance(field_type, types.Number | types.Boolean):
        raise errors.TypingError(f"self.{name} is replaced, and compiled code can only change it in place")
    pointer = _get_field_pointer(builder, arguments[0], offset, context.get_data_type(field_type))
    context.pack_value(
        builder, field_type, context.cast(builder, arguments[1], value_type, field_type), pointer
    )
