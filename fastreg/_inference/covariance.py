"""Ways to sum scores into the middle of a sandwich, each with its own factor and freedom."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from fastreg._backends.problems import ScoreModel
from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base.twofold import Twofold
from fastreg._base.types import Floats
from fastreg._base.units import Units
from fastreg._inference.totals import Scoring, is_whole_sparse, residuals_of
from fastreg._inputs.arrays import from_array
from fastreg._inputs.coded_matrix import coded_part
from fastreg._inputs.rows import Rows
from fastreg._inputs.schema import Schema
from fastreg._inputs.source import Source
from fastreg._moments.coded_sums import sum_coded
from fastreg._moments.passes import read_in_range

# Effects are found to about ten digits, so a row whose leverage is this near 1 is fitted exactly.
FULL_BESIDE_EFFECTS = 1e-8


class Origin(NamedTuple):
    """Other rows, of whose columns the fitted ones are combinations. They are quicker to read."""

    source: Source
    schema: Schema
    units: Units
    mean: Twofold  # It is zero if there is no intercept.
    squares: Floats  # about that mean
    factors: Floats  # They take its columns less their means to the fitted ones less theirs.


class FittedRows(NamedTuple):
    """The fitted rows, and how to read them again."""

    source: Source
    backend: Backend
    schema: Schema
    origin: Origin | None = None


class Meat(NamedTuple):
    matrix: Twofold  # in the score model's coordinates, with the covariance's factor
    df: int  # for t tests
    n_rows: float
    rss: float
    n_full: float = 0
    full: Floats | None = None  # √w·Tz of each full row, if the model is precise
    name: str = ""
    detail: str = ""  # such as the count of lags
    n_clusters: list[int] | None = None
    # The totals of G clusters or periods span only G − 1 directions.
    is_of_totals: bool = False
    factor: float = 1.0  # for small samples
    # With several ways of clustering: each one's own meat, as if it were the only one.
    ways: tuple[Twofold, ...] = ()
    step: str = ""  # in time


class Covariance(Protocol):
    power: int  # of 1/√(1 − leverage) in a score

    def meat(self, fitted: FittedRows, model: ScoreModel, units: Units, df_residual: int) -> Meat:
        """Return the meat from one read."""


class Heteroscedastic:
    """HC0 to HC3: each row's score stands alone."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.power = max(int(name[2]) - 1, 0)

    def meat(self, fitted: FittedRows, model: ScoreModel, units: Units, df_residual: int) -> Meat:
        per_part = partial(_sum_part, Scoring(model, units, fitted.schema, fitted.backend))
        meat = fitted.source.reduce(per_part, _add)
        factor = (
            (meat.n_rows + fitted.schema.repeats) / max(df_residual, 1)
            if self.name == "HC1"
            else 1.0
        )
        return meat._replace(
            matrix=meat.matrix * np.float64(factor), df=df_residual, name=self.name, factor=factor
        )


def _add(first: Meat, second: Meat) -> Meat:
    full = [part.full for part in (first, second) if part.full is not None]
    totals = first.n_rows + second.n_rows, first.rss + second.rss, first.n_full + second.n_full
    return Meat(first.matrix + second.matrix, 0, *totals, np.concatenate(full, 2) if full else None)


@np.errstate(over="ignore", invalid="ignore")
def _sum_sparse(rows: Rows, scoring: Scoring) -> Meat | None:
    """Return the meat as the features' sums, with the squared scores for weights."""
    residuals = residuals_of(rows, scoring)
    model = scoring.model
    weights = rows.weight_vector() if rows.weights else None
    scores = residuals if weights is None else weights * residuals
    squares = scores**2 if rows.labels.counts is None else scores**2 / rows.labels.counts
    if not np.isfinite(squares).all() or (weights is not None and weights.min() < 0):
        return None
    reweighted = Rows(rows.X, rows.y, from_array("scores", squares))
    if part := coded_part(rows):
        sums = sum_coded(reweighted, part, scoring.backend)
    else:
        sums = read_in_range(reweighted, scoring.backend, rows.features, True)
    if sums is None or not (sums.n_rows and sums.units.are_plain):
        return None
    n_rows = rows.count if weights is None else int(np.count_nonzero(weights))
    matrix = _about_shift(sums, model)
    return Meat(Twofold.of(matrix), 0, n_rows, float(np.einsum("i,i", scores, residuals)))


def _about_shift(sums: Sums, model: ScoreModel) -> Floats:
    """Return Σ w z zᵀ for a model's regressors z, from the centred sums of the features."""
    n = sums.features
    moved = np.append(1, (Twofold(sums.mean) - model.shift).hi[:n])
    matrix = sums.weight[0] * np.outer(moved, moved)
    matrix[1:, 1:] += sums.cross[0, :n]
    return matrix[np.ix_(model.regressors, model.regressors)]


def _for_rows(model: ScoreModel, rows: Rows, chosen: slice) -> ScoreModel:
    """Give the model the counts of some rows, and their leverages on any effects."""
    counts, leverages = rows.labels.counts, rows.labels.leverages
    if counts is not None:
        model = model._replace(counts=counts[chosen])
    if leverages is None:
        return model
    own = leverages[chosen]
    # A row that the effects alone fit exactly has nothing left that could bear on a slope.
    if own.max() > 1 - FULL_BESIDE_EFFECTS:
        own = np.where(
            own > (1 if counts is None else counts[chosen]) - FULL_BESIDE_EFFECTS, 0, own
        )
    return model._replace(leverages=own, least_gap=max(model.least_gap, FULL_BESIDE_EFFECTS))


def _sum_part(scoring: Scoring, rows: Rows) -> Meat:
    model, units, _, backend = scoring
    size = len(model.regressors)
    meat = Meat(Twofold.zeros(size, size), 0, 0, 0)
    if not rows.count:
        return meat
    prepared = scoring.prepared(rows)
    if (
        is_whole_sparse(prepared)
        and model.whitener is None
        and (sparse := _sum_sparse(prepared, scoring))
    ):
        return sparse
    for start, block in prepared.blocks():
        marks = np.empty(block.n_rows, np.uint8) if model.precise and model.power else None
        found = backend.score_sums(
            block, _for_rows(model, rows, slice(start, start + block.n_rows)), marks
        )
        full = None
        if not np.isfinite(found.n_rows + found.rss):
            rows.refuse_bad_values()
        if marks is not None and found.n_full:
            chosen = [rows.selection[start + row] for row in np.flatnonzero(marks)]
            full = _unit_rows(rows.select(np.array(chosen)).in_units(units), model, backend)
        meat = _add(meat, Meat(Twofold(found.meat), 0, found.n_rows, found.rss, found.n_full, full))
    return meat


def _unit_rows(rows: Rows, model: ScoreModel, backend: Backend) -> Floats:
    """Return √w·Tz for full rows. Their leverage is 1, so that is Tz at unit length."""
    parts = []
    for _, block in rows.blocks():
        parts.append(np.empty((2, len(model.regressors), block.n_rows)))
        backend.score_rows(block, model, parts[-1])
    white = Twofold(np.concatenate(parts, 2))
    return (white * (1 / np.linalg.norm(white.hi, axis=0))).parts
