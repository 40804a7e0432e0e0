"""What a given theta makes of the rows: predictions, the cost and its gradient."""

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._base.types import Floats
from fastreg._base.units import Units, exponent_of
from fastreg._exceptions import warn
from fastreg._inputs.rows import Rows
from fastreg._moments.sweep import sweep
from fastreg._solvers.predictor import Predictor

NO_WEIGHT = "sample_weight is zero for every row; at least one weight must be above zero"


def mean_residuals(
    rows: Rows, theta: Floats, backend: Backend, centre: Floats | None = None
) -> Floats:
    """For each target, the weighted means of r², r and r·x, all about any `centre`."""
    weight, sums = sweep(rows, centre, theta, backend)
    if not (1e-100 < weight < 1e100 and np.isfinite(sums).all()):
        rows.refuse_bad_values()
        if weight == 0:
            raise ValueError(NO_WEIGHT)
        if rows.weights:
            heaviest = int(exponent_of(Rows(rows.weights).extremes()[1][0]))
            units = Units(rows.units.features, rows.units.targets, heaviest)
            weight, sums = sweep(rows.in_units(units), centre, theta, backend)
        if not np.isfinite(sums).all():
            warn("the residuals overflow float64; rescale X, y or theta", RuntimeWarning)
    return sums / weight


def predictions(rows: Rows, predictor: Predictor, backend: Backend) -> Floats:
    theta, centre = predictor
    if centre is not None:
        theta = theta.copy()
        centre = centre[: rows.features]
        theta[:, 0] += predictor.target_centre()
    if not rows.features:
        return np.tile(theta[:, 0], (rows.count, 1))
    predicted = np.empty((rows.count, len(theta)))
    finite = True
    for start, block in rows.swept_blocks():
        out = predicted[start : start + block.n_rows]
        finite &= backend.predict(block, centre, theta, out)
    if not finite:
        rows.refuse_bad_values()
        if not np.isfinite(predicted).all():
            warn("some predictions overflow float64", RuntimeWarning)
    return predicted
