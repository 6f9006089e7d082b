"""The losses of `counts.losses` on equivalence classes, by partition refinement, in time that is linear in the rows."""

from typing import NamedTuple

import numpy as np

from satreduce.kernels.compiler import Int32Array, Int32Matrix, inlined, int64, kernel
from satreduce.kernels.counts.losses import (
    DISCRIMINATION,
    SetBatch,
    compute_loss_ratio,
    compute_row_loss,
    count_shared_members,
    exceeds_limit,
)


class ClassStack(NamedTuple):
    """The partition by each number of first members of a set. The first has one class, or none.

    Class i of a level is `rows[level, starts[level, i]:starts[level, i + 1]]`, sorted by label. A class is omitted if
    no refinement of it has a loss, and its support does not matter or is 1.
    """

    codes: Int32Matrix  # (attribute_count, row_count)
    labels: Int32Array  # (row_count,)
    rows: Int32Matrix  # (size + 1, row_count)
    starts: Int32Matrix  # (size + 1, row_count + 1) The first column is 0.
    class_counts: Int32Array  # (size + 1,)
    cursors: Int32Array  # (max_cardinality,) Scratch that is all zeros between calls.


@inlined
def _is_omitted(batch: SetBatch, stack: ClassStack, rows: Int32Array, start: int, stop: int) -> bool:
    if batch.measure == DISCRIMINATION:
        return stop - start == 1
    return bool(stack.labels[np.uint32(rows[start])] == stack.labels[np.uint32(rows[stop - 1])])


@inlined
def _split_class(stack: ClassStack, level: int, start: int, stop: int, attribute: int) -> None:
    """Append the parts into which `attribute` splits `rows[level, start:stop]` to the next level: a counting sort."""
    column, cursors, source = stack.codes[attribute], stack.cursors, stack.rows[level, start:stop]
    target, starts, count = stack.rows[level + 1], stack.starts[level + 1], int64(stack.class_counts[level + 1])
    for index in range(len(source)):
        cursors[np.uint32(column[np.uint32(source[index])])] -= 1
    for index in range(len(source)):  # A cursor is a part's negated size, and from its first row on its next index.
        code = np.uint32(column[np.uint32(source[index])])
        if cursors[code] < 0:
            starts[count + 1], cursors[code] = starts[count] - cursors[code], starts[count]
            count += 1
        target[np.uint32(cursors[code])] = source[index]
        cursors[code] += 1
    for part in range(stack.class_counts[level + 1], count):
        cursors[np.uint32(column[np.uint32(target[starts[part]])])] = 0
    stack.class_counts[level + 1] = count


@inlined
def _add_class_loss(batch: SetBatch, index: int, labels: Int32Array, rows: Int32Array) -> None:
    """Add the loss and the support of the class `rows` to those of set number `index`."""
    max_count = tie_count = 0
    for is_adding in range(2):  # The first pass finds the commonest labels.
        start = 0
        for stop in range(1, len(rows) + 1):
            if stop == len(rows) or labels[np.uint32(rows[stop])] != labels[np.uint32(rows[start])]:
                count, start = stop - start, stop
                if is_adding:
                    ratio = compute_loss_ratio(batch, len(rows), count, max_count, tie_count)
                    batch.losses[index] += count * compute_row_loss(batch, len(rows), count, ratio)
                    batch.supports[index] += count * count - count
                else:
                    tie_count = 1 if count > max_count else tie_count + (count == max_count)
                    max_count = max(max_count, count)


@kernel
def accumulate_class_losses(
    batch: SetBatch, stack: ClassStack, max_support: int, index: int, work_quota: int
) -> tuple[int, int]:
    """Evaluate the sets from `index` on, until `work_quota` is reached. Return the next `index`, and the work.

    No set has a support above `max_support`. The sets must have at least one member.
    """
    members, previous, work, last = batch.members, -1, 0, batch.members.shape[1] - 1
    while index < len(members) and work < work_quota:
        batch.supports[index] = len(stack.labels)  # Each row supports itself, in an omitted class too.
        for level in range(min(count_shared_members(members, index, previous), last), last + 1):
            rows, starts, stack.class_counts[level + 1] = stack.rows[level], stack.starts[level], 0
            for parent in range(stack.class_counts[level]):
                start, stop, first_part = (
                    int64(starts[parent]),
                    int64(starts[parent + 1]),
                    stack.class_counts[level + 1],
                )
                if _is_omitted(batch, stack, rows, start, stop):
                    continue
                _split_class(stack, level, start, stop, members[index, level])
                work += 10 + 4 * (stop - start)
                if level == last:
                    parts, part_starts = stack.rows[level + 1], stack.starts[level + 1]
                    for part in range(first_part, stack.class_counts[level + 1]):
                        if not _is_omitted(batch, stack, parts, int64(part_starts[part]), int64(part_starts[part + 1])):
                            _add_class_loss(
                                batch, index, stack.labels, parts[part_starts[part] : part_starts[part + 1]]
                            )
                    if exceeds_limit(batch, index, min(max_support, (len(stack.labels) - stop) ** 2)):
                        batch.losses[index] = np.inf
                        break
        previous, index, work = index, index + 1, work + 20
    return index, work
