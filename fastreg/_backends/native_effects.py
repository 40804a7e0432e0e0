"""The native backend's sums by level and absorbed effects."""

import numpy as np

from fastreg._backends.blocks import Block
from fastreg._backends.groupings import Elimination, SlopedCells, SortedCells
from fastreg._backends.kernel_modules import KernelModules, view_of
from fastreg._base.types import Array, Floats


class NativeEffects(KernelModules):
    def level_sums(
        self, block: Block, codes: Array, size: int, shift: Floats, factors: Floats | None
    ) -> Floats:
        sums = np.empty((size, len(shift) + 1))
        padded = np.append(shift, 0.0)  # A view of nothing has no address.
        kernels = self._for_width(sums.shape[1])
        kernels.level_sums(
            view_of(kernels, block), codes, factors, padded, None, self.threads, sums, None
        )
        return sums

    def level_scores(
        self,
        block: Block,
        codes: Array,
        size: int,
        shift: Floats,
        combination: Floats,
        scores_out: Floats | None = None,
    ) -> tuple[Floats, float]:
        sums = np.empty((size, len(shift) + 1))
        kernels = self._for_width(sums.shape[1])
        squares = kernels.level_sums(
            view_of(kernels, block), codes, None, shift, combination, self.threads, sums, scores_out
        )
        return sums, squares

    def combine_tables(
        self,
        first: Floats,
        first_factors: Floats,
        second: Floats,
        second_factors: Floats,
        out: Floats,
    ) -> None:
        self._for_width(out.shape[1]).combine_tables(
            first, first_factors, second, second_factors, self.threads, out
        )

    def divide_rows(self, table: Floats, divisors: Floats, out: Floats) -> None:
        self._for_width(out.shape[1]).divide_rows(table, divisors, self.threads, out)

    def column_dots(self, first: Floats, second: Floats) -> Floats:
        dots = np.zeros(first.shape[1])
        self._for_width(len(dots)).column_dots(first, second, self.threads, dots)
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
        self, cells: SortedCells, values: Floats | None, means: Floats | None, out: Floats
    ) -> Floats:
        self._for_width(out.shape[1]).sweep_cells(cells, values, means, self.threads, out)
        return out

    def group_effects(self, cells: SortedCells, values: Floats, means: Floats) -> Floats:
        return self._sweep(cells, values, means, np.empty(means.shape))

    def sweep_cells(self, cells: SortedCells, values: Floats) -> Floats:
        return self._sweep(cells, values, None, np.empty(values.shape))

    def sweep_means(self, cells: SortedCells, means: Floats) -> Floats:
        return self._sweep(cells, None, means, np.empty((cells.bounds[-1], means.shape[1])))

    def border_columns(self, cells: SortedCells, first: int, usual: int) -> tuple[Floats, bool]:
        columns = np.empty((cells.bounds[-1], cells.bounds[-1] - cells.bounds[first]))
        return columns, self._kernels.border_columns(cells, first, usual, self.threads, columns)

    def sweep_slopes(
        self, cells: SlopedCells, values: Floats, own: Floats | None, by_group: bool
    ) -> Floats:
        count = (len(cells.starts) - 1) * cells.bases.shape[1] if by_group else len(values)
        out = np.empty((count, values.shape[1]))
        self._for_width(out.shape[1]).sweep_slopes(cells, values, own, by_group, self.threads, out)
        return out

    def eliminate(self, cells: SortedCells, effect: int, is_exact: bool) -> Elimination:
        inverse_pivots = np.zeros(cells.bounds[effect + 1] - cells.bounds[effect])
        factor = self._common.GraphFactor(
            cells.starts, cells.codes[effect], cells.weights, is_exact, inverse_pivots
        )
        room = factor.most_edges() if is_exact else 0
        ends = np.empty((room, 2), np.int32)
        weights = np.empty(room)
        count = factor.take_edges(ends, weights) if room else 0
        return Elimination(
            factor.forward, factor.backward, inverse_pivots[:, None], ends[:count], weights[:count]
        )

    def peel_singletons(
        self, codes: list[Array], sizes: list[int], counts: Floats | None
    ) -> list[Array]:
        rows = [np.zeros(size, np.int64) for size in sizes]
        self._common.peel_singletons(codes, counts, rows)
        return rows

    def components(self, codes: list[Array], sizes: list[int]) -> tuple[int, Array]:
        roots = np.empty(sum(sizes), np.int64)
        count = self._common.components(*codes, sizes[0], roots)
        return count, roots if count > 1 else np.broadcast_to(0, len(roots))
