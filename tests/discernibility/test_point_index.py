"""Compares the spatial index with distances from NumPy, on tables tall enough for several levels."""

import numpy as np
import pytest

from satreduce.discernibility.point_index import PointIndex
from satreduce.discernibility.points import Geometry, LabelledPoints, build_geometry
from satreduce.kernels.distances.points import INTERVAL, LINEAR, MISSING, SQUARE, SUM
from satreduce.runtime import cost_model
from satreduce.runtime.context import SolveContext


def make_points(rng, row_count, jobs=1):
    """Return the points, and their distances (attributes, rows, rows) from the definition."""
    attribute_count, shape = rng.choice([1, 2, 5, 6]), rng.choice([LINEAR, SQUARE, INTERVAL])
    values = rng.integers(0, rng.choice([2, 6, 1000]), (attribute_count, row_count)).astype(float)
    labels = np.minimum(rng.geometric(rng.choice([0.5, 0.01]), row_count), rng.choice([2, 1000])).astype(np.int32)
    if shape == INTERVAL:
        highs, caps = values + rng.integers(0, 3, values.shape), np.ones((2, attribute_count))
        is_above = values[:, :, None] > highs[:, None, :]
        geometry, terms = Geometry(values, highs, caps, caps, INTERVAL), 1.0 * (is_above | is_above.swapaxes(1, 2))
        return LabelledPoints(geometry, labels, SolveContext(jobs=jobs)), labels, terms
    values = values * rng.choice([0.1, 1e-9]) + rng.choice([0, 1e4])  # The offset makes float32 too coarse.
    values[rng.random(values.shape) < rng.choice([0, 0.1])] = np.nan
    cap, is_wildcard, is_missing = rng.choice([MISSING, 0.35]), rng.random() < 0.5, np.isnan(values)
    terms = np.nan_to_num(np.minimum(abs(values[:, :, None] - values[:, None, :]), cap))
    terms[is_missing[:, :, None] != is_missing[:, None, :]] = 0 if is_wildcard else 0.3
    ones = np.ones(attribute_count)
    geometry = build_geometry(values, ones > 0, ones, cap, 0.3, is_wildcard, shape, SUM)
    return LabelledPoints(geometry, labels, SolveContext(jobs=jobs)), labels, terms ** (2 if shape == SQUARE else 1)


@pytest.mark.parametrize("seed", range(6))
def test_nearest_rows_match_the_definition(seed, monkeypatch):
    monkeypatch.setattr(cost_model, "estimate_index_setup", lambda *_: 0)
    rng = np.random.default_rng(seed)
    for row_count in (2, 17, 40, 257, 300, 520, 700):
        points, labels, terms = make_points(rng, row_count)
        selected = rng.integers(1, 2 ** len(terms))
        distances = sum(terms[attribute] for attribute in range(len(terms)) if selected >> attribute & 1)
        distances[labels[:, None] == labels] = np.inf
        rows = rng.permutation(row_count).astype(np.int32)
        bounds = rng.choice([np.inf, 0.0571, 1.0571], row_count)
        pairs = points.find_nearest(int(selected), rows, bounds)
        assert pairs.rows.tolist() == rows[distances.min(axis=1)[rows] < bounds].tolist()
        assert pairs.distances == pytest.approx(distances.min(axis=1)[pairs.rows], rel=1e-12, abs=0)
        assert pairs.distances == pytest.approx(distances[pairs.rows, pairs.others], rel=1e-12, abs=0)


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_tree_of_four_levels_matches_the_definition(jobs):
    rng = np.random.default_rng(0)
    values, labels = rng.normal(size=(3, 4200)), np.sort(rng.integers(0, 3, 4200)).astype(np.int32)
    geometry = Geometry(values, values, np.full((2, 3), MISSING), np.zeros((2, 3)), SQUARE)
    with SolveContext(jobs=jobs) as context:
        index = PointIndex(LabelledPoints(geometry, labels, context).points, np.arange(3), context)
        distances = index.find_nearest(np.arange(4200, dtype=np.int32), np.full(4200, np.inf), -1, 1)[1]
    for row in range(0, 4200, 7):
        expected = np.square(values[:, labels != labels[row]].T - values[:, row]).sum(axis=1).min()
        assert distances[row, 0] == pytest.approx(expected, rel=1e-12)


def test_repeated_rows_get_different_partners():
    values, labels = np.repeat([[0.0, 1.0, 3.0]], 50, axis=1), np.repeat([0, 1, 1], 50).astype(np.int32)
    geometry = Geometry(values, values, np.full((2, 1), MISSING), np.zeros((2, 1)), LINEAR)
    pairs = LabelledPoints(geometry, labels, SolveContext()).find_nearest_partners(np.arange(50, dtype=np.int32), 2)
    assert pairs.distances.tolist() == [1] * 50 + [3] * 50
    assert sorted(pairs.others) == list(range(50, 150))
