"""The result classes of a study. Gaps and bounds are costs if the study has costs, and sizes otherwise."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal, get_args

from satreduce.study.sweeps import SWEEP_OPTIONS, SweepPoint, format_case_label
from satreduce.text.printing import Degree, Objective, Printable

Status = Literal["done", "failed", "crashed", "timeout", "missing"]
SizeVerdict = Literal["equal", "above", "impossible", "undecided"]
SIZE_VERDICTS = get_args(SizeVerdict)
_SIZE_VERDICT_TEXTS = {"equal": "size equals the minimum", "above": "size above the minimum"}


@dataclass(frozen=True, kw_only=True)
class CaseResult:
    """The case that a result belongs to. `radius` and `epsilon` are None unless the study sweeps that option."""

    table: str
    radius: Fraction | None = None
    epsilon: Fraction | None = None

    @property
    def sweep(self) -> SweepPoint:
        """The value of each option that a study can sweep."""
        return {name: getattr(self, name) for name in SWEEP_OPTIONS}

    @property
    def case(self) -> str:
        """The label of the case: the table's name, with the values of the swept options."""
        return format_case_label(self.table, self.sweep)


@dataclass(frozen=True, kw_only=True)
class TableResult(CaseResult):
    """A case and its minimum. `attributes` is the best known set, found by the solver or by a method."""

    rows: int | None  # None for a `SubsetTest` without a table.
    attribute_count: int
    criterion: str
    options: tuple[str, ...]
    sha256: str  # The hash of the table's contents, independent of the file format.
    status: Literal["optimal", "feasible"]
    attributes: tuple[str, ...]
    minimum_size: int | None
    minimum_cost: Fraction | None
    lower_bound: Objective
    upper_bound: Objective
    seconds: float
    dependency_degree: Degree | None = None  # The degree of the set of all attributes.


@dataclass(frozen=True, kw_only=True)
class RunResult(CaseResult):
    """One method's answer on a case, and its verdict. If `status` is not "done", `error` gives the reason.

    `gap` is set only for a valid set and a proven minimum. `gap_range` bounds a valid set's gap in either case.

    A size without its set has a `size_verdict` and these gaps too. An "impossible" size is below the lower bound, and
    its `gap` is the negative difference from that bound. Any other size has None for `sufficient`, `is_reduct` and
    `is_minimum`. `is_reported` is true if the answer and its `seconds` come from an answer file.
    """

    method: str
    seed: int
    status: Status
    error: str | None = None
    attributes: tuple[str, ...] | None = None
    size: Objective | None = None  # A `Fraction` only for a reported mean.
    cost: Fraction | None = None
    sufficient: bool | None = False
    is_reduct: bool | None = False
    is_minimum: bool | None = False
    redundant: tuple[str, ...] = ()
    conflict: tuple[int, int] | None = None
    degree_reached: Degree | None = None
    violations: tuple[str, ...] = ()
    minimum_size: int | None = None
    gap: Objective | None = None
    gap_range: tuple[Objective, Objective] | None = None
    seconds: float | None = None
    size_verdict: SizeVerdict | None = None
    is_reported: bool = False

    @property
    def valid(self) -> bool:
        """Whether the set is sufficient and satisfies `require` and `forbid`."""
        return bool(self.sufficient) and not self.violations

    @property
    def is_admissible(self) -> bool:
        """Whether means and ranks include the run: it has a valid set, or a size that is not impossible."""
        return self.valid or self.size_verdict not in (None, "impossible")

    @property
    def objective(self) -> Objective | None:
        """The value by which methods are ranked: the cost, or the size without costs. None unless `is_admissible`.

        An undecided size may be impossible, so it counts as the best known set's size.
        """
        if self.size_verdict == "undecided" and self.size is not None and self.gap_range:
            return self.size - self.gap_range[0]
        return None if not self.is_admissible else self.size if self.cost is None else self.cost

    @property
    def verdict(self) -> str:
        """The outcome of the run, as reports print it."""
        if self.status != "done":
            return self.status
        if self.size_verdict:
            return _SIZE_VERDICT_TEXTS.get(self.size_verdict, self.size_verdict)
        if not self.valid:
            return "breaks a constraint" if self.sufficient else "not sufficient"
        if self.is_reduct is None:
            return "sufficient"
        return "minimum" if self.is_minimum else "reduct" if self.is_reduct else "sufficient, not a reduct"


@dataclass(frozen=True, kw_only=True)
class MethodSummary:
    """Counts of a method's runs. The gap statistics cover its admissible runs on cases with a proven minimum."""

    method: str
    runs: int
    valid: int
    reducts: int
    optimal: int
    undecided: int  # Reducts that match the best known set of a case with no proven minimum.
    unanswered: int
    mean_gap: Fraction | None
    max_gap: Objective | None
    median_seconds: float | None
    size_verdicts: Mapping[str, int]  # The number of sizes without a set, by `RunResult.size_verdict`.


@dataclass(frozen=True, kw_only=True)
class FoldResult(CaseResult):
    """The set that a method selected on a fold's training rows, and each classifier's score on the test rows."""

    method: str
    seed: int
    fold: int  # 1-based.
    status: Status
    error: str | None
    attributes: tuple[str, ...] | None
    sufficient: bool
    accuracy: Mapping[str, float]
    macro_f1: Mapping[str, float]


@dataclass(frozen=True, kw_only=True)
class Score(CaseResult):
    """A classifier's mean scores over all folds and seeds. If a fold has no score, they are None, with an `error`."""

    method: str
    classifier: str
    accuracy: float | None = None
    accuracy_sd: float | None = None
    macro_f1: float | None = None
    macro_f1_sd: float | None = None
    insufficient_folds: int = 0  # The folds whose set is not sufficient. The means include them.
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class Stability(CaseResult):
    """The mean Jaccard index over all pairs of a method's sets from the folds, and their mean size."""

    method: str
    jaccard: float | None = None
    mean_size: float | None = None
    insufficient_folds: int = 0


@dataclass(frozen=True, kw_only=True)
class MethodPair:
    """The number of tables on which `method` wins, ties and loses against `other`, and Wilcoxon's p-values."""

    method: str
    other: str
    wins: int
    ties: int
    losses: int
    p_value: float | None = None
    holm_p_value: float | None = None


@dataclass(frozen=True, kw_only=True)
class Ranking:
    """The methods ranked by `measure` over all tables. `statement` summarises the significance test."""

    measure: str
    tables: int
    mean_ranks: Mapping[str, float]
    pairs: tuple[MethodPair, ...]
    statement: str
    friedman_statistic: float | None = None
    friedman_p_value: float | None = None
    critical_difference: float | None = None
    omitted_counts: Mapping[str, int] = field(default_factory=dict)  # The number of runs with no value, by method.


@dataclass(frozen=True, kw_only=True, repr=False)
class StudyResults(Printable):
    """The fields of a `Comparison`, which are separate so that the report modules can import them."""

    #: One result for each table, method and seed, with its `attributes`, `size`, `gap`, `seconds` and `status`.
    runs: tuple[RunResult, ...]
    #: Each table's minimum, or its `lower_bound` and `upper_bound` if the minimum is not proven.
    tables: tuple[TableResult, ...]
    #: For each method, the counts of its valid and optimal runs, its gaps and its median time.
    summary: tuple[MethodSummary, ...]
    #: The set selected on each training fold, and its score with each classifier.
    folds: tuple[FoldResult, ...]
    #: The mean accuracy and macro-F1 for each classifier, table and method.
    scores: tuple[Score, ...]
    #: For each table and method, the mean Jaccard index of the sets from the folds.
    stability: tuple[Stability, ...]
    #: The mean ranks and significance tests, by size or cost and by each classifier's accuracy.
    statistics: tuple[Ranking, ...]
    #: The methods, options, seeds and limits of the study.
    settings: Mapping[str, object]
    #: The versions of satreduce, Python and the libraries, and the operating system.
    versions: Mapping[str, str]
    #: False if Ctrl-C interrupted the study.
    complete: bool
    #: The number of records that were read from the store instead of computed.
    reused: int
    #: Warnings about the tables and methods.
    notes: tuple[str, ...]

    @property
    def is_sweep(self) -> bool:
        """Whether any table was run at more than one radius or epsilon."""
        return len({table.table for table in self.tables}) < len(self.tables)
