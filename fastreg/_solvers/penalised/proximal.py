"""The elastic net by accelerated proximal gradients, for many active slopes."""

import math

import numpy as np

from fastreg._base.types import Floats
from fastreg._solvers.iterative.curvature import eigenvalue_range
from fastreg._solvers.iterative.operator import Operator
from fastreg._solvers.penalised.elastic import Penalty

# Lanczos's estimate of the largest eigenvalue is from below, by less than this after these steps.
CURVATURE_STEPS = 24
MARGIN = 1.1


def solve_proximally(
    operator: Operator, target: int, penalty: Penalty, alpha: float, start: Floats
) -> tuple[Floats, int, bool]:
    """Return the slopes, the count of steps, and whether the standardized subgradient met `tol`."""
    n = operator.features
    strength = alpha * operator.weight
    roots = np.sqrt(operator.squares[:n] + strength * penalty.l2)
    scale = np.divide(1, roots, np.zeros(n), where=operator.squares[:n] > 0)
    l1 = strength * penalty.l1 * scale
    l2 = strength * penalty.l2 * scale**2
    high = eigenvalue_range(
        lambda v: scale * operator.gram_times(scale * v) + l2 * v, n, CURVATURE_STEPS
    )[1]
    rate = 1 / (MARGIN * high)
    threshold = penalty.tol * math.sqrt(operator.squares[n + target])
    solution = ahead = start * roots
    momentum = 1.0
    steps = 0
    while steps < penalty.max_steps:
        steps += 1
        moved = ahead + rate * (
            scale * operator.negative_gradient(scale * ahead, target) - l2 * ahead
        )
        size = np.maximum((moved if penalty.positive else abs(moved)) - rate * l1, 0)
        previous = solution
        solution = np.copysign(size, moved) + 0.0
        if abs(solution - ahead).max() <= rate * threshold:
            return solution * scale, steps, True
        if (ahead - solution) @ (solution - previous) > 0:  # It has begun to overshoot.
            momentum = 1.0
        earlier = momentum
        momentum = (1 + math.sqrt(1 + 4 * momentum**2)) / 2
        ahead = solution + (earlier - 1) / momentum * (solution - previous)
    return solution * scale, steps, False
