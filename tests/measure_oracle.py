"""The brute force for distances, fuzzy similarity and loss bounds, and random cases of each."""

import math
import random
import statistics
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import combinations

from oracle import Oracle, make_random_rows, make_table
from random_cases import Case, add_random_preferences

MEASURE_CASE_KINDS = ("metric", "fuzzy", "classes", "metric loss bound", "fuzzy loss bound", "interval loss bound")


@dataclass
class MeasureOracle(Oracle):
    """Values are numbers, strings or None. A `similarity` makes it fuzzy."""

    metric: str | None = None
    similarity: str | None = None
    t_norm: str | None = None
    measure: str | None = None

    @cached_property
    def _numbers(self):
        """Each column's numbers, or None if it has strings."""
        columns = [[v for v in column if v is not None] for column in zip(*self.rows, strict=True)]
        return [None if any(isinstance(v, str) for v in c) else [Fraction(str(v)) for v in c] for c in columns]

    def _compute_difference(self, x, y, attribute):
        """Return the difference of two cells, and whether both are numbers."""
        left, right = self.rows[x][attribute], self.rows[y][attribute]
        if left is None or right is None:
            return int(not (self.wildcard or left is right)), False
        if self._numbers[attribute] is None or left == right:
            return int(left != right), False
        return abs(Fraction(str(left)) - Fraction(str(right))), True

    def _compute_term(self, x, y, attribute):
        """A similarity, or a summand of the distance."""
        difference, numeric = self._compute_difference(x, y, attribute)
        numbers = self._numbers[attribute]
        if numeric and self.similarity in ("deviation", "gaussian"):
            ratio = difference / statistics.stdev(numbers)
            return max(0, 1 - ratio) if self.similarity == "deviation" else math.exp(-(ratio**2) / 2)
        if numeric and not self.absolute:
            difference /= max(numbers) - min(numbers)
        return float(1 - difference) if self.similarity else difference**self._power

    @property
    def _power(self):
        return 2 if self.metric == "euclidean" else 1

    @cached_property
    def _terms(self):
        all_rows, attributes = range(len(self.rows)), sorted(self.all_attributes)
        return [[[self._compute_term(x, y, a) for a in attributes] for y in all_rows] for x in all_rows]

    def compute_blocks(self, attributes):
        if not self.metric:
            return super().compute_blocks(attributes)
        threshold = self.radius**self._power
        return [
            {y for y, terms in enumerate(row_terms) if sum(terms[a] for a in attributes) <= threshold}
            for row_terms in self._terms
        ]

    def compute_memberships(self, attributes):
        def compute_similarity(terms):
            values = [terms[a] for a in attributes]
            by_norm = {"min": min(values, default=1), "product": math.prod(values)}
            return by_norm.get(self.t_norm, max(0, sum(values) - len(values) + 1))

        return [
            1
            - max(
                (
                    compute_similarity(terms)
                    for terms, other in zip(row_terms, self.decisions, strict=True)
                    if other != decision
                ),
                default=0,
            )
            for row_terms, decision in zip(self._terms, self.decisions, strict=True)
        ]

    def compute_measure(self, attributes):
        """M(B)."""
        count, decisions = len(self.rows), self.decisions
        if self.similarity:
            return sum(self.compute_memberships(attributes)) / count
        if self.measure in (None, "dependency"):
            return Fraction(len(self.compute_positive_region(attributes)), count)
        blocks = self.compute_blocks(attributes)
        if self.measure == "pairs":
            pairs = [(x, y) if decisions[x] > decisions[y] else (y, x) for x, y in combinations(range(count), 2)]
            required = [(x, y) for x, y in pairs if self.criterion == "partition" or decisions[x] != decisions[y]]
            return sum(y not in blocks[x] for x, y in required)
        classes = [Counter(decisions[y] for y in block) for block in set(map(frozenset, blocks))]
        if self.measure == "majority":
            return sum(max(counts.values()) for counts in classes)

        def compute_impurity(counts):
            fractions = [Fraction(n, counts.total()) for n in counts.values()]
            if self.measure == "gini":
                return 1 - sum(fraction**2 for fraction in fractions)
            return -sum(fraction * math.log2(fraction) for fraction in fractions)

        return compute_impurity(Counter(decisions)) - sum(
            Fraction(c.total(), count) * compute_impurity(c) for c in classes
        )

    @cached_property
    def _full_measure(self):
        return self.compute_measure(self.all_attributes)

    def is_sufficient(self, attributes):
        if self.epsilon or self.measure:
            tolerance = 1e-9 if self.similarity or self.measure == "entropy" else 0
            return self.compute_measure(attributes) >= (1 - (self.epsilon or 0)) * self._full_measure - tolerance
        if self.similarity:
            memberships = zip(
                self.compute_memberships(attributes), self.compute_memberships(self.all_attributes), strict=True
            )
            return all(actual >= full - 1e-9 for actual, full in memberships)
        return super().is_sufficient(attributes)


def _make_numeric_rows(rng, missing_rate, has_strings):
    """Numbers on a coarse grid, so that many pairs lie exactly on the radius."""
    rows, decisions = make_random_rows(rng, max_rows=14, missing_rate=missing_rate, value_count=rng.choice([3, 6, 11]))
    converters = [lambda v: v / 10, lambda v: v / 10, lambda v: 10**9 + v, lambda v: f"w{v % 3}"]
    converters = [rng.choice(converters[: 3 + has_strings]) for _ in rows[0]]
    converted = [
        tuple(v if v is None else convert(v) for v, convert in zip(row, converters, strict=True)) for row in rows
    ]
    return converted, decisions


def make_measure_case(seed, kind, with_preferences=True):
    rng = random.Random(f"{kind} {seed}")
    relation = rng.choice(["wildcard", "radius", "dominance"]) if kind == "interval loss bound" else kind.split()[0]
    wildcard = relation == "wildcard" or (relation != "classes" and rng.random() < 0.25)
    missing_rate = 0.15 if wildcard or (relation != "dominance" and rng.random() < 0.3) else 0
    if relation in ("classes", "wildcard", "dominance"):
        oracle = MeasureOracle(*make_random_rows(rng, max_rows=24, missing_rate=missing_rate), wildcard=wildcard)
    else:
        oracle = MeasureOracle(*_make_numeric_rows(rng, missing_rate, relation != "radius"), wildcard=wildcard)
    options = {"missing": "wildcard"} if wildcard else {}
    if relation in ("metric", "radius"):
        oracle.absolute = options["absolute_radius"] = rng.random() < 0.4
        oracle.radius = options["radius"] = Fraction(rng.choice(["0.1", "0.2", "0.5", "0.5", "1", "1.5"]))
    if relation == "metric":
        oracle.metric = options["metric"] = rng.choice(["euclidean", "manhattan"])
    if relation == "fuzzy":
        oracle.similarity = rng.choice(["deviation", "range", "gaussian"])
        oracle.t_norm = rng.choice(["lukasiewicz", "min", "product"])
        options |= {"fuzzy": True, "similarity": oracle.similarity, "t_norm": oracle.t_norm}
    if relation == "dominance":
        oracle.dominance = options["dominance"] = True
    if kind == "metric":
        criteria = ["positive-region", "generalized-decision", "pairwise", "partition"]
        oracle.criterion = options["criterion"] = rng.choice(criteria)
    elif kind != "fuzzy":
        oracle.epsilon = options["epsilon"] = Fraction(rng.choice(["0", "0.05", "0.1", "1/4", "1/3", "0.5"]))
        measures = {"classes": ["pairs", "entropy", "gini", "majority"], "fuzzy": []}.get(relation, ["pairs"])
        if measure := rng.choice([None, *measures]):
            oracle.measure = options["measure"] = measure
        if measure == "pairs" and relation != "dominance" and rng.random() < 0.4:
            oracle.criterion = options["criterion"] = "partition"
    case = Case(make_table(oracle.rows, oracle.decisions), options, oracle, [1] * len(oracle.all_attributes))
    return add_random_preferences(case, rng) if with_preferences else case
