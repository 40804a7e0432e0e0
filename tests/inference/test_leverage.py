"""CR2, and leverage with effects, beside their definitions with every dummy written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import fastreg
from fastreg import ols
from panels import assert_matches, dummies, panel, with_ones
from sources import KINDS, in_small_parts, source_of


@pytest.fixture(scope="module")
def frame():
    frame = panel(40, 6, 7).sample(frac=0.9, random_state=0).reset_index(drop=True)
    return frame.assign(state=frame.worker**2 % 9, plant=frame.worker % 30)


def whitened(frame, effects, weights):
    """Return X, its pseudo-inverse's rows for x and z, and y, each times √w."""
    root = np.sqrt(frame[weights].to_numpy()) if weights else np.ones(len(frame))
    X = np.c_[with_ones(frame.x, frame.z), dummies(frame, *effects)] * root[:, None]
    inverse = np.linalg.pinv(X, 1e-11)
    return X @ inverse, inverse[1:3], frame.y.to_numpy() * root


def formula_of(effects):
    return " | ".join(filter(None, ["y ~ x + z", " + ".join(effects)]))


def bell_mccaffrey(frame, effects, weights, cluster, c):
    """Return a combination's variance, and its freedom."""
    hat, rows, y = whitened(frame, effects, weights)
    rest = np.eye(len(y)) - hat
    columns = []
    for own in frame.groupby(cluster).indices.values():
        values, vectors = np.linalg.eigh(rest[np.ix_(own, own)])
        roots = 1 / np.sqrt(np.where(values > 1e-9, values, np.inf))
        columns.append(rest[:, own] @ (vectors * roots) @ vectors.T @ (c @ rows)[own])
    G = np.column_stack(columns)
    spectrum = np.linalg.eigvalsh(G.T @ G)
    return ((y @ G) ** 2).sum(), spectrum.sum() ** 2 / (spectrum**2).sum()


EFFECTS = [(), ("worker",), ("year",), ("worker", "year"), ("worker", "firm", "year")]


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("cluster", ["state", "plant", "firm"])
@pytest.mark.parametrize("effects", EFFECTS, ids=str)
def test_cr2_is_bell_and_mccaffreys(backend, frame, effects, cluster, weights):
    options = {"cov": "CR2", "cluster": cluster, "weights": weights, "backend": backend}
    summary = ols(formula_of(effects), frame, **options).summary()
    for name, c in {"x": [1, 0], "z": [0, 1], "x - 2*z": [1, -2]}.items():
        variance, df = bell_mccaffrey(frame, effects, weights, cluster, np.array(c))
        found = summary.estimate(name)
        assert_allclose(found.std_error**2, variance, 1e-7)
        assert_allclose(
            (found.ci_high - found.coef) / found.std_error, special.stdtrit(df, 0.975), 1e-7
        )
        if name in summary.names:
            j = summary.names.index(name)
            assert_allclose([summary.df_test[j], summary.p[j]], [df, found.p], 1e-7)


def test_cr2_of_single_rows_is_hc2(frame):
    frame = frame.assign(row=frame.index)
    expected = ols("y ~ x + z", frame, cov="HC2").summary()
    found = ols("y ~ x + z", frame, cov="CR2", cluster="row").summary()
    assert_matches(found, expected.coef, expected.vcov)


def test_cr2_of_arrays(frame):
    X = frame[["x", "z"]]
    found = fastreg.fit(X, frame.y).summary(cov="CR2", cluster=frame.state, X=X, y=frame.y)
    expected = ols("y ~ x + z", frame, cov="CR2", cluster="state").summary()
    assert_allclose([found.p, found.df_test], [expected.p, expected.df_test])


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("effects", [*EFFECTS[1:], ("firm^year", "state")], ids=str)
def test_leverages_are_those_of_the_dummies(backend, frame, effects, weights):
    while (frame.groupby(effects[0].split("^")).y.transform("size") == 1).any():
        frame = frame[frame.groupby(effects[0].split("^")).y.transform("size") > 1]
    hat, rows, y = whitened(frame, effects, weights)
    h, e = hat.diagonal(), y - hat @ y
    for cov, power in [("HC2", 1), ("HC3", 2)]:
        model = ols(formula_of(effects), frame, cov=cov, weights=weights, backend=backend)
        assert_matches(model.summary(), rows @ y, (rows * e**2 / (1 - h) ** power) @ rows.T)
    influence = model.influence(frame)
    k = round(h.sum())
    variance = e @ e / (len(y) - k)
    assert_allclose(influence.leverage, h, 1e-7)
    assert_allclose(influence.cooks_distance, e**2 * h / (1 - h) ** 2 / k / variance, 1e-6, 1e-12)


@pytest.mark.parametrize("effects", ["firm[u] + year", "worker + firm[u]", "firm[[u]] + year"])
def test_leverages_with_varying_slopes(frame, effects):
    explicit = effects.replace("[[u]]", ":u").replace("[u]", "*u")
    for name in ["firm", "year", "worker"]:
        explicit = explicit.replace(name, f"C({name})")
    expected = ols(f"y ~ x + {explicit}", frame, cov="HC3", weights="w")
    found = ols(f"y ~ x | {effects}", frame, cov="HC3", weights="w")
    assert_allclose(found.summary()["x"], expected.summary()["x"], 1e-7)
    assert_allclose(found.influence(frame).leverage, expected.influence(frame).leverage, 1e-7)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("errors", [{"cov": "HC3"}, {"cov": "CR2", "cluster": "state"}], ids=str)
def test_every_source_saves_and_loads(frame, tmp_path, monkeypatch, errors, kind):
    formula = formula_of(EFFECTS[-1])
    expected = ols(formula, frame, **errors).summary()
    in_small_parts(monkeypatch)
    ols(formula, source_of(kind, frame, tmp_path), **errors).save(tmp_path / "model.json")
    found = fastreg.load(tmp_path / "model.json").summary()
    assert_allclose(found.p, expected.p, 1e-6)
    assert_allclose(found.estimate("x + z"), expected.estimate("x + z"), 1e-6)


def test_only_the_largest_effect_may_have_many_levels():
    frame = panel(3000, 4, 1500)
    assert ols("y ~ x | worker + year", frame, cov="HC2").summary().std_error[0] > 0
    with pytest.raises(ValueError, match="every effect but the largest"):
        ols("y ~ x | worker + firm", frame, cov="HC2")


@pytest.mark.parametrize(
    ("formula", "errors", "message"),
    [
        ("y ~ x", {"cov": "CR2"}, "needs"),
        ("y ~ x", {"cov": "CR2", "cluster": ["firm", "year"]}, "needs"),
        ("y ~ x | d ~ u", {"cov": "CR2", "cluster": "firm"}, "not offered with instruments"),
        ("y ~ x | firm | d ~ u", {"cov": "HC2"}, "not offered with instruments"),
    ],
)
def test_refusals(frame, formula, errors, message):
    with pytest.raises(ValueError, match=message):
        ols(formula, frame, **errors)
