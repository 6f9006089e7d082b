"""Neighbourhoods under the Chebyshev distance: an attribute separates numbers that differ by more than a radius."""

from bisect import bisect_right
from decimal import MAX_EMAX, MIN_EMIN, Context, localcontext
from fractions import Fraction

import numpy as np

from satreduce.problem.criteria import Criterion
from satreduce.problem.relations.base import Relation
from satreduce.problem.relations.scales import Scale, make_nominal_scale, rank_keys
from satreduce.problem.relations.tolerance import ToleranceRelation
from satreduce.problem.spec import Spec
from satreduce.runtime.context import SolveContext
from satreduce.table.column import Column
from satreduce.table.model import Table
from satreduce.text.printing import format_number

# Enough digits to subtract any two floats exactly.
_EXACT_ARITHMETIC = Context(prec=2000, Emax=MAX_EMAX, Emin=MIN_EMIN)


class ChebyshevRelation(ToleranceRelation):
    option = "--radius"

    @classmethod
    def describe_options(cls, spec: Spec) -> tuple[str, ...]:
        unit = "" if spec.absolute_radius else " of each range"
        return (f"Chebyshev radius {format_number(spec.radius or 0)}{unit}",)

    @classmethod
    def from_table(cls, table: Table, criterion: Criterion, spec: Spec, context: SolveContext) -> Relation:
        radius, columns = Fraction(spec.radius or 0), context.iter_with_deadline(table.columns)
        scales = [_make_distance_scale(column, radius, spec.absolute_radius) for column in columns]
        return cls._from_scales(table, criterion, spec, context, scales)


def _make_distance_scale(column: Column, radius: Fraction, is_absolute: bool) -> Scale:
    """Return the scale on which each number's interval extends to the highest number within `radius` of it."""
    ranks, numbers = rank_keys(column.numbers if column.numeric else ())
    if not numbers:
        return make_nominal_scale(column)
    with localcontext(_EXACT_ARITHMETIC):  # Scaling by the denominator of `radius` avoids an inexact division.
        scaled_numbers = [number * radius.denominator for number in numbers]
        scaled_radius = radius.numerator * (1 if is_absolute else numbers[-1] - numbers[0])
        high_ranks = [bisect_right(scaled_numbers, number + scaled_radius) - 1 for number in scaled_numbers]
    return ranks, np.array([*high_ranks, len(numbers)], np.int32)[ranks]
