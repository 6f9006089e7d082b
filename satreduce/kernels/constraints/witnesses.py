"""A loss bound on a pool of witness pairs, which relaxes the loss bound on the table.

A witness pair is two rows with different labels, and has one term for each attribute. Its deficit under a set is a
threshold minus the set's terms. Pairs form groups, usually one for each row, and a pair may be in two. A group loses
its largest positive deficit (a fuzzy loss) or 1 (a crisp loss). Terms are rounded up and thresholds down, so the total
is at most the set's loss on the table.

Each level has a list of the pairs with a positive deficit, filled lazily as `kernels.branching` describes. A list entry
holds the group, the pair's offset in `terms` and the deficit, from the high bits to the low ones. Entries are in order
of group.
"""

from typing import Any, NamedTuple

import numpy as np

from satreduce.kernels import blocks
from satreduce.kernels.blocks import BLOCK_SIZE, load_int16s, splat_int32, take_maxima, take_minima
from satreduce.kernels.branching import make_list_filler, partition_list_buffer, reset_list
from satreduce.kernels.compiler import (
    Int16Array,
    Int32Array,
    Int64Array,
    Int64Matrix,
    UInt64Array,
    inlined,
    int64,
    kernel,
    non_inlined,
)

DEFICIT_BITS, OFFSET_BITS = 16, 26
GROUP_SHIFT = DEFICIT_BITS + OFFSET_BITS


class Witnesses(NamedTuple):
    """The pool. Terms and deficits are below 2**15, and the sum of all groups' thresholds is below 2**31."""

    terms: Int16Array  # (pair_count * stride + BLOCK_SIZE,) In a search, the last term of a pair is the dummy's 0.
    stride: int
    root_list: UInt64Array  # The list entries before any attribute is selected.
    max_group_loss: int  # 1 for a crisp loss, and otherwise at least any deficit.
    loss_limit: int  # A set that loses more is insufficient.


class WitnessLists(NamedTuple):
    """The list of level `size` is that of the node `path[:size]`."""

    witnesses: Witnesses
    lists: UInt64Array  # (level_count * capacity,) Scratch.
    frames: Int64Matrix  # (level_count, >= 3) Scratch.


@inlined
def get_group(entry: np.uint64) -> int:
    return int64(entry >> np.uint64(GROUP_SHIFT))


@inlined
def get_offset(entry: np.uint64) -> int:
    return int64(entry >> np.uint64(DEFICIT_BITS) & np.uint64(2**OFFSET_BITS - 1))


@inlined
def get_deficit(entry: np.uint64) -> int:
    return int64(entry & np.uint64(2**DEFICIT_BITS - 1))


@inlined
def _filter_open(
    word_count: int, terms: Int16Array, lists: UInt64Array, start: int, stop: int, attribute: int, end: int
) -> int:
    """Subtract the term of `attribute` from each deficit, and keep the positive ones; see `filter_uncovered`."""
    for index in range(start, stop):
        entry = lists[np.uint64(index)]
        term = terms[np.uint64(get_offset(entry) + attribute)]
        lists[np.uint64(end)] = entry - np.uint64(term)
        end += get_deficit(entry) > term
    return end


_fill_from_parent = make_list_filler(_filter_open)


@non_inlined
def fill_list(state: WitnessLists, path: Int64Array, level: int, end: int) -> int:
    """Extend the list of `level` until it reaches the index `end` or is complete, and return the work."""
    terms, root_list = state.witnesses.terms, state.witnesses.root_list
    return 2 * _fill_from_parent(int64(1), terms, root_list, state.lists, state.frames, path, level, end)


@inlined
def reset_lists(state: WitnessLists) -> None:
    partition_list_buffer(state.lists, state.frames)
    reset_list(state.frames, int64(0))


@inlined
def enter_list(state: WitnessLists, path: Int64Array, level: int) -> int:
    reset_list(state.frames, level + 1)
    return 2


@inlined
def add_entry_losses(losses: Any, group_losses: Any, entry_losses: Any, is_same_group: bool) -> tuple[Any, Any]:
    """Include an entry's losses, which may be negative, in the blocks of total `losses` and of its `group_losses`."""
    previous = group_losses & splat_int32(-int64(is_same_group))
    group_losses = take_maxima(previous, entry_losses)
    return losses + (group_losses - previous), group_losses


@kernel
def compute_flip_losses(
    witnesses: Witnesses, selected: Int64Array, signs: Int32Array, losses: Int32Array, group_losses: Int32Array
) -> int:
    """Add to `losses[a]` the loss of the set `selected` if attribute `a` joins it or leaves it, and return the work.

    `signs[a]` is 1 for an attribute outside the set, -1 for one inside, and 0 for the loss of the set itself. It has
    `stride` or more items, in whole blocks, as do `losses` and the scratch `group_losses`.
    """
    group, ceiling, work = -1, splat_int32(witnesses.max_group_loss), 0
    for entry in witnesses.root_list:
        deficit, max_term = get_deficit(entry), 0
        for attribute in selected:
            term = int64(witnesses.terms[np.uint64(get_offset(entry) + attribute)])
            deficit, max_term = deficit - term, max(max_term, term)
        if deficit + max_term > 0:
            is_same_group, group = get_group(entry) == group, get_group(entry)
            for first in range(0, len(signs), BLOCK_SIZE):
                terms = load_int16s(witnesses.terms, get_offset(entry) + first) * blocks.load_int32s(signs, first)
                totals, maxima = blocks.load_int32s(losses, first), blocks.load_int32s(group_losses, first)
                entry_losses = take_minima(splat_int32(deficit) - terms, ceiling)
                totals, maxima = add_entry_losses(totals, maxima, entry_losses, is_same_group)
                blocks.store_block(losses, first, totals)
                blocks.store_block(group_losses, first, maxima)
            work += 5 + len(signs) // 6
    return work + len(witnesses.root_list) * (2 + len(selected))


@inlined
def _subtract_terms(witnesses: Witnesses, entries: UInt64Array, selected: Int64Array, remaining: UInt64Array) -> int:
    count = 0
    for entry in entries:
        total = 0
        for attribute in selected:
            total += witnesses.terms[np.uint64(get_offset(entry) + attribute)]
        remaining[np.uint64(count)] = entry - np.uint64(total)
        count += get_deficit(entry) > total
    return count


@inlined
def _exceeds_limit(witnesses: Witnesses, entries: UInt64Array) -> bool:
    loss, group, group_loss = 0, -1, 0
    for entry in entries:
        previous, group = group_loss * (get_group(entry) == group), get_group(entry)
        group_loss = max(previous, min(get_deficit(entry), witnesses.max_group_loss))
        loss += group_loss - previous
    return loss > witnesses.loss_limit


@kernel
def build_list(witnesses: Witnesses, selected: Int64Array, entries: UInt64Array) -> tuple[int, bool]:
    """Write to `entries` the list of the set `selected`. Return its length, and whether its loss exceeds the limit."""
    count = _subtract_terms(witnesses, witnesses.root_list, selected, entries)
    return count, _exceeds_limit(witnesses, entries[:count])


@kernel
def grow_insufficient_set(
    witnesses: Witnesses, entries: UInt64Array, scratch: UInt64Array, attributes: Int64Array, is_added: Int64Array
) -> int:
    """Apply to the list `entries` each of `attributes` in turn that leaves its loss above the limit. Return the work.

    Sets `is_added[i]` to whether `attributes[i]` did. `scratch` is as long as `entries`, and both are overwritten.
    """
    count, work = len(entries), 0
    for index in range(len(attributes)):
        new_count = _subtract_terms(witnesses, entries[:count], attributes[index : index + 1], scratch)
        is_added[index], work = _exceeds_limit(witnesses, scratch[:new_count]), work + 4 * count
        if is_added[index]:
            entries, scratch, count = scratch, entries, new_count
    return work
