"""The hashes by which certificates, checkpoints and studies identify a table."""

import hashlib
import json

import numpy as np

from satreduce.table.model import Table
from satreduce.table.values import is_missing_word

_LEADING_ROWS = 512  # These usually contain all of a column's values, which avoids scanning the other rows.


def hash_json(value: object) -> str:
    """Return the SHA-256 of `value` as JSON. Other types than JSON's are hashed as their `str`."""
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()


def list_declarations(table: Table) -> list[object]:
    """Return what `hash_table` omits: each column's type, value order and direction."""
    return [[column.numeric, column.order, column.direction, column.ranked] for column in table.all_columns]


def hash_table(table: Table, keeps_missing_words: bool = False) -> str:
    """Return the SHA-256 of the names, row numbers and values of `table`, independent of its file format.

    With `keeps_missing_words`, a word such as NA among numbers is hashed as it is spelled, as in the certificates of
    0.1.0.
    """
    digest = hashlib.sha256(json.dumps([table.attributes, table.decision and table.decision.name]).encode())
    digest.update(table.row_numbers.astype("<i8").tobytes())
    for column in table.all_columns:
        used_codes = list(dict.fromkeys(column.codes[:_LEADING_ROWS].tolist()))  # In order of first appearance.
        if len(used_codes) < len(column.values) and table.n_rows > _LEADING_ROWS:
            first_rows = np.full(len(column.values), table.n_rows)
            np.minimum.at(first_rows, column.codes, np.arange(table.n_rows))
            used_codes = np.argsort(first_rows)[: np.count_nonzero(first_rows < table.n_rows)].tolist()
        missing_text = None
        if keeps_missing_words and table.source and column.missing in used_codes:
            cells = table.source.get_column(column.name)
            first_row = np.argmax(column.codes == column.missing)
            word = cells.get_text(cells.codes[table.source.get_row_indices(table.row_numbers)[first_row]])
            missing_text = word if is_missing_word(word) and word not in table.source.missing_marks else None
        values = list(column.values)
        digest.update(
            json.dumps([missing_text if code == column.missing else values[code] for code in used_codes]).encode()
        )
        ranks = np.empty(len(values), "<i4")
        ranks[used_codes] = range(len(used_codes))
        digest.update(ranks.take(column.codes).data)
    return digest.hexdigest()
