"""A row's loss, from the counts of the labels in its neighbourhood or class. These losses need not be monotone.

The kernels evaluate many sets of one size at a time, and share the work on the first members of consecutive sets. No
row's loss is negative, so they abandon a set once the rows so far exceed the limit.
"""

from typing import NamedTuple

import numpy as np

from satreduce.kernels.compiler import Float64Array, Int64Array, Int64Matrix, inlined

# A row has `size` neighbours, of which `own_count` have its label. Under each measure its loss is: log2(size /
# own_count); 1 - own_count / size; 1, less 1/t if its label is one of the t commonest; size - own_count; or 1 unless
# one label has the share beta.
MEASURE_NAMES = ("entropy", "gini", "majority", "discrimination", "precision")
ENTROPY, GINI, MAJORITY, DISCRIMINATION, PRECISION = range(5)


class SetBatch(NamedTuple):
    """Sets and their sums over the rows. A set is abandoned when its loss must exceed `limit + slope * support`."""

    members: Int64Matrix  # (set_count, size)
    losses: Float64Array  # (set_count,) Output, from zeros. It is infinite if the set is abandoned.
    supports: Int64Array  # (set_count,) Output, from zeros: the sum of `own_count`.
    measure: int  # An index into `MEASURE_NAMES`.
    size_terms: Float64Array  # (row_count + 1,) By size: its logarithm, or for `PRECISION` the count that beta needs.
    limit: float
    slope: float


@inlined
def needs_label_counts(batch: SetBatch, size: int, own_count: int) -> bool:
    """Return whether the row's loss may depend on how its other neighbours divide among the labels."""
    if batch.measure == PRECISION:
        return bool(size - own_count >= batch.size_terms[np.uint64(size)])
    return batch.measure == MAJORITY and 2 * own_count <= size


@inlined
def compute_loss_ratio(batch: SetBatch, size: int, own_count: int, max_count: int, tie_count: int) -> tuple[int, int]:
    """Return the numerator and denominator of a row's loss, where `tie_count` labels have the highest `max_count`."""
    if batch.measure == PRECISION:
        return int(max_count < batch.size_terms[np.uint64(size)]), 1
    if batch.measure == MAJORITY:
        return tie_count - (own_count == max_count), tie_count
    return size - own_count, size if batch.measure == GINI else 1


@inlined
def compute_row_loss(batch: SetBatch, size: int, own_count: int, ratio: tuple[int, int]) -> float:
    if batch.measure == ENTROPY:
        return float(batch.size_terms[np.uint64(size)] - batch.size_terms[np.uint64(own_count)])
    return ratio[0] / ratio[1]


@inlined
def exceeds_limit(batch: SetBatch, index: int, remaining_support: int) -> bool:
    """Return whether set number `index` must exceed the limit, if the other rows add at most `remaining_support`."""
    return bool(batch.losses[index] > batch.limit + batch.slope * (batch.supports[index] + remaining_support))


@inlined
def count_shared_members(members: Int64Matrix, index: int, previous: int) -> int:
    """Return how many first members the set `index` shares with the set `previous`, which is -1 if there is none."""
    count = 0
    while previous >= 0 and count < members.shape[1] and members[index, count] == members[previous, count]:
        count += 1
    return count
