"""The public function `formula` and its result: the discernibility function as a CNF after absorption."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import chain, islice
from typing import Any, Unpack

import numpy as np

from satreduce import limits
from satreduce.errors import LimitError
from satreduce.kernels.compiler import Int64Array, UInt64Matrix
from satreduce.problem.definition import Data, define_problem
from satreduce.problem.problems import Problem, build_problem
from satreduce.problem.spec import Options, Spec
from satreduce.queries.docstrings import documented
from satreduce.queries.exports import MAX_ITEMS_SHOWN, StreamedResult, get_source_files
from satreduce.runtime.context import ProgressCallback, SolveContext
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.cnf.masks import count_bits, iter_names_by_size, list_set_bits, scatter_columns
from satreduce.solver.constraints.clauses import ExplicitClauses
from satreduce.solver.engines.interface import EnumerationRequest
from satreduce.solver.full_cnf import build_full_cnf
from satreduce.solver.lazy_enumeration import enumerate_covers
from satreduce.text.names import quote_formula_name
from satreduce.views import notation

AttributeSets = tuple[tuple[str, ...], ...]


def _iter_name_tuples(sets: UInt64Matrix, names: Iterable[str]) -> Iterator[tuple[str, ...]]:
    """Yield the `names` of the members of each of `sets`, which must be sorted by size."""
    return chain.from_iterable(iter_names_by_size(sets, list(names)))


@dataclass(frozen=True, kw_only=True, repr=False)
class Formula(StreamedResult):
    """The discernibility function: a monotone CNF in which no clause contains another.

    Its prime implicants are the reducts. A required attribute is a unit clause.
    """

    _KIND, _ITEMS_KEY = "formula", "clauses"

    attributes: tuple[str, ...]  #: The names of all attributes except the forbidden ones.
    clause_count: int  #: The number of clauses after absorption.
    clauses_before_absorption: int | None  #: The number of row pairs that give a clause; None if pairs do not apply.
    costs: Mapping[str, Fraction] | None  #: The cost of each attribute, or None without costs.
    reducts: AttributeSets | None  #: All reducts, or None unless they were requested.
    seconds: float  #: The elapsed time.
    _cnf: Clauses
    _rows: Int64Array  # For each clause, the numbers of two rows that cause it, or two zeros.
    _weights: tuple[int, ...]

    @cached_property
    def clauses(self) -> AttributeSets:
        """The attributes of each clause, shortest clause first."""
        return tuple(_iter_name_tuples(self._cnf.masks, self.attributes))

    @cached_property
    def row_pairs(self) -> tuple[tuple[int, int] | None, ...]:
        """For each clause, the numbers of two rows that cause it, or None if no row pair causes it."""
        return tuple((first, second) if first else None for first, second in self._rows.tolist())

    @cached_property
    def symbols(self) -> Mapping[str, Any]:
        """The sympy symbol of each attribute."""
        import sympy

        return {name: sympy.Symbol(name) for name in self.attributes}

    @cached_property
    def expression(self) -> Any:
        """The function in conjunctive normal form, as a sympy `And` with one `Or` for each clause."""
        import sympy

        return sympy.And(*(sympy.Or(*map(self.symbols.get, clause)) for clause in self.clauses))

    @cached_property
    def prime_implicant_form(self) -> Any:
        """The function in disjunctive normal form, as a sympy `Or` with one `And` for each reduct."""
        import sympy

        with SolveContext() as context:
            reducts = self.reducts or _list_reducts(self._cnf, self.attributes, context)
        return sympy.Or(*(sympy.And(*map(self.symbols.get, reduct)) for reduct in reducts))

    def format_lines(self) -> list[str]:
        return list(self._iter_clause_lines(MAX_ITEMS_SHOWN))

    def _iter_json_items(self) -> Iterator[dict[str, Any]]:
        for clause, rows in zip(_iter_name_tuples(self._cnf.masks, self.attributes), self.row_pairs, strict=True):
            yield {"attributes": list(clause), "rows": rows and list(rows)}

    def _format_total(self) -> str:
        total, pair_count = f"Clauses: {self.clause_count:,} after absorption", self.clauses_before_absorption
        return total if pair_count is None else f"{total}, {pair_count:,} before"

    def _iter_clause_lines(self, max_count: int | None = None) -> Iterator[str]:
        """Yield the text format, with at most `max_count` clauses and `max_count` reducts."""
        names = {name: quote_formula_name(name) for name in self.attributes}
        yield self._format_total()
        clauses = _iter_name_tuples(self._cnf.masks, names.values())
        yield from islice(notation.format_text_cnf(clauses, self.row_pairs), max_count)
        yield from _format_omitted_count(self.clause_count, max_count)
        if self.reducts is not None:
            yield f"Prime implicants (the reducts): {len(self.reducts):,}"
            yield from notation.format_text_dnf([names[name] for name in reduct] for reduct in self.reducts[:max_count])
            yield from _format_omitted_count(len(self.reducts), max_count)

    def _iter_text_lines(self, format: str) -> Iterator[str]:
        comments = self.format_summary()
        if format == "text":
            yield from self._iter_clause_lines()
            yield from self._format_footer()
        elif format == "latex":
            names = {name: notation.format_latex_name(name) for name in self.attributes}
            reducts = [[names[name] for name in reduct] for reduct in self.reducts or ()]
            yield from notation.format_latex(comments, _iter_name_tuples(self._cnf.masks, names.values()), reducts)
        else:
            clauses = _iter_name_tuples(self._cnf.masks, map(str, range(1, len(self.attributes) + 1)))
            if format == "dimacs":
                yield from notation.format_dimacs(comments, self.attributes, clauses, self.clause_count)
            else:
                yield from notation.format_wcnf(comments, self.attributes, clauses, self._weights, self.costs)


def _format_omitted_count(count: int, max_count: int | None) -> list[str]:
    return [f"  ... and {count - max_count:,} more"] if max_count is not None and count > max_count else []


def _argsort_shortlex(sets: UInt64Matrix) -> Int64Array:
    """Return the indices that sort `sets` by size, and then lexicographically by attribute index."""
    # With each byte's bits reversed and inverted, comparing byte strings puts the set with the lower attribute first.
    reversed_bits = np.packbits(np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1), 1, "little")[:, 0]
    keys = (~reversed_bits)[np.ascontiguousarray(sets).view(np.uint8)]
    order = np.argsort(keys.view(f"S{keys.shape[1]}")[:, 0])
    return order[np.argsort(count_bits(sets)[order], kind="stable")]


def _list_reducts(cnf: Clauses, names: Sequence[str], context: SolveContext) -> AttributeSets:
    batches, count = [], 0
    context.get_status = lambda: f"{count:,} reducts so far"
    request = EnumerationRequest([1] * cnf.attribute_count)
    for batch in enumerate_covers(ExplicitClauses(cnf, context), request, context.engine):
        batches.append(batch.copy())
        if (count := count + len(batch)) > limits.MAX_PRIME_IMPLICANTS:
            raise LimitError(
                f"the prime-implicant form has more than the limit of {limits.MAX_PRIME_IMPLICANTS:,} terms. "
                "The command all streams any number of reducts."
            )
    reducts = np.concatenate(batches)
    return tuple(_iter_name_tuples(reducts[_argsort_shortlex(reducts)], names))


def build_formula(problem: Problem) -> Formula:
    """Return the formula of `problem`, without its reducts. The attributes that are not forbidden are renumbered."""
    allowed = list_set_bits(problem.all_attributes ^ problem.forbidden)
    cnf = build_full_cnf(problem.free_constraint)
    problem.check_monotonicity()
    if problem.required:
        free_indices = np.searchsorted(allowed, problem.free_indices)
        unit_clauses = [1 << index for index in np.searchsorted(allowed, list_set_bits(problem.required)).tolist()]
        cnf = Clauses(len(allowed), scatter_columns(cnf.masks, free_indices, len(allowed)), cnf.pairs)
        cnf = Clauses.concatenate([Clauses.from_ints(len(allowed), unit_clauses), cnf])
    cnf = cnf[_argsort_shortlex(cnf.masks)]
    rows, pair_count = problem.find_clause_origins(cnf)
    costs = problem.costs
    return Formula(
        attributes=tuple(problem.names[attribute] for attribute in allowed),
        clause_count=len(cnf),
        clauses_before_absorption=pair_count,
        costs=None if costs is None else {problem.names[attribute]: costs[attribute] for attribute in allowed},
        reducts=None,
        seconds=problem.context.elapsed_seconds,
        _cnf=cnf,
        _rows=rows,
        _weights=tuple(problem.weights[attribute] for attribute in allowed),
        _inputs=get_source_files(problem.data),
        **problem.get_result_fields(),
    )


@documented()
def formula(
    table: Data,
    *,
    reducts: bool = False,
    engine: str = "auto",
    time_limit: float | None = None,
    jobs: int | None = None,
    progress: ProgressCallback | None = None,
    **options: Unpack[Options],
) -> Formula:
    """Compute the discernibility function of `table` after absorption and, if `reducts`, its prime implicants.

    If `time_limit` expires, `TimeLimitError` is raised, because a partial formula would be a different function.

    >>> sr.formula(sr.read_table("examples/weather.csv")).clauses[0]
    ('sky',)
    """
    with SolveContext(time_limit, jobs, progress, engine) as context:
        result = build_formula(build_problem(define_problem(table, Spec.parse(options)), context))
        terms = _list_reducts(result._cnf, result.attributes, context) if reducts else None
        return replace(result, reducts=terms, seconds=context.elapsed_seconds)
