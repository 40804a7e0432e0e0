"""What a backend takes and gives for many small fits, and for absorbed effects."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastreg._base.types import Array, Floats

# Bits of a fit's status, as in src/groups/solver.pxi.
UNDETERMINED = 1
INACCURATE = 2
# Up to so many levels are summed for each piece of the rows, as in src/effects/level_tables.pxi.
FEW_LEVELS = 256
PIECE_ROWS = 8192


class Windows(NamedTuple):
    order: Array | None  # of the rows; None if they are in order
    lows: Array | None  # where each row's window begins, in that order; None for `longest` back
    longest: int
    starts: Array | None = None  # where each group begins, in that order
    halflife: float = math.inf  # of a weight, in rows or else on the clock
    clock: Array | None = None  # int64: each row's time, in that order


class GroupOptions(NamedTuple):
    fit_intercept: bool
    drop_missing: bool
    min_rows: int
    precise: bool  # double-double from the start
    scales: Floats  # powers of two that multiply the features, the target and the weights
    epsilon: Floats
    ridge: Floats | None = None  # what is added to each scaled feature's squares


class GroupStatistics(NamedTuple):
    """Views of one array, which the kernels fill. Each has a row for every fit."""

    std_error: Floats  # of θ
    r2: Floats
    residual_sd: Floats
    df: Floats


class GroupResults(NamedTuple):
    theta: Floats  # (fits, n + 1)
    n_obs: Array
    status: Array
    errors: Floats | None  # (fits, n + 4): the statistics, side by side
    centres: Floats | None  # (fits, n + 1): the fitted value at a point, and then that point
    # (fits, k + 2, k), for the k columns z = [1, x, y] − shift. Row j holds the vⱼ for which vⱼ·z
    # is column j less its fit on those before it. Then come the shift, and the inverse of each
    # feature's squares, which is zero for one that the others determine.
    factors: Floats | None = None

    @property
    def statistics(self) -> GroupStatistics:
        assert self.errors is not None
        return GroupStatistics(self.errors[:, :-3], *self.errors[:, -3:].T)

    @staticmethod
    def blank(fits: int, features: int, statistics: bool, centres: bool) -> GroupResults:
        return GroupResults(
            np.empty((fits, features + 1)),
            np.empty(fits, np.int64),
            np.empty(fits, np.uint8),
            np.empty((fits, features + 4)) if statistics else None,
            np.empty((fits, features + 1)) if centres else None,
        )


class SortedCells(NamedTuple):
    """Combinations of the effects' levels, sorted by the largest effect. Its levels are groups."""

    starts: Array  # int64: of each group's cells, and the end of the last
    codes: list[Array]  # int32, for each other effect
    bounds: list[int]  # where each one's levels begin in a table, and where the last end
    weights: Floats | None  # None if each is 1


class Elimination(NamedTuple):
    """An effect's matrix is L·M·Lᵀ. M has the pivots, and the Laplacian of the edges left over."""

    forward: Callable[[Floats], None]  # It multiplies by L⁻¹, in place.
    backward: Callable[[Floats], None]  # likewise, by L⁻ᵀ
    inverse_pivots: Floats  # a column, with zero for levels that are left or end a component
    ends: Array  # int32, (edges, 2)
    weights: Floats


class SlopedCells(NamedTuple):
    """Rows sorted by the largest effect, where effects have slopes.

    A part is the intercepts or one set of slopes of another effect.
    """

    starts: Array  # int64: of each group's rows, and the end of the last
    codes: Array  # int32, (parts, rows)
    bounds: list[int]  # as for SortedCells
    weights: Floats | None
    factors: Floats  # (rows, parts): what multiplies the level's value
    bases: Floats  # (rows, bases): the largest effect's columns, orthonormal within each group
