"""Ridge, with its penalty chosen by cross-validation."""

from collections.abc import Iterable
from functools import partial
from numbers import Integral
from typing import Any, NoReturn

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base import options
from fastreg._base.types import Array, Floats
from fastreg._estimators.base import Estimator, Fit, require_weight
from fastreg._estimators.moments import Moments, join, read_part, unpack
from fastreg._estimators.penalised import ridge_coefficients
from fastreg._exceptions import warn
from fastreg._inputs.rows import Rows
from fastreg._inputs.schema import Schema
from fastreg._inputs.source import NumberedSource
from fastreg._moments.algebra import merge_all
from fastreg._moments.summing import sum_rows
from fastreg._solvers.penalised import cross_validation
from fastreg._storage.state import State

# The columns, the sums of all the rows, and the training and test sums of each split.
Folded = tuple[Schema, Sums, Iterable[tuple[Sums, Sums]]]


def _row_numbers(indexes: Any, count: int) -> Array:
    indexes = np.asarray(indexes)
    if indexes.ndim != 1 or not indexes.size or indexes.dtype.kind not in "iub":
        raise ValueError("each side of a split in cv must be a non-empty list of row numbers")
    if indexes.dtype == bool and len(indexes) == count:
        return _row_numbers(np.flatnonzero(indexes), count)
    if indexes.dtype == bool or indexes.min() < -count or indexes.max() >= count:
        raise ValueError(f"a split in cv does not fit X's {count} rows")
    return indexes.astype(np.int64) % count


def _is_partition(parts: Iterable[Array], count: int) -> bool:
    return bool((np.bincount(np.concatenate(list(parts)), minlength=count) == 1).all())


def _from_folds(schema: Schema, folds: list[Sums], backend: Backend) -> Folded:
    folds = [fold for fold in folds if fold.n_rows] or folds
    splits = cross_validation.leave_each_out(folds, backend) if len(folds) > 1 else ()
    return schema, require_weight(merge_all(folds, backend)), splits


class RidgeCV(Estimator):
    """Ridge at the alpha with the best mean R² over folds.

    `alphas` of None is a wide grid, scaled to the data. `cv` is a count of contiguous folds, a
    splitter, or a list of (train, test) row numbers. `alphas_` and `cv_scores_` hold the grid
    and its scores, and `alpha_` and `best_score_` the winner.
    """

    __module__ = "fastreg"
    _solved = ("coef_", "intercept_", "alpha_", "best_score_", "alphas_", "cv_scores_")
    alpha_: float
    best_score_: float
    alphas_: Floats
    cv_scores_: Floats

    def __init__(
        self,
        alphas: Any = None,
        *,
        cv: Any = 5,
        fit_intercept: bool = True,
        n_jobs: int | None = None,
        backend: str = "auto",
    ) -> None:
        self.alphas, self.cv = alphas, cv
        self.fit_intercept, self.n_jobs, self.backend = fit_intercept, n_jobs, backend

    def fit_moments(self, moments: Moments) -> NoReturn:
        """Always refused: folds need the rows."""
        raise ValueError("RidgeCV needs the rows, to make folds; Ridge can fit moments")

    def _fit_source(self, source: NumberedSource) -> None:
        intercept, backend = options.flag("fit_intercept", self.fit_intercept), self._backend()
        alphas = self._given_alphas()
        if isinstance(source, Rows) and not isinstance(self.cv, Integral):
            schema, whole, splits = self._split(source, backend)
        else:
            schema, whole, splits = self._fold(source, backend)
        alphas = cross_validation.default_grid(whole) if alphas is None else alphas
        scored = [
            cross_validation.ridge_scores(train, test, alphas, intercept, backend)
            for train, test in cross_validation.weighted_splits(splits)
        ]
        scores = np.mean(scored, axis=(0, 2))
        best = float(alphas[scores.argmax()])
        if best > 0 and alphas.min() < alphas.max() and best in (alphas.min(), alphas.max()):
            side = "smaller" if best == alphas.min() else "larger"
            warn(
                f"the best alpha, {best:g}, is at the edge of the grid; a {side} one may do better",
                UserWarning,
            )
        fit = Fit(self.get_params(), schema, whole)
        attributes = ridge_coefficients(fit, best, backend, None)
        attributes.update(alpha_=best, best_score_=float(scores.max()))
        self._commit(fit.without_sums(), attributes | {"alphas_": alphas, "cv_scores_": scores})

    def _given_alphas(self) -> Floats | None:
        if self.alphas is None:
            return None
        if np.ndim(self.alphas) > 1 or not np.size(self.alphas):
            raise ValueError("alphas must be None or a non-empty list of numbers")
        return np.array([options.number("each of alphas", a) for a in np.ravel(self.alphas)])

    def _split(self, rows: Rows, backend: Backend) -> Folded:
        def read(selection: range | Array) -> Sums:
            return sum_rows(rows.select(selection), backend)

        schema, count = Schema.of(rows), rows.count
        if isinstance(self.cv, str) or not (hasattr(self.cv, "split") or np.iterable(self.cv)):
            raise TypeError(
                f"cv must be a count of folds, a splitter or a list of splits, not {self.cv!r}"
            )
        pairs = (
            self.cv.split(rows.X.given, rows.y and rows.y.given)
            if hasattr(self.cv, "split")
            else self.cv
        )
        splits = [(_row_numbers(train, count), _row_numbers(test, count)) for train, test in pairs]
        tests = [test for _, test in splits]
        if min(map(len, tests), default=0) < 2:
            raise ValueError("cv needs at least one split, with two test rows in each to score it")
        if all(_is_partition(parts, count) for parts in (tests, *splits)):
            return _from_folds(schema, list(map(read, tests)), backend)
        whole = require_weight(sum_rows(rows, backend))
        return schema, whole, ((read(train), read(test)) for train, test in splits)

    def _fold(self, source: NumberedSource, backend: Backend) -> Folded:
        count = options.integer("cv", self.cv, 2)
        reader = source.backend(self.backend, self.n_jobs)
        folds = source.reduce_ranges(
            partial(read_part, backend=reader),
            partial(join, backend=reader),
            partial(cross_validation.contiguous_folds, folds=count),
        )
        folds = [fold for fold in folds if fold._sums] or folds
        return _from_folds(unpack(folds[0])[0], [unpack(fold)[1] for fold in folds], backend)

    def _portable_state(self) -> State:
        state = super()._portable_state()
        for saved in (state["options"], state["fit"]["options"]):
            if not isinstance(saved["cv"], Integral):
                saved["cv"] = None  # A splitter is code, and a list of splits is as long as X.
        return state
