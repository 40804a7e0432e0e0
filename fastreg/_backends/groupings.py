"""What a backend takes and gives for many small fits, and for absorbed effects."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastreg._base.types import Array, Floats

# Bits of a fit's status, as in src/groups/solver.pxi.
UNDETERMINED = 1
INACCURATE = 2


class Windows(NamedTuple):
    order: Array | None  # of the rows; None if they are in order
    lows: Array | None  # where each row's window begins, in that order; None for `longest` back
    longest: int
    decay: float  # of a weight, for each row back


class GroupOptions(NamedTuple):
    fit_intercept: bool
    drop_missing: bool
    min_rows: int
    precise: bool  # double-double from the start
    scales: Floats  # powers of two that multiply the features, the target and the weights
    epsilon: Floats
    ridge: Floats | None = None  # what is added to each scaled feature's squares


class GroupResults(NamedTuple):
    theta: Floats  # (fits, n + 1)
    n_obs: Array
    status: Array
    errors: Floats | None  # (fits, n + 3): θ's standard errors, R² and the residual sd
    centres: Floats | None  # (fits, n + 1): the fitted value at a point, and then that point

    @staticmethod
    def blank(fits: int, features: int, statistics: bool, centres: bool) -> GroupResults:
        return GroupResults(
            np.empty((fits, features + 1)),
            np.empty(fits, np.int64),
            np.empty(fits, np.uint8),
            np.empty((fits, features + 3)) if statistics else None,
            np.empty((fits, features + 1)) if centres else None,
        )


class SortedCells(NamedTuple):
    """Combinations of the effects' levels, sorted by the largest effect. Its levels are groups."""

    starts: Array  # int64: of each group's cells, and the end of the last
    codes: list[Array]  # int32, for each other effect; their levels are numbered in one sequence
    bounds: list[int]  # where each other effect's levels begin, and where the last end
    weights: Floats | None  # None if each is 1
