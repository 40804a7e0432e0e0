"""What a formula means, and what it says when it means nothing."""

import warnings

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastreg
from fastreg import ols

pytestmark = pytest.mark.unsanitized

rng = np.random.default_rng(0)
DATA = pd.DataFrame({name: rng.uniform(1, 3, 400) for name in ["y", "a", "b", "my x"]})
DATA = DATA.assign(
    g=rng.choice(["p", "q", "r"], 400),
    h=rng.choice(["u", "v"], 400),
    k=rng.choice([9, 10, 11], 400),
)


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("1", "intercept"),
        ("a + a + b - b", "intercept a"),
        ("0 + a", "a"),
        ("a - 1", "a"),
        ("-1 + g", "g=p g=q g=r"),
        ("a*b + b:a", "intercept a b a:b"),
        ("a:g", "intercept a:g=p a:g=q a:g=r"),
        ("a*g", "intercept a g=q g=r a:g=q a:g=r"),
        ("(a + b):h + h", "intercept h=v a:h=u a:h=v b:h=u b:h=v"),
        ("g*h", "intercept g=q g=r h=v g=q:h=v g=r:h=v"),
        ("C(k)", "intercept k=10 k=11"),
        ("C(k, ref=11) + C(g, ref='q')", "intercept k=9 k=10 g=p g=r"),
        ("log(a) + I(a**2) + sqrt(abs(a-b))", "intercept log(a) I(a**2) sqrt(abs(a-b))"),
        (". - g - k - `my x`", "intercept a b h=v"),
        ("a | 0", "intercept a"),
    ],
)
def test_names(terms, names):
    assert ols(f"y ~ {terms}", DATA).summary().names == names.split()


@pytest.mark.parametrize(
    "expression",
    [
        "-a**2",
        "2**-a",
        "a - b - 1",
        "a/b/2",
        "a**b**0.5",
        "(a + 1)*b",
        "exp(-a)*log1p(b)",
        "1e-3*a + .5",
    ],
)
def test_arithmetic_follows_pythons_rules(expression):
    x = eval(expression, vars(np) | dict(DATA.items()))
    assert_allclose(ols(f"y ~ I({expression})", DATA).coef_, fastreg.fit(x, DATA.y).coef_, 1e-10)


ATOMS = st.sampled_from(["a", "b", "g", "h", "C(k)", "log(a)", "I(b**2)", "`my x`"])
TERMS = st.recursive(
    ATOMS,
    lambda part: st.builds("({} {} {})".format, part, st.sampled_from("+*:"), part),
    max_leaves=5,
)


@given(TERMS, st.sampled_from(["", " - 1", " + 0", " - a"]))
def test_the_columns_span_what_formulaics_do(terms, ending):
    formula = f"y ~ b + {terms}{ending}"
    X = model_matrix(formula, DATA).rhs.to_numpy(float)
    basis, sizes, _ = np.linalg.svd(X / np.linalg.norm(X, axis=0), full_matrices=False)
    basis = basis[:, sizes > 1e-10]
    try:
        model = ols(formula, DATA)
    except fastreg.FormulaError as error:  # These were most likely meant otherwise.
        assume("times itself" not in str(error) and "cannot be taken away" not in str(error))
        raise
    assert len(model.summary().names) == basis.shape[1]
    assert_allclose(model.predict(DATA), basis @ (basis.T @ DATA.y), atol=1e-6)


PIECES = [
    *"~+-*:|^().,=`'01 /[]<&!",
    "i(",
    "l(",
    "poly(",
    "bs(",
    "scale(",
    "offset(",
    "a",
    "g",
    "y",
    "C",
    "I",
    "log",
    "ref",
    "**",
    "2.5",
    "é",
    "\n",
    "__import__",
]


@given(
    st.lists(st.lists(st.sampled_from(PIECES), max_size=9).map("".join), min_size=10, max_size=10)
)
def test_any_text_is_fitted_or_refused_with_a_value_error(texts):
    for text in texts:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", fastreg.RankWarning)
            try:
                assert ols("y ~" + text, DATA[:40]).summary().n_obs <= 40
            except ValueError as error:
                assert str(error)


@pytest.mark.parametrize(
    ("formula", "place", "cause"),
    [
        ("y ~ a + + b", 8, "where a column's name should be"),
        ("y ~ (a + b", 10, r"it ends where '\)' should be"),
        ("y ~ a + my_x", 8, "did you mean 'my x'"),
        ("y ~ A", 4, "did you mean 'a'"),
        ("y ~ a^2", 5, r"as in I\(x\^2\)"),
        ("y ~ tan(a)", 4, "'tan' is not one of the functions"),
        ("y ~ __import__('os')", 4, "not one of the functions"),
        ("y ~ I(a.real)", 6, "no column 'a.real'"),
        ("y ~ log(g)", 8, "holds text"),
        ("y + a ~ b", 2, "one response"),
        ("g ~ a", 0, "holds text"),
        ("y ~ y", 0, "on both sides"),
        ("y ~ a | g:h", 9, r"joined by '\^'"),
        ("y ~ a | a ~ b", 6, "is endogenous"),
        ("y ~ I(2)", 4, "names no column"),
    ],
)
def test_an_error_points_at_its_place(formula, place, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        ols(formula, DATA)
    assert str(caught.value).splitlines()[1:] == [f"    {formula}", " " * (4 + place) + "^"]


WIDE = [f"({' + '.join(f'{letter}{k}' for k in range(200))})" for letter in "abc"]


@pytest.mark.parametrize(
    "terms",
    [
        "(" * 9999 + "a" + ")" * 9999,
        "I(" + "-" * 9999 + "a)",
        "I(a" + "**a" * 9999 + ")",
        "*".join(f"x{k}" for k in range(60)),
        ":".join(WIDE),
        "a+" * 10**6,
    ],
    ids=range(6),
)
def test_absurd_formulas_are_refused_before_any_data_are_read(terms):
    with pytest.raises(ValueError, match="limit"):
        ols(f"y ~ {terms}", "no such file")
