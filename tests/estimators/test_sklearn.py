import pickle

import numpy as np
import pytest
import scipy
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import base, linear_model, metrics, model_selection, pipeline, preprocessing
from sklearn.utils.estimator_checks import estimator_checks_generator

import fastreg
from samples import problem

pytestmark = pytest.mark.unsanitized

NAMES = ["LinearRegression", "GradientDescent", "Ridge", "RidgeCV", "Lasso", "ElasticNet"]
NAMES += ["LassoCV", "ElasticNetCV"]


# The checks' tiny random problems are often dependent, or have no best alpha.
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", NAMES)
def test_estimator_checks(name, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    checks = list(estimator_checks_generator(getattr(fastreg, name)()))
    assert len(checks) > 50
    for estimator, check in checks:
        # scikit-learn cannot make this one check with an older SciPy.
        if "array_api" not in check.func.__name__ or not scipy.__version__.startswith("1.13"):
            check(estimator)


@pytest.mark.parametrize("name", NAMES)
def test_pipelines_searches_clones_and_pickles(name):
    X, y = problem(100, 12, noise=3)
    steps = pipeline.Pipeline(
        [("scale", preprocessing.StandardScaler()), ("model", getattr(fastreg, name)())]
    )
    search = model_selection.GridSearchCV(steps, {"model__fit_intercept": [False, True]}).fit(X, y)
    assert search.best_params_ == {"model__fit_intercept": True}
    scores = model_selection.cross_val_score(base.clone(search.best_estimator_), X, y)
    assert_allclose(scores.mean(), search.best_score_)
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


def test_weights_are_routed():
    X, y = problem(100, 3)
    theirs = linear_model.LinearRegression()
    with sklearn.config_context(enable_metadata_routing=True):
        theirs.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        scores = [
            model_selection.cross_val_score(model, X, y, params={"sample_weight": abs(y)})
            for model in (fastreg.LinearRegression(), theirs)
        ]
    assert_allclose(*scores)


def test_score_is_sklearns(backend):
    X, y = problem(100, 3)
    Y = np.c_[y, y**2, np.ones(100)]
    model = fastreg.LinearRegression(backend=backend).fit(X[:50], Y[:50])
    expected = metrics.r2_score(Y, model.predict(X), sample_weight=np.arange(100))
    assert_allclose(model.score(X, Y, np.arange(100)), expected)


@pytest.mark.parametrize(
    "name", ["LinearRegression", "Ridge", "Lasso", "ElasticNet", "LassoCV", "ElasticNetCV"]
)
def test_keywords_that_cannot_change_an_exact_answer_are_accepted(name, rng, tmp_path):
    given = {"solver": "saga", "random_state": np.random.RandomState(0), "copy_X": False}
    given |= {
        "selection": "random",
        "precompute": True,
        "warm_start": True,
        "max_iter": 999,
        "tol": 0.01,
    }
    known = getattr(linear_model, name)().get_params()
    options = {key: value for key, value in given.items() if key in known}
    X = rng.normal(size=(50, 3))
    y = 3 * X[:, 0] + rng.normal(size=50)
    getattr(fastreg, name)(**options).fit(X, y).save(tmp_path / "model.json")
    assert_allclose(
        fastreg.load(tmp_path / "model.json").theta_, getattr(fastreg, name)().fit(X, y).theta_
    )
