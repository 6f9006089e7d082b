"""The verifier's positive CNF, as a matrix of bit masks, and simplifications that preserve the minimum cover weight."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from satreduce.runtime.context import SolveContext

if TYPE_CHECKING:
    from scipy import sparse

Masks = NDArray[np.uint64]  # (clauses, words) for a formula, or (words,) for one set of attributes.
_CELLS_PER_BLOCK = 2**22
_MAX_CLAUSES_TO_ABSORB, _MIN_THOROUGH_ROUNDS = 2**16, 8


def pack_masks(flags: NDArray[np.bool_]) -> Masks:
    """Pack `flags` (clauses, attributes) into masks, with at least one spare bit for the search's dummy attribute."""
    masks = np.zeros((len(flags), (flags.shape[1] // 64 + 1) * 8), np.uint8)
    masks[:, : (flags.shape[1] + 7) // 8] = np.packbits(flags, axis=1, bitorder="little")
    return masks.view(np.uint64)


def _iter_unpacked(masks: Masks) -> Iterator[NDArray[np.bool_]]:
    """Yield `masks` as Boolean matrices of bounded size. There is at least one, even if `masks` is empty."""
    step = _CELLS_PER_BLOCK // (64 * masks.shape[1]) + 1
    for start in range(0, len(masks) or 1, step):
        yield np.unpackbits(masks[start : start + step].view(np.uint8), axis=1, bitorder="little").view(bool)


def list_attributes(mask: Masks) -> list[int]:
    return list(np.unpackbits(mask.view(np.uint8), bitorder="little").nonzero()[0].tolist())


def iter_clauses(masks: Masks) -> Iterator[list[int]]:
    """Yield the attributes of each clause."""
    for flags in _iter_unpacked(masks):
        attributes, ends = flags.nonzero()[1].tolist(), flags.sum(axis=1).cumsum().tolist()
        yield from (attributes[start:stop] for start, stop in pairwise([0, *ends]))


class SupersetIndex:
    """An inverted index of sets of attributes."""

    def __init__(self, sets: Sequence[Iterable[int]], context: SolveContext) -> None:
        self._all_sets, self._occurrences = (1 << len(sets)) - 1, dict[int, int]()
        for index, members in enumerate(context.iter_with_deadline(sets)):
            for attribute in members:
                self._occurrences[attribute] = self._occurrences.get(attribute, 0) | 1 << index

    def find_supersets(self, attributes: Iterable[int]) -> int:
        """Return a mask in which bit i is set if set i contains all of `attributes`."""
        supersets = self._all_sets
        for attribute in attributes:
            if not (supersets := supersets & self._occurrences.get(attribute, 0)):
                break
        return supersets


def _build_mask(attributes: Sequence[int], word_count: int) -> Masks:
    bits = sum({1 << attribute for attribute in attributes})
    return np.frombuffer(bits.to_bytes(8 * word_count, "little"), np.uint64)


def sum_weights(attributes: Iterable[int], weights: Sequence[int]) -> int:
    return sum(weights[attribute] for attribute in attributes)


def count_literals(masks: Masks) -> NDArray[np.int64]:
    """Return the length of each clause."""
    return np.asarray(np.bitwise_count(masks).sum(axis=1, dtype=np.int64))


def find_units(masks: Masks) -> list[int]:
    """Return the attributes of the unit clauses, which every cover contains."""
    return list_attributes(np.bitwise_or.reduce(masks[count_literals(masks) == 1]))


def find_violated(masks: Masks, attributes: Sequence[int]) -> Masks:
    """Return the clauses that contain none of `attributes`."""
    return np.asarray(masks[~(masks & _build_mask(attributes, masks.shape[1])).any(axis=1)])


def to_sparse_matrix(masks: Masks, attribute_count: int) -> sparse.csr_array:
    from scipy import sparse

    blocks = [sparse.csr_array(flags[:, :attribute_count], dtype=np.int64) for flags in _iter_unpacked(masks)]
    return sparse.vstack(blocks, "csr")


def _absorb_clauses(masks: Masks, context: SolveContext) -> Masks:
    """Return `masks` without repeated clauses and those that contain another."""
    masks = np.unique(masks, axis=0)
    clauses, absorbed = list(iter_clauses(masks)), 0
    index = SupersetIndex(clauses, context)
    for bit, clause in enumerate(context.iter_with_deadline(clauses)):
        absorbed |= index.find_supersets(clause) ^ 1 << bit
    return masks.take([bit for bit in range(len(masks)) if not absorbed >> bit & 1], axis=0)


def _find_dominated(masks: Masks, weights: Sequence[int], kept: Collection[int], context: SolveContext) -> list[int]:
    """Return attributes to remove: all clauses of each contain one remaining attribute of equal or lower weight."""
    remaining, dominated = np.bitwise_or.reduce(masks), []
    for attribute in context.iter_with_deadline(each for each in list_attributes(remaining) if each not in kept):
        word, bit = attribute // 64, np.uint64(1 << attribute % 64)
        remaining[word] ^= bit
        common, start = remaining.copy(), 0
        while start < len(masks) and common.any():  # The blocks grow, since the intersection is often empty early.
            block, start = masks[start : 4 * start + 64], 4 * start + 64
            common &= np.bitwise_and.reduce(block[block[:, word] & bit > 0])
        if common.any() and min(weights[other] for other in list_attributes(common)) <= weights[attribute]:
            dominated.append(attribute)
        else:
            remaining[word] ^= bit
    return dominated


def simplify_formula(
    masks: Masks, weights: Sequence[int], kept: Collection[int], context: SolveContext
) -> tuple[list[int], Masks]:
    """Propagate unit clauses and remove dominated attributes, until a round removes at most 1% of the attributes.

    `kept` are the attributes of the cutting planes, which are never removed as dominated. The planes were derived after
    the solver's presolve, so if there are any, this is at least as thorough: it absorbs clauses and runs more rounds.

    Returns the forced attributes and the remaining clauses.
    """
    forced: list[int] = []
    rounds_left = _MIN_THOROUGH_ROUNDS if kept else 0
    while len(masks):
        attribute_count = len(list_attributes(np.bitwise_or.reduce(masks)))
        forced += (units := find_units(masks))
        masks = find_violated(masks, units)
        if kept and len(masks) <= _MAX_CLAUSES_TO_ABSORB:
            masks = _absorb_clauses(masks, context)
        dominated, rounds_left = _find_dominated(masks, weights, kept, context), rounds_left - 1
        masks &= ~_build_mask(dominated, masks.shape[1])
        if 100 * (len(units) + len(dominated)) <= (0 if rounds_left > 0 else attribute_count):
            break
    return forced, masks


def iter_components(masks: Masks) -> Iterator[tuple[list[int], Masks]]:
    """Yield each connected component's attributes, most frequent first, and its clauses, shortest first.

    In the clauses, the attributes are renumbered by their index in the component's list.
    """
    while len(masks):
        reached, in_component = masks[0], np.zeros(len(masks), bool)
        while ((intersects := (masks & reached).any(axis=1)) != in_component).any():
            reached, in_component = np.bitwise_or.reduce(masks[intersects]), intersects
        clauses, masks = masks[in_component], masks[~in_component]
        clauses = clauses[np.argsort(count_literals(clauses), kind="stable")]
        frequencies = next(_iter_unpacked(clauses[:4096])).sum(axis=0)
        attributes = sorted(list_attributes(reached), key=lambda attribute: -frequencies[attribute])
        yield attributes, np.vstack([pack_masks(flags.take(attributes, axis=1)) for flags in _iter_unpacked(clauses)])
