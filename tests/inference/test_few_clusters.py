"""CR3 and the wild cluster bootstrap equal literal refits, with the effects absorbed again."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastreg
from fastreg import ols
from panels import assert_matches, assert_same_model, dummies, panel, textbook, with_ones
from sources import KINDS, in_small_parts, source_of

DATA = panel(28, 6, 3).sample(frac=0.9, random_state=0).reset_index(drop=True)
DATA = DATA.assign(state=DATA.worker % 7, t=DATA.year - 2002)


def explicit(data, effects):
    if not effects:
        return None
    columns = []
    for effect in effects.split(" + "):
        name, _, slope = effect.rstrip("]").partition("[")
        columns.append(dummies(data, name))
        if slope:
            columns.append(columns[-1] * data[[slope]].to_numpy())
    return np.hstack(columns)


def refit(data, effects, weights, y=None):
    X = data[["x", "z"]] if effects else with_ones(data.x, data.z)
    return textbook(
        X, data.y if y is None else y, explicit(data, effects), data.w if weights else None
    )


def formula_of(effects):
    return f"y ~ x + z | {effects or 0}"


EFFECTS = [
    "",
    "worker",
    "year",
    "state + year",
    "worker + year + firm",
    "worker[t] + year",
    "state + firm[u]",
]


@pytest.mark.parametrize("effects", EFFECTS)
@pytest.mark.parametrize("weights", [None, "w"])
def test_cr3_equals_leaving_each_cluster_out(backend, effects, weights):
    model = ols(
        formula_of(effects), DATA, weights=weights, cov="CR3", cluster="state", backend=backend
    )
    coef = refit(DATA, effects, weights).coef
    moves = np.array([refit(DATA[DATA.state != g], effects, weights).coef - coef for g in range(7)])
    assert_matches(model.summary(), coef, 6 / 7 * moves.T @ moves)
    assert model.summary().df_test == 6


@pytest.mark.parametrize("effects", EFFECTS)
@pytest.mark.parametrize("weights", [None, "w"])
def test_the_wild_test_equals_refits_of_every_set_of_signs(effects, weights):
    data = DATA.assign(state=DATA.worker % 5)
    D = explicit(data, effects)
    w = data.w if weights else None
    others = data[["z"]] if effects else with_ones(data.z)
    restricted = textbook(others, data.y - 2.3 * data.x, D, w).residuals

    def t_of(y):
        book = refit(data, effects, weights, y)
        return (book.coef[-2] - 2.3) / np.sqrt(book.clustered(data.state)[-2, -2])

    draws = [
        t_of(data.y - restricted + restricted * np.array(v)[data.state])
        for v in product([1, -1], repeat=5)
    ]
    model = ols(formula_of(effects), data, weights=weights, cluster="state")
    test = model.wild_test("x = 2.3", data)
    assert (test.p, test.draws) == (np.mean(np.abs(draws) >= abs(draws[0]) * (1 - 1e-7)), 32)
    assert_allclose(test.t, model.summary().estimate("x - 2.3").t)


@pytest.mark.parametrize("is_sorted", [False, True])
def test_many_rows_in_few_cells(native, is_sorted):
    data = panel(9000, 5, 3).assign(state=lambda frame: frame.worker // 1500)
    data = data if is_sorted else data.sample(frac=1, random_state=0)
    formula = "y ~ x + z | state + year"
    first, second = (
        ols(formula, data, weights="w", cov="CR3", cluster="state", n_jobs=n) for n in (1, 3)
    )
    moves = (
        np.array([ols(formula, data[data.state != g], weights="w").coef_ for g in range(6)])
        - first.coef_
    )
    assert_matches(first.summary(), first.coef_, 5 / 6 * moves.T @ moves)
    assert_array_equal(first.summary().t, second.summary().t)


FORMS = {
    "alike": lambda X, y: (X[:, :1] + 1e-6 * X + 1e4, y),
    "nearly perfect": lambda X, y: (X, X @ [1, 2] + 1e-7 * y),
    "tiny": lambda X, y: (X * 1e-170, y * 1e-100),
    "float32": lambda X, y: (X.astype(np.float32), y),
    "long integers": lambda X, y: ((X * 100).astype(np.int64) + 2**40, y),
    "sparse": lambda X, y: (sparse.csr_array(X * (X > 0)), y),
}


@pytest.mark.parametrize("form", FORMS)
def test_cr3_of_arrays(form):
    X, y = FORMS[form](DATA[["x", "z"]].to_numpy(), DATA.y.to_numpy())
    w = np.where(DATA.index % 9, DATA.w, 0)
    model = fastreg.fit(X, y, sample_weight=w)
    summary = model.summary(cov="CR3", cluster=DATA.state, X=X, y=y, sample_weight=w)
    refits = [fastreg.fit(X, y, sample_weight=w * (DATA.state != g)).theta_ for g in range(7)]
    moves = (np.array(refits) - model.theta_) / summary.std_error
    assert_allclose(6 / 7 * (moves**2).sum(axis=0), 1, 1e-5)
    with pytest.raises(ValueError, match="not the rows"):
        model.summary(cov="CR3", cluster=DATA.state, X=X, y=y[::-1], sample_weight=w)


def test_what_one_cluster_alone_determines_is_nan_and_named():
    data = DATA.assign(post=(DATA.state == 3) & (DATA.year > 2002))
    summary = ols("y ~ x + post | state + year", data, cov="CR3", cluster="state").summary()
    assert np.isnan(summary.std_error).tolist() == [False, True]
    assert "standard error for 'post'" in str(summary)


@pytest.mark.unsanitized
@pytest.mark.parametrize("kind", KINDS[1:])
@pytest.mark.parametrize("effects", ["", "state + firm", "worker + year"])
def test_every_source(kind, effects, tmp_path, monkeypatch):
    in_small_parts(monkeypatch)
    held = ols(formula_of(effects), DATA, cov="CR3", cluster="state")
    ols(formula_of(effects), source_of(kind, DATA, tmp_path), cov="CR3", cluster="state").save(
        tmp_path / "m.json"
    )
    model = fastreg.load(tmp_path / "m.json")
    assert_same_model(model, held)
    assert_allclose(
        model.wild_test("z", source_of(kind, DATA, tmp_path)), held.wild_test("z", DATA)
    )


def test_a_seed_fixes_the_draws_and_they_estimate_the_whole_p():
    data = DATA.assign(state=DATA.worker % 16)
    model = ols("y ~ x + z", data, cluster="state")
    whole = model.wild_test("x + z = 1.6", data, draws=2**16)
    tests = [
        model.wild_test("x + z = 1.6", data, seed=seed, n_jobs=n)
        for seed, n in [(1, 1), (1, 3), (2, 1)]
    ]
    assert tests[0] == tests[1] != tests[2]
    assert 0.01 < whole.p < 0.99
    assert abs(tests[0].p - whole.p) < 4 * np.sqrt(whole.p * (1 - whole.p) / 9999)


def test_refusals(monkeypatch):
    model = ols("y ~ x | worker", DATA, cluster="state")
    for other in (DATA[1:], DATA.assign(y=-DATA.y), DATA.assign(state=DATA.worker // 4)):
        with pytest.raises(ValueError, match="not the rows"):
            model.wild_test("x = 0", other)
    with pytest.raises(ValueError, match="one restriction"):
        model.wild_test("x = 0, x = 1", DATA)
    with pytest.raises(ValueError, match="one column of clusters"):
        ols("y ~ x", DATA).wild_test("x", DATA)
    with pytest.raises(ValueError, match="not offered with instruments"):
        ols("y ~ 1 | d ~ u", DATA, cluster="state").wild_test("d", DATA)
    with pytest.raises(ValueError, match="not offered with instruments"):
        ols("y ~ 1 | d ~ u", DATA, cov="CR3", cluster="state")
    monkeypatch.setattr("fastreg._inference.cluster_sums.MAX_CLUSTERS", 6)
    with pytest.raises(ValueError, match="7 clusters, and the limit"):
        model.wild_test("x = 0", DATA)
