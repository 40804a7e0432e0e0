"""Least squares on the dummies of some effects, by iterating on their levels rather than on rows.

The largest effect is eliminated exactly. The others are solved by conjugate gradients, for all the
columns at once. Jacobi scaling serves a well-connected design; if that proves slow, each effect
gets an approximate factor of its graph.
"""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from fastreg._backends.groupings import SortedCells
from fastreg._backends.protocol import Backend
from fastreg._base.twofold import EPSILON
from fastreg._base.types import Array, Floats
from fastreg._levels.levels import Levels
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
TRIAL_STEPS = 6
# So few levels converge in as few steps.
FEW_LEVELS = 32
# A few steps may not show the least eigenvalue, so it is never taken to be above this.
ASSUMED_EIGENVALUE = 1e-2


class Absorbed(NamedTuple):
    tables: list[Floats]  # for each effect, each level's value for each column
    error: Floats  # of each column's fitted values, as a root mean square
    moved: Floats  # a bound on the root mean square of those fitted values
    converged: bool


def _dots(a: Floats, b: Floats) -> Floats:
    return np.einsum("ij,ij->j", a, b)


def _ratios(top: Floats, bottom: Floats, where: Array) -> Floats:
    return np.divide(top, bottom, out=np.zeros_like(top), where=where)


class Absorber:
    """The first effect is the largest. Cells are combinations of levels, and may repeat."""

    def __init__(self, levels: list[Levels], weights: Floats | None, backend: Backend) -> None:
        self.kernels = backend
        self.solvers: list[tuple[slice, Callable[[Floats], None]]] | None = None
        largest, *rest = levels
        if not rest:
            return
        bounds = [0, *accumulate(each.size for each in rest)]
        others = [
            each.codes + np.int32(low) if low else each.codes
            for each, low in zip(rest, bounds, strict=False)
        ]
        starts = largest.starts
        if starts is None and (largest.codes[1:] >= largest.codes[:-1]).all():
            starts = np.searchsorted(largest.codes, np.arange(largest.size + 1, dtype=np.int32))
        if starts is None:
            order, starts = backend.order_by_code(largest.codes, largest.size, None)
            others = [own[order] for own in others]
            weights = None if weights is None else weights[order]
        self.cells = SortedCells(starts, others, bounds, weights)

    def solve(self, sums: list[Floats], spread: Floats, on_step: Callable[[int], None]) -> Absorbed:
        """Find the effects from Σw·[1, z] by level, and each column's root mean square."""
        means = sums[0][:, 1:] / sums[0][:, :1]
        if len(sums) == 1:
            return Absorbed([means], FLOOR * spread, spread, True)
        others = np.vstack(sums[1:])
        scale = np.where(spread > 0, spread, 1)
        nothing = np.zeros((len(others), len(scale)))
        weight = sums[0][:, 0].sum()
        right = (others[:, 1:] - self.kernels.sweep_cells(self.cells, nothing, means)) / scale
        values, left, converged = self._iterate(right, others[:, :1], weight, on_step)
        values *= scale
        tables = [self.kernels.group_effects(self.cells, values, means)]
        tables += [values[low:high] for low, high in pairwise(self.cells.bounds)]
        # The fitted values' squares are their products with the column itself.
        explained = sum(
            abs(_dots(table / scale, each[:, 1:] / scale))
            for table, each in zip(tables, sums, strict=True)
        )
        error = spread * (FLOOR + np.sqrt(left / weight))
        return Absorbed(tables, error, spread * np.sqrt(explained / weight), converged)

    def _escalate(self) -> None:
        self.solvers = [
            (slice(low, high), self.kernels.graph_solver(self.cells, effect))
            for effect, (low, high) in enumerate(pairwise(self.cells.bounds))
            if high - low > FEW_LEVELS
        ]

    def _preconditioned(self, residual: Floats, diagonal: Floats) -> Floats:
        scaled = residual / diagonal
        for levels, solve in self.solvers or ():
            scaled[levels] = residual[levels]
            solve(scaled[levels])
        return scaled

    def _iterate(
        self, residual: Floats, diagonal: Floats, weight: float, on_step: Callable[[int], None]
    ) -> tuple[Floats, Floats, bool]:
        """Solve for columns that have a mean square of 1.

        Returns the values, a bound on the squared error of each column's fit, and whether all
        converged.
        """
        values = np.zeros_like(residual)
        direction = self._preconditioned(residual, diagonal)
        energy = _dots(residual, direction)
        goal = np.maximum(TOLERANCE**2 * energy, FLOOR**2 * weight)
        history = [energy]
        lengths: list[Floats] = []
        ratios: list[Floats] = []
        is_active = energy > goal
        while is_active.any() and len(history) <= MAX_STEPS:
            product = self.kernels.sweep_cells(self.cells, direction, None)
            curvature = _dots(direction, product)
            is_active &= curvature > 0
            lengths.append(_ratios(energy, curvature, is_active))
            values += lengths[-1] * direction
            product *= lengths[-1]
            residual -= product
            escalates = self.solvers is None and _is_slow(history, goal, is_active)
            if escalates:
                self._escalate()
            scaled = self._preconditioned(residual, diagonal)
            before = energy
            energy = _dots(residual, scaled)
            is_active &= energy > goal
            if not escalates:
                is_active &= (energy <= before) | (before >= LOOSE_FLOOR**2 * weight)
            ratios.append(_ratios(energy, before, is_active))
            if escalates and self.solvers:  # The iteration starts again, with another scaling.
                direction = scaled
                lengths = []
                ratios = []
            else:
                direction *= ratios[-1]
                direction += scaled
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
