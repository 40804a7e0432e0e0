"""R² as scikit-learn defines it: about the mean, and averaged over the targets."""

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._solvers.measure import measure_columns
from fastreg._solvers.measured import PRECISE_NOISE, Measured
from fastreg._solvers.residuals import NO_WEIGHT, mean_residuals
from fastreg._solvers.rows import Rows
from fastreg._twofold import Twofold
from fastreg._types import Floats


def _mean_r2(unexplained: Floats, total: Floats) -> float:
    # A constant target scores 1 if it is predicted exactly, and otherwise 0.
    share = np.divide(unexplained, total, out=1.0 * (unexplained > 0), where=total > 0)
    return float(np.mean(1 - share))


def score_rows(rows: Rows, theta: Floats, backend: Backend) -> float:
    assert rows.y is not None
    targets = measure_columns(Rows(rows.y, None, rows.weights), backend)[1]
    if not targets.sums.n_rows:
        raise ValueError(NO_WEIGHT)
    if targets.exponents is not None:
        rows = rows.rescale(np.r_[np.zeros(rows.features, np.int64), targets.exponents])
        theta = np.ldexp(theta, -targets.exponents[:-1, None])
    unexplained = mean_residuals(rows, theta, backend)[:, 0]
    if rows.count < 2:
        return np.nan
    return _mean_r2(unexplained, targets.sums.squares[0] / targets.sums.weight[0])


def score_moments(measured: Measured, theta: Floats, backend: Backend) -> float:
    sums, n = measured.sums, measured.features
    theta = np.ldexp(theta, -measured.theta_exponents(n))
    slopes, cross, mean = Twofold.of(theta[:, 1:]), Twofold(sums.cross), Twofold(sums.mean)
    miss = (backend.inner(slopes, mean[None, :n])[:, 0] + theta[:, 0] - mean[n:]).hi
    curved = backend.inner(slopes, cross[:n]) - cross[n:].scaled(1)
    rss = (Twofold(sums.squares)[n:] + (curved * slopes).sum()).hi + sums.weight[0] * miss**2
    total = sums.squares[0, n:]
    return _mean_r2(np.where(rss > PRECISE_NOISE * total, rss, 0), total)
