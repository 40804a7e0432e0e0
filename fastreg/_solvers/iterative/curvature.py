"""The extreme eigenvalues of a symmetric operator, by Lanczos's method."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastreg._base.types import Floats

# Up to this many, a dense eigenvalue problem is quicker than importing SciPy's.
FEW_STEPS = 100


def eigenvalue_range(
    multiply: Callable[[Floats], Floats], size: int, steps: int
) -> tuple[float, float]:
    """Return estimates from within the true range, and exact if `steps` reaches `size`."""
    # A fixed start with no pattern that a design could share, so that a fit is repeatable.
    vector = np.arange(2, size + 2) ** 2 * 0.6180339887498949 % 1 - 0.4
    if not (steps := min(steps, size)):
        return 0.0, 0.0
    basis = np.zeros((steps, size))
    projected = np.zeros((steps, steps))
    for step in range(steps):
        vector = vector / abs(vector).max()
        basis[step] = vector / np.sqrt(vector @ vector)
        image = multiply(basis[step])
        projected[step] = basis @ image
        vector = image - projected[step] @ basis
        vector -= (basis @ vector) @ basis
        if not abs(vector).max() > 1e-7 * abs(image).max():
            break
    if not np.isfinite(projected).all():
        return np.inf, np.inf
    eigenvalues = np.linalg.eigvalsh(projected[: step + 1, : step + 1])
    return max(float(eigenvalues[0]), 0.0), float(eigenvalues[-1])


def least_ritz_value(lengths: Any, ratios: Any) -> float:
    """Return the least eigenvalue that some steps of conjugate gradients have shown.

    The steps are those of Lanczos's method, whose least eigenvalue falls to the matrix's.
    """
    a = np.asarray(lengths)
    b = np.asarray(ratios)[:-1]
    diagonal = 1 / a + np.r_[0, b / a[:-1]]
    beside = np.sqrt(b) / a[:-1]
    if len(a) <= FEW_STEPS:
        return float(np.linalg.eigvalsh(np.diag(diagonal) + np.diag(beside, -1))[0])
    from scipy.linalg import eigvalsh_tridiagonal

    return float(eigvalsh_tridiagonal(diagonal, beside, "i", (0, 0))[0])
