"""Every type of column gives the same model from every source, in every role."""

import os
import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import fastreg
from fastreg import fit_groups, ols
from fastreg._levels.values import key_of
from level_types import TYPES, require_arrow_for

pytestmark = pytest.mark.unsanitized

ROWS = 48
# polars and Dask have no type for these, or turn them into something else.
NOT_IN_POLARS = {"month", "quarter", "uuid", "interval", "integer categorical"}
# Nothing in a text file says what order these have.
UNORDERED_AS_TEXT = {"text", "bytes", "uuid", "interval", "categorical"}
# These sources do not hold the column's own type, or its order.
RELABELLED = {("categorical", "lists"), ("duration", "lists")} | {
    (kind, "csv")
    for kind in [
        *NOT_IN_POLARS - {"integer categorical"},
        "bytes",
        "categorical",
        "duration",
        "float32",
        "numerals",
    ]
}


def table(kind, seed, with_nulls):
    """Return a frame, and the same with plain integers in g and without its incomplete rows."""
    rng = np.random.default_rng(seed)
    values = TYPES[kind]
    place = rng.permutation(np.arange(ROWS) % len(values))
    x, noise = rng.normal(size=(2, ROWS))
    plain = pd.DataFrame({"g": place, "x": x, "y": x + place**2 + noise})
    is_null = (np.arange(ROWS) % 11 == seed % 11) & with_nulls
    if with_nulls and values.dtype.kind in "biu":
        values = values.convert_dtypes()
    g = values.iloc[place].reset_index(drop=True)
    if with_nulls and kind == "interval":  # Only intervals of floats can be missing.
        g = g.astype("interval[float64]")
    g = g.mask(is_null)
    return plain.assign(g=g), plain[~is_null]


def sources_of(frame, kind, folder):
    require_arrow_for(kind)
    frame.to_csv(folder / "whole.csv", index=False)
    frame.to_parquet(folder / "whole.parquet")
    frame[:20].to_parquet(folder / "first.parquet")
    frame[20:].to_csv(folder / "second.csv", index=False)
    arrow = pa.Table.from_pandas(frame)
    sources = {
        "pandas": frame,
        "lists": {name: list(column.array) for name, column in frame.items()},
        "arrow": pa.concat_tables([arrow[:7], arrow[7:]]),
        "parquet": folder / "whole.parquet",
        "csv": folder / "whole.csv",
        "two files": [folder / "first.parquet", folder / "second.csv"],
    }
    with dask.config.set({"dataframe.convert-string": False}):
        sources["dask"] = dd.from_pandas(frame, npartitions=3)
    if kind not in NOT_IN_POLARS:
        sources["polars"] = pl.from_pandas(frame)
        sources["pandas on arrow"] = arrow.to_pandas(types_mapper=pd.ArrowDtype)
    if kind == "categorical":
        sources["polars"] = sources["polars"].cast({"g": pl.Enum(list(frame.g.cat.categories))})
    return sources


def is_ordered_in(kind, source):
    if kind in ("text", "bytes"):
        return False
    if kind == "categorical":
        return source not in ("lists", "csv")
    return kind not in UNORDERED_AS_TEXT or source != "csv"


def labels_of(models):
    """Return the names of a term's levels, and an effect's keys and values."""
    effect = models[1].effects()["g"]
    return (
        models[0].summary().names,
        list(map(key_of, effect)),
        np.round([*effect.values()], 8).tolist(),
    )


@pytest.fixture(autouse=True)
def in_parts(monkeypatch):
    monkeypatch.setattr("fastreg._base.thresholds.JOINED_VALUES", 1)
    monkeypatch.setattr("fastreg._base.thresholds.HELD_VALUES", 1)
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.parametrize("with_nulls", [False, True])
@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("seed", range(int(os.environ.get("FASTREG_EXAMPLES", 30)) // 30))
def test_each_source_gives_the_same_model(tmp_path, monkeypatch, kind, with_nulls, seed):
    frame, plain = table(kind, seed, with_nulls)
    sources = sources_of(frame, kind, tmp_path)
    fitted = ols("y ~ x | g", plain).predict(plain)
    expected = pd.Series(fitted, plain.index).reindex(frame.index)
    clustered = ols("y ~ x", plain, cluster="g").summary()
    ordinal = plain.assign(g=np.array([10, 2, 250, 33])[plain.g]) if kind == "numerals" else plain
    lagged = ols("y ~ x", ordinal, cov="DK", time="g", lags=1, step="distinct").summary()
    labels = labels_of([ols("y ~ x + C(g)", frame), ols("y ~ x | g", frame)])
    if with_nulls:  # The store then lies on disk.
        monkeypatch.setattr("fastreg._base.thresholds.STORE_BYTES", 0)
    for k, (name, source) in enumerate(sources.items()):
        models = [ols("y ~ x + C(g)", source), ols("y ~ x | g", source)]
        if (kind, name) not in RELABELLED:
            assert labels_of(models) == labels, name
        # A model predicts from half of the sources with nulls, and from the rest without. In turn
        # it is as it was fitted, loaded or unpickled.
        for j, (other_name, other) in enumerate(sources.items()):
            if (j + k) // 2 % 2 == with_nulls:
                continue
            model = models[(j + k + with_nulls) % 2]
            if j % 3 == 1:
                model.save(tmp_path / "model.json")
                model = fastreg.load(tmp_path / "model.json")
            elif j % 3 == 2:
                model = pickle.loads(pickle.dumps(model))
            assert_allclose(
                model.predict(other), expected, atol=1e-9, err_msg=f"{name} to {other_name}"
            )
        found = ols("y ~ x", source, cluster="g").summary()
        assert_allclose(found.std_error, clustered.std_error, err_msg=name)
        if is_ordered_in(kind, name):
            found = ols("y ~ x", source, cov="DK", time="g", lags=1, step="distinct").summary()
            assert_allclose(found.std_error, lagged.std_error, err_msg=name)
        else:
            with pytest.raises(ValueError, match="order in time is not certain"):
                ols("y ~ x", source, cov="DK", time="g", lags=1, step="distinct")


@pytest.mark.parametrize("with_nulls", [False, True])
@pytest.mark.parametrize("kind", TYPES)
def test_each_source_gives_the_same_groups(tmp_path, kind, with_nulls):
    frame, plain = table(kind, 3, with_nulls)
    sources = sources_of(frame, kind, tmp_path)
    keys = [
        source["g"]
        for name, source in sources.items()
        if name in ("pandas", "lists", "arrow", "polars", "pandas on arrow")
    ]
    keys.append(np.fromiter(frame.g.array, object))
    reference = fit_groups(plain.x, plain.y, plain.g)
    expected = pd.Series(reference.predict(plain.x, plain.g), plain.index).reindex(frame.index)
    x, y = frame.x.to_numpy(), frame.y.to_numpy()
    spread = sources["dask"]
    found = [fit_groups(x, y, own, missing="drop") for own in keys]
    for fits in [*found, fit_groups(spread[["x"]], spread.y, spread.g, missing="drop")]:
        fits.save(tmp_path / "fits.json")
        loaded = fastreg.load(tmp_path / "fits.json")
        assert loaded.groups.tolist() == fits.groups.tolist()
        for other in keys:
            assert_allclose(fits.predict(x, other), expected, atol=1e-9)
            assert_allclose(loaded.predict(x, other), expected, atol=1e-9)
    joined = frame.dropna()[["g"]].join(found[0].to_frame(), on="g")
    assert_allclose(joined["x0"], reference.coef_[plain.g, 0])
