"""Comparisons and pictures of table models."""

import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import fastreg
from fastreg import compare, ols, plot
from panels import panel

pytestmark = pytest.mark.unsanitized

FRAME = panel()
ODD = r"<b>$a_1 | 5% & \x{y}*"


def models():
    return [ols("y ~ x", FRAME), ols("y ~ x | worker | d ~ u", FRAME[:300], cluster="firm")]


def test_each_model_shows_its_own_figures():
    first, second = (model.summary() for model in models())
    rows = {line.split("  ")[0]: line.split()[-2:] for line in str(compare(models())).splitlines()}
    assert rows["x"] == [f"{first.coef[1]:.4g}***", f"{second.coef[1]:.4g}***"]
    assert (rows["N"], rows["worker effects"]) == (["360", "300"], ["no", "yes"])
    assert f"({second.std_error[0]:.4g})" in compare(models()).to_latex()
    mixed = compare({"array": fastreg.fit(FRAME.x, FRAME.y), "summary": first}, stars=False)
    assert "*" not in str(mixed)
    with pytest.raises(TypeError, match="not a int"):
        compare([1])


def test_names_stay_text():
    table = compare({ODD: ols(f"y ~ `{ODD}`", FRAME.rename(columns={"x": ODD}))})
    assert str(table).count(ODD) == 2
    assert table._repr_html_().count(r"&lt;b&gt;$a_1 | 5% &amp; \x{y}*") == 2
    assert table.to_markdown().count(r"&lt;b&gt;\$a\_1 \| 5% &amp; \\x{y}\*") == 2
    latex = r"\textless{}b\textgreater{}\$a\_1 \textbar{} 5\% \& \textbackslash{}x\{y\}{*}"
    assert table.to_latex().count(latex) == 2


def test_coefficients_are_drawn_with_their_intervals():
    ax, summary = plot.coefficients(models(), ax=Figure().subplots()), models()[1].summary()
    assert [text.get_text() for text in ax.get_yticklabels()] == ["x", "d"]
    drawn = [segment[:, 0] for segment in ax.collections[1].get_segments()]
    assert_allclose(drawn, list(zip(summary.ci_low, summary.ci_high, strict=True)))
    odd = ols(f"y ~ `{ODD}$`", FRAME.rename(columns={"x": ODD + "$"}))
    plot.coefficients(
        {"$_$": odd, "b": odd}, ax=Figure().subplots()
    ).figure.draw_without_rendering()


def test_the_pictures_of_rows_take_a_table_model():
    model = ols("y ~ x | worker", FRAME)
    points = plot.residuals(model, FRAME, ax=Figure().subplots()).collections[0].get_offsets()
    assert_allclose(points.T, [model.predict(FRAME), model.residuals(FRAME)])
    ax = plot.fit_line(ols("y ~ log(w)", FRAME), FRAME, ax=Figure().subplots())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("log(w)", "y")
    with pytest.raises(ValueError, match="one numeric term"):
        plot.fit_line(model, FRAME)


def test_one_term_has_one_row_however_it_was_spelled():
    first = ols("y ~ x:z + I(u**2) + np.log(w) + factor(firm):v", FRAME)
    second = ols("y ~ log(w) + I(u ^ 2) + z:x + v:C(firm)", FRAME)
    rows = [line.split() for line in str(compare([first, second])).splitlines() if "." in line]
    assert all(row[-1] == row[-2] for row in rows[:-1])


def test_terms_are_kept_dropped_renamed_and_aligned():
    model = ols("y ~ x + I(z/1000) + C(firm)", FRAME)
    table = compare(
        [model],
        keep=["^x$", "I(z/1000)", "firm"],
        drop="firm=[2-7]",
        labels={"x": "Pay", "y": "Hours"},
        decimals=2,
        rows={"Sample": ["all"], "Mean": [1.234]},
    )
    lines = str(table).splitlines()
    assert [line.split()[0] for line in lines[3:9:2]] == ["Pay", "I(z/1000)", "firm=1"]
    assert len({line.index(".") for line in lines[3:9]}) == 1
    assert lines[1].split() == ["Hours"]
    assert [line.split() for line in lines[10:12]] == [["Sample", "all"], ["Mean", "1.23"]]
    with pytest.raises(ValueError, match="list of 1 values"):
        compare([model], rows={"Sample": ["a", "b"]})


def test_latex_has_raised_stars_true_minus_signs_and_needs_no_package():
    table = compare(models(), decimals=2)
    latex = table.to_latex()
    assert "$-$" in compare(ols("y ~ I(-x)", FRAME)).to_latex()
    assert "$^{***}$" in latex and "rule" not in latex
    floating = table.to_latex(booktabs=True, caption="5% & more", label="tab:main")
    assert all(
        part in floating for part in (r"\toprule", r"\caption{5\% \& more}", r"\label{tab:main}")
    )
    with pytest.raises(ValueError, match="label"):
        table.to_latex(label=r"}\input{secret")


def test_results_show_in_a_notebook():
    model = ols(f"y ~ `{ODD}`", FRAME.rename(columns={"x": ODD}))
    summary = model.summary()
    for shown in (model, summary.test(ODD), summary.estimate(ODD), fastreg.anova(model)):
        assert "<table>" in shown._repr_html_() and "<b>" not in shown._repr_html_()


def test_a_narrow_code_page(monkeypatch):
    model = ols("y ~ größe", FRAME.rename(columns={"x": "größe"}))
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(io.BytesIO(), "cp1251"))
    for text in map(str, (model.summary(), compare(model))):
        assert b"R2" in text.encode("cp1251")


def test_an_event_study_has_zero_at_its_reference():
    frame = FRAME.assign(since=np.where(FRAME.worker % 2, FRAME.year - 2003, -1000))
    model = ols("y ~ x + i(since, ref=c(-1, -1000)) | worker + year", frame)
    for term in (None, "since", "i(since, ref=-1)"):
        ax = plot.event_study(model, term, ax=Figure().subplots())
        assert_allclose(
            ax.lines[0].get_xydata().T, [range(-3, 3), np.insert(model.coef_[1:], 2, 0)]
        )
    low = [segment[0, 1] for segment in ax.collections[0].get_segments()]
    assert_allclose(low, np.insert(model.summary().ci_low[1:], 2, 0))
    with pytest.raises(ValueError, match="no term"):
        plot.event_study(models()[0])


def test_a_curve_in_one_variable_with_its_legend_outside():
    model = ols("y ~ poly(x, 3)", FRAME)
    ax = plot.fit_line(model, FRAME, ax=Figure(layout="constrained").subplots())
    x, curve = ax.lines[0].get_xydata().T
    assert_allclose(curve, model.predict({"x": x}))
    assert_allclose(ax.lines[1].get_ydata(), model.predict_interval({"x": x})[0])
    ax.figure.draw_without_rendering()
    assert not ax.get_legend().get_window_extent().overlaps(ax.bbox)


@pytest.mark.parametrize("workers", [10, 2000])
def test_diagnostics_show_the_extreme_rows(workers):
    frame = panel(workers)
    frame.loc[7, "y"] = 500
    model = ols("y ~ x", frame)
    _, quantiles, _, leverage = plot.diagnostics(model, frame, ax=Figure().subplots(2, 2)).flat
    assert quantiles.collections[0].get_offsets()[-1, 1] == model.influence(frame).studentized[7]
    assert "7" in [text.get_text() for text in leverage.texts]


@pytest.fixture
def two_models():
    frame = panel()
    return frame, [ols(f"y ~ {terms}", frame, weights="w") for terms in ["x + z", "x + u + v"]]


@pytest.mark.parametrize("show", ["se", "t", "p", "ci"])
def test_what_stands_under_a_coefficient(two_models, show):
    _, models = two_models
    cells = compare(models, show=show, keep="u").to_frame()
    u = models[1].summary()["u"]
    expected = {"se": [u.std_error], "t": [u.t], "p": [u.p], "ci": [u.ci_low, u.ci_high]}[show]
    below = cells.iloc[cells.index.get_loc("u") + 1, 1]
    assert [float(text) for text in below.strip("()[]").split(",")] == pytest.approx(
        expected, abs=1e-3
    )


def test_order_mean_and_thresholds(two_models):
    frame, models = two_models
    table = compare(models, order=["v", "z"], mean=True, stars=[0.001, 0.05])
    cells = table.to_frame()
    assert [name for name in cells.index if len(name) == 1][:4] == ["v", "z", "x", "u"]
    mean = np.average(frame.y, weights=frame.w)
    assert float(cells.loc["Mean of the response"].iloc[0]) == pytest.approx(mean, abs=1e-3)
    assert cells.loc["x"].iloc[0].count("*") == 2
    assert "* p < 0.05, ** p < 0.001" in str(table)
    assert "$^{**}p<0.001$" in table.to_latex()


@pytest.mark.parametrize("options", [{"show": "z"}, {"order": ["w"]}, {"stars": [2]}])
def test_bad_options_of_compare_are_named(two_models, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        compare(two_models[1], **options)
