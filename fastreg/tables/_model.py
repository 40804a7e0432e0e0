"""A fitted model together with the columns and levels that it reads from a table."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fastreg._base import options
from fastreg._base.types import Floats
from fastreg._design.columns import Column, column_state, restore_column, terms_of
from fastreg._estimators.descent import GradientDescent
from fastreg._estimators.linear import LinearRegression
from fastreg._estimators.restoring import restore
from fastreg._inference.intervals import interval_margins
from fastreg._inference.statistics import summarise
from fastreg._inputs.rows import Rows
from fastreg._solvers.residuals import predictions
from fastreg._storage.json_files import write_state
from fastreg._storage.state import State, check_stamp, stamped
from fastreg._summary import Summary
from fastreg.tables._batches import read_batches, to_features
from fastreg.tables._formats.opening import list_sources, open_table
from fastreg.tables._names import Wanted
from fastreg.tables._notes import reading_notes, report
from fastreg.tables._reading import Reading, as_list, start_engine

DESCENT_NOTE = "The coefficients are from descent; the errors, R² and F are the exact solution's."


class TableModel:
    """What `fit_table` returns.

    `estimator` is the fitted estimator, whose features are the terms. `n_dropped` counts the
    rows with a missing value, and `notes` says what was dropped, skipped or assumed.
    """

    __module__ = "fastreg"
    estimator: LinearRegression | GradientDescent
    target: str
    n_dropped: int
    notes: list[str]
    _exact: LinearRegression  # which holds the moments
    _columns: list[Column]
    _layout: list[str] | None  # the names that were given to a file with no header
    _na: list[str]

    def __init__(self) -> None:
        raise TypeError("a TableModel comes from fastreg.fit_table or fastreg.load")

    @classmethod
    def _of(cls, **attributes: Any) -> TableModel:
        model = object.__new__(cls)
        vars(model).update(attributes)
        return model

    @property
    def features(self) -> list[str]:
        """The columns that a prediction needs."""
        return [column.name for column in self._columns]

    def __repr__(self) -> str:
        return f"<TableModel of {self.target!r} on {len(self._columns):,} column(s)>"

    def summary(self, *, level: float = 0.95) -> Summary:
        """Classical standard errors, tests and intervals."""
        if self.estimator is self._exact:
            return self._exact.summary(level=level)
        level = options.number("level", level, most=1, strict=True)
        bread, schema = self._exact._bread(), self._exact._fitted().schema
        summary = summarise(bread, schema, 0, level, coef=self.estimator.theta_)
        return replace(summary, _notes=[*summary._notes, DESCENT_NOTE])

    def predict(self, source: Any, **reading: Any) -> Floats:
        """One value for each row, NaN where a feature is missing.

        The keywords are fit_table's, from `na` on. The fit's own `na` still applies.
        """
        return np.vstack([np.empty((0, 1)), *self._predict(source, Reading(**reading))])[:, 0]

    def predict_interval(
        self, source: Any, *, level: float = 0.95, kind: str = "prediction", **reading: Any
    ) -> tuple[Floats, Floats]:
        """(low, high) for each row, as LinearRegression gives them."""
        level = options.number("level", level, most=1, strict=True)
        new_row = options.choice("kind", kind, ("prediction", "confidence")) == "prediction"
        batches = self._predict(source, Reading(**reading), level, new_row)
        _, low, high = np.vstack([np.empty((0, 3)), *batches]).T
        return low, high

    def _wanted(self) -> Wanted:
        layout = self._layout
        without_target = [name for name in layout or () if name != self.target]
        return Wanted(self.features, [layout, without_target] if layout else [])

    def _predict(
        self, source: Any, reading: Reading, level: float | None = None, new_row: bool = True
    ) -> Iterator[Floats]:
        """Batches of predictions, and with a `level` their lows and highs beside them."""
        reading = replace(reading, na=[*self._na, *as_list(reading.na)])
        predictor, backend = self.estimator._predictor(), reading.backend()
        with start_engine(reading) as engine:
            tables = [open_table(engine, each, self._wanted()) for each in list_sources(source)]
            report(reading_notes(tables))
            for batch in read_batches(tables, self._columns):
                values = np.full((len(batch.complete), 1 if level is None else 3), np.nan)
                if batch.complete.any():
                    rows = Rows(to_features(self._columns, batch.values))
                    known = predictions(rows, predictor, backend)
                    if level is not None:
                        margin = interval_margins(
                            self._exact._bread(), rows, level, new_row, backend
                        )
                        known = np.hstack([known, known - margin, known + margin])
                    values[batch.complete] = known
                yield values

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, whole or not at all. `fastreg.load` opens it."""
        write_state(self.__getstate__(), path)

    def __getstate__(self) -> State:
        return stamped(
            "TableModel",
            exact=self._exact._portable_state(),
            descent=None if self.estimator is self._exact else self.estimator._portable_state(),
            columns=list(map(column_state, self._columns)),
            target=self.target,
            layout=self._layout,
            na=self._na,
            n_dropped=self.n_dropped,
            notes=self.notes,
        )

    def __setstate__(self, state: State) -> None:
        check_stamp(state)
        self._exact = self.estimator = restore(state["exact"], (LinearRegression,))
        if state["descent"]:
            self.estimator = restore(state["descent"], (GradientDescent,))
        self._columns = list(map(restore_column, state["columns"]))
        for model in (self._exact, self.estimator):
            if terms_of(self._columns) != model._fitted().schema.names():
                raise ValueError("its columns are damaged: they do not match its coefficients")
        self.target, self.n_dropped = state["target"], state["n_dropped"]
        self._layout, self._na, self.notes = state["layout"], state["na"], state["notes"]
