"""The fused cost and gradient, and whole descents."""

from functools import partial

import numpy as np
import pytest

import fastreg
import limits
import peers
from workloads import MILLION_BY_50, SHAPES, problem, shape_name

STEPS = 20


def descent(X, y, rate, steps, **options):
    model = fastreg.GradientDescent(
        learning_rate=rate, max_iter=steps, tol=None, scale=None, **options
    )
    return lambda: model.fit(X, y).theta_


def safe_rate(design):
    return len(design) / (design**2).sum()


@pytest.mark.parametrize(
    "entrant", ["fastreg", "fastreg step", "limit: one read", "numba", "NumPy"]
)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_gradient(race, benchmark, shape, entrant):
    data, theta = problem(*shape), np.linspace(1, 2, shape[1] + 1)
    X, y, contest = data.X, data.y, f"cost and gradient, {shape_name(shape)}"
    if entrant == "limit: one read":
        race(contest, entrant, lambda: limits.one_read(X, y), X.sum() + y.sum())
    elif entrant == "fastreg step":
        # It also reads the rows for their means, and for the last cost.
        benchmark.extra_info["per"] = STEPS + 2
        design = peers.with_ones(X)
        rate = safe_rate(design)
        run = descent(X, y, rate, STEPS, precompute=False)
        race(contest, entrant, lambda: run, peers.numpy_descent(design, y, rate, STEPS))
    else:
        prepare = {
            "fastreg": lambda: lambda: np.hstack(fastreg.cost_and_gradient(X, y, theta)),
            "numba": lambda: partial(peers.numba_gradient(), X, y, theta),
            "NumPy": lambda: [partial(peers.numpy_gradient, A, y, theta) for A in data.layouts],
        }
        if entrant == "numba":
            pytest.importorskip("numba")
            prepare[entrant]()()  # Compiling is not timed.
        race(contest, entrant, prepare[entrant], peers.numpy_gradient(X, y, theta), 1e-10)


@pytest.mark.parametrize("entrant", ["fastreg", "fastreg, precompute=False", "NumPy loop"])
@pytest.mark.parametrize(("shape", "steps"), [(MILLION_BY_50, 1000), ((97, 1), 1500)])
def test_descent(race, shape, steps, entrant):
    data = problem(*shape)
    designs = [peers.with_ones(X) for X in data.layouts]
    rate, design = safe_rate(designs[0]), designs[0]
    # The same steps, taken on the Hessian.
    hessian, pull, expected = design.T @ design, data.y @ design, np.zeros(shape[1] + 1)
    for _ in range(steps):
        expected -= rate / len(design) * (hessian @ expected - pull)
    if entrant == "NumPy loop":
        ways = [partial(peers.numpy_descent, A, data.y, rate, steps) for A in designs]
    else:
        precompute = "auto" if entrant == "fastreg" else False
        ways = descent(data.X, data.y, rate, steps, precompute=precompute)
    race(f"{steps:,} steps, {shape_name(shape)}", entrant, lambda: ways, expected)
