"""Size limits. Input that exceeds one raises `LimitError`."""

from satreduce.errors import LimitError

# Bytes of one input, after decompression.
MAX_INPUT_BYTES = 8 * 2**30

# Rows times columns of a table. Each cell takes four bytes as a code.
MAX_CELLS = 2_500_000_000

# Rows of a table, so that a row index fits in 32 bits with a margin.
MAX_ROWS = 1_000_000_000

# Columns of a table.
MAX_COLUMNS = 1_000_000

# Words (64 attributes each) of clauses that a solver holds at once. Above this, it generates clauses lazily.
MAX_WORKING_WORDS = 2**23

# Clauses of a formula that is absorbed in full, printed or read from a file.
MAX_CLAUSES = 1_000_000

# Clauses times attributes of such a formula. Each cell takes one bit.
MAX_CLAUSE_CELLS = 2**33

# Cells in the rectangle that a worksheet spans, filled or not. A worksheet is loaded into memory in full.
MAX_SHEET_CELLS = 100_000_000

# Rows times words (64 decisions each) of the bit sets that give each row a set of decisions.
MAX_DECISION_SET_WORDS = 2**28

# Digits of a cost, radius or epsilon, and of the numerator and the denominator of its fraction.
MAX_NUMBER_DIGITS = 60

# Digits of the costs' common denominator; and of a number in a certificate, which may be a sum of costs.
MAX_DENOMINATOR_DIGITS = 200
MAX_STORED_DIGITS = 2 * MAX_DENOMINATOR_DIGITS

# Intervals into which `--discretize` cuts the attributes of a table, in total.
MAX_INTERVALS = 10_000_000

# Rows of a table whose discernibility matrix is printed; and its pairs of rows times attributes.
MAX_MATRIX_ROWS = 200
MAX_MATRIX_CELLS = 2_000_000

# Terms of a formula's prime-implicant form. `all` streams any number of reducts.
MAX_PRIME_IMPLICANTS = 200_000

# Edges of a covering graph that is exported to networkx or written as GraphML.
MAX_GRAPH_EDGES = 1_000_000

# Decision rules, which are held in memory for merging and sorting.
MAX_RULES = 10_000_000

# Rows times decisions of a table for which weighted rules are learnt. Each such score takes eight bytes.
MAX_SCORES = 2**28


def get_max_rules(attribute_count: int) -> int:
    """Return how many rules a table with `attribute_count` attributes may have."""
    return min(MAX_RULES, MAX_CLAUSE_CELLS // max(attribute_count, 1))


def check_formula_size(clause_count: int, attribute_count: int) -> None:
    """Raise `LimitError` if a formula of this size is too large to hold in memory."""
    if clause_count > MAX_CLAUSES:
        raise LimitError(f"the formula has more than the limit of {MAX_CLAUSES:,} clauses.")
    if attribute_count > MAX_COLUMNS:
        raise LimitError(f"the formula has more than the limit of {MAX_COLUMNS:,} attributes.")
    if clause_count * attribute_count > MAX_CLAUSE_CELLS:
        raise LimitError(f"the formula has more than the limit of {MAX_CLAUSE_CELLS:,} clauses times attributes.")


def check_unpacked_size(byte_count: int, source_name: str) -> None:
    """Raise `LimitError` if `byte_count`, the total size of an archive's members, exceeds `MAX_INPUT_BYTES`."""
    if byte_count > MAX_INPUT_BYTES:
        raise LimitError(f"{source_name} unpacks to more than the limit of {MAX_INPUT_BYTES:,} bytes.")


def check_shape(row_count: int, column_count: int, source_name: str) -> None:
    """Raise `LimitError` if the table `source_name` has too many rows, columns or cells."""
    for count, limit, unit in (
        (column_count, MAX_COLUMNS, "columns"),
        (row_count, MAX_ROWS, "rows"),
        (row_count * column_count, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise LimitError(f"{source_name} has more than the limit of {limit:,} {unit}.")
