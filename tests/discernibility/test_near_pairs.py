"""The grid and the tree of boxes find the same conflicting pairs as a comparison of all rows."""

import numpy as np
import pytest

import satreduce as sr
from satreduce.discernibility import intervals, planes
from satreduce.discernibility.pairs import split_pairs
from satreduce.problem.definition import define_problem
from satreduce.problem.problems import build_problem
from satreduce.problem.spec import Spec
from satreduce.runtime.context import SolveContext


@pytest.mark.parametrize("seed", range(12))
def test_each_conflicting_pair_is_yielded_once(seed, monkeypatch):
    monkeypatch.setattr(planes, "_ROWS_PER_CHUNK", 300)
    monkeypatch.setattr(intervals, "_MIN_PAIRS_TO_SPLIT", 0)
    rng = np.random.default_rng(seed)
    value_counts = rng.choice([2, 5, 16, 17, 60], 5)
    cells = rng.integers(0, value_counts, (1500, 5)).astype(float)
    decisions, radius = rng.integers(0, 3, len(cells)), int(rng.choice([0, 0, 1, 4]))
    cells[rng.random(cells.shape) < rng.choice([0, 0.02, 0.3], 5)] = np.nan
    cells[:150, 1:] = np.nan  # Splitting a group of these rows by cell would more than double it.
    options = {"missing": "wildcard", "radius": radius, "absolute_radius": True}
    definition = define_problem(sr.Table.from_arrays(cells, decisions), Spec.parse(options))
    relation = build_problem(definition, SolveContext()).relation
    for selected in (0b00001, 0b10110, 0b11111):
        expected = decisions[:, None] != decisions
        for attribute in (index for index in range(5) if selected >> index & 1):
            expected &= ~(abs(cells[:, None, attribute] - cells[:, attribute]) > radius)
        yield_counts = np.zeros(expected.shape, int)
        for pairs in relation.build_label_constraint(relation.targets).condition_on(selected).iter_near_pairs():
            np.add.at(yield_counts, split_pairs(pairs), 1)
        assert (yield_counts + yield_counts.T == expected).all()
