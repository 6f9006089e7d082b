"""Sets of attributes as bit masks. One set is a Python int; many sets are a uint64 matrix with one row for each.

An attribute is the index of a table column. In a matrix, attribute `a` is bit `a & 63` of word `a >> 6` of the row.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from satreduce.kernels.compiler import BoolArray, Int32Array, Int64Array, UInt64Array, UInt64Matrix
from satreduce.kernels.sets import list_members, transpose_bits
from satreduce.kernels.simd import LANES

_BITS_PER_BATCH = 2**18  # Sets times attributes in one batch of `iter_names_by_size`, to bound its memory.


def count_words(attribute_count: int) -> int:
    """Return the number of 64-bit words in a mask, which is at least 1."""
    return max(1, (attribute_count + 63) // 64)


def round_up_to_lanes(word_count: int) -> int:
    """Round `word_count` up to a whole number of SIMD vectors."""
    return -(-word_count // LANES) * LANES


def to_mask(attributes: Iterable[int]) -> int:
    mask = 0
    for attribute in attributes:
        mask |= 1 << int(attribute)
    return mask


def list_set_bits(mask: int) -> list[int]:
    """Return the attributes in `mask`, ascending."""
    if mask.bit_count() > 40:  # For fewer bits, the loop is faster than NumPy's fixed overhead.
        flags = np.unpackbits(to_words(mask, count_words(mask.bit_length())).view(np.uint8), bitorder="little")
        return list(np.flatnonzero(flags).tolist())
    attributes = []
    while mask:
        attributes.append((mask & -mask).bit_length() - 1)
        mask &= mask - 1
    return attributes


def to_words(mask: int, word_count: int) -> UInt64Array:
    return np.frombuffer(bytearray(mask.to_bytes(8 * word_count, "little")), np.uint64)


def to_int(array: UInt64Array) -> int:
    return int.from_bytes(array.tobytes(), "little")


def to_matrix(masks: Sequence[int], word_count: int) -> UInt64Matrix:
    buffer = bytearray().join(mask.to_bytes(8 * word_count, "little") for mask in masks)
    return np.frombuffer(buffer, np.uint64).reshape(len(masks), word_count)


def to_ints(sets: UInt64Matrix) -> list[int]:
    if sets.shape[1] == 1:
        return list(sets[:, 0].tolist())
    content, size = sets.tobytes(), 8 * sets.shape[1]
    return [int.from_bytes(content[start : start + size], "little") for start in range(0, len(content), size)]


def to_bool_matrix(sets: UInt64Matrix, attribute_count: int) -> BoolArray:
    """Unpack `sets` to the shape (len(sets), attribute_count)."""
    return np.unpackbits(sets.view(np.uint8), axis=1, count=attribute_count, bitorder="little").view(np.bool_)


def flatten_sets(sets: UInt64Matrix) -> tuple[Int64Array, Int64Array]:
    """Return the attributes of all `sets` in one array, and each set's exclusive end index in it."""
    ends = count_bits(sets).cumsum()
    attributes = np.empty(ends[-1] if len(ends) else 0, np.int64)
    list_members(np.ascontiguousarray(sets), attributes)
    return attributes, ends


def count_bits(sets: UInt64Matrix) -> Int64Array:
    """Return the size of each of `sets`."""
    counts = np.bitwise_count(sets)
    return np.asarray(counts[:, 0] if sets.shape[1] == 1 else counts.sum(axis=1, dtype=np.int64), np.int64)


def transpose_sets(sets: UInt64Matrix, attribute_count: int) -> UInt64Matrix:
    """Return, for each attribute, the bit mask of the `sets` that contain it."""
    result = np.zeros((attribute_count, count_words(len(sets))), np.uint64)
    transpose_bits(np.ascontiguousarray(sets), result, np.empty(64, np.uint64))
    return result


def gather_bits(mask: int, attributes: Int64Array) -> int:
    """Return the mask whose bit i is bit `attributes[i]` of `mask`."""
    return to_mask(np.flatnonzero(np.isin(attributes, list_set_bits(mask))))


def scatter_bits(mask: int, attributes: Int64Array) -> int:
    """Return the mask whose bit `attributes[i]` is bit i of `mask`."""
    return to_mask(attributes[list_set_bits(mask)].tolist())


def gather_columns(sets: UInt64Matrix, attributes: Int64Array) -> UInt64Matrix:
    """Apply `gather_bits` to each of `sets`, by selecting rows of the transposed bit matrix."""
    return transpose_sets(transpose_sets(sets, 64 * sets.shape[1])[attributes], len(sets))


def scatter_columns(sets: UInt64Matrix, attributes: Int64Array, attribute_count: int) -> UInt64Matrix:
    """Apply `scatter_bits` to each of `sets`. The results have `attribute_count` bits."""
    columns = np.zeros((attribute_count, count_words(len(sets))), np.uint64)
    columns[attributes] = transpose_sets(sets, len(attributes))
    return transpose_sets(columns, len(sets))


def add_members(sets: UInt64Matrix, indices: Int32Array, members: Int32Array) -> None:
    """Add the attribute `members[i]` to `sets[indices[i]]` in place, for each i."""
    np.bitwise_or.at(sets, (indices, members >> 6), np.uint64(1) << (members & 63).astype(np.uint64))


def list_names(selected: int, names: Sequence[str]) -> tuple[str, ...]:
    return tuple(names[attribute] for attribute in list_set_bits(selected))


def iter_names_by_size(sets: UInt64Matrix, names: Sequence[str]) -> Iterator[Iterable[tuple[str, ...]]]:
    """Yield batches of the `list_names` tuples of `sets`. Within a batch, all sets have the same size.

    The order of `sets` is preserved only if they are sorted by size. At most one of them may be empty.
    """
    name_array, step = np.array(names, object), max(_BITS_PER_BATCH // max(len(names), 64), 1)
    for start in range(0, len(sets), step):
        lengths = count_bits(batch := sets[start : start + step])
        for size in np.bincount(lengths).nonzero()[0].tolist():
            same_size = batch[lengths == size]
            list_members(same_size, indices := np.empty(len(same_size) * size, np.int64))
            # One list of names for each position within a set, so that `zip` builds the tuples without a Python loop.
            yield zip(*name_array.take(indices.reshape(-1, size).T).tolist(), strict=True) if size else [()]


def from_bool_matrix(flags: BoolArray) -> UInt64Matrix:
    """Pack each row of `flags` into a set."""
    packed = np.zeros((len(flags), 8 * count_words(flags.shape[1])), np.uint8)
    packed[:, : (flags.shape[1] + 7) // 8] = np.packbits(flags, axis=1, bitorder="little")
    return packed.view(np.uint64)


def allocate_aligned_words(count: int) -> UInt64Array:
    """Return `count` zero words aligned to a 64-byte cache line, so that a load of a whole vector stays in one line."""
    buffer = np.zeros(count + LANES, np.uint64)
    start = -buffer.__array_interface__["data"][0] // 8 % LANES  # Words from the address to the next cache line.
    return buffer[start : start + count]
