"""Learn weighted rules for `decision_rules(min_confidence="auto")`: prepare the table, and build the result."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import partial

import numpy as np

from satreduce import limits
from satreduce.errors import InputError, Interrupted, LimitError, TimeLimitError
from satreduce.problem.definition import define_problem
from satreduce.problem.discretization import resolve_cuts
from satreduce.problem.spec import Spec
from satreduce.queries.exports import get_source_files
from satreduce.rules.condition_space import ConditionCodec
from satreduce.rules.results import Rule, RuleContext, RulesResult
from satreduce.rules.training import TrainingSchema
from satreduce.rules.weighted_model import WeightedRuleModel
from satreduce.rules.weighted_search import WeightedRuleSearch
from satreduce.runtime.context import SolveContext
from satreduce.table.auto_cuts import choose_fine_cuts
from satreduce.table.column_kinds import find_identifiers, select_columns
from satreduce.table.cuts import Cuts
from satreduce.table.model import Table, require_decision, require_table
from satreduce.table.numeric_validation import check_numeric_columns
from satreduce.text.parsing import format_flag

_DECIMALS = 4  # Of a stored weight. Further digits differ between processors.


def _iter_rules(table: Table, codec: ConditionCodec, model: WeightedRuleModel) -> Iterator[Rule]:
    decision = require_decision(table, "a rule")
    totals = np.bincount(decision.codes).tolist()
    context = RuleContext(decision.name, table.n_rows, len(totals), is_approximate=True)
    for code, weighted_rules in enumerate(model.rules):
        rules = []
        for rule in weighted_rules:
            if weight := round(rule.weight, _DECIMALS):
                supporting_rows = rule.rows[decision.codes[rule.rows] == code]
                counts, row = {decision.values[code]: len(supporting_rows)}, int(table.row_numbers[supporting_rows[0]])
                conditions = codec.decode_conditions(rule.conditions)
                rules.append(Rule(conditions, counts, len(rule.rows), totals[code], row, None, weight, context))
        yield from sorted(rules, key=lambda rule: -rule.support)


def _filter_used_cuts(cuts: Cuts, rules: Iterable[Rule]) -> Cuts:
    """Return those of `cuts` that bound an interval of `rules`."""
    bounds: defaultdict[str, set[Decimal]] = defaultdict(set)
    for condition in (condition for rule in rules for condition in rule.conditions):
        if condition.operator == "in" and condition.attribute in cuts:
            bounds[condition.attribute].update(map(Decimal, condition.value[1:-1].split(", ")))
    return Cuts({name: [cut for cut in cuts[name] if cut in bounds[name]] for name in cuts if name in bounds})


def learn_weighted_rules(
    table: Table, spec: Spec, max_size: int | None, min_support: int, context: SolveContext
) -> RulesResult:
    """Return the rules for `table`. At the time limit they are those so far, and at Ctrl-C `Interrupted` has them."""
    if option := spec.find_option("radius", "costs", "require"):
        raise InputError(f"--min-confidence auto does not support {format_flag(option)}: give a number such as 0.9.")
    definition = define_problem(table.reinterpret(spec.nominal, as_numbers=True), spec)
    table, spec, is_finished, is_interrupted = require_table(definition.data), definition.spec, False, False
    decision = require_decision(table, "a rule")
    if table.n_rows * len(decision.values) > limits.MAX_SCORES:
        raise LimitError(
            f"weighted rules take at most {limits.MAX_SCORES:,} rows times decisions: give --min-confidence a number."
        )
    allowed = select_columns(table, lambda column: column.name not in spec.forbid)
    if not isinstance(spec.discretize, Cuts):
        check_numeric_columns(allowed, spec.nominal)
    identifiers, notes = find_identifiers(allowed, ())
    allowed = select_columns(allowed, lambda column: column.name not in identifiers)
    allowed_names = set(allowed.attributes)
    with context.deadline.extend_for_first_answer():
        if spec.discretize is None:
            cuts = choose_fine_cuts(allowed, context)
        else:
            cuts = resolve_cuts(table, spec, context, identifiers)
        binned = select_columns(cuts.apply_in_context(table, context), lambda column: column.name in allowed_names)
        codec = ConditionCodec(binned, spec.wildcard)
    search = WeightedRuleSearch(codec, decision.codes, max_size, min_support, context)
    try:
        search.run()
        is_finished = True
    except TimeLimitError:
        pass
    except KeyboardInterrupt:
        is_interrupted = True
    model, is_matched = search.model, np.zeros(table.n_rows, np.bool_)
    for rule in (rule for rules in model.rules for rule in rules if round(rule.weight, _DECIMALS)):
        is_matched[rule.rows] = True
    rules = tuple(_iter_rules(table, codec, model))
    if spec.discretize is None:
        cuts = _filter_used_cuts(cuts, rules)
    fields = definition.get_result_fields()
    fields |= {"criterion": "penalised likelihood", "cuts": cuts or None, "notes": notes + allowed.notes_for_numbers}
    result = RulesResult(
        count=len(rules),
        kind="weighted rules",
        complete=is_finished,
        rows_without_rule=int(np.count_nonzero(~is_matched)) if is_finished else None,
        status=None,
        lower_bound=None,
        min_confidence="auto",
        intercepts={
            value: round(score, _DECIMALS) for value, score in zip(decision.values, model.intercepts, strict=True)
        },
        noise_rate=round(model.noise_rate, _DECIMALS),
        training=TrainingSchema.from_table(table, spec),
        seconds=context.elapsed_seconds,
        _timed_out=not is_finished,
        _make_rules=partial(iter, rules),
        _inputs=get_source_files(table),
        **fields,
    )
    if is_interrupted:
        raise Interrupted(result)
    return result
