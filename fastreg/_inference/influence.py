"""How much each row bears on a fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.side_by_side import in_slices
from fastreg._base.types import Floats
from fastreg._exceptions import RankWarning, warn
from fastreg._inference.covariance import FULL_BESIDE_EFFECTS
from fastreg._inference.same_rows import require_same_rows, residual_slack
from fastreg._inference.system import System
from fastreg._inference.totals import Scoring
from fastreg._inputs.rows import Rows
from fastreg._solvers.direct.normal import term_squares

# Up to this variance inflation, and down to this share of residuals, float64 keeps ten digits.
MAX_QUICK_INFLATION = 1e8
LEAST_QUICK_RESIDUALS = 1e-10
# A row whose leverage is this near 1 is fitted exactly, whatever its response.
FULL_LEVERAGE = 1e-10
# The fitted rows give the fit's sums to this share.
SAME_SUMS = 1e-8


@dataclass(frozen=True, eq=False, repr=False)
class Influence:
    """What `influence` returns: a value for each row, which is NaN for one that was dropped.

    Attributes
    ----------
    residual : ndarray
        The response less the fitted value.
    leverage : ndarray
        The diagonal of the hat matrix.
    studentized : ndarray
        The residual over its standard error, from the fit without that row.
    cooks_distance : ndarray
        How far leaving the row out would move the coefficients.

    Examples
    --------
    >>> x, y = [0, 1, 2, 3, 9], [1, 2, 2, 4, 5]
    >>> fastreg.fit(x, y).influence(x, y).leverage.round(2).tolist()
    [0.38, 0.28, 0.22, 0.2, 0.92]
    """

    residual: Floats
    leverage: Floats
    studentized: Floats
    cooks_distance: Floats

    def __repr__(self) -> str:
        return f"<Influence of {len(self.residual):,} rows>"

    def to_frame(self) -> Any:
        """Return the values as a table.

        Returns
        -------
        pandas.DataFrame
            It has a column for each attribute, and is indexed by position.

        Examples
        --------
        >>> x, y = [0, 1, 2, 3, 9], [1, 2, 2, 4, 5]
        >>> int(fastreg.fit(x, y).influence(x, y).to_frame().cooks_distance.idxmax())
        4
        """
        import pandas as pd

        return pd.DataFrame(vars(self))


class RowScores(NamedTuple):
    """Each is in the sums' units, and is NaN for a row that has no weight."""

    leverage: Floats
    residual: Floats
    weighted: Floats  # √w × the residual
    counts: Floats  # Each of the others is for one copy of the row.


def influence_scoring(system: System, backend: Backend) -> Scoring:
    bread = system.bread
    terms = term_squares(bread.sums, bread.solution)[system.target]
    is_hard = bread.inflation > MAX_QUICK_INFLATION
    is_hard |= bool(bread.rss[system.target] < LEAST_QUICK_RESIDUALS * terms)
    model = bread.score_model(system.target, is_hard)
    return Scoring(model, bread.sums.units, system.schema, backend)


def _joined(parts: Sequence[Floats]) -> Floats:
    return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0), *parts])


def row_scores(scoring: Scoring, rows: Rows) -> list[RowScores]:
    if not rows.count:
        return [RowScores(*np.empty((4, 0)))]
    prepared = scoring.prepared(rows)
    blocks = [
        scoring.backend.score_rows(block, scoring.model, None) for _, block in prepared.blocks()
    ]
    leverage, scores = map(_joined, zip(*blocks, strict=True))
    weights = prepared.weight_vector() if rows.weights else None
    if not np.isfinite(scores.sum()) or (weights is not None and weights.min() < 0):
        rows.refuse_bad_values()
    if rows.labels.leverages is not None:
        leverage = leverage + rows.labels.leverages
    counts = rows.labels.counts
    if weights is None:
        return [RowScores(leverage, scores, scores, np.broadcast_to(1.0, rows.count))]
    counts = np.ones(rows.count) if counts is None else counts
    weights = np.where(weights > 0, weights, np.nan)
    weighted = scores / np.sqrt(weights * counts)
    return [RowScores(leverage / counts + 0 * weights, scores / weights, weighted, counts)]


def _checked_squares(system: System, scores: RowScores, threads: int) -> float:
    """Return the residual squares, if the rows give the count, rank and squares of the fit."""
    bread = system.bread

    def totals(rows: slice) -> Floats:
        leverage, _, weighted, counts = (each[rows] for each in scores)
        if np.isnan(leverage.sum()):
            leverage, weighted, counts = (
                each[~np.isnan(leverage)] for each in (leverage, weighted, counts)
            )
        squares = np.einsum("i,i,i", counts, weighted, weighted)
        return np.array([counts.sum(), np.einsum("i,i", counts, leverage), squares])

    count, rank, rss = sum(in_slices(totals, len(scores.leverage), threads), np.zeros(3))
    # The rank of three effects is only a bound, but rows with effects have been fitted again.
    has_rank = abs(rank - (count - bread.df_residual)) <= (SAME_SUMS + bread.error) * max(rank, 1)
    require_same_rows(
        count == bread.n_obs
        and (has_rank or system.absorption)
        and abs(rss - bread.rss[system.target]) <= residual_slack(bread, system.target, SAME_SUMS)
    )
    return float(rss)


def influence_of(system: System, parts: list[RowScores], threads: int) -> Influence:
    bread = system.bread
    scores = RowScores(*map(_joined, zip(*parts, strict=True)))
    rss = _checked_squares(system, scores, threads)
    df = bread.df_residual
    if df < 2:
        raise ValueError("influence needs at least two residual degrees of freedom")
    studentized, cooks = np.empty((2, len(scores.leverage)))
    cooks_scale = df / rss / (bread.n_obs - df) if rss else np.nan

    @np.errstate(divide="ignore", invalid="ignore")
    def fill(rows: slice) -> int:
        leverage = scores.leverage[rows]
        gap = 1 - leverage
        is_full = gap < (FULL_BESIDE_EFFECTS if system.absorption else FULL_LEVERAGE)
        gap[is_full] = np.nan
        own = scores.weighted[rows] ** 2 / gap  # Leaving the row out takes this from the squares.
        np.multiply(own * cooks_scale, leverage / gap, out=cooks[rows])
        squared = own * (df - 1) / np.maximum(rss - own, 0)
        np.copysign(np.sqrt(squared), scores.weighted[rows], out=studentized[rows])
        return int(np.count_nonzero(is_full))

    if count := sum(in_slices(fill, len(cooks), threads)):
        warn(
            f"{count:,} rows have a leverage of 1, so they have no studentized residual or Cook's "
            "distance",
            RankWarning,
        )
    exponent = bread.sums.units.targets[system.target]
    residual = np.ldexp(scores.residual, exponent) if exponent else scores.residual
    return Influence(residual, scores.leverage, studentized, cooks)
