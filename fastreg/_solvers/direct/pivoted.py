"""A pivoted LDLᵀ factorisation in double-double that stops at the rank."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._base.twofold import Twofold
from fastreg._base.types import Array, Floats


class PivotedFactor(NamedTuple):
    """Rows are in the order of `order`: the basis, the dependent columns, then the targets."""

    order: Array
    rank: int
    lower: Twofold  # (rows, rank)
    remainder: Floats  # D for the basis; for the rest, the squares that the basis leaves
    inverse: Floats  # of the basis's rows of L, in float64

    def regressions(self, backend: Backend) -> Twofold:
        """Return the coefficients on the basis, for each row that is not in it."""
        upper = Twofold(np.ascontiguousarray(self.lower[: self.rank].T.parts))
        solved = self.lower[self.rank :].copy()
        for i in reversed(range(self.rank - 1)):
            solved[:, i] -= backend.inner(solved[:, i + 1 :], upper[i : i + 1, i + 1 :])[:, 0]
        return solved

    def whitener(self) -> Floats:
        """Return W, such that WᵀW is the inverse of the basis's matrix."""
        return self.inverse / np.sqrt(self.remainder[: self.rank, None])


def factorise(
    column_of: Callable[[int], Twofold],
    diagonal: Twofold,
    tolerance: Floats,
    max_rank: int,
    backend: Backend,
) -> PivotedFactor:
    """Factor the first len(tolerance) columns. Further rows are targets, to regress on them.

    A column stays out of the basis if, with v the combination of it and the basis that comes
    nearest to zero, ‖Xv‖ ≤ ‖v∘tolerance‖. The column that stands furthest above its own
    tolerance goes next, so the columns' order does not matter.
    """
    rows = len(diagonal.hi)
    candidates = len(tolerance)
    rank = 0
    max_rank = min(max_rank, candidates)
    order = np.arange(rows)
    left = diagonal.copy()
    lower = Twofold.zeros(rows, max_rank)
    inverse = np.zeros((max_rank, max_rank))
    floor = np.maximum(tolerance, 1e-150)

    def swap(i: int, j: int) -> None:
        order[[i, j]] = order[[j, i]]
        left[[i, j]] = left[[j, i]]
        lower[[i, j], :rank] = lower[[j, i], :rank]

    while rank < min(candidates, max_rank):
        clearance = np.sqrt(left.hi[rank:candidates].clip(0)) / floor[order[rank:candidates]]
        if clearance.max() <= 1:
            break
        swap(rank, rank + int(clearance.argmax()))
        combination = np.r_[-lower.hi[rank, :rank] @ inverse[:rank, :rank], 1]
        if left.hi[rank] <= ((combination * tolerance[order[: rank + 1]]) ** 2).sum():
            candidates -= 1
            swap(rank, candidates)
            continue
        inverse[rank, : rank + 1] = combination
        weighted = lower[rank : rank + 1, :rank] * left[:rank]
        column = column_of(order[rank])[order[rank + 1 :]]
        column -= backend.inner(lower[rank + 1 :, :rank], weighted)[:, 0]
        lower[rank + 1 :, rank] = column / left[rank]
        lower.hi[rank, rank] = 1
        left[rank + 1 :] -= column * lower[rank + 1 :, rank]
        rank += 1
    return PivotedFactor(order, rank, lower[:, :rank], left.hi, inverse[:rank, :rank])


def solve_definite(matrix: Twofold, right: Twofold, backend: Backend) -> Twofold:
    """Return each row of `right` times the inverse of a positive definite matrix."""
    size = len(matrix.hi)
    stacked = Twofold(np.concatenate([matrix.parts, right.parts], axis=1))
    diagonal = Twofold.zeros(len(stacked.hi))
    diagonal[:size] = matrix[np.diag_indices(size)]
    factor = factorise(lambda j: stacked[:, j], diagonal, np.zeros(size), size, backend)
    solved = Twofold.zeros(*right.hi.shape)
    solved[:, factor.order[: factor.rank]] = factor.regressions(backend)[size - factor.rank :]
    return solved
