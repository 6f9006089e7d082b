"""`Certificate` and its JSON file format, which docs/certificates.md specifies."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from fractions import Fraction
from functools import partial
from types import UnionType
from typing import Any, Literal, NamedTuple, Self, get_args

from satreduce import limits
from satreduce.errors import InputError, require_choice
from satreduce.io.formats import ReadingOptions
from satreduce.problem.spec import CRITERIA, Spec
from satreduce.runtime.files import PathLike, get_display_name, open_atomic_output, read_text
from satreduce.table.cuts import Cuts
from satreduce.text.parsing import parse_fraction

FORMAT = "satreduce-certificate"
# The format version that introduced each later key. A certificate has the lowest version that holds its values.
_KEY_VERSIONS = {"implied_pairs": 2, "clauses": 2, "cutting_planes": 3, "witnesses": 3}
# The top-level key `criterion` also expresses `dominance`, and the option `cuts` replaces `discretize`.
UNSTORED_OPTIONS = ("criterion", "dominance", "discretize")
# The verifier tests for the presence of these options, so a file must not state one with its default value.
_MODEL_OPTIONS = {"metric", "fuzzy", "measure", "min_distance"}


def _get_valid_criteria(spec: Spec) -> tuple[str, ...]:
    """Return the criteria that a certificate with the options of `spec` may state."""
    if spec.measure in ("entropy", "gini", "majority"):
        return ("majority" if spec.measure == "majority" else "distribution",)
    if spec.measure or spec.epsilon:
        return "dominance", *(("pairwise", "partition") if spec.measure else ("positive-region", "fuzzy"))
    return *(name for name in CRITERIA if not (spec.metric and name == "distribution")), "dominance", "fuzzy"


def parse_stored_number(text: object, description: str) -> Fraction:
    """Parse an exact number of a certificate. `description` names it in an error message."""
    return parse_fraction(text, description, limits.MAX_STORED_DIGITS)


class CuttingPlane(NamedTuple):
    """The derivation of an inequality that every cover satisfies. Attributes and planes are indices from 0."""

    rule: Literal["clique", "zero-half"]
    attributes: tuple[int, ...]  #: The clique; or the attributes x for which a zero-half cut adds -x >= -1.
    clauses: tuple[tuple[int, ...], ...]  #: The clauses that a zero-half cut adds.
    planes: tuple[int, ...]  #: The earlier cutting planes that a zero-half cut adds.


@dataclass(frozen=True, kw_only=True, repr=False)
class Certificate:
    """The claim that `attributes` is a minimum reduct, and the pairs of rows whose clauses rule out a better one.

    `certify_minimum` creates one, and `verify_certificate` checks it. docs/certificates.md specifies the file.
    """

    table: str  #: The name of the table, which is not checked.
    table_sha256: str  #: The digest of the table as read, before any cuts.
    decision: str | None  #: The name of the decision column, if there is one.
    ignore: tuple[str, ...]  #: The names of the ignored columns.
    reading: Mapping[str, Any]  #: The other options with which the command line read the table.
    criterion: str  #: A criterion, or `"dominance"`, `"fuzzy"` or `"majority"`.
    options: Mapping[str, Any]  #: The options of the problem, as in the file: numbers are exact strings.
    attributes: tuple[str, ...]  #: The reduct.
    size: int  #: Its number of attributes.
    cost: Fraction | None  #: Its cost, or None without costs.
    pairs: tuple[tuple[int, int], ...]  #: Pairs of row numbers, from 1, that must be separated.
    #: How many of the table's nearest pairs the verifier adds to `pairs`. Unless this is 0, it may add more as needed.
    implied_pairs: int = 0
    #: Under `epsilon` or `measure`: sets of attribute indices, from 0. Every sufficient set intersects each.
    clauses: tuple[tuple[int, ...], ...] = ()
    #: The cuts of the solver's linear relaxation, each as `(rule, attributes, clauses, planes)`.
    cutting_planes: tuple[CuttingPlane, ...] = ()
    #: Under `epsilon` or `measure`: pairs of row numbers, from 1, from which the verifier bounds the loss.
    witnesses: tuple[tuple[int, int], ...] = ()
    _inputs: tuple[str, ...] = field(default=(), compare=False)  # The files that `save` must not overwrite.

    def _serialize(self) -> dict[str, Any]:
        version = max((version for key, version in _KEY_VERSIONS.items() if getattr(self, key)), default=1)
        if "min_distance" in self.options or "transpose" in self.reading:
            version = 3
        stored = {key: getattr(self, key) for key in _get_key_types(version)}
        stored["cost"] = None if self.cost is None else str(self.cost)
        return {"format": FORMAT, "version": version} | stored

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON object that `save` writes."""
        stored = self._serialize()
        pairs = {key: list(map(list, stored[key])) for key in ("pairs", "witnesses") if key in stored}
        return dict(json.loads(json.dumps(stored | dict.fromkeys(pairs))), **pairs)  # JSON would be slow for the pairs.

    @classmethod
    def from_dict(cls, stored: object) -> Self:
        """Build a certificate from the JSON object `stored`, or raise `InputError` if that is malformed."""
        if not isinstance(stored, dict) or stored.get("format") != FORMAT:
            raise InputError(f'it lacks "format": "{FORMAT}".')
        if (version := stored.get("version")) not in (1, 2, 3):
            raise InputError(f"it has format version {version}, not 1, 2 or 3.")
        key_types = _get_key_types(version)
        checked = _validate_types(stored, key_types)
        if getattr(checked, "implied_pairs", 0) < 0:
            raise InputError("implied_pairs must be 0 or more.")
        require_choice("criterion", checked.criterion, (*CRITERIA, "dominance", "fuzzy", "majority"))
        options = dict(stored["options"])
        Cuts(options.pop("cuts", {}))  # The constructor validates the cuts.
        spec = Spec.parse(options | {"dominance": checked.criterion == "dominance"})
        if spec.to_json().keys() - UNSTORED_OPTIONS != options.keys() and options.keys() & _MODEL_OPTIONS:
            raise InputError("it states an option that has its default value.")
        if not spec.is_monotone or (spec.min_distance and is_non_clausal(options)):
            raise InputError("its options are a definition that certificates do not support.")
        if (checked.criterion == "fuzzy") != spec.fuzzy or checked.criterion not in _get_valid_criteria(spec):
            raise InputError(f"its options are incompatible with the criterion {checked.criterion}.")
        values = {key: getattr(checked, key) for key in key_types}
        return cls(**values | {"reading": stored["reading"], "options": stored["options"]})

    def save(self, path: PathLike) -> None:
        """Write the certificate to `path` as JSON, atomically. The table's own input files are refused."""
        dumps = partial(json.dumps, ensure_ascii=False)
        lines = (f" {dumps(key)}: {dumps(value)}" for key, value in self._serialize().items())
        with open_atomic_output(path, inputs=self._inputs) as file:
            file.write(("{\n" + ",\n".join(lines) + "\n}\n").encode())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a certificate from the file `path`, or raise `InputError` if it is malformed."""
        text = read_text(path)
        try:
            return cls.from_dict(json.loads(text))
        except (ValueError, RecursionError) as error:
            reason = error if isinstance(error, InputError) else f"it is not JSON ({error})."
            raise InputError(f"{get_display_name(path)} is not a certificate that can be read: {reason}") from None

    def __repr__(self) -> str:
        return f"<Certificate for {self.table!r}: size {self.size}, {len(self.pairs):,} pairs of rows>"


def _get_key_types(version: int) -> dict[str, Any]:
    """Return the name and type of each field of `Certificate` that a file of format `version` stores."""
    stored_fields = (item for item in fields(Certificate) if item.compare)
    return {item.name: item.type for item in stored_fields if _KEY_VERSIONS.get(item.name, 1) <= version}


def _validate_types(stored: object, key_types: dict[str, Any]) -> Any:
    """Convert `stored` to a struct with `key_types`. `reading` must fit `ReadingOptions`, and `options` fit `Spec`."""
    import msgspec

    def define_partial(types: Mapping[str, Any]) -> type:
        """Define a struct in which each key of `types` may be absent, but not null."""
        keys = [(key, get_args(kind)[0] if type(kind) is UnionType else kind, None) for key, kind in types.items()]
        return msgspec.defstruct("Part", keys, forbid_unknown_fields=True)

    option_types = {item.name: item.type for item in fields(Spec) if item.name not in UNSTORED_OPTIONS}
    option_types["cuts"] = dict[str, list[int | float | str]]
    nested = {"reading": define_partial(ReadingOptions.__annotations__), "options": define_partial(option_types)}
    keys = key_types | nested | {"format": str, "version": int}
    schema = msgspec.defstruct("File", keys.items(), forbid_unknown_fields=True)
    try:
        return msgspec.convert(
            stored, schema, dec_hook=lambda _, text: parse_stored_number(msgspec.convert(text, str), "a number")
        )
    except msgspec.ValidationError as error:
        raise InputError(f"{error}.") from None


def has_additive_metric(options: Mapping[str, Any]) -> bool:
    """Return whether the `options` of a certificate apply a radius to a sum over the attributes, not to each one."""
    return "metric" in options and parse_stored_number(options["radius"], "the radius") > 0


def is_non_clausal(options: Mapping[str, Any]) -> bool:
    """Return whether the `options` of a certificate give pseudo-Boolean constraints or a loss bound, not clauses."""
    return has_additive_metric(options) or any(name in options for name in ("fuzzy", "epsilon", "measure"))
