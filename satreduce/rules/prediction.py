"""Classify rows by decision rules. `voting` combines the rules that match a row."""

import csv
import io
import json
import os
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import count, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from satreduce.errors import InputError
from satreduce.io.formats import choose_format
from satreduce.io.reading import read_table
from satreduce.queries.exports import MAX_ITEMS_SHOWN, get_source_files
from satreduce.rules.cell_parsing import ParsedColumn
from satreduce.rules.condition_evaluation import ConditionEvaluator
from satreduce.rules.confusion import compute_accuracy, compute_confusion_matrix, format_confusion_matrix
from satreduce.rules.new_rows import NewRows
from satreduce.rules.results import RulesResult
from satreduce.rules.stored import StoredCondition, load_rules
from satreduce.rules.training import TrainingSchema
from satreduce.rules.voting import compute_support_votes, compute_weighted_votes, find_fired_rules
from satreduce.runtime.files import PathLike, escape_spreadsheet_formula, open_atomic_output
from satreduce.table.labels import Rows
from satreduce.table.model import Table, require_table
from satreduce.text.html import format_html_lines, format_html_table
from satreduce.text.names import quote_formula_name
from satreduce.text.printing import Printable, align_columns, format_count


@dataclass(frozen=True, kw_only=True, repr=False)
class Predictions(Printable):
    """The result of `predict`. `predictions` and `fired` have one entry for each of `rows`."""

    decision: str  #: The name of the decision column.
    rows: Rows  #: The numbers of the classified rows.
    predictions: tuple[str, ...]  #: The predicted decisions.
    fired: tuple[tuple[int, ...], ...]  #: The numbers of the rules that match the row, counted from 1.
    unmatched: int  #: The number of rows that no rule matches. The nearest rules decide these, except `defaulted`.
    defaulted: int  #: The number of unmatched rows that get the default decision. See docs/rules.md.
    accuracy: float | None  #: The accuracy over the rows that have a true decision, or None if none has.
    #: With `accuracy`, the number of rows by true decision and then by predicted decision; otherwise None.
    confusion_matrix: dict[str, dict[str, int]] | None
    notes: tuple[str, ...]  #: Notes on how the rows were read.
    _decisions: tuple[str, ...] = field(compare=False)  # In descending order of training frequency.
    _votes: NDArray[np.float64] = field(compare=False)  # Rows by `_decisions`.
    _is_weighted: bool = field(compare=False)
    _inputs: tuple[str, ...] = field(compare=False)  # The input files, which `write` refuses to overwrite.

    def write(self, path: PathLike, *, format: str | None = None) -> None:
        """Write the predictions to `path`. `format` is text, csv or json; by default the file extension decides."""
        format, text = choose_format(path, format, "predictions", "text"), io.StringIO()
        if format == "csv":
            writer = csv.writer(text, lineterminator="\n")
            writer.writerow(["row", escape_spreadsheet_formula(self.decision), "rules"])
            fired = (" ".join(map(str, numbers)) for numbers in self.fired)
            writer.writerows(zip(self.rows, map(escape_spreadsheet_formula, self.predictions), fired, strict=True))
        else:
            print(json.dumps(self.to_dict(), ensure_ascii=False) if format == "json" else self, file=text)
        with open_atomic_output(path, inputs=self._inputs) as file:
            file.write(text.getvalue().encode())

    def _format_grid(self, max_rows: int | None = None) -> list[list[str]]:
        rows = zip(self.rows.names[:max_rows], self.predictions, self.fired, strict=False)
        body = ([name, quote_formula_name(value), ", ".join(map(str, fired)) or "none"] for name, value, fired in rows)
        return [["row", quote_formula_name(self.decision), "rules that fired"], *body]

    def format_summary(self) -> list[str]:
        """Return the lines of the confusion matrix, if any, and one line with the row counts and the accuracy."""
        parts = [f"Classified: {format_count(len(self.rows), 'row')}"]
        if nearest_count := self.unmatched - self.defaulted:
            parts.append(f"the nearest rules decided {nearest_count:,}")
        if self.defaulted:
            outcome = (
                "matched no rule and got the default" if self._is_weighted else "met no condition and got the commonest"
            )
            parts.append(f"{self.defaulted:,} {outcome} class")
        if self.accuracy is not None:
            parts.append(f"accuracy {self.accuracy:.4g}")
        return [*format_confusion_matrix(self.confusion_matrix or {}), "; ".join(parts)]

    def __str__(self) -> str:
        return "\n".join([*align_columns(self._format_grid(), (1, 2), 40), *self.format_summary()])

    def _repr_html_(self) -> str:
        return format_html_table(self._format_grid(MAX_ITEMS_SHOWN)) + format_html_lines(self.format_summary())


def _evaluate_conditions(
    conditions: Collection[StoredCondition], training: TrainingSchema, rows: NewRows, names: dict[str, str]
) -> NDArray[np.bool_]:
    """Return whether each condition (axis 0) holds for each row. `names` maps attributes to columns of `rows`."""
    interval_attributes = {condition.attribute for condition in conditions if condition.operator == "in"}
    evaluators = {}
    for schema in (schema for schema in training.columns if schema.name in names):
        effective_schema = replace(schema, type="number") if schema.name in interval_attributes else schema
        column = ParsedColumn(rows, names[schema.name], effective_schema)
        evaluators[schema.name] = ConditionEvaluator(column, training.wildcard)
    is_met = [evaluators[condition.attribute].evaluate_condition(condition) for condition in conditions]
    return np.array(is_met, np.bool_).reshape(-1, len(rows.row_numbers))


def predict(rules: RulesResult | PathLike, table: Table | PathLike, **reading_options: Any) -> Predictions:
    """Classify the rows of `table` by `rules`, which is a result of `decision_rules` or the path of its JSON file.

    `table` may be a path, with the `reading_options` of `read_table`. Columns are found by name or, if they have no
    names, by their position in the training table. Cells are parsed with the training table's types, number formats,
    missing-value tokens and cuts. A cell that does not fit raises an `InputError` that names its row and column.

    Each rule that matches a row votes with its support. If none matches, the rules with the fewest violated conditions
    vote, with their support times the fraction of their conditions that the row satisfies. A tie goes to the more
    frequent training decision, and a row that satisfies no condition at all gets the most frequent one. Weighted
    rules add their weights to the intercepts instead, and the highest score wins.

    If `table` has the true decisions, the result has their `accuracy` and `confusion_matrix`.

    >>> weather = sr.read_table("examples/weather.csv")
    >>> sr.predict(sr.decision_rules(weather, cover=True), weather).accuracy
    1.0
    """
    stored = load_rules(rules)
    training, table = stored.training, _load_table(table, stored.training, reading_options)
    frequencies = Counter(dict.fromkeys((value for rule in stored.rules for value in rule.decision_counts), 0))
    frequencies.update(training.decision_counts)
    if not (decisions := tuple(value for value, _ in frequencies.most_common())):
        raise InputError("there is no rule and no decision to predict.")
    flat_conditions = [condition for rule in stored.rules for condition in rule.conditions]
    condition_ids = dict(zip(dict.fromkeys(flat_conditions), count(), strict=False))
    rows = NewRows(table)
    located = rows.locate_columns(training, dict.fromkeys(condition.attribute for condition in condition_ids))
    is_met = _evaluate_conditions(condition_ids, training, rows, located.attributes)
    flat_ids = np.array([condition_ids[condition] for condition in flat_conditions], np.int64)
    starts = np.cumsum([0, *(len(rule.conditions) for rule in stored.rules)])
    premises = sparse.csr_array((np.ones(len(flat_ids), np.float32), flat_ids, starts), (len(starts) - 1, len(is_met)))
    fired = find_fired_rules(premises, is_met)
    is_defaulted = is_unmatched = np.diff(fired.indptr) == 0
    if stored.intercepts is None:
        votes = compute_support_votes(stored, decisions, fired, premises, is_met)
        is_defaulted = ~votes.any(axis=1)
        votes[is_defaulted] = [frequencies[value] for value in decisions]
    else:
        votes = compute_weighted_votes(stored, decisions, fired)
    predicted, rule_numbers = votes.argmax(axis=1), (fired.indices + 1).tolist()
    true_decisions = [
        ParsedColumn(rows, located.decisions[schema.name], schema, is_lenient=True)
        for schema in training.columns
        if schema.name in located.decisions
    ]
    if located.is_decision_positional and not true_decisions[1:]:
        _check_decision_position(true_decisions[0], decisions)
    confusion_matrix = compute_confusion_matrix(true_decisions, decisions, predicted) if true_decisions else None
    return Predictions(
        decision=stored.decision,
        rows=table.get_rows(np.arange(table.n_rows)),
        predictions=tuple(decisions[index] for index in predicted.tolist()),
        fired=tuple(tuple(rule_numbers[start:stop]) for start, stop in pairwise(fired.indptr.tolist())),
        unmatched=int(is_unmatched.sum()),
        defaulted=int(np.count_nonzero(is_defaulted & is_unmatched)),
        accuracy=compute_accuracy(confusion_matrix) if confusion_matrix else None,
        confusion_matrix=confusion_matrix,
        notes=(*rows.source.notes, *located.notes),
        _decisions=decisions,
        _votes=votes,
        _is_weighted=stored.intercepts is not None,
        _inputs=(*get_source_files(table), *([] if isinstance(rules, RulesResult) else [os.fspath(rules)])),
    )


def _load_table(table: Table | PathLike, training: TrainingSchema, reading_options: dict[str, Any]) -> Table:
    if isinstance(table, str | os.PathLike):
        # Read with `no_decision`, so that the reader does not drop the rows whose decision is missing.
        options: dict[str, Any] = reading_options | {"no_decision": reading_options.get("decision") is None}
        if options.get("header") is None and not options.get("no_header"):
            options["header_names"] = [column.name for column in training.columns]
            options["no_header"] = training.has_header is False
        table = read_table(table, **options)
    elif reading_options:
        raise InputError(f"{min(reading_options)} applies only if the table is given as a path.")
    if require_table(table).dropped_rows:
        raise InputError("rows with no decision were left out of the table: read it with no_decision=True.")
    return table


def _check_decision_position(column: ParsedColumn, decisions: tuple[str, ...]) -> None:
    """Raise an error if `column` has values but none of `decisions`, since the columns are then shifted."""
    keys = {key: code for code, key in enumerate(column.keys) if key is not None}
    if keys and keys.keys().isdisjoint(map(column.get_training_key, decisions)):
        raise column.make_error(
            next(iter(keys.values())),
            "is where training had the decision, but no row has a training decision there. Give the columns "
            "in their training order; or if this is the decision, name it with --decision",
        )
