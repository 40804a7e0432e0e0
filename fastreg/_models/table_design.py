"""Reading new rows as a model's own were read."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from fastreg._effects.effect_values import Effects
from fastreg._formula.arithmetic import columns_in
from fastreg._formula.design import Design
from fastreg._formula.terms import Factor
from fastreg._formula.variables import Variable
from fastreg._inputs.columns import CATEGORY
from fastreg._io.column_names import Wanted
from fastreg._io.data import Data
from fastreg._io.flags import worded
from fastreg._io.open_data import open_data
from fastreg._io.read_options import ReadOptions


def report(notes: list[str]) -> None:
    for note in notes:
        logging.getLogger("fastreg").warning("%s", worded(note))


class TableDesign(NamedTuple):
    """All that turns a table's rows into a model's, apart from its coefficients."""

    design: Design
    response: Factor
    read: list[Variable]  # All that the fit read.
    weights: str | None
    effects: Effects | None
    conventions: dict[str, Any]
    takes_frames_literally: bool

    @property
    def inputs(self) -> list[Variable]:
        """The columns that a prediction needs."""
        variables = {variable.use: variable for variable in self.design.variables}
        if self.effects:
            for name in chain(*(effect.names for effect in self.effects.each)):
                variables.setdefault((name, True), Variable(name, CATEGORY))
        return list(variables.values())

    def observed(self, data: Data) -> list[Variable]:
        """Return the inputs, the response's columns, and any others here that could drop a row."""
        needed = columns_in(self.response.program)
        own = {variable.use for variable in self.inputs}
        others = [variable for variable in self.read if variable.use not in own]
        return self.inputs + [each for each in others if each.name in needed or data.has(each.name)]

    @contextmanager
    def opened(
        self, source: Any, reading: ReadOptions, quietly: bool = False, weights: str | None = None
    ) -> Iterator[Data]:
        layouts = []
        if layout := self.conventions.get("layout"):
            targets = columns_in(self.response.program)
            layouts = [layout, [name for name in layout if name not in targets]]
        others = [*(variable.name for variable in self.read), *filter(None, [weights])]
        wanted = Wanted([variable.name for variable in self.inputs] or [1], layouts, others)
        with open_data(
            source, wanted, replace(reading, fitted=self.conventions), self.takes_frames_literally
        ) as data:
            yield data
            if not quietly:
                report(data.notes())
