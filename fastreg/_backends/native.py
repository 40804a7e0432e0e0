"""The backend that calls the Cython kernels. It allocates; they compute."""

from collections.abc import Callable, Iterable

import numpy as np

from fastreg._backends import descent_loop
from fastreg._backends.blocks import Block, Blocks, SparseBlock
from fastreg._backends.kernel_modules import view_of
from fastreg._backends.native_effects import NativeEffects
from fastreg._backends.native_groups import NativeGroups
from fastreg._backends.problems import (
    Cholesky,
    ElasticPath,
    ElasticProblem,
    NormalSolution,
    Outcome,
    Plan,
    Position,
    ScoreModel,
    ScoreSums,
)
from fastreg._backends.sums import FAST_ERROR, PRECISE_ERROR, PROMISE, SINGLE_ERROR, SmallFit, Sums
from fastreg._base.twofold import Twofold
from fastreg._base.types import Array, Floats

CACHE_LINE = 64
# Wider products are bound by their arithmetic, and need more tasks than sums by level can have.
MOST_FUSED_COLUMNS = 32


def _blank_arrays(width: int, crossed: int) -> tuple[Floats, Floats, Floats]:
    """Return zeros for the means, the squares and the cross-products."""
    return np.zeros((2, width)), np.zeros((2, width)), np.zeros((2, width, crossed))


def _on_cache_lines(shape: tuple[int, int]) -> Floats:
    size = shape[0] * shape[1]
    memory = np.empty(size + CACHE_LINE // 8)
    start = -memory.ctypes.data % CACHE_LINE // 8
    return memory[start : start + size].reshape(shape)


def _contiguous_rows(matrix: Twofold) -> Floats:
    parts = matrix.parts
    return parts if parts.strides[2] == parts.itemsize else np.ascontiguousarray(parts)


class Native(NativeGroups, NativeEffects):
    name = "native"

    def sums(
        self,
        block: Block,
        crossed: int,
        shift: Floats | None,
        precise: bool,
        lower: Floats | None = None,
    ) -> tuple[Sums, Floats]:
        width = block.features + block.targets
        out = _blank_arrays(width, crossed)
        about_shift = np.zeros(width)
        n_rows, weight = self._kernels.sum_block(
            self._view(block), shift, precise, lower, self.threads, *out, about_shift
        )
        error = about_shift * (PRECISE_ERROR if precise else FAST_ERROR)
        return Sums(n_rows, weight, *out, error, np.array(block.epsilon), block.units), about_shift

    def sums_with_levels(
        self, block: Block, codes: list[Array], sizes: list[int]
    ) -> tuple[Sums, Floats, Floats, list[Floats]]:
        width = block.features + block.targets
        if width > MOST_FUSED_COLUMNS:
            sums, about_shift = self.sums(block, block.features, None, False)
            shift = sums.mean[0]
            pairs = zip(codes, sizes, strict=True)
            return (
                sums,
                about_shift,
                shift,
                [self.level_sums(block, *own, shift, None) for own in pairs],
            )
        out = _blank_arrays(width, block.features)
        shift, about_shift = np.zeros((2, width))
        tables = [np.empty((size, width + 1)) for size in sizes]
        kernels = self._for_width(width + 1)
        n_rows, weight = kernels.sum_block_and_levels(
            view_of(kernels, block), codes, self.threads, shift, tables, *out, about_shift
        )
        error = about_shift * FAST_ERROR
        sums = Sums(n_rows, weight, *out, error, np.array(block.epsilon), block.units)
        return sums, about_shift, shift, tables

    def single_sums(self, block: Block, n_rows: int, weight: float) -> tuple[Sums, Floats]:
        width = block.features + block.targets
        out = _blank_arrays(width, block.features)
        about_shift = np.zeros(width)
        self._kernels.sum_singles(self._view(block), self.threads, *out, about_shift)
        error = about_shift * SINGLE_ERROR
        epsilon = np.array(block.epsilon)
        return Sums(n_rows, (weight, 0.0), *out, error, epsilon, block.units), about_shift

    def merge(self, first: Sums, second: Sums) -> Sums:
        out = _blank_arrays(*first.cross.shape[1:])
        n_rows = first.n_rows + second.n_rows
        weight = self._kernels.merge(first, second, *out)
        epsilon = np.maximum(first.epsilon, second.epsilon)
        return Sums(n_rows, weight, *out, first.error + second.error, epsilon, first.units)

    def residual_sums(
        self, block: Block | SparseBlock, centre: Floats | None, theta: Floats
    ) -> tuple[float, Floats]:
        sums = np.empty((block.targets, block.features + 2))
        if isinstance(block, SparseBlock):
            dense = view_of(self._common, block.dense)
            return self._common.residual_sums(block, dense, centre, theta, self.threads, sums), sums
        weight = self._kernels.residual_sums(self._view(block), centre, theta, self.threads, sums)
        return weight, sums

    def predict(
        self,
        block: Block | SparseBlock,
        centre: Floats | None,
        theta: Floats,
        predictions_out: Floats,
    ) -> bool:
        if isinstance(block, SparseBlock):
            return self._common.predict(block, centre, theta, self.threads, predictions_out)
        return self._kernels.predict(
            self._view(block), centre, theta, self.threads, predictions_out
        )

    def descend(
        self,
        source: Block | SparseBlock | Blocks | Sums,
        plan: Plan,
        position: Position,
        costs_out: Floats,
        path_out: Floats | None,
        on_poll: Callable[[], None] | None,
    ) -> tuple[int, Outcome]:
        if callable(source):
            evaluate = descent_loop.on_blocks(self, source, plan.mean)
            return descent_loop.descend(evaluate, plan, position, costs_out, path_out, on_poll)
        run = plan, position, self.threads, costs_out, path_out, on_poll
        if isinstance(source, SparseBlock):
            steps, outcome = self._common.descend(source, view_of(self._common, source.dense), *run)
        else:
            data = self._view(source) if isinstance(source, Block) else source
            steps, outcome = self._kernels.descend(data, *run)
        return steps, Outcome(outcome)

    def centre(self, block: Block, mean: Floats, centred_out: Floats) -> None:
        self._kernels.centre_block(self._view(block), mean, self.threads, centred_out)

    def factor(self, sums: Sums, ridge: Floats | None, least: float) -> Cholesky | None:
        n = sums.features
        lower = _on_cache_lines(self._kernels.factor_shape(n))
        factor = Cholesky(lower, np.empty(n), np.empty(n), 0.0)
        smallest = self._kernels.factor_sums(sums, ridge, least, self.threads, factor)
        return None if smallest is None else factor._replace(smallest=smallest)

    def substitute(self, factor: Cholesky, right: Floats) -> Floats:
        solved = np.zeros((2, *right.shape))
        self._kernels.substitute_rows(factor, np.ascontiguousarray(right), self.threads, solved)
        return solved[0]

    def solve(
        self,
        sums: Sums,
        ridge: Floats | None,
        max_rank: int,
        tolerance: float = PROMISE,
        given: Cholesky | None = None,
    ) -> NormalSolution | None:
        _, width, n = sums.cross.shape
        theta = np.empty((width - n, n + 1))
        rss = np.empty(width - n)
        marks = np.empty(n, np.uint8)
        found = self._kernels.solve(
            sums, ridge, max_rank, tolerance, given, self.threads, theta, rss, marks
        )
        if found is None:
            return None
        rank, *estimates = found
        return NormalSolution(
            theta, rss, rank, marks.nonzero()[0].tolist() if rank < n else [], *estimates
        )

    def fit_small(self, block: Block) -> SmallFit | None:
        n = block.features
        targets = block.targets
        packed = np.empty(targets * (n + 1) + (n + targets) * (5 + 2 * n))
        found = self._kernels.fit_small(self._view(block), block.epsilon, packed)
        if found is None:
            return None
        theta = packed[: targets * (n + 1)].reshape(targets, n + 1)
        rank, error, non_unique = found
        return SmallFit(theta, rank, error, non_unique, block.n_rows, block.epsilon, packed)

    def combination_sums(
        self, blocks: Iterable[Block], shift: Floats, factors: Floats, norms: Floats, exact: int
    ) -> Twofold:
        sums = Twofold.zeros(*factors.shape)
        for block in blocks:
            view = self._view(block)
            self._kernels.combination_sums(
                view, shift, factors, norms, exact, self.threads, sums.parts
            )
        return sums

    def inner(self, a: Twofold, b: Twofold) -> Twofold:
        product = Twofold.zeros(len(a.hi), len(b.hi))
        if a.parts.size and b.parts.size:
            self._kernels.inner(
                _contiguous_rows(a), _contiguous_rows(b), self.threads, product.parts
            )
        return product

    def score_sums(self, block: Block, model: ScoreModel, full_out: Array | None) -> ScoreSums:
        meat = np.empty((2, len(model.regressors), len(model.regressors)))
        seen = self._kernels.sum_scores(self._view(block), model, self.threads, meat, full_out)
        return ScoreSums(meat, *seen)

    def score_rows(
        self, block: Block, model: ScoreModel, white_out: Floats | None
    ) -> tuple[Floats, Floats]:
        leverage, scores = np.empty((2, block.n_rows))
        self._kernels.score_rows(
            self._view(block), model, self.threads, leverage, scores, white_out
        )
        return leverage, scores

    def elastic_path(
        self, problem: ElasticProblem, strengths: Floats, start: Floats
    ) -> ElasticPath:
        count = len(strengths)
        path = ElasticPath(
            np.empty((count, len(start))), np.empty(count), np.empty(count, np.int64)
        )
        self._kernels.elastic_path(problem, strengths, start, *path)
        return path

    def has_repeats(self, block: SparseBlock) -> bool:
        return self._common.has_repeats(block, max(block.n_rows, block.features))

    def stored_sums(self, block: SparseBlock, shift: Floats | None) -> Floats:
        sums = np.zeros((block.features, 3))
        self._common.column_sums(
            block, view_of(self._common, block.dense), shift, self.threads, sums
        )
        return sums.T

    def sparse_products(
        self, bands: Iterable[SparseBlock], shift: Floats, targets: Sums
    ) -> tuple[Twofold, Twofold]:
        n = len(shift)
        p = len(shift) + len(targets.error)
        cross = Twofold.zeros(p, n)
        totals = Twofold.zeros(p)
        is_exact = not shift.any()
        for band in bands:
            is_exact = self._common.add_sparse_products(
                band,
                view_of(self._common, band.dense),
                np.r_[shift, targets.mean[0]],
                is_exact and not band.dense.weighted,
                self.threads,
                cross.parts,
                totals.parts,
            )
        totals[n:] = Twofold(targets.weight) * targets.mean[1]
        means = totals / Twofold(targets.weight)
        self._common.centre_products(cross.parts, totals.parts, means.parts, self.threads)
        return cross, totals[:n]
