from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score
from sklearn.naive_bayes import BernoulliNB
from sklearn.preprocessing import OneHotEncoder
from threadpoolctl import threadpool_limits

import satreduce as sr
from satreduce.problem.spec import Spec
from satreduce.study.running import folds
from satreduce.study.running.classifiers import score_classifier
from satreduce.study.running.folds import FoldFeatures, assign_folds


def test_accuracy_on_noise_is_at_chance_level_unless_test_rows_leak():
    rng = np.random.default_rng(0)
    table = sr.Table.from_arrays(rng.integers(0, 2, (50, 1000)), np.arange(50) % 2)
    leaked_attributes = sr.heuristic_reduct(table, "entropy-greedy").attributes
    methods = {"per fold": "entropy-greedy", "leaked": lambda table: leaked_attributes}
    comparison = sr.compare(table, methods, classifiers="svm", seeds=2, time_limit=0)
    accuracy = {score.method: score.accuracy for score in comparison.scores}
    assert accuracy["leaked"] > 0.8 and accuracy["per fold"] < 0.62 and accuracy["all attributes"] < 0.62


def test_scores_and_stability_match_scikit_learn_on_the_same_folds():
    rng = np.random.default_rng(1)
    X = rng.integers(0, 3, (60, 6))
    y = np.where(rng.random(60) < 0.8, X[:, 0], 0)
    recoded = np.array([700, 2, 30])[X]
    tables = {"plain": sr.Table.from_arrays(X, y), "recoded": sr.Table.from_arrays(recoded, 5 - y)}
    classifiers = {"bayes": BernoulliNB(), "invalid": BernoulliNB(alpha=-1), "knn": "knn", "tree": "tree"}
    comparison = sr.compare(tables, "quickreduct", classifiers=classifiers, stability=True, folds=3, seeds=[4])
    fold_results = [fold for fold in comparison.folds if (fold.table, fold.method) == ("plain", "quickreduct")]
    for fold in fold_results:
        train = assign_folds(tables["plain"], 3, 4) != fold.fold - 1
        assert fold.attributes == sr.heuristic_reduct(tables["plain"].take(train), "quickreduct").attributes
        columns = [int(name[1:]) - 1 for name in fold.attributes]
        features = OneHotEncoder().fit_transform(X[:, columns])
        predicted = BernoulliNB().fit(features[train], y[train]).predict(features[~train])
        assert fold.accuracy["bayes"] == accuracy_score(y[~train], predicted)
        assert fold.macro_f1["bayes"] == pytest.approx(f1_score(y[~train], predicted, average="macro"))
    sets = [set(fold.attributes) for fold in fold_results]
    jaccard = np.mean([len(first & second) / len(first | second) for first, second in combinations(sets, 2)])
    assert comparison.stability[0].jaccard == pytest.approx(jaccard)
    plain_accuracies, recoded_accuracies = (
        [score.accuracy for score in comparison.scores if score.table == name] for name in tables
    )
    assert plain_accuracies == recoded_accuracies  # Integer codes are categories, so their values do not matter.
    assert all((score.accuracy is None) == (score.classifier == "invalid") for score in comparison.scores)
    assert any("alpha" in note for note in comparison.notes)


def test_cuts_come_from_the_training_rows():
    rng = np.random.default_rng(2)
    table = sr.Table.from_arrays(rng.random((40, 12)), np.arange(40) % 2)
    for fold in sr.compare(table, "exact", stability=True, discretize="uniform:2").folds:
        train = table.take(assign_folds(table, 5, 0) != fold.fold - 1)
        assert fold.attributes == sr.minimum_reduct(train, discretize="uniform:2").attributes


def test_a_test_row_does_not_widen_the_radius():
    table = sr.Table.from_arrays([[0], [1], [1000]], [0, 1, 1])
    assert sr.minimum_reduct(table.take(np.array([True, True, False])), radius=0.1).size == 1


def test_folds_are_stratified():
    y = np.repeat([0, 1, 2], [50, 23, 2])
    table = sr.Table.from_arrays(np.zeros((75, 1)), y)
    fold_indices = assign_folds(table, 5, 0)
    assert all(np.ptp(np.bincount(fold_indices[y == label], minlength=5)) <= 1 for label in range(3))
    assert (np.bincount(fold_indices) == 15).all() and (fold_indices != assign_folds(table, 5, 1)).any()


def test_encoding_of_measurements_categories_and_missing_values(monkeypatch):
    rows = [[0.5, 1], [2.5, 3], [None, 1], [101.5, 9]]
    table, is_training = sr.Table.from_arrays(rows, [0, 1, 0, 1]), np.array([True, True, True, False])
    train, _, test, _ = FoldFeatures(table, Spec(), is_training).build_train_test([0, 1])
    assert train.tolist() == [[-1, 1, 0], [1, 0, 1], [0, 1, 0]] and test.tolist() == [[100, 0, 0]]
    assert FoldFeatures(table, Spec.parse({"radius": 0.1}), is_training).build_train_test([1])[0].shape == (3, 1)
    monkeypatch.setattr(folds, "_MAX_DENSE_CELLS", 0)
    sparse = FoldFeatures(table, Spec.parse({"radius": 0.1, "nominal": ["a1"]}), is_training).build_train_test([0])[0]
    assert (sparse.toarray() == np.eye(3)).all()


def test_tied_neighbours_do_not_depend_on_the_number_of_threads():
    rng = np.random.default_rng(3)
    table = sr.Table.from_arrays(rng.integers(0, 3, (400, 7)), rng.integers(0, 4, 400))
    split = FoldFeatures(table, Spec(), assign_folds(table, 5, 0) != 0).build_train_test(range(7))
    scores = []
    for thread_count in (1, 2):
        with threadpool_limits(thread_count):
            scores.append(score_classifier("knn", 0, *split))
    assert scores[0] == scores[1]
