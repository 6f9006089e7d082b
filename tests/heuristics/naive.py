"""Reference implementations of the heuristics, as their papers state them: an explicit matrix and exact arithmetic."""

from collections import Counter
from fractions import Fraction
from functools import cmp_to_key
from itertools import combinations
from math import prod


class NaiveHeuristics:
    """`x` and `y` are row indices, and `a` and `b` are attributes. A matrix is a list of sets of attributes."""

    def __init__(self, oracle, costs=None, require=frozenset(), forbid=frozenset()):
        self.oracle, self.require = oracle, sorted(require)
        self.allowed = sorted(oracle.all_attributes - forbid)
        self.costs = costs or dict.fromkeys(oracle.all_attributes, 1)
        self.row_indices = range(len(oracle.rows))
        self.targets = oracle.rows if oracle.criterion == "partition" else oracle.decisions

    def run_method(self, method, prune=False):
        picks = getattr(self, "run_" + method.replace("-", "_"))()
        return self.delete_redundant(picks) if prune else picks

    def compute_entry(self, x, y):
        if self.oracle.dominance and self.targets[x] < self.targets[y]:
            x, y = y, x
        return {a for a in self.allowed if y not in self.oracle._blocks_by_attribute[a][x]}

    def build_row_matrix(self):
        pairs = [(x, y) for x, y in combinations(self.row_indices, 2) if self.targets[x] != self.targets[y]]
        return [entry for x, y in pairs if (entry := self.compute_entry(x, y))]

    def build_class_matrix(self):
        oracle, targets = self.oracle, self.targets
        invariant = oracle.compute_invariant(oracle.all_attributes)
        blocks = oracle.compute_blocks(oracle.all_attributes)
        has_classes = self.has_classes()
        keys = oracle.rows if has_classes else list(zip(oracle.rows, targets, strict=True))

        def must_be_separated(x, y):
            if oracle.criterion == "partition":
                return True
            if oracle.criterion == "distribution" or (has_classes and oracle.criterion == "generalized-decision"):
                return invariant[x] != invariant[y]
            if oracle.criterion == "generalized-decision":
                return targets[y] not in invariant[x] or targets[x] not in invariant[y]
            members = (blocks[x], blocks[y]) if has_classes else ({x}, {y})
            differ = any(targets[u] != targets[v] for u in members[0] for v in members[1])
            return differ and (oracle.criterion == "pairwise" or x in invariant or y in invariant)

        first_rows = [x for x in self.row_indices if keys.index(keys[x]) == x]
        return [
            entry
            for x, y in combinations(first_rows, 2)
            if must_be_separated(x, y) and (entry := self.compute_entry(x, y))
        ]

    def has_classes(self):
        oracle = self.oracle
        return not oracle.dominance and all(
            oracle.is_indiscernible(x, y, a) == (oracle.rows[x][a] == oracle.rows[y][a] and not self.is_wildcard(x, a))
            for a in oracle.all_attributes
            for x in self.row_indices
            for y in self.row_indices
        )

    def is_wildcard(self, x, attribute):
        return self.oracle.wildcard and self.oracle.rows[x][attribute] is None

    def find_uncovered(self, matrix, picks):
        return [entry for entry in matrix if entry.isdisjoint(picks)]

    def is_unfinished(self, matrix, picks):
        return not self.oracle.is_sufficient(picks) if self.oracle.epsilon else self.find_uncovered(matrix, picks)

    def list_candidates(self, picks):
        return [a for a in self.allowed if a not in picks]

    def compute_ratio(self, gain, *attributes):
        cost = sum(self.costs[a] for a in attributes)
        return (1, gain) if gain and not cost else (0, Fraction(gain) / (cost or 1))

    def find_most_frequent(self, matrix, picks):
        counts = Counter(a for entry in self.find_uncovered(matrix, picks) for a in entry)
        return max(self.list_candidates(picks), key=lambda a: self.compute_ratio(counts[a], a))

    def find_core(self):
        candidates = self.list_candidates(self.require)
        return self.require + [a for a in candidates if not self.oracle.is_sufficient(set(self.allowed) - {a})]

    def run_single_dependency(self):
        matrix, picks = self.build_class_matrix(), self.find_core()
        while self.is_unfinished(matrix, picks):
            picks.append(self.find_most_frequent(matrix, picks))
        return picks

    def run_dual_dependency(self):
        matrix, picks = self.build_class_matrix(), self.find_core()
        while self.is_unfinished(matrix, picks):
            picks += self.choose_dual_move(self.find_uncovered(matrix, picks), self.list_candidates(picks))
        return picks

    def choose_dual_move(self, uncovered, candidates):
        covered = {a: {index for index, entry in enumerate(uncovered) if a in entry} for a in candidates}
        singles = [(a,) for a in candidates if len(covered[a]) == len(uncovered)]
        if singles and set(self.costs.values()) == {1}:
            return singles[0]
        pairs = [(a, b) for a, b in combinations(candidates, 2) if covered[a] - covered[b] and covered[b] - covered[a]]
        return max(
            singles + pairs, key=lambda move: self.compute_ratio(len(covered[move[0]] | covered[move[-1]]), *move)
        )

    def run_frequency(self):
        matrix, picks = self.build_row_matrix(), list(self.require)
        while self.is_unfinished(matrix, picks):
            picks.append(self.find_most_frequent(matrix, picks))
        return picks

    def run_frequency_static(self):
        matrix, picks = self.build_row_matrix(), list(self.require)
        counts = Counter(a for entry in self.find_uncovered(matrix, picks) for a in entry)
        order = sorted(self.list_candidates(picks), key=lambda a: self.compute_ratio(counts[a], a), reverse=True)
        while self.is_unfinished(matrix, picks):
            picks.append(order.pop(0))
        return picks

    def run_select_delete(self):
        return self.delete_redundant(self.run_frequency())

    def delete_redundant(self, picks):
        for attribute in list(picks):
            remaining = [a for a in picks if a != attribute]
            if attribute not in self.require and self.oracle.is_sufficient(remaining):
                picks = remaining
        return picks

    def run_entropy(self):
        picks = list(self.require)
        order = sorted(self.list_candidates(picks), key=lambda a: -len({row[a] for row in self.oracle.rows}))
        while order and not (picks and self.oracle.is_sufficient(picks)):
            picks.append(order.pop(0))
        return picks

    def count_positive_rows(self, picks):
        if self.oracle.dominance:
            return len(self.oracle.compute_positive_region(picks))
        return sum(len({self.targets[y] for y in block}) == 1 for block in self.oracle.compute_blocks(picks))

    def run_quickreduct(self):
        def find_best(picks):
            gains = {
                a: self.count_positive_rows([*picks, a]) - self.count_positive_rows(picks)
                for a in self.list_candidates(picks)
            }
            return max(gains, key=lambda a: self.compute_ratio(gains[a], a)) if any(gains.values()) else None

        return self.select_forward(find_best)

    def compute_perplexity(self, picks):
        """Return 2 ** (row count * conditional entropy), which is rational."""
        return prod(
            Fraction(len(block), sum(self.targets[y] == self.targets[x] for y in block))
            for x, block in enumerate(self.oracle.compute_blocks(picks))
        )

    def run_entropy_greedy(self):
        def find_best(picks):
            ratios = {
                a: self.compute_perplexity(picks) / self.compute_perplexity([*picks, a])
                for a in self.list_candidates(picks)
            }

            def compare_ratios(a, b):
                # Compare log(ratio) / cost without logarithms. Two attributes of cost 0 compare by their gains.
                powers = Fraction(self.costs[b]), Fraction(self.costs[a])
                scale = powers[0].denominator * powers[1].denominator
                power_a, power_b = (int(power * scale) for power in powers) if any(powers) else (1, 1)
                return (ratios[a] ** power_a > ratios[b] ** power_b) - (ratios[a] ** power_a < ratios[b] ** power_b)

            return max((a for a in ratios if ratios[a] > 1), key=cmp_to_key(compare_ratios), default=None)

        return self.select_forward(find_best)

    def select_forward(self, find_best):
        picks = list(self.require)
        while not self.oracle.is_sufficient(picks):
            pick = find_best(picks)
            picks.append(self.find_most_frequent(self.build_class_matrix(), picks) if pick is None else pick)
        return picks
