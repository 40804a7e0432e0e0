"""Factors and eigenvalues of symmetric float64 matrices, by the quickest way for their size."""

import math

import numpy as np

from fastreg._base import thresholds
from fastreg._base.types import Array, Floats
from fastreg._solvers.iterative.curvature import eigenvalue_range


def inverse_root(matrix: Floats) -> Floats:
    """Return L⁻¹, where L Lᵀ is a positive definite matrix."""
    return _invert_lower(np.linalg.cholesky(matrix))


def _invert_lower(lower: Array) -> Floats:
    """Invert by halves. SciPy's triangular inverse would wake the threads of a second BLAS."""
    if len(lower) <= thresholds.SMALL_MATRIX:
        return np.tril(np.linalg.inv(lower))
    half = len(lower) // 2
    inverse = np.zeros_like(lower)
    inverse[:half, :half] = _invert_lower(lower[:half, :half])
    inverse[half:, half:] = _invert_lower(lower[half:, half:])
    inverse[half:, :half] = -inverse[half:, half:] @ lower[half:, :half] @ inverse[:half, :half]
    return inverse


def largest_eigenvalue(matrix: Floats) -> float:
    """Return it to about six digits, by Lanczos's method if the matrix is large."""
    if not np.isfinite(matrix).all():
        return math.inf
    if len(matrix) > 2 * thresholds.SMALL_MATRIX:
        earlier = 0.0
        for steps in (20, 30, 60, 90):
            largest = eigenvalue_range(matrix.__matmul__, len(matrix), steps)[1]
            if largest - earlier <= 1e-7 * largest:
                return largest
            earlier = largest
    return float(np.linalg.eigvalsh(matrix)[-1])
