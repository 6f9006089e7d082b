"""`verify_certificate`: check a certificate against a table, without any code of the solver."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Literal, NoReturn

import numpy as np

from satreduce import limits
from satreduce.certificates.certificate import Certificate, is_non_clausal, parse_stored_number
from satreduce.certificates.check import constraint_definitions
from satreduce.certificates.check.cover_search import find_better_cover
from satreduce.certificates.check.definitions import CriterionDefinition, Indices
from satreduce.certificates.check.formula import Masks, find_units, find_violated, pack_masks
from satreduce.errors import InputError, LimitError, TimeLimitError
from satreduce.queries.docstrings import documented
from satreduce.runtime.context import ProgressCallback, SolveContext
from satreduce.runtime.deadline import LONG_TIME_LIMIT
from satreduce.runtime.files import PathLike
from satreduce.table.cuts import Cuts
from satreduce.table.digest import hash_table
from satreduce.table.model import Table, require_table
from satreduce.text.names import format_names, quote_name
from satreduce.text.printing import Printable, format_set, format_shape, format_size

if TYPE_CHECKING:  # Importing it would compile its kernels.
    from satreduce.certificates.check.constraint_search import OptimalityQuery

_CELLS_PER_BLOCK, _PAIRS_PER_FAILURE = 2**24, 4096
# A certificate stores every option of the solver. Any other than these is refused: to ignore it would prove nothing.
_CHECKED_OPTIONS = {
    *("missing", "cuts", "nominal", "radius", "absolute_radius", "direction", "order"),
    *("metric", "fuzzy", "similarity", "t_norm", "epsilon", "measure", "min_distance"),
    *("costs", "require", "forbid"),
}


@dataclass(frozen=True, kw_only=True, repr=False)
class Verification(Printable):
    """The result of `verify_certificate`. Its truth value is true only if `status` is `"verified"`."""

    status: Literal["verified", "rejected", "unfinished"]
    reason: str  #: What proves the claim, which step failed, or which step the time limit ended.
    attributes: tuple[str, ...]  #: The set that the certificate claims to be a minimum reduct.
    size: int  #: The claimed size.
    cost: Fraction | None  #: The claimed cost, or None without costs.
    pair_count: int  #: The number of row pairs that the certificate lists.
    table: str  #: The name of the table.
    rows: int  #: The table's number of rows.
    attribute_count: int  #: The table's number of attributes.
    decision: str | None  #: The name of the table's decision column, if it has one.
    ignore: tuple[str, ...]  #: The ignored columns, as the certificate states them.
    criterion: str  #: The criterion, as the certificate states it.
    options: Mapping[str, Any]  #: The options, as the certificate states them.
    seconds: float  #: The duration of the verification.

    def __bool__(self) -> bool:
        return self.status == "verified"

    def __str__(self) -> str:
        shape = format_shape(self.rows, self.attribute_count, self.decision)
        ignored = f", ignoring {format_names(self.ignore)}" if self.ignore else ""
        lines = [
            f"Certificate {self.status}: {self.reason} ({self.seconds:.2f} s)",
            f"Claim: {format_set(self.attributes)} is a minimum reduct ({format_size(self.size, self.cost)})",
            f"Table: {quote_name(self.table)}, {shape}{ignored}",
            f"Criterion: {self.criterion}",
        ]
        return "\n".join(lines + [f"Option {key}: {_format_value(value)}" for key, value in self.options.items()])


def _format_value(value: object) -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{quote_name(name)} = {_format_value(item)}" for name, item in value.items())
    return format_names(map(str, value)) if isinstance(value, list) else quote_name(str(value))


class _Rejection(Exception):
    """The claim is false or unproven. The message becomes `Verification.reason`."""


class _Verifier:
    """Checks one certificate. The constructor checks the digest and the stated values, and `verify` the claim itself.

    Both raise `_Rejection` at the first failure. Attributes are indices, and `_table` has the cuts applied.
    """

    def __init__(self, certificate: Certificate, table: Table, context: SolveContext) -> None:
        options, names = certificate.options, table.attributes
        if unknown := options.keys() - _CHECKED_OPTIONS:
            raise InputError(f"the certificate has the option {min(unknown)!r}, which cannot be checked.")
        as_numbers = certificate.criterion == "dominance" or bool({"radius", "cuts", "fuzzy"} & {*options})
        table = table.reinterpret({*options.get("nominal", ())} & {*table.column_names}, as_numbers)
        # Certificates of 0.1.0 hash a word among numbers, such as NA, as it is spelled.
        if certificate.table_sha256 not in (hash_table(table, as_spelled) for as_spelled in (False, True)):
            raise _Rejection("this is not the table that it was made for, or the table is read in another way")
        index_by_name = {name: index for index, name in enumerate(names)}

        def get_indices(requested: Iterable[str]) -> set[int]:
            if unknown := [name for name in requested if name not in index_by_name]:
                raise _Rejection(f"the table has no attribute {quote_name(unknown[0])}")
            return {index_by_name[name] for name in requested}

        claimed, required = get_indices(certificate.attributes), get_indices(options.get("require", ()))
        allowed = {*range(len(names))} - get_indices(options.get("forbid", ()))
        if not required <= claimed <= allowed:
            raise _Rejection("the set lacks a required attribute, or has a forbidden one")
        get_indices(options.get("costs", ()))  # Rejects a cost for an unknown attribute.
        costs = [parse_stored_number(options.get("costs", {}).get(name, 1), "a cost") for name in names]
        cost = sum(costs[attribute] for attribute in claimed) if "costs" in options else None
        if not certificate.size == len(certificate.attributes) == len(claimed) or certificate.cost != cost:
            raise _Rejection("the stated size or cost is not that of the set")

        context.get_status = lambda: "checking that the set is sufficient"
        self._certificate, self._context = certificate, context
        self._claimed, self._required, self._allowed = claimed, required, allowed
        self._table = Cuts(options["cuts"]).apply_in_context(table, context) if "cuts" in options else table
        self._definition = CriterionDefinition(self._table, certificate.criterion, options, context)
        # Integer weights that order the sets by cost, and then by size.
        scale = math.lcm(*(cost.denominator for cost in costs)) * (len(names) + 1)
        self._weights = [int(cost * scale) + 1 for cost in costs] if len(set(costs)) > 1 else [1] * len(costs)

    def verify(self) -> None:
        options = self._certificate.options
        find_better = self._search_non_clausal if is_non_clausal(options) else self._search_clausal
        if (better := self._search_multicover() if "min_distance" in options else find_better()) is not None:
            raise _Rejection(f"the set is not a minimum: {self._format_attributes(better)} is sufficient too")

    def _format_attributes(self, attributes: Iterable[int]) -> str:
        return format_set(tuple(self._table.attributes[attribute] for attribute in sorted(attributes)))

    def _reject_as_insufficient(self, row: int) -> NoReturn:
        number = self._table.row_numbers[row]
        raise _Rejection(f"the set is not sufficient: it fails to separate row {number} from another row")

    def _find_row_indices(self, pairs: Iterable[tuple[int, int]]) -> Indices:
        """Return (2, pairs): the index of each row number of `pairs`, or -1 if the table lacks it."""
        indices = dict(zip(self._table.row_numbers.tolist(), range(self._table.n_rows), strict=True))
        return np.fromiter((indices.get(number, -1) for pair in pairs for number in pair), np.int64).reshape(-1, 2).T

    def _validate_pairs(self, must_be_separated: Callable[[Indices, Indices], Any]) -> Indices:
        """Return the certificate's pairs as row indices (2, pairs). Each must exist and pass `must_be_separated`."""
        self._context.get_status = lambda: "checking the pairs of rows"
        pairs, table = self._certificate.pairs, self._table
        if len(pairs) * len(table.attributes) > limits.MAX_CLAUSE_CELLS:
            raise LimitError(f"the certificate has more than {limits.MAX_CLAUSE_CELLS:,} pairs times attributes.")
        rows = self._find_row_indices(pairs)
        for pair, side in np.argwhere(rows.T < 0)[:1]:
            raise _Rejection(f"the table lacks row {pairs[pair][side]}")
        for first, second in table.row_numbers[rows.T[~must_be_separated(*rows)][:1]]:
            raise _Rejection(f"rows {first} and {second} need not be separated")
        self._context.get_status = lambda: "the set is sufficient; checking that none is better"
        return rows

    def _search_clausal(self) -> list[int] | None:
        """Check that the claimed set is sufficient, and return a sufficient set of lower weight, if there is one."""
        definition, required, context = self._definition, self._required, self._context
        if (row := definition.find_violating_row(sorted(self._claimed))) is not None:
            self._reject_as_insufficient(row)
        is_allowed = np.isin(np.arange(len(self._weights)), list(self._allowed))

        def build_clauses(pairs: Indices) -> Masks:
            blocks = np.array_split(pairs, pairs.size * len(is_allowed) // _CELLS_PER_BLOCK + 1, axis=1)
            flags = (definition.compute_clauses(*block) & is_allowed for block in context.iter_with_deadline(blocks))
            return find_violated(np.vstack(list(map(pack_masks, flags))), list(required))

        def add_nearest_clauses(clauses: Masks, count: int, selected: set[int]) -> Masks:
            pairs = definition.find_nearest_pairs(count, sorted(selected), sorted(self._allowed - selected))
            return np.vstack([clauses, build_clauses(pairs)])

        clauses = build_clauses(self._validate_pairs(definition.must_be_separated))
        if implied_count := self._certificate.implied_pairs:
            count = min(implied_count, limits.MAX_CLAUSE_CELLS // (8 * max(len(is_allowed), 64)))
            clauses = add_nearest_clauses(clauses, count, required.union(find_units(clauses)))
        claimed, planes = self._claimed - required, self._certificate.cutting_planes
        while (cover := find_better_cover(clauses, self._weights, claimed, context, planes)) is not None:
            better = required.union(cover)
            if not implied_count:
                names = self._format_attributes(better)
                raise _Rejection(f"the pairs do not force the bound: {names} separates them all")
            if definition.find_violating_row(sorted(better)) is None:
                return list(better)
            clauses = add_nearest_clauses(clauses, _PAIRS_PER_FAILURE, better)
        return None

    def _create_query(self) -> OptimalityQuery:
        from satreduce.certificates.check.constraint_search import OptimalityQuery

        free = sorted(self._allowed - self._required)
        claimed = {index for index, attribute in enumerate(free) if attribute in self._claimed}
        divisor = math.gcd(*(self._weights[attribute] for attribute in free))  # Equal weights become 1.
        return OptimalityQuery(sorted(self._required), free, [self._weights[each] // divisor for each in free], claimed)

    def _search_multicover(self) -> list[int] | None:
        """As `_search_clausal`, under a minimum distance."""
        from satreduce.certificates.check.multicover import MinDistanceDefinition, search_multicover

        distance, query = self._certificate.options["min_distance"], self._create_query()
        definition = MinDistanceDefinition(self._definition, distance, len(self._weights))
        if (violated := definition.find_violated_pairs(sorted(self._claimed))) is not None:
            self._reject_as_insufficient(violated[0, 0])
        pairs = self._validate_pairs(self._definition.must_be_separated)
        better = search_multicover(definition, pairs, query, self._context)
        return None if better is None else query.to_attributes(better)

    def _search_non_clausal(self) -> list[int] | None:
        """As `_search_clausal`, under a metric, fuzzy similarity or a loss bound."""
        from satreduce.certificates.check import constraint_search

        certificate, options, context = self._certificate, self._certificate.options, self._context
        distance = constraint_definitions.DistanceDefinition(self._table, self._definition, options, context)
        query = self._create_query()
        if "epsilon" in options or "measure" in options:
            loss_bound = constraint_definitions.LossBoundDefinition(distance, options)
            if not loss_bound.is_sufficient(sorted(self._claimed)):
                raise _Rejection("the set is not sufficient: its loss of the measure exceeds the limit")
            self._validate_pairs(lambda rows, _: rows < 0)  # A loss bound requires no particular pair.
            witnesses = self._find_row_indices(certificate.witnesses)
            witnesses = witnesses[:, (witnesses >= 0).all(axis=0)]
            better = constraint_search.search_loss_bound(loss_bound, certificate.clauses, witnesses, query, context)
        else:
            definition = constraint_definitions.PseudoBooleanDefinition(distance, certificate.criterion)
            if violated := definition.find_violated_pairs(sorted(self._claimed)):
                self._reject_as_insufficient(violated[0][0])
            pairs = self._validate_pairs(lambda rows, others: definition.compute_required_distances(rows, others) > 0)
            coefficients = definition.compute_coefficients(*pairs)
            better = constraint_search.search_pseudo_boolean(definition, coefficients, query, context)
        return None if better is None else query.to_attributes(better)


@documented()
def verify_certificate(
    certificate: Certificate | PathLike,
    table: Table,
    *,
    time_limit: float | None = LONG_TIME_LIMIT,
    jobs: int | None = None,
    progress: ProgressCallback | None = None,
) -> Verification:
    """Check that the set in `certificate` is sufficient on `table`, and that no sufficient set is better.

    `certificate` is a `Certificate` or the path of its file. If `time_limit` expires, the result's `status` is
    `"unfinished"`, and nothing is proven or refuted. A malformed certificate raises `InputError`.

    >>> table = sr.read_table("examples/weather.csv")
    >>> sr.verify_certificate(sr.certify_minimum(table).certificate, table).status
    'verified'
    """
    table = require_table(table)
    if isinstance(certificate, Certificate):
        certificate = Certificate.from_dict(certificate.to_dict())  # The round trip validates the fields.
    else:
        certificate = Certificate.load(certificate)
    status: Literal["verified", "rejected", "unfinished"] = "verified"
    pair_count = len(certificate.pairs)
    proof = "1 pair of rows rules" if pair_count == 1 else f"{pair_count:,} pairs of rows rule"
    has_own_search = is_non_clausal(certificate.options) or "min_distance" in certificate.options
    proof = "the verifier's own search rules" if has_own_search else proof
    proof = "the table's nearest pairs of rows rule" if certificate.implied_pairs else proof
    reason = f"the set is sufficient, and {proof} out a better one"
    with SolveContext(time_limit, jobs, progress) as context:
        try:
            _Verifier(certificate, table, context).verify()
        except _Rejection as rejection:
            status, reason = "rejected", str(rejection)
        except TimeLimitError:
            status, reason = "unfinished", f"the time limit ended the work at this step: {context.get_status()}"
    return Verification(
        status=status,
        reason=reason,
        **{key: getattr(certificate, key) for key in ("attributes", "size", "cost", "ignore", "criterion", "options")},
        pair_count=pair_count,
        table=table.name,
        rows=table.n_rows,
        attribute_count=len(table.attributes),
        decision=table.decision.name if table.decision else None,
        seconds=context.elapsed_seconds,
    )
