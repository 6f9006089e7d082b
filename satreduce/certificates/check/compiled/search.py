"""Depth-first branch and bound over sets of attributes, generic in a model of the constraint.

Each node has a list of candidate attributes, which starts with its branches. The subtree of a branch excludes the
earlier branches, so no set is visited twice. Every path starts with a dummy attribute of weight 0, whose index is the
number of real attributes. In a model, the dummy stands for the required attributes.

A model is a named tuple of arrays with a function `expand(model, path, candidates, picks)`:

- `path` (level,) is the node's set, and `candidates` has the attributes that may still be added to it.
- `expand` computes the model's state for level `len(path)` from that of the level before.
- It moves the branches to the front of `candidates`. Every sufficient set that adds between 1 and `picks` candidates
  to an insufficient `path` contains a branch.
- It returns whether `path` may be sufficient, the number of branches, and the work done.

Indices are cast to unsigned types, so that numba omits its test for a negative index.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np

from satreduce.certificates.check.formula import sum_weights
from satreduce.kernels.compiler import Int64Array, Int64Matrix, inlined, kernel
from satreduce.runtime.context import SolveContext

# A node's number of candidates and of branches, its next branch, and the weight that may still be added.
_SIZE, _BRANCHES, _NEXT, _CAPACITY = range(4)
_WORK_PER_CALL = 10_000_000

Expansion = tuple[bool, int, int]
Expand = Callable[[Any, Int64Array, Int64Array, int], Expansion]


@inlined
def move_to_front(candidates: Int64Array, index: int, count: int) -> int:
    """Swap `candidates[index]` to the end of the prefix of length `count`, and return the prefix's new length."""
    front, back = np.uint64(count), np.uint64(index)
    candidates[front], candidates[back] = candidates[back], candidates[front]
    return count + 1


@cache
def _compile_search(model_type: type, expand: Expand) -> Callable[..., tuple[int, bool]]:
    def resume_search(
        model: Any,
        weights: Int64Array,
        candidates: Int64Matrix,
        nodes: Int64Matrix,
        path: Int64Array,
        level: int,
        split: Int64Array,
    ) -> tuple[int, bool]:
        """Search from `level` until a set may be sufficient or `_WORK_PER_CALL` is used.

        Shapes: `weights` (attributes + 1,), `candidates` (levels, attributes + 1), `nodes` (levels, 4), `path`
        (levels,). `split` (3,) holds a branch counter, the thread count, and the level whose branches the threads
        take round robin. Invariant: for each k <= `level`, `nodes[k]` and `candidates[k]` describe the set `path[:k]`.

        Returns the level reached, which is -1 at the end, and whether `path[:level]` may be sufficient.
        """
        work = 0
        while level >= 0 and work < _WORK_PER_CALL:
            node, siblings, children = nodes[level], candidates[level], candidates[level + 1]
            if node[_NEXT] == node[_BRANCHES]:
                level -= 1
                continue
            path[level] = siblings[node[_NEXT]]
            node[_NEXT] += 1
            split[0] += level == split[2]
            if level == split[2] and split[0] % split[1]:
                continue
            capacity, size, min_weight = node[_CAPACITY] - weights[path[level]], 0, 2**62
            for attribute in siblings[node[_NEXT] : node[_SIZE]]:
                children[np.uint64(size)], weight = attribute, weights[np.uint64(attribute)]
                size += weight <= capacity
                min_weight = min(min_weight, weight)
            level += 1
            picks = min(capacity // min_weight, size) if min_weight else size
            may_suffice, branch_count, node_work = expand(model, path[:level], children[:size], picks)
            child = nodes[level]
            child[_SIZE], child[_BRANCHES], child[_NEXT], child[_CAPACITY] = size, branch_count, 0, capacity
            work += 20 + size + node_work
            if may_suffice:
                return level, True
        return level, False

    resume_search.__annotations__["model"] = model_type
    resume_search.__name__ = resume_search.__qualname__ = f"check_{model_type.__name__}"
    return kernel(resume_search)


def get_split_level(level_count: int) -> int:
    """Return the last level whose nodes every thread visits. Up to it, all threads must choose the same branches."""
    return min(max(level_count - 7, 1), 3)


def find_set_below_bound(
    make_model: Callable[[int], Any],
    expand: Expand,
    weights: Sequence[int],
    bound: int,
    accept: Callable[[list[int]], bool],
    context: SolveContext,
    refresh_model: Callable[[Any], Any] = lambda model: model,
) -> list[int] | None:
    """Return a set of weight less than `bound` that passes the model and `accept`, or None if there is none.

    `make_model(level_count)` allocates the model of one thread. `refresh_model` may replace it between two calls of
    the kernel.
    """
    shift = max(max(bound, *weights, 0).bit_length() - 60, 0)  # Rounding the weights down excludes no solution.
    scaled, capacity = np.array([weight >> shift for weight in (*weights, 0)], np.int64), (bound - 1) >> shift
    level_count = int(np.searchsorted(np.sort(scaled).cumsum(dtype=np.float64), capacity * 1.001, "right")) + 3
    split_level = get_split_level(level_count)
    solutions: list[list[int]] = []
    models = [make_model(level_count) for _ in range(context.jobs)]
    resume_search = _compile_search(models[0].__class__, expand)

    def run_thread(thread: int) -> None:
        candidates, nodes = np.empty((level_count, len(scaled)), np.int64), np.zeros((level_count, 4), np.int64)
        candidates[0], nodes[0] = np.roll(np.arange(len(scaled)), 1), (len(scaled), 1, 0, capacity)
        path, split, level = np.empty(level_count, np.int64), np.array([thread, context.jobs, split_level]), 0
        while level >= 0 and not solutions:
            context.add_work(0)
            models[thread] = refresh_model(models[thread])
            level, may_suffice = resume_search(models[thread], scaled, candidates, nodes, path, level, split)
            if may_suffice and sum_weights(selected := path[1:level].tolist(), weights) < bound and accept(selected):
                solutions.append(selected)

    with ThreadPoolExecutor(context.jobs) as threads:
        list(threads.map(run_thread, range(context.jobs if bound > 0 else 0)))
    return solutions[0] if solutions else None
