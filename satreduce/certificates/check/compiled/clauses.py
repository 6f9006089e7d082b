"""The search model for clauses, which are sorted by length. Each node lists its uncovered clauses lazily."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from satreduce.certificates.check.compiled.search import Expansion, move_to_front
from satreduce.kernels.compiler import (
    Int32Array,
    Int32Matrix,
    Int64Array,
    Int64Matrix,
    UInt64Array,
    UInt64Matrix,
    inlined,
    int64,
    non_inlined,
)

_ONE, _WINDOW, _MAX_LISTED = np.uint64(1), 64, 2**15
_LISTED, _READ = range(2)
_CLAUSES_PER_TEST = 12  # `_has_partner` intersects this many clauses between two tests for an empty result.
_BLOCK_WORDS = 4  # `word_count` is 1 or a multiple of this.


class ClauseModel(NamedTuple):
    """One thread's state.

    Invariant: `lists[k, :cursors[k, _LISTED]]` are the clauses of `lists[k - 1, :cursors[k, _READ]]` that lack
    `path[k - 1]`. `lists[0]` has all clauses.
    """

    masks: UInt64Array  # (clauses * word_count,) The clauses, concatenated. None contains the dummy attribute.
    lists: Int32Matrix  # (levels, clauses + 1) Indices of uncovered clauses.
    cursors: Int64Matrix  # (levels, 2)
    window: UInt64Matrix  # (word_count, _WINDOW) The current node's first uncovered clauses, transposed.
    window_starts: UInt64Array  # (_WINDOW,) The offsets of these clauses in `masks`.
    starts: UInt64Array  # (clauses + 2 * _WINDOW,) Scratch: the offsets of the clauses that lack an attribute.
    allowed: UInt64Array  # (word_count,) The current node's candidates.
    used: UInt64Array  # (word_count,) Scratch: the candidates in a set of disjoint clauses.


def prepare_clause_model(masks: UInt64Matrix) -> Callable[[int], ClauseModel]:
    """Return the `make_model` of `find_set_below_bound` for the clauses `masks`, which all threads share."""
    masks = np.pad(masks, [(0, 0), (0, -masks.shape[1] % _BLOCK_WORDS * (masks.shape[1] > 1))])
    count, word_count = masks.shape

    def make_model(level_count: int) -> ClauseModel:
        lists, cursors = np.empty((level_count, count + 1), np.int32), np.zeros((level_count, 2), np.int64)
        lists[0], cursors[0] = np.arange(count + 1), (count, 0)
        window, starts = np.empty((word_count, _WINDOW), np.uint64), np.empty(count + 2 * _WINDOW, np.uint64)
        allowed, used, _ = np.empty((3, word_count + 16), np.uint64)[:, :word_count]  # Padded against false sharing.
        return ClauseModel(masks.reshape(-1), lists, cursors, window, starts[:_WINDOW].copy(), starts, allowed, used)

    return make_model


@inlined
def _count_bits(word: np.uint64) -> int:
    word -= word >> _ONE & np.uint64(0x5555555555555555)
    word = (word & np.uint64(0x3333333333333333)) + (word >> np.uint64(2) & np.uint64(0x3333333333333333))
    word = word + (word >> np.uint64(4)) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return int(np.int64(word * np.uint64(0x0101010101010101) >> np.uint64(56)))


@inlined
def _get_bit(word_count: int, masks: UInt64Array, clause: int, attribute: int) -> np.uint64:
    """Return 1 if clause number `clause` of `masks` (clauses * word_count,) contains `attribute`, and else 0."""
    word = np.uint64(clause * word_count + (attribute >> 6 if word_count > 1 else 0))
    return np.uint64(masks[word] >> np.uint64(attribute & 63) & _ONE)


@inlined
def _list_uncovered(word_count: int, model: ClauseModel, path: Int64Array, min_count: int) -> tuple[int, int]:
    """List at least `min_count` of the clauses that `path` (depth,) leaves uncovered, or else all of them.

    The lists of lower levels are extended on demand, which keeps the invariant of `ClauseModel`. Returns the number
    of clauses listed and the work done.
    """
    cursors, depth, level, work = model.cursors, len(path), len(path), 0
    cursors[depth, _LISTED] = cursors[depth, _READ] = 0
    while level and cursors[depth, _LISTED] < min_count:
        uncovered, count, read = model.lists[level], cursors[level, _LISTED], cursors[level, _READ]
        block = model.lists[level - 1, read : min(read + (32 << min(depth - level, 4)), cursors[level - 1, _LISTED])]
        for clause in block:
            uncovered[np.uint64(count)] = clause
            count += int64(_get_bit(word_count, model.masks, clause, path[level - 1]) ^ _ONE)
        cursors[level, _LISTED], cursors[level, _READ] = count, read + len(block)
        level, work = min(level + 1, depth) if len(block) else level - 1, work + len(block)
    return cursors[depth, _LISTED], work


@inlined
def _has_partner(word_count: int, model: ClauseModel, listed: Int32Array, attribute: int, missed: np.uint64) -> bool:
    """Return whether one candidate is in all the clauses of `listed` (count,) that lack `attribute`.

    Bit i of `missed` is set if clause i of the window lacks `attribute`. If `word_count` is 1, only the window is
    read. A false result proves that no single candidate completes the cover.
    """
    masks, starts, count, read = model.masks, model.starts, 0, 0
    if word_count == 1:
        common = model.allowed[0]
        for slot in range(_WINDOW):
            common &= model.window[0, slot] | (missed >> np.uint64(slot) & _ONE) - _ONE
        return bool(common)
    for word in range(0, word_count, _BLOCK_WORDS):
        allowed, block, index = model.allowed[word:], masks[word:], 0
        common0, common1, common2, common3 = allowed[0], allowed[1], allowed[2], allowed[3]
        while common0 | common1 | common2 | common3:
            # If `starts[:count]` is used up, extend it from the window, or else from `listed[read:]`.
            if index == count and _count_bits(missed) >= _CLAUSES_PER_TEST:
                for _ in range(_CLAUSES_PER_TEST):
                    starts[np.uint64(count)] = model.window_starts[np.uint64(_count_bits(~missed & missed - _ONE))]
                    missed, count = missed & missed - _ONE, count + 1
                read = _WINDOW - _count_bits(missed | ~missed + _ONE) if missed else _WINDOW
            elif index == count:
                missed = np.uint64(0)
                while count < index + _CLAUSES_PER_TEST and read < len(listed):
                    starts[np.uint64(count)] = listed[read] * word_count
                    count, read = count + int64(_get_bit(word_count, masks, listed[read], attribute) ^ _ONE), read + 1
                if index == count:
                    return True
                while count < index + _CLAUSES_PER_TEST:  # Pad the last batch with a repeated clause.
                    starts[count], count = starts[index], count + 1
            for step in range(_CLAUSES_PER_TEST):
                start = starts[np.uint64(index + step)]
                common0, common1 = common0 & block[start], common1 & block[start + _ONE]
                common2, common3 = common2 & block[start + np.uint64(2)], common3 & block[start + np.uint64(3)]
            index += _CLAUSES_PER_TEST
    return False


@inlined
def _expand(word_count: int, model: ClauseModel, path: Int64Array, candidates: Int64Array, picks: int) -> Expansion:
    """The body of `expand_clauses`."""
    masks, allowed, used = model.masks, model.allowed, model.used
    min_count = min(_WINDOW * (1 if word_count == 1 else 2) << 2 * min(max(picks - 2, 0), 9), _MAX_LISTED)
    count, work = _list_uncovered(word_count, model, path, min_count)
    if not (count and picks):
        return count == 0, 0, work
    listed = model.lists[len(path), :count]
    for word in range(word_count):
        allowed[word] = used[word] = 0
    for attribute in candidates:
        allowed[np.uint64(attribute >> 6 if word_count > 1 else 0)] |= _ONE << np.uint64(attribute & 63)
    # `shortest` packs the smallest number of candidates in a clause (high half) and that clause (low half).
    shortest, disjoint_count = 2**62, 0
    for clause in listed[: min_count if picks > 2 else _WINDOW]:
        size = 0
        for word in range(word_count):
            size += _count_bits(masks[np.uint64(clause * word_count + word)] & allowed[word])
        shortest = min(shortest, size << 32 | clause)
    # A lower bound: clauses that share no candidate need one pick each.
    for clause in listed[: min_count if picks * (shortest >> 32) < len(candidates) and picks > 2 else 0]:
        mask, overlap = masks[clause * word_count :], np.uint64(0)
        for word in range(word_count):
            overlap |= mask[word] & used[word]
        disjoint_count += not overlap
        for word in range(0 if overlap else word_count):
            used[word] |= mask[word] & allowed[word]
    if disjoint_count > picks:
        return False, 0, work * word_count
    for slot in range(_WINDOW if picks <= 2 else 0):
        model.window_starts[slot] = start = listed[np.uint64(min(slot, count - 1))] * word_count
        for word in range(word_count):
            model.window[word, slot] = masks[np.uint64(start + word)]
    length = branch_count = 0
    for index in range(len(candidates)):
        move_to_front(candidates, index, length)  # An unconditional swap is harmless, and faster than a branch.
        length += int64(_get_bit(word_count, masks, shortest & 0xFFFFFFFF, candidates[np.uint64(length)]))
    for index in range(length):
        attribute, missed = candidates[index], np.uint64(0)
        window_words = model.window[np.uint64(attribute >> 6)]
        for slot in range(_WINDOW if picks <= 2 else 0):
            missed |= (~window_words[slot] >> np.uint64(attribute & 63) & _ONE) << np.uint64(slot)
        if not missed or (picks == 2 and _has_partner(word_count, model, listed, attribute, missed)):
            branch_count = move_to_front(candidates, index, branch_count)
    return False, branch_count, (work + length) * (word_count + 4) // 2


@non_inlined
def expand_clauses(model: ClauseModel, path: Int64Array, candidates: Int64Array, picks: int) -> Expansion:
    """Branch on the listed clause with the fewest candidates. If `picks` <= 2, drop branches that complete no cover.

    This is an `expand` as `search` specifies it. `ClauseModel` states the shapes and the invariant.
    """
    word_count = len(model.allowed)
    if word_count == 1:  # The constant makes numba compile a specialised copy.
        return _expand(int64(1), model, path, candidates, picks)
    return _expand(word_count, model, path, candidates, picks)
