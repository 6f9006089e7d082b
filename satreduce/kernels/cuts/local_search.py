"""Row weighting local search for a fixed number of cuts that separate a list of pairs.

Each step removes a random cut, and adds the one that then separates the most penalty, which may be the same cut. A
pair's penalty grows while no cut separates it, and so drives the search out of local optima. One prefix sum scores all
cuts, so a step takes time linear in the pairs plus the cuts, and not in their product.
"""

from typing import NamedTuple

import numpy as np

from satreduce.kernels.bits import clear_lowest_bit, find_lowest_bit, make_low_mask
from satreduce.kernels.compiler import (
    Int32Matrix,
    Int64Array,
    UInt8Array,
    UInt64Array,
    UInt64Matrix,
    inlined,
    int64,
    kernel,
)
from satreduce.kernels.cuts.pairs import add_pair_gain


class Walk(NamedTuple):
    """The state of the search."""

    pairs: UInt64Array
    penalties: Int64Array  # For each pair.
    cuts: Int64Array  # By slot.
    separated: UInt64Matrix  # For each slot, the bit set of the pairs that its cut separates.
    differences: Int64Array  # (cut_count + 1,): all zero between steps.
    sides: UInt8Array  # (row_count,) scratch.


@kernel
def mark_separated(positions: Int32Matrix, offsets: Int64Array, walk: Walk, slot: int) -> None:
    """Compute `separated[slot]`."""
    cut, attribute = walk.cuts[slot], 0
    while offsets[attribute + 1] <= cut:
        attribute += 1
    for row in range(len(walk.sides)):  # 0 if the value is missing, 1 below the cut and 2 above it.
        walk.sides[row] = np.uint8(positions[attribute, row] >= 0) + np.uint8(positions[attribute, row] > cut)
    for word in range(walk.separated.shape[1]):
        bits = np.uint64(0)
        for bit in range(min(64, len(walk.pairs) - 64 * word)):
            pair = walk.pairs[np.uint64(64 * word + bit)]
            bits |= np.uint64(walk.sides[pair >> np.uint64(32)] ^ walk.sides[np.uint32(pair)] == 3) << np.uint64(bit)
        walk.separated[slot, word] = bits


@inlined
def _score_replacements(row_positions: Int32Matrix, walk: Walk, slot: int) -> tuple[int, int]:
    """Add to `differences` the penalties of the pairs that no cut but that of `slot` separates.

    Return their number, and the number that no cut separates at all. The latter are penalised first.
    """
    scored_count = unseparated_count = 0
    for word in range(walk.separated.shape[1]):
        remaining = make_low_mask(len(walk.pairs) - 64 * word)
        for other_slot in range(len(walk.cuts)):
            if other_slot != slot:
                remaining &= ~walk.separated[other_slot, word]
        while remaining:
            bit = np.uint64(find_lowest_bit(remaining))
            index, is_unseparated = np.uint64(64 * word) + bit, not walk.separated[slot, word] >> bit & np.uint64(1)
            walk.penalties[index] += is_unseparated
            add_pair_gain(row_positions, walk.pairs[index], walk.penalties[index], walk.differences)
            scored_count, unseparated_count = scored_count + 1, unseparated_count + is_unseparated
            remaining = clear_lowest_bit(remaining)
    return scored_count, unseparated_count


@inlined
def _pop_best_cut(differences: Int64Array) -> int:
    """Return the first cut with the highest prefix sum of `differences`, and zero them."""
    best_cut = best_gain = gain = 0
    for cut in range(len(differences)):
        gain += differences[cut]
        differences[cut] = 0
        if gain > best_gain:
            best_cut, best_gain = cut, gain
    return best_cut


@kernel
def run_local_search(
    positions: Int32Matrix, row_positions: Int32Matrix, offsets: Int64Array, walk: Walk, seed: int, work_quota: int
) -> tuple[bool, int]:
    """Replace cuts until they separate all pairs or the work reaches `work_quota`. Return which, and the work."""
    work, rng_state = 0, np.uint64(seed)
    while work < work_quota:
        rng_state = rng_state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        slot = int64(rng_state >> np.uint64(33)) % len(walk.cuts)
        scored_count, unseparated_count = _score_replacements(row_positions, walk, slot)
        cut = _pop_best_cut(walk.differences)
        work += 100 + walk.separated.size + 2 * scored_count * len(positions) + len(walk.differences) // 2
        if not unseparated_count:
            return True, work
        if cut != walk.cuts[slot]:
            walk.cuts[slot] = cut
            mark_separated(positions, offsets, walk, slot)
            work += len(walk.pairs) + len(walk.sides) // 4
    return False, work
