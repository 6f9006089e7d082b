"""Ranks the best reducts by enumerating the reducts within an increasing weight bound."""

import math
from bisect import insort
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Unpack

import numpy as np

from satreduce.discernibility.planes import pack_table
from satreduce.errors import InputError
from satreduce.problem.definition import Data, ProblemDefinition, define_problem
from satreduce.problem.problems import Problem, TableProblem
from satreduce.problem.spec import Options, Spec
from satreduce.queries.docstrings import documented
from satreduce.queries.minimum import MinimumReductQuery, solve_best_effort
from satreduce.queries.results import Result
from satreduce.runtime.context import ProgressCallback, SolveContext
from satreduce.solver.cnf.greedy import sum_weights
from satreduce.solver.cnf.masks import list_set_bits, to_ints, to_mask
from satreduce.solver.engines.interface import EnumerationRequest
from satreduce.solver.lazy_enumeration import enumerate_covers
from satreduce.solver.minimum import MinimumHittingSetSolver
from satreduce.text.parsing import parse_integer
from satreduce.text.printing import Printable, align_columns, format_count, format_number, format_set

_STEPS_PER_ATTRIBUTE = 2  # With unequal costs, the bound's first step is the mean attribute weight divided by this.


@dataclass(frozen=True, kw_only=True, repr=False)
class RankedReduct(Printable):
    """One reduct of a `BestResult`."""

    attributes: tuple[str, ...]
    size: int
    cost: Fraction | None  #: None unless `costs` were given.
    classes: int | None  #: The number of distinct rows on `attributes`, or None if the input is not a table.

    def __str__(self) -> str:
        return format_set(self.attributes)


@dataclass(frozen=True, kw_only=True, repr=False)
class BestResult(Result):
    """The result of `best_reducts`."""

    reducts: tuple[RankedReduct, ...]  #: In order of rank.
    complete: bool  #: Whether no other reduct ranks before the last of `reducts`. If not, they are the best so far.
    seconds: float

    def _format_grid(self) -> list[list[str]]:
        keys = ["cost", "size", "classes"]
        keys = [key for key in keys if any(getattr(reduct, key) is not None for reduct in self.reducts)]
        grid = [["", *keys, "attributes"]]
        for rank, reduct in enumerate(self.reducts, 1):
            grid.append([str(rank), *(format_number(getattr(reduct, key)) for key in keys), str(reduct)])
        return grid

    def format_lines(self) -> list[str]:
        grid, status = self._format_grid(), "proven" if self.complete else "incomplete: there may be better ones"
        return [*align_columns(grid, [len(grid[0]) - 1]), f"Best reducts: {len(self.reducts):,} ({status})"]


class _Ranking:
    """The `limit` best reducts found so far. `entries` holds sorted tuples (weight, class count, attribute indices)."""

    def __init__(self, problem: Problem, limit: int) -> None:
        self._problem, self._limit = problem, limit
        self.entries: list[tuple[int, int, list[int]]] = []

    def add_candidates(self, free_masks: list[int], are_minimal: bool) -> None:
        """Rank the sufficient sets `free_masks`. Unless `are_minimal`, test each for minimality before inserting it."""
        problem, entries = self._problem, self.entries
        max_weight = entries[-1][0] if len(entries) == self._limit else math.inf
        count_classes = self._make_class_counter()
        for free_mask in free_masks:
            if (weight := problem.compute_weight(selected := problem.restore_mask(free_mask))) > max_weight:
                continue
            key = weight, count_classes(selected)
            if len(entries) == self._limit and key > entries[-1][:2]:
                continue
            entry, constraint = (*key, list_set_bits(selected)), problem.free_constraint
            if entry not in entries and (
                are_minimal or sum(constraint.iter_critical_attributes(free_mask)) == free_mask
            ):
                insort(entries, entry)
                del entries[self._limit :]

    def _make_class_counter(self) -> Callable[[int], int]:
        """Return a function that counts the distinct rows on a set of attributes, or gives 0 if there is no table."""
        if not isinstance(problem := self._problem, TableProblem):
            return lambda _: 0
        table = problem.relation.table
        planes, classes = pack_table(table, None, problem.context)
        indices = np.arange(len(classes), dtype=np.int32)
        return lambda mask: int(np.count_nonzero(planes.find_representatives(classes.first_rows, mask) == indices))

    def enumerate_by_weight(self, solver: MinimumHittingSetSolver) -> None:
        """Raise the weight bound from the minimum that `solver` has proven, until the ranking is full or complete."""
        problem, weights, core = self._problem, self._problem.free_weights, solver.core
        is_uniform, core_weight = len(set(weights)) < 2, sum_weights(core, weights)
        previous_bound, weight_bound = -1, solver.upper_bound
        step = weight_bound // (_STEPS_PER_ATTRIBUTE * max(solver.incumbent.bit_count(), 1)) + 1
        if is_uniform and weights:
            step = weights[0]
        while len(self.entries) < self._limit and previous_bound < sum(weights):
            previous_count, request = len(self.entries), EnumerationRequest(weights, None, weight_bound - core_weight)
            if previous_bound >= 0 and is_uniform:
                request = EnumerationRequest(weights, (weight_bound - core_weight) // weights[0])
            # Above the minimum weight, only `search` supports a weight bound, and it also lists non-minimal sets.
            are_minimal = is_uniform or previous_bound < 0 or not problem.constraint.is_monotone
            engine = problem.context.engine if are_minimal else "search"
            for batch in enumerate_covers(problem.free_constraint.condition_on(core), request, engine):
                masks = (cover | core for cover in to_ints(batch))
                self.add_candidates(
                    [mask for mask in masks if sum_weights(mask, weights) > previous_bound], are_minimal
                )
            step *= 2 if len(self.entries) == previous_count else 1
            previous_bound, weight_bound = weight_bound, weight_bound + step


@documented()
def best_reducts(
    table: Data,
    *,
    limit: int = 10,
    engine: str = "auto",
    time_limit: float | None = None,
    jobs: int | None = None,
    progress: ProgressCallback | None = None,
    **options: Unpack[Options],
) -> BestResult:
    """Return the `limit` best reducts, ranked by cost, then size, then number of equivalence classes.

    Column order breaks any remaining ties. The search visits few reducts of a higher cost or size than the last one
    returned, so it need not enumerate all reducts.

    >>> [reduct.classes for reduct in sr.best_reducts(sr.read_table("examples/weather.csv"), limit=2).reducts]
    [13, 16]
    """
    if not (max_count := parse_integer(limit, "limit", 1)):
        raise InputError("limit must be a whole number of at least 1, not None")
    with SolveContext(time_limit, jobs, progress, engine) as context:
        definition = define_problem(table, Spec.parse(options))
        query, ranking, is_complete = MinimumReductQuery(definition, context), None, False

        def rank_reducts(problem: Problem) -> None:
            nonlocal ranking, is_complete
            ranking = _Ranking(problem, max_count)
            entries = ranking.entries
            query.solve(problem)
            context.get_status = lambda: f"the minimum is proven; ranking {format_count(len(entries), 'reduct')}"
            ranking.enumerate_by_weight(query.solver)
            problem.check_monotonicity()
            is_complete = True

        def build_result(problem: ProblemDefinition) -> BestResult:
            if ranking and query.solver.is_minimal and not is_complete:
                with context.deadline.suspend():
                    ranking.add_candidates([query.solver.incumbent], are_minimal=True)
            reducts = []
            for _, class_count, indices in ranking.entries if ranking else ():
                problem.verify_answer(selected := to_mask(indices))
                names, cost = problem.get_names(selected), problem.compute_cost(selected)
                reducts.append(RankedReduct(attributes=names, size=len(names), cost=cost, classes=class_count or None))
            fields = problem.get_result_fields()
            return BestResult(reducts=tuple(reducts), complete=is_complete, seconds=context.elapsed_seconds, **fields)

        return solve_best_effort(definition, context, rank_reducts, build_result)
