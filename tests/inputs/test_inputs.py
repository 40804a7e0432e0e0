"""Every dtype, layout and container gives the same fit, without a copy."""

from decimal import Decimal
from fractions import Fraction
from functools import partial

import narwhals.stable.v1
import narwhals.stable.v2
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg
from fastreg._backends.native import Native
from samples import BASE, LAYOUTS, X0, Y0, fit_whole, problem, python_peak

DTYPES = ["f2", "f4", "f8", "g", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "q", "?"]


def in_pieces(concatenate, whole):
    return concatenate([whole[:5], whole[5:5], whole[5:9000], whole[9000:9100], whole[9100:]])


FRAMES = {
    "pandas": pd.DataFrame,
    "pandas on Arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "polars in pieces": lambda columns: in_pieces(pl.concat, pl.DataFrame(columns)),
    "pyarrow": pa.table,
    "pyarrow in pieces": lambda columns: in_pieces(pa.concat_tables, pa.table(columns)),
    "record batch": pa.record_batch,
}


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_and_layout(backend, rng, dtype):
    table = rng.integers(0, 100, (301, 5)) * rng.integers(0, 2, (301, 5))
    table = table.astype(dtype)
    plain = table.astype(float)
    expected = fit_whole(plain[:, :3], plain[:, 3], plain[:, 4])
    for layout in LAYOUTS.values():
        X, y, w = layout(table[:, :3]), layout(table)[:, 3], layout(table)[:, 4]
        model = fit_whole(X, y, w, backend=backend)
        assert_allclose(model.theta_, expected.theta_, rtol=1e-14)
        assert_allclose(model.predict(X), expected.predict(plain[:, :3]), rtol=1e-13)


def test_lists_and_objects(backend):
    X = [[0], [Fraction(1)], [Decimal(2)], [np.float32(3)]]
    assert_allclose(fit_whole(X, (1, 3.0, 4, np.int8(8)), backend=backend).theta_, BASE)
    assert_allclose(fastreg.fit(range(4), np.ma.array(Y0), backend=backend).theta_, BASE)


def test_y_is_not_narrowed_to_the_type_of_x(backend):
    model = fit_whole(X0.astype("f4"), 1 + 1e-10 * Y0, backend=backend)
    assert model.coef_ == pytest.approx([2.2e-10], rel=1e-6, abs=0)


def test_a_read_only_memory_map(backend, tmp_path):
    np.save(tmp_path / "X.npy", X0)
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_allclose(fit_whole(X, Y0, backend=backend).theta_, BASE)
    assert_array_equal(X, X0)


@pytest.mark.parametrize("kind", FRAMES)
def test_frames(backend, kind):
    X, y = problem(20_000, 4)
    columns = {"a": X[:, 0], "b": X[:, 1].astype("f4"), "c": X[:, 2].astype(int), "d": X[:, 3] > 9}
    columns["d"][::3] ^= True
    X, frame = np.column_stack(list(columns.values())), FRAMES[kind](columns)
    rest = FRAMES[kind]({"y": y, "w": abs(y)})
    model, expected = (
        fit_whole(frame, rest["y"], rest["w"], backend=backend),
        fit_whole(X, y, abs(y)),
    )
    assert list(model.feature_names_in_) == list("abcd")
    assert_allclose(model.theta_, expected.theta_, rtol=1e-11)
    assert_allclose(model.predict(frame), expected.predict(X), atol=1e-11)
    assert_allclose(model.score(frame, rest["y"]), expected.score(X, y))
    descent = fastreg.GradientDescent(precompute=False, max_iter=3, tol=None, backend=backend)
    assert_allclose(descent.fit(frame, y).theta_, descent.fit(X, y).theta_, rtol=1e-11)
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def test_nullable_and_decimal_columns(backend):
    frame = pd.DataFrame({"x": pd.array([0, 1, 2, 3], "Int64"), "f": [True, False, False, True]})
    assert_allclose(fit_whole(frame, Y0, backend=backend).theta_, [0.2, 2.2, 1])
    for kind in FRAMES.values():
        frame = kind({"x": [Decimal(k) / 10 for k in range(4)]})
        assert_allclose(fit_whole(frame, Y0, backend=backend).theta_, [0.7, 22])


@pytest.mark.parametrize("kind", ["C", "Fortran", "float32", "swapped"])
def test_an_array_is_never_copied_whole(kind):
    X, y = problem(400_000, 20)
    limit = X.nbytes // (5 if kind == "swapped" else 50)
    X = X.astype("f4") if kind == "float32" else LAYOUTS[kind](X)
    assert python_peak(lambda: fastreg.fit(X, y)) < limit
    assert python_peak(lambda: fastreg.cost(X, y, np.ones(21))) < limit
    assert python_peak(lambda: fastreg.fit(X, y, method="gd")) < limit


@pytest.mark.parametrize("kind", FRAMES)
def test_a_frame_is_read_in_place(kind, monkeypatch):
    """Arrow and polars allocate where tracemalloc cannot see, so this looks at addresses."""
    X, y = problem(100_000, 3)
    columns = {f"x{j}": column.copy() for j, column in enumerate(X.T)}
    frame, seen, view = FRAMES[kind](columns), [], Native._view
    homes = [frame[name].to_numpy() for name in columns] if kind == "pandas" else columns.values()
    monkeypatch.setattr(Native, "_view", lambda self, b: seen.append(b) or view(self, b))
    for call in (fastreg.fit, partial(fastreg.cost, theta=np.ones(4))):
        seen.clear()
        call(frame, y)
        arrays = [array for block in seen for array in block.arrays[:-1]]
        copies = [a for a in arrays if not any(np.may_share_memory(a, home) for home in homes)]
        assert sum(array.size for array in arrays) >= X.size
        assert sum(array.size for array in copies) < X.size / 100


def test_equal_indexes_of_different_types():
    y = pd.Series(Y0, index=pd.Index(range(4), dtype="Int64"))
    assert_allclose(fit_whole(pd.DataFrame(X0), y).theta_, BASE)


@pytest.mark.parametrize("kind", ["pandas", "polars", "pyarrow"])
@pytest.mark.parametrize("api", [narwhals, narwhals.stable.v1, narwhals.stable.v2])
def test_a_frame_wrapped_by_narwhals(kind, api):
    frame = api.from_native(FRAMES[kind]({"x": X0[:, 0], "y": Y0}))
    assert_allclose(fit_whole(frame.select("x"), frame["y"]).theta_, BASE)
