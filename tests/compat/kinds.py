"""One of every kind that can be stored. Run it to write the files of a new format version."""

import pickle
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import KFold

import fastreg

ESTIMATORS = ["LinearRegression", "GradientDescent", "Ridge", "RidgeCV", "Lasso", "ElasticNet"]


def saved_rows():
    """The saved files were fitted to the first 30 of these."""
    k = np.arange(40)
    X = pd.DataFrame({"a": k % 7, "b": k * k % 11})
    return X, 2 + 3 * X.a - X.b + k * 7 % 13


BASES = "y ~ poly(a, 2) + ns(b, 2) + I(side == 'left') + i(year, z, 2000) + offset(scale(z))"
SINCE_VERSION_3 = [
    "TableModel-panel",
    "TableModel-bases",
    "Fits-targets",
    "Fits-candidates",
    "FormulaFits",
]

SINCE_VERSION_4 = ["TableModel-bare", "TableModel-cohorts", "TableModel-instruments"]


def without_sums(model):
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model.json"), sums=False)
        return fastreg.load(Path(folder, "model.json"))


def makers():
    """By the file's name: what makes the object, and what makes numbers of it."""
    X, y = (values[:30] for values in saved_rows())
    Y = np.c_[y, y + X.a]
    keys = pd.DataFrame({"side": ["left", "right"] * 15, "year": 2000 + np.arange(30) // 15})
    table = X.assign(y=y, side=keys.side)
    panel = table.assign(year=keys.year, turn=np.arange(30) % 5, z=X.a + X.b % 3)
    series = panel.assign(
        period=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(30) // 2, "D")
    )

    unit, wave = np.divmod(np.arange(30), 3)
    staggered = table.assign(
        unit=unit, wave=wave, start=np.array([1, 2, 9])[unit % 3], n=1 + X.a % 3
    )

    def on_X(model):
        return model.predict(X)

    def fitted(name, **options):
        return lambda: getattr(fastreg, name)(**options).fit(X, y), on_X

    def errors(summary):
        return np.r_[summary.coef, summary.std_error, summary.p]

    return {name: fitted(name) for name in ESTIMATORS} | {
        "LassoCV": fitted("LassoCV", alphas=5),
        "ElasticNetCV": fitted("ElasticNetCV", alphas=5, l1_ratio=[0.5, 1]),
        "RidgeCV-splitter": fitted("RidgeCV", cv=KFold(3)),
        "RidgeCV-leave-one-out": fitted("RidgeCV", cv=None),
        "LinearRegression-positive": fitted("LinearRegression", positive=True),
        "Ridge-targets": (lambda: fastreg.Ridge([1, 9]).fit(X, Y), on_X),
        "Ridge-sparse": (lambda: fastreg.Ridge().fit(sparse.csr_array(X), y), on_X),
        "TableModel": (lambda: fastreg.fit_table(table, "y"), lambda m: m.predict(table)),
        "TableModel-formula": (
            lambda: fastreg.ols("log(y + 9) ~ a*C(side, ref='right') + I(b**2)", table, cov="HC1"),
            lambda m: np.r_[m.predict(table), errors(m.summary())],
        ),
        "TableModel-effects": (
            lambda: fastreg.ols("y ~ 1 | side^year + turn | a ~ z", panel, cluster="turn"),
            lambda m: np.r_[m.predict(panel), errors(m.summary()), m.summary().first_stage_f],
        ),
        "Fits-groups": (
            lambda: fastreg.fit_groups(X, y, keys, statistics=True),
            lambda fits: np.r_[fits.predict(X, keys), fits.std_error.ravel()],
        ),
        "Fits-windows": (lambda: fastreg.fit_rolling(X.to_numpy(), y.to_numpy(), 10), on_X),
        "TableModel-panel": (
            lambda: fastreg.ols("y ~ l(a) | side[b] + year", series, time="period", unit="side"),
            lambda m: np.r_[m.predict(series), errors(m.summary())],
        ),
        "TableModel-bases": (
            lambda: fastreg.ols(BASES, panel, cov="CR3", cluster="turn"),
            lambda m: np.r_[m.predict(panel), errors(m.summary())],
        ),
        "TableModel-cohorts": (
            lambda: fastreg.ols(
                "y ~ sunab(start, wave) | unit + wave",
                staggered,
                counts="n",
                cov="CR2",
                cluster="unit",
            ),
            lambda m: np.r_[m.predict(staggered), errors(m.summary()), m.summary()["ATT"]],
        ),
        "TableModel-instruments": (
            lambda: fastreg.ols("y ~ side | a ~ z", panel, cov="HC1"),
            lambda m: np.r_[errors(m.first_stages["a"]), m.anderson_rubin(panel)[0]],
        ),
        "TableModel-bare": (
            lambda: without_sums(fastreg.ols("y ~ a + b | turn", panel, cluster="turn")),
            lambda m: np.r_[m.predict(panel), m.coef_],
        ),
        "Fits-targets": (
            lambda: fastreg.fit_targets(X, Y),
            lambda fits: np.r_[fits.p.ravel(), fits.predict(X)[0]],
        ),
        "Fits-candidates": (lambda: fastreg.fit_candidates(X, y), lambda fits: fits.p),
        "FormulaFits": (
            lambda: fastreg.ols_groups("y ~ a | year[b]", panel, "side", cov="HC1"),
            lambda fits: np.r_[fits.predict(panel), fits.p.ravel()],
        ),
        "Moments": (
            lambda: fastreg.Moments.from_arrays(X, y),
            lambda moments: fastreg.LinearRegression().fit_moments(moments).theta_,
        ),
        "Summary": (lambda: fastreg.fit(X, y).summary(cov="HC1", X=X, y=y), errors),
    }


if __name__ == "__main__":
    for name, (make, _) in makers().items():
        made, path = make(), Path(sys.argv[1], name)
        path.with_suffix(".pickle").write_bytes(pickle.dumps(made, protocol=4))
        if hasattr(made, "save"):
            made.save(path.with_suffix(".json"))
