"""The arguments that `compare` and `tradeoff` share: cross-validation, and lists of labelled items."""

import argparse
import os
from collections.abc import Iterable, Iterator
from typing import Any

from satreduce.cli.reading import add_option
from satreduce.study import DEFAULT_FOLD_COUNT


def add_accuracy_options(group: argparse._ActionsContainer, subject: str) -> None:
    """Add the options that cross-validate classifiers on `subject`."""
    add_option(group, "--accuracy", f"cross-validate knn, tree and svm on {subject}")
    help = "cross-validate this one: knn, tree, svm, or a scikit-learn estimator as module:name"
    add_option(group, "--classifier [LABEL=]NAME", help, action="append")
    add_option(group, "--folds K", f"stratified folds (default: {DEFAULT_FOLD_COUNT})", type=int)


def get_accuracy_options(args: argparse.Namespace) -> dict[str, Any]:
    classifiers = args.classifier and parse_labels(split_items(args.classifier))
    return {"accuracy": args.accuracy, "classifiers": classifiers, "folds": args.folds}


def split_items(arguments: Iterable[str]) -> Iterator[str]:
    """Split each of `arguments` at commas, unless it has a label or names a file, since those may contain commas."""
    for argument in arguments:
        is_single = "=" in argument or os.path.isfile(argument.rpartition(":")[0])
        yield from [argument] if is_single else filter(None, map(str.strip, argument.split(",")))


def parse_labels(arguments: Iterable[str]) -> list[tuple[str | None, str]]:
    """Parse each `[LABEL=]VALUE` into a pair. An existing path has no label, even if it contains `=`."""
    pairs: list[tuple[str | None, str]] = []
    for argument in arguments:
        label, _, value = argument.rpartition("=")
        is_path = os.path.exists(argument) or os.path.exists(argument.rpartition(":")[0])
        pairs.append((None, argument) if is_path else (label or None, value))
    return pairs
