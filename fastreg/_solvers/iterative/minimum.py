"""The true minimum, to check a descent by. A small gradient along a flat valley proves nothing."""

from __future__ import annotations

import math

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import PROMISE, Sums
from fastreg._base.twofold import Twofold
from fastreg._base.types import Floats
from fastreg._inputs.rows import Rows
from fastreg._moments.algebra import about_origin
from fastreg._moments.summing import MAX_FEATURES, Need, sum_rows
from fastreg._solvers.direct.normal import solve
from fastreg._solvers.iterative.conjugate import solve_iteratively
from fastreg._solvers.iterative.operator import Operator

# Multiply-adds that nobody waits for, and those that take as long as reading one value.
FREE_PRODUCTS = 1e8
PRODUCTS_PER_READ = 16
# With no more rows than features, the sums and their solve are double-double.
PRECISE_SLOWDOWN = 16


def allowed_distance(tol: float) -> float:
    """Return how far the slopes may be from the minimum.

    A tolerance on the gradient leaves about the condition number times as much in the slopes.
    """
    return max(min(1000 * tol, math.sqrt(tol)), 2 * PROMISE)


def _are_sums_cheap(rows: Rows, steps: int) -> bool:
    """Return whether they cost no more than a few descents of so many steps."""
    m = rows.count
    n = rows.features
    products = min(m, n) * n * (max(m, n) / 2 + n / 6) * (PRECISE_SLOWDOWN if m <= n else 1)
    values = rows.sparse.matrix.nnz if rows.sparse else m * n
    if rows.sparse and m > n:
        products = PRECISE_SLOWDOWN * values**2 / m + n**3 / 6
    budget = FREE_PRODUCTS + 2 * (steps + 16) * PRODUCTS_PER_READ * values
    return products <= budget and n <= MAX_FEATURES


class Minimum:
    """It is found from the sums where those are cheap, and otherwise by conjugate gradients."""

    def __init__(
        self,
        sums: Sums,
        rows: Rows | None,
        fit_intercept: bool,
        steps: int,
        allowed: float,
        backend: Backend,
    ) -> None:
        self.backend = backend
        self.operator = None
        if not sums.features and rows is not None:
            if _are_sums_cheap(rows, steps):
                sums = sum_rows(rows, backend, Need.SOLVING if fit_intercept else Need.MERGING)
            else:
                self.operator = Operator(rows, sums, fit_intercept, backend)
        if self.operator:
            # The slopes' errors add up in the fitted values, by which some are judged.
            tol = allowed / 4 / math.sqrt(max(self.operator.features, 1))
            self.solution = solve_iteratively(self.operator, np.zeros(1), tol)
            self.slopes = self.solution.theta[0, 1:]
        else:
            self.solution = solve(sums, fit_intercept, backend)
            self.slopes = sums.units.theta_in(self.solution.theta)[0, 1:]
        self.sums = sums if fit_intercept else about_origin(sums)

    def _squares_of(self, slopes: Floats) -> float:
        """Return those of the fitted values that some slopes give."""
        if self.operator:
            return float(self.operator.gram_times(slopes) @ slopes)
        matrix = Twofold(self.sums.cross)[: len(slopes)]
        return float((self.backend.inner(matrix, Twofold.of(slopes[None]))[:, 0] * slopes).sum().hi)

    def distance(self, slopes: Floats) -> float:
        """Return the distance on the promise's scale. Slopes that are not unique go by effect."""
        n = len(slopes)
        gap = slopes - self.slopes
        sizes = np.sqrt(abs(self.sums.squares[0]))
        if not sizes[n]:
            return 0.0
        gap[~self.sums.varies()[:n]] = 0
        errors = abs(gap) * sizes[:n]
        errors[self.solution.non_unique] = 0
        effect = math.sqrt(abs(self._squares_of(gap)))
        largest = (abs(self.slopes) * sizes[:n]).max(initial=sizes[n])
        unsure = self.solution.error if self.operator else 0.0
        return float(max(errors.max(initial=0) / largest, effect / sizes[n], unsure))
