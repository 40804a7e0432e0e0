"""Sparse X gives what its dense equal does."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastreg
from oracle import Exact
from samples import fit_chunks, fit_whole, python_peak

pytestmark = pytest.mark.filterwarnings("ignore:the best alpha")


def scrambled(matrix):
    """With unsorted indices and some stored zeros."""
    matrix, rng = matrix.copy(), np.random.default_rng(0)
    for start, stop in zip(matrix.indptr, matrix.indptr[1:], strict=False):
        order = start + rng.permutation(stop - start)
        matrix.data[start:stop], matrix.indices[start:stop] = (
            matrix.data[order],
            matrix.indices[order],
        )
    return type(matrix)((matrix.data, matrix.indices, matrix.indptr), matrix.shape)


def with_long_indices(matrix):
    matrix.indices, matrix.indptr = matrix.indices.astype("i8"), matrix.indptr.astype("i8")
    return matrix


def in_halves(matrix):
    parts = (matrix.data.repeat(2) / 2, matrix.indices.repeat(2), 2 * matrix.indptr)
    return type(matrix)(parts, matrix.shape)


FORMS = {
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
    "coo": sparse.coo_array,
    "lil": sparse.lil_matrix,
    "bsr": sparse.bsr_array,
    "unsorted csr": lambda X: scrambled(sparse.csr_array(X)),
    "unsorted csc": lambda X: scrambled(sparse.csc_array(X)),
    "long csr": lambda X: with_long_indices(sparse.csr_array(X)),
    "long csc": lambda X: with_long_indices(sparse.csc_array(X)),
    "repeated entries": lambda X: in_halves(sparse.csc_array(X)),
}


def sample(rows, features, seed=0, dtype="f8", offset=1000):
    rng = np.random.default_rng(seed)
    X = rng.normal(2, 9, (rows, features)) * (rng.random((rows, features)) < 0.4)
    X[:, 0] = offset + 5 * rng.normal(size=rows)
    X = X.astype(dtype)
    return (
        X,
        (X - X[0]) @ rng.normal(size=features) + rng.normal(size=rows),
        rng.integers(0, 4, rows),
    )


def test_inputs_that_break_other_libraries(backend):
    X = [[1, 0, 1e8], [0, 1, 3e8], [0, 0, 2e8], [1, 0, 7e8], [0, 1, 5e8], [0, 0, 9e8]]
    model = fit_whole(sparse.csr_array(X), [4, 7, 3, 10, 9, 10], backend=backend)
    assert_allclose(model.theta_, [1, 2, 3, 1e-8], rtol=1e-13)
    X = np.c_[1.7e9 + np.arange(6), [1, 0, 0, 1, 0, 1]]
    assert_allclose(
        fit_whole(sparse.csr_array(X), X @ [2, 3], backend=backend).coef_, [2, 3], 1e-13
    )
    column, y = (
        sparse.csc_array(([1.0, 2, 4, -1], [0, 1, 2, 2], [0, 4]), (4, 1)),
        np.array([2, 4, 6, 0]),
    )
    for unit in (1, 1e-8):
        assert_allclose(
            fastreg.Lasso(0.1 * unit, backend=backend).fit(column, y * unit).coef_, 1.92 * unit
        )
    assert_array_equal(column.data, [1, 2, 4, -1])


@given(
    seed=st.integers(0, 2**32),
    form=st.sampled_from(sorted(FORMS)),
    dtype=st.sampled_from(["f8", "f4", "i2"]),
    size=st.sampled_from([1, 1, 2.0**-600, 2.0**600]),
    weighted=st.booleans(),
    fit_intercept=st.booleans(),
    in_chunks=st.booleans(),
)
def test_the_promise_holds(backend, seed, form, dtype, size, weighted, fit_intercept, in_chunks):
    X, y, w = sample(40, 4, seed, dtype, 1e9 if dtype == "f8" else 1000)
    X, w = X * size if dtype == "f8" else X, w if weighted else None
    model = fastreg.LinearRegression(fit_intercept=fit_intercept, backend=backend)
    for rows in [slice(0, 15), slice(15, 40)] if in_chunks else [slice(None)]:
        model.partial_fit(FORMS[form](X[rows]), y[rows], None if w is None else w[rows])
    assert Exact(X, y, w, fit_intercept=fit_intercept).error(model) <= 1e-9


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_every_function_matches_the_dense_one(backend, form, dtype):
    X, y, w = sample(300, 7, dtype=dtype)
    S, theta = FORMS[form](X), np.linspace(-1, 1, 8)
    options = {"sample_weight": w, "backend": backend}
    descent = options | {"method": "gd", "precompute": False, "max_iter": 9, "tol": None}
    model = fastreg.fit(X, y, **options)
    for call in [
        lambda X: np.hstack(fastreg.cost_and_gradient(X, y, theta, **options)),
        lambda X: fastreg.predict(X, [theta, -theta], backend=backend),
        lambda X: fastreg.fit(X, y, **descent).theta_,
        lambda X: fastreg.fit(X, y, scale="range", **descent).theta_,
        lambda X: (
            fastreg.fit(X, y, **options).summary(cov="HC3", X=X, y=y, sample_weight=w).std_error
        ),
        lambda X: model.summary(cov="HC1", X=X, y=y, sample_weight=w).std_error,
        lambda X: model.predict_interval(X, sample_weight=np.ones(X.shape[0])),
        lambda X: model.score(X, y, w),
        lambda X: fastreg.standardize(X)[0],
    ]:
        assert_allclose(call(S), call(X), rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("form", ["csr", "unsorted csc"])
@pytest.mark.parametrize("shape", [(200, 6), (30, 120)])
@pytest.mark.parametrize(
    "model",
    [
        fastreg.Ridge(),
        fastreg.Ridge(positive=True),
        fastreg.Lasso(0.5),
        fastreg.ElasticNet(0.5),
        fastreg.RidgeCV([1, 100, 1e4]),
        fastreg.RidgeCV([1, 100, 1e4], cv=None),
        fastreg.LassoCV(alphas=8, eps=0.03, cv=3),
    ],
    ids=repr,
)
def test_every_estimator_matches_the_dense_one(model, shape, form):
    X, y, w = sample(*shape)
    assert_allclose(model.fit(FORMS[form](X), y, w).theta_, model.fit(X, y, w).theta_, 1e-8, 1e-10)


@pytest.mark.parametrize("fit", [fit_whole, fit_chunks])
def test_a_full_one_hot_block_and_an_empty_column(backend, fit):
    X, y = np.eye(4)[[0, 0, 1, 1, 2, 2]], np.array([1, 3, 4, 6, 10, 12])
    with pytest.warns(fastreg.RankWarning, match="rank 2"):
        assert_allclose(fit(sparse.csr_array(X), y, backend=backend).coef_, [-4, -1, 5, 0])


@pytest.mark.parametrize("form", ["csr", "csc"])
@pytest.mark.parametrize("are_counts", [True, False])
def test_any_thread_count_gives_the_same_bits(native, form, are_counts):
    X, y, _ = sample(40_000, 40, dtype="i4" if are_counts else "f8", offset=0)
    S, descent = FORMS[form](X), {"method": "gd", "precompute": False, "max_iter": 3, "tol": None}

    def results(X, n_jobs):
        fits = fastreg.fit(X, y, n_jobs=n_jobs), fastreg.fit(X, y, n_jobs=n_jobs, **descent)
        return np.hstack([fits[0].theta_, fits[1].theta_, fits[0].predict(X)])

    assert_array_equal(results(S, 1), results(S, 3))
    assert_allclose(results(S, 2), results(X, 2), rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize(
    ("name", "place", "value"),
    [
        ("indices", 3, 7),
        ("indices", 3, -1),
        ("indptr", 2, 99_999),
        ("indptr", 0, 1),
        ("indptr", -1, 99_999),
    ],
)
def test_a_malformed_matrix_is_refused(name, place, value):
    X, y, _ = sample(20, 7)
    S = sparse.csr_array(X)
    getattr(S, name)[place] = value
    with pytest.raises(ValueError, match="malformed"):
        fastreg.fit(S, y)
    S = sparse.coo_array(X)
    S.row[0] = 20
    with pytest.raises(ValueError, match="malformed"):
        fastreg.predict(S, np.zeros(8))


@pytest.mark.parametrize("form", ["csr", "csc"])
def test_a_bad_value_is_placed(backend, form):
    X, y, _ = sample(20, 7)
    X[11, 2] = X[12, 1] = np.nan
    for call in (fastreg.fit, lambda X, y, **k: fastreg.predict(X, np.zeros(8), **k)):
        with pytest.raises(ValueError, match=r"NaN.*row 11, column 2"):
            call(FORMS[form](X), y, backend=backend)


def huge(rng, twin=False):
    columns = np.c_[np.arange(60_000) % 10_100, rng.integers(0, 10_100, (60_000, 3))].ravel()
    X = sparse.coo_array((rng.normal(1, 1, 240_000), (np.arange(240_000) // 4, columns)))
    X = sparse.hstack([X, 1.7e9 + rng.normal(size=(60_000, 1)), *[X.tocsc()[:, :1]] * twin], "csr")
    slopes = rng.normal(size=X.shape[1])
    return (
        X,
        slopes,
        X[:, :10_100] @ slopes[:10_100] + (X[:, [10_100]].toarray()[:, 0] - 1.7e9) * slopes[10_100],
    )


def test_past_the_limit_conjugate_gradients_keep_nine_digits(rng):
    X, slopes, y = huge(rng)
    model = fit_whole(X, y)
    assert model.rank_ == 10_101
    assert abs(model.coef_ - slopes).max() < 1e-7
    ridge = fastreg.Ridge(3.0).fit(X, y)
    assert_allclose((X.T @ (y - ridge.predict(X)))[:-1], 3 * ridge.coef_[:-1], atol=1e-7)
    assert python_peak(lambda: fastreg.Ridge().fit(X, y)) < 3 * X.data.nbytes
    for needs_a_matrix in (model.summary, lambda: model.partial_fit(X, y)):
        with pytest.raises(ValueError, match="limit is 10,000"):
            needs_a_matrix()


def test_past_the_limit_dependent_columns_are_named(rng):
    X, slopes, y = huge(rng, twin=True)
    with pytest.warns(fastreg.RankWarning, match=r"'x0', 'x10101'\..*standardized"):
        assert_allclose(fit_whole(X, y).coef_[[0, -1]], slopes[0] / 2, atol=1e-7)


@pytest.mark.parametrize("alpha", [2.5e-3, 3e-4])
def test_past_the_limit_the_lasso_is_optimal(rng, alpha):
    X, _, y = huge(rng)
    X = X[:, :-1]
    model = fastreg.Lasso(alpha).fit(X, y)
    downhill, active = X.T @ (y - model.predict(X)) / len(y), model.coef_ != 0
    assert abs(downhill).max() < alpha * (1 + 1e-6)
    assert_allclose(downhill[active], alpha * np.sign(model.coef_[active]), rtol=1e-6)


def test_past_the_limit_ridge_cv_scores_as_refitting_would(rng):
    X, _, y = huge(rng)
    model = fastreg.RidgeCV([1.0, 30.0], cv=[(np.arange(50_000), np.arange(50_000, 60_000))]).fit(
        X, y
    )
    refitted = [
        fastreg.Ridge(a).fit(X[:50_000], y[:50_000]).score(X[50_000:], y[50_000:]) for a in (1, 30)
    ]
    assert_allclose(model.cv_scores_, refitted, rtol=1e-4)


@pytest.mark.parametrize("largest", [1, 20, 30_000])
def test_long_sums_of_small_integers_of_either_sign(rng, largest):
    X = rng.integers(-largest, largest + 1, (60_000, 12)) * (rng.random((60_000, 12)) < 0.4)
    X[:, :4] = abs(X[:, :4])
    slopes = np.arange(12.0) - 5
    for n_jobs in (1, 3):
        model = fastreg.fit(sparse.csr_array(X * 1.0), X @ slopes + 7, n_jobs=n_jobs)
        assert_allclose(model.theta_, np.r_[7, slopes], atol=1e-9)
