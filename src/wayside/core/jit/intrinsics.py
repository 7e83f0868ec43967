"""LLVM intrinsics that Numba does not expose, and a small random number generator."""

from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from wayside.core.arrays import IntArray
from wayside.core.jit.kernels import jit_inline

if TYPE_CHECKING:

    def find_lowest_bit(word: int) -> int: ...
    def count_bits(word: int) -> int: ...
    def clear_bytes(address: int, count: int) -> None: ...
    def prefetch_address(address: int) -> None: ...

else:

    @intrinsic
    def find_lowest_bit(_: Any, word: Any) -> Any:
        """Return the index of the lowest set bit of `word`, which must be non-zero."""
        return types.int64(types.int64), lambda _, builder, __, arguments: builder.cttz(
            arguments[0], ir.IntType(1)(1)
        )

    @intrinsic
    def count_bits(_: Any, word: Any) -> Any:
        """Return the number of set bits in `word`."""
        return types.int64(types.int64), lambda _, builder, __, arguments: builder.ctpop(arguments[0])

    @intrinsic
    def clear_bytes(_: Any, address: Any, count: Any) -> Any:
        """Set `count` bytes from `address` on to zero."""

        def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            cgutils.memset(builder, builder.inttoptr(arguments[0], cgutils.voidptr_t), arguments[1], 0)
            return context.get_dummy_value()

        return types.none(types.int64, types.int64), generate_code

    @intrinsic
    def prefetch_address(_: Any, address: Any) -> Any:
        """Prefetch the cache line at `address` for reading. An invalid address does not fault."""

        def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
            prefetch_function = cgutils.get_or_insert_function(
                builder.module, function_type, "llvm.prefetch.p0"
            )
            prefetch_flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]
            builder.call(
                prefetch_function, [builder.inttoptr(arguments[0], cgutils.voidptr_t), *prefetch_flags]
            )
            return context.get_dummy_value()

        return types.none(types.int64), generate_code


@jit_inline
def draw_next_uniform(rng_state: IntArray) -> float:
    """Advance the counter `rng_state[0]`, and return its hash as a uniform float in [0, 1).

    The sequence is the same in compiled and in interpreted code.
    """
    bits = (int(rng_state[0]) + 0x9E3779B9) & 0xFFFFFFFF
    rng_state[0] = bits
    bits = ((bits ^ (bits >> 16)) * 0x21F0AAAD) & 0xFFFFFFFF
    bits = ((bits ^ (bits >> 15)) * 0x735A2D97) & 0xFFFFFFFF
    return (bits ^ (bits >> 15)) / 4294967296.0
