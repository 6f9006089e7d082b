"""The default `ReductSelector`, on tables whose relevant columns are known."""

import warnings
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import satreduce as sr
from satreduce.estimators import neighbour_validation, selection_model
from satreduce.queries import relevance
from satreduce.table.column_kinds import find_identifiers


def make_noisy_frame(seed, row_count=500):
    """The class depends on `dose`, `age` and `gene`, and a tenth of the labels are wrong."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(row_count, 8))).add_prefix("noise")
    frame = frame.join(pd.DataFrame(rng.choice(list("abcdef"), (row_count, 6))).add_prefix("word"))
    frame = frame.assign(dose=rng.random(row_count), age=rng.integers(20, 80, row_count))
    frame["gene"] = rng.choice(["AA", "AB", "BB"], row_count)
    votes = (frame.dose > 0.5).astype(int) + (frame.age > 50) + (frame.gene != "AA")
    return frame, (votes > 1) ^ (rng.random(row_count) < 0.1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [None, 3])
def test_the_relevant_columns_are_selected_despite_noise(size):
    selections = [sr.ReductSelector(n_features_to_select=size).fit(*make_noisy_frame(s)).attributes_ for s in range(10)]
    assert all({"dose", "age", "gene"} <= set(names) and len(names) <= 4 for names in selections)
    assert sum(map(len, selections)) <= 32


def test_a_sample_of_a_large_table_gives_the_same_columns(monkeypatch):
    monkeypatch.setattr(relevance, "_MAX_TEST_ROWS", 1000)
    X, y = make_noisy_frame(0, 5000)
    assert sr.ReductSelector().fit(X.loc[y.sort_values().index], y.sort_values()).attributes_ == ("dose", "age", "gene")


@pytest.mark.parametrize(("parity_size", "is_numeric"), [(2, False), (3, False), (2, True)])
def test_columns_that_matter_only_together_are_selected(parity_size, is_numeric):
    rng = np.random.default_rng(0)
    X = rng.random((600, 20))
    y = ((X[:, -parity_size:] > 0.5).sum(axis=1) + (rng.random(600) < 0.05)) % 2
    selector = sr.ReductSelector().fit(X if is_numeric else X > 0.5, y)
    assert selector.get_support(indices=True).tolist() == list(range(20 - parity_size, 20))


def test_a_copy_of_a_column_is_not_selected_twice():
    X, y = make_noisy_frame(1)
    assert len(sr.ReductSelector().fit(X.assign(grams=X.dose * 1000), y).attributes_) == 3


@pytest.mark.parametrize("options", [{}, {"n_features_to_select": 3}, {"measure": "majority"}, {"radius": 0.1}])
def test_an_identifier_is_named_and_never_selected(options):
    X, y = make_noisy_frame(0, 200)
    X, y = X.loc[y.sort_values().index], y.sort_values()  # The row number now predicts the class.
    X = X.assign(patient=[f"P{row}" for row in range(200)], row=range(200))
    with warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always")
        selector = sr.ReductSelector(nominal="patient", **options).fit(X, y)
    assert any("identifier" in (text := str(record.message)) and "patient, row" in text for record in records)
    assert len(selector.attributes_) > 1 and not {"patient", "row"} & set(selector.attributes_)


def test_the_exact_method_keeps_its_definition_and_warns():
    X, y = make_noisy_frame(0, 100)
    with pytest.warns(UserWarning, match="Unique or nearly unique"):
        assert sr.ReductSelector("exact").fit(X[["gene"]].assign(row=range(100)), y).attributes_ == ("row",)
    assert "row" in sr.ReductSelector(require="row").fit(X.assign(row=range(100)), y).attributes_


@pytest.mark.parametrize(
    ("name", "values", "is_identifier"),
    [
        ("x", np.random.default_rng(0).permutation(300)[:200] + 5000, True),
        ("x", np.arange(200) ** 3, True),
        ("x", np.arange(200.0), True),
        ("x", [f"case {row % 190}" for row in range(200)], True),
        ("patient_id", np.arange(200) // 4, True),
        ("SampleID", np.random.default_rng(0).integers(0, 10**9, 200), True),
        ("salary", np.random.default_rng(0).permutation(90_000)[:200], False),
        ("x", np.random.default_rng(0).random(200), False),
        ("acid", np.arange(200) // 4, False),
        ("ward_id", np.arange(200) % 8, False),
        ("x", list("abcde"), False),
    ],
)
def test_identifiers_are_told_from_measurements(name, values, is_identifier):
    table = sr.Table.from_frame(pd.DataFrame({name: values}), no_decision=True)
    assert find_identifiers(table, ())[0] == [name] * is_identifier


def test_unrelated_labels_give_a_warning():
    X = make_noisy_frame(0)[0]
    with pytest.warns(UserWarning, match="No column is significantly related"):
        sr.ReductSelector().fit(X, np.random.default_rng(1).integers(0, 2, len(X)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [None, 12])
def test_a_hard_table_ends_at_the_same_point_on_every_run(size, monkeypatch):
    monkeypatch.setattr(neighbour_validation, "_TOLERANCE", 1)  # So that `result_` is that of the stopped search.
    monkeypatch.setattr(selection_model, "_MINIMUM_WORK", 30_000_000)
    monkeypatch.setattr(selection_model, "_TRADEOFF_WORK", 30_000_000)
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 3000)
    X = (rng.random((3000, 60)) < 0.4) ^ y[:, None]
    selectors = [sr.ReductSelector(n_features_to_select=size, jobs=jobs).fit(X, y) for jobs in (1, 2, None)]
    assert len({selector.attributes_ for selector in selectors}) == 1 and selectors[0].result_.is_partial


@pytest.mark.parametrize("size", range(1, 8))
def test_a_requested_size_gives_the_best_set_by_the_measure(weather, size):
    frame = weather.to_frame()
    for options in ({"method": "exact"}, {"measure": "majority"}):
        names = sr.ReductSelector(n_features_to_select=size, **options).fit(frame.iloc[:, :-1], frame.hike).attributes_

        def compute_measure(subset, options=options):
            if "method" in options:
                return sr.dependency_degree(weather, subset)
            return frame.value_counts([*subset, "hike"]).groupby(list(subset)).max().sum()

        assert len(names) == size
        assert compute_measure(names) == max(map(compute_measure, combinations(weather.attributes, size)))


def test_preferences_are_respected():
    X, y = make_noisy_frame(1)
    X["grams"] = X.dose * 1000
    assert sr.ReductSelector(forbid="Dose", require="noise0").fit(X, y).attributes_ == (
        "noise0",
        "age",
        "gene",
        "grams",
    )
    assert sr.ReductSelector(costs={"dose": 9, "noise1": 0}).fit(X, y).attributes_ == ("age", "gene", "grams")
    assert sr.ReductSelector(discretize="uniform:2").fit(X, y).result_.cuts["age"] == (49.5,)
    with pytest.warns(UserWarning, match="only 17 of"):
        assert "age" not in sr.ReductSelector(n_features_to_select=18, forbid="age").fit(X, y).attributes_


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_features_to_select": 0}, "at least 1"),
        ({"n_features_to_select": 3}, "n_features=2"),
        ({"n_features_to_select": 1, "epsilon": 0.1}, "epsilon does not apply"),
        ({"n_features_to_select": 1, "method": "entropy"}, "method='entropy' does not apply"),
    ],
)
def test_an_invalid_size_is_rejected(options, message):
    with pytest.raises(sr.InputError, match=message):
        sr.ReductSelector(**options).fit([[0, 0], [0, 1]], [0, 1])


def test_the_selection_grows_while_it_predicts_clearly_worse_than_all_columns(monkeypatch):
    """Ten classes differ a little on each of 40 measurements, and about eight of them already separate all rows."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, 10, 1500)
    X = rng.normal(size=(10, 40))[y] * 0.8 + rng.normal(size=(1500, 40))

    def score_selection():
        pipeline = make_pipeline(sr.ReductSelector(), KNeighborsClassifier()).fit(X[:1000], y[:1000])
        assert pipeline[0].attributes_ == pipeline[0].result_.attributes and len(pipeline[0].attributes_) <= 20
        return pipeline.score(X[1000:], y[1000:])

    accuracy = score_selection()
    monkeypatch.setattr(neighbour_validation, "_TOLERANCE", 1)
    assert accuracy > max(score_selection() + 0.05, 0.9)


@pytest.mark.parametrize("options", [{}, {"fuzzy": True}, {"radius": 0.1, "metric": "euclidean"}, {"dominance": True}])
def test_a_table_of_only_an_identifier_gives_no_column(options):
    with pytest.warns(UserWarning, match="identifier"):
        assert sr.ReductSelector(**options).fit(np.arange(20)[:, None], np.arange(20) % 2).attributes_ == ()
