"""A fitted line in a form that keeps its digits far from the origin.

Beside 64-bit timestamps, θ₀ and β·x are huge and nearly cancel, and θ₀ has lost the digits that
matter. The line passes through the means, so it is evaluated from there instead.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastreg._backends.sums import Sums
from fastreg._base.twofold import EPSILON, Twofold
from fastreg._base.types import Floats

# A mean this many standard deviations from zero costs a prediction three digits.
FAR = 1e3


def far_mean(sums: Sums) -> Floats | None:
    """The double-double means in the caller's units, if any is far from zero."""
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
        """About `mean`, for each target whose line passes through it to within θ's rounding."""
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
