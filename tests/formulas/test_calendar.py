"""Any spelling of the same periods, with any gaps, gives the fit of their integers."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg
from fastreg import ols
from fastreg.cli import main

pytestmark = pytest.mark.unsanitized


def periods(t, frequency):
    return pd.period_range("2010-01-04", periods=t.max() + 1, freq=frequency)[t]


def days(t, frequency, zone=None):
    return pd.date_range("2010-01-01", periods=t.max() + 1, freq=frequency, tz=zone)[t]


SPELLINGS = {
    "integers": lambda t, unit: 1990 + 5 * t,
    "months": lambda t, unit: periods(t, "M"),
    "quarters": lambda t, unit: periods(t, "Q"),
    "fiscal quarters": lambda t, unit: periods(t, "Q-JUN"),
    "weeks": lambda t, unit: periods(t, "W"),
    "2010-01": lambda t, unit: periods(t, "M").strftime("%Y-%m"),
    "01.2010": lambda t, unit: periods(t, "M").strftime("%m.%Y"),
    "2010Q1": lambda t, unit: periods(t, "Q").astype(str),
    "2010-W01": lambda t, unit: periods(t, "W").start_time.strftime("%G-W%V"),
    "yyyymm": lambda t, unit: periods(t, "M").strftime("%Y%m").astype(int),
    "yyyyq": lambda t, unit: periods(t, "Q").strftime("%Y%q").astype(int),
    "yyyymmdd": lambda t, unit: days(t, "ME").strftime("%Y%m%d").astype(int),
    "ends of months": lambda t, unit: days(t, "ME"),
    "business ends": lambda t, unit: days(t, "BQE"),
    "fiscal years": lambda t, unit: np.where(unit % 2, days(t, "YE-JUN"), days(t, "YE")),
    "every week": lambda t, unit: days(t, "7D") + pd.to_timedelta(unit, "D"),
    "every fifth week": lambda t, unit: days(t, "35D"),
    "summer time": lambda t, unit: days(t + 60, "D", "America/New_York"),
    "hours": lambda t, unit: days(t, "h"),
    "durations": lambda t, unit: pd.to_timedelta(t, "min"),
}
FITS = {
    "lags": lambda data: ols("y ~ l(x) + f(x, 2)", data, time="t", unit="u"),
    "HAC": lambda data: ols("y ~ x", data, cov="HAC", time="t", unit="u", lags=3),
    "DK": lambda data: ols("y ~ x", data, cov="DK", time="t", lags=3),
}


def panel(seed):
    rng = np.random.default_rng(seed)
    unit, t = np.divmod(np.arange(4 * 40), 40)
    is_shared_gap = (rng.random(40) < 0.15) & (np.arange(40) > 6)
    kept = rng.permutation(np.flatnonzero(~is_shared_gap[t] & (rng.random(len(t)) > 0.05)))
    x, y = rng.normal(size=(2, len(kept)))
    return pd.DataFrame({"u": unit[kept], "t": t[kept], "x": x, "y": y})


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("kind", FITS)
@pytest.mark.parametrize("as_text", [False, True])
def test_every_spelling_gives_the_fit_of_the_integers(tmp_path, spelling, kind, as_text):
    plain = panel((len(spelling) + len(kind) + as_text) % 4)
    if kind == "DK" and spelling in ("fiscal years", "every week"):
        plain = plain[plain.u == 0]  # Its periods are those of all the units together.
    source = plain.assign(t=SPELLINGS[spelling](plain.t.to_numpy(), plain.u.to_numpy()))
    if as_text and spelling not in ("weeks", "summer time"):
        source.to_csv(tmp_path / "t.csv", index=False)
        source = tmp_path / "t.csv"
    found, expected = FITS[kind](source), FITS[kind](plain)
    assert_allclose(found.coef_, expected.coef_)
    assert_allclose(found.summary().std_error, expected.summary().std_error)
    found.save(tmp_path / "model.json")
    assert_allclose(fastreg.load(tmp_path / "model.json").predict(source), expected.predict(plain))


def test_newey_west_weighs_by_the_time_apart(backend):
    data = panel(0).assign(w=lambda frame: 1 + frame.t % 3)
    data = data[data.t % 12 < 3]
    fits = fastreg.ols_groups(
        "y ~ x", data, "u", cov="HAC", time="t", lags=2, weights="w", backend=backend
    )
    for unit, own in data.groupby("u"):
        X, w = np.c_[np.ones(len(own)), own.x], own.w.to_numpy()
        bread = np.linalg.inv(X.T * w @ X)
        scores = X * (w * (own.y - X @ bread @ (X.T * w) @ own.y)).to_numpy()[:, None]
        kernel = (1 - abs(np.subtract.outer(*[own.t.to_numpy()] * 2)) / 3).clip(0)
        vcov = bread @ scores.T @ kernel @ scores @ bread * len(own) / (len(own) - 2)
        found = ols("y ~ x", own, cov="HAC", time="t", lags=2, weights="w", backend=backend)
        assert_allclose(found.summary().vcov, vcov)
        assert_allclose(fits.std_error[unit], np.sqrt(vcov.diagonal()))


def series(times):
    x = np.random.default_rng(0).normal(size=len(times))
    return pd.DataFrame({"t": times, "x": x, "y": 2 * np.roll(x, 1)})


def test_trading_days_close_over_weekends_and_holidays_alone():
    data = series(pd.bdate_range("2020-01-01", periods=90).delete([10, 11, *range(40, 60)]))
    model = ols("y ~ l(x)", data, time="t")
    assert np.flatnonzero(np.isnan(model.predict(data))).tolist() == [0, 38]
    assert "One step in time is 1 trading day" in str(model.summary())


def test_a_gap_in_new_rows_is_a_gap():
    model = ols("y ~ l(x)", series(pd.date_range("2010", periods=30, freq="MS")), time="t")
    for times in (["2030-01", "2030-02", "2030-04"], [203012, 203101, 203103]):
        assert np.isnan(model.predict({"t": times, "x": [1, 2, 3]})).tolist() == [True, False, True]


def test_step_settles_what_the_times_do_not(tmp_path, capsys):
    data = series(pd.Timestamp("2020") + pd.to_timedelta(np.arange(30) ** 2, "h"))
    with pytest.raises(ValueError, match=r"irregular.*step="):
        ols("y ~ l(x)", data, time="t")
    assert_allclose(ols("y ~ l(x)", data, time="t", step="distinct").coef_, [2])
    data = series(pd.date_range("2020", periods=30, freq="QS"))
    for times, step in [
        (data.t.dt.to_period("M"), 3),
        (data.t.dt.to_period("M"), "quarter"),
        (2020 + np.arange(30) / 4, 0.25),
        (pd.date_range("2020", periods=30, freq="2D"), timedelta(2)),
    ]:
        model = ols("y ~ l(x)", data.assign(t=times).drop(7), time="t", step=step)
        assert (model.summary().n_obs, model.coef_.round(9)) == (27, 2)
    with pytest.raises(ValueError, match="one step in time is 1 month, which step="):
        ols("y ~ l(x)", data.assign(t=data.t.dt.to_period("M")), time="t")
    for step in (0, "week", True, timedelta(-1)):
        with pytest.raises(ValueError, match="step must be"):
            ols("y ~ l(x)", data, time="t", step=step)
    series(pd.date_range("2020", periods=30)).to_csv(path := tmp_path / "t.csv", index=False)
    main(["fit", str(path), "--formula", "y ~ l(x)", "--time", "t", "--step", "2d"])
    assert "One step in time is 2 days" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("form", "frequency", "first"), [("ty", "YS", 2000), ("tq", "QS", 160), ("tm", "MS", 480)]
)
def test_a_stata_period_has_its_own_frequency_and_is_its_integer(tmp_path, form, frequency, first):
    data = series(pd.date_range("2000", periods=30, freq=frequency)).assign(k=np.arange(30))
    data.drop(7).to_stata(tmp_path / "t.dta", convert_dates={"t": form}, write_index=False)
    trend = ols("k ~ t", tmp_path / "t.dta")
    assert_allclose([trend.intercept_, *trend.coef_], [-first, 1])
    assert_allclose(ols("y ~ l(x)", tmp_path / "t.dta", time="t").coef_, [2])


def test_lagged_errors_need_an_order(tmp_path):
    data = panel(0)
    data.to_parquet(tmp_path / "hive", partition_cols=["u"])
    for formula, source, cov in [
        ("y ~ x", data, "DK"),
        ("y ~ x | u", data, "HAC"),
        ("y ~ x", tmp_path / "hive", "HAC"),
    ]:
        with pytest.raises(ValueError, match="needs time"):
            ols(formula, source, cov=cov)


@pytest.mark.parametrize("window", [timedelta(5), 60, None])
@pytest.mark.parametrize("is_grouped", [False, True])
def test_rows_of_one_time_share_a_window_and_a_lag_leaves_them_all(tmp_path, window, is_grouped):
    rng = np.random.default_rng(0)
    day = rng.permutation(np.arange(600) // 20)
    groups = np.arange(600) % 2 * is_grouped
    x, y = rng.normal(size=(2, 600))

    def fit(y):
        time = np.datetime64("2020-01-01") + day
        return fastreg.fit_rolling(x, y, window, time=time, groups=groups, min_rows=3)

    fits = fit(y)
    assert pd.Series(fits.coef_[:, 0]).groupby([day, groups]).nunique().max() == 1
    fits.save(tmp_path / "fits.json")
    predicted = fastreg.load(tmp_path / "fits.json").predict(x, lag=1)
    assert_array_equal(np.isnan(predicted), day == 0)
    assert_allclose(fit(y + 9 * (day == 20)).predict(x, lag=1)[day <= 20], predicted[day <= 20])


FISCAL = pd.offsets.FY5253(weekday=5, startingMonth=1, variation="nearest")
OTHER_SPELLINGS = {
    "quarterly yyyymm": lambda t: periods(t, "Q").strftime("%Y%m").astype(int),
    "yyyymmdd in one year": lambda t: days(t, "D").strftime("%Y%m%d").astype(int),
    "yyyy.mm": lambda t: periods(t, "M").strftime("%Y.%m"),
    "yyyy_mm": lambda t: periods(t, "M").strftime("%Y_%m"),
    "FY": lambda t: [f"FY{1990 + k}" for k in t],
    "weeks": lambda t: periods(t, "W"),
    "decimal years": lambda t: 2010 + t / 4,
    "52 or 53 weeks": lambda t: days(t, FISCAL),
}


@pytest.mark.parametrize("spelling", OTHER_SPELLINGS)
def test_other_spellings_keep_their_gaps(tmp_path, spelling):
    t = np.flatnonzero(np.arange(48) % 6 != 5)
    x, y = np.random.default_rng(0).normal(size=(2, len(t)))
    plain = pd.DataFrame({"t": t, "x": x, "y": y})
    spelled = plain.assign(t=OTHER_SPELLINGS[spelling](t))
    spelled.to_csv(tmp_path / "t.csv", index=False)
    expected = ols("y ~ l(x, 1)", plain, time="t", cov="HAC", lags=2)
    for source in (spelled, tmp_path / "t.csv"):
        model = ols("y ~ l(x, 1)", source, time="t", cov="HAC", lags=2)
        assert_allclose(model.summary().std_error, expected.summary().std_error)
        model.save(tmp_path / "m.json")
        assert_allclose(fastreg.load(tmp_path / "m.json").predict(source), expected.predict(plain))


def test_lagged_errors_that_pair_no_rows_are_refused():
    t = np.arange(20)
    data = {"t": periods(3 * t, "M"), "x": np.sin(t), "y": np.cos(2 * t)}
    with pytest.raises(ValueError, match="would pair no rows"):
        ols("y ~ x", data, time="t", cov="HAC", lags=2)
