"""The state that all heuristics share: the set under construction, and the record of its steps."""

from collections.abc import Iterable, Mapping, Sequence

from satreduce.heuristics.ranking import GainRanker
from satreduce.heuristics.results import Action, Step
from satreduce.measures.losses import MeasureValue
from satreduce.measures.pair_counts import PairCounts
from satreduce.problem.problems import TableProblem
from satreduce.solver.cnf.greedy import find_greedy_cover
from satreduce.solver.cnf.masks import list_set_bits, to_mask
from satreduce.solver.constraints.base import Constraint, minimize_by_deletion
from satreduce.solver.constraints.clauses import ClauseConstraint


class Selection:
    """A growing set of attributes, which starts with the required ones.

    `picks` lists the set in selection order, and `selected` is its bit mask. `allowed` is the mask of the attributes
    that are not forbidden, and `candidates` lists those of them that are not selected.
    """

    def __init__(self, problem: TableProblem, is_recording: bool, seed: int) -> None:
        self.problem, self.relation, self.seed = problem, problem.relation, seed or 0
        self.allowed = problem.all_attributes ^ problem.forbidden
        self.ranker = GainRanker(problem.costs, len(problem.names))
        self.picks = list_set_bits(problem.required)
        self.selected = problem.required
        self.candidates = problem.free_indices
        self.is_recording = is_recording
        self.steps: list[Step] = []
        self._residual: Constraint = problem.constraint
        if self.picks:
            self.record_step("require", self.picks, {})

    def count_row_pairs(self) -> PairCounts:
        """Count the entries of the discernibility matrix that `selected` leaves uncovered."""
        return self.relation.pair_relation.count_row_pairs(self.allowed).condition_on(self.selected)

    def count_class_pairs(self) -> PairCounts:
        """Count the pairs of classes that the criterion must separate and that `selected` does not."""
        return self.relation.pair_relation.count_class_pairs(self.allowed).condition_on(self.selected)

    @property
    def is_sufficient(self) -> bool:
        self._residual = self._residual.condition_on(self.selected)
        return self._residual.is_satisfied

    def is_unfinished(self, pairs: PairCounts) -> bool:
        """Return whether any of `pairs` remains or, under a loss bound, whether the set is still insufficient."""
        return not self.is_sufficient if self.problem.spec.has_loss_bound else pairs.pair_count > 0

    def add(self, attributes: Sequence[int]) -> None:
        self.picks += attributes
        self.selected |= to_mask(attributes)
        for attribute in attributes:
            self.candidates = self.candidates[self.candidates != attribute]

    def record_step(
        self,
        action: Action,
        attributes: Iterable[int],
        measures: Mapping[str, MeasureValue],
        scores: Iterable[tuple[int, MeasureValue]] = (),
        pairs: tuple[tuple[int, int], ...] | None = None,
    ) -> None:
        """Append a `Step` to `steps`. `attributes` and `scores` give attributes by index."""
        names = self.problem.names
        picks = tuple(names[attribute] for attribute in attributes)
        score_by_name = {names[attribute]: score for attribute, score in scores}
        self.steps.append(Step(action=action, attributes=picks, measures=measures, scores=score_by_name, pairs=pairs))

    def complete_for(self, problem: TableProblem) -> None:
        """Continue on the stricter `problem`: add greedy covers of violated clauses until the set is sufficient."""
        self.problem, self._residual = problem, problem.constraint
        while not self.is_sufficient:
            candidates, weights = self.candidates, [problem.weights[attribute] for attribute in self.candidates]
            cover = find_greedy_cover(self._residual.find_violated_clauses().project_onto(candidates), weights)
            self.add(picks := candidates[cover].tolist())
            self.record_step("add", picks, {})

    def prune(self) -> None:
        """Visit each optional attribute once, in selection order, and delete it if the others are sufficient."""
        constraint, retained = self.problem.constraint, self.problem.required
        # An attribute that is critical in a subsample needs no test on all the rows.
        if isinstance(constraint, ClauseConstraint) and (subsample := constraint.create_subsample()):
            retained |= sum(subsample.condition_on(retained).iter_critical_attributes(self.selected ^ retained))
        if untested := [attribute for attribute in self.picks if not retained >> attribute & 1]:
            retained |= minimize_by_deletion(constraint.condition_on(retained), untested)
        for attribute in untested:
            if not retained >> attribute & 1:
                self.record_step("delete", [attribute], {})
                self.picks.remove(attribute)
        self.selected = retained
