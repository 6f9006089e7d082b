"""Every interface that derives from `Spec` supports all of its options."""

import json

import numpy as np
import pytest

import satreduce as sr
from satreduce.certificates.check import verification
from satreduce.cli.main import build_parser
from satreduce.problem.definition import define_problem
from satreduce.problem.relations.equivalence import EquivalenceRelation
from satreduce.problem.relations.registry import RELATIONS
from satreduce.problem.spec import OPTIONS, Options, Spec
from satreduce.text.parsing import format_flag

SAMPLE_OPTIONS = {
    "criterion": "pairwise",
    "missing": "wildcard",
    "nominal": ["WIND", "sky"],
    "radius": 0.1,
    "absolute_radius": True,
    "costs": {"Trail": "1/3", "sky": 2},
    "require": "SKY",
}


def test_type_checkers_the_selector_and_the_command_line_have_every_option():
    assert list(Options.__annotations__) == list(OPTIONS)
    assert sr.ReductSelector().get_params().keys() >= OPTIONS.keys()
    assert build_parser()[1]["minimum"]._option_string_actions.keys() >= set(map(format_flag, OPTIONS))
    with pytest.raises(TypeError, match="Did you mean 'radius'"):
        sr.ReductSelector(radios=1)


def test_spec_round_trips_through_json_with_normalized_names(weather):
    spec = define_problem(weather, Spec.parse(SAMPLE_OPTIONS)).spec
    stored = json.loads(json.dumps(spec.to_json()))
    assert Spec.parse(stored) == spec
    assert (stored["nominal"], stored["radius"]) == (["sky", "wind"], "1/10")
    assert stored["costs"] == {"sky": "2", "trail": "1/3"}
    assert list(spec.describe_options("choice")) == ["with costs", "requiring sky"]


def test_a_certificate_with_an_unchecked_option_is_rejected(weather, monkeypatch):
    monkeypatch.setattr(verification, "_CHECKED_OPTIONS", {"costs"})
    certificate = sr.certify_minimum(weather, epsilon=0.5).certificate
    with pytest.raises(sr.InputError, match="cannot be checked"):
        sr.verify_certificate(certificate, weather)


def test_a_new_relation_needs_only_a_class_and_a_registry_entry(weather, monkeypatch):
    class FirstLetter(EquivalenceRelation):
        @classmethod
        def describe_options(cls, spec):
            return ("by first letter",)

        @classmethod
        def from_table(cls, table, criterion, spec, context):
            return super().from_table(initials, criterion, spec, context)

    cells = [[column.values[code][0] for code in column.codes] for column in weather.columns]
    initials = sr.Table.from_arrays(np.array(cells).T, weather.decision.codes, names=weather.attributes)
    expected = list(sr.iter_reducts(initials)), sr.heuristic_reduct(initials, "frequency").attributes
    monkeypatch.setattr("satreduce.problem.relations.equivalence.FirstLetter", FirstLetter, raising=False)
    monkeypatch.setitem(RELATIONS, "radius", "equivalence:FirstLetter")
    heuristic = sr.heuristic_reduct(weather, "frequency", radius=1)
    assert (list(sr.iter_reducts(weather, radius=1)), heuristic.attributes) == expected
    assert heuristic.options == ("by first letter",)
