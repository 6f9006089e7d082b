"""Checkpoint format version 2: the state of each solver component, as plain typed data.

The tags, field names and scope names in this module are the file format. Changing one, or its meaning,
requires a new `VERSION` and a migration. No field has a default, so a missing field is an error, as an
unknown one is. A set of attributes is an integer bit mask, and work is in the units of `SolveContext.work`.
"""

from typing import Literal

import numpy as np
from msgspec import Struct

VERSION = 2

Int32Vector = np.ndarray[tuple[int], np.dtype[np.int32]]
Int64Vector = np.ndarray[tuple[int], np.dtype[np.int64]]
UInt64Vector = np.ndarray[tuple[int], np.dtype[np.uint64]]
UInt64Matrix = np.ndarray[tuple[int, int], np.dtype[np.uint64]]

ScopeName = Literal["minimum", "lossless", "lazy", "part", "search", "graded", "linear", "maxsat"]
ScopePath = tuple[tuple[ScopeName, str], ...]  # Each name with the digests of what its states refer to.


class Record(Struct, forbid_unknown_fields=True, kw_only=True):
    """The base of every type in the file."""


class ClauseList(Record):
    attribute_count: int
    masks: UInt64Matrix
    row_pairs: UInt64Vector


class KernelStack(Record, tag="kernel-stack"):
    """An open subtree of a compiled search, with one row for each level."""

    candidates: UInt64Matrix
    pending: UInt64Matrix
    chosen: Int64Vector
    level: int


class LinearNodes(Record, tag="linear-nodes"):
    """An open subtree of branch and cut. A node is the attributes fixed to 1, and those not fixed to 0."""

    nodes: list[tuple[int, int]]


Subtree = KernelStack | LinearNodes


class BoundHistory(Record):
    work: int
    bound: int
    increases: list[tuple[int, int]]  # The work and the new bound at each increase.


class Walker(Record):
    penalty_scheme: int
    members: Int64Vector
    last_moves: Int64Vector
    counters: Int64Vector
    penalties: Int32Vector
    penalty_reset_step: int


class MinimumState(Record, tag="minimum"):
    """`incumbent` is a reduct."""

    incumbent: int
    lower_bound: int
    engine: str


class WarmStartState(Record, tag="warm-start"):
    """A set that may be insufficient. It is extended and pruned to a reduct before it is used."""

    candidate: int


class InstanceState(Record, tag="instance"):
    incumbent: int
    upper_bound: int
    lower_bound: int
    work_at_start: int
    work_at_upper_bound: int
    work_at_lower_bound: int


class ClockState(Record, tag="clock"):
    work: int


class SchedulerState(Record, tag="scheduler"):
    virtual_times: list[float]


class PortfolioState(Record, tag="portfolio"):
    is_sparse: bool
    histories: dict[str, BoundHistory]


class ClausePoolState(Record, tag="clause-pool"):
    clauses: ClauseList
    is_complete: bool
    version: int
    complete_below_length: int
    size_after_absorption: int
    scan_capacity: int
    work_at_scan: int
    is_exhausted: bool
    scan_count: int
    refinement_count: int


class WitnessState(Record, tag="witness-pool"):
    pairs: UInt64Vector  # Each pair's row indices, the lower in the high half.


class DeepeningState(Record, tag="iterative-deepening"):
    lower_bound: int
    step: int
    weight_bound: int
    previous_pass_work: int


class SubtreeQueueState(Record, tag="subtree-queue"):
    queued: list[tuple[Subtree, int]]  # Each with its work quota.
    active: list[Subtree]
    work_done: int


class MaxSatState(Record, tag="maxsat"):
    cores: list[list[int]]  # Indices into RC2's soft clauses.
    stratum: int


class LocalSearchState(Record, tag="local-search"):
    walkers: list[Walker]
    uses_adjacency_lists: bool
    work_done: int
    pool_version: int
    clause_count: int
    clause_capacity: int


class CountState(Record, tag="count"):
    cover_count: int
    counts_by_size: dict[int, int]
    occurrences_by_size: dict[int, list[int]]
    is_complete: bool


class EnumerationState(Record, tag="enumeration"):
    """A lazy enumeration: the clauses of its current and previous stage, and the covers already counted."""

    clauses: ClauseList | None
    previous_clauses: ClauseList | None
    is_whole_formula: bool
    work_at_start: int
    work_at_refutation: int | None
    emitted_covers: list[UInt64Matrix]
    work: int


State = (
    MinimumState
    | WarmStartState
    | InstanceState
    | ClockState
    | SchedulerState
    | PortfolioState
    | ClausePoolState
    | WitnessState
    | DeepeningState
    | SubtreeQueueState
    | MaxSatState
    | LocalSearchState
    | CountState
    | EnumerationState
)


class Entry(Record):
    scope: ScopePath
    state: State


class Identity(Record):
    """The query, and the fields of its `ProblemIdentity`."""

    command: str
    engine: str
    query_options: list[bool | int | None]
    data_sha256: str
    declarations_sha256: str | None
    options: str


class Snapshot(Record):
    identity: Identity
    entries: list[Entry]
