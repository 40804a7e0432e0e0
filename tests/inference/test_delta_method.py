"""Coefficients by name, and functions of them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastreg import ols
from panels import panel


@pytest.fixture(scope="module")
def summary():
    return ols("y ~ x + d", panel().eval("y = y + 9"), cluster="worker").summary(level=0.9)


def test_a_term_by_name(summary):
    found = summary["d"]
    for name in ["coef", "std_error", "t", "p", "ci_low", "ci_high"]:
        assert_allclose(getattr(found, name), getattr(summary, name)[2])
    assert repr(found).startswith(
        f"{found.coef:.6g}, with a standard error of {found.std_error:.4g}"
    )
    with pytest.raises(KeyError, match="no term 'e'; there are intercept, x, d"):
        summary["e"]


@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("x / intercept", lambda a, x, d: x / a),
        ("exp(d) - 1", lambda a, x, d: np.exp(d) - 1),
        ("-x / (2*d)", lambda a, x, d: -x / (2 * d)),
        ("x**d + sqrt(x)*log(d)", lambda a, x, d: x**d + np.sqrt(x) * np.log(d)),
        ("(-x)**2 + log1p(d) + asinh(x)", lambda a, x, d: x**2 + np.log1p(d) + np.arcsinh(x)),
        (
            "sin(x)*cos(d) + log10(x) - log2(d)",
            lambda a, x, d: np.sin(x) * np.cos(d) + np.log10(x) - np.log2(d),
        ),
        ({"x": 0.25, "d": -3}, lambda a, x, d: x / 4 - 3 * d),
    ],
)
def test_the_gradient_is_that_of_a_complex_step(summary, text, function):
    gradient = function(*(summary.coef + 1e-30j * np.eye(3)).T).imag * 1e30
    found = summary.estimate(text)
    assert_allclose(found.coef, function(*summary.coef), 1e-13)
    assert_allclose(found.std_error**2, gradient @ summary.vcov @ gradient, 1e-10)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("log(-x)", "finite"),
        ("x / 0", "finite"),
        ("x > d", "no term|not arithmetic"),
        ("floor(x)", "not arithmetic"),
        ({"e": 1}, "no term 'e'"),
        ({"x": np.nan}, "finite number"),
    ],
)
def test_refusals(summary, text, message):
    with pytest.raises(ValueError, match=message):
        summary.estimate(text)


def test_a_wald_test_stays_linear(summary):
    with pytest.raises(ValueError, match="not linear"):
        summary.test("x / d = 1")
