"""Scores and leverage, always in double-double."""

from collections.abc import Iterator

import numpy as np

from fastreg._backends.blocks import Block
from fastreg._backends.problems import ScoreModel, ScoreSums
from fastreg._backends.reference.products import inner, slabs
from fastreg._base.twofold import Twofold
from fastreg._base.types import Array, Floats


def _scored(block: Block, model: ScoreModel) -> Iterator[tuple[slice, Twofold, Floats, Array]]:
    """Yield each slab's Tz, its rows' w, h, e and s, and which rows are full."""
    for rows, values, w in slabs(block):
        v = Twofold.of(np.ones((len(w), len(model.shift) + 1)))
        v[:, 1:] = values - model.shift
        e = (v * Twofold(model.combination)).sum().hi
        white = v[:, model.regressors]
        h = Twofold.zeros(len(w))
        if model.whitener is not None:
            white = inner(white, Twofold(model.whitener))
            h = (white * white).sum() * w
        n = 1.0 if model.counts is None else model.counts[rows]
        gap = (-h + n - (0.0 if model.leverages is None else model.leverages[rows])).hi / n
        full = (gap <= model.least_gap) & (model.power > 0)
        s = w * e / np.where(full, np.inf, gap) ** (model.power / 2) / np.sqrt(n)
        yield rows, white, np.array([w, h.hi, e, s]), full


@np.errstate(all="ignore")
def score_sums(block: Block, model: ScoreModel, full_out: Array | None) -> ScoreSums:
    meat = Twofold.zeros(*[len(model.regressors)] * 2)
    seen = np.zeros(4)
    for rows, white, (w, h, e, s), full in _scored(block, model):
        meat += inner(white.T * s, white.T * s)
        seen += np.array([np.sign(w).sum(), h.sum(), w @ e**2, full.sum()])
        if full_out is not None:
            full_out[rows] = full
    return ScoreSums(meat.parts, *seen)


@np.errstate(all="ignore")
def score_rows(block: Block, model: ScoreModel, white_out: Floats | None) -> tuple[Floats, Floats]:
    leverage, scores = np.empty((2, block.n_rows))
    for rows, white, (_, h, _, s), _ in _scored(block, model):
        leverage[rows] = h
        scores[rows] = s
        if white_out is not None:
            white_out[:, :, rows] = white.T.parts
    return leverage, scores
