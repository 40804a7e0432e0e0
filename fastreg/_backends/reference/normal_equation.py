"""A float64 factor, and the normal equation where no column is weak."""

import math

import numpy as np

from fastreg._backends.problems import Cholesky, NormalSolution
from fastreg._backends.reference.products import inner
from fastreg._backends.sums import PROMISE, Sums
from fastreg._base.twofold import Twofold
from fastreg._base.types import Array, Floats

# Below this eigenvalue of the correlation matrix, a float64 factor refines too slowly.
QUICK_EIGENVALUE = 1e-9
REFINEMENTS = 10


def _penalised(sums: Sums, ridge: Floats | None) -> tuple[Twofold, Floats]:
    """Return the matrix, and one over each column's squares, which is zero for a constant."""
    n = sums.features
    matrix = Twofold(sums.cross)[:n]
    if ridge is not None:
        matrix = matrix + np.diag(ridge)
    squares = np.r_[matrix.hi.diagonal(), sums.squares[0, n:]]
    return matrix, np.divide(1, squares, np.zeros_like(squares), where=squares > 0)


def factor(sums: Sums, ridge: Floats | None, least: float) -> Cholesky | None:
    """Factor every column that varies, or none. Weak ones are left to the pivoted solver."""
    n = sums.features
    matrix, per_square = _penalised(sums, ridge)
    scale = np.sqrt(per_square[:n])
    correlation = matrix.hi * scale * scale[:, None]
    np.fill_diagonal(correlation, 1)
    smallest = float(np.linalg.eigvalsh(correlation).min(initial=1))
    coarseness = (sums.resolution()[:n] * scale).max(initial=0) ** 2 if ridge is None else 0
    if smallest < max(least, 4 * coarseness):
        return None
    try:
        lower: Array = np.linalg.cholesky(correlation)
    except np.linalg.LinAlgError:
        return None
    return Cholesky(lower, scale, np.where(scale > 0, 1 / lower.diagonal(), 0), smallest)


def substitute(factor: Cholesky, right: Floats) -> Floats:
    n = len(factor.scale)
    lower = factor.lower
    values = right * factor.scale
    for j in range(n):
        values[:, j] = (values[:, j] - values[:, :j] @ lower[j, :j]) * factor.reciprocal[j]
    for j in reversed(range(n)):
        values[:, j] *= factor.reciprocal[j]
        values[:, :j] -= np.outer(values[:, j], lower[j, :j])
    return values * factor.scale


def solve(
    sums: Sums,
    ridge: Floats | None,
    max_rank: int,
    tolerance: float = PROMISE,
    given: Cholesky | None = None,
) -> NormalSolution | None:
    n = sums.features
    cross = Twofold(sums.cross)
    mean = Twofold(sums.mean)
    matrix, per_square = _penalised(sums, ridge)
    constant = np.flatnonzero(per_square[:n] == 0)
    relative = sums.error * per_square
    disturbance = math.sqrt(relative[:n].max(initial=0) * relative.max() * (n + 1))
    used = given or factor(sums, ridge, max(QUICK_EIGENVALUE, disturbance / tolerance))
    if used is None or n - len(constant) > max_rank:
        return None
    slopes = Twofold.zeros(len(per_square) - n, n)
    for _ in range(REFINEMENTS):
        slopes += substitute(used, (cross[n:] - inner(slopes, matrix)).hi)
    theta = np.column_stack([(mean[n:] - (slopes * mean[:n]).sum()).hi, slopes.hi])
    rss = (Twofold(sums.squares)[n:] - (slopes * cross[n:]).sum()).hi
    error = disturbance / used.smallest
    return NormalSolution(theta, rss, n - len(constant), constant.tolist(), error, used.smallest)
