"""Discretisation: the three methods against their definitions, and the `Cuts` class."""

import json
import pickle
import random
from collections import Counter
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from math import log2

import numpy as np
import pytest
from samples import SHARED_DIRECTORY, get_cells, needs_shared

import satreduce as sr
from satreduce.cli.main import main
from satreduce.errors import InputError


def compute_entropy(pairs):
    return -sum(n / len(pairs) * log2(n / len(pairs)) for n in Counter(y for _, y in pairs).values())


def compute_mdl_cuts(pairs):
    """Apply Fayyad and Irani's definition directly to `pairs` of a value and a label."""
    splits = []
    for low, high in pairwise(sorted({x for x, _ in pairs})):
        sides = [p for p in pairs if p[0] <= low], [p for p in pairs if p[0] > low]
        splits.append((round(sum(len(side) * compute_entropy(side) for side in sides), 9), (low + high) / 2, sides))
    if not splits:
        return []
    bits, cut, (left, right) = min(splits)
    k, k1, k2 = (len({y for _, y in part}) for part in (pairs, left, right))
    delta = log2(3**k - 2) - (k * compute_entropy(pairs) - k1 * compute_entropy(left) - k2 * compute_entropy(right))
    if len(pairs) * compute_entropy(pairs) - bits <= log2(len(pairs) - 1) + delta:
        return []
    return [*compute_mdl_cuts(left), cut, *compute_mdl_cuts(right)]


def compute_expected_cuts(method, bin_count, pairs):
    numbers = sorted(x for x, _ in pairs)
    distinct = sorted(set(numbers))
    if method == "mdl":
        return compute_mdl_cuts(pairs)
    if method == "uniform":
        return [
            numbers[0] + (numbers[-1] - numbers[0]) * i / bin_count for i in range(1, bin_count) if len(distinct) > 1
        ]
    midpoints = {low: (low + high) / 2 for low, high in pairwise(distinct)}
    if len(distinct) <= bin_count:
        return list(midpoints.values())
    return sorted(
        {midpoints[min(numbers[i * (len(numbers) - 1) // bin_count], distinct[-2])] for i in range(1, bin_count)}
    )


@pytest.mark.parametrize("method", ["quantile", "uniform", "mdl"])
def test_each_method_agrees_with_its_definition(method):
    rng = random.Random(method)
    nonempty_count = 0
    for _ in range(150):
        bin_count, base, spread = rng.randint(2, 7), rng.choice([0, -3, 10**19]), rng.choice([3, 12, 60])
        steps = [rng.randrange(spread) for _ in range(rng.randint(1, 60))]
        texts = [str(base + Decimal(step) / 10) for step in steps]
        labels = [3 * step // spread if rng.random() < 0.85 else rng.randrange(4) for step in steps]
        table = sr.Table.from_arrays([[text] for text in [*texts, "?"]], [*labels, 0])
        binned, cuts = sr.discretize(table, "mdl" if method == "mdl" else f"{method}:{bin_count}")
        expected_cuts = compute_expected_cuts(method, bin_count, list(zip(map(Fraction, texts), labels, strict=True)))
        assert all(
            0 <= expected - Fraction(actual) < 1e-9 for expected, actual in zip(expected_cuts, cuts["a1"], strict=True)
        )
        column = binned.columns[0]
        assert column.codes.tolist() == [
            *(sum(Fraction(text) > cut for cut in expected_cuts) for text in texts),
            column.missing,
        ]
        assert sr.Cuts.from_json(json.loads(json.dumps(cuts.to_json()))) == cuts
        nonempty_count += bool(expected_cuts)
    assert nonempty_count > 75


def test_only_numeric_attributes_become_labelled_intervals(read_table_text):
    table = read_table_text("a,zip,word,y\n0.1,1,x,1\n0.3,2,x,2\n0.7,3,z,3\n?,4,z,4\n")
    binned, cuts = sr.discretize(table, "uniform:3", nominal=["ZIP"])
    assert cuts == pickle.loads(pickle.dumps(cuts)) == {"a": (Decimal("0.3"), Decimal("0.5"))}
    assert binned.columns[0].order == ("(-inf, 0.3]", "(0.3, 0.5]", "(0.5, inf)")
    assert [row[0] for row in get_cells(binned)[1:]] == ["(-inf, 0.3]", "(-inf, 0.3]", "(0.5, inf)", "?"]
    assert [row[1:] for row in get_cells(binned)] == [row[1:] for row in get_cells(table)]


def test_cuts_apply_to_new_rows():
    cuts = sr.Cuts({"a1": [0.1, 2]})
    table = cuts.apply(sr.Table.from_arrays(np.float32([[0.1], [-9], [2], [2.5]])))
    assert table.codes.tolist() == [[0, 0, 1, 2]]
    with pytest.raises(InputError, match="'x', which is not a number"):
        cuts.apply(sr.Table.from_arrays([["x"]]))
    with pytest.raises(InputError, match="none of the attributes"):
        cuts.apply(sr.Table.from_arrays([[1]], names=["b"]))


def test_the_cuts_of_a_result_can_be_reused(write_table_file, tmp_path, capsys):
    path = write_table_file("a,b,y\n1,1,p\n2,9,p\n3,2,q\n4,8,q\n")
    assert main(["minimum", str(path), "--discretize", "quantile:2", "--json"]) == 0
    result = write_table_file(capsys.readouterr().out, "result.json")
    cuts = sr.discretize(sr.read_table(path), result)[1]
    assert cuts == {"a": (2.5,), "b": (5,)}
    cuts.save(tmp_path / "cuts.json")
    assert sr.Cuts.load(tmp_path / "cuts.json") == cuts


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("quantile", "at least 2"),
        ("uniform:1", "at least 2"),
        ("quantil:3", "Did you mean"),
        ("mdl", "a decision"),
        ("uniform:99999999", "limit"),
    ],
)
def test_an_invalid_spec_is_rejected(spec, message):
    with pytest.raises(InputError, match=message):
        sr.discretize(sr.Table.from_arrays([[1], [2]]), spec)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "cannot read cuts"),
        ('{"cuts": null}', "expected saved cuts"),
        ('{"cuts": {"a": [2, 1]}}', "must be strictly increasing"),
        ('{"cuts": {"a": [NaN]}}', "list of numbers"),
        ('{"format": "satreduce-cuts", "version": 2, "cuts": {}}', "version 2"),
    ],
)
def test_an_invalid_cuts_file_is_rejected(write_table_file, text, message):
    with pytest.raises(InputError, match=message):
        sr.Cuts.load(write_table_file(text, "bad.json"))


@needs_shared
def test_quantiles_match_an_independently_discretised_table():
    actual, _ = sr.discretize(sr.read_table(SHARED_DIRECTORY / "tables" / "sonar.csv"), "quantile:3")
    expected = sr.read_table(SHARED_DIRECTORY / "tables" / "sonar-q3.csv")
    assert actual.codes.tolist() == [column.floats[column.codes].tolist() for column in expected.columns]


def test_with_many_attributes_only_the_cuts_of_the_reduct_are_printed():
    table = sr.Table.from_arrays(X := np.random.default_rng(0).random((40, 30)), X[:, 4] > np.median(X[:, 4]))
    result = sr.minimum_reduct(table, discretize="quantile:2")
    cuts_line, summary_line = str(result).splitlines()[4:]
    assert cuts_line.startswith(f"Cuts of {table.attributes[4]}: 0.") and "29 more attributes" in summary_line
    assert len(result.to_dict()["cuts"]) == 30
