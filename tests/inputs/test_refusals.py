"""Bad input is refused with its cause, and the estimator stays as it was."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import fastreg
from samples import X0, Y0

DAYS = np.arange(4).astype("datetime64[D]")
BAD_ROWS = {
    "y has a NaN.* row 2": (X0, [1, 3, np.nan, 8]),
    "X has infinity.* row 1, column 0": ([[0], [np.inf], [np.nan], [3]], Y0),
    "X has infinity, or a value too large.* row 3": ([[0], [1], [2], [10**400]], Y0),
    "y has a masked value at row 4": (np.r_[X0, [[4]]], np.ma.masked_equal([*Y0, -999], -999)),
    "X has a masked value at row 2, column 0": (np.ma.masked_equal(X0, 2), Y0),
    "X has a missing value at row 1": ([[0], [None], [2], [3]], Y0),
    "X has .*missing value at row 2, column 'a'": (
        pd.DataFrame({"a": pd.array([0, 1, None, 3], "Int64")}),
        Y0,
    ),
    "X has .*missing value at row 1, column 'b'": (pl.DataFrame({"b": [True, None] * 2}), Y0),
    "y has .*missing value at row 3": (X0, pa.chunked_array([[1, 3], [4, None]])),
    "X has '1' at row 1": ([[0], ["1"], [2], [3]], Y0),
    "X.* holds text": (X0.astype(str), Y0),
    "column 'city'": (pd.DataFrame({"city": list("abab")}), Y0),
    "column 'code' on, holds categories.*fit_table": (
        pd.DataFrame({"code": pd.Categorical([1, 2, 1, 2])}),
        Y0,
    ),
    "X.* unit is ambiguous": (DAYS[:, None], Y0),
    "column 'day' on, holds dates": (pl.DataFrame({"day": DAYS}), Y0),
    "y.* durations": (X0, DAYS - DAYS[0]),
    "Complex data": (X0 + 0j, Y0),
    "y is sparse": (X0, scipy.sparse.csr_array(X0)),
    "X is a lazy frame": (pl.LazyFrame({"a": Y0}), Y0),
    "share a name": (pd.DataFrame(np.c_[X0, Y0], columns=["a", "a"]), Y0),
    "unequal length": ([[0], [1, 2], [2], [3]], Y0),
    "X has 4 rows, but y has 3": (X0, Y0[:3]),
    "but sample_weight has 2": (X0, Y0, [1, 1]),
    "X must be 2-D": (X0[:, 0], Y0),
    "3 dimensions": (X0[None], Y0),
    "0 feature": (X0[:, :0], Y0),
    "y is None": (X0, None),
    "sample_weight has a negative weight, -1, at row 2": (X0, Y0, [1, 1, -1, 1]),
    "sample_weight has a NaN.* row 0": (X0, Y0, [np.nan, 1, 1, 1]),
    "sample_weight has infinity.* row 1": (X0, Y0, [1, np.inf, 1, 1]),
    "sample_weight must be 1-D": (X0, Y0, np.ones((4, 2))),
    "y has a NaN.* row 0": (X0, [np.nan, 3, 4, 8], [0, 1, 1, 1]),
    "indexes of X and y differ": (pd.DataFrame(X0), pd.Series(Y0)[::-1]),
    "indexes of y and sample_weight differ": (X0, pd.Series(Y0), pd.Series(Y0)[::-1]),
}


@pytest.mark.parametrize("cause", BAD_ROWS)
@pytest.mark.parametrize("backend", ["native", "numpy"])
def test_bad_rows(backend, cause):
    linear = fastreg.LinearRegression(backend=backend).fit(X0, Y0)
    descent = fastreg.GradientDescent(backend=backend, precompute=False).fit(X0, Y0)
    before = linear.theta_, descent.theta_
    for call in (linear.fit, linear.partial_fit, linear.score, descent.fit):
        with pytest.raises((ValueError, TypeError), match=cause):
            call(*BAD_ROWS[cause])
    assert_array_equal((linear.theta_, descent.theta_), before)


@pytest.mark.parametrize("method", ["normal", "gd"])
def test_nothing_to_fit(backend, method):
    with pytest.raises(ValueError, match="no rows"):
        fastreg.fit(X0[:0], Y0[:0], method=method, backend=backend)
    with pytest.raises(ValueError, match="sample_weight is zero"):
        fastreg.fit(X0, Y0, sample_weight=np.zeros(4), method=method, backend=backend)
    with pytest.raises(ValueError, match="sample_weight is zero"):
        fastreg.cost(X0, Y0, [0, 0], sample_weight=np.zeros(4), backend=backend)


@pytest.mark.parametrize(
    ("estimator", "option", "values"),
    [
        (fastreg.LinearRegression, "fit_intercept", ["no", None, 1]),
        (fastreg.LinearRegression, "n_jobs", [0, 1.5, "2", True]),
        (fastreg.LinearRegression, "backend", ["gpu", None]),
        (fastreg.GradientDescent, "learning_rate", [0, -1, np.nan, np.inf, "fast", None]),
        (fastreg.GradientDescent, "max_iter", [-1, 2.5, None]),
        (fastreg.GradientDescent, "tol", [-1, np.nan, "0"]),
        (fastreg.GradientDescent, "scale", ["minmax", True]),
        (fastreg.GradientDescent, "precompute", ["yes", None]),
        (fastreg.GradientDescent, "initial_theta", [[1], [1, 2, 3], [0, np.nan], np.ones((2, 2))]),
        (fastreg.Ridge, "alpha", [-1, np.nan, [1, 2]]),
        (fastreg.RidgeCV, "alphas", [[], [-1], [[1]]]),
        (fastreg.RidgeCV, "cv", [1, 3, "loo", [([0, 9], [1, 2])]]),
        (fastreg.Lasso, "max_iter", [0]),
        (fastreg.ElasticNet, "l1_ratio", [-0.1, 1.1]),
    ],
)
def test_bad_options(estimator, option, values):
    for value in values:
        with pytest.raises((ValueError, TypeError), match=option):
            estimator(**{option: value}).fit(X0, Y0)


def test_bad_calls_of_the_plain_functions():
    with pytest.raises(ValueError, match="method must be one of"):
        fastreg.fit(X0, Y0, method="sgd")
    with pytest.raises(ValueError, match="theta has 3 values, but needs 2"):
        fastreg.cost(X0, Y0, [1, 2, 3])
    with pytest.raises(ValueError, match="one target"):
        fastreg.gradient(X0, np.c_[Y0, Y0], [1, 2])
    with pytest.raises(ValueError, match="one target"):
        fastreg.fit(X0, np.c_[Y0, Y0], method="gd")
    with pytest.raises(ValueError, match="ddof"):
        fastreg.standardize([1.0], ddof=1)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_must_match_the_fit(frame):
    model = fastreg.fit(frame({"a": X0[:, 0], "b": Y0**2}), Y0)
    with pytest.raises(ValueError, match="order was 'a', 'b', and is 'b', 'a'"):
        model.predict(frame({"b": Y0, "a": Y0}))
    with pytest.raises(ValueError, match="new: 'c'; missing: 'b'"):
        model.predict(frame({"a": Y0, "c": Y0}))
    with pytest.raises(ValueError, match="expecting 2 features"):
        model.predict(X0)


@pytest.mark.parametrize("read", [fastreg.Moments.from_arrays, fastreg.Lasso().partial_fit])
def test_too_many_features_for_a_matrix_are_refused_before_any_read(read):
    rows = 10**9
    with pytest.raises(ValueError, match="limit is 10,000 for whatever needs an n × n matrix"):
        read(np.broadcast_to(1.0, (rows, 10_001)), np.broadcast_to(1.0, rows))
