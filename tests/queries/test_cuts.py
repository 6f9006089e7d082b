"""The fewest cuts and the greedy method, against brute forces over all candidate cuts."""

import json
import random
from bisect import bisect_left
from decimal import Decimal
from fractions import Fraction
from itertools import combinations, pairwise

import numpy as np
import pytest
from oracle import Oracle, get_name, get_names, make_random_rows, make_table
from scipy.optimize import LinearConstraint, milp

import satreduce as sr
from satreduce.discernibility import intervals
from satreduce.discernibility.cuts import constraint, local_search, minimum, range_search
from satreduce.problem.spec import CRITERIA
from satreduce.runtime.deadline import Deadline


def list_candidates(rows, nominal=()):
    return [
        (attribute, Fraction(low + high, 2))
        for attribute, column in enumerate(zip(*rows, strict=True))
        if attribute not in nominal
        for low, high in pairwise(sorted(set(column) - {None}))
    ]


def list_cuts(cuts):
    return sorted((int(name[1:]), Fraction(point)) for name, points in cuts.items() for point in points)


def apply_cuts(rows, cuts, nominal=()):
    points = [sorted(point for a, point in cuts if a == attribute) for attribute in range(len(rows[0]))]
    return [
        [value if value is None or a in nominal else bisect_left(points[a], value) for a, value in enumerate(row)]
        for row in rows
    ]


def make_case(seed):
    """Return rows, decisions (perhaps None), the nominal attributes and the options."""
    rng = random.Random(seed)
    missing_rate, value_count = rng.choice([0, 0.2]), rng.choice([3, 4, 5])
    rows, decisions = make_random_rows(rng, max_attributes=3, missing_rate=missing_rate, value_count=value_count)
    nominal = [attribute for attribute in range(len(rows[0])) if rng.random() < 0.2]
    missing = rng.choice(["value", "wildcard"])
    criterion = rng.choice([name for name in CRITERIA if (name, missing) != ("distribution", "wildcard")])
    options = {"criterion": criterion, "missing": missing, "nominal": get_names(nominal)}
    return rows, None if criterion == "partition" and rng.random() < 0.5 else decisions, nominal, options


def list_unseparated_pairs(rows, labels, wildcard):
    oracle = Oracle(rows, labels, wildcard=wildcard)
    blocks = oracle.compute_blocks(oracle.all_attributes)
    return [(x, y) for x, block in enumerate(blocks) for y in block if x < y and labels[x] != labels[y]]


def make_medium_case(seed):
    rng = random.Random(seed)
    missing_rate = rng.choice([0, 0.1])
    rows = [[None if rng.random() < missing_rate else rng.randrange(30) for _ in range(4)] for _ in range(22)]
    return rows, [rng.randrange(rng.choice([2, 3])) for _ in rows]


def solve_integer_program(rows, decisions):
    """Return the fewest cuts that separate all separable pairs with different decisions, with wildcards."""
    candidates = list_candidates(rows)
    matrix = [
        [None not in (x[a], y[a]) and (x[a] < point) != (y[a] < point) for a, point in candidates]
        for (x, first), (y, second) in combinations(zip(rows, decisions, strict=True), 2)
        if first != second
    ]
    coverage = LinearConstraint(np.array([row for row in matrix if any(row)], float), lb=1)
    return round(milp(np.ones(len(candidates)), constraints=coverage, integrality=1).fun)


@pytest.fixture(params=["small", "large"])
def table_size(request, monkeypatch):
    """Make small tables take the paths of large ones: small samples and batches, a full pool and short time slices."""
    if request.param == "large":
        monkeypatch.setattr(constraint, "_BATCH_CELLS", 12)
        monkeypatch.setattr(constraint, "_SAMPLE_WORDS", 0)
        monkeypatch.setattr(range_search, "_MAX_PAIRS", 1)
        monkeypatch.setattr(range_search, "_MAX_SCANNED_CELLS", 1)
        monkeypatch.setattr(range_search, "_WORK_QUOTA", 20_000)
        monkeypatch.setattr(local_search, "_WORK_QUOTA", 20_000)
        monkeypatch.setattr(minimum, "_PORTFOLIO_DELAY", 0)
        monkeypatch.setattr("satreduce.queries.cuts._MAX_GREEDY_CELLS", 8)
        monkeypatch.setattr(intervals, "_PAIRS_PER_ROW_TO_SPLIT", 0)
        monkeypatch.setattr(intervals, "_MIN_PAIRS_TO_SPLIT", 0)


@pytest.fixture(scope="module")
def hard_table():
    rng = np.random.RandomState(0)
    return sr.Table.from_arrays(rng.rand(300, 12), rng.randint(2, size=300))


@pytest.mark.usefixtures("table_size")
def test_minimum_equals_the_brute_force():
    for seed in range(250):
        rows, decisions, nominal, options = make_case(seed)

        def compute_invariant(cells, decisions=decisions, options=options):
            oracle = Oracle(cells, decisions, options["criterion"], options["missing"] == "wildcard")
            return oracle.compute_invariant(oracle.all_attributes)

        engine = ("auto", "search", "maxsat")[seed % 3]
        result = sr.minimum_cuts(make_table(rows, decisions), engine=engine, jobs=1, **options)
        candidates, cuts, expected = list_candidates(rows, nominal), list_cuts(result.cuts), compute_invariant(rows)
        assert (result.status, result.count, result.lower_bound) == ("optimal", len(cuts), len(cuts)), seed
        assert set(cuts) <= set(candidates), seed
        assert compute_invariant(apply_cuts(rows, cuts, nominal)) == expected, seed
        for smaller in combinations(candidates, len(cuts) - 1) if cuts else ():
            assert compute_invariant(apply_cuts(rows, smaller, nominal)) != expected, seed


@pytest.mark.usefixtures("table_size")
def test_greedy_method_follows_its_definition():
    for seed in range(150):
        rows, decisions, nominal, options = make_case(seed)
        labels = rows if options["criterion"] == "partition" else decisions
        expected, candidates, wildcard = [], list_candidates(rows, nominal), options["missing"] == "wildcard"

        def count_pairs(*added, rows=rows, cuts=expected, nominal=nominal, labels=labels, wildcard=wildcard):
            return len(list_unseparated_pairs(apply_cuts(rows, [*cuts, *added], nominal), labels, wildcard))

        while candidates and count_pairs(best := min(candidates, key=count_pairs)) < count_pairs():
            expected.append(best)
        result = sr.minimum_reduct(make_table(rows, decisions), discretize="discernibility", jobs=1, **options)
        assert list_cuts(result.cuts) == sorted(expected), seed


@pytest.mark.usefixtures("table_size")
@pytest.mark.parametrize("seed", range(12))
def test_range_search_alone_equals_an_integer_program(seed, monkeypatch):
    """It starts from all cuts, so it has to find the optimum as well as to prove it."""

    def search_alone(cut_constraint, instance):
        instance.incumbent, instance.upper_bound = 2**cut_constraint.attribute_count - 1, cut_constraint.attribute_count
        list(range_search.search_ranges(cut_constraint, instance))

    rows, decisions = make_medium_case(seed)
    table, options = make_table(rows, decisions), {"criterion": "pairwise", "missing": "wildcard", "jobs": 1}
    expected = solve_integer_program(rows, decisions)
    assert sr.minimum_cuts(table, **options).count == expected
    monkeypatch.setattr("satreduce.queries.cuts.close_gap", search_alone)
    result = sr.minimum_cuts(table, **options)
    assert (result.count, result.lower_bound) == (expected, expected)
    cut_rows = apply_cuts(rows, list_cuts(result.cuts))
    assert list_unseparated_pairs(cut_rows, decisions, True) == list_unseparated_pairs(rows, decisions, True)


def test_minimum_can_need_a_cut_within_a_run_of_one_decision():
    rows, decisions = [(0, 0), (1, 1), (2, 0), (3, 1)], list("abba")
    result = sr.minimum_cuts(make_table(rows, decisions), nominal=get_name(1))
    assert list_cuts(result.cuts) == [(0, Fraction(3, 2))]  # Cuts at changes of decision would be 1/2 and 5/2.


def test_distinct_labels_give_a_bound_without_search():
    table = sr.Table.from_arrays(np.random.RandomState(0).rand(200, 8))
    assert sr.minimum_cuts(table, time_limit=Deadline(work_limit=0)).lower_bound == 8


def test_limit_gives_valid_bounds_and_no_more_cuts_than_the_greedy_method(hard_table):
    greedy_count = sum(map(len, sr.discretize(hard_table, "discernibility")[1].values()))
    first, later = (sr.minimum_cuts(hard_table, time_limit=Deadline(work_limit=w), jobs=1) for w in (0, 3e8))
    assert 1 <= first.lower_bound < later.lower_bound < later.count < first.count <= greedy_count
    for result in (first, later):
        assert result.status == "feasible"
        assert f"the minimum is at least {result.lower_bound}" in str(result)
        assert sr.dependency_degree(result.cuts.apply(hard_table)) == 1


def test_portfolio_is_skipped_for_many_candidates(monkeypatch):
    monkeypatch.setattr(minimum, "_MAX_PORTFOLIO_CUTS", 0)
    monkeypatch.setattr(minimum, "_PORTFOLIO_DELAY", 0)
    monkeypatch.setattr("satreduce.solver.policies.ClausePolicy", None)  # Starting the portfolio would raise.
    rows, decisions = make_medium_case(0)
    result = sr.minimum_cuts(make_table(rows, decisions), criterion="pairwise", missing="wildcard", jobs=1)
    assert (result.count, result.status) == (solve_integer_program(rows, decisions), "optimal")


def test_limit_before_the_first_cuts_raises(hard_table, monkeypatch):
    monkeypatch.setattr("satreduce.runtime.deadline._FIRST_ANSWER_SECONDS", 0)
    with pytest.raises(sr.TimeLimitError, match="before any sufficient cuts"):
        sr.minimum_cuts(hard_table, time_limit=Deadline(work_limit=0))


def test_interrupt_holds_the_best_cuts(hard_table):
    def interrupt_search(status):
        if "the minimum is between" in status:
            raise KeyboardInterrupt

    with pytest.raises(sr.Interrupted) as interruption:
        sr.minimum_cuts(hard_table, progress=interrupt_search, jobs=1)
    result = interruption.value.result
    assert result.status == "feasible"
    assert sr.dependency_degree(result.cuts.apply(hard_table)) == 1


@pytest.mark.parametrize(
    "values",
    [
        ["1", repr(float(np.nextafter(1, 2))), repr(float(np.nextafter(1, 2) + 2**-52))],
        [str(10**30 + step) for step in range(3)],
        [str(2**53 + step) for step in range(3)],
        ["0.1", "0.1000000000000000000000000000000001", "0.1000000000000000000000000000000002"],
        ["-5e-324", "0", "5e-324"],
        ["-1.7976931348623157e308", "1e308", "1.7976931348623157e308"],
        ["5%", "6%", "7.5%"],
    ],
)
def test_cuts_separate_close_values_after_a_json_round_trip(values, write_table_file, run_cli, tmp_path):
    path = write_table_file("x,d\n" + "".join(f"{value},{label}\n" for value, label in zip(values, "aba", strict=True)))
    status, stdout, _ = run_cli("cuts", path, "--json", "-o", tmp_path / "saved.json")
    assert (status, json.loads(stdout)["count"]) == (0, 2)
    (tmp_path / "printed.json").write_text(stdout)
    numbers = [Decimal(value.rstrip("%")) for value in values]
    for name in ("saved.json", "printed.json"):
        binned, cuts = sr.discretize(sr.read_table(path), tmp_path / name)
        assert numbers[0] < cuts["x"][0] < numbers[1] < cuts["x"][1] < numbers[2]
        assert binned.codes.tolist() == [[0, 1, 2]]


def test_dates_and_words_separate_rows_at_no_cost(read_table_text):
    table = read_table_text("day,word,x,d\n2024-01-01,u,1,a\n2024-01-02,u,2,b\n2024-01-02,v,3,a\n2024-01-02,v,4,b\n")
    assert sr.minimum_cuts(table).cuts == sr.discretize(table, "discernibility")[1] == sr.Cuts({"x": [3.5]})


def test_table_without_numbers_needs_no_cut(weather):
    result = sr.minimum_cuts(weather, nominal=weather.attributes)
    assert (result.count, result.status, dict(result.cuts)) == (0, "optimal", {})
    assert str(result).startswith("Fewest cuts: 0\n")


@pytest.mark.parametrize(
    "options",
    [{"radius": 0.1}, {"discretize": "mdl"}, {"epsilon": 0.1}, {"beta": 0.9}, {"forbid": "a1"}, {"dominance": True}],
)
def test_unsupported_options_are_rejected(hard_table, options):
    with pytest.raises(sr.InputError, match=f"not defined with --{next(iter(options))}"):
        sr.minimum_cuts(hard_table, **options)


def test_bad_input_is_rejected(read_table_text):
    with pytest.raises(sr.InputError, match="needs the rows of a table"):
        sr.minimum_cuts(sr.Hypergraph.from_clauses([["a"]]))
    with pytest.raises(sr.InputError, match="holds measurements"):
        sr.minimum_cuts(read_table_text("x,d\n1.5,a\n2.5,b\n3.5,a\nhigh,b\n"))


def test_command_prints_a_versioned_file_of_cuts(run_cli, write_table_file, tmp_path):
    path, cuts_path = write_table_file("x,y,d\n1,5,a\n2,7,b\n3,6,a\n4,8,b\n"), tmp_path / "cuts.json"
    status, stdout, _ = run_cli("cuts", path, "--json")
    stored = json.loads(stdout)
    expected = {"cuts": {"x": [], "y": [6.5]}, "count": 1, "lower_bound": 1, "status": "optimal", "version": 1}
    assert status == 0
    assert {key: stored[key] for key in expected} == expected
    cuts_path.write_text(stdout)
    assert run_cli("all", path, "--discretize", cuts_path)[:2] == (0, "y\n")
    cuts_path.write_text(json.dumps(stored | {"version": 2}))
    assert "format version 2" in run_cli("all", path, "--discretize", cuts_path)[2]
    assert json.loads(run_cli("cuts", path, "-o", "-")[1])["cuts"] == expected["cuts"]
    assert run_cli("cuts", path, "-o", path)[0] == 2
    assert run_cli("cuts", path, "--radius", "0.1")[0] == 2


def test_command_writes_the_best_cuts_at_the_time_limit(run_cli, hard_table, tmp_path):
    hard_table.to_frame().to_csv(path := tmp_path / "hard.csv", index=False)
    status, stdout, _ = run_cli("cuts", path, "--time-limit", "0", "-o", tmp_path / "cuts.json")
    assert status == 3
    assert stdout.startswith("Fewest cuts so far")
    assert sr.dependency_degree(sr.discretize(hard_table, tmp_path / "cuts.json")[0]) == 1


def test_greedy_method_avoids_forbidden_attributes():
    table = sr.Table.from_arrays([[1, 5], [2, 7], [3, 6], [4, 8]], list("abab"), names="xy")
    result = sr.minimum_reduct(table, discretize="discernibility", forbid="y")
    assert (result.attributes, result.cuts) == (("x",), sr.Cuts({"x": [1.5, 2.5, 3.5]}))


def test_greedy_method_works_in_certificates_rules_estimators_and_studies(run_cli, tmp_path):
    rng = np.random.RandomState(0)
    X = rng.rand(60, 3).round(3)
    y = (X[:, 1] > 0.5).astype(int)
    table, options = sr.Table.from_arrays(X, y), ("--discretize", "discernibility")
    table.to_frame().to_csv(path := tmp_path / "t.csv", index=False)
    assert run_cli("minimum", path, *options, "--certificate", tmp_path / "c.json")[0] == 0
    assert run_cli("verify", tmp_path / "c.json", path)[0] == 0
    assert sr.decision_rules(table, discretize="discernibility").count == 2
    X = table.to_frame()[list(table.attributes)]
    for method in ("discernibility", sr.minimum_cuts(table)):
        assert sr.ReductSelector(discretize=method).fit(X, y).get_support().tolist() == [False, True, False]
        assert sr.RuleClassifier(discretize=method).fit(X, y).score(X, y) == 1
    study_options = "--method", "quickreduct", "--classifier", "tree", "--folds", "2", "--jobs", "1"
    status, stdout, _ = run_cli("compare", path, *options, *study_options)
    assert status == 0
    assert "quickreduct" in stdout


def test_predictive_methods_cut_without_the_identifiers():
    frame = sr.Table.from_arrays([[f"p{row}", row / 2] for row in range(40)], [row < 9 for row in range(40)]).to_frame()
    table = sr.Table.from_frame(frame)
    assert sr.decision_rules(table, discretize="discernibility", min_confidence="auto").cuts["a2"] == (4.25,)
    with pytest.warns(UserWarning, match="identifier"):
        selector = sr.ReductSelector(discretize="discernibility").fit(frame[["a1", "a2"]], frame["decision"])
    assert selector.get_support().tolist() == [False, True]


def test_heart_statlog_is_proven(shared_tables_directory):
    result = sr.minimum_cuts(sr.read_table(shared_tables_directory / "heart-statlog.csv"), jobs=1)
    assert (result.count, result.status) == (11, "optimal")
