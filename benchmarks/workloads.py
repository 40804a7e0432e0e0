"""The data that the benchmarks fit, and their answers, worked out without fastreg."""

import os
from functools import cached_property, lru_cache

import numpy as np

QUICK = bool(os.environ.get("FASTREG_BENCH_QUICK"))
THREADS = int(os.environ.get("OMP_NUM_THREADS", 0)) or os.cpu_count() or 1

SHAPES = [(20_000_000, 1), (5_000_000, 10), (1_000_000, 50), (200_000, 200), (40_000, 1000)]
MILLION_BY_50 = SHAPES[2]
if QUICK:
    SHAPES = [(1_000_000, 10)]


def shape_name(shape: tuple[int, int]) -> str:
    units = [(1_000_000, "M"), (1000, "k"), (1, "")]
    rows = next(f"{shape[0] // size}{unit}" for size, unit in units if shape[0] % size == 0)
    return f"{rows} × {shape[1]}"


def solve(X: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """θ by the centred normal equation, which is accurate on these well-conditioned data."""
    mean, level = np.average(X, 0, weights), np.average(y, 0, weights)
    centred = X - mean
    weighted = centred if weights is None else centred * weights[:, None]
    slopes = np.linalg.solve(weighted.T @ centred, weighted.T @ (y - level))
    return np.r_[level - mean @ slopes, slopes]


class Problem:
    """Features with a correlation of 0.2, in different units and with offsets."""

    def __init__(self, rows: int, features: int) -> None:
        rng = np.random.default_rng(0)
        self.X = rng.standard_normal((rows, features))
        self.X += 0.5 * rng.standard_normal((rows, 1))
        self.y = 3 + self.X @ rng.standard_normal(features) + rng.standard_normal(rows)
        self.X += rng.uniform(-5, 5, features)
        self.X *= rng.uniform(0.5, 4, features)

    @cached_property
    def theta(self) -> np.ndarray:
        return solve(self.X, self.y)

    @cached_property
    def layouts(self) -> list[np.ndarray]:
        return [self.X, np.asfortranarray(self.X)] if self.X.shape[1] > 1 else [self.X]


problem = lru_cache(maxsize=1)(Problem)
