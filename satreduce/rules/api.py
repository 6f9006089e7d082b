"""The public function `decision_rules`, which runs the rule searches and builds their result."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import groupby
from typing import Literal, Unpack

import numpy as np

from satreduce import limits
from satreduce.errors import InputError, LimitError
from satreduce.problem.definition import ProblemDefinition, define_problem
from satreduce.problem.problems import TableProblem
from satreduce.problem.relations.registry import get_relation_class
from satreduce.problem.spec import Options, Spec
from satreduce.queries.docstrings import documented
from satreduce.queries.exports import get_source_files
from satreduce.queries.minimum import solve_best_effort
from satreduce.rules.conditions import ConditionCache
from satreduce.rules.cover import RuleCoverSolver
from satreduce.rules.generation import RuleGenerator
from satreduce.rules.local_reducts import RuleBatch
from satreduce.rules.results import Rule, RuleContext, RulesResult
from satreduce.rules.training import TrainingSchema
from satreduce.runtime.context import ProgressCallback, SolveContext
from satreduce.solver.cnf.masks import count_bits, list_set_bits, to_bool_matrix, to_ints
from satreduce.table.model import Table, require_decision, require_table
from satreduce.text.parsing import Number, format_flag, parse_bool, parse_fraction, parse_integer
from satreduce.text.printing import format_number

_CRITERION = "generalized-decision"
_MASK_BITS_PER_CHUNK = 2**18


def _parse_spec(table: Table, options: Options) -> Spec:
    """Parse `options`, and reject those that do not define local reducts."""
    spec = Spec.parse(options)
    if require_table(table).decision is None:
        raise InputError("rules need a table with a decision column.")
    if reason := get_relation_class(spec).get_unsupported_reason("a rule", "rules"):
        raise InputError(f"{reason}.")
    if option := spec.find_option("loss"):
        raise InputError(
            f"{format_flag(option)} has no meaning for rules: it is about a reduct of the whole table, "
            "and a rule is about one row."
        )
    if spec.criterion not in (None, _CRITERION):
        raise InputError(
            f"a rule concludes its row's generalized decision, so the criterion is {_CRITERION}, not {spec.criterion}."
        )
    return replace(spec, criterion=_CRITERION)


def _iter_rules(
    table: Table,
    conditions: ConditionCache,
    attribute_costs: list[Fraction] | None,
    is_approximate: bool,
    batches: list[RuleBatch],
) -> Iterator[Rule]:
    """Convert `batches` to rules, ordered by conclusion, descending support, length and seed row."""
    decision, attribute_count = require_decision(table, "a rule"), len(table.columns)
    decision_totals, chunk_size = np.bincount(decision.codes), _MASK_BITS_PER_CHUNK // max(attribute_count, 64) + 1
    context = RuleContext(decision.name, table.n_rows, len(decision_totals), is_approximate)
    sorted_batches = sorted(batches, key=lambda batch: batch.conclusion[::-1])
    for conclusion, group in groupby(sorted_batches, lambda batch: batch.conclusion):
        arrays = zip(*((batch.rows, batch.masks, batch.matched_counts, batch.counts) for batch in group), strict=True)
        rules = RuleBatch(conclusion, *map(np.concatenate, arrays))
        order = np.lexsort((*rules.masks.T, rules.rows, count_bits(rules.masks), -rules.supports))
        values, concluded = [decision.values[code] for code in conclusion], int(decision_totals[list(conclusion)].sum())
        for start in range(0, len(order), chunk_size):
            chunk = rules[order[start : start + chunk_size]]
            rule_indices, attributes = np.nonzero(to_bool_matrix(chunk.masks, attribute_count))
            keys = zip(attributes.tolist(), table.codes[attributes, chunk.rows[rule_indices]].tolist(), strict=True)
            flat_conditions, stop = list(map(conditions.__getitem__, keys)), 0
            costs: list[Fraction | None] = [None] * len(chunk)
            if attribute_costs is not None:
                get_cost = attribute_costs.__getitem__
                costs = [Fraction(sum(map(get_cost, list_set_bits(mask)))) for mask in to_ints(chunk.masks)]
            columns = count_bits(chunk.masks), chunk.counts, chunk.matched_counts, table.row_numbers[chunk.rows]
            for cost, length, counts, matched, row in zip(costs, *(column.tolist() for column in columns), strict=True):
                stop += length
                premise = tuple(filter(None, flat_conditions[stop - length : stop]))
                decision_counts = dict(zip(values, counts, strict=True))
                yield Rule(premise, decision_counts, matched, concluded, row, cost, None, context)


def _parse_confidence(value: object) -> Fraction | Literal["auto"] | None:
    if value is None:
        return None
    if str(value).strip().lower() == "auto":
        return "auto"
    if not 0 < (confidence := parse_fraction(value, "min_confidence")) <= 1:
        raise InputError(f"min_confidence must be above 0 and at most 1, such as 0.9, or auto; not {value}.")
    return confidence


def _create_generator(problem: TableProblem, min_confidence: Fraction | None, min_support: int) -> RuleGenerator:
    """Return a generator, which may omit the rules with less than `min_support`."""
    # Where every row has a certain rule with one decision, the two definitions agree, and that search is faster.
    if min_confidence is None or (min_confidence == problem.full_degree == 1 and not problem.spec.forbid):
        return RuleGenerator(problem)
    from satreduce.rules.approximate import ApproximateRuleGenerator  # Loads a kernel.

    return ApproximateRuleGenerator(problem, min_confidence, min_support)


def _describe_kind(has_costs: bool, enumerate_all: bool, minimum: bool, max_size: int | None, cover: bool) -> str:
    """Return the text of `RulesResult.kind`."""
    best = "cheapest" if has_costs else "shortest"
    size_limit = "" if max_size is None else f" of size at most {max_size}"
    reducts = f"{best + ' ' if minimum else ''}local reducts{size_limit}"
    if cover:
        return f"a cover by {reducts}"
    return f"all {reducts} of each row" if enumerate_all else f"one {best} local reduct of each row"


@documented("loss", "dominance", "direction", "order")
def decision_rules(
    table: Table,
    *,
    all: bool = False,
    minimum: bool = False,
    max_size: int | None = None,
    cover: bool = False,
    min_support: int | None = None,
    min_confidence: Number | None = None,
    engine: str = "auto",
    time_limit: float | None = None,
    jobs: int | None = None,
    progress: ProgressCallback | None = None,
    **options: Unpack[Options],
) -> RulesResult:
    """Induce decision rules from the local reducts of the rows of `table`.

    By default each row gets one shortest rule, or with `costs` one cheapest rule. `all` gives all rules of each row,
    `minimum` all shortest ones, and `max_size` all with at most that many conditions. Equal rules are merged.
    `min_support` omits the rules with a lower support, and a rule that concludes every decision is always omitted.

    Rules are certain by default. With a `min_confidence` such as 0.9, a rule concludes its row's own decision, which at
    least that fraction of the matched rows must have. ``min_confidence="auto"`` is for predicting from noisy data: it
    learns a few weighted rules by a heuristic, and cuts measurements itself. docs/rules.md describes both.

    `cover` selects the fewest rules that cover the rows, from all local reducts or from those that `minimum` and
    `max_size` allow. It searches until `time_limit`, or without one for about a second, and sets the result's
    `status` and `lower_bound`.

    If `time_limit` expires first, the rules found so far are returned, with `complete` false.

    >>> sr.decision_rules(sr.read_table("examples/weather.csv")).count
    10
    """
    spec, max_size = _parse_spec(table, options), parse_integer(max_size, "max_size", 0)
    minimum, cover = parse_bool(minimum, "minimum"), parse_bool(cover, "cover")
    support_limit = parse_integer(min_support, "min_support", 0) or 0
    enumerate_all, confidence = parse_bool(all, "all") or minimum, _parse_confidence(min_confidence)
    with SolveContext(time_limit, jobs, progress, engine) as context:
        if confidence == "auto":
            if enumerate_all:
                raise InputError("--min-confidence auto chooses its own rules: give a number with --all or --minimum.")
            from satreduce.rules.weighted import learn_weighted_rules  # Loads kernels.

            return learn_weighted_rules(table, spec, max_size, support_limit, context)
        definition, enumerate_all = define_problem(table, spec), enumerate_all or max_size is not None
        if confidence:  # A row may have no approximate rule, so skip the check that `forbid` leaves each row one.
            definition = replace(definition, forbidden=0, criterion=f"confidence at least {format_number(confidence)}")
        max_rules = limits.get_max_rules(len(definition.names))
        kind = _describe_kind(definition.costs is not None, enumerate_all, minimum, max_size, cover)
        collected: list[RuleBatch] = []
        generator, cover_solver, is_finished = None, None, False

        def find_rules(problem: TableProblem) -> None:
            nonlocal generator, cover_solver, is_finished
            # The support filters a row's shortest rules after the search, so it must not prune that search.
            prunes_by_support = (enumerate_all or cover) and not minimum
            generator, rule_count = _create_generator(problem, confidence, support_limit * prunes_by_support), 0
            batches = generator.iter_rules(enumerate_all or cover, minimum, max_size)
            if cover:
                cover_solver = RuleCoverSolver(generator, support_limit)
                cover_solver.solve(batches, enumerate_all)
            else:
                for batch in batches:
                    collected.append(batch[batch.supports >= support_limit] if support_limit else batch)
                    if (rule_count := rule_count + len(collected[-1])) > max_rules:
                        raise LimitError(
                            f"there are more than the limit of {max_rules:,} rules: give --max-size or --minimum, "
                            "or leave out --all."
                        )
                    context.deadline.reserve_output_time("rule", rule_count)
            is_finished = True

        def build_result(problem: ProblemDefinition) -> RulesResult:
            batches = cover_solver.batches if cover_solver else collected
            is_complete = cover_solver.is_complete if cover_solver else is_finished
            lower_bound = cover_solver.lower_bound if cover_solver else None
            rule_count, unmatched_count = sum(map(len, batches)), None
            make_rules: Callable[[], Iterator[Rule]] = partial(iter, ())
            if isinstance(problem, TableProblem) and generator:
                arguments = problem.relation.table, ConditionCache(problem), problem.costs, bool(confidence), batches
                make_rules = partial(_iter_rules, *arguments)
                with context.deadline.limit_final_phase():
                    if is_complete:
                        is_unfiltered = max_size is None and support_limit < 2
                        unmatched_count = generator.count_rows_without_rule(batches, is_unfiltered)
            return RulesResult(
                count=rule_count,
                kind=f"{kind}, with a support of {support_limit} or more" if support_limit > 1 else kind,
                complete=is_complete,
                rows_without_rule=unmatched_count,
                status=("optimal" if is_complete and lower_bound == rule_count else "feasible") if cover else None,
                lower_bound=lower_bound,
                min_confidence=confidence,
                intercepts=None,
                noise_rate=None,
                training=TrainingSchema.from_table(require_table(problem.data), problem.spec),
                seconds=context.elapsed_seconds,
                _timed_out=not is_finished,
                _make_rules=make_rules,
                _inputs=get_source_files(table),
                **problem.get_result_fields(),
            )

        return solve_best_effort(definition, context, find_rules, build_result)
