"""The trade-off query: the highest measure at each size and, with costs, at each cost. `frontier` does the search."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Literal, cast

from satreduce.errors import InputError
from satreduce.io.formats import choose_format
from satreduce.measures.measure import Measure
from satreduce.problem.definition import define_problem
from satreduce.problem.problems import TableProblem, build_table_problem
from satreduce.problem.spec import Spec
from satreduce.queries.exports import ExportableResult, get_source_files
from satreduce.queries.frontier import Frontier
from satreduce.queries.measures import add_implied_measure
from satreduce.queries.minimum import solve_best_effort
from satreduce.queries.relevance import build_entropy
from satreduce.runtime.context import SolveContext
from satreduce.runtime.files import PathLike, open_atomic_output
from satreduce.table.auto_cuts import choose_coarse_cuts
from satreduce.table.model import Table
from satreduce.text.names import format_names
from satreduce.text.printing import Degree, Printable, align_columns, format_degree, format_number, format_set

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_MEASURE_LABELS = {
    "dependency": "dependency degree",
    "pairs": "separated pairs",
    "majority": "majority count",
    "precision": "variable-precision degree",
}


@dataclass(frozen=True, kw_only=True, repr=False)
class TradeoffPoint(Printable):
    """One set of attributes on a trade-off curve."""

    size: int
    attributes: tuple[str, ...]
    cost: Fraction | None  #: None unless `costs` were given.
    value: Degree  #: The measure of `attributes`, as a fraction of the measure of all attributes.
    upper_bound: Degree  #: No set of this size has a higher `value`.
    status: Literal["optimal", "feasible"]  #: "optimal" if `value` is proven to be the highest.
    #: On request, the held-out accuracy of the sets that the training folds give for this size or cost. It is the mean
    #: over the classifiers and the folds.
    accuracy: float | None = None
    accuracy_std: float | None = None  #: The sample standard deviation of the folds' accuracies.

    def __str__(self) -> str:
        return f"{format_set(self.attributes)}: {_format_value(self)}"


def _format_value(point: TradeoffPoint) -> str:
    value = format_degree(point.value)
    return value if point.status == "optimal" else f"{value} to {format_degree(point.upper_bound)}"


def _format_accuracy(point: TradeoffPoint, is_marked: bool) -> str:
    return (
        "" if point.accuracy is None else f"{point.accuracy:.3f} ({point.accuracy_std:.3f}) {'*' if is_marked else ' '}"
    )


@dataclass(frozen=True, kw_only=True, repr=False)
class TradeoffResult(ExportableResult):
    """The result of `tradeoff`."""

    measure: str
    points: tuple[TradeoffPoint, ...]  #: The best set of each size, up to the first size with no loss.
    greedy: tuple[TradeoffPoint, ...]  #: The set after each step of forward selection.
    #: With `costs`, each set that is better than all sets of a lower cost. Its bound applies to the sets of its cost.
    cost_points: tuple[TradeoffPoint, ...] | None
    complete: bool  #: If false, some points are unproven or missing.
    seconds: float
    classifiers: tuple[str, ...] | None = None  #: With `accuracy`, the labels of the classifiers.
    folds: int | None = None  #: With `accuracy`, the number of folds.
    full_accuracy: float | None = None  #: With `accuracy`, that of all attributes.
    #: With `accuracy`, the smallest size whose accuracy is within one standard error of the best size's.
    recommended_size: int | None = None

    def _format_grid(self) -> list[list[str]]:
        if self.cost_points is None:
            return self._format_size_grid()
        costs = [point.cost or 0 for point in self.cost_points]
        greedy = [max(step.value for step in self.greedy if (step.cost or 0) <= cost) for cost in costs]
        columns = {"cost": list(map(format_number, costs)), "greedy": list(map(format_degree, greedy))}
        return self._build_grid(self.cost_points, columns, None)

    def _format_size_grid(self) -> list[list[str]]:
        columns = {"size": [str(point.size) for point in self.points]}
        if self.cost_points is None:  # With costs, forward selection does not aim at a small size.
            greedy = {point.size: format_degree(point.value) for point in self.greedy}
            columns["greedy"] = [greedy.get(point.size, "") for point in self.points]
        return self._build_grid(self.points, columns, self.recommended_size)

    def _build_grid(
        self, points: Sequence[TradeoffPoint], columns: dict[str, list[str]], marked_size: int | None
    ) -> list[list[str]]:
        """Return the grid of `points`. The shares follow the first of `columns`."""
        first, *others = ([name, *cells] for name, cells in columns.items())
        if self.folds:
            others.append(["accuracy  ", *(_format_accuracy(point, point.size == marked_size) for point in points)])
        shares, sets = ["share", *map(_format_value, points)], [format_set(point.attributes) for point in points]
        return list(map(list, zip(first, shares, *others, ["attributes", *sets], strict=True)))

    def format_lines(self) -> list[str]:
        lines: list[str] = []
        for grid in [self._format_size_grid(), *([] if self.cost_points is None else [self._format_grid()])]:
            lines += [*[""] * bool(lines), *align_columns(grid, [len(grid[0]) - 1])]
        status = "all proven" if self.complete else "incomplete"
        return [*lines, f"Shares of the whole table's {self._measure_label}: {status}"]

    def _format_footer(self) -> list[str]:
        lines = []
        if self.folds:
            full = "" if self.full_accuracy is None else f"; all attributes give {self.full_accuracy:.3f}"
            classifiers = format_names(self.classifiers or ())
            lines.append(f"Accuracy: of {classifiers}, as the mean (standard deviation) of {self.folds} folds{full}")
        if self.recommended_size is not None:
            lines.append(f"* Size {self.recommended_size} is the smallest within one standard error of the best")
        return [*lines, *super()._format_footer()]

    @property
    def _measure_label(self) -> str:
        return _MEASURE_LABELS.get(self.measure, f"{self.measure} gain")

    def figure(self) -> "Figure":
        """Return a Matplotlib figure of the best and the greedy measure against size or, with `costs`, against cost.

        With `accuracy`, a second panel shows the accuracy against size.
        """
        from satreduce.queries.tradeoff_plot import plot_tradeoff

        return plot_tradeoff(self, self._measure_label)

    def write(self, path: PathLike, *, format: str | None = None) -> None:
        """Write the figure to `path`. `format` is "png", "svg" or "pdf", and defaults to the suffix of `path`."""
        format = choose_format(path, format, "plot", None)
        with open_atomic_output(path, inputs=self._inputs) as file:
            self.figure().savefig(file, format=format, dpi=150, facecolor="white")


def _build_finer_measure(problem: TableProblem) -> Measure:
    """Return the entropy, on intervals of the measurements if the relation has no equivalence classes."""
    relation, context = problem.relation, problem.context
    if "classes" in relation.missing_capabilities:
        table = choose_coarse_cuts(relation.table, context).apply_in_context(relation.table, context)
        return build_entropy(table, context)[1]
    return relation.make_measure("entropy")


class _TradeoffQuery:
    """The search for the curves of one problem. `build_result` is valid wherever an exception interrupts `solve`.

    A curve is a list of (set of free attributes, loss). `max_size` counts only free attributes.
    """

    def __init__(self, problem: TableProblem, max_size: int) -> None:
        self._problem, self._max_size = problem, max_size
        self._measure = measure = problem.relation.make_measure(problem.spec.measure or "dependency")
        self._full_loss = measure.compute_min_loss(problem.full_degree)  # Of all attributes, even forbidden ones.
        build_loss_bound = partial(problem.relation.build_loss_bound, measure, self._full_loss)
        is_coarse = measure.name in ("dependency", "majority")  # Under the other measures, ties are rare.
        get_finer_measure = cache(partial(_build_finer_measure, problem)) if is_coarse else None
        conditioned = measure.condition_on(problem.required)
        if measure.is_monotone:
            self._frontier = Frontier(conditioned, problem.free_indices, build_loss_bound, get_finer_measure)
        else:
            from satreduce.queries.exhaustive_frontier import ExhaustiveFrontier

            self._frontier = ExhaustiveFrontier(cast(Any, conditioned), problem.free_indices, self._full_loss)
        self._greedy_curve, self._cost_curve = self._frontier.best[:1], self._frontier.best[:1]
        self._is_complete = False

    def solve(self, problem: TableProblem) -> None:
        frontier, context, cost_curve = self._frontier, problem.context, self._cost_curve
        with context.deadline.extend_for_first_answer():
            for step in frontier.iter_greedy_sets(problem.free_weights):
                self._greedy_curve.append(step)
                if len(self._greedy_curve) > self._max_size and problem.costs is None:
                    break
        context.get_status = lambda: (
            f"the sizes below {problem.required.bit_count() + frontier.proven_count} are proven"
        )
        frontier.prove_sizes(min(self._max_size, 1))  # Size 1 is inexpensive, so prove it before seeding takes time.
        frontier.seed_from_reduct(self._max_size)
        frontier.prove_sizes(self._max_size)
        context.get_status = lambda: f"the costs below {self._compute_cost(cost_curve[-1][0])} are proven"
        for selected, loss in frontier.iter_weight_frontier(problem.free_weights) if problem.costs is not None else ():
            dominates_last = self._compute_cost(selected) == self._compute_cost(cost_curve[-1][0])
            cost_curve[len(cost_curve) - dominates_last :] = [(selected, loss)]
        self._is_complete = True

    def _compute_cost(self, free_mask: int) -> Fraction | None:
        return self._problem.compute_cost(self._problem.restore_mask(free_mask))

    def _iter_points(
        self, curve: list[tuple[int, Fraction]], proven_count: int, by_size: bool = True
    ) -> Iterator[TradeoffPoint]:
        """Yield the points of `curve`, up to the first with minimum loss. The first `proven_count` are optimal.

        If `by_size`, an upper bound holds for the sets of its point's size, and otherwise for all sets.
        """
        max_value = self._measure.to_fraction(self._frontier.min_loss, self._full_loss)
        for index, (free_mask, loss) in enumerate(curve):
            names = self._problem.get_names(self._problem.restore_mask(free_mask))
            has_min_loss = self._frontier.is_min_loss(loss)
            value = max_value if has_min_loss else self._measure.to_fraction(loss, self._full_loss)
            is_optimal = has_min_loss or index < proven_count
            loss_bound = self._frontier.get_loss_bound(free_mask.bit_count()) if by_size else self._frontier.min_loss
            yield TradeoffPoint(
                size=len(names),
                attributes=names,
                cost=self._compute_cost(free_mask),
                value=value,
                upper_bound=value if is_optimal else self._measure.to_fraction(min(loss_bound, loss), self._full_loss),
                status="optimal" if is_optimal else "feasible",
            )
            if self._frontier.is_final_loss(loss):
                break

    def build_result(self, table: Table) -> TradeoffResult:
        problem, frontier = self._problem, self._frontier
        cost_points = self._iter_points(self._cost_curve, len(self._cost_curve) - 1, by_size=False)
        return TradeoffResult(
            measure=problem.spec.measure or "dependency",
            points=tuple(self._iter_points(frontier.best[: self._max_size + 1], frontier.proven_count)),
            greedy=tuple(self._iter_points(self._greedy_curve, 1)),
            cost_points=None if problem.costs is None else tuple(cost_points),
            complete=self._is_complete,
            seconds=problem.context.elapsed_seconds,
            _inputs=get_source_files(table),
            **problem.get_result_fields(),
        )


def solve_tradeoff(table: Table, spec: Spec, max_size: int | None, context: SolveContext) -> TradeoffResult:
    """Return the result of the public function `tradeoff`, without accuracies."""
    if spec.epsilon is not None:
        raise InputError("--epsilon has no meaning for a trade-off, which shows every loss.")
    if spec.min_distance:
        raise InputError("--min-distance has no meaning for a trade-off, since no measure corresponds to it.")
    definition = define_problem(table, add_implied_measure(table, spec))
    max_free_size = len(definition.free_indices) if max_size is None else max_size - definition.required.bit_count()
    if max_free_size < 0:
        raise InputError(f"more attributes are required than --max-size {max_size} allows.")
    with context.deadline.extend_for_first_answer():
        # Forbidden attributes may make zero loss unattainable, which is not an error here. Clearing `forbidden` skips
        # the feasibility check, and `free_indices` still excludes those attributes.
        problem = build_table_problem(replace(definition, forbidden=0), context)
        query = _TradeoffQuery(problem, max_free_size)
    return solve_best_effort(problem, context, query.solve, lambda _: query.build_result(table))
