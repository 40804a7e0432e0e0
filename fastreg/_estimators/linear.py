"""Least squares by the normal equation, with inference."""

from __future__ import annotations

import operator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fastreg._backends.selection import select_backend
from fastreg._base import options
from fastreg._base.text import list_names
from fastreg._estimators.base import shaped_like_y
from fastreg._estimators.chunked import ChunkedEstimator
from fastreg._estimators.fit_warnings import warn_of_dependence, warn_of_inaccuracy
from fastreg._estimators.solution import Attributes, PackedSolution, coefficients
from fastreg._estimators.solving import Objective, Solved
from fastreg._inputs.checks import to_features
from fastreg._inputs.opening import to_source
from fastreg._inputs.rows import NumberedSource, Rows
from fastreg._inputs.schema import Schema
from fastreg._moments.summing import is_small
from fastreg._solvers.penalised.elastic import Penalty
from fastreg._solvers.predictions import predictions

if TYPE_CHECKING:
    from fastreg._inference.bread import Bread
    from fastreg._inference.influence import Influence
    from fastreg._inference.system import System
    from fastreg._report.summary import Summary


def _target_place(target: Any, schema: Schema) -> int:
    if isinstance(target, str):
        if target not in (names := schema.target_labels or ()):
            known = f"the targets are {list_names(names)}" if names else "y had no names"
            raise ValueError(f"there is no target {target!r}; {known}")
        return names.index(target)
    if options.integer("target", target, 0) >= schema.targets:
        raise ValueError(f"target is {target}, but only {schema.targets} were fitted")
    return int(target)


def _is_series_or_collection(value: Any) -> bool:
    return bool(hasattr(value, "chunks") or (hasattr(value, "index") and getattr(value, "ndim", 0)))


def _cluster_columns(cluster: Any) -> list[Any]:
    """Take a list of series apart, since each may be a collection with parts of its own."""
    if cluster is None:
        return []
    if (
        isinstance(cluster, list | tuple)
        and cluster
        and all(map(_is_series_or_collection, cluster[:8]))
    ):
        return list(cluster)
    return [cluster]


class LinearRegression(ChunkedEstimator):
    """Minimise Σ w (θ₀ + x·β − y)², from one read of the rows.

    Dependent columns get the slopes of least norm, and a `RankWarning`.

    Parameters
    ----------
    fit_intercept : bool, default True
        Whether to fit a constant.
    positive : bool, default False
        Whether to keep every slope at zero or above.
    n_jobs : int, optional
        The count of threads, which is every core by default. It never changes the result.
    backend : {"auto", "native", "numpy"}, default "auto"
        The compiled kernels, or their NumPy reference.
    copy_X, tol : optional
        These do nothing. They are accepted so that scikit-learn's code runs unchanged.

    Attributes
    ----------
    coef_ : ndarray
        The slopes, with a row for each target if y was 2-D.
    intercept_ : float or ndarray
        θ₀.
    n_features_in_ : int
        The count of features. A frame with names also gives `feature_names_in_`.
    rank_ : int or None
        The rank of the centred features, or None if an iterative solver could not tell it.

    Examples
    --------
    >>> X, y = [[0, 1], [1, 0], [2, 2], [3, 1], [4, 3], [5, 1]], [2, 3, 7, 8, 12, 12]
    >>> fastreg.LinearRegression().fit(X, y).coef_.round(6).tolist()
    [2.0, 1.0]
    """

    _solved = ("coef_", "intercept_", "rank_")
    rank_: int | None
    _ignored = ("copy_X", "tol")

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        positive: bool = False,
        n_jobs: int | None = None,
        backend: str = "auto",
        copy_X: bool = True,
        tol: float = 1e-4,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.n_jobs = n_jobs
        self.backend = backend
        self.copy_X = copy_X
        self.tol = tol

    def _fit_source(self, source: NumberedSource) -> None:
        if not (isinstance(source, Rows) and self._fit_small(source)):
            super()._fit_source(source)

    def _fit_small(self, rows: Rows) -> bool:
        """Fit in one call of a kernel, if the rows are few and ordinary."""
        is_plain = self.fit_intercept is True and self.positive is False and not rows.weights
        if not (is_plain and is_small(rows.count, rows.features + rows.targets)):
            return False
        block = rows.whole()
        n_jobs = 1 if self.n_jobs is None else self.n_jobs
        if not (small := block and select_backend(self.backend, n_jobs).fit_small(block)):
            return False
        fit = PackedSolution(self._options(), Schema.of(rows), small)
        if small.non_unique:
            warn_of_dependence(small.rank, small.non_unique, fit, fit.sums)
        warn_of_inaccuracy(small.error)
        self._commit(fit)
        return True

    def _objective(self, targets: int) -> Objective:
        return Objective(np.zeros(targets), penalty=Penalty(0, 1, bool(self.positive)))

    def _attributes(self, solved: Solved, schema: Schema) -> Attributes:
        return coefficients(solved.theta, schema) | {"rank_": solved.rank}

    def _bread(self) -> Bread:
        return self._solved_state()["_fit"].bread  # A deferred solve gives its warnings here.

    def _system(self, target: int = 0) -> System:
        return self._solved_state()["_fit"].system(target)

    def _refuse_counts(self) -> None:
        if self._fitted().schema.repeats:
            raise ValueError("these rows had counts, which only the TableModel's own methods take")

    def summary(
        self,
        *,
        level: float = 0.95,
        cov: str | None = None,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        target: int | str = 0,
        cluster: Any = None,
        lags: int | None = None,
        time: Any = None,
        unit: Any = None,
        step: Any = None,
    ) -> Summary:
        """Return standard errors, tests and intervals for one target.

        Whatever the rows cannot estimate has a NaN standard error, and the summary says so.

        Parameters
        ----------
        level : float, default 0.95
            The coverage of the intervals.
        cov : str, default "classical"
            Or "HC0" to "HC3", "cluster", "CR2", "CR3", "HAC" or "DK".
        X, y, sample_weight : optional
            The fitted rows, which any other `cov` needs. Other rows are refused.
        target : int or str, default 0
            The place or the name of the target, if there are several.
        cluster : array or frame, optional
            One to three columns of labels. Giving any chooses clustered errors.
        lags : int, optional
            For "HAC" and "DK". By default it is the fourth root of the count of periods.
        time, unit : array, optional
            Each row's period, for "HAC" and "DK"; and its unit, for "HAC" on a panel.
        step : number, timedelta or {"month", "quarter", "year", "distinct"}, optional
            One step in time. By default the times show it.

        Returns
        -------
        Summary
            It prints as a table.

        Examples
        --------
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
        >>> fastreg.fit(X, y).summary().std_error.round(3).tolist()
        [0.794, 0.424]
        """
        from dataclasses import replace

        from fastreg._inference.error_choice import choose_errors
        from fastreg._report.summarising import summarise

        level = options.number("level", level, most=1, strict=True)
        place = _target_place(target, self._fitted().schema)
        choice = choose_errors(cov, _cluster_columns(cluster), lags, time, unit, step)
        if self._owner and cov is None and choice.cov == "classical":
            return self._owner.summary(level=level)
        system = self._system(place)
        if choice.cov != "classical":
            self._refuse_counts()
            if X is None or y is None:
                raise ValueError(
                    f"cov={choice.cov!r} needs the rows again: pass X, y and any weights"
                )
            source = to_source(X, y, sample_weight, choice.labels)
            self._like_the_fit(source)
            system = replace(
                system, choice=choice, rows=source, reader=source.backend(self.backend, self.n_jobs)
            )
        return summarise(system, level)

    def influence(
        self, X: Any, y: Any, sample_weight: Any = None, *, target: int | str = 0
    ) -> Influence:
        """Return each fitted row's residual, leverage and influence.

        Parameters
        ----------
        X, y, sample_weight : arrays or frames
            The rows that were fitted. Any others are refused.
        target : int or str, default 0
            The place or the name of the target, if there are several.

        Returns
        -------
        Influence
            It has an array for each measure.

        Examples
        --------
        >>> x, y = [0, 1, 2, 3, 9], [1, 2, 2, 4, 5]
        >>> int(fastreg.fit(x, y).influence(x, y).cooks_distance.argmax())
        4
        """
        from fastreg._inference.influence import influence_of, influence_scoring, row_scores

        system = self._system(_target_place(target, self._fitted().schema))
        self._refuse_counts()
        source = to_source(X, y, sample_weight)
        self._like_the_fit(source)
        scoring = influence_scoring(system, source.backend(self.backend, self.n_jobs))
        parts = source.reduce(partial(row_scores, scoring), operator.add)
        return influence_of(system, parts, self._backend().threads)

    def vif(self) -> dict[str, float]:
        """Return each feature's variance inflation factor. It needs no rows.

        Returns
        -------
        dict of str to float
            A feature that the others determine has infinity.

        Examples
        --------
        >>> model = fastreg.fit([[0, 0], [1, 1], [2, 1], [3, 3]], [1, 2, 2, 4])
        >>> round(model.vif()["x0"], 2)
        6.79
        """
        from fastreg._inference.inflation import inflation_factors

        names = self._fitted().schema.names()
        return inflation_factors(self._bread(), {name: [j] for j, name in enumerate(names)})

    def predict_interval(
        self, X: Any, *, level: float = 0.95, kind: str = "prediction", sample_weight: Any = None
    ) -> tuple[Any, Any]:
        """Return an interval for each prediction, under classical errors.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (rows, features)
            The features. They are read where they lie.
        level : float, default 0.95
            The coverage of the intervals.
        kind : {"prediction", "confidence"}, default "prediction"
            Whether the interval is for a new row, or for the mean.
        sample_weight : array, optional
            The new rows' weights, which are 1 by default.

        Returns
        -------
        low, high : ndarray
            They are NaN for a row that breaks a relation which held among the fitted columns.

        Examples
        --------
        >>> low, high = fastreg.fit([0, 1, 2, 3], [1, 3, 4, 8]).predict_interval([4])
        >>> low.round(1).tolist(), high.round(1).tolist()
        ([3.0], [16.0])
        """
        from fastreg._inference.intervals import interval_margins, own_variances

        level = options.number("level", level, most=1, strict=True)
        new_row = options.choice("kind", kind, ("prediction", "confidence")) == "prediction"
        if self._owner and self._owner.has_own_errors:
            raise ValueError(
                "this estimator is a view of a TableModel with other errors than the classical; "
                "use the model's predict_interval"
            )
        schema = self._fitted().schema
        rows = Rows(to_features(X))
        self._like_the_fit(rows)
        schema.check_features(rows.X, type(self).__name__)
        own = own_variances(sample_weight, rows.count)
        if not new_row:
            own = 0.0
        elif schema.is_weighted and sample_weight is None:
            raise ValueError(
                "the fit had weights, so an interval for a new row needs its sample_weight"
            )
        middle = predictions(rows, self._predictor(), self._backend())
        margins = interval_margins(self._bread(), rows, level, own, self._backend())
        low = middle - margins
        high = middle + margins
        return shaped_like_y(low, schema, rows), shaped_like_y(high, schema, rows)
