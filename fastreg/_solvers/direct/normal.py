"""The normal equation, with or without a ridge: quickly where that is safe, else carefully."""

import numpy as np

from fastreg._backends.problems import NormalSolution
from fastreg._backends.protocol import Backend
from fastreg._backends.sums import PROMISE, Sums
from fastreg._base.twofold import ROUNDOFF, Twofold
from fastreg._base.types import Floats
from fastreg._moments.algebra import about_origin, in_units, with_ridge
from fastreg._solvers.direct.dependence import analyse, least_norm_slopes


def solve(sums: Sums, fit_intercept: bool, backend: Backend) -> NormalSolution:
    """Solve least squares, with theta in the caller's units."""
    return solve_ridge(sums, 0.0, fit_intercept, backend)


def solve_ridge(
    sums: Sums, alpha: float, fit_intercept: bool, backend: Backend, tolerance: float = PROMISE
) -> NormalSolution:
    """Minimise Σwr² + alpha·‖β‖², with more care if the sums are not good to `tolerance`."""
    kept = sums.solved
    if (
        kept
        and kept.cross is sums.cross
        and (kept.alpha, kept.fit_intercept) == (alpha, fit_intercept)
    ):
        # A copy, since the caller may hand theta to the user.
        return kept.solution._replace(theta=sums.units.theta_out(kept.solution.theta.copy()))
    sums = with_valid_anchor(sums, alpha, fit_intercept)
    inside = sums if fit_intercept else about_origin(sums)
    ridge = None
    max_rank = sums.n_rows - fit_intercept
    if alpha:
        inside = in_units(inside, inside.units.with_room_for_ridge(alpha))
        ridge = inside.units.ridge_in(alpha)
        max_rank = sums.features
    if found := backend.solve(inside, ridge, max_rank, tolerance):
        found = found._replace(theta=inside.units.theta_out(found.theta))
    else:
        found = _solve_carefully(with_ridge(inside, alpha) if alpha else inside, max_rank, backend)
    return found._replace(error=found.error + sums.error_from_anchor(found.theta, fit_intercept))


def with_valid_anchor(sums: Sums, alpha: float, fit_intercept: bool) -> Sums:
    """Return the sums without their anchor, if this problem is harder than the one it is for."""
    anchor = sums.anchor
    if anchor and (alpha < anchor.alpha or (fit_intercept and not anchor.fit_intercept)):
        return sums.unanchored()
    return sums


def _solve_carefully(sums: Sums, max_rank: int, backend: Backend) -> NormalSolution:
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
    return NormalSolution(
        sums.units.theta_out(np.column_stack([intercept.hi, slopes.hi])),
        np.ldexp(factor.remainder[n:], 2 * scale[n:]),
        factor.rank,
        analysis.non_unique().tolist(),
        float(error),
        0.0,
    )


def term_squares(sums: Sums, solution: NormalSolution) -> Floats:
    """Return for each target, the squares of all that cancels in its residuals."""
    n = sums.features
    squares = abs(sums.squares[0])
    return squares[n:] + sums.units.theta_in(solution.theta)[:, 1:] ** 2 @ squares[:n]


def residual_squares(sums: Sums, solution: NormalSolution) -> Floats:
    """Return the residual sums, with those that double-double cannot tell from zero set to zero."""
    return np.where(solution.rss > ROUNDOFF**2 * term_squares(sums, solution), solution.rss, 0.0)
