"""The covering graph: its structural analysis, GraphML output and plots."""

import json
from itertools import combinations
from xml.etree import ElementTree

import networkx
import numpy as np
import pytest

import satreduce as sr
from satreduce import limits


def test_the_analysis_agrees_with_networkx(make_random_case):
    for seed in range(200):
        case = make_random_case(seed)
        result = sr.covering_graph(case.table, **case.options)
        graph, cost = result.graph, dict(zip(case.table.attributes, case.costs, strict=True))
        neighbours = {name: set(graph[name]) for name in result.formula.attributes if graph[name]}
        clauses = set(range(1, result.clause_count + 1))
        assert graph.number_of_edges() == result.edge_count
        assert set(result.unused) == set(result.formula.attributes) - set(neighbours)
        assert case.get_indices(result.core) == frozenset.intersection(*case.find_reducts())
        components = [component - clauses for component in networkx.connected_components(graph) if component & clauses]
        assert sorted(map(sorted, components)) == sorted(map(sorted, result.components))
        assert {pair for group in result.interchangeable for pair in combinations(group, 2)} == {
            (a, b) for a, b in combinations(neighbours, 2) if neighbours[a] == neighbours[b]
        }
        dominated_pairs = {
            (a, b)
            for a in neighbours
            for b in neighbours
            if neighbours[a] <= neighbours[b]
            and cost[b] <= cost[a]
            and (neighbours[a], cost[a]) != (neighbours[b], cost[b])
        }
        assert set(result.dominated.items()) <= dominated_pairs and set(result.dominated) == {
            a for a, _ in dominated_pairs
        }
        assert networkx.node_boundary(graph, result.greedy_cover) == clauses
        assert not any(set(graph[a]) & set(graph[b]) for a, b in combinations(result.disjoint_clauses, 2))
        min_weight = min(map(case.compute_weight, case.find_reducts()))
        assert result.status == "optimal" and case.get_indices(result.cover) in case.find_reducts()
        assert case.compute_weight(case.get_indices(result.cover)) == min_weight
        assert result.disjoint_bound <= result.lower_bound == min_weight[0]


def test_graphml_keeps_names_as_text(special_names_table, tmp_path):
    sr.covering_graph(special_names_table).write(tmp_path / "g.graphml")
    graph = networkx.read_graphml(tmp_path / "g.graphml")
    labels = {data["label"] for data in graph.nodes.values() if data["kind"] == "attribute" and data["core"]}
    assert len(labels) == graph.number_of_edges() == 12
    assert {"<b>", "$x$", "身高", r'"\u0001"'} <= labels


def test_a_name_that_is_a_number_is_not_a_clause(tmp_path):
    result = sr.covering_graph(sr.Hypergraph.from_clauses([["1", "c1"], ["2", "c1"]]))
    result.write(tmp_path / "g.graphml")
    assert len(result.graph) == len(networkx.read_graphml(tmp_path / "g.graphml")) == 5


@pytest.mark.filterwarnings("error")
def test_plots_render_without_warnings(special_names_table, weather, tmp_path):
    rng = np.random.default_rng(0)
    large = sr.Table.from_arrays(rng.integers(3, size=(60, 35)), rng.integers(2, size=60))
    for table in (special_names_table, weather.take([0]), large):
        sr.covering_graph(table).write(tmp_path / "g.svg")
        assert ElementTree.parse(tmp_path / "g.svg").getroot().tag.endswith("svg")
    texts = sr.covering_graph(special_names_table).figure().axes[0].texts
    assert "$x$" in [text.get_text() for text in texts if not text.get_parse_math()]


def test_graph_command(run_cli, weather_file, tmp_path, monkeypatch):
    status, out, _ = run_cli("graph", weather_file, "--json", "-o", tmp_path / "g.PNG")
    assert (status, json.loads(out)["interchangeable"]) == (0, [["temperature", "season"]])
    assert (tmp_path / "g.PNG").read_bytes().startswith(b"\x89PNG")
    assert len(networkx.parse_graphml(run_cli("graph", weather_file, "--format", "graphml")[1])) == 13
    assert "cannot tell a format" in run_cli("graph", weather_file, "-o", tmp_path / "g.gif")[2]
    monkeypatch.setattr(limits, "MAX_GRAPH_EDGES", 10)
    assert run_cli("graph", weather_file, "-o", tmp_path / "g.graphml")[0] == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["g.PNG", "weather.csv"]


def test_an_unproven_cover_is_not_called_minimum(weather, monkeypatch):
    def raise_timeout(self, constraint):
        raise sr.TimeLimitError

    monkeypatch.setattr("satreduce.solver.minimum.MinimumHittingSetSolver.solve", raise_timeout)
    result = sr.covering_graph(sr.Hypergraph.from_clauses(["ab", "bc", "ca"]))
    assert (result.status, len(result.cover), result.lower_bound) == ("feasible", 2, 1)
    assert "Minimum cover" not in str(result)
