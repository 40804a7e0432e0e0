"""There is no number where the data give none, and what they do determine stays right."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg
from fastreg import RankWarning, anova, ols
from fastreg.cli import main
from panels import panel
from sources import KINDS, in_small_parts, source_of


def states(count=50, periods=10, seed=0):
    rng = np.random.default_rng(seed)
    state, t = np.divmod(np.arange(count * periods), periods)
    x, z, y = rng.normal(size=(3, len(t)))
    frame = pd.DataFrame({"state": state, "t": t, "x": x, "z": z, "y": y + x})
    frame["w"] = rng.uniform(1, 3, len(t))
    return frame.assign(
        one=1 * (state == 3), law=1 * ((state == 3) & (t > 4)), row=1 * (frame.index == 7)
    )


def sandwich(X, y, w, groups):
    bread = np.linalg.inv(X.T * w @ X)
    scores = X * (w * (y - X @ bread @ (X.T * w) @ y))[:, None]
    totals = pd.DataFrame(scores).groupby(groups).sum().to_numpy()
    factor = len(totals) / (len(totals) - 1) * (len(X) - 1) / (len(X) - X.shape[1])
    return factor * bread @ totals.T @ totals @ bread


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + one", {"cluster": "state"}),
        ("y ~ x + law | state", {"cluster": "state", "weights": "w"}),
        ("y ~ x + law | state + t", {"cluster": "state"}),
        ("y ~ x + law | state[z] + t", {"cluster": ["state", "t"], "weights": "w"}),
        ("y ~ x + row", {"cov": "HC0"}),
        ("y ~ x + row | state + t", {"cov": "HC1"}),
        ("y ~ x + I(t == 4)", {"cov": "DK", "time": "t"}),
    ],
)
def test_a_term_that_rests_on_one_cluster_has_no_error(
    tmp_path, monkeypatch, kind, formula, options
):
    in_small_parts(monkeypatch)
    model = ols(formula, source_of(kind, states().drop([11, 35, 36]), tmp_path), **options)
    for summary in (model.summary(), pickle.loads(pickle.dumps(model)).summary()):
        assert np.isnan(summary.std_error).tolist() == [False] * (len(summary.names) - 1) + [True]
        assert np.isfinite(summary.coef).all()
        assert np.isnan([summary.p[-1], summary.ci_low[-1], summary.f]).all()
        assert "without one single" in str(summary)


@pytest.mark.parametrize("count", [3, 6, 50])
def test_two_treated_clusters_have_an_error(count):
    data = states(count).eval("law = 1 * (state < 2) * (t > 4)")
    has_errors = np.isfinite(ols("y ~ x + law | state + t", data, cluster="state").summary().p)
    assert has_errors.tolist() == [True, count > 3]  # With three, the only control is alone.


def test_the_covariance_keeps_its_entries_for_combinations_across_clusters(backend):
    data = states().eval("two = 1 * (state == 8)")
    summary = ols(
        "y ~ x + one + two", data, cluster="state", weights="w", backend=backend
    ).summary()
    X = np.c_[np.ones(len(data)), data[["x", "one", "two"]]]
    vcov = sandwich(X, data.y.to_numpy(), data.w.to_numpy(), data.state)
    assert_allclose(summary.vcov, vcov, atol=1e-14)
    assert_allclose(summary.std_error, [*np.sqrt(vcov.diagonal()[:2]), np.nan, np.nan])
    assert_allclose(summary.estimate("one + two").std_error, vcov[2:, 2:].sum() ** 0.5)
    assert np.isnan(summary.estimate("2*one + x").std_error)
    with pytest.raises(ValueError, match="'one' has no standard error"):
        summary.test("one = 0")
    assert np.isnan(ols("y ~ I(t > 4)", data.eval("arm = t > 4"), cluster="arm").summary().p).all()


def test_wide_designs_and_many_fits_agree(backend):
    data = states(150)
    wide = ols("y ~ x + C(state)", data, cluster="state", backend=backend).summary()
    assert np.flatnonzero(np.isfinite(wide.std_error)).tolist() == [1]
    many = data.assign(k=np.arange(1500) % 149)
    saturated = ols("y ~ one + C(k)", many[many.state < 90], cluster="state", backend=backend)
    assert np.flatnonzero(np.isnan(saturated.summary().std_error)).tolist() == [1]
    for name, options in [("one", {"cluster": data.state}), ("row", {"cov": "HC1"})]:
        X = data[["x", name]]
        alone = fastreg.fit(X, data.y).summary(X=X, y=data.y, **options).std_error
        assert np.isnan(alone).tolist() == [False, False, True]
        together = fastreg.fit_targets(X, data[["y", "z"]], backend=backend, **options)
        assert_allclose(together.std_error[0], alone)
    data = data.eval("half = t % 2\nrow = 1 * (index == 7) + 1 * (index < 15) * (half == 0)")
    for formula in ("y ~ x + row", "y ~ x + row | state"):
        fits = fastreg.ols_groups(formula, data, "half", cov="HC1", weights="w", backend=backend)
        expected = ols(formula, data[data.half == 1], cov="HC1", weights="w").summary().std_error
        assert_allclose(fits.std_error[1], expected)
        assert np.isnan(expected[-1])
        assert np.isfinite(fits.std_error[0]).all()


def test_a_negative_variance_gives_way_to_the_larger_one_way_error():
    found = 0
    for seed in range(30):
        data = states(4, 4, seed)
        summary = ols("y ~ x", data, cluster=["state", "t"]).summary()
        X, y = np.c_[np.ones(16), data.x], data.y.to_numpy()
        a, b, both = (sandwich(X, y, np.ones(16), key) for key in (data.state, data.t, data.index))
        if (a + b - both * (4 / 3) / (16 / 15))[1, 1] < 0:
            found += 1
            assert_allclose(summary.std_error[1], max(a[1, 1], b[1, 1]) ** 0.5)
            assert "larger of the one-way errors" in str(summary)
    assert found


def test_a_ref_is_honoured_where_the_other_levels_span_it():
    data = states(20).eval("d = state % 2\ny = y + d * (t > 2)")
    expected = ols("y ~ i(t, d, ref=2) | state + t", data, cluster="state").summary()
    for found in (
        ols("y ~ C(t, ref=2):d | state + t", data, cluster="state"),
        *fastreg.ols_many("y ~ C(t, ref=2):d | state + t", data, cluster="state").values(),
    ):
        assert sorted(found.summary().names) == expected.names
        assert_allclose(np.sort(found.coef_), np.sort(expected.coef))
    assert len(ols("y ~ C(t, ref=2):x", data).coef_) == 10


@pytest.mark.parametrize("options", [{}, {"cluster": "state"}])
@pytest.mark.parametrize("effects", ["", " | t"])
def test_dependent_terms_are_nan_and_their_sum_is_not(tmp_path, options, effects):
    data = states().eval("twice = 2 * x")
    with pytest.warns(RankWarning, match="are NaN"):
        model = ols(f"y ~ z + x + twice{effects}", data, **options)
    model.save(tmp_path / "model.json")
    expected = ols(f"y ~ z + x{effects}", data, **options)
    for each in (model, fastreg.load(tmp_path / "model.json")):
        assert_allclose(each.coef_, [expected.coef_[0], np.nan, np.nan])
        assert_array_equal(each.summary().coef[-3:], each.coef_)
        assert_allclose(each.summary().estimate("x + 2*twice"), expected.summary().estimate("x"))
        assert_allclose(each.predict(data), expected.predict(data))
        with pytest.warns(RankWarning, match="which are NaN"):
            assert np.isnan(each.predict(data.assign(twice=0))).all()
        with pytest.raises(ValueError, match="no standard error"):
            each.summary().estimate("x + twice")


def test_slopes_that_one_row_joins_predict_nothing_across():
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 3, (2, 200)) + 3 * (np.arange(200) % 2)
    a[0], b[0] = 0, 5
    data = pd.DataFrame({"a": a, "b": b, "t": rng.normal(size=200), "y": rng.normal(size=200)})
    model = ols("y ~ 1 | a[t] + b[t]", data)
    assert np.isfinite(model.predict(data)).all()
    new = {"a": [1, 1, 1], "b": [2, 4, 4], "t": [7, data.t[0], 7]}
    with pytest.warns(RankWarning, match="do not determine"):
        assert np.isnan(model.predict(new)).tolist() == [False, False, True]


def test_a_slope_counts_only_the_levels_that_determine_it():
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(60), [2] * 40 + [6] * 20)
    data = pd.DataFrame(rng.normal(size=(200, 4)), columns=list("abxy")).assign(g=g)
    with pytest.warns(RankWarning):
        explicit = ols("y ~ x + C(g)*a + C(g)*b", data).summary()
    found = ols("y ~ x | g[a, b]", data).summary()
    assert found.df_residual == explicit.df_residual == 59
    assert_allclose(found.std_error[0], explicit.estimate("x").std_error)
    fits = fastreg.ols_groups("y ~ x | g[a, b]", data.assign(k=0), "k")
    assert_allclose(fits.std_error[0], found.std_error)


def test_comparisons_and_differences_are_in_the_columns_own_type():
    dose = np.float32([0.05, 0.1, 0.2] * 5)
    assert_allclose(ols("y ~ I(dose <= 0.1)", {"dose": dose, "y": [1, 1, 0] * 5}).coef_, [1])
    k = np.arange(50)
    start = 1_700_000_000_000_000_000 + k * 10**9
    for dtype, day in [("int64", 1), ("datetime64[ns]", 86_400e9)]:
        data = {"start": start.astype(dtype), "end": (start + k % 7 * 30).astype(dtype)}
        assert_allclose(ols("y ~ I(end - start)", data | {"y": k % 7 * 60}).coef_, [2 * day])
    data = {"a": start, "b": start + k % 2, "y": k % 2}
    assert_allclose(ols("y ~ I(b > a)", data).coef_, [1])


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y ~ x-z", {}, "'z' is not among the terms"),
        ("y ~ x + x:x", {}, r"write I\(x\^2\)"),
        ("y ~ I(g == 'bb')", {}, "no row has 'bb'"),
        ("y ~ x:one | x ~ z", {}, "made from the endogenous"),
        ("y ~ I(log(w)^2) | log(w) ~ z", {}, "made from the endogenous"),
        ("y ~ L.x", {}, r"write l\(x, 1\)"),
        ("y ~ i(t, i.state)", {}, r"i\(t\):C\(state\)"),
        ("y ~ state[x]", {}, r"slopes go after '\|'"),
        ("y ~ x", {"cluster": "state+t"}, r"cluster=\['state', 't'\]"),
        ("y ~ x", {"cov": "robust"}, "write cov='HC1'"),
    ],
)
def test_what_was_not_meant_is_refused(formula, options, cause):
    with pytest.raises(ValueError, match=cause):
        ols(formula, states().assign(g=["a", "b"] * 250), **options)


def test_a_dot_leaves_out_what_any_of_the_models_has_another_use_for():
    data = states()[["y", "x", "z", "t", "state"]]
    for model in fastreg.ols_many("y ~ . + sw0(l(x))", data, time="t", unit="state").values():
        assert not {"t", "state"} & set(model.summary().names)
    for model in fastreg.ols_many("c(y, x) ~ .", data).values():
        assert not {"y", "x"} & set(model.summary().names)


def test_weights_reach_means_and_the_likelihood(tmp_path):
    data = states().eval("w = 1000 * w * exp(x)")
    centred = data.assign(x=data.x - np.average(data.x, weights=data.w))
    model = ols("y ~ z*center(x)", data, weights="w")
    assert_allclose(model.coef_, ols("y ~ z*x", centred, weights="w").coef_)
    X = data[["x"]]
    chunked = fastreg.LinearRegression()
    for half in (slice(250), slice(250, None)):
        chunked.partial_fit(X[half], data.y[half], data.w[half])
    variance = np.mean(data.w * (data.y - chunked.predict(X)) ** 2) / data.w
    expected = -(np.log(2 * np.pi * variance) + 1).sum() / 2
    for each in (
        chunked,
        ols("y ~ x", data, weights="w"),
        fastreg.fit(X, data.y, sample_weight=data.w),
    ):
        each.save(tmp_path / "model.json")
        assert_allclose(fastreg.load(tmp_path / "model.json").summary().log_likelihood, expected)


def test_intervals_have_the_fits_weights_and_covariance():
    from scipy import stats

    data = states().eval("w = 1000 * w")
    model = ols("y ~ x", data, weights="w")
    assert_allclose(model.predict_interval(data), model.predict_interval(data, weights="w"))
    with pytest.raises(ValueError, match="needs its weight"):
        model.predict_interval({"x": 1})
    with pytest.raises(ValueError, match="needs its sample_weight"):
        model.estimator.predict_interval([[1]])
    model = ols("y ~ x", data, cluster="state")
    band = model.predict_interval({"x": 3}, kind="confidence")
    assert_allclose(np.ravel(band), model.summary().estimate("intercept + 3*x")[-2:])
    spread = np.hypot(
        model.summary().estimate("intercept + 3*x").std_error, model.summary().residual_sd
    )
    assert_allclose(np.ptp(model.predict_interval({"x": 3})), 2 * stats.t.ppf(0.975, 49) * spread)


def test_anova_needs_terms_that_show_the_nesting():
    data = states()
    for small, large in [
        ("x", "poly(x, 2)"),
        ("x + I(x^2)", "poly(x, 3)"),
        ("t", "ns(t, 3)"),
        ("log(t + 1)", "C(t)"),
        ("x + t", "x | t"),
        ("x | one", "x | one^law + t"),
    ]:
        assert anova(ols(f"y ~ {small}", data), ols(f"y ~ {large}", data)).df[1] > 0
    for small, large in [("z", "x + w"), ("x | t", "x | state"), ("I(x^3)", "poly(x, 2)")]:
        with pytest.raises(ValueError, match="not nested"):
            anova(ols(f"y ~ {small}", data), ols(f"y ~ {large}", data))
    with pytest.raises(ValueError, match="different errors"):
        anova(ols("y ~ x", data), ols("y ~ x + z", data, cov="HC1"))


@pytest.mark.filterwarnings("ignore::fastreg.RankWarning")
def test_anova_tests_dependent_terms_on_their_ranks():
    data = states(12).eval("A = state // 4\nB = t % 3").query("A + B < 4")

    def squares(formula):
        summary = ols(f"y ~ {formula}", data).summary()
        return np.array([summary.residual_sd**2 * summary.df_residual, summary.df_residual])

    for formula, pairs in {
        "C(A)*C(B)": [
            ("C(B)", "C(A) + C(B)"),
            ("C(A)", "C(A) + C(B)"),
            ("C(A) + C(B)", "C(A)*C(B)"),
        ],
        "C(A)/C(state)": [("1", "C(A)"), ("C(A)", "C(state)")],
    }.items():
        found = anova(ols(f"y ~ {formula}", data))
        gains, df = np.array([squares(small) - squares(large) for small, large in pairs]).T
        assert_array_equal(found.df, df, str(found))
        assert_allclose(found.f, gains / df / np.divide(*squares(formula)), err_msg=str(found))


def test_each_term_is_averaged_over_the_periods_that_determine_it():
    data = states().eval("d = (state % 2) * (t < 5)")
    data["y"] = data.x * np.where(data.t < 5, 2, 0) + data.d
    with pytest.warns(RankWarning):
        fits = fastreg.ols_groups("y ~ x + d", data, "t")
    with pytest.warns(RankWarning, match="that term's mean"):
        assert_allclose(fits.average().coef, [0, 1, 1], atol=1e-12)
    assert fits.to_polars()["d"].null_count() == 5


def test_tests_take_lists_baselines_and_products_in_either_order():
    summary = ols("y ~ x*z + C(t, ref=2)", states()).summary()
    assert summary.test(["z:x = 0", "t=3 = t=2"]) == summary.test("x:z = 0, t=3 = 0")


def test_a_split_model_knows_its_own_rows(tmp_path):
    data = states().eval("late = t > 4")
    options = {"time": "t", "unit": "state", "cluster": "state"}
    fastreg.ols_many("y ~ l(x)", data, split="late", **options)["late=True"].save(tmp_path / "m")
    model = fastreg.load(tmp_path / "m")
    assert_array_equal(np.isfinite(model.influence(data).leverage), data.late)
    assert 0 < model.wild_test("l(x, 1) = 0", data, draws=99).p <= 1


def test_saving_never_replaces_a_table(tmp_path, capsys):
    states().to_csv(tmp_path / "a.CSV", index=False)
    states().to_csv(tmp_path / "b.csv", index=False)
    before = (tmp_path / "a.CSV").read_bytes()
    for model in (ols("y ~ x", states()), fastreg.fit([0, 1], [1, 3])):
        with pytest.raises(ValueError, match="table's suffix"):
            model.save(tmp_path / "a.CSV")
    assert main(["fit", "--target", "y", "--save", *map(str, sorted(tmp_path.iterdir()))])
    assert "table's suffix" in capsys.readouterr().err
    assert (tmp_path / "a.CSV").read_bytes() == before


@pytest.mark.filterwarnings("ignore::fastreg.RankWarning")
@pytest.mark.parametrize("shape", [(20, 300), (30, 30)])
def test_a_fit_of_few_rows_stores_neither_rows_nor_sums(tmp_path, shape):
    X = np.random.default_rng(0).normal(size=shape)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=X[:, 0])
    for model, new in [
        *(
            (getattr(fastreg, name)().fit(X, X[:, 0]), X)
            for name in ("Ridge", "Lasso", "LinearRegression")
        ),
        (ols("y ~ .", frame), frame),
    ]:
        model.save(tmp_path / "model.json")
        assert '"cross"' not in (tmp_path / "model.json").read_text()
        assert b"cross" not in pickle.dumps(model)
        assert_allclose(fastreg.load(tmp_path / "model.json").predict(new), model.predict(new))


def test_anova_knows_that_a_shift_or_an_offset_can_break_the_nesting():
    data = states()
    for small, large in [
        ("x:z", "center(x):z + w"),
        ("x:z", "poly(x, 2):z"),
        ("0 + x", "0 + poly(x, 2)"),
        ("x + offset(z)", "x + w"),
        ("offset(z)", "w"),
    ]:
        with pytest.raises(ValueError, match="not nested"):
            anova(ols(f"y ~ {small}", data), ols(f"y ~ {large}", data))
    for small, large in [("x:z", "center(x):z + z"), ("x + offset(z)", "x + z")]:
        assert anova(ols(f"y ~ {small}", data), ols(f"y ~ {large}", data)).df[1] == 1


@pytest.mark.filterwarnings("ignore::fastreg.RankWarning")
def test_a_robust_anova_tests_what_the_added_terms_span():
    small, plain, dependent = (
        ols(f"y ~ x{more}", states(), cluster="state")
        for more in ("", " + z + w", " + z + w + I(z + w)")
    )
    assert_allclose(anova(small, dependent).f[1], anova(small, plain).f[1])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_instrument_in_one_cluster_has_no_tests():
    summary = ols("y ~ x | state + t | z ~ law", states(), cluster="state").summary()
    assert np.isnan(summary.first_stage_f).all()
    assert summary.endogeneity is None


def test_groups_honour_a_ref():
    data = states().assign(half=lambda d: d.state % 2, treated=lambda d: 1.0 * (d.state < 20))
    formula = "y ~ C(t, ref=2):treated + C(t) | state"
    fits = fastreg.ols_groups(formula, data, by="half")
    assert_allclose(fits.coef_[0], ols(formula, data[data.half == 0]).coef_)


def test_a_negated_column_keeps_its_digits():
    k = np.arange(50)
    data = {"a": 2**60 + k, "b": 2**60 + k * k, "y": k * k - k, "f": np.float32(k / 10)}
    assert_allclose(ols("y ~ I(-a + b)", data).coef_, [1])
    assert_allclose(ols("y ~ I(-f >= -0.1)", data).coef_, ols("y ~ I(f <= 0.1)", data).coef_)


@pytest.mark.parametrize("outlier", [1e7, 999_999_999])
@pytest.mark.parametrize("errors", [{"cov": "HC1"}, {"cluster": "worker"}], ids=str)
def test_an_outlier_beside_effects_is_not_alone(errors, outlier):
    frame = panel(500, 4, 5)
    frame.loc[7, "x"] = outlier
    found = ols("y ~ x + z | firm + year", frame, **errors).summary()
    expected = ols("y ~ x + z + C(firm) + C(year)", frame, **errors).summary()
    assert_allclose(found.std_error, expected.std_error[1:3], 1e-5, equal_nan=False)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("effects", ["worker + firm + year", "worker[year] + firm"])
def test_a_lone_law_is_found_beside_effects_that_iterate(effects, seed):
    frame = panel(4000, 8, 1500, seed, moves=0.1)
    frame["law"] = (frame.worker % 20 == 3) * (frame.year > 2003) * 1.0
    frame = frame.assign(state=frame.worker % 20, near=frame.x + 1e-3 * frame.z + frame.law)
    summary = ols(
        f"y ~ law + x + near + u | {effects}", frame, cluster="state", weights="w"
    ).summary()
    assert np.isnan(summary.std_error).tolist() == [True, False, False, False]
