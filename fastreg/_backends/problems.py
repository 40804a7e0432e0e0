"""What solvers hand to a backend, and get back, besides rows and sums."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from fastreg._base.types import Array, Floats


class Plan(NamedTuple):
    """What stays fixed during a descent."""

    mean: Floats  # (2, n + 1), the target last
    spread: Floats  # (n + 1,) standard deviations
    gain: Floats  # (n,) 1 / scale²
    per_spread: Floats  # (n,) standardises a gradient
    fit_intercept: bool
    centred: bool
    rate: float
    threshold: float  # negative: never converge


class Position:
    """What a descent changes. `level` is θ₀, or the prediction at the mean if centred."""

    def __init__(self, level: tuple[float, float], slopes: Floats) -> None:
        self.level = level
        self.slopes = slopes
        self.lowest = np.inf


class Outcome(IntEnum):
    UNFINISHED = 0
    CONVERGED = 1
    DIVERGED = 2


class ScoreModel(NamedTuple):
    """How to make a row's score from v = [1, its columns − shift].

    The residual is e = combination·v, and the regressors are z = v[regressors]. The leverage is
    h = w‖Tz‖², with T the whitener, and the score is s = w e / (1 − h)^(power/2).
    """

    shift: Floats  # (p,)
    combination: Floats  # (2, p + 1)
    regressors: Array  # (k,)
    whitener: Floats | None  # (2, k, k), lower triangular. None leaves z as it is, and h at zero.
    power: int = 0
    least_gap: float = 0.0  # With a power, a row whose 1 − h is no greater is full: its s is zero.
    precise: bool = False  # in double-double, which needs a whitener
    # Each row of the block may stand for n equal ones, and have a leverage on effects too. Then h
    # in s is each copy's whole leverage, and s is divided by √n.
    counts: Floats | None = None
    leverages: Floats | None = None


class ScoreSums(NamedTuple):
    meat: Floats  # (2, k, k): Σ s² (Tz)(Tz)ᵀ
    n_rows: float  # NaN after a negative weight
    leverage: float
    rss: float
    n_full: float


class ElasticProblem(NamedTuple):
    """βᵀAβ/2 − bᵀβ + strength × Σ (l1ⱼ|βⱼ| + l2ⱼβⱼ²/2)."""

    matrix: Floats  # A
    matrix_low: Floats
    precise: bool  # some of A or b is good beyond float64
    right: Floats  # b, with its low parts
    right_size: float  # the root of the target's squares
    l1: Floats
    l2: Floats
    rounding: Floats  # Each column's resolution.
    positive: bool
    max_steps: int  # for each strength
    tol: float  # Coordinate descent may hand over once no standardized slope moves by more.


class ElasticPath(NamedTuple):
    slopes: Floats  # a row for each strength
    # The least eigenvalue of the active columns' correlations; NaN where the steps ran out.
    smallest: Floats
    steps: Array


class Cholesky(NamedTuple):
    """L Lᵀ is the correlation matrix of the strong columns, in float64."""

    lower: Floats  # It may be padded.
    scale: Floats  # 1 / √diagonal
    reciprocal: Floats  # of L's diagonal; zero for a weak or a constant column
    smallest: float  # eigenvalue

    def weak(self, diagonal: Floats) -> Array:
        """Return the columns that vary, but that the others explain too nearly to be factored."""
        return np.flatnonzero((self.reciprocal == 0) & (diagonal > 0))


class NormalSolution(NamedTuple):
    """Of the normal equation."""

    theta: Floats  # (targets, n + 1)
    rss: Floats
    rank: int
    non_unique: list[int]  # features whose slopes are not unique
    error: float  # estimated, on the scale of the accuracy promise
    smallest: float  # eigenvalue of the correlations of the columns in the fit; 0 if unknown
    sensitivity: float = 0.0  # the weak columns' share of the error, for each √error in the sums
