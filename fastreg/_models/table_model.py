"""A fitted model together with the columns and levels that it reads from a table."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Unpack

import numpy as np

from fastreg._base import options
from fastreg._base.types import Array, Floats
from fastreg._estimators.base import Owner
from fastreg._estimators.gradient_descent import GradientDescent
from fastreg._estimators.linear import LinearRegression
from fastreg._estimators.solution import Solution
from fastreg._formula.variables import AS_NUMBER, Variable
from fastreg._inference.inflation import inflation_factors
from fastreg._inference.influence import Influence
from fastreg._inputs.batch import Batch
from fastreg._models.checking import table_influence, wild_test
from fastreg._models.predicting import (
    BatchPredictor,
    BatchResult,
    Margins,
    classical_margins,
    robust_margins,
)
from fastreg._models.row_results import batch_reader, each_row
from fastreg._models.saved_models import ModelParts, model_state, restore_parts
from fastreg._moments.algebra import merge_any
from fastreg._report.cohort_averages import Averaging, averaged, averaging_of
from fastreg._report.records import WildTest
from fastreg._report.spans import spans_of
from fastreg._report.summarising import tests_of
from fastreg._report.summary import Summary
from fastreg._report.summary_text import summary_table
from fastreg._report.term_columns import column_keys, term_columns
from fastreg._solvers.predictions import Predictor
from fastreg._storage.json_files import write_state
from fastreg._storage.state import State, Stored
from fastreg._tables.data import Data
from fastreg._tables.flags import worded
from fastreg._tables.read_options import ReadOptions, Rereading, reads_tables

DESCENT_NOTE = "The coefficients are from descent; the errors, R² and F are the exact solution's."


class TableModel(Stored):
    """What `ols` and `fit_table` return: a fit, with the columns and levels that it reads.

    Its methods take any table that a fit could, and remember how the fitted files were spelled.

    Attributes
    ----------
    estimator : LinearRegression or GradientDescent
        A view of the fit as an estimator, whose features are the terms. It cannot be fitted again.
    formula : str or None
        As it was given.
    n_dropped : int
        The count of rows with a missing value, and of singletons.
    notes : list of str
        What was dropped, skipped or assumed.

    Examples
    --------
    >>> data = {"x": [0, 1, 2, 3, 4, 5], "g": list("ababab"), "y": [1, 5, 5, 9, 9, 14]}
    >>> model = fastreg.ols("y ~ x + g", data)
    >>> model.features
    ['x', 'g']
    """

    formula: str | None
    n_dropped: int
    notes: list[str]
    _parts: ModelParts

    def __init__(self) -> None:
        raise TypeError("a TableModel comes from fastreg.ols, fastreg.fit_table or fastreg.load")

    def _take(self, parts: ModelParts) -> None:
        self._parts = parts
        self.formula = parts.formula
        self.n_dropped = parts.n_dropped
        self.notes = parts.notes

    @property
    def _reported(self) -> Solution:
        """The record whose coefficients are the model's."""
        return self._parts.descent or self._parts.solution

    @cached_property
    def _averaging(self) -> Averaging | None:
        return averaging_of(self._parts.table.design, int(self._reported.fit_intercept))

    @property
    def _term_names(self) -> list[str]:
        """Those of `coef_`."""
        first = int(self._reported.fit_intercept)
        names = [*["intercept"] * first, *self._parts.table.design.names]
        return (self._averaging.renamed(names) if self._averaging else names)[first:]

    @cached_property
    def estimator(self) -> LinearRegression | GradientDescent:
        """A view of the fit as an estimator, with the model's own coefficients and summary."""
        parts = self._parts
        solution = self._reported
        if self._averaging:
            names = tuple(self._term_names)
            schema = solution.schema._replace(features=len(names), labels=names)
            solution = solution.without_sums().replaced(schema=schema)
        view = (GradientDescent if parts.descent else LinearRegression)._holding(solution)
        vars(view).update(coef_=self.coef_, intercept_=self.intercept_)
        cannot_predict = bool(parts.table.effects or self._averaging)
        view._owner = Owner(self.summary, cannot_predict, bool(parts.solution.summary))
        return view

    @property
    def target(self) -> str:
        """The response, as it was written."""
        return self._parts.table.response.label

    @property
    def features(self) -> list[str]:
        """The columns that a prediction needs."""
        return self._parts.table.stored(self._parts.table.inputs)

    @property
    def coef_(self) -> Floats:
        """The slopes, in the order of the summary. One that the rows do not determine is NaN."""
        slopes = np.where(self._is_undetermined[1:], np.nan, self._reported.slopes)
        if not self._averaging:
            return slopes
        first = int(self._reported.fit_intercept)
        if not self._parts.solution.only_predicts:
            return self.summary().coef[first:]
        return np.array(
            [row[row != 0] @ slopes[row != 0] for row in self._averaging.matrix[first:, first:]]
        )

    @cached_property
    def _is_undetermined(self) -> Array:
        """For the intercept, and then for each slope."""
        return self._parts.solution.is_undetermined()

    @property
    def intercept_(self) -> float:
        """Zero if there is none, or if there are effects, of which the first holds the constant."""
        effects = self._parts.table.effects
        if effects:
            return effects.constant(self._reported.slopes)
        return np.nan if self._is_undetermined[0] else float(self._reported.theta[0, 0])

    def __repr__(self) -> str:
        return f"<TableModel of {self.target!r} on {len(self.features):,} column(s)>"

    def _repr_html_(self) -> str | None:
        if self._parts.solution.only_predicts:
            return None
        table = summary_table(self.summary())
        lines = [f"Formula: {self.formula}"] if self.formula else []
        lines += [*table.footer, *(f"Note: {note}" for note in self.notes)]
        return table._replace(footer=lines).html()

    def _with_rows(self, summary: Summary) -> Summary:
        """Return a summary with what only the table's design knows of its rows."""
        table = self._parts.table
        return replace(
            summary,
            _is_weighted=table.weights is not None,
            _log_weights=self._parts.solution.schema.log_weights,
            _n_dropped=self.n_dropped,
            _step=str(table.panel.calendar) if table.panel else summary._step,
            _cluster_names=tuple("^".join(names) for names in table.clusters),
            _effects=table.effects.listed() if table.effects else (),
        )

    def _column_summary(self, level: float) -> Summary:
        """Return the summary of the design's own columns."""
        parts = self._parts
        table = parts.table
        summary = self._with_rows(parts.solution.summarised(level))
        first = len(summary.names) - len(table.design.names)
        coef = parts.descent.theta[0] if parts.descent else summary.coef
        coef = np.where(self._is_undetermined[1 - first :], np.nan, coef)
        assert summary._correlation is not None
        tests = tests_of(
            list(summary.names),
            coef,
            summary.std_error.copy(),
            summary._correlation,
            summary.df_test,
            level,
        )
        return replace(
            summary,
            **tests,
            _notes=[*summary._notes, DESCENT_NOTE] if parts.descent else summary._notes,
            _terms=tuple(map(tuple, term_columns(table.design, first))),
            _keys=(*summary.names[:first], *column_keys(table.design)),
            _spans=spans_of([*table.design.terms, *table.effect_terms()], table.offset),
            # An offset changes what was summed, and not the response.
            _response=() if table.offset else summary._response,
        )

    @property
    def first_stages(self) -> dict[str, Summary]:
        """The summary of each endogenous term's first stage, under the model's own covariance."""
        solution = self._parts.solution
        solution.require_more_than_coefficients()
        has_instruments = solution.summary and solution.summary.first_stage_f is not None
        if has_instruments and not solution.first_stages:
            raise ValueError("this model was saved without its first stages; fit it again")
        return {name: self._with_rows(each) for name, each in solution.first_stages.items()}

    def summary(self, *, level: float = 0.95) -> Summary:
        """Return standard errors, tests and intervals, under the fit's own covariance.

        Parameters
        ----------
        level : float, default 0.95
            The coverage of the intervals.

        Returns
        -------
        Summary
            It prints as a table.

        Examples
        --------
        >>> data = {"x": [0, 1, 2, 3, 4, 5], "g": list("ababab"), "y": [1, 5, 5, 9, 9, 14]}
        >>> model = fastreg.ols("y ~ x + g", data)
        >>> model.summary().n_obs
        6
        """
        summary = self._column_summary(options.number("level", level, most=1, strict=True))
        return averaged(summary, self._averaging) if self._averaging else summary

    def effects(self) -> dict[str, dict[Any, float]]:
        """Return each absorbed effect's value for each level.

        The first holds the constant, and the others start at zero. Slopes have keys like
        "id[year]".

        Returns
        -------
        dict of str to dict
            For each effect, its values by level.

        Examples
        --------
        >>> data = {"x": [0, 1, 2, 3, 4, 5], "g": list("ababab"), "y": [1, 5, 5, 9, 9, 14]}
        >>> list(fastreg.ols("y ~ x | g", data).effects()["g"])
        ['a', 'b']
        """
        effects = self._parts.table.effects
        return effects.as_dicts(self._reported.slopes) if effects else {}

    def _batch_predictor(self, data: Data) -> BatchPredictor:
        table = self._parts.table
        predictor = self._reported.predictor
        if table.effects and table.effects.centre is not None:
            predictor = Predictor(np.append(0, self._reported.slopes)[None], table.effects.centre)
        return BatchPredictor(
            table, predictor, self._parts.solution.required_relation(), data.backend
        )

    def _prediction(
        self,
        data: Data,
        level: float | None = None,
        new_row: bool = True,
        weights: str | None = None,
        unseen: str = "raise",
    ) -> tuple[list[Variable], Callable[[Batch], BatchResult]]:
        """Return the columns to read, and what makes their predictions and any bounds."""
        parts = self._parts
        skips_unseen = options.choice("unseen", unseen, ("raise", "nan")) == "nan"
        predictor = self._batch_predictor(data)._replace(skips_unseen=skips_unseen)
        variables = parts.table.inputs
        if level is None:
            return variables, predictor.predictions
        if parts.solution.is_transformed:
            raise ValueError(
                "a model with effects or instruments has no intervals for its predictions"
            )
        own: str | float = 1.0 if new_row else 0.0
        if (
            new_row
            and weights is None
            and (weights := parts.table.weights)
            and not data.has(weights)
        ):
            raise ValueError(
                f"the fit had the weights {weights!r}, so an interval for a new row needs its "
                "weight; give that column, or name another with --weights"
            )
        if weights is not None and new_row:
            variable = data.variable(data.name_of(weights), AS_NUMBER)
            own = variable.name
            variables = list(dict.fromkeys([*variables, variable]))
        if parts.solution.summary:
            margins: Margins = partial(robust_margins, self._column_summary(level))
        else:
            margins = partial(classical_margins, parts.solution.bread, level)
        return variables, partial(predictor.intervals, margins, own)

    @reads_tables
    def predict(
        self, source: Any, *, unseen: str = "raise", **reading: Unpack[Rereading]
    ) -> Floats:
        """Predict the response. A dict of scalars is one row.

        Parameters
        ----------
        source : table
            A frame, a dict of columns, an Arrow stream, or files. A lazy frame or a DuckDB
            relation has no fixed order, and needs `predict_batches`.
        unseen : {"raise", "nan"}, default "raise"
            What to do with a row that has a level which the fit never saw.
        na, not_na, sep, quote, decimal, thousands, date_format, encoding, skip, rows : optional
            How the table is read, as in `fit_table`.
        sheet, match, progress, n_jobs, backend : optional
            Likewise.

        Returns
        -------
        ndarray
            A value for each row, or NaN if a feature is missing. A Dask frame gets a lazy series.

        Examples
        --------
        >>> data = {"x": [0, 1, 2, 3, 4, 5], "g": list("ababab"), "y": [1, 5, 5, 9, 9, 14]}
        >>> model = fastreg.ols("y ~ x + g", data)
        >>> model.predict({"x": 2, "g": "a"}).round(6).tolist()
        [5.0]
        """
        plan = partial(self._prediction, unseen=unseen)
        how = ReadOptions.of(reading, repeats=True)
        return each_row(self._parts.table, source, how, plan, "prediction")

    @reads_tables
    def predict_batches(
        self,
        source: Any,
        *,
        keep: str | list[str] | None = None,
        residuals: bool = False,
        interval: float | None = None,
        weights: str | None = None,
        unseen: str = "raise",
        **reading: Unpack[Rereading],
    ) -> Any:
        """Predict a batch at a time, beside some of the table's own columns.

        It is lazy, and unless the model has lags its memory does not grow with the rows.

        Parameters
        ----------
        source : table
            A frame, a dict of columns, a lazy frame, a query, an Arrow stream, or files.
        keep : str or list of str, optional
            Columns to copy, such as a key. They keep their types, and a text file's are text.
        residuals : bool, default False
            Whether to add the response less its prediction.
        interval : float, optional
            The level of a prediction interval, such as 0.95.
        weights : str, optional
            The column of the new rows' weights, for the interval. By default it is the fit's own.
        unseen : {"raise", "nan"}, default "raise"
            What to do with a row that has a level which the fit never saw.
        na, not_na, sep, quote, decimal, thousands, date_format, encoding, skip, rows : optional
            How the table is read, as in `fit_table`.
        sheet, match, progress, n_jobs, backend : optional
            Likewise.

        Returns
        -------
        pyarrow.RecordBatchReader
            The kept columns, and then "prediction", "residual", "low" and "high" as they were
            asked for. A row with no prediction has a null.

        Examples
        --------
        >>> data = {"id": [7, 8, 9], "x": [0, 1, 2], "y": [1, 3, 5]}
        >>> reader = fastreg.ols("y ~ x", data).predict_batches(data, keep="id")
        >>> reader.read_all().column_names
        ['id', 'prediction']
        """
        names = ["prediction", "residual"][: 1 + options.flag("residuals", residuals)]
        if interval is not None:
            interval = options.number("interval", interval, most=1, strict=True)
            names += ["low", "high"]
        plan = partial(self._prediction, level=interval, weights=weights, unseen=unseen)
        how = ReadOptions.of(reading, repeats=True)
        return batch_reader(self._parts.table, source, how, plan, keep, names)

    @reads_tables
    def predict_interval(
        self,
        source: Any,
        *,
        level: float = 0.95,
        kind: str = "prediction",
        weights: str | None = None,
        unseen: str = "raise",
        **reading: Unpack[Rereading],
    ) -> tuple[Floats, Floats]:
        """Return an interval for each prediction, under the model's own covariance.

        A model with effects or instruments has none.

        Parameters
        ----------
        source : table
            A frame, a dict of columns, a lazy frame, an Arrow stream, or files.
        level : float, default 0.95
            The coverage of the intervals.
        kind : {"prediction", "confidence"}, default "prediction"
            Whether the interval is for a new row, or for the mean.
        weights : str, optional
            The column of the new rows' weights. By default it is the fit's own.
        unseen : {"raise", "nan"}, default "raise"
            What to do with a row that has a level which the fit never saw.
        na, not_na, sep, quote, decimal, thousands, date_format, encoding, skip, rows : optional
            How the table is read, as in `fit_table`.
        sheet, match, progress, n_jobs, backend : optional
            Likewise.

        Returns
        -------
        low, high : ndarray
            The bounds for each row.

        Examples
        --------
        >>> data = {"x": [0, 1, 2, 3, 4, 5], "g": list("ababab"), "y": [1, 5, 5, 9, 9, 14]}
        >>> model = fastreg.ols("y ~ x + g", data)
        >>> low, high = model.predict_interval({"x": 2, "g": "a"})
        >>> bool(low < 5 < high)
        True
        """
        level = options.number("level", level, most=1, strict=True)
        new_row = options.choice("kind", kind, ("prediction", "confidence")) == "prediction"
        plan = partial(
            self._prediction, level=level, new_row=new_row, weights=weights, unseen=unseen
        )
        how = ReadOptions.of(reading, repeats=True)
        _, low, high = each_row(self._parts.table, source, how, plan, "").T
        return low, high

    @reads_tables
    def residuals(self, data: Any, **reading: Unpack[Rereading]) -> Floats:
        """Return the response less its prediction.

        Parameters
        ----------
        data : table
            A frame, a dict of columns, a lazy frame, an Arrow stream, or files.
        na, not_na, sep, quote, decimal, thousands, date_format, encoding, skip, rows : optional
            How the table is read, as in `fit_table`.
        sheet, match, progress, n_jobs, backend : optional
            Likewise.

        Returns
        -------
        ndarray
            A value for each row, or NaN if the fit would drop it.

        Examples
        --------
        >>> data = {"x": [0, 1, 2, 3, 4, 5], "g": list("ababab"), "y": [1, 5, 5, 9, 9, 14]}
        >>> model = fastreg.ols("y ~ x + g", data)
        >>> model.residuals(data)[:2].round(3).tolist()
        [0.25, -0.083]
        """
        table = self._parts.table

        def plan(opened: Data) -> tuple[list[Variable], Callable[[Batch], BatchResult]]:
            return table.observed(opened), self._batch_predictor(opened).residuals

        return each_row(table, data, ReadOptions.of(reading, repeats=True), plan, "residual")

    @reads_tables
    def score(self, data: Any, **reading: Unpack[Rereading]) -> float:
        """Return R² about the response's mean, with the fit's weights if these data have them.

        Parameters
        ----------
        data : table
            A frame, a dict of columns, a lazy frame, an Arrow stream, or files.
        na, not_na, sep, quote, decimal, thousands, date_format, encoding, skip, rows : optional
            How the table is read, as in `fit_table`.
        sheet, match, progress, n_jobs, backend : optional
            Likewise.

        Returns
        -------
        float
            R².

        Examples
        --------
        >>> data = {"x": [0, 1, 2, 3, 4, 5], "g": list("ababab"), "y": [1, 5, 5, 9, 9, 14]}
        >>> model = fastreg.ols("y ~ x + g", data)
        >>> round(model.score(data), 3)
        0.996
        """
        table = self._parts.table
        with table.opened(data, ReadOptions.of(reading)) as opened:
            batches = table.batches(opened, table.observed(opened))
            sums = batches.reduce(
                self._batch_predictor(opened).score_sums, partial(merge_any, opened.backend)
            )
        if sums is None:
            raise ValueError("no row has both a response and a prediction")
        spread, miss = sums.units.columns_out(np.hypot(sums.spread(), [0, sums.mean[0, 1]]))
        return float(1 - (miss / spread) ** 2 if spread else miss == 0)

    def vif(self) -> dict[str, float]:
        """Return each term's variance inflation factor. It needs no rows.

        With effects it is that of what they leave, and with instruments that of the second stage.

        Returns
        -------
        dict of str to float
            A term of several columns has the generalized factor. A dependent one has infinity.

        Examples
        --------
        >>> data = {"y": [1, 2, 2, 4], "a": [0, 1, 2, 3], "b": [0, 1, 1, 3]}
        >>> round(fastreg.ols("y ~ a + b", data).vif()["a"], 2)
        6.79
        """
        parts = self._parts
        if parts.solution.sums is None:
            raise ValueError("this model was saved without the sums that vif needs; fit it again")
        terms = term_columns(parts.table.design, 0)
        return inflation_factors(parts.solution.bread, {term.name: term.columns for term in terms})

    @reads_tables
    def influence(self, data: Any, **reading: Unpack[Rereading]) -> Influence:
        """Return each row's residual, leverage and influence. Instruments are refused.

        Parameters
        ----------
        data : table
            The rows that were fitted. Any others are refused.
        na, not_na, sep, quote, decimal, thousands, date_format, encoding, skip, rows : optional
            How the table is read, as in `fit_table`.
        sheet, match, progress, n_jobs, backend : optional
            Likewise.

        Returns
        -------
        Influence
            Its arrays are NaN for the rows that the fit dropped.

        Examples
        --------
        >>> data = {"x": [0, 1, 2, 3, 9], "y": [1, 2, 2, 4, 5]}
        >>> int(fastreg.ols("y ~ x", data).influence(data).cooks_distance.argmax())
        4
        """
        return table_influence(self._parts, data, ReadOptions.of(reading))[0]

    @reads_tables
    def wild_test(
        self,
        restriction: str,
        data: Any,
        *,
        draws: int = 9999,
        seed: int = 0,
        **reading: Unpack[Rereading],
    ) -> WildTest:
        """Test one restriction by the wild cluster bootstrap, with the null imposed.

        Each draw gives every cluster's residuals a sign, and equals a literal refit.

        Parameters
        ----------
        restriction : str
            Such as "post = 0".
        data : table
            The rows that were fitted. Any others are refused.
        draws : int, default 9999
            The count of draws. If there are no more sets of signs than this, each is taken once.
        seed : int, default 0
            It fixes the draws.
        na, not_na, sep, quote, decimal, thousands, date_format, encoding, skip, rows : optional
            How the table is read, as in `fit_table`.
        sheet, match, progress, n_jobs, backend : optional
            Likewise.

        Returns
        -------
        WildTest
            Its `t`, `p` and `draws`.

        Examples
        --------
        >>> data = {"y": [1, 3, 2, 6, 7, 7], "x": [1, 2, 2, 4, 4, 6], "g": list("aabbcc")}
        >>> fastreg.ols("y ~ x", data, cluster="g").wild_test("x = 0", data).draws
        8
        """
        return wild_test(
            self._parts, self.summary(), restriction, data, draws, seed, ReadOptions.of(reading)
        )

    @reads_tables
    def anderson_rubin(
        self, data: Any, level: float = 0.95, **reading: Unpack[Rereading]
    ) -> list[tuple[float, float]]:
        """Return a confidence set for the one endogenous slope, which holds with weak instruments.

        It has each b at which the instruments' Wald F, in the regression of y − b·x, is not
        rejected. A robust covariance allows one instrument.

        Parameters
        ----------
        data : table
            The rows that were fitted. Any others are refused.
        level : float, default 0.95
            The coverage of the set.
        na, not_na, sep, quote, decimal, thousands, date_format, encoding, skip, rows : optional
            How the table is read, as in `fit_table`.
        sheet, match, progress, n_jobs, backend : optional
            Likewise.

        Returns
        -------
        list of (low, high)
            Weak instruments leave it unbounded, and those that disagree may leave it empty.

        Examples
        --------
        >>> data = {"y": [1, 3, 2, 6, 7, 7], "x": [1, 2, 2, 4, 4, 6], "z": [1, 2, 3, 4, 5, 6]}
        >>> ((low, high),) = fastreg.ols("y ~ 1 | x ~ z", data).anderson_rubin(data)
        >>> round(low, 1), round(high, 1)
        (0.7, 2.4)
        """
        from fastreg._models.anderson_rubin import anderson_rubin

        level = options.number("level", level, most=1, strict=True)
        return anderson_rubin(self._parts, data, level, ReadOptions.of(reading))

    def save(self, path: str | os.PathLike[str], *, sums: bool = True) -> None:
        """Write the model as JSON, which `load` and the command open.

        Parameters
        ----------
        path : str or path
            The file. It is replaced whole, or not at all.
        sums : bool, default True
            Without them and the covariance the file is small, and the model only predicts and
            scores.

        Examples
        --------
        >>> data = {"x": [0, 1, 2, 3, 4, 5], "g": list("ababab"), "y": [1, 5, 5, 9, 9, 14]}
        >>> model = fastreg.ols("y ~ x + g", data)
        >>> model.save("model.json")
        """
        parts = self._parts._replace(notes=self.notes)
        write_state(
            model_state(parts if options.flag("sums", sums) else parts.for_predicting()), path
        )

    def __getstate__(self) -> State:
        return model_state(self._parts._replace(notes=self.notes))

    def __setstate__(self, state: State) -> None:
        self._take(restore_parts(state))


def table_model(parts: ModelParts) -> TableModel:
    model = object.__new__(TableModel)
    model._take(parts._replace(notes=[worded(str(note)) for note in parts.notes]))
    return model
