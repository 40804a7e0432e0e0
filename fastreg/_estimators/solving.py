"""From what an estimator minimises to the solver that suits its rows, and to their warnings."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastreg._backends.problems import Solution
from fastreg._backends.protocol import Backend
from fastreg._backends.sums import PROMISE, Sums
from fastreg._base.types import Floats
from fastreg._estimators.base import require_weight
from fastreg._estimators.cautions import warn_of_dependence, warn_of_inaccuracy, warn_of_shortfall
from fastreg._estimators.fitted import Fit
from fastreg._estimators.moments import read_moments, unpack
from fastreg._exceptions import ConvergenceWarning, warn
from fastreg._inputs.rows import Rows
from fastreg._inputs.source import Source
from fastreg._moments.algebra import about_origin, of_targets
from fastreg._moments.summing import MAX_FEATURES, Need, sum_columns, sum_rows
from fastreg._solvers.direct.normal import solve, solve_ridge
from fastreg._solvers.iterative.operator import Operator
from fastreg._solvers.penalised.elastic import Penalty, Shrunk, solve_elastic

# Up to this many features, an n × n matrix is cheap however few the rows are.
CHEAP_FEATURES = 100
# With more sparse rows than this, their m × m products cost more than conjugate gradients do.
MAX_SPARSE_DUAL = 2000

# Reads the rows again in double-double, while they are still in hand.
Reread = Callable[[], Sums] | None


class Objective(NamedTuple):
    """Σwr² + ridge·‖β‖² for each target, or else Σwr²/2Σw + alpha × penalty."""

    ridge: Floats | None = None
    alpha: float = 0.0
    penalty: Penalty = Penalty(0, 1)

    def alphas(self, sums: Sums) -> Floats:
        """On the second scale, for each target."""
        if self.ridge is None:
            return np.full(len(sums.units.targets), self.alpha)
        return sums.units.weight_in(self.ridge) / sums.weight[0]

    def ridges(self, sums: Sums) -> Floats | None:
        """On the first scale, if a direct solver can minimise it."""
        if self.penalty.positive or self.alpha * self.penalty.l1:
            return None
        if self.ridge is not None:
            return self.ridge
        return sums.units.weight_out(self.alphas(sums) * self.penalty.l2 * sums.weight[0])


class Solved(NamedTuple):
    theta: Floats
    rank: int | None  # None if it is not known
    steps: list[int]


def read_precisely(source: Source, backend: Backend) -> Sums:
    return unpack(read_moments(source, backend, Need.PRECISE))[1]


def operator_for(source: Source, fit_intercept: bool, backend: Backend) -> Operator | None:
    """For rows whose n × n sums would be too large, or larger than the rows themselves."""
    if not isinstance(source, Rows):
        return None
    if source.features <= min(max(source.count, CHEAP_FEATURES), MAX_FEATURES):
        return None
    sums = require_weight(sum_columns(source, backend))
    if sums.units.are_plain:
        return Operator(source, sums, fit_intercept, backend)
    if source.features > MAX_FEATURES:
        raise ValueError(
            f"with over {MAX_FEATURES:,} features, X, y and sample_weight must be within about "
            "1e±40 in size; rescale them"
        )
    return None


def _ridge_solution(sums: Sums, ridges: Floats, fit_intercept: bool, backend: Backend) -> Solution:
    """One factorisation for each distinct alpha."""
    if len(distinct := sorted(set(ridges.tolist()))) == 1:
        return solve_ridge(sums, distinct[0], fit_intercept, backend)
    theta = np.empty((len(ridges), sums.features + 1))
    found = []
    for alpha in distinct:
        targets = np.flatnonzero(ridges == alpha)
        found.append(solve_ridge(of_targets(sums, targets), alpha, fit_intercept, backend))
        theta[targets] = found[-1].theta
    return found[0]._replace(theta=theta, error=max(each.error for each in found))


def _from_solution(solution: Solution, fit: Fit, sums: Sums) -> Solved:
    if solution.non_unique:
        warn_of_dependence(solution.rank, solution.non_unique, fit, sums)
    return Solved(
        solution.theta, solution.rank if solution.rank >= 0 else None, [1] * len(solution.theta)
    )


def _from_paths(found: list[Shrunk], penalty: Penalty, rank: int | None = None) -> Solved:
    warn_of_shortfall(np.max([shrunk.error for shrunk in found]), penalty)
    theta = np.vstack([shrunk.theta for shrunk in found])
    return Solved(theta, rank, [int(shrunk.steps[0]) for shrunk in found])


def solve_sums(fit: Fit, objective: Objective, backend: Backend, again: Reread) -> Solved:
    sums = fit.required_sums()
    intercept = bool(fit.options["fit_intercept"])
    if (ridges := objective.ridges(sums)) is not None:
        solution = _ridge_solution(sums, ridges, intercept, backend)
        if not (solution.error > PROMISE and again):
            solved = _from_solution(solution, fit, sums)
            warn_of_inaccuracy(solution.error)
            return solved
    else:
        inside = sums if intercept else about_origin(sums)
        alphas = objective.alphas(sums)
        found = [
            solve_elastic(inside, target, objective.penalty, alphas[target : target + 1], backend)
            for target in range(len(alphas))
        ]
        if not (any(shrunk.error > PROMISE for shrunk in found) and again):
            rank = (
                None
                if alphas.all()
                else _from_solution(solve(sums, intercept, backend), fit, sums).rank
            )
            return _from_paths(found, objective.penalty, rank)
    assert again is not None
    fit.sums = again()
    return solve_sums(fit, objective, backend, None)


def needs_iterating(rows: Rows) -> bool:
    is_huge = rows.sparse and rows.features > MAX_FEATURES
    return rows.count > (MAX_SPARSE_DUAL if is_huge else MAX_FEATURES)


def solve_rows(fit: Fit, operator: Operator, objective: Objective) -> Solved:
    """With no n × n matrix, unless nothing else can keep the promise."""
    from fastreg._solvers.direct.wide import solve_wide
    from fastreg._solvers.direct.wide_precise import solve_wide_precisely
    from fastreg._solvers.iterative.conjugate import solve_iteratively
    from fastreg._solvers.penalised.working_set import solve_on_working_set

    rows = operator.rows
    sums = operator.sums
    penalty = objective.penalty
    if (ridges := objective.ridges(sums)) is None:
        alphas = objective.alphas(sums)
        if not alphas.all() and rows.features > sums.n_rows - operator.centred:
            warn_of_dependence(-1, list(range(rows.features)), fit, sums)
        found = [
            solve_on_working_set(operator, k, penalty, alphas[k : k + 1])
            for k in range(len(alphas))
        ]
        return _from_paths(found, penalty)
    if needs_iterating(rows):
        solution = solve_iteratively(operator, ridges)
        if solution.error > PROMISE:
            digits = math.floor(-math.log10(min(solution.error, 1)))
            warn(
                f"conjugate gradients reached only {digits} "
                "digits, since the columns are nearly dependent; use Ridge, with a larger alpha",
                ConvergenceWarning,
            )
        return _from_solution(solution, fit, sums)
    solution = solve_wide(operator, ridges) or solve_wide_precisely(operator, ridges)
    if solution.error > PROMISE and rows.features <= MAX_FEATURES:
        solution = _ridge_solution(
            sum_rows(rows, operator.backend), ridges, operator.centred, operator.backend
        )
    solved = _from_solution(solution, fit, sums)
    warn_of_inaccuracy(solution.error)
    return solved
