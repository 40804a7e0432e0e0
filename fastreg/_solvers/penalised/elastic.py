"""The lasso, the elastic net and non-negative least squares, exactly, from the sums."""

import math
from typing import NamedTuple

import numpy as np

from fastreg._backends.problems import ElasticPath, ElasticProblem
from fastreg._backends.protocol import Backend
from fastreg._backends.sums import PROMISE, Sums
from fastreg._base.twofold import ROUNDOFF, Twofold
from fastreg._base.types import Array, Floats
from fastreg._moments.algebra import of_features, of_targets
from fastreg._solvers.direct.normal import solve_ridge

# The active set takes a gradient below this share of its terms for rounding, in float64.
RESOLUTION = 2e-14


class Penalty(NamedTuple):
    """Added to Σwr²/2Σw: alpha × (l1·‖β‖₁ + l2·‖β‖²/2), with β ≥ 0 if `positive`."""

    l1: float
    l2: float
    positive: bool = False
    max_steps: int = 100_000
    tol: float = 1e-10


class PathSolution(NamedTuple):
    theta: Floats  # a row for each alpha, in the caller's units
    steps: Array
    error: float  # estimated, on the scale of PROMISE; NaN if the steps ran out


def elastic_problem(sums: Sums, target: int, penalty: Penalty) -> ElasticProblem:
    n = sums.features
    weight = sums.weight[0]
    l1, l2 = sums.units.elastic_in(weight * penalty.l1, weight * penalty.l2, target)
    # A penalty makes the slopes unique whatever the rounding of the stored values.
    is_penalised = bool(penalty.l1 or penalty.l2)
    return ElasticProblem(
        matrix=sums.cross[0, :n],
        matrix_low=sums.cross[1, :n],
        precise=bool((sums.relative_error()[sums.differs()] < ROUNDOFF).any()),
        right=np.ascontiguousarray(sums.cross[:, n + target]),
        right_size=math.sqrt(max(sums.squares[0, n + target], 0)),
        l1=np.where((sums.differs() if is_penalised else sums.varies())[:n], l1, 1e300),
        l2=l2,
        rounding=np.zeros(n) if is_penalised else sums.resolution()[:n],
        positive=penalty.positive,
        max_steps=penalty.max_steps,
        tol=penalty.tol,
    )


def solve_elastic(
    sums: Sums,
    target: int,
    penalty: Penalty,
    alphas: Floats,
    backend: Backend,
    start: Floats | None = None,
    tolerance: float = PROMISE,
) -> PathSolution:
    """Solve at each of some falling alphas. For no intercept, pass sums about the origin.

    An error whose first estimate is above `tolerance` is looked at more closely.
    """
    n = sums.features
    largest = float(alphas[0]) or 1.0
    # Strengths of at most 1 cannot make a penalty overflow.
    scaled = penalty._replace(l1=penalty.l1 * largest, l2=penalty.l2 * largest)
    problem = elastic_problem(sums, target, scaled)
    path = backend.elastic_path(problem, alphas / largest, np.zeros(n) if start is None else start)
    mean = Twofold(sums.mean)
    intercept = mean[n + target] - backend.inner(Twofold.of(path.slopes), mean[None, :n])[:, 0]
    theta = sums.units.of_target(target).theta_out(np.column_stack([intercept.hi, path.slopes]))
    error = _error(
        sums._replace(anchor=None), target, path, alphas * penalty.l2, tolerance, backend
    )
    if sums.relative_error().max() >= ROUNDOFF:
        doubt = _error_of_inactive(sums, target, problem, path, alphas / largest, backend)
        error = float(np.maximum(error, doubt))
    return PathSolution(theta, path.steps, error)


def _error_of_inactive(
    sums: Sums,
    target: int,
    problem: ElasticProblem,
    path: ElasticPath,
    strengths: Floats,
    backend: Backend,
) -> float:
    """Return the error of the slopes, if any that only rounding keeps at zero were to enter."""
    roots = np.sqrt(problem.matrix.diagonal().clip(0))
    gradient = problem.right[0] - path.slopes @ problem.matrix
    pull = gradient if problem.positive else abs(gradient)
    sizes = problem.right_size + abs(path.slopes) @ roots
    rounding = max(4 * sums.relative_error().max(), RESOLUTION) * np.outer(sizes, roots)
    is_doubtful = (pull + rounding > np.outer(strengths, problem.l1)) & (path.slopes == 0)
    error = 0.0
    for k in np.flatnonzero(is_doubtful.any(axis=1)):
        chosen = np.flatnonzero(is_doubtful[k] | (path.slopes[k] != 0))
        own = of_features(of_targets(sums, np.array([target])), chosen.tolist())
        found = backend.solve(
            own._replace(anchor=None), strengths[k] * problem.l2[chosen], len(chosen)
        )
        error = max(error, found.error if found and not found.non_unique else np.inf)
    return error


def _error(
    sums: Sums, target: int, path: ElasticPath, l2: Floats, tolerance: float, backend: Backend
) -> float:
    n = sums.features
    relative = sums.relative_error()
    disturbance = math.sqrt(relative[:n].max() * max(relative[:n].max(), relative[n + target]))
    with np.errstate(divide="ignore", invalid="ignore"):
        errors = disturbance * np.sqrt(np.count_nonzero(path.slopes, axis=1)) / path.smallest
    # That bound lets the worst column's error fall on the weakest direction, as it seldom does.
    for k in np.flatnonzero((errors > tolerance) & (path.smallest > 0)):
        active = of_features(sums, np.flatnonzero(path.slopes[k]).tolist())
        ridge = float(sums.units.weight_out(l2[k] * sums.weight[0]))
        if not (refitted := solve_ridge(active, ridge, True, backend)).non_unique:
            errors[k] = refitted.error
    return float(np.where(path.smallest == 0, np.inf, errors).max())
