"""The normal equation, with or without a ridge: quickly where that is safe, else carefully."""

from typing import NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base.twofold import ROUNDOFF, Twofold
from fastreg._base.types import Floats
from fastreg._moments.algebra import about_origin, in_units
from fastreg._moments.precision import PROMISE, quick_error, quick_solve
from fastreg._solvers.direct.dependence import analyse, least_norm_slopes


class Solution(NamedTuple):
    theta: Floats  # (targets, n + 1), in the caller's units
    rss: Floats  # in the sums' units
    rank: int
    non_unique: list[int]  # features whose slopes are not unique
    error: float  # estimated, on the scale of PROMISE
    smallest: float  # eigenvalue of the correlation matrix; zero if the careful path was needed


def solve(sums: Sums, fit_intercept: bool, backend: Backend) -> Solution:
    if not fit_intercept:
        sums = about_origin(sums)
    return _solve(sums, sums.n_rows - fit_intercept, backend)


def solve_ridge(sums: Sums, alpha: float, fit_intercept: bool, backend: Backend) -> Solution:
    """Minimise Σwr² + alpha·‖β‖²."""
    if alpha == 0:
        return solve(sums, fit_intercept, backend)
    if not fit_intercept:
        sums = about_origin(sums)
    n, sums = sums.features, in_units(sums, sums.units.with_room_for_ridge(alpha))
    squares, cross = Twofold(sums.squares).copy(), Twofold(sums.cross).copy()
    squares[:n] += sums.units.ridge_in(alpha)
    cross[np.diag_indices(n)] = squares[:n]
    # The penalty makes the solution unique, whatever the rounding of the stored values.
    return _solve(
        sums._replace(squares=squares.parts, cross=cross.parts, epsilon=0 * sums.epsilon),
        n,
        backend,
    )


def _solve(sums: Sums, max_rank: int, backend: Backend) -> Solution:
    n = sums.features
    if max_rank >= n and min(sums.squares[0, :n].tolist(), default=1) > 0:
        theta, rss, smallest = quick_solve(sums, backend)
        error = quick_error(sums, smallest)
        if error <= PROMISE and smallest > 4 * _relative_rounding(sums):
            return Solution(sums.units.theta_out(theta), rss, n, [], error, smallest)
    return _solve_carefully(sums, max_rank, backend)


def _relative_rounding(sums: Sums) -> float:
    """Σ (ε‖x‖ / ‖x − mean‖)². An eigenvalue above this rules out any dependence."""
    weight = sums.weight[0]
    squares = sums.squares[0, : sums.features].tolist()
    columns = zip(sums.epsilon.tolist(), sums.mean[0].tolist(), squares, strict=False)
    return sum(eps * eps * (1 + weight * mean * mean / spread) for eps, mean, spread in columns)


def _solve_carefully(sums: Sums, max_rank: int, backend: Backend) -> Solution:
    n, mean = sums.features, Twofold(sums.mean)
    analysis = analyse(sums, max_rank, backend)
    scale, factor, fits = analysis.scale, analysis.factor, analysis.fits.hi
    slopes = least_norm_slopes(analysis, scale[:n] + sums.units.features, backend)
    slopes = slopes.scaled(scale[n:, None] - scale[:n])
    intercept = mean[n:] - (slopes * mean[:n]).sum()

    # δβ = C⁻¹(δc − δC·β), with the errors taken to be independent.
    basis_error, whitener = analysis.error[analysis.basis], factor.whitener()
    sensitivity = np.sqrt((whitener.T @ whitener) ** 2 @ basis_error).max(initial=0)
    disturbance = np.sqrt(analysis.error[n:] + fits**2 @ basis_error)
    error = sensitivity * (disturbance / abs(fits).max(axis=1, initial=1)).max()
    return Solution(
        sums.units.theta_out(np.column_stack([intercept.hi, slopes.hi])),
        np.ldexp(factor.remainder[n:], 2 * scale[n:]),
        factor.rank,
        analysis.non_unique().tolist(),
        float(error),
        0.0,
    )


def residual_squares(sums: Sums, solution: Solution) -> Floats:
    """The residual sums, with those that double-double cannot tell from zero set to zero."""
    n, squares = sums.features, abs(sums.squares[0])
    slopes = sums.units.theta_in(solution.theta)[:, 1:]
    floor = ROUNDOFF**2 * (squares[n:] + slopes**2 @ squares[:n])
    return np.where(solution.rss > floor, solution.rss, 0.0)
