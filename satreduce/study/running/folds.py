"""Stratified cross-validation folds, and their encoding as feature matrices for classifiers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from satreduce.errors import InputError
from satreduce.kernels.compiler import BoolArray
from satreduce.problem.spec import Spec
from satreduce.table.model import Table, require_decision
from satreduce.text.printing import format_count

# A feature matrix with more cells stays sparse, unless at least half of its cells are stored anyway.
_MAX_DENSE_CELLS = 2**24


def renumber_by_first_row(codes: NDArray[Any]) -> NDArray[np.intp]:
    """Renumber `codes` in order of first occurrence, so that results do not depend on the spelling of values."""
    _, first_rows, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_rows))[inverse]


def check_folds(table: Table, fold_count: int, classify: bool) -> None:
    """Raise `InputError` if `table` has too few rows for `fold_count` folds, or no decision to `classify` by."""
    if table.n_rows < fold_count:
        raise InputError(f"the table has {format_count(table.n_rows, 'row')}, too few for {fold_count} folds.")
    if classify:
        require_decision(table, "accuracy")


def assign_folds(table: Table, fold_count: int, seed: int) -> NDArray[np.intp]:
    """Return each row's fold index. Shuffled rows are assigned round-robin by class, so a class may be of any size."""
    rows = np.random.RandomState(seed).permutation(table.n_rows)  # `RandomState` is stable across NumPy versions.
    if table.decision:
        rows = rows[np.argsort(renumber_by_first_row(table.decision.codes)[rows], kind="stable")]
    return np.argsort(rows) % fold_count


class FoldFeatures:
    """The numeric encoding of a table for one fold, fitted only on the rows in the mask `is_training`.

    A categorical attribute is one-hot encoded, and a measurement is standardised. Integers may be category codes,
    so they are measurements only if `spec.compares_numbers`.
    """

    def __init__(self, table: Table, spec: Spec, is_training: BoolArray) -> None:
        assert table.decision
        self._table, self._is_training = table.reinterpret(spec.nominal, spec.compares_numbers), is_training
        self._compares_numbers = spec.compares_numbers
        self._labels = renumber_by_first_row(table.decision.codes)

    def build_train_test(self, attribute_indices: Sequence[int]) -> tuple[Any, ...]:
        """Return (training features, training labels, test features, test labels) for `attribute_indices`."""
        from scipy import sparse

        row_count, feature_count = self._table.n_rows, 0
        feature_indices = np.zeros((row_count, len(attribute_indices)), np.int32)
        values = np.zeros((row_count, len(attribute_indices)))
        for index, attribute_index in enumerate(attribute_indices):
            offsets, values[:, index] = self._encode_attribute(attribute_index)
            feature_indices[:, index] = feature_count + offsets
            feature_count += int(offsets.max()) + 1
        row_starts = np.arange(row_count + 1) * len(attribute_indices)
        matrix = sparse.csr_matrix((values.ravel(), feature_indices.ravel(), row_starts), (row_count, feature_count))
        if row_count * feature_count <= max(_MAX_DENSE_CELLS, 2 * values.size):
            matrix = matrix.toarray()
        train, test = np.flatnonzero(self._is_training), np.flatnonzero(~self._is_training)
        return matrix[train], self._labels[train], matrix[test], self._labels[test]

    def _encode_attribute(self, attribute_index: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return two arrays by row: the offset of the row's feature among the attribute's features, and its value."""
        column = self._table.columns[attribute_index]
        if column.numeric:
            numbers = column.floats[column.codes]
            training_values = numbers[self._is_training & np.isfinite(numbers)]
            if len(training_values) and (self._compares_numbers or (training_values % 1).any()):
                imputed = np.where(np.isfinite(numbers), numbers, np.median(training_values))
                return np.zeros(len(numbers), np.intp), (imputed - training_values.mean()) / (
                    training_values.std() or 1
                )
        training_codes = column.codes[self._is_training]
        code_offsets = np.full(len(column.values), -1)  # -1 for a value that no training row has.
        code_offsets[training_codes] = renumber_by_first_row(training_codes)
        return np.maximum(code_offsets[column.codes], 0), code_offsets[column.codes] >= 0
