"""The normal equation, beside every peer and the hardware's limits."""

import os
import subprocess
import sys
from functools import lru_cache, partial

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fastreg
import limits
import peers
from fastreg._backends.kernels.baseline import runnable_isas
from fastreg._backends.selection import load_kernels
from workloads import OWN_DATA, SHAPES, headline, problem, shape_name, solve

FORMS = ["Fortran order", "weights", "pandas", "polars"]
OURS = ["fastreg", *(f"fastreg, {form}" for form in ["one thread", *FORMS, *runnable_isas()])]
LIMITS = ["limit: one read", "limit: multiply-adds", "OpenBLAS's XᵀX"]


def fit(X, y, **options):
    return lambda: fastreg.fit(X, y, **options).theta_


def our_fit(form, data):
    """A call and its answer."""
    X, y = data.X, data.y
    if form == "weights":
        weights = 1.0 + np.arange(len(y)) % 3
        return fit(X, y, sample_weight=weights), solve(X, y, weights)
    convert = {"Fortran order": np.asfortranarray, "pandas": pd.DataFrame, "polars": pl.DataFrame}
    n_jobs = 1 if form == "one thread" else None
    return fit(convert.get(form, np.asarray)(X), y, n_jobs=n_jobs), data.theta


@pytest.fixture
def use_isa(monkeypatch):
    def use(isa):
        monkeypatch.setenv("FASTREG_ISA", isa)
        load_kernels.cache_clear()

    yield use
    load_kernels.cache_clear()


@pytest.mark.parametrize("entrant", [*OURS, *LIMITS, *peers.FITS])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_fit(race, use_isa, shape, entrant):
    data, contest = headline(*shape), f"fit, {shape_name(shape)}"
    if entrant == "limit: one read":
        race(contest, entrant, lambda: limits.one_read(data.X, data.y), data.X.sum() + data.y.sum())
    elif entrant in LIMITS:
        race(contest, entrant, partial(limits.of_products, entrant, data.X))
    elif entrant in peers.FITS:
        race(
            contest,
            entrant,
            lambda: peers.FITS[entrant](data),
            data.fitted(data.theta),
            1e-5,
            data.fitted,
        )
    else:
        form = entrant.removeprefix("fastreg, ")
        if form == fastreg.info()["isa"]:
            pytest.skip("it is the ISA in use")
        if form == "weights" and OWN_DATA:
            pytest.skip("the data have none")
        if form in runnable_isas():
            use_isa(form)
        call, expected = our_fit(form, data)
        race(contest, entrant, lambda: call, data.fitted(expected), read=data.fitted)


@lru_cache(maxsize=1)
def narrow_headline(shape):
    return headline(*shape).in_float32()


@pytest.mark.parametrize("entrant", ["fastreg", *peers.FLOAT32_FITS])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_fit_in_float32(race, shape, entrant):
    data, contest = narrow_headline(shape), f"fit in float32, {shape_name(shape)}"
    ways = fit(data.X, data.y) if entrant == "fastreg" else None
    prepare = lambda: ways or peers.FITS[entrant](data)  # noqa: E731
    race(contest, entrant, prepare, data.fitted(data.theta), 1e-7 if ways else 1e-3, data.fitted)


@pytest.mark.parametrize("times", [1, 10])
def test_ten_times_the_rows(race, times):
    shape = 500_000 * times, 50
    data = problem(*shape)
    race(
        "ten times the rows",
        f"fastreg, {shape_name(shape)}",
        lambda: fit(data.X, data.y),
        data.theta,
    )


@pytest.mark.parametrize("entrant", ["fastreg", "X @ w + b"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_predict(race, shape, entrant):
    data = headline(*shape)
    model = fastreg.fit(data.X, data.y)
    ways = [partial(lambda X: X @ model.coef_ + model.intercept_, X) for X in data.layouts]
    calls = partial(model.predict, data.X) if entrant == "fastreg" else ways
    race(f"predict, {shape_name(shape)}", entrant, lambda: calls, ways[0]())


@pytest.mark.parametrize("module", ["fastreg", "numpy"])
def test_import(race, module):
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    line = [sys.executable, "-c", f"import {module}"]
    race("start and import", module, lambda: partial(subprocess.check_call, line, env=environment))
