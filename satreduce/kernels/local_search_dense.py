"""Row weighting local search on a formula that is stored as bit sets.

The local search removes and adds one attribute at a time, to find a cover within a weight bound. Each clause has a
penalty, which grows while the clause stays uncovered and so drives the search out of local optima. An attribute that
moved in the previous step moves again only if no other can, and ties go to the attribute that moved longest ago.

    clauses  (clause_count, word_count)            The attributes of each clause.
    columns  (attribute_count, clause_word_count)  The transpose: the clauses that contain each attribute.
"""

from typing import Any

import numpy as np

from satreduce.kernels.bits import clear_lowest_bit, find_lowest_bit, make_bit, make_low_mask
from satreduce.kernels.compiler import Float64Array, Int32Array, Int64Array, UInt64Array, UInt64Matrix, inlined, kernel
from satreduce.kernels.simd import LANES, blend, find_nonzero_lanes, load, splat, store

# The items of a local search's `counters`: the number of members, the number of steps so far, and the state of a linear
# congruential generator.
COVER_SIZE, STEP, RNG_STATE = range(3)
COUNTER_COUNT = 3


@inlined
def _append_set_bits(vector: Any, word: int, limit: int, block: UInt64Array, indices: Int32Array, count: int) -> int:
    """Append to `indices[:count]` the indices below `limit` of the set bits of `vector`, and return the new `count`.

    `vector` is the part of a bit set that starts at word number `word`. `block` (LANES,) is scratch.
    """
    store(block, 0, vector)
    lanes = find_nonzero_lanes(vector)
    while lanes:
        base = 64 * (word + find_lowest_bit(lanes))
        members = block[find_lowest_bit(lanes)] & make_low_mask(limit - base)
        while members:
            indices[count] = base + find_lowest_bit(members)
            count += 1
            members = clear_lowest_bit(members)
        lanes = clear_lowest_bit(lanes)
    return count


@kernel
def run_dense_local_search(
    clauses: UInt64Matrix,
    columns: UInt64Matrix,
    weights: Float64Array,
    weight_bound: float,
    min_weight: float,
    penalties: Int32Array,
    members: Int64Array,
    last_moves: Int64Array,
    counters: Int64Array,
    work_quota: int,
    uncovered: Int32Array,
    critical: Int32Array,
    scores: Int64Array,
    selected: UInt64Array,
    block: UInt64Array,
) -> tuple[bool, int]:
    """Resume the local search until `members` is a cover of at most `weight_bound`, or `work_quota` is reached.

    A step adds an attribute if one of `min_weight` would fit within the bound, and otherwise removes one. Each step
    recomputes the coverage of all clauses. The rows of `columns` must be whole vectors.

        weights              (attribute_count,)
        penalties            (>= clause_count,)           State.
        members              (attribute_count + 1,)       State. The first `counters[COVER_SIZE]` are the current set.
        last_moves           (attribute_count,)           State. The step at which each attribute last moved.
        counters             (COUNTER_COUNT,)             State.
        uncovered, critical  (>= clause_count,)           Scratch: the clauses with no member, and with exactly one.
        scores               (max(attribute_count, 64),)  Scratch.
        selected             (word_count,)                Scratch: the current set as a bit set.
        block                (LANES,)                     Scratch.

    Returns whether the current set is such a cover, and the work.
    """
    word_count, stride = clauses.shape[1], columns.shape[1]
    all_ones = splat(make_low_mask(64))
    work = 0
    while work < work_quota:
        size = counters[COVER_SIZE]
        total_weight = 0.0
        for word in range(word_count):
            selected[word] = 0
        for member in members[:size]:
            total_weight += weights[member]
            selected[member >> 6] |= make_bit(member)
        is_removal = size > 0 and total_weight + min_weight > weight_bound

        uncovered_count = critical_count = 0
        for word in range(0, (len(clauses) + 63) >> 6, LANES):
            once = twice = splat(0)  # The clauses with at least one member, and with at least two.
            for member in members[:size]:
                column = load(columns, member * stride + word)
                twice |= once & column
                once |= column
            uncovered_count = _append_set_bits(once ^ all_ones, word, len(clauses), block, uncovered, uncovered_count)
            if is_removal:
                critical_count = _append_set_bits(once ^ twice, word, len(clauses), block, critical, critical_count)
        work += 100 + (size + 8) * len(clauses) // 512 + critical_count * (6 + word_count) + uncovered_count * 6
        if uncovered_count == 0 and total_weight <= weight_bound:
            return True, work

        counters[STEP] += 1
        best, best_score = -1, -np.inf
        if is_removal:  # Remove the member whose critical clauses have the least penalty per weight.
            for clause in uncovered[:uncovered_count]:
                penalties[clause] += 1
            for member in members[:size]:
                scores[member] = 0
            for clause in critical[:critical_count]:
                word = 0
                while clauses[clause, word] & selected[word] == 0:
                    word += 1
                scores[64 * word + find_lowest_bit(clauses[clause, word] & selected[word])] += penalties[clause]
            for index in range(size):  # Here `best` is an index into `members`.
                member = members[index]
                is_tabu = counters[STEP] - last_moves[member] == 1
                score = -1e300 if is_tabu else -scores[member] / weights[member]
                if score > best_score or (score == best_score and last_moves[member] < last_moves[members[best]]):
                    best, best_score = index, score
            last_moves[members[best]] = counters[STEP]
            members[best] = members[size - 1]
            counters[COVER_SIZE] -= 1
            continue

        # Of a random uncovered clause, add the attribute that covers the most penalty per weight. Only the words that
        # have attributes of that clause are scored, each in `scores[:64]`.
        counters[RNG_STATE] = counters[RNG_STATE] * 6364136223846793005 + 1442695040888963407
        target = clauses[uncovered[(counters[RNG_STATE] >> 33 & 0x7FFFFFFF) % uncovered_count]]
        for word in range(word_count):
            if not target[word]:
                continue
            for lane in range(0, 64, LANES):
                store(scores, lane, splat(0))
            for clause in uncovered[:uncovered_count]:
                bits = clauses[clause, word]
                penalty = splat(penalties[clause])
                for lane in range(0, 64, LANES):
                    gains = load(scores, lane)
                    store(scores, lane, blend(bits >> np.uint64(lane), gains + penalty, gains))
            work += 60 + 4 * uncovered_count
            bits = target[word]
            while bits:
                attribute = 64 * word + find_lowest_bit(bits)
                is_tabu = counters[STEP] - last_moves[attribute] == 1
                score = -1.0 if is_tabu else scores[attribute & 63] / weights[attribute]
                if score > best_score or (score == best_score and last_moves[attribute] < last_moves[best]):
                    best, best_score = attribute, score
                bits = clear_lowest_bit(bits)
        last_moves[best] = counters[STEP]
        members[size] = best
        counters[COVER_SIZE] += 1
    return False, work
