"""Files that could be misread without a word."""

import bz2
import gzip
import lzma
import sqlite3
import struct
import zipfile
from contextlib import closing

import numpy as np
import openpyxl
import pytest
import xlsxwriter
from numpy.testing import assert_allclose

from fastreg import fit_table, ols
from fastreg.cli import main
from samples import write

pytestmark = pytest.mark.unsanitized

TEXT = "n,x,y\na,1,2\nb,2,5\nc,4,6\nd,5,11\n"
ROWS = [["x", "y"], [1, 2], [2, 5], [4, 6], [5, 11]]


def assert_clean(model):
    assert model.summary().n_obs == 4
    assert_allclose(model.coef_, 1.9)


def workbook(path, rows, change=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    if change:
        change(book.active)
    book.save(path)
    return path


@pytest.mark.parametrize(("module", "suffix"), [(bz2, "bz2"), (lzma, "xz"), (gzip, "gz")])
def test_a_later_stream_is_read_or_refused(tmp_path, module, suffix):
    first, second = module.compress(TEXT[:18].encode()), module.compress(TEXT[18:].encode())
    padding = bytes(8) if module is lzma else b""
    assert_clean(ols("y ~ x", write(tmp_path, first + padding + second, f"t.csv.{suffix}")))
    for damaged in (b"?" + second[1:], second[:-9]):
        with pytest.raises(ValueError, match=r"damaged|cut short"):
            ols("y ~ x", write(tmp_path, first + damaged, f"t.csv.{suffix}"))


@pytest.mark.parametrize(
    "below",
    [
        "Total,12,24\nSource: survey,,",
        "Summe,12,24",
        ",12,24",
        "Source: survey",
        "\nTOTAL,12,24\n\nA note",
    ],
)
def test_what_is_below_the_table_is_left_with_a_note(tmp_path, below):
    model = ols("y ~ x", write(tmp_path, TEXT + below))
    assert_clean(model)
    assert model.notes


def test_a_sum_that_chance_explains_is_data(tmp_path):
    assert ols("y ~ x", write(tmp_path, "x,y\n1,1\n2,2\n3,3\n")).summary().n_obs == 3


def test_rows_says_where_the_table_ends(tmp_path):
    path = write(tmp_path, TEXT + "p,q,r\ne,9,9\nmore,cells,than,before\n")
    assert_clean(ols("y ~ x", path, rows=4))
    assert_clean(ols("y ~ x", workbook(tmp_path / "t.xlsx", [*ROWS, [9, 9]]), rows=4))


def test_percent_cells_predict_as_percent_text_does(tmp_path):
    model = ols("y ~ x", write(tmp_path, "x,y\n1%,2\n2%,5\n4%,6\n5%,11\n"))

    def as_percent(sheet):
        sheet["A2"].number_format = "0%"

    try:
        predicted = model.predict(workbook(tmp_path / "t.xlsx", [["x"], [0.05]], as_percent))
    except ValueError as error:
        assert "%" in str(error)
    else:
        assert_allclose(predicted, model.predict(write(tmp_path, "x\n5%\n")))


def test_formulas_that_were_never_calculated_are_noted(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        for k, (x, y) in enumerate(ROWS):
            sheet.write_row(k, 0, [x, y, f"=A{k + 1}*2" if k else "z"])
    assert_clean(ols("y ~ x", tmp_path / "t.xlsx"))
    assert "never calculated" in ols("y ~ z", tmp_path / "t.xlsx").notes[0]


def test_a_row_of_error_cells_keeps_its_place(tmp_path):
    path = workbook(tmp_path / "t.xlsx", [*ROWS[:2], ["#N/A", "#N/A"], *ROWS[2:]])
    model = ols("y ~ x", path)
    assert_clean(model)
    assert np.isnan(model.predict(path)).tolist() == [False, True, False, False, False]


def test_merged_cells_fill_their_range(tmp_path):
    rows = [["g", "flag"], ["a", True], [None, False], ["b", True], [None, True]]

    def merge(sheet):
        sheet.merge_cells("A2:A3")
        sheet.merge_cells("A4:A5")

    assert_allclose(fit_table(workbook(tmp_path / "t.xlsx", rows, merge), "flag").coef_, 0.5)


def test_a_header_of_two_rows(tmp_path):
    rows = [["y", "sizes", None], [None, "x", "z"], *([y, x, 1] for x, y in ROWS[1:])]

    def merge(sheet):
        sheet.merge_cells("A1:A2")
        sheet.merge_cells("B1:C1")

    assert_clean(ols("y ~ x", workbook(tmp_path / "t.xlsx", rows, merge)))


def test_a_stray_cell_far_away_is_refused(tmp_path):
    path = workbook(tmp_path / "t.xlsx", ROWS, lambda sheet: sheet.cell(1048576, 52, "oops"))
    with pytest.raises(ValueError, match=r"AZ1048576|with its empty cells"):
        ols("y ~ x", path)


def test_a_workbook_with_macros(tmp_path):
    assert_clean(ols("y ~ x", workbook(tmp_path / "t.xlsm", ROWS)))


def record(kind, body=b""):
    """A record of the binary workbook format, with a short body."""
    head = bytes([kind]) if kind < 128 else bytes([kind & 127 | 128, kind >> 7])
    return head + bytes([len(body)]) + body


def wide(text):
    return struct.pack("<I", len(text)) + text.encode("utf-16-le")


def test_a_binary_workbook(tmp_path):
    cells = b""
    for r, row in enumerate(ROWS):
        cells += record(0, struct.pack("<I", r) + bytes(13))
        for c, value in enumerate(row):
            place = struct.pack("<II", c, 0)
            cells += (
                record(5, place + struct.pack("<d", value)) if r else record(6, place + wide(value))
            )
    size = record(148, struct.pack("<4I", 0, 4, 0, 1))
    sheets = record(156, struct.pack("<II", 0, 1) + wide("rId1") + wide("Sheet1"))
    link = '<Relationships><Relationship Id="rId1" Type="{}" Target="{}"/></Relationships>'
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/"
    parts = {
        "_rels/.rels": link.format(kinds + "officeDocument", "xl/workbook.bin"),
        "xl/_rels/workbook.bin.rels": link.format(kinds + "worksheet", "worksheets/sheet1.bin"),
        "xl/workbook.bin": record(131) + record(143) + sheets + record(144) + record(132),
        "xl/worksheets/sheet1.bin": record(129)
        + size
        + record(145)
        + cells
        + record(146)
        + record(130),
    }
    with zipfile.ZipFile(tmp_path / "t.xlsb", "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    assert_clean(ols("y ~ x", tmp_path / "t.xlsb"))


def test_a_decimal_comma_in_an_unused_column_casts_doubt(tmp_path):
    path = write(tmp_path, "x\ty\tz\n3.037\t1\t11,5\n2.100\t2\t3,25\n4.500\t4\t1\n", "t.tsv")
    with pytest.raises(ValueError, match="decimal"):
        ols("y ~ x", path)


def test_money_that_begins_after_many_zeros(tmp_path):
    model = ols("y ~ x", write(tmp_path, "x,y\n" + "0,0\n" * 650_000 + '"$1,000.00",5\n'))
    assert_allclose(model.coef_, 0.005)


def test_errors_name_the_true_cause(tmp_path):
    with closing(sqlite3.connect(tmp_path / "t.db")) as connection:
        connection.execute("CREATE TABLE t (x)")
    with pytest.raises(ValueError, match="SQLite"):
        ols("y ~ x", tmp_path / "t.db")
    path = write(tmp_path, TEXT)
    for option, meant in {"vcov": "cov", "clusters": "cluster"}.items():
        with pytest.raises(TypeError, match=f"did you mean {meant}="):
            ols("y ~ x", path, **{option: "n"})
    with pytest.raises(ValueError, match=r"sep=? must be one character"):
        ols("y ~ x", path, sep="ab")


def test_the_command_guards_its_output(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, "g,x,y\n\x1b[2J,1,2\n\x1b[2J,2,5\n\x1b[2J,3,5\n", "t.csv")
    write(tmp_path, "old", "old.csv").chmod(0o444)
    fit = ["fit", "t.csv", "--target", "y", "--by", "g"]
    assert main([*fit, "-o", "old.csv"]) == main([*fit, "-o", f"../{tmp_path.name}/t.csv"]) == 1
    assert (tmp_path / "old.csv").read_text() == "old"
    assert main(fit) == 0
    assert r"\x1b[2J" in capfd.readouterr().out
