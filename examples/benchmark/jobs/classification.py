"""The section "Classification"."""

from functools import partial

import numpy as np
import peers
from markdown_output import format_ratio, format_shape, transpose
from settings import CLASSIFIER_TABLES, EUCLIDEAN, FUZZY, iter_training_masks, require_module
from timing import measure, time_call

import satreduce as sr
from satreduce.problem.spec import Spec
from satreduce.study.running.folds import FoldFeatures

_RANKING_TABLES = "hepatitis zoo lymphography dermatology soybean-large promoters credit-g sonar-q3 ionosphere-q3"


def _score_tree(table, is_training, attributes, **options):
    """Return the test accuracy and leaf count of a decision tree on the named `attributes`."""
    from sklearn.tree import DecisionTreeClassifier

    features = FoldFeatures(table, Spec.parse(options), is_training)
    X_train, y_train, X_test, y_test = features.build_train_test([*map(table.attributes.index, attributes)])
    tree = DecisionTreeClassifier(random_state=0).fit(X_train, y_train)
    return tree.score(X_test, y_test), tree.get_n_leaves()


def _tabulate_scores(header, scores_by_table):
    """Return a row for each table, and a last row with the means."""
    scores_by_table = scores_by_table | {"Mean": np.mean(list(scores_by_table.values()), axis=0)}
    return [header] + [(name, *(f"{score:.3g}" for score in scores)) for name, scores in scores_by_table.items()]


def score_classifiers(settings):
    """Cross-validation of a cover by certain rules, a decision tree and R's LEM2."""
    require_module("sklearn.tree")
    if not (has_lem2 := peers.has_r_roughsets()):
        yield "Skipped LEM2: needs R with the package RoughSets."
    limit, scores_by_table = settings.get_limit(20), {}
    for table in settings.iter_tables(CLASSIFIER_TABLES):
        frame, scores = table.to_frame(), []
        X, y = frame.iloc[:, :-1], frame.iloc[:, -1].astype(str)
        for is_training in iter_training_masks(table):
            seconds, model, _ = time_call(sr.RuleClassifier(min_confidence=None).fit, X[is_training], y[is_training])
            ours = model.score(X[~is_training], y[~is_training]), len(model.rules_), seconds
            tree = _score_tree(table, is_training, table.attributes, discretize="mdl")
            discretised = cuts.apply(table) if (cuts := model.result_.cuts) else table
            lem2 = peers.score_lem2(discretised, is_training, limit) if has_lem2 else [np.nan] * 3
            scores.append((*ours, *tree, *lem2))
        scores_by_table[table.name] = np.mean(scores, axis=0)
    header = "Table", "Accuracy", "Rules", "Time", "Tree", "Leaves", "LEM2", "Rules", "Time"
    details = _tabulate_scores(header, scores_by_table)
    means = details[-1][1:]
    yield [
        ("Classifier", "Accuracy", "Rules or leaves", "Training time"),
        ("`RuleClassifier(min_confidence=None)`", *means[:3]),
        ("scikit-learn's default decision tree", *means[3:5], ""),
        (f"R RoughSets' LEM2, on satreduce's cuts, limit {limit:g} s", *means[5:]),
    ]
    accuracy, rule_count, _, tree_accuracy, leaf_count, *_ = np.transpose(list(scores_by_table.values()))
    more_accurate_count, smaller_count = sum(tree_accuracy > accuracy), sum(leaf_count < rule_count)
    yield f"The tree is more accurate on {more_accurate_count} tables, and smaller on {smaller_count}."
    yield details


def score_reduct_ranking(settings):
    """Accuracy of trees on minimum reducts, by the reduct's number of equivalence classes."""
    require_module("sklearn.tree")
    from scipy.stats import spearmanr

    scores_by_table = {}
    for table in settings.iter_tables(_RANKING_TABLES):
        scores = []
        for is_training in iter_training_masks(table):
            reducts = sr.best_reducts(table.take(is_training), limit=60).reducts
            reducts = [reduct for reduct in reducts if reduct.size == reducts[0].size]
            if len(reducts) > 1:
                accuracies = [_score_tree(table, is_training, reduct.attributes)[0] for reduct in reducts]
                class_counts = [reduct.classes for reduct in reducts]
                is_constant = len(set(class_counts)) == 1 or len(set(accuracies)) == 1
                correlation = 0 if is_constant else spearmanr(class_counts, accuracies)[0]
                scores.append((accuracies[0], np.mean(accuracies), accuracies[-1], correlation))
        if scores:
            scores_by_table[table.name] = np.mean(scores, axis=0)
    yield _tabulate_scores(("Table", "Fewest classes", "Average", "Most classes", "Rank correlation"), scores_by_table)


def _time_table_queries(table, settings):
    """Return one column of the table of times, as a mapping from row label to cell."""
    time_limit, rules = settings.get_limit(10), sr.decision_rules(table)

    def time_query(query):
        return measure(query, 3 * time_limit, core_count=2)

    tradeoff = time_query(lambda: [point.status for point in sr.tradeoff(table, time_limit=time_limit).points])
    statuses = tradeoff.answer or []
    cover = time_query(lambda: "{0.count:,} ({0.lower_bound:,})".format(sr.decision_rules(table, cover=True)))
    return {
        "Time on two cores": f"{table.name} ({format_shape(table)})",
        "`best`": time_query(lambda: sr.best_reducts(table, time_limit=time_limit).complete),
        "`tradeoff`": f"{tradeoff}, with {statuses.count('optimal')} of {len(statuses)} points proven",
        "`rules`": time_query(lambda: sr.decision_rules(table).count),
        "`rules --cover`": cover,
        "Rules in the cover (lower bound)": cover.answer,
        "`predict`, all rows": time_query(lambda: sr.predict(rules, table).accuracy),
        "`genetic`": time_query(lambda: sr.heuristic_reduct(table, "genetic").size),
        "`swarm`": time_query(lambda: sr.heuristic_reduct(table, "swarm").size),
    }


def _measure_evaluator_speedup(table, options, mask_count):
    """Compare the time per set of one batch through `evaluator` with that of single calls of `dependency_degree`."""
    densities = np.linspace(0.03, 0.5, mask_count)[:, None]
    masks = np.random.default_rng(0).random((mask_count, len(table.attributes))) < densities
    subsets = [np.array(table.attributes)[mask] for mask in masks[::20]]
    evaluate = partial(sr.evaluator(table, jobs=1, **options), masks)
    evaluate()
    batch = measure(lambda: len(evaluate()), 30)
    single = measure(lambda: [sr.dependency_degree(table, subset, **options) for subset in subsets], 30)
    return format_ratio(single.seconds / len(subsets) / (batch.seconds / mask_count))


def time_queries(settings):
    """Times of `best`, `tradeoff`, `rules`, `predict`, the seeded heuristics and `evaluator`."""
    columns = [_time_table_queries(table, settings) for table in settings.iter_tables("hepatitis letter connect-4")]
    yield transpose([columns[0], *(column.values() for column in columns)])
    [sonar], mask_count = settings.iter_tables("sonar"), 40 if settings.smoke else 1000
    models = {"plain": {}, "radius": {"radius": 0.15}, "Euclidean": EUCLIDEAN, "fuzzy": FUZZY}
    speedups = [f"{name} {_measure_evaluator_speedup(sonar, options, mask_count)}" for name, options in models.items()]
    yield f"On sonar, the speedup per set of `evaluator` over `dependency_degree` is: {', '.join(speedups)}."
