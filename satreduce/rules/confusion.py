"""Compare predictions with the true decisions. A confusion matrix is indexed by true, then by predicted decision."""

from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from satreduce.rules.cell_parsing import ParsedColumn
from satreduce.text.names import format_names, parse_names, quote_formula_name
from satreduce.text.printing import align_columns

_MAX_DECISIONS_SHOWN = 30

ConfusionMatrix = dict[str, dict[str, int]]


def compute_confusion_matrix(
    columns: list[ParsedColumn], decisions: tuple[str, ...], predicted: NDArray[np.intp]
) -> ConfusionMatrix | None:
    """Return the matrix for the true decisions in `columns`, or None if no row has one.

    `predicted` holds indices into `decisions`. A true decision is named as in training, or else as first spelt.
    """
    names: dict[tuple[Hashable, ...], str] = {}
    for decision in decisions:
        values = parse_names([decision], ()) if columns[1:] else [decision]
        names[tuple(column.get_training_key(value) for column, value in zip(columns, values, strict=True))] = decision
    arrays = [*(column.codes for column in columns), predicted]
    cell_ids = np.ravel_multi_index(arrays, [int(array.max(initial=0)) + 1 for array in arrays])
    _, first_rows, counts = np.unique(cell_ids, return_index=True, return_counts=True)
    matrix: ConfusionMatrix = {decision: {} for decision in decisions}
    for row, count in zip(first_rows.tolist(), counts.tolist(), strict=True):
        if None not in (key := tuple(column.keys[column.codes[row]] for column in columns)):
            texts = [column.texts[column.codes[row]] or "" for column in columns]
            cells = matrix.setdefault(names.setdefault(key, format_names(texts) if texts[1:] else texts[0]), {})
            cells[decisions[predicted[row]]] = cells.get(decisions[predicted[row]], 0) + count
    if not any(matrix.values()):
        return None
    # The number of zeros is quadratic in the decisions, so a large matrix omits them.
    zeros = dict.fromkeys(decisions if len(matrix) <= _MAX_DECISIONS_SHOWN else (), 0)
    return {decision: zeros | cells for decision, cells in matrix.items()}


def compute_accuracy(matrix: ConfusionMatrix) -> float:
    correct_count = sum(cells.get(decision, 0) for decision, cells in matrix.items())
    return correct_count / sum(sum(cells.values()) for cells in matrix.values())


def format_confusion_matrix(matrix: ConfusionMatrix) -> list[str]:
    """Return the lines of `matrix`, or none if it has too many decisions to read."""
    if not 0 < len(matrix) <= _MAX_DECISIONS_SHOWN:
        return []
    header = ["true \\ predicted", *map(quote_formula_name, next(iter(matrix.values())))]
    rows = [[quote_formula_name(decision), *map(str, cells.values())] for decision, cells in matrix.items()]
    return align_columns([header, *rows], [0])
