"""The verifier's implementation of a minimum distance, and its search for a better set."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from satreduce.certificates.check.compiled import constraints as models
from satreduce.certificates.check.compiled.search import find_set_below_bound
from satreduce.certificates.check.constraint_search import OptimalityQuery
from satreduce.certificates.check.cover_search import SearchMethod, Solution, run_portfolio
from satreduce.certificates.check.cutting_planes import Inequality
from satreduce.certificates.check.definitions import BoolArray, CriterionDefinition, Indices
from satreduce.certificates.check.formula import sum_weights
from satreduce.runtime.context import SolveContext

_PAIRS_PER_FAILURE = 1024
_DELAY_SECONDS = 0.1  # Branching solves a small problem before HiGHS would load.


class MinDistanceDefinition:
    """A set separates each pair of `criterion` by `distance` attributes, or by all that separate it."""

    def __init__(self, criterion: CriterionDefinition, distance: int, attribute_count: int) -> None:
        self._criterion, self._attribute_count = criterion, attribute_count
        self._distance = min(distance, attribute_count)

    def compute_rows(self, pairs: Indices) -> tuple[BoolArray, Indices]:
        """Return the attributes that separate each of `pairs` (2, pairs), and how many of them a sufficient set has."""
        flags = self._criterion.compute_clauses(*pairs)
        return flags, np.minimum(flags.sum(axis=1), self._distance)

    def find_violated_pairs(self, selected: list[int]) -> Indices | None:
        """Return (2, pairs): some pairs that too few of `selected` separate; or None if there is none."""
        # If `selected` is split into `distance` blocks, one of them has no attribute that separates such a pair.
        for start in range(min(self._distance, len(selected) + 1) if len(selected) < self._attribute_count else 0):
            block = selected[start :: self._distance]
            others = sorted({*selected} - {*block})
            for pairs in self._criterion.iter_near_pairs(block, others, lambda: self._distance - 1):
                flags, counts = self.compute_rows(pairs[1:])
                if (is_violated := flags[:, selected].sum(axis=1) < counts).any():
                    return np.asarray(pairs[1:, is_violated][:, :_PAIRS_PER_FAILURE])
        return None


def search_multicover(
    definition: MinDistanceDefinition, pairs: Indices, query: OptimalityQuery, context: SolveContext
) -> Solution:
    """Answer `query`, starting from `pairs` (2, pairs). Each set that satisfies them but not the table adds more."""
    while True:
        flags, counts = definition.compute_rows(pairs)
        counts = counts - flags[:, query.required].sum(axis=1)
        cover = _find_multicover(flags[:, query.free], counts, query.weights, query.claimed_weight, context)
        if cover is None or (violated := definition.find_violated_pairs(query.to_attributes(cover))) is None:
            return cover
        pairs = np.hstack([pairs, violated])


def _find_multicover(
    flags: BoolArray, counts: Indices, weights: Sequence[int], bound: int, context: SolveContext
) -> Solution:
    """Return a set of weight less than `bound` that has `counts[i]` attributes of `flags[i]`, or None if none has."""
    forced = np.flatnonzero(flags[(counts > 0) & (flags.sum(axis=1) == counts)].any(axis=0)).tolist()
    counts, bound = counts - flags[:, forced].sum(axis=1), bound - sum_weights(forced, weights)
    flags, counts = flags[counts > 0], counts[counts > 0]
    if bound <= 0 or not len(counts):
        return forced if bound > 0 else None
    flags[:, forced] = False
    frequencies, order = flags.sum(axis=0), np.argsort(flags.sum(axis=1) / counts, kind="stable")
    attributes = np.argsort(-frequencies, kind="stable")[: np.count_nonzero(frequencies)].tolist()
    flags, counts, weights = flags[order][:, attributes], counts[order], [weights[index] for index in attributes]

    def search_by_branching(context: SolveContext) -> Solution:
        coefficients = np.ascontiguousarray(np.pad(flags / counts[:, None], [(0, 0), (0, 1)]))
        make_model = partial(models.build_pseudo_boolean_model, coefficients)
        return find_set_below_bound(make_model, models.expand_pseudo_boolean, weights, bound, lambda _: True, context)

    def search_by_relaxation(context: SolveContext) -> Solution:
        from scipy import sparse

        from satreduce.certificates.check.relaxation import find_cover_by_relaxation

        rows = [
            Inequality(dict.fromkeys(np.flatnonzero(row).tolist(), 1), count)
            for row, count in zip(flags, counts, strict=True)
        ]
        return find_cover_by_relaxation(
            sparse.csr_array((0, len(weights)), dtype=np.int64), rows, weights, bound, context
        )

    methods: list[SearchMethod] = [search_by_branching, search_by_relaxation]
    cover = run_portfolio(methods, context, _DELAY_SECONDS)
    return None if cover is None else forced + [attributes[index] for index in cover]
