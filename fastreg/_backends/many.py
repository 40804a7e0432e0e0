"""What a backend takes and gives for many small fits, and for the keys that define them."""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol

import numpy as np

from fastreg._backends.protocol import Block
from fastreg._base.types import Array, Floats

# Bits of a fit's status, as in src/groups/solver.pxi.
UNDETERMINED = 1
INACCURATE = 2


class Grouping(NamedTuple):
    """Rows in groups that are numbered from 0. It has either `codes` or `starts`."""

    size: int  # the count of groups
    codes: Array | None = None  # int32 for each row; −1 for a row in no group
    starts: Array | None = None  # int64: of each group's run of rows, and the end of the last

    def row_codes(self) -> Array:
        if self.codes is not None:
            return self.codes
        assert self.starts is not None
        return np.repeat(np.arange(self.size, dtype=np.int32), np.diff(self.starts))


class Windows(NamedTuple):
    order: Array | None  # of the rows; None if they are in order
    lows: Array | None  # where each row's window begins, in that order; None for `longest` back
    longest: int
    decay: float  # of a weight, for each row back


class ManyOptions(NamedTuple):
    fit_intercept: bool
    drop_missing: bool
    min_rows: int
    precise: bool  # double-double from the start
    scales: Floats  # powers of two that multiply the features, the target and the weights
    epsilon: Floats


class ManyResults(NamedTuple):
    theta: Floats  # (fits, n + 1)
    n_obs: Array
    status: Array
    errors: Floats | None  # (fits, n + 3): θ's standard errors, R² and the residual sd
    centres: Floats | None  # (fits, n + 1): the fitted value at a point, and then that point

    @staticmethod
    def blank(fits: int, features: int, statistics: bool, centres: bool) -> ManyResults:
        return ManyResults(
            np.empty((fits, features + 1)),
            np.empty(fits, np.int64),
            np.empty(fits, np.uint8),
            np.empty((fits, features + 3)) if statistics else None,
            np.empty((fits, features + 1)) if centres else None,
        )


class ManyBackend(Protocol):
    """The fitting methods return whether they met a value that must be refused.

    A group's sums are (2, 1 + k, k) for z = [1, x, y]: a shift, and then the lower triangle of
    Σw(z − shift)(z − shift)ᵀ.
    """

    def fit_groups(
        self,
        block: Block,
        groups: Grouping,
        options: ManyOptions,
        out: ManyResults,
        sums_out: Floats | None = None,
    ) -> bool:
        """With `sums_out` and precise options, it fills only that and the counts."""

    def solve_groups(self, sums: Floats, options: ManyOptions, out: ManyResults) -> None:
        """`out` already has the counts."""

    def fit_windows(
        self, block: Block, windows: Windows, options: ManyOptions, out: ManyResults
    ) -> bool: ...

    def group_integers(self, keys: Array) -> tuple[Array, Grouping]:
        """The sorted distinct values of some int64 keys, and the rows of each."""

    def code_text(self, column: Any, count: int) -> tuple[Array, Array] | None:
        """For an Arrow stream of text: codes in the order of first appearance, with −1 for a null,
        and each one's first row. None leaves it to the caller, which matches Python strings."""

    def recode(self, codes: Array, table: Array) -> Array:
        """table[codes], perhaps in place, with −1 kept."""

    def order_by_code(self, groups: Grouping, within: Array | None) -> tuple[Array, Array]:
        """The rows, or the ordering `within`, sorted stably by group; and each group's start."""

    def window_lows(self, starts: Array, times: Array | None, width: int) -> Array:
        """For each row, the first of its run that is under `width` before it, in time or rows."""
