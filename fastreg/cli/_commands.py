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
from functools import partial
from pathlib import Path
from typing import Any

from fastreg._base import options
from fastreg._loading import load
from fastreg._storage.atomic import replacing
from fastreg.cli._arguments import READING_FLAGS
from fastreg.tables import TableModel, fit_table
from fastreg.tables._command import Sample, fit_and_sample, list_sources, write_predictions


def _reading(flags: Namespace) -> dict[str, Any]:
    given = {name: getattr(flags, name) for name in (*READING_FLAGS, "na", "skip")}
    return given | {"progress": sys.stderr.isatty()}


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
    choices = {
        "features": None if flags.features is None else _names(flags.features),
        "categorical": _names(flags.categorical),
        "weights": flags.weights,
        "method": flags.method,
    }
    files = list_sources(flags.files)
    _refuse_to_overwrite(files, flags.save, flags.plot)
    with ExitStack() as outputs:  # Entered first, so that a bad path fails before a long fit.
        saved, picture = (
            None if path is None else outputs.enter_context(replacing(path))
            for path in (flags.save, flags.plot)
        )
        if picture:
            figure = _blank_figure(flags.plot)
            model, sample = fit_and_sample(files, flags.target, reading=_reading(flags), **choices)
            _draw(model, sample, figure.subplots())
            figure.savefig(picture, format=_picture_format(flags.plot), dpi=150)
        else:
            model = fit_table(files, flags.target, **choices, **_reading(flags))
        summary = model.summary()
        if saved:
            model.save(saved)
    print(json.dumps(summary.to_dict()) if flags.json else summary)


def _picture_format(path: str) -> str:
    return Path(path).suffix[1:].lower() or "png"


def _blank_figure(path: str) -> Any:
    from fastreg.plot._drawing import Figure

    figure = Figure(layout="constrained")
    if _picture_format(path) not in figure.canvas.get_supported_filetypes():
        raise ValueError(f"cannot draw {path}: give it the suffix .png, .svg or .pdf")
    return figure


def _draw(model: TableModel, sample: Sample, ax: Any) -> None:
    from fastreg import plot

    draw = plot.fit_line if sample.is_one_number else plot.residuals
    draw(model.estimator, sample.X, sample.y, ax=ax)
    if not sample.is_whole:
        ax.set_title(f"A random sample of {len(sample.y):,} rows")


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
    write = partial(write_predictions, model, files, flags.interval, _reading(flags))
    if flags.output is not None:
        with replacing(flags.output) as draft, draft.open("wb") as file:
            write(file)
        return
    with tempfile.TemporaryFile() as file:  # The last row may yet be refused.
        write(file)
        file.seek(0)
        shutil.copyfileobj(file, sys.stdout.buffer)
