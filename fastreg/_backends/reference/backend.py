"""The backend's formulas, plainly."""

from collections.abc import Callable, Iterable

import numpy as np

from fastreg._backends import descent_loop
from fastreg._backends.blocks import Block, Blocks, SparseBlock
from fastreg._backends.problems import Outcome, Plan, Position
from fastreg._backends.reference import sparse
from fastreg._backends.reference.active_set import elastic_path
from fastreg._backends.reference.effects import ReferenceEffects
from fastreg._backends.reference.groups import ReferenceGroups
from fastreg._backends.reference.normal_equation import factor, solve, substitute
from fastreg._backends.reference.products import inner, precise_product, sampled_median, slabs
from fastreg._backends.reference.scores import score_rows, score_sums
from fastreg._backends.sums import FAST_ERROR, PRECISE_ERROR, SINGLE_ERROR, SmallFit, Sums
from fastreg._base.twofold import Twofold
from fastreg._base.types import Array, Floats

# Bad values are reported by the caller, which sees them in the sums.
_quietly = np.errstate(over="ignore", invalid="ignore", divide="ignore")


def _centred(values: Twofold, centre: Floats | None) -> Floats:
    return values.hi if centre is None else (values.hi - centre) + values.lo


def _whitened(z: Floats, lower: Floats) -> Floats:
    for j in range(len(lower)):
        z[:, j] -= z[:, :j] @ lower[j, :j]
    return z


class Reference(ReferenceGroups, ReferenceEffects):
    name = "numpy"
    isa: str | None = None
    threads = 1

    @_quietly
    def sums(
        self,
        block: Block,
        crossed: int,
        shift: Floats | None,
        precise: bool,
        lower: Floats | None = None,
    ) -> tuple[Sums, Floats]:
        shift = sampled_median(block) if shift is None else shift
        width = len(shift)
        n_rows = 0
        weight = Twofold.zeros()
        totals = Twofold.zeros(width)
        squares = Twofold.zeros(width)
        cross = Twofold.zeros(width, crossed)
        for _, values, w in slabs(block):
            z = values - shift
            if lower is not None:
                z = Twofold.of(_whitened(z.hi, lower))
            wz = z * w[:, None]
            n_rows += int(np.count_nonzero(w))
            weight += Twofold.of(w).sum()
            totals += wz.T.sum()
            squares += (wz * z).T.sum()
            if precise:
                # Both sides carry about √w, so that neither has rows too slight for its grid.
                half = np.where(w > 0, np.frexp(w)[1] // 2, -2000)[:, None]
                cross += precise_product(wz.scaled(-half), z[:, :crossed].scaled(half))
            else:
                cross += wz.hi.T @ z.hi[:, :crossed]
        mean = totals / (weight if weight.hi else 1.0)
        cross -= totals[:, None] * mean[None, :crossed]
        centred_squares = squares - totals * mean
        cross[np.diag_indices(crossed)] = centred_squares[:crossed]
        return Sums(
            n_rows,
            tuple(weight.parts),
            (mean + shift).parts,
            centred_squares.parts,
            cross.parts,
            squares.hi * (PRECISE_ERROR if precise else FAST_ERROR),
            np.array(block.epsilon),
            block.units,
        ), squares.hi

    @_quietly
    @np.errstate(over="ignore", invalid="ignore")
    def sums_with_levels(
        self, block: Block, codes: list[Array], sizes: list[int]
    ) -> tuple[Sums, Floats, Floats, list[Floats]]:
        shift = sampled_median(block)
        tables = [
            self.level_sums(block, *own, shift, None) for own in zip(codes, sizes, strict=True)
        ]
        return *self.sums(block, block.features, shift, False), shift, tables

    @np.errstate(over="ignore", invalid="ignore")
    def single_sums(self, block: Block, n_rows: int, weight: float) -> tuple[Sums, Floats]:
        shift = sampled_median(block)
        products = np.zeros((len(shift) + 1, len(shift) + 1))
        for _, values, w in slabs(block):
            z = np.column_stack([(values - shift).hi, np.ones(len(w))]) * np.sqrt(w)[:, None]
            products += z.astype(np.float32).T @ z.astype(np.float32)
        mean = products[-1, :-1] / products[-1, -1]
        cross = products[:-1, :-1] - products[-1, -1] * np.outer(mean, mean)
        about_shift = products.diagonal()[:-1]
        return Sums(
            n_rows,
            (weight, 0.0),
            (Twofold.of(mean) + shift).parts,
            Twofold.of(cross.diagonal()).parts,
            Twofold.of(cross[:, : block.features]).parts,
            about_shift * SINGLE_ERROR,
            np.array(block.epsilon),
            block.units,
        ), about_shift

    def merge(self, first: Sums, second: Sums) -> Sums:
        heavy, light = sorted((first, second), key=lambda sums: -sums.weight[0])
        weight = Twofold(heavy.weight) + Twofold(light.weight)
        share = Twofold(light.weight) / weight
        gap = Twofold(light.mean) - Twofold(heavy.mean)
        weighted_gap = gap * (Twofold(heavy.weight) * share)
        between = weighted_gap[:, None] * gap[None, : first.cross.shape[2]]
        return Sums(
            first.n_rows + second.n_rows,
            tuple(weight.parts),
            (Twofold(heavy.mean) + gap * share).parts,
            (Twofold(first.squares) + Twofold(second.squares) + weighted_gap * gap).parts,
            (Twofold(first.cross) + Twofold(second.cross) + between).parts,
            first.error + second.error,
            np.maximum(first.epsilon, second.epsilon),
            first.units,
        )

    @_quietly
    def residual_sums(
        self, block: Block | SparseBlock, centre: Floats | None, theta: Floats
    ) -> tuple[float, Floats]:
        if isinstance(block, SparseBlock):
            return sparse.residual_sums(block, centre, theta)
        n = block.features
        weight = Twofold.zeros()
        sums = Twofold.zeros(block.targets, n + 2)
        for _, values, w in slabs(block):
            centred = _centred(values, centre)
            X = centred[:, :n]
            y = centred[:, n:]
            r = (theta[:, 0] + X @ theta[:, 1:].T - y).T
            weight += w.sum()
            sums += np.column_stack([r**2 @ w, r @ w, (r * w) @ X])
        return float(weight.hi), sums.hi

    @_quietly
    def predict(
        self,
        block: Block | SparseBlock,
        centre: Floats | None,
        theta: Floats,
        predictions_out: Floats,
    ) -> bool:
        if isinstance(block, SparseBlock):
            predictions_out[:] = sparse.predictions(block, centre, theta)
            return bool(np.isfinite(predictions_out).all())
        finite = True
        for rows, X, _ in slabs(block):
            predictions_out[rows] = theta[:, 0] + _centred(X, centre) @ theta[:, 1:].T
            finite &= bool(np.isfinite(X.hi.sum() + predictions_out[rows].sum()))
        return finite

    def descend(
        self,
        source: Block | SparseBlock | Blocks | Sums,
        plan: Plan,
        position: Position,
        costs_out: Floats,
        path_out: Floats | None,
        on_poll: Callable[[], None] | None,
    ) -> tuple[int, Outcome]:
        if isinstance(source, Sums):
            evaluate = self._on_sums(source)
        else:
            blocks = source if callable(source) else lambda: [source]
            evaluate = descent_loop.on_blocks(self, blocks, plan.mean)
        return descent_loop.descend(evaluate, plan, position, costs_out, path_out, on_poll)

    def _on_sums(self, sums: Sums) -> descent_loop.Evaluate:
        cross = Twofold(sums.cross)
        weight = sums.weight[0]

        def evaluate(slopes: Floats) -> tuple[float, Floats]:
            products = self.inner(cross, Twofold.of(slopes[None]))[:, 0]
            gradient = products[:-1] - cross[-1]
            squares = Twofold(sums.squares)[-1] - products[-1] + (gradient * slopes).sum()
            return max(float(squares.hi) / weight, 0.0), gradient.hi / weight

        return evaluate

    def centre(self, block: Block, mean: Floats, centred_out: Floats) -> None:
        n = block.features
        for rows, values, _ in slabs(block):
            centred_out[rows] = ((values.hi[:, :n] - mean[0]) + values.lo[:, :n]) - mean[1]

    def fit_small(self, block: Block) -> SmallFit | None:
        """Decline, since the general path is this kernel's reference."""
        return None

    @_quietly
    def combination_sums(
        self, blocks: Iterable[Block], shift: Floats, factors: Floats, norms: Floats, exact: int
    ) -> Twofold:
        sums = Twofold.zeros(*factors.shape)
        for block in blocks:
            for _, values, w in slabs(block):
                z = Twofold.of(np.ones((np.count_nonzero(w), len(norms))))
                z[:, :-1] = values[w > 0] - shift
                sums += inner(inner(Twofold.of(factors), z) * w[w > 0], z.T)
        return sums

    has_repeats = staticmethod(sparse.has_repeats)
    stored_sums = staticmethod(sparse.stored_sums)
    sparse_products = sparse.sparse_products
    factor = staticmethod(factor)
    substitute = staticmethod(substitute)
    solve = staticmethod(solve)
    inner = staticmethod(inner)
    score_sums = staticmethod(score_sums)
    score_rows = staticmethod(score_rows)
    elastic_path = staticmethod(elastic_path)
