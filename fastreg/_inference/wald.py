"""The Wald statistic, which every test of coefficients is."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import FAST_ERROR
from fastreg._base.twofold import EPSILON, Twofold
from fastreg._base.types import Array, Floats
from fastreg._solvers.direct.pivoted import factorise
from fastreg._solvers.direct.symmetric import inverse_root

# Below this share of the largest, an eigenvalue of a correlation matrix is rounding.
SINGULAR = 1e-13
# Above this eigenvalue, a float64 inverse keeps eight digits.
FLOAT_EIGENVALUE = FAST_ERROR / 1e-8


class Correlation(NamedTuple):
    """The coefficients' correlations, as T M Tᵀ.

    Where they are near ±1 the product has lost digits that its factors keep.
    """

    transform: Floats  # T
    middle: Floats  # M, which has a unit diagonal


class Wald(NamedTuple):
    f: float  # It is NaN if the restrictions' covariance is singular.
    restrictions: int  # The count of those that are independent.
    error: float  # A bound on the relative error of F, or on the absolute one if F is under 1.


def wald_statistic(
    gaps: Twofold, covariance: Twofold, resolution: float, backend: Backend
) -> float:
    """Return gᵀV⁻¹g over the count of gaps.

    V is good to the square of `resolution`, or else NaN.
    """
    size = len(gaps.hi)
    roots = np.sqrt(abs(covariance.hi.diagonal()))
    if not (size and roots.all() and np.isfinite(roots).all()):
        return np.nan
    with suppress(np.linalg.LinAlgError):
        whitener = inverse_root(covariance.hi / np.outer(roots, roots))
        if (
            whitener**2
        ).sum() * FLOAT_EIGENVALUE < 1:  # The inverse's trace bounds its eigenvalues.
            return float(((whitener @ (gaps.hi / roots)) ** 2).sum() / size)
    stacked = Twofold(np.concatenate([covariance.parts, gaps.parts[:, None]], 1))
    diagonal = Twofold.zeros(size + 1)
    diagonal[:size] = covariance[np.diag_indices(size)]
    factor = factorise(lambda j: stacked[:, j], diagonal, 100 * resolution * roots, size, backend)
    return float(-factor.remainder[-1] / size) if factor.rank == size else np.nan


def _independent(scaled: Floats, gaps: Floats, reach: Floats) -> Floats:
    """Return combinations of the restrictions that are independent, and that imply them all."""
    left, values, _ = np.linalg.svd(scaled, full_matrices=False)
    rank = int((values > SINGULAR * values[0]).sum())
    if rank == len(scaled):
        return np.eye(rank)
    left = left[:, :rank]
    if abs(gaps - left @ (left.T @ gaps)).max() > 1e-9 * reach.max():
        raise ValueError("the restrictions contradict each other")
    return left.T


def wald_test(
    R: Floats,
    q: Floats,
    coef: Floats,
    std_error: Floats,
    correlation: Correlation,
    backend: Backend,
) -> Wald:
    """Test Rθ = q."""
    scaled = R * np.where(std_error > 0, std_error, 1)
    sizes = abs(scaled).max(axis=1)
    if not sizes.all():
        raise ValueError("a restriction names no term")
    scaled = scaled / sizes[:, None]
    gaps = ((Twofold.of(R / sizes[:, None]) * coef).sum() - q / sizes).hi
    reach = (abs(R) @ abs(coef) + abs(q)) / sizes
    mixing = _independent(scaled, gaps, reach)
    rank = len(mixing)

    # With RT = LQᵀ, the gaps L⁻¹g have the covariance QᵀMQ, in which nothing cancels.
    basis, upper = np.linalg.qr((mixing @ (scaled @ correlation.transform)).T)
    if len(upper) < rank or not upper.diagonal().all():
        return Wald(math.nan, rank, 0.0)
    unmixing = np.linalg.solve(upper.T, mixing)
    covariance = basis.T @ correlation.middle @ basis
    least = np.linalg.eigvalsh(covariance)[0]
    cancelled = np.linalg.norm(
        abs(unmixing) @ abs(scaled) @ abs(correlation.transform), axis=1
    ).max()
    if not least > SINGULAR or not EPSILON * cancelled < 1:
        return Wald(math.nan, rank, 0.0)
    f = wald_statistic(Twofold.of(unmixing @ gaps), Twofold.of(covariance), EPSILON, backend)
    gap_error = np.linalg.norm(abs(unmixing) @ reach) / math.sqrt(least * rank * max(f, 1))
    return Wald(f, rank, float(4 * EPSILON * (cancelled + 1 / least + gap_error)))


def correlation_of(matrix: Floats, factored: Correlation | None, chosen: Array) -> Correlation:
    """Return the correlations of some coefficients, from their factors if those were kept."""
    if factored is not None:
        return Correlation(factored.transform[chosen], factored.middle)
    return Correlation(np.eye(len(chosen)), matrix[np.ix_(chosen, chosen)])
