"""Spot checks that a user's test is monotone, which every proof about it assumes."""

import random
from collections.abc import Callable

from satreduce.errors import NotMonotoneError
from satreduce.runtime import cost_model
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.absorption import check_covers
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.cnf.masks import count_words, list_set_bits, to_mask, to_matrix

_MAX_CACHED_WORDS = 2**16
_CALLS_PER_PROBE, _MIN_PROBES = 5, 100


class AuditedTest:
    """Caches the test `passes` on masks, and raises `NotMonotoneError` if a set passes and a superset fails."""

    def __init__(
        self,
        passes: Callable[[int], object],
        attribute_count: int,
        get_names: Callable[[int], tuple[str, ...]],
        context: SolveContext,
    ) -> None:
        self._passes, self._get_names = passes, get_names
        self._attribute_count, self._context = attribute_count, context
        self._results: dict[int, bool] = {}
        self._call_count = self._compared_count = 0

    def __call__(self, selected: int) -> bool:
        if (result := self._results.get(selected)) is not None:
            return result
        self._call_count += 1
        passed = bool(self._passes(selected))
        if not self._is_cache_full:
            self._results[selected] = passed
            if len(self._results) > 2 * self._compared_count + _MIN_PROBES:
                self.compare_answers()
        return passed

    @property
    def _is_cache_full(self) -> bool:
        return len(self._results) * count_words(self._attribute_count) >= _MAX_CACHED_WORDS

    def probe(self) -> None:
        """Test random supersets of the smallest passing set, which must pass, and smaller sets, which must fail."""
        passing, failing, rng = self._list_by_size(True)[0], self._list_by_size(False), random.Random(0)
        all_attributes = (1 << self._attribute_count) - 1
        remaining_count = max(self._call_count // _CALLS_PER_PROBE, _MIN_PROBES)
        for attempt in range(8 * remaining_count):  # Many random sets were already tested.
            if attempt % 4:
                # A passing set is a contradiction only if a failing superset is cached.
                superset = rng.choice(failing) if self._is_cache_full and failing else all_attributes
                if attempt % 2:
                    superset &= passing | _sample_attributes(all_attributes ^ passing, rng.randrange(2), rng)
                selected = _sample_attributes(superset, rng.randrange(passing.bit_count() or 1), rng)
            else:
                selected = passing | _sample_attributes(all_attributes ^ passing, 1, rng)
            if selected not in self._results:
                self._context.add_work(cost_model.ORACLE_CALL)
                self._results[selected] = bool(self._passes(selected))
                if not (remaining_count := remaining_count - 1):
                    break

    def compare_answers(self) -> None:
        """Raise `NotMonotoneError` if two cached results contradict each other."""
        self._compared_count = len(self._results)
        passing, failing = self._list_by_size(True), self._list_by_size(False)
        # A failing set's complement must intersect every passing set. A new context keeps this off the work clock.
        complements = ~to_matrix(failing, count_words(self._attribute_count))
        passing_sets = Clauses.from_ints(self._attribute_count, passing)
        is_consistent = check_covers(complements, passing_sets, SolveContext(jobs=1))
        if not is_consistent.all():
            larger = failing[is_consistent.argmin()]
            smaller = next(selected for selected in passing if not selected & ~larger)
            raise NotMonotoneError(self._get_names(smaller), self._get_names(larger))

    def _list_by_size(self, result: bool) -> list[int]:
        return sorted((selected for selected, passed in self._results.items() if passed is result), key=int.bit_count)


def _sample_attributes(attributes: int, count: int, rng: random.Random) -> int:
    return to_mask(rng.sample(list_set_bits(attributes), min(count, attributes.bit_count())))
