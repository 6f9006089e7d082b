"""A problem: a definition with its constraint. Building one compares rows, so it can exceed the time limit."""

from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, cast

import numpy as np

from satreduce.errors import InputError, InternalError, TimeLimitError
from satreduce.kernels.compiler import Int64Array
from satreduce.problem.definition import ProblemDefinition
from satreduce.problem.discretization import resolve_cuts
from satreduce.problem.indistinguishable import find_indistinguishable_pairs, find_pairs_separated_by_missing
from satreduce.problem.relations.base import PairRelation, Relation
from satreduce.problem.relations.registry import get_relation_class
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.absorption import absorb
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.cnf.masks import to_mask
from satreduce.solver.constraints.base import Constraint
from satreduce.solver.constraints.clauses import ClauseConstraint, ExplicitClauses
from satreduce.solver.constraints.oracle import OracleConstraint
from satreduce.solver.constraints.subsets import OracleTest, SubsetConstraint
from satreduce.solver.monotonicity import AuditedTest
from satreduce.solver.named_inputs import Hypergraph, MonotoneTest, SubsetTest
from satreduce.table.cuts import Cuts
from satreduce.table.labels import Rows
from satreduce.table.model import Table, require_table
from satreduce.table.numeric_validation import check_numeric_columns
from satreduce.text.names import format_names
from satreduce.text.printing import Degree, format_degree


@dataclass(eq=False, repr=False, kw_only=True)
class Problem(ProblemDefinition):
    """A problem that is ready to solve. `constraint` defines the sufficient sets."""

    context: SolveContext
    constraint: Constraint
    free_constraint: Constraint  # `constraint` conditioned on `required` and projected onto `free_indices`.
    checkpoint_notes: tuple[str, ...] = ()

    def check_monotonicity(self) -> None:
        """If the input is a `MonotoneTest`, look for sets that show it is not monotone. Call this before answering."""

    def verify_answer(self, answer: int) -> None:
        """Check `answer` on the input itself, unless that is done already or would overrun the time limit.

        This guards against a bug in the solver: the search has already shown `answer` to be sufficient.
        """
        if self.constraint.get_recorded_measure(answer) is not None:
            return
        with self.context.deadline.limit_final_phase():
            if not self.constraint.condition_on(answer).is_satisfied:
                with self.context.deadline.suspend():
                    self.check_monotonicity()
                raise InternalError("internal error: the answer failed its check against the input.")

    def get_row_pair(self, clauses: Clauses) -> Rows | None:
        """Return the 1-based numbers of the two rows from which the first clause derives, if there are such rows."""
        if not isinstance(self.data, Table) or self.spec.has_loss_bound or (pair := clauses.get_row_pair(0)) is None:
            return None
        return self.data.get_rows(list(pair))

    def find_clause_origins(self, clauses: Clauses) -> tuple[Int64Array, int | None]:
        """Return each clause's two row numbers (zeros if it has none), and the clause count before absorption."""
        clause_count = len(self.data.masks) if isinstance(self.data, Hypergraph) else None
        return np.zeros((len(clauses), 2), np.int64), clause_count


@dataclass(eq=False, repr=False, kw_only=True)
class MonotoneProblem(Problem):
    """A problem whose input is a user's `MonotoneTest`."""

    test: AuditedTest

    def check_monotonicity(self) -> None:
        with suppress(TimeLimitError):
            self.test.probe()
        self.test.compare_answers()


@dataclass(eq=False, repr=False, kw_only=True)
class TableProblem(Problem):
    """A problem whose input is a table."""

    data: Table
    cuts: Cuts | None
    relation: Relation  # On the table after discretisation.
    full_degree: Degree | None  # The dependency degree of all attributes.

    def compute_degree(self, selected: int) -> Degree | None:
        if self.spec.measure:
            return self.relation.make_measure(self.spec.measure).condition_on(selected).value
        is_reported = self.spec.epsilon or self.spec.find_option("metric", "fuzzy")
        return self.relation.compute_degree(selected) if is_reported else None

    def measure_answer(self, answer: int) -> Degree | None:
        if (value := self.constraint.get_recorded_measure(answer)) is not None:
            return value
        if not (self.spec.measure or self.spec.epsilon):  # A sufficient set preserves the positive region.
            return self.full_degree if self.spec.find_option("metric", "fuzzy") else None
        with self.context.deadline.limit_final_phase():
            return self.compute_degree(answer)
        return None

    def get_reduct_notes(self, reduct: int) -> tuple[str, ...]:
        return () if self.spec.has_loss_bound else self.relation.get_reduct_notes(reduct)

    def find_clause_origins(self, clauses: Clauses) -> tuple[Int64Array, int | None]:
        if self.spec.has_loss_bound or not isinstance(self.relation, PairRelation):
            return super().find_clause_origins(clauses)
        origin_rows = self.relation.find_origin_rows(clauses)
        return origin_rows, None if self.spec.min_distance else self.relation.count_clauses()

    def get_result_fields(self) -> dict[str, Any]:
        table, degree = self.data, self.full_degree
        notes = (table.notes_for_numbers if self.spec.compares_numbers else table.notes) + self.relation.notes
        if isinstance(degree, Fraction) and degree < 1:
            notes += (
                f"the table is inconsistent: all attributes together leave {int((1 - degree) * table.n_rows):,} of "
                f"{table.n_rows:,} rows indiscernible from a row with another decision "
                f"(dependency degree {format_degree(degree)}).",
            )
        notes += self.checkpoint_notes
        fields = super().get_result_fields()
        if self.criterion == "partition":
            with self.context.deadline.limit_final_phase():
                pairs = find_indistinguishable_pairs(self.relation)
                fields |= {"indistinguishable_pairs": pairs.total, "_indistinguishable_rows": pairs.describe(table)}
                if not self.spec.wildcard and (pairs := find_pairs_separated_by_missing(self.relation)).total:
                    notes += (
                        f"Only missing values separate {pairs.describe(table)}. With --missing wildcard, a missing "
                        "value separates nothing.",
                    )
        return fields | {"dependency_degree": degree, "cuts": self.cuts, "notes": notes}

    def without_min_distance(self) -> TableProblem:
        """Return the problem in which one attribute suffices to separate a pair of rows."""
        relaxed = replace(self, spec=replace(self.spec, min_distance=None))
        return TableProblem(**_get_problem_fields(relaxed, self.relation.constraint))


def build_problem(definition: ProblemDefinition, context: SolveContext) -> Problem:
    """Build the constraint of `definition`. Raise `InputError` if no allowed set of attributes is sufficient."""
    data = definition.data
    if isinstance(data, Table):
        return build_table_problem(definition, context)
    if isinstance(data, Hypergraph):
        clauses = Clauses.from_ints(len(definition.names), data.masks)
        # Under a minimum distance, a short clause does not imply those that contain it.
        clauses = clauses.sort_by_length() if definition.spec.min_distance else absorb(clauses, context, exact=False)
        problem = Problem(**_get_problem_fields(definition, ExplicitClauses(clauses, context)))
    else:
        problem = _build_test_problem(definition, data, context)
    if problem.constraint.is_monotone and not problem.constraint.condition_on(problem.all_attributes).is_satisfied:
        raise InputError("no set of attributes is sufficient: even all of them together are not.")
    _require_feasible(problem)
    return problem


def _build_test_problem(definition: ProblemDefinition, data: SubsetTest, context: SolveContext) -> Problem:
    attribute_count, get_names = len(definition.names), definition.get_names

    def passes(selected: int) -> object:
        return data.passes(get_names(selected))

    audited = AuditedTest(passes, attribute_count, get_names, context) if isinstance(data, MonotoneTest) else None
    start = None if data.start is None else to_mask(definition.get_indices(data.start))
    if start is not None and not (audited or passes)(start):
        raise InputError("the test's start is not sufficient: give a set that passes.")
    if audited:
        oracle = OracleConstraint(attribute_count, audited, context, start)
        return MonotoneProblem(test=audited, **_get_problem_fields(definition, oracle))
    subsets = SubsetConstraint(OracleTest(passes, context), np.arange(attribute_count), context, start)
    return Problem(**_get_problem_fields(definition, subsets))


def build_relation(definition: ProblemDefinition, context: SolveContext) -> tuple[Relation, Cuts | None]:
    """Discretise the table of `definition` if requested. Return the relation on the result, and the cuts used."""
    table, spec, cuts = require_table(definition.data), definition.spec, None
    if not table.n_rows:
        raise InputError("the table has no rows.")
    if spec.compares_numbers and not isinstance(spec.discretize, Cuts):
        check_numeric_columns(table, {*spec.nominal, *(spec.order or ())})
    if spec.discretize is not None:
        cuts = resolve_cuts(table, spec, context)
        table = cuts.apply_in_context(table, context)
    relation_class = get_relation_class(spec)
    return relation_class.from_table(table, relation_class.choose_criterion(table, spec), spec, context), cuts


def build_table_problem(definition: ProblemDefinition, context: SolveContext) -> TableProblem:
    """Like `build_problem`, but the input must be a table."""
    relation, cuts = build_relation(definition, context)
    fields = _get_problem_fields(definition, relation.build_constraint(definition.spec))
    problem = TableProblem(cuts=cuts, relation=relation, full_degree=relation.compute_degree(), **fields)
    _require_feasible(problem)
    return problem


def _get_problem_fields(definition: ProblemDefinition, constraint: Constraint) -> dict[str, Any]:
    if min_distance := definition.spec.min_distance:
        from satreduce.solver.constraints.multicover import MulticoverConstraint, RowPool  # It loads a kernel.

        min_count = min(min_distance, max(len(definition.names), 2))
        constraint = MulticoverConstraint(RowPool(cast(ClauseConstraint, constraint), min_count))
    projected = constraint
    if definition.required or definition.forbidden:
        projected = constraint.condition_on(definition.required).project_onto(definition.free_indices)
    return vars(definition) | {"context": constraint.context, "constraint": constraint, "free_constraint": projected}


def _require_feasible(problem: Problem) -> None:
    """Raise `InputError`, with evidence, if every sufficient set has a forbidden attribute.

    A constraint that is not monotone is not checked, since that needs an exhaustive search.
    """
    if not (problem.forbidden and problem.constraint.is_monotone):
        return
    allowed = problem.all_attributes ^ problem.forbidden
    if not (violated := problem.constraint.condition_on(allowed).find_violated_clauses()):
        return
    names = format_names(problem.get_names(violated[:1].get_attributes()))
    reason = f"every sufficient set has one of {names}"
    measure = "measure" if problem.spec.measure else "dependency degree"
    if rows := problem.get_row_pair(violated):
        reason = f"rows {' and '.join(rows.names)} must be separated, and only {names} can do that"
        if problem.spec.min_distance:
            reason = f"rows {' and '.join(rows.names)} reach the minimum distance only with one of {names}"
    elif (degree := problem.compute_degree(allowed)) is not None:
        reason = f"the others reach a {measure} of only {format_degree(degree)}"
    raise InputError(f"no reduct avoids the forbidden attributes: {reason}.")
