"""From whatever the caller passed to data that a model can read."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fastreg._backends.selection import select_backend
from fastreg._exceptions import missing_extra
from fastreg._inputs.opening import blank_frame
from fastreg._io.column_names import Wanted
from fastreg._io.data import Data
from fastreg._io.frame_data import DistributedFrame, FrameData, is_frame
from fastreg._io.read_options import ReadOptions
from fastreg._io.scratch import scratch_space
from fastreg._io.streams import is_stream, open_stream
from fastreg._progress import counting_bar


def require_extra() -> None:
    try:
        import pyarrow  # noqa: F401
    except ImportError as error:
        raise missing_extra("tables", "Reading files or streams, or fit_table,") from error


@contextmanager
def open_data(source: Any, wanted: Wanted, reading: ReadOptions, literally: bool) -> Iterator[Data]:
    """Open the data. Unless it is taken `literally`, a frame's text is read as a file's is."""
    if (blank := blank_frame(source)) is not None:
        reading.refuse_spellings()
        # Dask already runs a task on each core.
        backend = select_backend(
            reading.backend, 1 if reading.n_jobs in (None, -1) else reading.n_jobs
        )
        with counting_bar(reading.progress, None, "reading", " passes") as count:
            yield DistributedFrame(source, blank, backend, count)
    elif literally and is_stream(source):
        reading.refuse_spellings()
        require_extra()
        from fastreg._io.stream_data import StreamData

        with scratch_space() as scratch:
            yield StreamData(open_stream(source), scratch, reading)
    elif literally and is_frame(source):
        reading.refuse_spellings()
        yield FrameData(source, reading.kernels())
    else:
        require_extra()
        from fastreg._io.file_data import open_files

        with open_files(source, wanted, reading) as files:
            yield files
