"""The public measures against their definitions."""

import math
import random
from fractions import Fraction

import pytest
from heuristics.naive import NaiveHeuristics
from oracle import CRITERIA, Oracle, get_name, get_names, make_random_rows, make_table

import satreduce as sr

VARIANTS = {
    "plain": ({}, {}),
    "wildcard": ({"wildcard": True}, {"missing": "wildcard"}),
    "radius": ({"radius": Fraction(1, 2)}, {"radius": 0.5}),
    "dominance": ({"dominance": True, "wildcard": True}, {"dominance": True, "missing": "wildcard"}),
}


def iter_cases(seed, criterion="positive-region", **variant):
    rng = random.Random(seed)
    for _ in range(30):
        oracle = Oracle(*make_random_rows(rng, missing_rate=0.1), criterion, **variant)
        selected, given = (
            {a for a in oracle.all_attributes if rng.random() < probability} for probability in (0.5, 0.25)
        )
        yield oracle, make_table(oracle.rows, oracle.decisions), selected, given


def to_row_numbers(rows):
    return tuple(row + 1 for row in sorted(rows))


@pytest.mark.parametrize("variant", VARIANTS)
def test_positive_region_and_degree(variant):
    oracle_options, options = VARIANTS[variant]
    for oracle, table, selected, _ in iter_cases(1, **oracle_options):
        positive = oracle.compute_positive_region(selected)
        assert sr.positive_region(table, get_names(selected), **options) == to_row_numbers(positive)
        assert sr.dependency_degree(table, get_names(selected), **options) == Fraction(len(positive), table.n_rows)
        assert sr.positive_region(table, **options) == to_row_numbers(
            oracle.compute_positive_region(oracle.all_attributes)
        )


@pytest.mark.parametrize("variant", VARIANTS)
def test_approximations(variant):
    oracle_options, options = VARIANTS[variant]
    for oracle, table, selected, _ in iter_cases(2, **oracle_options):
        forwards = oracle.compute_blocks(selected)
        backwards = [{y for y, block in enumerate(forwards) if x in block} for x in range(table.n_rows)]
        upwards = {decision for decision in oracle.decisions if decision >= oracle.decisions[0]}
        downwards = set(oracle.decisions) - upwards
        for expected, lower_blocks, upper_blocks in ((upwards, forwards, backwards), (downwards, backwards, forwards)):
            concept = {x for x, decision in enumerate(oracle.decisions) if decision in expected}
            lower = to_row_numbers(x for x, block in enumerate(lower_blocks) if block <= concept)
            upper = to_row_numbers(x for x, block in enumerate(upper_blocks) if block & concept)
            for concept_options in ({"decisions": expected}, {"rows": to_row_numbers(concept)}):
                assert sr.lower_approximation(table, get_names(selected), **concept_options, **options) == lower
                assert sr.upper_approximation(table, get_names(selected), **concept_options, **options) == upper


def test_conditional_entropy():
    for oracle, table, selected, _ in iter_cases(3):
        expected = math.log2(NaiveHeuristics(oracle).compute_perplexity(selected)) / table.n_rows
        assert sr.conditional_entropy(table, get_names(selected)) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("criterion", "variant"), [*((criterion, "plain") for criterion in CRITERIA), ("positive-region", "wildcard")]
)
def test_pair_counts(criterion, variant):
    oracle_options, options = VARIANTS[variant]
    options = options | {"criterion": criterion}
    for oracle, table, selected, given in iter_cases(4, criterion, **oracle_options):
        naive = NaiveHeuristics(oracle)
        discerned = [entry for entry in naive.build_class_matrix() if entry & selected]
        assert sr.discernibility_g(table, get_names(selected), **options) == 2 * len(discerned)
        actual = sr.discernibility_d(table, get_names(selected), given=get_names(given), **options)
        assert actual == 2 * len(naive.find_uncovered(discerned, given))
        remaining = naive.find_uncovered(naive.build_row_matrix(), given)
        frequencies = {get_name(a): sum(a in entry for entry in remaining) for a in oracle.all_attributes}
        assert sr.attribute_frequencies(table, given=get_names(given), **options) == frequencies


def test_rows_keep_their_numbers_and_decisions_their_meaning(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("a,d\nx,\nx,1.0\ny,2\ny,1\n", encoding="utf-8")
    table = sr.read_table(path)
    assert sr.positive_region(table) == sr.lower_approximation(table, decisions=1) == (2,)
    assert sr.upper_approximation(table, decisions="1.00") == (2, 3, 4)


@pytest.mark.parametrize(
    ("measure", "options", "message"),
    [
        (sr.positive_region, {"epsilon": 0.1}, "--epsilon has no meaning"),
        (sr.positive_region, {"fuzzy": True}, "alike to a degree"),
        (sr.positive_region, {"criterion": "partition"}, "--criterion has no meaning"),
        (sr.discernibility_g, {"forbid": "c0"}, "--forbid has no meaning"),
        (sr.conditional_entropy, {"missing": "wildcard"}, "needs classes"),
        (sr.conditional_entropy, {"attributes": ["c9"]}, "c9"),
        (sr.lower_approximation, {}, "either decisions= or rows="),
        (sr.lower_approximation, {"decisions": "7"}, "unknown decision '7'"),
        (sr.upper_approximation, {"rows": [0]}, "no row 0"),
        (sr.upper_approximation, {"decisions": 1, "dominance": True}, "upwards, or downwards"),
    ],
)
def test_invalid_options_are_refused(measure, options, message):
    with pytest.raises(sr.InputError, match=message):
        measure(make_table([(0,), (1,), (2,)], [0, 1, 2]), **options)


@pytest.mark.parametrize("measure", [sr.dependency_degree, sr.positive_region, sr.conditional_entropy])
def test_a_decision_is_needed(measure):
    with pytest.raises(sr.InputError, match="needs a decision column"):
        measure(make_table([(0,), (1,)]))
