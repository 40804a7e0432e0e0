"""Inputs that several test files share."""

import json
import subprocess
import sys
import textwrap
import tracemalloc

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import fastreg

X0, Y0 = np.array([[0.0], [1], [2], [3]]), np.array([1.0, 3, 4, 8])
BASE = [0.7, 2.2]

NIST_SETS = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NIST_SETS += [f"Wampler{k}" for k in range(1, 6)]


def problem(rows, features, seed=0, noise=0.5):
    """Correlated features, in different units and with offsets."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(rows, features)) + 0.5 * rng.normal(size=(rows, 1))
    y = 3 + Z @ rng.normal(size=features) + noise * rng.normal(size=rows)
    return (Z + rng.uniform(-5, 5, features)) * rng.uniform(0.5, 4, features), y


def houses(rows=60):
    """Made-up prices, with a number, a count and a category as features."""
    k = np.arange(rows)
    frame = pd.DataFrame({"area": 40 + k * 37 % 101 + k % 4 / 4, "rooms": 1 + k * 3 % 5})
    frame["town"] = np.array(["Anor", "Bree", "Cair"])[k % 3]
    return frame.assign(price=900 + 20 * frame.area + 50 * frame.rooms + 80 * (k % 3) + k * k % 47)


def write(folder, content, name="table.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def nist(data, name):
    """X, y, whether there is an intercept, and the certified values."""
    certified = json.loads((data / "nist/certified.json").read_text())[name]
    table = np.loadtxt(data / f"nist/{name}.csv", delimiter=",", skiprows=1)
    model, X = certified["model"], table[:, 1:]
    if model["kind"] == "polynomial":
        X = np.column_stack([X[:, 0] ** k for k in range(1, model["degree"] + 1)])
    return X, table[:, 0], model["intercept"], certified


def _misaligned(X):
    buffer = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    buffer[:] = X
    return buffer


def _inside(X, order):
    frame = np.zeros(np.add(X.shape, 5), X.dtype, order=order)
    frame[3:-2, 1:-4] = X
    return frame[3:-2, 1:-4]


LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "C slice": lambda X: _inside(X, "C"),
    "Fortran slice": lambda X: _inside(X, "F"),
    "reversed": lambda X: X[::-1].copy()[::-1],
    "mirrored": lambda X: X[:, ::-1].copy()[:, ::-1],
    "strided": lambda X: X.repeat(2, 0).repeat(3, 1)[::2, ::3],
    "misaligned": _misaligned,
    "swapped": lambda X: X.astype(X.dtype.newbyteorder()),
}


def fit_whole(X, y, sample_weight=None, **options):
    return fastreg.LinearRegression(**options).fit(X, y, sample_weight)


def fit_chunks(X, y, sample_weight=None, *, cuts=None, model=None, **options):
    model = model or fastreg.LinearRegression(**options)
    cuts = [0, *([1, len(y) // 2] if cuts is None else cuts), len(y)]
    for rows in map(slice, cuts, cuts[1:]):
        model.partial_fit(X[rows], y[rows], None if sample_weight is None else sample_weight[rows])
    _ = model.coef_  # Solve now, so that any warning comes from this call.
    return model


def python_peak(call):
    """The most bytes that Python and NumPy held during a call."""
    call()  # Imports are no part of it.
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def run_python(code, **options):
    """The output of a script in a new interpreter."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@st.composite
def hard_problems(draw, most_features=6, most_alike=10):
    """Few distinct rows, and how often to repeat them so that the large-data paths run too."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n = draw(st.integers(1, most_features))
    dtype = draw(st.sampled_from(["f8", "f8", "f8", "f4", "i8"]))
    room = 3 if dtype == "f4" else 10
    alike = draw(st.integers(0, min(room, most_alike)))
    X = rng.normal(size=(n + 14, 1)) + 10.0**-alike * rng.normal(size=(n + 14, n))
    y = X @ rng.normal(size=n) + draw(st.sampled_from([0, 1e-8, 1])) * rng.normal(size=len(X))
    X += 10.0 ** rng.integers(0, room - alike + 1, n)
    reach = draw(st.sampled_from([0, 8, 30 if dtype == "f4" else 140]))
    X *= (
        1e7 * 10.0 ** min(alike, 1) if dtype == "i8" else 10.0 ** rng.integers(-reach, reach + 1, n)
    )
    y = (y + draw(st.sampled_from([0, 1e8]))) * 10.0 ** rng.integers(-reach, reach + 1)
    weights = None
    if draw(st.booleans()):
        weights = 10.0 ** rng.uniform(-1, 1, len(y)) * draw(st.sampled_from([1, 1e-200, 1e200]))
        weights[:3], y[:3] = 0, 1e6 * y[:3]
    return X.astype(dtype), y, weights, draw(st.sampled_from([1, 1500]))
