"""What the command needs of this layer, beyond the public names."""

from collections.abc import Iterable
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow.csv import WriteOptions, write_csv

from fastreg._base.types import Floats
from fastreg._design.columns import NUMBER
from fastreg.tables._fitting import fit_request
from fastreg.tables._formats.opening import list_sources
from fastreg.tables._model import TableModel
from fastreg.tables._notes import report
from fastreg.tables._preview import Preview
from fastreg.tables._reading import Reading
from fastreg.tables._survey import Request

__all__ = ["Sample", "fit_and_sample", "list_sources", "write_predictions"]


class Sample(NamedTuple):
    X: Floats
    y: Floats
    is_whole: bool
    is_one_number: bool  # X is a single column of numbers


def fit_and_sample(
    files: Any, target: str, *, method: str, reading: dict[str, Any], **columns: Any
) -> tuple[TableModel, Sample]:
    """`fit_table`, and a random sample of its rows from the same read."""
    preview = Preview()
    model = fit_request(files, Request(target, **columns), method, Reading(**reading), preview)
    values, n = preview.values(), model.estimator.n_features_in_
    is_one_number = n == 1 and model._columns[0].kind == NUMBER
    return model, Sample(values[:, :n], values[:, n], preview.share == 1, is_one_number)


def write_predictions(
    model: TableModel, files: Any, level: float | None, reading: dict[str, Any], file: IO[bytes]
) -> None:
    header = b"prediction\n" if level is None else b"prediction,low,high\n"
    _write_rows(header, model._predict(files, Reading(**reading), level), file)


def _write_rows(header: bytes, batches: Iterable[Floats], file: IO[bytes]) -> None:
    file.write(header)
    rows = empty = 0
    for values in batches:
        columns = [pa.array(column, from_pandas=True) for column in values.T]
        table, text = pa.table(columns, [""] * len(columns)), pa.BufferOutputStream()
        write_csv(table, text, WriteOptions(include_header=False))
        # Readers skip a blank line, which would shift the rows below it. Twice, for runs of them.
        lines = b"\n" + text.getvalue().to_pybytes()
        file.write(lines.replace(b"\n\n", b'\n""\n').replace(b"\n\n", b'\n""\n')[1:])
        rows, empty = rows + len(values), empty + int(np.isnan(values[:, 0]).sum())
    if empty:
        report([f"{empty:,} of {rows:,} rows have a missing value, and so no prediction"])
