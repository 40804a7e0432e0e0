"""The normal equation, with or without a ridge: quickly where that is safe, else carefully."""

import numpy as np

from fastreg._backends.problems import Solution
from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base.twofold import ROUNDOFF, Twofold
from fastreg._base.types import Floats
from fastreg._moments.algebra import about_origin, in_units, with_ridge
from fastreg._solvers.direct.dependence import analyse, least_norm_slopes


def solve(sums: Sums, fit_intercept: bool, backend: Backend) -> Solution:
    """Solve least squares, with theta in the caller's units."""
    if not fit_intercept:
        sums = about_origin(sums)
    max_rank = sums.n_rows - fit_intercept
    if sums.solved is not None and sums.solved[0] is sums.cross:
        # A copy, since the caller may hand theta to the user.
        return _in_callers_units(sums.solved[1], sums.solved[1].theta.copy(), sums)
    if isinstance(found := backend.solve(sums, None, max_rank), Solution):
        return _in_callers_units(found, found.theta, sums)
    return _solve_carefully(sums, max_rank, backend)


def solve_ridge(sums: Sums, alpha: float, fit_intercept: bool, backend: Backend) -> Solution:
    """Minimise Σwr² + alpha·‖β‖²."""
    if alpha == 0:
        return solve(sums, fit_intercept, backend)
    if not fit_intercept:
        sums = about_origin(sums)
    n = sums.features
    sums = in_units(sums, sums.units.with_room_for_ridge(alpha))
    ridge = sums.units.ridge_in(alpha)
    if isinstance(found := backend.solve(sums, ridge, n), Solution):
        return _in_callers_units(found, found.theta, sums)
    return _solve_carefully(with_ridge(sums, alpha), n, backend)


def _in_callers_units(solution: Solution, theta: Floats, sums: Sums) -> Solution:
    return Solution(sums.units.theta_out(theta), *solution[1:])


def _solve_carefully(sums: Sums, max_rank: int, backend: Backend) -> Solution:
    n = sums.features
    mean = Twofold(sums.mean)
    analysis = analyse(sums, max_rank, backend)
    scale = analysis.scale
    factor = analysis.factor
    fits = analysis.fits.hi
    slopes = least_norm_slopes(analysis, scale[:n] + sums.units.features, backend)
    slopes = slopes.scaled(scale[n:, None] - scale[:n])
    intercept = mean[n:] - (slopes * mean[:n]).sum()

    # δβ = C⁻¹(δc − δC·β), with the errors taken to be independent.
    basis_error = analysis.error[analysis.basis]
    whitener = factor.whitener()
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


def term_squares(sums: Sums, solution: Solution) -> Floats:
    """Return for each target, the squares of all that cancels in its residuals."""
    n = sums.features
    squares = abs(sums.squares[0])
    return squares[n:] + sums.units.theta_in(solution.theta)[:, 1:] ** 2 @ squares[:n]


def residual_squares(sums: Sums, solution: Solution) -> Floats:
    """Return the residual sums, with those that double-double cannot tell from zero set to zero."""
    return np.where(solution.rss > ROUNDOFF**2 * term_squares(sums, solution), solution.rss, 0.0)
