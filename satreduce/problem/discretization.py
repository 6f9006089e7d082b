"""Discretisation by any method. `table.discretize` has the methods that take one attribute at a time."""

import math
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from satreduce.problem.spec import Spec
from satreduce.runtime.context import SolveContext
from satreduce.runtime.files import PathLike
from satreduce.table.column_kinds import select_columns
from satreduce.table.cuts import Cuts
from satreduce.table.discretize import choose_cuts, is_discernibility
from satreduce.table.model import Table
from satreduce.table.numeric_validation import check_numeric_columns
from satreduce.text.names import parse_names
from satreduce.text.parsing import to_names

if TYPE_CHECKING:
    from satreduce.discernibility.cuts.candidates import CutCandidates


def discretize(table: Table, spec: PathLike | Cuts, *, nominal: str | Iterable[str] = ()) -> tuple[Table, Cuts]:
    """Cut the numeric attributes of `table` into intervals. Return the new table and the `Cuts`.

    `spec` is `"quantile:K"`, `"uniform:K"`, `"mdl"`, `"discernibility"`, a `Cuts` object, a result that has `cuts`, or
    the path of a JSON file with cuts. The attributes named in `nominal`, the decision and missing values are not
    changed. docs/discretisation.md defines the methods.

    >>> print(sr.discretize(sr.Table.from_arrays([[1], [2], [6]]), "uniform:2")[1])
    a1: 3.5
    """
    names = parse_names(to_names(nominal), table.attributes)
    table, options = table.reinterpret(names, as_numbers=True), Spec.parse({"discretize": spec, "nominal": names})
    if not isinstance(options.discretize, Cuts):
        check_numeric_columns(table, table.resolve_column_names(names))
    cuts = resolve_cuts(table, options, SolveContext())
    return cuts.apply_in_context(table, SolveContext()), cuts


def resolve_cuts(table: Table, spec: Spec, context: SolveContext, unused_names: Collection[str] = ()) -> Cuts:
    """Return the cuts that `spec.discretize` gives for `table`, which `Table.reinterpret` returned.

    "discernibility" relies neither on forbidden attributes nor on `unused_names`, and leaves them unchanged.
    """
    if not is_discernibility(spec.discretize):
        return choose_cuts(table, spec.discretize, spec.nominal, context)
    from satreduce.discernibility.cuts.candidates import CutCandidates  # The other methods need no kernel.

    table = select_columns(table, lambda column: column.name not in spec.forbid and column.name not in unused_names)
    candidates = CutCandidates(table, context)
    return candidates.to_cuts(select_greedy_cuts(table, candidates, spec, context))


def select_greedy_cuts(
    table: Table, candidates: CutCandidates, spec: Spec, context: SolveContext, max_cells: float = math.inf
) -> list[int]:
    """Return the greedy method's `candidates`, in its order. They keep the criterion of `spec`.

    As in other tools, the pairs are those of rows with different decisions, and repeated rows count again. `max_cells`
    is as for `iter_greedy_cuts`.
    """
    from satreduce.discernibility.cuts.constraint import CutConstraint
    from satreduce.discernibility.cuts.greedy import iter_greedy_cuts
    from satreduce.problem.criteria import CRITERION_BY_NAME
    from satreduce.problem.relations.registry import get_relation_class

    if not candidates.count:
        return []
    criterion = CRITERION_BY_NAME["pairwise" if table.decision and spec.criterion != "partition" else "partition"]
    spec = Spec(missing=spec.missing)
    relation = get_relation_class(spec).from_table(table, criterion, spec, context).pair_relation
    pairs = relation.build_label_constraint(relation.targets)
    return list(iter_greedy_cuts(CutConstraint.from_pairs(table, pairs, candidates), max_cells))
