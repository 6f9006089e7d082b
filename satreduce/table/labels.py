"""Row numbers together with row labels, as they appear in results."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

from satreduce.text.names import quote_name


class Rows(tuple[int, ...]):
    """A tuple of row numbers, counted from 1.

    `labels` is a tuple of the labels of the same rows, or None if the table has no row labels.
    """

    labels: tuple[Any, ...] | None

    def __new__(cls, numbers: Iterable[int], labels: Sequence[Any] | None = None) -> Self:
        rows = super().__new__(cls, numbers)
        rows.labels = None if labels is None else tuple(labels)
        return rows

    @property
    def names(self) -> list[str]:
        """The text of each row in messages, such as `3` or `3 (Ann)`."""
        if self.labels is None:
            return list(map(str, self))
        return [f"{number} ({quote_name(str(label))})" for number, label in zip(self, self.labels, strict=True)]

    def __repr__(self) -> str:
        return super().__repr__() if self.labels is None else f"({', '.join(self.names)})"
