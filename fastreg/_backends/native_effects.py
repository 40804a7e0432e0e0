"""The native backend's sums by level and absorbed effects."""

from collections.abc import Callable

import numpy as np

from fastreg._backends.blocks import Block
from fastreg._backends.groupings import SlopedCells, SortedCells
from fastreg._backends.kernel_modules import KernelModules, view_of
from fastreg._base.types import Array, Floats


class NativeEffects(KernelModules):
    def _sum_by_level(
        self,
        block: Block,
        codes: Array,
        size: int,
        shift: Floats,
        *,
        factors: Floats | None = None,
        combination: Floats | None = None,
        moments_out: Floats | None = None,
        factors_out: Floats | None = None,
    ) -> tuple[Floats, float]:
        sums = np.empty((size, len(shift) + 1))
        padded = np.append(shift, 0.0)  # A view of nothing has no address.
        squares = self._kernels.level_sums(
            self._view(block),
            codes,
            factors,
            padded,
            combination,
            self.threads,
            sums,
            moments_out,
            factors_out,
        )
        return sums, squares

    def level_sums(
        self, block: Block, codes: Array, size: int, shift: Floats, factors: Floats | None
    ) -> Floats:
        return self._sum_by_level(block, codes, size, shift, factors=factors)[0]

    def level_scores(
        self,
        block: Block,
        codes: Array,
        size: int,
        shift: Floats,
        combination: Floats,
        scores_out: Floats | None = None,
    ) -> tuple[Floats, float]:
        return self._sum_by_level(
            block, codes, size, shift, combination=combination, factors_out=scores_out
        )

    def level_sums_and_moments(
        self, block: Block, codes: Array, size: int
    ) -> tuple[Floats, Floats]:
        moments = np.zeros((3, len(block.epsilon)))
        no_shift = np.zeros(len(block.epsilon))
        return self._sum_by_level(block, codes, size, no_shift, moments_out=moments)[0], moments

    def combine_tables(
        self,
        first: Floats,
        first_factors: Floats,
        second: Floats,
        second_factors: Floats,
        out: Floats,
    ) -> None:
        self._kernels.combine_tables(
            first, first_factors, second, second_factors, self.threads, out
        )

    def divide_rows(self, table: Floats, divisors: Floats, out: Floats) -> None:
        self._kernels.divide_rows(table, divisors, self.threads, out)

    def column_dots(self, first: Floats, second: Floats) -> Floats:
        dots = np.zeros(first.shape[1])
        self._kernels.column_dots(first, second, self.threads, dots)
        return dots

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

    def sweep_slopes(
        self, cells: SlopedCells, values: Floats, own: Floats | None, by_group: bool
    ) -> Floats:
        count = (len(cells.starts) - 1) * cells.bases.shape[1] if by_group else len(values)
        out = np.empty((count, values.shape[1]))
        self._kernels.sweep_slopes(*cells, values, own, by_group, self.threads, out)
        return out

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
