"""cost, gradient, predict and standardize, and the textbook's values."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg
from samples import X0, Y0, problem

WALLS = [5000, 5000, 2800, 350, 8851, 117], [4500, 50000, 21600, 38400, 120000, 252]
WALLS_THETA = [2573.2426335264154, 9.915568505237431]


def test_walls(backend):
    model = fastreg.fit(*WALLS, backend=backend)
    assert_allclose(model.theta_, WALLS_THETA, rtol=1e-15)
    assert model.predict(3169) == pytest.approx(33995.679, abs=1e-3)
    assert fastreg.predict(3169, [2573, 9.9]) == pytest.approx(33946.1)
    assert_allclose(fastreg.fit(*WALLS, method="gd", backend=backend).theta_, WALLS_THETA, 1e-7)


@pytest.mark.parametrize("precompute", [True, False])
def test_walls_by_unscaled_descent(backend, precompute):
    options = {"learning_rate": 3e-8, "max_iter": 100, "tol": None, "scale": None}
    model = fastreg.fit(*WALLS, method="gd", precompute=precompute, backend=backend, **options)
    assert_allclose(model.theta_, [0.004778951422979, 10.333088921338785], rtol=1e-12)
    assert fastreg.predict([3169], model) == pytest.approx([32745.56], abs=0.01)
    assert not model.converged_


def test_dollhouses(backend):
    x = [1, 2, 3]
    costs = [fastreg.cost(x, x, [0, slope], backend=backend) for slope in (0, 0.5, 1)]
    assert_allclose(costs, [7 / 3, 7 / 12, 0], rtol=1e-15)
    assert fastreg.fit(x, x, backend=backend).predict(10) == pytest.approx(10, rel=1e-15)


def test_stanford(backend, data):
    expected = json.loads((data / "stanford/expected.json").read_text())
    steps = {"method": "gd", "learning_rate": 0.01, "tol": None, "scale": None, "backend": backend}
    x, y = np.loadtxt(data / "stanford/ex1data1.txt", delimiter=",").T
    first = expected["ex1data1.txt"]
    assert_allclose(fastreg.cost(x, y, [-1, 2], backend=backend), first["cost_theta_m1_2"]["value"])
    model = fastreg.fit(x, y, max_iter=1500, **steps)
    assert_allclose(model.theta_, first["gd_alpha_0_01_steps_1500"]["theta"]["value"], rtol=1e-12)
    assert_allclose(model.cost_history_[0], first["cost_theta_0"]["value"], rtol=1e-14)

    table = np.loadtxt(data / "stanford/ex1data2.txt", delimiter=",")
    X, y, second = table[:, :2], table[:, 2], expected["ex1data2.txt"]
    price = fastreg.fit(X, y, backend=backend).predict([[1650, 3]])
    assert_allclose(price, second["price_1650_3"]["value"], rtol=1e-14)
    model = fastreg.fit(fastreg.standardize(X, ddof=1)[0], y, max_iter=400, **steps)
    course = second["normalised_ddof1"]["gd_alpha_0_01_steps_400"]["theta"]["value"]
    assert_allclose(model.theta_, course, rtol=1e-11)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("features", [1, 4, 19])
def test_the_gradient_matches_finite_differences(backend, rng, fit_intercept, features):
    X, y = problem(77, features)
    options = {"fit_intercept": fit_intercept, "sample_weight": rng.random(77), "backend": backend}
    theta = rng.normal(size=features + fit_intercept)
    cost, gradient = fastreg.cost_and_gradient(X, y, theta, **options)
    assert cost == fastreg.cost(X, y, theta, **options)
    assert_array_equal(gradient, fastreg.gradient(X, y, theta, **options))
    # The cost is quadratic, so central differences are exact at any step.
    slopes = [
        (fastreg.cost(X, y, theta + step, **options) - fastreg.cost(X, y, theta - step, **options))
        for step in np.eye(len(theta)) / 2
    ]
    assert_allclose(gradient, slopes, rtol=1e-10, atol=1e-10)


def test_columns_do_not_broadcast(backend):
    theta = np.array([[0.7], [2.2]])
    assert fastreg.cost(X0, Y0[:, None], theta[:, 0], backend=backend) == pytest.approx(0.225)
    cost, gradient = fastreg.cost_and_gradient(X0, Y0, theta, backend=backend)
    assert cost == pytest.approx(0.225)
    assert gradient.shape == (2, 1)


@pytest.mark.parametrize("size", [1e-320, 1e-200, 1e300])
def test_the_cost_ignores_the_scale_of_the_weights(backend, size):
    w = np.array([1, 2, 0, 4]) * size
    expected = fastreg.cost(X0[[0, 1, 1, 3, 3, 3, 3]], Y0[[0, 1, 1, 3, 3, 3, 3]], [1, 1])
    assert fastreg.cost(X0, Y0, [1, 1], sample_weight=w, backend=backend) == pytest.approx(expected)


def test_predict_takes_a_theta_for_each_target(backend):
    theta = np.array([[1.0, 2], [0, -1], [5, 0]])
    assert_array_equal(fastreg.predict(X0, theta, backend=backend), theta[:, 0] + X0 * theta[:, 1])
    assert_array_equal(fastreg.predict([1, 2], [3], fit_intercept=False, backend=backend), [3, 6])


def test_overflow_is_reported(backend):
    with pytest.warns(RuntimeWarning, match="overflow"):
        fastreg.cost(X0 * 1e200, Y0, [0, 1], backend=backend)
    with pytest.warns(RuntimeWarning, match="overflow"):
        fastreg.predict(X0 * 1e200, [0, 1e200], backend=backend)


@pytest.mark.parametrize("size", [1, 1e-170, 1e170])
def test_standardize(size):
    X = np.c_[problem(3000, 2)[0], np.full(3000, 0.1)]
    for options, spread in [({}, X.std(0)), ({"ddof": 1}, X.std(0, ddof=1))]:
        Z, mean, scale = fastreg.standardize(X * size, **options)
        assert_allclose(mean, X.mean(0) * size, rtol=1e-12)
        assert_allclose(scale, [*spread[:2] * size, 1], rtol=1e-13)
        assert_allclose(Z[:, :2], (X - X.mean(0))[:, :2] / spread[:2], atol=1e-12)
        assert not Z[:, 2].any()
    Z, mean, scale = fastreg.standardize(np.array([1, 2, 6]) * size, by="range")
    assert_allclose([*Z, mean / size, scale / size], [-0.4, -0.2, 0.6, 3, 5])


@pytest.mark.parametrize("rows", [900, 90_000])
def test_no_features_give_the_mean(backend, rng, rows, tmp_path):
    X, y = np.empty((rows, 0)), rng.normal(3, 2, rows)
    fastreg.fit(X, y, backend=backend).save(tmp_path / "mean.json")
    model = fastreg.load(tmp_path / "mean.json").set_params(backend=backend)
    for cov in ("classical", "HC1"):
        summary = model.summary(cov=cov, X=X, y=y)
        assert_allclose([*summary.coef, *summary.std_error], [y.mean(), y.std(ddof=1) / rows**0.5])
    assert_allclose(np.mean(model.predict_interval(X[:2]), axis=0), y.mean())
    assert model.score(X, y) == pytest.approx(0, abs=1e-12)
    assert_allclose(fastreg.fit(X, y, method="gd", backend=backend).theta_, [y.mean()])


def test_an_option_of_descent_names_its_method():
    with pytest.raises(TypeError, match=r'learning_rate.*method="gd"'):
        fastreg.fit(X0, Y0, learning_rate=0.01)
