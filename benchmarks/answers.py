"""Slopes with the effects' columns written out, by SciPy. No code is shared with fastreg."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import cg


def dummies(codes: pd.Series, values: np.ndarray | None = None) -> sparse.csr_array:
    count = len(codes)
    values = np.ones(count) if values is None else values
    return sparse.csr_array((values, pd.factorize(codes)[0], np.arange(count + 1)))


def within(columns: np.ndarray, first: sparse.csr_array, *others: sparse.csr_array) -> np.ndarray:
    """What the effects leave. The columns of the first must be orthogonal."""
    squares = first.multiply(first).sum(axis=0).clip(1e-300)[:, None]

    def demeaned(values: np.ndarray) -> np.ndarray:
        return values - first @ (first.T @ values / squares)

    left = demeaned(columns)
    if not others:
        return left
    D = sparse.hstack(others).tocsr()
    shared = first.T @ D
    matrix = (D.T @ D - shared.T @ shared.multiply(1 / squares)).tocsr()
    scaling = sparse.diags_array(1 / D.sum(axis=0).clip(1))
    effects = [
        cg(matrix, right, rtol=1e-11, M=scaling, maxiter=10**5)[0] for right in (D.T @ left).T
    ]
    return left - demeaned(D @ np.transpose(effects))


def slopes_within(
    frame: pd.DataFrame, names: list[str], *effects: sparse.csr_array | str
) -> np.ndarray:
    """Each slope solves Σ x̃(y − Xβ) = 0. An effect is a column's name, or a matrix."""
    X = frame[names].to_numpy(float)
    matrices = [dummies(frame[each]) if isinstance(each, str) else each for each in effects]
    left = within(X, *matrices) if effects else X - X.mean(axis=0)
    return np.linalg.solve(left.T @ X, left.T @ frame.y.to_numpy())
