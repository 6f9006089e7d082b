"""Match the entries of answer files with a study's cases, and take the settings that the study lacks from them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from itertools import product

from satreduce.errors import InputError
from satreduce.problem.spec import Spec
from satreduce.study.running.answers import Answer, AnswerEntry, AnswerFile, FiledSize
from satreduce.study.running.cases import Case
from satreduce.study.sweeps import SWEEP_OPTIONS, SweepPoint, format_case_label
from satreduce.text.names import quote_name, summarize_names


def list_filed_points(files: Iterable[AnswerFile], table: str, options: Mapping[str, object]) -> list[SweepPoint]:
    """Return the settings that `files` have for `table`, in ascending order, of the options that `options` lacks.

    A table with no value for such an option gets the values of all tables. With no such option, the point is empty.
    """
    entries = [entry for file in files for entry in file.entries]
    settings = [entry.setting for entry in entries if entry.table == table]
    values = {}
    for name in SWEEP_OPTIONS:
        all_values = {entry.setting[name] for entry in entries if name in entry.setting}
        if all_values and options.get(name) is None:
            values[name] = {setting[name] for setting in settings if name in setting} or all_values
    points = {
        point
        for setting in [setting for setting in settings if setting.keys() & values] or [{}]
        for point in product(*([setting[name]] if name in setting else values[name] for name in values))
    }
    return [dict(zip(values, point, strict=True)) for point in sorted(points)]


def _round_value(value: Fraction | None) -> str | None:
    """Return a key that is equal for a number and its nearest float, such as 1/3 and 0.333333333333333."""
    return None if value is None else f"{float(value):.12g}"


def _iter_setting_keys(spec: Spec) -> Iterator[tuple[str | None, ...]]:
    """Yield the key of each setting that applies to `spec`. An entry without a value applies to every value."""
    values = {name: getattr(spec, name) for name in SWEEP_OPTIONS} | {"epsilon": spec.epsilon or Fraction(0)}
    return product(*(dict.fromkeys([_round_value(value), None]) for value in values.values()))


def match_answers(file: AnswerFile, cases: Iterable[Case]) -> tuple[dict[str, dict[str, Answer]], list[str]]:
    """Return the answers of `file` by method and then by case label, and notes about the file."""
    entries_by_key = defaultdict(list)
    for entry in file.entries:
        if entry.answer:
            setting_key = (_round_value(entry.setting.get(name)) for name in SWEEP_OPTIONS)
            entries_by_key[entry.table, *setting_key].append(entry)
    matches: dict[str, dict[str, AnswerEntry]] = {entry.method: {} for entry in file.entries}
    unused_keys, notes = dict(entries_by_key), dict.fromkeys(file.notes)
    for case in cases:
        for key in ((case.name, *values) for values in _iter_setting_keys(case.spec)):
            unused_keys.pop(key, None)
            for entry in entries_by_key.get(key, ()):
                if (other := matches[entry.method].setdefault(case.label, entry)) is not entry:
                    raise InputError(f"{file.source_name} {_describe_conflict(other, entry, case)}")
                if isinstance(entry.answer, FiledSize):
                    if case.spec.costs is not None:
                        raise InputError(f"{file.source_name} has sizes, which cannot be compared by --costs.")
                    notes |= dict.fromkeys(_iter_size_notes(entry.answer, entry.setting, case))
    if unused_entries := [entries[0] for entries in unused_keys.values()]:
        labels = summarize_names([format_case_label(entry.table, entry.setting) for entry in unused_entries])
        if not any(matches.values()):
            raise InputError(
                f"{file.source_name} has answers only for settings that are not in the study: {labels}. "
                "Omit --radius and --epsilon to use the file's values."
            )
        notes[f"the answers for settings that are not in the study are ignored: {labels}."] = None
    answers = {
        method: {label: entry.answer for label, entry in entries.items() if entry.answer}
        for method, entries in matches.items()
        if method or entries or len(matches) == 1
    }
    return answers, [f"{file.source_name}: {note}" for note in notes]


def _describe_conflict(first: AnswerEntry, second: AnswerEntry, case: Case) -> str:
    message = f"has two answers for the table {case.label!r}"
    if first.line is None or second.line is None:
        return f"{message}."
    hint = "Give each its own method, radius or epsilon."
    if omitted_names := first.setting.keys() ^ second.setting.keys():
        hint = f"One has no {min(omitted_names)}, so it applies to every value."
    return f"{message}, in lines {min(first.line, second.line)} and {max(first.line, second.line)}. {hint}"


def _iter_size_notes(answer: FiledSize, setting: SweepPoint, case: Case) -> Iterator[str]:
    if answer.size > len(case.data.attributes):
        yield f"a size for {quote_name(case.name)} is above its number of attributes, {len(case.data.attributes):,}."
    for name in case.sweep:
        if name not in setting:
            yield f"a size with no {name} is compared with the minimum at every {name}."
