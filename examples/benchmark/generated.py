"""Generated tables, each determined by its seed."""

from dataclasses import replace

import numpy as np

import satreduce as sr


def make_uniform_table(row_count, attribute_count, value_count, seed):
    rng = np.random.default_rng(seed)
    cells = rng.integers(0, value_count, (row_count, attribute_count))
    return sr.Table.from_arrays(cells, rng.integers(0, 2, row_count))


def make_sparse_table(clause_count, attribute_count, density, seed):
    """Return a table with random clauses: one row of zeros must be separated from all other rows."""
    cells = np.random.default_rng(seed).random((clause_count + 1, attribute_count)) < density
    cells[0] = False
    return sr.Table.from_arrays(cells.astype(np.int8), np.arange(clause_count + 1) > 0)


def make_gaussian_table(row_count, attribute_count, seed):
    """Return three classes of normally distributed points, whose centres differ on every third attribute."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(3, attribute_count)) * (np.arange(attribute_count) % 3 == 0)
    labels = rng.integers(0, 3, row_count)
    cells = (centres[labels] + rng.normal(size=(row_count, attribute_count))).round(4)
    return replace(sr.Table.from_arrays(cells, labels), name=f"gaussian-{row_count}x{attribute_count}")


def make_planted_table(row_count, attribute_count):
    """Return a table that has the same four reducts at any large `row_count`, although most of its rows differ.

    Attributes 0 to 5 determine the decision, and 9 and 10 copy two of them. Attributes 6 to 8 are noise, and those
    from 11 on are functions of that noise.
    """
    rng = np.random.default_rng(0)
    cells = np.empty((row_count, attribute_count), np.uint8, order="F")
    for attribute in range(9):
        cells[:, attribute] = rng.integers(0, 4 if attribute < 6 else 16, row_count)
    cells[:, 9:11] = cells[:, :2]
    for attribute in range(11, attribute_count):
        noise = cells[:, 6 + attribute % 3] * 16 + cells[:, 6 + (attribute + 1) % 3]
        cells[:, attribute] = rng.integers(0, 4, 256)[noise]
    return sr.Table.from_arrays(cells, cells[:, :6].sum(axis=1) % 4)


def add_missing_cells(table, fraction):
    cells = table.codes.T.astype(float)
    cells[np.random.default_rng(0).random(cells.shape) < fraction] = np.nan
    return sr.Table.from_arrays(cells, table.decision.codes)


def iter_families(seed):
    """Yield named tables that grow in rows, in attributes and in clause density."""
    for row_count in (100, 1000, 10_000, 100_000):
        yield f"rows-{row_count}", make_uniform_table(row_count, 24, 6, seed)
    for attribute_count in (20, 200, 2000):
        yield f"attributes-{attribute_count}", make_uniform_table(80, attribute_count, 3, seed)
    for density in (0.02, 0.04, 0.08, 0.16, 0.3, 0.6):
        yield f"density-{density}", make_sparse_table(120 if density < 0.2 else 1000, 90, density, seed)


def iter_discretisations(table):
    """Yield named discretisations of `table`, if it is small and most of its columns are continuous."""
    continuous_count = sum(column.numeric and len(column.values) > 20 for column in table.columns)
    if len(table.columns) < min(2 * continuous_count, 100) and table.n_rows < 10_000:
        for method in ("quantile:4", "uniform:7", "mdl"):
            yield f"{table.name}/{method}", sr.discretize(table, method)[0]
