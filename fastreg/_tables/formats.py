"""From a file to the table that reads its format."""

from dataclasses import replace
from typing import Any

from fastreg._tables.archives import ARROW, WORKBOOKS, table_in_zip
from fastreg._tables.arrow_tables import ArrowFile, StataFile
from fastreg._tables.column_names import Wanted
from fastreg._tables.files import PARQUET, File, suffix_by_content
from fastreg._tables.parquet import ParquetFiles, ParquetPart
from fastreg._tables.read_options import ReadOptions
from fastreg._tables.scratch import Scratch
from fastreg._tables.table import Table
from fastreg._tables.text.numbers import Style, given_style
from fastreg._tables.text.sheet_xml import may_show_percent
from fastreg._tables.text.text_file import TextFile
from fastreg._tables.text.workbook import sheet_as_text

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


def is_file(source: Any) -> bool:
    """Return whether one of the sources that `grouped` gives is for `open_file`."""
    return isinstance(source, File | list)


def open_file(
    file: File | list[ParquetPart], wanted: Wanted, reading: ReadOptions, scratch: Scratch
) -> Table:
    if isinstance(file, list):
        return ParquetFiles(reading, file)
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
    table.notes.update(dict.fromkeys(notes, ""))
    return table


def grouped(sources: list[Any], reading: ReadOptions, scratch: Scratch) -> list[Any]:
    """Return the sources, with each run of Parquet files of one schema as a list of parts."""
    found: list[Any] = []
    for source in sources:
        if isinstance(source, File):
            source = _in_its_true_format(source, scratch)
        if not (isinstance(source, File) and source.suffix in PARQUET):
            found.append(source)
            continue
        part = ParquetPart(source)
        if (
            reading.rows is None
            and found
            and isinstance(found[-1], list)
            and part.is_like(found[-1][0])
        ):
            found[-1].append(part)
        else:
            found.append([part])
    return found
