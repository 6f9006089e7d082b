"""Format a formula as lines of text, LaTeX, DIMACS or WCNF.

Each clause or term is a sequence of operands that are already escaped: names, or for DIMACS and WCNF variable numbers.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import batched

from satreduce.errors import LimitError
from satreduce.text.latex import escape_latex
from satreduce.text.names import force_quote_name, quote_name

Terms = Iterable[Sequence[str]]

_NAMES_PER_LATEX_LINE = 8


def format_latex_name(name: str) -> str:
    return f"\\textit{{{escape_latex(name if name.isprintable() else quote_name(name))}}}"


def _join_operands(names: Sequence[str], operator: str) -> str:
    return f"({operator.join(names)})" if names[1:] else names[0]


def format_text_cnf(clauses: Terms, row_pairs: Iterable[tuple[int, int] | None]) -> Iterator[str]:
    """Yield one line for each clause, with its pair of rows as a comment."""
    prefix = " "
    for clause, rows in zip(clauses, row_pairs, strict=True):
        line = f"{prefix} {_join_operands(clause, ' | ')}"
        yield f"{line:<60}  # rows {rows[0]} and {rows[1]}" if rows else line
        prefix = "&"
    if prefix == " ":
        yield "  True"


def format_text_dnf(terms: Terms) -> Iterator[str]:
    for index, term in enumerate(terms):
        yield f"{'|' if index else ' '} {_join_operands(term or ['True'], ' & ')}"


def _format_latex_normal_form(terms: Terms, inner_operator: str, outer_operator: str) -> Iterator[str]:
    """Yield a CNF or DNF as inline mathematics, which TeX breaks into lines automatically."""
    yield r"\begin{flushleft}"
    prefix = "$f ="
    for term in terms:
        lines = map(f" {inner_operator} ".join, batched(term, _NAMES_PER_LATEX_LINE, strict=False))
        text = f"\n  {inner_operator} ".join(lines) or r"\top"
        yield f"{prefix} ({text})" if term[1:] else f"{prefix} {text}"
        prefix = outer_operator
    yield "$" if prefix == outer_operator else r"$f = \top$"
    yield r"\end{flushleft}"


def format_latex_comments(comments: Iterable[str]) -> list[str]:
    return [f"% {comment.encode('ascii', 'backslashreplace').decode()}" for comment in comments]


def format_latex(comments: Iterable[str], clauses: Terms, reducts: list[list[str]]) -> Iterator[str]:
    """Yield `comments`, the CNF of `clauses` and, unless `reducts` is empty, their DNF."""
    yield from format_latex_comments(comments)
    yield from _format_latex_normal_form(clauses, r"\vee", r"\wedge")
    if reducts:
        yield from _format_latex_normal_form(reducts, r"\wedge", r"\vee")


def _format_dimacs_comments(comments: Iterable[str], names: Sequence[str]) -> Iterator[str]:
    yield from (f"c {comment}" for comment in comments)
    yield from (f"c attribute {number} {force_quote_name(name)}" for number, name in enumerate(names, 1))


def format_dimacs(comments: Iterable[str], names: Sequence[str], clauses: Terms, clause_count: int) -> Iterator[str]:
    yield from _format_dimacs_comments(comments, names)
    yield f"p cnf {len(names)} {clause_count}"
    yield from (" ".join(clause) + " 0" for clause in clauses)


def format_wcnf(
    comments: Iterable[str],
    names: Sequence[str],
    clauses: Terms,
    weights: Sequence[int],
    costs: Mapping[str, Fraction] | None,
) -> Iterator[str]:
    """Yield the MaxSAT Evaluation's format of 2022, which has no `p` line and marks hard clauses with `h`.

    Each of `clauses` is hard, and each attribute has a negative soft unit clause. No weight is 0, even at cost 0.
    """
    if sum(weights) >= 2**63 - 1:
        raise LimitError("the costs need weights beyond the 63 bits that WCNF allows: give them fewer digits.")
    explanation = "An optimal model is a minimum reduct"
    if costs is None:
        explanation += ", and its weight is the size."
    else:
        scale = next(((weight - 1) // cost for weight, cost in zip(weights, costs.values(), strict=True) if cost), 0)
        explanation += f". An attribute weighs 1 + {scale} * its cost: cheapest first, then smallest."
    yield from _format_dimacs_comments([*comments, explanation], names)
    yield from (f"h {' '.join(clause)} 0" for clause in clauses)
    yield from (f"{weight} -{number} 0" for number, weight in enumerate(weights, 1))
