"""Peers for a minimum distance, and a baseline for the measures that are not monotone."""

from itertools import combinations

import highspy
import numpy as np
from peers import _create_cp_sat_model, create_problem

from satreduce.solver.cnf.masks import list_set_bits, to_mask

_PAIRS_PER_ROUND = 256


class HighsOptimizer:
    def __init__(self, attribute_count):
        self._highs, columns = highspy.Highs(), np.arange(attribute_count, dtype=np.int32)
        self._highs.silent()
        self._highs.setOptionValue("mip_rel_gap", 0)
        self._highs.setOptionValue("threads", 1)
        self._highs.addVars(attribute_count, np.zeros(attribute_count), np.ones(attribute_count))
        self._highs.changeColsCost(attribute_count, columns, np.ones(attribute_count))
        self._highs.changeColsIntegrality(attribute_count, columns, np.ones(attribute_count, np.uint8))

    def add_row(self, attributes, count):
        self._highs.addRow(count, np.inf, len(attributes), np.array(attributes, np.int32), np.ones(len(attributes)))

    def solve(self):
        self._highs.run()
        return to_mask(np.flatnonzero(np.array(self._highs.getSolution().col_value) > 0.5))


class CpSatOptimizer:
    def __init__(self, attribute_count):
        self._model, self._solver, self._variables = _create_cp_sat_model(attribute_count)
        self._solver.parameters.linearization_level = 2  # One worker needs this for the LP bound.

    def add_row(self, attributes, count):
        self._model.add(sum(self._variables[attribute] for attribute in attributes) >= count)

    def solve(self):
        self._solver.solve(self._model)
        return to_mask(index for index, variable in enumerate(self._variables) if self._solver.value(variable))


def solve_multicover(optimizer_class, table, **options):
    """Return the minimum size by constraint generation: satreduce finds the core and violated pairs for the peer."""
    constraint, optimizer = create_problem(table, **options).constraint, optimizer_class(len(table.attributes))
    pool = constraint.pool
    selected = pool.core
    optimizer.add_row(list_set_bits(selected), selected.bit_count())
    while not constraint.condition_on(selected).is_satisfied:
        violated = pool.rows[pool.compute_deficits(selected) > 0].sort_by_length()[:_PAIRS_PER_ROUND]
        for mask in violated.to_ints():
            optimizer.add_row(list_set_bits(mask), pool.min_count)
        selected = optimizer.solve()
    return selected.bit_count()


def enumerate_with_numpy(table, radius, epsilon, metric="chebyshev", measure="precision", beta=None):
    """Return the minimum size, by testing each set on a matrix of distances. Each attribute's matrix is stored."""
    values, labels = table.to_numbers(), table.decision.codes
    values = (values - values.min(axis=0)) / np.ptp(values, axis=0)
    differences = abs(values.T[:, :, None] - values.T[:, None]) / radius
    terms = differences > 1 + 1e-12 if metric == "chebyshev" else differences**2
    indicators, rows = np.eye(labels.max() + 1, dtype=np.float32)[labels], np.arange(len(labels))

    def compute_score(attributes):
        selected = terms[list(attributes)]
        is_near = ~selected.any(axis=0) if metric == "chebyshev" else selected.sum(axis=0) <= 1 + 1e-12
        counts = (is_near.astype(np.float32) @ indicators).astype(np.float64)
        sizes, own, highest = counts.sum(axis=1), counts[rows, labels], counts.max(axis=1)
        if measure == "majority":
            return ((own == highest) / (counts == highest[:, None]).sum(axis=1)).sum()
        if measure == "precision":
            return (highest >= beta * sizes - 1e-9).mean()
        if measure == "discrimination":
            return -np.log2(sizes.sum() / own.sum())
        return (own / sizes).mean() if measure == "gini" else np.log2(own / sizes).mean()

    base = 0 if measure in ("majority", "precision") else compute_score(())
    full = compute_score(range(len(terms))) - base
    for size in range(len(terms) + 1):
        for attributes in combinations(range(len(terms)), size):
            if compute_score(attributes) - base >= full - epsilon * abs(full) - 1e-9:
                return size
