"""A user-defined reducer, for `satreduce compare --method examples/study/my_reducer.py:random_deletion`."""

import random

import satreduce as sr


def random_deletion(table: sr.Table, seed: int, options: dict, restarts: int = 3) -> list[str]:
    """Delete attributes in random order while the remainder is sufficient. Return the smallest of `restarts` runs."""
    rng = random.Random(seed)
    reducts = []
    for _ in range(restarts):
        selected = list(table.attributes)
        for name in rng.sample(selected, len(selected)):
            remainder = [attribute for attribute in selected if attribute != name]
            if sr.check_reduct(table, remainder, time_limit=0, **options).sufficient:
                selected = remainder
        reducts.append(selected)
    return min(reducts, key=len)
