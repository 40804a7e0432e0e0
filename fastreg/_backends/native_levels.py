"""The native backend's sums by level and absorbed effects."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastreg._backends.levels import Cells
from fastreg._backends.native import common_kernels, view_of
from fastreg._backends.protocol import Block
from fastreg._base.types import Array, Floats


class NativeLevels:
    def __init__(self, kernels: Any, threads: int) -> None:
        self._kernels = kernels
        self._common = common_kernels()
        self.threads = threads

    def level_sums(
        self, block: Block, codes: Array, size: int, shift: Floats, factors: Floats | None
    ) -> Floats:
        sums = np.empty((size, len(shift) + 1))
        view = view_of(self._kernels, block)
        self._kernels.level_sums(view, codes, factors, np.append(shift, 0.0), self.threads, sums)
        return sums

    def subtract_levels(
        self, block: Block, codes: list[Array], tables: list[Floats], within_out: Floats
    ) -> None:
        view = view_of(self._kernels, block)
        self._kernels.subtract_levels(view, codes, tables, self.threads, within_out)

    def _sweep(self, cells: Cells, values: Floats, means: Floats | None, by_group: bool) -> Floats:
        out = np.empty((len(cells.starts) - 1 if by_group else len(values), values.shape[1]))
        self._kernels.sweep_cells(
            cells.starts, cells.codes, cells.weights, values, means, by_group, self.threads, out
        )
        return out

    def group_effects(self, cells: Cells, values: Floats, means: Floats) -> Floats:
        return self._sweep(cells, values, means, True)

    def sweep_cells(self, cells: Cells, values: Floats, means: Floats | None) -> Floats:
        return self._sweep(cells, values, means, False)

    def graph_solver(self, cells: Cells, effect: int) -> Callable[[Floats], None]:
        low, high = cells.bounds[effect : effect + 2]
        codes = cells.codes[effect]
        return self._common.GraphFactor(cells.starts, codes, cells.weights, low, high - low).solve

    def peel_singletons(
        self, codes: list[Array], sizes: list[int], counts: Floats | None
    ) -> list[Array]:
        rows = [np.zeros(size, np.int64) for size in sizes]
        self._common.peel_singletons(codes, counts, rows)
        return rows

    def components(self, codes: list[Array], sizes: list[int]) -> tuple[int, Array]:
        roots = np.empty(sum(sizes), np.int64)
        return self._common.components(*codes, sizes[0], roots), roots
