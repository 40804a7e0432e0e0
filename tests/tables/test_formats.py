"""Workbooks, archives, aligned text and other ways in which a table is saved."""

import bz2
import csv
import gzip
import io
import lzma
import os
import shutil
import threading
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import xlwt
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastreg
from fastreg import fit_table, ols
from fastreg._tables.text import text_file
from samples import houses, write

pytestmark = pytest.mark.unsanitized

CLEAN = houses().to_csv(index=False, lineterminator="\n")
EXPECTED = ols("price ~ area + rooms + town", houses()).estimator.theta_


def zipped(*entries):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries:
            archive.writestr(name, content)
    return buffer.getvalue()


PACKERS = {
    "": bytes,
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    ".zip": lambda content: zipped(
        ("README.txt", "Notes"), ("in/t.csv", content), ("__MACOSX/._t.csv", "")
    ),
}


def theta(source, target="price", **options):
    return fit_table(source, target, **options).estimator.theta_


def save_workbook(path, frame, row=0, column=0):
    if path.suffix != ".xls":
        with pd.ExcelWriter(path) as book:
            pd.DataFrame([["House price"]][:row]).to_excel(book, header=False, index=False)
            frame.to_excel(book, index=False, startrow=row, startcol=column)
        return path
    sheet, dated = (
        (book := xlwt.Workbook()).add_sheet("Sheet1"),
        xlwt.easyxf(num_format_str="dd/mm/yy"),
    )
    for i, cells in enumerate([list(frame), *frame.itertuples(index=False)]):
        for j, cell in enumerate(cells):
            sheet.write(row + i, column + j, cell, *[dated] * isinstance(cell, pd.Timestamp))
    book.save(path)
    return path


@pytest.mark.parametrize("margin", [(0, 0), (3, 2)])
@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
def test_workbooks(tmp_path, suffix, margin):
    frame = houses().assign(sold=pd.date_range("2024-01-01", periods=60, freq="36h"))
    path = save_workbook(tmp_path / f"t.{suffix}", frame, *margin)
    assert_allclose(theta(path), EXPECTED)
    assert_allclose(theta(path, features="sold"), theta(frame, features="sold"))
    assert_allclose(
        theta(write(tmp_path, zipped((path.name, path.read_bytes())), "t.zip")), EXPECTED
    )


def test_several_sheets_need_a_choice(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as book:
        for name, frame in {"Old": houses(9), "Blank": pd.DataFrame(), "New": houses()}.items():
            frame.to_excel(book, sheet_name=name, index=False)
    for sheet in ("new", 3, "3"):
        assert_allclose(theta(path, sheet=sheet), EXPECTED)
    for sheet, cause in [
        (None, "'Old', 'New'; choose one with sheet="),
        ("Mid", "no sheet 'Mid'"),
        ("Blank", "empty"),
    ]:
        with pytest.raises(ValueError, match=cause):
            theta(path, sheet=sheet)


def test_what_would_unpack_too_far_is_refused(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "price", 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(ValueError, match="a quarter of this machine's memory"):
        theta(tmp_path / "far.xlsx")
    monkeypatch.setattr(
        shutil, "disk_usage", lambda _, real=shutil.disk_usage: real(tmp_path)._replace(free=999)
    )
    with pytest.raises(ValueError, match="half of the free temporary disk"):
        theta(write(tmp_path, zipped(("t.csv", CLEAN)), "t.zip"))


def test_a_zip_must_hold_one_table(tmp_path):
    for entries, cause in [
        (["a.csv", "b.csv"], "2 tables, among 'a.csv', 'b.csv'"),
        (["a.pdf"], "no table"),
    ]:
        with pytest.raises(ValueError, match=cause):
            theta(write(tmp_path, zipped(*((name, CLEAN) for name in entries)), "t.zip"))


@pytest.mark.parametrize("suffix", list(PACKERS)[1:])
def test_a_damaged_archive_is_refused(tmp_path, suffix):
    whole = PACKERS[suffix](houses(30_000).to_csv(index=False).encode())
    check = {".gz": -6, ".zip": len(whole) // 2, ".zst": 0}.get(suffix, -3)
    flipped = whole[:check] + bytes([whole[check] ^ 255]) + whole[check + 1 :]
    for content in (whole[: len(whole) * 9 // 10], whole[:-1], flipped):
        with pytest.raises(
            ValueError, match=r"damaged or cut short|does not have the table's|not a number"
        ):
            theta(write(tmp_path, content, f"t.csv{suffix}"))


@pytest.mark.parametrize(
    "text",
    [
        " x   y\n 1   3\n 2   5\n10  21\n",
        '"x" "y"\n"1" 1 3\n"a b" 2 5\n"3" 10 21\n',
        "x\ty\na\t1\t3\nb\t2\t5\n",
        "My data\n\nx y\n1,0 3,0\n2,5 6,0\n",
    ],
)
def test_aligned_columns_and_rs_short_header(tmp_path, text):
    model = fit_table(write(tmp_path, text), "y")
    assert_allclose(model.estimator.theta_, [1, 2])
    assert model.notes


def test_aligned_columns_with_no_header_or_with_a_gap(tmp_path):
    for target, options in [(2, {}), (-1, {}), (2, {"sep": " "})]:
        assert_allclose(
            theta(write(tmp_path, " 1   3\n 2   5\n10  21\n"), target, **options), [1, 2]
        )
    with pytest.raises(ValueError, match="data row 2: it does not have the table's 2 cells"):
        theta(write(tmp_path, " x   y\n 1   3\n     5\n10  21\n"), "y")


def test_stray_quotes(tmp_path):
    items = ["a", '"Big one', "b", "c", 'pipe 12"', "d", 'rod 3"']
    path = write(
        tmp_path,
        "item\tx\ty\n" + "".join(f"{item}\t{k}\t{2 * k}\n" for k, item in enumerate(items)),
    )
    with pytest.raises(ValueError, match=r"Big one.*would swallow the rows"):
        fit_table(path, "y", features="x")
    model = fit_table(path, "y", features="x", quote='"')
    assert model.summary().n_obs == 4
    assert "spans lines" in model.notes[0]
    assert fit_table(path, "y", features="x", quote="").summary().n_obs == 7


def test_rows_are_not_counted_twice(tmp_path):
    path = write(tmp_path, CLEAN)
    (tmp_path / "link.csv").symlink_to(path)
    model = fit_table([path, tmp_path / "*.csv"], "price")
    assert (model.summary().n_obs, "named twice" in model.notes[0]) == (60, True)
    assert len(model.predict([path, path])) == 120
    area, rooms, price = houses()[["area", "rooms", "price"]].sum()
    for footer in (f"{area},{rooms},Total,{price}\n", f"TOTAL,,,{price:.0f}"):
        model = fit_table(path := write(tmp_path, CLEAN + footer), "price")
        assert_allclose(model.estimator.theta_, EXPECTED)
        assert (model.n_dropped, len(model.notes), "left out" in model.notes[0]) == (0, 1, True)
        assert np.isnan(model.predict(path)).tolist() == [False] * 60 + [True]
    assert fit_table(write(tmp_path, CLEAN + "50,2,Total,2000\n"), "price").summary().n_obs == 61


def test_a_frames_own_label_comes_before_a_position():
    frame = pd.DataFrame(houses()[["area", "rooms", "price"]].to_numpy())
    found = theta(frame, 2)
    assert_allclose(found, theta(houses(), features=["area", "rooms"]))
    assert_allclose(theta(frame, "2"), found)
    assert fit_table(frame.set_axis(list("abc"), axis=1), 2).target == "b"


def test_pandas_parquet_gives_the_frames_model(tmp_path):
    order = pd.CategoricalDtype(["Cair", "Anor", "Bree"])
    frame = (
        houses()
        .astype({"rooms": "category", "town": order})
        .set_index(pd.Index(np.arange(60) ** 2, name="id"))
    )
    frame.to_parquet(path := tmp_path / "t.parquet")
    for fit in (lambda source: fit_table(source, "price"), lambda source: ols("price ~ .", source)):
        assert fit(path).summary().names == fit(frame).summary().names
        assert_allclose(fit(path).coef_, fit(frame).coef_)


def test_a_name_with_a_backslash_is_that_file(tmp_path):
    (tmp_path / "a").mkdir()
    write(tmp_path / "a", "decoy", "[b].csv")
    assert_allclose(theta(write(tmp_path, CLEAN, r"a\[b].csv")), EXPECTED)


@pytest.mark.parametrize("suffix", [*PACKERS, ".xlsx", ".xls", ".ods"])
@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
def test_a_pipe_is_spooled_once(tmp_path, suffix):
    if suffix in PACKERS:
        content = PACKERS[suffix](CLEAN.encode())
    else:
        content = save_workbook(tmp_path / f"t{suffix}", houses(), 0, 0).read_bytes()
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    assert_allclose(theta(pipe, cov="HC1"), EXPECTED)


def test_wide_files(tmp_path, rng):
    frame = pd.DataFrame(rng.normal(size=(3, 10_500)).round(3)).add_prefix("c")
    path = write(tmp_path, frame.to_csv(index=False))
    with pytest.raises(ValueError, match="10,499 features, and the limit is 10,000"):
        theta(path, "c0")
    assert_allclose(theta(path, "c0", features="c9999"), fastreg.fit(frame.c9999, frame.c0).theta_)


@given(
    st.sampled_from([",", ";", "\t", "|", "   ", "¦"]),
    st.sampled_from(["{}", "{:,.2f}", "${:,.2f}", "{:.2f} €", "{}%", "{:.8e}"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "Sales of 2024\n\n", "\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
    st.sampled_from(list(PACKERS)),
    st.sampled_from(["Bree", "B r,e;e", 'Br"ée', "B\nree"]),
    st.tuples(st.booleans(), st.booleans(), st.integers(50, 3000)),
)
def test_a_table_is_read_back_however_it_is_written(
    tmp_path, sep, form, end, title, encoding, suffix, level, choices
):
    (decimal_comma, quotes_all, size), is_aligned = choices, len(sep) > 1
    marks = str.maketrans(",.", ".," if decimal_comma else ",.")
    frame = houses().replace("Bree", level.replace("\n", "") if is_aligned else level)
    frame = frame.assign(
        area=frame.area.map(lambda v: str(v).translate(marks)),
        price=frame.price.map(lambda v: form.format(v).translate(marks)),
    )
    quoting = csv.QUOTE_ALL if quotes_all or is_aligned else csv.QUOTE_MINIMAL
    text = title + frame.to_csv(
        index=False, sep="\1" if is_aligned else sep, quoting=quoting
    ).replace("\1", sep)
    path = write(
        tmp_path, PACKERS[suffix](text.replace("\n", end).encode(encoding)), f"t.csv{suffix}"
    )
    options = {
        "encoding": None if "utf-8" in encoding else encoding,
        "sep": sep if sep == "¦" else None,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fastreg._base.thresholds.TEXT_CHUNK_BYTES", size)
        patch.setattr(text_file, "HEAD_BYTES", 600)
        model = fit_table(path, "price", **options)
    assert model.summary().n_obs == 60
    assert_allclose(model.estimator.theta_, EXPECTED / (100 if "%" in form else 1), 1e-9)
