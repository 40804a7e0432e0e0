"""The native backend's sums by level and absorbed effects."""

from collections.abc import Callable

import numpy as np

from fastreg._backends.blocks import Block
from fastreg._backends.groupings import SortedCells
from fastreg._backends.kernel_modules import KernelModules, view_of
from fastreg._base.types import Array, Floats


class NativeEffects(KernelModules):
    def level_sums(
        self, block: Block, codes: Array, size: int, shift: Floats, factors: Floats | None
    ) -> Floats:
        sums = np.empty((size, len(shift) + 1))
        view = self._view(block)
        self._kernels.level_sums(view, codes, factors, np.append(shift, 0.0), self.threads, sums)
        return sums

    def subtract_levels(
        self, block: Block, codes: list[Array], tables: list[Floats], within_out: Floats
    ) -> None:
        view = self._view(block)
        self._kernels.subtract_levels(view, codes, tables, self.threads, within_out)

    def subtract_levels_precisely(
        self, block: Block, codes: list[Array], tables: list[Floats], within_out: Array
    ) -> None:
        pairs = within_out.view(np.float64)
        self._common.subtract_levels_precisely(
            view_of(self._common, block), codes, tables, self.threads, pairs
        )

    def precise_level_sums(self, block: Block, codes: Array, sums_out: Floats) -> None:
        self._common.precise_level_sums(view_of(self._common, block), codes, self.threads, sums_out)

    def _sweep(
        self, cells: SortedCells, values: Floats, means: Floats | None, by_group: bool
    ) -> Floats:
        out = np.empty((len(cells.starts) - 1 if by_group else len(values), values.shape[1]))
        self._kernels.sweep_cells(
            cells.starts, cells.codes, cells.weights, values, means, by_group, self.threads, out
        )
        return out

    def group_effects(self, cells: SortedCells, values: Floats, means: Floats) -> Floats:
        return self._sweep(cells, values, means, True)

    def sweep_cells(self, cells: SortedCells, values: Floats, means: Floats | None) -> Floats:
        return self._sweep(cells, values, means, False)

    def graph_solver(self, cells: SortedCells, effect: int) -> Callable[[Floats], None]:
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
