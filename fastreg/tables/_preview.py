"""A bounded random sample of the rows that stream by, for a picture."""

import numpy as np

from fastreg._base.types import Floats
from fastreg._inputs.rows import Rows

MAX_ROWS, MAX_VALUES = 200_000, 1 << 22


class Preview:
    """Each row draws a ticket, and is kept while its ticket is below `share`."""

    def __init__(self) -> None:
        self.share, self.random = 1.0, np.random.default_rng(0)
        self.parts: list[Floats] = []

    def add(self, rows: Rows) -> None:
        tickets = self.random.random(rows.count)
        if len(chosen := np.flatnonzero(tickets < self.share)):
            for start, values in rows.select(chosen).matrices():
                part = np.column_stack([values, tickets[chosen[start : start + len(values)]]])
                self.parts.append(part[values[:, -1] > 0] if rows.weights else part)
        while sum(map(len, self.parts)) > min(MAX_ROWS, MAX_VALUES // (rows.features + 3)):
            self.share /= 2
            kept = np.vstack(self.parts)
            self.parts = [kept[kept[:, -1] < self.share]]

    def keep_columns(self, columns: list[int]) -> None:
        self.parts = [part[:, [*columns, -1]] for part in self.parts]

    def values(self) -> Floats:
        """The features, the target, and perhaps further columns."""
        return np.vstack(self.parts)
