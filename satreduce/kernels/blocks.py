"""SIMD instructions on blocks of 16 numbers, with the conventions of `kernels.simd`.

A block's items are float64 unless an instruction names float32 or int32. An instruction with `GENERIC` parameters takes
any of the three. A block has the operators `+ - *`. Every comparison with NaN is false.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from satreduce.kernels import simd
from satreduce.kernels.bits import GENERIC, INT32, WORD, call_llvm, instruction
from satreduce.kernels.compiler import inlined

BLOCK_SIZE = 16
INDEX_MASK = 2**24 - 1  # The low bits of a float's mantissa, which `embed_indices` overwrites.

_FLOAT64_VECTOR, _FLOAT32_VECTOR, _WORD_VECTOR, _INT32_VECTOR, _INT16_VECTOR = (
    ir.VectorType(item, BLOCK_SIZE) for item in (ir.DoubleType(), ir.FloatType(), WORD, INT32, ir.IntType(16))
)


class BlockType(types.Type):  # type: ignore[misc]
    """numba's type for a block of float64."""


class Float32BlockType(types.Type):  # type: ignore[misc]
    """numba's type for a block of float32."""


class Int32BlockType(types.Type):  # type: ignore[misc]
    """numba's type for a block of int32."""


_FLOAT_OPERATORS = {"add": "fadd", "sub": "fsub", "mul": "fmul"}
_block = simd.register_vector_type(BlockType, _FLOAT64_VECTOR, _FLOAT_OPERATORS)
_float32_block = simd.register_vector_type(Float32BlockType, _FLOAT32_VECTOR, _FLOAT_OPERATORS)
_int32_block = simd.register_vector_type(
    Int32BlockType, _INT32_VECTOR, {"add": "add", "sub": "sub", "mul": "mul", "and": "and_"}
)


def _define_load(block_type: Any, llvm_type: Any) -> Callable[..., Any]:
    def load(builder: Any, array: Any, offset: Any) -> Any:
        return builder.load(simd.build_pointer(builder, array, offset, llvm_type), align=4)

    return instruction(block_type, None, types.int64)(load)


def _define_splat(block_type: Any, item_type: Any) -> Callable[..., Any]:
    def splat(builder: Any, value: Any) -> Any:
        return simd.build_splat(builder, value, BLOCK_SIZE)

    return instruction(block_type, item_type)(splat)


load_block, load_float32s = _define_load(_block, _FLOAT64_VECTOR), _define_load(_float32_block, _FLOAT32_VECTOR)
splat_block, splat_float32 = _define_splat(_block, types.float64), _define_splat(_float32_block, types.float32)
load_int32s, splat_int32 = _define_load(_int32_block, _INT32_VECTOR), _define_splat(_int32_block, types.int32)


@instruction(_int32_block, None, types.int64)
def load_int16s(builder: Any, array: Any, offset: Any) -> Any:
    """Load items of an int16 `array`, widened to int32."""
    return builder.sext(builder.load(simd.build_pointer(builder, array, offset, _INT16_VECTOR), align=2), _INT32_VECTOR)


@instruction(_int32_block, _int32_block, None, types.int64, types.int16, None, types.int64)
def add_int16_products(
    builder: Any, total: Any, left: Any, offset: Any, cap: Any, right: Any, right_offset: Any
) -> Any:
    """Add the products of two int16 arrays' items, with those of `left` clipped to `cap`, to the low half of `total`.

    Adjacent products are summed, which x86 does in one instruction.
    """
    factors = [
        builder.load(simd.build_pointer(builder, array, start, _INT16_VECTOR), align=2)
        for array, start in ((left, offset), (right, right_offset))
    ]
    factors[0] = call_llvm(
        builder, "smin.v16i16", _INT16_VECTOR, factors[0], simd.build_splat(builder, cap, BLOCK_SIZE)
    )
    products = builder.mul(*(builder.sext(factor, _INT32_VECTOR) for factor in factors))
    even, odd = (simd.build_index_vector(range(start, BLOCK_SIZE, 2)) for start in range(2))
    sums = builder.add(
        builder.shuffle_vector(products, products, even), builder.shuffle_vector(products, products, odd)
    )
    return builder.add(total, builder.shuffle_vector(sums, sums.type(None), simd.build_index_vector(range(BLOCK_SIZE))))


@instruction(types.int32, _int32_block)
def sum_low_half(builder: Any, block: Any) -> Any:
    low_half = builder.shuffle_vector(block, block, simd.build_index_vector(range(BLOCK_SIZE // 2)))
    return call_llvm(builder, "vector.reduce.add.v8i32", INT32, low_half)


@instruction(types.void, None, types.int64, GENERIC)
def store_block(builder: Any, array: Any, offset: Any, block: Any) -> None:
    builder.store(block, simd.build_pointer(builder, array, offset, block.type), align=4)


def _call_float_intrinsic(builder: Any, name: str, *operands: Any) -> Any:
    width = 64 if operands[0].type == _FLOAT64_VECTOR else 32
    return call_llvm(builder, f"{name}.v{BLOCK_SIZE}f{width}", operands[0].type, *operands)


@instruction(GENERIC, GENERIC)
def take_absolute(builder: Any, block: Any) -> Any:
    return _call_float_intrinsic(builder, "fabs", block)


@instruction(GENERIC, GENERIC, GENERIC, GENERIC)
def multiply_add(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    """Return `left * right + addend` for floats, in one instruction if the processor has it."""
    return _call_float_intrinsic(builder, "fmuladd", left, right, addend)


@instruction(GENERIC, GENERIC, GENERIC)
def divide_floats(builder: Any, dividend: Any, divisor: Any) -> Any:
    return builder.fdiv(dividend, divisor)


def _build_comparison(builder: Any, operator: str, left: Any, right: Any) -> Any:
    return (builder.icmp_signed if left.type.element == INT32 else builder.fcmp_ordered)(operator, left, right)


@instruction(GENERIC, GENERIC, GENERIC, GENERIC, GENERIC)
def select_if_below(builder: Any, left: Any, right: Any, if_below: Any, otherwise: Any) -> Any:
    """Return `if_below` in the lanes where `left < right`, and `otherwise` in the others."""
    return builder.select(_build_comparison(builder, "<", left, right), if_below, otherwise)


@inlined
def take_minima(left: Any, right: Any) -> Any:
    """Return the minimum of two blocks in each lane. Where either is NaN, the result is `right`."""
    return select_if_below(left, right, left, right)


@inlined
def take_maxima(left: Any, right: Any) -> Any:
    """Return the maximum of two blocks in each lane. Where either is NaN, the result is `right`."""
    return select_if_below(right, left, left, right)


@instruction(types.uint64, GENERIC, GENERIC)
def find_lanes_below(builder: Any, left: Any, right: Any) -> Any:
    """Return the mask of the lanes where `left < right`."""
    return simd.pack_lane_mask(builder, _build_comparison(builder, "<", left, right))


@instruction(GENERIC, types.uint64, GENERIC, GENERIC)
def blend_blocks(builder: Any, lanes: Any, if_set: Any, if_clear: Any) -> Any:
    """Return `if_set` in the lanes of the mask `lanes`, and `if_clear` in the others."""
    return builder.select(simd.unpack_lane_mask(builder, lanes, BLOCK_SIZE), if_set, if_clear)


@instruction(_block, _block, types.int64)
def embed_indices(builder: Any, block: Any, start: Any) -> Any:
    """Return `block` with `start + lane` in the `INDEX_MASK` bits of each float, so that a minimum carries its index.

    `start` must be a multiple of `BLOCK_SIZE`.
    """
    indices = builder.or_(simd.build_splat(builder, start, BLOCK_SIZE), _WORD_VECTOR(list(range(BLOCK_SIZE))))
    high_bits = builder.and_(builder.bitcast(block, _WORD_VECTOR), _WORD_VECTOR([~INDEX_MASK] * BLOCK_SIZE))
    return builder.bitcast(builder.or_(high_bits, indices), _FLOAT64_VECTOR)


@instruction(types.float64, _block)
def get_first_lane(builder: Any, block: Any) -> Any:
    return builder.extract_element(block, WORD(0))


def _define_reduction(operator: str) -> Callable[..., Any]:
    """Return the instruction for the minimum (`operator` is "<"), maximum (">") or sum ("+") of a block of floats."""

    def reduce_block(builder: Any, block: Any) -> Any:
        while (half := block.type.count // 2) > 0:
            low = builder.shuffle_vector(block, block, simd.build_index_vector(range(half)))
            high = builder.shuffle_vector(block, block, simd.build_index_vector(range(half, 2 * half)))
            if operator == "+":
                block = builder.fadd(low, high)
            else:
                block = builder.select(builder.fcmp_ordered(operator, low, high), low, high)
        return builder.fpext(builder.extract_element(block, WORD(0)), ir.DoubleType())

    return instruction(types.float64, GENERIC)(reduce_block)


reduce_block_min, reduce_block_max, reduce_block_sum = map(_define_reduction, "<>+")
