"""Figures and tables in the notation of the manual."""

import math

TIMES = "\N{MULTIPLICATION SIGN}"


def print_block(block):
    """Print a paragraph, or a table given as rows with the header first."""
    if not isinstance(block, str):
        header, *lines = ["| " + " | ".join(map(str, row)) + " |" for row in block]
        block = "\n".join([header, "|---" * len(block[0]) + "|", *lines])
    print(block, end="\n\n", flush=True)


def transpose(rows):
    return list(zip(*rows, strict=True))


def format_seconds(seconds):
    return f"{seconds:.{sum(seconds < threshold for threshold in (0.001, 0.1, 1, math.inf))}f}"


def format_ratio(ratio):
    return f"{ratio:,.{int(ratio < 10)}f}x"


def format_range(values, format_value="{:,}".format, separator="\N{EN DASH}"):
    """Format the minimum and maximum of `values`, or one value if they look the same."""
    return separator.join(dict.fromkeys(map(format_value, (min(values), max(values)))))


def format_shape(table):
    return f"{table.n_rows:,}{TIMES}{len(table.attributes):,}"
