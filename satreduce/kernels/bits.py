"""LLVM instructions on one word that numba does not expose, and the decorator that defines an instruction."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

WORD = ir.IntType(64)
INT32 = ir.IntType(32)
GENERIC = object()  # A parameter type of `instruction`.


def instruction(result_type: Any, *parameter_types: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn a function that builds LLVM IR into a numba intrinsic, which kernels call without the `builder` argument.

    Each argument is cast to its numba type in `parameter_types`. The type None accepts any array, and `GENERIC`
    any value. The result type `GENERIC` is the type of the last argument.
    """

    def decorate(build: Callable[..., Any]) -> Callable[..., Any]:
        def generate_code(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            typed = zip(cgutils.unpack_tuple(builder, packed[0]), signature.args[0], parameter_types, strict=True)
            values = [
                context.make_array(actual)(context, builder, value)
                if expected is None
                else context.cast(builder, value, actual, actual if expected is GENERIC else expected)
                for value, actual, expected in typed
            ]
            result = build(builder, *values)
            return context.get_dummy_value() if result_type is types.void else result

        def infer_signature(typing_context: Any, *arguments: Any) -> Any:
            result = arguments[-1] if result_type is GENERIC else result_type
            return result(types.StarArgTuple.from_types(arguments)), generate_code

        infer_signature.__name__ = build.__name__
        return intrinsic(infer_signature)  # type: ignore[no-any-return]

    return decorate


def call_llvm(builder: Any, name: str, result_type: Any, *arguments: Any) -> Any:
    """Build a call of the intrinsic `llvm.{name}`, whose result has the LLVM type `result_type`."""
    function_type = ir.FunctionType(result_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}"), arguments)


@instruction(types.int64, types.uint64)
def popcount(builder: Any, word: Any) -> Any:
    return call_llvm(builder, "ctpop.i64", WORD, word)


@instruction(types.int64, types.uint64)
def find_lowest_bit(builder: Any, word: Any) -> Any:
    """Return the index of the lowest set bit of `word`, or 64 if it is 0."""
    return call_llvm(builder, "cttz.i64", WORD, word, cgutils.false_bit)


@instruction(types.uint64, types.uint64)
def clear_lowest_bit(builder: Any, word: Any) -> Any:
    return builder.and_(word, builder.sub(word, WORD(1)))


@instruction(types.uint64, types.int64)
def make_bit(builder: Any, index: Any) -> Any:
    """Return `1 << (index & 63)`: the bit for `index` within its word of a bit set."""
    return builder.shl(WORD(1), builder.and_(index, WORD(63)))


@instruction(types.uint64, types.int64)
def make_low_mask(builder: Any, count: Any) -> Any:
    """Return the word with the lowest `count` bits set, where `count` is clipped to the range from 0 to 64."""
    mask = builder.sub(builder.shl(WORD(1), call_llvm(builder, "smax.i64", WORD, count, WORD(0))), WORD(1))
    return builder.select(builder.icmp_signed("<", count, WORD(64)), mask, WORD(-1))


@instruction(types.void, None, types.int64)
def prefetch(builder: Any, array: Any, offset: Any) -> None:
    """Start loading item number `offset` of `array` into every cache level."""
    address = builder.bitcast(builder.gep(array.data, [offset]), cgutils.voidptr_t)
    call_llvm(builder, "prefetch.p0", ir.VoidType(), address, INT32(0), INT32(3), INT32(1))
