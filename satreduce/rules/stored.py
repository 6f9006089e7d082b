"""Load rules for `predict`, from a result or from a JSON file of any format version. See docs/rules.md."""

import json
import os
import re
from collections import Counter
from dataclasses import replace
from functools import cache
from typing import Annotated, Literal

import msgspec

from satreduce.errors import InputError
from satreduce.rules.column_schema import ColumnSchema
from satreduce.rules.results import FORMAT, VERSION, RulesResult
from satreduce.rules.training import TrainingSchema, add_spelling_rules
from satreduce.runtime.files import PathLike, get_display_name, read_text
from satreduce.table.values import MISSING_TEXT, is_number, strip_unit

_AUTOMATIC_NAME = re.compile(r"a([1-9][0-9]{0,5})")
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
_Score = Annotated[float, msgspec.Meta(ge=-1e100, le=1e100)]


class StoredCondition(msgspec.Struct, frozen=True):
    attribute: str
    operator: Literal["=", "!=", "in"]
    value: str


class StoredRule(msgspec.Struct):
    conditions: list[StoredCondition]
    decision_counts: Annotated[dict[str, _Count], msgspec.Meta(min_length=1)]
    matched: _Count = 0  # Stored only for approximate rules.
    weight: _Score | None = None


class StoredRules(msgspec.Struct):
    """The part of a rules file that prediction uses."""

    rules: list[StoredRule]
    decision: str
    training: TrainingSchema
    intercepts: dict[str, _Score] | None = None
    noise_rate: Annotated[float, msgspec.Meta(ge=0, lt=1)] | None = None


def load_rules(rules: RulesResult | PathLike) -> StoredRules:
    """Return the content of `rules`, which is a result or the path of its JSON file."""
    if isinstance(rules, RulesResult):
        convert = cache(lambda condition: StoredCondition(condition.attribute, condition.operator, condition.value))
        stored_rules = [
            StoredRule(list(map(convert, rule.conditions)), dict(rule.decision_counts), rule.matched, rule.weight)
            for rule in rules
        ]
        return StoredRules(stored_rules, rules.decision or "", rules.training, rules.intercepts, rules.noise_rate)
    if not isinstance(rules, str | os.PathLike):
        raise InputError(f"expected rules or the path of their JSON file, not {type(rules).__name__}.")
    text = read_text(rules)
    try:
        header = msgspec.convert(content := json.loads(text), _Header)
        if header.format != FORMAT or header.version not in (1, VERSION):
            raise InputError(f"it is {header.format} of version {header.version}, not {FORMAT} 1 or {VERSION}")
        if header.version == 1:
            return _migrate_version_1(msgspec.convert(content, _Version1Rules))
        stored = msgspec.convert(content, StoredRules)
        names = {condition.attribute for rule in stored.rules for condition in rule.conditions}
        if unknown := names - {column.name for column in stored.training.columns}:
            raise InputError(f"its training has no column {min(unknown)!r}")
        if any((rule.weight is None) != (stored.intercepts is None) for rule in stored.rules):
            raise InputError("it must have either intercepts and a weight for each rule, or neither")
        return stored
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{get_display_name(rules)} is not a file of rules as `rules -o FILE.json` writes it: {error}."
        ) from None


class _Header(msgspec.Struct):
    """Identifies the format. A file of satreduce 0.1.0 has neither field, and is version 1 without `training`."""

    format: str = FORMAT
    version: int = 1


class _Version1Training(msgspec.Struct):
    decision_counts: dict[str, int]
    text_attributes: frozenset[str]
    exact_attributes: frozenset[str]
    wildcard: bool


class _Version1Rules(msgspec.Struct):
    rules: list[StoredRule]
    decision: str
    attribute_count: Annotated[int, msgspec.Meta(ge=0, le=10**6)] = 0
    options: list[str] = []
    training: _Version1Training | None = None


def _migrate_version_1(stored: _Version1Rules) -> StoredRules:
    """Convert version 1, which has no number formats, no missing tokens, and positions only in automatic names."""
    values: dict[str, dict[str, None]] = {}
    for condition in (condition for rule in stored.rules for condition in rule.conditions):
        attribute_values = values.setdefault(condition.attribute, {})
        if condition.operator == "=" and condition.value != MISSING_TEXT:
            attribute_values[condition.value] = None
    if (training := stored.training) is None:
        counts = sum((Counter(rule.decision_counts) for rule in stored.rules), Counter[str]())
        text_names = frozenset(name for name in values if not all(map(is_number, map(strip_unit, values[name]))))
        training = _Version1Training(counts, text_names, text_names, "missing values as wildcards" in stored.options)
    columns = {
        name: add_spelling_rules(
            ColumnSchema(name=name, type="nominal", is_exact=name in training.exact_attributes), list(texts)
        )
        if name in training.text_attributes
        else ColumnSchema(name=name, type="number")
        for name, texts in values.items()
    }
    decision = ColumnSchema(name=stored.decision, role="decision")
    columns[stored.decision] = add_spelling_rules(decision, list(training.decision_counts))
    schemas = list(columns.values())
    if all(matches := list(map(_AUTOMATIC_NAME.fullmatch, columns))):  # These names are positions.
        column_count = max(stored.attribute_count + 1, *(int(match[1]) for match in matches if match))
        schemas = [
            replace(columns.get(f"a{position}") or ColumnSchema(name=f"a{position}"), position=position)
            for position in range(1, column_count + 1)
        ]
    training_schema = TrainingSchema(training.decision_counts, tuple(schemas), training.wildcard, None)
    return StoredRules(stored.rules, stored.decision, training_schema)
