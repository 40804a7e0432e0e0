"""Fits that hold only part of their rows. Run as a script, each prints its peak memory."""

import sys

import numpy as np

import fastreg
import memory

CHUNK_ROWS = 100_000


def fit_chunks(X: np.ndarray, y: np.ndarray, rows: int) -> np.ndarray:
    """Go round X until `rows` have been fitted."""
    model = fastreg.LinearRegression()
    for start in range(0, rows, CHUNK_ROWS):
        chunk = slice(start % len(y), start % len(y) + CHUNK_ROWS)
        model.partial_fit(X[chunk], y[chunk])
    return model.theta_


def _fit_new_chunks(rows: int) -> None:
    model, rng = fastreg.LinearRegression(), np.random.default_rng(0)
    for _ in range(rows // CHUNK_ROWS):
        X = rng.random((CHUNK_ROWS, 10))
        model.partial_fit(X, X.sum(axis=1) + rng.random(CHUNK_ROWS))
    np.testing.assert_allclose(model.coef_, 1, atol=0.02)


if __name__ == "__main__":
    if sys.argv[1].isdigit():
        _fit_new_chunks(int(sys.argv[1]))
    else:
        fastreg.fit_table(sys.argv[1], "y").summary()
    print(memory.peak())
