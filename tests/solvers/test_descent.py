import pickle
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastreg
from fastreg import ConvergenceWarning, DivergenceError, GradientDescent
from oracle import Exact
from samples import BASE, X0, Y0, hard_problems, problem


@pytest.fixture(params=[True, False], ids=["moments", "rows"])
def descent(request, backend):
    return lambda **options: GradientDescent(precompute=request.param, backend=backend, **options)


def textbook_descent(X, y, w, start, rate, steps, scale, fit_intercept):
    """The path of θ in the caller's units, and the costs."""
    mean = np.average(X, 0, w) * (fit_intercept and scale is not None)
    spread = {
        "std": np.sqrt(np.average((X - mean) ** 2, 0, w)),
        "range": np.ptp(X[w > 0], axis=0),
        None: np.ones(X.shape[1]),
    }[scale]
    Z = np.c_[np.full(len(y), float(fit_intercept)), (X - mean) / spread]
    theta, path, costs = np.r_[start[0] + mean @ start[1:], start[1:] * spread], [], []
    for _ in range(steps + 1):
        residual = Z @ theta - y
        path.append(np.r_[theta[0] - mean @ (theta[1:] / spread), theta[1:] / spread])
        costs.append(np.average(residual**2, weights=w) / 2)
        theta = theta - rate * Z.T @ (w * residual) / w.sum()
    return np.array(path)[:, 1 - fit_intercept :], costs


@pytest.mark.parametrize("scale", ["std", "range", None])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("features", [1, 3, 17])
def test_each_step_is_the_textbook_one(descent, rng, scale, fit_intercept, features):
    X, y = problem(301, features)
    w, start = rng.integers(0, 4, len(y)), rng.normal(size=features + 1)
    X[w == 0] *= 100
    start[0] *= fit_intercept
    options = {"scale": scale, "fit_intercept": fit_intercept, "record_path": True, "tol": None}
    model = descent(initial_theta=start[1 - fit_intercept :], max_iter=25, **options).fit(X, y, w)
    path, costs = textbook_descent(X, y, w, start, model.learning_rate_, 25, scale, fit_intercept)
    assert model.n_iter_ == 25
    assert_allclose(model.theta_history_, path, rtol=1e-9, atol=1e-10)
    assert_allclose(model.cost_history_, costs, rtol=1e-10)
    assert_allclose(model.theta_, model.theta_history_[-1], rtol=1e-14)
    assert costs[-1] < costs[0]


@pytest.mark.parametrize("scale", ["std", "range"])
@pytest.mark.parametrize("noise", [0, 1])
def test_it_converges_to_the_normal_equation(descent, scale, noise):
    X, y = problem(500, 6, noise=noise)
    model = descent(scale=scale).fit(X, y)
    assert model.converged_
    assert len(model.cost_history_) == model.n_iter_ + 1
    assert not hasattr(model, "theta_history_")
    assert_allclose(model.theta_, fastreg.fit(X, y).theta_, rtol=1e-6)


@pytest.mark.parametrize(
    ("X", "y", "slope"),
    [
        (X0, Y0 + 1.7e9, 2.2),
        (X0 + 1.7e9, Y0, 2.2),
        (X0 * 1e160, Y0, 2.2e-160),
        (X0 * 1e-160, Y0 * 1e-170, 2.2e-10),
        (X0.astype(">i4"), Y0.astype("f2"), 2.2),
    ],
)
def test_offsets_and_units_do_not_matter(descent, X, y, slope):
    assert descent().fit(X, y).coef_ == pytest.approx([slope], rel=1e-6, abs=0)


def test_a_far_start_does_not_stop_it_early(descent):
    assert_allclose(descent(initial_theta=[1e12, -1e12]).fit(X0, Y0).theta_, BASE, rtol=1e-7)


def test_constant_and_dependent_columns_converge_quietly(descent):
    X = np.c_[X0, 2 * X0, np.full(4, 0.1)]
    model = descent().fit(X, Y0)
    assert_allclose(model.predict(X), BASE[0] + BASE[1] * X0[:, 0], rtol=1e-7)
    assert model.coef_[2] == 0


def test_a_constant_target_converges(descent):
    assert_allclose(descent(initial_theta=[1, 1]).fit(X0, [0.1] * 4).theta_, [0.1, 0], atol=1e-13)


def test_divergence_states_the_stable_rate(descent):
    model = descent().fit(X0, Y0)
    before = model.theta_
    with pytest.raises(DivergenceError, match=r"stable below 5\.7e-5") as caught:
        model.set_params(learning_rate=0.01, scale=None).fit(100 * X0, Y0)
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, ArithmeticError)
    assert str(error) == str(caught.value)
    assert error.cost_history[0] == 11.25 < error.cost_history[-1]
    assert_array_equal(model.theta_, before)


@pytest.mark.parametrize("rate", [2.01, 1e300])
def test_slow_and_sudden_divergence_are_caught(descent, rate):
    with pytest.raises(DivergenceError, match="stable below 2"):
        descent(learning_rate=rate, tol=None).fit(X0, Y0)


def test_a_stalled_run_is_not_called_converged(descent):
    with pytest.warns(ConvergenceWarning, match="1,000 steps"):
        model = descent(learning_rate=5e-5, scale=None, max_iter=1000).fit(100 * X0, Y0)
    assert not model.converged_


def test_rounding_is_not_called_divergence(descent):
    X, y = problem(100, 3, noise=0)
    model = descent(max_iter=600, tol=None).fit(X + 1e6, y + 1e9)
    assert_allclose(model.coef_, fastreg.fit(X + 1e6, y + 1e9).coef_, rtol=1e-9)


def test_long_runs_keep_their_whole_history():
    options = {"learning_rate": 1e-5, "tol": None, "record_path": True}
    model = GradientDescent(max_iter=140_000, **options).fit(X0, Y0)
    left = (1 - 1e-5) ** np.arange(140_001)
    assert_allclose(model.theta_history_, np.outer(1 - left, BASE), rtol=1e-8)
    assert np.all(np.diff(model.cost_history_) < 0)
    assert GradientDescent(max_iter=10**15).fit(X0, Y0).converged_


def test_more_features_than_the_limit_need_no_matrix(rng):
    X, y = rng.normal(size=(20, 10_001)), rng.normal(size=20)
    assert_allclose(GradientDescent().fit(X, y).predict(X), y, atol=1e-6)


def test_progress_shows_the_cost_and_changes_nothing(descent, capsys):
    shown = descent(progress=True).fit(X0, Y0)
    assert "cost=0.225" in capsys.readouterr().err
    assert_array_equal(shown.cost_history_, descent().fit(X0, Y0).cost_history_)


def test_a_flat_valley_is_not_called_converged(descent, rng):
    start, duration = 1.7e9 + rng.uniform(0, 3e8, 1000), rng.uniform(0, 0.5, 1000)
    X, y = np.c_[start, start + duration], 10 * duration + 0.01 * rng.normal(size=1000)
    with pytest.warns(ConvergenceWarning, match="flat valley.*use LinearRegression"):
        assert not descent().fit(X, y).converged_


def test_a_column_that_is_lost_to_its_dtype_is_named(descent):
    X = (1.7e9 + np.arange(600.0)).astype("f4")[:, None]
    with pytest.warns(fastreg.RankWarning, match="'x0' vary no more than the rounding"):
        descent().fit(X, X[:, 0].astype("f8") - 1.7e9)
    with pytest.warns(fastreg.RankWarning, match="'x0' vary no more than the rounding"):
        fastreg.standardize(X)


@given(sample=hard_problems(), fit_intercept=st.booleans(), scale=st.sampled_from(["std", "range"]))
def test_converged_means_right(descent, sample, fit_intercept, scale):
    X, y, weights, _ = sample
    model = descent(fit_intercept=fit_intercept, scale=scale, max_iter=200)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            model.fit(X, y, weights)
        except ValueError as error:
            assert "too large" in str(error) or "beyond the range" in str(error)
            return
    assert model.converged_ or ConvergenceWarning in {w.category for w in caught}
    if not caught:
        assert Exact(X, y, weights, fit_intercept=fit_intercept).error(model) <= 1e-6
