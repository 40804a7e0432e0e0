"""Estimators that are a function of the moments, and so can be fitted in chunks."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base import options
from fastreg._estimators.base import Attributes, Estimator, Fit
from fastreg._estimators.moments import Moments, join, moments_of, read_moments, unpack
from fastreg._exceptions import AccuracyWarning, RankWarning, warn
from fastreg._inputs.opening import to_source
from fastreg._inputs.schema import list_names
from fastreg._inputs.source import NumberedSource
from fastreg._moments.precision import PROMISE
from fastreg._solvers.direct.normal import Solution

# Reads the rows again in double-double, while they are still in hand.
Reread = Callable[[], Sums] | None


def solve_and_warn(solve: Callable[[Sums], Solution], fit: Fit, again: Reread) -> Solution:
    assert fit.sums is not None
    solution = solve(fit.sums)
    if solution.error > PROMISE and again:
        fit.sums = again()
        solution = solve(fit.sums)
    if solution.non_unique:
        names = fit.schema.names()
        warn(
            f"X has rank {solution.rank} but {len(names)} columns. These are constant or linearly "
            f"dependent: {list_names([names[j] for j in solution.non_unique])}. Their slopes are "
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

    def _solve(self, fit: Fit, backend: Backend, again: Reread = None) -> Attributes:
        raise NotImplementedError

    def _fit_source(self, source: NumberedSource) -> None:
        self._check_options()
        reader = source.backend(self.backend, self.n_jobs)
        fit = Fit(self.get_params(), *unpack(read_moments(source, reader)))

        def again() -> Sums:
            return unpack(read_moments(source, reader, precise=True))[1]

        self._commit(fit, self._solve(fit, self._backend(), again))

    def fit_moments(self, moments: Moments) -> Self:
        """Fit afresh, to the rows that `moments` was computed from."""
        self._check_options()
        fit = Fit(self.get_params(), *unpack(moments))
        self._commit(fit, self._solve(fit, self._backend()))
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows to those fitted so far. The solve waits until its result is asked for."""
        self._check_options()
        source = to_source(X, y, sample_weight, allow_empty=True)
        self._like_the_fit(source)
        moments = read_moments(source, source.backend(self.backend, self.n_jobs))
        if moments._sums is not None:
            fit, backend = self._fit, self._backend()
            if fit and fit.sums:
                so_far = moments_of(fit.schema, fit.sums, backend)
                moments = join(so_far, moments, backend, type(self).__name__)
            self._commit(Fit(self.get_params(), *unpack(moments)), {})
        return self

    if not TYPE_CHECKING:  # Otherwise a type checker would accept any attribute.

        def __getattr__(self, name: str) -> Any:
            if name in self._solved and self._fit is not None:
                as_fitted = type(self)(**self._fit.options)
                vars(self).update(as_fitted._solve(self._fit, self._backend()))
            return object.__getattribute__(self, name)
