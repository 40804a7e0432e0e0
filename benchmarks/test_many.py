"""Groups and windows, from a polars frame to an array of slopes."""

from functools import lru_cache, partial

import numpy as np
import polars as pl
import pytest

import fastreg
from workloads import THREADS, solve

ROWS, WINDOW_ROWS = 5_000_000, 2_000_000
CHECKED = 50  # fits


@lru_cache(maxsize=1)
def table(rows, features, groups=1, order="sorted"):
    rng = np.random.default_rng(0)
    X, keys = rng.normal(size=(rows, features)), np.arange(rows) // (rows // groups)
    y = X @ rng.normal(size=features) + keys % 7 + rng.normal(size=rows)
    frame = pl.DataFrame({f"x{j}": X[:, j].copy() for j in range(features)} | {"y": y, "g": keys})
    frame = frame if order == "sorted" else frame[rng.permutation(rows)]
    if order == "text":
        frame = frame.with_columns(g="key" + pl.col("g").cast(str).str.zfill(6))
    size = rows // groups
    first = [
        solve(X[k * size :][:size], y[k * size :][:size])[1:] for k in range(min(groups, CHECKED))
    ]
    return frame.rechunk(), frame.columns[:features], np.array(first)


def by_groups(entrant, frame, names):
    """The slopes of the first groups. Peers may leave theirs unsorted, so that is not timed."""
    if entrant.startswith("fastreg"):
        return lambda: fastreg.fit_groups(frame[names], frame["y"], frame["g"])
    if entrant == "DuckDB":
        import duckdb

        connection = duckdb.connect(config={"threads": THREADS})
        connection.register("t", frame.to_arrow())
        return lambda: connection.sql("SELECT g, regr_slope(y, x0) AS b FROM t GROUP BY g").pl()
    if entrant == "polars":
        slopes = pl.cov("x0", "y") / pl.col("x0").var()
    elif entrant == "polars-ds":
        import polars_ds

        slopes = polars_ds.lin_reg(
            *names, target="y", add_bias=True, solver="cholesky", null_policy="ignore"
        )
    else:
        from polars_ols import compute_least_squares

        slopes = compute_least_squares("y", *names, add_intercept=True, mode="coefficients")
    return lambda: frame.group_by("g").agg(b=slopes)


def slopes_of(column, features):
    while column.dtype == pl.List and column.dtype.inner in (pl.List, pl.Struct):
        column = column.list.first()
    if column.dtype == pl.Struct and "coeffs" in column.struct.fields:
        column = column.struct["coeffs"]
    rows = column.struct.unnest().rows() if column.dtype == pl.Struct else column.to_list()
    return np.array(rows, float).reshape(len(column), -1)[:, :features]


@pytest.mark.parametrize("peer", [None, 0, 1])
@pytest.mark.parametrize("order", ["sorted", "shuffled", "text"])
@pytest.mark.parametrize("groups", [5000, 250_000])
@pytest.mark.parametrize("features", [1, 5])
def test_groups(race, features, groups, order, peer):
    frame, names, expected = table(ROWS, features, groups, order)
    peers = ["polars", "DuckDB"] if features == 1 else ["polars-ds", "polars-ols"]
    entrant = "fastreg" if peer is None else peers[peer]
    if entrant == "polars-ols" and groups > 5000:
        pytest.skip("it takes minutes, and is not the fastest")

    def first_slopes(result):
        if peer is None:
            return result.coef_[:CHECKED]
        return slopes_of(result.sort("g")["b"][:CHECKED], features)

    keys = "shuffled text" if order == "text" else order
    contest = f"{groups:,} groups, {keys}, 5M × {features}"
    race(contest, entrant, partial(by_groups, entrant, frame, names), expected, read=first_slopes)


def by_windows(entrant, frame, names, window):
    if entrant.startswith("fastreg"):
        return lambda: fastreg.fit_rolling(frame[names], frame["y"], window)
    if entrant == "polars":
        slopes = pl.rolling_cov("x0", "y", window_size=window) / pl.col("x0").rolling_var(window)
    elif entrant == "polars-ds":
        import polars_ds

        slopes = polars_ds.rolling_lin_reg(*names, target="y", window_size=window, add_bias=True)
    else:
        from polars_ols import RollingKwargs, compute_rolling_least_squares

        options = {"add_intercept": True, "mode": "coefficients"}
        slopes = compute_rolling_least_squares(
            "y", *names, rolling_kwargs=RollingKwargs(window_size=window), **options
        )
    return lambda: frame.select(b=slopes)


def race_windows(race, contest, entrant, rows, features, window):
    frame, names, _ = table(rows, features)
    X, y = frame[names].to_numpy(), frame["y"].to_numpy()
    expected = [
        solve(X[end - window : end], y[end - window : end])[1:] for end in range(rows - 9, rows + 1)
    ]

    def last_slopes(result):
        return (
            result.coef_[-10:]
            if entrant.startswith("fastreg")
            else slopes_of(result["b"][-10:], features)
        )

    race(
        contest,
        entrant,
        partial(by_windows, entrant, frame, names, window),
        expected,
        read=last_slopes,
    )


@pytest.mark.parametrize(
    ("features", "entrant"),
    [(1, "fastreg"), (1, "polars"), (5, "fastreg"), (5, "polars-ds"), (5, "polars-ols")],
)
def test_windows(race, features, entrant):
    race_windows(race, f"windows of 250, 2M × {features}", entrant, WINDOW_ROWS, features, 250)


@pytest.mark.parametrize(
    ("change", "rows", "window"), [("", 1, 250), (" rows", 10, 250), (" window", 1, 2500)]
)
def test_larger_windows(race, change, rows, window):
    entrant = f"fastreg with ten times the{change}" if change else "fastreg"
    race_windows(race, "windows of 250, 1M × 2", entrant, 1_000_000 * rows, 2, window)


@pytest.mark.parametrize(
    ("change", "rows", "groups"), [("", 1, 5000), (" rows", 10, 5000), (" groups", 1, 50_000)]
)
@pytest.mark.parametrize("order", ["sorted", "shuffled"])
def test_larger_groups(race, order, change, rows, groups):
    frame, names, expected = table(1_000_000 * rows, 2, groups, order)
    entrant = f"fastreg with ten times the{change}" if change else "fastreg"
    prepare = partial(by_groups, entrant, frame, names)
    race(
        f"5,000 groups, {order}, 1M × 2",
        entrant,
        prepare,
        expected,
        read=lambda fits: fits.coef_[:CHECKED],
    )
