"""Forward selection on the problem's own measure (QuickReduct) or on conditional entropy."""

from functools import partial

from satreduce.heuristics.selection import Selection
from satreduce.kernels.compiler import Int64Array
from satreduce.measures.losses import Loss, MeasureValue
from satreduce.measures.pair_counts import PairCounts
from satreduce.solver.forward_selection import select_forward


def run_quickreduct(selection: Selection) -> None:
    relation, measure = selection.relation, selection.problem.spec.measure
    _select_by_loss(selection, relation.make_measure(measure) if measure else relation.make_loss("dependency"))


def run_entropy_greedy(selection: Selection) -> None:
    _select_by_loss(selection, selection.relation.make_loss("entropy"))


def _select_by_loss(selection: Selection, initial_loss: Loss) -> None:
    pair_counts: PairCounts | None = None

    def choose_attribute(loss: Loss, candidates: Int64Array) -> int:
        """If no candidate lowers the loss, a finer measure decides, or else the number of pairs separated."""
        nonlocal pair_counts
        score, candidate_scores = loss.score_candidates(candidates)
        index, tiebreak = selection.ranker.find_best(candidates, score - candidate_scores), dict[str, MeasureValue]()
        if index is None and (gains := loss.compute_tiebreak_gains(candidates)) is not None:
            index = selection.ranker.find_best(candidates, gains) or 0
        elif index is None:
            pair_counts = (pair_counts or selection.count_class_pairs()).condition_on(selection.selected)
            gains = pair_counts.compute_gains(candidates)
            index = selection.ranker.find_best(candidates, gains)
            assert index is not None
            tiebreak["pairs_separated"] = int(gains[index])
        if selection.is_recording:
            values = list(map(loss.convert_to_measure, candidate_scores.tolist()))
            scores = zip(candidates.tolist(), values, strict=True)
            selection.record_step("add", [int(candidates[index])], {loss.step_name: values[index]} | tiebreak, scores)
        return index

    start, is_done = initial_loss.condition_on(selection.selected), partial(_is_finished, selection)
    for attribute, _ in select_forward(start, selection.candidates, is_done, choose_attribute):
        selection.add([attribute])


def _is_finished(selection: Selection, loss: Loss) -> bool:
    """Every criterion preserves the positive region, so `loss` often decides sufficiency without a further test."""
    keeps_region = loss.keeps_positive_region
    if keeps_region or (keeps_region is False and not selection.problem.spec.has_loss_bound):
        return keeps_region
    return selection.is_sufficient
