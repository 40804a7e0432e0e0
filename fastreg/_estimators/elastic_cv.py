"""The lasso and the elastic net, with their penalties chosen by cross-validation."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base import options
from fastreg._base.types import Floats
from fastreg._estimators.fit_warnings import warn_of_shortfall
from fastreg._estimators.folds import CrossValidated, Folded, RowSplit
from fastreg._estimators.paths import alpha_grid, require_one_target
from fastreg._estimators.solution import Solution, coefficients
from fastreg._estimators.solving import Objective, OperatorProblem, Problem, SumsProblem
from fastreg._exceptions import sklearn_class, warn
from fastreg._inputs.rows import NumberedSource, Rows
from fastreg._moments.summing import MAX_FEATURES, SCORE_TOLERANCE, sum_columns, sum_rows
from fastreg._progress import counting_bar
from fastreg._solvers.iterative.operator import Operator
from fastreg._solvers.penalised.cross_validation import NO_SPLIT
from fastreg._solvers.penalised.elastic import Penalty
from fastreg._solvers.predictions import Predictor, far_mean, predictions
from fastreg._solvers.r_squared import rss_from_sums

# For each split: the problem to train on, and the sums or the rows to test on.
Pairs = Iterator[tuple[Problem, Sums | Rows]]


def _wide_pairs(problem: OperatorProblem, splits: list[RowSplit]) -> Pairs:
    whole = problem.operator
    for train, test in splits:
        rows = whole.rows.select(train).copy()
        held_out = whole.rows.select(test)
        sums = sum_columns(rows, whole.backend)
        if sums.n_rows and sum_columns(held_out.without_features(), whole.backend).n_rows:
            yield (
                OperatorProblem(problem.fit, Operator(rows, sums, whole.centred, whole.backend)),
                held_out,
            )


def _folded_pairs(fit: Solution, folded: Folded, backend: Backend) -> Pairs:
    for train, test in folded.splits:
        yield (
            SumsProblem(Solution(fit.options, fit.schema, train), backend, None, SCORE_TOLERANCE),
            test,
        )


def _mean_squared_errors(test: Sums | Rows, theta: Floats, backend: Backend) -> Floats:
    if isinstance(test, Rows):
        used = np.flatnonzero(np.r_[True, theta[:, 2:].any(axis=0)])
        test = test.copy(used)
        theta = theta.take(np.append(0, 1 + used), 1)
        if test.count < len(used) or len(used) > MAX_FEATURES:
            rest = np.concatenate([values for _, values in test.without_features().matrices()])
            missed = predictions(Rows(test.X), Predictor(theta), backend) - rest[:, :1]
            return np.average(missed**2, 0, rest[:, 1] if test.weights else None)
        test = sum_rows(test, backend)
    rss = rss_from_sums(test, Predictor.through(far_mean(test), theta[:, None]), backend)
    return test.units.cost_out(rss[:, 0] / test.weight[0])


class _ElasticCV(CrossValidated):
    _takes_many_targets = False
    _solved = (
        *("coef_", "intercept_", "n_iter_", "alpha_", "alpha_1se_"),
        *("l1_ratio_", "alphas_", "mse_path_"),
    )
    l1_ratio: Any
    alphas: Any
    eps: float
    positive: bool
    progress: bool
    n_iter_: int
    alpha_: float
    alpha_1se_: float
    l1_ratio_: float
    alphas_: Floats
    mse_path_: Floats

    def _check_options(self) -> None:
        super()._check_options()
        options.flag("positive", self.positive)
        options.flag("progress", self.progress)
        options.numbers("l1_ratio", self.l1_ratio, most=1)
        options.number("eps", self.eps, most=1, strict=True)
        if not isinstance(self.alphas, Integral):
            options.numbers("alphas", self.alphas)

    def _fit_splits(self, source: NumberedSource, splits: list[RowSplit] | None) -> None:
        self._check_options()
        positive = bool(self.positive)
        ratios = options.numbers("l1_ratio", self.l1_ratio, most=1)
        penalties = [Penalty(ratio, 1 - ratio, positive) for ratio in ratios.tolist()]
        problem, folded = self._open_with_folds(source, splits)
        fit = problem.fit
        if isinstance(problem, OperatorProblem):
            splits = self._row_splits(problem.operator.rows, splits)
            pairs = _wide_pairs(problem, splits)
            count = len(splits)
        else:
            assert folded is not None
            pairs = _folded_pairs(fit, folded, self._backend())
            count = folded.n_splits
        require_one_target(type(self).__name__, fit.schema.targets)
        if not fit.schema.flat_target:
            warn(
                "A column-vector y was passed when a 1d array was expected; use y.ravel()",
                sklearn_class("DataConversionWarning", UserWarning),
            )
            fit = fit.replaced(schema=fit.schema._replace(flat_target=True))
        covariance = problem.covariances()
        grids = np.array(
            [alpha_grid(self.alphas, self.eps, each, covariance) for each in penalties]
        )
        errors = self._errors(pairs, count, penalties, grids)

        means = errors.mean(axis=2)
        which, best = np.unravel_index(means.argmin(), means.shape)
        folds = errors[which, best]
        margin = folds.std(ddof=1) / len(folds) ** 0.5 if len(folds) > 1 else 0
        objective = Objective(None, float(grids[which, best]), penalties[which])
        solved = problem.solve(objective)
        attributes = coefficients(solved.theta, fit.schema) | {
            "n_iter_": solved.steps[0],
            "alpha_": objective.alpha,
            "alpha_1se_": float(grids[which][means[which] <= means[which, best] + margin].max()),
            "l1_ratio_": float(ratios[which]),
            "alphas_": grids if len(ratios) > 1 and np.ndim(self.alphas) == 0 else grids[0],
            "mse_path_": errors if len(ratios) > 1 else errors[0],
        }
        self._commit(fit.without_sums().replaced(attributes=attributes))

    def _errors(self, pairs: Pairs, count: int, penalties: list[Penalty], grids: Floats) -> Floats:
        """Return mean squared errors, with axes of l1_ratio, alpha and split."""
        shown = options.flag("progress", self.progress)
        backend = self._backend()
        errors = []
        shortfalls = []
        with counting_bar(shown, count * grids.size, "folds", "fit") as report:
            for train, test in pairs:
                paths = [
                    train.path(0, penalty, grid, report)
                    for penalty, grid in zip(penalties, grids, strict=True)
                ]
                errors.append([_mean_squared_errors(test, path.theta, backend) for path in paths])
                shortfalls += [path.error for path in paths if np.isnan(path.error)]
        if not errors:
            raise ValueError(NO_SPLIT)
        warn_of_shortfall(sum(shortfalls), penalties[0])
        return np.moveaxis(np.array(errors), 0, 2)


class LassoCV(_ElasticCV):
    """Fit the lasso at the alpha with the least mean squared error over folds.

    Parameters
    ----------
    alphas : int or list, default 100
        The penalties, or a count of them, from the least that keeps every slope at zero.
    eps : float, default 0.001
        The last of those, as a share of the first.
    cv : int, splitter or list, default 5
        A count of contiguous folds, a splitter, or (train, test) row numbers.
    fit_intercept : bool, default True
        Whether to fit a constant.
    positive : bool, default False
        Whether to keep every slope at zero or above.
    progress : bool, default False
        Whether to show a progress bar.
    n_jobs : int, optional
        The count of threads, which is every core by default. It never changes the result.
    backend : {"auto", "native", "numpy"}, default "auto"
        The compiled kernels, or their NumPy reference.
    precompute, max_iter, tol, copy_X, random_state, selection : optional
        These do nothing. They are accepted so that scikit-learn's code runs unchanged.

    Attributes
    ----------
    coef_ : ndarray
        The slopes, with a row for each target if y was 2-D.
    intercept_ : float or ndarray
        θ₀.
    n_features_in_ : int
        The count of features. A frame with names also gives `feature_names_in_`.
    alpha_, alpha_1se_ : float
        The best penalty, and the largest that is within one standard error of it.
    alphas_, mse_path_ : ndarray
        The penalties, and the error of each in each fold.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> y = 2 * X[:, 0] + np.sin(np.arange(200))
    >>> int(fastreg.LassoCV().fit(X, y).coef_[0].round())
    2
    """

    l1_ratio = 1.0
    _ignored = ("precompute", "max_iter", "tol", "copy_X", "random_state", "selection")

    def __init__(
        self,
        *,
        alphas: Any = 100,
        eps: float = 1e-3,
        cv: Any = 5,
        fit_intercept: bool = True,
        positive: bool = False,
        progress: bool = False,
        n_jobs: int | None = None,
        backend: str = "auto",
        precompute: Any = False,
        max_iter: int | None = None,
        tol: float = 1e-4,
        copy_X: bool = True,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self.alphas = alphas
        self.eps = eps
        self.cv = cv
        self.progress = progress
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.n_jobs = n_jobs
        self.backend = backend
        self.precompute = precompute
        self.max_iter = max_iter
        self.tol = tol
        self.copy_X = copy_X
        self.random_state = random_state
        self.selection = selection


class ElasticNetCV(_ElasticCV):
    """Fit the elastic net at the penalty with the least mean squared error over folds.

    Parameters
    ----------
    l1_ratio : float or list, default 0.5
        The share of the penalty that is the lasso's, or several to choose from.
    alphas : int or list, default 100
        The penalties, or a count of them, from the least that keeps every slope at zero.
    eps : float, default 0.001
        The last of those, as a share of the first.
    cv : int, splitter or list, default 5
        A count of contiguous folds, a splitter, or (train, test) row numbers.
    fit_intercept : bool, default True
        Whether to fit a constant.
    positive : bool, default False
        Whether to keep every slope at zero or above.
    progress : bool, default False
        Whether to show a progress bar.
    n_jobs : int, optional
        The count of threads, which is every core by default. It never changes the result.
    backend : {"auto", "native", "numpy"}, default "auto"
        The compiled kernels, or their NumPy reference.
    precompute, max_iter, tol, copy_X, random_state, selection : optional
        These do nothing. They are accepted so that scikit-learn's code runs unchanged.

    Attributes
    ----------
    coef_ : ndarray
        The slopes, with a row for each target if y was 2-D.
    intercept_ : float or ndarray
        θ₀.
    n_features_in_ : int
        The count of features. A frame with names also gives `feature_names_in_`.
    alpha_, alpha_1se_ : float
        The best penalty, and the largest that is within one standard error of it.
    alphas_, mse_path_ : ndarray
        The penalties, and the error of each in each fold.
    l1_ratio_ : float
        The chosen share.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> y = 2 * X[:, 0] + np.sin(np.arange(200))
    >>> int(fastreg.ElasticNetCV(l1_ratio=[0.5, 1]).fit(X, y).coef_[0].round())
    2
    """

    _ignored = ("precompute", "max_iter", "tol", "copy_X", "random_state", "selection")

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        alphas: Any = 100,
        eps: float = 1e-3,
        cv: Any = 5,
        fit_intercept: bool = True,
        positive: bool = False,
        progress: bool = False,
        n_jobs: int | None = None,
        backend: str = "auto",
        precompute: Any = False,
        max_iter: int | None = None,
        tol: float = 1e-4,
        copy_X: bool = True,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self.l1_ratio = l1_ratio
        self.alphas = alphas
        self.eps = eps
        self.cv = cv
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.progress = progress
        self.n_jobs = n_jobs
        self.backend = backend
        self.precompute = precompute
        self.max_iter = max_iter
        self.tol = tol
        self.copy_X = copy_X
        self.random_state = random_state
        self.selection = selection
