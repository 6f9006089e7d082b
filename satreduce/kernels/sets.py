"""Bulk operations on attribute sets: transposition, subsumption, counting and printing.

`sets` is always (set_count, word_count), with one set in each row.
"""

import numpy as np

from satreduce.kernels.bits import clear_lowest_bit, find_lowest_bit, make_bit, make_low_mask, popcount
from satreduce.kernels.compiler import Int64Array, Int64Matrix, UInt8Array, UInt64Array, UInt64Matrix, inlined, kernel
from satreduce.kernels.simd import LANES, find_nonzero_lanes, find_zero_lanes, load, splat, store

_MAX_STEPS_PER_CALL = 2**24
_MAX_DIRECT_TESTS = 48  # The few shortest absorbers absorb most sets, for less work than one transposed block takes.
TRANSPOSED_BLOCK_SIZE = 64 * LANES  # The number of signatures in a transposed block.
COPY_BYTES = 8 * LANES  # The number of bytes that `render_sets` copies at once.


@kernel
def transpose_bits(source: UInt64Matrix, target: UInt64Matrix, block: UInt64Array) -> None:
    """Set bit i of row j of `target` to bit j of row i of `source`, wherever both exist. `block` (64,) is scratch."""
    for target_word in range(min((len(source) + 63) >> 6, target.shape[1])):
        rows = source[64 * target_word :]
        for word in range(min(source.shape[1], (len(target) + 63) >> 6)):
            for row in range(64):
                block[row] = rows[row, word] if row < len(rows) else np.uint64(0)
            # Transpose 64 x 64 bits by swapping the off-diagonal squares of size 32, then 16, and so on.
            mask = make_low_mask(32)
            for stage in range(6):
                size = 32 >> stage
                for pair in range(32):
                    upper = np.uint64((pair & (size - 1)) | ((pair & -size) << 1))
                    lower = upper | np.uint64(size)
                    swapped = ((block[upper] >> np.uint64(size)) ^ block[lower]) & mask
                    block[upper] ^= swapped << np.uint64(size)
                    block[lower] ^= swapped
                mask ^= mask << np.uint64(size >> 1)
            for row in range(min(64, len(target) - 64 * word)):
                target[64 * word + row, target_word] = block[row]


@inlined
def _contains_absorber(sets: UInt64Matrix, row: int, absorbers: UInt64Matrix, first: int, matches: np.uint64) -> bool:
    """Return whether `sets[row]` is a superset of `absorbers[first + i]` for any bit i of `matches`."""
    while matches:
        absorber, word = first + find_lowest_bit(matches), 0
        while word < sets.shape[1] and absorbers[absorber, word] & ~sets[row, word] == 0:
            word += 1
        if word == sets.shape[1]:
            return True
        matches = clear_lowest_bit(matches)
    return False


@kernel
def drop_supersets(
    absorbers: UInt64Matrix,
    attribute_count: int,
    signatures: UInt64Array,
    transposed: UInt64Array,
    transposed_count: int,
    max_absorbers: int,
    sets: UInt64Matrix,
    set_signatures: UInt64Array,
    tags: UInt64Array,
    end: int,
    start: int,
    stop: int,
    in_place: bool,
) -> tuple[int, int, int, int]:
    """Move to `sets[end:]` those of `sets[start:stop]` that are a superset of none of `absorbers[:max_absorbers]`.

    With `in_place`, `absorbers` is `sets`, and only the sets before `end` absorb. A signature is a one-word summary of
    a set, such that a subset's signature is a subset. Two sets are compared only if their signatures match in this way.

        absorbers       (absorber_count, word_count)
        signatures      (absorber_count + 2 * LANES,)  Of `absorbers`. With `in_place`, this kernel writes them.
        transposed      (absorber_count + TRANSPOSED_BLOCK_SIZE + LANES,)
        set_signatures  (set_count,)
        tags            (set_count,)                   Any values, which move with their sets.

    `transposed` is zeros before the first call, and is filled lazily with the first `transposed_count` signatures. Each
    block of it has, for each of the 64 bits, a vector of the absorbers whose signature has that bit. Its last vector is
    scratch. Returns the new `end` and `transposed_count`, the `start` at which to resume, and the vector steps taken.
    """
    scratch_offset = len(transposed) - LANES
    steps = 0
    for row in range(start, stop):
        if steps > _MAX_STEPS_PER_CALL:
            return end, transposed_count, row, steps
        absent = ~set_signatures[row] & make_low_mask(attribute_count)  # A matching signature has none of these bits.
        limit = min(max_absorbers, end) if in_place else max_absorbers
        is_absorbed = False
        first = 0
        while first < min(limit, _MAX_DIRECT_TESTS) and not is_absorbed:
            lanes = find_zero_lanes(load(signatures, first) & splat(absent))
            lanes |= find_zero_lanes(load(signatures, first + LANES) & splat(absent)) << np.uint64(LANES)
            is_absorbed = _contains_absorber(sets, row, absorbers, first, lanes & make_low_mask(limit - first))
            first += 2 * LANES
            steps += 4
        if first < limit and not is_absorbed:
            while transposed_count < limit:
                word = (transposed_count & -TRANSPOSED_BLOCK_SIZE) + (transposed_count >> 6 & (LANES - 1))
                present = signatures[transposed_count]
                while present:
                    transposed[word + LANES * find_lowest_bit(present)] |= make_bit(transposed_count)
                    present = clear_lowest_bit(present)
                transposed_count += 1
            first = 0
            while first < limit and not is_absorbed:
                excluded, bits = splat(0), absent
                while bits:
                    excluded |= load(transposed, first + LANES * find_lowest_bit(bits))
                    bits = clear_lowest_bit(bits)
                store(transposed, scratch_offset, excluded)
                lanes = find_nonzero_lanes(excluded ^ splat(make_low_mask(64)))
                lanes &= make_low_mask((limit - first + 63) >> 6)
                while lanes and not is_absorbed:
                    base = first + 64 * find_lowest_bit(lanes)
                    matches = ~transposed[scratch_offset + find_lowest_bit(lanes)] & make_low_mask(limit - base)
                    is_absorbed = _contains_absorber(sets, row, absorbers, base, matches)
                    lanes = clear_lowest_bit(lanes)
                    steps += 4 * popcount(matches)
                first += TRANSPOSED_BLOCK_SIZE
                steps += 4 + popcount(absent) // 2
        if not is_absorbed:
            for word in range(sets.shape[1]):
                sets[end, word] = sets[row, word]
            tags[end] = tags[row]
            if in_place:
                signatures[end] = set_signatures[row]
            end += 1
    return end, transposed_count, stop, steps


@kernel
def count_by_size(
    sets: UInt64Matrix, merged: UInt64Array, multiplicities: Int64Array, by_size: Int64Array, occurrences: Int64Matrix
) -> None:
    """Add the number of sets of each size to `by_size[size]`, and of those with attribute a to `occurrences[size, a]`.

    An attribute in `merged` (word_count,) stands for `multiplicities[a]` interchangeable ones, so it multiplies the
    count of a set. `by_size` is (attribute_count + 1,). `occurrences` is (max_size + 1, attribute_count), or has no
    rows if it is not requested.
    """
    for row in range(len(sets)):
        size, count = 0, 1
        for word in range(sets.shape[1]):
            size += popcount(sets[row, word])
            members = sets[row, word] & merged[word]
            while members:
                count *= multiplicities[64 * word + find_lowest_bit(members)]
                members = clear_lowest_bit(members)
        by_size[size] += count
        if len(occurrences):
            for word in range(sets.shape[1]):
                members = sets[row, word]
                while members:
                    occurrences[size, 64 * word + find_lowest_bit(members)] += count
                    members = clear_lowest_bit(members)


@kernel
def list_members(sets: UInt64Matrix, attributes: Int64Array) -> None:
    """Write each set's members in ascending order to `attributes` (total size of `sets`,), one set after another."""
    count = 0
    for row in range(len(sets)):
        for word in range(sets.shape[1]):
            members = sets[row, word]
            while members:
                attributes[np.uint64(count)] = 64 * word + find_lowest_bit(members)
                members, count = clear_lowest_bit(members), count + 1


@kernel
def render_sets(
    sets: UInt64Matrix, tokens: UInt8Array, offsets: Int64Array, separator_length: int, text: UInt8Array
) -> int:
    """Write a line of names to `text` for each of `sets`, none of which is empty. Return the number of bytes.

    Token i is `tokens[offsets[i]:offsets[i + 1]]`, and `offsets` is (attribute_count + 3,). An attribute's token is its
    name followed by a separator. The last two tokens are a line's prefix and suffix, of at most `COPY_BYTES` each.
    `tokens` and `text` must end in `COPY_BYTES` bytes of padding.
    """
    prefix = len(offsets) - 3
    length = 0
    for row in range(len(sets)):
        store(text, length, load(tokens, offsets[prefix]))
        length += offsets[prefix + 1] - offsets[prefix]
        for word in range(sets.shape[1]):
            members = sets[row, word]
            while members:
                attribute = np.uint64(64 * word + find_lowest_bit(members))
                start, stop = offsets[attribute], offsets[attribute + np.uint64(1)]
                store(text, length, load(tokens, start))
                while stop - start > COPY_BYTES:
                    start += COPY_BYTES
                    length += COPY_BYTES
                    store(text, length, load(tokens, start))
                length += stop - start
                members = clear_lowest_bit(members)
        length -= separator_length
        store(text, length, load(tokens, offsets[prefix + 1]))
        length += offsets[prefix + 2] - offsets[prefix + 1]
    return length
