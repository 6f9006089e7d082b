"""Yang and Deng's heuristics: select the attributes that are most frequent in the discernibility matrix."""

from satreduce.heuristics.selection import Selection
from satreduce.kernels.compiler import Int64Array
from satreduce.measures.pair_counts import PairCounts


def run_frequency(selection: Selection) -> None:
    """Before each pick, count the frequencies in the matrix entries that are still uncovered."""
    pairs = selection.count_row_pairs()
    while selection.is_unfinished(pairs):
        gains = pairs.compute_gains(selection.candidates)
        index = selection.ranker.find_best(selection.candidates, gains)
        assert index is not None
        pairs = _add_candidate(selection, pairs, selection.candidates, gains, index, with_scores=True)


def run_frequency_static(selection: Selection) -> None:
    """Count the frequencies once, and add the attributes in that order."""
    pairs, candidates = selection.count_row_pairs(), selection.candidates
    gains = pairs.compute_gains(candidates)
    for rank, index in enumerate(selection.ranker.rank_gains(candidates, gains)):
        if not selection.is_unfinished(pairs):
            break
        pairs = _add_candidate(selection, pairs, candidates, gains, index, with_scores=rank == 0)


def _add_candidate(
    selection: Selection, pairs: PairCounts, candidates: Int64Array, gains: Int64Array, index: int, *, with_scores: bool
) -> PairCounts:
    """Add `candidates[index]`, record the step, and return the remaining pairs."""
    attribute = int(candidates[index])
    selection.add([attribute])
    pairs = pairs.condition_on(1 << attribute)
    if selection.is_recording:
        measures = {"frequency": int(gains[index]), "pairs_left": pairs.pair_count}
        scores = zip(candidates.tolist(), gains.tolist(), strict=True) if with_scores else ()
        selection.record_step("add", [attribute], measures, scores)
    return pairs
