"""Checks whether a given set of attributes is sufficient, a reduct and a minimum reduct, with evidence."""

from collections.abc import Callable, Sequence
from typing import Any, Unpack

from satreduce.errors import is_proven_minimum
from satreduce.problem.definition import Data, ProblemDefinition, define_problem
from satreduce.problem.problems import Problem, build_problem
from satreduce.problem.spec import Options, Spec
from satreduce.queries.docstrings import documented
from satreduce.queries.minimum import MinimumReductQuery, solve_best_effort
from satreduce.queries.results import CheckResult
from satreduce.runtime.context import ProgressCallback, SolveContext
from satreduce.runtime.deadline import CHECK_TIME_LIMIT, Deadline
from satreduce.solver.cnf.masks import list_set_bits, to_mask
from satreduce.solver.constraints.base import Constraint
from satreduce.solver.exhaustive import iter_reducts_within
from satreduce.table.labels import Rows
from satreduce.text.parsing import Names

_MIN_SUBSET_SECONDS = 1.0  # A time limit of 0 skips the minimum, but should not leave a small set undecided.


class Verdict:
    """The properties of a set of attributes that do not depend on the minimum.

    Computing them has no time limit, except for the search of all subsets if the definition is not monotone.
    """

    def __init__(self, problem: Problem, attributes: Sequence[int]) -> None:
        self._problem = problem
        self.attributes = tuple(problem.names[attribute] for attribute in dict.fromkeys(attributes))
        self.selected = selected = to_mask(attributes)
        self.violations = (problem.required & ~selected) | (problem.forbidden & selected)
        self.conflict: Rows | None = None
        self.sufficient_subset: int | None = None
        self.is_reduct: bool | None = True
        with problem.context.deadline.suspend():
            constraint = problem.constraint.condition_on(selected & problem.required)
            check = self._check_by_clauses if constraint.is_monotone else self._check_subsets
            check(constraint, selected & ~problem.required)
            self.degree = problem.compute_degree(selected)
        self.is_feasible: bool = self.sufficient and not self.violations  # Its weight is then an upper bound.
        self.is_reduct = self.is_feasible and not self.redundant and self.is_reduct

    def _check_by_clauses(self, constraint: Constraint, optional: int) -> None:
        violated = constraint.condition_on(optional).find_violated_clauses()
        self.sufficient, self.conflict = not violated, self._problem.get_row_pair(violated) if violated else None
        self.redundant = optional - sum(constraint.iter_critical_attributes(optional)) if self.sufficient else 0

    def _check_subsets(self, constraint: Constraint, optional: int) -> None:
        """Without monotonicity, a proper subset may be sufficient although no single attribute is redundant."""
        self.sufficient = constraint.condition_on(optional).is_satisfied
        members = list_set_bits(optional) if self.sufficient else []
        self.redundant = to_mask(each for each in members if constraint.condition_on(optional ^ 1 << each).is_satisfied)
        if self.redundant or self.violations or len(members) < 2:
            return
        deadline = Deadline(max(self._problem.context.deadline.limit, _MIN_SUBSET_SECONDS))
        for reducts in iter_reducts_within(constraint, optional, len(members) - 2):
            if reducts:
                self.sufficient_subset, self.is_reduct = reducts[0] | self.selected ^ optional, False
                return
            if not deadline.remaining_seconds:
                self.is_reduct = None
                return

    def get_evidence_fields(self) -> dict[str, Any]:
        """Return the fields of a `CheckResult` that do not depend on the minimum."""
        subset = self.sufficient_subset
        return {
            "attributes": self.attributes,
            "cost": self._problem.compute_cost(self.selected),
            "sufficient": self.sufficient,
            "is_reduct": self.is_reduct,
            "redundant": self._problem.get_names(self.redundant),
            "sufficient_subset": None if subset is None else self._problem.get_names(subset),
            "conflict": self.conflict,
            "degree_reached": self.degree,
            "violations": self._problem.get_names(self.violations),
        }

    def get_result_fields(self, query: MinimumReductQuery | None) -> dict[str, Any]:
        """Return all fields of a `CheckResult`. `query` is the search for the minimum, or None if that was skipped."""
        problem, weight = self._problem, self._problem.compute_weight(self.selected)
        best = self.selected if self.is_feasible else None  # The feasible set with the lowest known weight.
        lower_bound, minimum = problem.compute_weight(problem.required), None
        if query:
            lower_bound = query.lower_bound
            if query.solver.has_incumbent and (best is None or problem.compute_weight(query.incumbent) < weight):
                best = query.incumbent
            if best is not None and is_proven_minimum(lower_bound, problem.compute_weight(best)):
                minimum = best
        is_minimum = self.is_reduct is not False and (None if minimum is None else weight == lower_bound)
        gap = problem.to_objective(weight) - problem.to_objective(lower_bound)
        return problem.get_result_fields() | {
            **self.get_evidence_fields(),
            "size": self.selected.bit_count(),
            "is_reduct": is_minimum or self.is_reduct,
            "is_minimum": is_minimum,
            "minimum_size": None if minimum is None else minimum.bit_count(),
            "minimum_cost": None if minimum is None else problem.compute_cost(minimum),
            "gap": gap if self.is_feasible and minimum is not None else None,
            "lower_bound": problem.to_objective(lower_bound),
            "upper_bound": None if best is None else problem.to_objective(problem.compute_weight(best)),
            "seconds": problem.context.elapsed_seconds,
        }


def check_against_minimum[R](problem: Problem, attributes: Sequence[int], result_class: Callable[..., R]) -> R:
    """Check `attributes`, search for the minimum within the time limit, and pass all fields to `result_class`."""
    verdict, context = Verdict(problem, attributes), problem.context
    if not context.deadline.limit:
        with context.deadline.suspend():
            problem.check_monotonicity()
        return result_class(**verdict.get_result_fields(None))
    query = MinimumReductQuery(problem, context)
    context.deadline.restart()

    def build_result(_: ProblemDefinition) -> R:
        if query.solver.has_incumbent:
            problem.verify_answer(query.incumbent)
        return result_class(**verdict.get_result_fields(query))

    return solve_best_effort(problem, context, query.solve, build_result)


@documented()
def check_reduct(
    table: Data,
    attributes: Names,
    *,
    engine: str = "auto",
    time_limit: float | None = CHECK_TIME_LIMIT,
    jobs: int | None = None,
    progress: ProgressCallback | None = None,
    **options: Unpack[Options],
) -> CheckResult:
    """Check whether `attributes` are sufficient, a reduct and a minimum reduct, with evidence for a failed check.

    `time_limit` applies only to the search for the minimum, and 0 skips that search. If the definition is not
    monotone, the search for a sufficient subset may take as long again, and at least a second. A field of the result
    that is not proven is None.

    >>> sr.check_reduct(sr.read_table("examples/weather.csv"), ["sky", "wind"]).sufficient
    False
    """
    with SolveContext(time_limit, jobs, progress, engine) as context:
        with context.deadline.suspend():
            problem = build_problem(define_problem(table, Spec.parse(options)), context)
        return check_against_minimum(problem, problem.get_indices(attributes), CheckResult)
