"""Lags, leads and differences go by the time's value, whatever the rows' order or source."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastreg
from fastreg import ols
from fastreg.cli import main
from panels import assert_matches, assert_same_model, panel
from sources import KINDS, in_small_parts, source_of

pytestmark = pytest.mark.unsanitized

DATA = panel(30, 9).sample(frac=0.85, random_state=0).reset_index(drop=True)
DATA.loc[::13, "x"] = np.nan
DATA.loc[::17, "y"] = np.nan
PANEL = {"time": "year", "unit": "worker"}
FORMULA = "d(y) ~ l(x, 1:2) + f(z) + I(l(log(w)) * u) | worker"


def shifted(data, name, k):
    earlier = data[["worker", "year", name]].assign(year=data.year + k)
    return data[["worker", "year"]].merge(earlier, how="left")[name].to_numpy()


def by_hand(data):
    lags = {"a": shifted(data, "x", 1), "b": shifted(data, "x", 2), "c": shifted(data, "z", -1)}
    return data.assign(
        dy=data.y - shifted(data, "y", 1), e=np.log(shifted(data, "w", 1)) * data.u, **lags
    )


@pytest.mark.parametrize("kind", KINDS)
def test_lags_equal_columns_made_by_hand(kind, tmp_path, monkeypatch):
    in_small_parts(monkeypatch)
    ols(FORMULA, source_of(kind, DATA, tmp_path), cluster="firm", **PANEL).save(tmp_path / "m.json")
    model = fastreg.load(tmp_path / "m.json")
    plain = ols("dy ~ a + b + c + e | worker", by_hand(DATA), cluster="firm")
    summary = model.summary()
    assert summary.names == ["l(x, 1)", "l(x, 2)", "f(z, 1)", "I(l(log(w)) * u)"]
    assert model.n_dropped == plain.n_dropped
    assert_matches(summary, plain.summary().coef, plain.summary().vcov)
    assert set(model.features) == {"x", "z", "w", "u", "year", "worker"}
    expected = plain.predict(by_hand(DATA), unseen="nan")
    assert_allclose(model.predict(source_of(kind, DATA, tmp_path), unseen="nan"), expected)


def test_many_rows_with_gaps_in_other_columns():
    data = panel(3000, 9).sample(frac=0.9, random_state=1).reset_index(drop=True)
    data.loc[::50, "u"] = np.nan
    plain = ols("dy ~ a + b + c + e | worker", by_hand(data))
    assert_allclose(ols(FORMULA, data, **PANEL).coef_, plain.coef_, 1e-9)


TIMES = {
    "every fifth": lambda k: 1990 + 5 * k,
    "whole floats": lambda k: 2.0 * k,
    "long": lambda k: 2**62 + 3 * k,
    "quarters as floats": lambda k: 2000 + k / 4,
    "months": lambda k: pd.to_datetime({"year": 2020, "month": k + 1, "day": 1}),
    "text": lambda k: "wave " + (k + 5).astype(str),
    "ordered": lambda k: pd.Categorical.from_codes(k, list("zyxwvutsr"), ordered=True),
}


@pytest.mark.parametrize("kind", TIMES)
def test_every_type_of_time(kind, tmp_path):
    data = DATA.assign(year=TIMES[kind](DATA.year - 2000))
    ols("y ~ l(z)", data, **PANEL).save(tmp_path / "m.json")
    model = fastreg.load(tmp_path / "m.json")
    assert_same_model(model, ols("y ~ l(z)", DATA, **PANEL))
    # With every other period gone, no row has a lag: the fit's own step still holds.
    assert np.isnan(model.predict(data[DATA.year % 2 == 0])).all()


def test_a_whole_number_that_no_row_has_is_a_gap():
    data = DATA[DATA.year != 2004]
    expected = ols("y ~ a", data.assign(a=shifted(data, "z", 1)))
    assert_allclose(ols("y ~ l(z)", data, **PANEL).coef_, expected.coef_)


def test_units_whose_times_lie_far_apart():
    data = DATA.assign(year=DATA.year + 10**6 * DATA.worker)
    assert_same_model(ols(FORMULA, data, **PANEL), ols(FORMULA, DATA, **PANEL))


def test_a_single_series_with_newey_west_errors():
    data = panel(1, 50)
    model = ols("y ~ l(y)", data[::-1], time="year", cov="HAC", lags=2).summary()
    plain = ols("y ~ a", data.assign(a=data.y.shift()), cov="HAC", lags=2).summary()
    assert_matches(model, plain.coef, plain.vcov)


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y ~ l(x)", {}, "need time="),
        ("y ~ l(x)", {"time": "year"}, "two rows have the time '200.'.*give unit="),
        ("y ~ l(x)", {"time": "year", "unit": "firm"}, "the unit '.' has two rows"),
        ("y ~ x", PANEL, "time goes with"),
        ("y ~ l(x, 50)", PANEL, r"every row has a missing value.*l\(x, 50\)"),
        ("y ~ l(x, 0:99999)", PANEL, "limit"),
    ],
)
def test_refusals(formula, options, cause):
    with pytest.raises(ValueError, match=cause):
        ols(formula, DATA, **options)


def test_the_command_predicts_with_lags(tmp_path):
    table, saved, output = (str(tmp_path / name) for name in ("t.csv", "m.json", "out.csv"))
    DATA.to_csv(table, index=False)
    flags = ["--formula", "y ~ l(x)", "--time", "year", "--unit", "worker", "--save", saved]
    assert main(["fit", table, *flags]) == main(["predict", saved, table, "-o", output]) == 0
    written = pd.read_csv(output, skip_blank_lines=False).prediction
    assert_allclose(written, ols("y ~ l(x)", DATA, **PANEL).predict(DATA))
