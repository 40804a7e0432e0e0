"""What an .xlsx file says of its cells that the workbook reader does not pass on."""

import posixpath
import re
import zipfile
from xml.etree import ElementTree

from fastreg._tables.archives import reporting_damage
from fastreg._tables.files import File

UNCALCULATED = "a formula that was never calculated"
_CELL = rb'<c r="([A-Z]{1,3})(\d+)"'
_FORMULA = re.compile(_CELL + rb"[^>]*><f[^>]*?(?:/>|>[^<]*</f>)(?:<v>([^<]*)</v>)?")
_ERROR = re.compile(_CELL + rb'[^>]* t="e"')
_PERCENT_FORMAT = re.compile(rb'<xf [^>]*numFmtId="(9|10)"|formatCode="[^"]*%')


def place_of(letters: bytes, number: bytes) -> tuple[int, int]:
    """Return the row and the column, from 0, of a cell such as AB and 12."""
    column = sum((letter - 64) * 26**k for k, letter in enumerate(reversed(letters)))
    return int(number) - 1, column - 1


def filled_cells(xml: bytes) -> list[tuple[bytes, bytes]]:
    return re.findall(_CELL + rb"[^>]*(?<!/)>", xml)


def _entry_of(archive: zipfile.ZipFile, sheet: str) -> str:
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    (link,) = (
        value
        for each in book.iterfind(".//{*}sheet")
        for key, value in each.items()
        if each.get("name") == sheet and key.endswith("}id")
    )
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    (target,) = (each.attrib["Target"] for each in links if each.get("Id") == link)
    return posixpath.normpath(posixpath.join("/xl", target))[1:]


def hidden_cells(file: File, sheet: str) -> dict[tuple[int, int], str]:
    """Return text for the errors, which are read as blank, and for formulas read as zero."""
    if not zipfile.is_zipfile(file.path):
        return {}
    with reporting_damage(file.label), zipfile.ZipFile(file.path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return {}
        xml = archive.read(_entry_of(archive, sheet))
        asks_to_calculate = re.search(
            rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml")
        )
    cells = {}
    if b't="e"' in xml:
        cells = {place_of(*reference): "#N/A" for reference in _ERROR.findall(xml)}
    formulas = _FORMULA.findall(xml) if b"<f" in xml else []
    placeholders = {b"", b"0"} if asks_to_calculate else {b""}
    if {value for _, _, value in formulas} <= placeholders and b't="str"><f' not in xml:
        cells |= {place_of(letters, number): UNCALCULATED for letters, number, _ in formulas}
    return cells


def may_show_percent(file: File) -> bool:
    """Return False if no cell can be formatted as a percentage."""
    if not zipfile.is_zipfile(file.path):
        return True
    with reporting_damage(file.label), zipfile.ZipFile(file.path) as archive:
        if "xl/styles.xml" in archive.namelist():
            return bool(_PERCENT_FORMAT.search(archive.read("xl/styles.xml")))
        return "content.xml" not in archive.namelist() or b'"percentage"' in archive.read(
            "content.xml"
        )
