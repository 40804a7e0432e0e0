"""Panels, and their textbook fits with every dummy written out. No code is shared with fastreg."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd


def panel(workers=60, years=6, firms=8, seed=0, moves=1.0):
    """Each year a share `moves` of the workers draw a new firm."""
    rng = np.random.default_rng(seed)
    firm = rng.integers(0, firms, (workers, years))
    for year in range(1, years):
        firm[:, year] = np.where(rng.random(workers) < moves, firm[:, year], firm[:, year - 1])
    worker, year = np.divmod(np.arange(workers * years), years)
    frame = pd.DataFrame({"worker": worker, "firm": firm.ravel(), "year": 2000 + year})
    shared = rng.normal(size=workers)[worker] + rng.normal(size=firms)[frame.firm] + year / 3
    x, z, u, v, noise = rng.normal(size=(5, len(frame)))
    frame = frame.assign(
        x=x + shared, z=z - shared / 2, u=u, v=v, w=rng.uniform(0.5, 3, len(frame))
    )
    frame["d"] = u + v / 2 + noise / 2 + shared + rng.normal(size=len(frame))
    return frame.assign(y=2 * frame.x - frame.z + frame.d + shared + noise * (1 + abs(x)))


def ring(rows, firms, years=10):
    frame = panel(rows // years, years, firms)
    return frame.assign(firm=np.arange(rows) % firms)


def dummies(frame, *effects):
    codes = [frame.groupby(effect.split("^")).ngroup().to_numpy() for effect in effects]
    return np.hstack([np.empty((len(frame), 0)), *(np.eye(c.max() + 1)[c] for c in codes)])


class Textbook(NamedTuple):
    coef: np.ndarray
    bread: np.ndarray
    scores: np.ndarray
    residuals: np.ndarray
    w: np.ndarray
    k: int

    def classical(self):
        return self.bread * (self.w @ self.residuals**2) / (len(self.w) - self.k)

    def hc1(self):
        return self._sandwich(self.scores.T @ self.scores * len(self.w) / (len(self.w) - self.k))

    def _sandwich(self, meat):
        return self.bread @ meat @ self.bread

    def _factor(self, groups, k):
        return groups / (groups - 1) * (len(self.w) - 1) / (len(self.w) - k)

    def clustered(self, *columns, nested=0):
        meat, same = 0, [np.equal.outer(*[np.asarray(column)] * 2) for column in columns]
        for size in range(1, len(same) + 1):
            for way in combinations(same, size):
                meat = meat - (-1) ** size * self.scores.T @ np.all(way, 0) @ self.scores
        groups = min(len(set(column)) for column in columns)
        return self._sandwich(meat * self._factor(groups, self.k - nested))

    def lagged(self, lags, time, unit=None):
        periods = np.unique(time, return_inverse=True)[1]
        places = np.asarray(time) if np.asarray(time).dtype.kind == "i" else periods
        kernel = (1 - abs(np.subtract.outer(places, places)) / (lags + 1)).clip(0)
        kernel *= True if unit is None else np.equal.outer(*[np.asarray(unit)] * 2)
        meat = self.scores.T @ kernel @ self.scores
        return self._sandwich(meat * self._factor(periods.max() + 1, self.k))


def textbook(X, y, D=None, w=None, Z=None):
    """D are dummies to absorb, and Z all the exogenous columns."""
    X, y = np.asarray(X, float), np.asarray(y, float)
    w = np.ones(len(y)) if w is None else np.asarray(w, float)
    root, rank = np.sqrt(w)[:, None], 0

    def fitted(A, B):
        return A @ np.linalg.lstsq(A * root, B * root, rcond=1e-11)[0]

    if D is not None:
        X, y, rank = X - fitted(D, X), y - fitted(D, y[:, None])[:, 0], np.linalg.matrix_rank(D)
        Z = None if Z is None else np.asarray(Z, float) - fitted(D, np.asarray(Z, float))
    used = X if Z is None else fitted(np.asarray(Z, float), X)
    bread = np.linalg.inv(used.T @ (used * w[:, None]))
    coef = bread @ (used.T @ (w * y))
    e = y - X @ coef
    return Textbook(coef, bread, used * (w * e)[:, None], e, w, X.shape[1] + rank)


def with_ones(*columns):
    return np.column_stack([np.ones(len(columns[0])), *columns])


def assert_matches(summary, coef, vcov, tolerance=1e-8):
    errors = np.sqrt(vcov.diagonal())
    np.testing.assert_allclose(summary.coef / errors, coef / errors, tolerance, tolerance)
    scale = np.outer(errors, errors)
    np.testing.assert_allclose(summary.vcov / scale, vcov / scale, 0, tolerance)


def assert_same_model(model, other, tolerance=1e-8):
    first, second = model.summary(), other.summary()
    assert first.names == second.names
    assert (first.n_obs, first.df_residual) == (second.n_obs, second.df_residual)
    assert model.n_dropped == other.n_dropped
    assert_matches(first, second.coef, second.vcov, tolerance)
    np.testing.assert_allclose(first.r2, second.r2, tolerance, tolerance)
