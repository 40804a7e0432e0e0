"""From whatever the caller passed to data that a model can read."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from fastreg._exceptions import missing_extra
from fastreg._inputs.opening import blank_frame
from fastreg._progress import counting_bar
from fastreg._tables.column_names import Wanted
from fastreg._tables.dask_frames import DistributedData
from fastreg._tables.data import Data
from fastreg._tables.flags import in_callers_terms
from fastreg._tables.frame_table import FrameTable, is_frame
from fastreg._tables.read_options import ReadOptions
from fastreg._tables.scratch import Scratch
from fastreg._tables.streams import is_stream, open_stream
from fastreg._tables.table import Table


def require_extra() -> None:
    try:
        import pyarrow  # noqa: F401
    except ImportError as error:
        raise missing_extra("tables", "Reading files or streams") from error


def _open_object(source: Any, wanted: Wanted, reading: ReadOptions) -> Table:
    if blank_frame(source) is not None:
        raise TypeError("a Dask frame is fitted by itself, with a formula: ols('y ~ .', frame)")
    if is_stream(source):
        require_extra()
        from fastreg._tables.arrow_tables import StreamTable

        return StreamTable(reading, open_stream(source), wanted.loose_names)
    if not is_frame(source):
        raise TypeError(
            "data must be a frame, a dict of columns or a stream, or else must be a path, not a "
            f"{type(source).__name__}"
        )
    return FrameTable(reading, source, wanted.loose_names)


def _open_listed(source: Any, wanted: Wanted, reading: ReadOptions, scratch: Scratch) -> Data:
    require_extra()
    from fastreg._tables.files import list_sources, without_repeats
    from fastreg._tables.formats import grouped, is_file, open_file

    notes: list[str] = []
    sources = list_sources(source, scratch)
    sources = sources if reading.repeats else without_repeats(sources, notes)
    tables: list[Table] = []
    for each in grouped(sources, reading, scratch):
        if len(tables) == 1 and not wanted.layouts:  # Positions are the first table's.
            first = tables[0]
            wanted = wanted._replace(
                keys=[first.names[first.find(key)] for key in wanted.keys],
                layouts=[first.names] if first.headerless else [],
            )
        if is_file(each):
            tables.append(open_file(each, wanted, reading, scratch))
        else:
            tables.append(_open_object(each, wanted._replace(loose_names=True), reading))
    return Data(tables, reading, scratch, notes)


@contextmanager
def open_data(source: Any, wanted: Wanted, reading: ReadOptions) -> Iterator[Data]:
    with in_callers_terms(), Scratch() as scratch:
        if isinstance(source, str | os.PathLike | list | tuple):
            yield _open_listed(source, wanted, reading, scratch)
            return
        reading.refuse_spellings()
        blank = blank_frame(source)
        if blank is None or (wanted.loose_names and not reading.is_new):
            yield Data([_open_object(source, wanted, reading)], reading, scratch)
            return
        if reading.rows is not None:
            raise ValueError("rows is not offered for a Dask frame; take its head")
        # Dask already runs a task on each core.
        each = replace(reading, n_jobs=1) if reading.n_jobs in (None, -1) else reading
        with counting_bar(reading.progress, None, "reading", " passes") as count:
            yield DistributedData(source, blank, each, count)
