"""The search models for pseudo-Boolean constraints, and for a loss bound on near pairs or on equivalence classes.

Each `expand_*` kernel is an `expand` as `search` specifies it. Rounding may let an insufficient set pass, but never
excludes a sufficient one. When `picks` is 1, the loss models use witness pairs to bound each candidate's loss from
below, and stop building the node as soon as no candidate remains. With more picks, they use `lagrangian`.
"""

from typing import Any, NamedTuple

import numpy as np

from satreduce.certificates.check.compiled.lagrangian import LossBound, bound_branches, enter_node, record_work
from satreduce.certificates.check.compiled.search import Expansion, move_to_front
from satreduce.certificates.check.compiled.witnesses import (
    GROUP_SHIFT,
    SCALE,
    extend_lists,
    get_deficit,
    get_pair,
    reduce_deficit,
)
from satreduce.kernels.compiler import Float64Matrix, Int32Array, Int32Matrix, Int64Array, inlined, int64, non_inlined

MEASURES = ("dependency", "pairs", "entropy", "gini", "majority")


class PseudoBooleanModel(NamedTuple):
    """Constraints whose right-hand side is 1.

    Invariant: `lists[k]` has the constraints that `path[:k]` violates, and `deficits[k, i]` is the deficit of
    constraint `lists[k, i]`.
    """

    coefficients: Float64Matrix  # (constraints, attributes + 1) The dummy's is the sum over the required attributes.
    lists: Int32Matrix  # (levels, constraints + 2) Each is its length followed by its items.
    deficits: Float64Matrix  # (levels, constraints + 2)


def build_pseudo_boolean_model(coefficients: Float64Matrix, level_count: int) -> PseudoBooleanModel:
    lists = np.empty((level_count, len(coefficients) + 2), np.int32)
    lists[0] = np.arange(-1, len(coefficients) + 1)
    lists[0, 0] = len(coefficients)
    deficits = np.empty(lists.shape)
    deficits[0] = 1 - 1e-9
    return PseudoBooleanModel(coefficients, lists, deficits)


@non_inlined
def expand_pseudo_boolean(model: PseudoBooleanModel, path: Int64Array, candidates: Int64Array, picks: int) -> Expansion:
    """Branch on the violated constraint in which the fewest candidates have a coefficient of `deficit / picks`.

    Every solution adds such a candidate. `PseudoBooleanModel` states the shapes and the invariant.
    """
    level, count, branch_count = len(path), 0, len(candidates) if picks else 0
    parent, violated, deficits = model.lists[level - 1], model.lists[level], model.deficits[level]
    for index in range(1, parent[0] + 1):
        coefficients = model.coefficients[np.uint32(parent[index])]
        deficit = model.deficits[level - 1, index] - coefficients[np.uint64(path[-1])]
        violated[count + 1], deficits[count + 1] = parent[index], deficit
        if deficit > 0:
            count += 1
            if picks <= 1:  # The last pick must satisfy every violated constraint.
                previous_count, branch_count = branch_count, 0
                for position in range(previous_count):
                    if coefficients[np.uint64(candidates[position])] >= deficit:
                        branch_count = move_to_front(candidates, position, branch_count)
                if not branch_count:
                    return False, 0, 2 * index + len(candidates)
    violated[0], scan_count = count, min(count, 2 << 2 * min(picks, 8)) if picks > 1 else 0
    best, best_threshold = 0, 0.0
    for index in range(1, scan_count + 1):
        coefficients, deficit = model.coefficients[np.uint32(violated[index])], deficits[index]
        large_count, total, maximum = 0, 0.0, 0.0
        for attribute in candidates:
            coefficient = coefficients[np.uint64(attribute)]
            large_count += coefficient * picks >= deficit
            total, maximum = total + coefficient, max(maximum, coefficient)
        threshold = deficit / picks * (1 - 1e-12)
        if total - maximum < deficit:  # The candidate with the largest coefficient is forced.
            large_count, threshold = min(large_count, 1), maximum if total >= deficit else np.inf
        if large_count < branch_count:
            best, best_threshold, branch_count = violated[index], threshold, large_count
    if best_threshold:
        branch_count = 0
        for position in range(len(candidates)):
            if model.coefficients[best, candidates[position]] >= best_threshold:
                branch_count = move_to_front(candidates, position, branch_count)
    return count == 0, branch_count, parent[0] + scan_count * len(candidates)


@inlined
def _filter_by_loss(losses: Any, limit: float, candidates: Int64Array, count: int) -> int:
    """Move to the front, and count, those of `candidates[:count]` whose `losses` (attributes + 1,) are <= `limit`."""
    passed_count = 0
    for position in range(count):
        if losses[np.uint64(candidates[position])] <= limit:
            passed_count = move_to_front(candidates, position, passed_count)
    return passed_count


class NearPairModel(NamedTuple):
    """A loss bound on a pool of witness pairs."""

    hints: PseudoBooleanModel  # Implied clauses, which choose the branches.
    bound: LossBound
    losses: Int64Array  # (attributes + 1,) Scratch: a lower bound on the loss after adding each attribute.


@inlined
def _compute_group_loss(is_crisp: bool, deficit: int) -> int:
    return SCALE * (deficit > 0) if is_crisp else max(deficit, 0)


@non_inlined
def expand_near_pairs(model: NearPairModel, path: Int64Array, candidates: Int64Array, picks: int) -> Expansion:
    """Add up the losses of the parent's groups with `path[-1]`. A group's nearest pair bounds the last picks.

    `NearPairModel` and `WitnessLists` state the shapes and the invariant.
    """
    bound, witnesses, losses = model.bound, model.bound.witnesses, model.losses
    if not enter_node(bound, path):
        return False, 0, 0
    may_suffice, branch_count, work = expand_pseudo_boolean(model.hints, path, candidates, picks)
    branch_count, bound_work = bound_branches(bound, path, candidates, picks, branch_count)
    is_filtering = picks == 1 and len(path) > bound.shared_level
    if not (may_suffice or (is_filtering and branch_count)):
        return False, branch_count, record_work(bound, picks, work + bound_work)
    work += bound_work + extend_lists(witnesses, path[:-1])
    parent, added, t_norm = witnesses.lists[len(path) - 1], np.uint64(path[-1]), witnesses.t_norm
    index, loss, is_crisp, limit = 1, 0, bound.system.is_crisp, bound.loss_limit
    for attribute in range(len(losses)):
        losses[attribute] = 0
    while index <= parent[0] and ((is_filtering and branch_count) or (may_suffice and loss <= limit)):
        group, nearest = parent[index] >> GROUP_SHIFT, 0  # It packs the largest deficit and its pair.
        while index <= parent[0] and parent[np.uint64(index)] >> GROUP_SHIFT == group:
            entry = parent[np.uint64(index)]
            deficit = reduce_deficit(t_norm, get_deficit(entry), witnesses.terms[get_pair(entry), added])
            nearest, index = max(nearest, deficit << 32 | int64(get_pair(entry))), index + 1
        deficit = nearest >> 32
        loss += _compute_group_loss(is_crisp, deficit)
        if is_filtering and deficit:
            terms = witnesses.terms[np.uint32(nearest)]
            for attribute in range(len(losses)):
                losses[attribute] += _compute_group_loss(is_crisp, reduce_deficit(t_norm, deficit, terms[attribute]))
            if loss > limit:
                branch_count = _filter_by_loss(losses, limit, candidates, branch_count)
            work += 8 + len(losses) // 4
    return may_suffice and loss <= limit, branch_count, record_work(bound, picks, work + 2 * index)


class ClassModel(NamedTuple):
    """A loss bound on equivalence classes.

    Invariant: `lists[k]` has each class of `path[:k]` with more than one label, as its size followed by its rows, and
    then a 0. A node without branches may leave its list incomplete. `heads` and `label_counts` are 0 between calls.
    """

    hints: PseudoBooleanModel  # Implied clauses, which choose the branches.
    bound: LossBound
    by_attribute: Int32Matrix  # (attributes + 1, rows) Value codes. The dummy's are the required attributes' classes.
    by_row: Int32Matrix  # (rows, attributes + 1) The transpose.
    labels: Int32Array  # (rows,)
    measure: int  # An index into `MEASURES`.
    loss_limit: float
    lists: Int32Matrix  # (levels, 2 * rows + 2)
    heads: Int32Array  # (codes,) Scratch: the head of a linked list of rows for each code, as row + 1.
    links: Int32Array  # (rows,) Scratch: the next entry of that list, or 0.
    label_counts: Int32Array  # (rows,) Scratch, indexed by label.
    unseparated: Int32Array  # (attributes + 1,) Scratch: the number of witness pairs that agree on each attribute.


@inlined
def _compute_class_loss(model: ClassModel, rows: Int32Array) -> float:
    """Return the loss of the class `rows` (size,), which has more than one label. `label_counts` is left at 0."""
    size, loss, max_count = len(rows), 0.0, 0
    for row in rows:
        model.label_counts[np.uint32(model.labels[np.uint32(row)])] += 1
    for row in rows:
        label = np.uint32(model.labels[np.uint32(row)])
        count = model.label_counts[label]
        if count:
            loss += count * (np.log2(size / count) if model.measure == 2 else size - count)
            max_count, model.label_counts[label] = max(max_count, count), 0
    return (float(size), loss / 2, loss, loss / size, float(size - max_count))[model.measure]


@non_inlined
def expand_classes(model: ClassModel, path: Int64Array, candidates: Int64Array, picks: int) -> Expansion:
    """Split the parent's classes by `path[-1]`. The witnesses are disjoint pairs of adjacent rows with two labels.

    `ClassModel` states the shapes and the invariant.
    """
    if not enter_node(model.bound, path):
        return False, 0, 0
    may_suffice, branch_count, work = expand_pseudo_boolean(model.hints, path, candidates, picks)
    branch_count, bound_work = bound_branches(model.bound, path, candidates, picks, branch_count)
    codes, labels, heads, unseparated = model.by_attribute[path[-1]], model.labels, model.heads, model.unseparated
    parent, classes = model.lists[len(path) - 1], model.lists[len(path)]
    # Each unseparated witness adds at least 2 to the loss for dependency and entropy, and 1 for the other measures.
    max_unseparated = model.loss_limit / (2 if model.measure in (0, 2) else 1)
    start, end, witness_count, loss = 0, 0, 0, 0.0
    for attribute in range(len(unseparated)):
        unseparated[attribute] = 0
    while parent[start] and (branch_count or (may_suffice and loss <= model.loss_limit)):
        rows = parent[start + 1 : start + 1 + parent[start]]
        start += len(rows) + 1
        for row in rows:  # Build a linked list of the rows for each code.
            code = np.uint32(codes[np.uint32(row)])
            model.links[np.uint32(row)], heads[code] = heads[code], row + 1
        for row in rows:
            code, size, is_mixed = np.uint32(codes[np.uint32(row)]), 0, False
            link, heads[code] = heads[code], 0
            while link:
                size += 1
                classes[np.uint64(end + size)], link = link - 1, model.links[np.uint32(link - 1)]
                is_mixed |= labels[np.uint32(classes[np.uint64(end + size)])] != labels[np.uint32(row)]
            if not is_mixed:
                continue
            class_rows = classes[end + 1 : end + 1 + size]
            classes[end], end = size, end + size + 1
            loss += _compute_class_loss(model, class_rows) if may_suffice and loss <= model.loss_limit else 0
            index = 1
            while index < size and picks == 1 and branch_count:
                first, second = np.uint32(class_rows[index - 1]), np.uint32(class_rows[index])
                if labels[first] != labels[second]:
                    first_codes, second_codes = model.by_row[first], model.by_row[second]
                    for attribute in range(len(unseparated)):
                        unseparated[attribute] += first_codes[attribute] == second_codes[attribute]
                    index, witness_count = index + 1, witness_count + 1
                    if witness_count > max_unseparated and witness_count % 8 == 0:
                        branch_count = _filter_by_loss(unseparated, max_unseparated, candidates, branch_count)
                index += 1
    classes[end] = 0
    branch_count = _filter_by_loss(unseparated, max_unseparated, candidates, branch_count)
    work += bound_work + 6 * start + witness_count * len(unseparated) // 4
    return may_suffice and loss <= model.loss_limit, branch_count, record_work(model.bound, picks, work)
