# The public names. Each must differ from every submodule's, which would replace it once imported.
from .certificates.certificate import Certificate as Certificate
from .certificates.check.verification import Verification as Verification, verify_certificate as verify_certificate
from .certificates.evidence import CertifiedMinimum as CertifiedMinimum, certify_minimum as certify_minimum
from .errors import (
    InputError as InputError,
    InternalError as InternalError,
    Interrupted as Interrupted,
    LimitError as LimitError,
    NotMonotoneError as NotMonotoneError,
    SatreduceError as SatreduceError,
    TimeLimitError as TimeLimitError,
)
from .estimators.classifier import RuleClassifier as RuleClassifier
from .estimators.selector import ReductSelector as ReductSelector
from .heuristics.api import check_heuristic as check_heuristic, heuristic_reduct as heuristic_reduct
from .heuristics.results import HeuristicResult as HeuristicResult, HeuristicVerdict as HeuristicVerdict
from .io.clause_files import read_clauses as read_clauses
from .io.cost_files import read_costs as read_costs
from .io.reading import read_table as read_table
from .io.writers import write_reduced as write_reduced
from .problem.discretization import discretize as discretize
from .queries.best import BestResult as BestResult, RankedReduct as RankedReduct, best_reducts as best_reducts
from .queries.check import check_reduct as check_reduct
from .queries.cuts import CutsResult as CutsResult, minimum_cuts as minimum_cuts
from .queries.info import TableInfo as TableInfo, table_info as table_info
from .queries.measures import (
    attribute_frequencies as attribute_frequencies,
    boundary_region as boundary_region,
    conditional_entropy as conditional_entropy,
    dependency_degree as dependency_degree,
    discernibility_d as discernibility_d,
    discernibility_g as discernibility_g,
    equivalence_classes as equivalence_classes,
    evaluator as evaluator,
    lower_approximation as lower_approximation,
    positive_region as positive_region,
    upper_approximation as upper_approximation,
)
from .queries.minimum import minimum_reduct as minimum_reduct
from .queries.reducts import core as core, count_reducts as count_reducts, iter_reducts as iter_reducts
from .queries.results import CheckResult as CheckResult, CountResult as CountResult, MinimumResult as MinimumResult
from .queries.tradeoff import TradeoffPoint as TradeoffPoint, TradeoffResult as TradeoffResult
from .rules.api import decision_rules as decision_rules
from .rules.conditions import Condition as Condition
from .rules.prediction import Predictions as Predictions, predict as predict
from .rules.results import Rule as Rule, RulesResult as RulesResult
from .solver.named_inputs import Hypergraph as Hypergraph, MonotoneTest as MonotoneTest, SubsetTest as SubsetTest
from .study.comparison import Comparison as Comparison, compare as compare
from .study.tradeoff import tradeoff as tradeoff
from .table.cuts import Cuts as Cuts
from .table.labels import Rows as Rows
from .table.model import Table as Table
from .views.formula import Formula as Formula, formula as formula
from .views.graph import CoveringGraph as CoveringGraph, covering_graph as covering_graph
from .views.matrix import DiscernibilityMatrix as DiscernibilityMatrix, discernibility_matrix as discernibility_matrix

__version__: str
