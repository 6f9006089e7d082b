"""Selects the relation from the options. Only the selected relation's module is imported."""

from typing import cast

from satreduce.problem.relations.base import Relation
from satreduce.problem.relations.equivalence import EquivalenceRelation
from satreduce.problem.spec import Spec
from satreduce.runtime.extras import import_object

# Maps an option to "module:class". The first entry whose option is set applies.
RELATIONS = {
    "dominance": "dominance:DominanceRelation",
    "fuzzy": "fuzzy:FuzzyRelation",
    "metric": "metric:MetricRelation",
    "radius": "chebyshev:ChebyshevRelation",
    "missing": "tolerance:ToleranceRelation",
}


def get_relation_class(spec: Spec) -> type[Relation]:
    for option, class_path in RELATIONS.items():
        if option in spec.non_defaults:
            return cast(type[Relation], import_object(f"{__package__}.{class_path}"))
    return EquivalenceRelation
