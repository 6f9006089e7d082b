"""Extend a selection that predicts clearly worse than all candidates, by a leave-one-out nearest-neighbour estimate.

A few attributes with many values can leave most rows alone in their class. The entropy is then near 0, although
further attributes would still improve predictions.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from satreduce.kernels.compiler import Float32Array, Float32Matrix
from satreduce.table.model import Table, require_decision

_MAX_QUERY_ROWS, _MAX_REFERENCE_ROWS = 400, 1_200
_TOLERANCE = 0.02  # The loss of accuracy that is accepted, beyond one standard error.
_DECAY = 5  # A neighbour's vote is exp(-_DECAY * squared distance).
_MAX_EXPONENT = 30  # Smaller votes are negligible, and subnormal floats are slow.
_CHOICE_COUNT = 8  # Each step takes the best of this many of the most relevant attributes that remain.


def extend_selection(table: Table, selected: Sequence[str], ranking: Sequence[str], max_size: int) -> list[str]:
    """Return `selected`, extended by attributes of `table` to at most `max_size`. `ranking` orders the attributes."""
    columns = {column.name: column for column in table.columns}
    extended, remaining = list(selected), [name for name in ranking if name in columns and name not in selected]
    if not remaining or len(selected) >= max_size:
        return extended
    rows = np.random.RandomState(0).permutation(table.n_rows)[:_MAX_REFERENCE_ROWS]
    labels, query_count = require_decision(table, "validation").codes[rows], min(len(rows), _MAX_QUERY_ROWS)
    has_same_label = (labels[:query_count, None] == labels).astype(np.float32)

    @lru_cache(2 * _CHOICE_COUNT)
    def compute_distances(name: str) -> Float32Matrix:
        """Return the squared distances on one attribute, as if it were standardised or one-hot encoded."""
        column, codes = columns[name], columns[name].codes[rows]
        if not column.numeric or not (is_known := np.isfinite(numbers := column.floats[codes])).any():
            return np.asarray((codes[:query_count, None] != codes) * np.float32(2))
        numbers = np.where(is_known, numbers / (abs(numbers[is_known]).max() or 1), np.nan)  # Squares cannot overflow.
        scores = np.nan_to_num((numbers - np.nanmean(numbers)) / (np.nanstd(numbers) or 1)).astype(np.float32)
        return np.asarray((scores[:query_count, None] - scores) ** 2)

    def estimate_accuracies(distances: Float32Matrix) -> Float32Array:
        votes = np.exp(np.maximum(_DECAY * (distances.min(axis=1, keepdims=True) - distances), -_MAX_EXPONENT))
        return np.asarray(np.einsum("ij,ij->i", votes, has_same_label) / votes.sum(axis=1))

    distances = np.zeros_like(has_same_label)
    np.fill_diagonal(distances, np.inf)
    distances = sum(map(compute_distances, selected), distances)
    full_accuracies = estimate_accuracies(sum(map(compute_distances, remaining[::-1]), distances))
    while remaining and len(extended) < max_size:
        losses = full_accuracies - estimate_accuracies(distances)
        if losses.mean() <= _TOLERANCE + losses.std() / math.sqrt(query_count):
            break
        choices = remaining[:_CHOICE_COUNT]
        accuracies = [estimate_accuracies(distances + compute_distances(name)).mean() for name in choices]
        extended.append(remaining.pop(int(np.argmax(accuracies))))
        distances = distances + compute_distances(extended[-1])
    return extended
