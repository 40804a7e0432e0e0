"""The data that the benchmarks fit, and their answers, worked out without fastreg."""

import json
import os
from functools import cached_property, lru_cache

import numpy as np

QUICK = bool(os.environ.get("FASTREG_BENCH_QUICK"))
THREADS = int(os.environ.get("OMP_NUM_THREADS", 0)) or os.cpu_count() or 1

# Of the standardized features in the headline fits, as polynomials, spectra and embeddings have.
HEADLINE_CONDITION = 1e4

SHAPES = [(20_000_000, 1), (5_000_000, 10), (1_000_000, 50), (200_000, 200), (40_000, 1000)]
MILLION_BY_50 = SHAPES[2]
if QUICK:
    SHAPES = [(1_000_000, 10)]
if asked := os.environ.get("FASTREG_BENCH_SHAPES"):
    SHAPES = [(rows, features) for rows, features in json.loads(asked)]
# An archive of X and y, which takes the place of the made-up data.
OWN_DATA = os.environ.get("FASTREG_BENCH_DATA")


def shape_name(shape: tuple[int, int]) -> str:
    units = [(1_000_000, "M"), (1000, "k"), (1, "")]
    rows = next(f"{shape[0] // size}{unit}" for size, unit in units if shape[0] % size == 0)
    return f"{rows} × {shape[1]}"


def solve(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None, alpha: float = 0.0
) -> np.ndarray:
    """θ by the centred normal equation, refined until it is good to a condition number of 1e7."""
    mean, level = np.average(X, 0, weights), np.average(y, 0, weights)
    centred = X - mean
    weighted = centred if weights is None else centred * weights[:, None]
    matrix = weighted.T @ centred + alpha * np.eye(len(mean))
    slopes = np.zeros(len(mean))
    for _ in range(5):
        slopes += np.linalg.solve(
            matrix, weighted.T @ (y - level - centred @ slopes) - alpha * slopes
        )
    return np.r_[level - mean @ slopes, slopes]


class Problem:
    """Features in different units and with offsets.

    Their singular values fall evenly to a `condition` number. With none, each pair has a
    correlation of 0.2.
    """

    def __init__(self, rows: int, features: int, condition: float | None = None) -> None:
        rng = np.random.default_rng(0)
        self.X = rng.standard_normal((rows, features))
        if condition is None:
            self.X += 0.5 * rng.standard_normal((rows, 1))
        else:
            rotation = np.linalg.qr(rng.standard_normal((features, features)))[0]
            mixing = np.geomspace(1, 1 / condition, features)[:, None] * rotation
            self.X = self.X @ (mixing / np.linalg.norm(mixing, axis=0))
        self.y = 3 + self.X @ rng.standard_normal(features) + rng.standard_normal(rows)
        self.X += rng.uniform(-5, 5, features)
        self.X *= rng.uniform(0.5, 4, features)

    def fitted(self, theta: np.ndarray) -> np.ndarray:
        """What is compared of an answer."""
        return theta

    def in_float32(self) -> "Problem":
        narrow = object.__new__(type(self))
        narrow.X, narrow.y = self.X.astype(np.float32), self.y.astype(np.float32)
        return narrow

    @cached_property
    def theta(self) -> np.ndarray:
        return solve(self.X.astype(float, copy=False), self.y.astype(float, copy=False))

    @cached_property
    def layouts(self) -> list[np.ndarray]:
        return [self.X, np.asfortranarray(self.X)] if self.X.shape[1] > 1 else [self.X]


class OwnData(Problem):
    """Its columns may be dependent, so answers are compared by their first fitted values."""

    def __init__(self, path: str) -> None:
        with np.load(path) as archive:
            self.X, self.y = archive["X"], archive["y"]

    def fitted(self, theta: np.ndarray) -> np.ndarray:
        return theta[0] + self.X[:1000].astype(float) @ theta[1:]

    @cached_property
    def theta(self) -> np.ndarray:
        X, y = self.X.astype(float), self.y.astype(float)
        sizes = np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
        slopes = np.linalg.lstsq((X - X.mean(axis=0)) / sizes, y - y.mean())[0] / sizes
        return np.r_[y.mean() - X.mean(axis=0) @ slopes, slopes]


problem = lru_cache(maxsize=1)(Problem)


@lru_cache(maxsize=1)
def headline(rows: int, features: int) -> Problem:
    return OwnData(OWN_DATA) if OWN_DATA else Problem(rows, features, HEADLINE_CONDITION)
