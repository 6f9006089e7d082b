"""Rank methods over tables, with the Friedman, Nemenyi and Wilcoxon tests.

Each table counts once, with the mean of a method's valid answers on it.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import combinations
from statistics import mean

import numpy as np
from scipy import stats

from satreduce.study.statistics.results import MethodPair, Ranking, RunResult, Score
from satreduce.study.statistics.scoring import group_by
from satreduce.study.statistics.wilcoxon import compute_signed_rank_p_value
from satreduce.text.printing import format_count

SIGNIFICANCE_LEVEL = 0.05
MIN_TABLES = 5
# A mean accuracy is a rounded fraction. Recovering the exact fraction keeps equal differences tied.
_MAX_DENOMINATOR = 10**7

# A ranked value; lower is better. It is exact, so that equal means tie. None means no valid answer, and ranks last.
Value = Fraction | None


def iter_rankings(runs: Sequence[RunResult], scores: Sequence[Score]) -> Iterator[Ranking]:
    """Yield the ranking of the methods by size or cost, then their ranking by each classifier's accuracy."""
    # Omitting only the impossible sizes would drop a method's hard settings, and so could improve its rank.
    refuted = {(run.table, run.method) for run in runs if run.size_verdict == "impossible"}
    objectives = [(run, None if run.objective is None else Fraction(run.objective)) for run in runs]
    yield _rank_results("cost" if any(run.cost is not None for run in runs) else "size", objectives, refuted)
    for classifier, group in group_by(scores, "classifier").items():
        yield _rank_results(f"accuracy of {classifier}", [(score, _compute_error_rate(score)) for score in group])


def _compute_error_rate(score: Score) -> Value:
    return None if score.accuracy is None else 1 - Fraction(score.accuracy).limit_denominator(_MAX_DENOMINATOR)


def _rank_results(
    measure: str, values: Sequence[tuple[RunResult | Score, Value]], refuted: Container[tuple[str, str]] = ()
) -> Ranking:
    """Rank the methods by the mean of their valid `values` on each table. A (table, method) in `refuted` ranks last.

    The cases of a sweep differ in difficulty. So each value counts as its excess over the best value of its case,
    plus the table's mean best value. For a method that is always valid, this equals the mean of its values.
    """
    best: dict[str, dict[str, Fraction]] = {result.table: {} for result, _ in values}  # By table, then case.
    for result, value in values:
        if value is not None:
            best[result.table][result.case] = min(value, best[result.table].get(result.case, value))
    excesses: dict[str, dict[str, list[Fraction]]] = defaultdict(lambda: {table: [] for table in best})  # By method.
    omitted_counts = Counter[str]()
    for result, value in values:
        table_excesses = excesses[result.method][result.table]
        if value is None:
            omitted_counts[result.method] += 1
        elif (result.table, result.method) not in refuted:
            table_excesses.append(value - best[result.table][result.case])
    means = {
        method: [mean(valid) + mean(best[table].values()) if valid else None for table, valid in tables.items()]
        for method, tables in excesses.items()
    }
    return replace(rank_methods(measure, means), omitted_counts=dict(omitted_counts))


def rank_methods(measure: str, values: Mapping[str, Sequence[Value]]) -> Ranking:
    """Rank the methods and test their differences. `values` maps each method to one value per table."""
    valid_values = [value for row in values.values() for value in row if value is not None] or [Fraction(0)]
    # `penalty` replaces None. Its distance from any valid value exceeds every distance between valid values.
    penalty = 2 * max(valid_values) - min(valid_values) + 1
    imputed = {method: [penalty if value is None else value for value in row] for method, row in values.items()}
    ranks = stats.rankdata(np.array(list(imputed.values()), float), axis=0)
    method_count, table_count = ranks.shape
    pairs = _apply_holm_correction([_compare_pair(imputed, *methods) for methods in combinations(imputed, 2)])
    mean_ranks = dict(zip(imputed, ranks.mean(axis=1).tolist(), strict=True))
    make_ranking = partial(Ranking, measure=measure, tables=table_count, mean_ranks=mean_ranks, pairs=pairs)
    if method_count < 2:
        return make_ranking(statement="There is one method, so there is nothing to rank.")
    if (ranks == ranks[0]).all():
        return make_ranking(statement="All methods tie on every table, so there is nothing to test.")
    if table_count < MIN_TABLES:
        tables = format_count(table_count, "table")
        return make_ranking(statement=f"With {tables}, no test is made: the tests need at least {MIN_TABLES}.")
    if method_count == 2:
        return make_ranking(statement="Friedman's test needs three methods. For two, see Wilcoxon's test.")
    statistic, p_value = map(float, stats.friedmanchisquare(*ranks))
    q_alpha = stats.studentized_range.ppf(1 - SIGNIFICANCE_LEVEL, method_count, np.inf) / math.sqrt(2)
    critical_difference = float(q_alpha * math.sqrt(method_count * (method_count + 1) / (6 * table_count)))
    conclusion = "the methods differ" if p_value < SIGNIFICANCE_LEVEL else "no difference is shown"
    return make_ranking(
        friedman_statistic=statistic,
        friedman_p_value=p_value,
        critical_difference=critical_difference,
        statement=f"Friedman's test on {table_count} tables: chi-squared {statistic:.4g}, p = {p_value:.4g}, so "
        f"{conclusion} at the {SIGNIFICANCE_LEVEL} level. Nemenyi's critical difference is {critical_difference:.4g}.",
    )


def _compare_pair(values: Mapping[str, Sequence[Fraction]], method: str, other: str) -> MethodPair:
    """Compare `method` with `other`. There is no p-value below `MIN_TABLES` tables, or if they tie on every table."""
    differences = [right - left for left, right in zip(values[method], values[other], strict=True)]
    nonzero = list(filter(None, differences))
    wins, ties = sum(difference > 0 for difference in nonzero), len(differences) - len(nonzero)
    p_value = compute_signed_rank_p_value(nonzero) if nonzero and len(differences) >= MIN_TABLES else None
    return MethodPair(method=method, other=other, wins=wins, ties=ties, losses=len(nonzero) - wins, p_value=p_value)


def _apply_holm_correction(pairs: Sequence[MethodPair]) -> tuple[MethodPair, ...]:
    """Return `pairs` with Holm's correction. An untested pair counts towards the family size, as if its p were 1."""
    corrected, holm_p_value = list(pairs), 0.0
    sorted_p_values = sorted((pair.p_value, index) for index, pair in enumerate(pairs) if pair.p_value is not None)
    for step, (p_value, index) in enumerate(sorted_p_values):
        holm_p_value = max(holm_p_value, min(1.0, (len(pairs) - step) * p_value))
        corrected[index] = replace(pairs[index], holm_p_value=holm_p_value)
    return tuple(corrected)
