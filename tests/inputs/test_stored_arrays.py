"""Arrays on disk, labelled arrays and iterators give the fit of what they hold."""

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose

import fastreg
from samples import problem

pytestmark = pytest.mark.unsanitized

X, Y = problem(1000, 4, noise=3)
W = np.random.default_rng(0).uniform(1, 2, 1000)
ESTIMATORS = ["LinearRegression", "GradientDescent", "Ridge", "RidgeCV", "Lasso", "LassoCV"]


class Watched:
    """An array that lists the rows which are asked of it."""

    def __init__(self, array):
        self.array, self.asked = array, []
        self.shape, self.dtype, self.chunks = array.shape, array.dtype, array.chunks

    def __getitem__(self, rows):
        self.asked.append(rows)
        return self.array[rows]


@pytest.fixture(params=["h5py", "zarr"])
def stored(request, tmp_path, monkeypatch):
    monkeypatch.setattr("fastreg._base.thresholds.STORED_VALUES", 500)
    if request.param == "zarr":
        yield lambda name, array: zarr.array(
            array, chunks=(60, *array.shape[1:]), store=tmp_path / name
        )
        return
    with h5py.File(tmp_path / "t.h5", "w") as file:
        yield lambda name, array: file.create_dataset(
            name, data=array, chunks=(60, *array.shape[1:])
        )


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_array_on_disk_gives_the_same_fit(stored, name):
    on_disk = stored("X", X)
    model = getattr(fastreg, name)().fit(on_disk, stored("y", Y), pd.Series(W))
    expected = getattr(fastreg, name)().fit(X, Y, W)
    assert_allclose(model.predict(on_disk), expected.predict(X), 1e-7)
    assert_allclose(model.score(on_disk, Y), expected.score(X, Y))


def test_blocks_follow_the_chunks_and_errors_name_their_rows(stored):
    watched = Watched(stored("X", X))
    fastreg.fit(watched, Y)
    assert [rows.start for rows in watched.asked] == list(range(0, 1000, 120))
    with pytest.raises(ValueError, match=r"from row 240.*row 5"):
        fastreg.fit(watched, np.where(np.arange(1000) == 245, np.nan, Y))
    with pytest.raises(ValueError, match="X has 1000 rows, but y has 999"):
        fastreg.fit(watched, Y[1:])


def test_an_xarray_is_the_array_that_it_holds():
    expected = fastreg.fit(X, Y)
    for wrap in (xr.DataArray, lambda array: xr.DataArray(array).chunk(300)):
        assert_allclose(fastreg.fit(wrap(X), wrap(Y)).theta_, expected.theta_)
    assert_allclose(fastreg.fit(X, xr.DataArray(Y)).predict(xr.DataArray(X)), expected.predict(X))
    assert_allclose(fastreg.fit_targets(X, xr.DataArray(Y[:, None])).theta_[0], expected.theta_)


def test_an_iterator_of_frames_is_a_stream_whose_types_may_vary():
    frame = pd.DataFrame({"y": Y, "x": X[:, 0].round(), "g": np.arange(1000) % 7})
    frame.loc[700, "g"] = np.nan
    parts = (
        frame[k : k + 300].astype("f8" if k > 500 else {"x": int, "g": int})
        for k in range(0, 1000, 300)
    )
    found, expected = (fastreg.ols("y ~ x | g", each, cluster="g") for each in (parts, frame))
    assert_allclose(found.summary().std_error, expected.summary().std_error)
    with pytest.raises(ValueError, match="no rows left"):
        found.predict(parts)


def test_a_databases_opaque_numerics_are_numbers():
    kind = pa.opaque(pa.string(), "numeric", "PostgreSQL")
    x = pa.ExtensionArray.from_storage(kind, pa.array(["0.10", "2", None, "-3.5"]))
    table = pa.table({"x": x, "y": [0.2, 4, 9, -7]})
    assert_allclose(fastreg.ols("y ~ x", table.to_reader(2)).coef_, [2])


@pytest.mark.parametrize("name", ESTIMATORS)
def test_coefficients_alone_can_be_saved_or_handed_on(tmp_path, name):
    model = getattr(fastreg, name)().fit(X, Y)
    assert_allclose(model.to_sklearn().predict(X), model.predict(X))
    model.save(tmp_path / "m.json", sums=False)
    assert '"cross"' not in (tmp_path / "m.json").read_text()
    loaded = fastreg.load(tmp_path / "m.json")
    assert_allclose(loaded.predict(X), model.predict(X))
    if hasattr(loaded, "partial_fit"):
        with pytest.raises(ValueError, match="sums=False"):
            loaded.partial_fit(X, Y)


@pytest.mark.parametrize("factor", [0.9, 1e-60])
def test_scaled_moments_are_those_of_scaled_weights(factor):
    old, new = (fastreg.Moments.from_arrays(X[k::2], Y[k::2]) for k in (0, 1))
    found = fastreg.LinearRegression().fit_moments(factor * old + new * (2 * factor)).summary()
    expected = fastreg.fit(X, Y, sample_weight=[factor, 2 * factor] * 500).summary()
    assert_allclose(
        [*found.coef, *found.std_error, found.aic],
        [*expected.coef, *expected.std_error, expected.aic],
    )
