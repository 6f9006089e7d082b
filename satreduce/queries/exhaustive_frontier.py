"""The frontier of a measure that is not monotone. A proof tests every set of a size, or of a lower weight."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction

from satreduce.kernels.compiler import Int64Array
from satreduce.measures.label_counts import CountMeasure
from satreduce.queries.frontier import Frontier
from satreduce.solver.cnf.masks import to_mask
from satreduce.solver.constraints.subsets import SubsetConstraint
from satreduce.solver.exhaustive import ExhaustiveSolver, NoSufficientSetError, iter_subsets


class ExhaustiveFrontier(Frontier):
    """A set may lose less than `full_loss`, that of all attributes. A curve ends at the first that loses no more."""

    def __init__(self, measure: CountMeasure, free: Int64Array, full_loss: Fraction) -> None:
        super().__init__(measure, free, measure.build_constraint)
        self._count_measure, self._full_loss, self.min_loss = measure, full_loss, Fraction(0)

    def is_final_loss(self, loss: Fraction) -> bool:
        return loss - self._resolution < self._full_loss

    def seed_from_reduct(self, max_size: int) -> None:
        """Do nothing: the subsets of a reduct need not be good."""

    def prove_sizes(self, max_size: int) -> None:
        while (size := self.proven_count) <= min(max_size, len(self._free)) and not self.is_final_loss(
            self.best[size - 1][1]
        ):
            next(self.iter_greedy_sets(self._unit_weights, selected=self.best[size - 1][0]))
            constraint = self._build_free_bound(self.best[size][1])
            for members, _ in iter_subsets(constraint, self._unit_weights, size):
                if self.is_min_loss(self.best[size][1]):
                    break
                if members.shape[1] == size and len(members := members[constraint.check_sets(members)]):
                    sets = constraint.restore_members(members)
                    self._update_size(to_mask(members[self._count_measure.compute_member_losses(sets).argmin()]), size)
                    constraint = self._build_free_bound(self.best[size][1])
            self.proven_count += 1

    def iter_weight_frontier(self, weights: Sequence[int]) -> Iterator[tuple[int, Fraction]]:
        loss, lower_bound = self.best[0][1], 0
        with suppress(NoSufficientSetError):
            while not self.is_final_loss(loss):
                solver = ExhaustiveSolver(weights)
                solver.lower_bound = lower_bound
                solver.solve(self._build_free_bound(loss))
                lower_bound, loss = solver.lower_bound, self.compute_loss(solver.incumbent)
                yield solver.incumbent, loss

    def _build_free_bound(self, loss: Fraction) -> SubsetConstraint:
        constraint = self._count_measure.build_constraint(loss - self._resolution)
        return constraint.condition_on(self._measure.selected).project_onto(self._free)

    def _record_set(self, selected: int, loss: Fraction) -> None:
        if (size := selected.bit_count()) == len(self.best) or loss <= self.best[size][1] - self._resolution:
            self.best[size : size + 1] = [(selected, loss)]
