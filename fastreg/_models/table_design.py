"""Reading new rows as a model's own were read."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from fastreg._base.types import Array
from fastreg._effects.effect_values import Effects
from fastreg._formula.arithmetic import columns_in
from fastreg._formula.design import Design, values_of
from fastreg._formula.formula import Slopes
from fastreg._formula.terms import Factor, Term, uses_in
from fastreg._formula.variables import Variable
from fastreg._inference.error_choice import ErrorChoice
from fastreg._inputs.batch import Batch, Grouped
from fastreg._inputs.columns import CATEGORY
from fastreg._inputs.source import Source
from fastreg._levels.lookup import UNSEEN
from fastreg._models.coding import Coded
from fastreg._models.panel import Panel, panel_batches
from fastreg._models.specification import Specification, Subset
from fastreg._tables.column_names import Wanted
from fastreg._tables.data import ONE_READ, Access, Data
from fastreg._tables.flags import worded
from fastreg._tables.open_data import open_data
from fastreg._tables.read_options import ReadOptions
from fastreg._tables.table import in_full


def report(notes: list[str]) -> None:
    for note in notes:
        logging.getLogger("fastreg").warning("%s", worded(in_full(note)))


class TableDesign(NamedTuple):
    """All that turns a table's rows into a model's, apart from its coefficients."""

    design: Design
    response: Factor
    read: list[Variable]  # All that the fit read.
    weights: str | None
    effects: Effects | None
    conventions: dict[str, Any]
    loose_names: bool  # A frame's columns are found as a file's are.
    offset: Factor | None = None
    slopes: tuple[Slopes, ...] = ()
    panel: Panel | None = None
    clusters: tuple[Grouped, ...] = ()
    split: Subset | None = None  # The level whose rows were fitted.
    counts: str | None = None
    # With instruments: the design that has them too, and the choice of errors.
    instrumented: Coded | None = None
    errors: ErrorChoice | None = None

    def effect_terms(self) -> list[Term]:
        """Return the terms that would give what the effects do."""
        terms: list[Term] = []
        for k, effect in enumerate(self.effects.each if self.effects else ()):
            levels = tuple(Factor.of(name, True) for name in effect.names)
            terms += [levels] * (effect.has_intercept and bool(levels))
            terms += [(*levels, each) for each in (self.slopes[k].factors if self.slopes else ())]
        return terms

    @property
    def inputs(self) -> list[Variable]:
        """The columns that a prediction needs."""
        variables = {variable.use: variable for variable in self.design.variables}
        if self.effects:
            for name in chain(*(effect.names for effect in self.effects.each)):
                variables.setdefault((name, True), Variable(name, CATEGORY))
        used = uses_in([(self.offset,) if self.offset else (), *(e.factors for e in self.slopes)])
        variables |= {each.use: each for each in self.read if each.use in used - variables.keys()}
        return list(variables.values())

    def stored(self, variables: list[Variable]) -> list[str]:
        """Return the names of the table's own columns that these variables need."""
        needed = self.panel.stored(variables) if self.panel else variables
        return list(dict.fromkeys(variable.name for variable in needed))

    def batches(self, data: Data, variables: list[Variable], access: Access = ONE_READ) -> Source:
        return panel_batches(self.panel, data, variables, access)[1]

    def without_unseen(self, batch: Batch) -> Batch:
        is_unseen = np.zeros(batch.n_rows, bool)
        for name, known in self.design.levels.items():
            levels = batch.levels[name,]
            is_unseen |= (known.find(levels.values) == UNSEEN)[levels.codes]
        for effect in self.effects.each if self.effects else ():
            levels = batch.levels[effect.names]
            is_unseen |= (effect.lookup.find(levels.columns) == UNSEEN)[levels.codes]
        return batch.without(is_unseen)

    def offsets(self, batch: Batch) -> Array | float:
        return values_of([self.offset], batch) if self.offset else 0.0

    def observed(self, data: Data) -> list[Variable]:
        """Return the inputs, the response's columns, and any others here that could drop a row."""
        needed = uses_in([(self.response,)])
        own = {variable.use for variable in self.inputs}
        others = [variable for variable in self.read if variable.use not in own]
        return self.inputs + [
            each for each in others if each.use in needed or all(map(data.has, self.stored([each])))
        ]

    @contextmanager
    def opened(self, source: Any, reading: ReadOptions, quietly: bool = False) -> Iterator[Data]:
        layouts = []
        if layout := self.conventions.get("layout"):
            targets = columns_in(self.response.program)
            layouts = [layout, [name for name in layout if name not in targets]]
        wanted = Wanted([*self.stored(self.inputs)] or [1], layouts, self.loose_names)
        with open_data(source, wanted, replace(reading, fitted=self.conventions)) as data:
            yield data
            if not quietly:
                report(data.notes())


def table_design(
    spec: Specification, coded: Coded, effects: Effects | None, data: Data, loose_names: bool
) -> TableDesign:
    formula = spec.formula
    return TableDesign(
        coded.without_instruments,
        formula.response,
        spec.variables,
        spec.weights,
        effects,
        data.conventions(),
        loose_names,
        formula.offset,
        formula.slopes,
        spec.panel,
        spec.labels.clusters,
        spec.subset,
        spec.counts,
        coded if formula.endogenous else None,
        spec.errors if formula.endogenous else None,
    )
