"""Trends, lags, event studies and splines, on 1M rows and 10 regressors, clustered."""

from functools import lru_cache

import numpy as np
import pytest
from scipy import sparse
from scipy.interpolate import BSpline

import fastreg
from answers import dummies, slopes_within
from workers import NAMES, panel

TERMS = " + ".join(NAMES)
FORMULAS = {
    "worker[year] + firm, 100,000 workers": f"y ~ {TERMS} | worker[year] + firm",
    "five lags, two effects, shuffled rows": f"y ~ {TERMS} + l(x0, 1:5) | worker + firm",
    "an event study of 30 periods": f"y ~ {TERMS} + i(year, treated, 10) | worker + year",
}


@lru_cache(maxsize=1)
def frame_and_slopes(work):
    """The slopes come from explicit columns."""
    frame = panel("simple", 1_000_000)
    if "lags" in work:
        lags = {f"lag{k}": frame.x0.groupby(frame.worker).shift(k) for k in range(1, 6)}
        expected = slopes_within(frame.assign(**lags).dropna(), [*NAMES, *lags], "worker", "firm")
        return frame.sample(frac=1, random_state=0, ignore_index=True), expected[:10]
    if "event" in work:
        worker, year = np.divmod(np.arange(len(frame)), 30)
        frame = frame.assign(worker=worker, year=year, treated=worker % 2)
        events = {f"at{k}": (year == k) * frame.treated for k in range(30) if k != 10}
        return frame, slopes_within(frame.assign(**events), [*NAMES, *events], "worker", "year")[
            :10
        ]
    centred = frame.year - frame.year.groupby(frame.worker).transform("mean")
    trends = sparse.hstack(
        [dummies(frame.worker), dummies(frame.worker, centred.to_numpy())], "csr"
    )
    return frame, slopes_within(frame, NAMES, trends, "firm")


@pytest.mark.parametrize("entrant", ["fastreg", "fixest"])
@pytest.mark.parametrize("work", FORMULAS)
def test_panel_terms(race, race_fixest, work, entrant):
    frame, expected = frame_and_slopes(work)
    if entrant == "fixest":
        race_fixest(work, frame, FORMULAS[work], expected)
        return
    options = {"time": "year", "unit": "worker"} if "lags" in work else {}

    def fit():
        return fastreg.ols(FORMULAS[work], frame, cluster="worker", **options).summary().coef[:10]

    race(work, entrant, lambda: fit, expected)


@pytest.mark.parametrize(
    "entrant", ["fastreg", "columns made beforehand", "NumPy, finding the knots"]
)
def test_spline(race, entrant):
    frame = panel("simple", 1_000_000)
    shares = np.linspace(0, 1, 5)
    x = frame.x9.to_numpy()
    knots = np.pad(np.quantile(x, shares), 3, "edge")
    basis = {f"b{k}": column for k, column in enumerate(BSpline(knots, np.eye(7)[:, 1:], 3)(x).T)}
    frame = frame.assign(**basis)
    contest = "a spline of 6 columns"
    if "knots" in entrant:
        race(contest, entrant, lambda: lambda: np.quantile(x, shares))
        return
    formula = f"y ~ {' + '.join(NAMES[:9])} + " + (
        "bs(x9, df=6)" if entrant == "fastreg" else " + ".join(basis)
    )

    def fit():
        return fastreg.ols(formula, frame, cluster="worker").summary().coef[1:]

    race(contest, entrant, lambda: fit, slopes_within(frame, [*NAMES[:9], *basis]))
