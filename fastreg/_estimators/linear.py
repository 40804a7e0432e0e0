"""Least squares by the normal equation, with inference."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fastreg._backends.selection import select_backend
from fastreg._base import options
from fastreg._estimators.base import Attributes, coefficients, shaped_like_y
from fastreg._estimators.cautions import warn_of_dependence, warn_of_inaccuracy
from fastreg._estimators.chunked import ChunkedEstimator
from fastreg._estimators.fitted import PackedFit
from fastreg._estimators.solving import Objective, Solved
from fastreg._inputs.checks import to_features
from fastreg._inputs.opening import to_source
from fastreg._inputs.rows import Rows
from fastreg._inputs.schema import Schema, list_names
from fastreg._inputs.source import NumberedSource
from fastreg._moments.summing import is_small
from fastreg._solvers.penalised.elastic import Penalty
from fastreg._solvers.residuals import predictions

if TYPE_CHECKING:
    from fastreg._inference.bread import Bread
    from fastreg._summary import Summary


def _target_place(target: Any, schema: Schema) -> int:
    if isinstance(target, str):
        if target not in (names := schema.target_labels or ()):
            known = f"the targets are {list_names(names)}" if names else "y had no names"
            raise ValueError(f"there is no target {target!r}; {known}")
        return names.index(target)
    if options.integer("target", target, 0) >= schema.targets:
        raise ValueError(f"target is {target}, but only {schema.targets} were fitted")
    return int(target)


def _cluster_columns(cluster: Any) -> list[Any]:
    """A list of series is taken apart, since each may be a collection with parts of its own."""
    if (
        isinstance(cluster, list | tuple)
        and cluster
        and all(
            (hasattr(each, "index") and getattr(each, "ndim", 0)) or hasattr(each, "chunks")
            for each in cluster[:8]
        )
    ):
        return list(cluster)
    return [] if cluster is None else [cluster]


class LinearRegression(ChunkedEstimator):
    """Minimise Σ w (θ₀ + x·β − y)², from one read of the rows.

    Dependent columns get the slopes of least norm, and a RankWarning. `rank_` is the rank of the
    centred features, or None if a solver that needs no matrix could not tell it.
    """

    __module__ = "fastreg"
    _solved = ("coef_", "intercept_", "rank_")
    rank_: int | None

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        positive: bool = False,
        n_jobs: int | None = None,
        backend: str = "auto",
    ) -> None:
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.n_jobs = n_jobs
        self.backend = backend

    def _fit_source(self, source: NumberedSource) -> None:
        if not (isinstance(source, Rows) and self._fit_small(source)):
            super()._fit_source(source)

    def _fit_small(self, rows: Rows) -> bool:
        """In one call of a kernel, if the rows are few and ordinary."""
        is_plain = self.fit_intercept is True and self.positive is False and not rows.weights
        if not (is_plain and is_small(rows.count, rows.features + rows.targets)):
            return False
        block = rows.whole()
        n_jobs = 1 if self.n_jobs is None else self.n_jobs
        if not (small := block and select_backend(self.backend, n_jobs).fit_small(block)):
            return False
        fit = PackedFit(self.get_params(), Schema.of(rows), small)
        if small.non_unique:
            warn_of_dependence(small.rank, small.non_unique, fit, fit.sums)
        warn_of_inaccuracy(small.error)
        self._commit(fit, coefficients(small.theta, fit.schema) | {"rank_": small.rank})
        return True

    def _objective(self, targets: int) -> Objective:
        return Objective(np.zeros(targets), penalty=Penalty(0, 1, bool(self.positive)))

    def _attributes(self, solved: Solved, schema: Schema) -> Attributes:
        return coefficients(solved.theta, schema) | {"rank_": solved.rank}

    def _bread(self) -> Bread:
        from fastreg._inference.bread import Bread

        fit = self._solved_state()["_fit"]  # A deferred solve gives its warnings here.
        if fit.options["positive"]:
            raise ValueError("a fit with positive=True has no standard errors or intervals")
        if fit.bread is None:
            fit.bread = Bread(
                fit.required_sums(), bool(fit.options["fit_intercept"]), self._backend()
            )
        return fit.bread

    def summary(
        self,
        *,
        level: float = 0.95,
        cov: str = "classical",
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        target: int | str = 0,
        cluster: Any = None,
        lags: int | None = None,
        time: Any = None,
        unit: Any = None,
    ) -> Summary:
        """Standard errors, tests and intervals for one target, given by its place or its name.

        Any other `cov` needs the fitted rows again: "HC0" to "HC3" allow unequal variances,
        "cluster" correlation within each `cluster`, and "HAC" and "DK" correlation over `time`.
        """
        from fastreg._inference.statistics import summarise

        schema = self._fitted().schema
        level = options.number("level", level, most=1, strict=True)
        place = _target_place(target, schema)
        if cov == "classical" and cluster is lags is time is unit is None:
            return summarise(self._bread(), schema, place, level)
        from fastreg._inference.choice import choose_errors
        from fastreg._inference.covariance import Reading
        from fastreg._inference.sandwich import sandwich

        clusters = _cluster_columns(cluster)
        choice = choose_errors(None if cov == "classical" else cov, clusters, lags, time, unit)
        if X is None or y is None:
            raise ValueError(f"cov={choice.cov!r} needs the rows again: pass X, y and any weights")
        source = to_source(X, y, sample_weight, *choice.labels)
        bread = self._bread()
        self._like_the_fit(source)
        reading = Reading(source, source.backend(self.backend, self.n_jobs), schema)
        covariance = choice.covariance(bread.sums.n_rows)
        errors = sandwich(bread, place, covariance, reading) if covariance else None
        return summarise(bread, schema, place, level, errors)

    def predict_interval(
        self, X: Any, *, level: float = 0.95, kind: str = "prediction", sample_weight: Any = None
    ) -> tuple[Any, Any]:
        """(low, high) for new rows of that weight, or for the mean if `kind` is "confidence".

        They are NaN for a row that breaks a relation which held among the fitted columns.
        """
        from fastreg._inference.intervals import interval_margins, own_variances

        level = options.number("level", level, most=1, strict=True)
        new_row = options.choice("kind", kind, ("prediction", "confidence")) == "prediction"
        schema = self._fitted().schema
        rows = Rows(to_features(X))
        self._like_the_fit(rows)
        schema.check_features(rows.X, type(self).__name__)
        own = new_row * own_variances(sample_weight, rows.count)
        middle = predictions(rows, self._predictor(), self._backend())
        margins = interval_margins(self._bread(), rows, level, own, self._backend())
        low = middle - margins
        high = middle + margins
        return shaped_like_y(low, schema, rows), shaped_like_y(high, schema, rows)
