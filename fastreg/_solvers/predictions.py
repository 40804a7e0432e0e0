"""What a given theta makes of the rows: predictions, the cost and its gradient.

Beside 64-bit timestamps, θ₀ and β·x are huge and nearly cancel, and θ₀ has lost the digits that
matter. The line passes through the means, so it is evaluated from there instead.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base.twofold import EPSILON, Twofold
from fastreg._base.types import Floats
from fastreg._base.units import Units, exponent_of
from fastreg._exceptions import warn
from fastreg._inputs.rows import Rows
from fastreg._moments.passes import sweep

# A mean this many standard deviations from zero costs a prediction three digits.
FAR = 1e3
NO_WEIGHT = "sample_weight is zero for every row; at least one weight must be above zero"


def far_mean(sums: Sums) -> Floats | None:
    """Return the double-double means in the caller's units, if any is far from zero."""
    mean = sums.mean[0]
    squares = sums.squares[0]
    is_far = (mean * mean * sums.weight[0] > FAR**2 * squares) & (squares > 0)
    return sums.units.columns_out(sums.mean) if is_far.any() else None


class Predictor(NamedTuple):
    """y − centre = θ₀ + β·(x − centre), with a row of theta for each target."""

    theta: Floats
    centre: Floats | None = None  # of the features and then the targets; None for the origin

    @staticmethod
    def through(mean: Floats | None, theta: Floats) -> Predictor:
        """Return a predictor about `mean`, for each target whose line passes through it."""
        if mean is None:
            return Predictor(theta)
        n = theta.shape[-1] - 1
        slopes = theta[..., 1:]
        with np.errstate(over="ignore", invalid="ignore"):
            terms = Twofold.of(slopes) * mean[0, :n]
            level = (terms.sum() + theta[..., 0] - mean[0, n:]).hi
            exact = mean[1, n:] - slopes @ mean[1, :n]
            rounding = EPSILON * (abs(terms.hi).sum(axis=-1) + abs(theta[..., 0]))
        if not np.isfinite(level).all():
            return Predictor(theta)
        level = np.where(abs(level - exact) <= rounding, exact, level)
        return Predictor(np.concatenate([level[..., None], slopes], axis=-1), mean[0])

    def target_centre(self) -> Floats | float:
        return 0.0 if self.centre is None else self.centre[-len(self.theta) :]


def mean_residuals(
    rows: Rows, theta: Floats, backend: Backend, centre: Floats | None = None
) -> Floats:
    """Return each target's weighted means of r², r and r·x, all about any `centre`."""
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
