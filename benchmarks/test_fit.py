"""The normal equation, beside every peer and the hardware's limits."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fastreg
import limits
import peers
from fastreg._backends.kernels.baseline import runnable_isas
from fastreg._backends.selection import load_kernels
from workloads import MILLION_BY_50, SHAPES, Problem, problem, shape_name, solve

FORMS = ["Fortran order", "float32", "weights", "pandas", "polars"]
OURS = ["fastreg", *(f"fastreg, {form}" for form in ["one thread", *FORMS, *runnable_isas()])]
LIMITS = ["limit: one read", "limit: multiply-adds"]


def fit(X, y, **options):
    return lambda: fastreg.fit(X, y, **options).theta_


def our_fit(form, data):
    """A call and its answer."""
    X, y = data.X, data.y
    if form == "float32":
        return fit(X.astype(np.float32), y), solve(X.astype(np.float32).astype(float), y)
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
    data, contest = problem(*shape), f"fit, {shape_name(shape)}"
    if entrant == "limit: one read":
        race(contest, entrant, lambda: limits.one_read(data.X, data.y), data.X.sum() + data.y.sum())
    elif entrant == "limit: multiply-adds":
        race(contest, entrant, lambda: limits.multiply_adds(*shape))
    elif entrant in peers.FITS:
        race(contest, entrant, lambda: peers.FITS[entrant](data), data.theta, 1e-5, rounds=2)
    else:
        form = entrant.removeprefix("fastreg, ")
        if form == fastreg.info()["isa"]:
            pytest.skip("it is the ISA in use")
        if form in runnable_isas():
            use_isa(form)
        call, expected = our_fit(form, data)
        race(contest, entrant, lambda: call, expected)


@pytest.mark.parametrize("entrant", ["fastreg", "scikit-learn LinearRegression"])
def test_small_fit(race, entrant):
    from sklearn.linear_model import LinearRegression

    data = problem(100, 3)
    kind = fastreg.LinearRegression if entrant == "fastreg" else LinearRegression
    model = race("fit, 100 × 3", entrant, lambda: lambda: kind().fit(data.X, data.y))
    np.testing.assert_allclose(peers.theta_of(model), data.theta)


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


def hard_problem(kind):
    """Its answer is judged by the predictions, which are unique."""
    data, rng = Problem(*MILLION_BY_50), np.random.default_rng(1)
    if kind == "all dummies":
        data.X[:, :10] = np.eye(10)[rng.integers(10, size=len(data.y))]
    elif kind == "condition number 1e7":
        data.X[:, 1] = data.X[:, 0] + 5e-7 * data.X[:, 0].std() * rng.normal(size=len(data.y))
    data.y = 3 + data.X @ rng.normal(size=50) + (kind != "noiseless") * rng.normal(size=len(data.y))
    design = peers.with_ones(data.X)
    return data, design[:1000] @ np.linalg.lstsq(design, data.y, rcond=1e-13)[0]


@pytest.mark.parametrize("entrant", ["fastreg", "scikit-learn LinearRegression"])
@pytest.mark.parametrize("kind", ["noisy", "noiseless", "all dummies", "condition number 1e7"])
def test_hard_data(race, kind, entrant):
    from sklearn.linear_model import LinearRegression

    data, expected = hard_problem(kind)
    model = fastreg.LinearRegression() if entrant == "fastreg" else LinearRegression()
    layouts = [data.X] if entrant == "fastreg" else data.layouts
    ways = [partial(lambda X: model.fit(X, data.y).predict(data.X[:1000]), X) for X in layouts]
    race(f"{kind}, {shape_name(MILLION_BY_50)}", entrant, lambda: ways, expected)


@pytest.mark.parametrize("entrant", ["fastreg", "X @ w + b"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_predict(race, shape, entrant):
    data = problem(*shape)
    model = fastreg.fit(data.X, data.y)
    ways = [partial(lambda X: X @ model.coef_ + model.intercept_, X) for X in data.layouts]
    calls = partial(model.predict, data.X) if entrant == "fastreg" else ways
    race(f"predict, {shape_name(shape)}", entrant, lambda: calls, ways[0]())


@pytest.mark.parametrize("module", ["fastreg", "numpy"])
def test_import(race, module):
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    line = [sys.executable, "-c", f"import {module}"]
    race("start and import", module, lambda: partial(subprocess.check_call, line, env=environment))
