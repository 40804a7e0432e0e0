"""The extreme eigenvalues of a symmetric operator, by Lanczos's method."""

from collections.abc import Callable

import numpy as np

from fastreg._base.types import Floats


def eigenvalue_range(
    multiply: Callable[[Floats], Floats], size: int, steps: int
) -> tuple[float, float]:
    """Estimates from within the true range, and exact if `steps` reaches `size`."""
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
