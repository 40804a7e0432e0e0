"""The lasso and the elastic net, by coordinate descent on the moments."""

from typing import NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._solvers.measured import Measured
from fastreg._twofold import Twofold
from fastreg._types import Floats


class Shrunk(NamedTuple):
    theta: Floats
    sweeps: list[int]
    converged: bool


def solve_elastic(
    measured: Measured, l1: float, l2: float, max_sweeps: int, tol: float, backend: Backend
) -> Shrunk:
    """Minimise Σwr²/2Σw + l1·‖β‖₁ + l2·‖β‖²/2. For no intercept, pass moments about the origin."""
    sums, n, powers = measured.sums, measured.features, measured.powers
    weight, mean = sums.weight[0], Twofold(sums.mean)
    spread = np.sqrt(np.maximum(sums.squares[0], 0) / weight)
    per_spread = measured.varies()[:n] / np.where(spread[:n] > 0, spread[:n], 1)
    cross = sums.cross[0] * (per_spread / weight)
    cross[:n] *= per_spread[:, None]
    np.fill_diagonal(cross, 1)
    scaled, sweeps, converged = np.zeros((len(cross) - n, n)), [], True
    for target, slopes in enumerate(scaled, n):
        with np.errstate(over="ignore"):
            l1s = np.ldexp(l1 * per_spread, -powers[:n] - powers[target]).clip(max=1e300)
            l2s = np.ldexp(l2 * per_spread**2, -2 * powers[:n]).clip(max=1e300)
        count, finished = backend.coordinate_descent(
            cross[:n], cross[target], l1s, l2s, max_sweeps, tol * spread[target], slopes
        )
        sweeps.append(count)
        converged &= finished
    slopes = scaled * per_spread
    intercept = mean[n:] - (mean[:n] * slopes).sum()
    return Shrunk(measured.to_caller(np.column_stack([intercept.hi, slopes])), sweeps, converged)
