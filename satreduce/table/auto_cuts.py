"""Cuts for the methods that discretise without being asked to."""

import numpy as np

from satreduce.runtime.context import SolveContext
from satreduce.table.column_kinds import is_measurement, select_columns
from satreduce.table.cuts import Cuts
from satreduce.table.discretize import choose_cuts
from satreduce.table.model import Table, require_decision

_MAX_ROWS = 50_000


def choose_coarse_cuts(table: Table, context: SolveContext, cuts_codes: bool = False) -> Cuts:
    """Return the cuts of "mdl" for the measurements and, if `cuts_codes`, for the integer codes too.

    An attribute that gets no cut may matter together with others, so a measurement is then split at its median, and
    codes stay as they are.
    """
    table = select_columns(table, lambda column: is_measurement(column) or (cuts_codes and len(column.values) > 2))
    cuts = {name: points for name, points in choose_cuts(table, "mdl", (), context).items() if points}
    uncut = select_columns(table, lambda column: column.name not in cuts and is_measurement(column))
    cuts |= choose_cuts(uncut, "quantile:2", (), context)
    return Cuts({name: cuts[name] for name in table.attributes if name in cuts})


def choose_fine_cuts(table: Table, context: SolveContext) -> Cuts:
    """Return the cuts of both "mdl" and "quantile:16" for the measurements, as thresholds to choose from."""
    table, decision = select_columns(table, is_measurement), require_decision(table, "a threshold")
    if table.n_rows > _MAX_ROWS:  # Sample only the large classes, so that each class still gets its cuts.
        fractions = _MAX_ROWS / len(decision.values) / np.bincount(decision.codes)[decision.codes]
        table = table.take(np.random.RandomState(0).rand(table.n_rows) < fractions)
    by_entropy, by_quantile = (choose_cuts(table, method, (), context) for method in ("mdl", "quantile:16"))
    return Cuts({name: sorted({*points, *by_quantile[name]}) for name, points in by_entropy.items()})
