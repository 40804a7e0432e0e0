"""Batch descent in Python. src/solve/descent.pxi is its native twin.

With `bias` the mean residual and Q the variance of the residuals, J = (Q + miss²) / 2. Only Q and
its gradient need the data. Keeping the bias apart stops an offset in y from drowning the slopes.
"""

from collections.abc import Callable

import numpy as np

from fastreg._backends.blocks import Blocks
from fastreg._backends.problems import Outcome, Plan, Position
from fastreg._backends.protocol import Backend
from fastreg._base.twofold import EPSILON, Twofold
from fastreg._base.types import Floats

# From slopes to Q and half its gradient.
Evaluate = Callable[[Floats], tuple[float, Floats]]


def on_blocks(backend: Backend, blocks: Blocks, mean: Floats) -> Evaluate:
    """Return a function of the slopes, from sweeps over the blocks.

    The sweep centres on the means' high parts, and its level makes up for the low ones.
    """

    def evaluate(slopes: Floats) -> tuple[float, Floats]:
        theta = np.r_[mean[1, -1] - slopes @ mean[1, :-1], slopes][None]
        weights, sums = zip(
            *(backend.residual_sums(b, mean[0], theta) for b in blocks()), strict=True
        )
        means = np.sum(sums, axis=0)[0] / sum(weights)
        return means[0], means[2:]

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
    mean = Twofold(plan.mean)
    slopes = position.slopes
    uncentred_mean = np.zeros_like(slopes) if plan.centred else mean.hi[:-1]
    step = 0
    while True:
        variance, centred_gradient = evaluate(slopes)
        level = Twofold(position.level)
        fitted = (mean[:-1] * slopes).sum()
        bias = float(((level if plan.centred else level + fitted) - mean[-1]).hi)
        gradient = centred_gradient + uncentred_mean * bias
        cost = costs_out[step] = (variance + bias * bias) / 2
        if path_out is not None:
            path_out[step] = np.r_[(level - fitted if plan.centred else level).hi, slopes]
        if on_poll:
            on_poll()

        size = plan.spread[-1] + abs(slopes) @ plan.spread[:-1]
        slope_rounding = 4 * EPSILON * size
        level_rounding = slope_rounding + 4 * EPSILON * (
            abs(mean.hi[-1]) + abs(slopes) @ abs(uncentred_mean)
        )
        allowance = 4 * (slope_rounding * size + level_rounding * (abs(bias) + level_rounding))
        if not (np.isfinite(cost) and cost <= position.lowest * (1 + 1e-10) + allowance):
            return step, Outcome.DIVERGED
        if plan.fit_intercept:
            steepest = max(abs(centred_gradient) * plan.per_spread, default=0)
            flat = steepest <= max(plan.threshold, slope_rounding)
            flat &= abs(bias) <= max(plan.threshold, level_rounding)
        else:
            flat = max(abs(gradient) * plan.per_spread, default=0) <= max(
                plan.threshold, level_rounding
            )
        if flat and plan.threshold >= 0:
            return step, Outcome.CONVERGED
        if step == len(costs_out) - 1:
            return step, Outcome.UNFINISHED

        position.lowest = min(position.lowest, cost)
        if plan.fit_intercept:
            position.level = tuple((level - np.float64(plan.rate * bias)).parts)
        slopes -= plan.gain * gradient * plan.rate
        step += 1
