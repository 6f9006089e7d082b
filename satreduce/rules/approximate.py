"""Search for approximate local reducts.

An approximate local reduct of a row is a minimal attribute set such that at least a given fraction of the rows that it
matches have the row's decision. A superset may fall below that fraction, so minimal means that no proper subset
reaches it.
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from satreduce import limits
from satreduce.errors import LimitError
from satreduce.kernels.compiler import Int32Array, Int64Array, UInt64Array, UInt64Matrix
from satreduce.kernels.rule_learning import approximate as kernels
from satreduce.problem.problems import TableProblem
from satreduce.problem.relations.base import PairRelation
from satreduce.rules.generation import RuleGenerator
from satreduce.rules.local_reducts import LocalReductSearch, RuleBatch, make_clauses
from satreduce.rules.matching import RuleMatcher
from satreduce.rules.subset_grouping import Grouper
from satreduce.runtime.cost_model import MILLISECOND
from satreduce.solver.cnf.absorption import check_covers
from satreduce.solver.cnf.greedy import sum_weights
from satreduce.solver.cnf.masks import count_bits, list_set_bits, to_int, to_ints, to_mask, to_matrix

_WORK_PER_CALL, _SETS_PER_CALL, _CALL_OVERHEAD = 5 * MILLISECOND, 4096, 30_000
_WORK_PER_SET = 5_000  # Mostly for the later test of minimality.
_MAX_DENSE_DECISIONS = 32
_WEIGHT_MARGIN = 1 + 1e-9  # The kernel sums weights in floats, so it gets a wider limit than the exact one.


class ApproximateRuleGenerator(RuleGenerator):
    """Generates the rules with at least `min_confidence`. It may omit those with less than `min_support`."""

    is_certain = False

    def __init__(self, problem: TableProblem, min_confidence: Fraction, min_support: int) -> None:
        super().__init__(problem)
        relation, odds, row_count = self._relation, 1 / min_confidence - 1, problem.relation.table.n_rows
        keys = relation.classes.class_ids.astype(np.int64) * relation.target_count + relation.targets
        _, first_rows, row_counts = np.unique(keys, return_index=True, return_counts=True)
        self.seed_rows, self._row_counts = np.sort(first_rows).astype(np.int32), row_counts[first_rows.argsort()]
        supports = np.arange(row_count + 1).astype(np.int64 if max(odds.as_integer_ratio()) < 2**32 else object)
        # By support: the most rows of other decisions that a rule may match.
        self._max_negatives = np.minimum(supports * odds.numerator // odds.denominator, row_count).astype(np.int64)
        self._max_negatives[:min_support] = -1

    def _create_grouper(self) -> Grouper:
        return _ApproximateGrouper(self._relation, self.seed_rows, self._row_counts, self._max_negatives)

    def iter_searches(self, rows: Int32Array) -> Iterator[LocalReductSearch]:
        decisions = self._relation.targets[rows]
        for decision in np.unique(decisions).tolist():
            seed_rows = rows[decisions == decision]
            yield _ApproximateReductSearch(self.problem, self.matcher, seed_rows, decision, self._max_negatives)


class _ApproximateGrouper:
    """A `Grouper`. Each of `seed_rows` stands for the `row_counts` rows with its values and its decision."""

    def __init__(
        self, relation: PairRelation[Any], seed_rows: Int32Array, row_counts: Int64Array, max_negatives: Int64Array
    ) -> None:
        self._planes, self._seed_rows, self._max_negatives = relation.planes, seed_rows, max_negatives
        self.conclusion_ids, self._decision_count = relation.targets[seed_rows], relation.target_count
        self._row_counts = row_counts

    def _count_matches(self, mask: int, seed_ids: Int64Array) -> tuple[Int64Array, Int64Array, Int64Array]:
        """Return for each of `seed_ids` the id of its rule on `mask`, the support, and the number of matched rows."""
        groups = self._planes.find_representatives(self._seed_rows, mask).astype(np.int64)
        rule_ids = groups * self._decision_count + self.conclusion_ids
        if self._decision_count > _MAX_DENSE_DECISIONS:  # Renumber, so that the counts below take linear memory.
            rule_ids = np.unique(rule_ids, return_inverse=True)[1]
        supports, matched_counts = (
            np.bincount(ids, self._row_counts).take(ids.take(seed_ids)).astype(np.int64) for ids in (rule_ids, groups)
        )
        return rule_ids.take(seed_ids), supports, matched_counts

    def compute_supports(self, mask: int, seed_ids: Int64Array) -> tuple[Int64Array, Int64Array]:
        rule_ids, supports, matched_counts = self._count_matches(mask, seed_ids)
        return rule_ids, supports * (matched_counts - supports <= self._max_negatives.take(supports))

    def iter_batches(self, mask: int, seed_ids: Int64Array, supports: Int64Array) -> Iterator[RuleBatch]:
        if not len(seed_ids):
            return
        matched_counts, decisions = self._count_matches(mask, seed_ids)[2], self.conclusion_ids[seed_ids]
        for decision in np.unique(decisions).tolist():
            in_batch = decisions == decision
            rows = self._seed_rows[seed_ids[in_batch]]
            masks = np.repeat(to_matrix([mask], self._planes.word_count), len(rows), axis=0)
            yield RuleBatch((decision,), rows, masks, matched_counts[in_batch], supports[in_batch, None])


class _ApproximateReductSearch(LocalReductSearch):
    """Finds the approximate rules of `rows`, which are distinct rows with the decision `decision`."""

    _has_single_word_search = False

    def __init__(
        self, problem: TableProblem, matcher: RuleMatcher, rows: Int32Array, decision: int, max_negatives: Int64Array
    ) -> None:
        super().__init__(problem, matcher, rows, [decision])
        self._max_negatives, self._state = max_negatives, self._allocate_state(max_negatives, 1)
        self._allowed = self._required | to_matrix([to_mask(problem.free_indices.tolist())], self._word_count)

    def _allocate_state(self, max_negatives: Int64Array, level_count: int) -> kernels.SearchState:
        row_word_count = len(self._matcher.all_rows)
        return kernels.SearchState(
            max_negatives,
            np.array(self._problem.weights, np.float64),
            float(self._min_weight),
            levels=np.empty((level_count, kernels.LEVEL_FIELD_COUNT), np.int64),
            path_weights=np.zeros(level_count),
            candidates=np.empty((level_count, self._attribute_count), np.int64),
            word_indices=np.tile(np.arange(row_word_count, dtype=np.int32), (level_count, 1)),
            positives=np.empty((level_count, row_word_count), np.uint64),
            negatives=np.empty((level_count, row_word_count), np.uint64),
            scratch=np.empty(row_word_count, np.uint64),
            status=np.empty(2, np.int64),
            min_pruned_weight=np.empty(1),
            found=np.empty((self._attribute_count + _SETS_PER_CALL, self._word_count), np.uint64),
        )

    def _iter_confident_sets(
        self, row: int, candidates: Int64Array, max_size: int | None, max_weight: float
    ) -> Iterator[UInt64Matrix]:
        """Yield batches of confident subsets of `candidates`, which include all minimal ones within the two limits."""
        max_picks = max_weight * _WEIGHT_MARGIN / max(self._min_weight, 1)
        level_count = int(min(len(candidates), max_picks, math.inf if max_size is None else max_size))
        if level_count > len(self._state.levels):
            self._state = self._allocate_state(self._max_negatives, level_count)
        state = self._state._replace(levels=self._state.levels[:level_count])
        matched_rows, counts = self._matcher.match_rules(row, self._required, self._row_sets)
        negative_count, max_negative_count = counts[0, 0] - counts[0, 1], self._max_negatives[counts[0, 1]]
        state.min_pruned_weight[0] = 0
        if negative_count <= max_negative_count:
            yield np.zeros_like(self._required)
        elif level_count:
            state.positives[0] = matched_rows[0] & self._row_sets[1]
            state.negatives[0] = matched_rows[0] ^ state.positives[0]
            state.candidates[0, : len(candidates)], state.status[kernels.DEPTH] = candidates, 0
            state.levels[0] = len(state.scratch), len(candidates), 0, -1, negative_count
            state.min_pruned_weight[0] = math.inf
            while state.status[kernels.DEPTH] >= 0:
                conditions = self._matcher.condition_rows, self._matcher.load_conditions(row)
                work = kernels.search_confident_sets(*conditions, state, max_weight * _WEIGHT_MARGIN, _WORK_PER_CALL)
                self._context.add_work(work + _CALL_OVERHEAD + _WORK_PER_SET * state.status[kernels.FOUND_COUNT])
                yield state.found[: state.status[kernels.FOUND_COUNT]].copy()

    def _find_minimum_reducts(self, row: int, lower_bound: int, upper_bound: int) -> UInt64Matrix | None:
        """Search with a growing weight limit. A confident set of minimum weight is minimal."""
        weights, candidates = self._problem.weights, self._problem.free_indices
        max_weight, final_weight = lower_bound, min(int(upper_bound) - 1, sum(self._problem.free_weights))
        while True:
            max_weight = min(max_weight, final_weight)
            sets = np.concatenate([self._required[:0], *self._iter_confident_sets(row, candidates, None, max_weight)])
            if len(sets):
                has_costs = self._problem.costs is not None
                set_weights = (
                    np.array([sum_weights(mask, weights) for mask in to_ints(sets)]) if has_costs else count_bits(sets)
                )
                if set_weights.min() <= max_weight:
                    return np.asarray(sets[set_weights == set_weights.min()])
            next_weight = 0 if len(sets) else self._state.min_pruned_weight[0] / _WEIGHT_MARGIN
            if max_weight == final_weight or next_weight > final_weight:
                return None
            max_weight = max(math.ceil(next_weight), max_weight + 1, max_weight * 6 // 5)

    def _enumerate_reducts(
        self, row: int, minimum: bool, max_size: int | None
    ) -> tuple[int | None, Iterator[UInt64Matrix]]:
        if not minimum:
            return None, self._iter_minimal_sets(row, self._problem.free_indices, max_size)
        if (sets := self._find_minimum_reducts(row, self._min_weight, sum(self._problem.weights) + 1)) is None:
            return None, iter(())
        is_allowed = count_bits(sets) <= (self._attribute_count if max_size is None else max_size)
        return sum_weights(to_int(sets[0]), self._problem.weights), iter([sets[is_allowed]])

    def _iter_minimal_sets(self, row: int, candidates: Int64Array, max_size: int | None) -> Iterator[UInt64Matrix]:
        """Yield an empty batch after each part of the search, so that the caller can stop it, and then all the sets."""
        batches, count = [self._required[:0]], 0
        for sets in self._iter_confident_sets(row, candidates, max_size, math.inf):
            batches.append(sets)
            if (count := count + len(sets)) > (max_count := limits.get_max_rules(self._attribute_count)):
                raise LimitError(f"a row has more than {max_count:,} rules: give --max-size or --minimum.")
            yield sets[:0]
        sets, minimal_sets = np.concatenate(batches), batches[0]
        for size in np.unique(sizes := count_bits(sets)).tolist():  # Sets of one size need no comparison.
            level = sets[sizes == size]
            if len(minimal_sets):  # A set contains no smaller one if its complement intersects them all.
                level = level[check_covers(~level, make_clauses(minimal_sets, self._attribute_count), self._context)]
            minimal_sets = np.concatenate([minimal_sets, level])
        yield minimal_sets

    def _grow_rule(self, row: int, target_rows: UInt64Array, negatives: UInt64Array) -> UInt64Matrix | None:
        """Grow a rule that excludes all the rows that it can, and return its best confident subset."""
        separable_negatives = negatives & ~self._matcher.find_matched_rows(row, self._allowed)[0]
        grown = super()._grow_rule(row, target_rows, separable_negatives)
        assert grown is not None
        candidates = np.array(list_set_bits(to_int(grown) & ~self._problem.required), np.int64)
        sets = np.concatenate([*self._iter_minimal_sets(row, candidates, None)])
        # Under a minimum support, most rows that get here have no rule, which is expensive to prove.
        if not len(sets) and self._max_negatives[1] >= 0:
            sets = np.concatenate([sets, *self._enumerate_reducts(row, True, None)[1]])
        if not len(sets):
            return None
        masks = sets | self._required
        counts = self._matcher.match_rules(row, masks, np.array([self._matcher.all_rows, target_rows]))[1]
        return masks[[counts[:, 1].argmax()]]
