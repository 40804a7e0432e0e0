"""Arrays on disk, labelled arrays and iterators give the fit of what they hold."""

from functools import partial

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose

import fastreg
from fastreg._inputs.checks import to_argument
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


@pytest.mark.parametrize(
    "options", [{"cov": "HC3"}, {"cov": "HAC"}, {"cluster": (np.arange(1000) % 37).tolist()}]
)
def test_robust_errors_read_it_in_blocks(stored, options):
    watched, model = Watched(stored("X", X)), fastreg.fit(X, Y)
    found, expected = (model.summary(X=each, y=Y, **options) for each in (watched, X))
    assert_allclose(found.std_error, expected.std_error, 1e-9)
    assert max(rows.stop - rows.start for rows in watched.asked) == 120


def test_groups_and_windows_of_an_array_on_disk(stored):
    on_disk, groups = stored("X", X), np.arange(1000) % 7
    for call in (
        partial(fastreg.fit_groups, groups=groups),
        partial(fastreg.fit_rolling, window=50),
    ):
        assert_allclose(call(on_disk, Y).theta_, call(X, Y).theta_, 1e-9)


@pytest.mark.parametrize("library", ["h5py", "zarr"])
@pytest.mark.parametrize("chunks", [(40, 7), (1, 50)])
def test_many_columns_are_read_in_blocks_of_whole_chunks(library, chunks, tmp_path, monkeypatch):
    monkeypatch.setattr("fastreg._base.thresholds.STORED_VALUES", 600)
    monkeypatch.setattr("fastreg._inputs.stored_arrays.memory_limit", lambda: 128 * 40 * 20)
    columns = np.random.default_rng(0).normal(size=(40, 50)).astype("f4")
    columns[3, 31], columns[:, 44] = np.nan, X[:40, 0]
    with h5py.File(tmp_path / "t.h5", "w") as file:
        watched = Watched(
            file.create_dataset("Y", data=columns, chunks=chunks)
            if library == "h5py"
            else zarr.array(columns, chunks=chunks, store=tmp_path / "Y")
        )
        for call in (
            partial(fastreg.fit_targets, X[:40]),
            partial(fastreg.fit_candidates, y=Y[:40]),
        ):
            found, expected = (call(each, missing="drop") for each in (watched, columns))
            assert_allclose([found.theta_, found.std_error], [expected.theta_, expected.std_error])
            assert found.groups.tolist() == list(range(50))
            with pytest.raises(ValueError, match="row 3, column 31"):
                call(watched)
    assert watched.asked[1][1] == (slice(14, 28) if chunks[1] == 7 else slice(20, 40))


@pytest.mark.parametrize("has_ml_dtypes", [True, False])
@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16", "int64"])
def test_a_tensor_is_the_array_that_it_holds(dtype, has_ml_dtypes, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr("fastreg._inputs.tensors.find_spec", lambda _: has_ml_dtypes)
    tensor = torch.tensor(X * 10).to(getattr(torch, dtype))
    values = tensor.double().numpy()
    for given in (tensor, tensor.T.contiguous().T, torch.nn.Parameter(tensor, dtype != "int64")):
        model = fastreg.Ridge().fit(given, torch.tensor(Y), torch.tensor(W))
        assert_allclose(
            model.predict(given), fastreg.Ridge().fit(values, Y, W).predict(values), 1e-9
        )
        if has_ml_dtypes:
            assert to_argument("X", given).parts[0].ctypes.data == given.data_ptr()
    with pytest.raises(TypeError, match="sparse tensor"):
        fastreg.fit(tensor.to_sparse(), Y)
    with pytest.raises(TypeError, match=r"call \.cpu"):
        fastreg.fit(tensor.to("meta"), Y)


def test_long_numerics_stay_apart_as_levels():
    kind = pa.opaque(pa.string(), "numeric", "PostgreSQL")
    ids = pa.ExtensionArray.from_storage(kind, pa.array([str(10**22 + k % 3) for k in range(1000)]))
    table = pa.table({"id": ids, "x": X[:, 0], "y": Y})
    for source in (table, table.to_reader(300)):
        assert list(fastreg.ols("y ~ x | id", source).effects()["id"]) == [
            10**22 + k for k in range(3)
        ]


def test_the_coordinates_of_xarrays_must_agree():
    rows = {"row": np.arange(1000) + 7}
    features = xr.DataArray(X, rows | {"term": list("abcd")}, ["row", "term"])
    target = xr.DataArray(Y, rows, ["row"])
    model = fastreg.fit(features, target)
    assert model.summary().names[1:] == list("abcd")
    for call in [
        lambda: fastreg.fit(features, target[::-1]),
        lambda: fastreg.fit(features.chunk(), target[::-1].chunk()),
        lambda: fastreg.fit_targets(target, features[::-1]),
        lambda: fastreg.fit_candidates(features[::-1], target),
        lambda: fastreg.fit_groups(features, target, target.row[::-1] % 2),
    ]:
        with pytest.raises(ValueError, match="rows may not match"):
            call()
    with pytest.raises(ValueError, match="order"):
        model.predict(features[:, ::-1])
    with pytest.raises(TypeError, match="Dataset is no array"):
        fastreg.fit(features.to_dataset(name="X"), target)


def test_forgetting_for_a_long_time_changes_no_slope():
    moments = fastreg.Moments.from_arrays(X, Y)
    faded = moments
    for _ in range(3000):
        faded = 0.5 * faded
    new = fastreg.Moments.from_arrays(X, -Y)
    found = [fastreg.LinearRegression().fit_moments(each).coef_ for each in (faded, faded + new)]
    assert_allclose(found, np.outer([1, -1], fastreg.fit(X, Y).coef_))
