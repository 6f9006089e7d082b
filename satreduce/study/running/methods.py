"""Resolve the `methods`, `answers` and `classifiers` arguments of `compare`."""

import os
import pickle
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from satreduce.errors import InputError, format_suggestion
from satreduce.heuristics.api import get_unsupported_reason
from satreduce.heuristics.registry import ALL_METHODS, METHODS
from satreduce.study.running.answer_matching import match_answers
from satreduce.study.running.answers import Answer, AnswerFile, read_answer_file
from satreduce.study.running.cases import Case
from satreduce.study.running.user_code import UserCode, get_callable_name, pack_code
from satreduce.table.digest import hash_json
from satreduce.text.parsing import parse_integer

EXACT = "exact"
HEURISTICS = "heuristics"  # Expands to every built-in heuristic that supports the options.
# The labels of the report's reference columns, which no user method may have.
BASELINE, MINIMUM = "all attributes", "minimum"
CLASSIFIERS = ("knn", "tree", "svm")
_NO_TABLE_MESSAGE = "the built-in heuristics need rows: pass `table` to the test."

MethodArgument = Any  # A name, a function, or a scikit-learn selector.


@dataclass(frozen=True)
class Method:
    """One method of a study. `source` is a built-in method's name, or describes a user's function or answer file.

    `code` is set for the kind "function". `answers`, keyed by case label, is set for the kind "answers".
    The kind "baseline" selects all attributes.
    """

    label: str
    kind: Literal["heuristic", "exact", "function", "answers", "baseline"]
    source: str
    code: UserCode | None = None
    answers: Mapping[str, Answer] = field(default_factory=dict)

    @property
    def origin(self) -> str:
        """The description of the method in a report's settings."""
        return "built in" if self.kind in ("heuristic", "exact") else f"{self.source}, hash {self.fingerprint[:12]}"

    @property
    def fingerprint(self) -> str:
        """The identity of the method in the keys of stored runs."""
        if self.code:
            return self.code.fingerprint
        return hash_json(self.answers) if self.kind == "answers" else self.source


def list_labelled_items(argument: Any) -> list[tuple[str | None, Any]]:
    """Convert one item, an iterable of items or pairs, or a mapping to a list of (label or None, item) pairs."""
    if isinstance(argument, Mapping):
        return [(str(label), item) for label, item in argument.items()]
    # A scikit-learn pipeline and a data frame can be iterated over, but each is a single item.
    is_single = isinstance(argument, str) or not isinstance(argument, Iterable) or hasattr(argument, "fit")
    items = [] if argument is None else [argument] if is_single or hasattr(argument, "columns") else list(argument)
    return [item if isinstance(item, tuple) and len(item) == 2 else (None, item) for item in items]


def make_labels_unique(labels: Iterable[str], reserved: Iterable[str] = ()) -> list[str]:
    """Return `labels`, with a suffix such as " (2)" on each label that is a duplicate or is in `reserved`."""
    used_labels, unique_labels = set(reserved), []
    for label in labels:
        candidate, number = label, 1
        while candidate in used_labels:
            number += 1
            candidate = f"{label} ({number})"
        used_labels.add(candidate)
        unique_labels.append(candidate)
    return unique_labels


def read_answer_files(
    answers: object, attributes_by_table: Mapping[str, Sequence[str]], index_base: object
) -> list[AnswerFile]:
    """Read the files of the argument `answers`, whose indices count from `index_base`."""
    index_base = parse_integer(index_base, "index_base", 0)
    if index_base not in (None, 0, 1):
        raise InputError(f"index_base must be 0 or 1, not {index_base}.")
    files = []
    for label, path in list_labelled_items(answers):
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"answers must be the paths of files, not {type(path).__name__}.")
        files.append(read_answer_file(path, label, attributes_by_table, index_base))
    if index_base is not None and not files:
        raise InputError("--index-base has a meaning only with --answers.")
    return files


def resolve_methods(
    methods: object, answer_files: Iterable[AnswerFile], cases: Sequence[Case], for_cluster: bool
) -> tuple[list[Method], list[str]]:
    """Return the methods, with notes on `answer_files` and on the built-in heuristics that do not support `cases`."""
    specs = [None if case.table is None else case.spec for case in cases]
    resolved: list[Method] = []
    notes = []
    for label, argument in list_labelled_items(HEURISTICS if methods is None else methods):
        if isinstance(argument, str) and ":" not in argument:
            name = argument.strip().lower()
            for built_in_name in METHODS if name == HEURISTICS else [name]:
                method = _resolve_built_in(built_in_name, None if name == HEURISTICS else label)
                reasons = (
                    get_unsupported_reason(built_in_name, spec) if spec else _NO_TABLE_MESSAGE
                    for spec in specs
                    if method.kind == "heuristic"
                )
                if (reason := next(filter(None, reasons), None)) and name != HEURISTICS:
                    raise InputError(reason)
                if reason:
                    notes.append(f"{built_in_name} is left out: {reason}")
                elif method not in resolved:
                    resolved.append(method)
        else:
            resolved.append(_resolve_function(argument, label, for_cluster))
    for file in answer_files:
        answers_by_method, file_notes = match_answers(file, cases)
        notes += file_notes
        for name, answers in answers_by_method.items():
            label = file.label or name or file.path.stem
            if file.label and name and len(answers_by_method) > 1:
                label += f" {name}"
            resolved.append(Method(label, "answers", file.path.name, answers=answers))
    if not resolved:
        raise InputError(f"there is no method to compare{f': {_NO_TABLE_MESSAGE}' if None in specs else '.'}")
    labels = make_labels_unique((method.label for method in resolved), [BASELINE, MINIMUM])
    return [replace(method, label=label) for method, label in zip(resolved, labels, strict=True)], notes


def _resolve_built_in(name: str, label: str | None) -> Method:
    choices = (*ALL_METHODS, EXACT, HEURISTICS)
    if name not in choices:
        raise InputError(
            f"unknown method {name!r}: choose from {', '.join(choices)}, or give your own as module:function "
            f"or file.py:function.{format_suggestion(name, choices)}"
        )
    return Method(label or name, "exact" if name == EXACT else "heuristic", name)


def _resolve_function(argument: object, label: str | None, for_cluster: bool) -> Method:
    function, code = pack_code(argument, for_cluster=for_cluster)
    if not (callable(function) or hasattr(function, "get_support")):
        raise InputError(
            f"the method {argument!r} is not a function or a selector. A file of answers goes in `answers`."
        )
    return Method(label or _get_default_label(argument), "function", code.description, code)


def _get_default_label(argument: object) -> str:
    return argument.rpartition(":")[2] if isinstance(argument, str) else get_callable_name(argument)


def resolve_classifiers(classifiers: object, for_cluster: bool) -> dict[str, UserCode]:
    """Return the code of each classifier by label. The code of a built-in classifier is its pickled name."""
    labels, codes = [], []
    for label, argument in list_labelled_items(classifiers):
        if isinstance(argument, str) and ":" not in argument:
            if (name := argument.strip().lower()) not in CLASSIFIERS:
                raise InputError(
                    f"unknown classifier {argument!r}: choose from {', '.join(CLASSIFIERS)}, or give an "
                    f"estimator as module:name.{format_suggestion(name, CLASSIFIERS)}"
                )
            code = UserCode(pickle.dumps(name), name, "built in")
        else:
            estimator, code = pack_code(argument, for_cluster=for_cluster)
            if not (hasattr(estimator, "fit") and hasattr(estimator, "get_params")):
                raise InputError(f"the classifier {argument!r} is not a scikit-learn estimator.")
            name = _get_default_label(argument)
        labels.append(label or name)
        codes.append(code)
    return dict(zip(make_labels_unique(labels), codes, strict=True))
