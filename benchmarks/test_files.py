"""Files of awkward shapes, whose cost should follow their size."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

import fastreg
from workloads import solve

READ = "pandas, only reading"


def written(path, rows, columns, seed=0):
    values = np.random.default_rng(seed).normal(size=(rows, columns)).round(6)
    pd.DataFrame(values).add_prefix("c").to_csv(path, index=False)
    return values


@pytest.mark.parametrize("entrant", ["fastreg, refusing", "fastreg, one feature", READ])
def test_too_wide(race, tmp_path, entrant):
    values, expected = written(path := tmp_path / "t.csv", 3, 10_500), None

    def call():
        if entrant == READ:
            return pd.read_csv(path)
        if "one" in entrant:
            return fastreg.fit_table(path, "c0", features="c9").estimator.theta_
        with suppress(ValueError):
            fastreg.fit_table(path, "c0")
            raise AssertionError("it was not refused")

    if "one" in entrant:
        expected = solve(values[:, 9:10], values[:, 0])
    race("10,500 columns × 3 rows", entrant, lambda: call, expected)


@pytest.mark.parametrize("entrant", ["fastreg", "fastreg, with its summary", READ])
def test_wide(race, tmp_path, entrant):
    values = written(path := tmp_path / "t.csv", 50, 2000)

    def summarised():
        model = fastreg.fit_table(path, "c0")
        model.summary()
        return model

    calls = {
        "fastreg": lambda: fastreg.fit_table(path, "c0"),
        "fastreg, with its summary": summarised,
        READ: lambda: pd.read_csv(path),
    }
    # So few rows determine no slope, but they are fitted exactly.
    expected = None if entrant == READ else values[:, 0]
    race(
        "2,000 columns × 50 rows",
        entrant,
        lambda: calls[entrant],
        expected,
        read=lambda model: model.predict(path),
    )


@pytest.mark.parametrize("entrant", ["fastreg", READ])
def test_many_files(race, tmp_path, entrant):
    paths = [tmp_path / f"{k}.csv" for k in range(300)]
    values = np.vstack([written(path, 50, 6, k) for k, path in enumerate(paths)])
    if entrant == READ:
        call, expected = lambda: [pd.read_csv(path) for path in paths], None
    else:
        call, expected = (
            lambda: fastreg.fit_table(paths, "c0").estimator.theta_,
            solve(values[:, 1:], values[:, 0]),
        )
    race("300 files of 50 rows", entrant, lambda: call, expected)


@pytest.mark.parametrize("entrant", ["fastreg", "fastreg, a plain fit of 3,001 × 3,000"])
def test_many_levels(race, tmp_path, entrant):
    rng, contest = np.random.default_rng(0), "50,000 rows, a column of 3,000 levels"
    if "plain" in entrant:
        X, y = rng.normal(size=(3001, 3000)), rng.normal(size=3001)
        race(
            contest,
            entrant,
            lambda: lambda: fastreg.fit(X, y),
            y,
            read=lambda model: model.predict(X),
        )
        return
    frame = pd.DataFrame(
        {"g": [f"g{k:04}" for k in rng.permutation(50_000) % 3000], "x": rng.normal(size=50_000)}
    )
    frame["y"] = 2 * frame.x + rng.normal(size=50_000)
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    x, y = (frame[["x", "y"]] - frame.groupby("g").transform("mean")).to_numpy().T
    race(
        contest,
        entrant,
        lambda: lambda: fastreg.fit_table(path, "y", categorical="g").coef_[-1],
        x @ y / (x @ x),
    )
