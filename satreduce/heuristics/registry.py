"""The table of heuristics and their requirements. It names their functions by string, so importing it is fast."""

from typing import NamedTuple


class Heuristic(NamedTuple):
    function_path: str  # "module:function" in this package. The function adds attributes to a `Selection`.
    capability: str = "pairs"  # What it requires of the relation, as a key of `Relation.missing_capabilities`.
    criterion: str | None = None  # Its default criterion, if that is not the table's.
    supports_costs: bool = True
    always_prunes: bool = False


METHODS = {
    "dual-dependency": Heuristic("dependency:run_dual_dependency"),
    "select-delete": Heuristic("frequency:run_frequency", always_prunes=True),
    "entropy": Heuristic("entropy:run_entropy", "classes", "distribution", supports_costs=False),
    "single-dependency": Heuristic("dependency:run_single_dependency"),
    "frequency": Heuristic("frequency:run_frequency"),
    "frequency-static": Heuristic("frequency:run_frequency_static"),
    "quickreduct": Heuristic("forward:run_quickreduct", "dependency"),
    "entropy-greedy": Heuristic("forward:run_entropy_greedy", "classes", "distribution"),
}
# These depend on a seed, so a study runs them only on request.
SEEDED_METHODS = {name: Heuristic(f"populations:run_{name}", "dependency") for name in ("genetic", "swarm")}
ALL_METHODS = METHODS | SEEDED_METHODS
