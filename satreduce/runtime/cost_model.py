"""The estimated cost of each operation, in work units of about a nanosecond. See `SolveContext.add_work`.

Every choice of strategy depends on the accumulated work and never on the wall time, so the same input always gives the
same answer. A constant is the cost of one operation. An `estimate_` function is a fixed cost plus a rate for each of
its arguments, which its comment lists. The figures are rough, and an inaccurate one affects speed but never
correctness. They are calibrated as a whole: the benchmark job `clock` divides each table's wall time by its work, and
docs/performance.md has the spread. The search kernels count their own work.
"""

from collections.abc import Callable

MILLISECOND = 1_000_000


def _make_linear_model(fixed_cost: int, rate_a: float, rate_b: float = 0, rate_c: float = 0) -> Callable[..., int]:
    """Return a cost function of up to three counts, whose rates are `rate_a`, `rate_b` and `rate_c`."""
    return lambda a, b=0, c=0: fixed_cost + int(rate_a * a + rate_b * b + rate_c * c)


# Clauses
estimate_sort = _make_linear_model(0, 10, 3)  # clauses, words
estimate_absorption = _make_linear_model(0, 1 / 2, 2, 1)  # kernel steps, clauses, words
estimate_filter = _make_linear_model(5_000, 2)  # words read
estimate_renumbering = _make_linear_model(20_000, 20)  # words
estimate_transpose = _make_linear_model(0, 5)  # words
ORACLE_CALL = 50_000

# The solver
estimate_greedy_picks = _make_linear_model(10_000, 1)  # picks times attributes
estimate_greedy_round = _make_linear_model(30_000, 30)  # words
estimate_pruning = _make_linear_model(20_000, 5)  # words
estimate_presolve_round = _make_linear_model(60_000, 20)  # words
estimate_graph_edges = _make_linear_model(0, 1_000)  # edges
COMPONENT_SETUP = 50_000
COVER_BATCH_SPLIT = 40_000
KERNEL_CALL = 20_000
estimate_swap_move = _make_linear_model(60_000, 100)  # candidates
estimate_subset_listing = _make_linear_model(40_000, 10)  # members
TIME_SLICE = 1_000

# The linear relaxation
estimate_lp_setup = _make_linear_model(200_000, 30)  # literals
estimate_lp_row_scan = _make_linear_model(1_000_000, 80)  # rows
estimate_simplex_step = _make_linear_model(20_000, 10, 1)  # rows and columns, entries
estimate_elimination = _make_linear_model(5_000, 3_000, 40)  # rows, entries

# Pseudo-Boolean constraints
estimate_coefficient_scan = _make_linear_model(20_000, 4, 1 / 4)  # new coefficients, stored coefficients
estimate_clause_derivation = _make_linear_model(40_000, 15)  # coefficients

# The SAT solver
estimate_sat_clauses = _make_linear_model(20_000, 1_000, 60)  # clauses, literals
estimate_sat_call = _make_linear_model(4_000, 40)  # assumptions
SAT_CONFLICT = 8_000
estimate_sat_model = _make_linear_model(0, 100)  # attributes
estimate_sat_counter = _make_linear_model(0, 1_000)  # clauses
estimate_model_check = _make_linear_model(15_000, 2)  # words
estimate_core_relaxation = _make_linear_model(30_000, 100, 3_000)  # soft clauses, soft clauses in the core


def estimate_sat_propagation(literal_count: int, variable_count: int, clause_count: int) -> int:
    """One propagation visits a fraction of a variable's clauses, and reads a fraction of one clause."""
    return 50 + min(literal_count // (8 * variable_count), 3_000) + literal_count // (8 * clause_count + 1)


# Comparison of table rows
estimate_packing = _make_linear_model(0, 1 / 4)  # bits
estimate_grouping = _make_linear_model(10_000, 12, 1)  # rows, pairs of words
estimate_gather = _make_linear_model(80_000, 2)  # words
estimate_comparison = _make_linear_model(10_000, 1 / 12, 1)  # words read, words written
estimate_differences = _make_linear_model(0, 4)  # words
estimate_grid_axis = _make_linear_model(100_000, 2)  # rows
estimate_grid_cut = _make_linear_model(30_000, 12)  # rows
estimate_clustering = _make_linear_model(0, 30, 5)  # rows, cells
estimate_box_tree = _make_linear_model(100_000, 10)  # cells
estimate_pair_search = _make_linear_model(10_000, 1)  # kernel steps
estimate_interval_clauses = _make_linear_model(0, 4, 1)  # pairs, groups of 8 cells

# Measures and heuristics
estimate_split = _make_linear_model(20_000, 8)  # rows
estimate_scoring = _make_linear_model(5_000, 1)  # steps
estimate_interval_sort = _make_linear_model(0, 200)  # rows
estimate_value_counts = _make_linear_model(2_000, 2)  # rows
estimate_partner_ranking = _make_linear_model(20_000, 10)  # attributes
estimate_refinement = _make_linear_model(10_000, 5)  # rows times attributes
estimate_point_setup = _make_linear_model(50_000, 6)  # cells
estimate_index_setup = _make_linear_model(150_000, 5, 60)  # cells, distinct rows
estimate_witness_update = _make_linear_model(80_000, 5, 3)  # new terms, entries
estimate_partner_search = _make_linear_model(2_000_000, 1 / 16, 100)  # rows times cells, cells
estimate_exact_distances = _make_linear_model(50_000, 300)  # pairs times attributes
