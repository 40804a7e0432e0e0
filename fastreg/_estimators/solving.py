"""From what an estimator minimises to the solver that suits its rows, and to their warnings."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastreg._backends.problems import NormalSolution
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
from fastreg._estimators.moments import read_moments, unpack
from fastreg._estimators.solution import Solution, WideSolution
from fastreg._exceptions import ConvergenceWarning, warn
from fastreg._inputs.rows import Rows
from fastreg._inputs.schema import Schema
from fastreg._inputs.source import Source
from fastreg._moments.algebra import about_origin, of_targets
from fastreg._moments.refining import Goal
from fastreg._moments.restoring import anchored_at
from fastreg._moments.summing import MAX_FEATURES, Need, good_for, sum_columns, sum_rows
from fastreg._solvers.direct.normal import solve, solve_ridge, with_valid_anchor
from fastreg._solvers.iterative.operator import Operator
from fastreg._solvers.penalised.elastic import PathSolution, Penalty, solve_elastic

# Sums are anchored at a fit so many times, before they are given up for precise ones.
MAX_ANCHORS = 3

Found = TypeVar("Found", NormalSolution, PathSolution)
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


def _ridge_solution(
    sums: Sums, ridges: Floats, fit_intercept: bool, backend: Backend
) -> NormalSolution:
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


def _from_solution(solution: NormalSolution, fit: Solution, sums: Sums) -> Solved:
    if solution.non_unique:
        warn_of_dependence(solution.rank, solution.non_unique, fit, sums)
    return Solved(
        solution.theta, solution.rank if solution.rank >= 0 else None, [1] * len(solution.theta)
    )


def _stacked(paths: list[PathSolution]) -> PathSolution:
    theta, steps, errors = zip(*paths, strict=True)
    return PathSolution(np.vstack(theta), np.concatenate(steps), float(np.max(errors)))


def _from_paths(found: PathSolution, penalty: Penalty, rank: int | None = None) -> Solved:
    warn_of_shortfall(found.error, penalty)
    return Solved(found.theta, rank, found.steps.tolist())


def needs_iterating(rows: Rows) -> bool:
    is_huge = rows.sparse and rows.features > MAX_FEATURES
    return rows.count > (thresholds.MAX_SPARSE_DUAL if is_huge else MAX_FEATURES)


class SumsProblem:
    """Rows that have been reduced to their sums.

    If their `source` is given, it is read again until a fit is within `tolerance`. Rows in memory
    are refined against, so their sums may start rough.
    """

    def __init__(
        self,
        fit: Solution,
        backend: Backend,
        source: Source | None = None,
        tolerance: float = PROMISE,
    ) -> None:
        self.fit = fit
        self.backend = backend
        self.source = source
        self.tolerance = tolerance
        self.rows = source if isinstance(source, Rows) else None
        self.is_rough = self.rows is not None
        self.fit_intercept = fit.fit_intercept

    @property
    def sums(self) -> Sums:
        return self.fit.required_sums()

    def _refine(self, alpha: float) -> bool:
        """Make rough sums good for a ridge of at least alpha. Return whether they were rough."""
        if not (self.is_rough and self.rows):
            return False
        goal = Goal(alpha, self.fit_intercept or not alpha)
        self.fit = self.fit.replaced(sums=good_for(goal, self.rows, self.sums, self.backend))
        self.is_rough = False
        return True

    def _accurately(self, solver: Callable[[], Found], is_path: bool = False) -> Found:
        """Solve, and solve again from better sums for as long as that falls short."""
        found = solver()
        if not found.error <= self.tolerance and self._refine(0.0):
            found = solver()
        for _ in range(MAX_ANCHORS):
            anchor = self.sums.anchor
            if is_path or not (anchor and self.rows and self.tolerance < found.error < 1):
                break
            sums = anchored_at(
                self.rows, self.sums, anchor, found.theta, self.fit_intercept, self.backend
            )
            self.fit = self.fit.replaced(sums=sums)
            found = solver()
        if found.error > self.tolerance and self.source:
            options = self.fit.options
            reader = self.source.backend(options["backend"], options["n_jobs"])
            self.fit = self.fit.replaced(sums=read_precisely(self.source, reader))
            self.source = self.rows = None
            found = solver()
        return found

    def covariances(self) -> Floats:
        """Return that of each feature with the first target, in the caller's units."""
        sums = self.sums
        n = sums.features
        values = sums.cross[0, n] / sums.weight[0]
        if not self.fit_intercept:
            values = values + sums.mean[0, :n] * sums.mean[0, n]
        return sums.units.features_out(values) * sums.units.targets_out(1.0)

    def _paths(self, penalty: Penalty, alphas: dict[int, Floats]) -> PathSolution:
        """Return the path of each of some targets, along its own alphas."""
        sums = with_valid_anchor(self.sums, 0.0, self.fit_intercept)
        inside = sums if self.fit_intercept else about_origin(sums)
        # Refining costs less than a closer look at the error of rough sums.
        tolerance = np.inf if self.is_rough else self.tolerance
        found = _stacked(
            [
                solve_elastic(inside, target, penalty, own, self.backend, tolerance=tolerance)
                for target, own in alphas.items()
            ]
        )
        return found._replace(
            error=found.error + sums.error_from_anchor(found.theta, self.fit_intercept)
        )

    def path(
        self, target: int, penalty: Penalty, alphas: Floats, report: Report = None
    ) -> PathSolution:
        found = self._accurately(lambda: self._paths(penalty, {target: alphas}), is_path=True)
        if report:
            report(len(alphas))
        return found

    def solve(self, objective: Objective) -> Solved:
        if (ridges := objective.ridges(self.sums)) is None:
            return self._solve_elastic(objective)
        self._refine(float(ridges.min()))
        solution = self._accurately(
            lambda: _ridge_solution(self.sums, ridges, self.fit_intercept, self.backend)
        )
        solved = _from_solution(solution, self.fit, self.sums)
        warn_of_inaccuracy(solution.error, self.sums.anchor is not None)
        return solved

    def _solve_elastic(self, objective: Objective) -> Solved:
        alphas = objective.alphas(self.sums)
        if not alphas.all():
            self._refine(0.0)
        by_target = dict(enumerate(alphas[:, None]))
        found = self._accurately(lambda: self._paths(objective.penalty, by_target))
        rank = None
        if not alphas.all():
            rank = _from_solution(
                solve(self.sums, self.fit_intercept, self.backend), self.fit, self.sums
            ).rank
        return _from_paths(found, objective.penalty, rank)


class OperatorProblem:
    """Rows that are solved with no n × n matrix, unless nothing else can keep the promise."""

    def __init__(self, fit: Solution, operator: Operator) -> None:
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
        return _from_paths(_stacked(found), objective.penalty)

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


def is_wide(rows: Rows) -> bool:
    return rows.features > min(max(rows.count, thresholds.CHEAP_FEATURES), MAX_FEATURES)


def _operator_for(source: Source, fit_intercept: bool, backend: Backend) -> Operator | None:
    """Return an operator for rows whose n × n sums would be too large, or larger than the rows."""
    if not (isinstance(source, Rows) and is_wide(source)):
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
    need: Need = Need.REFINING,
) -> Problem:
    """Return the form in which these rows are best solved, for an estimator with these options.

    `read_sums` takes the place of the usual read. If a fit `keeps_rows`, it can go on from wide
    ones. `need` is that of rows in memory.
    """
    reader = source.backend(options["backend"], options["n_jobs"])
    if operator := _operator_for(source, bool(options["fit_intercept"]), reader):
        return OperatorProblem(WideSolution(options, operator, keeps_rows), operator)
    is_held = isinstance(source, Rows)
    if read_sums:
        schema, sums = read_sums()
    else:
        schema, sums = unpack(read_moments(source, reader, need if is_held else Need.MERGING))
    solver = reader if is_held else select_backend(options["backend"], options["n_jobs"])
    return SumsProblem(Solution(options, schema, sums), solver, source)
