"""Dependent columns: the least-norm slopes, and a warning that names the columns."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fastreg import RankWarning
from oracle import Exact
from samples import Y0, fit_chunks, fit_whole, problem

CELSIUS = np.array([0.1, 0.2, 0.4, 0.7])
CASES = {
    "all dummies": (np.eye(3)[[0, 0, 1, 1, 2, 2]], [1, 3, 4, 6, 10, 12], [-4, -1, 5], 2),
    "up to rounding": (np.c_[CELSIUS, CELSIUS + 273.15], Y0, [115 / 21] * 2, 1),
    "constant": (np.c_[[0.0, 1, 2], [0.1] * 3], [0.1, 0.2, 0.7], [0.3, 0], 1),
    "constant up to rounding": (np.c_[[0, 1, 2], [0.3, 0.1 + 0.2, 0.3]], [1, 2, 7], [3, 0], 1),
    "zeros": (np.c_[np.zeros(4), np.arange(4)], Y0, [0, 2.2], 1),
    "few rows": (np.array([[1, 0, 2], [0, 1, 4]]), [1, 7], [-1, 1, 2], 1),
    "one row": (np.array([[1.5, 2]]), [7], [0, 0], 0),
}


@pytest.mark.parametrize("fit", [fit_whole, fit_chunks])
@pytest.mark.parametrize("repeats", [1, 9000])
@pytest.mark.parametrize("case", CASES)
def test_dependent_columns_get_the_least_norm(backend, fit, repeats, case):
    X, y, slopes, rank = CASES[case]
    with pytest.warns(RankWarning) as caught:
        model = fit(X.repeat(repeats, 0), np.repeat(y, repeats), backend=backend)
    assert len(caught) == 1
    assert model.rank_ == rank
    assert_allclose(model.coef_, slopes, rtol=1e-11, atol=1e-14)
    assert_allclose(model.intercept_, np.mean(y) - X.mean(axis=0) @ slopes, rtol=1e-11)


def test_the_warning_names_just_the_dependent_columns_at_the_callers_line(backend):
    X, y = problem(50, 3)
    frame = pd.DataFrame({"a": X[:, 0], "tiny": 1e-12 * X[:, 1], "b": X[:, 2]})
    with pytest.warns(RankWarning, match="dependent: 'a', 'b', 'sum'\\.") as caught:
        model = fit_whole(frame.assign(sum=frame.a + frame.b), y, backend=backend)
    assert caught[0].filename.endswith("samples.py")
    assert_allclose(model.coef_[1], fit_whole(frame, y).coef_[1], rtol=1e-11)


def test_the_order_of_the_columns_does_not_matter(backend):
    X, y = problem(20, 2)
    X = np.c_[X, 0.3 * X[:, 0] + 1e4, X @ [1e-3, 7]]
    fits = []
    for order in map(list, permutations(range(4))):
        with pytest.warns(RankWarning, match="rank 2"):
            fits.append(fit_whole(X[:, order], y, backend=backend).coef_[np.argsort(order)])
    assert_allclose(fits, [fits[0]] * len(fits), rtol=1e-9)


def test_rounding_is_judged_by_the_stored_dtype(backend):
    X, y = problem(100, 1)
    X = np.c_[X, 1.8 * X + 32].astype(np.float32)
    with pytest.warns(RankWarning):
        assert fit_whole(X, y, backend=backend).rank_ == 1
    assert Exact(X, y).error(fit_whole(X.astype(float), y, backend=backend)) <= 1e-9


@given(
    seed=st.integers(0, 2**32),
    rows=st.integers(2, 14),
    rank=st.integers(1, 4),
    extra=st.integers(1, 4),
    reach=st.sampled_from([0, 6, 30]),
    fit_intercept=st.booleans(),
)
def test_exact_dependence_in_any_units(backend, seed, rows, rank, extra, reach, fit_intercept):
    rng = np.random.default_rng(seed)
    X = rng.integers(-9, 10, (rows, rank))
    X = rng.permutation(np.c_[X, X @ rng.integers(-1, 3, (rank, extra))], axis=1)
    X, y = X * 2.0 ** rng.integers(-reach, reach + 1, rank + extra), rng.normal(size=rows)
    truth = Exact(X, y, fit_intercept=fit_intercept)
    with pytest.warns(RankWarning):
        model = fit_whole(X, y, fit_intercept=fit_intercept, backend=backend)
    assert model.rank_ == truth.rank
    assert truth.error(model) <= 1e-9


def test_far_more_columns_than_rows(backend, rng):
    X, y = rng.normal(size=(25, 400)), rng.normal(size=25)
    with pytest.warns(RankWarning, match="rank 24 but 400 columns.* and 388 more"):
        model = fit_whole(X, y, backend=backend)
    assert_allclose(model.coef_, np.linalg.lstsq(X - X.mean(0), y - y.mean())[0], atol=1e-13)


def test_a_column_of_ones_is_ordinary_without_an_intercept(backend):
    model = fit_whole(np.c_[np.ones(4), np.arange(4)], Y0, fit_intercept=False, backend=backend)
    assert_allclose(model.theta_, [0.7, 2.2], rtol=1e-15)
    assert model.intercept_ == 0
