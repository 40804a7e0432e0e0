"""A result for each row of a table: as an array, as a lazy series, or as batches beside keys."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from fastreg._formula.design import values_of
from fastreg._formula.terms import uses_in
from fastreg._formula.variables import Variable
from fastreg._inputs.batch import Batch
from fastreg._inputs.conversion import as_floats
from fastreg._models.panel import history_of
from fastreg._models.predicting import BatchResult, warn_of_undetermined
from fastreg._models.table_design import TableDesign, report
from fastreg._tables.dask_frames import DistributedData
from fastreg._tables.data import Data
from fastreg._tables.open_data import require_extra
from fastreg._tables.read_options import ReadOptions, as_list

PerBatch = Callable[[Batch], BatchResult]
# For some opened data, it gives the columns to read and what makes the results of them.
Plan = Callable[[Data], tuple[list[Variable], PerBatch]]


def _after(attach: Callable[[Batch], Batch], per_batch: PerBatch, batch: Batch) -> BatchResult:
    return per_batch(attach(batch))


def _with_lags(
    table: TableDesign, data: Data, variables: list[Variable], per_batch: PerBatch
) -> tuple[list[Variable], PerBatch]:
    """Return the table's own columns, and what makes the results of those."""
    own, shifts = table.panel.divided(variables) if table.panel else (variables, [])
    if not (table.panel and shifts):
        return variables, per_batch
    return own, partial(_after, history_of(table.panel, data, shifts)[1].attached, per_batch)


def _flat(per_batch: PerBatch, batch: Batch) -> Any:
    (values,), undetermined = per_batch(batch)
    warn_of_undetermined(undetermined)
    return values.reshape(-1)


def each_row(table: TableDesign, source: Any, reading: ReadOptions, plan: Plan, name: str) -> Any:
    """Return a row of results for each row. With a `name`, a Dask frame gets a lazy series."""
    with table.opened(source, reading) as data:
        data.require_a_fixed_order()
        variables, per_batch = plan(data)
        if name and isinstance(data, DistributedData):
            variables, per_batch = _with_lags(table, data, variables, per_batch)
            return data.lazy_series(variables, partial(_flat, per_batch), name)
        result = table.batches(data, variables).reduce(per_batch, BatchResult.plus)
    warn_of_undetermined(result.undetermined)
    values = np.concatenate(result.values)
    return values.reshape(-1) if name else values


def _batches(
    schema: Any, results: Iterator[tuple[list[Any], BatchResult]], cleanup: ExitStack
) -> Iterator[Any]:
    import pyarrow as pa

    from fastreg._tables.kept_columns import as_kept

    rows = empty = undetermined = 0
    with cleanup:
        for copied, ((values,), doubtful) in results:
            kept = list(map(as_kept, copied, schema))
            has_nulls = bool(np.isnan(values).any())
            columns = [pa.array(column, from_pandas=has_nulls) for column in values.T]
            rows += len(values)
            empty += columns[0].null_count
            undetermined += doubtful
            yield pa.record_batch([*kept, *columns], schema=schema)
    warn_of_undetermined(undetermined)
    if empty:
        note = f"{empty:,} of {rows:,} rows have a missing value or were left out"
        report([f"{note}, and so have no prediction"])


def _responses(table: TableDesign, batch: Batch) -> BatchResult:
    return BatchResult([batch.spread(as_floats(values_of([table.response], batch)))], 0)


def _results(
    data: Data, jobs: list[tuple[list[Variable], PerBatch]], kept: list[str]
) -> Iterator[tuple[list[Any], BatchResult]]:
    """Yield the kept cells and the results. A second job gives the responses, for residuals."""
    for batches in data.each_batches([variables for variables, _ in jobs], kept):
        ((values,), undetermined), *observed = (
            per_batch(batch) for (_, per_batch), batch in zip(jobs, batches, strict=True)
        )
        for (responses,), _ in observed:
            values = np.insert(values, 1, responses - values[:, 0], axis=1)
        yield batches[0].verbatim or [], BatchResult([values], undetermined)


def batch_reader(
    table: TableDesign, source: Any, reading: ReadOptions, plan: Plan, keep: Any, names: list[str]
) -> Any:
    """Return a lazy reader of some kept columns, and then of results with these names.

    The plan gives them all but the residuals. A row with no response still has its prediction.
    """
    require_extra()
    import pyarrow as pa

    from fastreg._tables.kept_columns import kept_field

    with ExitStack() as cleanup:
        data = cleanup.enter_context(table.opened(source, reading))
        if isinstance(data, DistributedData):
            raise TypeError("on a Dask frame, predict gives a lazy series; assign it to the frame")
        kept = list(dict.fromkeys(map(data.name_of, as_list(keep))))
        if clash := set(kept) & set(names):
            raise ValueError(
                f"--keep names {min(clash)!r}, which is also a column of the results; rename it"
            )
        jobs = [plan(data)]
        if "residual" in names:
            used = uses_in([(table.response,)])
            jobs.append(
                ([each for each in table.read if each.use in used], partial(_responses, table))
            )
        if table.panel:  # The lags take a read of their own.
            data.hold([*table.stored([each for own, _ in jobs for each in own]), *kept])
        jobs = [_with_lags(table, data, *job) for job in jobs]
        fields = [kept_field(name, data.tables) for name in kept]
        schema = pa.schema([*fields, *((name, pa.float64()) for name in names)])
        batches = _batches(schema, _results(data, jobs, kept), cleanup.pop_all())
    return pa.RecordBatchReader.from_batches(schema, batches)
