"""A bounded random sample of a table's rows beside a model's predictions, for a picture."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastreg._base.types import Floats
from fastreg._design.batch import Batch
from fastreg._design.design import values_of
from fastreg._design.terms import VALUES, Factor
from fastreg.tables._model import TableModel
from fastreg.tables._reading import Reading

MAX_ROWS = 200_000


class Drawn(NamedTuple):
    x: Floats | None  # the model's only term, if it has just one, of numbers
    y: Floats
    fitted: Floats
    is_whole: bool


def _with_best_tickets(values: Floats) -> Floats:
    """Each row has drawn a ticket, which is its last value."""
    return (
        values
        if len(values) <= MAX_ROWS
        else values[np.argpartition(values[:, -1], MAX_ROWS)[:MAX_ROWS]]
    )


def _draw(observe: Callable[[Batch], Any], term: list[Factor], batch: Batch) -> tuple[int, Floats]:
    batch, y, fitted = observe(batch)
    # Seeded by the values, so that batches differ and the picture is always the same.
    tickets = np.random.default_rng(fitted[:64].copy().view(np.uint32)).random(len(y))
    values = np.column_stack([values_of(term, batch) if term else fitted, y, fitted, tickets])
    return len(y), _with_best_tickets(values[~np.isnan(fitted)])


def _merge(a: tuple[int, Floats], b: tuple[int, Floats]) -> tuple[int, Floats]:
    return a[0] + b[0], _with_best_tickets(np.vstack([a[1], b[1]]))


def only_term(model: TableModel) -> list[Factor]:
    """Its factors; or none, unless the model is a line in one term."""
    design = model._line.design
    is_line = (
        len(design.terms) == 1
        and not model._line.effects
        and all(f.coding == VALUES for f in design.terms[0])
    )
    return list(design.terms[0]) if is_line else []


def draw_rows(model: TableModel, source: Any, reading: dict[str, Any]) -> Drawn:
    with model._line.opened(source, Reading.of(reading), quietly=True) as data:
        per_batch = partial(_draw, model._observer(data), only_term(model))
        count, values = data.batches(model._line.observed(data)).reduce(per_batch, _merge)
    if not len(values):
        raise ValueError("no row is complete, so there is nothing to draw")
    return Drawn(
        values[:, 0] if only_term(model) else None, values[:, 1], values[:, 2], count <= MAX_ROWS
    )
