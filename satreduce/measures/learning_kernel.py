"""The search kernel of a loss bound on neighbourhoods, which runs on the witness pool or on the table's distances."""

import math
from collections import Counter
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from satreduce.kernels.compiler import Int64Array
from satreduce.kernels.constraints.loss_bound_witnesses import search_witness_loss_bound
from satreduce.measures.bounded_kernel import BoundedKernel, CreateState
from satreduce.measures.witnesses import WitnessPool
from satreduce.runtime.cost_model import MILLISECOND
from satreduce.solver.cnf.masks import scatter_bits

_MAX_FAILURES = 8  # After more sets that the pool cannot exclude, the search stays on the table.
_MIN_LEARNING_WORK = 20 * MILLISECOND  # For one number of picks. Less would not repay loading the other kernel.


class TableSearch(NamedTuple):
    """The search on the table's distances. `create` returns the arguments of `set_search`."""

    create: Callable[[], tuple[Callable[..., tuple[int, int, int]], CreateState]]
    leaf_work: int  # The estimated work of filtering one node's last picks.
    is_required: bool  # Whether the search should never run on the pool.


class LearningKernel(BoundedKernel):
    """Searches on `pool`, and adds witnesses for each set that this wrongly admits.

    `learn_witnesses(mask)` does that, and returns whether the set is insufficient. The kernel changes to any
    `table_search` once learning has cost more than that would. Both read the same stack, so no work is lost.
    """

    def __init__(
        self,
        pool: WitnessPool,
        selected: int,
        attributes: Int64Array,
        loss_limit: Fraction,
        learn_witnesses: Callable[[int], bool],
        table_search: TableSearch | None,
    ) -> None:
        super().__init__(pool, selected, attributes, loss_limit)
        self._selected, self._learn_witnesses, self._table_search = selected, learn_witnesses, table_search
        self._learning_work = Counter[int]()  # By the number of picks.
        self._failure_count = self._max_picks = 0
        self._is_on_table = False
        self.set_search(search_witness_loss_bound, None)

    def refresh(self, max_picks: int) -> None:
        self._max_picks = max_picks
        if (table_search := self._table_search) and self._prefers_table(table_search) != self._is_on_table:
            self._is_on_table = not self._is_on_table
            self.set_search(*table_search.create() if self._is_on_table else (search_witness_loss_bound, None))
        super().refresh(max_picks)

    def _prefers_table(self, table_search: TableSearch) -> bool:
        if table_search.is_required or self._failure_count > _MAX_FAILURES:
            return True
        if (learning_work := self._learning_work[self._max_picks]) <= _MIN_LEARNING_WORK:
            return False
        leaf_count = math.comb(len(self.attributes), min(self._max_picks - 1, len(self.attributes) // 2))
        return learning_work > leaf_count * table_search.leaf_work

    def exclude(self, cover: int) -> bool:
        context, selected = self.pool.context, self._selected | scatter_bits(cover, self.attributes)
        start_work, pair_count = context.work, len(self.pool.keys)
        # An earlier cover of the same time slice may have supplied the witnesses.
        is_stale = self._pair_count < pair_count and self.pool.exceeds_limit(selected, self.loss_limit)
        if self._is_on_table or not (is_stale or self._learn_witnesses(selected)):
            return False
        is_excluded = is_stale or len(self.pool.keys) > pair_count
        self._failure_count += not is_excluded
        self._learning_work[self._max_picks] += context.work - start_work
        return is_excluded
