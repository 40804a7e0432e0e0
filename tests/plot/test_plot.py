import io

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import fastreg
from fastreg import plot
from fastreg._models.reservoir import sample_of_rows
from samples import X0, Y0, problem, run_python

pytestmark = pytest.mark.unsanitized

pyplot.switch_backend("agg")


@pytest.fixture
def ax():
    """Whatever a test draws must also render."""
    ax = Figure().subplots()
    yield ax
    ax.figure.savefig(io.BytesIO())


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_fit_line_shows_the_data_the_line_and_the_band(ax):
    model = fastreg.fit(X0, Y0)
    assert plot.fit_line(model, X0, Y0, level=0.9, ax=ax) is ax
    assert_array_equal(ax.collections[0].get_offsets(), np.c_[X0, Y0])
    (x, line), (_, low), (_, high) = (line.get_data() for line in ax.lines)
    assert_allclose(line, 0.7 + 2.2 * x)
    assert_allclose([low, high], model.predict_interval(x[:, None], level=0.9))
    assert legend(ax) == ["fit", "90% prediction interval"]


def test_names_are_not_read_as_mathematics(ax):
    X, y = pd.DataFrame({"$x^$": X0[:, 0]}), pd.Series(Y0, name=r"$\no{$")
    plot.fit_line(fastreg.Ridge().fit(X, y), X, y, ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("$x^$", r"$\no{$")


def test_residuals(ax):
    plot.residuals(fastreg.fit(X0, Y0), X0, Y0, ax=ax)
    fitted = 0.7 + 2.2 * X0[:, 0]
    assert_allclose(ax.collections[0].get_offsets(), np.c_[fitted, Y0 - fitted])


@pytest.mark.parametrize("scale", [1, 0])
def test_many_rows_are_all_counted_in_cells(ax, scale):
    X, y = problem(100_000, 3)
    plot.residuals(fastreg.fit(X, y * scale), X, y * scale, ax=ax)
    assert ax.collections[0].get_array().sum() == 100_000


def test_cost_history_of_several_runs(ax):
    slow = fastreg.fit(X0, Y0, method="gd", learning_rate=0.1)
    with pytest.raises(fastreg.DivergenceError) as raised:
        fastreg.fit(X0, Y0, method="gd", learning_rate=3)
    plot.cost_history([slow, raised.value], ax=ax)
    assert legend(ax) == ["rate 0.1", "diverged"]
    assert_array_equal(ax.lines[0].get_ydata(), slow.cost_history_)
    plot.cost_history({"_$^$": raised.value, "list": [3, 2, 0]}, ax=ax)
    assert legend(ax) == ["_$^$, diverged", "list"]


@pytest.mark.parametrize("intercept", [True, False])
def test_the_bowl_holds_the_path_at_its_costs(ax, intercept):
    model = fastreg.fit(X0, Y0, method="gd", scale=None, record_path=True, fit_intercept=intercept)
    path = plot.cost_contour(model, X0, Y0, ax=ax).lines[0].get_xydata()
    assert_array_equal(path[:, 1 - intercept :], model.theta_history_)
    assert_allclose(ax.lines[-1].get_xydata(), [[0.7, 2.2]])
    space = plot.cost_surface(model, X0, Y0)
    assert_allclose(space.lines[0].get_data_3d()[2], model.cost_history_)
    pyplot.close(space.figure)


def test_refusals(ax):
    X, y = problem(20, 2)
    with pytest.raises(ValueError, match="for one feature, but X has 2"):
        plot.fit_line(fastreg.fit(X, y), X, y, ax=ax)
    with pytest.raises(ValueError, match="y has a NaN or missing value at row 2"):
        plot.residuals(fastreg.fit(X0, Y0), X0, [1, 2, np.nan, 4], ax=ax)
    with pytest.raises(ValueError, match="projection='3d'"):
        plot.cost_surface(fastreg.fit(X0, Y0), X0, Y0, ax=ax)
    with pytest.raises(TypeError, match="must be a GradientDescent"):
        plot.cost_history(fastreg.fit(X0, Y0), ax=ax)


def test_a_missing_extra_is_named():
    script = """
        import sys
        sys.modules["matplotlib"] = None
        try:
            import fastreg.plot
        except ImportError as error:
            print(error)
    """
    assert "fastreg-linear[plot]" in run_python(script)


def test_the_preview_of_a_stream_is_bounded_and_even():
    frame = dd.from_dict({"x": np.arange(1e6), "y": -np.arange(1e6)}, 10)
    x, y, _, is_whole = sample_of_rows(fastreg.ols("y ~ x", frame), frame, {})
    assert (len(x), is_whole) == (200_000, False)
    assert_array_equal(y, -x)
    assert_allclose(x.mean(), 500_000, rtol=0.01)


def test_a_path_and_its_cross_validation(ax):
    X, y = problem(80, 12, noise=3)
    alphas, coef, _ = fastreg.lasso_path(X, y, alphas=9)
    plot.path(alphas, coef, names=["$a$", *"_bcdefghijk"], ax=ax)
    assert sorted(line.get_ydata()[-1] for line in ax.lines) == sorted(
        coef[:, -1][coef.any(axis=1)]
    )
    assert not any(text.get_parse_math() for text in ax.get_legend().get_texts())
    for model in (
        fastreg.ElasticNetCV(l1_ratio=[0.5, 1]).fit(X, y),
        fastreg.RidgeCV(cv=None).fit(X, y),
    ):
        ax.clear()
        alphas, errors = plot.cv_curve(model, ax=ax).lines[0].get_data()
        assert alphas[errors.argmin()] == model.alpha_


def test_rolling_and_grouped_coefficients(ax):
    X, y = problem(90, 2)
    fits = fastreg.fit_rolling(X, y, 20, statistics=True)
    assert_array_equal(plot.fits(fits, "x1", ax=ax).lines[0].get_ydata(), fits.coef_[:, 1])
    assert len(ax.collections) == 1
    ax.clear()
    plot.fits(fastreg.fit_groups(X, y, ["$a", "b$", "$c$"] * 30, statistics=True), ax=ax)
    assert [text.get_text() for text in ax.get_xticklabels()] == ["$a", "$c$", "b$"]
    assert not any(text.get_parse_math() for text in ax.get_xticklabels())
