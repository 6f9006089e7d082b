"""The identity of a problem, by which checkpoints and stored runs are matched to it."""

import json
from typing import NamedTuple

from satreduce.problem.definition import ProblemDefinition
from satreduce.solver.named_inputs import Hypergraph
from satreduce.table.cuts import Cuts
from satreduce.table.digest import hash_json, hash_table, list_declarations
from satreduce.table.model import Table


class ProblemIdentity(NamedTuple):
    """Problems with equal identities have the same sufficient sets and the same weights."""

    data_sha256: str | None  # None for a `SubsetTest`, which has no data to hash.
    declarations_sha256: str | None  # None if no column's type, order or direction affects the answer.
    options: str  # Canonical JSON.


def compute_identity(definition: ProblemDefinition, cuts: Cuts | None = None) -> ProblemIdentity:
    """Return the identity of `definition`. Known `cuts` replace the method that chose them."""
    data, spec = definition.data, definition.spec
    options = spec.to_json() | {"criterion": definition.criterion}
    if cuts is not None:
        options["discretize"] = cuts.to_dict()
    data_sha256 = declarations_sha256 = None
    if isinstance(data, Hypergraph):
        data_sha256 = hash_json([data.attributes, list(map(hex, data.masks))])
    elif isinstance(data, Table):
        data_sha256 = hash_table(data)
        # Cuts name the columns that they apply to, and intervals are compared only for equality.
        if spec.compares_numbers and (cuts is None or spec.dominance):
            declarations_sha256 = hash_json(list_declarations(data))
    non_empty_options = {name: value for name, value in options.items() if value}
    return ProblemIdentity(data_sha256, declarations_sha256, json.dumps(non_empty_options, sort_keys=True))
