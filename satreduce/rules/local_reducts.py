"""Search for local reducts, one row at a time.

A local reduct of a row is a minimal attribute set that separates it from all negative rows: the rows with a decision
outside its generalized decision. With the values of that seed row, it forms a rule that concludes the generalized
decision. Rows that have the same conclusion and agree on a local reduct give the same rule, which is reported once.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched, chain
from typing import Any

import numpy as np

from satreduce.kernels.compiler import Int32Array, Int32Matrix, Int64Array, Int64Matrix, UInt64Array, UInt64Matrix
from satreduce.kernels.rules import grow_rule
from satreduce.problem.problems import TableProblem
from satreduce.rules.matching import RuleMatcher, pack_row_set
from satreduce.rules.single_word_search import SingleWordSearch
from satreduce.runtime import cost_model
from satreduce.solver.cnf.absorption import absorb, check_covers
from satreduce.solver.cnf.clauses import NO_PAIR, Clauses
from satreduce.solver.cnf.greedy import sum_weights
from satreduce.solver.cnf.masks import count_words, flatten_sets, list_set_bits, to_int, to_matrix, to_words
from satreduce.solver.constraints.clauses import ExplicitClauses
from satreduce.solver.engines.interface import EnumerationRequest
from satreduce.solver.lazy_enumeration import enumerate_covers
from satreduce.solver.minimum import MinimumHittingSetSolver

_ROWS_PER_BLOCK, _ROWS_PER_TASK = 256, 16
_MAX_TIES = 256  # The number of minimum-weight rules of one row that are compared by support.


@dataclass(frozen=True, eq=False)
class RuleBatch:
    """Rules that have the same conclusion. Each array has one entry for each rule."""

    conclusion: tuple[int, ...]  # The codes of the concluded decisions.
    rows: Int32Array  # The index of the seed row.
    masks: UInt64Matrix  # The attributes.
    matched_counts: Int64Array  # The number of matched rows.
    counts: Int64Matrix  # The number of matched rows with each decision of `conclusion`.

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> RuleBatch:
        """Return the rules that `index`, an integer or boolean array, selects."""
        arrays = self.rows[index], self.masks[index], self.matched_counts[index], self.counts[index]
        return RuleBatch(self.conclusion, *arrays)

    @property
    def supports(self) -> Int64Array:
        return np.asarray(self.counts.sum(axis=1))


def find_agreeing_rows(codes: Int32Matrix, row: int, mask: int) -> Int64Array:
    """Return the rows that equal `row` on the attributes in `mask`. `codes` is indexed by attribute, then by row."""
    agrees = np.ones(codes.shape[1], np.bool_)
    for attribute in list_set_bits(mask):
        agrees &= codes[attribute] == codes[attribute, row]
    return np.flatnonzero(agrees)


def make_clauses(masks: UInt64Matrix, attribute_count: int) -> Clauses:
    """Return `masks` as clauses that record no row pairs."""
    return Clauses(attribute_count, masks, np.full(len(masks), NO_PAIR))


class LocalReductSearch:
    """Finds the rules of `rows`, which are distinct rows with the generalized decision `conclusion`.

    All weights here exclude the required attributes, which every rule contains.
    """

    _has_single_word_search = True

    def __init__(self, problem: TableProblem, matcher: RuleMatcher, rows: Int32Array, conclusion: list[int]) -> None:
        self._problem, self._matcher, self._context = problem, matcher, problem.context
        self._rows, self._conclusion = rows, tuple(conclusion)
        self._relation = relation = problem.relation.pair_relation
        self._has_classes = "classes" not in relation.missing_capabilities
        self._attribute_count, self._word_count = len(problem.names), count_words(len(problem.names))
        self._required = to_matrix([problem.required], self._word_count)
        self._min_weight = min(problem.free_weights, default=0)
        is_negative_class = np.zeros(len(relation.classes), np.bool_)
        is_negative_class[relation.classes.class_ids[~np.isin(relation.targets, conclusion)]] = True
        self._negative_rows = relation.classes.first_rows[is_negative_class]
        # All rows, then the rows with each concluded decision.
        self._row_sets = np.array([matcher.all_rows, *(pack_row_set(relation.targets == code) for code in conclusion)])

    def iter_best_rules(self, lower_bound: int) -> Iterator[RuleBatch | None]:
        """Yield for each row the minimum-weight rule of highest support, unless an earlier row's rule has that weight.

        No rule of these rows may weigh less than `lower_bound`. None is yielded after each row, to report progress.
        """
        table, weights = self._relation.table, self._problem.weights
        codes = table.codes.take(self._rows[: 0 if self._has_classes else None], axis=1)
        infinity = sum(weights) + 1
        upper_bounds = np.full(table.n_rows, infinity, object if infinity > 2**62 else np.int64)
        for index, row, ties in self._search_rows(max(lower_bound, self._min_weight), upper_bounds):
            if ties is not None and len(ties) and (weight := sum_weights(to_int(ties[0]), weights)) < upper_bounds[row]:
                batch = self._make_batch(row, ties)
                yield (best := batch[np.lexsort((*batch.masks.T, -batch.supports))[:1]])
                # The rule is also a rule of every row that agrees with the seed row on its attributes.
                if self._has_classes:
                    agreeing_rows = flatten_sets(self._matcher.find_matched_rows(row, best.masks))[0]
                else:
                    agreeing_rows = self._rows[find_agreeing_rows(codes, index, to_int(best.masks))].astype(np.int64)
                upper_bounds[agreeing_rows] = np.minimum(upper_bounds[agreeing_rows], weight)
            yield None

    def _search_rows(self, lower_bound: int, upper_bounds: Any) -> Iterator[tuple[int, int, UInt64Matrix | None]]:
        """Yield each row's index in `_rows`, the row, and its minimum-weight reducts if they may beat its best rule.

        `upper_bounds` holds the weight of each table row's best rule so far, and the caller lowers it between items.
        Threads search a block of rows in advance, with the bounds at the start of the block.
        """
        problem, no_ties, search = self._problem, self._required[:0], None
        is_single_word = len(problem.free_indices) == self._attribute_count <= 64 and set(problem.weights) == {1}
        if is_single_word and len(self._negative_rows) and self._has_classes and self._has_single_word_search:
            search = SingleWordSearch(self._relation.planes, self._rows, self._negative_rows, _MAX_TIES)

        def search_row(row: int) -> tuple[UInt64Matrix | None, int]:
            """Return the reducts, or None to leave `row` to the general solver; and the work done."""
            upper_bound = int(upper_bounds[row]) if upper_bounds[row] <= self._attribute_count else 2**62
            if upper_bound <= lower_bound:
                return no_ties, 0
            return search.find_shortest_rules(row, lower_bound, upper_bound) if search else (None, 0)

        work_per_task = 8 * _ROWS_PER_TASK * len(self._negative_rows) if search else 0
        for start in range(0, len(self._rows), _ROWS_PER_BLOCK):
            rows = self._rows[start : start + _ROWS_PER_BLOCK].tolist()
            tasks = list(batched(rows, _ROWS_PER_TASK, strict=False))
            outcomes = self._context.map(lambda task: list(map(search_row, task)), tasks, work_per_task)
            for index, (ties, work) in enumerate(chain.from_iterable(outcomes), start):
                self._context.add_work(work)
                row = rows[index - start]
                if ties is None and upper_bounds[row] > lower_bound:
                    ties = self._find_minimum_reducts(row, lower_bound, upper_bounds[row])
                yield index, row, ties

    def iter_greedy_rules(self, rng: np.random.RandomState, count_covered: bool) -> Iterator[RuleBatch]:
        """Yield rules of high support that cover the rows, by sequential covering from random uncovered seed rows.

        Each rule is grown to match many uncovered rows or, if `count_covered`, many rows of the conclusion.
        """
        positives = np.bitwise_or.reduce(self._row_sets[1:], axis=0)
        uncovered, negatives = positives.copy(), ~positives
        target_rows = positives if count_covered else uncovered  # `uncovered` is updated in place.
        for row in rng.permutation(self._rows).tolist():
            is_uncovered = int(uncovered[row >> 6]) >> (row & 63) & 1
            if is_uncovered and (masks := self._grow_rule(row, target_rows, negatives)) is not None:
                matched_rows, counts = self._matcher.match_rules(row, masks, self._row_sets)
                uncovered &= ~matched_rows[0]
                yield RuleBatch(self._conclusion, np.array([row], np.int32), masks, counts[:, 0], counts[:, 1:])

    def _grow_rule(self, row: int, target_rows: UInt64Array, negatives: UInt64Array) -> UInt64Matrix | None:
        """Return one rule of `row` that matches many `target_rows` and no `negatives`, or None if it has no rule."""
        matcher, masks = self._matcher, self._required.copy()
        examples = matcher.find_matched_rows(row, masks) & [target_rows, negatives]
        conditions = matcher.condition_rows, matcher.load_conditions(row)
        buffers = np.empty_like(examples), np.empty(self._attribute_count + 1, np.int64)
        self._context.add_work(grow_rule(*conditions, self._problem.free_indices, examples, *buffers, masks[0]))
        return masks

    def iter_all_rules(self, minimum: bool, max_size: int | None) -> Iterator[RuleBatch | None]:
        """Yield each row's rules of at most `max_size` attributes, except duplicates of an earlier row's rules.

        With `minimum`, only a row's minimum-weight rules count. None is yielded after each row, to report progress. A
        long search yields empty batches, so that the caller can stop it.
        """
        context = self._context
        max_free_size = None if max_size is None else max_size - self._problem.required.bit_count()
        min_weights, empty_batch = np.full(len(self._rows), None), self._make_batch(0, self._required[:0])
        for index, row in enumerate(self._rows.tolist()):
            if max_free_size is None or max_free_size >= 0:
                min_weights[index], batches = self._enumerate_reducts(row, minimum, max_free_size)
                earlier_rows = self._rows[:index]
                if minimum:  # A row with a lower minimum weight has not yielded the rules that it shares with `row`.
                    earlier_rows = earlier_rows[min_weights[:index] == min_weights[index]]
                # A rule is new if its attributes separate `row` from all of `earlier_rows`.
                differences = self._relation.planes.compute_differences(self._rows[index : index + 1], earlier_rows)
                separations = absorb(make_clauses(differences, self._attribute_count), context, exact=False)
                for covers in batches:
                    if not len(covers):
                        yield empty_batch
                    elif (is_new := check_covers(covers | self._required, separations, context)).any():
                        yield self._make_batch(row, covers[is_new])
            yield None

    def _enumerate_reducts(
        self, row: int, minimum: bool, max_size: int | None
    ) -> tuple[int | None, Iterator[UInt64Matrix]]:
        """Return the minimum weight if `minimum`, and batches of the reducts of at most `max_size` free attributes."""
        constraint = self._build_constraint(self._build_row_clauses(row))
        min_weight = self._compute_min_weight(constraint) if minimum else None
        request = EnumerationRequest(self._problem.weights, max_size, min_weight)
        return min_weight, enumerate_covers(constraint, request, self._context.engine)

    def _build_row_clauses(self, row: int) -> Clauses:
        """Return the clauses on the free attributes whose minimal covers are the local reducts of `row`."""
        problem = self._problem
        masks = self._relation.find_separating_attributes(np.array([row], np.int32), self._negative_rows)
        self._context.add_work(cost_model.estimate_differences(masks.size))
        if problem.forbidden:
            masks &= ~to_words(problem.forbidden, self._word_count)
        clauses = make_clauses(masks, self._attribute_count)
        return clauses.filter_uncovered(problem.required) if problem.required else clauses

    def _build_constraint(self, clauses: Clauses) -> ExplicitClauses:
        return ExplicitClauses(absorb(clauses, self._context, exact=False), self._context)

    def _compute_min_weight(self, constraint: ExplicitClauses) -> int:
        solver = MinimumHittingSetSolver(self._problem.weights, self._context.engine)
        solver.solve(constraint)
        return solver.upper_bound

    def _find_minimum_reducts(self, row: int, lower_bound: int, upper_bound: int) -> UInt64Matrix | None:
        """Return minimum-weight local reducts of `row`, or None if they weigh at least `upper_bound`.

        None of them weighs less than `lower_bound`, unless it is empty.
        """
        weights, clauses = self._problem.weights, self._build_row_clauses(row)
        if not clauses:
            return to_matrix([0], self._word_count) if upper_bound else None
        # Most rows need no search: two attributes weigh at least `2 * _min_weight`, so below that only single
        # attributes that are in every clause can be reducts.
        singletons = list_set_bits(to_int(np.bitwise_and.reduce(clauses.masks, axis=0)))
        singleton_weight = min((weights[attribute] for attribute in singletons), default=upper_bound)
        if min(singleton_weight, upper_bound) <= 2 * self._min_weight:
            masks = [1 << attribute for attribute in singletons if weights[attribute] == singleton_weight]
            return to_matrix(masks, self._word_count) if singleton_weight < upper_bound else None
        constraint = self._build_constraint(clauses)
        if (min_weight := self._compute_min_weight(constraint)) >= upper_bound:
            return None
        ties = []
        for covers in enumerate_covers(constraint, EnumerationRequest(weights, None, min_weight), self._context.engine):
            ties.append(covers)
            if sum(map(len, ties)) >= _MAX_TIES:
                break
        return np.concatenate(ties)[:_MAX_TIES]

    def _make_batch(self, row: int, covers: UInt64Matrix) -> RuleBatch:
        """Return the rules of the seed `row` that consist of `covers` and the required attributes."""
        masks = covers | self._required
        counts = self._matcher.match_rules(row, masks, self._row_sets)[1]
        return RuleBatch(self._conclusion, np.full(len(masks), row, np.int32), masks, counts[:, 0], counts[:, 1:])
