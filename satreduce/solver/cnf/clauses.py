"""A list of clauses with positive literals only."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from satreduce.kernels.compiler import Int64Array, UInt64Array, UInt64Matrix
from satreduce.runtime.checkpoint.scope import schema
from satreduce.solver.cnf import masks as bit_masks

NO_PAIR = np.uint64(2**64 - 1)


@dataclass(frozen=True, eq=False)
class Clauses:
    """Each clause is a set of attributes. A cover is a set that contains at least one attribute of each clause."""

    attribute_count: int
    masks: UInt64Matrix  # One row for each clause.
    pairs: UInt64Array  # For each clause, the two table rows that give it, as 32-bit halves; or NO_PAIR.

    @classmethod
    def from_ints(cls, attribute_count: int, masks: Sequence[int] = ()) -> Self:
        matrix = bit_masks.to_matrix(masks, bit_masks.count_words(attribute_count))
        return cls(attribute_count, matrix, np.full(len(masks), NO_PAIR))

    @classmethod
    def concatenate(cls, parts: Sequence[Clauses]) -> Self:
        masks = np.concatenate([part.masks for part in parts])
        return cls(parts[0].attribute_count, masks, np.concatenate([part.pairs for part in parts]))

    @classmethod
    def from_state(cls, state: schema.ClauseList) -> Self:
        return cls(state.attribute_count, state.masks, state.row_pairs)

    def export_state(self) -> schema.ClauseList:
        return schema.ClauseList(attribute_count=self.attribute_count, masks=self.masks, row_pairs=self.pairs)

    def __len__(self) -> int:
        return len(self.masks)

    def __getitem__(self, selection: slice | NDArray[Any]) -> Clauses:
        if isinstance(selection, slice):
            return Clauses(self.attribute_count, self.masks[selection], self.pairs[selection])
        indices = np.flatnonzero(selection) if selection.dtype == np.bool_ else selection
        return Clauses(self.attribute_count, self.masks.take(indices, axis=0), self.pairs[indices])

    @property
    def word_count(self) -> int:
        return int(self.masks.shape[1])

    def to_ints(self) -> list[int]:
        return bit_masks.to_ints(self.masks)

    def get_row_pair(self, index: int) -> tuple[int, int] | None:
        """Return the indices of the two table rows that give clause `index`, or None if no rows give it."""
        first, second = sorted(divmod(int(self.pairs[index]), 2**32))
        return None if self.pairs[index] == NO_PAIR else (first, second)

    def get_lengths(self) -> Int64Array:
        return bit_masks.count_bits(self.masks)

    def count_members(self, attributes: int) -> Int64Array:
        """Return how many of `attributes` each clause has."""
        return bit_masks.count_bits(self.masks & bit_masks.to_words(attributes, self.word_count))

    def transpose(self) -> UInt64Matrix:
        """Return, for each attribute, the bit mask of the clauses that contain it."""
        return bit_masks.transpose_sets(self.masks, self.attribute_count)

    def get_attributes(self) -> int:
        """Return the attributes that occur in any clause."""
        return bit_masks.to_int(np.bitwise_or.reduce(self.masks, axis=0))

    def filter_uncovered(self, selected: int) -> Clauses:
        """Return the clauses that contain no attribute of `selected`."""
        hits = np.zeros(len(self), np.uint64)
        mask = bit_masks.to_words(selected, self.word_count)
        for word in np.flatnonzero(mask):
            hits |= self.masks[:, word] & mask[word]
        return self[hits == 0]

    def find_critical_attributes(self, sufficient: int) -> int:
        """Return the attributes that are the only member of `sufficient` in some clause."""
        masks = self.masks & bit_masks.to_words(sufficient, self.word_count)
        return bit_masks.to_int(np.bitwise_or.reduce(masks[bit_masks.count_bits(masks) == 1], axis=0))

    def find_disjoint(self) -> list[int]:
        """Return the indices of a greedy packing of disjoint clauses. A cover needs one attribute for each."""
        used, indices = 0, []
        for index, mask in enumerate(self.to_ints()):
            if not mask & used:
                used |= mask
                indices.append(index)
        return indices

    def project_onto(self, attributes: Int64Array) -> Clauses:
        """Return the clauses restricted to `attributes`, in which attribute i is `attributes[i]`."""
        return Clauses(len(attributes), bit_masks.gather_columns(self.masks, attributes), self.pairs)

    def sort_by_length(self) -> Clauses:
        # numpy sorts 16-bit keys in linear time.
        return self[np.argsort(self.get_lengths().astype(np.min_scalar_type(self.attribute_count)), kind="stable")]
