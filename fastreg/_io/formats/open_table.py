"""From a file or a frame to the table that reads it."""

from dataclasses import replace
from typing import Any

from fastreg._inputs.opening import blank_frame
from fastreg._io.cells.numbers import Style, given_style
from fastreg._io.column_names import Wanted
from fastreg._io.formats.archives import ARROW, WORKBOOKS, table_in_zip
from fastreg._io.formats.arrow_tables import ArrowFile, StataFile, StreamTable
from fastreg._io.formats.files import PARQUET, File, suffix_by_content
from fastreg._io.formats.frame_table import FrameTable
from fastreg._io.formats.parquet import ParquetFiles, ParquetPart
from fastreg._io.formats.sheet_xml import may_show_percent
from fastreg._io.formats.table import Table
from fastreg._io.formats.text_file import TextFile
from fastreg._io.formats.workbook import sheet_as_text
from fastreg._io.frame_data import is_frame
from fastreg._io.read_options import ReadOptions
from fastreg._io.scratch import Scratch
from fastreg._io.streams import is_stream, open_stream

_OTHER_FORMATS = (".json", ".jsonl", ".sav", ".rds", ".tar", ".tgz", ".7z", ".rar")
_CAUSES = {
    ".sqlite": "is a SQLite database; from Python, give the result of a query through ADBC",
    ".feather1": "is in the first Feather format; save it again with a newer Arrow",
} | dict.fromkeys(
    _OTHER_FORMATS, "is not CSV, TSV, Parquet, Arrow, Stata or a workbook; save it as one of those"
)


def _in_its_true_format(file: File, scratch: Scratch) -> File:
    """Return the file with the suffix of what it holds. A zip archive gives its one table."""
    shown = suffix_by_content(file.path)
    if shown and not (shown in (".zip", ".xls") and file.suffix in WORKBOOKS):
        file = file._replace(suffix=shown)
    return table_in_zip(file, scratch) if file.suffix == ".zip" else file


def _open_in_memory(source: Any, wanted: Wanted, reading: ReadOptions, scratch: Scratch) -> Table:
    if blank_frame(source) is not None:
        raise TypeError("a Dask frame is fitted by itself, with a formula: ols('y ~ .', frame)")
    if is_stream(source):
        return StreamTable(reading, open_stream(source), wanted, scratch)
    if not is_frame(source):
        raise TypeError(
            f"source must be a path, a list of paths or a data frame, not a {type(source).__name__}"
        )
    return FrameTable(reading, source)


def _open_file(file: File, wanted: Wanted, reading: ReadOptions, scratch: Scratch) -> Table:
    if file.suffix in _CAUSES:
        raise ValueError(f"{file.label} {_CAUSES[file.suffix]}")
    if file.suffix in ARROW:
        return ArrowFile(reading, file)
    if file.suffix == ".dta":
        return StataFile(reading, file)
    if file.suffix not in WORKBOOKS:
        return TextFile(reading, file, wanted)
    decimal = str((given_style(reading) or Style(".")).decimal)
    text, notes = sheet_as_text(file, reading.sheet, decimal, reading.skip or 0, scratch)
    table = TextFile(
        replace(reading, sep=",", quote=None, encoding=None, skip=0), text, wanted, is_sheet=True
    )
    table.decimal = decimal
    table.may_hide_percent = may_show_percent(file)
    table.notes.update(dict.fromkeys(notes))
    return table


def _grouped(sources: list[Any], reading: ReadOptions, scratch: Scratch) -> list[Any]:
    """Return the sources, with each run of Parquet files of one schema as a list of parts."""
    grouped: list[Any] = []
    for source in sources:
        if isinstance(source, File):
            source = _in_its_true_format(source, scratch)
        if not (isinstance(source, File) and source.suffix in PARQUET):
            grouped.append(source)
            continue
        part = ParquetPart(source)
        if (
            reading.rows is None
            and grouped
            and isinstance(grouped[-1], list)
            and part.is_like(grouped[-1][0])
        ):
            grouped[-1].append(part)
        else:
            grouped.append([part])
    return grouped


def open_tables(
    sources: list[Any], wanted: Wanted, reading: ReadOptions, scratch: Scratch
) -> list[Table]:
    tables: list[Table] = []
    for source in _grouped(sources, reading, scratch):
        if len(tables) == 1 and not wanted.layouts:  # Positions are the first table's.
            names = [tables[0].names[tables[0].find(key)] for key in wanted.keys]
            wanted = Wanted(names, [tables[0].names] if tables[0].headerless else [], wanted.others)
        if isinstance(source, list):
            tables.append(ParquetFiles(reading, source))
        elif isinstance(source, File):
            tables.append(_open_file(source, wanted, reading, scratch))
        else:
            tables.append(_open_in_memory(source, wanted, reading, scratch))
    return tables
