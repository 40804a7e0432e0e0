"""A sheet of a workbook becomes delimited text, so that one set of rules finds its table."""

import csv
import re
import zipfile
from collections.abc import Iterator
from datetime import timedelta
from typing import IO, Any

from fastreg._base.machine import memory_limit
from fastreg._base.text import list_names
from fastreg._exceptions import missing_extra
from fastreg._tables.archives import entries_of, refuse_size, reporting_damage
from fastreg._tables.column_names import fold, position
from fastreg._tables.files import File
from fastreg._tables.scratch import Scratch
from fastreg._tables.text.sheet_xml import UNCALCULATED, filled_cells, hidden_cells, place_of

# The reader holds a sheet as a full rectangle, at about this many bytes for each cell.
CELL_BYTES = 64
# A larger rectangle is refused if it is nearly all empty.
QUICK_CELLS = 1 << 21
MOST_CELLS_PER_VALUE = 100
_SHARE = "a quarter of this machine's memory, or of its container's"


def _area(references: list[tuple[bytes, bytes]]) -> int:
    """Return the area of the rectangle that holds cells such as (AB, 12)."""
    columns = {place_of(letters, b"1")[1] for letters in {each[0] for each in references}}
    rows = {int(number) for _, number in references}
    return (max(columns) - min(columns) + 1) * (max(rows) - min(rows) + 1) if references else 0


def _refuse_vast_sheet(label: str, sheet: IO[bytes], limit: float) -> None:
    head = sheet.read(4096)
    declared = re.search(rb'<dimension ref="([A-Z]+\d+:[A-Z]+\d+)"', head)
    if declared and _area(re.findall(rb"([A-Z]+)(\d+)", declared[1])) <= min(
        QUICK_CELLS, limit / CELL_BYTES
    ):
        return
    filled = filled_cells(head + sheet.read())
    area = _area(filled)
    refuse_size(f"a sheet of {label}, with its empty cells,", CELL_BYTES * area, limit, _SHARE)
    if area > max(QUICK_CELLS, MOST_CELLS_PER_VALUE * len(filled)):
        raise ValueError(
            f"a sheet of {label} spans {area:,} cells, of which only {len(filled):,} are filled; "
            f"clear any stray cell far from the table, such as {b''.join(filled[-1]).decode()}"
        )


def _refuse_huge(file: File) -> None:
    """Refuse a sheet whose rectangle is vast, as one stray cell can make it."""
    entries = entries_of(file)
    limit = memory_limit() / 4
    refuse_size(file.label, sum(entry.file_size for entry in entries), limit, _SHARE)
    with reporting_damage(file.label), zipfile.ZipFile(file.path) as archive:
        for entry in entries:
            if re.fullmatch(r"xl/worksheets/[^/]*\.xml", entry.filename):
                with archive.open(entry) as sheet:
                    _refuse_vast_sheet(file.label, sheet, limit)


def _sheet(book: Any, name: str) -> Any:
    from python_calamine import MergedCellsNotSupported

    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # ODS has none that calamine reads.
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _chosen_sheet(book: Any, label: str, wanted: str | int | None) -> Any:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    names = book.sheet_names
    if wanted is not None:
        alike = [name for name in names if isinstance(wanted, str) and fold(name) == fold(wanted)]
        if not alike and (place := position(wanted, len(names))) is not None:
            alike = [names[place]]
        if not alike:
            raise ValueError(f"{label} has no sheet {wanted!r}; its sheets are {list_names(names)}")
        return _sheet(book, alike[0])
    tables = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    shown = [each for each in tables if each.visible == SheetVisibleEnum.Visible] or tables
    filled: list[str] = []
    for each in shown:
        if (sheet := _sheet(book, each.name)).start is not None:
            chosen = sheet
            filled = [*filled, each.name]
    if not filled:
        raise ValueError(f"{label} is empty")
    if len(filled) > 1:
        raise ValueError(
            f"{label} has {len(filled)} sheets with data, {list_names(filled)}; choose one "
            "with --sheet"
        )
    return chosen


def _spelled(value: Any, decimal: str) -> Any:
    if isinstance(value, timedelta):
        value = value / timedelta(days=1)
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal)
    return value


def _lines(rows: list[list[Any]], decimal: str) -> Iterator[list[Any]]:
    """Yield the rows without the blank columns. A blank row has no cells."""
    used = [j for j, column in enumerate(zip(*rows, strict=True)) if column.count("") < len(rows)]
    for row in rows:
        is_blank = len(used) > 1 and row.count("") == len(row)
        yield [] if is_blank else [_spelled(row[j], decimal) for j in used]


def _fill_merged(rows: list[list[Any]], corner: tuple[int, int], ranges: list[Any]) -> None:
    """Give a merged cell's value to its range, unless it is alone in its row, as a title is."""
    top, left = corner
    for (first, start), (last, stop) in ranges:
        if not (0 <= first - top < len(rows) and 0 <= start - left < len(rows[0])):
            continue
        own = rows[first - top]
        if stop == start or own.count("") < len(own) - 1:
            for row in rows[first - top : last - top + 1]:
                for j in range(start - left, min(stop - left + 1, len(row))):
                    row[j] = own[start - left]


def _rows_of(file: File, sheet: Any) -> tuple[list[list[Any]], list[str]]:
    """Return a sheet's rows from its first filled one, and any notes."""
    if sheet.start is None:
        return [], []
    rows = sheet.to_python()
    top, left = sheet.start
    uncalculated = 0
    for (row, column), text in hidden_cells(file, sheet.name).items():
        uncalculated += text == UNCALCULATED
        if 0 <= row - top < len(rows) and 0 <= column - left < len(rows[0]):
            rows[row - top][column - left] = text
    _fill_merged(rows, sheet.start, sheet.merged_cell_ranges or [])
    if uncalculated:
        return rows, [
            f"{uncalculated:,} of its cells hold formulas that were never calculated; open it in a "
            "spreadsheet, and save it"
        ]
    return rows, []


def sheet_as_text(
    file: File, sheet: str | int | None, decimal: str, skip: int, scratch: Scratch
) -> tuple[File, list[str]]:
    """Write a sheet as text. `skip` counts from the sheet's first row."""
    try:
        from python_calamine import CalamineError, CalamineWorkbook
    except ImportError as error:
        raise missing_extra("tables", "Reading workbooks") from error
    if file.suffix != ".xls" or zipfile.is_zipfile(file.path):
        _refuse_huge(file)
    try:
        with file.path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            chosen = _chosen_sheet(book, file.label, sheet)
            rows, notes = _rows_of(file, chosen)
            if rows:
                del rows[: max(skip - chosen.start[0], 0)]
    except CalamineError as error:
        raise ValueError(f"{file.label}: it cannot be read as a workbook: {error}") from None
    with (path := scratch.new_path()).open("w", encoding="utf-8", newline="") as text:
        csv.writer(text).writerows(_lines(rows, decimal))
    label = file.label if sheet is None else f"{file.label}, sheet {chosen.name!r}"
    return File(path, label, ""), notes
