"""The clauses that have few attributes of a given set: for a table, the pairs of rows at a small Hamming distance.

If the set is split into more blocks than such a clause has attributes in it, the clause misses a block. Conditioning on
that block leaves few clauses to scan, as in multi-index hashing (Norouzi, Punjani and Fleet, 2012).
"""

from collections.abc import Iterator

from satreduce.runtime.cost_model import MILLISECOND
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.cnf.masks import list_set_bits, to_mask
from satreduce.solver.constraints.clauses import ClauseConstraint

_MAX_TRIVIAL_COST = MILLISECOND // 2  # Up to this work, one scan is faster than a further split.


def iter_short_clauses(constraint: ClauseConstraint, attributes: int, max_count: int) -> Iterator[Clauses]:
    """Yield the clauses that `iter_clauses` does for `max_count` of `attributes`, some of them more than once."""

    def visit(node: ClauseConstraint, cost: float, blocks: list[list[int]], slack: int) -> Iterator[Clauses]:
        """The clauses sought have an attribute in each of `blocks`, and at most `slack` further ones."""
        *others, largest = sorted(blocks, key=len)
        if cost > _MAX_TRIVIAL_COST and len(largest) > 1:
            halves = [largest[::2], largest[1::2]]
            children = [node.condition_on(to_mask(half)) for half in halves]
            costs = [child.estimate_listing_cost() for child in children]
            if sum(costs) * (slack + 1) < cost:
                for child, child_cost, half in zip(children, costs, halves[::-1], strict=True):
                    yield from visit(child, child_cost, [*others, half], slack)
                if slack:
                    yield from visit(node, cost, others + halves, slack - 1)
                return
        if cost:
            yield from node.iter_clauses(attributes, lambda: max_count)

    return visit(constraint, constraint.estimate_listing_cost(), [list_set_bits(attributes)], max_count - 1)
