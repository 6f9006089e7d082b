"""Reducts by brute force, straight from the definitions. It shares no code or idea with the solver.

Rows are tuples of values, with None for a missing one. Sets of attributes are frozensets of indices.
"""

from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from itertools import combinations

import numpy as np

import satreduce as sr

CRITERIA = ("positive-region", "generalized-decision", "distribution", "pairwise", "partition")


def get_name(attribute):
    return f"c{attribute}"


def get_names(attributes):
    return tuple(get_name(attribute) for attribute in sorted(attributes))


def make_table(rows, decisions=None):
    cells = np.array([["?" if value is None else str(value) for value in row] for row in rows], object)
    return sr.Table.from_arrays(cells, decisions, names=get_names(range(len(rows[0]))))


def make_random_rows(rng, *, max_rows=12, max_attributes=7, missing_rate=0.0, value_count=None):
    """A small table with repeated rows, equal and constant columns, and conflicting decisions."""
    attribute_count, value_count = rng.randint(1, max_attributes), value_count or rng.choice([2, 2, 3, 4])
    rows = [
        [None if rng.random() < missing_rate else rng.randrange(value_count) for _ in range(attribute_count)]
        for _ in range(rng.randint(1, max_rows))
    ]
    if rng.random() < 0.3:
        source, target = rng.randrange(attribute_count), rng.randrange(attribute_count)
        for row in rows:
            row[target] = row[source]
    if rng.random() < 0.5:
        rows += [list(rng.choice(rows[:4])) for _ in range(rng.randint(1, 8))]
    class_count = rng.choice([2, 2, 3, 5])
    return [tuple(row) for row in rows], [rng.randrange(class_count) for _ in rows]


def make_random_clauses(rng, attribute_count, count, lengths):
    return [frozenset(rng.sample(range(attribute_count), rng.choice(lengths))) for _ in range(count)]


def make_clause_table(clauses, attribute_count):
    """A table whose clauses are the given ones."""
    rows = [[0] * attribute_count] + [[int(a in clause) for a in range(attribute_count)] for clause in clauses]
    return make_table(rows, [0] + [1] * len(clauses))


def make_hypergraph(clauses, attribute_count):
    return sr.Hypergraph.from_clauses(map(get_names, clauses), attributes=get_names(range(attribute_count)))


@dataclass
class Oracle:
    """`radius` is relative to each column's range unless `absolute`. Under `dominance` more is better."""

    rows: list
    decisions: list
    criterion: str = "positive-region"
    wildcard: bool = False
    radius: Fraction | None = None
    absolute: bool = False
    dominance: bool = False
    epsilon: Fraction | None = None

    @property
    def all_attributes(self):
        return frozenset(range(len(self.rows[0])))

    def is_indiscernible(self, x, y, attribute):
        """Whether the attribute does not separate x from y; under dominance, whether y is at least as good."""
        left, right = self.rows[x][attribute], self.rows[y][attribute]
        if left is None or right is None:
            return self.wildcard or left is right
        if self.dominance:
            return right >= left
        if self.radius is None:
            return left == right
        return abs(Decimal(str(left)) - Decimal(str(right))) <= self._absolute_radii[attribute]

    @cached_property
    def _absolute_radii(self):
        columns = [
            [Fraction(str(v)) for v in column if v is not None] or [0] for column in zip(*self.rows, strict=True)
        ]
        return [self.radius * (1 if self.absolute else max(column) - min(column)) for column in columns]

    @cached_property
    def _blocks_by_attribute(self):
        all_rows = range(len(self.rows))
        return {
            a: [{y for y in all_rows if self.is_indiscernible(x, y, a)} for x in all_rows] for a in self.all_attributes
        }

    def compute_blocks(self, attributes):
        """Each row's class, neighbourhood or dominating set."""
        all_rows = set(range(len(self.rows)))
        return [all_rows.intersection(*(self._blocks_by_attribute[a][x] for a in attributes)) for x in sorted(all_rows)]

    def compute_positive_region(self, attributes):
        blocks, decisions = self.compute_blocks(attributes), self.decisions
        if self.dominance:
            conflicts = [(x, y) for x, block in enumerate(blocks) for y in block if decisions[y] < decisions[x]]
            return set(range(len(blocks))).difference(*conflicts)
        return {x for x, block in enumerate(blocks) if {decisions[y] for y in block} == {decisions[x]}}

    def compute_invariant(self, attributes):
        """Return what the criterion must preserve, as computed from `attributes`."""
        if self.criterion == "positive-region":
            return self.compute_positive_region(attributes)
        blocks, decisions = self.compute_blocks(attributes), self.decisions
        if self.criterion == "generalized-decision":
            return [{decisions[y] for y in block} for block in blocks]
        if self.criterion == "distribution":
            counts = [Counter(decisions[y] for y in block) for block in blocks]
            return [{d: Fraction(n, count.total()) for d, n in count.items()} for count in counts]
        if self.criterion == "pairwise":
            return [{y for y in block if decisions[y] != decisions[x]} for x, block in enumerate(blocks)]
        return blocks

    @cached_property
    def _full_invariant(self):
        return self.compute_invariant(self.all_attributes)

    def is_sufficient(self, attributes):
        if self.epsilon is not None:
            return len(self.compute_positive_region(attributes)) >= (1 - self.epsilon) * len(self._full_invariant)
        return self.compute_invariant(attributes) == self._full_invariant

    def find_reducts(self, require=frozenset(), forbid=frozenset()):
        return find_minimal_sets(self.is_sufficient, self.all_attributes - forbid, require)


def find_minimal_sets(is_sufficient, allowed, require=frozenset()):
    """The sufficient sets between `require` and `allowed` that have no such proper subset."""
    solutions = []
    for size in range(len(allowed) + 1):
        for extra in combinations(sorted(allowed - require), size):
            candidate = require.union(extra)
            if not any(smaller <= candidate for smaller in solutions) and is_sufficient(candidate):
                solutions.append(candidate)
    return solutions


def find_minimal_hitting_sets(clauses):
    """All minimal hitting sets, by multiplying the clauses out one at a time."""
    solutions = {frozenset()}
    for clause in clauses:
        covering = {solution for solution in solutions if solution & clause}
        extended = {solution | {member} for solution in solutions - covering for member in clause}
        solutions = covering | {solution for solution in extended if not any(other <= solution for other in covering)}
    return list(solutions)


def make_random_costs(rng, attribute_count):
    choices = rng.choice([None, None, range(4), range(1, 100), [1, 10**20, 10**20 + 1]])
    return choices and {get_name(a): rng.choice(choices) for a in range(attribute_count)}


def find_min_weight(clauses, costs):
    """Return the minimum (cost, size) of a cover, by trying each attribute of a shortest uncovered clause."""
    if not clauses:
        return 0, 0
    solutions, excluded = [], set()
    for attribute in sorted(min(clauses, key=len)):
        uncovered = [clause - excluded for clause in clauses if attribute not in clause]
        if all(uncovered):
            cost, size = find_min_weight(uncovered, costs)
            solutions.append((cost + (costs or {}).get(get_name(attribute), 1), size + 1))
        excluded.add(attribute)
    return min(solutions, default=(float("inf"), 0))
