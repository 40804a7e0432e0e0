"""What each library gives on small windows and groups whose right slopes are known."""

import warnings
from collections.abc import Callable
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import polars_ds
import polars_ols
from statsmodels.regression.rolling import RollingOLS

import fastreg
from test_many import slopes_of

NAN = np.nan
Slopes = Callable[[], Any]
# x, y, and the slopes of the last windows of three rows, of which two must be present.
WINDOWS = {
    "An outlier has left": ([1, 2, 1e9, 3, 5, 4, 7, 6], [3, 5, 0, 7, 11, 9, 15, 13], [2, 2, 2]),
    "Timestamps": (1.7e9 + np.arange(6), [1, 3, 5, 7, 9, 11], [2, 2, 2]),
    "A constant stretch": ([0.3, 0.7, 0.1, 0.1, 0.1, 0.1, 0.5], range(1, 8), [NAN, NAN, 3.75]),
    "A gap": ([1, 2, 4, 3, 5, 8, 6], [1, 4, 2, NAN, 9, 3, 7], [7, -2, -2]),
    "A long gap": ([1, 2, 4, 3, 5, 8, 6, 9], [1, 4, 2, NAN, NAN, NAN, 7, 5], [NAN, NAN, -2 / 3]),
}


def windows(x: np.ndarray, y: np.ndarray) -> dict[str, Slopes]:
    frame = pl.DataFrame({"x": x, "y": y}, nan_to_null=True)
    paired = frame.with_columns(x=pl.when(pl.col("y").is_not_null()).then("x"))
    few, known = {"window_size": 3, "min_samples": 2}, pd.Series(x + 0 * y).rolling(3, 2)
    rolling = polars_ols.RollingKwargs(window_size=3, min_periods=2, null_policy="drop_window")
    skipping = {"min_valid_rows": 2, "null_policy": "skip"} if np.isnan(y).any() else {}

    def plug_in(slopes: pl.Expr) -> list[float]:
        found = frame.select(b=slopes)["b"][-3:]
        return [slopes_of(found[k : k + 1], 1)[0, 0] for k in range(3)]

    return {
        "fastreg": lambda: fastreg.fit_rolling(x, y, 3, min_rows=2, missing="drop").coef_[:, 0],
        "polars": lambda: paired.select(
            pl.rolling_cov("x", "y", **few) / pl.col("x").rolling_var(**few)
        )["x"],
        "pandas": lambda: known.cov(pd.Series(y)) / known.var(),
        "polars-ds": lambda: plug_in(
            polars_ds.rolling_lin_reg("x", target="y", window_size=3, add_bias=True, **skipping)
        ),
        "polars-ols": lambda: plug_in(
            polars_ols.compute_rolling_least_squares(
                "y", "x", add_intercept=True, mode="coefficients", rolling_kwargs=rolling
            )
        ),
        "statsmodels": lambda: (
            RollingOLS(y, np.c_[x, np.ones(len(x))], 3, min_nobs=2).fit().params[:, 0]
        ),
    }


def flat_group() -> dict[str, Slopes]:
    frame = pl.DataFrame({"x": [0.1] * 3, "y": [1.0, 2, 4]})
    connection = duckdb.connect()
    connection.register("t", frame.to_arrow())
    x, y = frame["x"].to_numpy(), frame["y"].to_numpy()
    by_ols = polars_ols.compute_least_squares("y", "x", add_intercept=True, mode="coefficients")
    by_ds = polars_ds.lin_reg("x", target="y", add_bias=True)
    return {
        "fastreg": lambda: fastreg.fit_groups(x, y, [0] * 3).coef_[0],
        "polars": lambda: frame.select(pl.cov("x", "y") / pl.col("x").var())["x"],
        "DuckDB": lambda: connection.sql("SELECT regr_slope(y, x) FROM t").fetchall()[0],
        "polars-ds": lambda: slopes_of(frame.select(b=by_ds)["b"], 1)[0],
        "polars-ols": lambda: slopes_of(frame.select(b=by_ols)["b"], 1)[0],
    }


def shown(slopes: Any) -> str:
    return ", ".join(f"{slope:.3g}".replace("nan", "NaN") for slope in slopes)


def verdict(call: Slopes, right: list[float]) -> str:
    try:
        found = np.array(list(call()), float)[-len(right) :]
    except (Exception, pl.exceptions.PanicException) as error:
        return type(error).__name__
    return "right" if np.allclose(found, right, 1e-6, equal_nan=True) else shown(found)


def main() -> None:
    warnings.simplefilter("ignore")
    cases = {
        name: (windows(np.array(x, float), np.array(y, float)), right)
        for name, (x, y, right) in WINDOWS.items()
    }
    for name, (entrants, right) in (cases | {"A flat group": (flat_group(), [NAN])}).items():
        print(f"{name}: {shown(right)}")
        for entrant, call in entrants.items():
            print(f"  {entrant}: {verdict(call, right)}")


if __name__ == "__main__":
    main()
