"""Compares inputs that are large enough to take the fast paths without patching with direct definitions."""

import numpy as np
import pytest

import satreduce as sr
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.absorption import absorb, check_covers
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.cnf.masks import to_mask, to_matrix


@pytest.mark.parametrize(("attribute_count", "density"), [(24, 0.5), (64, 0.1), (64, 0.9), (70, 0.08), (200, 0.98)])
def test_absorption_keeps_the_minimal_clauses(attribute_count, density):
    rng = np.random.default_rng(attribute_count)
    samples = rng.random((1500, attribute_count)) < density
    samples = samples[abs(samples.sum(axis=1) - attribute_count * density) < 2]
    supersets = samples | (rng.random(samples.shape) < 0.05)
    masks = [to_mask(np.flatnonzero(row)) for row in (*supersets, *samples)]
    minimal = {mask for mask in masks if not any(other != mask and other & mask == other for other in masks)}
    clauses = Clauses.from_ints(attribute_count, masks)
    assert sorted(absorb(clauses, SolveContext()).to_ints()) == sorted(minimal)
    sets = [(1 << attribute_count) - 1 ^ mask ^ 1 << int(rng.integers(attribute_count)) for mask in masks[::5]]
    expected = [all(selected & mask for mask in minimal) for selected in sets]
    assert check_covers(to_matrix(sets, clauses.word_count), clauses, SolveContext()).tolist() == expected


@pytest.mark.parametrize("seed", range(4))
def test_the_core_of_many_rows_includes_an_attribute_that_only_one_pair_needs(seed):
    rng = np.random.default_rng(seed)
    cells = np.unique(rng.integers(0, 6, (40_000, 7)), axis=0)
    decisions = cells[:, :3].sum(axis=1) % 3
    cells = np.column_stack([cells, cells[:, 0], np.zeros((len(cells), 2), int)])
    extra_rows = cells[rng.integers(len(cells), size=2)]
    decisions = np.append(decisions, [3, 3])
    extra_rows[[0, 1], [8, 9]] = 1  # Each extra row differs from an existing row in exactly one attribute.
    order = rng.permutation(10)
    cells = np.concatenate([cells, extra_rows])[:, order]
    table = sr.Table.from_arrays(cells, decisions)

    def is_in_core(attribute):
        keys = np.delete(cells, attribute, axis=1) @ 6 ** np.arange(9)
        return len(np.unique(keys * 4 + decisions)) > len(np.unique(keys))

    assert sr.core(table) == tuple(name for index, name in enumerate(table.attributes) if is_in_core(index))
    assert {table.attributes[index] for index in np.flatnonzero(order >= 8)} <= set(sr.core(table))
