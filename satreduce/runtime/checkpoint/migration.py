"""Convert the content of a version 1 checkpoint to that of version 2, which is then validated as usual."""

import json
from collections.abc import Sequence
from typing import Any

from satreduce.runtime.checkpoint.codec import decode_array

# By the last part of a version 1 key: the tag in version 2, and the new name of each field.
_STATES: dict[str, tuple[str, dict[str, str]]] = {
    "minimum bounds": ("minimum", {"incumbent": "incumbent", "lower": "lower_bound", "engine": "engine"}),
    "bounds": (
        "instance",
        {
            "incumbent": "incumbent",
            "upper": "upper_bound",
            "lower": "lower_bound",
            "started_at": "work_at_start",
            "improved_at": "work_at_upper_bound",
            "proven_at": "work_at_lower_bound",
        },
    ),
    "clock": ("clock", {"work": "work"}),
    "turn 0": ("scheduler", {"due": "virtual_times"}),
    "shares": ("portfolio", {"sparse": "is_sparse", "records": "histories"}),
    "pool": (
        "clause-pool",
        {
            "clauses": "clauses",
            "complete": "is_complete",
            "version": "version",
            "all_below": "complete_below_length",
            "_tidy_size": "size_after_absorption",
            "_capacity": "scan_capacity",
            "_scanned_at": "work_at_scan",
            "_exhausted": "is_exhausted",
            "_scans": "scan_count",
            "_refinements": "refinement_count",
        },
    ),
    "passes": (
        "iterative-deepening",
        {"proven": "lower_bound", "step": "step", "budget": "weight_bound", "last_work": "previous_pass_work"},
    ),
    "tree": ("subtree-queue", {"_queue": "queued", "_ran": "active", "spent": "work_done"}),
    "cores": ("maxsat", {"_cores": "cores", "_stratum": "stratum"}),
    "walks": (
        "local-search",
        {
            "walkers": "walkers",
            "by_lists": "uses_adjacency_lists",
            "spent": "work_done",
            "version": "pool_version",
            "count": "clause_count",
            "capacity": "clause_capacity",
        },
    ),
    "counts": ("count", {"complete": "is_complete"}),
    "verified": ("count", {"complete": "is_complete"}),
    "listing": (
        "enumeration",
        {
            "known": "clauses",
            "earlier": "previous_clauses",
            "certain": "is_whole_formula",
            "started_at": "work_at_start",
            "refuted_at": "work_at_refutation",
            "added": "emitted_covers",
            "work": "work",
        },
    ),
}
# By the class name in version 1: the tag in version 2, if it has one, and the fields in their stored order.
_RECORDS: dict[str, tuple[str | None, Sequence[str]]] = {
    "Clauses": (None, ("attribute_count", "masks", "row_pairs")),
    "Stack": ("kernel-stack", ("candidates", "pending", "chosen", "level")),
    "Nodes": ("linear-nodes", ("nodes",)),
    "_BoundHistory": (None, ("work", "bound", "increases")),
    "_Walker": (None, ("penalty_scheme", "members", "last_moves", "counters", "penalties", "penalty_reset_step")),
    "_Tally": (None, ("cover_count", "counts_by_size", "occurrences_by_size")),
}


def migrate_version_1(content: Any) -> dict[str, Any]:
    """Return `content` in the layout of version 2. A malformed one raises `LookupError` or `ValueError`.

    Version 1 did not record column declarations, so `declarations_sha256` is None.
    """
    question = content["question"]
    query_options, options = json.loads(question["other options"])
    identity = {
        "command": question["another command"],
        "engine": options.pop("engine"),
        "query_options": query_options,
        "data_sha256": question["another table"],
        "declarations_sha256": None,
        "options": json.dumps({name: value for name, value in options.items() if value}, sort_keys=True),
    }
    states = {
        key: {field: _decode_value(value) for field, value in fields.items()}
        for key, fields in content["states"].items()
    }
    entries = []
    while states:
        entries.append(_pop_entry(states))
    return {"identity": identity, "entries": entries}


def _pop_entry(states: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Convert the first of `states`, and those that version 2 merges with it. They were stored after it."""
    key = next(iter(states))
    fields, (prefix, _, name) = states.pop(key), key.rpartition("/")
    scope = [segment.partition(" ")[::2] for segment in prefix.split("/")[1:]]
    if name == "bounds" and "minimal" in fields:
        del fields["minimal"]  # It is true before the first snapshot.
        name = "minimum bounds"
    elif name == "turn 0":
        fields["due"] = [fields["due"]]
        while (next_key := f"{prefix}/turn {len(fields['due'])}") in states:
            fields["due"].append(states.pop(next_key)["due"])
    elif name.startswith("cores of "):
        name, scope = "cores", [*scope, ("maxsat", name.removeprefix("cores of "))]
    elif name == "listing":
        fields |= states.pop(f"{prefix}/seen") | states.pop(f"{prefix}/clock")
        del fields["count"]  # The number of rows in `added`.
    tag, new_names = _STATES[name]
    total = fields.pop("total") if tag == "count" else {}
    return {"scope": scope, "state": {"type": tag, **total} | {new_names[old]: fields[old] for old in fields}}


def _decode_value(stored: Any) -> Any:
    if not isinstance(stored, list):
        return stored
    kind, *parts = stored
    if kind == "array":
        return decode_array(*parts)
    if kind == "int":
        return int(parts[0], 16)
    values = list(map(_decode_value, parts))
    if kind in ("list", "tuple", "integers"):
        return values
    if kind in ("dict", "Counter"):
        return dict(values)
    tag, names = _RECORDS[kind]
    return ({"type": tag} if tag else {}) | dict(zip(names, values, strict=True))
