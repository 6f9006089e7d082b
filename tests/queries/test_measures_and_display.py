"""The batch evaluator, equivalence classes and regions, and their display: frames, row labels and HTML."""

import pickle
import random

import numpy as np
import pandas
import pytest
from measure_oracle import MEASURE_CASE_KINDS, make_measure_case

import satreduce as sr
from satreduce.measures import neighbourhoods


@pytest.mark.parametrize("kind", MEASURE_CASE_KINDS[1:])
@pytest.mark.parametrize("large", [False, True])
def test_the_evaluator_agrees_with_the_definition(kind, large, monkeypatch):
    if large:
        monkeypatch.setattr(neighbourhoods, "_MAX_UNGROUPED_ROWS", 0)
    for seed in range(40):
        case, rng = make_measure_case((seed, large), kind, with_preferences=False), random.Random(seed)
        masks = [[rng.random() < density for _ in case.oracle.all_attributes] for density in (0, 0.3, 0.5, 0.5, 0.7, 1)]
        expected = [float(case.oracle.compute_measure(frozenset(np.flatnonzero(mask).tolist()))) for mask in masks]
        assert sr.evaluator(case.table, **case.options)(masks) == pytest.approx(expected, abs=1e-9), seed


def test_the_evaluator_accepts_one_or_zero_sets_and_rejects_invalid_arrays(weather):
    evaluate = sr.evaluator(weather)
    assert evaluate(np.ones(7, bool)) == 1 and evaluate(np.ones((0, 7), bool)).shape == (0,)
    for masks in ([0, 1], np.full((2, 7), 0.5), np.ones((2, 2, 7)), "sky", [[1] * 7, [1]]):
        with pytest.raises(sr.InputError, match="7 booleans"):
            evaluate(masks)


def test_equivalence_classes_and_boundary_region_match_the_oracle(make_random_case):
    for seed in range(40):
        case = make_random_case(seed, ("plain",), "positive-region")
        table, blocks = case.table, case.oracle.compute_blocks({0})
        expected = sorted({tuple(sorted(row + 1 for row in block)) for block in blocks})
        assert list(sr.equivalence_classes(table, table.attributes[0])) == expected
        boundary = [
            row + 1 for row, block in enumerate(blocks) if len({case.oracle.decisions[other] for other in block}) > 1
        ]
        assert list(sr.boundary_region(table, table.attributes[0])) == boundary


@pytest.fixture
def frame():
    cells = {"age": [1.5, 1.5, None], "code": ["007", "7", "7"], "<i>": [10**30, 10**30, 1], "ill": ["y", "n", "n"]}
    return pandas.DataFrame(cells, ["Ann", "<b>", "Cy"])


def test_a_frame_round_trips_with_its_row_labels(frame, weather):
    table = sr.Table.from_frame(frame)
    pandas.testing.assert_frame_equal(table.to_frame(), frame)
    assert table.take([2, 0]).row_labels == ("Cy", "Ann") and weather.row_labels is None
    assert sr.Table.from_frame(frame.reset_index(drop=True)).row_labels is None
    assert list(weather.to_frame().index) == list(range(1, 17))


def test_results_have_row_numbers_and_labels(frame):
    table = sr.Table.from_frame(frame)
    verdict, rows = sr.check_reduct(table, "age"), sr.boundary_region(table, "age")
    assert rows == verdict.conflict == (1, 2) and rows.labels == verdict.conflict.labels == ("Ann", "<b>")
    assert "rows 1 (Ann) and 2" in str(verdict) and verdict.to_dict()["conflict"] == [1, 2]
    assert pickle.loads(pickle.dumps(rows)).labels == rows.labels
    assert "1 (Ann)" in str(sr.discernibility_matrix(table))


def test_html_escapes_names_and_labels(frame):
    table = sr.Table.from_frame(frame)
    rules = sr.decision_rules(table, all=True)
    tabular_results = (
        table,
        sr.discernibility_matrix(table),
        rules,
        sr.best_reducts(table),
        sr.predict(rules, table),
        sr.compare(table),
    )
    for result in (
        *tabular_results,
        sr.check_reduct(table, "<i>"),
        sr.formula(table),
        sr.table_info(table),
        rules.rules[0],
    ):
        html = result._repr_html_()
        assert (
            "<i>" not in html
            and "<b>" not in html
            and ("<table" in html) == any(result is tabular for tabular in tabular_results)
        )
