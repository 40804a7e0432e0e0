"""What a backend does, and the values that pass to and from it."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

import numpy as np

from fastreg._backends.problems import (
    ElasticPath,
    ElasticProblem,
    Outcome,
    Plan,
    Position,
    ScoreModel,
    ScoreSums,
    Solution,
    WeakColumns,
)
from fastreg._backends.sparse import SparseBlock
from fastreg._backends.sums import SmallFit, Sums
from fastreg._base.twofold import Twofold
from fastreg._base.types import Array, Floats
from fastreg._base.units import Units

# A value too long for a float64, as the sum of two.
SPLIT = np.dtype([("hi", np.float64), ("lo", np.float64)])
# The dtypes that backends read in place, in the order of Kind in src/rows/block.pxi.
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
    epsilon: list[float]  # of the features' and targets' stored types
    units: Units  # what the values have been divided by

    @property
    def n_rows(self) -> int:
        return len(self.arrays[0])


# Serves the same rows each time that it is called, for those that cannot be one block.
Blocks = Callable[[], Iterable[Block | SparseBlock]]


class Backend(Protocol):
    """Input is already checked, except that NaN, infinity and negative weights give NaN sums.

    Each row of a `theta` is a level and then slopes, for one target.
    """

    name: str
    isa: str | None
    threads: int

    def sums(
        self, block: Block, crossed: int, shift: Floats | None, precise: bool
    ) -> tuple[Sums, Floats]:
        """Sum about `shift`, or one chosen from the data, with cross-products for the first
        `crossed` columns. The squares about the shift come too."""

    def merge(self, first: Sums, second: Sums) -> Sums: ...

    def residual_sums(
        self, block: Block | SparseBlock, centre: Floats | None, theta: Floats
    ) -> tuple[float, Floats]:
        """Σw, and for each target Σwr², Σwr and Σwr(x − c), with r = level + β(x − c) − (y − c)."""

    def predict(
        self,
        block: Block | SparseBlock,
        centre: Floats | None,
        theta: Floats,
        predictions_out: Floats,
    ) -> bool:
        """level + β(x − c). Returns True if every value was certainly finite."""

    def descend(
        self,
        source: Block | SparseBlock | Blocks | Sums,
        plan: Plan,
        position: Position,
        costs_out: Floats,
        path_out: Floats | None,
        on_poll: Callable[[], None] | None,
    ) -> tuple[int, Outcome]:
        """Take up to len(costs_out) − 1 steps, and return how many."""

    def centre(self, block: Block, mean: Floats, centred_out: Floats) -> None:
        """The features less a double-double mean, rounded once."""

    def solve(
        self, sums: Sums, ridge: Floats | None, max_rank: int, stop_at_weak: bool = False
    ) -> Solution | WeakColumns | None:
        """The normal equation, with `ridge` added to the diagonal. None if it is too hard for a
        float64 factor with a few weak columns."""

    def fit_small(self, block: Block) -> SmallFit | None:
        """Precise sums and their solution, with an intercept; or None, if it is left to the
        general path."""

    def combination_sums(self, block: Block, shift: Floats, factors: Floats) -> Floats:
        """Σ w E [z, 1, E] for each row of `factors`, where z = columns − shift, and E = factors·z
        is exact until it is rounded once."""

    def inner(self, a: Twofold, b: Twofold) -> Twofold:
        """A Bᵀ."""

    def score_sums(self, block: Block, model: ScoreModel, full_out: Array | None) -> ScoreSums:
        """`full_out` has a byte for each row, to mark those that are full."""

    def score_rows(
        self, block: Block, model: ScoreModel, white_out: Floats | None
    ) -> tuple[Floats, Floats]:
        """Each row's leverage and score. `white_out` is (2, k, rows), for Tz."""

    def elastic_path(
        self, problem: ElasticProblem, strengths: Floats, start: Floats
    ) -> ElasticPath:
        """The minimum at each strength, to the precision of the matrix."""

    def has_repeats(self, block: SparseBlock) -> bool:
        """Whether some line has an index twice, which every other method rules out."""

    def stored_sums(self, block: SparseBlock, shift: Floats | None) -> Floats:
        """For each column: Σw, Σwz and Σwz² over its stored entries, with z = x − shift."""

    def sparse_products(
        self, bands: Iterable[SparseBlock], shift: Floats, targets: Sums
    ) -> tuple[Twofold, Twofold]:
        """The centred cross-products of bands of CSR rows, and Σw(x − shift), in double-double.

        Only full columns may have a shift. `targets` are the sums of the bands' dense parts."""
