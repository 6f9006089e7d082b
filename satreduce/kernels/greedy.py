"""The greedy cover and dominated attributes, on a formula that is stored as bit sets.

clauses  (clause_count, word_count)            The attributes of each clause.
columns  (attribute_count, clause_word_count)  The transpose: the clauses that contain each attribute.
"""

import numpy as np

from satreduce.kernels.bits import clear_lowest_bit, find_lowest_bit, make_low_mask, popcount
from satreduce.kernels.branching import find_first_member
from satreduce.kernels.compiler import Float64Array, Int64Array, UInt64Array, UInt64Matrix, int64, kernel


@kernel
def select_greedily(
    columns: UInt64Matrix, weights: Float64Array, uncovered: UInt64Array, ratios: Float64Array, picks: Int64Array
) -> int:
    """Fill `picks`, each time with the attribute that covers the most `uncovered` clauses per weight. Return the count.

    It stops early when no attribute covers any. `uncovered` (clause_word_count,) is updated. `weights` and `ratios` are
    (attribute_count,), and `ratios` is infinite before the first call. A ratio only falls, so a stored one is an upper
    bound, and is recomputed only if it exceeds the best so far.
    """
    for size in range(len(picks)):
        best, best_ratio = -1, 0.0
        for attribute in range(len(columns)):
            if ratios[attribute] > best_ratio:
                covered_count = 0
                for word in range(len(uncovered)):
                    covered_count += popcount(columns[attribute, word] & uncovered[word])
                ratios[attribute] = covered_count / weights[attribute]
                if ratios[attribute] > best_ratio:
                    best, best_ratio = attribute, ratios[attribute]
        if best < 0:
            return size
        picks[size] = best
        for word in range(len(uncovered)):
            uncovered[word] &= ~columns[best, word]
    return len(picks)


@kernel
def find_dominators(
    clauses: UInt64Matrix, columns: UInt64Matrix, start: int, stop: int, common: UInt64Array, dominators: Int64Array
) -> int:
    """For each `a` from `start` to `stop`, set `dominators[a]` to the first lower attribute in all its clauses, or -1.

    `dominators` is (attribute_count,), and `common` (word_count,) is scratch. Returns the work.
    """
    work = 0
    for attribute in range(start, stop):
        word_count = (attribute >> 6) + 1
        for word in range(word_count):
            common[word] = make_low_mask(attribute - 64 * word)
        remaining = np.uint64(attribute)  # Nonzero while `common` is not empty.
        for clause_word in range(columns.shape[1]):
            clause_bits = columns[attribute, clause_word]
            while clause_bits and remaining:
                clause = clauses[64 * clause_word + find_lowest_bit(clause_bits)]
                remaining = np.uint64(0)
                for word in range(word_count):
                    common[word] &= clause[word]
                    remaining |= common[word]
                clause_bits = clear_lowest_bit(clause_bits)
                work += 4 + word_count // 4
        dominators[attribute] = find_first_member(word_count, common, int64(0), int64(0))
    return work
