"""From a source and the names of its columns to a TableModel."""

from functools import partial
from typing import Any

from fastreg._base import options
from fastreg._design.columns import terms_of
from fastreg._estimators.descent import GradientDescent
from fastreg._estimators.linear import LinearRegression
from fastreg._estimators.moments import Moments, join, moments_of, read_part, unpack
from fastreg._inputs.rows import Rows
from fastreg._moments.algebra import of_features
from fastreg.tables import _notes
from fastreg.tables._formats.opening import list_sources, open_table
from fastreg.tables._model import TableModel
from fastreg.tables._names import Key, Wanted
from fastreg.tables._preview import Preview
from fastreg.tables._reading import Engine, Reading, as_list, start_engine
from fastreg.tables._source import TableSource
from fastreg.tables._survey import Request, choose_columns
from fastreg.tables._table import Table


def fit_table(
    source: Any,
    target: Key,
    *,
    features: Any = None,
    categorical: Any = None,
    weights: Key | None = None,
    method: str = "normal",
    na: Any = None,
    sep: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    skip: int | None = None,
    progress: bool = False,
    n_jobs: int | None = None,
) -> TableModel:
    """Fit CSV, TSV or Parquet files, or a data frame, without holding the rows.

    `source` is a path, a glob, a frame or a list of those. Columns are given by name, or by
    position from 1. The keywords are the flags of `fastreg fit`. Whatever is skipped or dropped
    is logged as a warning, and kept in the model's `notes`.
    """
    reading = Reading(
        na=as_list(na),
        sep=sep,
        decimal=decimal,
        thousands=thousands,
        date_format=date_format,
        encoding=encoding,
        skip=skip,
        progress=progress,
        n_jobs=n_jobs,
    )
    chosen = None if features is None else as_list(features)
    return fit_request(
        source, Request(target, chosen, as_list(categorical), weights), method, reading
    )


def fit_request(
    source: Any, request: Request, method: str, reading: Reading, preview: Preview | None = None
) -> TableModel:
    options.choice("method", method, ("normal", "gd"))
    backend = reading.backend()

    def read(rows: Rows) -> Moments:
        if preview:
            preview.add(rows)
        return read_part(rows, backend)

    with start_engine(reading) as engine:
        tables = _open_all(engine, source, request)
        if not any(len(table.sample[0]) for table in tables):
            raise ValueError(f"{tables[0].label} has no rows")
        choice = choose_columns(tables, request)
        rows = TableSource(tables, choice)
        moments = rows.reduce(read, partial(join, backend=backend))
    if moments._sums is None:
        raise ValueError("every complete row has a weight of zero")
    (schema, sums), (features, kept) = unpack(moments), rows.used_features()
    if len(kept) < schema.features:
        if preview:
            preview.keep_columns([*kept, schema.features])
        schema = schema._replace(features=len(kept), labels=tuple(terms_of(features)))
        moments = moments_of(schema, of_features(sums, kept), backend)

    notes = _notes.reading_notes(tables) + choice.notes
    notes += _notes.extra_column_notes(tables) if request.features is None else []
    notes += [f"skipped column {name!r}: {cause}" for name, cause in choice.skipped.items()]
    if rows.incomplete:
        dropped = f"dropped {rows.incomplete:,} of {rows.count:,} rows for missing values"
        notes.append(f"{dropped}: {rows.describe_missing()}")
    notes += _notes.unused_level_notes(choice.features, features)
    _notes.report(notes)

    exact = LinearRegression(n_jobs=reading.n_jobs).fit_moments(moments)
    descent = GradientDescent(n_jobs=reading.n_jobs)
    return TableModel._of(
        estimator=exact if method == "normal" else descent.fit_moments(moments),
        target=choice.target.name,
        n_dropped=rows.incomplete,
        notes=notes,
        _exact=exact,
        _columns=features,
        _layout=tables[0].names if tables[0].headerless else None,
        _na=list(map(str, as_list(reading.na))),
    )


def _open_all(engine: Engine, source: Any, request: Request) -> list[Table]:
    first, *rest = list_sources(source)
    keys = [request.target, *(request.features or ()), *request.categorical]
    for key in [*keys, *as_list(request.weights)]:
        if isinstance(key, bool) or not isinstance(key, str | int):
            raise TypeError(f"a column is given by a name or a position, not {key!r}")
    table = open_table(engine, first, Wanted(keys))
    names = [table.names[table.find(key)] for key in keys]
    wanted = Wanted(names, [table.names] if table.headerless else [])
    return [table, *(open_table(engine, other, wanted) for other in rest)]
