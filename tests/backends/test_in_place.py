"""Kernels that read a table's columns where they lie, against NumPy on the columns written out."""

import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastreg
from fastreg import ols
from fastreg._backends.blocks import Block
from fastreg._backends.lazy_columns import Indicator, LessLevels, LevelTable, Product, Taken
from fastreg._backends.selection import select_backend
from fastreg._base.units import Units
from panels import assert_matches, dummies, panel, textbook
from samples import python_peak


def block_of(columns):
    return Block(
        columns, len(columns), 0, False, [0.0] * len(columns), Units.plain(len(columns), 0)
    )


@pytest.mark.parametrize("count", [1, 7, 9, 130, 70_001])
def test_lazy_columns_equal_their_values(native, rng, count):
    kernels = select_backend(native, 2)
    rows = np.sort(rng.choice(count + 20, count, replace=False)).astype(np.int32)
    stored = rng.normal(size=(count + 20, 3)) * 50
    a, b, c = (Taken(stored.astype(t)[:, k : k + 1], rows) for k, t in enumerate("dfh"))
    codes = rng.integers(0, 5, count, np.int32)
    tables = [LevelTable(codes, rng.normal(size=(5, 2)), factor) for factor in (None, b)]
    columns = [a, b, c, Indicator(codes, 2), Product([a, c, Indicator(codes, 1)])]
    columns += [LessLevels(Product([a, b]), tables, 1), LessLevels(c, tables[:1], 0)]
    columns.append(LessLevels(columns[-1], tables, 0))
    values = np.hstack([np.asarray(column, float) for column in columns])
    sums = kernels.level_sums(block_of(columns), codes, 5, np.zeros(8), None)
    assert_allclose(sums[:, 1:], np.eye(5)[codes].T @ values, 1e-9, 1e-6)
    centred = values - values.mean(axis=0)
    found = kernels.sums(block_of(columns), 8, None, False)[0]
    assert_allclose(found.cross[0], centred.T @ centred, 1e-9, 1e-3)


@pytest.mark.parametrize("count", [1, 63, 70_001])
def test_missing_values_are_marked_and_counted(backend, rng, count):
    kernels = select_backend(backend, 2)
    values = rng.choice([1.0, np.nan, np.inf], (count, 3), p=[0.9, 0.07, 0.03])
    columns = [values.astype(t)[:, k : k + 1] for k, t in enumerate("dfe")]
    mask = np.zeros(count, bool)
    counts = kernels.mark_missing(block_of(columns), mask)
    assert_array_equal(counts.T, [np.isnan(values).sum(axis=0), np.isinf(values).sum(axis=0)])
    assert_array_equal(mask, np.isnan(values).any(axis=1))
    assert_array_equal(kernels.unmasked_rows(mask), np.flatnonzero(~mask))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("order", "CF")
def test_half_floats_are_read_exactly(native, rng, dtype, order):
    X = np.asarray(rng.normal(size=(3001, 19)) * np.logspace(-5, 3, 19), dtype, order=order)
    y = rng.normal(size=3001)
    assert_allclose(
        fastreg.Ridge().fit(X, y).theta_, fastreg.Ridge().fit(X.astype(float), y).theta_, 1e-9
    )


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view()])
def test_text_of_every_length_is_matched(native, rng, kind):
    words = np.array(["é" * (k // 3) + "ab"[: k % 3] for k in range(60)], object)
    labels = words[rng.integers(0, 60, 140_000)]
    y = rng.normal(size=len(labels))
    chunks = pa.chunked_array([pa.array(labels[:999], kind), pa.array(labels, kind)[999:]])
    fits = fastreg.fit_groups(np.empty((len(y), 0)), y, chunks)
    assert_allclose(fits.intercept_, pd.Series(y).groupby(labels).mean()[fits.groups], atol=1e-12)


LARGE = panel(3000, 24, 30).sample(frac=1, random_state=0).reset_index(drop=True)
FORMULAS = ["y ~ x*z", "y ~ x + C(firm)", "y ~ x + z | worker + firm", "y ~ x | firm | d ~ u"]


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_lone_missing_value_is_found_and_the_bits_are_the_same(native, formula):
    data = LARGE.assign(x=LARGE.x.mask(LARGE.index == 9000))
    first, second = (ols(formula, data, cluster="year", n_jobs=n) for n in (1, 3))
    assert_array_equal(first.summary().t, second.summary().t)
    assert first.n_dropped == 1
    complete = ols(formula, data.dropna(), cluster="year").summary()
    assert_matches(first.summary(), complete.coef, complete.vcov)
    with pytest.raises(ValueError, match="row 9000: column 'x' is infinite"):
        ols(formula, data.fillna(np.inf))


def test_a_slope_for_each_level_beside_its_effect(backend):
    data = panel(40, 8)
    model = ols("y ~ x:C(worker) | worker", data, weights="w", cluster="year", backend=backend)
    D = dummies(data, "worker")
    book = textbook(D * data[["x"]].to_numpy(), data.y, D, data.w)
    assert_matches(model.summary(), book.coef, book.clustered(data.year))


@pytest.mark.parametrize("cov", ["HC1", "cluster"])
def test_robust_errors_of_sparse_rows(backend, rng, cov, monkeypatch):
    monkeypatch.setattr("fastreg._base.thresholds.MOST_TOTALS", 0)
    X = rng.normal(size=(300, 6)) * (rng.random((300, 6)) < 0.3)
    y = rng.normal(size=300)
    labels = rng.integers(0, 40, 300)
    book = textbook(np.c_[np.ones(300), X], y)
    X = sparse.csr_array(X)
    model = fastreg.fit(X, y, backend=backend)
    summary = model.summary(cov=cov, X=X, y=y, cluster=labels if cov == "cluster" else None)
    assert_matches(summary, book.coef, book.hc1() if cov == "HC1" else book.clustered(labels))


@pytest.mark.parametrize("totals_per_value", [0, 99], ids=["sparse", "dense"])
@pytest.mark.parametrize("clusters", [np.arange(300) // 6, np.arange(300) * 7 % 41])
def test_clustered_errors_of_a_wide_category(backend, rng, totals_per_value, clusters, monkeypatch):
    monkeypatch.setattr("fastreg._base.thresholds.MOST_TOTALS", 0)
    monkeypatch.setattr("fastreg._base.thresholds.TOTALS_PER_VALUE", totals_per_value)
    x, y = rng.normal(size=(2, 300))
    data = {"x": x, "y": y, "g": np.arange(300) % 30, "c": clusters}
    book = textbook(np.c_[np.ones(300), x, np.eye(30)[data["g"], 1:]], y)
    summary = ols("y ~ x + C(g)", data, cluster="c", backend=backend).summary()
    assert_matches(summary, book.coef, book.clustered(data["c"]))


@pytest.mark.unsanitized
def test_one_effect_writes_no_column_out(rng):
    data = pd.DataFrame(rng.normal(size=(400_000, 10)), columns=[*"abcdefghi", "y"])
    data["id"] = rng.integers(0, 1000, len(data))
    ols("y ~ . | id", data[:9000], cluster="id")
    assert (
        python_peak(lambda: ols("y ~ . | id", data, cluster="id")) < 0.25 * data.to_numpy().nbytes
    )
