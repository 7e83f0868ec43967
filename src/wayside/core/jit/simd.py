"""A weighted sum of float32 rows accumulated in vector registers, which LLVM does not derive from loops."""

from collections.abc import Callable
from functools import cache
from itertools import accumulate
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from wayside.core.arrays import Array

_LANE_COUNT, _ACCUMULATOR_COUNT = 8, 13  # AVX2 has 16 vector registers.


@cache
def create_row_type(width: int) -> Array:
    """Return an empty array whose dtype encodes `width`, to specialize `add_weighted_rows` for it."""
    return np.zeros(0, [("row", np.float32, (width,))])


@intrinsic
def _add_weighted_rows(
    _: Any, row_type: Any, out: Any, rows: Any, offsets: Any, factors: Any, count: Any
) -> Any:
    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        full_vector_count, remainder = divmod(row_type.dtype.size // 4, _LANE_COUNT)
        lane_counts = [_LANE_COUNT] * full_vector_count + [
            lane_count for lane_count in (4, 2, 1) if remainder & lane_count
        ]
        chunks = list(zip(accumulate([0, *lane_counts]), lane_counts, strict=False))
        data_pointers = [
            context.make_array(array_type)(context, builder, value).data
            for array_type, value in zip((offsets, factors), arguments[3:5], strict=True)
        ]
        for first_chunk in range(0, len(chunks), _ACCUMULATOR_COUNT):
            _emit_weighted_sum(
                builder,
                chunks[first_chunk : first_chunk + _ACCUMULATOR_COUNT],
                *arguments[1:3],
                *data_pointers,
                arguments[5],
            )
        return context.get_dummy_value()

    return types.none(row_type, types.int64, types.int64, offsets, factors, types.int64), generate_code


def _emit_weighted_sum(builder: Any, chunks: list[tuple[int, int]], *arguments: Any) -> None:
    """Emit the weighted sum for `chunks`, each of which is a first column and a lane count."""
    out, rows, offsets, factors, count = arguments

    def get_chunk_pointers(address: Any) -> list[Any]:
        start = builder.inttoptr(address, ir.FloatType().as_pointer())
        return [
            builder.bitcast(
                builder.gep(start, [cgutils.intp_t(first_column)]),
                ir.VectorType(ir.FloatType(), lane_count).as_pointer(),
            )
            for first_column, lane_count in chunks
        ]

    accumulators = [
        cgutils.alloca_once_value(builder, builder.load(pointer, align=4))
        for pointer in get_chunk_pointers(out)
    ]
    with cgutils.for_range(builder, count) as loop:
        offset, factor = (builder.load(builder.gep(array, [loop.index])) for array in (offsets, factors))
        for accumulator, pointer in zip(
            accumulators, get_chunk_pointers(builder.add(rows, offset)), strict=True
        ):
            values = builder.load(pointer, align=4)
            factor_vector = builder.insert_element(values.type(None), factor, cgutils.int32_t(0))
            broadcast_factor = builder.shuffle_vector(
                factor_vector, factor_vector, ir.VectorType(cgutils.int32_t, values.type.count)(None)
            )
            product = builder.fmul(broadcast_factor, values, flags=["contract"])
            builder.store(builder.fadd(builder.load(accumulator), product, flags=["contract"]), accumulator)
    for accumulator, pointer in zip(accumulators, get_chunk_pointers(out), strict=True):
        builder.store(builder.load(accumulator), pointer, align=4)


add_weighted_rows = cast(Callable[[Array, int, int, Array, Array, Any], None], _add_weighted_rows)
"""`(row_type, out, rows, offsets, factors, count)`: to the row at the address `out`, add `factors[i]` times
the row at the address `rows + offsets[i]`, for each i below `count`. Offsets are in bytes."""
