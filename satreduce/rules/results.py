"""The classes `Rule` and `RulesResult`, and their text, CSV and JSON output."""

import csv
import io
import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from itertools import islice
from typing import Any, Literal, NamedTuple

from satreduce.queries.exports import MAX_ITEMS_SHOWN, StreamedResult
from satreduce.rules.conditions import Condition
from satreduce.rules.training import TrainingSchema
from satreduce.runtime.files import escape_spreadsheet_formula
from satreduce.text.names import quote_formula_name
from satreduce.text.printing import Printable, format_count, format_number, to_json_value

FORMAT, VERSION = "satreduce-rules", 2


class RuleContext(NamedTuple):
    """What all rules of one result share."""

    decision: str  # The name of the decision column.
    row_count: int
    decision_count: int
    is_approximate: bool  # Whether the output has the statistics that matter only below a confidence of 1.


@dataclass(frozen=True, repr=False)
class Rule(Printable):
    """A decision rule: a row that satisfies all `conditions` has one of `decisions`, with the rule's `confidence`."""

    conditions: tuple[Condition, ...]  #: The conditions, in the order of the table's columns.
    decision_counts: Mapping[str, int] = field(hash=False)  #: The number of matched rows with each concluded decision.
    matched: int  #: The number of rows that satisfy the conditions.
    concluded: int  #: The number of rows in the table that have one of `decisions`.
    row: int  #: The number of a row that has this rule as a local reduct, or that supports a weighted rule.
    cost: Fraction | None  #: The total cost of the rule's attributes, or None without costs.
    weight: float | None  #: What a weighted rule adds to the score of its decision; None for other rules.
    _context: RuleContext

    @property
    def decision(self) -> str:
        """The name of the decision column."""
        return self._context.decision

    @property
    def decisions(self) -> tuple[str, ...]:
        """The concluded decision values."""
        return tuple(self.decision_counts)

    @property
    def support(self) -> int:
        """The number of rows that satisfy the conditions and have one of `decisions`."""
        return sum(self.decision_counts.values())

    @property
    def confidence(self) -> Fraction:
        """`support` divided by `matched`."""
        return Fraction(self.support, self.matched)

    @property
    def lift(self) -> Fraction:
        """`confidence` divided by the fraction of all rows that have one of `decisions`."""
        return Fraction(self.support * self._context.row_count, self.matched * self.concluded)

    @property
    def laplace(self) -> Fraction:
        """The Laplace estimate: the confidence if the rule matched one more row of each of the table's decisions."""
        return Fraction(self.support + len(self.decision_counts), self.matched + self._context.decision_count)

    @property
    def coverage(self) -> Fraction:
        """`support` divided by `concluded`."""
        return Fraction(self.support, self.concluded)

    @property
    def premise(self) -> str:
        """The conditions as text, joined by `and`; or `true` if there are none."""
        return " and ".join([condition.text for condition in self.conditions]) or "true"

    @property
    def conclusion(self) -> str:
        """The concluded decisions as text, such as `y = a` or `y in {a, b}`."""
        values = ", ".join(map(quote_formula_name, self.decision_counts))
        return quote_formula_name(self.decision) + (f" in {{{values}}}" if self.decisions[1:] else f" = {values}")

    def _get_estimates(self) -> dict[str, float]:
        return {"lift": float(self.lift), "laplace": float(self.laplace)}

    def to_dict(self) -> dict[str, Any]:
        support, is_approximate = self.support, self._context.is_approximate
        return {
            "conditions": [
                {"attribute": condition.attribute, "operator": condition.operator, "value": condition.value}
                for condition in self.conditions
            ],
            "decisions": list(self.decision_counts),
            "decision_counts": dict(self.decision_counts),
            "support": support,
            "confidence": support / self.matched,
            **({"matched": self.matched, "weight": self.weight, **self._get_estimates()} if is_approximate else {}),
            "coverage": support / self.concluded,
            "row": self.row,
            "cost": None if self.cost is None else to_json_value(self.cost),
        }

    def __str__(self) -> str:
        support, counts = self.support, self.decision_counts.values()
        breakdown = f" = {' + '.join(map(str, counts))}" if len(counts) > 1 else ""
        cost = "" if self.cost is None else f", cost {format_number(self.cost)}"
        weight, estimates = "" if self.weight is None else f", weight {self.weight:.3g}", ""
        if self._context.is_approximate:
            estimates = ", lift {lift:.3g}, Laplace {laplace:.3g}".format_map(self._get_estimates())
        coverage = f"coverage {support / self.concluded:.3g}"
        return (
            f"if {self.premise} then {self.conclusion}  (support {support}{breakdown}, "
            f"confidence {support / self.matched:.3g}{estimates}, {coverage}{cost}{weight})"
        )


@dataclass(frozen=True, kw_only=True, repr=False)
class RulesResult(StreamedResult):
    """The result of `decision_rules`. The rules are ordered by conclusion, and then by descending support.

    Iterating over the result creates the rules one at a time, which needs less memory than `rules`.
    """

    _KIND, _ITEMS_KEY = "rules", "rules"

    count: int  #: The number of rules.
    kind: str  #: A description of which rules were requested.
    complete: bool  #: False if the time limit or an interrupt left rules out.
    rows_without_rule: int | None  #: The number of rows that no rule matches, or None unless `complete`.
    status: Literal["optimal", "feasible"] | None  #: With `cover`, whether `count` is proven minimum; otherwise None.
    lower_bound: int | None  #: With `cover`, a lower bound on the number of rules in any cover; otherwise None.
    min_confidence: Fraction | Literal["auto"] | None  #: As requested.
    intercepts: dict[str, float] | None  #: For weighted rules, each decision's score before any rule adds to it.
    noise_rate: float | None  #: For weighted rules, the estimated fraction of rows whose decision is random.
    training: TrainingSchema  #: The schema of the training table, by which `predict` reads new rows.
    seconds: float  #: The elapsed time.
    format: str = FORMAT  #: The name of the JSON format.
    version: int = VERSION  #: The version of the JSON format.
    _timed_out: bool
    _make_rules: Callable[[], Iterator[Rule]]

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        """All the rules."""
        return tuple(self)

    def __iter__(self) -> Iterator[Rule]:
        return self._make_rules()

    def truncate_at(self, end_time: float) -> RulesResult:
        """Return a copy whose iteration stops once `time.perf_counter()` exceeds `end_time`.

        The copy then becomes incomplete, and its `count` becomes the number of rules yielded.
        """

        def iter_rules() -> Iterator[Rule]:
            for count, rule in enumerate(self):
                if time.perf_counter() > end_time:
                    status = self.status and "feasible"
                    vars(copy).update(count=count, complete=False, rows_without_rule=None, status=status)
                    return
                yield rule

        copy = replace(self, _make_rules=iter_rules)
        return copy if end_time < math.inf else self

    def _iter_json_items(self) -> Iterator[dict[str, Any]]:
        return map(Rule.to_dict, self)

    def format_lines(self) -> list[str]:
        omitted = [f"... and {self.count - MAX_ITEMS_SHOWN:,} more"] if self.count > MAX_ITEMS_SHOWN else []
        return [*map(str, islice(self, MAX_ITEMS_SHOWN)), *omitted, self._format_total()]

    def _format_total(self) -> str:
        facts = [self.kind, *["incomplete"] * (not self.complete)]
        if self.status and self.complete:
            facts.append("proven fewest" if self.status == "optimal" else f"at least {self.lower_bound:,} are needed")
        if self.intercepts:
            default = quote_formula_name(max(self.intercepts, key=self.intercepts.__getitem__))
            facts.append(f"a row that matches none gets {default}")
        elif self.rows_without_rule:
            facts.append(f"no rule for {format_count(self.rows_without_rule, 'row')}")
        return f"Rules: {self.count:,} ({'; '.join(facts)})"

    def _format_grid(self) -> list[list[str]]:
        rows = (
            [str(number), rule.premise, rule.conclusion, str(rule.support), f"{float(rule.confidence):.3g}"]
            for number, rule in enumerate(islice(self, MAX_ITEMS_SHOWN), 1)
        )
        grid = [["", "if", "then", "support", "confidence"], *rows]
        return grid if self.min_confidence else [row[:-1] for row in grid]

    def _iter_text_lines(self, format: str) -> Iterator[str]:
        if format == "csv":
            yield from self._iter_csv_lines()
        else:
            yield from map(str, self)
            yield self._format_total()
            yield from self._format_footer()

    def _iter_csv_lines(self) -> Iterator[str]:
        buffer = io.StringIO()
        writer = csv.writer(buffer, lineterminator="")
        header = "conditions,conclusion,length,support,confidence,coverage,row,cost"
        yield f"{header},lift,laplace,weight" if self.min_confidence else header
        for rule in self:
            texts, support = map(escape_spreadsheet_formula, (rule.premise, rule.conclusion)), rule.support
            ratios = (f"{support / rule.matched:.6g}", f"{support / rule.concluded:.6g}")
            cost = "" if rule.cost is None else to_json_value(rule.cost)
            cells = [*texts, len(rule.conditions), support, *ratios, rule.row, cost]
            if self.min_confidence:
                cells += [*(f"{value:.6g}" for value in rule._get_estimates().values()), rule.weight]
            writer.writerow(cells)
            yield buffer.getvalue()
            buffer.seek(0)
            buffer.truncate()
