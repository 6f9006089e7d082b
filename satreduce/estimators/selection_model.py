"""The problem that `ReductSelector` solves by default: an approximate reduct of attributes that predict new rows.

A plain minimum reduct prefers attributes that split the rows finely, whatever they say about the decision. Here only
attributes that are significantly related to the decision are candidates, and a weaker relation costs more.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from satreduce.kernels.compiler import Float64Array
from satreduce.problem.definition import define_problem
from satreduce.problem.discretization import resolve_cuts
from satreduce.problem.spec import Spec
from satreduce.queries.relevance import compute_relevance, compute_uncertainty, find_interacting_sets
from satreduce.runtime.context import SolveContext
from satreduce.runtime.cost_model import MILLISECOND
from satreduce.table.auto_cuts import choose_coarse_cuts
from satreduce.table.column import Column
from satreduce.table.column_kinds import find_identifiers, select_columns
from satreduce.table.cuts import Cuts
from satreduce.table.model import Table, require_table
from satreduce.table.numeric_validation import check_numeric_columns

_DEFINING_OPTIONS = "criterion", "missing", "radius", "fuzzy", "dominance", "loss"
_EPSILON = Fraction(1, 20)
_MAX_CANDIDATES, _CANDIDATES_PER_FEATURE = 192, 4
_MIN_TESTED_ROWS = 30  # On fewer rows, a test would reject relevant attributes too.
_MIN_COST, _MAX_COST = 4, 4_000
# The most relevant attributes are required, up to this count and this fraction of all. On a small table the entropy
# vanishes before their evidence is used.
_MAX_LEADERS, _MAX_LEADER_FRACTION = 6, 1 / 3
_MIN_LEADER_RELEVANCE, _MAX_LEADER_REDUNDANCY = 0.2, 0.8  # Relative to the best; and as a symmetric uncertainty.
_INTERACTION_WORK, _MINIMUM_WORK, _TRADEOFF_WORK = 20 * MILLISECOND, 200 * MILLISECOND, 1_000 * MILLISECOND
_NO_EVIDENCE_NOTE = "No column is significantly related to the decision, so the selection may not predict new rows."


@dataclass(frozen=True)
class SelectionModel:
    """The problem `spec` on `table`, with `notes` on how it was chosen."""

    table: Table
    spec: Spec
    ranking: Sequence[str]  # The order in which attributes fill up a set that is too small.
    notes: tuple[str, ...] = ()
    work_limit: float = math.inf

    @property
    def is_predictive(self) -> bool:
        return self.work_limit < math.inf


def _restrict_spec(spec: Spec, table: Table) -> Spec:
    """Return `spec` without the names, in its lists and mappings, that `table` lacks."""
    names, changes = set(table.column_names), dict[str, Any]()
    for option, value in spec.non_defaults.items():
        if isinstance(value, tuple):
            changes[option] = tuple(name for name in value if name in names)
        elif isinstance(value, dict):
            changes[option] = {name: item for name, item in value.items() if name in names}
        elif isinstance(value, Cuts):
            changes[option] = Cuts({name: points for name, points in value.items() if name in names})
    return replace(spec, **changes)


def choose_model(table: Table, spec: Spec, size: int | None) -> SelectionModel:
    """Return the model for a minimum or, with `size`, for a trade-off. It never has an identifier, unless required."""
    definition = define_problem(table.reinterpret(spec.nominal, as_numbers=True), spec)
    table, spec, is_defined = require_table(definition.data), definition.spec, spec.find_option(*_DEFINING_OPTIONS)
    allowed = select_columns(table, lambda column: column.name not in spec.forbid)
    if not isinstance(spec.discretize, Cuts):
        check_numeric_columns(allowed, {*spec.nominal, *(spec.order or ())})
    identifiers, notes = find_identifiers(allowed, spec.require)
    if is_defined:
        table = select_columns(table, lambda column: column.name not in identifiers)
        if not spec.compares_numbers:
            spec = replace(spec, discretize=choose_coarse_cuts(table, SolveContext()) or None)
        return SelectionModel(table, _restrict_spec(spec, table), table.attributes, notes)
    table = select_columns(allowed, lambda column: column.name not in identifiers)
    if spec.discretize is None:
        cuts = choose_coarse_cuts(table, SolveContext(), cuts_codes=True)
    else:
        cuts = resolve_cuts(allowed, replace(spec, nominal=()), SolveContext(), identifiers)
    spec = _restrict_spec(replace(spec, discretize=cuts, measure="entropy"), table)
    return _build_predictive_model(table, spec, size, notes + table.notes_for_numbers)


def _build_predictive_model(table: Table, spec: Spec, size: int | None, notes: tuple[str, ...]) -> SelectionModel:
    assert isinstance(spec.discretize, Cuts)
    binned = spec.discretize.apply_in_context(table, SolveContext())
    relevance, is_significant = compute_relevance(binned, find_interacting_sets(binned, _INTERACTION_WORK))
    if table.n_rows < _MIN_TESTED_ROWS:
        is_significant[:] = False
    elif not is_significant.any():
        notes += (_NO_EVIDENCE_NOTE,)
    order, significant_count = np.lexsort((-relevance, ~is_significant)), int(is_significant.sum())
    ranking, count = [table.attributes[index] for index in order], min(significant_count or len(order), _MAX_CANDIDATES)
    relevance = relevance.clip(1e-9) / relevance.max(initial=1e-9)
    if size is not None:
        count = min(max(count, size), _CANDIDATES_PER_FEATURE * size)
    elif spec.costs is None:
        costs = map(Fraction, (_MIN_COST / relevance**2).clip(max=_MAX_COST).round().tolist())
        leaders = _choose_leaders(binned, order[:significant_count].tolist(), relevance)
        spec = replace(spec, costs=dict(zip(table.attributes, costs, strict=True)))
        spec = replace(spec, require=tuple(dict.fromkeys([*spec.require, *leaders])))
    names = {*ranking[:count], *spec.require}
    candidates = select_columns(table, lambda column: column.name in names)
    spec = _restrict_spec(replace(spec, epsilon=_EPSILON if size is None else None), candidates)
    return SelectionModel(candidates, spec, ranking, notes, _MINIMUM_WORK if size is None else _TRADEOFF_WORK)


def _choose_leaders(table: Table, order: list[int], relevance: Float64Array) -> list[str]:
    """Return the first attributes of `order` that are relevant enough, except near-copies of an earlier one."""
    leaders: list[Column] = []
    for index in order[: min(_MAX_LEADERS, int(_MAX_LEADER_FRACTION * len(table.columns)))]:
        redundancy = max((compute_uncertainty(table.columns[index], leader) for leader in leaders), default=0)
        if relevance[index] >= _MIN_LEADER_RELEVANCE and redundancy <= _MAX_LEADER_REDUNDANCY:
            leaders.append(table.columns[index])
    return [column.name for column in leaders]
