"""The search kernels of loss bounds, which prune by a Lagrangian bound on a measure's witness pool."""

import threading
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from satreduce.kernels.blocks import BLOCK_SIZE
from satreduce.kernels.compiler import Int32Array, Int64Array, Int64Matrix, UInt64Array
from satreduce.kernels.constraints.lagrangian import BoundState
from satreduce.kernels.constraints.loss_inequalities import EXTRA_COLUMNS, Inequalities, Matching
from satreduce.kernels.constraints.witnesses import Witnesses, WitnessLists
from satreduce.measures.witnesses import WitnessPool, append_rows, merge_entries
from satreduce.runtime import cost_model
from satreduce.runtime.checkpoint.scope import CheckpointScope, schema
from satreduce.solver.cnf.masks import allocate_aligned_words, list_set_bits
from satreduce.solver.constraints.base import GUIDE_WORDS

_MAX_INEQUALITIES, _MAX_INEQUALITY_CELLS = 2**14, 2**21  # At one node.

# Allocates the state of a loss's own search functions, for a number of levels. It is pickled for cluster workers, so it
# must capture only arrays and numbers.
CreateState = Callable[[int], Any]


class _ThreadScratch(threading.local):
    """Each thread's scratch arrays, which are kept until the stack's level count changes, and are not pickled."""

    def __init__(self, stride: int, create_state: CreateState | None) -> None:
        self._stride, self._create_state, self._level_count = stride, create_state, 0

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return _ThreadScratch, (self._stride, self._create_state)

    def _allocate(self, level_count: int) -> None:
        stride, block_cells = self._stride, (self._stride + EXTRA_COLUMNS) * BLOCK_SIZE
        cell_count = max(min(block_cells * _MAX_INEQUALITIES // BLOCK_SIZE, _MAX_INEQUALITY_CELLS), block_cells)
        sums = allocate_aligned_words(stride * BLOCK_SIZE // 2).view(np.float32)
        self._arrays: dict[str, Any] = {
            "inequalities": Inequalities(np.empty(cell_count, np.float32), sums, np.empty(stride + 1, np.float32)),
            "chosen": np.empty((level_count, _MAX_INEQUALITIES), np.uint64),
            "chosen_counts": np.empty(level_count, np.int64),
            "points": np.zeros((level_count, -(-stride // BLOCK_SIZE) * BLOCK_SIZE), np.int16),
            "columns": np.empty((2, stride), np.int64),
            "vectors": np.empty((4, stride)),
            "statistics": np.empty((level_count, 3), np.int64),
        }
        self._level_count, self._state = level_count, self._create_state and self._create_state(level_count)

    def get_state(
        self, witnesses: Witnesses, partner_keys: Int32Array, match_count: int, lists: UInt64Array, frames: Int64Matrix
    ) -> object:
        if self._level_count != len(frames):
            self._allocate(len(frames))
        matching = Matching(partner_keys, np.empty(match_count, np.int32))
        bound = BoundState(WitnessLists(witnesses, lists, frames), matching, **self._arrays)
        return self._state or bound.lists, bound


class BoundedKernel:
    """The `SearchKernel` for the sets that add some of `attributes` to `selected`. Call `set_search` before `refresh`.

    It does not add pairs to `pool`, but takes in those that others add.
    """

    guide_word_count, competes_with_learning, has_bound = GUIDE_WORDS, True, True

    def __init__(self, pool: WitnessPool, selected: int, attributes: Int64Array, loss_limit: Fraction) -> None:
        self.pool, self.attributes, self.loss_limit = pool, attributes, loss_limit
        self._fixed, self._pair_count = list_set_bits(selected), 0
        terms, entries = np.zeros(2 * BLOCK_SIZE, np.int16), np.empty(0, np.uint64)
        self._witnesses = pool.get_witnesses(loss_limit)._replace(
            terms=terms, stride=len(attributes) + 1, root_list=entries
        )

    def set_search(self, search: Callable[..., tuple[int, int, int]], create_state: CreateState | None) -> None:
        """Use `search`, from `compile_bounded_search`. Without `create_state`, its state is the witness lists."""
        self.search, self._scratch = search, _ThreadScratch(self._witnesses.stride, create_state)
        self._bind_state()

    def attach_checkpoint(self, checkpoint: CheckpointScope) -> None:
        if state := checkpoint.register_state(lambda: schema.WitnessState(pairs=self.pool.keys)):
            self.pool.append_keys(state.pairs)

    def refresh(self, max_picks: int) -> None:
        if self._pair_count < len(self.pool.keys):
            self._project_new_pairs()
            self._bind_state()

    def exclude(self, cover: int) -> bool:
        return False

    def _bind_state(self) -> None:
        partner_keys = self.pool.get_partner_keys()
        arguments = self._scratch, self._witnesses, partner_keys, len(self.pool.rows) if len(partner_keys) else 0
        self.get_state: Callable[[UInt64Array, Int64Matrix], object] = partial(_ThreadScratch.get_state, *arguments)
        self.max_list_length = len(self._witnesses.root_list)

    def _project_new_pairs(self) -> None:
        """Running jobs read only the earlier part of `terms`, so it can be extended in place."""
        pool, start, witnesses = self.pool, self._pair_count, self._witnesses
        pool_terms = pool.get_terms(start)
        new_terms = np.zeros((len(pool_terms), witnesses.stride), np.int16)
        new_terms[:, :-1] = pool_terms.take(self.attributes, axis=1)
        new_entries = pool.build_entries(start, witnesses.stride, pool_terms[:, self._fixed].sum(1, np.int64))
        entries = merge_entries(witnesses.root_list, new_entries)
        terms = append_rows(witnesses.terms, start * witnesses.stride, new_terms)
        self._witnesses, self._pair_count = witnesses._replace(terms=terms, root_list=entries), len(pool.keys)
        pool.context.add_work(cost_model.estimate_witness_update(new_terms.size // 2, len(entries)))
