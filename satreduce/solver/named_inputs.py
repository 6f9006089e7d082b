"""The inputs that the exact queries accept in place of a table: explicit clauses, and a user's test."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from satreduce.errors import InputError
from satreduce.limits import check_formula_size
from satreduce.text.names import quote_name, resolve_names
from satreduce.text.parsing import Names, to_names


def _parse_attribute_names(names: Iterable[object]) -> tuple[str, ...]:
    attributes = tuple(map(str, names))
    if len(set(attributes)) < len(attributes):
        raise InputError("the attributes must have distinct names.")
    return attributes


@dataclass(frozen=True, repr=False)
class Hypergraph:
    """Explicit clauses, whose reducts are their minimal hitting sets. Bit i of each of `masks` is `attributes[i]`."""

    attributes: tuple[str, ...]
    masks: tuple[int, ...]
    name: str = "clauses"
    criterion: ClassVar[str] = "hitting-set"
    notes: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def from_clauses(
        cls, clauses: Iterable[Iterable[object]], *, attributes: Iterable[object] | None = None, name: str = "clauses"
    ) -> Self:
        """Build a hypergraph called `name` from `clauses`, each an iterable of attribute names.

        `attributes` fixes the names and their order. It defaults to those in `clauses`, in order of appearance.

        >>> sr.minimum_reduct(sr.Hypergraph.from_clauses(["ab", "bc"])).attributes
        ('b',)
        """
        name_lists = [[str(member) for member in clause] for clause in clauses]
        used = dict.fromkeys(member for clause in name_lists for member in clause)
        names = _parse_attribute_names(used if attributes is None else attributes)
        check_formula_size(len(name_lists), len(names))
        indices = dict(zip(used, resolve_names(used, names, "attribute"), strict=True))
        masks = tuple(sum(1 << index for index in {indices[member] for member in clause}) for clause in name_lists)
        if 0 in masks:
            raise InputError(f"clause {masks.index(0) + 1} is empty, so no set of attributes covers it.")
        return cls(names, masks, name)

    def __repr__(self) -> str:
        return f"<Hypergraph {quote_name(self.name)}: {len(self.masks):,} x {len(self.attributes):,}>"


@dataclass(frozen=True)
class SubsetTest:
    """Your own definition of sufficiency: a subset of `attributes` is sufficient when `passes` returns True for it.

    `passes` takes a tuple of names. Nothing is inferred from one set about another, so a reduct has no sufficient
    proper subset of any size, and a proof of a minimum tests every smaller set. `name` labels the results. `start` is a
    set that passes, by default all attributes if they do. In `compare`, the methods receive `table` if it is given, and
    otherwise the test itself.

    >>> sr.minimum_reduct(sr.SubsetTest("abc", lambda names: names == ("a", "c"))).attributes
    ('a', 'c')
    """

    attributes: Sequence[str]
    passes: Callable[[tuple[str, ...]], bool]
    name: str = "subset test"
    start: Names | None = field(default=None, kw_only=True)
    table: Any = field(default=None, kw_only=True, repr=False)
    criterion: ClassVar[str] = "subset-test"
    assumptions: ClassVar[tuple[str, ...]] = ()
    notes: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "attributes", _parse_attribute_names(self.attributes))
        object.__setattr__(self, "start", None if self.start is None else to_names(self.start))


@dataclass(frozen=True)
class MonotoneTest(SubsetTest):
    """A `SubsetTest` on `attributes` whose function `passes` is monotone: every superset of a passing set passes too.

    The search then needs far fewer tests. `name` and `table` are as for `SubsetTest`. The search for a minimum begins
    from `start`, a set that passes, or else from a greedy set.

    >>> sr.count_reducts(sr.MonotoneTest("abc", lambda names: len(names) > 1)).count
    3
    """

    name: str = "monotone test"
    criterion: ClassVar[str] = "monotone-test"
    assumptions: ClassVar[tuple[str, ...]] = ("every proof assumes that the test is monotone",)
    notes: ClassVar[tuple[str, ...]] = (
        "Every proof rests on the assumption that the test is monotone. Spot checks found no exception, "
        "but cannot rule one out.",
    )
