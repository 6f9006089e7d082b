"""Select the attributes and the decisions among a file's variables. A struct's fields are `struct.field`."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from satreduce.errors import InputError
from satreduce.io.readers.arrays.variables import Matrix, UnsupportedTypeError, Variable
from satreduce.io.readers.source import InputFile
from satreduce.limits import check_shape
from satreduce.table.raw import RawTable
from satreduce.table.values import clean_text, format_cell
from satreduce.text.names import parse_names, resolve_names

_ATTRIBUTE_NAMES = ("x", "fea", "data", "features")
_DECISION_NAMES = {"y", "gnd", "label", "labels"}
_MAX_LISTED_VARIABLES = 12


class Selection(NamedTuple):
    """The names of the selected variables. If `decisions` is None, the decision is the last column of `matrix`."""

    matrix: str
    decisions: str | None = None
    column_names: list[str] | None = None


class VariableSelector:
    """Applies `--variable`, or else the naming conventions. An ambiguous choice raises an error."""

    def __init__(self, variables: dict[str, Variable], source: InputFile) -> None:
        self._variables, self._source = variables, source
        self._shapes = {name: variable.shape for name, variable in variables.items()}

    def select_variables(self) -> Selection:
        """Return the variables that hold the attributes and the decisions."""
        names = list(self._variables)
        if self._source.variable is None:
            return self._select_by_convention(names)
        valid_names = list(dict.fromkeys([*names, *filter(None, map(_get_struct_name, names))]))
        indices = resolve_names(parse_names(self._source.variable, valid_names), valid_names, "variable")
        requested = [valid_names[index] for index in indices]
        if len(requested) == 1 and requested[0] not in names:
            return self._select_by_convention([name for name in names if name.startswith(f"{requested[0]}.")])
        if len(requested) not in (1, 2) or not {*requested} <= {*names}:
            raise InputError(
                f"{self._source.source_name}: expected a matrix and at most its decisions, among "
                f"{self.describe_variables(names)}."
            )
        if len(requested) == 2:
            return Selection(requested[0], requested[1])
        prefix = requested[0].removesuffix(requested[0].rpartition(".")[2])
        decisions = [
            name
            for name in self._find_candidates(requested[0], names)
            if name.startswith(prefix) and _is_decision_name(name.removeprefix(prefix).partition(".")[0])
        ]
        return self._classify_vector(requested[0], decisions[0]) if len(decisions) == 1 else Selection(requested[0])

    def _select_by_convention(self, names: list[str]) -> Selection:
        shapes, decisions = self._shapes, list(filter(_is_decision_name, names))
        # A struct of vectors is itself listed, as a table.
        remaining = [name for name in names if name not in decisions and _get_struct_name(name) not in shapes]
        conventional = [name for name in remaining if name.rpartition(".")[2].lower() in _ATTRIBUTE_NAMES]
        matrices = (conventional if decisions else []) or [
            name for name in remaining if len(shapes[name]) == 2 and min(shapes[name]) > 1
        ]
        if len(matrices) == 1 and (selection := self._select_decisions(matrices[0], names)):
            return selection
        raise self._source.make_file_error(
            f"holds {self.describe_variables(names) or 'no matrix'}. Give "
            "--variable NAME for a matrix with the decision last, or --variable X,Y for a matrix and its "
            "decisions."
        )

    def _select_decisions(self, matrix: str, names: list[str]) -> Selection | None:
        """Return `matrix` with its decisions or column names among `names`, or None if that is ambiguous."""
        candidates = self._find_candidates(matrix, names)
        # A top-level decision name is selected even if its length does not fit, which is an error later.
        named_decisions = list(filter(_is_decision_name, candidates)) or [
            name for name in names if _is_decision_name(name.partition(".")[0])
        ]
        choices = named_decisions or candidates
        if len(choices) != 1:
            return None if choices else Selection(matrix)
        selection = self._classify_vector(matrix, choices[0])
        if selection.decisions:  # Its length alone does not make a vector the decisions.
            return selection if named_decisions else None
        return selection if len(candidates) == 1 else None

    def _find_candidates(self, matrix: str, names: Iterable[str]) -> list[str]:
        """Return the `names` that may be the decisions of `matrix`: unreadable, or of a fitting length."""
        matrix_shape = self._shapes[matrix]
        lengths = {*matrix_shape, *(row_count - 1 for row_count in matrix_shape[:1])} - {
            0,
            1,
        }  # It may have a header row.
        return [
            name
            for name in names
            if matrix not in (name, _get_struct_name(name))
            and (not self._shapes[name] or max(self._shapes[name]) in lengths)
        ]

    def _classify_vector(self, matrix: str, name: str) -> Selection:
        """Take `name` as the decisions of `matrix`, unless it has a distinct value for each column."""
        matrix_shape = self._shapes[matrix]
        if len(matrix_shape) != 2 or sorted(self._shapes[name]) != [1, matrix_shape[1]] or matrix_shape[1] < 2:
            return Selection(matrix, name)
        value = self.load_variable(name)
        raw = value.to_table() if isinstance(value, Matrix) else value
        cells = [column.distinct[code] for column in raw.columns for code in column.codes]
        is_text, is_square = (all(isinstance(cell, str | bytes) for cell in cells), matrix_shape[0] == matrix_shape[1])
        if len({*cells}) < len(cells) or (is_square and not is_text):
            return Selection(matrix, name)
        if is_square or not is_text:
            raise InputError(
                f"{self._source.source_name}: {name} has a distinct value for each column of {matrix}, so it may "
                f"name the columns. If it holds the decisions, give --variable {matrix},{name}."
            )
        self._source.notes.append(f"{name} is read as the names of the columns of {matrix}.")
        return Selection(matrix, None, [clean_text(format_cell(cell)) for cell in cells])

    def load_variable(self, name: str) -> Matrix | RawTable:
        """Return the value of `name`. Its size is checked before it is decompressed."""
        if shape := self._shapes[name]:
            check_shape(math.prod(shape[:-1]), shape[-1], self._source.source_name)
        try:
            return self._variables[name].load()
        except UnsupportedTypeError as error:
            raise InputError(
                f"{self._source.source_name}: the variable {name} holds {error}, which cannot be read. "
                "Save it as numbers or text."
            ) from None

    def describe_variables(self, names: list[str]) -> str:
        """Return the first few of `names`, each with its shape or with the reason why it is unreadable."""
        descriptions = [
            f"{name} ({' x '.join(map(str, shape)) or f'unreadable: {unsupported_type}'})"
            for name in names[:_MAX_LISTED_VARIABLES]
            for shape, _, unsupported_type in [self._variables[name]]
        ]
        omitted_count = len(names) - len(descriptions)
        return ", ".join(descriptions + [f"{omitted_count} more"] * bool(omitted_count))


def _get_struct_name(name: str) -> str:
    return name.rpartition(".")[0]


def _is_decision_name(name: str) -> bool:
    return not _DECISION_NAMES.isdisjoint(name.lower().split("."))
