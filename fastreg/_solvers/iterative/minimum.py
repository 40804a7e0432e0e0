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


class Minimum:
    def __init__(self, sums: Sums, fit_intercept: bool, backend: Backend) -> None:
        self.solution = solve(sums, fit_intercept, backend)
        self.backend = backend
        self.slopes = sums.units.theta_in(self.solution.theta)[0, 1:]
        self.sums = sums if fit_intercept else about_origin(sums)

    @staticmethod
    def if_cheap(
        sums: Sums, rows: Rows | None, fit_intercept: bool, steps: int, backend: Backend
    ) -> Minimum | None:
        """Return the minimum, if the sums are at hand or cost no more than a few such descents."""
        if not sums.features and rows is not None:
            m = rows.count
            n = rows.features
            products = min(m, n) * n * (max(m, n) / 2 + n / 6) * (PRECISE_SLOWDOWN if m <= n else 1)
            values = rows.sparse.matrix.nnz if rows.sparse else m * n
            if rows.sparse and m > n:
                products = PRECISE_SLOWDOWN * values**2 / m + n**3 / 6
            budget = FREE_PRODUCTS + 2 * (steps + 16) * PRODUCTS_PER_READ * values
            if products > budget or n > MAX_FEATURES:
                return None
            sums = sum_rows(rows, backend, Need.SOLVING)
        return Minimum(sums, fit_intercept, backend)

    def distance(self, slopes: Floats) -> float:
        """Return the distance on the promise's scale. Slopes that are not unique go by effect."""
        n = self.sums.features
        gap = slopes - self.slopes
        sizes = np.sqrt(abs(self.sums.squares[0]))
        if not sizes[n]:
            return 0.0
        gap[~self.sums.varies()[:n]] = 0
        errors = abs(gap) * sizes[:n]
        errors[self.solution.non_unique] = 0
        moved = self.backend.inner(Twofold(self.sums.cross)[:n], Twofold.of(gap[None]))[:, 0]
        effect = math.sqrt(abs((moved * gap).sum().hi))
        largest = (abs(self.slopes) * sizes[:n]).max(initial=sizes[n])
        return float(max(errors.max(initial=0) / largest, effect / sizes[n]))
