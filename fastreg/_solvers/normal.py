"""The normal equation, with or without a ridge: quickly where that is safe, else carefully."""

import math
from typing import NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend, Sums
from fastreg._solvers.dependence import analyse, least_norm_slopes
from fastreg._solvers.measured import Measured
from fastreg._twofold import ROUNDOFF, Twofold
from fastreg._types import Floats

# The error allowed in a standardized slope, as a share of sd(y) or of the largest such slope.
PROMISE = 1e-9
# Below this eigenvalue of the correlation matrix, a float64 factor refines too slowly.
QUICK_EIGENVALUE = 1e-9


class Solution(NamedTuple):
    theta: Floats  # (targets, n + 1), in the caller's units
    rss: Floats  # in the moments' units
    rank: int
    entangled: list[int]  # features whose slopes are not unique
    error: float  # estimated, on the scale of PROMISE
    smallest: float  # eigenvalue of the correlation matrix; zero if the careful path was needed


def quick_error(sums: Sums, smallest: float) -> float:
    """The error that the sums' noise may leave in the slopes. Constant columns have none."""
    if smallest < QUICK_EIGENVALUE:
        return math.inf
    pairs = zip(sums.noise.tolist(), sums.squares[0].tolist(), strict=True)
    noise = max((noise / squares for noise, squares in pairs if squares > 0), default=0.0)
    return noise * math.sqrt(sums.cross.shape[2] + 1) / smallest


def solve(measured: Measured, fit_intercept: bool, backend: Backend) -> Solution:
    if not fit_intercept:
        measured = measured.about_origin()
    return _solve(measured, measured.sums.n_rows - fit_intercept, backend)


def solve_ridge(
    measured: Measured, alpha: float, fit_intercept: bool, backend: Backend
) -> Solution:
    """Minimise Σwr² + alpha·‖β‖²."""
    if alpha == 0:
        return solve(measured, fit_intercept, backend)
    if not fit_intercept:
        measured = measured.about_origin()
    n, powers = measured.features, measured.powers.copy()
    # Columns so small that their penalty would overflow take their units from it instead.
    powers[:n] = np.maximum(powers[:n], (math.frexp(alpha)[1] - powers[-1]) // 2 - 200)
    measured = measured.rescaled(powers)
    squares, cross = Twofold(measured.sums.squares).copy(), Twofold(measured.sums.cross).copy()
    squares[:n] += np.ldexp(alpha, -2 * powers[:n] - powers[-1])
    cross[np.diag_indices(n)] = squares[:n]
    sums = measured.sums._replace(squares=squares.parts, cross=cross.parts)
    # The penalty makes the solution unique, whatever the rounding of the stored values.
    return _solve(measured._replace(sums=sums, epsilon=0 * measured.epsilon), n, backend)


def _solve(measured: Measured, max_rank: int, backend: Backend) -> Solution:
    sums, n = measured.sums, measured.features
    if max_rank >= n and min(sums.squares[0, :n].tolist()) > 0:
        theta, rss, smallest = measured.quick_solve(backend)
        error = quick_error(sums, smallest)
        if error <= PROMISE and smallest > 4 * _relative_rounding(measured):
            return Solution(measured.to_caller(theta), rss, n, [], error, smallest)
    return _solve_carefully(measured, max_rank, backend)


def _relative_rounding(measured: Measured) -> float:
    """Σ (ε‖x‖ / ‖x − mean‖)². An eigenvalue above this rules out any dependence."""
    sums, weight = measured.sums, measured.sums.weight[0]
    squares = sums.squares[0, : measured.features].tolist()
    columns = zip(measured.epsilon.tolist(), sums.mean[0].tolist(), squares, strict=False)
    return sum(eps * eps * (1 + weight * mean * mean / spread) for eps, mean, spread in columns)


def _solve_carefully(measured: Measured, max_rank: int, backend: Backend) -> Solution:
    n, mean = measured.features, Twofold(measured.sums.mean)
    analysis = analyse(measured, max_rank, backend)
    scale, factor, fits = analysis.scale, analysis.factor, analysis.fits.hi
    slopes = least_norm_slopes(analysis, scale[:n] + measured.powers[:n], backend)
    slopes = slopes.scaled(scale[n:, None] - scale[:n])
    intercept = mean[n:] - (slopes * mean[:n]).sum()

    # δβ = C⁻¹(δc − δC·β), with the errors taken to be independent.
    noise, whitener = analysis.noise[analysis.basis], factor.whitener()
    sensitivity = np.sqrt((whitener.T @ whitener) ** 2 @ noise).max(initial=0)
    disturbance = np.sqrt(analysis.noise[n:] + fits**2 @ noise)
    error = sensitivity * (disturbance / abs(fits).max(axis=1, initial=1)).max()
    return Solution(
        measured.to_caller(np.column_stack([intercept.hi, slopes.hi])),
        np.ldexp(factor.remainder[n:], 2 * scale[n:]),
        factor.rank,
        analysis.entangled().tolist(),
        float(error),
        0.0,
    )


def residual_squares(measured: Measured, solution: Solution) -> Floats:
    """The residual sums, with those that double-double cannot tell from zero set to zero."""
    n, squares = measured.features, abs(measured.sums.squares[0])
    slopes = np.ldexp(solution.theta, -measured.theta_exponents(n))[:, 1:]
    floor = ROUNDOFF**2 * (squares[n:] + slopes**2 @ squares[:n])
    return np.where(solution.rss > floor, solution.rss, 0.0)
