"""One check of every query against a known list of reducts."""

from collections import Counter
from fractions import Fraction

from oracle import get_name, get_names

import satreduce as sr

ENGINES = ("auto", "maxsat", "search")


def assert_all_queries(data, reducts, rng, *, engine, **options):
    costs = options.get("costs")

    def compute_weight(reduct):
        return sum(Fraction(str((costs or {}).get(get_name(a), 1))) for a in reduct), len(reduct)

    min_weight = min(map(compute_weight, reducts))
    result = sr.minimum_reduct(data, engine=engine, **options)
    assert result.attributes in [get_names(reduct) for reduct in reducts if compute_weight(reduct) == min_weight]
    assert (result.status, result.lower_bound, result.size) == ("optimal", *min_weight)
    assert result.cost == (None if costs is None else min_weight[0])
    assert sr.core(data, **options) == get_names(frozenset.intersection(*reducts))

    size = len(rng.choice(reducts)) - rng.choice([0, 0, 1]) if reducts != [frozenset()] else 0
    for filters, expected in [
        ({}, reducts),
        ({"minimum": True}, [reduct for reduct in reducts if compute_weight(reduct) == min_weight]),
        ({"max_size": size}, [reduct for reduct in reducts if len(reduct) <= size]),
    ]:
        assert sorted(sr.iter_reducts(data, engine=engine, **filters, **options)) == sorted(map(get_names, expected))
        counted = sr.count_reducts(data, engine=engine, occurrences=True, **filters, **options)
        assert (counted.count, counted.complete) == (len(expected), True)
        assert counted.by_size == Counter(map(len, expected))
        assert +Counter(counted.occurrences) == Counter(get_name(a) for reduct in expected for a in reduct)
