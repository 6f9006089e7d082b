"""The complete absorbed CNF of a constraint: learnt by lazy enumeration, or listed by one scan."""

from satreduce import limits
from satreduce.errors import LimitError
from satreduce.runtime.cost_model import MILLISECOND
from satreduce.solver.cnf.absorption import absorb
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.cnf.masks import list_set_bits, to_mask
from satreduce.solver.constraints.base import Constraint
from satreduce.solver.constraints.clauses import ClauseConstraint, expand_if_faster, get_scan_cost
from satreduce.solver.engines.interface import EnumerationRequest
from satreduce.solver.lazy_enumeration import enumerate_until_complete
from satreduce.solver.pool import ClausePool

_IMMEDIATE_SCAN_WORK = 20 * MILLISECOND  # A scan that costs no more than this happens at once.


class _FullScanPool(ClausePool):
    """Learns clauses lazily until that has cost as much as a scan, and then lists them all."""

    def __init__(self, constraint: Constraint) -> None:
        self._scan_due_work = constraint.context.work + get_scan_cost(constraint) - _IMMEDIATE_SCAN_WORK
        super().__init__(constraint)

    def load_more_clauses(self, *, force: bool = False) -> bool:
        limits.check_formula_size(len(self.clauses), self.constraint.attribute_count)
        is_due = force or self.context.work >= self._scan_due_work
        if self.is_complete or not is_due or not isinstance(self.constraint, ClauseConstraint):
            return False
        capacity = min(limits.MAX_CLAUSES, self.constraint.max_clause_count)
        self.clauses, self.is_complete = self.constraint.scan_clauses(capacity)
        if not self.is_complete:
            raise LimitError(
                f"building the whole formula takes more than the limit of {capacity:,} clauses at once. "
                "The commands minimum, all, count and core do not need it."
            )
        return True


def _find_unit_clauses(constraint: Constraint, core: list[int]) -> list[Clauses]:
    """Return the unit clause of each attribute of `core`. `constraint` must have all other attributes selected."""
    if len(core) < 2:
        return [constraint.find_violated_clauses()[:1]] if core else []
    low_half, high_half = core[: len(core) // 2], core[len(core) // 2 :]
    low_clauses = _find_unit_clauses(constraint.condition_on(to_mask(high_half)), low_half)
    return low_clauses + _find_unit_clauses(constraint.condition_on(to_mask(low_half)), high_half)


def find_core_clauses(constraint: Constraint, core: int | None = None) -> Clauses:
    """Return the unit clauses of `constraint`, with their row pairs. `core` is computed unless it is given."""
    all_attributes = (1 << constraint.attribute_count) - 1
    core = sum(constraint.iter_critical_attributes(all_attributes)) if core is None else core
    units = _find_unit_clauses(constraint.condition_on(all_attributes ^ core), list_set_bits(core))
    return Clauses.concatenate([Clauses.from_ints(constraint.attribute_count), *units])


def build_full_cnf(constraint: Constraint) -> Clauses:
    """Return the clauses that contain no other clause, shortest first. Raise `LimitError` if there are too many."""
    constraint = expand_if_faster(constraint)
    context, units = constraint.context, find_core_clauses(constraint)
    pool = _FullScanPool(constraint.condition_on(units.get_attributes()))
    context.get_status = lambda: f"{len(pool.clauses):,} clauses so far"
    # Once all minimal covers of the pool are sufficient, the pool is equivalent to the constraint.
    for _ in enumerate_until_complete(pool, EnumerationRequest([1] * constraint.attribute_count), "search"):
        context.add_work(0)
    context.get_status = lambda: f"absorbing {len(pool.clauses):,} clauses"
    return Clauses.concatenate([units, absorb(pool.clauses, context)])
