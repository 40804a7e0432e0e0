"""From a file or a frame to the table that reads it."""

from dataclasses import replace
from typing import Any

from fastreg._inputs.opening import blank_frame
from fastreg._io.cells.numbers import Style, given_style
from fastreg._io.column_names import Wanted
from fastreg._io.formats.archives import PARQUET, WORKBOOKS, table_in_zip
from fastreg._io.formats.files import File, Scratch
from fastreg._io.formats.frame_table import FrameTable
from fastreg._io.formats.parquet import ParquetFile
from fastreg._io.formats.table import Table
from fastreg._io.formats.text_file import TextFile
from fastreg._io.formats.workbook import sheet_as_text
from fastreg._io.frame_data import is_frame
from fastreg._io.read_options import ReadOptions

OTHER_FORMATS = (
    ".json",
    ".jsonl",
    ".feather",
    ".dta",
    ".sav",
    ".rds",
    ".tar",
    ".tgz",
    ".7z",
    ".rar",
)


def open_table(source: Any, wanted: Wanted, reading: ReadOptions, scratch: Scratch) -> Table:
    if not isinstance(source, File):
        if blank_frame(source) is not None:
            raise TypeError("a Dask frame is fitted by itself, with a formula: ols('y ~ .', frame)")
        if not is_frame(source):
            raise TypeError(
                "source must be a path, a list of paths or a data frame, not a "
                f"{type(source).__name__}"
            )
        return FrameTable(reading, source)
    file = table_in_zip(source, scratch) if source.suffix == ".zip" else source
    if file.suffix in OTHER_FORMATS:
        raise ValueError(
            f"{file.label} is not CSV, TSV, Parquet or a workbook; save it as one of those"
        )
    if file.suffix in PARQUET:
        return ParquetFile(reading, file)
    if file.suffix not in WORKBOOKS:
        return TextFile(reading, file, wanted)
    decimal = str((given_style(reading) or Style(".")).decimal)
    text = sheet_as_text(file, reading.sheet, decimal, reading.skip or 0, scratch)
    table = TextFile(
        replace(reading, sep=",", quote=None, encoding=None, skip=0), text, wanted, is_sheet=True
    )
    table.decimal = decimal
    return table
