"""The backend that calls the Cython kernels. It allocates; they compute."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from fastreg._backends.protocol import READABLE, Block, Outcome, Plan, Position, Sums
from fastreg._twofold import Twofold
from fastreg._types import Floats

if TYPE_CHECKING:
    from fastreg import _kernels_baseline


def _blank_sums(width: int, crossed: int) -> Sums:
    mean, squares = np.zeros((2, width)), np.zeros((2, width))
    return Sums(0, (0.0, 0.0), mean, squares, np.zeros((2, width, crossed)), np.zeros(width))


def _contiguous_rows(matrix: Twofold) -> Floats:
    parts = matrix.parts
    return parts if parts.strides[2] == parts.itemsize else np.ascontiguousarray(parts)


class Native:
    name = "native"

    def __init__(self, kernels: Any, isa: str, threads: int) -> None:
        if TYPE_CHECKING:
            self._kernels = _kernels_baseline
        self._kernels = kernels
        self.isa: str | None = isa
        self.threads = threads

    def _table(self, block: Block) -> "_kernels_baseline.Table":
        kinds = [READABLE[array.dtype] for array in block.arrays]
        return self._kernels.Table(block.arrays, kinds, block.features, block.weighted)

    def moments(self, block: Block, crossed: int, shift: Floats | None, precise: bool) -> Sums:
        out = _blank_sums(block.features + block.targets, crossed)
        n_rows, weight = self._kernels.moments(
            self._table(block), shift, precise, self.threads, out, out.noise
        )
        return Sums(n_rows, weight, *out[2:])

    def merge(self, first: Sums, second: Sums) -> Sums:
        out = _blank_sums(*first.cross.shape[1:])
        weight = self._kernels.merge(first, second, out)
        return Sums(first.n_rows + second.n_rows, weight, *out[2:5], first.noise + second.noise)

    def residual_sums(
        self, block: Block, centre: Floats | None, theta: Floats
    ) -> tuple[float, Floats]:
        sums = np.empty((block.targets, block.features + 2))
        weight = self._kernels.residual_sums(self._table(block), centre, theta, self.threads, sums)
        return weight, sums

    def predict(self, block: Block, theta: Floats, predictions_out: Floats) -> bool:
        return self._kernels.predict(self._table(block), theta, self.threads, predictions_out)

    def descend(
        self,
        source: Block | Sums,
        plan: Plan,
        position: Position,
        costs_out: Floats,
        path_out: Floats | None,
        on_poll: Callable[[], None] | None,
    ) -> tuple[int, Outcome]:
        data = self._table(source) if isinstance(source, Block) else source
        steps, outcome = self._kernels.descend(
            data, plan, position, self.threads, costs_out, path_out, on_poll
        )
        return steps, Outcome(outcome)

    def quick_solve(self, sums: Sums) -> tuple[Floats, Floats, float]:
        _, width, features = sums.cross.shape
        theta, rss = np.zeros((width - features, features + 1)), np.zeros(width - features)
        return theta, rss, self._kernels.quick_solve(sums, theta, rss)

    def inner(self, a: Twofold, b: Twofold) -> Twofold:
        product = Twofold.zeros(len(a.hi), len(b.hi))
        if a.parts.size and b.parts.size:
            self._kernels.inner(_contiguous_rows(a), _contiguous_rows(b), product.parts)
        return product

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
        return self._kernels.coordinate_descent(
            matrix, right, l1, l2, max_sweeps, threshold, slopes
        )
