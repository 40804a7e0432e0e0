"""Least squares on the dummies of some effects, by working on their levels rather than on rows.

The largest effect and the smallest are eliminated exactly, and so are the levels of few neighbours
in a sparse graph. The rest are left to an iteration.
"""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from fastreg._backends.groupings import SortedCells
from fastreg._backends.protocol import Backend
from fastreg._base.types import Floats
from fastreg._effects.border import BORDER_ERROR, Border, border_of
from fastreg._effects.core import Core, core_of, is_sparse
from fastreg._effects.fewer_cells import movers_diagonal, without_stayers
from fastreg._effects.iteration import FLOOR, Iteration
from fastreg._levels.levels import (
    Levels,
    is_sorted,
    sorted_by_level,
)


class Explained(NamedTuple):
    """The effects explain the weighted products of the means, and then valuesᵀ·right."""

    means: Floats  # of each level of the largest effect
    weights: Floats
    values: Floats  # of the other effects
    right: Floats  # It has their residual added, so that their error counts only by its square.
    level_weights: Floats


class Absorbed(NamedTuple):
    tables: list[Floats]  # for each effect, each level's value for each column
    error: Floats  # of each column's fitted values, as a root mean square
    moved: Floats  # a bound on the root mean square of those fitted values
    converged: bool
    explained: Explained | None = None


def _sorted_cells(levels: list[Levels], weights: Floats | None, backend: Backend) -> SortedCells:
    largest, *rest = levels
    bounds = [0, *accumulate(each.size for each in rest)]
    codes = [each.codes for each in rest]
    if largest.starts is not None or is_sorted(largest.codes):
        return SortedCells(sorted_by_level(largest, backend)[1], codes, bounds, weights)
    halves = [] if weights is None else list(weights.view(np.int32).reshape(-1, 2).T.copy())
    found, starts = backend.sort_codes(largest.codes, largest.size, codes + halves)
    if weights is not None:  # Each travelled as the two halves of its bits.
        weights = np.column_stack(found[-2:]).view(np.float64)[:, 0]
    return SortedCells(starts, found[: len(rest)], bounds, weights)


class Absorber(Iteration):
    """The first effect is the largest. Cells are combinations of levels, and may repeat.

    With `has_extreme_weights` there is no border, and each solve measures how far it moves.
    """

    border: Border | None = None
    core: Core | None = None

    def __init__(
        self,
        levels: list[Levels],
        weights: Floats | None,
        has_extreme_weights: bool,
        backend: Backend,
    ) -> None:
        self.backend = backend
        self.has_extreme_weights = has_extreme_weights
        self.cells = _sorted_cells(levels, weights, backend) if len(levels) > 1 else None
        self.is_prepared = False

    def _prepare(self, cells: SortedCells, level_weights: Floats) -> None:
        if not self.has_extreme_weights:
            self.border = border_of(cells, level_weights[:, 0], self.backend)
        large = self.border.large if self.border else cells
        self.iterated = without_stayers(large, self.backend) if large.codes else large
        self.diagonal = level_weights[: large.bounds[-1]]
        if is_sparse(self.iterated):
            elimination = self.backend.eliminate(self.iterated, 0, True)
            core = self.core = core_of(elimination, self.border, self.backend)
            self.iterated, self.border, self.diagonal = core.cells, core.border, core.diagonal
        elif self.iterated is not large and not self.has_extreme_weights:
            # A level's weight counts its stayers too, and so is a poor scale for it.
            own = movers_diagonal(self.iterated, self.backend)
            self.diagonal = np.where(own > 0, own, self.diagonal)
        self.is_prepared = True

    def solve(self, sums: list[Floats], spread: Floats, on_step: Callable[[int], None]) -> Absorbed:
        """Find the effects from Σw·[1, z] by level, and each column's root mean square.

        It overwrites the sums.
        """
        backend = self.backend
        weights = sums[0][:, :1]
        means = sums[0][:, 1:]
        backend.divide_rows(means, weights, means)
        if self.cells is None:
            nothing = np.zeros((0, len(spread)))
            explained = Explained(means, weights, nothing, nothing, nothing[:, :1])
            return Absorbed([means], FLOOR * spread, spread, True, explained)
        others = np.vstack(sums[1:])
        level_weights = others[:, :1]
        weight = sums[-1][:, 0].sum()
        if not self.is_prepared:
            self._prepare(self.cells, level_weights)
        # Small effects that have the same shares of every group move no group against another.
        border = self.border
        swept = border.large if border and border.shares is not None else self.cells
        n_swept = swept.bounds[-1]
        right = others[:, 1:].copy()
        if n_swept:
            right[:n_swept] -= backend.sweep_means(swept, means)
        if border and border.shares is not None:
            right[n_swept:] -= np.outer(border.shares, sums[-1][:, 1:].sum(axis=0))

        scale = np.where(spread > 0, spread, 1)
        residual = right / scale
        values, left, converged = self._solve_graph(residual, weight, on_step)
        moved = spread
        if self.has_extreme_weights:
            # The fitted values' squares are those of the means, and those that the others add.
            added = abs(backend.column_dots(values, right / scale))
            moved = spread * np.sqrt((weights[:, 0] @ (means / scale) ** 2 + added) / weight)
        values *= scale
        tables = [backend.group_effects(swept, values[:n_swept], means) if n_swept else means]
        tables += [values[low:high] for low, high in pairwise(self.cells.bounds)]
        explained = Explained(means, weights, values, right + residual * scale, level_weights)
        error = spread * (FLOOR + np.sqrt(left / weight))
        return Absorbed(tables, error, moved, converged, explained)

    def _solve_graph(
        self, residual: Floats, weight: float, on_step: Callable[[int], None]
    ) -> tuple[Floats, Floats, bool]:
        """Do as `_iterate` does, with any levels outside the core eliminated first."""
        if (core := self.core) is None:
            return self._solve_others(residual, weight, on_step)
        reduced = core.reduced(residual)
        values, left, converged = self._solve_others(reduced, weight, on_step)
        values = core.expanded(residual, values)
        core.spread(reduced, residual)
        return values, left, converged

    def _solve_others(
        self, residual: Floats, weight: float, on_step: Callable[[int], None]
    ) -> tuple[Floats, Floats, bool]:
        """Do as `_iterate` does, with any small effects eliminated first."""
        border = self.border
        n = len(border.across if border else residual)
        large = residual[:n]
        values, left, converged = large, np.zeros(residual.shape[1]), True
        if n:
            if border:
                large -= border.towards_large(border.inverse @ residual[n:])
            values, left, converged = self._iterate(large, self.diagonal, weight, on_step)
        if border is None:
            return values, left, converged
        values = np.vstack([values, border.small_values(residual[n:], values)])
        residual[n:] = 0
        return values, left + BORDER_ERROR**2 * weight / border.least_eigenvalue, converged

    def _product(self, direction: Floats) -> Floats:
        product = self.backend.sweep_cells(self.iterated, direction)
        if self.border:
            product -= self.border.through_small(direction)
        return product
