"""`certify_minimum`: find a minimum reduct, and a few pairs of rows whose clauses alone rule out a better one."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack, cast

import numpy as np

from satreduce.certificates import cut_evidence
from satreduce.certificates.certificate import UNSTORED_OPTIONS, Certificate, CuttingPlane, is_non_clausal
from satreduce.discernibility.pairs import split_pairs
from satreduce.errors import InputError, InternalError, TimeLimitError
from satreduce.kernels.compiler import Int64Array, UInt64Array
from satreduce.problem.definition import ProblemDefinition, define_problem
from satreduce.problem.problems import Problem, TableProblem
from satreduce.problem.spec import Options, Spec
from satreduce.queries.docstrings import documented
from satreduce.queries.exports import get_source_files
from satreduce.queries.minimum import MinimumReductQuery, solve_best_effort
from satreduce.queries.results import MinimumResult
from satreduce.runtime.context import ProgressCallback, SolveContext
from satreduce.runtime.cost_model import MILLISECOND
from satreduce.runtime.files import PathLike
from satreduce.solver import policies
from satreduce.solver.cnf.absorption import absorb
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.cnf.greedy import sum_weights
from satreduce.solver.cnf.masks import list_set_bits
from satreduce.solver.constraints.base import Constraint
from satreduce.solver.constraints.clauses import ExplicitClauses
from satreduce.solver.constraints.loss_bound import LossBoundConstraint
from satreduce.solver.full_cnf import find_core_clauses
from satreduce.solver.minimum import MinimumHittingSetSolver
from satreduce.table.digest import hash_table
from satreduce.table.model import Table, require_table
from satreduce.text.printing import format_count

if TYPE_CHECKING:  # Importing these would compile their kernels.
    from satreduce.measures.measure import Measure
    from satreduce.solver.constraints.multicover import MulticoverConstraint
    from satreduce.solver.constraints.pseudo_boolean import InequalityClauses

_CLAUSES_PER_SAMPLE, _MAX_CLAUSES_TO_PRUNE = 4, 300
# Shrinking the evidence may take this much work, plus this fraction of the work of the search.
_SHRINKING_WORK, _SHRINKING_FRACTION = 10 * MILLISECOND, 1 / 8
# With more clauses than `_MAX_LISTED_PAIRS`, the verifier lists the pairs itself. It needs several pairs for each
# clause of the solver, since it does not remove absorbed clauses.
_MAX_LISTED_PAIRS, _IMPLIED_PER_CLAUSE = 30_000, 4
_MAX_LISTED_LITERALS = 200_000  # In `Certificate.clauses`, under a loss bound.
_MAX_MULTICOVER_CELLS = 2**24  # Pairs times attributes, under a minimum distance.
_MIN_WITNESS_WORK = 5 * MILLISECOND  # After a shorter search, the verifier finds its own witnesses quickly.
# If the search derived no cuts, deriving them may take this fraction of its work, if that is at least the minimum.
_CUT_WORK_FRACTION, _MIN_CUT_WORK = 1 / 4, 75 * MILLISECOND
_CUT_WORK_AFTER_RESUME = 2_000 * MILLISECOND  # There is no limit if the LP relaxation had the best bound.


@dataclass(frozen=True, kw_only=True, repr=False)
class CertifiedMinimum(MinimumResult):
    """The result of `certify_minimum`: a `MinimumResult` with its certificate."""

    certificate: Certificate | None  #: None if the time limit or Ctrl-C ended the work before it was built.

    @property
    def is_partial(self) -> bool:
        return self.certificate is None

    def format_lines(self) -> list[str]:
        if self.certificate is None:
            return [*super().format_lines(), "Certificate: none, since the work ended early"]
        pairs = format_count(len(self.certificate.pairs), "pair")
        suffix = ", and the table's nearest" if self.certificate.implied_pairs else ""
        return [*super().format_lines(), f"Certificate: {pairs} of rows{suffix}"]


class _ThrottledConstraint(Constraint):
    """Records the clauses that it returns, a few per call and never by a scan, so a search learns few needless ones."""

    def __init__(self, inner: Constraint, returned_clauses: list[Clauses]) -> None:
        self._inner, self._returned_clauses = inner, returned_clauses
        self.attribute_count, self.context = inner.attribute_count, inner.context

    def condition_on(self, selected: int) -> _ThrottledConstraint:
        return _ThrottledConstraint(self._inner.condition_on(selected), self._returned_clauses)

    def find_violated_clauses(self) -> Clauses:
        clauses = self._inner.find_violated_clauses()[:_CLAUSES_PER_SAMPLE]
        self._returned_clauses.append(Clauses.concatenate([clauses]))  # A copy, which frees the larger array.
        return clauses

    @property
    def is_satisfied(self) -> bool:
        return self._inner.is_satisfied


class _WorkLimitedContext(SolveContext):
    """Also raises `TimeLimitError` after `work_limit` units of work, which unlike time are machine-independent."""

    work_limit = math.inf

    def add_work(self, work: float) -> None:
        super().add_work(work)
        if self.work > self.work_limit:
            raise TimeLimitError("the work limit is exceeded")


def _compute_min_weight(constraint: Constraint, problem: Problem) -> int:
    solver = MinimumHittingSetSolver(problem.free_weights, problem.context.engine)
    solver.solve(constraint)
    return solver.upper_bound


def _shrink_clauses(problem: Problem, clauses: Clauses, bound: int) -> Clauses:
    """Return a subset of `clauses` whose minimum cover still has weight `bound`, as small as the work limit allows."""
    parent = problem.context
    with _WorkLimitedContext(parent.deadline, parent.jobs, None, parent.engine) as context, suppress(TimeLimitError):
        context.work_limit = _SHRINKING_WORK + _SHRINKING_FRACTION * parent.work
        constraint, learnt = ExplicitClauses(clauses, context), [clauses[:0]]
        if _compute_min_weight(_ThrottledConstraint(constraint, learnt), problem) != bound:
            raise InternalError("internal error: the evidence for the minimum failed its own check.")
        # The solver finds the core without requesting its clauses, so `learnt` may lack them.
        clauses = absorb(Clauses.concatenate([find_core_clauses(constraint), *learnt]), context)
        for index in reversed(range(len(clauses) if len(clauses) <= _MAX_CLAUSES_TO_PRUNE else 0)):
            subset = clauses[np.delete(np.arange(len(clauses)), index)]
            if _compute_min_weight(ExplicitClauses(subset, context), problem) == bound:
                clauses = subset
    return clauses


def _build_cutting_planes(problem: Problem, solver: MinimumHittingSetSolver) -> tuple[CuttingPlane, ...]:
    """Return the solver's cuts, or derive some.

    A checkpoint stores none. And a sparse formula that the solver's MaxSAT finished first may defeat the verifier's.
    """
    instances, work_limit = cut_evidence.get_instances_with_cuts(solver), _CUT_WORK_FRACTION * problem.context.work
    if solver.is_resumed:
        instances, work_limit = [], math.inf if solver.engine == policies.LINEAR else _CUT_WORK_AFTER_RESUME
    if not instances and work_limit >= _MIN_CUT_WORK:
        with _WorkLimitedContext(problem.context.deadline, 1) as context, suppress(TimeLimitError):
            context.work_limit = work_limit
            instances.extend(cut_evidence.iter_root_instances(solver, context))
    return cut_evidence.export_cutting_planes(instances, problem.free_indices)


def _build_pair_evidence(problem: TableProblem, solver: MinimumHittingSetSolver) -> dict[str, Any]:
    """Return the certificate's `pairs`, `implied_pairs` and `cutting_planes`, for constraints that are clauses."""
    clauses, implied_count = solver.get_known_clauses(), 0
    problem.context.get_status = lambda: "the minimum is proven; choosing the pairs for its certificate"
    planes = _build_cutting_planes(problem, solver)
    if solver.pool and len(clauses) > _MAX_LISTED_PAIRS:
        # The verifier finds the short clauses itself. Only those that were learnt individually are listed.
        implied_count = _IMPLIED_PER_CLAUSE * len(clauses)
        clauses = clauses[clauses.get_lengths() >= solver.pool.complete_below_length][-_MAX_LISTED_PAIRS:]
    elif clauses and not planes:  # Derivations need their clauses, and those that justify presolve.
        bound = solver.upper_bound - sum_weights(solver.core, problem.free_weights)
        clauses = _shrink_clauses(problem, clauses.sort_by_length(), bound)
    clauses = Clauses.concatenate([find_core_clauses(problem.free_constraint, solver.core), clauses])
    pairs = _sort_pairs(problem.relation.pair_relation.find_origin_rows(clauses))
    return {"pairs": pairs, "implied_pairs": implied_count, "cutting_planes": planes}


def _build_search_hints(problem: TableProblem, solver: MinimumHittingSetSolver) -> dict[str, Any]:
    """Return `clauses` and `witnesses` for a loss bound, or `pairs` for pseudo-Boolean constraints."""

    def to_row_numbers(keys: UInt64Array) -> tuple[tuple[int, int], ...]:
        return _sort_pairs(np.sort(problem.data.row_numbers[np.column_stack(split_pairs(keys))], axis=1))

    if not (problem.spec.measure or problem.spec.epsilon):
        return {"pairs": to_row_numbers(cast("InequalityClauses", problem.constraint).pool.pairs)}
    clauses = solver.get_known_clauses().sort_by_length()
    masks = [1 << attribute for attribute in list_set_bits(solver.core)]
    masks += clauses[: int(clauses.get_lengths().cumsum().searchsorted(_MAX_LISTED_LITERALS))].to_ints()
    hints = {"pairs": (), "clauses": tuple(tuple(problem.free_indices[list_set_bits(mask)].tolist()) for mask in masks)}
    is_long_search = solver.is_resumed or problem.context.work >= _MIN_WITNESS_WORK
    if is_long_search and isinstance(problem.constraint, LossBoundConstraint):
        hints["witnesses"] = to_row_numbers(cast("Measure", problem.constraint.measure).get_witness_pool().keys)
    return hints


def _build_multicover_evidence(problem: TableProblem, solver: MinimumHittingSetSolver) -> dict[str, Any]:
    """Return the `pairs` of the core and of the shortest known rows. The verifier finds any others that it needs."""
    pool = cast("MulticoverConstraint", problem.constraint).pool
    max_count = min(_MAX_LISTED_PAIRS, _MAX_MULTICOVER_CELLS // len(problem.names))
    clauses = Clauses.concatenate([pool.core_clauses, pool.rows.sort_by_length()[:max_count]])
    return {"pairs": _sort_pairs(problem.relation.pair_relation.find_origin_rows(clauses))}


def _sort_pairs(pairs: Int64Array) -> tuple[tuple[int, int], ...]:
    """Return the distinct rows of `pairs` (count, 2) in ascending order."""
    return tuple(sorted(set(zip(*pairs.T.tolist(), strict=True))))


def _build_certificate(problem: TableProblem, query: MinimumReductQuery, digest: str) -> Certificate:
    table, reduct = problem.data, query.incumbent
    all_options = replace(problem.spec, epsilon=problem.spec.epsilon or None).to_json()
    options = {name: value for name, value in all_options.items() if name not in UNSTORED_OPTIONS}
    if problem.cuts:
        options["cuts"] = problem.cuts.to_dict()
    build_evidence = _build_search_hints if is_non_clausal(options) else _build_pair_evidence
    headings = table.source.headings if table.source else []
    return Certificate(
        table=table.name,
        table_sha256=digest,
        decision=table.decision.name if table.decision else None,
        ignore=tuple(heading.name for heading in headings if heading.role == "ignored"),
        reading={},
        criterion=problem.criterion,
        options=options,
        attributes=problem.get_names(reduct),
        size=reduct.bit_count(),
        cost=problem.compute_cost(reduct),
        _inputs=get_source_files(table),
        **(_build_multicover_evidence if problem.spec.min_distance else build_evidence)(problem, query.solver),
    )


@documented()
def certify_minimum(
    table: Table,
    *,
    engine: str = "auto",
    time_limit: float | None = None,
    jobs: int | None = None,
    progress: ProgressCallback | None = None,
    checkpoint: PathLike | None = None,
    scheduler: object = None,
    **options: Unpack[Options],
) -> CertifiedMinimum:
    """Find a minimum reduct of `table` as `minimum_reduct` does, and build a certificate for `verify_certificate`.

    If `time_limit` expires first, the result has the best set found, and its `certificate` is None.

    >>> sr.certify_minimum(sr.read_table("examples/weather.csv")).certificate.size
    3
    """
    table, spec = require_table(table), Spec.parse(options)
    if not spec.is_monotone:
        raise InputError(f"a certificate needs a monotone definition, and the measure {spec.measure} is not one here.")
    with SolveContext(time_limit, jobs, progress, engine, scheduler) as context:
        definition = define_problem(table, spec)
        query, certificate = MinimumReductQuery(definition, context, checkpoint), None

        def solve_and_certify(problem: TableProblem) -> None:
            nonlocal certificate
            get_digest: Callable[[], str] = partial(hash_table, problem.data)
            if context.should_use_threads(2, problem.data.codes.size):  # Hashing may take longer than the search.
                get_digest = context.thread_pool.submit(get_digest).result
            query.solve(problem)
            certificate = _build_certificate(problem, query, get_digest())

        def build_result(problem: ProblemDefinition) -> CertifiedMinimum:
            return CertifiedMinimum(certificate=certificate, **vars(query.build_result(problem)))

        return solve_best_effort(definition, context, solve_and_certify, build_result)
