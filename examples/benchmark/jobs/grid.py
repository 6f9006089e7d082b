"""The section "Numeric tables": the models that papers use, tall tables, and the nearest-row search."""

from functools import partial

import numpy as np
from markdown_output import format_seconds
from settings import EUCLIDEAN, FUZZY, require_module
from timing import measure, time_call

import satreduce as sr

_LIMIT_SECONDS = 10
_TABLES = "sonar ionosphere wdbc qsar-biodeg spambase waveform satimage twonorm"
_HELD_OUT_TABLES = "heart-statlog breast-w credit-g optdigits letter"


def _get_models(epsilon, chebyshev_radius, euclidean_radius):
    classes, euclidean = {"discretize": "mdl"}, EUCLIDEAN | {"radius": euclidean_radius}
    return {
        "`mdl`": classes,
        "`mdl`, ε": classes | {"epsilon": epsilon},
        "`mdl`, ε, `majority`": classes | {"epsilon": epsilon, "measure": "majority"},
        "Chebyshev": {"radius": chebyshev_radius},
        "Euclidean": euclidean,
        "Euclidean, ε": euclidean | {"epsilon": epsilon},
        "Fuzzy": FUZZY,
        "Fuzzy, ε": FUZZY | {"epsilon": epsilon},
    }


def _format_cell(timing):
    result = timing.answer
    if result.status == "optimal":
        return f"{result.size} ({format_seconds(timing.seconds)})"
    return f"**{result.lower_bound}\N{EN DASH}{result.size}**"


def _iter_grid(settings, table_names, models):
    limit, rows, results = settings.get_limit(_LIMIT_SECONDS), [("Table", *models)], []
    for index, table in enumerate(settings.iter_tables(table_names)):
        solve = partial(sr.minimum_reduct, table, jobs=1)
        for options in models.values() if index == 0 else ():  # This loads the kernels.
            solve(time_limit=0.5, **options)
        timings = [time_call(solve, time_limit=limit, **options) for options in models.values()]
        rows.append(
            (
                f"{table.name} ({table.n_rows:,}\N{MULTIPLICATION SIGN}{len(table.attributes)})",
                *map(_format_cell, timings),
            )
        )
        results += [timing.answer for timing in timings]
    yield rows
    proven_count = sum(result.status == "optimal" for result in results)
    gap = sum(result.size - result.lower_bound for result in results)
    yield f"{proven_count} of {len(results)} cells are proven, and the gaps add up to {gap}."


def solve_grid(settings):
    """Minima of eight numeric tables under eight models."""
    return _iter_grid(settings, _TABLES, _get_models(0.02, 0.1, 0.15))


def solve_held_out_grid(settings):
    """The same with other parameters, and five more tables."""
    return _iter_grid(settings, f"{_TABLES} {_HELD_OUT_TABLES}", _get_models(0.04, 0.07, 0.12))


def solve_tall_tables(settings):
    """Minima of tall tables under a distance, on two cores, and the bounds of an unfinished trade-off."""
    rows = [("Table", "Model", "Minimum")]
    models = {"shuttle": ("Fuzzy, ε", FUZZY | {"epsilon": 0.02}), "kddcup99-10pct": ("Euclidean", EUCLIDEAN)}
    for table in settings.iter_tables(" ".join(models)):
        label, options = models[table.name]
        timing = time_call(sr.minimum_reduct, table, jobs=2, time_limit=settings.get_limit(60), **options)
        rows.append((table.name, label, _format_cell(timing)))
    yield rows
    for table in settings.iter_tables("spambase"):
        points = sr.tradeoff(table, max_size=10, jobs=1, time_limit=settings.get_limit(20), **FUZZY).points
        gap = max(point.upper_bound - point.value for point in points)
        yield f"In the fuzzy trade-off of spambase up to size 10, each point is within {gap:.3f} of its upper bound."


def compare_nearest_rows(settings):
    """Each row's nearest row of another decision, against SciPy and scikit-learn."""
    from satreduce.discernibility.points import LabelledPoints, build_geometry, extract_coordinates
    from satreduce.kernels.distances.points import LINEAR, MISSING, SQUARE, SUM
    from satreduce.runtime.context import SolveContext

    spatial, neighbors = require_module("scipy.spatial"), require_module("sklearn.neighbors")
    limit = settings.get_limit(_LIMIT_SECONDS)

    def search_ours(geometry, labels):
        points = LabelledPoints(geometry, labels, SolveContext(jobs=1))
        rows = np.arange(len(labels), dtype=np.int32)
        return points.find_nearest((1 << points.attribute_count) - 1, rows, np.inf).distances.sum()

    def search_by_label(query, values, labels, power):
        return sum(
            (query(values[labels != label], values[labels == label], power) ** power).sum() for label in set(labels)
        )

    def query_tree(partners, rows, power):
        return spatial.cKDTree(partners).query(rows, p=power)[0]

    def query_brute_force(partners, rows, power):
        return neighbors.NearestNeighbors(n_neighbors=1, algorithm="brute", p=power).fit(partners).kneighbors(rows)[0]

    rows = [("Table", "Euclidean, 4 attributes", "Euclidean, all", "Manhattan, 4 attributes", "Manhattan, all")]
    for table in settings.iter_tables("spambase waveform satimage twonorm letter shuttle"):
        labels, speedups = table.decision.codes, []
        for shape, power in ((SQUARE, 2), (LINEAR, 1)):
            for count in (4, len(table.attributes)):
                values, is_numeric = (array[:count] for array in extract_coordinates(table))
                geometry = build_geometry(values, is_numeric, np.ptp(values, axis=1), MISSING, 1, False, shape, SUM)
                total = search_ours(geometry, labels)  # This loads the kernels.
                ours = measure(partial(search_ours, geometry, labels), limit)
                searches = (
                    partial(search_by_label, query, values.T, labels, power)
                    for query in (query_tree, query_brute_force)
                )
                peer = min(measure(search, limit) for search in searches)
                if peer.answer is not None and not np.isclose(peer.answer, total, atol=1e-6):
                    raise RuntimeError(f"the distances on {table.name} differ: {total} and {peer.answer}")
                speedups.append(f"{peer.seconds / ours.seconds:.1f}x")
        rows.append((table.name, *speedups))
    yield rows
