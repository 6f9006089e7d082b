"""Select the fewest rules that cover the rows.

This set cover problem is solved as a minimum hitting set: each rule is an attribute, and each row is a clause.
"""

import math
from collections.abc import Iterable
from contextlib import closing

import numpy as np

from satreduce import limits
from satreduce.errors import LimitError
from satreduce.kernels.compiler import Int32Array
from satreduce.rules.generation import RuleGenerator
from satreduce.rules.local_reducts import RuleBatch, make_clauses
from satreduce.runtime.checkpoint.scope import NO_CHECKPOINT
from satreduce.runtime.cost_model import MILLISECOND
from satreduce.solver.cnf.absorption import absorb, check_covers
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.cnf.masks import count_bits, list_set_bits, transpose_sets
from satreduce.solver.constraints.clauses import ExplicitClauses
from satreduce.solver.minimum import MinimumHittingSetSolver

# Beyond any of these limits, the candidates are grown greedily instead of enumerated. Cells are rules times rows.
_MAX_CANDIDATES, _MAX_CELLS, _MAX_ENUMERATION_WORK = 100_000, 2**30, 1_000 * MILLISECOND
_MAX_GREEDY_WORK, _MAX_GREEDY_PASSES = 300 * MILLISECOND, 40
_MAX_SEARCH_WORK, _MAX_BOUND_WORK = 1_000 * MILLISECOND, 200 * MILLISECOND


class RuleCoverSolver:
    """Finds a smallest cover of the rows by rules with a support of at least `min_support`.

    `solve` may be interrupted at any point. `batches` then holds the best rules so far, which cover all the rows that
    can be covered if `is_complete`.
    """

    def __init__(self, generator: RuleGenerator, min_support: int) -> None:
        self._generator, self._min_support = generator, min_support
        self._context, self._relation = generator.problem.context, generator.problem.relation.pair_relation
        self._candidates: list[RuleBatch] = []
        self._has_all_candidates = False  # Only then is the lower bound of `_solver` valid for all rules.
        self._solver: MinimumHittingSetSolver | None = None
        self._independent_row_count = 0
        self.is_complete = False

    @property
    def batches(self) -> list[RuleBatch]:
        if not (self._solver and self._solver.is_minimal):
            return self._candidates
        sizes = list(map(len, self._candidates))
        is_selected = np.zeros(sum(sizes), np.bool_)
        is_selected[self._distinct_rules[list_set_bits(self._solver.incumbent)]] = True
        selections = zip(self._candidates, np.split(is_selected, np.cumsum(sizes)), strict=False)
        return [batch[selection] for batch, selection in selections if selection.any()]

    @property
    def lower_bound(self) -> int:
        solver_bound = self._solver.lower_bound if self._solver and self._has_all_candidates else 0
        return max(solver_bound, self._independent_row_count)

    def solve(self, candidates: Iterable[RuleBatch], enumerate_all: bool) -> None:
        """Select a cover from `candidates`.

        Unless `enumerate_all`, greedy rules replace `candidates` if these are too many or too slow to enumerate.
        The search runs until the time limit or, without one, for at most `_MAX_SEARCH_WORK`.
        """
        context = self._context
        self._has_all_candidates = self._collect_candidates(candidates, enumerate_all)
        if not self._has_all_candidates:
            self._grow_candidates()
        self.is_complete = True
        context.get_status = lambda: "choosing among the rules"
        clauses, rows = self._build_clauses()
        if not self._has_all_candidates:
            self._count_independent_rows(rows[np.argsort(clauses.get_lengths(), kind="stable")])
        self._solver = solver = MinimumHittingSetSolver([1] * clauses.attribute_count, context.engine)
        context.get_status = lambda: (
            f"{solver.upper_bound:,} rules cover the rows, and at least {self.lower_bound:,} are needed"
        )
        with context.deadline.extend_for_first_answer():
            initial_state = solver.initialize(ExplicitClauses(clauses.sort_by_length(), context), NO_CHECKPOINT)
        work_limit = math.inf if context.deadline.limit < math.inf else context.work + _MAX_SEARCH_WORK
        with closing(solver.iter_steps(initial_state)) as steps:
            for _ in steps:
                if context.work > work_limit or solver.upper_bound <= self._independent_row_count:
                    break

    def _add_candidates(self, batch: RuleBatch) -> None:
        if supported := batch[batch.supports >= self._min_support]:
            self._candidates.append(supported)

    def _collect_candidates(self, candidates: Iterable[RuleBatch], enumerate_all: bool) -> bool:
        """Store `candidates` and return True; or, if they exceed a limit, discard them and return False."""
        context, rule_count, row_count = self._context, 0, self._relation.table.n_rows
        max_rules, work_limit = min(_MAX_CANDIDATES, _MAX_CELLS // row_count), context.work + _MAX_ENUMERATION_WORK
        for batch in candidates:
            self._add_candidates(batch)
            rule_count += len(batch)
            if enumerate_all and rule_count * row_count > limits.MAX_CLAUSE_CELLS:
                raise LimitError(
                    f"a cover takes at most {limits.MAX_CLAUSE_CELLS:,} rules times rows: "
                    "give a smaller --max-size, or only --cover."
                )
            if not enumerate_all and (rule_count > max_rules or context.work > work_limit):
                self._candidates = []
                return False
        return True

    def _grow_candidates(self) -> None:
        """Add the rules of several randomised greedy passes, each of which covers the rows."""
        rng, work_limit = np.random.RandomState(0), self._context.work + _MAX_GREEDY_WORK
        searches = list(self._generator.iter_searches(self._generator.seed_rows))
        for pass_index in range(_MAX_GREEDY_PASSES):
            for search in searches:
                for batch in search.iter_greedy_rules(rng, count_covered=pass_index % 2 > 0):
                    self._add_candidates(batch)
            self.is_complete = True
            if self._context.work > work_limit:
                return

    def _build_clauses(self) -> tuple[Clauses, Int32Array]:
        """Return a clause of the matching candidates for each row that has any, and the indices of these rows.

        Of candidates that match the same rows, only a shortest is kept. Attribute i of the clauses is the
        candidate `_distinct_rules[i]`.
        """
        generator = self._generator
        row_sets = np.vstack([generator.matcher.condition_rows[:0], *generator.iter_matched_rows(self._candidates)])
        lengths = np.concatenate([np.arange(0), *(count_bits(batch.masks) for batch in self._candidates)])
        order = np.lexsort((lengths, -count_bits(row_sets)))
        rule_by_row_set = {row_sets[rule].tobytes(): rule for rule in order[::-1].tolist()}
        self._distinct_rules = np.array(list(rule_by_row_set.values())[::-1], np.int64)
        masks = transpose_sets(row_sets[self._distinct_rules], self._relation.table.n_rows)
        rows = np.flatnonzero(masks.any(axis=1)).astype(np.int32)
        return make_clauses(masks[rows], len(rule_by_row_set)), rows

    def _count_independent_rows(self, rows: Int32Array) -> None:
        """Greedily count `rows` of which no two can share a rule. The count is a lower bound for any cover.

        Two rows can share a rule only if the attributes on which they agree exclude every row of another decision.
        """
        relation, context = self._relation, self._context
        if not self._generator.is_certain:  # Rules that were not generated may match other rows.
            self._independent_row_count = int(len(rows) == relation.table.n_rows)
            return
        if "classes" in relation.missing_capabilities or any(len(batch.conclusion) > 1 for batch in self._candidates):
            self._independent_row_count = min(len(rows), 1)
            return
        work_limit = context.work + _MAX_BOUND_WORK
        while len(rows) and context.work < work_limit:
            is_positive = relation.targets == relation.targets[rows[0]]
            masks = relation.find_separating_attributes(rows[:1], np.flatnonzero(~is_positive).astype(np.int32))
            clauses = absorb(make_clauses(masks, len(relation.table.columns)), context, exact=False)
            can_share = is_positive[rows]
            agreements = ~relation.find_separating_attributes(rows[:1], rows[can_share])
            can_share[can_share] = check_covers(agreements, clauses, context)
            rows = rows[1:][~can_share[1:]]
            self._independent_row_count += 1
