from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from satreduce.study.statistics import wilcoxon
from satreduce.study.statistics.ranking import rank_methods


def rank_by_size(**sizes):
    values = {method: [None if size is None else Fraction(int(size)) for size in row] for method, row in sizes.items()}
    return rank_methods("size", values)


def compute_brute_force_p_value(differences):
    differences = differences[differences != 0]
    ranks, sums = stats.rankdata(abs(differences)), np.zeros(1)
    for rank in ranks:
        sums = np.concatenate([sums - rank, sums + rank])
    return np.mean(abs(sums) >= abs(ranks @ np.sign(differences)))


def test_wilcoxon_p_value_is_exact_with_ties():
    (pair,) = rank_by_size(a=[1] * 11 + [3] * 3, b=[2] * 14).pairs
    assert pair.p_value == pytest.approx(stats.binomtest(3, 14).pvalue) == pytest.approx(0.0574, abs=1e-4)


def test_the_sampled_p_value_is_reproducible_and_near_the_exact_value(monkeypatch):
    differences = [
        Fraction(int(difference)) for difference in np.random.default_rng(0).integers(-6, 8, 150) if difference
    ]
    exact = wilcoxon.compute_signed_rank_p_value(differences)
    monkeypatch.setattr(wilcoxon, "_MAX_EXACT_WORK", 0)
    sampled = {wilcoxon.compute_signed_rank_p_value(differences) for _ in range(2)}
    assert list(sampled) == [pytest.approx(exact, abs=0.005)] and exact not in sampled


@pytest.mark.parametrize("table_count", [5, 9, 14, 20])
def test_significance_tests_agree_with_scipy_and_brute_force(table_count):
    sizes = np.random.default_rng(table_count).integers(3, 8, (3, table_count)) + np.array([[0], [1], [3]])
    values = dict(zip("abc", sizes, strict=True))
    ranking = rank_by_size(**values)
    assert ranking.friedman_p_value == pytest.approx(stats.friedmanchisquare(*sizes).pvalue)
    assert ranking.critical_difference == pytest.approx(2.343 * (2 / table_count) ** 0.5, rel=1e-3)
    for pair in ranking.pairs:
        method_sizes, other_sizes = values[pair.method], values[pair.other]
        assert (pair.wins, pair.ties, pair.losses) == (
            sum(method_sizes < other_sizes),
            sum(method_sizes == other_sizes),
            sum(method_sizes > other_sizes),
        )
        assert pair.p_value == pytest.approx(compute_brute_force_p_value(method_sizes - other_sizes))
    sorted_pairs = sorted(ranking.pairs, key=lambda pair: pair.p_value)
    expected_p_values = np.maximum.accumulate(np.array([3, 2, 1]) * [pair.p_value for pair in sorted_pairs]).clip(max=1)
    assert [pair.holm_p_value for pair in sorted_pairs] == pytest.approx(expected_p_values)


@pytest.mark.parametrize(
    ("values", "expected_statement"),
    [
        ({"a": [1] * 6, "b": [1] * 6, "c": [1] * 6}, "tie on every table"),
        ({"a": [None] * 6, "b": [None] * 6}, "tie on every table"),
        ({"a": [1, 2], "b": [2, 3], "c": [1, 1]}, "With 2 tables, no test"),
        ({"a": [1] * 6}, "one method"),
    ],
)
def test_the_statement_explains_why_no_test_was_made(values, expected_statement):
    ranking = rank_by_size(**values)
    assert expected_statement in ranking.statement and ranking.friedman_p_value is None
    assert all(pair.p_value is None for pair in ranking.pairs)


def test_no_valid_answer_ranks_last():
    ranking = rank_by_size(a=[9, 9, 9, 9, None], b=[None] * 5)
    assert ranking.mean_ranks == {"a": 1.1, "b": 1.9}
    assert (ranking.pairs[0].wins, ranking.pairs[0].ties, ranking.pairs[0].p_value) == (4, 1, 0.125)
