"""The command's results as CSV: predictions, and a fit for each group."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from fastreg._formula.variables import Variable
from fastreg._inputs.batch import Batch
from fastreg._models.grouped_formula import fit_by_group
from fastreg._models.panel import Panel, history_of
from fastreg._models.predicting import warn_of_undetermined
from fastreg._models.specifying import Request, from_choice, from_formula
from fastreg._models.table_design import report
from fastreg._models.table_model import TableModel
from fastreg._tables.open_data import require_extra
from fastreg._tables.read_options import ReadOptions

require_extra()

from fastreg._tables.choosing import ColumnChoice  # noqa: E402
from fastreg._tables.data import Data  # noqa: E402
from fastreg._tables.files import File, list_sources  # noqa: E402
from fastreg._tables.scratch import Scratch  # noqa: E402
from fastreg._tables.writing import write_header, write_rows  # noqa: E402


@contextmanager
def local_files(names: list[str]) -> Iterator[list[File]]:
    """Yield the files, which can be read again even if some were pipes."""
    with Scratch() as scratch:
        yield list_sources(names, scratch)


def _batches(
    panel: Panel | None, data: Data, variables: list[Variable], kept: list[str]
) -> Iterator[Batch]:
    own, shifts = panel.divided(variables) if panel else (variables, [])
    if not (panel and shifts):
        return data.each_batch(variables, kept)
    return map(history_of(panel, data, shifts)[1].attached, data.each_batch(own, kept))


def write_predictions(
    model: TableModel,
    files: list[File],
    level: float | None,
    weights: str | None,
    unseen: str,
    keep: list[str],
    reading: dict[str, Any],
    file: IO[bytes],
) -> None:
    rows = 0
    empty = 0
    undetermined = 0
    with model._parts.table.opened(files, ReadOptions.of(reading, repeats=True)) as data:
        columns, per_batch = model._prediction(data, level, True, weights, unseen)
        kept = list(map(data.name_of, keep))
        results = ["prediction"] if level is None else ["prediction", "low", "high"]
        if clash := set(kept) & set(results):
            raise ValueError(
                f"--keep names {min(clash)!r}, which is also a column of the results; rename it"
            )
        write_header(kept + results, file)
        for batch in _batches(model._parts.table.panel, data, columns, kept):
            (values,), doubtful = per_batch(batch)
            undetermined += doubtful
            write_rows([*(batch.verbatim or ()), *values.T], file)
            rows = rows + len(values)
            empty = empty + int(np.isnan(values[:, 0]).sum())
    warn_of_undetermined(undetermined)
    if empty:
        report(
            [
                f"{empty:,} of {rows:,} rows have a missing value or were left out, and so have "
                "no prediction"
            ]
        )


def write_group_fits(
    files: list[File],
    by: list[str],
    formula: str | None,
    request: Request,
    reading: dict[str, Any],
    file: IO[bytes],
    **columns: Any,
) -> None:
    """Write a fit for each group.

    `columns` are the target, the features, those that are categorical, and the weights.
    """
    how = ReadOptions.of(reading)
    if formula is None:
        opening = from_choice(files, ColumnChoice(**columns), request._replace(by=by), how)
    else:
        opening = from_formula(
            formula, files, request._replace(weights=columns["weights"], by=by), how
        )
    with opening as specified:
        fits = fit_by_group(specified, formula)
    names, results = fits._table()
    keys = [
        values.array if values.array.dtype.kind in "iu" else values.spelled()
        for values in fits._keys or ()
    ]
    write_header([*(specified.spec.by or ()), *names], file)
    write_rows([*keys, *results], file)
