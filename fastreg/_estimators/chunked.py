"""Estimators that are a function of the moments, and so can be fitted in chunks."""

from __future__ import annotations

from typing import Any, Self

from fastreg._base import options
from fastreg._estimators.base import Estimator
from fastreg._estimators.moments import Moments, join, moments_of, read_moments, unpack
from fastreg._estimators.solution import Attributes, Solution, coefficients
from fastreg._estimators.solving import (
    Objective,
    Problem,
    Solved,
    SumsProblem,
    open_problem,
)
from fastreg._inputs.opening import to_source
from fastreg._inputs.rows import NumberedSource
from fastreg._inputs.schema import Schema
from fastreg._moments.summing import Need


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

    positive = False

    def _check_options(self) -> None:
        super()._check_options()
        options.flag("positive", self.positive)

    def _objective(self, targets: int) -> Objective:
        raise NotImplementedError

    def _need(self) -> Need:
        return Need.REFINING

    def _attributes(self, solved: Solved, schema: Schema) -> Attributes:
        return coefficients(solved.theta, schema)

    def _solve(self, problem: Problem) -> Solution:
        schema = problem.fit.schema
        attributes = self._attributes(problem.solve(self._objective(schema.targets)), schema)
        return problem.fit.replaced(attributes=attributes)

    def _fit_source(self, source: NumberedSource) -> None:
        self._check_options()
        problem = open_problem(source, self._options(), keeps_rows=True, need=self._need())
        self._commit(self._solve(problem))

    def fit_moments(self, moments: Moments) -> Self:
        """Fit afresh, to the rows that some moments were computed from.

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
        >>> fastreg.LinearRegression().fit_moments(moments).coef_.round(6).tolist()
        [2.0, 1.0]
        """
        self._check_options()
        fit = Solution(self._options(), *unpack(moments)).replaced(is_chunked=True)
        self._commit(self._solve(SumsProblem(fit, self._backend())))
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows to those that were fitted so far. The answer is that of one fit of them all.

        The solve waits until a result is asked for. Several threads may add rows to one estimator.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (rows, features)
            The features. They are read where they lie.
        y : array of shape (rows,) or (rows, targets)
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
        >>> model = fastreg.LinearRegression().partial_fit(X[:2], y[:2])
        >>> model.partial_fit(X[2:], y[2:]).coef_.round(6).tolist()
        [2.0, 1.0]
        """
        self._check_options()
        self._refuse_if_owned()
        source = to_source(X, y, sample_weight, allow_empty=True)
        self._like_the_fit(source)
        moments = read_moments(source, source.backend(self.backend, self.n_jobs))
        if moments._schema is not None:
            self._objective(moments._schema.targets)
        while moments._sums is not None:
            fit = self._fit
            backend = self._backend()
            joined = moments
            if fit:
                so_far = moments_of(fit.schema, fit.required_sums(), backend)
                joined = join(so_far, moments, backend, type(self).__name__)
            grown = Solution(self._options(), *unpack(joined)).replaced(is_chunked=True)
            if self._commit_unless_changed(fit, grown):
                break
        return self

    def _solved_state(self) -> Attributes:
        state = super()._solved_state()
        if not all(map(state.__contains__, self._solved)):
            fit = state["_fit"]
            as_fitted = object.__new__(type(self))
            vars(as_fitted).update(state | fit.options)
            solved = as_fitted._solve(SumsProblem(fit, self._backend())).attributes
            # If more rows have come meanwhile, this state is no longer the estimator's.
            state.update({name: value for name, value in solved.items() if name not in state})
        return state
