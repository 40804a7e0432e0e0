"""The backend that calls the Cython kernels. It allocates; they compute."""

from collections.abc import Callable, Iterable

import numpy as np

from fastreg._backends import descent_loop
from fastreg._backends.blocks import Block, Blocks, SparseBlock
from fastreg._backends.kernel_modules import view_of
from fastreg._backends.native_effects import NativeEffects
from fastreg._backends.native_groups import NativeGroups
from fastreg._backends.problems import (
    ElasticPath,
    ElasticProblem,
    Outcome,
    Plan,
    Position,
    ScoreModel,
    ScoreSums,
    Solution,
    Verdict,
    WeakColumns,
)
from fastreg._backends.sums import FAST_ERROR, PRECISE_ERROR, SmallFit, Sums
from fastreg._base.twofold import Twofold
from fastreg._base.types import Array, Floats

HALF_EPSILON = 2.0**-10


def _blank_arrays(width: int, crossed: int) -> tuple[Floats, Floats, Floats]:
    """Return zeros for the means, the squares and the cross-products."""
    return np.zeros((2, width)), np.zeros((2, width)), np.zeros((2, width, crossed))


def _contiguous_rows(matrix: Twofold) -> Floats:
    parts = matrix.parts
    return parts if parts.strides[2] == parts.itemsize else np.ascontiguousarray(parts)


class Native(NativeGroups, NativeEffects):
    name = "native"

    def sums(
        self, block: Block, crossed: int, shift: Floats | None, precise: bool
    ) -> tuple[Sums, Floats]:
        width = block.features + block.targets
        out = _blank_arrays(width, crossed)
        about_shift = np.zeros(width)
        n_rows, weight = self._kernels.sum_block(
            self._view(block), shift, precise, self.threads, *out, about_shift
        )
        error = about_shift * (PRECISE_ERROR if precise else FAST_ERROR)
        return Sums(n_rows, weight, *out, error, np.array(block.epsilon), block.units), about_shift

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

    def _solve_coarse(self, sums: Sums, max_rank: int) -> Solution | None:
        """Solve for 16-bit columns, which the kernel takes for weak, if they are far from
        dependent.
        """
        n = sums.features
        if sums.epsilon[:n].max(initial=0) < HALF_EPSILON or not sums.varies()[:n].all():
            return None
        found = self.solve(sums._replace(epsilon=np.zeros_like(sums.epsilon)), None, max_rank, True)
        coarseness = (sums.rounding()[:n] ** 2 / sums.squares[0, :n]).sum()
        if isinstance(found, Solution) and found.rank == n and found.smallest >= 4 * coarseness:
            return found
        return None

    def solve(
        self, sums: Sums, ridge: Floats | None, max_rank: int, stop_at_weak: bool = False
    ) -> Solution | WeakColumns | None:
        if ridge is None and (found := self._solve_coarse(sums, max_rank)):
            return found
        _, width, n = sums.cross.shape
        theta = np.empty((width - n, n + 1))
        rss = np.empty(width - n)
        marks = np.empty((2, n), np.uint8)
        verdict, rank, smallest, error, sensitivity, regressions = self._kernels.solve(
            sums, ridge, max_rank, stop_at_weak, self.threads, theta, rss, marks
        )
        if verdict == Verdict.SOLVED:
            non_unique = marks[1].nonzero()[0].tolist() if rank < n else []
            return Solution(theta, rss, rank, non_unique, error, smallest, sensitivity)
        if verdict == Verdict.TOO_HARD:
            return None
        return WeakColumns(marks[0].nonzero()[0], np.frombuffer(regressions).reshape(-1, n), error)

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

    def combination_sums(self, block: Block, shift: Floats, factors: Floats) -> Floats:
        sums = np.empty((len(factors), len(shift) + 1 + len(factors)))
        self._kernels.combination_sums(self._view(block), shift, factors, self.threads, sums)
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
