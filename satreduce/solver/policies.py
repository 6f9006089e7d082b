"""The portfolio's scheduling policies: which searches run on an instance, and how they divide the work.

The searches that prove lower bounds are the engines "search" (branch and bound) and "maxsat", `LINEAR` and `NATIVE`.
Work is the deterministic clock of `runtime.cost_model`, and all delays and thresholds are in its units. A weight here
is a stride scheduling weight: tasks receive work in proportion to it, and 0 suspends a task.

The search that is expected to finish first has the weight 1. A small weight costs it little, yet lets a rival search
finish an instance that is far easier for the rival. The benchmark calibrates the weights: the engine `auto` must stay
within twice the time of the better engine.
"""

import math
from bisect import bisect_right
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from satreduce.runtime.checkpoint.scope import schema
from satreduce.runtime.cost_model import MILLISECOND
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.constraints.base import NativeConstraint, SearchKernel
from satreduce.solver.instance import Instance
from satreduce.solver.search.problems import MAX_NATIVE_PICKS

# The searches other than the engines "search" and "maxsat": the LP relaxation, and a native constraint's kernel.
# A native constraint, such as a loss bound, has its own compiled branch and bound, since its clauses are expensive.
LINEAR, NATIVE = "linear", "native"
SECONDARY_WEIGHT = 1 / 16  # Of an engine that runs only as a fallback for the preferred one.
HEURISTIC_DELAY = 20 * MILLISECOND  # Small problems are solved before a primal heuristic starts.

# Of a search that trails the leader. The second is for an engine that trails on a dense formula and is not preferred.
_RIVAL_WEIGHT, _UNLIKELY_WEIGHT = 1 / 4, 1 / 64
# Of local search. It is idle if the bounds are at most one attribute apart. Otherwise its weight falls from the
# maximum, just after a new incumbent, to the minimum.
_IDLE_LOCAL_WEIGHT, _MIN_LOCAL_WEIGHT, _MAX_LOCAL_WEIGHT = 1 / 24, 1 / 12, 1 / 3
# After this work without a new incumbent, all weights but the leader's decay, since those tasks run on one machine and
# would limit a cluster's speedup. The long threshold is for sparse formulas and wide gaps, where they matter more.
_STALL_THRESHOLD, _LONG_STALL_THRESHOLD = 2_000 * MILLISECOND, 60_000 * MILLISECOND
_RIVAL_DELAY, _LOCAL_SEARCH_DELAY, _LINEAR_DELAY = 25 * MILLISECOND, 2 * MILLISECOND, 200 * MILLISECOND
_RECENCY_OFFSET = 20 * MILLISECOND  # Smooths the ratio in `_get_recency` at the start of a run.
_TREND_LENGTH = 16  # The number of recent increases from which a bound's rate of increase is estimated.
_WIDE_GAP = 4  # With more attributes than this between the bounds, no proof is near.
_MIN_SPARSE_COVER_SIZE, _MAX_SPARSE_DENSITY = 10, 0.15

# On a native constraint, for searches other than the preferred one. The leader last raised the lower bound.
_NATIVE_LEADER_WEIGHT, _NATIVE_RIVAL_WEIGHT, _NATIVE_MAXSAT_WEIGHT = 1 / 2, 1 / 24, 1 / 48
_NATIVE_LOCAL_WEIGHT, _NATIVE_WIDE_GAP_LOCAL_WEIGHT, _NATIVE_WIDE_GAP = 1 / 48, 1 / 2, 3
_BOUNDED_RIVAL_FACTOR = 1 / 3  # Learnt clauses seldom beat a kernel that has a bound.
# The swap search has the first weight once it has stalled for as long as the incumbent took, and is within the others.
_SWAP_WEIGHT, _MIN_SWAP_WEIGHT, _MAX_SWAP_WEIGHT = 1 / 4, 1 / 48, 2
# The second delay is a multiple of the estimated work to learn one clause.
_NATIVE_MAXSAT_DELAY, _LEARNING_DELAY_IN_CLAUSES = 400 * MILLISECOND, 6
_NATIVE_LINEAR_DELAY = 10 * MILLISECOND  # On sparse rows. The kernel solves a small problem before HiGHS would load.


class Policy(Protocol):
    """What `portfolio.minimize` needs to schedule one instance. Weights are read again before each time slice."""

    delays: dict[str, float]  # The searches to run, in order, each with the work that passes before it starts.
    local_search_delay: float
    kernel: SearchKernel | None  # For the search `NATIVE`.
    off_clock: str | None  # The search, if any, whose work does not advance `context.work`.

    def get_search_weight(self, name: str) -> float: ...

    def get_local_search_weight(self) -> float: ...

    def record_slice(self, name: str | None, bound: int, work: int) -> str:
        """Record a time slice of `work`, after which the search `name` has proven the lower bound `bound`.

        `name` is None for a heuristic. Return the name of the search to report as the source of the lower bound.
        """


def is_sparse(clauses: Clauses, cover_size: int) -> bool:
    """Whether `cover_size` is large and the first `clauses` are short. Then MaxSAT and the LP bound beat branching."""
    max_length = _MAX_SPARSE_DENSITY * clauses.attribute_count
    return bool(cover_size >= _MIN_SPARSE_COVER_SIZE and clauses[:256].get_lengths().mean() < max_length)


@dataclass
class _BoundHistory:
    """One search's lower bound as a function of its own work. `increases` has the work and the bound at each step."""

    work: int = 0
    bound: int = 0
    increases: list[tuple[int, int]] = field(default_factory=lambda: [(0, 0)])

    def get_bound_at(self, work: int) -> int:
        return self.increases[bisect_right(self.increases, (work, math.inf)) - 1][1]

    @property
    def trend_start(self) -> tuple[int, int]:
        """The work and the bound at the earliest of the last `_TREND_LENGTH` increases."""
        return self.increases[max(len(self.increases) - _TREND_LENGTH, 0)]

    def will_exceed(self, target: int, work: int) -> bool:
        """Whether linear extrapolation from `trend_start` takes the bound above `target` within `work` more.

        It is False unless `trend_start` is in the later half of the work so far, and `target` is at least `bound`.
        """
        start_work, start_bound = self.trend_start
        is_steady = 2 * start_work > self.work and target >= self.bound
        return is_steady and (self.bound - start_bound) * work > (target - self.bound) * (self.work - start_work)


class ClausePolicy:
    """Runs `engines` and the LP relaxation, with weights that follow their lower bounds.

    `engines` is one requested engine, or ["search", "maxsat"]. Of these two, "maxsat" is preferred on a sparse formula
    and "search" on a dense one. The LP relaxation runs only on a sparse formula.
    """

    kernel: SearchKernel | None = None

    def __init__(self, instance: Instance, engines: list[str]) -> None:
        self._instance, self._engines = instance, engines
        self._is_sparse = is_sparse(instance.pool.clauses, instance.incumbent.bit_count())
        self._histories = {name: _BoundHistory() for name in (*engines, LINEAR)}
        if state := instance.checkpoint.register_state(self._export_state):
            self._is_sparse = state.is_sparse
            self._histories = {name: _BoundHistory(h.work, h.bound, h.increases) for name, h in state.histories.items()}
        self._preferred = engines[-1] if self._is_sparse else engines[0]
        self.delays = dict.fromkeys(self._histories, 1.0 * _RIVAL_DELAY) | {self._preferred: 0.0, LINEAR: _LINEAR_DELAY}
        self.local_search_delay: float = _LOCAL_SEARCH_DELAY
        # A checkpoint cannot store a SAT solver's state, so unless it is preferred, it must not affect the others.
        # They then make the same choices after a resume.
        self.off_clock = None if self._preferred == "maxsat" else "maxsat"

    def _export_state(self) -> schema.PortfolioState:
        histories = {name: schema.BoundHistory(**vars(history)) for name, history in self._histories.items()}
        return schema.PortfolioState(is_sparse=self._is_sparse, histories=histories)

    def record_slice(self, name: str | None, bound: int, work: int) -> str:
        if name:
            history = self._histories[name]
            history.work += work
            if bound > history.bound:
                history.bound = bound
                history.increases.append((history.work, bound))
        names = self._histories if len(self._engines) > 1 else self._engines  # A requested engine is always reported.
        return max(names, key=lambda name: (self._histories[name].bound, name == self._preferred))

    def _get_recency(self, event_work: int) -> float:
        """Return the approximate fraction of the run that preceded the clock value `event_work`: 1 if that is now."""
        start, now = self._instance.work_at_start, self._instance.context.work
        return (max(event_work - start, 0) + _RECENCY_OFFSET) / (now - start + _RECENCY_OFFSET)

    def _get_decay_factor(self, is_slow: bool) -> float:
        """Return 1 until the incumbent has stalled for the threshold (the long one if `is_slow`), then less."""
        stalled_work = self._instance.context.work - self._instance.work_at_upper_bound
        return math.sqrt(min((_LONG_STALL_THRESHOLD if is_slow else _STALL_THRESHOLD) / max(stalled_work, 1), 1))

    def _find_leader(self) -> str:
        """Return the engine with the higher bound after equal work.

        Return the preferred one instead if it has barely started, if it had no bound after that work, or if the formula
        is sparse and its bound at `trend_start` was already above the other's current bound.
        """
        preferred, histories = self._histories[self._preferred], [self._histories[name] for name in self._engines]
        is_far_ahead = preferred.trend_start[1] > min(history.bound for history in histories)
        work = min(history.work for history in histories)
        if preferred.work < _RIVAL_DELAY or (self._is_sparse and is_far_ahead) or not preferred.get_bound_at(work):
            return self._preferred
        return max(self._engines, key=lambda name: (self._histories[name].get_bound_at(work), name == self._preferred))

    def get_search_weight(self, name: str) -> float:
        instance, decay, linear = self._instance, self._get_decay_factor(self._is_sparse), self._histories[LINEAR]
        horizon = 4 * (instance.context.work - instance.work_at_start)  # How far to extrapolate a bound's trend.
        # MaxSAT starts from 0 and gains little with each core, so it trails at first even where it wins.
        if self._is_sparse and self._histories[self._preferred].will_exceed(instance.lower_bound, horizon):
            return 1 if name == self._preferred else _RIVAL_WEIGHT if name == LINEAR else SECONDARY_WEIGHT
        histories = [self._histories[engine] for engine in self._engines]
        if name == LINEAR:
            is_competitive = linear.bound >= max(history.get_bound_at(linear.work) for history in histories)
            return self._is_sparse * (1 if is_competitive else _RIVAL_WEIGHT * decay)  # 0 on a dense formula.
        # While the LP relaxation has the best bound, every engine is its rival.
        weight = _RIVAL_WEIGHT * decay if linear.bound > max(history.bound for history in histories) else 1
        if name == self._find_leader():
            return weight
        return weight * decay * (_RIVAL_WEIGHT if self._is_sparse or name == self._preferred else _UNLIKELY_WEIGHT)

    def get_local_search_weight(self) -> float:
        """The weight is high while local search finds incumbents or no proof is near, and decays otherwise."""
        instance, gap = self._instance, self._instance.attribute_gap
        if gap <= 1:  # The engine's current pass finds any better cover itself.
            return _IDLE_LOCAL_WEIGHT * self._get_decay_factor(self._is_sparse)
        # On a sparse formula, a wide gap counts only if the lower bound has stalled for the later half of the run.
        if gap > _WIDE_GAP and (not self._is_sparse or self._get_recency(instance.work_at_lower_bound) < 0.5):
            return self._get_decay_factor(is_slow=True)
        weight = max(math.sqrt(self._get_recency(instance.work_at_upper_bound)) * _MAX_LOCAL_WEIGHT, _MIN_LOCAL_WEIGHT)
        return weight * self._get_decay_factor(self._is_sparse)


class NativePolicy:
    """Prefers the constraint's kernel if that has a bound or the incumbent is small, and otherwise learnt clauses.

    On a linear constraint the LP relaxation runs too, and is preferred if the rows are sparse.
    """

    off_clock: str | None = None

    def __init__(self, instance: Instance, engines: list[str], constraint: NativeConstraint) -> None:
        self._instance, self.constraint, self._lower_bound = instance, constraint, instance.lower_bound
        self.kernel = constraint.create_kernel(np.arange(constraint.attribute_count)) if "search" in engines else None
        # A loss bound's clause takes about one test for each attribute, and its derivation cannot be paused. A
        # superset of the incumbent is sufficient, and is tested only to measure the work of a test that is not cached.
        start_work, superset = instance.context.work, instance.incumbent | instance.incumbent + 1
        is_sufficient = constraint.condition_on(superset & (1 << constraint.attribute_count) - 1).is_satisfied
        clause_cost = is_sufficient * constraint.attribute_count * (instance.context.work - start_work)
        self.local_search_delay: float = 2 * max(HEURISTIC_DELAY, clause_cost)
        self.delays: dict[str, float] = {NATIVE: 0} if self.kernel else {}
        for name in engines:
            if name == "maxsat" or not self.kernel or self.kernel.competes_with_learning:
                delay = max(_NATIVE_MAXSAT_DELAY * (name == "maxsat"), _LEARNING_DELAY_IN_CLAUSES * clause_cost)
                self.delays[name] = delay if self.delays else clause_cost  # The first search waits for one clause only.
        self._first = self._leader = next(iter(self.delays))
        if rows := constraint.list_cover_rows(np.arange(constraint.attribute_count)):
            is_linear_first = is_sparse(rows.clauses, instance.incumbent.bit_count())
            self.delays[LINEAR] = _NATIVE_LINEAR_DELAY if is_linear_first else _RIVAL_DELAY
            self._first = LINEAR if is_linear_first else self._first

    def record_slice(self, name: str | None, bound: int, work: int) -> str:
        if name and self._instance.lower_bound > self._lower_bound:
            self._leader = name
        self._lower_bound = self._instance.lower_bound
        size = self._instance.incumbent.bit_count()
        if self.kernel and self.kernel.has_bound and not self._has_bound and size > MAX_NATIVE_PICKS:
            self.kernel.refresh(size)  # Its own passes are still short, so it would put off collecting its entries.
        return "search" if self._leader == NATIVE else self._leader

    @property
    def _has_bound(self) -> bool:
        """Whether the kernel has a bound, and the list entries that it needs."""
        return bool(self.kernel and self.kernel.has_bound and self.kernel.max_list_length)

    def get_search_weight(self, name: str) -> float:
        is_large = self._instance.incumbent.bit_count() > MAX_NATIVE_PICKS
        prefers_learning = "search" in self.delays and is_large and not self._has_bound
        if name == ("search" if prefers_learning else self._first):
            return 1
        if name == self._leader:
            return _NATIVE_LEADER_WEIGHT
        if name in (LINEAR, NATIVE) and LINEAR in self.delays:
            return _RIVAL_WEIGHT if name == NATIVE else SECONDARY_WEIGHT
        weight = _NATIVE_MAXSAT_WEIGHT if name == "maxsat" else _NATIVE_RIVAL_WEIGHT
        return weight * _BOUNDED_RIVAL_FACTOR if self._has_bound else weight

    def get_swap_search_weight(self) -> float:
        instance = self._instance
        stalled_work = instance.context.work - instance.work_at_upper_bound
        ratio = (instance.work_at_upper_bound - instance.work_at_start + MILLISECOND) / (stalled_work + 1)
        ratio *= _RIVAL_WEIGHT if instance.attribute_gap <= 1 else 1  # The kernel's pass finds any better set itself.
        return min(max(_SWAP_WEIGHT * ratio, _MIN_SWAP_WEIGHT), _MAX_SWAP_WEIGHT)

    def get_local_search_weight(self) -> float:
        if self._has_bound:
            return _NATIVE_LOCAL_WEIGHT * _BOUNDED_RIVAL_FACTOR
        is_gap_wide = self._instance.attribute_gap > _NATIVE_WIDE_GAP
        return _NATIVE_WIDE_GAP_LOCAL_WEIGHT if is_gap_wide else _NATIVE_LOCAL_WEIGHT
