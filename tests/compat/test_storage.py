import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.model_selection import KFold

import fastreg
from fastreg import Moments
from fastreg._storage.atomic import replacing
from kinds import ESTIMATORS, SINCE_VERSION_3, SINCE_VERSION_4, makers, saved_rows, without_sums
from panels import panel
from samples import X0, Y0, problem

SAVED = Path(__file__).parent / "saved"
VERSION_1 = SAVED / "v1"


def unpickle(name):
    return pickle.loads((VERSION_1 / f"{name}.pickle").read_bytes())


def fitted_attributes(model):
    return {name: value for name, value in vars(model).items() if name.endswith("_")}


@pytest.fixture(params=["file", "pickle"])
def round_trip(request, tmp_path):
    def through_file(model):
        model.save(tmp_path / "model.json")
        return fastreg.load(tmp_path / "model.json")

    return through_file if request.param == "file" else lambda m: pickle.loads(pickle.dumps(m))


@pytest.mark.parametrize("name", [*ESTIMATORS, "LassoCV", "ElasticNetCV"])
def test_a_loaded_model_is_the_same_to_the_bit(round_trip, name):
    X, y = problem(60, 4, noise=3)
    X = pd.DataFrame(X, columns=["größe", 'a"b', "dtype", "shape"])
    model = getattr(fastreg, name)().fit(X, y)
    loaded = round_trip(model)
    assert type(loaded) is type(model)
    assert loaded.get_params() == model.get_params()
    assert_equal(fitted_attributes(loaded), fitted_attributes(model))
    assert_array_equal(loaded.predict(X), model.predict(X))


@pytest.mark.parametrize("size", [1, 1e200])
def test_a_loaded_stream_goes_on(round_trip, size):
    X, y = problem(60, 3)
    X, Y = X * size, np.c_[y, y**2]
    model = fastreg.LinearRegression().partial_fit(X[:30], Y[:30])
    loaded = round_trip(model)
    for _ in range(2):
        assert loaded.summary(target=1).to_dict() == model.summary(target=1).to_dict()
        loaded.partial_fit(X[30:], Y[30:])
        model.partial_fit(X[30:], Y[30:])


@pytest.mark.filterwarnings("ignore::fastreg.RankWarning")
@pytest.mark.parametrize(
    "terms", ["x + z", "x + twice + z", "x + year | worker + year", "1 | x ~ z", "x | firm[z]"]
)
def test_a_table_model_without_its_sums_only_predicts(round_trip, terms):
    frame = panel(60, 6, 9).assign(twice=lambda f: 2 * f.x)
    model = fastreg.ols(f"y ~ {terms}", frame, weights="w", cluster="firm")
    loaded = round_trip(without_sums(model))
    assert_array_equal(loaded.predict(frame), model.predict(frame))
    assert_array_equal([*loaded.coef_, loaded.intercept_], [*model.coef_, model.intercept_])
    assert loaded.effects() == model.effects()
    assert loaded.score(frame) == model.score(frame)
    for more in (loaded.summary, loaded.vif, lambda: loaded.influence(frame)):
        with pytest.raises(ValueError, match=r"saved with(out the)? sums"):
            more()


def test_an_event_study_without_its_sums_keeps_its_averages():
    frame = panel(60, 6, 9).assign(start=lambda f: 2002 + 2 * (f.worker % 3))
    model = fastreg.ols("y ~ x + sunab(start, year) | worker + year", frame)
    loaded = without_sums(model)
    assert_allclose([loaded.coef_, loaded.estimator.coef_], [model.coef_] * 2, 1e-12)


@pytest.mark.parametrize("method", ["normal", "gd"])
def test_a_table_model_without_its_sums_grows_with_its_columns_alone(tmp_path, rng, method):
    frame = pd.DataFrame(rng.normal(size=(900, 151))).add_prefix("x")
    model = fastreg.fit_table(frame, "x0", method=method, cov="HC1")
    model.save(tmp_path / "m.json", sums=False)
    assert (tmp_path / "m.json").stat().st_size < 500 * 150
    assert_array_equal(fastreg.load(tmp_path / "m.json").predict(frame), model.predict(frame))


def test_unusual_options_and_attributes_survive(round_trip):
    options = {"initial_theta": np.ones(2), "max_iter": np.int64(3), "tol": None}
    model = fastreg.fit(X0[:, 0], Y0 * 1e200, method="gd", record_path=True, **options)
    assert np.isinf(model.cost_history_[0])
    loaded = round_trip(model)
    assert_equal(fitted_attributes(loaded), fitted_attributes(model))
    assert loaded.predict(2) == model.predict(2)
    chosen = fastreg.RidgeCV(cv=KFold(3)).fit(*problem(60, 4, noise=3))
    assert round_trip(chosen).alpha_ == chosen.alpha_


def test_no_rows_are_stored(tmp_path):
    fastreg.fit(*problem(100_000, 3)).save(tmp_path / "model.json")
    assert (tmp_path / "model.json").stat().st_size < 3000


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("suffix", ["json", "pickle"])
def test_version_1_opens(name, suffix):
    X, y = saved_rows()
    path = VERSION_1 / f"{name}.{suffix}"
    loaded = fastreg.load(path) if suffix == "json" else pickle.loads(path.read_bytes())
    fresh = getattr(fastreg, name)().fit(X[:30], y[:30])
    assert fitted_attributes(loaded).keys() == fitted_attributes(fresh).keys()
    assert_allclose(loaded.predict(X), fresh.predict(X), rtol=1e-7)
    if hasattr(fresh, "partial_fit"):
        assert_allclose(loaded.partial_fit(X[30:], y[30:]).theta_, fresh.fit(X, y).theta_, 1e-7)


def test_version_1_moments_open():
    X, y = saved_rows()
    whole = unpickle("Moments") + unpickle("Moments-empty") + Moments.from_arrays(X[30:], y[30:])
    assert_allclose(fastreg.LinearRegression().fit_moments(whole).theta_, fastreg.fit(X, y).theta_)
    scaled = fastreg.LinearRegression().fit_moments(unpickle("Moments-scaled"))
    assert_allclose(scaled.coef_ * 1e200, fastreg.fit(X[:30], y[:30]).coef_)


def test_a_version_1_summary_opens():
    X, y = (values[:30] for values in saved_rows())
    loaded, fresh = unpickle("Summary"), fastreg.fit(X, y).summary(level=0.9, cov="HC1", X=X, y=y)
    assert str(loaded) == str(fresh)
    assert_allclose(loaded.to_dict()["std_error"], fresh.std_error)


def test_a_version_1_deferred_solve_opens():
    X, y = (values[:30] for values in saved_rows())
    loaded = fastreg.load(VERSION_1 / "LinearRegression-deferred.json")
    assert_allclose(loaded.theta_, fastreg.fit(X, y).theta_)


def test_a_version_1_splitter_is_asked_for_again():
    loaded = fastreg.load(VERSION_1 / "RidgeCV-splitter.json")
    assert loaded.predict(saved_rows()[0]).shape == (40,)
    with pytest.raises((TypeError, ValueError), match="splitter"):
        loaded.fit(*saved_rows())


@pytest.mark.parametrize(
    ("name", "version"),
    [(name, 2) for name in makers() if name not in SINCE_VERSION_3 + SINCE_VERSION_4]
    + [(name, 3) for name in makers() if name not in SINCE_VERSION_4]
    + [(name, 4) for name in makers()],
)
def test_each_later_version_opens(name, version):
    make, numbers = makers()[name]
    folder = SAVED / f"v{version}"
    fresh, loaded = make(), [pickle.loads((folder / f"{name}.pickle").read_bytes())]
    if hasattr(fresh, "save"):
        loaded.append(fastreg.load(folder / f"{name}.json"))
    for each in loaded:
        assert type(each) is type(fresh)
        assert {*dir(each)} >= {name for name in dir(fresh) if not name.startswith("_")}
        assert_allclose(numbers(each), numbers(fresh), rtol=1e-7)


def edited(state, **changes):
    return json.dumps(state | changes).encode()


def test_bad_files_are_refused(tmp_path):
    whole = (VERSION_1 / "LinearRegression.json").read_bytes()
    state, path = json.loads(whole), tmp_path / "bad.json"
    wider = state["fit"] | {"columns": state["fit"]["columns"] | {"features": 9, "labels": None}}
    for content, cause in [
        (whole[:200], "cut short"),
        (b"", "cut short"),
        (pickle.dumps(print), "not a fastreg model"),
        (b'{"weights": [1]}', "not a fastreg model"),
        (b"[1]", "not a fastreg model"),
        (edited(state, version=5), "format version 5, from a newer fastreg"),
        (edited(state, kind="os.system"), "'os.system', which this fastreg does not know"),
        (edited(state, fit={"columns": 1}), "damaged"),
        (edited(state, fit=wider), "mean is damaged"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=f"bad.json: .*{cause}"):
            fastreg.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    path = tmp_path / "model.json"
    path.write_text("old")
    with pytest.raises(ValueError, match="not fitted"):
        fastreg.Ridge().save(path)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        fastreg.fit(X0, Y0).save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/fd")
@pytest.mark.parametrize("through_link", [False, True])
def test_an_open_stream_keeps_what_it_holds(tmp_path, through_link):
    log = tmp_path / "all.txt"
    log.write_text("earlier\n")
    with log.open("a") as stream:
        path = f"/dev/fd/{stream.fileno()}"
        if through_link:
            (tmp_path / "stdout").symlink_to(path)
            path = tmp_path / "stdout"
        with replacing(path) as draft:
            draft.write_text("later\n")
        with pytest.raises(ZeroDivisionError), replacing(path) as draft:
            draft.write_text("half")
            raise ZeroDivisionError
    assert log.read_text() == "earlier\nlater\n"


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_the_draft_of_a_private_file_is_private(tmp_path):
    path = tmp_path / "model.json"
    path.touch(0o600)
    with replacing(path) as draft:
        draft.write_text("secret")
        assert draft.stat().st_mode & 0o077 == 0
    assert path.stat().st_mode & 0o777 == 0o600


class PlainRidge(fastreg.Ridge):
    def __init__(self, alpha=1.0):
        super().__init__(alpha, fit_intercept=False)


def test_a_subclass_with_fewer_options_fits_and_pickles():
    expected = fastreg.Ridge(3, fit_intercept=False).fit(X0, Y0).theta_
    model = PlainRidge(3).fit(X0[:2], Y0[:2])
    for each in (pickle.loads(pickle.dumps(model)), model):
        assert_allclose(each.partial_fit(X0[2:], Y0[2:]).theta_, expected)


def test_stored_functions_open_in_a_new_process():
    script = (
        "import pickle, sys; loaded = pickle.load(sys.stdin.buffer); "
        "import fastreg; assert {fastreg.fit, fastreg.load, fastreg.fit_table} < set(loaded)"
    )
    stored = (SAVED / "v1" / "callables.pickle").read_bytes()
    subprocess.run([sys.executable, "-c", script], input=stored, check=True)
