"""Nominal reducts against other tools: the sections "Against other tools" and "Minimal keys"."""

import json
import shutil
import subprocess
import tempfile
from functools import partial
from itertools import islice
from pathlib import Path

import generated
import numpy as np
import peers
from comparison import Comparison, iter_details, measure_minimum, split_held_out, summarize_speedups
from markdown_output import format_ratio, transpose
from settings import require, require_module
from timing import Timing, measure, time_call

import satreduce as sr
from satreduce.io.line_writer import LineWriter
from satreduce.queries.reducts import iter_reduct_batches
from satreduce.solver.cnf.masks import list_set_bits
from satreduce.solver.full_cnf import build_full_cnf

_SUMMARY_HEADER = "Task", "Compared with", "Mean speedup", "Lowest", "Tables"
_MIN_PEER_SECONDS = 0.1  # A ratio of two shorter times is mostly noise.
_MIN_REDUCTS, _MAX_REDUCTS = 100_000, 100_000_000  # No peer lists more, and writing them would fill a disk.
_MAX_LITERALS = 20_000_000
# scikit-rough needs scikit-learn 1.5.2, so it runs in another interpreter.
_SCIKIT_ROUGH_SCRIPT = """
import json, sys, numpy, timing
from skrough.algorithms.reducts import get_approx_reduct_greedy_heuristic as find_reducts
from skrough.disorder_measures import entropy
x, y = numpy.load(sys.argv[1]).values()
def find_reduct():
    return [int(index) for index in find_reducts(x, y, entropy, epsilon=0.0, seed=0, n_jobs=1)[0].attrs]
print(json.dumps(timing.measure(find_reduct, 600, min_repeats=4)))
"""


def _iter_problems(settings, seed):
    """Yield (name, table, is_held_out) for the CSV tables, their discretisations and the generated families."""
    for table in settings.iter_tables():
        yield table.name, table, False
        yield from ((*entry, True) for entry in generated.iter_discretisations(table))
    yield from ((*entry, True) for entry in islice(generated.iter_families(seed), 1 if settings.smoke else None))


def _build_cnf(table):
    """Return the full absorbed CNF, or False if it exceeds satreduce's limit."""
    try:
        return build_full_cnf(peers.create_problem(table).constraint)
    except sr.LimitError:
        return False


def _list_clauses(cnf):
    return [list_set_bits(mask) for mask in cnf.to_ints()]


def _measure_cnf_solvers(table, limit):
    """Time building the CNF plus the faster solver. Converting the CNF to lists is not counted."""
    best = Timing(limit)
    build = measure(lambda: _build_cnf(table) is not False, limit)
    if build.answer and (cnf := _build_cnf(table)).get_lengths().sum() < _MAX_LITERALS:
        clauses = _list_clauses(cnf)
        for solve in (peers.solve_with_rc2, peers.solve_with_cp_sat):
            timing = measure(partial(solve, clauses, cnf.attribute_count), best.seconds - build.seconds)
            if timing.answer is not None and build.seconds + timing.seconds <= best.seconds:
                best = Timing(build.seconds + timing.seconds, timing.answer)
    return best


def _plot_solved(comparisons, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    columns = transpose((each.ours, each.peer) for each in comparisons)
    for label, timings in zip(("satreduce", "CNF + RC2 or CP-SAT"), columns, strict=True):
        seconds = sorted(timing.seconds for timing in timings if timing.answer is not None)
        axes.step(seconds, range(1, len(seconds) + 1), where="post", label=f"{label} ({len(seconds)})")
    axes.set(xscale="log", xlabel="seconds on one core", ylabel=f"minima proven, of {len(comparisons)} tables")
    axes.legend(loc="lower right")
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=110)


def compare_minimum(settings):
    """Minimum reducts against the full CNF with RC2 or CP-SAT."""
    require_module("ortools.sat.python.cp_model")
    limit = settings.get_limit(5)
    comparisons = [
        Comparison(name, measure_minimum(table, limit), _measure_cnf_solvers(table, limit), is_held_out)
        for name, table, is_held_out in _iter_problems(settings, seed=7)
    ]
    public, held_out = split_held_out(comparisons)
    peer_name = "The full absorbed CNF, then the faster of RC2 and CP-SAT"
    *held_out_speedups, count = summarize_speedups(held_out, _MIN_PEER_SECONDS)
    yield [
        _SUMMARY_HEADER,
        ("Minimum reduct", peer_name, *summarize_speedups(public, _MIN_PEER_SECONDS)),
        ("The same, held-out", "", *held_out_speedups, f"{count} of {len(held_out)}"),
    ]
    examples = "connect-4", "optdigits", "colon", "sonar-q2", "cnae-9"
    columns = [(each.name, each.ours.answer, each.ours, each.peer) for each in public if each.name in examples]
    yield transpose([("Minimum", "Size", "satreduce", "RC2 or CP-SAT"), *columns])
    yield from iter_details(comparisons)
    if settings.plot:
        _plot_solved(comparisons, settings.plot)


def compare_engines(settings):
    """The engine `auto` against the faster of `search` and `maxsat`."""
    limit, comparisons = settings.get_limit(6), []
    for name, table, _ in _iter_problems(settings, seed=11):
        auto = measure_minimum(table, limit)
        engine_limit = limit if auto.answer is None else 2 * auto.seconds + 0.1  # Only a faster engine matters.
        timings = [measure_minimum(table, engine_limit, engine=engine) for engine in ("search", "maxsat")]
        comparisons.append(Comparison(name, auto, min(timings, key=lambda timing: timing.seconds)))
    yield [_SUMMARY_HEADER, ("`auto`", "The faster engine", *summarize_speedups(comparisons))]
    yield from iter_details(comparisons, slowdown_factor=2)


def _count_reducts(clause_path):
    return sr.count_reducts(sr.read_clauses(clause_path, input_format="clauses"), jobs=1).count


def _write_reducts(clause_path, output_path):
    problem = peers.create_problem(sr.read_clauses(clause_path, input_format="clauses"))
    with open(output_path, "wb") as file:
        writer = LineWriter(problem.names, file, as_json=False)
        for batch in iter_reduct_batches(problem, False, None, None):
            writer.write(batch)
    output_path.unlink()
    return writer.count


def _compare_with_shd(settings, task, function, *output_names):
    """Give `function` and SHD the same clause file, and the same output file if there is one."""
    require(shutil.which("shd"), "the program `shd` on PATH")
    limit, comparisons = settings.get_limit(15), []
    for table in settings.iter_tables():
        result = sr.count_reducts(table, time_limit=limit / 10, jobs=1)
        if not (settings.smoke or (result.complete and _MIN_REDUCTS < result.count <= _MAX_REDUCTS)):
            continue
        with tempfile.TemporaryDirectory() as directory:
            paths = [Path(directory, name) for name in ("clauses", *output_names)]
            lines = [" ".join(map(str, clause)) + "\n" for clause in _list_clauses(_build_cnf(table))]
            paths[0].write_text("".join(lines))
            ours, best = measure(partial(function, *paths), limit), Timing(6 * limit)
            for mode in ("D", "0"):
                timing = measure(partial(peers.count_with_shd, mode, *paths), best.seconds)
                best = timing if timing.seconds < best.seconds else best
        comparisons.append(Comparison(table.name, ours, best))
    yield [_SUMMARY_HEADER, (task, "SHD, in its faster mode", *summarize_speedups(comparisons))]
    columns = [(each.name, f"{each.ours.answer or 0:,}", each.ours, each.peer) for each in comparisons]
    yield transpose([("Count", "Reducts", "satreduce", "SHD"), *columns])


def compare_counting(settings):
    """Counting reducts against SHD."""
    return _compare_with_shd(settings, "Counting from a clause file", _count_reducts)


def compare_writing(settings):
    """Writing all reducts against SHD."""
    return _compare_with_shd(settings, "Writing those reducts", _write_reducts, "reducts")


def compare_scikit_rough(settings):
    """`entropy-greedy` against scikit-rough's greedy reduct, on the same integer codes."""
    python = require(settings.scikit_rough, "--scikit-rough PYTHON")
    columns = [("", "scikit-rough", "Speedup (with pruning)")]
    for table in settings.iter_tables("mushroom letter connect-4"):
        with tempfile.NamedTemporaryFile(suffix=".npz") as file:
            np.savez(file.name, table.codes.T.astype(np.int64), table.decision.codes.astype(np.int64))
            command = [python, "-c", _SCIKIT_ROUGH_SCRIPT, file.name]
            peer = Timing(*json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[1])))
        reducts, speedups = [[table.attributes[index] for index in peer.answer]], []
        for prune in (False, True):
            ours = measure(partial(sr.heuristic_reduct, table, "entropy-greedy", prune=prune), 600, min_repeats=4)
            reducts.append(ours.answer.attributes)
            speedups.append(format_ratio(peer.seconds / ours.seconds))
        for reduct in reducts:
            assert sr.check_reduct(table, reduct, criterion="distribution", time_limit=0).sufficient, reduct
        columns.append((table.name, peer, "{} ({})".format(*speedups)))
    yield transpose(columns)


def _count_keys(table):
    return sum(1 for _ in sr.iter_reducts(table, criterion="partition", jobs=1))


def compare_keys(settings):
    """Listing all minimal keys against HPIValid."""
    require_module("desbordante")
    limit, comparisons = settings.get_limit(60), []
    for table in settings.iter_tables():
        result = sr.count_reducts(table, criterion="partition", time_limit=max(limit / 30, 1), jobs=1)
        if result.complete and result.count <= _MAX_REDUCTS:
            timings = (measure(count, limit) for count in (partial(_count_keys, table), peers.prepare_hpivalid(table)))
            comparisons.append(Comparison(table.name, *timings))
    for min_seconds in (_MIN_PEER_SECONDS, 0.05):
        mean, _, table_count = summarize_speedups(comparisons, min_seconds)
        yield f"Mean speedup on the {table_count} tables where HPIValid takes over {min_seconds} s: {mean}"
    slow = [each for each in comparisons if each.peer.seconds > 0.05]
    columns = [(each.name, f"{each.ours.answer or 0:,}", each.ours, each.format_speedup()) for each in slow]
    yield transpose([("", "Keys", "Time", "Speedup"), *columns])
    yield from iter_details(comparisons)
    for table in settings.iter_tables("kddcup99-10pct"):  # A table that was just read has no packed form yet.
        yield f"A first call on {table.name} takes {time_call(_count_keys, table)} s."
