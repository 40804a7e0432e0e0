"""Options in combination, on both sides of every threshold of size, against explicit columns."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastreg
from fastreg._base import thresholds
from panels import assert_matches, dummies, panel, textbook
from sources import KINDS, source_of

# With these, a few hundred rows go wherever millions would.
LOWERED = {
    "BLOCK_VALUES": 400,
    "MIN_PIECE_ROWS": 8,
    "LAZY_ROWS": 1,
    "LEAST_DENSITY": 0,
    "COPIED_FRAME_VALUES": 0,
    "SPARSE_BAND_ENTRIES": 50,
    "DASK_FAN_IN": 2,
    "SLICE_ROWS": 50,
    "BATCH_ROWS": 50,
    "STORE_BYTES": 2000,
    "CODED_ROWS": 50,
    "WHOLE_SHARE": 0,
    "PART_VALUES": 500,
    "CHUNK_CELLS": 500,
    "TEXT_CHUNK_BYTES": 9000,
    "TEXT_BLOCK_BYTES": 3000,
    "JOINED_VALUES": 100,
    "HELD_VALUES": 100,
    "FREE_PRECISION": 0,
    "QUICK_PRECISION": 0,
    "PROBED_FEATURES": 0,
    "BAND_VALUES": 10,
    "SMALL_MATRIX": 2,
    "MAX_WRITTEN_OUT": 0,
    "MAX_SMALL_TERM": 1,
    "SHARED_COLUMNS": 2,
    "MOST_SLOTS": 0,
    "MOST_MEANS": 0,
    "WITHIN_SLICE_VALUES": 200,
    "HELD_SLICES": 1,
    "FEW_LEVELS": 0,
    "NARROW_COLUMNS": 0,
    "WINDOW_VALUES": 50,
    "MOST_TOTALS": 0,
    "CLUSTER_CHUNK_VALUES": 100,
    "TOTALS_PER_VALUE": 0,
    "GROUP_SLICE_VALUES": 200,
}
TERMS = {
    "x": lambda d: d[["x"]],
    "x + x:z": lambda d: np.c_[d.x, d.x * d.z],
    "x + alike": lambda d: d[["x", "alike"]],
    "x + I(z^2) + size": lambda d: np.c_[d.x, d.z**2, d["size"]],
    "x + C(kind)": lambda d: np.c_[d.x, dummies(d, "kind")[:, 1:]],
    "x:C(kind)": lambda d: dummies(d, "kind") * d[["x"]].to_numpy(),
    "x + l(z)": lambda d: d[["x", "earlier"]],
}
EFFECTS = {
    "": lambda d: None,
    "firm": lambda d: dummies(d, "firm"),
    "worker + firm": lambda d: dummies(d, "worker", "firm"),
    "firm[u]": lambda d: np.c_[dummies(d, "firm"), dummies(d, "firm") * d[["u"]].to_numpy()],
}
ERRORS = {
    "classical": {},
    "HC1": {"cov": "HC1"},
    "cluster": {"cluster": "region"},
    "CR3": {"cov": "CR3", "cluster": "region"},
    "HAC": {"cov": "HAC", "lags": 2, "time": "year", "unit": "worker"},
    "DK": {"cov": "DK", "lags": 1, "time": "year"},
}
DROPS = ["nothing", "a missing value", "many missing values", "a weight of zero"]


def table(seed, drops, workers=24):
    rng = np.random.default_rng(seed)
    frame = panel(workers, 9, 4, seed)
    count = len(frame)
    frame["alike"] = frame.x + 3e-3 * frame.v
    frame["kind"] = rng.permutation(count) % 5
    frame["region"] = rng.permutation(count) % 12
    frame["size"] = rng.integers(100, size=count)
    frame["earlier"] = frame.groupby("worker").z.shift()
    if drops == "a weight of zero":
        frame.loc[rng.integers(count), "w"] = 0
    elif drops != "nothing":
        # Every worker keeps several rows, so that none becomes a singleton.
        late = np.flatnonzero(frame.year >= 2004)
        frame.loc[rng.choice(late, 1 if drops == "a missing value" else count // 3), "y"] = np.nan
    return frame


def fitted_rows(frame, terms, weights):
    frame = frame.dropna(subset=["y", "earlier"] if "l(" in terms else ["y"])
    return frame[frame.w > 0] if weights else frame


def explicit(rows, terms, effects, weights):
    X = np.asarray(TERMS[terms](rows), float)
    X = X if effects else np.c_[np.ones(len(rows)), X]
    return textbook(X, rows.y, EFFECTS[effects](rows), rows.w if weights else None)


def covariance(rows, terms, effects, weights, errors):
    whole = explicit(rows, terms, effects, weights)
    if errors == "CR3":
        fits = [explicit(rows[rows.region != k], terms, effects, weights) for k in range(12)]
        moves = np.array([each.coef for each in fits]) - whole.coef
        return moves.T @ moves * 11 / 12
    return {
        "classical": whole.classical,
        "HC1": whole.hc1,
        "cluster": lambda: whole.clustered(rows.region),
        "HAC": lambda: whole.lagged(2, rows.year, rows.worker),
        "DK": lambda: whole.lagged(1, rows.year),
    }[errors]()


def lowering(patch, names):
    for name in names:
        patch.setattr(thresholds, name, LOWERED[name])


some_thresholds = st.just(sorted(LOWERED)) | st.lists(st.sampled_from(sorted(LOWERED)), min_size=8)


@settings(max_examples=4 * settings.default.max_examples)
@given(
    seed=st.integers(0, 1000),
    lowered=some_thresholds,
    weights=st.sampled_from(["w", None]),
    drops=st.sampled_from(DROPS),
    terms=st.sampled_from(sorted(TERMS)),
    effects=st.sampled_from(sorted(EFFECTS)),
    errors=st.sampled_from(sorted(ERRORS)),
    source=st.sampled_from(["frame", *KINDS]),
    backend=st.sampled_from(["native", "numpy"]),
)
def test_a_formula_equals_its_columns(
    tmp_path, seed, lowered, weights, drops, terms, effects, errors, source, backend
):
    frame = table(seed, drops)
    rows = fitted_rows(frame, terms, weights)
    options = ERRORS[errors] | ({"time": "year", "unit": "worker"} if "l(" in terms else {})
    formula = f"y ~ {terms} | {effects}" if effects else f"y ~ {terms}"
    if source == "dask" and "l(" in terms:
        source = "frame"  # Lags are not offered on Dask.
    with pytest.MonkeyPatch.context() as patch:
        lowering(patch, lowered)
        data = source_of(source, frame, tmp_path)
        summary = fastreg.ols(formula, data, weights=weights, backend=backend, **options).summary()
    assert summary.n_obs == len(rows)
    vcov = covariance(rows, terms, effects, weights, errors)
    assert_matches(summary, explicit(rows, terms, effects, weights).coef, vcov, 1e-7)


@given(
    seed=st.integers(0, 1000),
    lowered=some_thresholds,
    weights=st.sampled_from(["w", None]),
    drops=st.sampled_from(DROPS),
    terms=st.sampled_from(["x", "x + x:z", "x + I(z^2) + size", "x + l(z)"]),
    effects=st.sampled_from(["", "firm"]),
    errors=st.sampled_from(["classical", "HC1"]),
    source=st.sampled_from(["frame", "parquet"]),
)
def test_groups_equal_their_columns(
    backend, tmp_path, seed, lowered, weights, drops, terms, effects, errors, source
):
    frame = table(seed, drops, 40).assign(half=lambda d: d.worker % 2)
    options = ERRORS[errors] | ({"time": "year", "unit": "worker"} if "l(" in terms else {})
    formula = f"y ~ {terms} | {effects}" if effects else f"y ~ {terms}"
    with pytest.MonkeyPatch.context() as patch:
        lowering(patch, lowered)
        data = source_of(source, frame, tmp_path)
        fits = fastreg.ols_groups(
            formula, data, "half", weights=weights, backend=backend, **options
        )
    for k, rows in fitted_rows(frame, terms, weights).groupby("half"):
        coef = explicit(rows, terms, effects, weights).coef
        vcov = covariance(rows, terms, effects, weights, errors)
        np.testing.assert_allclose(fits.theta_[k], coef, 1e-8)
        np.testing.assert_allclose(fits.std_error[k], vcov.diagonal() ** 0.5, 1e-8)


@pytest.mark.parametrize("drops", DROPS[1:])
@pytest.mark.parametrize("terms", ["x + x:z", "x + C(kind)", "x + l(z)"])
def test_what_reads_the_rows_again(backend, monkeypatch, drops, terms):
    frame = table(0, drops)
    options = {"time": "year", "unit": "worker"} if "l(" in terms else {}

    def results():
        options.update(weights="w", cluster="region", backend=backend)
        model = fastreg.ols(f"y ~ {terms}", frame, **options)
        many = fastreg.ols_many(f"c(y, d) ~ {terms} | firm", frame, **options)
        return np.r_[
            model.influence(frame).cooks_distance,
            model.residuals(frame),
            model.wild_test("x = 2", frame).t,
            many["y"].summary().std_error,
        ]

    expected = results()
    lowering(monkeypatch, LOWERED)
    np.testing.assert_allclose(results(), expected, 1e-8)


@pytest.mark.parametrize("drops", DROPS[1:])
def test_weights_and_dropped_rows_at_their_real_size(drops):
    frame = table(0, drops, 3000)
    model = fastreg.ols("y ~ x", frame, weights="w", cluster="region")
    rows = fitted_rows(frame, "x", "w")
    assert len(rows) > thresholds.LAZY_ROWS
    right = explicit(rows, "x", "", "w")
    totals = dummies(rows, "region").T @ right.scores
    factor = 12 / 11 * (len(rows) - 1) / (len(rows) - 2)
    vcov = right.bread @ totals.T @ totals @ right.bread * factor
    assert_matches(model.summary(), right.coef, vcov)
