"""The two ways to fit a table: by a formula, or by a target and its features."""

from contextlib import suppress
from typing import Any, Unpack

import numpy as np

from fastreg._base import options
from fastreg._estimators.gradient_descent import GradientDescent
from fastreg._estimators.moments import moments_of
from fastreg._models.estimate import Estimate, estimate, with_references
from fastreg._models.sample import Sample, take_sample
from fastreg._models.saved_models import DEFAULT_LEVEL, ModelParts
from fastreg._models.specification import Specification
from fastreg._models.specifying import Request, Specified, from_choice, from_formula
from fastreg._models.table_design import report, table_design
from fastreg._models.table_model import TableModel, table_model
from fastreg._report.summarising import summarise, unreplicated_notes, weak_instrument_notes
from fastreg._tables.choosing import ColumnChoice
from fastreg._tables.column_names import Key
from fastreg._tables.data import Data
from fastreg._tables.flags import worded
from fastreg._tables.read_options import Reading, ReadOptions, as_list, reads_tables


@reads_tables
def ols(
    formula: str,
    data: Any,
    *,
    weights: str | None = None,
    cov: str | None = None,
    cluster: Any = None,
    lags: int | None = None,
    time: str | None = None,
    unit: str | None = None,
    step: Any = None,
    n_jobs: int | None = None,
    backend: str = "auto",
    **reading: Unpack[Reading],
) -> TableModel:
    """Fit a formula to a table.

    Rows with a missing value in a used column are dropped. That, and whatever else is assumed, is
    logged as a warning and kept in the model's `notes`.

    Parameters
    ----------
    formula : str
        ``response ~ terms``, and then optionally ``| effects`` and ``| endogenous ~
        instruments``. It is parsed, and never evaluated.
    data : table
        A frame, a dict of columns, a lazy frame, an Arrow stream, or files.
    weights : str, optional
        The column of precision weights.
    cov : str, optional
        The standard errors: "classical", "HC0" to "HC3", "cluster", "CR3", "HAC" or "DK".
    cluster : str or list of str, optional
        Up to three columns of clusters. Giving any chooses clustered errors.
    lags : int, optional
        For "HAC" and "DK". By default it is the fourth root of the count of periods.
    time : str, optional
        The column of periods, for "HAC", "DK" and lagged terms.
    unit : str, optional
        The column of a panel's units, for "HAC" and lagged terms.
    step : number, timedelta or {"month", "quarter", "year", "distinct"}, optional
        One step in time. By default the times show it.
    n_jobs : int, optional
        The count of threads, which is every core by default. It never changes the result.
    backend : {"auto", "native", "numpy"}, default "auto"
        The compiled kernels, or their NumPy reference.
    na, not_na, sep, quote, decimal, thousands, date_format, encoding, skip, rows : optional
        How the table is read, as in `fit_table`.
    sheet, match, progress : optional
        Likewise.

    Returns
    -------
    TableModel
        The fitted model.

    Examples
    --------
    >>> data = {"x": [0, 1, 2, 3, 4, 5], "g": list("ababab"), "y": [1, 5, 5, 9, 9, 14]}
    >>> fastreg.ols("y ~ x + g", data).summary().names
    ['intercept', 'x', 'g=b']
    >>> fastreg.ols("y ~ x | g", data).coef_.round(3).tolist()
    [2.125]
    """
    request = Request(weights, cov, cluster, lags, time, unit, step=step)
    how = ReadOptions.of(reading, n_jobs=n_jobs, backend=backend)
    with from_formula(formula, data, request, how) as specified:
        return _fit(specified, how, formula, descends=False)


def fit_table(
    source: Any,
    target: Key,
    *,
    features: Any = None,
    categorical: Any = None,
    weights: Key | None = None,
    method: str = "normal",
    cov: str | None = None,
    cluster: Any = None,
    lags: int | None = None,
    time: Key | None = None,
    unit: Key | None = None,
    step: Any = None,
    na: Any = None,
    not_na: Any = None,
    sep: str | None = None,
    quote: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    skip: int | None = None,
    rows: int | None = None,
    sheet: str | int | None = None,
    match: str | None = None,
    progress: bool = False,
    n_jobs: int | None = None,
    backend: str = "auto",
) -> TableModel:
    """Fit a target on its features, as the command ``fastreg fit`` does.

    Columns are given by name, or by position from 1.

    Parameters
    ----------
    source : table
        A path, a glob, a frame or a list of those; or a lazy frame or an Arrow stream.
    target : str or int
        The column to predict.
    features : list, optional
        By default they are every usable column.
    categorical : list, optional
        Features whose values are levels, even if they are numbers or very many.
    weights : str, optional
        The column of precision weights.
    method : {"normal", "gd"}, default "normal"
        With "gd" the coefficients come from descent on the moments.
    cov : str, optional
        The standard errors: "classical", "HC0" to "HC3", "cluster", "CR3", "HAC" or "DK".
    cluster : str or list of str, optional
        Up to three columns of clusters. Giving any chooses clustered errors.
    lags : int, optional
        For "HAC" and "DK". By default it is the fourth root of the count of periods.
    time : str, optional
        The column of periods, for "HAC", "DK" and lagged terms.
    unit : str, optional
        The column of a panel's units, for "HAC" and lagged terms.
    step : number, timedelta or {"month", "quarter", "year", "distinct"}, optional
        One step in time. By default the times show it.
    na, not_na : str or list of str, optional
        Other spellings of missing; and levels, such as NA, that are not missing.
    sep, quote : str, optional
        The separator, or "tab"; and the quotation mark, or "" if there is none.
    decimal, thousands : str, optional
        The marks in numbers, where no cell shows which is which.
    date_format : str, optional
        How dates are spelled, such as "%d/%m/%Y".
    encoding : str, optional
        That of a file which is not UTF-8.
    skip, rows : int, optional
        The lines above the table; and its count of rows, if something else follows them.
    sheet : str or int, optional
        A workbook's sheet, by its name or its position from 1.
    match : {"exact", "loose"}, optional
        Whether levels such as AA and Aa, or 1.1 and 1.10, stay apart or merge.
    progress : bool, default False
        Whether to show a progress bar.
    n_jobs : int, optional
        The count of threads, which is every core by default. It never changes the result.
    backend : {"auto", "native", "numpy"}, default "auto"
        The compiled kernels, or their NumPy reference.

    Returns
    -------
    TableModel
        The fitted model.

    Examples
    --------
    >>> import pandas as pd
    >>> data = {"x": [0, 1, 2, 3, 4, 5], "g": list("ababab"), "y": [1, 5, 5, 9, 9, 14]}
    >>> pd.DataFrame(data).to_csv("table.csv", index=False)
    >>> fastreg.fit_table("table.csv", "y").features
    ['x', 'g']
    """
    reading = ReadOptions(
        na=na,
        match=match,
        not_na=not_na,
        sep=sep,
        quote=quote,
        decimal=decimal,
        thousands=thousands,
        date_format=date_format,
        encoding=encoding,
        skip=skip,
        rows=rows,
        sheet=sheet,
        progress=progress,
        n_jobs=n_jobs,
        backend=backend,
    )
    descends = options.choice("method", method, ("normal", "gd")) == "gd"
    choice = ColumnChoice(
        target, None if features is None else as_list(features), as_list(categorical), weights
    )
    with from_choice(
        source, choice, Request(None, cov, cluster, lags, time, unit, step=step), reading
    ) as specified:
        return _fit(specified, reading, None, descends)


def _unchecked_sample(spec: Specification, data: Data) -> Sample:
    """Return a sample whose columns have been searched for missing values only if need be."""
    try:
        sample = take_sample(spec, data, spec.summed_columns)
        # A row that was dropped for another reason is in no sum, and must be counted rightly.
        if not (sample.is_unchecked and sample.batches.only_part.kept is not None):
            return sample
    except ValueError:  # The cause may lie in a row that is to be dropped.
        if not (data.is_frame or data.store):
            raise
    return take_sample(spec, data)


def _estimated(
    specified: Specified, reading: ReadOptions, needs_features: bool
) -> tuple[Sample, Estimate, list[str]]:
    """Fit the rows, and report their notes. Most frames lack no value, and the sums show that."""
    spec, data, choice_notes = specified
    sample = _unchecked_sample(spec, data)
    if sample.is_unchecked:
        with suppress(ValueError):
            sample = with_references(sample, reading, data)
            found = estimate(sample, reading, data)
            report(notes := [*data.notes(), *choice_notes, *sample.notes])
            return sample, found, notes
        sample = take_sample(spec, data)
    if needs_features and not sample.coded.design.names:
        raise ValueError("no feature has more than one value in the rows that are complete")
    report(notes := [*data.notes(), *choice_notes, *sample.notes])
    sample = with_references(sample, reading, data)
    return sample, estimate(sample, reading, data), notes


def _fit(
    specified: Specified, reading: ReadOptions, formula: str | None, descends: bool
) -> TableModel:
    sample, found, notes = _estimated(specified, reading, formula is None)
    model = model_of(sample, found, specified.data, formula, notes, reading if descends else None)
    report(model.notes[len(notes) :])
    return model


def model_of(
    sample: Sample,
    found: Estimate,
    data: Data,
    formula: str | None,
    notes: list[str],
    descending: ReadOptions | None = None,
) -> TableModel:
    """Return the model. With `descending`, its coefficients are found again by descent."""
    summary = None
    absorbed = []
    if system := found.system:
        summary = summarise(system, DEFAULT_LEVEL)
        notes = notes + weak_instrument_notes(system) + unreplicated_notes(system)
        if system.absorption:
            absorbed = np.flatnonzero(system.absorption.terms).tolist()
    descent = None
    if descending:
        exact = found.estimator._fitted()
        descent = GradientDescent(n_jobs=descending.n_jobs, backend=descending.backend)
        descent.fit_moments(moments_of(exact.schema, exact.required_sums(), data.backend))
    design = table_design(sample.spec, found.design, found.effects, data, formula is None)
    return table_model(
        ModelParts(
            found.estimator,
            descent,
            design,
            formula,
            sample.selection.n_dropped,
            [worded(str(note)) for note in notes],
            summary,
            absorbed,
            found.relation,
            system.bread.centred_sums if system and not found.estimator._fitted().sums else None,
            sample.selection.census.log_weights,
        )
    )
