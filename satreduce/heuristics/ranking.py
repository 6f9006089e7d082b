"""The exact ranking of attributes by gain per cost."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from satreduce.kernels.compiler import Float64Array, Int64Array

# Whether the gain is positive at zero cost; then the gain per cost, or at zero cost the gain. Greater is better.
GainRatio = tuple[bool, Fraction]

_MARGIN = 1 - 1e-12  # Floating-point ratios only make a shortlist, and this factor covers their rounding error.


class GainRanker:
    """Compares the `gains` of `attributes`, which are parallel arrays. Its methods return indices into them.

    Without `costs`, each attribute costs 1. The cost of a `partner` attribute is added to that of each attribute.
    """

    def __init__(self, costs: Sequence[Fraction] | None, attribute_count: int) -> None:
        self.has_unit_costs = costs is None
        self._costs = costs or [Fraction(1)] * attribute_count
        self._float_costs = np.ones(attribute_count) if costs is None else np.array(costs, float)

    def compute_ratio(self, gain: int, *attributes: int) -> GainRatio:
        """Return the exact ratio of `gain` to the total cost of `attributes`."""
        cost = sum(self._costs[attribute] for attribute in attributes)
        return gain > 0 and not cost, Fraction(gain) / (cost or 1)

    def find_best(self, attributes: Int64Array, gains: Int64Array, partner: int | None = None) -> int | None:
        """Return the first index with the best ratio, or None if no gain is positive."""
        if not len(gains) or gains[largest := int(gains.argmax())] <= 0:
            return None
        if self.has_unit_costs:
            return largest
        ratios = self._estimate_ratios(attributes, gains, partner)
        partners = () if partner is None else (partner,)
        shortlist: list[int] = np.flatnonzero(ratios >= ratios.max() * _MARGIN).tolist()
        return max(shortlist, key=lambda i: self.compute_ratio(int(gains[i]), int(attributes[i]), *partners))

    def filter_by_ratio(self, ratio: GainRatio, attributes: Int64Array, gains: Int64Array, partner: int) -> Int64Array:
        """Return all indices whose ratio is at least `ratio`, and possibly some whose ratio is slightly lower."""
        threshold = np.inf if ratio[0] else float(ratio[1]) * _MARGIN
        return np.flatnonzero(self._estimate_ratios(attributes, gains, partner) >= threshold)

    def rank_gains(self, attributes: Int64Array, gains: Int64Array) -> list[int]:
        """Return all indices by descending ratio. Ties keep their order."""
        if self.has_unit_costs:
            return list(np.argsort(-gains, kind="stable").tolist())
        ratios = list(map(self.compute_ratio, gains.tolist(), attributes.tolist(), strict=True))
        return sorted(range(len(gains)), key=ratios.__getitem__, reverse=True)

    def _estimate_ratios(self, attributes: Int64Array, gains: Int64Array, partner: int | None) -> Float64Array:
        costs = self._float_costs[attributes] + (0 if partner is None else self._float_costs[partner])
        return np.asarray(np.divide(gains, costs, out=np.where(gains > 0, np.inf, 0.0), where=costs > 0))
