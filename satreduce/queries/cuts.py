"""The query for the fewest cuts that keep a table's criterion."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Unpack

from satreduce.discernibility.cuts.candidates import CutCandidates
from satreduce.discernibility.cuts.constraint import CutConstraint
from satreduce.discernibility.cuts.minimum import close_gap, create_instance
from satreduce.errors import InputError, TimeLimitError
from satreduce.problem.definition import ProblemDefinition, define_problem
from satreduce.problem.discretization import select_greedy_cuts
from satreduce.problem.problems import TableProblem
from satreduce.problem.spec import OPTIONS, Options, Spec
from satreduce.queries.docstrings import documented
from satreduce.queries.minimum import solve_best_effort
from satreduce.queries.results import Result
from satreduce.runtime.context import ProgressCallback, SolveContext
from satreduce.solver.cnf.masks import list_set_bits
from satreduce.table.cuts import Cuts
from satreduce.table.model import Table, require_table
from satreduce.table.numeric_validation import check_numeric_columns
from satreduce.text.names import format_names
from satreduce.text.parsing import format_flag
from satreduce.text.printing import format_count

if TYPE_CHECKING:
    from satreduce.solver.instance import Instance

_SUPPORTED_OPTIONS = ("criterion", "missing", "nominal")
_MAX_GREEDY_CELLS = 2**23  # With wildcards, the exact greedy method takes quadratic time in the rows.


@dataclass(frozen=True, kw_only=True, repr=False)
class CutsResult(Result):
    """The result of `minimum_cuts`. It can be passed as `discretize`, and its JSON form is a file of cuts."""

    cuts: Cuts  #: Has every numeric attribute. One with no cut becomes a single interval.
    attributes: tuple[str, ...]  #: The attributes that have a cut.
    count: int  #: The number of cuts.
    lower_bound: int  #: A proven lower bound on the minimum number of cuts.
    status: Literal["optimal", "feasible"]  #: "optimal" if `count` is proven minimum.
    seconds: float

    def format_lines(self) -> list[str]:
        title, summary = "Fewest cuts", format_count(self.count, "cut")
        if self.status != "optimal":
            title, summary = "Fewest cuts so far", f"{summary}; the minimum is at least {self.lower_bound:,}"
        names = f", on {format_names(self.attributes)}" if self.count else ""
        return [f"{title}: {self.count:,}{names}", f"Status: {self.status}, {summary} ({self.seconds:.2f} s)"]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | self.cuts.to_json()


class _MinimumCutsQuery:
    def __init__(self, spec: Spec, context: SolveContext) -> None:
        self._spec, self._context = spec, context
        self._instance: Instance | None = None

    def solve(self, problem: TableProblem) -> None:
        table, context = problem.data, self._context
        with context.deadline.extend_for_first_answer():
            self._candidates = CutCandidates(table, context)
            constraint = CutConstraint.from_pairs(table, problem.relation.pair_relation.constraint, self._candidates)
            greedy_cuts = select_greedy_cuts(table, self._candidates, self._spec, context, _MAX_GREEDY_CELLS)
            self._instance = instance = create_instance(constraint, greedy_cuts)
        context.get_status = lambda: f"the minimum is between {instance.lower_bound} and {instance.upper_bound}"
        close_gap(constraint, instance)

    def build_result(self, problem: ProblemDefinition) -> CutsResult:
        if (instance := self._instance) is None:
            raise TimeLimitError("the time limit ended the work before any sufficient cuts were known")
        cuts = self._candidates.to_cuts(list_set_bits(instance.incumbent))
        fields = problem.get_result_fields()
        fields |= {"cuts": cuts, "options": tuple(self._spec.describe_options("rows"))}
        return CutsResult(
            attributes=tuple(name for name, points in cuts.items() if points),
            count=instance.upper_bound,
            lower_bound=instance.lower_bound,
            status="optimal" if instance.is_solved else "feasible",
            seconds=self._context.elapsed_seconds,
            **fields,
        )


@documented(*(name for name in OPTIONS if name not in _SUPPORTED_OPTIONS))
def minimum_cuts(
    table: Table,
    *,
    engine: str = "auto",
    time_limit: float | None = None,
    jobs: int | None = None,
    progress: ProgressCallback | None = None,
    **options: Unpack[Options],
) -> CutsResult:
    """Find the fewest cuts of the numeric attributes that keep the criterion that the uncut `table` has.

    A cut lies halfway between two neighbouring values, and nominal attributes separate rows at no cost. The result is
    proven minimum if its `status` is "optimal". At `time_limit`, the best cuts so far are returned with a proven lower
    bound. The search starts from the cuts of `discretize="discernibility"`; if even those are not known by then,
    `TimeLimitError` is raised.

    >>> table = sr.Table.from_arrays([[1, 5], [2, 7], [3, 6], [4, 8]], list("abab"), names="xy")
    >>> result = sr.minimum_cuts(table)
    >>> print(result.cuts)
    x: no cut
    y: 6.5
    >>> sr.minimum_reduct(table, discretize=result).attributes
    ('y',)
    """
    spec, table = Spec.parse(options), require_table(table)
    if unsupported := [name for name in spec.non_defaults if name not in _SUPPORTED_OPTIONS]:
        raise InputError(
            f"the fewest cuts are not defined with {format_flag(unsupported[0])}. "
            f"The options are {', '.join(map(format_flag, _SUPPORTED_OPTIONS))}."
        )
    with SolveContext(time_limit, jobs, progress, engine) as context:
        # With empty cuts the table stays uncut, but its text columns that hold numbers become numeric.
        definition = define_problem(table, replace(spec, discretize=Cuts({})))
        check_numeric_columns(require_table(definition.data), definition.spec.nominal)
        query = _MinimumCutsQuery(spec, context)
        return solve_best_effort(definition, context, query.solve, query.build_result)
