"""The check of a certificate's cutting planes, each of which is computed from its derivation in exact integers.

A derivation is only a hint: if it is invalid or too large, it is skipped, and so are those that depend on it.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from satreduce import limits
from satreduce.certificates.certificate import CuttingPlane
from satreduce.certificates.check.formula import Masks, SupersetIndex, iter_clauses, list_attributes
from satreduce.runtime.context import SolveContext

# Totals over all inequalities. The first bounds the memory; the second keeps the sums of `relaxation` within 64 bits.
_MAX_TERMS, _MAX_MAGNITUDE = 2**23, 2**32
_MAX_PREMISES = 2**17  # Of distinct clauses. The time to index them is quadratic.


class Inequality(NamedTuple):
    """The positive `coefficients` of the attributes in a cover sum to at least `rhs`."""

    coefficients: dict[int, int]
    rhs: int


def collect_attributes(planes: Iterable[CuttingPlane]) -> set[int]:
    """Return the attributes that occur in the derivations `planes`."""
    return {attribute for plane in planes for each in (plane.attributes, *plane.clauses) for attribute in each}


def derive_inequalities(
    planes: Sequence[CuttingPlane], masks: Masks, forced: Sequence[int], context: SolveContext
) -> list[Inequality]:
    """Return the valid ones of `planes`, as inequalities that hold for each cover of `masks` that contains `forced`."""
    attributes = {*forced, *list_attributes(np.bitwise_or.reduce(masks))}
    premises = list(dict.fromkeys(frozenset(clause) for plane in planes for clause in plane.clauses))
    premises = premises[: min(_MAX_PREMISES, limits.MAX_CLAUSE_CELLS // (len(attributes) + 1))]
    index, implied_bits = SupersetIndex([premise & attributes for premise in premises], context), 0
    neighbours, units = dict[int, set[int]](), set(forced)
    for clause in context.iter_with_deadline(chain(([attribute] for attribute in forced), iter_clauses(masks))):
        implied_bits |= index.find_supersets(clause)
        if len(clause) == 1:
            units.update(clause)
        for attribute in clause if len(clause) == 2 else ():
            neighbours.setdefault(attribute, set()).update(clause)
    implied = {premise for bit, premise in enumerate(premises) if implied_bits >> bit & 1}
    derived: dict[int, Inequality] = {}

    def derive_clique(plane: CuttingPlane) -> Inequality | None:
        members = {*plane.attributes} - units
        is_clique = len(members) < 2 or all(members <= neighbours.get(attribute, set()) for attribute in members)
        return Inequality(dict.fromkeys(plane.attributes, 1), len({*plane.attributes}) - 1) if is_clique else None

    def derive_zero_half(plane: CuttingPlane) -> Inequality | None:
        clauses, bounded = list(map(frozenset, plane.clauses)), {*plane.attributes}
        if not implied.issuperset(clauses) or not derived.keys() >= {*plane.planes}:
            return None
        sums, rhs = Counter(attribute for clause in clauses for attribute in clause), len(clauses) - len(bounded)
        sums.subtract(bounded)
        for premise in context.iter_with_deadline(plane.planes):
            sums.update(derived[premise].coefficients)
            rhs += derived[premise].rhs
        return Inequality({attribute: (n + 1) // 2 for attribute, n in sums.items() if n > 0}, (rhs + 1) // 2)

    term_count = magnitude = 0
    for number, plane in enumerate(context.iter_with_deadline(planes)):
        if inequality := (derive_clique if plane.rule == "clique" else derive_zero_half)(plane):
            term_count += len(inequality.coefficients)
            magnitude += max([abs(inequality.rhs), *inequality.coefficients.values()])
            if term_count > _MAX_TERMS or magnitude > _MAX_MAGNITUDE:
                break
            derived[number] = inequality
    return list(derived.values())


def project_inequalities(inequalities: Iterable[Inequality], attributes: Sequence[int]) -> list[Inequality]:
    """Renumber `attributes` by their index, select all others, and return the inequalities that still constrain."""
    indices, projected = {attribute: index for index, attribute in enumerate(attributes)}, []
    for coefficients, rhs in inequalities:
        kept = {indices[attribute]: coefficients[attribute] for attribute in coefficients if attribute in indices}
        if (remainder := rhs - sum(coefficients.values()) + sum(kept.values())) > 0:
            projected.append(Inequality(kept, remainder))
    return projected
