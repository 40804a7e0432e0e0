"""Effects with slopes equal their explicit columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg
from fastreg import RankWarning, ols
from oracle import ExactPanel
from panels import assert_matches, assert_same_model, dummies, panel, textbook
from sources import KINDS, in_small_parts, source_of

DATA = panel(25, 9, 6).sample(frac=0.9, random_state=0).reset_index(drop=True)
DATA["t"] = DATA.year - 2004


def explicit(data, parts):
    """A part is like 'worker', 'worker*t', or '1' for the constant."""
    columns = []
    for part in parts.split():
        effect, _, slope = part.partition("*")
        own = np.ones((len(data), 1)) if effect == "1" else dummies(data, effect)
        columns.append(own * data[[slope]].to_numpy() if slope else own)
    return np.hstack(columns)


CASES = {
    "worker[year]": "worker worker*t",
    "worker[year] + firm": "worker worker*t firm",
    "firm[u, v] + worker": "firm firm*u firm*v worker",
    "worker[year] + firm[u]": "worker worker*t firm firm*u",
    "worker[[u]] + firm": "worker*u firm",
    "worker[[u]]": "1 worker*u",
    "firm[[u]] + worker + year": "firm*u worker year",
}


@pytest.mark.parametrize("effects", CASES)
@pytest.mark.parametrize("weights", [None, "w"])
def test_slopes_equal_explicit_columns(backend, effects, weights, tmp_path):
    fitted = ols(f"y ~ x + z | {effects}", DATA, weights=weights, cov="HC1", backend=backend)
    fitted.save(tmp_path / "model.json")
    model = fastreg.load(tmp_path / "model.json")
    D = explicit(DATA, CASES[effects])
    book = textbook(DATA[["x", "z"]], DATA.y, D, DATA.w if weights else None)
    assert_matches(model.summary(), book.coef, book.hc1())
    assert_allclose(model.residuals(DATA), book.residuals, atol=1e-7)

    total = model.intercept_ + DATA[["x", "z"]] @ model.coef_
    for name, values in model.effects().items():
        effect, _, slope = name.rstrip("]").partition("[")
        total += DATA[effect].map(values) * (DATA[slope] if slope else 1)
    assert_allclose(total, DATA.y - book.residuals, atol=1e-6)


def test_with_instruments_and_clusters_each_slope_counts_its_levels():
    model = ols("y ~ x | worker[year] + firm | d ~ u + v", DATA, weights="w", cluster="worker")
    D = explicit(DATA, "worker worker*t firm")
    book = textbook(DATA[["d", "x"]], DATA.y, D, DATA.w, DATA[["x", "u", "v"]])
    assert_matches(model.summary(), book.coef, book.clustered(DATA.worker, nested=24))


def test_slopes_alone_with_no_constant():
    model = ols("y ~ x - 1 | firm[[u]]", DATA)
    book = textbook(DATA[["x"]], DATA.y, explicit(DATA, "firm*u"))
    assert_matches(model.summary(), book.coef, book.classical())
    assert_allclose(model.summary().r2, 1 - (book.residuals**2).sum() / (DATA.y**2).sum())
    assert_allclose(model.residuals(DATA), book.residuals, atol=1e-9)


@pytest.mark.parametrize("offset", [0, 1e9, 2**60])
def test_levels_that_are_constant_or_far_from_zero(native, offset):
    data = panel(6, 6, 3, seed=2)
    data["s"] = np.where(data.worker < 2, 7, data.year**2 % 11) + offset * (1 + data.worker % 3)
    data["y"] += 1e6
    model = ols("y ~ x + z | worker[s] + firm", data)
    near = data.assign(s=data.s - offset * (1 + data.worker % 3))
    D = explicit(near, "worker worker*s firm")
    assert ExactPanel(data[["x", "z"]].to_numpy(), data.y.to_numpy(), D).error(model.coef_) < 1e-8
    assert np.isfinite(model.predict(data)).all()
    with pytest.warns(RankWarning, match="12 rows need a slope of 'worker'"):
        assert np.isnan(model.predict(data.assign(s=data.s + 1))).sum() == 12


def test_terms_that_the_slopes_absorb_or_make_dependent():
    data = DATA.assign(age=DATA.year * (1 + DATA.worker / 7))
    data["both"] = data.x + data.age / 100
    plain = ols("y ~ x + z | worker[year] + firm", data)
    with pytest.warns(RankWarning, match="absorb 'age'"):
        model = ols("y ~ x + z + age | worker[year] + firm", data)
    assert_allclose(model.coef_, [*plain.coef_, np.nan])
    assert_allclose(model.predict(data), plain.predict(data), atol=1e-7)
    with pytest.warns(RankWarning, match="dependent: 'x', 'both'"):
        model = ols("y ~ x + z + both | worker[year] + firm", data)
    assert_allclose(model.coef_[1], plain.coef_[1])


def test_a_weakly_connected_design_with_quadratic_trends():
    data = panel(150, 8, 40, moves=0.3)
    data = data.assign(t=data.year - 2004, square=(data.year - 2004) ** 2)
    model = ols("y ~ x | worker[year, I(year^2)] + firm", data)
    book = textbook(data[["x"]], data.y, explicit(data, "worker worker*t worker*square firm"))
    assert_allclose(model.coef_, book.coef, 1e-9)


@pytest.mark.unsanitized
@pytest.mark.parametrize("kind", KINDS[1:])
def test_slopes_stream(kind, tmp_path, monkeypatch):
    in_small_parts(monkeypatch)
    formula = "y ~ x | worker[year] + firm[[u]]"
    model = ols(formula, source_of(kind, DATA, tmp_path), weights="w", cluster="firm")
    assert_same_model(model, ols(formula, DATA, weights="w", cluster="firm"))


def test_the_same_bits_on_any_count_of_threads(native):
    data = panel(9000, 9, 300).sample(frac=1, random_state=0)
    first, second = (ols("y ~ x | worker[year] + firm[u]", data, n_jobs=n) for n in (1, 3))
    assert_array_equal(first.summary().t, second.summary().t)
