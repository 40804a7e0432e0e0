"""What a given theta makes of the rows: predictions, the cost and its gradient."""

import math

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._exceptions import warn
from fastreg._solvers.rows import Rows
from fastreg._types import Floats

NO_WEIGHT = "sample_weight is zero for every row; at least one weight must be above zero"


def sweep(
    rows: Rows, centre: Floats | None, theta: Floats, backend: Backend
) -> tuple[float, Floats]:
    """Backend.residual_sums, over every block."""
    blocks = rows.blocks()
    weight, sums = backend.residual_sums(next(blocks)[1], centre, theta)
    for _, block in blocks:
        more_weight, more_sums = backend.residual_sums(block, centre, theta)
        with np.errstate(over="ignore", invalid="ignore"):
            weight, sums = weight + more_weight, sums + more_sums
    return weight, sums


def mean_residuals(rows: Rows, theta: Floats, backend: Backend) -> Floats:
    """For each target, the weighted means of r², r and r·x."""
    weight, sums = sweep(rows, None, theta, backend)
    if not (1e-100 < weight < 1e100 and np.isfinite(sums).all()):
        rows.refuse_bad_values()
        if weight == 0:
            raise ValueError(NO_WEIGHT)
        if rows.weights:
            exponents = np.zeros(rows.features + rows.targets + 1, np.int64)
            exponents[:-1] = 0 if rows.exponents is None else rows.exponents[:-1]
            exponents[-1] = math.frexp(Rows(rows.weights).extremes()[1][0])[1]
            weight, sums = sweep(rows.rescale(exponents), None, theta, backend)
        if not np.isfinite(sums).all():
            warn("the residuals overflow float64; rescale X, y or theta", RuntimeWarning)
    return sums / weight


def predictions(rows: Rows, theta: Floats, backend: Backend) -> Floats:
    predicted, finite = np.empty((rows.count, len(theta))), True
    for start, block in rows.blocks():
        finite &= backend.predict(block, theta, predicted[start : start + len(block.arrays[0])])
    if not finite:
        rows.refuse_bad_values()
        if not np.isfinite(predicted).all():
            warn("some predictions overflow float64", RuntimeWarning)
    return predicted
