"""The two ways to fit a table: by a formula, or by a target and its features."""

from contextlib import suppress
from typing import Any, Unpack

from fastreg._base import options
from fastreg._estimators.gradient_descent import GradientDescent
from fastreg._estimators.moments import moments_of
from fastreg._models.estimate import estimate, with_references
from fastreg._models.sample import Sample, take_sample
from fastreg._models.saved_models import ModelParts
from fastreg._models.specification import Specification
from fastreg._models.specifying import Request, Specified, from_choice, from_formula
from fastreg._models.table_design import report, table_design
from fastreg._models.table_model import TableModel, table_model
from fastreg._report.cohort_averages import ATT, averaging_of
from fastreg._tables.choosing import ColumnChoice
from fastreg._tables.column_names import Key
from fastreg._tables.data import Data
from fastreg._tables.read_options import Reading, ReadOptions, as_list, reads_tables


@reads_tables
def ols(
    formula: str,
    data: Any,
    *,
    weights: str | None = None,
    counts: str | None = None,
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
    counts : str, optional
        The column that says how many equal rows each one stands for.
    cov : str, optional
        The standard errors: "classical", "HC0" to "HC3", "cluster", "CR2", "CR3", "HAC" or "DK".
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
    request = Request(weights, cov, cluster, lags, time, unit, step=step, counts=counts)
    how = ReadOptions.of(reading, n_jobs=n_jobs, backend=backend)
    with from_formula(formula, data, request, how) as specified:
        return _fit(specified, formula, descends=False)


def fit_table(
    source: Any,
    target: Key,
    *,
    features: Any = None,
    categorical: Any = None,
    weights: Key | None = None,
    counts: Key | None = None,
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
    counts : str, optional
        The column that says how many equal rows each one stands for.
    method : {"normal", "gd"}, default "normal"
        With "gd" the coefficients come from descent on the moments.
    cov : str, optional
        The standard errors: "classical", "HC0" to "HC3", "cluster", "CR2", "CR3", "HAC" or "DK".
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
        source,
        choice,
        Request(None, cov, cluster, lags, time, unit, step=step, counts=counts),
        reading,
    ) as specified:
        return _fit(specified, None, descends)


def _unchecked_sample(spec: Specification, data: Data) -> Sample:
    """Return a sample whose columns have been searched for missing values only if need be."""
    try:
        return take_sample(spec, data, spec.summed_columns)
    except ValueError:  # The cause may lie in a row that is to be dropped.
        if not (data.is_frame or data.store):
            raise
    return take_sample(spec, data)


def _fit(specified: Specified, formula: str | None, descends: bool) -> TableModel:
    """Fit the rows, and report their notes. Most frames lack no value, and the sums show that."""
    spec, data, choice_notes = specified
    sample = _unchecked_sample(spec, data)
    parts = None
    if sample.is_unchecked:
        with suppress(ValueError):
            parts = fitted_parts(sample, data, formula, choice_notes)
        if parts:
            report(parts.notes)
        else:
            sample = take_sample(spec, data)
    if not parts:
        if formula is None and not sample.coded.design.names:
            raise ValueError("no feature has more than one value in the rows that are complete")
        report(notes := [*data.notes(), *choice_notes, *sample.notes])
        parts = fitted_parts(sample, data, formula, choice_notes)
        report(parts.notes[len(notes) :])
    if descends:
        moments = moments_of(parts.solution.schema, parts.solution.required_sums(), data.backend)
        descent = GradientDescent(n_jobs=data.reading.n_jobs, backend=data.reading.backend)
        parts = parts._replace(descent=descent.fit_moments(moments)._solution())
    return table_model(parts)


def fitted_parts(sample: Sample, data: Data, formula: str | None, notes: list[str]) -> ModelParts:
    sample = with_references(sample, data.reading)
    solution, effects = estimate(sample, data.reading)
    table = table_design(sample.spec, sample.coded, effects, data, formula is None)
    if averaging := averaging_of(table.design, 0):
        names = averaging.renamed(list(table.design.names))
        if ATT in names:
            raise ValueError(f"{ATT} is the name of sunab's average, so no term can have it")
        if len(set(names)) < len(names):
            raise ValueError(
                f"sunab's periods have the names of the levels of {averaging.term.category!r}; "
                "absorb that as an effect, after '|'"
            )
    notes = [*data.notes(), *notes, *sample.notes, *solution.notes]
    return ModelParts(solution, table, formula, sample.selection.n_dropped, notes)
