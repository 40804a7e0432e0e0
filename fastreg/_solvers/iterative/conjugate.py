"""Least squares and ridge by conjugate gradients, with each column scaled to unit length."""

import math
from collections.abc import Callable

import numpy as np

from fastreg._backends.problems import Solution
from fastreg._backends.sums import PROMISE
from fastreg._base.types import Floats
from fastreg._solvers.iterative.curvature import least_ritz_value
from fastreg._solvers.iterative.operator import Operator

MAX_STEPS = 10_000
# The running residual drifts from the true one, so each run is checked by a fresh one.
MAX_RUNS = 4
# Below this share of where it began, a gradient is rounding.
RESOLVED = 1e-15
# A slope is not unique if this share of a random vector along it has no effect on the fit.
NULL_SHARE = 1e-5


def conjugate_gradients(
    multiply: Callable[[Floats], Floats],
    negative_gradient: Callable[[Floats], Floats],
    solution: Floats,
    size: float,
    tol: float,
) -> float:
    """Improve `solution` in place. Returns its estimated error, as a share of the larger of `size`
    and its largest entry: the gradient over the least eigenvalue that has shown itself."""
    least = 1.0
    steps = 0
    error = math.inf
    for _ in range(MAX_RUNS):
        residual = negative_gradient(solution)
        direction = residual.copy()
        squares = float(residual @ residual)
        scale = max(size, abs(solution).max())
        error = math.sqrt(squares) / least / scale if squares else 0.0
        if (error <= tol and steps) or steps >= MAX_STEPS or math.sqrt(squares) <= RESOLVED * scale:
            break
        lengths: list[float] = []
        ratios: list[float] = []
        while steps < MAX_STEPS:
            image = multiply(direction)
            steps = steps + 1
            if not (curvature := float(direction @ image)) > 0:
                break
            lengths.append(squares / curvature)
            solution += lengths[-1] * direction
            residual -= lengths[-1] * image
            ratios.append(float(residual @ residual) / squares)
            direction = residual + ratios[-1] * direction
            squares = squares * ratios[-1]
            gradient = math.sqrt(squares) / max(size, abs(solution).max())
            if gradient <= max(tol * least / 2, RESOLVED) or steps == MAX_STEPS:
                least = max(min(least, least_ritz_value(lengths, ratios)), 1e-300)
                if gradient <= max(tol * least / 2, RESOLVED):
                    break
    return error


def solve_iteratively(
    operator: Operator, alphas: Floats, tol: float = PROMISE, start: Floats | None = None
) -> Solution:
    """Solve with an alpha for each target. Dependent columns get the least standardized norm,
    and then the rank is unknown, and is given as −1."""
    n = operator.features
    errors = []
    slopes = np.zeros((len(alphas), n))
    for target, alpha in enumerate(alphas.tolist()):
        is_used = (
            operator.sums.varies()[:n]
            if operator.centred and not alpha
            else operator.squares[:n] > 0
        )
        roots = np.sqrt(operator.squares[:n] + alpha)
        scale = np.divide(1, roots, np.zeros(n), where=is_used)

        def multiply(vector: Floats, scale: Floats = scale, alpha: float = alpha) -> Floats:
            return scale * (operator.gram_times(scale * vector) + alpha * scale * vector)

        def negative_gradient(
            vector: Floats, scale: Floats = scale, alpha: float = alpha, k: int = target
        ) -> Floats:
            return scale * (operator.negative_gradient(scale * vector, k) - alpha * scale * vector)

        solution = np.zeros(n) if start is None else start[target] * roots
        size = math.sqrt(operator.squares[n + target])
        errors.append(conjugate_gradients(multiply, negative_gradient, solution, size, tol))
        slopes[target] = solution * scale
    non_unique = [] if alphas.all() else _non_unique(operator)
    theta = operator.theta(slopes, slice(None))
    unknown = np.full(len(alphas), np.nan)
    return Solution(theta, unknown, -1 if non_unique else n, non_unique, max(errors), 0.0)


def _non_unique(operator: Operator) -> list[int]:
    """Fit the predictions of a random β. Whatever of it does not come back has no effect."""
    n = operator.features
    is_used = operator.sums.varies()[:n] if operator.centred else operator.squares[:n] > 0
    scale = np.divide(1, np.sqrt(operator.squares[:n]), np.zeros(n), where=is_used)
    probe = np.random.default_rng(0).uniform(1, 2, n)
    found = np.zeros(n)
    probe[np.random.default_rng(1).random(n) < 0.5] *= -1

    def multiply(vector: Floats) -> Floats:
        return scale * operator.gram_times(scale * vector)

    conjugate_gradients(multiply, lambda v: multiply(probe - v), found, 1.0, NULL_SHARE / 10)
    return np.flatnonzero(abs(probe - found) > NULL_SHARE).tolist()
