"""What a model makes of each batch of new rows. These may run on other machines."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import Sums
from fastreg._base.types import Floats
from fastreg._design.batch import Batch
from fastreg._design.columns import Column
from fastreg._design.design import values_of
from fastreg._inference.bread import Bread
from fastreg._inference.intervals import interval_margins
from fastreg._inputs.checks import to_rows
from fastreg._moments.summing import sum_columns
from fastreg._solvers.predictor import Predictor
from fastreg.tables._data.protocol import Data
from fastreg.tables._predicting import Line


def predict_batch(line: Line, predictor: Predictor, backend: Backend, batch: Batch) -> Floats:
    batch, _, values = line.fitted(predictor, backend, batch)
    return batch.spread(values)


def interval_batch(
    line: Line,
    predictor: Predictor,
    bread: Bread,
    level: float,
    own: str | float,
    backend: Backend,
    batch: Batch,
) -> Floats:
    """`own` is the variance of a row's own residual, or the column whose inverse that is."""
    batch = batch.weighted_by(own if isinstance(own, str) else None)
    batch, rows, middle = line.fitted(predictor, backend, batch)
    variances = 1 / batch.numbers[own].astype(np.float64) if isinstance(own, str) else own
    margin = interval_margins(bread, rows, level, variances, backend) if rows.count else middle
    return batch.spread(np.hstack([middle, middle - margin, middle + margin]))


def observed_batch(
    line: Line, predictor: Predictor, backend: Backend, batch: Batch
) -> tuple[Batch, Floats, Floats]:
    """The rows that a fit would use, their responses and their predictions."""
    batch = batch.weighted_by(line.weights if line.weights in batch.numbers else None)
    batch, _, values = line.fitted(predictor, backend, batch)
    return batch, values_of([line.response], batch), values[:, 0]


def residual_batch(
    observe: Callable[[Batch], tuple[Batch, Floats, Floats]], batch: Batch
) -> Floats:
    batch, y, fitted = observe(batch)
    return batch.spread(y - fitted)


def score_batch(
    observe: Callable[[Batch], tuple[Batch, Floats, Floats]],
    weights: str | None,
    backend: Backend,
    batch: Batch,
) -> Sums | None:
    batch, y, fitted = observe(batch)
    if not (known := ~np.isnan(fitted)).any():
        return None
    rows = to_rows(
        y[known],
        (y - fitted)[known],
        batch.numbers[weights][known] if weights in batch.numbers else None,
    )
    return sum_columns(rows, backend)


def _listed(per_batch: Callable[[Batch], Floats], batch: Batch) -> list[Floats]:
    return [per_batch(batch)]


def each_row(data: Data, columns: list[Column], per_batch: Callable[[Batch], Floats]) -> Floats:
    return np.concatenate(data.batches(columns).reduce(partial(_listed, per_batch), operator.add))
