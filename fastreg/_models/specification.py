"""All that is to be fitted, and the rows that it makes of a batch."""

from __future__ import annotations

from itertools import chain
from typing import NamedTuple

from fastreg._formula.design import Design, column_of
from fastreg._formula.parser import Formula
from fastreg._formula.terms import VALUES, uses_in
from fastreg._formula.variables import Variable
from fastreg._inference.error_choice import ErrorChoice
from fastreg._inputs.arrays import from_column
from fastreg._inputs.batch import Batch, Grouped
from fastreg._inputs.columns import CATEGORY
from fastreg._inputs.rows import Labels, Rows
from fastreg._levels.values import Values


class Specification(NamedTuple):
    formula: Formula
    variables: list[Variable]  # All that are read.
    weights: str | None
    errors: ErrorChoice  # Its labels are `Grouped`.
    kept_apart: frozenset[str] = frozenset()  # Categories whose lookalikes are levels of their own.
    by: Grouped | None = None  # The columns whose groups each get a fit.

    @property
    def labels(self) -> Labels:
        """The names of the columns of each label that the rows carry."""
        return self.errors.labels._replace(effects=tuple(self.formula.effects), groups=self.by)

    @property
    def categories(self) -> list[str]:
        formula = self.formula
        factors = chain(*formula.terms, *formula.endogenous, *formula.instruments)
        return list(dict.fromkeys(factor.label for factor in factors if factor.coding != VALUES))

    @property
    def summed_columns(self) -> frozenset[str]:
        """The columns whose every value reaches the first sums as it is, or in a product."""
        formula = self.formula
        terms = [(formula.response,), *formula.terms, *formula.endogenous, *formula.instruments]
        summed = set()
        for term in terms:
            if all(factor.coding == VALUES and len(factor.program) == 1 for factor in term):
                summed |= {name for name, _ in uses_in([term])}
        return frozenset(summed - {self.weights, *chain(*self.labels.columns())})

    def with_levels(self, levels: dict[str, Values]) -> list[Variable]:
        return [
            each._replace(levels=levels.get(each.name)) if each.kind == CATEGORY else each
            for each in self.variables
        ]

    def prepared(self, batch: Batch) -> Batch:
        """Return the rows that have weight, with the levels of each label."""
        return batch.weighted_by(self.weights).grouped_by(self.labels.columns())

    def rows(self, design: Design, written_out: bool, batch: Batch) -> Rows:
        response = self.formula.response
        y = from_column("y", column_of([response], batch))
        y = y._replace(labels=(response.label,), is_unchecked=batch.is_unchecked)
        weights = from_column("sample_weight", batch.column(self.weights)) if self.weights else None
        return Rows(
            design.features(batch, written_out),
            y,
            weights,
            labels=self.labels.map(batch.levels.__getitem__),
        )
