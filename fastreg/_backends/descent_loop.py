"""Batch descent in Python. src/descent.pxi is its native twin.

With `miss` the mean residual and Q the variance of the residuals, J = (Q + miss²) / 2. Only Q and
its gradient need the data. Keeping the miss apart stops an offset in y from drowning the slopes.
"""

from collections.abc import Callable

import numpy as np

from fastreg._backends.protocol import Outcome, Plan, Position
from fastreg._twofold import Twofold
from fastreg._types import Floats

EPSILON = float(np.finfo(np.float64).eps)

# From slopes to Q and half its gradient.
Evaluate = Callable[[Floats], tuple[float, Floats]]


def on_rows(sweep: Callable[[Floats], tuple[float, Floats]], mean: Floats) -> Evaluate:
    """`sweep` gives a theta's residual sums about the high parts of `mean`."""

    def evaluate(slopes: Floats) -> tuple[float, Floats]:
        level = mean[1, -1] - slopes @ mean[1, :-1]
        weight, sums = sweep(np.r_[level, slopes][None])
        return sums[0, 0] / weight, sums[0, 2:] / weight

    return evaluate


@np.errstate(over="ignore", invalid="ignore")
def descend(
    evaluate: Evaluate,
    plan: Plan,
    position: Position,
    costs_out: Floats,
    path_out: Floats | None,
    on_poll: Callable[[], None] | None,
) -> tuple[int, Outcome]:
    mean, slopes = Twofold(plan.mean), position.slopes
    lever = np.zeros_like(slopes) if plan.centred else mean.hi[:-1]
    step = 0
    while True:
        variance, centred_gradient = evaluate(slopes)
        level, fitted = Twofold(position.level), (mean[:-1] * slopes).sum()
        miss = float(((level if plan.centred else level + fitted) - mean[-1]).hi)
        gradient = centred_gradient + lever * miss
        cost = costs_out[step] = (variance + miss * miss) / 2
        if path_out is not None:
            path_out[step] = np.r_[(level - fitted if plan.centred else level).hi, slopes]
        if on_poll:
            on_poll()

        size = plan.spread[-1] + abs(slopes) @ plan.spread[:-1]
        slope_noise = 4 * EPSILON * size
        level_noise = slope_noise + 4 * EPSILON * (abs(mean.hi[-1]) + abs(slopes) @ abs(lever))
        allowance = 4 * (slope_noise * size + level_noise * (abs(miss) + level_noise))
        if not (np.isfinite(cost) and cost <= position.lowest * (1 + 1e-10) + allowance):
            return step, Outcome.DIVERGED
        if plan.fit_intercept:
            steepest = max(abs(centred_gradient) * plan.yardstick)
            flat = steepest <= max(plan.threshold, slope_noise)
            flat &= abs(miss) <= max(plan.threshold, level_noise)
        else:
            flat = max(abs(gradient) * plan.yardstick) <= max(plan.threshold, level_noise)
        if flat and plan.threshold >= 0:
            return step, Outcome.CONVERGED
        if step == len(costs_out) - 1:
            return step, Outcome.UNFINISHED

        position.lowest = min(position.lowest, cost)
        if plan.fit_intercept:
            position.level = tuple((level - np.float64(plan.rate * miss)).parts)
        slopes -= plan.gain * gradient * plan.rate
        step += 1
