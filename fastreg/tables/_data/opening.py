"""From whatever the caller passed to data that a model can read."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fastreg._backends.selection import select_backend
from fastreg._estimators.progress import counting_bar
from fastreg._exceptions import missing_extra
from fastreg._inputs.opening import blank_frame
from fastreg.tables._data.frames import DistributedFrame, Frame, is_frame
from fastreg.tables._data.protocol import Data
from fastreg.tables._names import Wanted
from fastreg.tables._reading import Reading


def require_extra() -> None:
    try:
        import pyarrow  # noqa: F401
    except ImportError as error:
        raise missing_extra("tables", "Reading files, or fit_table,") from error


@contextmanager
def open_data(source: Any, wanted: Wanted, reading: Reading, literally: bool) -> Iterator[Data]:
    """Unless it is taken `literally`, a frame's text is read as a file's would be."""
    if (blank := blank_frame(source)) is not None:
        reading.refuse_spellings()
        # Dask already runs a task on each core.
        backend = select_backend(
            reading.backend, 1 if reading.n_jobs in (None, -1) else reading.n_jobs
        )
        with counting_bar(reading.progress, None, "reading", " passes") as count:
            yield DistributedFrame(source, blank, backend, count)
    elif literally and is_frame(source):
        reading.refuse_spellings()
        yield Frame(source, reading.kernels())
    else:
        require_extra()
        from fastreg.tables._data.files import open_files

        with open_files(source, wanted, reading) as files:
            yield files
