"""Indicators, bases, comparisons and other tools' spellings."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastreg
from fastreg import RankWarning, ols
from fastreg._inputs.source import Held, Streamed
from fastreg._moments.quantiles import Counted, quantiles
from panels import assert_same_model, panel
from sources import KINDS, in_small_parts, source_of

DATA = panel(40, 6)
DATA = DATA.assign(treated=DATA.worker % 2, g=np.array(["a", "b c", "d"])[DATA.firm % 3])
DATA["my x"] = DATA.w**2


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("i(g)", "g=b c; g=d"),
        ("i(g, ref='b c')", "g=a; g=d"),
        ("i(g, x)", "g=a:x; g=b c:x; g=d:x"),
        ("i(year, x, 2001:2004)", "year=2000:x; year=2005:x"),
        ("i(g, x, ref=c('a', 'd')) + x", "x; g=b c:x"),
        ("i(g, ref=['a', 'd'])", "g=b c"),
        ("poly(x, 2)", "poly(x, 2)[1]; poly(x, 2)[2]"),
        ("(x + z + u)^2", "x; z; u; x:z; x:u; z:u"),
        ("g/x", "g=b c; g=d; g=a:x; g=b c:x; g=d:x"),
        ("C(g, Treatment(reference='d'))", "g=a; g=b c"),
        ("as.factor(treated) + Q('my x')", "treated=1; my x"),
    ],
)
def test_names(terms, names):
    assert ols(f"y ~ {terms}", DATA).summary().names[1:] == names.split("; ")


@pytest.mark.parametrize(
    ("term", "values"),
    [
        ("I(x > 0)", DATA.x > 0),
        ("I(g == 'a' & x <= 2)", (DATA.g == "a") & (DATA.x <= 2)),
        ("I(g != 'b c' | !(year == 2001))", (DATA.g != "b c") | (DATA.year != 2001)),
        ("I((x > z) * u)", (DATA.x > DATA.z) * DATA.u),
        ("np.log(w)", np.log(DATA.w)),
        (
            "I(log2(w) + log10(w) * asinh(x)^2)",
            np.log2(DATA.w) + np.log10(DATA.w) * np.arcsinh(DATA.x) ** 2,
        ),
        ("center(x)", DATA.x - DATA.x.mean()),
        ("scale(x)", (DATA.x - DATA.x.mean()) / DATA.x.std()),
        (
            "standardize(center(x)^2)",
            ((DATA.x - DATA.x.mean()) ** 2).pipe(lambda s: (s - s.mean()) / s.std(ddof=0)),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_values(term, values, tmp_path):
    ols(f"y ~ {term}", DATA).save(tmp_path / "model.json")
    model = fastreg.load(tmp_path / "model.json")
    plain = fastreg.fit(values.astype(float), DATA.y)
    assert_allclose(model.summary().coef, plain.theta_, 1e-9)
    assert_allclose(model.predict(DATA[7:9]), plain.predict(values[7:9].astype(float)), 1e-9)


ATOMS = st.sampled_from(
    ["u", "v", "g", "poly(x, 3)", "bs(z, df=5)", "bs(w, df=3, degree=2)", "center(d)", "np.log(w)"]
)
SUMS = st.lists(ATOMS, min_size=2, max_size=3, unique=True).map(" + ".join)


@pytest.mark.unsanitized
@given(st.one_of(st.builds("({})**2".format, SUMS), st.builds("g/({})".format, SUMS), SUMS))
def test_the_columns_span_what_formulaics_do(terms):
    data = panel(150, 6)
    data["g"] = np.array(["a", "b"])[data.firm % 2]
    X = model_matrix(terms, data).to_numpy(float)
    basis, sizes, _ = np.linalg.svd(X / np.linalg.norm(X, axis=0), full_matrices=False)
    basis = basis[:, sizes > 1e-11]
    with warnings.catch_warnings(action="ignore", category=RankWarning):
        predicted = ols(f"y ~ {terms}", data).predict(data)
    assert_allclose(predicted, basis @ (basis.T @ data.y), atol=1e-5)


def test_splines_equal_truncated_powers_even_beyond_the_fitted_range(backend):
    knots = np.quantile(DATA.x, [0, 1 / 3, 2 / 3, 1])
    grid = np.linspace(-9, 9, 50)

    def cubic(x):
        return np.column_stack([x, x**2, x**3, *((x - k).clip(0) ** 3 for k in knots[1:3])])

    def natural(x):
        ends = [
            ((x - k).clip(0) ** 3 - (x - knots[3]).clip(0) ** 3) / (knots[3] - k) for k in knots[:3]
        ]
        return np.column_stack([x, ends[0] - ends[2], ends[1] - ends[2]])

    for term, basis in {"bs(x, df=5)": cubic, "ns(x, 3)": natural}.items():
        expected = fastreg.fit(basis(DATA.x.to_numpy()), DATA.y).predict(basis(grid))
        assert_allclose(
            ols(f"y ~ {term}", DATA, backend=backend).predict({"x": grid}), expected, 1e-8
        )


def test_polynomials_are_orthonormal_whatever_the_offset():
    summary = ols("y ~ poly(I(x + 1e9), 12)", DATA).summary()
    assert_allclose(summary.vcov[1:, 1:] / summary.residual_sd**2, np.eye(12), atol=1e-8)


@given(st.lists(st.sampled_from([0.0, -0.0, 1.5]) | st.floats(-1e9, 1e9), min_size=1, max_size=40))
def test_streamed_quantiles_are_exact(values):
    shares = np.linspace(0, 1, 7)
    parts = Streamed(lambda: (Counted(part, None) for part in np.array_split(np.array(values), 3)))
    assert_allclose(quantiles(parts, shares, 1), np.quantile(values, shares), 1e-13, 1e-6)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "shaped",
    [
        np.abs,
        np.round,
        np.sign,
        np.zeros_like,
        lambda x: x + 1e15,
        lambda x: x**-51,
        lambda x: x * 1e-320,
        lambda x: np.tanh(x) * 1.7e308,
    ],
)
def test_quantiles_in_memory_are_the_sorted_values(rng, shaped, threads):
    values = shaped(rng.normal(size=2**17 + 1))
    found = quantiles(Held(Counted(values, None)), np.linspace(0, 1, 65), threads)
    assert (found == np.sort(values)[:: 2**11]).all()


@pytest.mark.unsanitized
@pytest.mark.parametrize("kind", KINDS[1:])
def test_bases_stream_and_come_from_the_fitted_rows(kind, tmp_path, monkeypatch):
    in_small_parts(monkeypatch)
    data = DATA.assign(y=DATA.y.mask(DATA.x > 2))
    formula = "y ~ poly(x, 2) + ns(z, 3) + scale(u) + I(g == 'a') + offset(v) + i(year, w, 2002)"
    model = ols(formula, source_of(kind, data, tmp_path))
    complete = ols(formula, data.dropna())
    assert_same_model(model, ols(formula, data))
    assert_allclose(model.coef_, complete.coef_, 1e-8)
    assert_allclose(model.predict(source_of(kind, DATA, tmp_path)), complete.predict(DATA), 1e-8)


def test_the_warning_for_an_event_study_with_every_period_names_i():
    with pytest.warns(RankWarning, match=r"write i\(year, treated, ref="):
        ols("y ~ C(year):treated | worker + year", DATA)


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ("cut(x, 3)", r"I\(x > 0 & x <= 5\)"),
        ("cr(x, df=3)", r"nearest is ns\("),
        ("C(g, Sum)", "contrast 'Sum' is not offered"),
        ("x^2", r"I\(x\^2\)"),
        ("x > 0", "inside I"),
        ("poly(x, 99999)", "limit"),
        ("bs(x, df=99999)", "limit"),
        ("poly(treated, 2)", "needs over 2 distinct values"),
        ("bs(treated, df=6)", "must lie inside"),
        ("scale(I(0*x))", "only one value"),
        ("i(year, x, ref=1999)", "no fitted row has the ref '1999'"),
        ("bs(x, df=4, intercept=TRUE)", "not intercept="),
    ],
)
def test_refusals(terms, cause):
    with pytest.raises(ValueError, match=cause):
        ols(f"y ~ {terms}", DATA)


def test_the_answers_of_r(data):
    expected = json.loads((data / "courses/expected.json").read_text())
    options = {
        "base_did.csv": {"cluster": "id"},
        "EmplUK.csv": {"cluster": "Firm"},
        "Prestige.csv": {},
    }
    for name, own in options.items():
        table = pd.read_csv(data / "courses" / name)
        for formula, answer in expected[name].items():
            if formula == "checks":
                continue
            lagged = (
                {"time": "Year", "unit": "Firm"} if "l(" in formula[:20] and "Emp" in name else {}
            )
            model = ols(formula, table, **own, **lagged)
            summary = model.summary()
            assert_allclose(summary.coef, answer["coef"], 1e-6, err_msg=formula)
            if "std_error" in answer:
                assert_allclose(summary.std_error, answer["std_error"], 1e-6, err_msg=formula)
            else:
                assert_allclose(model.predict(table[:3]), answer["first_predictions"], 1e-9)
