"""Sums by level and absorbed effects, with the dummies written out as sparse matrices.

SciPy is imported where it is used, since a plain fit on this backend must not load it.
"""

from typing import Any

import numpy as np

from fastreg._backends.blocks import Block
from fastreg._backends.groupings import FEW_LEVELS, Elimination, SlopedCells, SortedCells
from fastreg._backends.reference.elimination import eliminate
from fastreg._backends.reference.products import read, slabs
from fastreg._base.twofold import Twofold
from fastreg._base.types import Array, Floats


def _dummies(codes: Array, size: int) -> Any:
    from scipy import sparse

    return sparse.csr_array(
        (np.ones(len(codes)), codes, np.arange(len(codes) + 1)), (len(codes), size)
    )


def _in_one_sequence(cells: SortedCells | SlopedCells) -> Array:
    return np.array(cells.codes) + np.array(cells.bounds[:-1])[:, None]


def _matrices(cells: SortedCells) -> tuple[Any, Any, Floats]:
    """Return the dummies of the groups and of the other effects, and a column of weights."""
    count = len(cells.starts) - 1
    groups = _dummies(np.repeat(np.arange(count), np.diff(cells.starts)), count)
    others = sum(_dummies(codes, cells.bounds[-1]) for codes in _in_one_sequence(cells))
    weights = np.ones(cells.starts[-1]) if cells.weights is None else cells.weights
    return groups, others, weights[:, None]


class ReferenceEffects:
    def level_sums(
        self, block: Block, codes: Array, size: int, shift: Floats, factors: Floats | None
    ) -> Floats:
        sums = np.zeros((size, len(shift) + 1))
        for rows, values, w in slabs(block):
            f = w if factors is None else factors[rows]
            own = np.zeros_like(sums) if size <= FEW_LEVELS else sums
            np.add.at(own, codes[rows], f[:, None] * np.c_[np.ones(len(f)), (values - shift).hi])
            sums = own if own is sums else sums + own
        return sums

    @np.errstate(over="ignore", invalid="ignore")
    def level_scores(
        self,
        block: Block,
        codes: Array,
        size: int,
        shift: Floats,
        combination: Floats,
        scores_out: Floats | None = None,
    ) -> tuple[Floats, float]:
        scores = np.empty(block.n_rows) if scores_out is None else scores_out
        squares = 0.0
        for rows, values, w in slabs(block):
            residuals = combination[0] + (values - shift).hi @ combination[1:]
            scores[rows] = w * residuals
            squares += scores[rows] @ residuals
        return self.level_sums(block, codes, size, shift, scores), squares

    def combine_tables(
        self,
        first: Floats,
        first_factors: Floats,
        second: Floats,
        second_factors: Floats,
        out: Floats,
    ) -> None:
        out[:] = first * first_factors + second * second_factors

    def divide_rows(self, table: Floats, divisors: Floats, out: Floats) -> None:
        np.divide(table, divisors, out=out)

    def column_dots(self, first: Floats, second: Floats) -> Floats:
        return np.einsum("ij,ij->j", first, second)

    def subtract_levels_precisely(
        self, block: Block, codes: list[Array], tables: list[Floats], within_out: Array
    ) -> None:
        for rows, values, _ in slabs(block):
            for levels, table in zip(codes, tables, strict=True):
                values = values - table[levels[rows]]
            within_out["hi"][rows] = values.hi
            within_out["lo"][rows] = values.lo

    def precise_level_sums(self, block: Block, codes: Array, sums_out: Floats) -> None:
        values, w = read(block, slice(None))
        terms = Twofold.of(np.ones((len(w), values.hi.shape[1] + 1)))
        terms[:, 1:] = values
        terms = terms * w[:, None]
        sums = Twofold(sums_out)
        # Each turn adds the first of the rows that are left in each level.
        left = np.arange(len(codes))
        while len(left):
            levels, firsts = np.unique(codes[left], return_index=True)
            sums[levels] += terms[left[firsts]]
            left = np.delete(left, firsts)

    def group_effects(self, cells: SortedCells, values: Floats, means: Floats) -> Floats:
        groups, others, w = _matrices(cells)
        return means - groups.T @ (w * (others @ values)) / (groups.T @ w)

    def sweep_cells(self, cells: SortedCells, values: Floats) -> Floats:
        groups, others, w = _matrices(cells)
        own = self.group_effects(cells, values, np.zeros(1))
        return others.T @ (w * (others @ values + groups @ own))

    def sweep_means(self, cells: SortedCells, means: Floats) -> Floats:
        groups, others, w = _matrices(cells)
        return others.T @ (w * (groups @ means))

    def border_columns(self, cells: SortedCells, first: int, usual: int) -> tuple[Floats, bool]:
        small = np.eye(
            cells.bounds[-1], cells.bounds[-1] - cells.bounds[first], -cells.bounds[first]
        )
        shares = self.group_effects(cells, small, np.zeros(1))
        return self.sweep_cells(cells, small), bool((shares == shares[usual]).all())

    def sweep_slopes(
        self, cells: SlopedCells, values: Floats, own: Floats | None, by_group: bool
    ) -> Floats:
        def scaled_dummies(codes: Array, factors: Floats, size: int) -> Any:
            pairs = zip(codes, factors.T, strict=True)
            return sum(_dummies(each, size).multiply(factor[:, None]) for each, factor in pairs)

        count = len(cells.starts) - 1
        n = cells.bases.shape[1]
        groups = np.repeat(np.arange(count), np.diff(cells.starts))
        bases = scaled_dummies(groups * n + np.arange(n)[:, None], cells.bases, count * n)
        others = scaled_dummies(_in_one_sequence(cells), cells.factors, len(values))
        w = 1.0 if cells.weights is None else cells.weights[:, None]
        found = (0 if own is None else own) - bases.T @ (w * (others @ values))
        return found if by_group else others.T @ (w * (others @ values + bases @ found))

    def eliminate(self, cells: SortedCells, effect: int, is_exact: bool) -> Elimination:
        return eliminate(cells, effect, is_exact)

    def peel_singletons(
        self, codes: list[Array], sizes: list[int], counts: Floats | None
    ) -> list[Array]:
        left = np.ones(len(codes[0])) if counts is None else counts.copy()
        while True:
            rows = [np.bincount(c, left, size) for c, size in zip(codes, sizes, strict=True)]
            alone = np.any([each[c] == 1 for each, c in zip(rows, codes, strict=True)], axis=0)
            if not alone.any():
                return [each.astype(np.int64) for each in rows]
            left[alone] = 0

    def components(self, codes: list[Array], sizes: list[int]) -> tuple[int, Array]:
        from scipy import sparse
        from scipy.sparse.csgraph import connected_components

        both = sparse.hstack(list(map(_dummies, codes, sizes))).tocsr()
        count, labels = connected_components(both.T @ both)
        return count, np.unique(labels, return_index=True)[1][labels]
