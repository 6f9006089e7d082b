"""One minimum-weight hitting set instance: the clause pool, incumbent and lower bound that all engines share."""

from collections.abc import Sequence

from satreduce.errors import is_proven_minimum
from satreduce.runtime import cost_model
from satreduce.runtime.checkpoint.scope import NO_CHECKPOINT, CheckpointScope, schema
from satreduce.solver.cnf.greedy import compute_packing_bound, find_greedy_cover, minimize_cover, sum_weights
from satreduce.solver.cnf.masks import list_set_bits, to_ints, to_mask
from satreduce.solver.constraints.base import NativeConstraint
from satreduce.solver.derivations import Derivation
from satreduce.solver.pool import ClausePool


def find_reduct(pool: ClausePool, weights: Sequence[int], selected: int = 0) -> int:
    """Return a minimal sufficient set: extend `selected` greedily until no clause is violated, and then prune it."""
    violated, constraint = pool.clauses.filter_uncovered(selected) if selected else pool.clauses, pool.constraint
    while True:
        selected |= to_mask(find_greedy_cover(violated, weights, pool.context))
        pool.context.add_work(cost_model.estimate_greedy_round(violated.masks.size))
        if pool.is_complete:
            break
        constraint = constraint.condition_on(selected)
        if not (violated := constraint.find_violated_clauses()):
            break
        pool.add(violated)
    return prune_to_reduct(pool, selected)


def prune_to_reduct(pool: ClausePool, sufficient: int) -> int:
    """Return a minimal sufficient subset of `sufficient`. Attributes with higher indices are deleted first."""
    pool.context.add_work(cost_model.estimate_pruning(pool.clauses.masks.size))
    if pool.is_complete:
        attributes = list_set_bits(sufficient)
        occurrences = to_ints(pool.clauses.transpose()[attributes])
        return minimize_cover(sufficient, dict(zip(attributes, occurrences, strict=True)))
    # A failed test usually yields clauses for free, but those of a native constraint cost many more tests.
    is_native = isinstance(pool.constraint, NativeConstraint)
    for attribute in reversed(list_set_bits(sufficient & ~pool.clauses.find_critical_attributes(sufficient))):
        subset = sufficient ^ (1 << attribute)
        if pool.constraint.condition_on(subset).is_satisfied if is_native else not pool.find_violated_clauses(subset):
            sufficient = subset
    return sufficient


class Instance:
    """`weights` are positive and ascending. `incumbent` is always a minimal sufficient set, of weight `upper_bound`."""

    def __init__(
        self, pool: ClausePool, weights: Sequence[int], incumbent: int, checkpoint: CheckpointScope = NO_CHECKPOINT
    ) -> None:
        self.pool, self.context, self.weights, self.checkpoint = pool, pool.context, weights, checkpoint
        self.incumbent, self.upper_bound = incumbent, sum_weights(incumbent, weights)
        self.lower_bound = compute_packing_bound(pool.clauses, weights)
        # The work clock at the start, and at the last change of each bound.
        self.work_at_start = self.work_at_upper_bound = self.work_at_lower_bound = self.context.work
        self.local_search_hint = 0  # A cover at which local search should restart.
        self.cuts: list[Derivation] = []  # Those that the LP relaxation's bound rests on.
        if state := checkpoint.register_state(self._export_state):
            self.incumbent, self.upper_bound, self.lower_bound = state.incumbent, state.upper_bound, state.lower_bound
            self.work_at_start = state.work_at_start
            self.work_at_upper_bound, self.work_at_lower_bound = state.work_at_upper_bound, state.work_at_lower_bound

    def _export_state(self) -> schema.InstanceState:
        return schema.InstanceState(
            incumbent=self.incumbent,
            upper_bound=self.upper_bound,
            lower_bound=self.lower_bound,
            work_at_start=self.work_at_start,
            work_at_upper_bound=self.work_at_upper_bound,
            work_at_lower_bound=self.work_at_lower_bound,
        )

    @property
    def is_solved(self) -> bool:
        return is_proven_minimum(self.lower_bound, self.upper_bound)

    @property
    def attribute_gap(self) -> float:
        """The gap between the bounds, in attributes of the incumbent's mean weight."""
        return (self.upper_bound - self.lower_bound) * self.incumbent.bit_count() / self.upper_bound

    def update_incumbent(self, candidate: int) -> bool:
        """Prune `candidate` and keep it if it is better. If it is insufficient, learn clauses and return False."""
        if self.pool.find_violated_clauses(candidate):
            return False
        reduct = prune_to_reduct(self.pool, candidate)
        if (weight := sum_weights(reduct, self.weights)) < self.upper_bound:
            self.incumbent, self.upper_bound, self.work_at_upper_bound = reduct, weight, self.context.work
        return True

    def update_lower_bound(self, lower_bound: int) -> None:
        """Record a proof that no sufficient set has a weight below `lower_bound`."""
        if lower_bound > self.lower_bound:
            self.lower_bound, self.work_at_lower_bound = lower_bound, self.context.work
