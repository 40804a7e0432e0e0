"""Fewer cells that have the same matrix, so that each step of the iteration costs less."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise
from typing import TypeVar

import numpy as np

from fastreg._backends.groupings import SortedCells
from fastreg._backends.protocol import Backend
from fastreg._backends.side_by_side import in_slices, side_by_side
from fastreg._base import thresholds
from fastreg._base.types import Array, Floats
from fastreg._levels.levels import first_rows, levels_of
from fastreg._levels.values import Values

# The cells are replaced if no more than this share of them is then left.
LEAST_SAVING = 0.8
SAMPLED_CELLS = 4096

T = TypeVar("T")


def _differ_from_the_next(cells: SortedCells, rows: slice) -> Array:
    return reduce(np.logical_or, (own[1:][rows] != own[:-1][rows] for own in cells.codes))


def _in_pieces(call: Callable[[SortedCells], T], cells: SortedCells, threads: int) -> list[T]:
    """Make a call for each piece of whole groups."""

    def of_piece(low: int, high: int) -> T:
        starts = cells.starts[low : high + 1]
        own = slice(starts[0], starts[-1])
        codes = [each[own] for each in cells.codes]
        weights = None if cells.weights is None else cells.weights[own]
        return call(SortedCells(starts - starts[0], codes, cells.bounds, weights))

    marks = np.append(np.arange(0, cells.starts[-1], thresholds.SLICE_ROWS), cells.starts[-1])
    edges = dict.fromkeys(np.searchsorted(cells.starts, marks).tolist())
    return side_by_side([partial(of_piece, *pair) for pair in pairwise(edges)], threads)


def _moves(cells: SortedCells) -> list[Array]:
    """Return whether each run that is kept begins a group, its weight, and its codes."""
    begins_group = np.zeros(cells.starts[-1] + 1, bool)
    begins_group[cells.starts] = True
    is_first = begins_group.copy()
    is_first[1:-1] |= _differ_from_the_next(cells, slice(None))
    firsts = np.flatnonzero(is_first)
    begins_group = begins_group[firsts]
    kept = np.flatnonzero(~(begins_group[:-1] & begins_group[1:]))
    weights = (
        np.diff(firsts) if cells.weights is None else np.add.reduceat(cells.weights, firsts[:-1])
    )
    rows = firsts[kept]
    return [
        begins_group[kept],
        weights[kept].astype(np.float64),
        *(own[rows] for own in cells.codes),
    ]


def without_stayers(cells: SortedCells, backend: Backend) -> SortedCells:
    """Join each run of equal cells. A group of one run adds nothing to the matrix, and goes."""
    step = int(cells.starts[-1]) // SAMPLED_CELLS | 1
    sample = _differ_from_the_next(cells, slice(None, None, step))
    if np.count_nonzero(sample) >= LEAST_SAVING * len(sample):
        return cells
    pieces = _in_pieces(_moves, cells, backend.threads)
    joins = [partial(np.concatenate, each) for each in zip(*pieces, strict=True)]
    begins_group, weights, *codes = side_by_side(joins, min(backend.threads, len(pieces)))
    if not len(weights):
        return cells
    starts = np.append(np.flatnonzero(begins_group), len(weights))
    return SortedCells(starts, codes, cells.bounds, weights)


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


def _less_own_shares(cells: SortedCells) -> Floats:
    weights = cells.weights
    assert weights is not None
    totals = np.repeat(np.add.reduceat(weights, cells.starts[:-1]), np.diff(cells.starts))
    return weights * (1 - weights / totals)


def movers_diagonal(cells: SortedCells, backend: Backend) -> Floats:
    """Return the matrix's diagonal, as a column. It is too large where a group repeats a level."""
    own = np.concatenate(_in_pieces(_less_own_shares, cells, backend.threads))
    return backend.sweep_means(cells._replace(weights=own), np.ones((len(cells.starts) - 1, 1)))
