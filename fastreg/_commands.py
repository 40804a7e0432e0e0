"""What `fastreg fit` and `fastreg predict` do. Outputs appear whole, or not at all."""

import csv
import json
import os
import shutil
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np

from fastreg._arguments import READING_FLAGS
from fastreg._files import replacing
from fastreg._inputs import options
from fastreg._loading import load
from fastreg._types import Floats
from fastreg.tables import TableModel
from fastreg.tables._design import NUMBER
from fastreg.tables._fitting import fit_request
from fastreg.tables._notes import report
from fastreg.tables._preview import Preview
from fastreg.tables._reading import Reading
from fastreg.tables._sources import list_sources
from fastreg.tables._survey import Request


def _reading(flags: Namespace) -> Reading:
    given = {name: getattr(flags, name) for name in (*READING_FLAGS, "na", "skip")}
    return Reading(**given, progress=sys.stderr.isatty())


def _names(lists: list[str] | None) -> list[Any]:
    """Each list is a CSV row, so a name with a comma can be quoted."""
    return [name for row in csv.reader(lists or (), skipinitialspace=True) for name in row if name]


def _refuse_to_overwrite(inputs: Iterable[Any], *outputs: str | None) -> None:
    taken = set(map(os.path.realpath, inputs))
    for output in filter(None, outputs):
        if os.path.realpath(output) in taken:
            raise ValueError(f"{output} is an input or another output; choose a new name")
        taken.add(os.path.realpath(output))


def fit(flags: Namespace) -> None:
    features = None if flags.features is None else _names(flags.features)
    request = Request(flags.target, features, _names(flags.categorical), flags.weights)
    files, preview = list_sources(flags.files), None
    _refuse_to_overwrite(files, flags.save, flags.plot)
    with ExitStack() as outputs:  # Entered first, so that a bad path fails before a long fit.
        saved, picture = (
            None if path is None else outputs.enter_context(replacing(path))
            for path in (flags.save, flags.plot)
        )
        if picture:
            figure, preview = _blank_figure(flags.plot), Preview()
        model = fit_request(files, request, flags.method, _reading(flags), preview)
        summary = model.summary()
        if preview:
            _draw(model, preview, figure.subplots())
            figure.savefig(picture, format=_picture_format(flags.plot), dpi=150)
        if saved:
            model.save(saved)
    print(json.dumps(summary.to_dict()) if flags.json else summary)


def _picture_format(path: str) -> str:
    return Path(path).suffix[1:].lower() or "png"


def _blank_figure(path: str) -> Any:
    from fastreg._drawing import Figure

    figure = Figure(layout="constrained")
    if _picture_format(path) not in figure.canvas.get_supported_filetypes():
        raise ValueError(f"cannot draw {path}: give it the suffix .png, .svg or .pdf")
    return figure


def _draw(model: TableModel, preview: Preview, ax: Any) -> None:
    from fastreg import plot

    values, n = preview.values(), model.estimator.n_features_in_
    is_line = n == 1 and model._columns[0].kind == NUMBER
    (plot.fit_line if is_line else plot.residuals)(
        model.estimator, values[:, :n], values[:, n], ax=ax
    )
    if preview.share < 1:
        ax.set_title(f"A random sample of {len(values):,} rows")


def predict(flags: Namespace) -> None:
    if flags.interval is not None:
        options.number("--interval", flags.interval, most=1, strict=True)
    model, files = load(flags.model), list_sources(flags.files)
    if not isinstance(model, TableModel):
        raise ValueError(
            f"{flags.model} holds a {type(model).__name__}, which does not know how to read "
            "tables; save a model from 'fastreg fit' or fit_table"
        )
    _refuse_to_overwrite([flags.model, *files], flags.output)
    header = b"prediction\n" if flags.interval is None else b"prediction,low,high\n"
    batches = model._predict(files, _reading(flags), flags.interval)
    if flags.output is not None:
        with replacing(flags.output) as draft, draft.open("wb") as file:
            _write_rows(header, batches, file)
        return
    with tempfile.TemporaryFile() as file:  # The last row may yet be refused.
        _write_rows(header, batches, file)
        file.seek(0)
        shutil.copyfileobj(file, sys.stdout.buffer)


def _write_rows(header: bytes, batches: Iterable[Floats], file: IO[bytes]) -> None:
    import pyarrow as pa
    from pyarrow.csv import WriteOptions, write_csv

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
