"""The result classes of the heuristics, and the record of one selection step."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from heapq import nlargest, nsmallest
from typing import Literal

from satreduce.measures.losses import MeasureValue
from satreduce.queries.results import CheckResult, Result
from satreduce.text.names import format_names, quote_name
from satreduce.text.printing import Printable, format_degree, format_set, format_size

Action = Literal["require", "core", "add", "delete"]

_MAX_SCORES_SHOWN = 8


def _format_score(score: MeasureValue) -> str:
    return f"{score:,}" if isinstance(score, int) else format_degree(score)


@dataclass(frozen=True, kw_only=True, repr=False)
class Step(Printable):
    """One change that a heuristic makes to its set of attributes."""

    action: Action
    attributes: tuple[str, ...]  #: The attributes added or deleted.
    measures: Mapping[str, MeasureValue]  #: The method's measures for this step, by name.
    scores: Mapping[str, MeasureValue]  #: Each candidate's value of the first measure, if this step ranked by it.
    pairs: tuple[tuple[int, int], ...] | None  #: For `entropy`: the row numbers of the remaining pairs, if at most 10.

    def __str__(self) -> str:
        text = f"{self.action} {format_names(self.attributes)}"
        if self.measures:
            measures = (f"{name.replace('_', ' ')} {_format_score(score)}" for name, score in self.measures.items())
            text += f": {', '.join(measures)}"
        if self.pairs:
            text += ": " + " ".join(f"({row}, {other})" for row, other in self.pairs)
        if self.scores:
            take_best = nsmallest if "entropy" in self.measures else nlargest
            best = take_best(_MAX_SCORES_SHOWN, self.scores, key=self.scores.__getitem__)
            scores = ", ".join(f"{quote_name(name)} {_format_score(self.scores[name])}" for name in best)
            text += f" [{scores}{', ...' * (len(best) < len(self.scores))}]"
        return text


def _format_method_lines(result: HeuristicResult | HeuristicVerdict, seconds: float) -> list[str]:
    lines = [f"Method: {result.method}{', pruned' * result.pruned} ({seconds:.2f} s)"]
    return lines + [f"  {number}. {step}" for number, step in enumerate(result.steps or (), 1)]


@dataclass(frozen=True, kw_only=True, repr=False)
class HeuristicResult(Result):
    """The result of `heuristic_reduct`: a sufficient set, which need not be a reduct."""

    method: str  #: The name of the heuristic.
    pruned: bool  #: Whether `prune` was requested.
    attributes: tuple[str, ...]  #: The set, in selection order.
    size: int  #: Its number of attributes.
    cost: Fraction | None  #: Its cost, or None without costs.
    steps: tuple[Step, ...] | None  #: Each addition and deletion with its measures, or None unless requested.
    seconds: float  #: The running time.

    def format_lines(self) -> list[str]:
        summary = f"Attributes: {format_set(self.attributes)} ({format_size(self.size, self.cost)})"
        return [*_format_method_lines(self, self.seconds), summary]


@dataclass(frozen=True, kw_only=True, repr=False)
class HeuristicVerdict(CheckResult):
    """The result of `check_heuristic`: the `CheckResult` of a heuristic's set, with `attributes` in selection order."""

    method: str  #: The name of the heuristic.
    pruned: bool  #: Whether `prune` was requested.
    steps: tuple[Step, ...] | None  #: Each addition and deletion with its measures, or None unless requested.
    method_seconds: float  #: The running time of the heuristic. `seconds` also includes the search for the minimum.

    def format_lines(self) -> list[str]:
        return _format_method_lines(self, self.method_seconds) + super().format_lines()
