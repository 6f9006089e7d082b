"""Lists of witness pairs, which are pairs of rows with different labels, for each level of the search.

A pair has an integer term for each attribute, and a deficit that the terms of the selected attributes reduce. Pairs
form groups. A group loses its largest positive deficit, or `SCALE` if the loss is crisp. An entry packs a group, a pair
and a deficit, from the high bits to the low ones, so a sorted list has contiguous groups.
"""

from typing import NamedTuple

import numpy as np

from satreduce.kernels.compiler import Int16Matrix, Int32Matrix, Int64Array, Int64Matrix, inlined, non_inlined

SCALE_BITS, PAIR_SHIFT, GROUP_SHIFT = 14, 16, 40
SCALE = 2**SCALE_BITS  # The integer for a distance or a loss of 1. No term or deficit exceeds it.
T_NORMS = ("lukasiewicz", "min", "product")


class WitnessLists(NamedTuple):
    """Invariant: for k <= `depth[0]`, `lists[k]` has the entries whose deficit under `path[:k]` is positive."""

    terms: Int16Matrix  # (pairs, attributes + 1) The dummy's combine the required attributes.
    rows: Int32Matrix  # (pairs, 2)
    t_norm: int  # An index into `T_NORMS`. Unless it is 0, every deficit starts at `SCALE`.
    lists: Int64Matrix  # (levels, entries + 1) Each is its length followed by its entries, in order of group.
    depth: Int64Array  # (1,)


@inlined
def get_pair(entry: int) -> np.uint64:
    return np.uint64(entry >> PAIR_SHIFT & 2 ** (GROUP_SHIFT - PAIR_SHIFT) - 1)


@inlined
def get_deficit(entry: int) -> int:
    return entry & (1 << PAIR_SHIFT) - 1


@inlined
def reduce_deficit(t_norm: int, deficit: int, term: int) -> int:
    """Return `deficit` after an attribute with `term` is added, rounded down. It may be negative."""
    if t_norm == 0:
        return deficit - term
    return min(deficit, SCALE - term) if t_norm == 1 else deficit * (SCALE - term) >> SCALE_BITS


@non_inlined
def extend_lists(witnesses: WitnessLists, path: Int64Array) -> int:
    """Compute the missing lists up to that of `path` (level,), and return the work."""
    terms, t_norm, work = witnesses.terms, witnesses.t_norm, 0
    while witnesses.depth[0] < len(path):
        level, count = witnesses.depth[0], 0
        parent, entries, attribute = witnesses.lists[level], witnesses.lists[level + 1], np.uint64(path[level])
        for entry in parent[1 : parent[0] + 1]:
            deficit = reduce_deficit(t_norm, get_deficit(entry), terms[get_pair(entry), attribute])
            entries[np.uint64(count + 1)] = entry - get_deficit(entry) + deficit
            count += deficit > 0
        entries[0], witnesses.depth[0], work = count, level + 1, work + 2 * parent[0]
    return work
