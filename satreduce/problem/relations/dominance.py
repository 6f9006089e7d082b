"""Greco, Matarazzo and Slowinski's dominance relation, for ordered attributes and decisions.

An attribute separates two rows when the row with the better decision is strictly better on that attribute. An
attribute with the direction "none" separates two rows when their values differ.
"""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from satreduce.errors import InputError
from satreduce.kernels.compiler import BoolArray, Int32Array
from satreduce.problem.criteria import Criterion
from satreduce.problem.relations.base import Relation
from satreduce.problem.relations.scales import build_intervals, make_nominal_scale, rank_keys
from satreduce.problem.relations.tolerance import ToleranceRelation
from satreduce.problem.spec import Spec
from satreduce.runtime.context import SolveContext
from satreduce.table.column import Column
from satreduce.table.model import Table, require_decision
from satreduce.table.values import is_number
from satreduce.text.names import quote_name


class DominanceRelation(ToleranceRelation):
    """Its `targets` are the ranks of the decisions, from worst to best."""

    option = "--dominance"
    missing_capabilities = ToleranceRelation.missing_capabilities | {
        "rules": '{option} has no meaning for rules: it needs "at least" and "at most" rules, '
        "which local reducts are not",
        "neighbourhoods": "{caller} needs classes or neighbourhoods of rows, and with {option} there are none",
    }

    @classmethod
    def choose_criterion(cls, table: Table, spec: Spec) -> Criterion:
        if not (criterion := super().choose_criterion(table, spec)).uses_decision:
            raise InputError("--dominance needs a decision column and a criterion that uses it.")
        return replace(criterion, name="dominance")

    @classmethod
    def from_table(cls, table: Table, criterion: Criterion, spec: Spec, context: SolveContext) -> Relation:
        decision = require_decision(table, cls.option)
        if (decision_ranks := _rank_by_preference(decision, spec)) is None:
            raise InputError(f"dominance needs the decision {decision.name!r} to be a gain or a cost.")
        scales, unordered = [], 0
        for attribute, column in enumerate(context.iter_with_deadline(table.columns)):
            ranks = _rank_by_preference(column, spec)
            scales.append(make_nominal_scale(column) if ranks is None else (ranks, ranks.copy()))
            unordered |= (ranks is None) << attribute
        intervals = replace(build_intervals(table, scales, spec.wildcard, ordered=True), unordered=unordered)
        return cls(table, criterion, decision_ranks.take(decision.codes), context, intervals)

    def find_boundary(self, concept: BoolArray, selected: int) -> BoolArray:
        inside, outside = self.targets[concept], self.targets[~concept]
        if len(inside) and len(outside) and inside.min() <= outside.max():
            if inside.max() >= outside.min():
                raise InputError("with --dominance, a concept is all the decisions from one upwards, or downwards.")
            concept = ~concept  # A downward union has the same boundary as its complement, an upward union.
        return super().find_boundary(concept, selected)


def _rank_by_preference(column: Column, spec: Spec) -> Int32Array | None:
    """Return each code's rank from worst to best, or None if `column` is compared by equality."""
    direction = (spec.direction or {}).get(column.name, column.direction)
    if direction == "none":
        return None
    if not spec.wildcard and column.missing is not None and (column.codes == column.missing).any():
        raise InputError(
            f"column {column.name!r} has missing values, which are neither better nor worse than others: "
            "with dominance, give --missing wildcard."
        )
    ranks, distinct_keys = rank_keys(_get_sort_keys(column, (spec.order or {}).get(column.name)))
    return (len(distinct_keys) - 1 - ranks).clip(0) if direction == "cost" else ranks


def _get_sort_keys(column: Column, order: Sequence[str] | None) -> Sequence[Decimal | int | None]:
    """Return a sort key for each code: its index in `order` or in the column's declared order, or else its number."""
    present = [value for code, value in enumerate(column.values) if code != column.missing]
    if order is None and not column.ranked and (column.numeric or all(map(is_number, present))):
        return column.numbers
    if order := order or column.order:
        indices = {_normalize_value(value): index for index, value in enumerate(order)}
        if len(indices) < len(order):
            raise InputError(f"the order of {column.name!r} has a value twice.")
        if unlisted := [value for value in present if _normalize_value(value) not in indices]:
            raise InputError(f"the order of {column.name!r} lacks its value {unlisted[0]!r}.")
        values = map(_normalize_value, column.values)
        return [None if code == column.missing else indices[value] for code, value in enumerate(values)]
    if len(present) < 2:
        return [0] * len(column.values)
    name = quote_name(column.name)
    subject = f"the text column {column.name!r}"
    if column.ranked:
        subject = f"the column {column.name!r}, whose file marks it as ordered but does not store the order"
    raise InputError(
        f"dominance needs an order for {subject}. Give its values from worst to best, as in "
        f"--order '{name}={'<'.join(present[:3])}', or compare it by equality, as in --direction {name}=none."
    )


def _normalize_value(value: str) -> str | Decimal:
    return Decimal(value) if is_number(value) else value
