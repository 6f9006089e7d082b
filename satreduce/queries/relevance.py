"""How much each attribute tells about the decision beyond chance, alone or together with a few others."""

import math
from contextlib import suppress
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from satreduce.errors import TimeLimitError
from satreduce.kernels.compiler import BoolArray, Float64Array
from satreduce.measures.measure import Measure
from satreduce.problem.definition import define_problem
from satreduce.problem.problems import build_relation
from satreduce.problem.relations.base import Relation
from satreduce.problem.spec import Spec
from satreduce.queries.frontier import Frontier
from satreduce.runtime.context import SolveContext
from satreduce.runtime.deadline import Deadline
from satreduce.solver.cnf.masks import list_set_bits
from satreduce.table.column import Column
from satreduce.table.model import Table, require_decision

_MAX_SET_SIZE, _MIN_ROWS_PER_CELL = 6, 4
_MAX_SEARCH_ROWS, _MAX_TEST_ROWS, _MAX_TEST_CELLS = 2_000, 50_000, 2**22  # Larger tables are sampled.
_MAX_UNEXPLAINED, _RETRY_FACTOR = 0.85, 20
_SHUFFLE_COUNT = 4
_ERROR_RATE = 0.05


def _sample_rows(table: Table, max_rows: int, shuffle_count: int = 0) -> Table:
    """Return at most `max_rows` rows of `table`, followed by `shuffle_count` shuffled copies of all its attributes."""
    rng = np.random.RandomState(0)
    rows = np.sort(rng.permutation(table.n_rows)[:max_rows])
    orders = [rows, *(rng.permutation(rows) for _ in range(shuffle_count))]
    codes = np.concatenate([table.codes.take(order, axis=1) for order in orders])
    pairs = enumerate(zip(codes, table.columns * len(orders), strict=True))
    columns = tuple(Column(str(index), column_codes, column.values) for index, (column_codes, column) in pairs)
    decision = require_decision(table, "relevance")
    return Table(table.name, columns, Column("decision", decision.codes[rows], decision.values), rows + 1)


def build_entropy(table: Table, context: SolveContext) -> tuple[Relation, Measure]:
    """Return the equivalence relation of `table`, and the entropy of its decision as a measure."""
    relation = build_relation(define_problem(table, Spec(measure="entropy")), context)[0]
    return relation, relation.make_measure("entropy")


def find_interacting_sets(table: Table, work_limit: int) -> list[int]:
    """Return for each small size the set with the least conditional entropy, as far as `work_limit` allows.

    Unlike a greedy method, this finds attributes that matter only together, as in a parity. If the sets explain
    almost nothing, they get a second and longer search.
    """
    sample = _sample_rows(table, _MAX_SEARCH_ROWS)
    best = _search_best_sets(sample, work_limit)
    if best[-1][1] > _MAX_UNEXPLAINED * best[0][1]:
        best = _search_best_sets(sample, _RETRY_FACTOR * work_limit)
    return [selected for selected, _ in best[1:]]


def _search_best_sets(table: Table, work_limit: int) -> list[tuple[int, Fraction]]:
    context = SolveContext(Deadline(work_limit=work_limit), jobs=1)
    with context.deadline.suspend():
        relation, measure = build_entropy(table, context)
        build_loss_bound = partial(relation.build_loss_bound, measure, measure.compute_min_loss(None))
        frontier = Frontier(measure, np.arange(len(table.columns)), build_loss_bound)
    with suppress(TimeLimitError):
        frontier.prove_sizes(min(max((table.n_rows // _MIN_ROWS_PER_CELL).bit_length() - 1, 2), _MAX_SET_SIZE))
    return frontier.best


def _compute_entropy(codes: NDArray[Any]) -> float:
    fractions = np.unique_counts(codes).counts / len(codes)
    return float(-fractions @ np.log(fractions))


def compute_uncertainty(first: Column, second: Column) -> float:
    """Return the symmetric uncertainty of two columns: 0 if independent, and 1 if each determines the other."""
    joint_entropy = _compute_entropy(first.codes.astype(np.int64) * len(second.values) + second.codes)
    return 2 - 2 * joint_entropy / max(_compute_entropy(first.codes) + _compute_entropy(second.codes), 1e-9)


def compute_relevance(table: Table, interacting_sets: list[int]) -> tuple[Float64Array, BoolArray]:
    """Return each attribute's symmetric uncertainty with the decision, less chance, and whether it is significant.

    An attribute's information gain is compared with that of its shuffled copies, by a G-test. It is tested alone, under
    a false discovery rate, and given each of `interacting_sets`, under a Bonferroni correction.
    """
    from scipy.special import chdtrc

    attribute_count = len(table.columns)
    max_rows = min(max(_MAX_TEST_CELLS // max(attribute_count, 1), _MAX_SEARCH_ROWS), _MAX_TEST_ROWS)
    sample = _sample_rows(table, max_rows, _SHUFFLE_COUNT)
    entropy = build_entropy(sample, SolveContext(jobs=1))[1]

    def compute_gain_significance(selected: int, attributes: list[int] | range) -> tuple[Float64Array, Float64Array]:
        """Return the gain of `attributes` over `selected` beyond chance, in nats, and its p-value."""
        measure = entropy.condition_on(selected)
        copies = np.add.outer(attribute_count * np.arange(_SHUFFLE_COUNT + 1), attributes)
        bits = float(measure.loss) - measure.compute_candidate_losses(copies.ravel()).reshape(copies.shape)
        gains = bits.clip(0) * math.log(2)
        chance_gains = gains[1:].mean(axis=0).clip(1 / 2)  # Half the degrees of freedom.
        return gains[0] - chance_gains, chdtrc(2 * chance_gains, 2 * gains[0])

    gains, p_values = compute_gain_significance(0, range(attribute_count))
    ordered = np.sort(p_values)  # Benjamini and Hochberg's procedure.
    is_discovery = ordered * attribute_count <= _ERROR_RATE * np.arange(1, attribute_count + 1)
    is_significant = p_values <= ordered[is_discovery].max(initial=-1)
    for selected in interacting_sets:
        members = list_set_bits(selected)
        set_gains, p_values = compute_gain_significance(selected, range(attribute_count))
        p_values *= attribute_count
        for member in members:  # The set was chosen among all those of its size.
            [set_gains[member]], [p_value] = compute_gain_significance(selected ^ 1 << member, [member])
            p_values[member] = p_value * math.comb(attribute_count, len(members))
        is_interacting = p_values * len(interacting_sets) <= _ERROR_RATE
        gains = np.where(is_interacting, np.maximum(gains, set_gains), gains)
        is_significant |= is_interacting
    entropies = np.array(
        [_compute_entropy(column.codes) for column in (*sample.columns[:attribute_count], sample.all_columns[-1])]
    )
    return 2 * gains / sample.n_rows / (entropies[:-1] + entropies[-1]).clip(1e-9), is_significant
