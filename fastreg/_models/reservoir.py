"""A bounded random sample of a table's rows beside a model's predictions, for a picture."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastreg._base.types import Floats
from fastreg._formula.design import values_of
from fastreg._formula.terms import VALUES, Factor
from fastreg._inputs.batch import Batch
from fastreg._inputs.columns import CATEGORY
from fastreg._models.predicting import BatchPredictor
from fastreg._models.table_model import TableModel
from fastreg._tables.data import Data
from fastreg._tables.frame_table import FrameTable
from fastreg._tables.read_options import ReadOptions, Rereading
from fastreg._tables.scratch import Scratch

MAX_ROWS = 200_000


class RowSample(NamedTuple):
    x: Floats | None  # It is given if the model is a line or a curve.
    y: Floats
    fitted: Floats
    is_whole: bool


def _reservoir_sample(values: Floats) -> Floats:
    """Keep the rows whose random keys, which are their last values, are least."""
    if len(values) <= MAX_ROWS:
        return values
    return values[np.argpartition(values[:, -1], MAX_ROWS)[:MAX_ROWS]]


def _sample_batch(
    predictor: BatchPredictor, term: list[Factor], batch: Batch
) -> tuple[int, Floats]:
    (batch, _, fitted, _), y = predictor.observed(batch)
    # They are seeded by the values, so that batches differ and the picture is always the same.
    keys = np.random.default_rng(fitted[:64].copy().view(np.uint32)).random(len(y))
    values = np.column_stack([values_of(term, batch) if term else fitted, y, fitted, keys])
    return len(y), _reservoir_sample(values[~np.isnan(fitted)])


def _merge(a: tuple[int, Floats], b: tuple[int, Floats]) -> tuple[int, Floats]:
    return a[0] + b[0], _reservoir_sample(np.vstack([a[1], b[1]]))


def only_term(model: TableModel) -> list[Factor]:
    """Return the factors of a line's only term, the only column of a curve, or else none."""
    table = model._parts.table
    terms = table.design.terms
    if table.effects or not terms:
        return []
    if len(terms) == 1 and not table.offset and all(f.coding == VALUES for f in terms[0]):
        return list(terms[0])
    name, kind, _ = table.inputs[0]
    return [Factor.of(name)] if len(table.inputs) == 1 and kind != CATEGORY else []


def curve_at(model: TableModel, grid: Floats, level: float | None, new_row: bool) -> Floats:
    """Return the predictions of a model of one column, beside any bounds."""
    solution = model._parts.solution
    reading = ReadOptions(n_jobs=solution.options["n_jobs"], backend=solution.options["backend"])
    data = Data([FrameTable(reading, {})], reading, Scratch())
    is_weighted = model._parts.table.weights is not None
    has_bounds = not (solution.is_transformed or (is_weighted and new_row))
    (variable,), per_batch = model._prediction(data, level if has_bounds else None, new_row)
    return per_batch(Batch({variable.name: grid}, {}, len(grid), str, data.backend)).values[0]


def sample_of_rows(model: TableModel, source: Any, reading: Rereading) -> RowSample:
    with model._parts.table.opened(source, ReadOptions.of(reading), quietly=True) as data:
        per_batch = partial(_sample_batch, model._batch_predictor(data), only_term(model))
        table = model._parts.table
        count, values = table.batches(data, table.observed(data)).reduce(per_batch, _merge)
    if not len(values):
        raise ValueError("no row is complete, so there is nothing to draw")
    return RowSample(
        values[:, 0] if only_term(model) else None, values[:, 1], values[:, 2], count <= MAX_ROWS
    )
