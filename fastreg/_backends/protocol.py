"""What a backend does, and the values that pass to and from it."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np

from fastreg._twofold import Twofold
from fastreg._types import Array, Floats

# A value too long for a float64, as the sum of two.
SPLIT = np.dtype([("hi", np.float64), ("lo", np.float64)])
# The dtypes that backends read in place, in the order of Kind in src/table.pxi.
READABLE = {
    np.dtype(name): kind
    for kind, name in enumerate(["f8", "f4", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"])
} | {SPLIT: 11}


class Block(NamedTuple):
    """2-D arrays that stand side by side: features, then targets, then any weights."""

    arrays: list[Array]
    features: int
    targets: int
    weighted: bool


class Sums(NamedTuple):
    """Weighted, centred moments of p columns: n features and then the targets.

    All but `n_rows` and `noise` are double-double, with a leading axis of two.
    """

    n_rows: int  # with a positive weight
    weight: tuple[float, float]
    mean: Floats  # (2, p)
    squares: Floats  # (2, p): Σ w (z − mean)²
    cross: Floats  # (2, p, n): each column against each feature
    noise: Floats  # (p,): the error in cross[i, j] is at most about √(noise[i]·noise[j])


class Plan(NamedTuple):
    """What stays fixed during a descent."""

    mean: Floats  # (2, n + 1), the target last
    spread: Floats  # (n + 1,) standard deviations
    gain: Floats  # (n,) 1 / scale²
    yardstick: Floats  # (n,) what standardises a gradient
    fit_intercept: bool
    centred: bool
    rate: float
    threshold: float  # negative: never converge


class Position:
    """What a descent changes. `level` is θ₀, or the prediction at the mean if centred."""

    def __init__(self, level: tuple[float, float], slopes: Floats) -> None:
        self.level, self.slopes, self.lowest = level, slopes, np.inf


class Outcome(IntEnum):
    UNFINISHED = 0
    CONVERGED = 1
    DIVERGED = 2


class Backend(Protocol):
    """Input is already checked, except that NaN, infinity and negative weights give NaN sums.

    Each row of a `theta` is a level and then slopes, for one target.
    """

    name: str
    isa: str | None
    threads: int

    def moments(self, block: Block, crossed: int, shift: Floats | None, precise: bool) -> Sums:
        """Sum about `shift`, or one chosen from the data, with cross-products for the first
        `crossed` columns. `noise` holds the squares about the shift, for the caller to scale."""

    def merge(self, first: Sums, second: Sums) -> Sums: ...

    def residual_sums(
        self, block: Block, centre: Floats | None, theta: Floats
    ) -> tuple[float, Floats]:
        """Σw, and for each target Σwr², Σwr and Σwr(x − c), with r = level + β(x − c) − (y − c)."""

    def predict(self, block: Block, theta: Floats, predictions_out: Floats) -> bool:
        """Returns True if every value was certainly finite."""

    def descend(
        self,
        source: Block | Sums,
        plan: Plan,
        position: Position,
        costs_out: Floats,
        path_out: Floats | None,
        on_poll: Callable[[], None] | None,
    ) -> tuple[int, Outcome]:
        """Take up to len(costs_out) − 1 steps, and return how many."""

    def quick_solve(self, sums: Sums) -> tuple[Floats, Floats, float]:
        """theta, the residual sums of squares and the smallest eigenvalue of the correlation
        matrix. If that is zero the rest means nothing. Constant columns get a slope of zero."""

    def inner(self, a: Twofold, b: Twofold) -> Twofold:
        """A Bᵀ."""

    def coordinate_descent(
        self,
        matrix: Floats,
        right: Floats,
        l1: Floats,
        l2: Floats,
        max_sweeps: int,
        threshold: float,
        slopes: Floats,
    ) -> tuple[int, bool]:
        """Minimise βᵀAβ/2 − bᵀβ + Σ l1|β| + Σ l2·β²/2 in place, where A has a unit diagonal.
        Returns the count of sweeps, and whether it converged."""
