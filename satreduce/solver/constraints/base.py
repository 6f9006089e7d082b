"""The constraint interface: what the solver knows about which sets of attributes are sufficient.

A constraint is monotone: every superset of a sufficient set is sufficient. It is therefore equivalent to a CNF of
positive literals, which may be far too large to list. The solver asks for violated clauses instead, as in the implicit
hitting set method. A new kind of constraint implements the two abstract methods of `Constraint`, and then works in
every query and engine. Two subclasses let it do better: `NativeConstraint` supplies a search kernel, and
`clauses.ClauseConstraint` can list its clauses. A set of attributes is an integer bit mask.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol, Self

from satreduce.kernels.compiler import Float64Array, Int64Array, Int64Matrix, UInt64Array
from satreduce.runtime import cost_model
from satreduce.runtime.checkpoint.scope import CheckpointScope
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.cnf.masks import gather_bits, list_set_bits, scatter_bits, to_mask
from satreduce.text.printing import Degree

SAMPLE_SIZE = 128  # The maximum number of clauses that `find_violated_clauses` returns.
GUIDE_WORDS = 256  # The usual `SearchKernel.guide_word_count`.


class Constraint(ABC):
    """A monotone condition on sets of `attribute_count` attributes, with some attributes already selected."""

    attribute_count: int
    context: SolveContext
    is_monotone = True  # False only in `subsets.SubsetConstraint`, which the clause-based searches must not get.

    @abstractmethod
    def condition_on(self, selected: int) -> Self:
        """Return the constraint that remains when `selected` is selected too. Successive calls share their work."""

    @abstractmethod
    def find_violated_clauses(self) -> Clauses:
        """Return a few short implied clauses without a selected attribute, shortest first; none iff `is_satisfied`."""

    @property
    def is_satisfied(self) -> bool:
        """Whether the selected attributes are sufficient."""
        return not self.find_violated_clauses()

    def project_onto(self, attributes: Int64Array) -> Constraint:
        """Return the constraint in which only `attributes` can be selected, and attribute i is `attributes[i]`."""
        return ProjectedConstraint(self, attributes)

    def find_initial_solution(self) -> int | None:
        """Return a sufficient set to minimise by deletion, or None if a greedy cover of violated clauses is faster."""
        return None

    def expand_clauses(self) -> Clauses | None:
        """Return an equivalent CNF, shortest clause first, if it is small and enumeration is faster on it."""
        return None

    def get_recorded_measure(self, selected: int) -> Degree | None:
        """Return the measure of `selected`, if a test has already computed it and found the set sufficient."""
        return None

    def iter_critical_attributes(self, sufficient: int) -> Iterator[int]:
        """Yield, as disjoint masks, the attributes that `sufficient` cannot lose. For all attributes: the core."""
        return self._iter_critical(sufficient)

    def _iter_critical(self, sufficient: int) -> Iterator[int]:
        if sufficient and not self.is_satisfied:
            yield from [sufficient] if sufficient.bit_count() == 1 else self._bisect_critical(sufficient)

    def _bisect_critical(self, sufficient: int) -> Iterator[int]:
        """All tests within one half of `sufficient` share the work of conditioning on the other half."""
        attributes = list_set_bits(sufficient)
        low_half = sufficient & ((1 << attributes[len(attributes) // 2]) - 1)
        high_half = sufficient ^ low_half
        yield from self.condition_on(high_half)._iter_critical(low_half)
        yield from self.condition_on(low_half)._iter_critical(high_half)


class SearchKernel(Protocol):
    """A compiled branch and bound for one kind of constraint, as `kernels.constraints.search` builds it."""

    search: Callable[..., tuple[int, int, int]]
    # Returns the calling thread's first argument of `search`, given its list buffer and stack frames. It is picklable.
    get_state: Callable[[UInt64Array, Int64Matrix], object]
    max_list_length: int  # The number of entries that each level needs in the list buffer.
    guide_word_count: int  # How many words of learnt clauses each node reads to choose its branches.
    competes_with_learning: bool  # Whether a search on learnt clauses alone can be faster than this kernel.
    has_bound: bool  # Whether it has a lower bound at any depth. It then chooses each branch of a node anew.

    def attach_checkpoint(self, checkpoint: CheckpointScope) -> None:
        """Store in `checkpoint` what the kernel learns, and restore it if it is there."""

    def refresh(self, max_picks: int) -> None:
        """Take in what has been learnt, for a search of up to `max_picks` picks. Any change replaces `get_state`."""

    def exclude(self, cover: int) -> bool:
        """Try to tighten the kernel's relaxation so that it omits `cover`, without a clause. Return whether it does."""


class CoverRows(NamedTuple):
    """Linear inequalities: a sufficient set has at least `counts[i]` attributes of `clauses[i]`."""

    clauses: Clauses
    counts: Int64Array


class NativeConstraint(Constraint):
    """A constraint on which `search` branches directly, since its clauses are weak or expensive to generate."""

    selected: int
    is_nearly_lossless = False  # Whether a minimum for `get_zero_loss_constraint` is likely to be a minimum here too.

    @abstractmethod
    def create_kernel(self, attributes: Int64Array) -> SearchKernel | None:
        """Return the kernel for the projection onto `attributes`, or None if the input is too large for one."""

    @abstractmethod
    def estimate_flips(self, attributes: Int64Array) -> Float64Array:
        """Return how far from sufficient `selected` is when each of `attributes` joins it, or each leaves it.

        This guides a swap search. The unit is arbitrary. A value of 0 or less means that the set may be sufficient.
        """

    def list_cover_rows(self, attributes: Int64Array) -> CoverRows | None:
        """Return the known inequalities on `attributes`, tightest first; or None if the constraint is not linear.

        With them the LP relaxation runs. The result is the same object until more are known.
        """
        return None

    def get_zero_loss_constraint(self) -> Constraint | None:
        """Return a stricter constraint with inexpensive clauses, if there is one. Its solutions are incumbents."""
        return None

    def project_onto(self, attributes: Int64Array) -> NativeConstraint:
        return _ProjectedNativeConstraint(self, attributes)


class ProjectedConstraint[Inner: Constraint](Constraint):
    """The result of `inner.project_onto(attributes)`."""

    def __init__(self, inner: Inner, attributes: Int64Array) -> None:
        self._inner, self._attributes = inner, attributes
        self.attribute_count, self.context = len(attributes), inner.context

    def condition_on(self, selected: int) -> Self:
        return type(self)(self._inner.condition_on(scatter_bits(selected, self._attributes)), self._attributes)

    def find_violated_clauses(self) -> Clauses:
        return self._project_clauses(self._inner.find_violated_clauses())

    @property
    def is_satisfied(self) -> bool:
        return self._inner.is_satisfied

    def find_initial_solution(self) -> int | None:
        if (solution := self._inner.find_initial_solution()) is None:
            return None
        solution = gather_bits(solution, self._attributes)  # This may drop attributes that it needs.
        return solution if self.condition_on(solution).is_satisfied else (1 << self.attribute_count) - 1

    def expand_clauses(self) -> Clauses | None:
        return None if (clauses := self._inner.expand_clauses()) is None else self._project_clauses(clauses)

    def _project_clauses(self, clauses: Clauses) -> Clauses:
        self.context.add_work(cost_model.estimate_renumbering(clauses.masks.size))
        return clauses.project_onto(self._attributes).sort_by_length()


class _ProjectedNativeConstraint(ProjectedConstraint[NativeConstraint], NativeConstraint):
    @property
    def selected(self) -> int:  # type: ignore[override]
        return gather_bits(self._inner.selected, self._attributes)

    @property
    def is_nearly_lossless(self) -> bool:  # type: ignore[override]
        return self._inner.is_nearly_lossless

    def create_kernel(self, attributes: Int64Array) -> SearchKernel | None:
        return self._inner.create_kernel(self._attributes[attributes])

    def estimate_flips(self, attributes: Int64Array) -> Float64Array:
        return self._inner.estimate_flips(self._attributes[attributes])

    def list_cover_rows(self, attributes: Int64Array) -> CoverRows | None:
        return self._inner.list_cover_rows(self._attributes[attributes])

    def get_zero_loss_constraint(self) -> Constraint | None:
        constraint = self._inner.get_zero_loss_constraint()
        return constraint and constraint.project_onto(self._attributes)

    def iter_critical_attributes(self, sufficient: int) -> Iterator[int]:
        for critical in self._inner.iter_critical_attributes(scatter_bits(sufficient, self._attributes)):
            yield gather_bits(critical, self._attributes)


def minimize_by_deletion(constraint: Constraint, attributes: list[int]) -> int:
    """Return what remains of the sufficient set `attributes` when each in turn is deleted unless it is needed.

    The tests within each half of the list share the work of conditioning on the other half, as in QuickXplain.
    """
    if not attributes or constraint.is_satisfied:
        return 0
    if not constraint.is_monotone:
        needed = to_mask(attributes)
        for attribute in attributes:
            needed ^= constraint.condition_on(needed ^ 1 << attribute).is_satisfied << attribute
        return needed
    if len(attributes) == 1:
        return to_mask(attributes)
    first_half, second_half = attributes[: len(attributes) // 2], attributes[len(attributes) // 2 :]
    needed = minimize_by_deletion(constraint.condition_on(to_mask(second_half)), first_half)
    return needed | minimize_by_deletion(constraint.condition_on(needed), second_half)
