"""The search for a cover of lower weight than a bound, by a portfolio of branching, MaxSAT and linear relaxation.

Each `_search_*(masks, weights, bound, context)` returns a cover of weight less than `bound`, or None if there is none.
"""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

import numpy as np
from pysat.examples.rc2 import RC2, RC2Stratified
from pysat.formula import WCNF

from satreduce.certificates.certificate import CuttingPlane
from satreduce.certificates.check import cutting_planes, formula
from satreduce.certificates.check.cutting_planes import Inequality
from satreduce.certificates.check.formula import Masks, count_literals, find_violated, sum_weights
from satreduce.runtime.context import SolveContext
from satreduce.runtime.deadline import Deadline

Solution = list[int] | None  # A set of attributes, or None if it is proven that there is none.
SearchMethod = Callable[[SolveContext], Solution]

_POLL_SECONDS = 0.02
# MiniSat responds to an interrupt immediately. `adapt` finds cliques of two-attribute clauses. `minz` minimises cores
# under a budget, which PySAT misreads on Windows.
_RC2_OPTIONS = {"solver": "minisat22", "adapt": True} | ({"trim": 3} if sys.platform == "win32" else {"minz": True})
_LITERALS_PER_ROUND, _MAX_RELAXED_LITERALS = 50_000, 2**21
# MaxSAT usually solves a formula of this size within the delay, before the other methods have loaded.
_SMALL_FORMULA_LITERALS, _DELAY_SECONDS = 2_000, 0.2
_DELAY_SECONDS_WITH_CUTS = 2.0
# Plain recursion is used up to this number of clauses, and this upper bound on the number of sets that it visits.
_MAX_EXHAUSTIVE_CLAUSES, _MAX_EXHAUSTIVE_SETS = 32, 100_000
# The relaxation helps if the cover has at least this size, and a short clause at most this fraction of the attributes.
_MIN_SPARSE_COVER_SIZE, _MAX_SPARSE_DENSITY = 8, 0.2


def run_portfolio(methods: Sequence[SearchMethod], context: SolveContext, delay_seconds: float = 0) -> Solution:
    """Run `methods` in threads and return the first result. All but `methods[0]` start after `delay_seconds`."""
    with ThreadPoolExecutor(len(methods)) as threads:
        worker_context = SolveContext(Deadline(), context.jobs)
        try:
            futures = [threads.submit(methods[0], worker_context)]
            while not (done := wait(futures, _POLL_SECONDS, FIRST_COMPLETED).done):
                context.add_work(0)
                if worker_context.elapsed_seconds >= delay_seconds:
                    futures += [threads.submit(method, worker_context) for method in methods[len(futures) :]]
        finally:
            worker_context.deadline.expire()
        return done.pop().result()


def _find_small_cover(clauses: list[int], weights: Sequence[int], capacity: int) -> Solution:
    """Return a cover of weight at most `capacity`, by branching on the shortest of `clauses` (integer bit masks)."""
    if capacity < 0 or not clauses:
        return None if capacity < 0 else []
    untried, allowed = min(clauses, key=int.bit_count), -1
    while untried:
        attribute = untried.bit_length() - 1
        untried, allowed = untried ^ 1 << attribute, allowed ^ 1 << attribute
        uncovered = [clause & allowed for clause in clauses if not clause >> attribute & 1]
        if (cover := _find_small_cover(uncovered, weights, capacity - weights[attribute])) is not None:
            return [attribute, *cover]
    return None


def find_better_cover(
    masks: Masks, weights: Sequence[int], claimed: set[int], context: SolveContext, planes: Sequence[CuttingPlane] = ()
) -> Solution:
    """Return a cover of `masks` with a lower weight than `claimed`, or None if there is none. `planes` are hints."""
    bound = sum_weights(claimed, weights)
    if len(masks) <= _MAX_EXHAUSTIVE_CLAUSES:
        max_depth = bound // min(weights, default=1)
        if np.sort(count_literals(masks))[::-1][:max_depth].prod(dtype=float) <= _MAX_EXHAUSTIVE_SETS:
            return _find_small_cover([int.from_bytes(mask.tobytes(), "little") for mask in masks], weights, bound - 1)
    kept = cutting_planes.collect_attributes(planes)
    selected, masks = formula.simplify_formula(masks, weights, kept, context)
    inequalities = cutting_planes.derive_inequalities(planes, masks, selected, context) if planes else []
    components = sorted(formula.iter_components(masks), key=lambda component: component[1].size)
    for attributes, clauses in context.iter_with_deadline(components):
        local_weights, is_largest = [weights[attribute] for attribute in attributes], clauses is components[-1][1]
        # The largest component only has to stay below the remaining weight. The others are solved to optimality.
        best, local_bound = None, bound - sum_weights(selected, weights)
        if not is_largest:
            best = _complete_cover(clauses, [index for index, each in enumerate(attributes) if each in claimed])
            local_bound = sum_weights(best, local_weights)
        cuts = [] if kept.isdisjoint(attributes) else cutting_planes.project_inequalities(inequalities, attributes)
        while (cover := _search_component(clauses, local_weights, local_bound, context, cuts=cuts)) is not None:
            best = _minimize_cover(clauses, cover)
            local_bound = sum_weights(best, local_weights)
            if is_largest:
                break
        if best is None:
            return None
        selected += [attributes[index] for index in best]
    return selected if sum_weights(selected, weights) < bound else None


def _complete_cover(masks: Masks, selected: list[int]) -> list[int]:
    """Return a minimal cover within `selected` and the attributes of the clauses that it violates."""
    added = formula.list_attributes(np.bitwise_or.reduce(find_violated(masks, selected)))
    return _minimize_cover(masks, selected + added)


def _minimize_cover(masks: Masks, cover: list[int]) -> list[int]:
    for attribute in sorted(cover, reverse=True):
        if not len(find_violated(masks, subset := [other for other in cover if other != attribute])):
            cover = subset
    return cover


def _search_component(
    masks: Masks, weights: Sequence[int], bound: int, context: SolveContext, cuts: Sequence[Inequality] = ()
) -> Solution:
    """Run the methods that suit the size and density of `masks`, the most promising one first."""
    if bound <= 0:
        return None
    lengths, delay_seconds = count_literals(masks), _DELAY_SECONDS
    methods: list[Callable[..., Solution]] = [_search_by_maxsat, _search_by_branching]
    if cuts:
        methods, delay_seconds = [partial(_search_by_relaxation, cuts=cuts), *methods], _DELAY_SECONDS_WITH_CUTS
    elif bound >= _MIN_SPARSE_COVER_SIZE * min(weights) and lengths[:256].mean() < _MAX_SPARSE_DENSITY * len(weights):
        methods.append(_search_by_relaxation)
    elif lengths.sum() > _SMALL_FORMULA_LITERALS:
        methods = methods[::-1] if lengths.sum() <= 4 * _LITERALS_PER_ROUND else [_search_by_branching]
        delay_seconds *= 5
    return run_portfolio([partial(method, masks, weights, bound) for method in methods], context, delay_seconds)


def _take_prefix(masks: Masks, literal_count: int) -> Masks:
    """Return the shortest prefix of `masks` with at least `literal_count` literals, or else all of `masks`."""
    return masks[: count_literals(masks[:literal_count]).cumsum().searchsorted(literal_count) + 1]


def _search_by_branching(masks: Masks, weights: Sequence[int], bound: int, context: SolveContext) -> Solution:
    from satreduce.certificates.check.compiled.clauses import expand_clauses, prepare_clause_model
    from satreduce.certificates.check.compiled.search import find_set_below_bound

    return find_set_below_bound(prepare_clause_model(masks), expand_clauses, weights, bound, lambda _: True, context)


def _search_by_relaxation(
    masks: Masks, weights: Sequence[int], bound: int, context: SolveContext, cuts: Sequence[Inequality] = ()
) -> Solution:
    """Start with the shortest clauses, and add the clauses that each cover violates."""
    from satreduce.certificates.check.relaxation import find_cover_by_relaxation

    clauses = _take_prefix(masks, _MAX_RELAXED_LITERALS)
    while True:
        cover = find_cover_by_relaxation(formula.to_sparse_matrix(clauses, len(weights)), cuts, weights, bound, context)
        if cover is None or not len(violated := find_violated(masks, cover)):
            return cover
        clauses = np.vstack([clauses, violated])


def _search_by_maxsat(masks: Masks, weights: Sequence[int], bound: int, context: SolveContext) -> Solution:
    """Run PySAT's unmodified RC2 repeatedly, each time with more of the clauses that the last cover violates."""
    wcnf, cover = WCNF(), list[int]()
    wcnf.extend([[-variable] for variable in range(1, len(weights) + 1)], weights=list(weights))
    while len(violated := find_violated(masks, cover)):
        for mask in context.iter_with_deadline(_take_prefix(violated, _LITERALS_PER_ROUND)):
            wcnf.append([attribute + 1 for attribute in formula.list_attributes(mask)])
        solver = (RC2Stratified if len(set(weights)) > 1 else RC2)(wcnf, **_RC2_OPTIONS)
        if (model := _solve_below_bound(solver, bound, context)) is None:
            return None
        cover = [literal - 1 for literal in model if 0 < literal <= len(weights)]
    return cover


def _solve_below_bound(solver: Any, bound: int, context: SolveContext) -> list[int] | None:
    """Return an optimal model, or None once the solver's lower bound reaches `bound`. This thread polls that bound."""
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(solver.compute, expect_interrupt=True)
        try:
            while wait([future], _POLL_SECONDS).not_done and solver.cost < bound:
                context.add_work(0)
        finally:
            while not future.done():
                solver.interrupt()
                wait([future], _POLL_SECONDS)
        return None if solver.cost >= bound else list(future.result())
