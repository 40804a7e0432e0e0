"""The lasso and the elastic net, by coordinate descent on the sums."""

from typing import NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base.twofold import Twofold
from fastreg._base.types import Floats


class Shrunk(NamedTuple):
    theta: Floats
    sweeps: list[int]
    converged: bool


def solve_elastic(
    sums: Sums, l1: float, l2: float, max_sweeps: int, tol: float, backend: Backend
) -> Shrunk:
    """Minimise Σwr²/2Σw + l1·‖β‖₁ + l2·‖β‖²/2. For no intercept, pass sums about the origin."""
    n = sums.features
    weight, mean = sums.weight[0], Twofold(sums.mean)
    spread = sums.spread()
    per_spread = sums.varies()[:n] / np.where(spread[:n] > 0, spread[:n], 1)
    cross = sums.cross[0] * (per_spread / weight)
    cross[:n] *= per_spread[:, None]
    np.fill_diagonal(cross, 1)
    scaled, sweeps, converged = np.zeros((len(cross) - n, n)), [], True
    for target, slopes in enumerate(scaled, n):
        l1s, l2s = sums.units.elastic_in(l1 * per_spread, l2 * per_spread**2, target - n)
        count, finished = backend.coordinate_descent(
            cross[:n], cross[target], l1s, l2s, max_sweeps, tol * spread[target], slopes
        )
        sweeps.append(count)
        converged &= finished
    slopes = scaled * per_spread
    intercept = mean[n:] - (mean[:n] * slopes).sum()
    return Shrunk(sums.units.theta_out(np.column_stack([intercept.hi, slopes])), sweeps, converged)
