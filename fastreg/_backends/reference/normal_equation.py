"""The normal equation where no column is weak. It leaves weak ones to the pivoted solver."""

import math

import numpy as np

from fastreg._backends.problems import Solution, WeakColumns
from fastreg._backends.reference.products import inner
from fastreg._backends.sums import PROMISE, Sums
from fastreg._base.twofold import Twofold
from fastreg._base.types import Floats

# Below this eigenvalue of the correlation matrix, a float64 factor refines too slowly.
QUICK_EIGENVALUE = 1e-9
REFINEMENTS = 6


def solve(
    sums: Sums, ridge: Floats | None, max_rank: int, stop_at_weak: bool = False
) -> Solution | WeakColumns | None:
    n = sums.features
    cross = Twofold(sums.cross)
    mean = Twofold(sums.mean)
    matrix = cross[:n] if ridge is None else cross[:n] + np.diag(ridge)
    squares = np.r_[matrix.hi.diagonal(), sums.squares[0, n:]]
    per_square = np.divide(1, squares, np.zeros_like(squares), where=squares > 0)
    scale = np.sqrt(per_square[:n])
    constant = np.flatnonzero(squares[:n] <= 0)
    correlation = matrix.hi * scale * scale[:, None]
    np.fill_diagonal(correlation, 1)
    eigenvalues, vectors = np.linalg.eigh(correlation)
    smallest = float(eigenvalues.min(initial=1))
    relative = sums.error * per_square
    disturbance = math.sqrt(relative[:n].max(initial=0) * relative.max() * (n + 1))
    coarseness = sums.rounding()[:n] ** 2 @ per_square[:n] if ridge is None else 0
    needed = max(QUICK_EIGENVALUE, disturbance / PROMISE, 4 * coarseness)
    if smallest < needed or n - len(constant) > max_rank:
        return None
    slopes = Twofold.zeros(len(squares) - n, n)
    for _ in range(REFINEMENTS):
        missed = (cross[n:] - inner(slopes, matrix)).hi
        slopes += ((missed * scale) @ vectors / eigenvalues) @ vectors.T * scale
    theta = np.column_stack([(mean[n:] - (slopes * mean[:n]).sum()).hi, slopes.hi])
    rss = (Twofold(sums.squares)[n:] - (slopes * cross[n:]).sum()).hi
    return Solution(
        theta, rss, n - len(constant), constant.tolist(), disturbance / smallest, smallest
    )
