"""Wilcoxon's signed-rank test, exact with ties. SciPy only approximates with ties, which are common among sizes."""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

# The limit on additions for the exact distribution: about one second, reached at 1,200 tables or more.
_MAX_EXACT_WORK = 10**9
_RESAMPLE_COUNT = 99_999


def compute_signed_rank_p_value(differences: Sequence[Fraction]) -> float:
    """Return the two-sided p-value for non-zero `differences`. Equal magnitudes share their mean rank.

    The p-value is the fraction of sign assignments whose rank sum is at least as extreme as the observed one.
    Above `_MAX_EXACT_WORK`, it is estimated from a seeded sample of assignments.
    """
    # A mean rank can be a half-integer, so ranks are doubled, and then divided by their greatest common divisor.
    tie_counts = sorted(Counter(map(abs, differences)).items())
    doubled_ranks, smaller_count = {}, 0
    for magnitude, count in tie_counts:
        doubled_ranks[magnitude] = 2 * smaller_count + count + 1
        smaller_count += count
    ranks = np.array([doubled_ranks[abs(difference)] for difference in differences])
    ranks //= (divisor := int(np.gcd.reduce(ranks)))
    positive_sum = int(ranks[[difference > 0 for difference in differences]].sum())
    statistic = min(positive_sum, int(ranks.sum()) - positive_sum)
    if len(ranks) * statistic > _MAX_EXACT_WORK:
        rng = np.random.RandomState(0)  # `RandomState` is stable across NumPy versions.
        rank_sums = sum(
            doubled_ranks[magnitude] // divisor * rng.binomial(count, 0.5, _RESAMPLE_COUNT)
            for magnitude, count in tie_counts
        )
        return min(2 * (int(np.count_nonzero(rank_sums <= statistic)) + 1) / (_RESAMPLE_COUNT + 1), 1.0)
    probabilities = np.zeros(statistic + 1)  # The distribution of the partial rank sum, truncated at `statistic`.
    probabilities[0] = 1
    for rank in ranks.tolist():
        probabilities[rank:] += probabilities[:-rank]
        probabilities /= 2
    return min(2 * float(probabilities.sum()), 1.0)
