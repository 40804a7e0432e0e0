"""A fitted model together with the columns and levels that it reads from a table."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastreg._base import options
from fastreg._base.types import Floats
from fastreg._design.batch import Batch
from fastreg._design.columns import Column
from fastreg._design.formula import AS_NUMBER
from fastreg._estimators.descent import GradientDescent
from fastreg._estimators.linear import LinearRegression
from fastreg._inference.statistics import summarise, tests_of
from fastreg._moments.algebra import merge_any
from fastreg._storage.json_files import write_state
from fastreg._storage.state import State
from fastreg._summary import Summary
from fastreg.tables._data.protocol import Data
from fastreg.tables._predicting import Line, report
from fastreg.tables._reading import Reading
from fastreg.tables._results import (
    each_row,
    interval_batch,
    observed_batch,
    predict_batch,
    residual_batch,
    score_batch,
)
from fastreg.tables._saved import model_attributes, model_state

DESCENT_NOTE = "The coefficients are from descent; the errors, R² and F are the exact solution's."


class TableModel:
    """What `ols` and `fit_table` return.

    `estimator` is the fitted estimator, whose features are the terms. `n_dropped` counts the
    rows with a missing value and any singletons, and `notes` says what was dropped or assumed.
    Each method's `reading` keywords are those of the fit, whose own `na` still applies.
    """

    __module__ = "fastreg"
    estimator: LinearRegression | GradientDescent
    formula: str | None
    n_dropped: int
    notes: list[str]
    _exact: LinearRegression
    _line: Line
    _summary: Summary | None  # unless `_exact` can give it
    _absorbed: list[int]

    def __init__(self) -> None:
        raise TypeError("a TableModel comes from fastreg.ols, fastreg.fit_table or fastreg.load")

    @classmethod
    def _of(cls, **attributes: Any) -> TableModel:
        model = object.__new__(cls)
        vars(model).update(attributes)
        return model

    @property
    def target(self) -> str:
        return self._line.response.label

    @property
    def features(self) -> list[str]:
        """The columns that a prediction needs."""
        return list(dict.fromkeys(column.name for column in self._line.inputs))

    @property
    def coef_(self) -> Floats:
        """The slopes, in the order of the summary. One that the effects absorb is NaN."""
        slopes = self.estimator.coef_.copy()
        slopes[self._absorbed] = np.nan
        return slopes

    @property
    def intercept_(self) -> float:
        """Zero if there is none, or if there are effects, of which the first holds the constant."""
        return self.estimator.intercept_

    def __repr__(self) -> str:
        return f"<TableModel of {self.target!r} on {len(self.features):,} column(s)>"

    def summary(self, *, level: float = 0.95) -> Summary:
        """Standard errors, tests and intervals, under the covariance that the fit was given."""
        level = options.number("level", level, most=1, strict=True)
        exact = self._exact
        summary = self._summary or summarise(exact._bread(), exact._fitted().schema, 0, level)
        descends = self.estimator is not exact
        if not (self._summary or descends):
            return summary
        coef = self.estimator.theta_ if descends else summary.coef.copy()
        assert summary._correlation is not None and summary._df is not None
        tests = tests_of(
            list(summary.names),
            coef,
            summary.std_error.copy(),
            summary._correlation,
            summary._df,
            level,
        )
        return replace(summary, **tests, _notes=summary._notes + [DESCENT_NOTE] * descends)

    def effects(self) -> dict[str, dict[Any, float]]:
        """Each absorbed effect's value for each level. All but the first start at zero."""
        return {effect.name: effect.as_dict() for effect in (self._line.effects or ([],))[0]}

    def _prediction(
        self,
        data: Data,
        level: float | None = None,
        new_row: bool = True,
        weights: str | None = None,
    ) -> tuple[list[Column], Callable[[Batch], Floats]]:
        """The columns to read, and what makes predictions of them, with their bounds if asked."""
        line = self._line
        predictor = self.estimator._predictor()
        columns = self._line.inputs
        if level is None:
            return columns, partial(predict_batch, line, predictor, data.backend)
        if self._exact._fitted().sums is None:
            raise ValueError(
                "a model with effects or instruments has no intervals for its predictions"
            )
        own: str | float = float(new_row)
        if weights is not None and new_row:
            column = data.column(data.name_of(weights), AS_NUMBER)
            own = column.name
            columns = list(dict.fromkeys([*columns, column]))
        elif line.weights and new_row:
            report(
                [
                    "the fit had weights, and these intervals are for a weight of 1; --weights "
                    "names a column of them"
                ]
            )
        if self._summary:
            report(
                [
                    "the intervals assume independent errors of one variance, which the "
                    "summary does not"
                ]
            )
        return columns, partial(
            interval_batch, line, predictor, self._exact._bread(), level, own, data.backend
        )

    def predict(self, source: Any, **reading: Any) -> Floats:
        """One value for each row, NaN where a feature is missing. A dict of scalars is one row."""
        with self._line.opened(source, Reading.of(reading, repeats=True)) as data:
            return each_row(data, *self._prediction(data))[:, 0]

    def predict_interval(
        self,
        source: Any,
        *,
        level: float = 0.95,
        kind: str = "prediction",
        weights: str | None = None,
        **reading: Any,
    ) -> tuple[Floats, Floats]:
        """(low, high) for each row, as LinearRegression gives them. `weights` names a column."""
        level = options.number("level", level, most=1, strict=True)
        new_row = options.choice("kind", kind, ("prediction", "confidence")) == "prediction"
        with self._line.opened(source, Reading.of(reading, repeats=True)) as data:
            _, low, high = each_row(data, *self._prediction(data, level, new_row, weights)).T
        return low, high

    def _observer(self, data: Data) -> Callable[[Batch], tuple[Batch, Floats, Floats]]:
        return partial(observed_batch, self._line, self.estimator._predictor(), data.backend)

    def residuals(self, data: Any, **reading: Any) -> Floats:
        """The response less its prediction, for each row. It is NaN where the fit drops a row."""
        with self._line.opened(data, Reading.of(reading, repeats=True)) as opened:
            return each_row(
                opened,
                self._line.observed(opened),
                partial(residual_batch, self._observer(opened)),
            )

    def score(self, data: Any, **reading: Any) -> float:
        """R² about the mean of the response, with the fit's weights if these data have them."""
        with self._line.opened(data, Reading.of(reading)) as opened:
            per_batch = partial(
                score_batch, self._observer(opened), self._line.weights, opened.backend
            )
            batches = opened.batches(self._line.observed(opened))
            sums = batches.reduce(per_batch, partial(merge_any, opened.backend))
        if sums is None:
            raise ValueError("no row has both a response and a prediction")
        spread, miss = sums.units.columns_out(np.hypot(sums.spread(), [0, sums.mean[0, 1]]))
        return float(1 - (miss / spread) ** 2 if spread else miss == 0)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, whole or not at all. `fastreg.load` opens it."""
        write_state(self.__getstate__(), path)

    def __getstate__(self) -> State:
        return model_state(vars(self))

    def __setstate__(self, state: State) -> None:
        vars(self).update(model_attributes(state))
