"""Random problems under every variant, for the solver and for the brute force."""

import random
from dataclasses import dataclass
from fractions import Fraction

from oracle import CRITERIA, Oracle, get_names, make_random_rows, make_table

import satreduce as sr


@dataclass
class Case:
    """A random problem, for the solver (`table`, `options`) and for the brute force."""

    table: sr.Table
    options: dict
    oracle: Oracle
    costs: list
    require: frozenset = frozenset()
    forbid: frozenset = frozenset()

    def find_reducts(self):
        return self.oracle.find_reducts(self.require, self.forbid)

    def compute_weight(self, attributes):
        return sum(self.costs[attribute] for attribute in attributes), len(attributes)

    def get_indices(self, names):
        return frozenset(map(self.table.attributes.index, names))


def make_case(seed, kinds=("plain", "wildcard", "radius", "dominance"), criterion=None, with_preferences=True):
    rng = random.Random(seed)
    kind = kinds[seed % len(kinds)]
    wildcard = kind == "wildcard" or (kind != "plain" and rng.random() < 0.3)
    rows, decisions = make_random_rows(
        rng,
        missing_rate=0.15 if wildcard or (kind != "dominance" and rng.random() < 0.3) else 0,
        value_count=6 if kind == "radius" else None,
    )
    criterion = criterion or rng.choice([name for name in CRITERIA if kind == "plain" or name != "distribution"])
    oracle = Oracle(rows, decisions, criterion, wildcard=wildcard)
    options = {"criterion": criterion, "missing": "wildcard" if wildcard else None}
    if kind == "radius":
        oracle.absolute = rng.random() < 0.3
        oracle.radius = Fraction(1 if oracle.absolute else rng.choice(["0.2", "0.25", "0.4"]))
        options |= {"radius": oracle.radius, "absolute_radius": oracle.absolute}
    if kind in ("dominance", "epsilon"):
        oracle.criterion = options["criterion"] = "positive-region"
        oracle.dominance = options["dominance"] = kind == "dominance"
    if kind == "epsilon":
        oracle.epsilon = options["epsilon"] = Fraction(1, 4)
    case = Case(make_table(rows, decisions), options, oracle, [1] * len(rows[0]))
    return add_random_preferences(case, rng) if with_preferences else case


def add_random_preferences(case, rng):
    """Give some cases costs, a required attribute or a forbidden one."""
    options, oracle = case.options, case.oracle
    if rng.random() < 0.4:
        case.costs = [Fraction(rng.choice(["0", "1", "1", "1/3", "2.5"])) for _ in case.costs]
        options["costs"] = dict(zip(case.table.attributes, case.costs, strict=True))
    if rng.random() < 0.3:
        case.require = frozenset([rng.randrange(len(case.costs))])
        options["require"] = get_names(case.require)
    forbid = frozenset([rng.randrange(len(case.costs))]) - case.require
    if rng.random() < 0.3 and oracle.is_sufficient(oracle.all_attributes - forbid):
        case.forbid, options["forbid"] = forbid, get_names(forbid)
    return case
