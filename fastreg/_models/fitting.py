"""The two ways to fit a table: by a formula, or by a target and its features."""

from contextlib import suppress
from typing import Any

import numpy as np

from fastreg._base import options
from fastreg._estimators.gradient_descent import GradientDescent
from fastreg._estimators.moments import moments_of
from fastreg._io.column_names import Key
from fastreg._io.data import Data
from fastreg._io.flags import worded
from fastreg._io.open_data import require_extra
from fastreg._io.read_options import ReadOptions, as_list
from fastreg._models.estimate import Estimate, estimate
from fastreg._models.sample import Sample, take_sample
from fastreg._models.saved_models import DEFAULT_LEVEL, ModelParts
from fastreg._models.specification import Specification
from fastreg._models.specifying import Specified, from_choice, from_formula, named_errors
from fastreg._models.table_design import TableDesign, report
from fastreg._models.table_model import TableModel, table_model
from fastreg._report.summarising import summarise, weak_instrument_notes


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
    how = ReadOptions.of(reading, n_jobs=n_jobs, backend=backend)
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
    rows: int | None = None,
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
    from fastreg._io.choosing import ColumnChoice

    reading = ReadOptions(
        na=as_list(na),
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
        source, choice, named_errors(cov, cluster, lags, time, unit), reading, []
    ) as specified:
        return _fit(specified, reading, None, descends)


def _unchecked_sample(spec: Specification, data: Data) -> Sample:
    """Return a sample whose columns have been searched for missing values only if need be."""
    if data.is_streamed:
        return take_sample(spec, data)
    with suppress(ValueError):  # The cause may lie in a row that is to be dropped.
        sample = take_sample(spec, data, spec.summed_columns)
        # A row that was dropped for another reason is in no sum, and must be counted rightly.
        if not (sample.is_unchecked and sample.batches.only_part.kept is not None):
            return sample
    return take_sample(spec, data)


def _estimated(
    specified: Specified, reading: ReadOptions, needs_features: bool
) -> tuple[Sample, Estimate, list[str]]:
    """Fit the rows, and report their notes. Most frames lack no value, and the sums show that."""
    spec, data, choice_notes = specified
    sample = _unchecked_sample(spec, data)
    if sample.is_unchecked:
        with suppress(ValueError):
            found = estimate(spec, sample, reading, data)
            report(notes := [*choice_notes, *sample.notes])
            return sample, found, notes
        sample = take_sample(spec, data)
    if needs_features and not sample.coded.design.names:
        raise ValueError("no feature has more than one value in the rows that are complete")
    report(notes := [*data.notes(), *choice_notes, *sample.notes])
    return sample, estimate(spec, sample, reading, data), notes


def _fit(
    specified: Specified, reading: ReadOptions, formula: str | None, descends: bool
) -> TableModel:
    spec, data, _ = specified
    sample, found, notes = _estimated(specified, reading, formula is None)
    summary = None
    absorbed = []
    if system := found.system:
        summary = summarise(system, DEFAULT_LEVEL)
        report(weak := weak_instrument_notes(system))
        notes += weak
        if system.absorption:
            absorbed = np.flatnonzero(system.absorption.terms).tolist()
    descent = None
    if descends:
        exact = found.estimator._fitted()
        descent = GradientDescent(n_jobs=reading.n_jobs, backend=reading.backend)
        descent.fit_moments(moments_of(exact.schema, exact.required_sums(), data.backend))
    design = TableDesign(
        found.design,
        spec.formula.response,
        spec.variables,
        spec.weights,
        found.effects,
        data.conventions(),
        formula is not None,
    )
    return table_model(
        ModelParts(
            found.estimator,
            descent,
            design,
            formula,
            sample.n_dropped,
            list(map(worded, notes)),
            summary,
            absorbed,
            found.relation,
        )
    )
