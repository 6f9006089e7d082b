"""The options of a problem. Each option is declared once, as a field of `Spec`.

Command-line flags, the selector's parameters, docstrings, certificates and studies derive from the fields.
This module is fast to import.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypedDict

from satreduce.errors import InputError, format_suggestion, require_choice
from satreduce.text.names import format_names, resolve_names
from satreduce.text.parsing import (
    DIRECTIONS,
    Names,
    Number,
    format_flag,
    parse_bool,
    parse_fraction,
    parse_integer,
    to_names,
)
from satreduce.text.printing import format_number, to_json_value

if TYPE_CHECKING:
    from satreduce.table.cuts import Cuts

CRITERIA = ("positive-region", "generalized-decision", "distribution", "pairwise", "partition")
_MEASURES = ("dependency", "pairs", "entropy", "gini", "majority", "discrimination", "precision")
_INCOMPATIBLE_OPTIONS = {
    ("radius", "discretize"): "both define when two numbers are indiscernible",
    ("radius", "dominance"): "a radius compares numbers by distance, and dominance by order",
    ("fuzzy", "radius"): "both define the similarity of two numbers",
    ("fuzzy", "discretize"): "both define the similarity of two numbers",
    ("fuzzy", "dominance"): "similarity compares numbers by distance, and dominance by order",
    **{
        ("min_distance", option): "a minimum distance applies to each pair of rows, and a measure to the whole table"
        for option in ("epsilon", "beta", "measure")
    },
}


class Options(TypedDict, total=False):
    """The keywords that `Spec.parse` takes, for type checkers."""

    criterion: str | None
    missing: str | None
    discretize: "str | Cuts | None"
    nominal: Names
    radius: Number | None
    absolute_radius: bool
    metric: str | None
    fuzzy: bool
    similarity: str | None
    t_norm: str | None
    dominance: bool
    direction: Mapping[str, str] | None
    order: Mapping[str, Sequence[str]] | None
    min_distance: int | None
    epsilon: Number | None
    beta: Number | None
    measure: str | None
    costs: Mapping[str, Number] | None
    require: Names
    forbid: Names


class Option(NamedTuple):
    """The metadata of one option: its parser, its help text and its description in results."""

    # "rows" options define when rows are discernible, "loss" options how much of that a set must preserve, and
    # "choice" options which sufficient sets are allowed and preferred.
    category: Literal["rows", "loss", "choice"]
    parse: Callable[[Any, str], Any]  # Takes the value and the option's name.
    help: str
    # Also determines the flag's syntax: empty for a boolean, with "," for a list of names, with "=" for a mapping.
    metavar: str = ""
    needs: str | None = None  # Another option, without which this one is invalid.
    formatter: Callable[[Any], str] | None = None  # For `Result.options`. A relation describes its own options.


def _declare_option(default: object, *arguments: Any, **keywords: Any) -> Any:
    return field(default=default, metadata={"option": Option(*arguments, **keywords)})


def _make_choice_parser(*choices: str, default: str | None = None) -> Callable[[object, str], str | None]:
    """Return a parser that accepts only `choices`, and maps `default` to None."""

    def parse_choice(value: object, option: str) -> str | None:
        require_choice(format_flag(option), choice := str(value), choices)
        return None if choice == default else choice

    return parse_choice


def _parse_names(value: object, _: str) -> tuple[str, ...]:
    return to_names(value)


def _iter_named_values(mapping: Any, option: str, example: str) -> Iterable[tuple[str, Any]]:
    if not hasattr(mapping, "items"):
        raise InputError(f"{option} must map attribute names to {example}.")
    return ((str(name), value) for name, value in mapping.items())


def _parse_costs(value: object, option: str) -> dict[str, Fraction]:
    costs = _iter_named_values(value, option, "numbers, as in {'a': 2, 'b': 0.5}")
    return {name: parse_fraction(cost, f"the cost of {name!r}") for name, cost in costs}


def _parse_directions(value: object, option: str) -> dict[str, str | None] | None:
    directions = _iter_named_values(value, option, "gain or cost, as in {'price': 'cost'}")
    return {name: _make_choice_parser(*DIRECTIONS)(direction, option) for name, direction in directions} or None


def _parse_orders(value: object, option: str) -> dict[str, tuple[str, ...]] | None:
    orders = {}
    for name, order in _iter_named_values(value, option, "lists of values, as in {'size': ['S', 'M', 'L']}"):
        if not isinstance(order, Iterable) or isinstance(order, set | frozenset):
            raise InputError(f"the order of {name!r} must be a list of its values, from worst to best.")
        orders[name] = tuple(map(str, order))
    return orders or None


def _parse_proportion(value: object, option: str) -> Fraction:
    if (proportion := parse_fraction(value, option)) > 1:
        raise InputError(f"{option} must be between 0 and 1, not {value}.")
    return proportion


def _parse_beta(value: object, option: str) -> Fraction:
    if not Fraction(1, 2) < (beta := parse_fraction(value, option)) <= 1:
        hint = f" For an error rate of {value}, give {format_number(1 - beta)}." * (beta < Fraction(1, 2))
        raise InputError(f"{option} must be above 0.5 and at most 1, not {value}.{hint}")
    return beta


def _parse_min_distance(value: object, option: str) -> int | None:
    is_digits = isinstance(value, str) and value.strip().isdecimal() and len(value) < 20
    distance = parse_integer(int(str(value)) if is_digits else value, option, 1)
    return None if distance == 1 else distance


def _parse_discretization(value: object, _: str) -> "str | Cuts":
    from satreduce.table.cuts import Cuts

    if isinstance(cuts := getattr(value, "cuts", value), Cuts):  # A result stands for its cuts.
        return cuts
    return str(os.fspath(value) if isinstance(value, os.PathLike) else value)


@dataclass(frozen=True, kw_only=True)
class Spec:
    """The validated options, as built-in types and exact fractions."""

    criterion: str | None = _declare_option(
        None, "rows", _make_choice_parser(*CRITERIA),
        f"{', '.join(CRITERIA)} (default: positive-region, or partition if there is no decision)", "NAME",
    )  # fmt: skip
    missing: str | None = _declare_option(
        None, "rows", _make_choice_parser("value", "wildcard", default="value"),
        "treat missing as an ordinary value (default), or as a wildcard that matches any", "value|wildcard",
        formatter=lambda _: "missing values as wildcards",
    )  # fmt: skip
    discretize: "str | Cuts | None" = _declare_option(
        None, "rows", _parse_discretization,
        "cut numbers into bins: quantile:K, uniform:K, mdl, discernibility, or a JSON file of cuts", "METHOD",
        formatter=lambda method: f"discretised by {method if isinstance(method, str) else 'given cuts'}",
    )  # fmt: skip
    nominal: tuple[str, ...] = _declare_option(
        (), "rows", _parse_names, "columns whose values are text, even if they look like numbers", "A,B"
    )
    radius: Fraction | None = _declare_option(
        None, "rows", parse_fraction, "numbers within R times their column's range are indiscernible", "R"
    )
    absolute_radius: bool = _declare_option(
        False, "rows", parse_bool, "do not scale the radius by each column's range", needs="radius"
    )
    metric: str | None = _declare_option(
        None, "rows", _make_choice_parser("chebyshev", "euclidean", "manhattan", default="chebyshev"),
        "how differences combine (default: chebyshev)", "chebyshev|euclidean|manhattan", needs="radius",
    )  # fmt: skip
    fuzzy: bool = _declare_option(False, "rows", parse_bool, "keep each row's membership of the fuzzy positive region")
    similarity: str | None = _declare_option(
        None, "rows", _make_choice_parser("deviation", "range", "gaussian"),
        "the similarity function for numbers (default: deviation)", "deviation|range|gaussian", needs="fuzzy",
    )  # fmt: skip
    t_norm: str | None = _declare_option(
        None, "rows", _make_choice_parser("lukasiewicz", "min", "product"),
        "how similarities combine (default: lukasiewicz)", "lukasiewicz|min|product", needs="fuzzy",
    )  # fmt: skip
    dominance: bool = _declare_option(False, "rows", parse_bool, "keep the dominance-based quality of approximation")
    direction: Mapping[str, str] | None = _declare_option(
        None, "rows", _parse_directions, "by column: cost if less is better, none if it compares by equality",
        "A=cost", needs="dominance",
    )  # fmt: skip
    order: Mapping[str, tuple[str, ...]] | None = _declare_option(
        None, "rows", _parse_orders, "by column: its values from worst to best", "A=X<Y<Z", needs="dominance"
    )
    min_distance: int | None = _declare_option(
        None, "loss", _parse_min_distance,
        "separate each pair of rows by K attributes, or by all that can (default: 1)", "K",
        formatter=lambda distance: f"minimum distance {distance}",
    )  # fmt: skip
    epsilon: Fraction | None = _declare_option(
        None, "loss", _parse_proportion, "keep at least 1 - E of the table's measure", "E",
        formatter=lambda epsilon: f"epsilon {format_number(epsilon)}",
    )  # fmt: skip
    # Before the measure that it implies, so that errors name the option that the user gave.
    beta: Fraction | None = _declare_option(
        None, "loss", _parse_beta, "for the measure precision, which it implies: the share that one decision must have",
        "B", formatter=lambda beta: f"beta {format_number(beta)}",
    )  # fmt: skip
    measure: str | None = _declare_option(
        None, "loss", _make_choice_parser(*_MEASURES, default="dependency"),
        f"the measure to preserve: {', '.join(_MEASURES)} (default: dependency)", "NAME",
        formatter=lambda measure: f"measure {measure}",
    )  # fmt: skip
    costs: Mapping[str, Fraction] | None = _declare_option(
        None, "choice", _parse_costs, "costs by attribute (default: 1); the flag also takes a file", "A=1,B=0",
        formatter=lambda _: "with costs",
    )  # fmt: skip
    require: tuple[str, ...] = _declare_option(
        (), "choice", _parse_names, "attributes that every reduct must have", "A,B",
        formatter=lambda names: f"requiring {format_names(names)}",
    )  # fmt: skip
    forbid: tuple[str, ...] = _declare_option(
        (), "choice", _parse_names, "attributes that no reduct may have", "A,B",
        formatter=lambda names: f"forbidding {format_names(names)}",
    )  # fmt: skip

    @classmethod
    def parse(cls, options: Mapping[str, object]) -> Spec:
        """Parse `options`, where None means the default. Reject unknown names, bad values and invalid combinations."""
        if not options:
            return _DEFAULT_SPEC
        for name in options:
            if name not in OPTIONS:
                raise InputError(f"unknown option {name!r}.{format_suggestion(name, OPTIONS)}")
        spec = cls(**{name: OPTIONS[name].parse(value, name) for name, value in options.items() if value is not None})
        for name in spec.non_defaults:
            if (needed := OPTIONS[name].needs) and needed not in spec.non_defaults:
                raise InputError(f"{format_flag(name)} has a meaning only with {format_flag(needed)}.")
        for (first, second), reason in _INCOMPATIBLE_OPTIONS.items():
            if first in spec.non_defaults and second in spec.non_defaults:
                raise InputError(f"{format_flag(first)} and {format_flag(second)} cannot be combined: {reason}.")
        if spec.beta and options.get("measure") is None:
            return replace(spec, measure="precision")
        if spec.beta and spec.measure != "precision":
            raise InputError(f"--beta has a meaning only for the measure precision, not {options['measure']}.")
        if spec.measure == "precision" and not spec.beta:
            raise InputError("--measure precision needs --beta, the share that one decision must have, such as 0.9.")
        return spec

    @cached_property
    def non_defaults(self) -> dict[str, Any]:
        """The options that differ from their default. Parsing them gives an equal `Spec`."""
        return {name: value for name, default in DEFAULTS.items() if (value := vars(self)[name]) != default}

    def find_option(self, *keys: str) -> str | None:
        """Return the first non-default option whose name or category is in `keys`."""
        return next((name for name in self.non_defaults if name in keys or OPTIONS[name].category in keys), None)

    def normalize_names(self, columns: Sequence[str]) -> Self:
        """Return a copy in which column names have the spelling and order of `columns`."""
        changes: dict[str, Any] = {}
        for option, value in self.non_defaults.items():
            if isinstance(value, tuple | dict):
                names = list(dict.fromkeys(columns))
                key_by_index = dict(zip(resolve_names(value, names), value, strict=True))
                if isinstance(value, dict):
                    changes[option] = {names[index]: value[key_by_index[index]] for index in sorted(key_by_index)}
                else:
                    changes[option] = tuple(names[index] for index in sorted(key_by_index))
        return replace(self, **changes) if changes else self

    def describe_options(self, *categories: str) -> Iterator[str]:
        """Yield a phrase for each non-default option in `categories` that has a formatter."""
        for name, value in self.non_defaults.items():
            if (option := OPTIONS[name]).formatter and option.category in categories:
                yield option.formatter(value)

    def to_json(self) -> dict[str, Any]:
        """Return the non-default options, with numbers as exact strings."""
        return {name: to_json_value(value, number=str) for name, value in self.non_defaults.items()}

    @property
    def wildcard(self) -> bool:
        """Whether a missing value matches every value."""
        return self.missing == "wildcard"

    @property
    def has_loss_bound(self) -> bool:
        """Whether a set can be sufficient without separating all pairs of rows that the criterion requires."""
        return bool(self.epsilon) or self.measure in ("entropy", "majority") or not self.is_monotone

    @property
    def is_monotone(self) -> bool:
        """Whether every superset of a sufficient set is sufficient, on any table."""
        if self.measure in ("entropy", "gini", "majority"):
            return self.radius is None and not self.wildcard
        return self.measure not in ("discrimination", "precision")

    @property
    def compares_numbers(self) -> bool:
        """Whether numbers are compared by magnitude, and not only for equality."""
        return self.find_option("radius", "discretize", "dominance", "fuzzy") is not None


OPTIONS: dict[str, Option] = {item.name: item.metadata["option"] for item in fields(Spec)}
DEFAULTS: dict[str, Any] = {item.name: item.default for item in fields(Spec)}
_DEFAULT_SPEC = Spec()
