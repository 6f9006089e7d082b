"""The section "Euclidean, fuzzy and approximate reducts"."""

from functools import partial

import generated
import numpy as np
import peers
from comparison import Comparison, iter_details, measure_minimum, split_held_out, summarize_speedups
from markdown_output import transpose
from settings import DISTANCE_MODELS, EPSILON, EUCLIDEAN, FUZZY, NOMINAL_TABLES, NUMERIC_TABLES, require, require_module
from timing import measure

import satreduce as sr

_SEED, _LIMIT_SECONDS = 9, 10


def _iter_problems(settings, table_count, shapes):
    """Yield (name, table, options, is_held_out) on the first numeric tables, and on generated ones of `shapes`."""
    rng = np.random.default_rng(_SEED)
    names, shapes = " ".join(NUMERIC_TABLES.split()[:table_count]), [(40, 8)] if settings.smoke else shapes
    tables = [(table, False) for table in settings.iter_tables(names)]
    tables += [(generated.make_gaussian_table(*shape, _SEED), True) for shape in shapes]
    for table, is_generated in tables:
        yield f"{table.name}, fuzzy", table, FUZZY, is_generated
        for radius, is_held_out in ((0.15, is_generated), (round(rng.uniform(0.08, 0.25), 3), True)):
            yield f"{table.name}, radius {radius}", table, EUCLIDEAN | {"radius": radius}, is_held_out


def _find_minimum(table, **options):
    return sr.minimum_reduct(table, jobs=1, **options).size


def _run_quickreduct(table, **options):
    return sr.heuristic_reduct(table, "quickreduct", **options).size


def _compare_solvers(settings, problems, *solvers, is_exact=True):
    """Time satreduce's solver and then the peer's, on each problem."""
    limit, comparisons = settings.get_limit(_LIMIT_SECONDS), []
    for name, table, options, is_held_out in problems:
        ours, peer = (measure(partial(solve, table, **options), limit) for solve in solvers)
        comparisons.append(Comparison(name, ours, peer, is_held_out, is_exact))
    return comparisons


def _iter_report(task, peer_name, comparisons, min_peer_seconds=0):
    means = [summarize_speedups(group, min_peer_seconds)[0] for group in split_held_out(comparisons)]
    lowest = summarize_speedups(comparisons, min_peer_seconds)[1]
    yield [("Task", "Compared with", "Mean speedup", "Held-out", "Lowest"), (task, peer_name, *means, lowest)]
    yield from iter_details(comparisons)


def compare_cp_sat(settings):
    """Euclidean and fuzzy minima against CP-SAT."""
    require_module("ortools.sat.python.cp_model")
    problems = _iter_problems(settings, 5, [(200, 20), (500, 16), (100, 100)])
    comparisons = _compare_solvers(settings, problems, _find_minimum, peers.solve_distances_with_cp_sat)
    return _iter_report("Minimum", "CP-SAT on the same row pairs, where it takes over 0.2 s", comparisons, 0.2)


def compare_enumeration(settings):
    """Minima with epsilon 0.05 against compiled enumeration."""
    problems = _iter_problems(settings, 3, [(200, 20), (300, 30)])
    solvers = [partial(solve, **EPSILON) for solve in (_find_minimum, peers.enumerate_by_size)]
    solvers[1](generated.make_gaussian_table(20, 4, 0))  # This compiles the peer.
    comparisons = _compare_solvers(settings, problems, *solvers)
    return _iter_report("Minimum, epsilon 0.05", "Compiled enumeration by size", comparisons)


def compare_r(settings):
    """Fuzzy minima against the fuzzy QuickReduct of R's RoughSets."""
    require(peers.has_r_roughsets(), "R with the package RoughSets")
    limit = settings.get_limit(_LIMIT_SECONDS)
    comparisons = [
        Comparison(table.name, measure_minimum(table, limit, **FUZZY), peers.time_r_quickreduct(table), is_exact=False)
        for table in settings.iter_tables("sonar ionosphere")
    ]
    return _iter_report("Fuzzy minimum of sonar and ionosphere", "R RoughSets' fuzzy QuickReduct", comparisons)


def compare_numpy(settings):
    """`quickreduct` against the same method in NumPy."""
    problems = _iter_problems(settings, 4, [(1000, 30)])
    comparisons = _compare_solvers(settings, problems, _run_quickreduct, peers.run_numpy_quickreduct, is_exact=False)
    return _iter_report("`quickreduct`", "The same in NumPy", comparisons)


def compare_fuzzy_rough_learn(settings):
    """Fuzzy `quickreduct` against fuzzy-rough-learn."""
    require_module("frlearn.feature_preprocessors")
    problems = [problem for problem in _iter_problems(settings, 4, [(1000, 30)]) if problem[2] is FUZZY]
    comparisons = _compare_solvers(settings, problems, _run_quickreduct, peers.run_fuzzy_rough_learn, is_exact=False)
    return _iter_report("Fuzzy `quickreduct`", "fuzzy-rough-learn, with a strict minimum", comparisons)


def time_minima(settings):
    """Times of Euclidean, fuzzy and approximate minima."""
    limit, columns = settings.get_limit(_LIMIT_SECONDS), [("Time for a minimum", *DISTANCE_MODELS)]
    for table in settings.iter_tables(NUMERIC_TABLES):
        timings = [measure_minimum(table, limit, **options) for options in DISTANCE_MODELS.values()]
        columns.append((table.name, *("unproven" if timing.answer is None else timing for timing in timings)))
    yield transpose(columns)
    tables = settings.iter_tables(NOMINAL_TABLES)
    times = [f"{table.name} {measure_minimum(table, limit, **EPSILON)}" for table in tables]
    yield f"On nominal tables with epsilon 0.05, the times are: {', '.join(times)}."


def compare_epsilons(settings):
    """Sizes with and without epsilon at short time limits."""
    rows = [("Table", "Limit", "No epsilon", "Epsilon 0.001", "Epsilon 0.05")]
    for table in settings.iter_tables("splice semeion dna pcmac lymphoma nci9 optdigits waveform-q5"):
        for limit in (0.3, settings.get_limit(2)):
            sizes = [_find_minimum(table, epsilon=epsilon, time_limit=limit) for epsilon in (0, 0.001, 0.05)]
            rows.append((table.name, limit, *sizes))
    yield rows
