"""Plain batch gradient descent."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import numpy as np

from fastreg._backends.problems import Outcome
from fastreg._backends.sums import Sums
from fastreg._base import options
from fastreg._base.twofold import TINY
from fastreg._base.types import Floats
from fastreg._estimators.base import Estimator, require_weight
from fastreg._estimators.fit_warnings import warn_of_lost_spread
from fastreg._estimators.moments import Moments, read_moments, unpack
from fastreg._estimators.solution import Solution, coefficients
from fastreg._exceptions import ConvergenceWarning, DivergenceError, sklearn_class, warn
from fastreg._inputs.checks import to_theta
from fastreg._inputs.opening import to_source
from fastreg._inputs.rows import NumberedSource, Rows
from fastreg._inputs.schema import Schema
from fastreg._moments.summing import Need, sum_columns, sum_rows
from fastreg._progress import descent_bar
from fastreg._solvers.iterative.descent import Descent, Run, Settings, sums_are_cheaper

# Lanczos steps for the stable rate that a DivergenceError states.
DIAGNOSIS_STEPS = 64

DescentReport = Callable[[int, float], None] | None


class GradientDescent(Estimator):
    """Minimise J = Σ w (θ₀ + x·β − y)² / 2Σw, using every row in every step.

    Dependent columns have many minima. Descent finds the one nearest its start, in the scaled
    units, and gives no `RankWarning`.

    Parameters
    ----------
    learning_rate : float or "auto", default "auto"
        It is in the scaled units. "auto" is min(2/(λmin + λmax), 1.7/λmax), for the
        Hessian's eigenvalues from 16 Lanczos steps.
    max_iter : int, default 10000
        The most steps. Running out gives a `ConvergenceWarning`.
    tol : float or None, default 1e-9
        It has converged when no standardized component of the gradient exceeds tol × sd(y)
        or its own rounding, and the slopes are near the true minimum. None takes exactly
        `max_iter` steps.
    scale : {"std", "range", None}, default "std"
        How features are scaled inside, with no copy. Every θ is still in the caller's
        units. Without an intercept there is no centring, and "std" is the root mean square.
    initial_theta : array, optional
        Where to start. By default it is at zero.
    precompute : bool or "auto", default "auto"
        True steps on the moments. False reads X in each step, and has no limit on the
        features. "auto" takes the cheaper.
    record_path : bool, default False
        Whether to keep `theta_history_`.
    progress : bool, default False
        Whether to show a progress bar.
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
    n_iter_ : int
        The steps that were taken.
    converged_ : bool
        Whether it reached `tol`.
    learning_rate_ : float
        The rate that was used.
    cost_history_, theta_history_ : ndarray
        J and θ at the start, and after each step.

    Examples
    --------
    >>> X, y = [[0, 1], [1, 0], [2, 2], [3, 1], [4, 3], [5, 1]], [2, 3, 7, 8, 12, 12]
    >>> fastreg.GradientDescent().fit(X, y).coef_.round(6).tolist()
    [2.0, 1.0]
    """

    _takes_many_targets = False
    _solved = (
        *("coef_", "intercept_", "n_iter_", "converged_", "learning_rate_"),
        *("cost_history_", "theta_history_"),
    )
    n_iter_: int
    converged_: bool
    learning_rate_: float
    cost_history_: Floats
    theta_history_: Floats

    def __init__(
        self,
        *,
        learning_rate: float | str = "auto",
        max_iter: int = 10_000,
        tol: float | None = 1e-9,
        scale: str | None = "std",
        initial_theta: Any = None,
        precompute: bool | str = "auto",
        record_path: bool = False,
        progress: bool = False,
        fit_intercept: bool = True,
        n_jobs: int | None = None,
        backend: str = "auto",
    ) -> None:
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.tol = tol
        self.scale = scale
        self.initial_theta = initial_theta
        self.precompute = precompute
        self.record_path = record_path
        self.progress = progress
        self.fit_intercept = fit_intercept
        self.n_jobs = n_jobs
        self.backend = backend

    def _settings(self) -> Settings:
        rate = None
        if isinstance(self.learning_rate, str):
            options.choice("learning_rate, unless it is a number,", self.learning_rate, ("auto",))
        else:
            rate = options.number("learning_rate", self.learning_rate, strict=True)
        if not (isinstance(self.precompute, str) and self.precompute == "auto"):
            options.flag("precompute, unless it is 'auto',", self.precompute)
        options.flag("progress", self.progress)
        return Settings(
            rate,
            options.integer("max_iter", self.max_iter, 0),
            None if self.tol is None else options.number("tol", self.tol),
            options.choice("scale", self.scale, ("std", "range", None)),
            None,
            options.flag("record_path", self.record_path),
            options.flag("fit_intercept", self.fit_intercept),
        )

    def _check_options(self) -> None:
        self._settings()

    def _with_start(self, settings: Settings, schema: Schema) -> Settings:
        if schema.targets != 1:
            raise ValueError(
                f"GradientDescent takes one target, but y has {schema.targets} columns"
            )
        if self.initial_theta is None:
            return settings
        start = to_theta("initial_theta", self.initial_theta, schema.features, self.fit_intercept)
        if len(start) > 1:
            raise ValueError(f"initial_theta must be one θ, but it has {len(start)} rows")
        return settings._replace(start=start[0])

    def _refuse_options_that_need_rows(self, source: str) -> None:
        if not self.precompute or self.scale == "range":
            option = "scale='range'" if self.precompute else "precompute=False"
            raise ValueError(f"{option} needs the rows in memory, so it cannot fit {source}")

    def _bar(self, settings: Settings) -> AbstractContextManager[DescentReport]:
        return descent_bar(settings.max_steps) if self.progress else nullcontext()

    def fit_moments(self, moments: Moments) -> Self:
        """Descend on the rows that some moments were computed from.

        Parameters
        ----------
        moments : Moments
            The sums of the rows.

        Returns
        -------
        self
            The estimator. A call that fails leaves it as it was.

        Examples
        --------
        >>> X, y = [[0, 1], [1, 0], [2, 2], [3, 1], [4, 3], [5, 1]], [2, 3, 7, 8, 12, 12]
        >>> moments = fastreg.Moments.from_arrays(X, y)
        >>> fastreg.GradientDescent().fit_moments(moments).coef_.round(6).tolist()
        [2.0, 1.0]
        """
        settings = self._settings()
        self._refuse_options_that_need_rows("moments")
        schema, sums = unpack(moments)
        self._descend(schema, sums, None, self._with_start(settings, schema))
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit afresh.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (rows, features)
            The features. They are read where they lie.
        y : array of shape (rows,)
            The target.
        sample_weight : array of shape (rows,), optional
            Each row's weight, which may be zero but not negative.

        Returns
        -------
        self
            The estimator. A call that fails leaves it as it was.

        Examples
        --------
        >>> X, y = [[0, 1], [1, 0], [2, 2], [3, 1], [4, 3], [5, 1]], [2, 3, 7, 8, 12, 12]
        >>> fastreg.GradientDescent().fit(X, y).converged_
        True
        """
        source = to_source(X, y, sample_weight)
        source.require_matrix()
        if isinstance(source, Rows) and source.y and source.y.ndim == 2 and source.targets == 1:
            warn(
                "A column-vector y was passed when a 1d array was expected; use y.ravel()",
                sklearn_class("DataConversionWarning", UserWarning),
            )
        self._fit_source(source)
        return self

    def _fit_source(self, source: NumberedSource) -> None:
        settings = self._settings()
        backend = source.backend(self.backend, self.n_jobs)
        if not isinstance(source, Rows):
            self._refuse_options_that_need_rows("a Dask collection")
            self.fit_moments(read_moments(source, backend))
            return
        schema = Schema.of(source)
        precompute = self.precompute
        settings = self._with_start(settings, schema)
        if isinstance(precompute, str):
            precompute = sums_are_cheaper(source, settings.max_steps)
        if precompute:
            sums = sum_rows(source, backend, Need.SOLVING if self.fit_intercept else Need.MERGING)
        else:
            sums = sum_columns(source, backend)
        require_weight(sums)
        self._descend(schema, sums, source.in_units(sums.units), settings)

    def _descend(self, schema: Schema, sums: Sums, rows: Rows | None, settings: Settings) -> None:
        descent = Descent(sums, rows, settings, self._backend())
        with self._bar(settings) as report:
            run = descent.run(report)
        if run.outcome == Outcome.DIVERGED:
            raise _divergence(descent, run)
        steps = len(run.costs) - 1
        converged = run.outcome == Outcome.CONVERGED
        if settings.fit_intercept:
            warn_of_lost_spread(schema, sums, "their slopes mean nothing")
        if run.distance:
            warn(
                f"descent stopped in a flat valley after {steps:,} steps: its gradient is small, "
                f"but its standardized slopes are off by {run.distance:.1g}. The columns are "
                "nearly dependent; use LinearRegression, or combine the columns that are alike",
                ConvergenceWarning,
            )
        elif not converged and settings.tol is not None:
            remedy = "use scale='std'" if settings.scale is None else "use LinearRegression"
            warn(
                f"descent did not converge in {steps:,} steps at a learning rate of "
                f"{run.rate:.3g}; raise max_iter, or {remedy}",
                ConvergenceWarning,
            )
        schema = schema._replace(flat_target=True)
        attributes = coefficients(run.theta[None], schema)
        attributes.update(
            n_iter_=steps, converged_=converged, learning_rate_=run.rate, cost_history_=run.costs
        )
        if run.path is not None:
            attributes["theta_history_"] = run.path[:, 1 - settings.fit_intercept :]
        bare = Solution(self._options(), schema, sums).without_sums()
        self._commit(bare.replaced(attributes=attributes))


def _divergence(descent: Descent, run: Run) -> DivergenceError:
    stable = 2 / max(descent.curvature(DIAGNOSIS_STEPS)[1], TINY)
    if len(run.costs) == 1:
        return DivergenceError("the cost at initial_theta overflows float64", run.costs)
    limit = np.format_float_scientific(stable, 1, trim="-", exp_digits=1)
    remedy = ", or scale='std'" if descent.settings.scale is None else ""
    return DivergenceError(
        f"the cost rose at step {len(run.costs) - 1}: the learning rate {run.rate:g} is too "
        f"large. Descent on this data is stable below {f'{stable:.3g}' if stable > 1e-3 else limit}"
        f"; use a smaller rate, or learning_rate='auto'{remedy}",
        run.costs,
    )
