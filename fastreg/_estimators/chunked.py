"""Estimators that are a function of the moments, and so can be fitted in chunks."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from fastreg._backends.protocol import Backend
from fastreg._estimators.base import (
    Attributes,
    Estimator,
    Fit,
    chunk_of,
    require_rows,
    require_weight,
)
from fastreg._exceptions import AccuracyWarning, RankWarning, warn
from fastreg._inputs import options
from fastreg._inputs.checks import is_dask, to_rows
from fastreg._inputs.schema import Schema, list_names
from fastreg._moments import Moments, join_chunks, read_any
from fastreg._solvers.measure import measure
from fastreg._solvers.measured import Measured
from fastreg._solvers.normal import PROMISE, Solution

# Reads the rows again in double-double, while they are still in hand.
Remeasure = Callable[[], Measured] | None


def solve_and_warn(solve: Callable[[Measured], Solution], fit: Fit, again: Remeasure) -> Solution:
    assert fit.measured is not None
    solution = solve(fit.measured)
    if solution.error > PROMISE and again:
        fit.measured = again()
        solution = solve(fit.measured)
    if solution.entangled:
        names = fit.schema.names()
        warn(
            f"X has rank {solution.rank} but {len(names)} columns. These are constant or linearly "
            f"dependent: {list_names([names[j] for j in solution.entangled])}. Their slopes are "
            "not unique, and are the ones of least norm; drop the redundant columns to avoid this",
            RankWarning,
        )
    if solution.error > PROMISE:
        digits = max(math.floor(-math.log10(solution.error)), 0)
        warn(
            f"the columns of X are so nearly dependent that the slopes may have only {digits} "
            "correct digits; drop or combine the columns that are alike",
            AccuracyWarning,
        )
    return solution


class ChunkedEstimator(Estimator):
    def _check_options(self) -> None:
        options.flag("fit_intercept", self.fit_intercept)

    def _solve(self, fit: Fit, backend: Backend, again: Remeasure = None) -> Attributes:
        raise NotImplementedError

    def _fit_rows(self, X: Any, y: Any, sample_weight: Any, allow_flat: bool) -> None:
        self._check_options()
        if is_dask(X):
            chunk = read_any(X, y, sample_weight, self.backend, self.n_jobs, allow_flat)
            return self._fit_chunk(*require_rows(chunk))
        backend, rows = self._backend(), to_rows(X, y, sample_weight, allow_flat=allow_flat)
        fit = Fit(self.get_params(), Schema.of(rows), require_weight(measure(rows, backend)))
        self._commit(fit, self._solve(fit, backend, lambda: measure(rows, backend, precise=True)))

    def _fit_chunk(self, schema: Schema, measured: Measured) -> None:
        fit = Fit(self.get_params(), schema, measured)
        self._commit(fit, self._solve(fit, self._backend()))

    def fit_moments(self, moments: Moments) -> Self:
        """Fit afresh, to the rows that `moments` was computed from."""
        self._check_options()
        self._fit_chunk(*chunk_of(moments))
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows to those fitted so far. The solve waits until its result is asked for."""
        self._check_options()
        fit = self._fit
        so_far = (fit.schema, fit.measured) if fit and fit.measured else None
        allow_flat = fit is not None and fit.schema.flat_features
        if chunk := read_any(X, y, sample_weight, self.backend, self.n_jobs, allow_flat):
            joined = join_chunks(so_far, chunk, self._backend(), type(self).__name__)
            self._commit(Fit(self.get_params(), *require_rows(joined)), {})
        return self

    if not TYPE_CHECKING:  # Otherwise a type checker would accept any attribute.

        def __getattr__(self, name: str) -> Any:
            if name in self._solved and self._fit is not None:
                as_fitted = type(self)(**self._fit.options)
                vars(self).update(as_fitted._solve(self._fit, self._backend()))
            return object.__getattribute__(self, name)
