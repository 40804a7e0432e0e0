"""All that is to be fitted, and the rows that it makes of a batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from fastreg._backends.protocol import Backend
from fastreg._design.batch import Batch, Grouped
from fastreg._design.columns import CATEGORY, Column
from fastreg._design.design import Design, values_of
from fastreg._design.formula import Formula
from fastreg._design.terms import VALUES
from fastreg._inference.choice import ErrorChoice
from fastreg._inputs.arrays import from_array
from fastreg._inputs.rows import Rows


class Specification(NamedTuple):
    formula: Formula
    columns: list[Column]  # all that are read
    weights: str | None
    errors: ErrorChoice  # whose labels are `Grouped`
    kept_apart: frozenset[str] = frozenset()  # categories whose lookalikes are levels of their own
    by: Sequence[Grouped] = ()  # for a fit of each group

    @property
    def clusters(self) -> list[Grouped]:
        return self.errors.labels if self.errors.cov == "cluster" else []

    @property
    def groupings(self) -> list[Grouped]:
        """In the order of the rows' labels."""
        return [*self.errors.labels, *self.formula.effects]

    @property
    def categories(self) -> list[str]:
        formula = self.formula
        terms = [*formula.terms, *formula.endogenous, *formula.instruments]
        return list(dict.fromkeys(f.label for term in terms for f in term if f.coding != VALUES))

    def with_levels(self, levels: dict[str, tuple[str, ...]]) -> list[Column]:
        return [
            c._replace(levels=levels.get(c.name, ())) if c.kind == CATEGORY else c
            for c in self.columns
        ]

    def prepared(self, backend: Backend, batch: Batch) -> Batch:
        return batch.weighted_by(self.weights).grouped_by(self.groupings, backend)

    def rows(self, design: Design, written_out: bool, batch: Batch) -> Rows:
        response = self.formula.response
        y = from_array("y", values_of([response], batch))._replace(labels=(response.label,))
        weights = from_array("sample_weight", batch.numbers[self.weights]) if self.weights else None
        rows = Rows(design.features(batch, written_out), y, weights)
        rows.labels = [batch.labels[names] for names in self.groupings]
        return rows
