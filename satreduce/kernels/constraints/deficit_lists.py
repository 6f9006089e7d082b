"""The lists of the kernels whose rows have a deficit: a right-hand side minus what a node's attributes contribute.

Each level has a list of the rows with a positive deficit, filled lazily as `kernels.branching` describes. A list entry
is the row's offset in the first array of the kernel's state, followed by its deficit in the low `DEFICIT_BITS` bits.
The state also has the arrays `root_list`, `lists` and `frames`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from satreduce.kernels.branching import END, START, make_list_filler, partition_list_buffer, reset_list
from satreduce.kernels.compiler import Int64Array, UInt64Array, inlined, int64

DEFICIT_BITS = 20  # Enough for `limits.MAX_COLUMNS`, and for a 16-bit coefficient.
DEFICIT_MASK = np.uint64(2**DEFICIT_BITS - 1)


@inlined
def get_offset(entry: np.uint64) -> int:
    return int64(entry >> np.uint64(DEFICIT_BITS))


@inlined
def reset_state(state: Any) -> None:
    partition_list_buffer(state.lists, state.frames)
    reset_list(state.frames, int64(0))


@inlined
def enter_node(state: Any, path: Int64Array, level: int) -> int:
    reset_list(state.frames, level + 1)
    return 2


def make_list_functions(get_coefficient: Callable[..., np.uint64]) -> tuple[Callable[..., int], Callable[..., Any]]:
    """Return `fill_list` and `test_node`, for rows with `get_coefficient(rows, entry, attribute)`."""

    @inlined
    def filter_unsatisfied(
        word_count: int, rows: Any, lists: UInt64Array, start: int, stop: int, attribute: int, end: int
    ) -> int:
        """Subtract the coefficient of `attribute` from each deficit, and keep the positive ones."""
        for index in range(start, stop):
            entry = lists[np.uint64(index)]
            coefficient = get_coefficient(rows, entry, attribute)
            lists[np.uint64(end)] = entry - coefficient
            end += (entry & DEFICIT_MASK) > coefficient
        return end

    fill_from_parent = make_list_filler(filter_unsatisfied)

    @inlined
    def fill_list(state: Any, path: Int64Array, level: int, end: int) -> int:
        # A word count other than 1 selects the chunk size for entries that are offsets.
        return fill_from_parent(int64(0), state[0], state.root_list, state.lists, state.frames, path, level, end)

    @inlined
    def test_node(state: Any, path: Int64Array, size: int) -> tuple[bool, int]:
        """Accept the node if its list is empty."""
        start = state.frames[size, START]
        read_count = fill_list(state, path, size, start + 1)
        return state.frames[size, END] == start, read_count

    return fill_list, test_node
