"""Match stored rules against rows, and combine them into a matrix of rows by decisions.

`premises` is a sparse 0/1 matrix of rules by conditions, and `is_met` is a matrix of conditions by rows.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from satreduce.rules.stored import StoredRules

_CELLS_PER_BATCH = 2**24  # Bounds the rules-by-rows matrices that are held at once.
_VOTE_DECIMALS = 6  # Rounding errors depend on the batch, and must not break a tie.


def find_fired_rules(premises: Any, is_met: NDArray[np.bool_]) -> Any:
    """Return a sparse matrix of rows by rules, with a 1 where the rule matches the row."""
    batch_size = 8 * _CELLS_PER_BATCH // (premises.shape[0] + 1) + 1
    batches = np.hsplit(is_met, range(batch_size, is_met.shape[1], batch_size))
    return sparse.vstack([_match_batch(premises, batch) for batch in batches], "csr")


def _match_batch(premises: Any, is_met: NDArray[np.bool_]) -> Any:
    rule_count, row_count = premises.shape[0], is_met.shape[1]
    # The rows of each condition as a bit set, followed by the set of all rows.
    row_sets = np.packbits(np.vstack([is_met, np.ones(row_count, np.bool_)]), axis=1)
    lengths, matched_rows = np.diff(premises.indptr), row_sets[np.full(rule_count, -1)]
    for index in range(lengths.max(initial=0)):
        is_longer = lengths > index
        matched_rows[is_longer] &= row_sets[premises.indices[premises.indptr[:-1][is_longer] + index]]
    rules, byte_indices = matched_rows.nonzero()
    entries, bits = np.unpackbits(matched_rows[rules, byte_indices][:, None], axis=1).nonzero()
    coordinates = 8 * byte_indices[entries] + bits, rules[entries]
    return sparse.csr_array((np.ones(len(bits)), coordinates), (row_count, rule_count))


def _iter_nearest_votes(
    premises: Any, is_met: NDArray[np.bool_], supports: NDArray[np.float64]
) -> Iterator[NDArray[np.float64]]:
    """Yield, in batches of rows by decisions, the votes of the rules with the fewest violated conditions.

    `supports` is a matrix of rules by decisions. A rule with no satisfied condition does not vote.
    """
    batch_size, lengths = _CELLS_PER_BATCH // 8 // (len(supports) + 1) + 1, np.diff(premises.indptr)[:, None]
    for start in range(0, is_met.shape[1], batch_size):
        met_counts = premises @ is_met[:, start : start + batch_size].astype(np.float32)
        distances = np.where(met_counts > 0, lengths - met_counts, np.inf)
        is_nearest = distances == distances.min(axis=0, initial=len(is_met))
        yield (is_nearest * met_counts / lengths.clip(1)).T @ supports


def compute_support_votes(
    stored: StoredRules, decisions: tuple[str, ...], fired: Any, premises: Any, is_met: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """Return the votes of the `fired` rules or, for a row with none, of the nearest rules.

    The rows on which an approximate rule fails vote too, evenly for the other decisions.
    """
    supports = np.array(
        [[rule.decision_counts.get(value, 0) for value in decisions] for rule in stored.rules], float
    ).reshape(-1, len(decisions))
    failure_counts = (np.array([rule.matched for rule in stored.rules]) - supports.sum(axis=1)).clip(0)
    supports += (supports == 0) * failure_counts[:, None] / max(len(decisions) - 1, 1)
    votes, is_unmatched = fired @ supports, np.diff(fired.indptr) == 0
    votes[is_unmatched] = np.vstack([votes[:0], *_iter_nearest_votes(premises, is_met[:, is_unmatched], supports)])
    return np.asarray(votes.round(_VOTE_DECIMALS))


def compute_weighted_votes(stored: StoredRules, decisions: tuple[str, ...], fired: Any) -> NDArray[np.float64]:
    """Return the probabilities under the model of `weighted_model`."""
    weights = [[(rule.weight or 0) * (value in rule.decision_counts) for value in decisions] for rule in stored.rules]
    intercepts, noise_rate = stored.intercepts or {}, stored.noise_rate or 0
    scores = fired @ np.reshape(weights, (-1, len(decisions))) + [intercepts.get(value, 0) for value in decisions]
    exponentials = np.exp((scores - scores.max(axis=1, keepdims=True)).round(_VOTE_DECIMALS))
    probabilities = exponentials / exponentials.sum(axis=1, keepdims=True)
    return np.asarray((1 - noise_rate) * probabilities + noise_rate / len(decisions))
