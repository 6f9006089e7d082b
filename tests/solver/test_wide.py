"""Wide formulas, where the two-level lookahead prunes most branches."""

from itertools import combinations

import numpy as np
import pytest
from oracle import get_names, make_hypergraph

import satreduce as sr


@pytest.mark.parametrize("attribute_count", [70, 200, 530])
@pytest.mark.parametrize("has_costs", [False, True])
def test_no_minimum_weight_cover_is_pruned(attribute_count, has_costs):
    rng = np.random.default_rng(attribute_count)
    incidence = rng.random((attribute_count, 150 if attribute_count > 100 else 90)) < 0.55
    costs = rng.integers(4, 6, attribute_count) if has_costs else np.ones(attribute_count, int)
    incidence[3], incidence[-1] = (
        incidence[3] | ~(incidence[40] | incidence[66]),
        incidence[-1] | ~(incidence[0] | incidence[65]),
    )
    covers = []
    for first, second in combinations(range(attribute_count), 2):
        thirds = (
            np.flatnonzero(incidence[second + 1 :, ~(incidence[first] | incidence[second])].all(axis=1)) + second + 1
        )
        covers += [(first, second, third) for third in thirds.tolist()]
    min_cost = min(costs[list(cover)].sum() for cover in covers)
    data = make_hypergraph([np.flatnonzero(clause).tolist() for clause in incidence.T], attribute_count)
    options = {"engine": "search", "costs": dict(zip(data.attributes, costs.tolist(), strict=True))}
    expected = sorted(get_names(cover) for cover in covers if costs[list(cover)].sum() == min_cost)
    assert sorted(sr.iter_reducts(data, minimum=True, **options)) == expected
