"""Counts minimal sufficient sets without storing them.

As in model counters, counts multiply over components, and attributes that occur in the same clauses are searched once.
Both need the complete formula. While the clause pool is incomplete, the sets are enumerated and verified one by one.
"""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, groupby

import numpy as np

from satreduce.kernels.compiler import Int64Array, UInt64Array, UInt64Matrix
from satreduce.kernels.sets import count_by_size
from satreduce.runtime.checkpoint.scope import NO_CHECKPOINT, CheckpointScope, schema
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.cnf.masks import count_bits, count_words, to_mask, to_words
from satreduce.solver.cnf.presolve import find_equivalent_attributes, split_into_subproblems
from satreduce.solver.constraints.base import Constraint
from satreduce.solver.constraints.clauses import ExplicitClauses, expand_if_faster
from satreduce.solver.engines.interface import EnumerationRequest
from satreduce.solver.enumeration import presolve_for_enumeration, project_request
from satreduce.solver.exhaustive import enumerate_exhaustively
from satreduce.solver.lazy_enumeration import enumerate_until_complete
from satreduce.solver.minimum import MinimumHittingSetSolver
from satreduce.solver.native_enumeration import enumerate_natively
from satreduce.solver.pool import ClausePool
from satreduce.solver.portfolio import race_enumerations
from satreduce.solver.scheduler import Steps

SizeCounts = Counter[int]

# Equivalent attributes are merged only while one cover represents at most this many, so a batch's count fits 64 bits.
_MAX_MULTIPLICITY = 2**40


def _convolve_counts(left: SizeCounts, right: SizeCounts, max_size: int | None) -> SizeCounts:
    """Return the counts by size of the unions of one cover from each of two independent formulas."""
    result: SizeCounts = Counter()
    for left_size, left_count in left.items():
        for right_size, right_count in right.items():
            if max_size is None or left_size + right_size <= max_size:
                result[left_size + right_size] += left_count * right_count
    return result


@dataclass
class _CoverCounts:
    """The summary of `cover_count` covers: how many sets they represent of each size, and with each attribute."""

    cover_count: int = 0
    by_size: SizeCounts = field(default_factory=Counter)
    occurrences_by_size: dict[int, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.cover_count

    def __add__(self, other: _CoverCounts) -> _CoverCounts:
        sums = {size: self.occurrences_by_size.get(size, 0) + row for size, row in other.occurrences_by_size.items()}
        cover_count = self.cover_count + other.cover_count
        return _CoverCounts(cover_count, self.by_size + other.by_size, self.occurrences_by_size | sums)


def _count_covers(
    merged: UInt64Array, group_sizes: Int64Array, with_occurrences: bool, covers: UInt64Matrix
) -> _CoverCounts:
    if not len(covers):
        return _CoverCounts()
    row_count = int(count_bits(covers).max()) + 1 if with_occurrences else 0
    by_size, occurrences = np.zeros(len(group_sizes) + 1, np.int64), np.zeros((row_count, len(group_sizes)), np.int64)
    count_by_size(covers, merged, group_sizes, by_size, occurrences)
    sizes = np.flatnonzero(by_size).tolist()
    occurrences_by_size = {size: occurrences[size].astype(object) for size in sizes if with_occurrences}
    return _CoverCounts(len(covers), Counter({size: int(by_size[size]) for size in sizes}), occurrences_by_size)


class _CountAccumulator:
    """The running `total` of covers in which attribute i represents any one attribute of `groups[i]`."""

    def __init__(self, groups: Sequence[Sequence[int]], with_occurrences: bool) -> None:
        self._groups, group_sizes = groups, np.array([len(group) for group in groups], np.int64)
        merged = to_words(to_mask(np.flatnonzero(group_sizes > 1)), count_words(len(groups)))
        self.count_covers = partial(_count_covers, merged, group_sizes, with_occurrences)
        self.total, self.is_complete = _CoverCounts(), False

    def attach_checkpoint(self, checkpoint: CheckpointScope) -> None:
        if state := checkpoint.register_state(self._export_state):
            occurrences = {size: np.array(row, object) for size, row in state.occurrences_by_size.items()}
            self.total = _CoverCounts(state.cover_count, Counter(state.counts_by_size), occurrences)
            self.is_complete = state.is_complete

    def _export_state(self) -> schema.CountState:
        return schema.CountState(
            cover_count=self.total.cover_count,
            counts_by_size=self.total.by_size,
            occurrences_by_size={size: row.tolist() for size, row in self.total.occurrences_by_size.items()},
            is_complete=self.is_complete,
        )

    def count_occurrences(self, other_components: SizeCounts, max_size: int | None) -> dict[int, int]:
        """Return how many sets contain each attribute, when these covers combine with `other_components`."""
        totals = np.zeros(len(self._groups), object)
        for size, counts in self.total.occurrences_by_size.items():
            totals += counts * _convolve_counts(Counter({size: 1}), other_components, max_size).total()
        group_totals = zip(self._groups, totals, strict=True)
        return {attribute: total // len(group) for group, total in group_totals for attribute in group}


def _get_set_count(accumulator: _CountAccumulator) -> int:
    return accumulator.total.by_size.total()


class HittingSetCounter:
    """An exception may stop `solve` anywhere. The counts then include only sets that are known to be reducts."""

    def __init__(self, attribute_count: int, with_occurrences: bool) -> None:
        self.is_complete, self._with_occurrences = False, with_occurrences
        self._max_size: int | None = None
        self._verified = _CountAccumulator([[attribute] for attribute in range(attribute_count)], with_occurrences)
        self._components: list[list[_CountAccumulator]] = []  # For each component, each engine's count.

    def solve(
        self,
        constraint: Constraint,
        request: EnumerationRequest,
        engine: str,
        checkpoint: CheckpointScope = NO_CHECKPOINT,
    ) -> None:
        self._max_size, verified = request.max_size, self._verified
        verified.attach_checkpoint(checkpoint)
        batches = () if verified.is_complete else self._iter_verified_covers(constraint, request, engine, checkpoint)
        for covers in batches:
            if len(covers):
                verified.total += verified.count_covers(covers)
        self.is_complete = True

    def _iter_verified_covers(
        self, constraint: Constraint, request: EnumerationRequest, engine: str, checkpoint: CheckpointScope
    ) -> Steps[UInt64Matrix]:
        """Yield reducts until the pool is complete, and from then on count its components instead."""
        constraint = expand_if_faster(constraint) if request.optimum is None else constraint
        if not constraint.is_monotone:
            yield from enumerate_exhaustively(constraint, request)
        elif batches := enumerate_natively(constraint, request, engine, checkpoint):
            yield from batches
        elif not (yield from enumerate_until_complete(pool := ClausePool(constraint), request, engine, checkpoint)):
            if pool.clauses:
                self._count_components(pool.clauses, request, engine, constraint.context, checkpoint)
                return
            self._verified.total.by_size[0] = 1
        self._verified.is_complete = True

    def count_by_size(self) -> SizeCounts:
        return self._compute_prefix_products(self._get_best_factors())[-1]

    def count_occurrences(self) -> dict[int, int]:
        """Return how many of the counted sets contain each attribute."""
        factors, occurrences = self._get_best_factors(), dict[int, int]()
        prefixes, suffixes = self._compute_prefix_products(factors), self._compute_prefix_products(factors[::-1])
        for index, factor in enumerate(factors):
            other_components = _convolve_counts(prefixes[index], suffixes[len(factors) - 1 - index], self._max_size)
            occurrences |= factor.count_occurrences(other_components, self._max_size)
        return occurrences

    def _compute_prefix_products(self, factors: list[_CountAccumulator]) -> list[SizeCounts]:
        multiply = partial(_convolve_counts, max_size=self._max_size)
        return list(accumulate((factor.total.by_size for factor in factors), multiply, initial=Counter({0: 1})))

    def _get_best_factors(self) -> list[_CountAccumulator]:
        """Return the accumulators whose product is the highest count so far."""
        leaders = [max(accumulators, key=_get_set_count) for accumulators in self._components]
        if leaders and self._compute_prefix_products(leaders)[-1].total() >= _get_set_count(self._verified):
            return leaders
        return [self._verified]

    def _count_components(
        self,
        clauses: Clauses,
        request: EnumerationRequest,
        engine: str,
        context: SolveContext,
        checkpoint: CheckpointScope,
    ) -> None:
        parts = split_into_subproblems(presolve_for_enumeration(clauses, request.weights, context), context)
        min_sizes = [len(part.clauses[:4096].find_disjoint()) for part in parts if request.max_size is not None]
        if sum(min_sizes) > (request.max_size or 0):
            return
        components, unfinished = [], deque[Steps[None]]()
        for index, part in enumerate(parts):
            groups = _group_equivalent_attributes(part.clauses, project_request(request, part).weights)
            original_groups = [part.attributes[group].tolist() for group in groups]
            if len(groups) < part.clauses.attribute_count:
                part = part.project_onto([group[0] for group in groups])
            part_request = project_request(request, part)
            scope = checkpoint.get_child_scope("part", part.attributes, part.clauses.masks)
            if request.max_size is not None:
                part_request = replace(part_request, max_size=request.max_size - sum(min_sizes) + min_sizes[index])
            if request.optimum is not None and len(parts) > 1:
                solver = MinimumHittingSetSolver(part_request.weights, engine)
                solver.solve(ExplicitClauses(part.clauses, context), scope.get_child_scope("minimum"))
                part_request = replace(part_request, optimum=solver.upper_bound)
            accumulators = [_CountAccumulator(original_groups, self._with_occurrences) for _ in range(2)]
            accumulators[0].attach_checkpoint(scope)
            components.append(accumulators)
            part_request = replace(part_request, summarize=accumulators[0].count_covers)
            race = race_enumerations(part.clauses, part_request, engine, context, scope)
            unfinished.append(_accumulate_counts(race, accumulators))
        self._components = components
        while unfinished:  # In round-robin order, since the product is 0 until every component has a cover.
            steps = unfinished.popleft()
            if next(steps, False) is None:
                unfinished.append(steps)


def _accumulate_counts(race: Steps[tuple[int, _CoverCounts]], accumulators: list[_CountAccumulator]) -> Steps[None]:
    """Only the first accumulator is stored in the checkpoint, so it receives the winning engine's count at the end."""
    if not accumulators[0].is_complete:
        for engine_index, counts in race:
            if counts:
                accumulators[engine_index].total += counts
            yield
        accumulators[0].total, accumulators[0].is_complete = max(accumulators, key=_get_set_count).total, True


def _group_equivalent_attributes(clauses: Clauses, weights: Sequence[int]) -> list[list[int]]:
    """Partition the attributes into groups with the same clauses and weight, in search order."""
    groups, multiplicity = list[list[int]](), 1
    for equivalent in sorted(find_equivalent_attributes(clauses), key=len, reverse=True):
        for _, equal_weight in groupby(equivalent, key=weights.__getitem__):
            group = list(equal_weight)
            if multiplicity * len(group) <= _MAX_MULTIPLICITY:
                multiplicity *= len(group)
                groups.append(group)
            else:
                groups += [[attribute] for attribute in group]
    return sorted(groups)
