"""R² as scikit-learn defines it: about the mean."""

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import PRECISE_ERROR, Sums
from fastreg._base.twofold import Twofold
from fastreg._base.types import Floats
from fastreg._base.units import Units
from fastreg._inputs.rows import Rows
from fastreg._moments.summing import sum_columns
from fastreg._solvers.predictions import NO_WEIGHT, Predictor, mean_residuals


def _r2(unexplained: Floats, total: Floats) -> Floats:
    # A constant target scores 1 if it is predicted exactly, and otherwise 0.
    return 1 - np.divide(unexplained, total, out=1.0 * (unexplained > 0), where=total > 0)


def r2_from_rows(rows: Rows, predictor: Predictor, backend: Backend) -> Floats:
    assert rows.y is not None
    targets = sum_columns(Rows(rows.y, None, rows.weights, selection=rows.selection), backend)
    if not targets.n_rows:
        raise ValueError(NO_WEIGHT)
    units = Units(rows.units.features, targets.units.features, targets.units.weight)
    theta = units.theta_in(predictor.theta)
    centre = predictor.centre
    centre = None if centre is None else units.columns_in(centre)
    unexplained = mean_residuals(rows.in_units(units), theta, backend, centre)[:, 0]
    if rows.count < 2:
        return np.full(rows.targets, np.nan)
    return _r2(unexplained, targets.squares[0] / targets.weight[0])


def rss_from_sums(sums: Sums, predictor: Predictor, backend: Backend) -> Floats:
    """Return the residual squares in the sums' units, for each row of theta on any axes."""
    n = sums.features
    theta = sums.units.theta_in(predictor.theta)
    slopes = theta[..., 1:]
    cross = Twofold(sums.cross)
    mean = Twofold(sums.mean)
    if predictor.centre is not None:
        mean = mean - sums.units.columns_in(predictor.centre)
    bias = ((mean[:n] * slopes).sum() + theta[..., 0] - mean[n:]).hi
    curved = backend.inner(Twofold.of(slopes.reshape(theta[..., 0].size, n)), cross[:n])
    curved = Twofold(curved.parts.reshape(2, *slopes.shape)) - cross[n:].scaled(1)
    rss = (Twofold(sums.squares)[n:] + (curved * slopes).sum()).hi + sums.weight[0] * bias**2
    return np.where(rss > PRECISE_ERROR * sums.squares[0, n:], rss, 0)


def r2_from_sums(sums: Sums, predictor: Predictor, backend: Backend) -> Floats:
    return _r2(rss_from_sums(sums, predictor, backend), sums.squares[0, sums.features :])
