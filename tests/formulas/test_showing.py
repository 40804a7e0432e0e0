"""Comparisons and pictures of table models."""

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
