"""Studies that compare methods with the proven minimum: task execution, statistics and reports."""

from satreduce.errors import InputError
from satreduce.text.parsing import parse_integer

DEFAULT_FOLD_COUNT = 5


def resolve_fold_count(folds: int | None, uses_folds: bool) -> int:
    """Validate `folds` and apply its default. Return 0 unless `uses_folds`."""
    folds = parse_integer(folds, "folds", 2)
    if folds and not uses_folds:
        raise InputError("--folds has a meaning only with --accuracy or --classifier, or in compare with --stability.")
    return folds or DEFAULT_FOLD_COUNT if uses_folds else 0
