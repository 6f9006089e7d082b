"""No false optimum: from our own bounds, from PySAT's private parts, or from a test that is not monotone."""

import json
import pickle
import random
import signal
from collections import Counter, defaultdict
from itertools import combinations
from pathlib import Path

import pytest
from agreement import ENGINES
from pysat._utils import MainThread
from pysat.examples.rc2 import RC2
from pysat.formula import WCNF
from pysat.solvers import Solver

import satreduce as sr
from satreduce.runtime.context import SolveContext
from satreduce.runtime.signals import defer_sigint_in_pysat
from satreduce.solver import instance, minimum, monotonicity
from satreduce.solver.engines import maxsat

CASES = Path(__file__).parents[1] / "cases"


@pytest.mark.parametrize("engine", ENGINES)
def test_two_hard_components(run_cli, engine):
    status, stdout, _ = run_cli("minimum", CASES / "two_parts.csv", "--engine", engine, "--json")
    assert (status, json.loads(stdout)["size"], json.loads(stdout)["status"]) == (0, 40, "optimal")


@pytest.mark.parametrize(
    "query",
    [
        sr.minimum_reduct,
        sr.covering_graph,
        sr.certify_minimum,
        lambda table: sr.count_reducts(table, minimum=True),
        lambda table: sr.check_reduct(table, table.attributes),
        lambda table: sr.compare(table, "frequency"),
    ],
)
def test_a_bound_above_a_sufficient_set_is_an_error(query, monkeypatch):
    monkeypatch.setattr(instance, "compute_packing_bound", lambda *_: 100)
    with pytest.raises(sr.InternalError, match=r"lower bound [12]00 is above"):
        query(sr.read_table(CASES / "two_parts.csv"))


def test_a_false_proof_is_caught_by_a_set_from_another_method(monkeypatch):
    table = sr.Table.from_arrays([[0, 0, 0], [1, 0, 1], [0, 1, 1]], [0, 1, 1])

    def claim_false_optimum(solver, *_):
        solver.incumbent, solver.lower_bound = 0b011, 2

    monkeypatch.setattr(minimum.MinimumHittingSetSolver, "close_gap", claim_false_optimum)
    for query in (lambda: sr.check_reduct(table, "a3"), lambda: sr.compare(table, "frequency")):
        with pytest.raises(sr.InternalError, match="lower bound 2 is above 1"):
            query()


@pytest.mark.parametrize("solver", ["minisat22", "cadical153"])
def test_the_private_state_of_rc2(solver):
    formula = WCNF()
    formula.extend([[-1], [-2], [-3]], weights=[2, 3, 3])
    rc2 = RC2(formula, solver=solver)
    assert (rc2.sels, rc2.sels_set, rc2.sums, rc2.cost) == ([-1, -2, -3], {-1, -2, -3}, [], 0)
    assert rc2.wght == {-1: 2, -2: 3, -3: 3}
    assert rc2.pool.id() == 4  # Split clauses take their variables from the pool that its totalizers use.
    rc2.oracle.append_formula([[1, 2], [1, 3], [2, 3]])

    def relax_core(core, weight):
        assert rc2.oracle.solve(core) is False
        rc2.core, rc2.minw = core, weight
        rc2.core_sels = [soft for soft in core if soft in rc2.sels_set]
        rc2.core_sums = [soft for soft in core if soft not in rc2.sels_set]
        rc2.process_core()

    relax_core([-1, -2, -3], 2)
    (at_most_one,) = rc2.sums
    assert (rc2.cost, rc2.sels, rc2.sels_set) == (2, [-2, -3], {-2, -3}) and -at_most_one > 4
    assert [rc2.wght[soft] for soft in rc2.sels + rc2.sums] == [1, 1, 2]
    relax_core([at_most_one], 2)
    relax_core([-2, -3], 1)
    assert rc2.cost == 5 and rc2.oracle.solve(rc2.sels + rc2.sums)
    assert rc2.oracle.get_model()[:3] in ([1, 2, -3], [1, -2, 3])
    assert rc2.pool.id() > max(map(abs, rc2.oracle.get_model()))


def test_the_sat_solver_of_this_system_keeps_to_its_budget():
    holes = [[12 * pigeon + hole for hole in range(1, 13)] for pigeon in range(13)]
    clashes = [[-first, -second] for hole in zip(*holes, strict=True) for first, second in combinations(hole, 2)]
    solver = Solver(name=maxsat._SOLVER, bootstrap_with=holes + clashes)
    oracle = maxsat._SatOracle(solver, None, 156, SolveContext())
    assert [oracle.solve_limited([]) for _ in range(3)] == [None] * 3
    assert 0 < solver.accum_stats()["conflicts"] < 5000


def test_ctrl_c_waits_for_the_end_of_a_call_into_pysat(default_sigint_handler):
    steps = []
    with pytest.raises(KeyboardInterrupt), defer_sigint_in_pysat():
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
        steps.append(MainThread.check())
    assert steps == [False] and MainThread.check()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_pysat_never_installs_its_own_handler(monkeypatch):
    from pysat import card

    calls = Counter()

    class RecordingModule:
        def __getattr__(self, name, module=card.pycard):
            def call(*arguments):
                calls[name, name != "itot_del" and arguments[-1]] += 1  # The last argument is `main_thread`.
                return getattr(module, name)(*arguments)

            return call

    monkeypatch.setattr(card, "pycard", RecordingModule())
    table = sr.read_table(CASES / "two_parts.csv")
    sr.minimum_reduct(table, engine="maxsat")
    assert len(list(sr.iter_reducts(table, engine="maxsat", max_size=60, limit=2))) == 2
    weather = sr.read_table(Path(__file__).parents[2] / "examples" / "weather.csv")
    assert sr.verify_certificate(sr.certify_minimum(weather).certificate, weather)
    assert set(calls) == {(f"itot_{kind}", 0) for kind in ("new", "inc", "ext", "del")}


def make_variable_precision_test(seed):
    """Ziarko's dependency, which counts the rows of classes that are 80% pure, and is not monotone."""
    rng = random.Random(seed)
    rows = [[rng.randrange(2) for _ in range(8)] for _ in range(60)]
    decisions = [(row[0] + row[1] + (rng.random() < 0.15)) % 2 for row in rows]

    def compute_degree(names):
        classes = defaultdict(Counter)
        for row, decision in zip(rows, decisions, strict=True):
            classes[tuple(row[int(name)] for name in names)][decision] += 1
        return sum(counts.total() for counts in classes.values() if max(counts.values()) >= 0.8 * counts.total())

    return sr.MonotoneTest(range(8), lambda names: compute_degree(names) >= 0.9 * compute_degree(range(8)))


def count_false_optima(tests):
    count = 0
    for test in tests:
        try:
            result = sr.minimum_reduct(test)
        except sr.NotMonotoneError as error:
            assert set(error.passing) < set(error.failing) and str(list(error.failing)) in str(error)
            assert test.passes(error.passing) and not test.passes(error.failing)
            assert pickle.loads(pickle.dumps(error)).failing == error.failing
        else:
            smaller = (subset for size in range(result.size) for subset in combinations(test.attributes, size))
            count += any(map(test.passes, smaller))
    return count


def test_spot_checks_refuse_most_false_optima_of_variable_precision(monkeypatch):
    tests = list(map(make_variable_precision_test, range(60)))
    checked = count_false_optima(tests)
    monkeypatch.setattr(monotonicity.AuditedTest, "compare_answers", lambda _: None)
    assert checked <= 2 and count_false_optima(tests) >= 10


@pytest.mark.parametrize(
    "query",
    [
        sr.minimum_reduct,
        sr.count_reducts,
        sr.core,
        sr.formula,
        lambda test: list(sr.iter_reducts(test)),
        lambda test: sr.check_reduct(test, "abcd"[:1], time_limit=0),
    ],
)
def test_every_query_checks_the_assumption(query):
    with pytest.raises(sr.NotMonotoneError):
        query(sr.MonotoneTest("abcde", lambda names: len(names) in (1, 4, 5)))


@pytest.mark.parametrize("max_cached_words", [30, 2**16])
def test_a_monotone_test_needs_few_extra_calls_and_the_result_names_the_assumption(max_cached_words, monkeypatch):
    monkeypatch.setattr(monotonicity, "_MAX_CACHED_WORDS", max_cached_words)
    calls = []
    test = sr.MonotoneTest(range(12), lambda names: calls.append(names) or sum(map(int, names)) >= 45)
    result = sr.minimum_reduct(test)
    assert (result.size, result.status) == (5, "optimal")
    assert "assumes that the test is monotone" in str(result) and "monotone" in result.notes[0]
    audited_count = len(calls)
    monkeypatch.setattr(monotonicity.AuditedTest, "probe", lambda _: None)
    sr.minimum_reduct(test)
    unaudited_count = len(calls) - audited_count
    assert unaudited_count < audited_count <= unaudited_count + max(unaudited_count // 5, 100)


def test_a_wide_monotone_test():
    test = sr.MonotoneTest(range(200), lambda names: len({"3", "150", "199"} & set(names)) >= 2)
    assert sorted(sr.iter_reducts(test)) == [("150", "199"), ("3", "150"), ("3", "199")]
