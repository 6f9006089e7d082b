"""Other tools and baselines for satreduce's problems. A job checks that a peer is installed before it calls one."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import highspy
import numba
import numpy as np
from pysat.examples.rc2 import RC2
from pysat.formula import WCNF
from timing import Timing

from satreduce.problem.definition import define_problem
from satreduce.problem.problems import build_problem
from satreduce.problem.spec import Spec
from satreduce.runtime.context import SolveContext
from satreduce.solver.cnf.masks import list_set_bits, to_mask

_PAIRS_PER_ROUND = 64
_R_QUICKREDUCT = """
rows <- read.csv(commandArgs(TRUE)[1]); last <- ncol(rows); rows[[last]] <- factor(rows[[last]])
table <- SF.asDecisionTable(rows, decision.attr = last, indx.nominal = last)
seconds <- system.time(result <- FS.quickreduct.FRST(table))[["elapsed"]]
cat(seconds, length(result$reduct))"""
_R_LEM2 = """
rows <- read.csv(commandArgs(TRUE)[1], colClasses = "factor")
is_training <- rows[[1]] == "True"; rows <- rows[-1]; last <- ncol(rows)
table <- SF.asDecisionTable(rows[is_training, ], decision.attr = last, indx.nominal = 1:last)
seconds <- system.time(rules <- RI.LEM2Rules.RST(table))[["elapsed"]]
predicted <- predict(rules, SF.asDecisionTable(rows[!is_training, -last]))[[1]]
cat(mean(as.character(predicted) == as.character(rows[!is_training, last])), length(rules), seconds)"""

_R_DISCERNIBILITY = """
rows <- read.csv(commandArgs(TRUE)[1]); last <- ncol(rows); rows[[last]] <- factor(rows[[last]])
table <- SF.asDecisionTable(rows, decision.attr = last, indx.nominal = last); seconds <- c()
while (length(seconds) < 5 && sum(seconds) < 1) { start <- Sys.time()
result <- D.global.discernibility.heuristic.RST(table, maxNOfCuts = Inf)
seconds <- c(seconds, as.double(Sys.time() - start, units = "secs")) }
cat(min(seconds), length(unlist(result$cut.values)))"""


def create_problem(data, **options):
    """Return satreduce's internal `Problem`, whose constraint supplies the exact peers with clauses or inequalities."""
    return build_problem(define_problem(data, Spec.parse(options)), SolveContext(jobs=1))


def solve_with_rc2(clauses, attribute_count):
    formula = WCNF()
    formula.hard, formula.nv = [[attribute + 1 for attribute in clause] for clause in clauses], attribute_count
    for attribute in range(attribute_count):
        formula.append([-attribute - 1], weight=1)
    with RC2(formula, adapt=True, exhaust=True, minz=True) as solver:
        solver.compute()
        return solver.cost


def _create_cp_sat_model(attribute_count):
    from ortools.sat.python import cp_model

    model, solver = cp_model.CpModel(), cp_model.CpSolver()
    variables = [model.new_bool_var("") for _ in range(attribute_count)]
    model.minimize(sum(variables))
    solver.parameters.num_workers = 1
    return model, solver, variables


def solve_with_cp_sat(clauses, attribute_count):
    model, solver, variables = _create_cp_sat_model(attribute_count)
    for clause in clauses:
        model.add_bool_or([variables[attribute] for attribute in clause])
    solver.solve(model)
    return round(solver.objective_value)


def solve_distances_with_cp_sat(table, **options):
    """Return the minimum size by constraint generation: satreduce finds violated row pairs, and CP-SAT optimises."""
    from ortools.sat.python.cp_model import LinearExpr

    constraint, selected = create_problem(table, **options).constraint, 0
    model, solver, variables = _create_cp_sat_model(len(table.attributes))
    pool = constraint.pool
    while not (residual := constraint.condition_on(selected)).is_satisfied:
        deficits = pool.compute_deficits(selected)
        for pair in np.argsort(-deficits)[: min(_PAIRS_PER_ROUND, np.count_nonzero(deficits > 0))]:
            model.add(LinearExpr.weighted_sum(variables, pool.coefficients[pair].tolist()) >= pool.rhs[pair])
        if deficits.max() <= 0:  # Rounding hides the violation from the stored inequalities.
            for clause in residual.find_violated_clauses().to_ints():
                model.add_bool_or([variables[attribute] for attribute in list_set_bits(clause)])
        solver.solve(model)
        selected = to_mask(attribute for attribute, variable in enumerate(variables) if solver.value(variable))
    return selected.bit_count()


def bound_with_highs(hypergraph, limit):
    """Return the lower and upper bound on a minimum hitting set that HiGHS's MIP solver reaches in `limit` seconds."""
    highs = highspy.Highs()
    highs.silent()
    highs.addVariables(len(hypergraph.attributes), lb=0, ub=1, obj=1, type=highspy.HighsVarType.kInteger)
    for clause in map(list_set_bits, hypergraph.masks):
        highs.addRow(1, np.inf, len(clause), np.array(clause, np.int32), np.ones(len(clause)))
    highs.setOptionValue("time_limit", float(limit))
    highs.setOptionValue("mip_rel_gap", 0)
    highs.run()
    info = highs.getInfo()
    return np.ceil(max(info.mip_dual_bound - 1e-6, 0)), np.round(info.objective_function_value)


def count_with_shd(*arguments):
    """Return the number of minimal hitting sets, which SHD prints first."""
    return int(subprocess.run(["shd", *arguments], capture_output=True, check=False).stdout.split()[0])


def prepare_hpivalid(table):
    """Load the distinct rows of `table`, and return a function that counts their minimal keys."""
    import desbordante
    import pandas

    algorithm = desbordante.ucc.algorithms.HPIValid()
    algorithm.load_data(table=pandas.DataFrame(table.codes.T).drop_duplicates().rename(columns=str))

    def count_keys():
        algorithm.execute()
        return len(algorithm.get_uccs())

    return count_keys


def _get_numeric_matrix(table):
    """Return the rows-by-attributes values of a numeric table with no missing cell, without constant attributes."""
    matrix = np.array([column.floats[column.codes] for column in table.columns]).T
    return matrix[:, np.ptp(matrix, axis=0) > 0]


def _compute_distance_terms(table, radius):
    """Return each attribute's rows-by-rows term of the distance, and the initial distances.

    The distance is squared Euclidean with a `radius`, and fuzzy without. It is scaled so that above 1 two rows are
    separated. Rows with the same decision start at 2, so they never conflict.
    """
    matrix, labels = _get_numeric_matrix(table), table.decision.codes
    scaled = (matrix / (radius * np.ptp(matrix, axis=0) if radius else matrix.std(axis=0, ddof=1))).T
    terms = np.abs(scaled[:, :, None] - scaled[:, None, :], order="C")
    return (np.square(terms, out=terms) if radius else terms), 2.0 * (labels[:, None] == labels)


def _compute_positive_region_size(distances, radius):
    nearest = distances.min(axis=1)
    return (nearest > 1).sum() if radius else np.minimum(nearest, 1).sum()


@numba.njit(fastmath=True)
def _has_sufficient_set(terms, distances, first_attribute, pick_count, is_crisp, loss_limit):
    """Whether `pick_count` more attributes, from `first_attribute` on, can bring the loss within `loss_limit`.

    `terms` is attributes by rows by rows. `distances[k]` is the sum of the selected terms when k picks remain.
    """
    for attribute in range(first_attribute, len(terms) - pick_count + 1):
        if pick_count > 1:
            np.add(distances[pick_count], terms[attribute], distances[pick_count - 1])
            if _has_sufficient_set(terms, distances, attribute + 1, pick_count - 1, is_crisp, loss_limit):
                return True
            continue
        loss, row = 0.0, 0
        while row < terms.shape[1] and loss <= loss_limit:
            nearest = 2.0
            for other_row in range(terms.shape[1]):
                nearest = min(nearest, distances[1, row, other_row] + terms[attribute, row, other_row])
            loss, row = loss + ((nearest <= 1) if is_crisp else max(1 - nearest, 0)), row + 1
        if loss <= loss_limit:
            return True
    return False


def enumerate_by_size(table, epsilon, radius=None, **_):
    """Return the minimum size of an approximate reduct, by compiled enumeration of all sets of each size."""
    terms, initial = _compute_distance_terms(table, radius)
    full_size = _compute_positive_region_size(initial + terms.sum(axis=0), radius)
    loss_limit = len(initial) - (1 - epsilon) * full_size + 1e-9
    for size in range(1, len(terms) + 1):
        if _has_sufficient_set(terms, np.array([initial] * (size + 1)), 0, size, bool(radius), loss_limit):
            return size


def run_numpy_quickreduct(table, radius=None, **_):
    terms, distances = _compute_distance_terms(table, radius)
    full_size = _compute_positive_region_size(distances + terms.sum(axis=0), radius)
    unselected = list(range(len(terms)))
    while _compute_positive_region_size(distances, radius) < full_size - 1e-9:
        best = max(unselected, key=lambda index: _compute_positive_region_size(distances + terms[index], radius))
        distances += terms[best]
        unselected.remove(best)
    return len(terms) - len(unselected)


def run_fuzzy_rough_learn(table, **_):
    """Use a strict minimum in place of the library's default, which is an ordered weighted average."""
    from frlearn.feature_preprocessors import FRFS

    selector = FRFS(owa_weights=lambda count: np.eye(1, count)[0])
    return int(selector(_get_numeric_matrix(table), table.decision.codes).selection.sum())


def has_r_roughsets():
    command = ["Rscript", "-e", "library(RoughSets)"]
    return shutil.which("Rscript") and not subprocess.run(command, capture_output=True, check=False).returncode


def _run_r(script, frame, limit=0):
    """Return the words that `script` prints for a CSV file of `frame`; none after an error or a nonzero `limit`."""
    with tempfile.TemporaryDirectory() as directory:
        frame.to_csv(path := Path(directory, "rows.csv"), index=False)
        script = "suppressMessages(library(RoughSets))" + script.replace("\n", ";")
        command = ["timeout", str(limit), "Rscript", "-e", script, path]
        return subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout.split()


def _time_r(script, table):
    """Return the timing and the size that `script` prints for a numeric `table`. That excludes R's start-up."""
    import pandas

    frame = pandas.DataFrame(_get_numeric_matrix(table)).assign(decision=table.decision.codes)
    *_, seconds, size = _run_r(script, frame)
    return Timing(float(seconds), int(size))


def time_r_quickreduct(table):
    return _time_r(_R_QUICKREDUCT, table)


def time_r_discernibility(table):
    """Return the fastest of a few calls, and the number of cuts. R's default limit on that number is lifted."""
    return _time_r(_R_DISCERNIBILITY, table)


def score_lem2(table, is_training, limit):
    """Return the accuracy, rule count and training time of R's LEM2, or NaNs after an error or a timeout."""
    frame = table.to_frame().astype(object).fillna("?")
    frame.insert(0, "is_training", is_training)
    return [*map(float, _run_r(_R_LEM2, frame, limit))] or [np.nan] * 3
