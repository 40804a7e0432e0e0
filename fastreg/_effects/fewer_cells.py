"""Fewer cells that have the same matrix, so that each step of the iteration costs less."""

from functools import reduce

import numpy as np

from fastreg._backends.groupings import SortedCells
from fastreg._backends.protocol import Backend
from fastreg._backends.side_by_side import in_slices
from fastreg._base.types import Array, Floats
from fastreg._levels.levels import first_rows, levels_of
from fastreg._levels.values import Values

# The cells are replaced if no more than this share of them is then left.
LEAST_SAVING = 0.8
SAMPLED_CELLS = 4096


def _differ_from_the_next(cells: SortedCells, rows: slice) -> Array:
    return reduce(np.logical_or, (own[1:][rows] != own[:-1][rows] for own in cells.codes))


def without_stayers(cells: SortedCells, backend: Backend) -> SortedCells:
    """Join each run of equal cells. A group of one run adds nothing to the matrix, and goes."""
    count = int(cells.starts[-1])
    sample = _differ_from_the_next(cells, slice(None, None, count // SAMPLED_CELLS | 1))
    if np.count_nonzero(sample) >= LEAST_SAVING * len(sample):
        return cells
    is_first = np.empty(count + 1, bool)

    def mark(rows: slice) -> None:
        is_first[1:-1][rows] = _differ_from_the_next(cells, rows)

    in_slices(mark, count - 1, backend.threads)
    is_first[cells.starts] = True
    firsts = backend.unmasked_rows(~is_first)
    begins_group = np.zeros(count + 1, bool)
    begins_group[cells.starts] = True
    begins_group = begins_group[firsts]
    kept = np.flatnonzero(~(begins_group[:-1] & begins_group[1:]))
    if not len(kept):
        return cells
    weights = (
        np.diff(firsts) if cells.weights is None else np.add.reduceat(cells.weights, firsts[:-1])
    )
    return SortedCells(
        np.append(np.flatnonzero(begins_group[kept]), len(kept)),
        [own[firsts[kept]] for own in cells.codes],
        cells.bounds,
        weights[kept].astype(np.float64),
    )


def distinct_groups(cells: SortedCells, backend: Backend) -> SortedCells:
    """Return one of each set of groups with the same cells, with their count as its weight.

    Groups are compared by a hash of 64 bits.
    """
    if cells.weights is not None:
        return cells
    rng = np.random.default_rng(0)
    keys = [rng.integers(0, 2**63, size) * 2 + 1 for size in np.diff(cells.bounds)]
    hashes = np.empty(cells.starts[-1], np.int64)

    def hash_cells(rows: slice) -> None:
        pairs = zip(keys, cells.codes, strict=True)
        hashes[rows] = reduce(np.multiply, (own[codes[rows]] for own, codes in pairs))

    in_slices(hash_cells, len(hashes), backend.threads)
    alike = levels_of(Values(np.add.reduceat(hashes, cells.starts[:-1])), backend)
    if alike.size > LEAST_SAVING * len(alike):
        return cells
    copies = np.zeros(len(alike))
    copies[first_rows(alike)] = alike.counts()
    kept = np.flatnonzero(copies)
    lengths = np.diff(cells.starts)[kept]
    starts = np.append(0, np.cumsum(lengths))
    rows = np.repeat(cells.starts[kept] - starts[:-1], lengths) + np.arange(starts[-1])
    codes = [own[rows] for own in cells.codes]
    return SortedCells(starts, codes, cells.bounds, np.repeat(copies[kept], lengths))


def movers_diagonal(cells: SortedCells) -> Floats:
    """Return the matrix's diagonal, as a column. It is too large where a group repeats a level."""
    assert cells.weights is not None
    totals = np.repeat(np.add.reduceat(cells.weights, cells.starts[:-1]), np.diff(cells.starts))
    own = cells.weights * (1 - cells.weights / totals)
    pairs = zip(cells.codes, np.diff(cells.bounds), strict=True)
    by_effect: list[Array] = [np.bincount(codes, own, size) for codes, size in pairs]
    return np.concatenate(by_effect)[:, None]
