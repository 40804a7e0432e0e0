"""Least squares on the dummies of some effects, by iterating on their levels rather than on rows.

The largest effect is eliminated exactly. The others are solved by conjugate gradients, for all the
columns at once. Jacobi scaling serves a well-connected design; if that proves slow, each effect
gets an approximate factor of its graph.
"""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from fastreg._backends.levels import Cells, LevelBackend
from fastreg._backends.many import Grouping, ManyBackend
from fastreg._base.twofold import EPSILON
from fastreg._base.types import Array, Floats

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
# What the residual's norm may understate the error by.
ERROR_MARGIN = 10


class Absorbed(NamedTuple):
    tables: list[Floats]  # for each effect, each level's value for each column
    error: Floats  # of each column's fitted values, as a root mean square
    converged: bool


def _dots(a: Floats, b: Floats) -> Floats:
    return np.einsum("ij,ij->j", a, b)


def _ratios(top: Floats, bottom: Floats, where: Array) -> Floats:
    return np.divide(top, bottom, out=np.zeros_like(top), where=where)


class Absorber:
    """The first effect is the largest. Cells are combinations of levels, and may repeat."""

    def __init__(
        self,
        codes: list[Array],
        sizes: list[int],
        weights: Floats | None,
        kernels: LevelBackend,
        sorter: ManyBackend,
    ) -> None:
        self.kernels = kernels
        self.solvers = None
        if len(codes) == 1:
            return
        bounds = [0, *accumulate(sizes[1:])]
        others = [
            own + np.int32(low) if low else own for own, low in zip(codes[1:], bounds, strict=False)
        ]
        if (codes[0][1:] >= codes[0][:-1]).all():
            starts = np.concatenate(
                [[0], np.flatnonzero(codes[0][1:] != codes[0][:-1]) + 1, [len(codes[0])]]
            )
        else:
            order, starts = sorter.order_by_code(Grouping(sizes[0], codes[0]), None)
            others = [own[order] for own in others]
            weights = None if weights is None else weights[order]
        self.cells = Cells(starts, others, bounds, weights)

    solvers: list[tuple[slice, Callable[[Floats], None]]] | None

    def solve(self, sums: list[Floats], spread: Floats, on_step: Callable[[int], None]) -> Absorbed:
        """From each effect's Σw·[1, z] by level, and each column's root mean square."""
        means = sums[0][:, 1:] / sums[0][:, :1]
        if len(sums) == 1:
            return Absorbed([means], FLOOR * spread, True)
        others = np.vstack(sums[1:])
        scale = np.where(spread > 0, spread, 1)
        nothing = np.zeros((len(others), len(scale)))
        weight = sums[0][:, 0].sum()
        right = (others[:, 1:] - self.kernels.sweep_cells(self.cells, nothing, means)) / scale
        values, left, converged = self._iterate(right, others[:, :1], weight, on_step)
        values *= scale
        tables = [self.kernels.group_effects(self.cells, values, means)]
        tables += [values[low:high] for low, high in pairwise(self.cells.bounds)]
        return Absorbed(tables, spread * (FLOOR + ERROR_MARGIN * np.sqrt(left / weight)), converged)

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
        """The columns have a mean square of 1. Returns the values and their squared errors."""
        values = np.zeros_like(residual)
        direction = self._preconditioned(residual, diagonal)
        energy = _dots(residual, direction)
        goal = np.maximum(TOLERANCE**2 * energy, FLOOR**2 * weight)
        history = [energy]
        is_active = energy > goal
        for _ in range(MAX_STEPS):
            if not is_active.any():
                break
            product = self.kernels.sweep_cells(self.cells, direction, None)
            curvature = _dots(direction, product)
            is_active &= curvature > 0
            length = _ratios(energy, curvature, is_active)
            values += length * direction
            product *= length
            residual -= product
            escalates = self.solvers is None and _is_slow(history, goal, is_active)
            if escalates:
                self._escalate()
            scaled = self._preconditioned(residual, diagonal)
            before = energy
            energy = _dots(residual, scaled)
            has_stalled = (energy > before) & (before < LOOSE_FLOOR**2 * weight) & (not escalates)
            is_active &= (energy > goal) & ~has_stalled
            direction *= 0 if escalates and self.solvers else _ratios(energy, before, is_active)
            direction += scaled
            history.append(energy)
            on_step(1)
        enough = np.maximum(goal, (1e3 * LOOSE_FLOOR) ** 2 * weight)
        return values, abs(energy), bool((energy <= enough).all() and not is_active.any())


def _is_slow(history: list[Floats], goal: Floats, is_active: Array) -> bool:
    """Whether some column, at its latest pace, is still many steps from its goal."""
    if len(history) <= TRIAL_STEPS:
        return False
    now = history[-1][is_active]
    span = TRIAL_STEPS // 2
    pace = np.log(history[-1 - span][is_active] / now) / span
    return bool((pace * STEPS_WORTH_A_FACTOR < np.log(now / goal[is_active])).any())
