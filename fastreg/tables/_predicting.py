"""Reading new rows as a model's own were read."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._base.types import Floats
from fastreg._design.arithmetic import columns_in
from fastreg._design.batch import Batch
from fastreg._design.columns import CATEGORY, Column
from fastreg._design.design import Design
from fastreg._design.terms import Factor
from fastreg._inputs.rows import Rows
from fastreg._solvers.predictor import Predictor
from fastreg._solvers.residuals import predictions
from fastreg.tables._data.opening import open_data
from fastreg.tables._data.protocol import Data
from fastreg.tables._effects import Effects
from fastreg.tables._names import Wanted
from fastreg.tables._reading import Reading


def report(notes: list[str]) -> None:
    for note in notes:
        logging.getLogger("fastreg").warning("%s", note)


class Line(NamedTuple):
    """All that turns a table's rows into a model's, apart from its coefficients."""

    design: Design
    response: Factor
    read: list[Column]  # all that the fit read
    weights: str | None
    effects: Effects | None
    conventions: dict[str, Any]
    takes_frames_literally: bool

    @property
    def inputs(self) -> list[Column]:
        """The columns that a prediction needs."""
        columns = {(column.name, column.kind == CATEGORY): column for column in self.design.columns}
        for effect in self.effects.each if self.effects else ():
            for name in effect.names:
                columns.setdefault((name, True), Column(name, CATEGORY))
        return list(columns.values())

    def observed(self, data: Data) -> list[Column]:
        """Those, the response's, and whichever others these data have that could drop a row."""
        needed = columns_in(self.response.program)
        own = {(c.name, c.kind == CATEGORY) for c in self.inputs}
        others = [c for c in self.read if (c.name, c.kind == CATEGORY) not in own]
        return self.inputs + [c for c in others if c.name in needed or data.has(c.name)]

    @contextmanager
    def opened(self, source: Any, reading: Reading, quietly: bool = False) -> Iterator[Data]:
        layout = self.conventions.get("layout")
        targets = columns_in(self.response.program)
        layouts = [layout, [name for name in layout if name not in targets]] if layout else []
        wanted = Wanted([column.name for column in self.inputs] or [1], layouts)
        with open_data(
            source, wanted, replace(reading, fitted=self.conventions), self.takes_frames_literally
        ) as data:
            yield data
            report([] if quietly else data.notes())

    def fitted(
        self, predictor: Predictor, backend: Backend, batch: Batch
    ) -> tuple[Batch, Rows, Floats]:
        """The rows that have a prediction, their features, and the predictions as a column."""
        if effects := self.effects:
            batch = batch.grouped_by([effect.names for effect in effects.each], backend)
            has_values = effects.has_values(batch)
            batch = batch if has_values.all() else batch.take(np.flatnonzero(has_values))
        rows = Rows(self.design.features(batch))
        values = predictions(rows, predictor, backend) if rows.count else np.empty((0, 1))
        return batch, rows, values + effects.totals(batch)[:, None] if effects else values
