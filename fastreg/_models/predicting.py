"""What a model makes of each batch of new rows. All of this may run on other machines."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base.types import Array, Floats
from fastreg._exceptions import RankWarning, warn
from fastreg._formula.cohorts import ALWAYS_TREATED
from fastreg._formula.design import values_of
from fastreg._formula.terms import cells_factor
from fastreg._inference.bread import Bread
from fastreg._inference.estimable import Relation
from fastreg._inference.intervals import critical_t, interval_margins
from fastreg._inputs.batch import Batch, total_weights
from fastreg._inputs.checks import to_rows
from fastreg._inputs.rows import Rows
from fastreg._models.specification import slope_columns
from fastreg._models.table_design import TableDesign
from fastreg._moments.summing import sum_columns
from fastreg._report.summary import Summary
from fastreg._solvers.predictions import Predictor, predictions

# It takes new rows and the variances of their own residuals, and gives half of each interval.
Margins = Callable[[Rows, Floats | float, Backend], Floats]


def classical_margins(
    bread: Bread, level: float, rows: Rows, own: Floats | float, backend: Backend
) -> Floats:
    return interval_margins(bread, rows, level, own, backend)


def robust_margins(summary: Summary, rows: Rows, own: Floats | float, backend: Backend) -> Floats:
    """Return the margins under the summary's own covariance, and at its level."""
    _, spread, _, owners = summary._behind
    has_intercept = len(spread) > rows.features
    is_known = ~np.isnan(spread)
    transform, middle = summary._correlation_of(np.flatnonzero(is_known))
    values, vectors = np.linalg.eigh(middle)
    root = np.zeros((len(values) + 1, rows.features + 1))
    shown = root[:, 1 - has_intercept :]
    shown[1:, is_known] = (spread[is_known, None] * transform @ (vectors * values.clip(0) ** 0.5)).T
    # The first column of the products shows any row that needs a term with no error.
    lacks_error = ~is_known | np.array(list(map(bool, owners)) or False)
    shown[0] = lacks_error * np.random.default_rng(0).uniform(1, 2, len(spread))
    products = predictions(rows, Predictor(root, None), backend)
    reach = np.hypot(np.linalg.norm(products[:, 1:], axis=1), summary.residual_sd * np.sqrt(own))
    reach[products[:, 0] != 0] = np.nan
    return reach[:, None] * critical_t(np.fmin.reduce(summary.df_test, None), summary._level)


class Predicted(NamedTuple):
    """The rows of a batch that have a prediction."""

    batch: Batch
    rows: Rows
    values: Floats
    undetermined: int  # The count of those whose prediction the fitted rows do not determine.


class BatchResult(NamedTuple):
    values: list[Floats]  # Each has a row for every row that was read.
    undetermined: int

    def plus(self, other: BatchResult) -> BatchResult:
        return BatchResult(self.values + other.values, self.undetermined + other.undetermined)


class BatchPredictor(NamedTuple):
    table: TableDesign
    predictor: Predictor
    relation: Relation | None
    backend: Backend
    skips_unseen: bool = False

    def predicted(self, batch: Batch) -> Predicted:
        codes: list[Array] = []
        if effects := self.table.effects:
            batch = batch.grouped_by([effect.names for effect in effects.each])
        if (sunab := cells_factor(self.table.design.terms)) is not None:
            cells = sunab.cell_codes(batch)
            batch = batch.without(cells < 0 if self.skips_unseen else cells == ALWAYS_TREATED)
        if self.skips_unseen:
            batch = self.table.without_unseen(batch)
        if effects:
            codes = [effect.codes(batch) for effect in effects.each]
            has_values = reduce(np.logical_and, (own >= 0 for own in codes))
            if not has_values.all():
                batch = batch.without(~has_values)
                codes = [own[has_values] for own in codes]
        rows = Rows(self.table.design.features(batch))
        if not rows.count:
            return Predicted(batch, rows, np.empty(0), 0)
        values = predictions(rows, self.predictor, self.backend)[:, 0]
        tables = []
        if effects:
            columns = slope_columns(self.table.slopes, batch)
            tables = effects.tables(codes, columns, self.backend.threads)
            values += effects.totals(codes, columns, tables)
        if self.table.offset:
            values += self.table.offsets(batch)
        if not self.relation:
            return Predicted(batch, rows, values, 0)
        broken = self.relation.breaches(rows, tables, self.backend)
        undetermined = int(np.count_nonzero(~np.isnan(values[broken])))
        values[broken] = np.nan
        return Predicted(batch, rows, values, undetermined)

    def predictions(self, batch: Batch) -> BatchResult:
        batch, _, values, undetermined = self.predicted(batch)
        return BatchResult([batch.spread(values[:, None])], undetermined)

    def intervals(self, margins: Margins, own: str | float, batch: Batch) -> BatchResult:
        """Return predictions with their bounds.

        `own` is the variance of a row's own residual, or the column whose inverse that is.
        """
        batch = batch.weighted_by(own if isinstance(own, str) else None)
        batch, rows, values, undetermined = self.predicted(batch)
        variances = 1 / batch.values(own).astype(np.float64) if isinstance(own, str) else own
        middle = values[:, None]
        margin = margins(rows, variances, self.backend) if rows.count else middle
        return BatchResult(
            [batch.spread(np.hstack([middle, middle - margin, middle + margin]))], undetermined
        )

    def _weighting(self, batch: Batch) -> list[str | None]:
        """Return the fit's columns of weights and of counts, if these rows have them."""
        names = self.table.weights, self.table.counts
        return [name if name in batch.numbers else None for name in names]

    def observed(self, batch: Batch) -> tuple[Predicted, Array]:
        """Return the rows that a fit would use, and their responses."""
        predicted = self.predicted(batch.weighted_by(*self._weighting(batch)))
        return predicted, values_of([self.table.response], predicted.batch)

    def residuals(self, batch: Batch) -> BatchResult:
        predicted, y = self.observed(batch)
        return BatchResult([predicted.batch.spread(y - predicted.values)], predicted.undetermined)

    def score_sums(self, batch: Batch) -> Sums | None:
        """Return the sums of the responses, as the feature, and of the residuals."""
        (batch, _, fitted, _), y = self.observed(batch)
        known = ~np.isnan(fitted)
        if not known.any():
            return None
        key = total_weights(*self._weighting(batch))
        w = batch.values(key)[known] if key else None
        return sum_columns(to_rows(y[known], (y - fitted)[known], w), self.backend)


def warn_of_undetermined(count: int) -> None:
    if count:
        warn(
            f"{count:,} rows break a relation that held among the fitted columns, so the fitted "
            "rows do not determine their predictions, which are NaN",
            RankWarning,
        )
