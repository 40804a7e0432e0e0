"""The accuracy promise, against exact arithmetic and NIST's certified values."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastreg
from oracle import Exact, digits
from samples import LAYOUTS, NIST_SETS, X0, Y0, fit_chunks, fit_whole, hard_problems, nist, problem

K, YEARS, COUNTER = np.arange(6.0), np.arange(2000.0, 2021), np.arange(100_000)
CASES = {
    "units": (np.c_[1e6 * K, K % 2], 3 + K + 10 * (K % 2), [3, 1e-6, 10]),
    "raw powers": (
        np.c_[YEARS, YEARS**2, YEARS**3],
        (YEARS - 2010) ** 3,
        [-8120601000, 12120300, -6030, 1],
    ),
    "offset": (1.7e9 + X0, Y0, [-3739999999.3, 2.2]),
    "huge": (1e160 * X0, Y0, [0.7, 2.2e-160]),
    "tiny": (1e-170 * X0, Y0, [0.7, 2.2e170]),
    "both ends": (2.0**1021 * X0, 2.0**1020 * Y0, [0.7 * 2.0**1020, 1.1]),
    "subnormal": (2.0**-1070 * X0, 2.0**-900 * Y0, [0.7 * 2.0**-900, 2.2 * 2.0**170]),
    "float32": (
        np.c_[10000 + COUNTER % 7, 20000 + COUNTER % 11].astype("f4"),
        (2 * (COUNTER % 7) - 3 * (COUNTER % 11) + 5).astype("f4"),
        [40005, 2, -3],
    ),
    "int32": ((50_000 * X0).astype("i4"), (50_000 * Y0).astype("i4"), [35000, 2.2]),
    "long int64": (2**62 + X0.astype("i8"), Y0, [0.7 - 2.2 * 2**62, 2.2]),
    "long uint64": (X0, 2**64 - 9 + Y0.astype("u8"), [2.0**64, 2.2]),
    "Python integers": ([[10**20 + k] for k in range(4)], Y0, [-2.2e20, 2.2]),
    "booleans": ([[False], [False], [True], [True]], Y0, [2, 4]),
    "view": (
        np.asfortranarray(np.c_[np.arange(9.0), np.arange(9.0) ** 2])[1:5],
        Y0,
        [1, -0.3, 0.5],
    ),
    "reversed": (X0[::-1], Y0[::-1], [0.7, 2.2]),
    "constant y": ([[1], [2], [3]], [0.1] * 3, [0.1, 0]),
}


@pytest.mark.parametrize("fit", [fit_whole, fit_chunks])
@pytest.mark.parametrize("case", CASES)
def test_inputs_that_break_other_libraries(backend, fit, case):
    X, y, theta = CASES[case]
    assert_allclose(fit(X, y, backend=backend).theta_, theta, rtol=1e-9 if len(y) > 99 else 1e-14)


@given(
    sample=hard_problems(),
    layout=st.sampled_from(sorted(LAYOUTS)),
    fit_intercept=st.booleans(),
    fit=st.sampled_from([fit_whole, fit_chunks]),
)
def test_the_promise_holds_on_random_hard_problems(backend, sample, layout, fit_intercept, fit):
    X, y, weights, repeats = sample
    truth = Exact(X, y, weights, fit_intercept=fit_intercept)
    X, y, weights = (v if v is None else v.repeat(repeats, 0) for v in (X, y, weights))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = fit(LAYOUTS[layout](X), y, weights, fit_intercept=fit_intercept, backend=backend)
    if caught:
        assert {w.category for w in caught} <= {fastreg.AccuracyWarning, fastreg.RankWarning}
        Z = X[::repeats].astype(float) / truth.x_sd.astype(float)
        assert np.linalg.cond(Z - fit_intercept * Z.mean(axis=0)) > 1e9
    else:
        assert truth.error(model) <= 1e-9


@pytest.mark.parametrize("alike", [1e-1, 1e-2, 3e-3, 1e-3, 1e-4, 1e-6, 1e-9])
def test_there_is_no_gap_between_the_fast_and_the_precise_pass(backend, rng, alike):
    X = rng.normal(size=(40, 1)) + alike * rng.normal(size=(40, 4))
    y = X @ [1, -2, 3, 0.5] + rng.normal(size=40)
    # Repeated rows repeat their rounding errors too, which is the worst case for a sum.
    for repeat in (np.repeat, lambda v, k, _: np.concatenate([v] * k)):
        model = fit_whole(repeat(X, 2000, 0), repeat(y, 2000, 0), backend=backend)
        assert Exact(X, y).error(model) <= 1e-9


def test_outliers_and_sorting_do_not_mislead_the_shift(backend):
    X, y = problem(30, 2)
    X[0], counts = 1e9, np.r_[1, np.full(29, 2000)]
    truth = Exact(X, y, counts)
    assert truth.error(fit_whole(X.repeat(counts, 0), y.repeat(counts), backend=backend)) <= 1e-9
    X[:-2], w = X[:-2] + 1e9, np.r_[np.full(28, 1e-30), 1, 2]
    model = fit_whole(X[:, :1].repeat(2000, 0), y.repeat(2000), w.repeat(2000), backend=backend)
    assert Exact(X[:, :1], y, w).error(model) <= 1e-9


def test_lost_digits_are_reported(backend, rng):
    X = (10**15 * rng.normal(size=(30, 1))).astype(np.int64) + rng.integers(-30, 30, (30, 3))
    y = rng.normal(size=30)
    with pytest.warns(fastreg.AccuracyWarning, match=r"only \d correct digits") as caught:
        model = fit_whole(X, y, backend=backend)
    stated = int(str(caught[0].message).split("only ")[1][0])
    assert Exact(X, y).error(model) <= 10.0**-stated


def test_a_coefficient_beyond_float64_is_refused(backend):
    with pytest.raises(ValueError, match="beyond the range of float64"):
        fit_whole(1e-200 * X0, 1e200 * Y0, backend=backend)


def test_weights_equal_repeated_rows(backend, rng):
    X, y = problem(5000, 9)
    w = rng.integers(0, 4, len(y))
    repeated = fit_whole(X.repeat(w, 0), y.repeat(w), backend=backend)
    assert_allclose(fit_whole(X, y, w, backend=backend).theta_, repeated.theta_, rtol=1e-11)


@pytest.mark.parametrize("targets", [1, 2, 7])
def test_several_targets_equal_separate_fits(backend, rng, targets):
    X, _ = problem(5000, 6)
    Y = X @ rng.normal(size=(6, targets)) + rng.normal(size=(5000, targets)) * np.arange(targets)
    model = fit_whole(X, Y, backend=backend)
    assert model.predict(X[:3]).shape == (3, targets)
    assert_allclose(model.theta_, [fit_whole(X, y).theta_ for y in Y.T], rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", NIST_SETS)
def test_nist(backend, data, name):
    X, y, intercept, certified = nist(data, name)
    model = fit_whole(X, y, fit_intercept=intercept, backend=backend)
    assert digits(model.theta_, certified["coefficients"]) >= (7.5 if name == "Filip" else 13)


@pytest.mark.parametrize("name", NIST_SETS)
def test_nist_with_half_a_million_rows(native, data, name):
    X, y, intercept, certified = nist(data, name)
    rows = np.tile(np.arange(len(y)), -(-500_000 // len(y)))
    for order in (rows, np.sort(rows)):
        model = fit_whole(X[order], y[order], fit_intercept=intercept, backend=native)
        assert digits(model.theta_, certified["float64_design_exact_coefficients"]) >= 9
