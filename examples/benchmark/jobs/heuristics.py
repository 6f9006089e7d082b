"""The page docs/heuristic-results.md."""

from collections import Counter

from markdown_output import TIMES, format_range
from settings import EPSILON, EUCLIDEAN, FUZZY, NUMERIC_TABLES

import satreduce as sr
from satreduce.heuristics.registry import METHODS

_LIMIT_SECONDS = 10
_CRITERION = {"criterion": "positive-region"}


def _describe_table(table):
    return table.name, f"{table.n_rows}{TIMES}{len(table.attributes)}"


def compare_nominal_sizes(settings):
    """Each heuristic's size against the minimum, on all CSV tables."""
    rows, easy_tables = [("Table", f"Rows {TIMES} attributes", "Minimum", *METHODS)], []
    reduct_counts, minimum_counts, proven_count = Counter(), Counter(), 0
    for table in settings.iter_tables():
        best = sr.minimum_reduct(table, time_limit=settings.get_limit(_LIMIT_SECONDS), **_CRITERION)
        sizes, cells = [], []
        for method in METHODS:
            result = sr.heuristic_reduct(table, method, **_CRITERION)
            is_reduct = sr.check_reduct(table, result.attributes, time_limit=0, **_CRITERION).is_reduct
            reduct_counts[method] += is_reduct
            minimum_counts[method] += result.size == best.lower_bound
            sizes.append(result.size)
            cells.append(result.size if is_reduct else f"{result.size}\N{DAGGER}")
        upper_bound = min(best.size, *sizes)
        proven_count += best.lower_bound == upper_bound
        if max(sizes) == best.lower_bound:
            easy_tables.append(f"{table.name} ({upper_bound})")
        else:
            minimum = format_range((best.lower_bound, upper_bound), separator=" to ")
            rows.append((*_describe_table(table), minimum, *cells))
    rows.append((f"A reduct, of {len(rows) - 1 + len(easy_tables)}", "", "", *reduct_counts.values()))
    yield [*rows, (f"A minimum, of {proven_count} proven", "", "", *minimum_counts.values())]
    listing = ", ".join(easy_tables)
    yield f"The totals include {len(easy_tables)} more tables, on which every method finds the minimum: {listing}."


def compare_distance_sizes(settings):
    """The size from `quickreduct` against the Euclidean and fuzzy minima."""
    rows = [("Table", f"Rows {TIMES} attributes", "Euclidean, radius 0.15", "Fuzzy", "Fuzzy, epsilon 0.05")]
    for table in settings.iter_tables(f"{NUMERIC_TABLES} waveform GLIOMA Yale warpAR10P ORL RELATHE"):
        cells = []
        for options in (EUCLIDEAN, FUZZY, FUZZY | EPSILON):
            best = sr.minimum_reduct(table, time_limit=settings.get_limit(_LIMIT_SECONDS), jobs=1, **options)
            size = sr.heuristic_reduct(table, "quickreduct", **options).size
            pruned = sr.heuristic_reduct(table, "quickreduct", prune=True, **options).size
            cell = f"**{size}**" if size > best.size else str(size)
            minimum = format_range((best.lower_bound, best.size), separator=" to ")
            cells.append(f"{minimum}; {cell} ({pruned})" if pruned < size else f"{minimum}; {cell}")
        rows.append((*_describe_table(table), *cells))
    yield rows
