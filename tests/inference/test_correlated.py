"""Clustered and lagged errors equal their sums over pairs of rows; and Wald tests."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import fastreg
from fastreg import ols
from panels import assert_matches, dummies, panel, textbook, with_ones

# The first unit lacks the last period, some have gaps, and no unit has 2003.
FRAME = panel(40, 9, 25).drop([8, 20, 21, 50]).query("year != 2003").sample(frac=1, random_state=0)
FRAME["name"] = "firm " + FRAME.firm.astype(str)
FRAME["half"] = np.arange(len(FRAME)) % 30
ORDER = np.arange(len(FRAME))
CASES = {
    "one way": ({"cluster": ["name"]}, lambda fit: fit.clustered(FRAME.firm)),
    "two ways": (
        {"cluster": ["worker", "name"]},
        lambda fit: fit.clustered(FRAME.worker, FRAME.firm),
    ),
    "three ways": (
        {"cluster": ["worker", "firm", "half"]},
        lambda fit: fit.clustered(FRAME.worker, FRAME.firm, FRAME.half),
    ),
    "HAC": (
        {"cov": "HAC", "unit": "worker", "time": "year", "lags": 3},
        lambda fit: fit.lagged(3, FRAME.year, FRAME.worker),
    ),
    "long lags": (
        {"cov": "HAC", "unit": "worker", "time": "year", "lags": 99},
        lambda fit: fit.lagged(99, FRAME.year, FRAME.worker),
    ),
    "series": ({"cov": "HAC"}, lambda fit: fit.lagged(4, ORDER)),
    "no lags": ({"cov": "HAC", "lags": 0}, lambda fit: fit.lagged(0, ORDER)),
    "timed series": ({"cov": "HAC", "time": "u", "lags": 7}, lambda fit: fit.lagged(7, FRAME.u)),
    "DK": ({"cov": "DK", "time": "year"}, lambda fit: fit.lagged(1, FRAME.year)),
}


def as_columns(options, frame=FRAME):
    return {k: frame[v] if k in ("cluster", "time", "unit") else v for k, v in options.items()}


@pytest.mark.parametrize("case", CASES)
def test_tables_and_arrays_give_the_sum_over_pairs(backend, case):
    (options, vcov), X = CASES[case], FRAME[["x", "z"]]
    expected = textbook(with_ones(X), FRAME.y, w=FRAME.w)
    assert_matches(
        ols("y ~ x + z", FRAME, weights="w", backend=backend, **options).summary(),
        expected.coef,
        vcov(expected),
    )
    model, rows = (
        fastreg.fit(X, FRAME.y, sample_weight=FRAME.w, backend=backend),
        {"y": FRAME.y, "sample_weight": FRAME.w},
    )
    assert_matches(model.summary(X=X, **rows, **as_columns(options)), expected.coef, vcov(expected))


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("form", ["sparse", "dask", "huge", "close"])
def test_other_rows_give_the_same_errors(case, form):
    (options, vcov), X, y = CASES[case], FRAME[["x", "z"]].to_numpy(), FRAME.y.to_numpy()
    expected, change = textbook(with_ones(X), y), np.eye(3)
    if form in ("huge", "close"):
        change[1:, 1:] = [[1e120, 0], [0, 1e-100]] if form == "huge" else [[1, 1], [0, 2.0**-17]]
    X = {
        "sparse": sparse.csr_array,
        "dask": lambda X: da.from_array(X, (3, 2))[:, :].rechunk(((2, 1, 150, len(y) - 153), 2)),
    }.get(form, lambda X: X @ change[1:, 1:])(X)
    summary, back = (
        fastreg.fit(X, y).summary(X=X, y=y, **as_columns(options)),
        np.linalg.inv(change),
    )
    assert_matches(summary, back @ expected.coef, back @ vcov(expected) @ back.T, 1e-7)


def test_an_effect_that_is_nested_in_a_cluster_costs_no_freedom():
    frame = panel().assign(team=lambda f: f.worker // 3)
    expected = textbook(frame[["x"]], frame.y, dummies(frame, "worker", "year"))
    for cluster, nested in [
        ("worker", 59),
        ("team", 59),
        ("year", 5),
        ("firm", 0),
        (["team", "year"], 64),
    ]:
        summary, columns = (
            ols("y ~ x | worker + year", frame, cluster=cluster).summary(),
            [frame[c] for c in np.ravel(cluster)],
        )
        assert_matches(summary, expected.coef, expected.clustered(*columns, nested=nested))
        assert summary.n_clusters.tolist() == [column.nunique() for column in columns]
    assert ols("y ~ x", frame, cluster="team^year").summary().n_clusters == 120


def test_rows_of_no_weight_make_no_cluster():
    frame = FRAME.assign(w=FRAME.w * (FRAME.firm > 2))
    found, expected = (
        fastreg.fit(f.x, f.y, sample_weight=f.w).summary(
            X=f.x, y=f.y, sample_weight=f.w, cluster=f.firm
        )
        for f in (frame, frame[frame.firm > 2])
    )
    assert_allclose([found.std_error, found.p], [expected.std_error, expected.p])


def test_a_negative_part_is_clipped_whatever_the_units():
    frame, formula = panel(4, 4, 3), "y ~ x + z + u + v"
    found, scaled = (
        ols(formula, f, cluster=["worker", "year"]).summary()
        for f in (frame, frame.assign(x=frame.x * 1e6))
    )
    assert "not positive semi-definite" in repr(found)
    assert np.linalg.eigvalsh(found.vcov)[0] > -1e-12
    assert_allclose(scaled.t, found.t)
    assert np.isnan(found.f)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cluster": "one"}, "one cluster"),
        ({"cov": "cluster"}, "needs cluster"),
        ({"cov": "HC1", "cluster": "firm"}, "goes with cov='cluster'"),
        ({"cluster": ["worker", "firm", "year", "half"]}, "the limit is 3"),
        ({"lags": 2}, "lags goes with"),
        ({"cov": "HAC", "lags": -1}, "at least 0"),
        ({"cov": "HAC", "unit": "worker"}, "unit needs time"),
        ({"cov": "HAC", "unit": "firm", "time": "year"}, "two rows at one time"),
        ({"cov": "HAC", "time": "year"}, "give unit"),
        ({"cov": "DK", "time": "one"}, "one period"),
    ],
)
def test_refusals(options, cause):
    frame = FRAME.assign(one=1)
    with pytest.raises(ValueError, match=cause):
        ols("y ~ x", frame, **options)
    with pytest.raises(ValueError, match=cause):
        fastreg.fit(frame.x, frame.y).summary(X=frame.x, y=frame.y, **as_columns(options, frame))


def test_labels_must_match_their_rows():
    model, rows = fastreg.fit(FRAME.x, FRAME.y), {"X": FRAME.x, "y": FRAME.y}
    for cluster, cause in [
        (FRAME.firm[1:], "for each of the"),
        (FRAME.firm.sort_index(), "indexes"),
        (FRAME.firm.where(FRAME.firm > 0), "missing value"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.summary(**rows, cluster=cluster)
    with pytest.raises(ValueError, match="not the rows"):
        model.summary(X=FRAME.x, y=FRAME.z, cluster=FRAME.firm)


def test_a_target_by_name():
    model = fastreg.fit(FRAME[["x"]], FRAME[["y", "z"]])
    assert repr(model.summary(target="z")) == repr(model.summary(target=1))
    with pytest.raises(ValueError, match="the targets are 'y', 'z'"):
        model.summary(target="u")


def test_wald_tests():
    summary = ols(
        "y ~ x*C(half) + I(z**2)", FRAME.assign(half=FRAME.half % 2), cluster="worker"
    ).summary()
    R, q = np.array([[0, 1, 0, -2, 0], [0, 0, 1, 0, 0.5]]), np.array([1, -3])
    gaps = R @ summary.coef - q
    f = gaps @ np.linalg.solve(R @ summary.vcov @ R.T, gaps) / 2
    texts = [
        "x = 2*I(z**2) + 1, half=1 + x:half=1/2 = -3",
        "x - 1 == I(z**2)*2, -6 = 2*`half=1` + x:half=1, x=1+2*I(z**2)",
    ]
    for found in (summary.test(R, q), *map(summary.test, texts)):
        assert_allclose(found, (f, stats.f.sf(f, 2, 39), 2, 39))
    assert_allclose(summary.test("x").p, summary.p[1])
    assert_allclose(summary.test(np.eye(5)[1:]).f, summary.f)
    for text, cause in [
        ("x*x = 0", "linear"),
        ("x =", "not finished"),
        ("xx = 0", "no term 'xx'"),
        ("x = 0, x = 1", "contradict"),
        ("1 = 1", "names no term"),
    ]:
        with pytest.raises(ValueError, match=cause):
            summary.test(text)
    assert (
        summary.to_frame()
        .loc["x"]
        .equals(
            pd.Series(
                {
                    k: getattr(summary, k)[1]
                    for k in ["coef", "std_error", "t", "p", "ci_low", "ci_high"]
                }
            )
        )
    )
