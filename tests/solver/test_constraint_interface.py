"""A new kind of constraint needs only the abstract methods of `Constraint`."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pytest
from agreement import ENGINES
from oracle import find_minimal_sets, make_random_clauses

from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.cnf.masks import list_set_bits, to_ints, to_mask
from satreduce.solver.constraints.base import Constraint
from satreduce.solver.counting import HittingSetCounter
from satreduce.solver.engines.interface import EnumerationRequest
from satreduce.solver.lazy_enumeration import enumerate_covers
from satreduce.solver.minimum import MinimumHittingSetSolver


@dataclass
class DoubleCoverConstraint(Constraint):
    """Each of `rows` must contain two selected attributes."""

    attribute_count: int
    context: SolveContext
    rows: list
    selected: int = 0

    def condition_on(self, selected):
        return replace(self, selected=self.selected | selected)

    def find_violated_clauses(self):
        masks = [row & ~self.selected for row in self.rows if (row & self.selected).bit_count() < 2]
        return Clauses.from_ints(self.attribute_count, masks).sort_by_length()


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("is_projected", [False, True])
def test_a_new_constraint_works_in_every_query(engine, is_projected, rng, scaled_work_clock):
    for _ in range(8):
        rows, weights = make_random_clauses(rng, 9, 8, [2, 4, 5, 6]), [rng.randint(1, 4) for _ in range(9)]
        reducts = find_minimal_sets(lambda subset, rows=rows: all(len(row & subset) > 1 for row in rows), set(range(9)))
        if is_projected:  # Attribute 0 is selected, and attribute a + 1 is renumbered as a.
            constraint = DoubleCoverConstraint(10, SolveContext(), [to_mask(row) << 1 for row in rows])
            constraint = constraint.condition_on(1).project_onto(np.arange(1, 10))
        else:
            constraint = DoubleCoverConstraint(9, SolveContext(), list(map(to_mask, rows)))

        solver = MinimumHittingSetSolver(weights, engine)
        solver.solve(constraint)
        assert solver.is_solved and frozenset(list_set_bits(solver.incumbent)) in reducts
        assert solver.lower_bound == min(sum(weights[attribute] for attribute in reduct) for reduct in reducts)
        assert solver.core == to_mask(frozenset.intersection(*reducts))

        batches = enumerate_covers(constraint, EnumerationRequest(weights), engine)
        assert sorted(cover for batch in batches for cover in to_ints(batch)) == sorted(map(to_mask, reducts))

        counter = HittingSetCounter(9, with_occurrences=False)
        counter.solve(constraint, EnumerationRequest(weights), engine)
        assert counter.count_by_size() == Counter(map(len, reducts))
