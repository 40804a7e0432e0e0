"""The accuracy promise, and whether some sums can keep it."""

import math

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import QuickSolution, Sums
from fastreg._base.types import Floats

# The error allowed in a standardized slope, as a share of sd(y) or of the largest such slope.
PROMISE = 1e-9
# Below this eigenvalue of the correlation matrix, a float64 factor refines too slowly.
QUICK_EIGENVALUE = 1e-9


def relative_error(sums: Sums) -> Floats:
    """Each column's error as a share of its squares. A constant column has none."""
    return np.divide(sums.error, sums.squares[0], np.zeros_like(sums.error), where=sums.differs())


def quick_error(sums: Sums, smallest: float) -> float:
    """The error that the sums' own may leave in the slopes. Constant columns have none."""
    if smallest < QUICK_EIGENVALUE:
        return math.inf
    pairs = zip(sums.error.tolist(), sums.squares[0].tolist(), strict=True)
    error = max((error / squares for error, squares in pairs if squares > 0), default=0.0)
    return error * math.sqrt(sums.cross.shape[2] + 1) / smallest


def quick_solve(sums: Sums, backend: Backend) -> QuickSolution:
    """The backend's, unless it was already made while the rows were read."""
    if sums.solved is None or sums.solved[0] is not sums.cross:
        return backend.quick_solve(sums)
    theta, rss, smallest = sums.solved[1]
    return QuickSolution(theta.copy(), rss, smallest)  # The caller may hand theta to the user.
