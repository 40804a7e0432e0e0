"""Conjugate gradients on the effects' levels, for all the columns at once.

Jacobi scaling serves a well-connected design. If that proves slow, each effect gets an approximate
factor of its graph.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from fastreg._backends.groupings import Elimination, SortedCells
from fastreg._backends.protocol import Backend
from fastreg._base import thresholds
from fastreg._base.twofold import EPSILON
from fastreg._base.types import Array, Floats
from fastreg._effects.fewer_cells import distinct_groups
from fastreg._solvers.iterative.curvature import least_ritz_value

# Of the residual's first norm. A slope's error is of the order of its square.
TOLERANCE = 1e-10
# Of a column's norm: a smaller residual is the rounding of the sums, and may have no solution.
FLOOR = 64 * EPSILON
# Below this share of that norm, a residual that rises has met its floor too.
LOOSE_FLOOR = 1e-11
MAX_STEPS = 2000
# Building the factors costs about as much as this many steps, with those that follow it.
STEPS_WORTH_A_FACTOR = 150
TRIAL_STEPS = 4
# A few steps may not show the least eigenvalue, so it is never taken to be above this.
ASSUMED_EIGENVALUE = 1e-2


def _ratios(top: Floats, bottom: Floats, where: Array) -> Floats:
    return np.divide(top, bottom, out=np.zeros_like(top), where=where)


class Iteration(ABC):
    backend: Backend
    iterated: SortedCells  # They have the matrix, or one that is near enough to factor.
    factors: list[tuple[slice, Elimination]] | None = None

    @abstractmethod
    def _product(self, direction: Floats) -> Floats:
        """Return the matrix times each column."""

    def _escalate(self) -> None:
        cells = self.iterated = distinct_groups(self.iterated, self.backend)
        self.factors = [
            (slice(low, high), self.backend.eliminate(cells, effect, False))
            for effect, (low, high) in enumerate(pairwise(cells.bounds))
            if high - low > thresholds.FEW_LEVELS
        ]

    def _precondition(self, residual: Floats, diagonal: Floats, scaled_out: Floats) -> None:
        self.backend.divide_rows(residual, diagonal, scaled_out)
        for levels, factor in self.factors or ():
            own = scaled_out[levels]
            own[:] = residual[levels]
            factor.forward(own)
            own *= factor.inverse_pivots
            factor.backward(own)

    def _iterate(
        self, residual: Floats, diagonal: Floats, weight: float, on_step: Callable[[int], None]
    ) -> tuple[Floats, Floats, bool]:
        """Solve for columns that have a mean square of 1.

        `residual` is the right side, and becomes what is left of it.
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
            escalates = self.factors is None and _is_slow(history, goal, is_active)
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
            if escalates and self.factors:  # The iteration starts again, with another scaling.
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
