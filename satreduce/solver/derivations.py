"""The derivations of the cuts that `linear` finds, which certificates carry."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Literal


@dataclass(frozen=True, eq=False)
class Derivation:
    """Why a cut holds.

    For a clique cut, every two of `attributes` form a clause. A zero-half cut is half the sum of `clauses`, `cuts` and
    -x >= -1 for each x of `attributes`, rounded up.
    """

    rule: Literal["clique", "zero-half"]
    attributes: Sequence[int]
    clauses: Sequence[Sequence[int]] = ()
    cuts: Sequence[Derivation] = ()


def sort_with_premises(derivations: Iterable[Derivation]) -> list[Derivation]:
    """Return `derivations` and all those that they depend on, in topological order."""
    stack, premises = list(derivations), dict[Derivation, Sequence[Derivation]]()
    while stack:
        if (derivation := stack.pop()) not in premises:
            premises[derivation] = derivation.cuts
            stack += derivation.cuts
    return list(TopologicalSorter(premises).static_order())
