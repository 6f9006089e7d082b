"""An additive model of weighted rules on the training rows, and its penalised likelihood.

A decision's score for a row is its intercept plus the weights of its rules that match the row. The row's label follows
the softmax of the scores or, with the probability `noise_rate`, is drawn at random. That bounds the loss of a wrong
label, so a rule gains little by fitting one.
"""

from dataclasses import dataclass

import numpy as np

from satreduce.kernels.compiler import Float64Array, Float64Matrix, Int32Array, Int32Matrix
from satreduce.kernels.rule_learning import weighted as kernels
from satreduce.runtime.context import SolveContext

# Both penalties grow linearly with the noise rate. The rate starts high, since a model that overfits underestimates it.
_PENALTY_FACTOR, _PENALTY_PER_NOISE, _MAX_PENALTY_FACTOR = 0.27, 1.2, 0.51
# A weight's penalty is mostly linear, since a quadratic one would reward splitting a rule into near-copies.
_SLOPE, _SLOPE_PER_NOISE, _RIDGE, _INTERCEPT_RIDGE = 0.3, 3, 0.03, 0.01
_INITIAL_NOISE_RATE, _MIN_NOISE_RATE, _MAX_NOISE_RATE, _EM_STEP_COUNT = 0.3, 0.01, 0.5, 10
_FULL_PENALTY_ROWS = 30  # Penalties are lower if the table or its mean class is smaller: few rows pay for no rule.
_NEW_RULE_STEPS, _CHANGE_SWEEPS, _MIN_IMPROVEMENT = 4, 2, 1e-6
_WORK_PER_ROW, _CALL_OVERHEAD = 8, 2_000


@dataclass(frozen=True, eq=False)
class WeightedRule:
    conditions: Int32Matrix  # As in `kernels.rule_learning.weighted`.
    rows: Int32Array  # The matched rows.
    complexity: float  # The sum of `ConditionSpace.penalties`, before the model's `penalty_factor`.
    weight: float = 0


class WeightedRuleModel:
    """The model for `labels`, which number the decisions. `rules` stays valid if an exception stops a method."""

    def __init__(self, labels: Int32Array, context: SolveContext) -> None:
        counts = np.bincount(labels)
        self.rules: list[list[WeightedRule]] = [[] for _ in counts]
        self.all_rows, self._context = np.arange(len(labels), dtype=np.int32), context
        self._log_priors, self._offsets = np.log(counts / len(labels)), np.zeros(len(counts))
        exponentials = np.exp(self._log_priors)[:, None].repeat(len(labels), axis=1)
        self._scores = kernels.Scores(exponentials, np.ones(len(labels)), labels, 0.0)
        self._label_indices = labels.astype(np.intp) * len(labels) + self.all_rows
        table_scale = min(len(labels) / _FULL_PENALTY_ROWS, 1) ** 2
        self._scale = table_scale * min(counts.mean() / _FULL_PENALTY_ROWS, 1) ** 0.5
        self._set_noise_rate(table_scale * _INITIAL_NOISE_RATE)

    @property
    def intercepts(self) -> list[float]:
        return list((self._log_priors + self._offsets).tolist())

    def _set_noise_rate(self, rate: float) -> None:
        self.noise_rate, scale = rate, self._scale
        self.penalty_factor = scale * min(_PENALTY_FACTOR + _PENALTY_PER_NOISE * rate, _MAX_PENALTY_FACTOR)
        self._slope = scale * (_SLOPE + _SLOPE_PER_NOISE * rate)
        self._scores = self._scores._replace(noise_odds=rate / len(self.rules) / (1 - rate))

    def _compute_label_probabilities(self) -> Float64Array:
        self._context.add_work(_CALL_OVERHEAD + _WORK_PER_ROW * len(self.all_rows))
        return self._scores.exponentials.take(self._label_indices) / self._scores.totals

    def estimate_noise_rate(self) -> None:
        probabilities = self._compute_label_probabilities()
        for _ in range(_EM_STEP_COUNT):
            odds = self._scores.noise_odds
            rate = float((odds / (probabilities + odds)).mean())
            self._set_noise_rate(min(max(rate, _MIN_NOISE_RATE), _MAX_NOISE_RATE))

    def compute_derivatives(self, decision: int) -> Float64Matrix:
        derivatives = np.empty((len(self.all_rows), 2))
        kernels.compute_derivatives(self._scores, decision, derivatives)
        self._context.add_work(_CALL_OVERHEAD + _WORK_PER_ROW * len(self.all_rows))
        return derivatives

    def _compute_loss(self, rules: list[WeightedRule], offset: float) -> float:
        """Return the loss, without the penalties of all decisions but the one that has `rules` and `offset`."""
        log_likelihood = np.log(self._compute_label_probabilities() + self._scores.noise_odds).sum()
        penalty = sum(
            self.penalty_factor * rule.complexity + (self._slope + _RIDGE * rule.weight / 2) * rule.weight
            for rule in rules
        )
        return float(penalty + _INTERCEPT_RIDGE * offset**2 / 2 - log_likelihood)

    def _sweep(self, decision: int, rules: list[WeightedRule], offset: float) -> tuple[list[WeightedRule], float]:
        """Take a Newton step on the weight of each of `rules` and on the intercept's `offset`, and return both."""
        scores, row_count = self._scores, len(self.all_rows) + sum(len(rule.rows) for rule in rules)
        self._context.add_work(_CALL_OVERHEAD * len(rules) + _WORK_PER_ROW * row_count)
        weights = [
            kernels.update_weight(scores, decision, rule.rows, rule.weight, self._slope, _RIDGE, 0.0) for rule in rules
        ]
        offset = kernels.update_weight(scores, decision, self.all_rows, offset, 0.0, _INTERCEPT_RIDGE, -np.inf)
        pairs = zip(rules, weights, strict=True)
        return [WeightedRule(rule.conditions, rule.rows, rule.complexity, weight) for rule, weight in pairs], offset

    def refit(self, sweep_count: int) -> None:
        """Improve all weights by `sweep_count` rounds of coordinate ascent."""
        for _ in range(sweep_count):
            self._scores.exponentials.sum(axis=0, out=self._scores.totals)  # Discards the accumulated rounding errors.
            for decision, rules in enumerate(self.rules):
                self.rules[decision], self._offsets[decision] = self._sweep(decision, rules, self._offsets[decision])

    def compute_derivatives_without(self, decision: int, rule: WeightedRule) -> Float64Matrix:
        kernels.add_weight(self._scores, decision, rule.rows, -rule.weight)
        derivatives = self.compute_derivatives(decision)
        kernels.add_weight(self._scores, decision, rule.rows, rule.weight)
        return derivatives

    def try_change(self, decision: int, removed: WeightedRule | None, added: WeightedRule | None) -> bool:
        """Change the rules of `decision` and refit their weights, if that lowers the loss. Return whether it did."""
        scores, offset = self._scores, self._offsets[decision]
        loss = self._compute_loss(self.rules[decision], offset)
        saved = scores.exponentials[decision].copy(), scores.totals.copy()
        rules = [rule for rule in self.rules[decision] if rule is not removed]
        if removed:
            kernels.add_weight(scores, decision, removed.rows, -removed.weight)
        if added:
            new_rules = [added]
            for _ in range(_NEW_RULE_STEPS):
                new_rules, offset = self._sweep(decision, new_rules, offset)
            rules += new_rules
        for _ in range(_CHANGE_SWEEPS):
            rules, offset = self._sweep(decision, rules, offset)
        if is_better := self._compute_loss(rules, offset) < loss - _MIN_IMPROVEMENT:
            self.rules[decision], self._offsets[decision] = rules, offset
        else:
            scores.exponentials[decision], scores.totals[:] = saved
        return is_better
