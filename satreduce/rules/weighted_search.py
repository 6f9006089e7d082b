"""The local search for a small `WeightedRuleModel`: it adds, replaces and removes rules while the loss falls."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from satreduce.kernels.compiler import Float64Array, Float64Matrix, Int32Array, Int32Matrix, Int64Array
from satreduce.kernels.rule_learning import weighted as kernels
from satreduce.queries.relevance import find_interacting_sets
from satreduce.rules.condition_space import ConditionCodec
from satreduce.rules.weighted_model import WeightedRule, WeightedRuleModel
from satreduce.runtime.context import SolveContext
from satreduce.runtime.cost_model import MILLISECOND
from satreduce.solver.cnf.masks import list_set_bits

_MAX_LENGTH = 12
_MAX_PROPOSALS, _MAX_RANDOM_STARTS, _RANDOM_START_CELLS = 2, 8, 2**17
_PASS_COUNT, _PASS_SWEEPS, _FINAL_SWEEPS = 2, 3, 5
_MAX_WORK, _INTERACTION_WORK = 2_000 * MILLISECOND, 10 * MILLISECOND
_SAMPLE_SIZE = 4096  # A rule is grown on about this many rows, and on more after one is rejected.
_REFIT_GROWTH = 1.1  # All weights are refitted whenever the number of rules has grown by this factor.
_NO_CONDITIONS = np.empty((0, 4), np.int32)


class _Proposal(NamedTuple):
    score: float  # The estimated gain, less the penalties.
    rule: WeightedRule


class WeightedRuleSearch:
    """Learns `model`, with rules of at most `max_size` conditions that `min_support` rows support."""

    def __init__(
        self, codec: ConditionCodec, labels: Int32Array, max_size: int | None, min_support: int, context: SolveContext
    ) -> None:
        self._space, self._labels, self._context = codec.space, labels, context
        self._max_length, self._min_support = (
            _MAX_LENGTH if max_size is None else min(max_size, _MAX_LENGTH),
            min_support,
        )
        self.model, self._priors = WeightedRuleModel(labels, context), np.bincount(labels) / len(labels)
        self._sample_sizes = [_SAMPLE_SIZE] * len(self._priors)
        self._matched_rows, self._histogram = np.empty_like(labels), np.empty((self._space.starts[-1], 2))
        self._coarse, self._rng = codec.build_coarse_table(), np.random.RandomState(0)
        self._cells: list[tuple[Int64Array, Int32Matrix]] = []
        self._work_limit = math.inf if context.deadline.limit < math.inf else _MAX_WORK

    @property
    def _has_work_left(self) -> bool:
        return self._context.work < self._work_limit

    @property
    def _penalties(self) -> Float64Array:
        return np.asarray(self.model.penalty_factor * self._space.penalties)

    def run(self) -> None:
        """Search until no change helps, or else until the time limit or, without one, for about `_MAX_WORK`."""
        model = self.model
        if not (self._max_length and len(self._priors) > 1 and len(self._space.kinds)):
            return
        self._context.get_status = lambda: f"{sum(map(len, model.rules)):,} rules so far"
        self._cells = list(self._iter_interaction_cells())
        self._add_first_rules()
        for _ in range(_PASS_COUNT):
            self._add_rules()
            model.refit(_PASS_SWEEPS)
            model.estimate_noise_rate()
            model.refit(_PASS_SWEEPS)
            for decision in range(len(self._priors)):
                self._revise_rules(decision)
            if not self._has_work_left:
                break
        model.refit(_FINAL_SWEEPS if self._has_work_left else 1)

    def _iter_interaction_cells(self) -> Iterator[tuple[Int64Array, Int32Matrix]]:
        """For each interacting set, yield each row's cell, and each cell's conditions."""
        coarse = self._coarse
        for selected in find_interacting_sets(coarse.table, _INTERACTION_WORK)[1 : self._max_length]:
            attributes, cells = list_set_bits(selected), np.zeros(len(self._labels), np.int64)
            for attribute in attributes:
                keys = cells * len(coarse.conditions[attribute]) + coarse.table.codes[attribute]
                _, first_rows, cells = np.unique(keys, return_index=True, return_inverse=True)
            columns = [np.array(coarse.conditions[a], np.int32)[coarse.table.codes[a, first_rows]] for a in attributes]
            yield cells, np.stack(columns, axis=1)

    def _add_first_rules(self) -> None:
        """Give each decision its best rule, so that none is predicted only for lack of a rule."""
        for decision, rules in enumerate(self.model.rules):
            if self._has_work_left and (proposals := self._propose_rules(decision)) and proposals[0].score > 0:
                rules.append(proposals[0].rule)
        self.model.refit(_FINAL_SWEEPS)

    def _add_rules(self) -> None:
        """Add the best proposal of any decision, until those of each are rejected. Scores are refreshed lazily."""
        model, refit_count = self.model, 0.0
        scores = dict.fromkeys(range(len(self._priors)), math.inf)
        proposals: dict[int, list[_Proposal]] = {}  # Only those made since the last change.
        while scores and self._has_work_left:
            if (decision := max(scores, key=scores.__getitem__)) not in proposals:
                proposals[decision] = self._propose_rules(decision)
                scores[decision] = max((proposal.score for proposal in proposals[decision]), default=0)
            elif any(model.try_change(decision, None, proposal.rule) for proposal in proposals.pop(decision)):
                proposals.clear()
                if (rule_count := sum(map(len, model.rules))) >= refit_count:
                    model.refit(1)
                    refit_count = rule_count * _REFIT_GROWTH
                if len(self._priors) == 2:  # A rule for one of two decisions changes what the other one needs.
                    scores.setdefault(1 - decision, math.inf)
            elif self._sample_sizes[decision] < len(self._labels):
                self._sample_sizes[decision] *= 4
                scores[decision] /= 4
            else:
                del scores[decision]

    def _revise_rules(self, decision: int) -> None:
        """Try to remove each rule, unless it is the only one of `decision`; and otherwise to grow it again."""
        model = self.model
        for conditions in [rule.conditions for rule in model.rules[decision]]:
            rule = next(rule for rule in model.rules[decision] if rule.conditions is conditions)
            if not self._has_work_left or (model.rules[decision][1:] and model.try_change(decision, rule, None)):
                continue
            state = self._sample_rows(decision, model.compute_derivatives_without(decision, rule))
            grown = self._grow_rule(state, conditions)[1]
            if not np.array_equal(grown, conditions) and (replacement := self._create_rule(decision, grown)):
                model.try_change(decision, rule, replacement)

    def _propose_rules(self, decision: int) -> list[_Proposal]:
        """Return the best valid rules that grow from nothing, from an interaction's cell or from random conditions."""
        state = self._sample_rows(decision, self.model.compute_derivatives(decision))
        best_score, starts, derivatives = 0.0, [_NO_CONDITIONS], state.derivatives.take(state.rows, axis=0)
        for cells, conditions in self._cells:
            gradients, hessians = (np.bincount(cells.take(state.rows), values) for values in derivatives.T)
            self._context.add_work(6 * len(derivatives))
            cell = (gains := gradients * abs(gradients) / (2 * (hessians + 1))).argmax()
            if (score := gains[cell] - self._penalties[conditions[cell, :, 0]].sum()) > best_score:
                best_score, starts[1:] = score, [conditions[cell]]
        starts += self._sample_starts(state.rows, derivatives[:, 0])
        grown = sorted((self._grow_rule(state, start) for start in starts), key=lambda pair: -pair[0])
        rules = ((score, self._create_rule(decision, conditions)) for score, conditions in grown)
        return list(islice((_Proposal(score, rule) for score, rule in rules if rule), _MAX_PROPOSALS))

    def _sample_starts(self, rows: Int32Array, gradients: Float64Array) -> list[Int32Matrix]:
        """Return single conditions that hold for rows which need a higher score. A large table gets fewer."""
        coarse, totals = self._coarse, gradients.clip(0).cumsum()
        count = min(_MAX_RANDOM_STARTS, _RANDOM_START_CELLS // self._space.bins.size)
        rows = rows[totals.searchsorted(self._rng.rand(count) * totals[-1])]
        attributes = self._rng.permutation(len(coarse.conditions))
        conditions = (
            coarse.conditions[a][coarse.table.codes[a, row]] for a, row in zip(attributes, rows, strict=False)
        )
        return [np.array([condition], np.int32) for condition in conditions]

    def _sample_rows(self, decision: int, derivatives: Float64Matrix) -> kernels.GrowthState:
        """Return the state for growing rules on all rows or on a sample, whose `derivatives` it reweights in place."""
        rows = self.model.all_rows
        if len(rows) > self._sample_sizes[decision]:
            # Sample systematically, in proportion to the derivatives, and reweight so that their sums are unbiased.
            sizes = abs(derivatives[:, 0]) + derivatives[:, 1]
            probabilities = np.minimum(sizes * (self._sample_sizes[decision] / sizes.sum()), 1)
            rows = np.flatnonzero(np.diff(probabilities.cumsum().astype(np.int64), prepend=0)).astype(np.int32)
            derivatives[rows] /= probabilities[rows, None]
            self._context.add_work(10 * len(sizes))
        gradient, hessian = np.einsum("ij->j", derivatives.take(rows, axis=0))
        scratch = self._matched_rows, self._histogram, np.empty(4, np.int64)
        return kernels.GrowthState(rows, derivatives, gradient, hessian, *scratch, work=np.zeros(1, np.int64))

    def _grow_rule(self, state: kernels.GrowthState, start: Int32Matrix) -> tuple[float, Int32Matrix]:
        space = self._space._replace(penalties=self._penalties)
        conditions = np.empty((self._max_length, 4), np.int32)
        conditions[: len(start)], state.work[0] = start, 0
        length, score = kernels.grow_rule(space, state, conditions, len(start))
        self._context.add_work(state.work[0])
        return score, conditions[:length]

    def _create_rule(self, decision: int, conditions: Int32Matrix) -> WeightedRule | None:
        """Return the rule, or None unless it is new and has the minimum support and a lift above 1."""
        if self._space.wildcard and (conditions[:, 1] + 1 == self._space.starts[conditions[:, 0] + 1]).any():
            return None  # A start may test for a missing value, which a wildcard cannot be.
        count = kernels.filter_rows(self._space, conditions, -1, self.model.all_rows, self._matched_rows)
        rows = self._matched_rows[:count].copy()
        support = np.count_nonzero(self._labels.take(rows) == decision)
        if not len(conditions) or support < self._min_support or support <= count * self._priors[decision]:
            return None
        if any(np.array_equal(rule.rows, rows) for rule in self.model.rules[decision] if len(rule.rows) == count):
            return None
        return WeightedRule(conditions, rows, float(self._space.penalties[conditions[:, 0]].sum()))
