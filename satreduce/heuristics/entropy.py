"""The heuristic of the 2009 entropy paper that docs/heuristics.md cites.

It adds attributes by descending number of values, until all classes with different decision distributions are
separated.
"""

import numpy as np

from satreduce.heuristics.selection import Selection
from satreduce.measures.pair_counts import PairCounts
from satreduce.runtime import cost_model
from satreduce.runtime.context import SolveContext
from satreduce.table.column import Column
from satreduce.table.model import Table

_MAX_PAIRS_SHOWN = 10


def run_entropy(selection: Selection) -> None:
    """As in the paper, an empty set takes its first attribute even if it is already sufficient."""
    context, table, candidates = selection.problem.context, selection.relation.table, selection.candidates
    value_counts = [_count_distinct_values(table.columns[attribute], context) for attribute in candidates.tolist()]
    pairs = selection.count_class_pairs()
    for rank, index in enumerate(selection.ranker.rank_gains(candidates, np.array(value_counts, np.int64))):
        if selection.picks and not selection.is_unfinished(pairs):
            break
        attribute = int(candidates[index])
        selection.add([attribute])
        pairs = pairs.condition_on(1 << attribute)
        if selection.is_recording:
            measures = {"M": value_counts[index], "pairs_left": pairs.pair_count}
            scores = () if rank else zip(candidates.tolist(), value_counts, strict=True)
            selection.record_step("add", [attribute], measures, scores, _list_row_pairs(pairs, table))


def _count_distinct_values(column: Column, context: SolveContext) -> int:
    """Count the values in use: in a subset of a table's rows, `column.values` still lists those of all rows."""
    if np.count_nonzero(np.bincount(column.codes[:4096])) == len(column.values):
        return len(column.values)
    context.add_work(cost_model.estimate_value_counts(len(column.codes)))
    return int(np.count_nonzero(np.bincount(column.codes)))


def _list_row_pairs(pairs: PairCounts, table: Table) -> tuple[tuple[int, int], ...] | None:
    """Return the row numbers of `pairs` in ascending order, or None if they are too many or cannot be listed."""
    if pairs.pair_count > _MAX_PAIRS_SHOWN or (sides := pairs.list_row_pairs()) is None:
        return None
    rows, others = (table.row_numbers[side].tolist() for side in sides)
    return tuple(sorted((min(pair), max(pair)) for pair in zip(rows, others, strict=True)))
