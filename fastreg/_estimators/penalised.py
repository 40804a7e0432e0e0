"""Ridge, the lasso and the elastic net. The intercept is never penalised."""

from typing import Any

import numpy as np

from fastreg._base import options
from fastreg._estimators.chunked import ChunkedEstimator
from fastreg._estimators.solution import Attributes, coefficients
from fastreg._estimators.solving import Objective, Solved
from fastreg._inputs.schema import Schema
from fastreg._moments.summing import Need
from fastreg._solvers.penalised.elastic import Penalty


class Ridge(ChunkedEstimator):
    """Minimise Σ w (θ₀ + x·β − y)² + alpha·‖β‖².

    Parameters
    ----------
    alpha : float or array, default 1.0
        The penalty, or one for each target. The intercept is never penalised.
    fit_intercept : bool, default True
        Whether to fit a constant.
    positive : bool, default False
        Whether to keep every slope at zero or above.
    n_jobs : int, optional
        The count of threads, which is every core by default. It never changes the result.
    backend : {"auto", "native", "numpy"}, default "auto"
        The compiled kernels, or their NumPy reference.
    copy_X, max_iter, tol, solver, random_state : optional
        These do nothing. They are accepted so that scikit-learn's code runs unchanged.

    Attributes
    ----------
    coef_ : ndarray
        The slopes, with a row for each target if y was 2-D.
    intercept_ : float or ndarray
        θ₀.
    n_features_in_ : int
        The count of features. A frame with names also gives `feature_names_in_`.

    Examples
    --------
    >>> fastreg.Ridge(2).fit([[-1], [0], [1]], [0, 2, 4]).coef_.tolist()
    [1.0]
    """

    _solved = ("coef_", "intercept_")
    _ignored = ("copy_X", "max_iter", "tol", "solver", "random_state")

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        positive: bool = False,
        n_jobs: int | None = None,
        backend: str = "auto",
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.n_jobs = n_jobs
        self.backend = backend
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.random_state = random_state

    @property
    def n_iter_(self) -> int:
        """It is 1, since the solve is direct. scikit-learn expects it beside `max_iter`."""
        self._fitted()
        return 1

    def _check_options(self) -> None:
        super()._check_options()
        options.numbers("alpha", self.alpha)

    def _need(self) -> Need:
        alphas = options.numbers("alpha", self.alpha)
        is_one_ridge = alphas.min() == alphas.max() > 0 and not self.positive
        return Need.REFINING_RIDGE if is_one_ridge else Need.REFINING

    def _objective(self, targets: int) -> Objective:
        alphas = options.numbers("alpha", self.alpha)
        if len(alphas) not in (1, targets):
            raise ValueError(f"alpha has {len(alphas)} values, but y has {targets} target(s)")
        return Objective(np.resize(alphas, targets), penalty=Penalty(0, 1, bool(self.positive)))


class _Elastic(ChunkedEstimator):
    _solved = ("coef_", "intercept_", "n_iter_")
    alpha: float
    l1_ratio: float
    max_iter: int
    tol: float
    n_iter_: Any

    def _check_options(self) -> None:
        super()._check_options()
        options.number("alpha", self.alpha)
        options.number("l1_ratio", self.l1_ratio, most=1)
        options.integer("max_iter", self.max_iter, 1)
        options.number("tol", self.tol)

    def _objective(self, targets: int) -> Objective:
        ratio = float(self.l1_ratio)
        steps = options.integer("max_iter", self.max_iter, 1)
        penalty = Penalty(ratio, 1 - ratio, bool(self.positive), steps, float(self.tol))
        return Objective(None, float(self.alpha), penalty)

    def _attributes(self, solved: Solved, schema: Schema) -> Attributes:
        steps = solved.steps[0] if len(solved.steps) == 1 else solved.steps
        return coefficients(solved.theta, schema) | {"n_iter_": steps}


class ElasticNet(_Elastic):
    """Minimise Σ w r² / 2Σw + alpha·l1_ratio·‖β‖₁ + alpha·(1 − l1_ratio)·‖β‖²/2.

    Coordinate descent finds the active slopes, and they are then solved exactly.

    Parameters
    ----------
    alpha : float, default 1.0
        The penalty. The intercept is never penalised.
    l1_ratio : float, default 0.5
        The share of the penalty that is the lasso's.
    max_iter : int, default 100000
        The most steps of coordinate descent and of the exact solve together.
    tol : float, default 1e-10
        Descent hands over to the exact solve once no standardized slope moves by this ×
        sd(y).
    fit_intercept : bool, default True
        Whether to fit a constant.
    positive : bool, default False
        Whether to keep every slope at zero or above.
    n_jobs : int, optional
        The count of threads, which is every core by default. It never changes the result.
    backend : {"auto", "native", "numpy"}, default "auto"
        The compiled kernels, or their NumPy reference.
    precompute, copy_X, warm_start, random_state, selection : optional
        These do nothing. They are accepted so that scikit-learn's code runs unchanged.

    Attributes
    ----------
    coef_ : ndarray
        The slopes, with a row for each target if y was 2-D.
    intercept_ : float or ndarray
        θ₀.
    n_features_in_ : int
        The count of features. A frame with names also gives `feature_names_in_`.
    n_iter_ : int
        The steps that were taken.

    Examples
    --------
    >>> fastreg.ElasticNet(1).fit([[-1], [1]], [0, 4]).coef_.round(6).tolist()
    [1.0]
    """

    _ignored = ("precompute", "copy_X", "warm_start", "random_state", "selection")

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        max_iter: int = 100_000,
        tol: float = 1e-10,
        fit_intercept: bool = True,
        positive: bool = False,
        n_jobs: int | None = None,
        backend: str = "auto",
        precompute: Any = False,
        copy_X: bool = True,
        warm_start: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.max_iter = max_iter
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.n_jobs = n_jobs
        self.backend = backend
        self.precompute = precompute
        self.copy_X = copy_X
        self.warm_start = warm_start
        self.random_state = random_state
        self.selection = selection


class Lasso(_Elastic):
    """Minimise Σ w r² / 2Σw + alpha·‖β‖₁, for the residuals r.

    Coordinate descent finds the active slopes, and they are then solved exactly.

    Parameters
    ----------
    alpha : float, default 1.0
        The penalty. The intercept is never penalised.
    max_iter : int, default 100000
        The most steps of coordinate descent and of the exact solve together.
    tol : float, default 1e-10
        Descent hands over to the exact solve once no standardized slope moves by this ×
        sd(y).
    fit_intercept : bool, default True
        Whether to fit a constant.
    positive : bool, default False
        Whether to keep every slope at zero or above.
    n_jobs : int, optional
        The count of threads, which is every core by default. It never changes the result.
    backend : {"auto", "native", "numpy"}, default "auto"
        The compiled kernels, or their NumPy reference.
    precompute, copy_X, warm_start, random_state, selection : optional
        These do nothing. They are accepted so that scikit-learn's code runs unchanged.

    Attributes
    ----------
    coef_ : ndarray
        The slopes, with a row for each target if y was 2-D.
    intercept_ : float or ndarray
        θ₀.
    n_features_in_ : int
        The count of features. A frame with names also gives `feature_names_in_`.
    n_iter_ : int
        The steps that were taken.

    Examples
    --------
    >>> fastreg.Lasso(0.5).fit([[-1], [1]], [0, 4]).coef_.tolist()
    [1.5]
    """

    l1_ratio = 1.0
    _ignored = ("precompute", "copy_X", "warm_start", "random_state", "selection")

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        max_iter: int = 100_000,
        tol: float = 1e-10,
        fit_intercept: bool = True,
        positive: bool = False,
        n_jobs: int | None = None,
        backend: str = "auto",
        precompute: Any = False,
        copy_X: bool = True,
        warm_start: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self.alpha = alpha
        self.max_iter = max_iter
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.n_jobs = n_jobs
        self.backend = backend
        self.precompute = precompute
        self.copy_X = copy_X
        self.warm_start = warm_start
        self.random_state = random_state
        self.selection = selection
