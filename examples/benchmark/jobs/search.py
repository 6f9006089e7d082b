"""Long searches: the sections "Wide tables", "Sparse formulas", "Clusters" and "Certificates"."""

import tempfile
from functools import partial
from pathlib import Path

import peers
from comparison import check_agreement, measure_minimum
from markdown_output import format_range, transpose
from settings import DISTANCE_MODELS, NUMERIC_TABLES, WIDE_TABLES, get_table_options, require, require_module
from timing import measure, time_call

import satreduce as sr

_TIMEOUT_SECONDS = 600  # For searches that are expected to finish.


def time_wide_tables(settings):
    """Minima of wide tables, on one core and on two."""
    limit, columns = settings.get_limit(_TIMEOUT_SECONDS), [("", "Minimum", "One core", "Two cores")]
    for table in settings.iter_tables(WIDE_TABLES):
        one, two = (measure_minimum(table, limit, jobs, **get_table_options(table.name)) for jobs in (1, 2))
        check_agreement(table.name, one, two)
        columns.append((table.name, two.answer, one, two))
    yield transpose(columns)


def _find_bounds(data, limit):
    result = sr.minimum_reduct(data, jobs=2, time_limit=limit)
    return result.lower_bound, result.size


def bound_sparse_tables(settings):
    """Bounds on the minima of sparse tables."""
    for table in settings.iter_tables("RELATHE pcmac"):
        lower_bound, size = _find_bounds(table, settings.get_limit(60))
        yield f"{table.name}'s minimum is bounded by {lower_bound} and {size}."


def compare_highs(settings):
    """Bounds on the first 20 hitting-set instances of PACE 2025, against HiGHS."""
    paths = require(settings.list_files(settings.pace, "*.hgr"), "--pace DIRECTORY, with .hgr files")

    def compare_bounds(path, limit):
        hypergraph = sr.read_clauses(path)
        return path.stem[-3:], _find_bounds(hypergraph, limit), peers.bound_with_highs(hypergraph, limit)

    def format_column(name, *bounds):
        return name, *(format_range(each, "{:,.0f}".format) for each in bounds)

    first_paths = list(paths.values())[: 1 if settings.smoke else 20]
    results = [compare_bounds(path, settings.get_limit(60)) for path in first_paths]
    solved_counts = [sum(lower == upper for lower, upper in bounds) for bounds in transpose(results)[1:]]
    worse = [name for name, ours, highs in results if ours[0] < highs[0] or ours[1] > highs[1]]
    yield "satreduce solves {} of {count} instances, and HiGHS {}.".format(*solved_counts, count=len(results))
    yield f"A bound is worse than HiGHS's on: {', '.join(worse) or 'none'}."
    columns = [format_column(name, ours, highs) for name, ours, highs in results if ours[0] < ours[1]]
    if path := paths.get("exact_010"):
        columns.append(format_column("010 after 3 s", *compare_bounds(path, 3)[1:]))
    yield transpose([("Bounds", "satreduce", "HiGHS"), *columns])


def time_cluster(settings):
    """Searches on one core and on a local cluster of two workers."""
    distributed = require_module("distributed")
    tasks = {
        "sonar-q3": ("Counting sonar-q3's reducts of up to 9 attributes", partial(sr.count_reducts, max_size=9)),
        "ORL": ("Minimum of ORL, `quantile:5`", sr.minimum_reduct),
        "Yale": ("Minimum of Yale", sr.minimum_reduct),
    }
    tables, limit = settings.iter_tables(" ".join(tasks)), settings.get_limit(_TIMEOUT_SECONDS)
    rows = [("Task", "One core", "Two workers")]
    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        for table in tables:
            label, query = tasks[table.name]
            solve = partial(query, table, jobs=1, **get_table_options(table.name))
            solve(time_limit=2, scheduler=client)  # The workers load their kernels.
            rows.append((label, *(time_call(solve, time_limit=limit, scheduler=each) for each in (None, client))))
    yield rows


def _time_certificate(table, limit, **options):
    """Return the timings of the search, of the search with a saved certificate and of `verify`, and the pair count."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "proof.json")
        search = measure_minimum(table, limit, jobs=2, **options)
        certifying = measure(lambda: sr.certify_minimum(table, **options).certificate.save(path) or True, limit, 2)
        if certifying.answer is None:
            return search, certifying, "", "unproven"
        sr.verify_certificate(path, table, time_limit=0.5, jobs=1)  # This loads or compiles the checker's kernels.
        verifying = measure(partial(sr.verify_certificate, path, table, time_limit=None), limit, 2)
    assert verifying.answer is None or verifying.answer.status == "verified", verifying.answer
    return search, certifying, f"{verifying.answer.pair_count:,}" if verifying.answer else "", verifying


def time_certificates(settings):
    """Writing and verifying certificates."""
    limit = settings.get_limit(_TIMEOUT_SECONDS)
    columns = [("", "Search", "With certificate", "Pairs listed", "`verify`")]
    for table in settings.iter_tables("waveform-q5 lymphoma nci9 splice warpAR10P Yale kddcup99-10pct"):
        columns.append((table.name, *_time_certificate(table, limit, **get_table_options(table.name))))
    yield transpose(columns)
    limit, columns = settings.get_limit(10), [("`verify`", *DISTANCE_MODELS)]
    for table in settings.iter_tables(NUMERIC_TABLES):
        timings = [_time_certificate(table, limit, **options)[-1] for options in DISTANCE_MODELS.values()]
        columns.append((table.name, *timings))
    yield transpose(columns)
