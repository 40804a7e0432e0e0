"""Least squares by the normal equation, with inference."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from fastreg._backends.protocol import Backend
from fastreg._base import options
from fastreg._estimators.base import Attributes, Fit, coefficients, shaped_like_y
from fastreg._estimators.chunked import ChunkedEstimator, Reread, solve_and_warn
from fastreg._inputs.checks import to_features, to_rows
from fastreg._inputs.rows import Rows
from fastreg._inputs.schema import Schema
from fastreg._solvers.direct.normal import solve
from fastreg._solvers.residuals import predictions

if TYPE_CHECKING:
    from fastreg._inference.bread import Inference
    from fastreg._summary import Summary


class LinearRegression(ChunkedEstimator):
    """Minimise Σ w (θ₀ + x·β − y)², from one read of the rows.

    Dependent columns get the slopes of least norm, and a RankWarning. `rank_` is the rank of the
    centred features.
    """

    __module__ = "fastreg"
    _solved = ("coef_", "intercept_", "rank_")
    rank_: int

    def __init__(
        self, *, fit_intercept: bool = True, n_jobs: int | None = None, backend: str = "auto"
    ) -> None:
        self.fit_intercept, self.n_jobs, self.backend = fit_intercept, n_jobs, backend

    def _solve(self, fit: Fit, backend: Backend, again: Reread = None) -> Attributes:
        intercept = bool(self.fit_intercept)
        solution = solve_and_warn(lambda sums: solve(sums, intercept, backend), fit, again)
        return coefficients(solution.theta, fit.schema) | {"rank_": solution.rank}

    def _inference(self) -> Inference:
        from fastreg._inference.bread import Inference

        fit = self._fitted()
        self._full_theta()  # A deferred solve gives its warnings here.
        assert fit.sums is not None
        if fit.inference is None:
            intercept = bool(fit.options["fit_intercept"])
            fit.inference = Inference(fit.sums, intercept, self._backend())
        return fit.inference

    def summary(
        self,
        *,
        level: float = 0.95,
        cov: str = "classical",
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        target: int = 0,
    ) -> Summary:
        """Standard errors, tests and intervals for one target.

        `cov` may be "HC0" to "HC3", which allow unequal variances and need the fitted rows again.
        """
        from fastreg._inference.statistics import summarise

        schema, rows = self._fitted().schema, None
        level = options.number("level", level, most=1, strict=True)
        options.choice("cov", cov, ("classical", "HC0", "HC1", "HC2", "HC3"))
        if options.integer("target", target, 0) >= schema.targets:
            raise ValueError(f"target is {target}, but only {schema.targets} were fitted")
        if cov != "classical":
            if X is None or y is None:
                raise ValueError(f"cov={cov!r} needs the rows again: pass X, y and any weights")
            rows = to_rows(X, y, sample_weight)
            self._like_the_fit(rows)
            schema.joined(Schema.of(rows), type(self).__name__)
        return summarise(self._inference(), schema, target, level, cov, rows)

    def predict_interval(
        self, X: Any, *, level: float = 0.95, kind: str = "prediction"
    ) -> tuple[Any, Any]:
        """(low, high) for a new row of weight 1, or for the mean if `kind` is "confidence".

        They are NaN for a row that breaks a relation which held among the fitted columns.
        """
        from fastreg._inference.statistics import interval_margins

        level = options.number("level", level, most=1, strict=True)
        new_row = options.choice("kind", kind, ("prediction", "confidence")) == "prediction"
        schema, rows = self._fitted().schema, Rows(to_features(X))
        self._like_the_fit(rows)
        schema.check_features(rows.X, type(self).__name__)
        middle = predictions(rows, self._full_theta(), self._backend())
        margins = interval_margins(self._inference(), rows, level, new_row)
        low, high = middle - margins, middle + margins
        return shaped_like_y(low, schema, rows), shaped_like_y(high, schema, rows)
