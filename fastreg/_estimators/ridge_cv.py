"""Ridge, with its penalty chosen by cross-validation."""

from typing import Any

import numpy as np

from fastreg._backends.sums import Sums
from fastreg._base import options, thresholds
from fastreg._base.text import correct_digits
from fastreg._base.types import Floats
from fastreg._estimators.base import require_weight
from fastreg._estimators.folds import CrossValidated, Folded, RowSplit
from fastreg._estimators.solution import Attributes, Solution, coefficients
from fastreg._estimators.solving import (
    Objective,
    OperatorProblem,
    Problem,
    is_wide,
    needs_iterating,
    open_problem,
    read_precisely,
)
from fastreg._exceptions import AccuracyWarning, warn
from fastreg._inputs.argument import Argument
from fastreg._inputs.rows import NumberedSource, Rows
from fastreg._inputs.schema import Schema
from fastreg._moments.summing import SCORE_TOLERANCE, Need, sum_columns, sum_rows
from fastreg._solvers.iterative.operator import Operator
from fastreg._solvers.penalised.cross_validation import (
    default_grid,
    dual_scores,
    iterated_scores,
    ridge_scores,
)


class RidgeCV(CrossValidated):
    """Fit ridge at the alpha with the best mean R² over folds, or the least leave-one-out error.

    A best alpha at the edge of the grid gives a UserWarning.

    Parameters
    ----------
    alphas : list, optional
        The penalties. By default they are a wide grid, scaled to the data.
    cv : int, splitter, list or None, default 5
        A count of contiguous folds, a splitter, or (train, test) row numbers. None leaves
        out each row in turn, and the score is then the negated mean squared error.
    alpha_per_target : bool, default False
        Whether each target gets its own alpha.
    fit_intercept : bool, default True
        Whether to fit a constant.
    n_jobs : int, optional
        The count of threads, which is every core by default. It never changes the result.
    backend : {"auto", "native", "numpy"}, default "auto"
        The compiled kernels, or their NumPy reference.

    Attributes
    ----------
    coef_ : ndarray
        The slopes, with a row for each target if y was 2-D.
    intercept_ : float or ndarray
        θ₀.
    n_features_in_ : int
        The count of features. A frame with names also gives `feature_names_in_`.
    alpha_, best_score_ : float or ndarray
        The chosen penalty and its score.
    alphas_, cv_scores_ : ndarray
        The grid and its scores.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> y = 2 * X[:, 0] + np.sin(np.arange(200))
    >>> int(fastreg.RidgeCV().fit(X, y).coef_[0].round())
    2
    """

    _solved = ("coef_", "intercept_", "alpha_", "best_score_", "alphas_", "cv_scores_")
    _least_test_rows = 2
    alpha_: Any
    best_score_: Any
    alphas_: Floats
    cv_scores_: Floats

    def __init__(
        self,
        alphas: Any = None,
        *,
        cv: Any = 5,
        alpha_per_target: bool = False,
        fit_intercept: bool = True,
        n_jobs: int | None = None,
        backend: str = "auto",
    ) -> None:
        self.alphas = alphas
        self.cv = cv
        self.alpha_per_target = alpha_per_target
        self.fit_intercept = fit_intercept
        self.n_jobs = n_jobs
        self.backend = backend

    def _grid(self, sums: Sums) -> Floats:
        if self.cv is None and sums.n_rows < 2:
            raise ValueError(f"cv=None needs two rows, but X has n_samples={sums.n_rows}")
        return default_grid(sums) if self.alphas is None else options.numbers("alphas", self.alphas)

    def _check_options(self) -> None:
        super()._check_options()
        options.flag("alpha_per_target", self.alpha_per_target)
        if self.alphas is not None:
            options.numbers("alphas", self.alphas)

    def _fit_splits(self, source: NumberedSource, splits: list[RowSplit] | None) -> None:
        self._check_options()
        if isinstance(source, Rows) and not is_wide(source) and len(_tall_batches(source)) > 1:
            self._fit_batches(source, splits)
            return
        problem, alphas, scores = self._scored(source, splits)
        attributes = self._choice(alphas, scores, problem.fit.schema)
        solved = problem.solve(Objective(np.resize(attributes["alpha_"], scores.shape[1])))
        attributes |= coefficients(solved.theta, problem.fit.schema)
        self._commit(problem.fit.without_sums().replaced(attributes=attributes))

    def _fit_batches(self, rows: Rows, splits: list[RowSplit] | None) -> None:
        """Fit so many targets that the sums of them all, in every fold, would dwarf the data."""
        sums = require_weight(sum_columns(rows, self._backend()))
        fit = Solution(self._options(), Schema.of(rows), sums)
        alphas = self._grid(sums)
        scores = np.full((len(alphas), rows.targets), np.nan)
        is_nearly_wide = rows.count <= thresholds.DUAL_ROWS_PER_FEATURE * rows.features
        if is_nearly_wide and self.cv is not None and sums.units.are_plain:
            operator = Operator(rows, sums, bool(self.fit_intercept), self._backend())
            scores = dual_scores(operator, self._row_splits(rows, splits), alphas)
        self._fill_scores(rows, splits, alphas, scores)
        attributes = self._choice(alphas, scores, fit.schema)
        best = np.resize(attributes["alpha_"], rows.targets)
        theta = np.empty((rows.targets, rows.features + 1))
        for batch in _tall_batches(rows):
            problem = open_problem(rows.of_targets(batch), self._options())
            theta[batch] = problem.solve(Objective(best[batch])).theta
        attributes |= coefficients(theta, fit.schema)
        self._commit(fit.without_sums().replaced(attributes=attributes))

    def _fill_scores(
        self, rows: Rows, splits: list[RowSplit] | None, alphas: Floats, scores_out: Floats
    ) -> None:
        """Find each score that is NaN from sums, for a batch of targets at a time."""
        for batch in _tall_batches(rows):
            unknown = np.flatnonzero(np.isnan(scores_out[:, batch]).any(axis=1))
            some = rows.of_targets(batch)
            if len(unknown) and self.cv is None:
                sums = sum_rows(some, self._backend(), Need.REFINING)
                scores_out[unknown, batch] = -self._leave_one_out(some, sums, alphas[unknown])
            elif len(unknown):
                folded = self._fold(some, splits)
                scores_out[unknown, batch] = self._fold_scores(folded, alphas[unknown])

    def _scored(
        self, source: NumberedSource, splits: list[RowSplit] | None
    ) -> tuple[Problem, Floats, Floats]:
        """Return the problem of all the rows, the grid, and each alpha's score for each target."""
        if self.cv is None:
            problem = open_problem(source, self._options())
            folded = None
        else:
            problem, folded = self._open_with_folds(source, splits)
        alphas = self._grid(problem.sums)
        if isinstance(problem, OperatorProblem):
            return problem, alphas, self._wide_scores(problem.operator, splits, alphas)
        if folded is None:
            return problem, alphas, -self._leave_one_out(source, problem.sums, alphas)
        return problem, alphas, self._fold_scores(folded, alphas)

    def _choice(self, alphas: Floats, scores: Floats, schema: Schema) -> Attributes:
        is_plural = self.alpha_per_target and not schema.flat_target
        scores = scores if is_plural else scores.mean(axis=1)
        best = alphas[scores.argmax(axis=0)]
        _warn_at_the_edge(alphas, np.ravel(best).tolist())
        attributes: Attributes = {"alphas_": alphas, "cv_scores_": scores}
        for name, value in (("alpha_", best), ("best_score_", scores.max(axis=0))):
            attributes[name] = value if is_plural else float(value)
        return attributes

    def _fold_scores(self, folded: Folded, alphas: Floats) -> Floats:
        intercept = bool(self.fit_intercept)
        backend = self._backend()
        return np.mean(
            [ridge_scores(*pair, alphas, intercept, backend) for pair in folded.splits], 0
        )

    def _leave_one_out(self, source: NumberedSource, sums: Sums, alphas: Floats) -> Floats:
        """Return the mean squared errors, in double-double where float64 does not reach."""
        from fastreg._inference.deletion import precise_errors
        from fastreg._solvers.penalised.leave_one_out import tall_errors

        intercept = bool(self.fit_intercept)
        reader = source.backend(self.backend, self.n_jobs)
        errors = tall_errors(source, sums, alphas, intercept, reader)
        if len(unknown := np.flatnonzero(np.isnan(errors).any(axis=1))):
            sums = read_precisely(source, reader)
            errors[unknown] = [
                precise_errors(source, sums, alphas[k], intercept, reader) for k in unknown
            ]
        return errors

    def _wide_scores(
        self, operator: Operator, splits: list[RowSplit] | None, alphas: Floats
    ) -> Floats:
        from fastreg._solvers.direct.wide_precise import equivalent_features

        rows = operator.rows
        if needs_iterating(rows):
            if self.cv is None:
                raise ValueError(
                    "X has too many rows and features to leave one out; give cv a count"
                )
            return iterated_scores(operator, self._row_splits(rows, splits), alphas)
        if self.cv is None:
            return -_wide_leave_one_out(operator, alphas)
        scores = dual_scores(operator, self._row_splits(rows, splits), alphas)
        if np.isnan(scores).any():
            features = equivalent_features(operator)
            X = Argument("X", [features], [0.0] * features.shape[1], 2)
            self._fill_scores(Rows(X, rows.y, rows.weights), splits, alphas, scores)
        return scores


def _tall_batches(rows: Rows) -> list[slice]:
    """Each batch sums and factors the features again, so it has at least as many targets."""
    return rows.target_batches(4 * rows.features, rows.features)


def _warn_at_the_edge(alphas: Floats, chosen: list[float]) -> None:
    low = alphas.min()
    high = alphas.max()
    at_edge = [alpha for alpha in chosen if alpha > 0 and alpha in (low, high)]
    if at_edge and low < high:
        best = at_edge[0]
        side = "smaller" if best == low else "larger"
        warn(
            f"the best alpha, {best:g}, is at the edge of the grid; a {side} one may do better",
            UserWarning,
        )


def _wide_leave_one_out(operator: Operator, alphas: Floats) -> Floats:
    from fastreg._solvers.direct.wide_precise import precise_wide_errors
    from fastreg._solvers.penalised.leave_one_out import wide_errors

    errors = wide_errors(operator, alphas)
    if len(unknown := np.flatnonzero(np.isnan(errors).any(axis=1))):
        errors[unknown], bound = precise_wide_errors(operator, alphas[unknown])
        if bound > SCORE_TOLERANCE:
            warn(
                f"the scores of the smallest alphas may have only {correct_digits(bound)} correct "
                "digits, since they are so small beside the columns' squares; scale the columns",
                AccuracyWarning,
            )
    return errors
