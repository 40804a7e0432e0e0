"""What the command needs of this layer, beyond the public names."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

import numpy as np

from fastreg._design.batch import Batch
from fastreg._design.design import Design
from fastreg._estimators.many import fit_streamed_groups, require_few_features
from fastreg._inputs.rows import Rows
from fastreg.tables._data.opening import require_extra
from fastreg.tables._estimation.sample import take_sample
from fastreg.tables._estimation.specification import Specification
from fastreg.tables._model import TableModel
from fastreg.tables._predicting import report
from fastreg.tables._reading import Reading
from fastreg.tables._sampling import only_term
from fastreg.tables._specifying import from_formula, from_request, named_errors

require_extra()

from fastreg.tables._data.choosing import Request  # noqa: E402
from fastreg.tables._data.files import Files  # noqa: E402
from fastreg.tables._formats.sources import File, list_sources, scratch_space  # noqa: E402
from fastreg.tables._formats.writing import write_header, write_rows  # noqa: E402

__all__ = ["File", "local_files", "only_term", "write_group_fits", "write_predictions"]

# Values of a batch that are written out at a time, for fits by group.
SLICE_VALUES = 1 << 23


@contextmanager
def local_files(names: list[str]) -> Iterator[list[File]]:
    """They can be read again, even if some were pipes."""
    with scratch_space() as scratch:
        yield list_sources(names, scratch)


def write_predictions(
    model: TableModel,
    files: list[File],
    level: float | None,
    weights: str | None,
    keep: list[str],
    reading: dict[str, Any],
    file: IO[bytes],
) -> None:
    rows = empty = 0
    with model._line.opened(files, Reading.of(reading, repeats=True)) as data:
        assert isinstance(data, Files)
        columns, per_batch = model._prediction(data, level, True, weights)
        kept = list(map(data.name_of, keep))
        results = ["prediction"] + ["low", "high"] * (level is not None)
        if clash := set(kept) & set(results):
            raise ValueError(
                f"--keep names {min(clash)!r}, which is also a column of the results; rename it"
            )
        write_header(kept + results, file)
        for batch in data.each_batch(columns, kept):
            values = per_batch(batch)
            write_rows([*(batch.verbatim or ()), *values.T], file)
            rows = rows + len(values)
            empty = empty + int(np.isnan(values[:, 0]).sum())
    if empty:
        report(
            [
                f"{empty:,} of {rows:,} rows have a missing value or were left out, and so have "
                "no prediction"
            ]
        )


def _grouped_rows(spec: Specification, design: Design, batch: Batch) -> Rows:
    rows = spec.rows(design, True, batch)
    rows.labels = [
        {
            name: batch.labels[name,].levels[0][batch.labels[name,].codes]
            for names in spec.by
            for name in names
        }
    ]
    return rows


def write_group_fits(
    files: list[File],
    by: list[str],
    formula: str | None,
    reading: dict[str, Any],
    file: IO[bytes],
    **columns: Any,
) -> None:
    """`columns` are the target, the features, those that are categorical, and the weights."""
    how = Reading.of(reading)
    errors = named_errors(None, None, None, None, None)
    if formula is None:
        opening = from_request(files, Request(**columns), errors, how, by)
    else:
        opening = from_formula(formula, files, columns["weights"], errors, how, by)
    with opening as (spec, data, notes):
        if spec.formula.effects or spec.formula.endogenous:
            raise ValueError(
                "--by takes no effects or instruments; fit each group's own file for those"
            )
        sample = take_sample(spec, data)
        require_few_features(width := len(sample.design.names))
        report([*data.notes(), *notes, *sample.notes])
        slices = sample.batches.split(partial(Batch.slices, step=SLICE_VALUES // (width + 1)))
        rows = slices.map(partial(_grouped_rows, spec, sample.design))
        fits = fit_streamed_groups(rows, spec.formula.intercept, False, True, data.backend)
    names, results = fits._table()
    write_header([*fits._key_names, *names], file)
    write_rows([*(fits._keys or ()), *results], file)
