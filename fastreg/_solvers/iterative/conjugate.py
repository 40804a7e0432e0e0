"""Least squares and ridge by conjugate gradients, with each column scaled to unit length.

The error is at most the gradient over the least eigenvalue. The data's own gradient may have almost
nothing along that eigenvector, so the eigenvalue comes from the penalty or from a random probe.
"""

import math
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from fastreg._backends.problems import NormalSolution
from fastreg._backends.sums import PROMISE
from fastreg._base.twofold import EPSILON
from fastreg._base.types import Array, Floats
from fastreg._solvers.iterative.curvature import least_ritz_value
from fastreg._solvers.iterative.operator import Operator

MAX_STEPS = 10_000
# The running residual drifts from the true one, so each run is checked by a fresh one.
MAX_RUNS = 4
# Below this share of where it began, a gradient is rounding.
RESOLVED = 1e-15
# A probe stops sooner, before rounding can pass a dependent direction off as a weak one.
PROBE_RESOLVED = 1e-14
# A slope is not unique if this share of a random vector along it has no effect on the fit.
NULL_SHARE = 1e-5
MOST_UNRESOLVED = 1e-2
# A penalty that puts every eigenvalue above this needs no probe.
SUFFICIENT_EIGENVALUE = 1e-5

Multiply = Callable[[Floats], Floats]


def _steps(
    multiply: Multiply, residual: Floats, solution: Floats
) -> Iterator[tuple[float, float, float]]:
    """Improve `solution` in place. Yield each step's length, its ratio and the gradient's norm."""
    direction = residual.copy()
    squares = float(residual @ residual)
    while squares:
        image = multiply(direction)
        if not (curvature := float(direction @ image)) > 0:
            return
        length = squares / curvature
        solution += length * direction
        residual -= length * image
        ratio = float(residual @ residual) / squares
        direction = residual + ratio * direction
        squares *= ratio
        yield length, ratio, math.sqrt(squares)


class Probe(NamedTuple):
    least: float  # The least eigenvalue, apart from any along which the columns are dependent.
    non_unique: list[int]


def probe(multiply: Multiply, is_used: Array) -> Probe:
    """Fit the predictions of a random β. Whatever of it does not come back has no effect."""
    rng = np.random.default_rng(0)
    wanted = rng.uniform(1, 2, len(is_used)) * rng.choice([-1, 1], len(is_used)) * is_used
    found = np.zeros(len(wanted))
    residual = multiply(wanted)
    floor = PROBE_RESOLVED * np.linalg.norm(residual)
    lengths = []
    ratios = []
    for length, ratio, gradient in islice(_steps(multiply, residual, found), MAX_STEPS):
        lengths.append(length)
        ratios.append(ratio)
        if gradient <= floor or abs(wanted - found).max() <= NULL_SHARE / 10:
            break
    least = max(least_ritz_value(lengths, ratios), EPSILON) if lengths else 1.0
    # Along a weak direction, this much may be left however long it runs.
    unresolved = np.clip(floor / least, NULL_SHARE, MOST_UNRESOLVED)
    return Probe(least, np.flatnonzero(abs(wanted - found) > unresolved).tolist())


def least_eigenvalue(multiply: Multiply, is_used: Array, from_penalty: float) -> float:
    """Return the least eigenvalue of a matrix whose penalty keeps it above `from_penalty`."""
    if from_penalty >= SUFFICIENT_EIGENVALUE:
        return from_penalty
    found = probe(multiply, is_used)
    return max(from_penalty, EPSILON if found.non_unique else found.least)


def conjugate_gradients(
    multiply: Multiply,
    negative_gradient: Multiply,
    solution: Floats,
    size: float,
    tol: float,
    least: float,
) -> float:
    """Improve `solution` in place, and return a bound on its error.

    The error is a share of the larger of `size` and the solution's largest entry.
    """
    goal = max(tol * least, RESOLVED)
    steps = 0
    for run in range(MAX_RUNS + 1):
        residual = negative_gradient(solution)
        if not residual.any():
            return 0.0
        share = float(np.linalg.norm(residual)) / max(size, abs(solution).max())
        if share <= goal or steps >= MAX_STEPS or run == MAX_RUNS:
            break
        for _, _, gradient in _steps(multiply, residual, solution):
            steps += 1
            if gradient <= goal / 2 * max(size, abs(solution).max()) or steps == MAX_STEPS:
                break
    return max(share, EPSILON) / least


class ScaledRidge(NamedTuple):
    """The normal equation for slopes divided by `scale`, where a scale of 0 holds one at zero."""

    operator: Operator
    target: int
    alpha: float
    scale: Floats

    def multiply(self, vector: Floats) -> Floats:
        slopes = self.scale * vector
        return self.scale * (self.operator.gram_times(slopes) + self.alpha * slopes)

    def negative_gradient(self, vector: Floats) -> Floats:
        slopes = self.scale * vector
        unpenalised = self.operator.negative_gradient(slopes, self.target)
        return self.scale * (unpenalised - self.alpha * slopes)

    def least_eigenvalue(self) -> float:
        is_used = self.scale > 0
        from_penalty = (self.alpha * self.scale[is_used] ** 2).min(initial=1)
        return least_eigenvalue(self.multiply, is_used, float(from_penalty))


def solve_iteratively(
    operator: Operator, alphas: Floats, tol: float = PROMISE, start: Floats | None = None
) -> NormalSolution:
    """Solve with an alpha for each target.

    Dependent columns get the least norm in standardized units. The rank is then unknown, and is −1.
    """
    n = operator.features
    errors = []
    slopes = np.zeros((len(alphas), n))
    least_by_alpha: dict[float, float] = {}
    non_unique: list[int] = []
    for target, alpha in enumerate(alphas.tolist()):
        is_used = operator.squares[:n] > 0
        if operator.centred and not alpha:
            is_used = operator.sums.varies()[:n]
        roots = np.sqrt(operator.squares[:n] + alpha)
        ridge = ScaledRidge(
            operator, target, alpha, np.divide(1, roots, np.zeros(n), where=is_used)
        )
        if alpha and alpha not in least_by_alpha:
            least_by_alpha[alpha] = ridge.least_eigenvalue()
        elif alpha not in least_by_alpha:
            least_by_alpha[alpha], dependent = probe(ridge.multiply, is_used)
            non_unique = sorted([*dependent, *np.flatnonzero(~is_used).tolist()])
        solution = np.zeros(n) if start is None else start[target] * roots
        size = math.sqrt(operator.squares[n + target])
        least = least_by_alpha[alpha]
        errors.append(
            conjugate_gradients(ridge.multiply, ridge.negative_gradient, solution, size, tol, least)
        )
        slopes[target] = solution * ridge.scale
    theta = operator.theta(slopes, slice(None))
    unknown = np.full(len(alphas), np.nan)
    return NormalSolution(theta, unknown, -1 if non_unique else n, non_unique, max(errors), 0.0)
