"""Least squares on the dummies of some effects, by iterating on their levels rather than on rows.

The largest effect is eliminated exactly. The others are solved by conjugate gradients, for all the
columns at once. Jacobi scaling serves a well-connected design; if that proves slow, each effect
gets an approximate factor of its graph.
"""

from collections.abc import Callable
from functools import reduce
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from fastreg._backends.groupings import SortedCells
from fastreg._backends.protocol import Backend
from fastreg._backends.side_by_side import in_slices
from fastreg._base import thresholds
from fastreg._base.twofold import EPSILON
from fastreg._base.types import Array, Floats
from fastreg._levels.levels import Levels, first_rows, gathered, levels_of, recoded, sorted_by_level
from fastreg._levels.values import Values
from fastreg._solvers.iterative.curvature import least_ritz_value

# Of the residual's first norm. A slope's error is of the order of its square.
TOLERANCE = 1e-10
# Of a column's norm: a smaller residual is the rounding of the sums, and may have no solution.
FLOOR = 64 * EPSILON
# Below this share of that norm, a residual that rises has met its floor too.
LOOSE_FLOOR = 1e-11
MAX_STEPS = 2000
# Building the factors costs about as much as this many steps, with those that follow it.
STEPS_WORTH_A_FACTOR = 30
TRIAL_STEPS = 4
# Groups that repeat are joined if no more than this share of them is then left.
LEAST_SAVING = 0.8
# A few steps may not show the least eigenvalue, so it is never taken to be above this.
ASSUMED_EIGENVALUE = 1e-2


class Absorbed(NamedTuple):
    tables: list[Floats]  # for each effect, each level's value for each column
    error: Floats  # of each column's fitted values, as a root mean square
    moved: Floats  # a bound on the root mean square of those fitted values
    converged: bool


def _ratios(top: Floats, bottom: Floats, where: Array) -> Floats:
    return np.divide(top, bottom, out=np.zeros_like(top), where=where)


def _distinct_groups(cells: SortedCells, backend: Backend) -> SortedCells:
    """Return one of each set of groups with the same cells, such as those who stay at one firm.

    Their count is its weight. Groups are compared by a hash of 64 bits.
    """
    if cells.weights is not None:
        return cells
    keys = np.random.default_rng(0).integers(0, 2**63, cells.bounds[-1]) * 2 + 1
    hashes = np.empty(cells.starts[-1], np.int64)

    def hash_cells(rows: slice) -> None:
        hashes[rows] = reduce(np.multiply, (keys[codes[rows]] for codes in cells.codes))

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


class Absorber:
    """The first effect is the largest. Cells are combinations of levels, and may repeat."""

    def __init__(
        self, levels: list[Levels], weights: Floats | None, measures_moves: bool, backend: Backend
    ) -> None:
        self.backend = backend
        self.measures_moves = measures_moves
        self.solvers: list[tuple[slice, Callable[[Floats], None]]] | None = None
        largest, *rest = levels
        if not rest:
            return
        bounds = [0, *accumulate(each.size for each in rest)]
        others = [
            recoded(each.codes, low + np.arange(each.size), backend) if low else each.codes
            for each, low in zip(rest, bounds, strict=False)
        ]
        order, starts = sorted_by_level(largest, backend)
        if order is not None:
            others = [gathered(own, order, backend.threads) for own in others]
            weights = None if weights is None else weights[order]
        self.cells = SortedCells(starts, others, bounds, weights)
        self.distinct_cells = self.cells  # They have the same matrix, and may be fewer.

    def solve(self, sums: list[Floats], spread: Floats, on_step: Callable[[int], None]) -> Absorbed:
        """Find the effects from Σw·[1, z] by level, and each column's root mean square.

        It overwrites the sums.
        """
        backend = self.backend
        weights = sums[0][:, :1]
        means = sums[0][:, 1:]
        backend.divide_rows(means, weights, means)
        if len(sums) == 1:
            return Absorbed([means], FLOOR * spread, spread, True)
        others = np.vstack(sums[1:])
        scale = np.where(spread > 0, spread, 1)
        weight = sums[-1][:, 0].sum()
        right = backend.sweep_cells(self.cells, np.zeros((len(others), len(scale))), means)
        backend.combine_tables(others[:, 1:], 1 / scale, right, -1 / scale, right)
        first = right.copy() if self.measures_moves else None
        values, left, converged = self._iterate(right, others[:, :1], weight, on_step)
        moved = spread
        if first is not None:
            # The fitted values' squares are those of the means, and those that the others add.
            explained = weights[:, 0] @ (means / scale) ** 2 + abs(
                backend.column_dots(values, first)
            )
            moved = spread * np.sqrt(explained / weight)
        backend.combine_tables(values, scale, values, np.zeros_like(scale), values)
        tables = [backend.group_effects(self.cells, values, means)]
        tables += [values[low:high] for low, high in pairwise(self.cells.bounds)]
        return Absorbed(tables, spread * (FLOOR + np.sqrt(left / weight)), moved, converged)

    def _product(self, direction: Floats) -> Floats:
        return self.backend.sweep_cells(self.distinct_cells, direction, None)

    def _escalate(self) -> None:
        cells = self.distinct_cells = _distinct_groups(self.cells, self.backend)
        self.solvers = [
            (slice(low, high), self.backend.graph_solver(cells, effect))
            for effect, (low, high) in enumerate(pairwise(cells.bounds))
            if high - low > thresholds.FEW_LEVELS
        ]

    def _precondition(self, residual: Floats, diagonal: Floats, scaled_out: Floats) -> None:
        self.backend.divide_rows(residual, diagonal, scaled_out)
        for levels, solve in self.solvers or ():
            scaled_out[levels] = residual[levels]
            solve(scaled_out[levels])

    def _iterate(
        self, residual: Floats, diagonal: Floats, weight: float, on_step: Callable[[int], None]
    ) -> tuple[Floats, Floats, bool]:
        """Solve for columns that have a mean square of 1.

        Returns the values, a bound on the squared error of each column's fit, and whether all
        converged.
        """
        backend = self.backend
        ones = np.ones(residual.shape[1])
        values = np.zeros(residual.shape)
        direction = np.empty_like(residual)
        self._precondition(residual, diagonal, direction)
        energy = backend.column_dots(residual, direction)
        goal = np.maximum(TOLERANCE**2 * energy, FLOOR**2 * weight)
        history = [energy]
        lengths: list[Floats] = []
        ratios: list[Floats] = []
        is_active = energy > goal
        while is_active.any() and len(history) <= MAX_STEPS:
            product = self._product(direction)
            curvature = backend.column_dots(direction, product)
            is_active &= curvature > 0
            lengths.append(_ratios(energy, curvature, is_active))
            backend.combine_tables(values, ones, direction, lengths[-1], values)
            backend.combine_tables(residual, ones, product, -lengths[-1], residual)
            escalates = self.solvers is None and _is_slow(history, goal, is_active)
            if escalates:
                self._escalate()
            scaled = product  # Its memory is free again.
            self._precondition(residual, diagonal, scaled)
            before = energy
            energy = backend.column_dots(residual, scaled)
            is_active &= energy > goal
            if not escalates:
                is_active &= (energy <= before) | (before >= LOOSE_FLOOR**2 * weight)
            ratios.append(_ratios(energy, before, is_active))
            if escalates and self.solvers:  # The iteration starts again, with another scaling.
                direction = scaled
                lengths = []
                ratios = []
            else:
                backend.combine_tables(direction, ratios[-1], scaled, ones, direction)
            history.append(energy)
            on_step(1)
        enough = np.maximum(goal, (1e3 * LOOSE_FLOOR) ** 2 * weight)
        converged = bool((energy <= enough).all() and not is_active.any())
        return values, abs(energy) / _least_eigenvalue(lengths, ratios), converged


def _is_slow(history: list[Floats], goal: Floats, is_active: Array) -> bool:
    """Return whether some column, at its latest pace, is still many steps from its goal."""
    if len(history) <= TRIAL_STEPS:
        return False
    now = history[-1][is_active]
    span = TRIAL_STEPS // 2
    pace = np.log(history[-1 - span][is_active] / now) / span
    return bool((pace * STEPS_WORTH_A_FACTOR < np.log(now / goal[is_active])).any())


def _least_eigenvalue(lengths: list[Floats], ratios: list[Floats]) -> float:
    """Return the least that the steps have shown. A residual understates its error by that much."""
    least = ASSUMED_EIGENVALUE
    if lengths:
        # All the columns share one matrix, and the one that took the most steps has seen the most.
        steps = np.count_nonzero(lengths, axis=0)
        column = int(steps.argmax())
        if taken := steps[column]:
            own = [np.array(each)[:taken, column] for each in (lengths, ratios)]
            least = min(least, least_ritz_value(*own))
    return max(least, EPSILON)
