"""The search for a sufficient set of lower weight than a claim, under pseudo-Boolean constraints or a loss bound.

The compiled models are relaxations, so `constraint_definitions` tests each set that they let pass.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from satreduce.certificates.check.compiled import constraints as models
from satreduce.certificates.check.compiled.lagrangian import LossBound
from satreduce.certificates.check.compiled.search import Expand, find_set_below_bound
from satreduce.certificates.check.constraint_definitions import (
    TOLERANCE,
    FloatArray,
    LossBoundDefinition,
    PseudoBooleanDefinition,
)
from satreduce.certificates.check.cover_search import SearchMethod, Solution, find_better_cover, run_portfolio
from satreduce.certificates.check.definitions import BoolArray, Indices, compute_group_ids
from satreduce.certificates.check.formula import pack_masks, sum_weights
from satreduce.certificates.check.witness_pool import WitnessPool
from satreduce.runtime.context import SolveContext

_PAIRS_PER_FAILURE, _MAX_BRANCHING_CLAUSES, _MAX_SORTS = 64, 64, 64
_MAX_BRANCHING_PICKS = 8  # For a larger claim without witnesses, learning clauses starts before branching.
_MAX_PICKS_FOR_ALL_PAIRS = 4  # For a larger claim, a small pool repays the work of learning it.
_DELAY_SECONDS = 0.5


@dataclass
class OptimalityQuery:
    """Asks for a set of lower weight than `claimed` that is sufficient together with `required`.

    `required` and `free` hold attributes of the table. `weights`, `claimed` and all solutions use indices into `free`.
    """

    required: list[int]
    free: list[int]
    weights: list[int]
    claimed: set[int]

    def to_attributes(self, selected: Sequence[int]) -> list[int]:
        return self.required + [self.free[index] for index in selected]

    @property
    def claimed_weight(self) -> int:
        return sum_weights(self.claimed, self.weights)

    def project_matrix(self, matrix: Any, dummy_row: Any) -> Any:
        """Return the free attributes' rows of `matrix`, followed by `dummy_row` for the search's dummy attribute."""
        return np.vstack([matrix[self.free], dummy_row])


def search_pseudo_boolean(
    definition: PseudoBooleanDefinition, coefficients: FloatArray, query: OptimalityQuery, context: SolveContext
) -> Solution:
    """Answer `query`, starting from the constraints `coefficients` (constraints, attributes).

    The search restarts whenever a set that satisfies the known constraints violates new ones.
    """
    learnt: list[FloatArray] = []
    solutions: list[list[int]] = []

    def should_stop(selected: list[int]) -> bool:
        if (pairs := definition.find_violated_pairs(attributes := query.to_attributes(selected))) is None:
            solutions.append(selected)
            return True
        violated = definition.compute_coefficients(pairs[0][:_PAIRS_PER_FAILURE], pairs[1][:_PAIRS_PER_FAILURE])
        # A constraint that is violated only within the rounding error would not exclude `selected` after a restart.
        if (violated[:, attributes].sum(axis=1) < 1 - 2 * TOLERANCE).any():
            learnt.append(violated)
        return bool(learnt)

    while True:
        coefficients = coefficients[np.argsort(coefficients.sum(axis=1), kind="stable")]
        projected = query.project_matrix(coefficients.T, coefficients[:, query.required].sum(axis=1)).T.copy()
        make_model = partial(models.build_pseudo_boolean_model, projected)
        expand = models.expand_pseudo_boolean
        search = partial(find_set_below_bound, make_model, expand, query.weights, query.claimed_weight, should_stop)
        if run_portfolio([search], context) is None or solutions:
            return solutions[0] if solutions else None
        coefficients = np.vstack([coefficients, *learnt])
        learnt.clear()


def search_loss_bound(
    definition: LossBoundDefinition,
    hints: Sequence[Sequence[int]],
    witnesses: Indices,
    query: OptimalityQuery,
    context: SolveContext,
) -> Solution:
    """Answer `query` with the certificate's clauses `hints` and its pairs of rows `witnesses` (2, pairs).

    A clause is used only if `definition` implies it.
    """
    flags = np.zeros((len(hints), len(definition.distance.all_attributes)), bool)
    for row, hint in zip(flags, hints, strict=True):
        row[[attribute for attribute in hint if 0 <= attribute < len(row)]] = True
    flags = flags[:, query.free][np.argsort(flags.sum(axis=1), kind="stable")]

    def is_sufficient(selected: Sequence[int]) -> bool:
        return definition.is_sufficient(query.to_attributes(selected))

    def is_implied(clause: BoolArray) -> bool:
        return not is_sufficient(np.flatnonzero(~clause).tolist())

    def filter_implied(clauses: BoolArray, context: SolveContext) -> BoolArray:
        return clauses[np.fromiter(map(is_implied, context.iter_with_deadline(clauses)), bool)]

    def search_by_branching(context: SolveContext) -> Solution:
        coefficients = np.pad(filter_implied(flags[:_MAX_BRANCHING_CLAUSES], context) * 1.0, [(0, 0), (0, 1)])
        return _search_with_pool(definition, coefficients, witnesses, query, context)

    def search_by_clauses(context: SolveContext) -> Solution:
        """The implicit hitting set method: each insufficient cover yields a minimal implied clause that it violates."""
        clauses = pack_masks(filter_implied(flags, context))
        while (cover := find_better_cover(clauses, query.weights, query.claimed, context)) is not None:
            if is_sufficient(cover):
                break
            clause = np.ones(len(query.free), bool)
            clause[cover] = False
            for index in context.iter_with_deadline(np.roll(np.flatnonzero(clause), len(clauses))):
                clause[index] = False
                clause[index] = not is_implied(clause)
            clauses = np.vstack([clauses, pack_masks(clause[None])])
        return cover

    methods: list[SearchMethod] = [search_by_branching, search_by_clauses]
    prefers_clauses = len(query.claimed) > _MAX_BRANCHING_PICKS and not witnesses.size
    return run_portfolio(methods[::-1] if prefers_clauses else methods, context, _DELAY_SECONDS)


def _build_pool(
    definition: LossBoundDefinition, witnesses: Indices, query: OptimalityQuery, context: SolveContext
) -> WitnessPool:
    """Return a pool of `witnesses` (2, pairs), with more pairs where learning them would be slow or impossible."""
    pool, distance = WitnessPool(definition, query.required, query.free, context), definition.distance
    if definition.measure in ("entropy", "gini"):  # The pool's loss is no bound on these.
        return pool
    pool.add_pairs(*witnesses)
    if not distance.is_equivalence:
        is_learning_slow = distance.t_norm != "lukasiewicz" or (definition.measure == "pairs" and not witnesses.size)
        pair_count = (len(definition.labels) ** 2 - int((np.bincount(definition.labels) ** 2).sum())) // 2
        if (is_learning_slow or len(query.claimed) <= _MAX_PICKS_FOR_ALL_PAIRS) and pair_count <= pool.capacity:
            pool.add_pairs(*definition.find_near_pairs(query.required, pair_count))
    elif len(query.claimed) > _MAX_BRANCHING_PICKS and not witnesses.size:
        # The class model admits no insufficient set to learn from. Rows that sort together agree on many attributes.
        rng = np.random.default_rng(0)
        for _ in context.iter_with_deadline(range(min(_MAX_SORTS, pool.capacity // len(definition.labels)))):
            order = np.lexsort(distance.table.codes[[*rng.permutation(query.free), *query.required]])
            pool.add_pairs(order[:-1], order[1:])
    return pool


def _search_with_pool(
    definition: LossBoundDefinition,
    hints: FloatArray,
    witnesses: Indices,
    query: OptimalityQuery,
    context: SolveContext,
) -> Solution:
    """Branch on the implied clauses `hints` (clauses, free attributes + 1), and bound the loss by witness pairs."""
    pool, is_equivalence = _build_pool(definition, witnesses, query, context), definition.distance.is_equivalence
    build_model = _prepare_class_model(definition, query) if is_equivalence else _build_near_pair_model
    expand: Expand = models.expand_classes if is_equivalence else models.expand_near_pairs

    def make_model(level_count: int) -> Any:
        bound = pool.build_bound(query.weights, query.claimed_weight, level_count)
        return build_model(models.build_pseudo_boolean_model(hints, level_count), bound)

    def refresh_model(model: Any) -> Any:
        return model._replace(bound=pool.refresh_bound(model.bound))

    def accept_or_learn(selected: list[int]) -> bool:
        if definition.is_sufficient(attributes := query.to_attributes(selected)):
            return True
        if not is_equivalence and not pool.is_full:
            pool.add_pairs(*definition.find_witnesses(attributes))
        return False

    weight = query.claimed_weight
    return find_set_below_bound(make_model, expand, query.weights, weight, accept_or_learn, context, refresh_model)


def _build_near_pair_model(hints: models.PseudoBooleanModel, bound: LossBound) -> models.NearPairModel:
    return models.NearPairModel(hints, bound, np.zeros(len(bound.weights), np.int64))


def _prepare_class_model(definition: LossBoundDefinition, query: OptimalityQuery) -> Callable[..., Any]:
    """Compute the arrays that all threads share, and return a function that allocates one thread's `ClassModel`."""
    labels, codes, row_count = (
        definition.labels.astype(np.int32),
        definition.distance.table.codes,
        len(definition.labels),
    )
    codes = query.project_matrix(codes, compute_group_ids(codes[query.required], row_count)).astype(np.int32)
    shared = codes, codes.T.copy(), labels, models.MEASURES.index(definition.measure), definition.relaxed_limit

    def make_model(hints: models.PseudoBooleanModel, bound: LossBound) -> models.ClassModel:
        lists = np.empty((len(hints.lists), 2 * row_count + 2), np.int32)
        # The rows are shuffled, so that adjacent rows often differ in label and can serve as witnesses.
        lists[0, : row_count + 2] = row_count, *np.random.default_rng(0).permutation(row_count), 0
        scratch = (np.zeros(size, np.int32) for size in (codes.max() + 1, row_count, row_count, len(codes)))
        return models.ClassModel(hints, bound, *shared, lists, *scratch)

    return make_model
