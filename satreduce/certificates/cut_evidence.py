"""The certificate's `cutting_planes`: the cuts behind the solver's LP bounds, in the table's numbering."""

from collections.abc import Iterator

from satreduce.certificates.certificate import CuttingPlane
from satreduce.kernels.compiler import Int64Array
from satreduce.runtime.context import SolveContext
from satreduce.solver import policies
from satreduce.solver.cnf.presolve import simplify_for_minimum, split_into_subproblems
from satreduce.solver.constraints.clauses import ExplicitClauses
from satreduce.solver.derivations import sort_with_premises
from satreduce.solver.instance import Instance, find_reduct
from satreduce.solver.minimum import MinimumHittingSetSolver
from satreduce.solver.pool import ClausePool

Instances = list[tuple[Int64Array, Instance]]  # Each with the solver's index of each of its attributes.


def get_instances_with_cuts(solver: MinimumHittingSetSolver) -> Instances:
    """Return the presolved components that have cuts, or else the instance before presolve if that has any.

    The verifier presolves once, so it cannot use the cuts of both.
    """
    instances = [(attributes, instance) for attributes, instance in solver.instances if instance.cuts]
    return [
        (attributes, instance) for attributes, instance in instances if instance.pool is not solver.pool
    ] or instances


def iter_root_instances(
    solver: MinimumHittingSetSolver, context: SolveContext
) -> Iterator[tuple[Int64Array, Instance]]:
    """Derive cuts anew for each sparse component of the solver's clauses. An instance is yielded before it has any."""
    if not solver.pool or not policies.is_sparse(solver.pool.clauses, (solver.incumbent ^ solver.core).bit_count()):
        return
    _, remainder = simplify_for_minimum(solver.get_known_clauses(), solver.weights, context)
    for part in split_into_subproblems(remainder, context):
        weights = [solver.weights[attribute] for attribute in part.attributes.tolist()]
        pool = ClausePool(ExplicitClauses(part.clauses, context))
        instance = Instance(pool, weights, find_reduct(pool, weights))
        if policies.is_sparse(pool.clauses, instance.incumbent.bit_count()):
            from satreduce.solver.linear.relaxation import Relaxation  # Other problems need not load HiGHS.

            yield part.attributes, instance
            for _ in Relaxation(instance).solve_root():
                if instance.is_solved:
                    break


def export_cutting_planes(instances: Instances, free_indices: Int64Array) -> tuple[CuttingPlane, ...]:
    """Return the cuts of `instances` with their premises. `free_indices` maps solver indices to table indices."""
    planes: list[CuttingPlane] = []
    for attributes, instance in instances:
        to_table_index = free_indices[attributes].tolist().__getitem__
        indices = {cut: index for index, cut in enumerate(sort_with_premises(instance.cuts), len(planes))}
        for cut in indices:
            own, *clauses = (tuple(sorted(map(to_table_index, each))) for each in (cut.attributes, *cut.clauses))
            planes.append(CuttingPlane(cut.rule, own, tuple(clauses), tuple(indices[each] for each in cut.cuts)))
    return tuple(planes)
