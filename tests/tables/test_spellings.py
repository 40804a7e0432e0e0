"""Text files as people save them: the clean file's result, or a message that names the cause."""

import csv
import zlib

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg
from fastreg import fit_table
from samples import houses, write

pytestmark = pytest.mark.unsanitized

CLEAN = houses().to_csv(index=False, lineterminator="\n")
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
EUROPEAN = houses().to_csv(index=False, sep=";", decimal=",")
GROUPED = houses().to_csv(index=False, float_format="{:,.2f}".format)

RESAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": houses().to_csv(index=False, decimal=","),
    "thousands": GROUPED,
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 9),
    "no final line end": CLEAN.rstrip(),
    "padded": CLEAN.replace(",", " , "),
    "all quoted": houses().to_csv(index=False, quoting=csv.QUOTE_ALL),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n", 5) + " \n\n",
    "empty rows": HEADER + ",,,\n" + "".join(ROWS) + ",,,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "title": "House price, by town\nDraft\n\n" + CLEAN,
    "padded title": "Houses,,,\n,,,\n" + CLEAN,
    "title and decimal commas": "Sales, 2024\n" + EUROPEAN,
    "separator hint": "sep=;\n" + EUROPEAN,
    "capitals": HEADER.upper() + "".join(ROWS),
    "a level in capitals": CLEAN.replace("Bree", "BREE", 1),
}


def theta(path, target="price", **options):
    return fit_table(path, target, **options).estimator.theta_


@pytest.mark.parametrize("form", RESAVED)
def test_a_resaved_file_gives_the_clean_result(tmp_path, form):
    assert_allclose(theta(write(tmp_path, RESAVED[form])), theta(houses()), rtol=1e-12)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_need_their_flag(tmp_path, encoding):
    path = write(tmp_path, CLEAN.replace("Cair", "Caïr").encode(encoding))
    with pytest.raises(ValueError, match="not UTF-8; give its encoding="):
        theta(path)
    assert fit_table(path, "price", encoding=encoding).summary().names[-1] == "town=Caïr"


def test_an_ambiguous_number_needs_its_flag(tmp_path):
    path = write(tmp_path, 'x,y\n"1,234",1\n"2,234",2\n"4,234",4\n')
    with pytest.raises(ValueError, match=r"'1,234'.*decimal= or thousands="):
        theta(path, "y")
    assert_allclose(theta(path, "y", decimal=","), [-0.234, 1])
    assert_allclose(theta(path, "y", thousands=","), [-0.234, 0.001])


def test_an_ambiguous_date_needs_its_flag(tmp_path):
    path = write(tmp_path, "day,y\n01/02/2024,0\n02/02/2024,1\n04/02/2024,3\n")
    with pytest.raises(ValueError, match=r"'01/02/2024'.*date_format="):
        theta(path, "y", features="day")
    assert_allclose(theta(path, "y", features="day", date_format="%d/%m/%Y"), [-19754, 1])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("70,2\n", "data row 31: it does not have the table's 4 cells"),
        ("70,2,Bree,1,5\n", "data row 31: it does not have the table's 4 cells"),
        ("70,2,Bree,1,NA\n", "data row 31: it does not have the table's 4 cells"),
        ("70,2,Bree,1,5,6,7\n", "more cells than the header"),
        ('70,2,"Bree,1\n', "quote"),
        ("70,two,Bree,1\n", "column 'rooms' has 'two', which is not a number"),
        ("70,2,Bree,$5\n", r"column 'price' has '\$5'"),
        ("inf,2,Bree,1\n", "column 'area' has 'inf', which is infinite"),
        (HEADER, "column 'area' has 'area'"),
    ],
)
def test_no_row_is_lost_silently(tmp_path, line, cause):
    for rest in (ROWS[30:], []):
        with pytest.raises(ValueError, match=cause):
            theta(write(tmp_path, "".join([HEADER, *ROWS[:30], line, *rest])))


@pytest.mark.parametrize("late", [" \n", "?,2,Bree,1\n", "70,2,Bree,,\n", ",,,\r\n"])
def test_a_late_irregular_row_neither_repeats_nor_loses_others(tmp_path, late):
    frame = houses(1_200_000)  # Enough that some rows are fitted before the scan meets it.
    header, *rows = pl.from_pandas(frame).write_csv().splitlines(keepends=True)
    text = "".join([header, *rows[:9], "\n\n", *rows[9:-9], late, *rows[-9:]])
    model = fit_table(write(tmp_path, text), "price", features=["area", "rooms"])
    assert model.summary().n_obs == len(frame)
    expected = fastreg.fit(frame[["area", "rooms"]], frame.price).theta_
    assert_allclose(model.estimator.theta_, expected, rtol=1e-10)


def test_a_file_that_is_cut_short_is_refused(tmp_path):
    packer = zlib.compressobj(wbits=31)
    whole_lines = packer.compress(CLEAN.encode()) + packer.flush(zlib.Z_FULL_FLUSH)
    with pytest.raises(ValueError, match=r"cut\.csv\.gz"):
        theta(write(tmp_path, whole_lines, "cut.csv.gz"))


def test_a_file_with_no_header(tmp_path):
    rows = "1,2,4\n2,3,6\n4,3,8\n5,7,13\n"
    for above, options in [("", {}), ("Report,,\n,,\n", {}), ("0,1,2\n", {"skip": 1})]:
        model = fit_table(write(tmp_path, above + rows), 3, **options)
        assert model.summary().n_obs == 4
        assert_allclose(model.estimator.theta_, [1, 1, 1])
    with pytest.raises(ValueError, match="may be a header; give skip=1"):
        theta(write(tmp_path, "0,1,2\n" + rows), 3)
    with pytest.raises(ValueError, match="no column '4'"):
        theta(write(tmp_path, rows), "4")
    assert_allclose(theta(write(tmp_path, "2019,2020,2021\n" + rows), "2021"), [1, 1, 1])


def test_line_breaks_in_quoted_cells(tmp_path):
    text = houses().replace("Bree", "Bree\nHill").to_csv(index=False)
    assert_allclose(theta(write(tmp_path, text)), theta(houses()), rtol=1e-12)


def test_an_empty_line_of_a_single_column_is_a_row(tmp_path):
    model = fit_table(write(tmp_path, "x,y\n1,2\n2,4\n3,6\n"), "y")
    assert_array_equal(model.predict(write(tmp_path, "x\n1\n\n3\n")), [2, np.nan, 6])


def test_a_comment_is_a_note_only_below_the_table(tmp_path):
    with pytest.raises(ValueError, match="data row 31"):
        theta(write(tmp_path, "".join([HEADER, *ROWS[:30], "# a comment\n", *ROWS[30:]])))
    model = fit_table(write(tmp_path, "".join([HEADER, *ROWS[:30], "# a comment\n"])), "price")
    assert model.summary().n_obs == 30
    assert model.notes == ["table.csv: skipped 1 line(s) below the table"]
