"""More columns than rows, with no n × n matrix, gives what the n × n solver does."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastreg
from oracle import Exact, ExactElastic
from samples import fit_chunks, problem, python_peak


@pytest.fixture(autouse=True)
def _wide_from_the_start(monkeypatch):
    """So that the exact solver can keep up."""
    monkeypatch.setattr("fastreg._base.thresholds.CHEAP_FEATURES", 0)


def messages(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return call(), [str(warning.message) for warning in caught]


@given(
    seed=st.integers(0, 2**32),
    rank=st.sampled_from([2, 9]),
    reach=st.sampled_from([0, 0, 8, 30]),
    offset=st.sampled_from([0, 2**20]),
    alpha=st.sampled_from([0, 0, 1e-9, 1]),
    weighted=st.booleans(),
    fit_intercept=st.booleans(),
)
def test_the_promise_and_the_warning_hold(
    backend, seed, rank, reach, offset, alpha, weighted, fit_intercept
):
    rng = np.random.default_rng(seed)
    X = rng.integers(-5, 6, (6, rank)) @ rng.integers(-3, 4, (rank, 9)) + offset
    X[:, 0] = [1, 0, 0, 0, 0, 0]
    X, y = X * 2.0 ** rng.integers(-reach, reach + 1, 9), rng.normal(size=6)
    w = np.array([1, 0, 2, 0.5, 3, 1]) if weighted else None
    options = {"fit_intercept": fit_intercept, "backend": backend}
    model, said = messages(lambda: fastreg.Ridge(alpha, **options).fit(X, y, w))
    _, expected = messages(
        lambda: fit_chunks(X, y, w, cuts=[], model=fastreg.Ridge(alpha, **options))
    )
    if not any("correct digits" in message for message in said):
        assert Exact(X, y, w, fit_intercept=fit_intercept, alpha=alpha).error(model) <= 1e-9
        assert said == [message for message in expected if "correct digits" not in message]


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_the_working_set_reaches_the_minimum(native, positive, l1_ratio):
    X, y = problem(25, 700)
    X[:, 1] = X[:, 0]
    alphas, coef, intercept = fastreg.lasso_path(
        X, y, alphas=25, l1_ratio=l1_ratio, positive=positive
    )
    downhill = X.T @ (y[:, None] - X @ coef - intercept) / 25 - (1 - l1_ratio) * alphas * coef
    assert ((downhill if positive else abs(downhill)) <= l1_ratio * alphas + 1e-10).all()
    assert abs((downhill - l1_ratio * alphas * np.sign(coef))[coef != 0]).max() < 1e-10


def test_a_wide_lasso_on_close_columns_is_exact(backend):
    X, y = problem(8, 12)
    X[:, 6:] = X[:, :6] + 1e-7 * X[:, 6:]
    model = fastreg.Lasso(1e-9, backend=backend).fit(X, y)
    assert ExactElastic(X, y, l1=1e-9, guess=model.coef_).error(model) <= 1e-9


def test_no_large_matrix_is_made(rng):
    X, y = rng.normal(size=(5, 30_000)), rng.normal(size=5)
    with pytest.warns(fastreg.RankWarning, match="rank 4 but 30000 columns"):
        assert python_peak(lambda: fastreg.fit(X, y)) < 10 * X.nbytes
        model = fastreg.fit(X, y)
    assert_allclose(
        model.coef_, np.linalg.lstsq(X - X.mean(0), y - y.mean(), rcond=1e-9)[0], atol=1e-15
    )


@pytest.mark.filterwarnings("ignore::fastreg.RankWarning")
def test_a_wide_model_still_summarises_goes_on_and_saves(tmp_path):
    X, y = problem(60, 20)
    few = X[:8].copy()
    model = fastreg.fit(few, y[:8])
    few[:] = 0
    model.save(tmp_path / "model.json")
    loaded = fastreg.load(tmp_path / "model.json")
    assert_allclose(loaded.predict(X), model.predict(X))
    with pytest.raises(ValueError, match="no more rows than columns"):
        loaded.partial_fit(X[8:], y[8:])  # Its sums would have given the rows away.
    assert model.summary().df_residual == 0
    assert_allclose(model.partial_fit(X[8:], y[8:]).theta_, fastreg.fit(X, y).theta_, rtol=1e-9)
