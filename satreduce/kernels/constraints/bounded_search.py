"""Adds the bound of `constraints.lagrangian` to the search kernel of any loss."""

from collections.abc import Callable
from typing import Any

from satreduce.kernels.compiler import Int64Array, UInt64Array, inlined
from satreduce.kernels.constraints import lagrangian
from satreduce.kernels.constraints.search import compile_search_kernel, keep_all_branches


def compile_bounded_search(state_type: type, *functions: Callable[..., Any]) -> Callable[..., tuple[int, int, int]]:
    """Return the search kernel whose state is a pair of `state_type` and a `BoundState`.

    `functions` are the first four that `constraints.search` specifies, and take only the first of the pair.
    """
    reset_inner, enter_inner, test_inner, filter_inner = functions

    @inlined
    def reset_state(state: Any) -> None:
        reset_inner(state[0])
        lagrangian.reset_bound(state[1])

    @inlined
    def enter_node(state: Any, path: Int64Array, level: int) -> Any:
        return enter_inner(state[0], path, level) + lagrangian.enter_bound(state[1], path, level)

    @inlined
    def test_node(state: Any, path: Int64Array, size: int) -> Any:
        return test_inner(state[0], path, size)

    @inlined
    def filter_last_picks(state: Any, path: Int64Array, level: int, last_picks: UInt64Array) -> int:
        return lagrangian.record_last_picks(state[1], filter_inner(state[0], path, level, last_picks))

    @inlined
    def choose_branch(state: Any, *arguments: Any) -> tuple[int, int]:
        return lagrangian.choose_bounded_branch(state[1], *arguments)

    filter_last_picks.__module__ = filter_inner.__module__  # A cluster worker imports that module to get the kernel.
    model = reset_state, enter_node, test_node, filter_last_picks, keep_all_branches, choose_branch
    return compile_search_kernel(state_type, *model, extra_type=lagrangian.BoundState)
