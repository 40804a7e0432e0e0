"""Sums for each distinct combination of some levels, as a value that merges."""

from typing import NamedTuple

import numpy as np

from fastreg._backends.blocks import Block
from fastreg._backends.protocol import Backend
from fastreg._base import thresholds
from fastreg._base.types import Array, Floats
from fastreg._levels.levels import Levels, combinations
from fastreg._levels.lookup import stacked
from fastreg._levels.values import Values


class LevelTotals(NamedTuple):
    levels: list[Levels]  # Each has a code for each combination.
    sums: Floats  # It has a row for each combination.


# Totals that have yet to be matched with each other. Matching them at every merge would cost the
# count of parts times the count of levels.
Tally = tuple[LevelTotals, ...]


def count_by_level(levels: Levels) -> Tally:
    counts = levels.counts()[:, None].astype(np.float64)
    return (LevelTotals([Levels.one_row_each(levels.columns)], counts),)


def settled(tally: Tally, backend: Backend) -> LevelTotals:
    """Return one row of sums for each distinct combination."""
    if len(tally) == 1:
        return tally[0]
    columns = zip(*(totals.levels for totals in tally), strict=True)
    distinct, rows = combinations([stacked(list(parts), backend) for parts in columns], backend)
    unmatched = np.concatenate([totals.sums for totals in tally])
    if 0 < unmatched.shape[1] <= thresholds.NARROW_COLUMNS:
        added = [np.bincount(rows.codes, column, rows.size) for column in unmatched.T]
        return LevelTotals(distinct, np.column_stack(added))
    block = Block.of_matrix(unmatched)
    sums = backend.level_sums(block, rows.codes, rows.size, np.zeros(block.features), None)
    return LevelTotals(distinct, sums[:, 1:])


def add_tallies(backend: Backend, first: Tally, second: Tally) -> Tally:
    tally = first + second
    sizes = [len(totals.sums) for totals in tally]
    if tally and sum(sizes[1:]) > sizes[0]:
        return (settled(tally, backend),)
    return tally


def add_each(backend: Backend, first: list[Tally], second: list[Tally]) -> list[Tally]:
    """Add two lists of tallies in pairs. An empty list stands for no rows."""
    if not (first and second):
        return first or second
    return [add_tallies(backend, *pair) for pair in zip(first, second, strict=True)]


def counted_values(tally: Tally, backend: Backend) -> tuple[Values, Array]:
    """Return the levels of one column, and their counts, from sums of `count_by_level`."""
    (levels,), counts = settled(tally, backend)
    return levels.values.take(levels.codes), counts[:, 0].astype(np.int64)
