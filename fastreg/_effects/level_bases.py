"""Within each level, the columns on which an effect has slopes are made orthogonal."""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

import numpy as np

from fastreg._backends.blocks import Block
from fastreg._backends.lazy_columns import LessLevels, LevelTable, written_out
from fastreg._backends.protocol import Backend
from fastreg._backends.side_by_side import in_slices
from fastreg._base.twofold import EPSILON
from fastreg._base.types import Array, Floats
from fastreg._inputs.arrays import from_array
from fastreg._inputs.conversion import as_floats
from fastreg._levels.levels import Levels, first_rows
from fastreg._storage.codec import array, record

# As a share of the terms that cancel in it: a smaller remainder is rounding.
NOTHING_LEFT = 64 * EPSILON
# The same for a new row, which is then taken to obey what its level's rows obeyed.
NO_BREACH = 1e-8


def _moved(column: Array, anchors: Floats, codes: Array) -> Floats:
    """Return a column less its level's anchor. Long integers lose no digit on the way."""
    if column.dtype.kind in "iu" and column.itemsize == 8:
        low = column & 2047
        return ((column - low) - anchors.take(codes)) + low
    return as_floats(column) - anchors.take(codes)


class LevelBases(NamedTuple):
    """In a level, basis j is scalesⱼ · mixingⱼ·[1, columns − anchors].

    Its weighted mean square there is 1. Its scale is zero if the columns before it determine it.
    """

    anchors: Floats  # (slopes, levels)
    mixing: Floats  # (slopes, 1 + slopes, levels)
    scales: Floats  # (slopes, levels)

    def _terms(self, j: int, codes: Array, moved: list[Floats]) -> list[Floats]:
        earlier = [self.mixing[j, 1 + i].take(codes) * moved[i] for i in range(j)]
        return [moved[j], *earlier, self.mixing[j, 0].take(codes)]

    def at(self, codes: Array, columns: list[Array], threads: int) -> list[Floats]:
        """Return each basis, for rows of these levels."""
        bases = [np.empty(len(codes)) for _ in columns]

        def fill(rows: slice) -> None:
            own = codes[rows].astype(np.intp)
            moved = [_moved(x[rows], a, own) for x, a in zip(columns, self.anchors, strict=True)]
            for j, basis in enumerate(bases):
                basis[rows] = reduce(np.add, self._terms(j, own, moved)) * self.scales[j].take(own)

        in_slices(fill, len(codes), threads)
        return bases

    def breaches(self, codes: Array, columns: list[Array]) -> Array:
        """Return whether each row needs a slope that its level's rows did not determine."""
        is_broken = np.zeros(len(codes), bool)
        for j in np.flatnonzero(~self.scales.all(axis=1)).tolist():
            rows = np.flatnonzero(self.scales[j].take(codes) == 0)
            own = codes[rows]
            moved = [_moved(x[rows], a, own) for x, a in zip(columns, self.anchors, strict=True)]
            terms = self._terms(j, own, moved)
            rounding = 4 * from_array("x", columns[j]).epsilon[0] * abs(self.anchors[j].take(own))
            is_broken[rows] |= abs(sum(terms)) > NO_BREACH * sum(map(abs, terms)) + rounding
        return is_broken

    def plainly(self, values: Floats) -> tuple[Floats, Floats]:
        """Return each level's intercept and slopes on the columns, from those on the bases."""
        both = np.einsum("jl,jil->il", values * self.scales, self.mixing)
        return both[0] - (both[1:] * self.anchors).sum(axis=0), both[1:]


BASES = record(
    LevelBases,
    anchors=array("slopes", "levels"),
    mixing=array("slopes", "slopes + 1", "levels"),
    scales=array("slopes", "levels"),
)


def level_bases(
    levels: Levels,
    columns: list[Array],
    weights: Floats | None,
    has_intercept: bool,
    backend: Backend,
) -> tuple[LevelBases, float]:
    """Return the bases by Gram and Schmidt's method, and the most that they magnify rounding."""
    codes = levels.codes
    count = len(columns)
    totals = levels.counts() if weights is None else np.bincount(codes, weights)

    def means(a: Floats, b: Floats | None) -> Floats:
        factors = weights if b is None else b
        if b is not None and weights is not None:
            factors = weights * b
        block = Block.of_matrix(a[:, None])
        return backend.level_sums(block, codes, levels.size, np.zeros(1), factors)[:, 1] / totals

    def less(column: Floats, values: Floats, factor: Floats | None) -> Floats:
        table = LevelTable(codes, values[:, None], None if factor is None else factor[:, None])
        return written_out(LessLevels(column[:, None], [table], 0), backend.threads)

    anchors = np.zeros((count, levels.size))
    if has_intercept:
        firsts = first_rows(levels)
        anchors[:] = [as_floats(column[firsts]) for column in columns]
    bases = LevelBases(anchors, np.zeros((count, 1 + count, levels.size)), np.zeros_like(anchors))
    sizes = np.zeros_like(anchors)
    done: list[Floats] = []
    growth = 1.0
    for j, column in enumerate(columns):
        left = np.empty(len(codes))

        def move(rows: slice, j: int = j, left: Floats = left) -> None:
            left[rows] = _moved(columns[j][rows], anchors[j], codes[rows])

        in_slices(move, len(codes), backend.threads)
        sizes[j] = np.sqrt(means(left, left))
        if not np.isfinite(sizes[j]).all():
            raise ValueError("the squares of a column of slopes overflow float64; rescale it")
        mixing = bases.mixing[j]
        mixing[1 + j] = 1
        for _ in range(2 if j else 1):  # A second turn removes what rounding left of the first.
            if has_intercept:
                mean = means(left, None)
                left = less(left, mean, None)
                mixing[0] -= mean
            for i, basis in enumerate(done):
                slope = means(left, basis)
                left = less(left, slope, basis)
                mixing -= slope * bases.scales[i] * bases.mixing[i]
        spread = np.sqrt(means(left, left))
        cancelled = (abs(mixing[1:]) * sizes).sum(axis=0)
        stored = from_array("x", column).epsilon[0] * (abs(mixing[1:] * anchors).sum(0) + cancelled)
        is_own = spread > NOTHING_LEFT * cancelled + stored
        np.divide(1, spread, out=bases.scales[j], where=is_own)
        growth = max(growth, (cancelled * bases.scales[j]).max())
        if j + 1 < count:
            done.append(left * bases.scales[j].take(codes))
    return bases, growth
