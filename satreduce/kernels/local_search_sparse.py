"""The local search of `local_search_dense` on adjacency lists, for large covers of short clauses.

Scores are updated incrementally, so a step reads only the clauses of the attribute that moves, and the uncovered ones.
An attribute that was removed is added again only after one of its clauses has become covered or uncovered, which is
configuration checking, or if a clause offers no other.
"""

from typing import NamedTuple

import numpy as np

from satreduce.kernels.compiler import Float64Array, Int32Array, Int64Array, inlined, int64, kernel
from satreduce.kernels.local_search_dense import COVER_SIZE, RNG_STATE, STEP

_MAX_REMOVAL_CANDIDATES = 64  # From a larger set, this many members are sampled.


class AdjacencyLists(NamedTuple):
    """Lists of integers, of which list `i` is `items[starts[i]:starts[i + 1]]`."""

    starts: Int64Array  # (list_count + 1,)
    items: Int32Array  # (starts[-1],)


class MoveScores(NamedTuple):
    """What the search maintains incrementally. Each call rebuilds it from zeros."""

    values: Int64Array  # (attribute_count,) The penalty that adding the attribute covers, or removing it uncovers.
    can_add: Int64Array  # (attribute_count,) 1 if the attribute passes the configuration check.
    coverage: Int64Array  # (clause_count,) The sum of the clause's members << 32, plus their number.
    uncovered: Int64Array  # (clause_count,) The uncovered clauses come first.
    uncovered_indices: Int64Array  # (clause_count,) The index of each uncovered clause in `uncovered`.


@inlined
def _draw_index(counters: Int64Array, count: int) -> int:
    """Return a pseudo-random integer from 0 to `count - 1`."""
    counters[RNG_STATE] = counters[RNG_STATE] * 6364136223846793005 + 1442695040888963407
    return int64((counters[RNG_STATE] >> 33 & 0x7FFFFFFF) * count >> 31)


@inlined
def _update_scores(clauses: AdjacencyLists, scores: MoveScores, clause: int, change: int, moved: int) -> None:
    """Add `change` to the score of each attribute of `clause` except `moved`, which is -1 if no attribute has moved."""
    for index in range(clauses.starts[clause], clauses.starts[clause + 1]):
        attribute = np.uint32(clauses.items[np.uint64(index)])
        scores.values[attribute] += change * (attribute != moved)
        scores.can_add[attribute] |= moved >= 0


@inlined
def _flip_attribute(
    clauses: AdjacencyLists,
    columns: AdjacencyLists,
    penalties: Int32Array,
    scores: MoveScores,
    attribute: int,
    sign: int,
    uncovered_count: int,
) -> int:
    """Update `scores` for adding `attribute` (`sign` is 1) or removing it (-1). Return the new `uncovered_count`."""
    for index in range(columns.starts[attribute], columns.starts[attribute + 1]):
        clause = np.uint32(columns.items[np.uint64(index)])
        old_coverage = scores.coverage[clause]
        scores.coverage[clause] = old_coverage + sign * ((attribute << 32) + 1)
        other_count = min(old_coverage & 0xFFFFFFFF, scores.coverage[clause] & 0xFFFFFFFF)  # Without `attribute`.
        if other_count == 1:  # The clause stops or starts being critical for its other member, which is the sum.
            other_member = (old_coverage if sign > 0 else scores.coverage[clause]) >> 32
            scores.values[np.uint64(other_member)] -= sign * penalties[clause]
        elif other_count == 0:
            _update_scores(clauses, scores, int64(clause), -sign * penalties[clause], attribute)
            uncovered_count -= sign
            # The last uncovered clause replaces a newly covered one, and a newly uncovered one is appended.
            slot, entry = (
                (scores.uncovered_indices[clause], scores.uncovered[uncovered_count])
                if sign > 0
                else (uncovered_count - 1, int64(clause))
            )
            scores.uncovered[slot], scores.uncovered_indices[entry] = entry, slot
    scores.can_add[attribute] = 0
    return uncovered_count


@kernel
def run_sparse_local_search(
    clauses: AdjacencyLists,
    columns: AdjacencyLists,
    weights: Float64Array,
    weight_bound: float,
    penalties: Int32Array,
    members: Int64Array,
    last_moves: Int64Array,
    counters: Int64Array,
    work_quota: int,
    scores: MoveScores,
) -> tuple[bool, int]:
    """Resume the local search, with the state arrays and the result of `run_dense_local_search`.

    `clauses` lists each clause's attributes, and `columns` each attribute's clauses. `weights` must ascend, and
    `scores` must be zeros. The work of rebuilding `scores` does not count towards `work_quota`.
    """
    uncovered_count, total_weight = len(clauses.starts) - 1, 0.0
    for clause in range(uncovered_count):
        scores.uncovered[clause] = scores.uncovered_indices[clause] = clause
        _update_scores(clauses, scores, clause, int64(penalties[clause]), int64(-1))
    for member in members[: counters[COVER_SIZE]]:
        uncovered_count = _flip_attribute(clauses, columns, penalties, scores, member, int64(1), uncovered_count)
        total_weight += weights[member]
    work, work_per_move = 6 * len(clauses.items), 30 + 10 * len(clauses.items) // len(weights)
    work_quota += work
    while work < work_quota and (uncovered_count or total_weight > weight_bound):
        size, best, best_score = counters[COVER_SIZE], -1, -np.inf
        counters[STEP] += 1
        if size and total_weight + weights[0] > weight_bound:  # Remove the member that uncovers least per weight.
            for sample in range(min(size, _MAX_REMOVAL_CANDIDATES)):
                index = sample if size <= _MAX_REMOVAL_CANDIDATES else _draw_index(counters, size)
                member = np.uint64(members[np.uint64(index)])
                score = -1e300 if counters[STEP] - last_moves[member] == 1 else -scores.values[member] / weights[member]
                if score > best_score or (score == best_score and last_moves[member] < last_moves[members[best]]):
                    best, best_score = index, score
            members[best], best = members[size - 1], members[best]  # `best` changes from an index to an attribute.
            sign = -1
            work += 4 * min(size, _MAX_REMOVAL_CANDIDATES)
        else:  # Of a random uncovered clause, add the attribute that covers most per weight.
            clause = scores.uncovered[_draw_index(counters, uncovered_count)]
            for attribute in clauses.items[clauses.starts[clause] : clauses.starts[clause + 1]]:
                score = scores.values[attribute] / weights[attribute] if scores.can_add[attribute] else -1.0
                if score > best_score or (score == best_score and last_moves[attribute] < last_moves[best]):
                    best, best_score = attribute, score
            members[size], sign = best, 1
        uncovered_count = _flip_attribute(clauses, columns, penalties, scores, best, sign, uncovered_count)
        last_moves[best] = counters[STEP]
        counters[COVER_SIZE] += sign
        total_weight += sign * weights[best]
        for clause in scores.uncovered[: uncovered_count if sign > 0 else 0]:
            penalties[clause] += 1
            _update_scores(clauses, scores, clause, int64(1), int64(-1))
        work += work_per_move + 6 * uncovered_count
    return uncovered_count == 0 and total_weight <= weight_bound, work
