"""`compare` with a `MonotoneTest` in place of a table."""

import pytest

import satreduce as sr


def test_methods_receive_the_table_and_the_test_evaluates_their_answers(weather, tmp_path):
    def has_low_entropy(names):
        return sr.conditional_entropy(weather, names) <= 0.3

    test = sr.MonotoneTest(weather.attributes, has_low_entropy, table=weather)
    methods = {"greedy": "quickreduct", "first": lambda table: table.attributes[:1]}
    greedy = sr.heuristic_reduct(weather, "quickreduct")
    study = sr.compare(test, methods, report=tmp_path / "report")
    assert (study.tables[0].minimum_size, study.tables[0].rows) == (2, 16)
    assert [(run.sufficient, run.gap) for run in study.runs] == [(True, greedy.size - 2), (False, None)]


def test_methods_receive_a_test_without_a_table_and_changing_it_invalidates_stored_runs(tmp_path):
    def run_study(min_size):
        test = sr.MonotoneTest("abcd", lambda names: len(names) >= min_size)

        def find_shortest_prefix(test):
            return next(test.attributes[:size] for size in range(5) if test.passes(test.attributes[:size]))

        return sr.compare(test, find_shortest_prefix, store=tmp_path / "runs.jsonl", costs={"a": 3})

    first, repeated, changed = run_study(2), run_study(2), run_study(3)
    assert (first.runs[0].gap, first.reused, repeated.reused) == (2, 0, 2)
    assert (changed.tables[0].minimum_size, changed.reused) == (3, 0)
    assert "4 attributes" in str(first) and "None" not in str(first)


def test_unsupported_uses_are_rejected(weather):
    test_without_table = sr.MonotoneTest("ab", bool)
    for methods in (None, "quickreduct"):
        with pytest.raises(sr.InputError, match="need rows"):
            sr.compare(test_without_table, methods)
    with pytest.raises(sr.InputError, match="evaluated on a fold"):
        sr.compare(test_without_table, "exact", stability=True)
    with pytest.raises(sr.InputError, match="those of its table"):
        sr.compare(sr.MonotoneTest("ab", bool, table=weather))
