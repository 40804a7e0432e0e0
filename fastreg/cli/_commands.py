"""What each command does. Outputs appear whole, or not at all."""

import csv
import json
import os
import re
import stat
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from fastreg._base import options
from fastreg._base.text import printable
from fastreg._estimators.base import Estimator
from fastreg._loading import load
from fastreg._models.fitting import fit_table, ols
from fastreg._models.grouped_formula import GROUP_COVARIANCES
from fastreg._models.specifying import Request
from fastreg._models.table_model import TableModel
from fastreg._report.summary import Summary, json_ready
from fastreg._storage.atomic import replacing
from fastreg._storage.json_files import refuse_to_replace_a_table
from fastreg.cli._arguments import READING_FLAGS

_FIT_FLAGS = "cov", "cluster", "lags", "time", "unit", "step", "counts"
_COVARIANCES = {
    name.lower(): name for name in ("HC0", "HC1", "HC2", "HC3", "CR2", "CR3", "HAC", "DK")
}


# Characters that would command a terminal, in UTF-8.
_CONTROL = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]|\xc2[\x80-\x9f]")


def _escaped(found: re.Match[bytes]) -> bytes:
    return printable(found[0].decode()).encode()


def _reading(flags: Namespace) -> dict[str, Any]:
    given = {
        name: getattr(flags, name) for name in (*READING_FLAGS, "na", "not_na", "skip", "rows")
    }
    return given | {"progress": sys.stderr.isatty()}


def _names(lists: list[str] | None) -> list[Any]:
    """Split lists of names. Each is a CSV row, so a name with a comma can be quoted."""
    return [name for row in csv.reader(lists or (), skipinitialspace=True) for name in row if name]


def _identity(file: Any) -> Any:
    """Return what is the same for every name of a regular file."""
    with suppress(OSError):
        if stat.S_ISREG((status := os.stat(file)).st_mode) and status.st_ino:
            return status.st_dev, status.st_ino
    return file if isinstance(file, int) else os.path.realpath(file)


def _refuse_to_overwrite(inputs: Iterable[Any], *outputs: str | None) -> None:
    taken = set(map(_identity, inputs))
    for output in filter(None, outputs):
        if _identity(output) in taken:
            raise ValueError(f"{output} is an input or another output; choose a new name")
        taken.add(_identity(output))


def _inputs(flags: Namespace, files: list[Any]) -> list[Any]:
    """Return the files that are read, with any that stands behind standard input."""
    named = [0 if name == "-" else name for name in flags.files]
    return [*named, *(file.path for file in files)]


def _refuse_flags(flags: Namespace, owner: str, *names: str) -> None:
    for name in names:
        if getattr(flags, name) not in (None, False, "normal"):
            raise ValueError(f"--{name} does not go with {owner}")


@contextmanager
def _output(path: str | None) -> Iterator[IO[bytes]]:
    if path not in (None, "-"):
        with replacing(str(path)) as draft, draft.open("wb") as file:
            yield file
        return
    with tempfile.TemporaryFile() as spool:  # The last row may yet be refused.
        yield spool
        spool.seek(0)
        while lines := spool.readlines(1 << 20):
            unwritten = _CONTROL.sub(_escaped, b"".join(lines))
            while unwritten:  # Unbuffered output may take a part, and raise only at the next write.
                unwritten = unwritten[sys.stdout.buffer.write(unwritten) :]


def _print(summary: Summary, as_json: bool) -> None:
    print(json.dumps(summary.to_dict()) if as_json else summary)


def _columns(flags: Namespace) -> dict[str, Any]:
    features = None if flags.features is None else _names(flags.features)
    return {
        "target": flags.target,
        "features": features,
        "categorical": _names(flags.categorical),
        "weights": flags.weights,
    }


def _fit_options(flags: Namespace) -> dict[str, Any]:
    errors = {name: getattr(flags, name) for name in _FIT_FLAGS}
    errors["cluster"] = _names(flags.cluster)
    errors["cov"] = flags.cov and _COVARIANCES.get(flags.cov.lower(), flags.cov.lower())
    return errors


def _fitted(flags: Namespace, files: list[Any]) -> TableModel:
    errors = _fit_options(flags)
    if flags.formula is None:
        return fit_table(files, **_columns(flags), method=flags.method, **errors, **_reading(flags))
    return ols(flags.formula, files, weights=flags.weights, **errors, **_reading(flags))


def fit(flags: Namespace) -> None:
    from fastreg._models.reservoir import only_term
    from fastreg.cli._results import format_of, group_fits, local_files, write_batches

    if flags.formula is not None:
        _refuse_flags(flags, "--formula", "features", "categorical", "method")
    if flags.by:
        _refuse_flags(flags, "--by", "method", "save", "plot", "json", "cluster")
        options.choice(
            "with --by, --cov", _fit_options(flags)["cov"] or "classical", GROUP_COVARIANCES
        )
    else:
        _refuse_flags(flags, "one fit; it is for --by, and --save writes a model", "output")
    with local_files(flags.files) as files, ExitStack() as outputs:
        _refuse_to_overwrite(_inputs(flags, files), flags.save, flags.plot, flags.output)
        if flags.by:
            kind = format_of(flags.output)
            file = outputs.enter_context(_output(flags.output))
            request = Request(**_fit_options(flags))
            fits = group_fits(
                files, _names(flags.by), flags.formula, request, _reading(flags), **_columns(flags)
            )
            return write_batches(fits, kind, file)
        if flags.save is not None:
            refuse_to_replace_a_table(flags.save)
        # Entered first, so that a bad path fails before a long fit.
        saved, picture = (
            None if path is None else outputs.enter_context(replacing(path))
            for path in (flags.save, flags.plot)
        )
        figure = picture and _blank_figure(flags.plot)
        summary = (model := _fitted(flags, files)).summary()
        if figure:
            from fastreg import plot

            draw: Any = plot.fit_line if only_term(model) else plot.residuals
            draw(model, files, ax=figure.subplots(), **_reading(flags))
            figure.savefig(picture, format=_picture_format(flags.plot), dpi=150)
        if saved:
            model.save(saved)
    _print(summary, flags.json)


def _picture_format(path: str) -> str:
    return Path(path).suffix[1:].lower() or "png"


def _blank_figure(path: str) -> Any:
    from fastreg.plot._drawing import Figure

    figure = Figure(layout="constrained")
    if _picture_format(path) not in figure.canvas.get_supported_filetypes():
        raise ValueError(f"cannot draw {path}: give it the suffix .png, .svg or .pdf")
    return figure


def predict(flags: Namespace) -> None:
    from fastreg.cli._results import format_of, local_files, write_batches

    if flags.interval is not None:
        options.number("--interval", flags.interval, most=1, strict=True)
    elif flags.weights is not None:
        raise ValueError("--weights bears only on --interval")
    if not isinstance(model := load(flags.model), TableModel):
        raise ValueError(
            f"{flags.model} holds a {type(model).__name__}, which does not know how to read "
            "tables; save a model from 'fastreg fit', ols or fit_table"
        )
    with local_files(flags.files) as files:
        _refuse_to_overwrite([flags.model, *_inputs(flags, files)], flags.output)
        kind = format_of(flags.output)
        with _output(flags.output) as file:
            reader = model.predict_batches(
                files,
                keep=_names(flags.keep),
                interval=flags.interval,
                weights=flags.weights,
                unseen=flags.unseen,
                **_reading(flags),
            )
            write_batches(reader, kind, file)


def _has_summary(model: Any) -> bool:
    if isinstance(model, TableModel):
        return not model._parts.solution.only_predicts
    if isinstance(model, Estimator) and model._fitted().sums is None:
        return False
    return hasattr(model, "summary") and not getattr(model, "positive", False)


def _show_coefficients(model: TableModel, as_json: bool) -> None:
    named = dict(zip(model._term_names, model.coef_, strict=True))
    if model.estimator.fit_intercept and not model._parts.table.effects:
        named = {"intercept": model.intercept_} | named
    if as_json:
        theta = json_ready(np.array(list(named.values())))
        print(json.dumps({"kind": "TableModel", "names": list(named), "theta": theta}))
        return
    lines = [f"Formula: {model.formula}"] if model.formula else []
    lines += [f"{name}: {value:.6g}" for name, value in named.items()]
    print(
        *map(printable, lines), "Note: it was saved without its sums, so it has no errors", sep="\n"
    )


def show(flags: Namespace) -> None:
    model: Any = load(flags.model)
    summary = model.summary() if _has_summary(model) else None
    if isinstance(model, TableModel) and summary is None:
        _show_coefficients(model, flags.json)
    elif isinstance(model, TableModel) and not flags.json:
        lines = [f"Note: {note}" for note in model.notes]
        if model.formula:
            lines.insert(0, f"Formula: {model.formula}")
        print(summary, *map(printable, lines), sep="\n")
    elif summary is not None:
        _print(summary, flags.json)
    elif flags.json:
        print(json.dumps({"kind": type(model).__name__, "theta": json_ready(model.theta_)}))
    else:
        print(printable(repr(model)), f"theta: {model.theta_}", sep="\n")
