"""From what an estimator minimises to the solver that suits its rows, and to their warnings."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.problems import Solution
from fastreg._backends.protocol import Backend
from fastreg._backends.selection import select_backend
from fastreg._backends.sums import PROMISE, Sums
from fastreg._base import thresholds
from fastreg._base.text import correct_digits
from fastreg._base.types import Floats
from fastreg._estimators.base import require_weight
from fastreg._estimators.fit_warnings import (
    warn_of_dependence,
    warn_of_inaccuracy,
    warn_of_shortfall,
)
from fastreg._estimators.fitted import Fit, RowsFit
from fastreg._estimators.moments import read_moments, unpack
from fastreg._exceptions import ConvergenceWarning, warn
from fastreg._inputs.rows import Rows
from fastreg._inputs.schema import Schema
from fastreg._inputs.source import Source
from fastreg._moments.algebra import about_origin, of_targets
from fastreg._moments.summing import MAX_FEATURES, Need, sum_columns, sum_rows
from fastreg._solvers.direct.normal import solve, solve_ridge
from fastreg._solvers.iterative.operator import Operator
from fastreg._solvers.penalised.elastic import PathSolution, Penalty, solve_elastic

Report = Callable[[int], None] | None


class Objective(NamedTuple):
    """Σwr² + ridge·‖β‖² for each target, or else Σwr²/2Σw + alpha × penalty."""

    ridge: Floats | None = None
    alpha: float = 0.0
    penalty: Penalty = Penalty(0, 1)

    def alphas(self, sums: Sums) -> Floats:
        """Return each target's alpha on the second scale."""
        if self.ridge is None:
            return np.full(len(sums.units.targets), self.alpha)
        return sums.units.weight_in(self.ridge) / sums.weight[0]

    def ridges(self, sums: Sums) -> Floats | None:
        """Return each target's ridge on the first scale, if a direct solver can minimise it."""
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


def _ridge_solution(sums: Sums, ridges: Floats, fit_intercept: bool, backend: Backend) -> Solution:
    """Solve with one factorisation for each distinct alpha."""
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


def _from_paths(found: list[PathSolution], penalty: Penalty, rank: int | None = None) -> Solved:
    warn_of_shortfall(np.max([path.error for path in found]), penalty)
    theta = np.vstack([path.theta for path in found])
    return Solved(theta, rank, [int(path.steps[0]) for path in found])


def needs_iterating(rows: Rows) -> bool:
    is_huge = rows.sparse and rows.features > MAX_FEATURES
    return rows.count > (thresholds.MAX_SPARSE_DUAL if is_huge else MAX_FEATURES)


class SumsProblem:
    """Rows that have been reduced to their sums. `again` reads them anew, in double-double."""

    def __init__(self, fit: Fit, backend: Backend, again: Callable[[], Sums] | None = None) -> None:
        self.fit = fit
        self.backend = backend
        self.again = again
        self.fit_intercept = bool(fit.options["fit_intercept"])

    @property
    def sums(self) -> Sums:
        return self.fit.required_sums()

    def _inside(self) -> Sums:
        return self.sums if self.fit_intercept else about_origin(self.sums)

    def _read_again_for(self, error: float) -> bool:
        """Return whether the sums fell short of the promise, and are now more precise."""
        if not (error > PROMISE and self.again):
            return False
        self.fit.sums = self.again()
        self.again = None
        return True

    def covariances(self) -> Floats:
        """Return that of each feature with the first target, in the caller's units."""
        sums = self.sums
        n = sums.features
        values = sums.cross[0, n] / sums.weight[0]
        if not self.fit_intercept:
            values = values + sums.mean[0, :n] * sums.mean[0, n]
        return sums.units.features_out(values) * sums.units.targets_out(1.0)

    def path(
        self, target: int, penalty: Penalty, alphas: Floats, report: Report = None
    ) -> PathSolution:
        found = solve_elastic(self._inside(), target, penalty, alphas, self.backend)
        if self._read_again_for(found.error):
            found = solve_elastic(self._inside(), target, penalty, alphas, self.backend)
        if report:
            report(len(alphas))
        return found

    def solve(self, objective: Objective) -> Solved:
        if (ridges := objective.ridges(self.sums)) is None:
            return self._solve_elastic(objective)
        solution = _ridge_solution(self.sums, ridges, self.fit_intercept, self.backend)
        if self._read_again_for(solution.error):
            solution = _ridge_solution(self.sums, ridges, self.fit_intercept, self.backend)
        solved = _from_solution(solution, self.fit, self.sums)
        warn_of_inaccuracy(solution.error)
        return solved

    def _solve_elastic(self, objective: Objective) -> Solved:
        alphas = objective.alphas(self.sums)
        found = [self.path(k, objective.penalty, alphas[k : k + 1]) for k in range(len(alphas))]
        rank = None
        if not alphas.all():
            rank = _from_solution(
                solve(self.sums, self.fit_intercept, self.backend), self.fit, self.sums
            ).rank
        return _from_paths(found, objective.penalty, rank)


class OperatorProblem:
    """Rows that are solved with no n × n matrix, unless nothing else can keep the promise."""

    def __init__(self, fit: Fit, operator: Operator) -> None:
        self.fit = fit
        self.operator = operator
        self.sums = operator.sums

    def covariances(self) -> Floats:
        """Return that of each feature with the first target."""
        return (
            self.operator.negative_gradient(np.zeros(self.operator.features), 0)
            / self.operator.weight
        )

    def path(
        self, target: int, penalty: Penalty, alphas: Floats, report: Report = None
    ) -> PathSolution:
        from fastreg._solvers.penalised.working_set import solve_on_working_set

        return solve_on_working_set(self.operator, target, penalty, alphas, report)

    def solve(self, objective: Objective) -> Solved:
        if (ridges := objective.ridges(self.sums)) is None:
            return self._solve_elastic(objective)
        if needs_iterating(self.operator.rows):
            return self._solve_iteratively(ridges)
        from fastreg._solvers.direct.wide import solve_wide
        from fastreg._solvers.direct.wide_precise import solve_wide_precisely

        operator = self.operator
        solution = solve_wide(operator, ridges) or solve_wide_precisely(operator, ridges)
        if solution.error > PROMISE and operator.features <= MAX_FEATURES:
            sums = sum_rows(operator.rows, operator.backend)
            solution = _ridge_solution(sums, ridges, operator.centred, operator.backend)
        solved = _from_solution(solution, self.fit, self.sums)
        warn_of_inaccuracy(solution.error)
        return solved

    def _solve_elastic(self, objective: Objective) -> Solved:
        n = self.operator.features
        alphas = objective.alphas(self.sums)
        if not alphas.all() and n > self.sums.n_rows - self.operator.centred:
            warn_of_dependence(-1, list(range(n)), self.fit, self.sums)
        found = [self.path(k, objective.penalty, alphas[k : k + 1]) for k in range(len(alphas))]
        return _from_paths(found, objective.penalty)

    def _solve_iteratively(self, ridges: Floats) -> Solved:
        from fastreg._solvers.iterative.conjugate import solve_iteratively

        solution = solve_iteratively(self.operator, ridges)
        if solution.error > PROMISE:
            warn(
                f"conjugate gradients are sure of only {correct_digits(solution.error)} digits, "
                "since the columns are nearly dependent; use Ridge, with a larger alpha",
                ConvergenceWarning,
            )
        return _from_solution(solution, self.fit, self.sums)


Problem = SumsProblem | OperatorProblem


def _operator_for(source: Source, fit_intercept: bool, backend: Backend) -> Operator | None:
    """Return an operator for rows whose n × n sums would be too large, or larger than the rows."""
    if not isinstance(source, Rows):
        return None
    if source.features <= min(max(source.count, thresholds.CHEAP_FEATURES), MAX_FEATURES):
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


def open_problem(
    source: Source,
    options: dict[str, Any],
    read_sums: Callable[[], tuple[Schema, Sums]] | None = None,
    keeps_rows: bool = False,
) -> Problem:
    """Return the form in which these rows are best solved, for an estimator with these options.

    `read_sums` takes the place of the usual read. If a fit `keeps_rows`, it can go on from wide
    ones.
    """
    reader = source.backend(options["backend"], options["n_jobs"])
    if operator := _operator_for(source, bool(options["fit_intercept"]), reader):
        return OperatorProblem(RowsFit(options, operator, keeps_rows), operator)
    schema, sums = read_sums() if read_sums else unpack(read_moments(source, reader, Need.SOLVING))
    solver = (
        reader
        if isinstance(source, Rows)
        else select_backend(options["backend"], options["n_jobs"])
    )
    return SumsProblem(Fit(options, schema, sums), solver, partial(read_precisely, source, reader))
