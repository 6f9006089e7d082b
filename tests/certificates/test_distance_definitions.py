"""The verifier's nearest rows and pair counts, compared with exact distances of all pairs."""

import random
from decimal import Decimal

import numpy as np
import pytest

import satreduce as sr
from satreduce.certificates.check import constraint_definitions
from satreduce.certificates.check.constraint_definitions import DistanceDefinition, LossBoundDefinition
from satreduce.certificates.check.definitions import CriterionDefinition
from satreduce.runtime.context import SolveContext

MISSING = -1


def define_loss_bound(tmp_path, rows, options):
    """The last value of each of `rows` is the decision."""
    header = [f"a{index}" for index in range(len(rows[0]))]
    (tmp_path / "table.csv").write_text("\n".join(",".join(map(str, row)) for row in [header, *rows]))
    table, context = sr.read_table(tmp_path / "table.csv"), SolveContext(jobs=1)
    criterion = CriterionDefinition(table, "positive-region", options, context)
    return LossBoundDefinition(DistanceDefinition(table, criterion, options, context), options)


@pytest.mark.parametrize("missing", ["value", "wildcard"])
@pytest.mark.parametrize(
    ("options", "power", "limit"),
    [
        ({"metric": "euclidean", "radius": "1/2"}, 2, 25),
        ({"metric": "manhattan", "radius": "6/5"}, 1, 12),
        ({"fuzzy": True, "similarity": "range"}, 1, 10),
    ],
)
def test_nearest_rows_and_pair_counts_are_exact(options, power, limit, missing, tmp_path, monkeypatch):
    """Values are tenths of a range of 1, so many distances are on the radius. Attribute 0 is nominal."""
    monkeypatch.setattr(constraint_definitions, "_TERMS_PER_SCAN", 2**19)
    rng = np.random.default_rng(0)
    tenths, labels = rng.integers(11, size=(600, 7)), rng.choice(4, 600, p=[0.5, 0.4, 0.07, 0.03])
    tenths[:, :2][rng.random((600, 2)) < 0.03] = MISSING
    formats = [lambda n: f"v{n}", *[lambda n: n / 10] * 5, lambda n: 10**20 + Decimal(n) / 10]
    rows = [["?" if n == MISSING else f(n) for f, n in zip(formats, row, strict=True)] for row in tenths.tolist()]
    rows = [[*row, label] for row, label in zip(rows, labels, strict=True)]
    definition = define_loss_bound(tmp_path, rows, options | {"missing": missing})
    terms, is_missing = abs(tenths[:, None] - tenths), tenths == MISSING
    terms[:, :, 0] = 10 * (terms[:, :, 0] > 0)
    terms[is_missing[:, None] != is_missing] = 10 * (missing == "value")
    for selected in [], [1], [0, 1, 6], [1, 2, 3, 4, 6], list(range(7)):
        distances = np.where(labels[:, None] != labels, (terms[:, :, selected] ** power).sum(axis=2), np.inf)
        nearest = distances.min(axis=1)
        losing, others, reported = definition.find_losing_rows(selected)
        is_clear = (nearest != limit) | ("metric" in options)  # A fuzzy loss at the limit is a rounding error.
        assert np.array_equal(np.sort(losing[is_clear[losing]]), np.flatnonzero(is_clear & (nearest <= limit)))
        assert (distances[losing, others] == nearest[losing]).all() and np.allclose(reported * limit, nearest[losing])
        if "metric" in options:
            assert sum(definition.distance.iter_near_pair_counts(selected)) == (distances <= limit).sum()


def test_row_just_outside_the_radius_does_not_hide_one_on_it(tmp_path):
    rows = [["0", "p"], ["0.5000000000000000000001", "n"], ["0.5", "n"], ["1", "n"]]
    definition = define_loss_bound(tmp_path, rows, {"metric": "manhattan", "radius": "1/2"})
    losing, others, _ = definition.find_losing_rows([0])
    assert dict(zip(losing.tolist(), others.tolist(), strict=True)) == {0: 2, 2: 0}


@pytest.mark.parametrize("options", [{}, {"radius": "1/4"}, {"fuzzy": True, "similarity": "range", "t_norm": "min"}])
def test_losing_rows_of_other_relations(options, tmp_path):
    rng = random.Random(0)
    values = np.array([[rng.randrange(9), rng.randrange(9), rng.randrange(3)] for _ in range(40)] + [[0] * 3, [8] * 3])
    losing, others, _ = define_loss_bound(tmp_path, values.tolist(), options).find_losing_rows([0, 1])
    differences = abs(values[:, None] - values)
    distances = np.where(differences[:, :, 2] > 0, differences[:, :, :2].max(axis=2), np.inf)
    limit = 7 if "fuzzy" in options else 2 if options else 0
    assert sorted(losing) == np.flatnonzero(distances.min(axis=1) <= limit).tolist()
    assert (distances[losing, others] <= (distances.min(axis=1)[losing] if "fuzzy" in options else limit)).all()
