"""The section "Selection and rules on new rows"."""

import warnings
from functools import cache, partial

import numpy as np
from settings import CLASSIFIER_TABLES, FOLD_COUNT, iter_training_masks, require_module
from timing import time_call

import satreduce as sr
from satreduce.problem.spec import Spec
from satreduce.study.running.folds import FoldFeatures
from satreduce.table.column_kinds import is_measurement

# The defaults were chosen on the first group of each pair.
_SELECTION_TABLES = {
    "Development": """anneal audiology breast-w cnae-9 colon dermatology flags hepatitis kr-vs-kp lymphography optdigits
        primary-tumor qsar-biodeg sonar spambase splice vote wdbc""",
    "Held out": """arrhythmia breast-cancer car credit-g dna heart-statlog ionosphere lung_small mushroom promoters
        satimage semeion soybean-large spect tic-tac-toe twonorm waveform zoo""",
}
_RULE_TABLES = {
    "Development": f"{CLASSIFIER_TABLES} lung_small",
    "Held out": "arrhythmia colon dna flags primary-tumor qsar-biodeg satimage spambase splice sponge wdbc",
}
_NOISE_RATES = 0, 0.1, 0.2
_PRUNING_ALPHAS = 0.05, 0.03, 0.02, 0.01, 0.005, 0.003, 0.002, 0.001, 0.0005, 0
_NUMBERS = Spec(discretize="mdl")  # `FoldFeatures` then standardises every numeric column.


def _format_row(label, values):
    return (label, *(f"{value:.3f}" if value <= 1 else f"{value:.1f}" for value in values))


def _rank_by_mutual_information(table, size):
    from sklearn.feature_selection import mutual_info_classif

    numbers, is_discrete = table.to_numbers(), ~np.array(list(map(is_measurement, table.columns)))
    numbers[:, is_discrete] = table.codes.T[:, is_discrete]
    numbers = np.where(np.isnan(numbers), np.nanmedian(numbers, axis=0), numbers)
    scores = mutual_info_classif(numbers, table.decision.codes, discrete_features=is_discrete, random_state=0)
    return np.argsort(-scores, kind="stable")[:size]


def _rank_by_mrmr(table, size):
    """Peng, Long and Ding's difference criterion, on measurements cut by mdl."""
    nominal = [column.name for column in table.columns if not is_measurement(column)]
    codes = sr.discretize(table, "mdl", nominal=nominal)[0].codes.astype(np.int64)

    def compute_entropy(values):
        fractions = np.unique_counts(values).counts / len(values)
        return -fractions @ np.log(fractions)

    def compute_information(values):
        joint_entropies = [compute_entropy(row * (values.max() + 1) + values) for row in codes]
        return entropies + compute_entropy(values) - joint_entropies

    entropies, selected, redundancy = np.array(list(map(compute_entropy, codes))), [], 0
    relevance = compute_information(table.decision.codes)
    while len(selected) < size:
        scores = relevance - redundancy / max(len(selected), 1)
        scores[selected] = -np.inf
        selected.append(scores.argmax())
        redundancy += compute_information(codes[selected[-1]])
    return selected


def _rank_by_elimination(features, attribute_count, size):
    """RFE with logistic regression. It drops whole attributes, which scikit-learn's cannot once they are encoded."""
    from sklearn.linear_model import LogisticRegression

    splits = [features.build_train_test([index]) for index in range(attribute_count)]
    remaining = np.arange(attribute_count)
    while len(remaining) > size:
        blocks = [splits[index][0] for index in remaining]
        coefficients = LogisticRegression(max_iter=200).fit(np.hstack(blocks), splits[0][1]).coef_
        starts = np.cumsum([0, *(block.shape[1] for block in blocks[:-1])])
        order = np.add.reduceat((coefficients**2).sum(axis=0), starts).argsort()
        remaining = np.delete(remaining, order[: min(max(len(remaining) // 20, 1), len(remaining) - size)])
    return remaining


def _score_selectors(table, is_training):
    """Return the accuracies and then the times of four selectors, the accuracy of all attributes, and the size."""
    from sklearn.linear_model import LogisticRegression

    from satreduce.study.running.classifiers import score_classifier

    training, features = table.take(is_training).standalone, FoldFeatures(table, _NUMBERS, is_training)
    attribute_count, frame = len(table.attributes), training.to_frame()

    @cache
    def score_set(indices):
        classifiers, split = (LogisticRegression(max_iter=200), "knn", "tree"), features.build_train_test(indices)
        return np.mean([score_classifier(classifier, 0, *split)["accuracy"] for classifier in classifiers])

    def run_selector():
        return sr.ReductSelector().fit(frame.iloc[:, :-1], training.decision.codes).get_support(indices=True)

    runs = [time_call(run_selector)]
    size = len(runs[0][1])
    runs.append(time_call(_rank_by_mutual_information, training, size))
    runs.append(time_call(_rank_by_elimination, features, attribute_count, size))
    runs.append(time_call(_rank_by_mrmr, training, size))
    accuracies = [score_set(tuple(sorted(indices))) for indices in (*(run[1] for run in runs), range(attribute_count))]
    return *accuracies, size, size / attribute_count, *(run[0] for run in runs)


def score_selectors(settings):
    """Cross-validation of `ReductSelector`, mutual information, RFE and mRMR at the same size."""
    require_module("sklearn.linear_model")
    require_module("threadpoolctl").threadpool_limits(1)
    warnings.simplefilter("ignore")
    sr.ReductSelector().fit(np.eye(40), np.arange(40) % 2)
    header = "`ReductSelector`", "Mutual information", "RFE", "mRMR", "All", "Size", "Fraction"
    for group, names in _SELECTION_TABLES.items():
        scores = {
            table.name: np.mean([_score_selectors(table, mask) for mask in iter_training_masks(table)], axis=0)
            for table in settings.iter_tables(names)
        }
        matrix = np.array(list(scores.values()))
        rows = [*scores.items(), ("Mean", matrix.mean(axis=0))]
        yield [(group, *header), *(_format_row(name, values[:7]) for name, values in rows)]
        times = ", ".join(f"{seconds:.2g} s" for seconds in np.exp(np.log(matrix[:, 7:]).mean(axis=0)))
        yield f"The geometric means of the four selectors' times are {times}."


def _score_rules(frame, labels, is_training, **options):
    model = sr.RuleClassifier(jobs=1, **options).fit(frame[is_training], labels[is_training])
    return model.predict(frame[~is_training]), len(model.rules_)


def _score_pruned_tree(table, frame, labels, is_training):
    from sklearn.model_selection import GridSearchCV, KFold
    from sklearn.tree import DecisionTreeClassifier

    X_train, _, X_test, _ = FoldFeatures(table, _NUMBERS, is_training).build_train_test(range(frame.shape[1]))
    folds = KFold(FOLD_COUNT, shuffle=True, random_state=0)
    search = GridSearchCV(DecisionTreeClassifier(random_state=0), {"ccp_alpha": _PRUNING_ALPHAS}, cv=folds)
    return search.fit(X_train, labels[is_training]).predict(X_test), search.best_estimator_.get_n_leaves()


def _score_ripper(frame, labels, is_training):
    """wittgenstein's RIPPER takes two classes, so it learns each class against the more frequent ones, as Cohen did."""
    import wittgenstein

    frame = frame.set_axis([f"x{index}" for index in range(frame.shape[1])], axis=1).reset_index(drop=True)
    numeric = frame.select_dtypes("number")
    frame = frame.fillna(numeric[is_training].median()).fillna("?")
    classes, counts = np.unique_counts(labels[is_training])
    *classes, default = classes[counts.argsort(kind="stable")]
    predictions, is_remaining, rule_count = np.full(np.count_nonzero(~is_training), -1), is_training.copy(), 0
    for label in classes:
        model = wittgenstein.RIPPER(random_state=0)
        with warnings.catch_warnings(record=True):  # It enables its own warning about an empty rule set.
            model.fit(frame[is_remaining], (labels[is_remaining] == label).astype(int), pos_class=1)
            predictions[(predictions < 0) & np.array(model.predict(frame[~is_training]), bool)] = label
        is_remaining &= labels != label
        rule_count += len(model.ruleset_.rules)
    return np.where(predictions < 0, default, predictions), rule_count


def _cross_validate(table, learner, noise_rate, seeds):
    """Return the mean accuracy on the true labels, rule count and time. Only the training labels have noise."""
    frame, labels, scores = table.to_frame().iloc[:, :-1], table.decision.codes, []
    for seed in seeds:
        rng, class_count = np.random.RandomState(seed), labels.max() + 1
        is_changed = rng.rand(len(labels)) < noise_rate
        noisy = np.where(is_changed, (labels + rng.randint(1, class_count, len(labels))) % class_count, labels)
        for is_training in iter_training_masks(table, seed):
            seconds, (predictions, rule_count), _ = time_call(learner, frame, noisy, is_training)
            scores.append((np.mean(predictions == labels[~is_training]), rule_count, seconds))
    return np.mean(scores, axis=0)


def _compare_learners(settings, groups, create_learners, seeds):
    """Yield a table for each group and noise rate. `create_learners(table, noise_rate)` maps labels to learners."""
    warnings.simplefilter("ignore")
    sr.RuleClassifier().fit(np.eye(40), np.arange(40) % 2)
    for group, names in groups.items():
        tables = list(settings.iter_tables(names))
        for noise_rate in _NOISE_RATES:
            scores = {
                table.name: {
                    label: _cross_validate(table, learner, noise_rate, seeds[:1] if settings.smoke else seeds)
                    for label, learner in create_learners(table, noise_rate).items()
                }
                for table in tables
            }
            labels, matrix = list(scores[tables[0].name]), np.array([[*row.values()] for row in scores.values()])
            header = f"{group}, {noise_rate:.0%} noise", *(cell for label in labels for cell in (label, "Size", "Time"))
            rows = [*zip(scores, matrix, strict=True), ("Mean", matrix.mean(axis=0))]
            yield [header, *(_format_row(name, values.ravel()) for name, values in rows)]
            gaps = matrix[:, 0, 0] - matrix[:, 1, 0]
            yield f"Against {labels[1]}, the worst difference is {gaps.min():+.3f}, on {tables[gaps.argmin()].name}."


def score_noisy_rules(settings):
    """Cross-validation of `RuleClassifier`, a pruned tree and certain rules, with label noise."""
    require_module("sklearn.tree")

    def create_learners(table, noise_rate):
        certain = {} if noise_rate else {"Certain rules": partial(_score_rules, min_confidence=None)}
        return {"`RuleClassifier`": _score_rules, "Pruned tree": partial(_score_pruned_tree, table), **certain}

    # The defaults were chosen with the seeds 0 to 3.
    yield from _compare_learners(settings, _RULE_TABLES, create_learners, seeds=[4, 5])


def compare_ripper(settings):
    """Cross-validation of `RuleClassifier` and wittgenstein's RIPPER, with label noise."""
    require_module("wittgenstein")
    learners = {"`RuleClassifier`": _score_rules, "RIPPER": _score_ripper}
    yield from _compare_learners(settings, {"Development": _RULE_TABLES["Development"]}, lambda *_: learners, seeds=[4])
