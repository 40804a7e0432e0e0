"""All that is to be fitted, and the rows that it makes of a batch."""

from __future__ import annotations

from collections import Counter
from itertools import chain
from typing import NamedTuple

from fastreg._base.types import Array
from fastreg._formula.arithmetic import is_column
from fastreg._formula.design import Design, column_of, values_of
from fastreg._formula.formula import Formula, Slopes
from fastreg._formula.terms import VALUES, uses_in
from fastreg._formula.variables import Variable
from fastreg._inference.error_choice import ErrorChoice
from fastreg._inputs.arrays import from_column
from fastreg._inputs.batch import COUNTS, Batch, Grouped, total_weights
from fastreg._inputs.columns import CATEGORY
from fastreg._inputs.rows import Labels, Rows
from fastreg._levels.levels import gathered
from fastreg._levels.lookup import UNSEEN, ColumnLookup
from fastreg._levels.values import Values
from fastreg._models.panel import Panel


class Subset(NamedTuple):
    """The rows that have one level of a column."""

    column: str
    level: Values
    n_rows: int

    def of(self, batch: Batch) -> Batch:
        levels = batch.levels[self.column,]
        is_other = ColumnLookup(self.level).find(levels.values) == UNSEEN
        batch = batch.without(gathered(is_other, levels.codes, batch.backend.threads))
        return batch._replace(incomplete=0, missing=Counter())


class Specification(NamedTuple):
    formula: Formula
    variables: list[Variable]  # All that are read.
    weights: str | None
    errors: ErrorChoice  # Its labels are `Grouped`.
    by: Grouped | None = None  # The columns whose groups each get a fit.
    panel: Panel | None = None
    subset: Subset | None = None
    counts: str | None = None

    @property
    def total_weights(self) -> str | None:
        """The key, in a prepared batch, of each row's weight times its count."""
        return total_weights(self.weights, self.counts)

    @property
    def labels(self) -> Labels:
        """The names of the columns of each label that the rows carry."""
        return self.errors.labels._replace(effects=tuple(self.formula.effects), groups=self.by)

    @property
    def categories(self) -> list[str]:
        formula = self.formula
        factors = chain(*formula.terms, *formula.endogenous, *formula.instruments)
        return list(dict.fromkeys(factor.label for factor in factors if factor.is_category))

    @property
    def summed_columns(self) -> frozenset[str]:
        """The columns whose every value reaches the first sums as it is, or in a product."""
        formula = self.formula
        if self.panel or formula.must_learn:
            return frozenset()
        summed = set()
        for term in [(formula.target,), *formula.terms, *formula.endogenous, *formula.instruments]:
            if all(factor.coding == VALUES and is_column(factor.program) for factor in term):
                summed |= {name for name, _ in uses_in([term])}
        summed -= {name for name, _ in uses_in(each.factors for each in formula.slopes)}
        return frozenset(summed - {self.weights, self.counts, *chain(*self.labels.columns())})

    def with_levels(self, levels: dict[str, Values]) -> list[Variable]:
        return [
            each._replace(levels=levels.get(each.name)) if each.kind == CATEGORY else each
            for each in self.variables
        ]

    def prepared(self, batch: Batch) -> Batch:
        """Return the rows that have weight, with the levels of each label."""
        if self.subset:
            batch = self.subset.of(batch)
        return batch.weighted_by(self.weights, self.counts).grouped_by(self.labels.columns())

    def rows(self, design: Design, written_out: bool, batch: Batch) -> Rows:
        response = self.formula.target
        y = from_column("y", column_of([response], batch))
        y = y._replace(labels=(response.label,), is_unchecked=batch.is_unchecked)
        key = self.total_weights
        weights = from_column("sample_weight", batch.column(key)) if key else None
        labels = self.labels.map(batch.levels.__getitem__)
        counts = batch.values(COUNTS) if self.counts else None
        labels = labels._replace(slopes=slope_columns(self.formula.slopes, batch), counts=counts)
        return Rows(design.features(batch, written_out), y, weights, labels=labels)


def slope_columns(slopes: tuple[Slopes, ...], batch: Batch) -> tuple[list[Array], ...]:
    return tuple([values_of([factor], batch) for factor in each.factors] for each in slopes)
