"""Tables as a source of rows, which counts what it leaves out."""

from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np

from fastreg._design.columns import CATEGORY, Column
from fastreg._inputs.arrays import from_array
from fastreg._inputs.rows import Rows
from fastreg._inputs.source import Source, T
from fastreg.tables._batches import read_batches, to_features
from fastreg.tables._notes import describe_missing
from fastreg.tables._survey import Choice
from fastreg.tables._table import Table


class TableSource(Source):
    """Its counts are those of the latest read."""

    def __init__(self, tables: list[Table], choice: Choice) -> None:
        self.tables, self.choice = tables, choice
        self.columns = [*choice.features, choice.target, *filter(None, [choice.weights])]
        self.is_used = [np.zeros(len(column.levels), bool) for column in choice.features]

    def reduce(self, per_part: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T:
        return reduce(merge, map(per_part, self._parts()))

    def _parts(self) -> Iterator[Rows]:
        choice, n = self.choice, len(self.choice.features)
        self.count = self.incomplete = 0
        self.missing_counts = np.zeros(len(self.columns), np.int64)
        for values, complete, missing in read_batches(self.tables, self.columns, choice.weights):
            self.count += len(complete)
            self.incomplete += len(complete) - len(values[0])
            self.missing_counts += missing
            if not len(values[0]):
                continue
            target = from_array("y", values[n])._replace(labels=(choice.target.name,))
            weights = from_array("sample_weight", values[-1]) if choice.weights else None
            for codes, is_used in zip(values, self.is_used, strict=False):
                if not is_used.all():
                    is_used[codes[values[-1] > 0] if weights else codes] = True
            yield Rows(to_features(choice.features, values), target, weights)
        if self.incomplete == self.count:
            raise ValueError(f"every row has a missing value: {self.describe_missing()}")

    def describe_missing(self) -> str:
        counts = zip(self.columns, self.missing_counts.tolist(), strict=True)
        return describe_missing({column.name: count for column, count in counts if count})

    def used_features(self) -> tuple[list[Column], list[int]]:
        """Without the levels that only dropped or weightless rows had; and the terms that stay.

        A level that becomes the baseline loses its term too.
        """
        features, kept, start = [], [], 0
        for column, is_used in zip(self.choice.features, self.is_used, strict=True):
            used = np.flatnonzero(is_used).tolist()
            kept += [start + code - 1 for code in used[1:]] if column.kind == CATEGORY else [start]
            start += len(column.terms())
            features.append(column._replace(levels=tuple(column.levels[code] for code in used)))
        if not kept:
            raise ValueError("no feature has more than one value in the rows that are complete")
        return features, kept
