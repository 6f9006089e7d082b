"""The measures and regions of rough-set theory. `attributes` defaults to all attributes. Row numbers start at 1."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from decimal import Decimal
from numbers import Integral
from threading import Lock
from typing import Unpack, cast

import numpy as np
from numpy.typing import ArrayLike

from satreduce.errors import InputError, require_choice
from satreduce.kernels.compiler import BoolArray, Float64Array
from satreduce.problem.criteria import MEASURE_BY_CRITERION
from satreduce.problem.definition import ProblemDefinition, define_problem
from satreduce.problem.problems import build_relation
from satreduce.problem.relations.base import Relation
from satreduce.problem.relations.registry import get_relation_class
from satreduce.problem.spec import Options, Spec
from satreduce.queries.docstrings import documented
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.masks import from_bool_matrix, to_mask
from satreduce.table.column import Column
from satreduce.table.labels import Rows
from satreduce.table.model import Table, require_decision, require_table
from satreduce.table.values import is_number
from satreduce.text.parsing import Names, format_flag
from satreduce.text.printing import Degree

_NON_RELATION_OPTIONS = "loss", "choice", "criterion"  # Option names and categories that do not define the relation.


def _prepare_relation(
    table: Table,
    attributes: Names | None,
    spec: Spec,
    capability: str = "",
    unsupported: Iterable[str] = _NON_RELATION_OPTIONS,
    jobs: int | None = 1,
) -> tuple[ProblemDefinition, Relation, int]:
    """Return the definition, the relation and the mask of `attributes`.

    Raise `InputError` if the relation lacks `capability`, or `spec` sets an `unsupported` option or category.
    """
    table = require_table(table)
    if reason := get_relation_class(spec).get_unsupported_reason("this measure", capability):
        raise InputError(f"{reason}.")
    if option := spec.find_option(*unsupported):
        raise InputError(f"{format_flag(option)} has no meaning for this measure.")
    definition = define_problem(table, spec)
    selected = definition.all_attributes if attributes is None else to_mask(definition.get_indices(attributes))
    return definition, build_relation(definition, SolveContext(jobs=jobs))[0], selected


@documented(*_NON_RELATION_OPTIONS)
def positive_region(table: Table, attributes: Names | None = None, **options: Unpack[Options]) -> Rows:
    """Return the rows that `attributes` (default: all) separate from every row with another decision.

    >>> sr.positive_region(sr.read_table("examples/weather.csv"), "sky")
    (9, 10, 11)
    """
    _, relation, selected = _prepare_relation(table, attributes, Spec.parse(options), "crispness")
    require_decision(table, "this measure")
    return table.get_rows(~relation.find_conflicting_rows(relation.targets, selected))


@documented("choice", "min_distance")
def dependency_degree(table: Table, attributes: Names | None = None, **options: Unpack[Options]) -> Degree:
    """Return the exact fraction of the rows that are in the positive region of `attributes` (default: all).

    With `fuzzy`, return the mean membership of the positive region, as a float. With `measure`, return the value of
    that measure. `epsilon` and `min_distance` are ignored.

    >>> sr.dependency_degree(sr.read_table("examples/weather.csv"), ["sky", "wind"])
    Fraction(1, 2)
    """
    spec = replace(Spec.parse(options), min_distance=None, epsilon=None)
    unsupported = ["choice"] if spec.measure else _NON_RELATION_OPTIONS
    _, relation, selected = _prepare_relation(table, attributes, spec, unsupported=unsupported)
    if spec.measure:
        return relation.make_measure(spec.measure).condition_on(selected).value
    require_decision(table, "this measure")
    return cast(Degree, relation.compute_degree(selected))


def add_implied_measure(table: Table, spec: Spec) -> Spec:
    """Return `spec` with the measure that corresponds to its criterion, unless it already has a measure."""
    if spec.measure:
        return spec
    if spec.criterion == "generalized-decision":
        raise InputError("the criterion generalized-decision has no measure: choose another.")
    uses_decision = require_table(table).decision or spec.find_option("fuzzy", "dominance")
    criterion = spec.criterion or ("positive-region" if uses_decision else "partition")
    return replace(spec, measure=MEASURE_BY_CRITERION.get(criterion))


@documented("choice", "min_distance", "epsilon")
def evaluator(
    table: Table, *, jobs: int | None = None, **options: Unpack[Options]
) -> Callable[[ArrayLike], Float64Array]:
    """Return a function that computes `dependency_degree` for many sets of attributes at once, in compiled code.

    The function takes a boolean matrix with one row per set and one column per attribute, and returns a float for each
    row. A one-dimensional array gives a single float. A `criterion` implies its measure. `costs`, `require`, `forbid`,
    `min_distance` and `epsilon` are ignored, so the options of a study can be passed unchanged.

    >>> sr.evaluator(sr.read_table("examples/weather.csv"))([[1, 0, 0, 0, 0, 0, 0], [1] * 7]).tolist()
    [0.1875, 1.0]
    """
    spec = replace(Spec.parse(options), min_distance=None, epsilon=None, costs=None, require=(), forbid=())
    spec = add_implied_measure(table, spec)
    relation = _prepare_relation(table, None, spec, unsupported=(), jobs=jobs)[1]
    measure, attribute_count, lock = relation.make_measure(spec.measure or "dependency"), len(table.attributes), Lock()

    def evaluate_sets(masks: ArrayLike) -> Float64Array:
        matrix = np.asarray(masks, None if hasattr(masks, "dtype") else object)
        has_valid_shape = matrix.ndim in (1, 2) and matrix.shape[-1] == attribute_count
        if not (has_valid_shape and (matrix.dtype == bool or np.isin(matrix, (0, 1)).all())):
            raise InputError(f"give a set as {attribute_count} booleans, one per attribute, or a matrix of such rows.")
        with lock:
            losses = measure.compute_set_losses(from_bool_matrix(np.atleast_2d(matrix).astype(bool, copy=False)))
        values = (float(measure.max_loss) - losses).clip(0 if measure.is_monotone else -np.inf) / measure.unit
        return cast(Float64Array, values.reshape(matrix.shape[:-1])[()])

    return evaluate_sets


@documented(*_NON_RELATION_OPTIONS)
def equivalence_classes(table: Table, attributes: Names | None = None, **options: Unpack[Options]) -> tuple[Rows, ...]:
    """Return the classes of rows that agree on `attributes` (default: all), in the order of their first rows.

    >>> sr.equivalence_classes(sr.read_table("examples/weather.csv"), "sky")[2]
    (9, 10, 11)
    """
    _, relation, selected = _prepare_relation(table, attributes, Spec.parse(options), "classes")
    first_rows = relation.pair_relation.planes.find_representatives(np.arange(table.n_rows, dtype=np.int32), selected)
    order = np.argsort(first_rows, kind="stable")
    return tuple(map(table.get_rows, np.split(order, np.flatnonzero(np.diff(first_rows[order])) + 1)))


@documented(*_NON_RELATION_OPTIONS)
def conditional_entropy(table: Table, attributes: Names | None = None, **options: Unpack[Options]) -> float:
    """Return the entropy of the decision given `attributes` (default: all), in bits.

    >>> round(sr.conditional_entropy(sr.read_table("examples/weather.csv"), "sky"), 3)
    0.775
    """
    _, relation, selected = _prepare_relation(table, attributes, Spec.parse(options), "classes")
    require_decision(table, "this measure")
    loss = relation.make_loss("entropy").condition_on(selected)
    return float(loss.convert_to_measure(loss.score))


@documented("loss", "choice")
def discernibility_g(table: Table, attributes: Names | None = None, **options: Unpack[Options]) -> int:
    """Return Li, Ren and Jin's G: twice the number of class pairs that `attributes` (default: all) discern.

    Only the pairs of classes that `criterion` requires to be discerned are counted.

    >>> sr.discernibility_g(sr.read_table("examples/weather.csv"), "sky")
    80
    """
    return discernibility_d(table, attributes, **options)


@documented("loss", "choice")
def discernibility_d(
    table: Table, attributes: Names | None = None, *, given: Names = (), **options: Unpack[Options]
) -> int:
    """Return Li, Ren and Jin's D: twice the number of class pairs that `attributes` discern and `given` do not.

    `attributes` defaults to all attributes. The pairs counted are those of `discernibility_g`.

    >>> sr.discernibility_d(sr.read_table("examples/weather.csv"), "wind", given="sky")
    30
    """
    definition, relation, mask = _prepare_relation(table, attributes, Spec.parse(options), "pairs", ("loss", "choice"))
    pairs = relation.pair_relation.count_class_pairs(definition.all_attributes, to_mask(definition.get_indices(given)))
    return 2 * (pairs.pair_count - pairs.condition_on(mask).pair_count)


@documented("loss", "choice")
def attribute_frequencies(table: Table, *, given: Names = (), **options: Unpack[Options]) -> dict[str, int]:
    """Return for each attribute the number of pairs of rows with different decisions that it discerns.

    Pairs that the attributes in `given` discern are excluded. Under the criterion `partition`, decisions are ignored
    and all pairs of rows count.

    >>> sr.attribute_frequencies(sr.read_table("examples/weather.csv"))["sky"]
    40
    """
    definition, relation, _ = _prepare_relation(table, None, Spec.parse(options), "pairs", ("loss", "choice"))
    pairs = relation.pair_relation.count_row_pairs(definition.all_attributes, to_mask(definition.get_indices(given)))
    return dict(zip(definition.names, pairs.compute_gains(definition.free_indices).tolist(), strict=True))


@documented(*_NON_RELATION_OPTIONS)
def lower_approximation(
    table: Table,
    attributes: Names | None = None,
    *,
    decisions: object = None,
    rows: Iterable[int] | None = None,
    **options: Unpack[Options],
) -> Rows:
    """Return the rows that certainly belong to a concept, according to `attributes` (default: all).

    Give the concept either as `decisions`, one or more decision values, or as `rows`, row numbers that start at 1.

    >>> sr.lower_approximation(sr.read_table("examples/weather.csv"), ["sky", "wind"], decisions="no")
    (3, 7, 9, 10, 11, 16)
    """
    concept, boundary = _find_concept_and_boundary(table, attributes, decisions, rows, options)
    return table.get_rows(concept & ~boundary)


@documented(*_NON_RELATION_OPTIONS)
def upper_approximation(
    table: Table,
    attributes: Names | None = None,
    *,
    decisions: object = None,
    rows: Iterable[int] | None = None,
    **options: Unpack[Options],
) -> Rows:
    """Return the rows that possibly belong to a concept, according to `attributes` (default: all).

    Give the concept either as `decisions` or as `rows`, as for `lower_approximation`.

    >>> sr.upper_approximation(sr.read_table("examples/weather.csv"), "sky", rows=[1])
    (1, 2, 3, 4, 12, 14, 16)
    """
    concept, boundary = _find_concept_and_boundary(table, attributes, decisions, rows, options)
    return table.get_rows(concept | boundary)


@documented(*_NON_RELATION_OPTIONS)
def boundary_region(
    table: Table,
    attributes: Names | None = None,
    *,
    decisions: object = None,
    rows: Iterable[int] | None = None,
    **options: Unpack[Options],
) -> Rows:
    """Return the rows in a concept's upper but not its lower approximation by `attributes` (default: all).

    Give the concept either as `decisions` or as `rows`, as for `lower_approximation`. With neither, the result is the
    rows outside the positive region.

    >>> sr.boundary_region(sr.read_table("examples/weather.csv"), "sky", rows=[1])
    (1, 2, 3, 4, 12, 14, 16)
    """
    if decisions is None and rows is None:
        return require_table(table).get_rows(~np.isin(table.row_numbers, positive_region(table, attributes, **options)))
    return table.get_rows(_find_concept_and_boundary(table, attributes, decisions, rows, options)[1])


def _find_concept_and_boundary(
    table: Table, attributes: Names | None, decisions: object, rows: Iterable[int] | None, options: Options
) -> tuple[BoolArray, BoolArray]:
    _, relation, selected = _prepare_relation(table, attributes, Spec.parse(options), "crispness")
    if (decisions is None) == (rows is None):
        raise InputError("give the concept to approximate as either decisions= or rows=.")
    if rows is None:
        concept = _select_by_decision(require_decision(relation.table, "this measure"), decisions)
    else:
        concept = _select_by_row_number(table, rows)
    return concept, relation.find_boundary(concept, selected)


def _select_by_decision(decision: Column, requested: object) -> BoolArray:
    """Return for each row whether its decision is `requested`, which is one value or an iterable of values."""

    def normalize_value(text: str) -> str | Decimal:
        return Decimal(text) if decision.numeric and is_number(text) else text

    code_by_value = {normalize_value(value): code for code, value in enumerate(decision.values)}
    values = requested if isinstance(requested, Iterable) and not isinstance(requested, str) else [requested]
    texts = [str(value).strip() for value in values]
    for text in texts:
        if normalize_value(text) not in code_by_value:
            require_choice("decision", text, decision.values)
    return np.isin(decision.codes, [code_by_value[normalize_value(text)] for text in texts])


def _select_by_row_number(table: Table, rows: Iterable[int]) -> BoolArray:
    numbers = list(rows) if isinstance(rows, Iterable) else [rows]
    valid_numbers = set(table.row_numbers.tolist())
    for number in numbers:
        if isinstance(number, bool) or not isinstance(number, Integral) or number not in valid_numbers:
            raise InputError(f"the table has no row {number!r}: give row numbers, which count from 1.")
    return np.isin(table.row_numbers, numbers)
