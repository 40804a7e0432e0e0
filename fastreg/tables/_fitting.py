"""The two ways to fit a table: by a formula, or by a target and its features."""

from typing import Any

from fastreg._base import options
from fastreg._estimators.descent import GradientDescent
from fastreg._estimators.moments import moments_of
from fastreg.tables._data.opening import require_extra
from fastreg.tables._estimation.estimate import estimate
from fastreg.tables._estimation.sample import take_sample
from fastreg.tables._model import TableModel
from fastreg.tables._names import Key
from fastreg.tables._predicting import Line, report
from fastreg.tables._reading import Reading, as_list
from fastreg.tables._specifying import Specified, from_formula, from_request, named_errors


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
    n_jobs: int | None = None,
    backend: str = "auto",
    **reading: Any,
) -> TableModel:
    """Fit "y ~ terms | effects | endogenous ~ instruments", where the last two parts are optional.

    `data` is a pandas, polars, Arrow or Dask frame, a dict of columns, or files. `weights`,
    `cluster`, `time` and `unit` name columns. `reading` takes `progress`, and for files the
    keywords of `fit_table` that say how they are spelled.
    """
    errors = named_errors(cov, cluster, lags, time, unit)
    how = Reading.of(reading, n_jobs=n_jobs, backend=backend)
    with from_formula(formula, data, weights, errors, how, []) as specified:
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
    na: Any = None,
    not_na: Any = None,
    sep: str | None = None,
    quote: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    skip: int | None = None,
    sheet: str | int | None = None,
    progress: bool = False,
    n_jobs: int | None = None,
    backend: str = "auto",
) -> TableModel:
    """Fit CSV, TSV or Parquet files, a workbook or a data frame, without holding the rows.

    `source` is a path, a glob, a frame or a list of those. Columns are given by name, or by
    position from 1. The keywords are the flags of `fastreg fit`. Whatever is skipped or dropped
    is logged as a warning, and kept in the model's `notes`.
    """
    require_extra()
    from fastreg.tables._data.choosing import Request

    reading = Reading(
        na=as_list(na),
        not_na=not_na,
        sep=sep,
        quote=quote,
        decimal=decimal,
        thousands=thousands,
        date_format=date_format,
        encoding=encoding,
        skip=skip,
        sheet=sheet,
        progress=progress,
        n_jobs=n_jobs,
        backend=backend,
    )
    descends = options.choice("method", method, ("normal", "gd")) == "gd"
    request = Request(
        target, None if features is None else as_list(features), as_list(categorical), weights
    )
    with from_request(
        source, request, named_errors(cov, cluster, lags, time, unit), reading, []
    ) as specified:
        return _fit(specified, reading, None, descends)


def _fit(specified: Specified, reading: Reading, formula: str | None, descends: bool) -> TableModel:
    spec, data, choice_notes = specified
    sample = take_sample(spec, data)
    if formula is None and not sample.design.names:
        raise ValueError("no feature has more than one value in the rows that are complete")
    report(notes := [*data.notes(), *choice_notes, *sample.notes])
    found = estimate(spec, sample, reading, data.backend)
    report(found.notes)
    exact = estimator = found.estimator
    if descends:
        moments = moments_of(exact._fitted().schema, exact._fitted().required_sums(), data.backend)
        estimator = GradientDescent(n_jobs=reading.n_jobs, backend=reading.backend).fit_moments(
            moments
        )  # type: ignore[assignment]
    line = Line(
        found.design,
        spec.formula.response,
        spec.columns,
        spec.weights,
        found.effects,
        data.conventions(),
        formula is not None,
    )
    return TableModel._of(
        estimator=estimator,
        formula=formula,
        n_dropped=sample.n_dropped,
        notes=notes + found.notes,
        _exact=exact,
        _line=line,
        _summary=found.summary,
        _absorbed=found.absorbed,
    )
