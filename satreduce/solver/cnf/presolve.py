"""Presolve of a complete formula. These reductions are not valid on a clause pool that may still gain clauses.

The formula is a CNF of positive literals, whose variables are attributes (table columns). A cover is a hitting set.
Unit propagation, removal of dominated attributes and absorption (subsumption) are applied in turn, as hitting set
solvers do (Blasius, Friedrich, Stangl and Weyand, 2022). The remainder is split into connected components.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from satreduce.kernels.compiler import Int64Array
from satreduce.kernels.greedy import find_dominators
from satreduce.runtime import cost_model
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.absorption import absorb
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.cnf.masks import count_bits, count_words, list_set_bits, scatter_bits, to_int, to_ints, to_words

_ATTRIBUTES_PER_CALL = 512  # Of `find_dominators`. The deadline is checked only between calls.
_MIN_ATTRIBUTES_TO_SPLIT = 24  # A narrower formula is solved in less time than importing networkx takes.


@dataclass(frozen=True, eq=False)
class Subformula:
    """Clauses on a subset of a formula's attributes: their attribute i is the formula's `attributes[i]`."""

    attributes: Int64Array
    clauses: Clauses

    def restore_mask(self, selected: int) -> int:
        """Convert the mask `selected` from this subformula's numbering to the formula's."""
        return scatter_bits(selected, self.attributes)

    def project_onto(self, attributes: Sequence[int] | Int64Array) -> Subformula:
        """Return the restriction to `attributes`, which are in this subformula's numbering."""
        indices = np.asarray(attributes, np.int64)
        return Subformula(self.attributes[indices], self.clauses.project_onto(indices))


def sort_for_search(clauses: Clauses, weights: Sequence[int], attributes: Sequence[int]) -> list[int]:
    """Return `attributes` in search order: by ascending weight, as the kernels require, then by most occurrences.

    Only a prefix of `clauses` is counted. Callers keep them roughly shortest first, so it holds the short clauses.
    """
    occurrence_counts = count_bits(clauses[:4096].transpose()).tolist()
    return sorted(attributes, key=lambda attribute: (weights[attribute], -occurrence_counts[attribute]))


def to_search_order(clauses: Clauses, weights: Sequence[int]) -> Subformula:
    """Return `clauses` projected onto the attributes that occur in them, in search order."""
    order = np.array(sort_for_search(clauses, weights, list_set_bits(clauses.get_attributes())), np.int64)
    return Subformula(order, clauses.project_onto(order))


def find_equivalent_attributes(clauses: Clauses) -> list[list[int]]:
    """Return the groups of attributes that occur in exactly the same clauses."""
    groups: dict[bytes, list[int]] = {}
    for attribute, column in enumerate(clauses.transpose()):
        groups.setdefault(column.tobytes(), []).append(attribute)
    return list(groups.values())


def compute_dominators(clauses: Clauses, context: SolveContext) -> Int64Array:
    """Return, for each attribute, a lower-numbered one that is in all of its clauses, or -1."""
    dominators = np.empty(clauses.attribute_count, np.int64)
    occurrences, common = clauses.transpose(), np.empty(count_words(clauses.attribute_count), np.uint64)
    for start in range(0, clauses.attribute_count, _ATTRIBUTES_PER_CALL):
        stop = min(start + _ATTRIBUTES_PER_CALL, clauses.attribute_count)
        context.add_work(find_dominators(clauses.masks, occurrences, start, stop, common, dominators))
    return dominators


def simplify_for_minimum(clauses: Clauses, weights: Sequence[int], context: SolveContext) -> tuple[int, Subformula]:
    """Return the mask of forced attributes, and the remaining formula. This preserves one minimum cover, not all.

    A unit clause forces its attribute. An attribute is removed if another of no higher weight is in all of its clauses;
    in search order, that other one has a lower index.
    """
    forced, part = 0, to_search_order(clauses, weights)
    while part.clauses:
        context.add_work(cost_model.estimate_presolve_round(part.clauses.masks.size))
        previous_count = part.clauses.attribute_count
        # An attribute that is critical in the set of all attributes is the only one in some clause.
        units = part.clauses.find_critical_attributes((1 << previous_count) - 1)
        forced |= part.restore_mask(units)
        uncovered = part.clauses.filter_uncovered(units) if units else part.clauses
        used = np.array(list_set_bits(uncovered.get_attributes()), np.int64)
        undominated = used[compute_dominators(uncovered, context)[used] < 0]
        part = Subformula(part.attributes, uncovered).project_onto(undominated)
        if part.clauses.attribute_count < previous_count:
            part = Subformula(part.attributes, absorb(part.clauses, context, exact=False))
        if 50 * (previous_count - part.clauses.attribute_count) <= previous_count:  # Under 2% were removed.
            break
    return forced, part


def split_into_subproblems(part: Subformula, context: SolveContext) -> list[Subformula]:
    """Return the components of `part`, unless it is too small for that to save time."""
    is_small = part.clauses and part.clauses.attribute_count < _MIN_ATTRIBUTES_TO_SPLIT
    return [part] if is_small else find_components(part, context)


def find_components(part: Subformula, context: SolveContext) -> list[Subformula]:
    """Return the connected components of `part`, smallest first. No clause has attributes in two of them."""
    if not part.clauses:
        return []
    clauses = part.clauses
    # Most formulas are connected, which a few steps of breadth-first search show without a graph. It starts from the
    # last clause, usually the longest. `reached` is a connected set of attributes, so it suffices that it is a cover.
    reached = to_ints(clauses.masks[-1:])[0]
    for _ in range(3):
        if not clauses.filter_uncovered(reached):
            return [part]
        reached = clauses[count_bits(clauses.masks & to_words(reached, clauses.word_count)) > 0].get_attributes()
    import networkx

    graph, neighbours = networkx.Graph(), dict[int, int]()  # Edges join each clause's first attribute to the rest.
    for mask in clauses.to_ints():
        first = (mask & -mask).bit_length() - 1
        neighbours[first] = neighbours.get(first, 0) | mask
    for first, mask in neighbours.items():
        graph.add_edges_from((first, attribute) for attribute in list_set_bits(mask))
        context.add_work(cost_model.estimate_graph_edges(mask.bit_count()))
    parts, occurrences = [], clauses.transpose()
    for attributes in sorted(map(sorted, networkx.connected_components(graph)), key=lambda group: (len(group), group)):
        clause_indices = np.array(list_set_bits(to_int(np.bitwise_or.reduce(occurrences[attributes], axis=0))))
        parts.append(Subformula(part.attributes, clauses[clause_indices]).project_onto(attributes))
        context.add_work(cost_model.COMPONENT_SETUP)
    return parts
