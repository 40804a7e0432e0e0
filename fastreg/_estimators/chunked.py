"""Estimators that are a function of the moments, and so can be fitted in chunks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

from fastreg._backends.problems import Solution
from fastreg._backends.protocol import Backend
from fastreg._backends.sums import PROMISE, Sums
from fastreg._base import options
from fastreg._estimators.base import Attributes, Estimator, Fit
from fastreg._estimators.cautions import warn_of_dependence, warn_of_inaccuracy
from fastreg._estimators.moments import Moments, join, moments_of, read_moments, unpack
from fastreg._inputs.opening import to_source
from fastreg._inputs.source import NumberedSource
from fastreg._moments.summing import Need

# Reads the rows again in double-double, while they are still in hand.
Reread = Callable[[], Sums] | None


def solve_and_warn(solve: Callable[[Sums], Solution], fit: Fit, again: Reread) -> Solution:
    assert fit.sums is not None
    solution = solve(fit.sums)
    if solution.error > PROMISE and again:
        fit.sums = again()
        solution = solve(fit.sums)
    if solution.non_unique:
        warn_of_dependence(solution.rank, solution.non_unique, fit)
    warn_of_inaccuracy(solution.error)
    return solution


class _Deferred:
    """A fitted attribute, until the solve has put the real one in the instance."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, model: ChunkedEstimator | None, owner: type) -> Any:
        if model is None or model._fit is None:
            raise AttributeError(
                f"{owner.__name__} has no attribute {self.name!r} until it is fitted"
            )
        return model._solved_state()[self.name]


class ChunkedEstimator(Estimator):
    def __init_subclass__(cls, **options: Any) -> None:
        # __getattr__ would do the same, but it slows every other attribute down.
        super().__init_subclass__(**options)
        for name in vars(cls).get("_solved", ()):
            setattr(cls, name, _Deferred(name))

    def _check_options(self) -> None:
        options.flag("fit_intercept", self.fit_intercept)

    def _solve(self, fit: Fit, backend: Backend, again: Reread = None) -> Attributes:
        raise NotImplementedError

    def _fit_source(self, source: NumberedSource) -> None:
        self._check_options()
        reader = source.backend(self.backend, self.n_jobs)
        fit = Fit(self.get_params(), *unpack(read_moments(source, reader, Need.SOLVING)))

        def again() -> Sums:
            return unpack(read_moments(source, reader, Need.PRECISE))[1]

        self._commit(fit, self._solve(fit, self._backend(), again))

    def fit_moments(self, moments: Moments) -> Self:
        """Fit afresh, to the rows that `moments` was computed from."""
        self._check_options()
        fit = Fit(self.get_params(), *unpack(moments))
        self._commit(fit, self._solve(fit, self._backend()))
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows to those fitted so far. The solve waits until its result is asked for.

        Several threads may add rows to one estimator.
        """
        self._check_options()
        source = to_source(X, y, sample_weight, allow_empty=True)
        self._like_the_fit(source)
        moments = read_moments(source, source.backend(self.backend, self.n_jobs))
        while moments._sums is not None:
            fit, backend, joined = self._fit, self._backend(), moments
            if fit and fit.sums:
                so_far = moments_of(fit.schema, fit.sums, backend)
                joined = join(so_far, moments, backend, type(self).__name__)
            if self._commit_unless_changed(fit, Fit(self.get_params(), *unpack(joined))):
                break
        return self

    def _solved_state(self) -> Attributes:
        state = super()._solved_state()
        if not all(map(state.__contains__, self._solved)):
            fit = state["_fit"]
            solved = type(self)(**fit.options)._solve(fit, self._backend())
            # If more rows have come meanwhile, this state is no longer the estimator's.
            state.update({name: value for name, value in solved.items() if name not in state})
        return state
