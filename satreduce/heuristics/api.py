"""`heuristic_reduct` and `check_heuristic`: run a heuristic, and compare its set with the minimum."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from satreduce.errors import InputError, require_choice
from satreduce.heuristics.registry import ALL_METHODS
from satreduce.heuristics.results import HeuristicResult, HeuristicVerdict
from satreduce.heuristics.selection import Selection
from satreduce.problem.definition import ProblemDefinition, define_problem
from satreduce.problem.problems import TableProblem, build_table_problem
from satreduce.problem.relations.registry import get_relation_class
from satreduce.problem.spec import Options, Spec
from satreduce.queries.check import check_against_minimum
from satreduce.queries.docstrings import documented
from satreduce.runtime.context import ProgressCallback, SolveContext
from satreduce.runtime.deadline import CHECK_TIME_LIMIT
from satreduce.runtime.extras import import_object
from satreduce.solver.cnf.masks import to_mask
from satreduce.table.model import Table, require_table
from satreduce.text.parsing import parse_bool, parse_integer


@documented()
def heuristic_reduct(
    table: Table,
    method: str,
    *,
    prune: bool = False,
    steps: bool = False,
    seed: int = 0,
    time_limit: float | None = None,
    progress: ProgressCallback | None = None,
    **options: Unpack[Options],
) -> HeuristicResult:
    """Return the sufficient set that the heuristic `method` selects, in selection order. No minimum is computed.

    docs/heuristics.md lists the methods. If `prune` is true, redundant attributes are deleted, which leaves a reduct.
    If `steps` is true, the result records each pick with the method's measures. `seed`, which is below 2**32, seeds
    the methods `genetic` and `swarm`. If `time_limit` expires, `TimeLimitError` is raised.

    >>> sr.heuristic_reduct(sr.read_table("examples/weather.csv"), "frequency").size
    4
    """
    definition, run_method = _prepare_method(table, method, prune, steps, seed, options)
    with SolveContext(time_limit, 1, progress) as context:
        problem = build_table_problem(definition, context)
        picks, method_fields = run_method(problem)
        seconds = context.elapsed_seconds
        with context.deadline.suspend():
            return HeuristicResult(
                attributes=tuple(problem.names[attribute] for attribute in picks),
                size=len(picks),
                cost=problem.compute_cost(to_mask(picks)),
                seconds=seconds,
                **method_fields,
                **problem.get_result_fields(),
            )


@documented()
def check_heuristic(
    table: Table,
    method: str,
    *,
    prune: bool = False,
    steps: bool = False,
    seed: int = 0,
    engine: str = "auto",
    time_limit: float | None = CHECK_TIME_LIMIT,
    jobs: int | None = None,
    progress: ProgressCallback | None = None,
    **options: Unpack[Options],
) -> HeuristicVerdict:
    """Run the heuristic `method` to completion, and check its set as `check_reduct` does.

    `time_limit` applies only to the search for the minimum. `method`, `prune`, `steps` and `seed` are as for
    `heuristic_reduct`.

    >>> sr.check_heuristic(sr.read_table("examples/weather.csv"), "entropy").gap
    1
    """
    definition, run_method = _prepare_method(table, method, prune, steps, seed, options)
    with SolveContext(time_limit, jobs, progress, engine) as context:
        with context.deadline.suspend():
            problem = build_table_problem(definition, context)
            picks, method_fields = run_method(problem)
        build_verdict = partial(HeuristicVerdict, method_seconds=context.elapsed_seconds, **method_fields)
        return check_against_minimum(problem, picks, build_verdict)


def get_unsupported_reason(method: str, spec: Spec) -> str | None:
    """Return why `method` is undefined under the options of `spec`, or None if it supports them."""
    require_choice("method", method, ALL_METHODS)
    reason = get_relation_class(spec).get_unsupported_reason(method, ALL_METHODS[method].capability)
    if not (reason or spec.is_monotone or ALL_METHODS[method].capability == "dependency"):
        return f"{method} separates pairs of rows, which need not raise the measure {spec.measure} here"
    if not (reason or ALL_METHODS[method].supports_costs or spec.costs is None):
        return f"{method} ranks attributes by their number of values, so it has no gain to divide by --costs"
    return reason


def _prepare_method(
    table: Table, method: str, prune: bool, steps: bool, seed: int, options: Options
) -> tuple[ProblemDefinition, Callable[[TableProblem], tuple[list[int], dict[str, Any]]]]:
    """Validate the arguments. Return the problem's definition, with the default criterion of `method`, and a function.

    That function runs `method`, and returns its picks and the result fields `method`, `pruned` and `steps`.
    """
    table, spec = require_table(table), Spec.parse(options)
    if reason := get_unsupported_reason(method, spec):
        raise InputError(f"{reason}.")
    heuristic, prune, steps = ALL_METHODS[method], parse_bool(prune, "prune"), parse_bool(steps, "steps")
    if (parse_integer(seed, "seed", 0) or 0) >= 2**32:
        raise InputError(f"seed must be below 2**32, not {seed}.")
    if heuristic.criterion and table.decision and not spec.find_option("criterion", "loss"):
        spec = replace(spec, criterion=heuristic.criterion)
    select_attributes = import_object(f"satreduce.heuristics.{heuristic.function_path}")

    def run_method(problem: TableProblem) -> tuple[list[int], dict[str, Any]]:
        selection = Selection(problem.without_min_distance() if spec.min_distance else problem, steps, seed)
        problem.context.get_status = lambda: f"{method} has chosen {len(selection.picks):,} attributes"
        select_attributes(selection)
        if spec.min_distance:
            selection.complete_for(problem)
        if not (problem.constraint.is_monotone or problem.constraint.condition_on(selection.selected).is_satisfied):
            raise InputError(f"{method} finds no sufficient set without the forbidden attributes.")
        if prune or heuristic.always_prunes:
            selection.prune()
        return selection.picks, {"method": method, "pruned": prune, "steps": tuple(selection.steps) if steps else None}

    return define_problem(table, spec), run_method
