"""SIMD instructions that numba does not expose. LLVM lowers them to what the processor has.

A vector is `LANES` 64-bit lanes, and has the lane-wise operators `& | ^ + * << >>`, of which `>>` is a logical shift.
A lane mask, named `lanes`, is a uint64 whose bit i stands for lane or item i; every `find_` function returns one. An
`offset` is a flat index into a contiguous array of any shape and item type. It is checked only under
NUMBA_BOUNDSCHECK. Callers pad their arrays so that the whole load or store fits.

Kernels call the functions that are decorated with `instruction`, and omit the argument `builder`. The decorator takes
the result type and then the parameter types, where None means any array. The `build_` and `pack_`/`unpack_` helpers
emit LLVM IR for those functions. Calling an LLVM type makes a constant of it, and the value None gives all zeros.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, models, register_model, type_callable

from satreduce.kernels.bits import INT32, WORD, call_llvm, instruction

LANES = 8
INT32_LANES = 2 * LANES  # The number of 32-bit integers in a vector.
_HALF_LANES = LANES // 2

_VECTOR = ir.VectorType(WORD, LANES)
_INT32_VECTOR = ir.VectorType(INT32, INT32_LANES)


class VectorType(types.Type):  # type: ignore[misc]
    """numba's type for a vector."""


def register_vector_type(type_class: type, llvm_type: Any, operators: Mapping[str, str]) -> Any:
    """Register a subclass of numba's `Type` that is represented by `llvm_type`, and return its instance.

    `operators` maps the name of each Python operator to the method of the IR builder that implements it.
    """
    instance = type_class(type_class.__name__)
    register_model(type_class)(lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, llvm_type))

    def define_operator(operation: Callable[..., Any], method: str) -> None:
        type_callable(operation)(lambda _: lambda left, right: instance if left == right == instance else None)
        lower_builtin(operation, type_class, type_class)(lambda _, builder, __, args: getattr(builder, method)(*args))

    for name, method in operators.items():
        define_operator(getattr(operator, f"__{name}__"), method)
        define_operator(getattr(operator, f"__i{name}__"), method)
    return instance


_OPERATORS = {"and": "and_", "or": "or_", "xor": "xor", "add": "add", "mul": "mul", "lshift": "shl", "rshift": "lshr"}
_vector = register_vector_type(VectorType, _VECTOR, _OPERATORS)


def _has_cpu_feature(feature: str) -> bool:
    """Return whether the processor that numba compiles for has the LLVM `feature`."""
    # `magic_tuple()` is (target triple, processor name, features), with features such as "+avx2,-avx512f".
    return f"+{feature}" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")


def build_index_vector(indices: Sequence[int]) -> Any:
    """Return `indices` as a constant int32 vector, for use as a shuffle mask."""
    return ir.VectorType(INT32, len(indices))(list(indices))


def unpack_lane_mask(builder: Any, lanes: Any, lane_count: int = LANES) -> Any:
    """Convert a lane mask to a vector of `lane_count` booleans."""
    return builder.bitcast(builder.trunc(lanes, ir.IntType(lane_count)), ir.VectorType(ir.IntType(1), lane_count))


def pack_lane_mask(builder: Any, flags: Any) -> Any:
    """Convert a vector of up to 64 booleans to a lane mask."""
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), WORD)


def build_pointer(builder: Any, array: Any, offset: Any, llvm_type: Any = _VECTOR) -> Any:
    """Return a pointer to the value of `llvm_type` that starts at item number `offset` of `array`."""
    if config.BOUNDSCHECK:
        context = cpu_target.target_context
        item_count = context.get_abi_sizeof(llvm_type) // context.get_abi_sizeof(array.data.type.pointee)
        for index in (offset, builder.add(offset, WORD(item_count - 1))):
            # numba's check would accept a negative index, so replace it by one that is out of range.
            checked = builder.select(builder.icmp_signed("<", index, WORD(0)), array.nitems, index)
            cgutils.do_boundscheck(context, builder, checked, array.nitems)
    return builder.bitcast(builder.gep(array.data, [offset]), llvm_type.as_pointer())


@instruction(_vector, None, types.int64)
def load(builder: Any, array: Any, offset: Any) -> Any:
    return builder.load(build_pointer(builder, array, offset), align=1)


@instruction(types.void, None, types.int64, _vector)
def store(builder: Any, array: Any, offset: Any, vector: Any) -> None:
    builder.store(vector, build_pointer(builder, array, offset), align=1)


def build_splat(builder: Any, value: Any, count: int) -> Any:
    """Return a vector of `count` copies of `value`."""
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INT32, count)(None))


@instruction(_vector, types.uint64)
def splat(builder: Any, word: Any) -> Any:
    """Return the vector with `word` in every lane."""
    return build_splat(builder, word, LANES)


@instruction(_vector)
def make_lane_indices(builder: Any) -> Any:
    return _VECTOR(list(range(LANES)))


@instruction(types.uint64, _vector)
def find_zero_lanes(builder: Any, vector: Any) -> Any:
    return pack_lane_mask(builder, builder.icmp_unsigned("==", vector, _VECTOR(None)))


@instruction(types.uint64, _vector)
def find_nonzero_lanes(builder: Any, vector: Any) -> Any:
    return pack_lane_mask(builder, builder.icmp_unsigned("!=", vector, _VECTOR(None)))


@instruction(types.uint64, _vector, _vector)
def find_lanes_at_most(builder: Any, vector: Any, bound: Any) -> Any:
    """Test which lanes of `vector` are at most the same lane of `bound`, as signed integers."""
    return pack_lane_mask(builder, builder.icmp_signed("<=", vector, bound))


@instruction(_vector, types.uint64, _vector, _vector)
def blend(builder: Any, lanes: Any, if_set: Any, if_clear: Any) -> Any:
    """Return `if_set` in the lanes of the mask `lanes`, and `if_clear` in the others."""
    return builder.select(unpack_lane_mask(builder, lanes), if_set, if_clear)


@instruction(types.void, None, types.int64, _vector, types.uint64)
def compress_store(builder: Any, array: Any, offset: Any, vector: Any, lanes: Any) -> None:
    """Store the `lanes` of `vector` contiguously at `offset`. Up to `LANES` 64-bit items may be overwritten."""
    if _has_cpu_feature("avx512f"):
        name = "experimental.vector.compress.v8i64"
        compressed = call_llvm(builder, name, _VECTOR, vector, unpack_lane_mask(builder, lanes), _VECTOR(ir.Undefined))
        builder.store(compressed, build_pointer(builder, array, offset), align=1)
        return
    # LLVM's fallback goes through the stack, which makes the searches several times slower. Instead, permute each half
    # of the vector with AVX2, or else store one lane at a time. Each part is stored whole, but `offset` advances only
    # by its number of selected lanes, so the next part overwrites the others.
    step = _HALF_LANES if _has_cpu_feature("avx2") else 1
    for first in range(0, LANES, step):
        part_lanes = builder.and_(builder.lshr(lanes, WORD(first)), WORD(2**step - 1))
        part = builder.shuffle_vector(vector, vector, build_index_vector(range(first, first + step)))
        if step == _HALF_LANES:
            order = builder.load(builder.gep(_build_compress_permutations(builder), [WORD(0), part_lanes]))
            part = call_llvm(builder, "x86.avx2.permd", order.type, builder.bitcast(part, order.type), order)
        builder.store(part, build_pointer(builder, array, offset, part.type), align=1)
        offset = builder.add(offset, call_llvm(builder, "ctpop.i64", WORD, part_lanes))


def _build_compress_permutations(builder: Any) -> Any:
    """Return a constant table that maps each lane mask of a half vector to the permutation that moves its lanes first.

    `permd` permutes 32-bit items, so each 64-bit lane takes two indices.
    """
    permutations = []
    for lanes in range(2**_HALF_LANES):
        lane_order = sorted(range(_HALF_LANES), key=lambda lane: not lanes >> lane & 1)
        permutations.append(build_index_vector([2 * lane + half for lane in lane_order for half in range(2)]))
    return cgutils.global_constant(builder, "compress_permutations", ir.Constant.literal_array(permutations))


@instruction(_vector, _vector)
def popcount_lanes(builder: Any, vector: Any) -> Any:
    return call_llvm(builder, "ctpop.v8i64", _VECTOR, vector)


@instruction(_vector, _vector, _vector)
def take_lane_minima(builder: Any, left: Any, right: Any) -> Any:
    """Return the minimum in each lane. Values must be below 2**32, since only AVX-512 has a 64-bit minimum."""
    halves = [builder.bitcast(vector, _INT32_VECTOR) for vector in (left, right)]
    return builder.bitcast(call_llvm(builder, "umin.v16i32", _INT32_VECTOR, *halves), _VECTOR)


@instruction(types.int64, _vector)
def reduce_min(builder: Any, vector: Any) -> Any:
    """Return the minimum of all lanes, whose values must be below 2**32."""
    low = builder.trunc(vector, ir.VectorType(INT32, LANES))
    return builder.zext(call_llvm(builder, "vector.reduce.umin.v8i32", INT32, low), WORD)


def _load_int32s(builder: Any, array: Any, offset: Any, count: int = INT32_LANES) -> Any:
    return builder.load(build_pointer(builder, array, offset, ir.VectorType(INT32, count)), align=4)


@instruction(types.uint64, None, None, types.int64, types.int32, types.int32)
def find_disjoint_intervals(builder: Any, lows: Any, highs: Any, offset: Any, low: Any, high: Any) -> Any:
    """Test which of the 64 intervals at `offset` of the int32 `lows` and `highs` are above `high` or below `low`."""
    above = builder.icmp_signed("<", build_splat(builder, high, 64), _load_int32s(builder, lows, offset, 64))
    below = builder.icmp_signed("<", _load_int32s(builder, highs, offset, 64), build_splat(builder, low, 64))
    return pack_lane_mask(builder, builder.or_(above, below))


@instruction(types.uint64, None, types.int64, None, types.int64)
def find_int32s_below(builder: Any, left: Any, left_offset: Any, right: Any, right_offset: Any) -> Any:
    """Test which of `INT32_LANES` items of the int32 array `left` are less than the corresponding items of `right`."""
    vectors = _load_int32s(builder, left, left_offset), _load_int32s(builder, right, right_offset)
    return pack_lane_mask(builder, builder.icmp_signed("<", *vectors))


@instruction(types.void, None, types.int64, types.int64, None, types.int64)
def add_int16s(builder: Any, sums: Any, offset: Any, stride: Any, terms: Any, term_offset: Any) -> None:
    """Store at `offset + stride` of the int16 `sums` its 64 items at `offset` plus those of `terms`, saturated."""
    vector = ir.VectorType(ir.IntType(16), 64)
    operands = [build_pointer(builder, *source, vector) for source in ((sums, offset), (terms, term_offset))]
    total = call_llvm(builder, "sadd.sat.v64i16", vector, *(builder.load(pointer, align=2) for pointer in operands))
    builder.store(total, build_pointer(builder, sums, builder.add(offset, stride), vector), align=2)


@instruction(types.uint64, None, types.int64, types.int16)
def find_int16s_at_least(builder: Any, array: Any, offset: Any, minimum: Any) -> Any:
    """Test which of the 64 items at `offset` of the int16 `array` are at least `minimum`."""
    items = builder.load(build_pointer(builder, array, offset, ir.VectorType(minimum.type, 64)), align=2)
    return pack_lane_mask(builder, builder.icmp_signed(">=", items, build_splat(builder, minimum, 64)))


@instruction(_vector, _vector, _vector, _vector)
def count_equal_int32s(builder: Any, counts: Any, left: Any, right: Any) -> Any:
    """Return `counts` plus 1 where `left` equals `right`, with each vector read as `INT32_LANES` 32-bit lanes."""
    counts, left, right = (builder.bitcast(vector, _INT32_VECTOR) for vector in (counts, left, right))
    equal = builder.zext(builder.icmp_signed("==", left, right), _INT32_VECTOR)
    return builder.bitcast(builder.add(counts, equal), _VECTOR)


@instruction(types.uint64, _vector, types.int32)
def find_int32s_at_most(builder: Any, vector: Any, maximum: Any) -> Any:
    """Test which of the `INT32_LANES` 32-bit lanes of `vector` are at most `maximum`."""
    operands = builder.bitcast(vector, _INT32_VECTOR), build_splat(builder, maximum, INT32_LANES)
    return pack_lane_mask(builder, builder.icmp_signed("<=", *operands))


@instruction(types.uint64, _vector)
def reduce_and(builder: Any, vector: Any) -> Any:
    return call_llvm(builder, "vector.reduce.and.v8i64", WORD, vector)


@instruction(types.int64, _vector)
def reduce_add(builder: Any, vector: Any) -> Any:
    return call_llvm(builder, "vector.reduce.add.v8i64", WORD, vector)
