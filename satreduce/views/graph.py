"""The public function `covering_graph` and its result: the formula as a bipartite graph.

An edge joins each clause to each of its attributes. A reduct is a minimal set of attribute nodes that is adjacent to
every clause node.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, Unpack

import numpy as np

from satreduce import limits
from satreduce.errors import LimitError, is_proven_minimum
from satreduce.io.formats import choose_format
from satreduce.problem.definition import Data, ProblemDefinition, define_problem
from satreduce.problem.problems import Problem, build_problem
from satreduce.problem.spec import Options, Spec
from satreduce.queries.docstrings import documented
from satreduce.queries.minimum import solve_best_effort
from satreduce.runtime.context import ProgressCallback, SolveContext
from satreduce.runtime.files import PathLike, open_atomic_output
from satreduce.solver.cnf.clauses import Clauses
from satreduce.solver.cnf.greedy import find_greedy_cover
from satreduce.solver.cnf.masks import count_bits, list_names, list_set_bits
from satreduce.solver.cnf.presolve import Subformula, compute_dominators, find_components, find_equivalent_attributes
from satreduce.solver.constraints.clauses import ExplicitClauses
from satreduce.solver.minimum import MinimumHittingSetSolver
from satreduce.text.names import quote_name
from satreduce.text.printing import format_number
from satreduce.views.covering import CoveringAnalysis
from satreduce.views.formula import build_formula


@dataclass(frozen=True, kw_only=True, repr=False)
class CoveringGraph(CoveringAnalysis):
    """The bipartite graph of attributes and clauses, with an analysis of its structure.

    Clauses are numbered from 1, in the order of `Formula.clauses`. With costs, both lower bounds are costs.
    """

    @cached_property
    def graph(self) -> Any:
        """A bipartite `networkx.Graph`. An attribute's node is its name, and a clause's is its number."""
        if self.edge_count > limits.MAX_GRAPH_EDGES:
            raise LimitError(
                f"the graph has {self.edge_count:,} edges, more than the limit of {limits.MAX_GRAPH_EDGES:,} for "
                "networkx and GraphML. The summary and the plot have no such limit."
            )
        import networkx

        graph = networkx.Graph(criterion=self.criterion, status=self.status)
        graph.add_nodes_from(self.formula.attributes, kind="attribute", bipartite=0)
        for key, names in (("core", self.core), ("cover", self.cover), ("greedy_cover", self.greedy_cover)):
            is_member = dict.fromkeys(self.formula.attributes, False) | dict.fromkeys(names, True)
            networkx.set_node_attributes(graph, is_member, key)
        for key, groups in (("component", self.components), ("interchangeable", self.interchangeable)):
            numbers = {name: number for number, group in enumerate(groups, 1) for name in group}
            networkx.set_node_attributes(graph, numbers, key)
        networkx.set_node_attributes(graph, dict(self.dominated), "dominated_by")
        costs = {name: float(cost) for name, cost in (self.formula.costs or {}).items()}
        networkx.set_node_attributes(graph, costs, "cost")
        disjoint = set(self.disjoint_clauses)
        for number, (clause, rows) in enumerate(zip(self.formula.clauses, self.formula.row_pairs, strict=True), 1):
            data: dict[str, Any] = {"component": graph.nodes[clause[0]]["component"], "disjoint": number in disjoint}
            data |= {"first_row": rows[0], "second_row": rows[1]} if rows else {}
            graph.add_node(number, kind="clause", bipartite=1, **data)
            graph.add_edges_from((name, number) for name in clause)
        return graph

    def figure(self) -> Any:
        """Plot the graph, and return the matplotlib `Figure`."""
        from satreduce.views.graph_plot import draw_graph

        return draw_graph(self)

    def write(self, path: PathLike, *, format: str | None = None) -> None:
        """Write the graph or its plot to `path`.

        `format` is graphml for the graph, or png, svg or pdf for the plot; by default the file extension decides.
        """
        format = choose_format(path, format, "graph", None)
        with open_atomic_output(path, inputs=self._inputs) as file:
            if format == "graphml":
                import networkx

                networkx.write_graphml(self._build_xml_graph(), file, named_key_ids=True)
            else:
                self.figure().savefig(file, format=format, dpi=150, bbox_inches="tight", facecolor="white")

    def _build_xml_graph(self) -> Any:
        """Return `graph` with generated node ids and escaped names as labels, since XML forbids some characters."""
        import networkx

        ids: dict[str | int, str] = {number: f"c{number}" for number in range(1, self.clause_count + 1)}
        ids |= {name: f"a{number}" for number, name in enumerate(self.formula.attributes, 1)}
        graph = networkx.Graph(**self.graph.graph)
        for node, data in self.graph.nodes.items():
            data = data | {"label": node if isinstance(node, str) else f"clause {node}"}
            texts = {key: value for key, value in data.items() if isinstance(value, str)}
            data |= {key: quote_name(text) for key, text in texts.items() if not text.isprintable()}
            graph.add_node(ids[node], **data)
        graph.add_edges_from((ids[first], ids[second]) for first, second in self.graph.edges)
        return graph


def _find_dominated_attributes(
    cnf: Clauses, groups: list[list[int]], weights: Sequence[int], context: SolveContext
) -> dict[int, int]:
    """Map each dominated attribute to a dominator. The attributes of each of `groups` are in the same clauses."""
    # Interchangeable attributes of equal weight do not dominate each other, so only the first of them is tested.
    ties: dict[tuple[int, int], list[int]] = {}
    for group in groups:
        for attribute in group:
            ties.setdefault((group[0], weights[attribute]), []).append(attribute)
    degrees = count_bits(cnf.transpose()).tolist()
    ordered = sorted(ties.values(), key=lambda tie: (weights[tie[0]], -degrees[tie[0]]))
    dominators = compute_dominators(cnf.project_onto(np.array([tie[0] for tie in ordered], np.int64)), context)
    pairs = zip(ordered, dominators.tolist(), strict=True)
    return dict(sorted((attribute, ordered[index][0]) for tie, index in pairs if index >= 0 for attribute in tie))


@documented()
def covering_graph(
    table: Data,
    *,
    engine: str = "auto",
    time_limit: float | None = None,
    jobs: int | None = None,
    progress: ProgressCallback | None = None,
    **options: Unpack[Options],
) -> CoveringGraph:
    """Build the covering graph of the formula of `table`, analyse its structure, and find a minimum cover.

    If `time_limit` expires during the search for the cover, the result has the best cover so far, and its `status` is
    feasible. If it expires before the formula is complete, `TimeLimitError` is raised.

    >>> sr.covering_graph(sr.read_table("examples/weather.csv")).core
    ('sky',)
    """
    with SolveContext(time_limit, jobs, progress, engine) as context:
        problem = build_problem(define_problem(table, Spec.parse(options)), context)
        formula = build_formula(problem)
        cnf, names, weights = formula._cnf, formula.attributes, formula._weights

        def get_names(attributes: Iterable[int]) -> tuple[str, ...]:
            return tuple(names[attribute] for attribute in attributes)

        def compute_weight(attributes: list[int]) -> int:
            return sum(weights[attribute] for attribute in attributes)

        used_mask, all_attributes = cnf.get_attributes(), (1 << cnf.attribute_count) - 1
        groups = [group for group in find_equivalent_attributes(cnf) if used_mask >> group[0] & 1]
        subformula = Subformula(np.arange(cnf.attribute_count), cnf)
        components = find_components(subformula.project_onto(list_set_bits(used_mask)), context) if cnf else []
        dominated = _find_dominated_attributes(cnf, groups, weights, context) if cnf else {}
        disjoint_indices = cnf.find_disjoint()
        disjoint_clauses = map(list_set_bits, cnf[np.array(disjoint_indices, int)].to_ints())
        disjoint_bound = sum(min(weights[attribute] for attribute in clause) for clause in disjoint_clauses)
        greedy_cover = find_greedy_cover(cnf, weights)
        solver, edge_count = MinimumHittingSetSolver(weights, engine), int(cnf.get_lengths().sum())

        def find_cover(_: Problem) -> None:
            context.get_status = lambda: (
                f"the minimum is at least {format_number(problem.to_objective(solver.lower_bound))}"
            )
            context.deadline.reserve_output_time("edge", edge_count)
            solver.solve(ExplicitClauses(cnf, context))

        def build_result(_: ProblemDefinition) -> CoveringGraph:
            cover = min(list_set_bits(solver.incumbent), sorted(greedy_cover), key=compute_weight)
            weight, lower_bound = compute_weight(cover), max(solver.lower_bound, disjoint_bound)
            return CoveringGraph(
                clause_count=len(cnf),
                edge_count=edge_count,
                components=tuple(get_names(component.attributes.tolist()) for component in components),
                core=list_names(cnf.find_critical_attributes(all_attributes), names),
                unused=list_names(all_attributes ^ used_mask, names),
                interchangeable=tuple(get_names(group) for group in groups if len(group) > 1),
                dominated={names[attribute]: names[dominator] for attribute, dominator in dominated.items()},
                greedy_cover=get_names(greedy_cover),
                disjoint_clauses=tuple(index + 1 for index in disjoint_indices),
                disjoint_bound=problem.to_objective(disjoint_bound),
                cover=get_names(cover),
                cost=None if formula.costs is None else Fraction(problem.to_objective(weight)),
                lower_bound=problem.to_objective(lower_bound),
                status="optimal" if is_proven_minimum(lower_bound, weight) else "feasible",
                seconds=context.elapsed_seconds,
                _formula=formula,
                _inputs=formula._inputs,
                **problem.get_result_fields(),
            )

        return solve_best_effort(problem, context, find_cover, build_result)
