"""A minimum distance and the measures that are not monotone: the section "Other definitions"."""

from functools import partial
from itertools import product

import generated
import peers_definitions as peers
from comparison import Comparison, iter_details, measure_minimum, split_held_out, summarize_speedups
from settings import EUCLIDEAN, require_module
from timing import Timing, measure

import satreduce as sr

_MIN_PEER_SECONDS = 0.1
_APPLE_FILE = "AppleGenotypes.csv"
_MEASURE_OPTIONS = [{"measure": name} for name in ("entropy", "gini", "majority", "discrimination")] + [{"beta": 0.9}]


def _iter_distance_problems(settings):
    """Yield (name, table, options, is_held_out)."""
    if settings.wide and (settings.wide / _APPLE_FILE).is_file():
        table = sr.read_table(settings.wide / _APPLE_FILE, transpose=True, no_decision=True, na=["-1", "T/C", "C/G"])
        yield "apple", table, {"missing": "wildcard"}, False
    for table in settings.iter_tables():
        yield table.name, table, {}, False
        yield from ((*entry, {}, True) for entry in generated.iter_discretisations(table))


def compare_min_distance(settings):
    """Minimum distances of 2 and 3 against HiGHS and CP-SAT on the same lazy pairs."""
    require_module("ortools.sat.python.cp_model")
    limit, comparisons = settings.get_limit(2), []
    for (name, table, options, is_held_out), distance in product(_iter_distance_problems(settings), (2, 3)):
        options = options | {"min_distance": distance}
        best = Timing(limit)
        for optimizer in (peers.HighsOptimizer, peers.CpSatOptimizer):
            timing = measure(partial(peers.solve_multicover, optimizer, table, **options), best.seconds)
            best = timing if timing.answer is not None and timing.seconds <= best.seconds else best
        ours = measure_minimum(table, limit, **options)
        comparisons.append(Comparison(f"{name}, {distance}", ours, best, is_held_out))
    yield [
        ("Inputs", "Mean speedup", "Lowest", "Problems", "Proven", "Proven by a peer", "Of"),
        *(
            (
                label,
                *summarize_speedups(group, _MIN_PEER_SECONDS),
                sum(each.ours.answer is not None for each in group),
                sum(each.peer.answer is not None for each in group),
                len(group),
            )
            for label, group in zip(("Public", "Held-out"), split_held_out(comparisons), strict=True)
        ),
    ]
    yield from iter_details(comparisons)


def compare_non_monotone(settings):
    """Minima under the measures that are not monotone against enumeration by size in NumPy."""
    from sklearn.datasets import load_wine

    limit, comparisons = settings.get_limit(10), []
    tables = {"wine": sr.Table.from_arrays(*load_wine(return_X_y=True))}
    tables |= {table.name: table for table in settings.iter_tables("heart-statlog wdbc")}
    relations = {"Euclidean": EUCLIDEAN, "Chebyshev": {"radius": 0.15}}
    problems = list(product(tables, relations, _MEASURE_OPTIONS))
    for name, relation, measure_options in problems[: 1 if settings.smoke else None]:
        options = relations[relation] | measure_options | {"epsilon": 0.1}
        ours = measure_minimum(tables[name], limit, **options)
        peer = measure(partial(peers.enumerate_with_numpy, tables[name], **options), limit / 2)
        comparisons.append(Comparison(f"{name}, {relation}, {options.get('measure', 'precision')}", ours, peer))
    yield [
        ("Problems", "Mean speedup", "Lowest", "Count"),
        (f"NumPy takes over {_MIN_PEER_SECONDS} s", *summarize_speedups(comparisons, _MIN_PEER_SECONDS)),
        ("All", *summarize_speedups(comparisons)),
    ]
    yield from iter_details(comparisons)
