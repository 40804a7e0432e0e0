"""The elastic net for many active slopes, with no factor.

Accelerated proximal gradients find which slopes are active, and their signs. Conjugate gradients
then solve for those, with a bound on the error, and the optimality conditions check the choice.
"""

import math
from typing import NamedTuple

import numpy as np

from fastreg._backends.sums import PROMISE
from fastreg._base.types import Floats
from fastreg._solvers.iterative.conjugate import RESOLVED, ScaledRidge, conjugate_gradients
from fastreg._solvers.iterative.curvature import eigenvalue_range
from fastreg._solvers.iterative.operator import Operator
from fastreg._solvers.penalised.elastic import Penalty

# Lanczos's estimate of the largest eigenvalue is from below, by less than this after these steps.
CURVATURE_STEPS = 24
MARGIN = 1.1
# The steps stop at each of these standardized subgradients in turn, to try the signs so far.
TRIAL_TOLERANCES = (1e-7, 1e-10, 1e-13)


class _Problem(NamedTuple):
    """The elastic net in units in which each column has a length of 1."""

    ridge: ScaledRidge
    l1: Floats
    positive: bool
    size: float  # The length of the target.

    def excess(self, values: Floats, thresholds: Floats) -> Floats:
        return np.maximum((values if self.positive else abs(values)) - thresholds, 0)


def _descend(
    problem: _Problem, rate: float, solution: Floats, tol: float, max_steps: int
) -> tuple[Floats, int]:
    """Return the solution, and the count of steps that it took to meet `tol` or to run out."""
    ahead = solution
    momentum = 1.0
    for steps in range(1, max_steps + 1):
        moved = ahead + rate * problem.ridge.negative_gradient(ahead)
        previous = solution
        solution = np.copysign(problem.excess(moved, rate * problem.l1), moved) + 0.0
        if abs(solution - ahead).max() <= rate * tol * problem.size:
            return solution, steps
        if (ahead - solution) @ (solution - previous) > 0:  # It has begun to overshoot.
            momentum = 1.0
        earlier = momentum
        momentum = (1 + math.sqrt(1 + 4 * momentum**2)) / 2
        ahead = solution + (earlier - 1) / momentum * (solution - previous)
    return solution, max_steps


def _solve_for_signs(problem: _Problem, rough: Floats) -> tuple[Floats, float, bool]:
    """Return the minimum for these signs, a bound on its error, and whether they are optimal."""
    signs = np.sign(rough)
    active = problem.ridge._replace(scale=problem.ridge.scale * abs(signs))
    least = active.least_eigenvalue()
    solution = rough.copy()

    def negative_gradient(vector: Floats) -> Floats:
        return active.negative_gradient(vector) - signs * problem.l1

    error = conjugate_gradients(
        active.multiply, negative_gradient, solution, problem.size, PROMISE / 2, least
    )
    # An inactive slope that wants to move, or an active one past zero, adds to the error.
    scale = max(problem.size, abs(solution).max()) or 1.0
    is_wrong = solution * signs < 0
    pulls = problem.excess(problem.ridge.negative_gradient(solution), problem.l1)[signs == 0]
    breach = float(np.linalg.norm(pulls) + np.linalg.norm(solution[is_wrong])) / scale
    solution[is_wrong] = 0
    return solution, error + breach / least, breach <= max(PROMISE / 2 * least, RESOLVED)


def solve_proximally(
    operator: Operator, target: int, penalty: Penalty, alpha: float, start: Floats
) -> tuple[Floats, int, float]:
    """Return the slopes, the count of steps, and a bound on the error, or NaN if steps ran out."""
    n = operator.features
    strength = alpha * operator.weight
    roots = np.sqrt(operator.squares[:n] + strength * penalty.l2)
    scale = np.divide(1, roots, np.zeros(n), where=operator.squares[:n] > 0)
    ridge = ScaledRidge(operator, target, strength * penalty.l2, scale)
    size = math.sqrt(operator.squares[n + target])
    problem = _Problem(ridge, strength * penalty.l1 * scale, penalty.positive, size)
    rate = 1 / (MARGIN * eigenvalue_range(ridge.multiply, n, CURVATURE_STEPS)[1])
    rough = start * roots
    steps = 0
    for tol in TRIAL_TOLERANCES:
        rough, taken = _descend(problem, rate, rough, tol, penalty.max_steps - steps)
        steps += taken
        solution, error, are_optimal = _solve_for_signs(problem, rough)
        if are_optimal:
            break
        if steps == penalty.max_steps:
            return rough * scale, steps, math.nan
    return solution * scale, steps, error
