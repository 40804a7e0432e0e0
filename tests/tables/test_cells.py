"""Money, percentages, dates and words: each reading that is not literal is noted or refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastreg
from fastreg import fit_table, ols
from samples import houses, write

pytestmark = pytest.mark.unsanitized


def column(folder, *cells, name="table.csv"):
    """y = 1 + 2x if the cells are 1, 2 and 4."""
    return write(
        folder,
        "x,y\n" + "".join(f'"{x}",{y}\n' for x, y in zip(cells, [3, 5, 9, 3], strict=False)),
        name,
    )


@pytest.mark.parametrize(
    ("form", "unit"),
    [
        ("${}", "$"),
        ("{}%", "%"),
        ("US${}", "US$"),
        ("{} €", "€"),
        ("{},00 zł", "zł"),
        ("CHF {}.0", "CHF"),
    ],
)
def test_a_unit_is_read_and_noted(tmp_path, form, unit):
    path = column(tmp_path, *map(form.format, [1, 2, 4]))
    for model in (fit_table(path, "y"), ols("y ~ x", path)):
        slope = 200 if unit == "%" else 2
        assert_allclose(model.estimator.theta_, [1, slope])
        assert f"column 'x' is in {unit}" in model.notes[0]
        assert_allclose(model.predict({"x": 10}), [1 + 10 * slope])


def test_accountants_spellings(tmp_path):
    cells = {
        "$1,750.00": 1750,
        "($20)": -20,
        "$(20.5)": -20.5,
        "-$3": -3,
        "$-3": -3,
        "−$ 3": -3,
        "7": 7,
        "$.5": 0.5,
    }
    path = write(tmp_path, "x\n" + "".join(f'"{cell}"\n' for cell in cells), "new.csv")
    model = fit_table(column(tmp_path, "$1", "$2", "$4"), "y")
    assert_allclose(model.predict(path), 1 + 2 * np.array(list(cells.values())))


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["$1", "$2", "€4"], "'€4', but the column's other values are in \\$"),
        (["1%", "2%", "0.04"], "'0.04', but the column's other values are in %"),
        (["1", "2", "4%"], "other values are plain numbers"),
        *(
            (["1", "2", bad], "which is not a number")
            for bad in ["1_000", "+-1", "--1", "(1", "-(1)", "125 b", "0x10", "1e", "$1%"]
        ),
    ],
)
def test_cells_that_are_refused(tmp_path, cells, cause):
    with pytest.raises(ValueError, match=f"data row 3: column 'x' has .*{cause}"):
        fit_table(column(tmp_path, *cells), "y")


def test_units_must_agree_between_files_and_with_the_fit(tmp_path):
    dollars, euros, shares = (
        column(tmp_path, *map(form.format, [1, 2, 4]), name=f"{k}.csv")
        for k, form in enumerate(["${}", "€{}", "{}%"])
    )
    for call in (
        lambda: fit_table([dollars, euros], "y"),
        lambda: fit_table(dollars, "y").predict(shares),
    ):
        with pytest.raises(ValueError, match=r"but was in \$ before"):
            call()


def test_numbers_with_a_word_are_noted(tmp_path):
    assert (
        "has '1 kg', which is not a number"
        in fit_table(column(tmp_path, "1 kg", "2 kg", "2 kg", "1 kg"), "y").notes[0]
    )
    with pytest.raises(ValueError, match="such as '1 kg'"):
        fit_table(column(tmp_path, "1 kg", "2 kg", "4 kg"), "y")


def test_advice_on_a_text_target_is_true(tmp_path):
    with pytest.raises(ValueError, match="not a number") as caught:
        fit_table(houses(), "town")
    assert "--categorical" not in str(caught.value)


def test_text_that_never_repeats_is_skipped(tmp_path):
    model = fit_table(write(tmp_path, "name,x,y\na,1,3\nb,2,5\nc,4,9\nd,5,11\n"), "y")
    assert_allclose(model.estimator.theta_, [1, 2])
    assert "never repeats" in model.notes[0]


def test_a_level_called_na_can_be_kept(tmp_path):
    path = write(tmp_path, "region,y\nEU,1\nEU,2\nNA,5\nNA,6\nAS,8\nAS,9\nAS,NA\n")
    with pytest.raises(ValueError, match=r"NA among codes of two capitals.*not_na="):
        fit_table(path, "y")
    assert fit_table(path, "y", na="NA").summary().n_obs == 4
    model = fit_table(path, "y", not_na="NA")
    assert model.summary().names == ["intercept", "region=EU", "region=NA"]
    assert_allclose(model.predict(path), [1.5, 1.5, 5.5, 5.5, 8.5, 8.5, 8.5])


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_a_sentinel_is_found_in_any_width(tmp_path, dtype):
    pd.DataFrame({"x": np.array([1, 2, 4, -999.9], dtype), "y": [3, 5, 9, 0]}).to_parquet(
        tmp_path / "t.parquet"
    )
    assert_allclose(fit_table(tmp_path / "t.parquet", "y", na=-999.9).estimator.theta_, [1, 2])


def test_an_ambiguous_file_is_read_as_the_fitted_one_was(tmp_path):
    path = write(tmp_path, "x,y\n500,1\n1.000,2\n2.000,4\n")
    fit_table(path, "y", thousands=".").save(tmp_path / "m.json")
    model = fastreg.load(tmp_path / "m.json")
    assert_allclose(model.predict(path), [1, 2, 4])
    assert_allclose(model.predict(write(tmp_path, "x\n1.000\n500.5\n")), [0.002, 1.001])
    for text, options in [("13/02/2024", {}), ("03/02/2024", {"date_format": "%d/%m/%Y"})]:
        dated = fit_table(
            write(tmp_path, f"x,y\n01/02/2024,1\n{text},{text[:2]}\n"), "y", features="x", **options
        )
        assert_allclose(dated.predict(write(tmp_path, "x\n05/02/2024\n")), [5])


@pytest.mark.parametrize(
    "noon",
    [
        "2024-07-01 12:00",
        "2024-07-01T12:00:00Z",
        "2024-07-01 12:00:00 UTC",
        "2024/7/1 12:00 GMT",
        "2024-07-01 13:00:00+01:00",
        "1 July 2024 12:00 PM",
        "Jul 1, 2024 7:00 AM -0500",
        "2024-07-01 13:00 Europe/London",
    ],
)
def test_instants(tmp_path, noon):
    model = fit_table(write(tmp_path, "x,y\n2024-07-01,0\n2024-07-02,24\n"), "y", features="x")
    assert_allclose(model.predict(column(tmp_path, noon)), [12], 1e-9)


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("2024-07-01 12:00:00 BST", "give an offset"),
        ("2024-07-01 12:00 EST", "give an offset"),
        ("2024-02-30", "not a date"),
        ("1/2/24", "date_format="),
    ],
)
def test_dates_that_are_refused(tmp_path, cell, cause):
    with pytest.raises(ValueError, match=cause):
        fit_table(column(tmp_path, "2024-07-01", "2024-07-02", cell), "y", features="x")
