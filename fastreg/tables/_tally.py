"""The one pass that turns tables into moments, and counts what it leaves out."""

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._inputs.arrays import from_array
from fastreg._inputs.schema import Schema
from fastreg._moments import Chunk, join_chunks
from fastreg._solvers.measure import measure
from fastreg._solvers.rows import Rows
from fastreg.tables._batches import Batch, read_batches, to_features
from fastreg.tables._design import CATEGORY, Column, terms_of
from fastreg.tables._preview import Preview
from fastreg.tables._survey import Choice
from fastreg.tables._table import Table


class Tally:
    def __init__(self, choice: Choice, backend: Backend, preview: Preview | None) -> None:
        self.choice, self.backend, self.preview = choice, backend, preview
        self.columns = [*choice.features, choice.target, *filter(None, [choice.weights])]
        self.chunk: Chunk = None
        self.rows = self.incomplete = 0
        self.missing_counts = np.zeros(len(self.columns), np.int64)
        self.is_used = [np.zeros(len(column.levels), bool) for column in choice.features]

    @property
    def missing(self) -> dict[str, int]:
        counts = zip(self.columns, self.missing_counts.tolist(), strict=True)
        return {column.name: count for column, count in counts if count}

    def read(self, tables: list[Table]) -> None:
        for batch in read_batches(tables, self.columns, self.choice.weights):
            self.rows += len(batch.complete)
            self.incomplete += len(batch.complete) - len(batch.values[0])
            self.missing_counts += batch.missing
            if len(batch.values[0]):
                self._add(batch)

    def _add(self, batch: Batch) -> None:
        features, values = self.choice.features, batch.values
        target = from_array("y", values[len(features)])._replace(labels=(self.choice.target.name,))
        weights = from_array("sample_weight", values[-1]) if self.choice.weights else None
        rows = Rows(to_features(features, values), target, weights)
        measured = measure(rows, self.backend)
        if not measured.sums.n_rows:
            return
        self.chunk = join_chunks(self.chunk, (Schema.of(rows), measured), self.backend)
        for codes, is_used in zip(values, self.is_used, strict=False):
            if not is_used.all():
                is_used[codes[values[-1] > 0] if weights else codes] = True
        if self.preview:
            self.preview.add(rows)

    def drop_unused_levels(self) -> list[Column]:
        """The features, without the levels that only dropped or weightless rows had.

        Their indicators leave the moments, and so does that of a level which becomes the baseline.
        """
        assert self.chunk is not None
        features, kept, start = [], [], 0
        for column, is_used in zip(self.choice.features, self.is_used, strict=True):
            used = np.flatnonzero(is_used).tolist()
            kept += [start + code - 1 for code in used[1:]] if column.kind == CATEGORY else [start]
            start += len(column.terms())
            features.append(column._replace(levels=tuple(column.levels[code] for code in used)))
        if not kept:
            raise ValueError("no feature has more than one value in the rows that are complete")
        if len(kept) < start:
            schema, measured = self.chunk
            schema = schema._replace(features=len(kept), labels=tuple(terms_of(features)))
            self.chunk = schema, measured.of_features(kept)
            if self.preview:
                self.preview.keep_columns([*kept, start])
        return features
