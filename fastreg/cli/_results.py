"""The command's results for groups, and the files that it reads."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fastreg._models.grouped_formula import fit_by_group
from fastreg._models.specifying import Request, from_choice, from_formula
from fastreg._tables.open_data import require_extra
from fastreg._tables.read_options import ReadOptions

require_extra()

from fastreg._tables.choosing import ColumnChoice  # noqa: E402
from fastreg._tables.files import File, list_sources  # noqa: E402
from fastreg._tables.scratch import Scratch  # noqa: E402
from fastreg._tables.writing import format_of, write_batches  # noqa: E402

__all__ = ["format_of", "group_fits", "local_files", "write_batches"]


@contextmanager
def local_files(names: list[str]) -> Iterator[list[File]]:
    """Yield the files, which can be read again even if some were pipes."""
    with Scratch() as scratch:
        yield list_sources(names, scratch)


def group_fits(
    files: list[File],
    by: list[str],
    formula: str | None,
    request: Request,
    reading: dict[str, Any],
    **columns: Any,
) -> Any:
    """Return a reader of a fit for each group.

    `columns` are the target, the features, those that are categorical, and the weights.
    """
    import pyarrow as pa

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
    arrays = [pa.array(column, from_pandas=True) for column in [*keys, *results]]
    return pa.table(arrays, [*(specified.spec.by or ()), *names]).to_reader()
