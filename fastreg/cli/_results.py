"""The command's results as CSV: predictions, and a fit for each group."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

import numpy as np

from fastreg._groups.by_group import fit_streamed_groups
from fastreg._groups.running import require_few_features
from fastreg._inputs.batch import Batch
from fastreg._io.open_data import require_extra
from fastreg._io.read_options import ReadOptions
from fastreg._models.predicting import warn_of_undetermined
from fastreg._models.sample import take_sample
from fastreg._models.specifying import from_choice, from_formula, named_errors
from fastreg._models.table_design import report
from fastreg._models.table_model import TableModel

require_extra()

from fastreg._io.choosing import ColumnChoice  # noqa: E402
from fastreg._io.file_data import FileData  # noqa: E402
from fastreg._io.formats.files import File, list_sources  # noqa: E402
from fastreg._io.formats.writing import write_header, write_rows  # noqa: E402
from fastreg._io.scratch import scratch_space  # noqa: E402

# Values of a batch that are written out at a time, for fits by group.
SLICE_VALUES = 1 << 23


@contextmanager
def local_files(names: list[str]) -> Iterator[list[File]]:
    """Yield the files, which can be read again even if some were pipes."""
    with scratch_space() as scratch:
        yield list_sources(names, scratch)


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
        assert isinstance(data, FileData)
        columns, per_batch = model._prediction(data, level, True, weights, unseen)
        kept = list(map(data.name_of, keep))
        results = ["prediction"] if level is None else ["prediction", "low", "high"]
        if clash := set(kept) & set(results):
            raise ValueError(
                f"--keep names {min(clash)!r}, which is also a column of the results; rename it"
            )
        write_header(kept + results, file)
        for batch in data.each_batch(columns, kept):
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
    reading: dict[str, Any],
    file: IO[bytes],
    **columns: Any,
) -> None:
    """Write a fit for each group.

    `columns` are the target, the features, those that are categorical, and the weights.
    """
    how = ReadOptions.of(reading)
    errors = named_errors(None, None, None, None, None)
    if formula is None:
        opening = from_choice(files, ColumnChoice(**columns), errors, how, by)
    else:
        opening = from_formula(formula, files, columns["weights"], errors, how, by)
    with opening as (spec, data, notes):
        if spec.formula.effects or spec.formula.endogenous:
            raise ValueError(
                "--by takes no effects or instruments; fit each group's own file for those"
            )
        sample = take_sample(spec, data)
        require_few_features(width := len(sample.coded.design.names))
        report([*data.notes(), *notes, *sample.notes])
        slices = sample.batches.split(partial(Batch.slices, step=SLICE_VALUES // (width + 1)))
        rows = slices.map(partial(spec.rows, sample.coded.design, True))
        fits = fit_streamed_groups(rows, spec.formula.intercept, False, True, data.backend)
    names, results = fits._table()
    keys = [
        values.array if values.array.dtype.kind in "iu" else values.spelled()
        for values in fits._keys or ()
    ]
    write_header([*(spec.by or ()), *names], file)
    write_rows([*keys, *results], file)
