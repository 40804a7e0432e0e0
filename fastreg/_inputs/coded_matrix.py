"""A design whose categories stay codes. It becomes a sparse matrix only if it is asked to."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastreg._base.types import Array, Floats
from fastreg._inputs.argument import Argument
from fastreg._inputs.rows import Rows
from fastreg._inputs.sparse_matrix import SparsePart


class Indicators(NamedTuple):
    """Columns side by side, of which each row is in at most one."""

    start: int
    size: int
    codes: Array  # int32: 1 for the first column, and 0 for none
    values: Floats | None  # None for ones

    @property
    def places(self) -> slice:
        return slice(self.start, self.start + self.size)

    def times(self, factors: Floats | None) -> Floats | None:
        if self.values is None or factors is None:
            return factors if self.values is None else self.values
        return factors * self.values


class CodedPart(SparsePart):
    def __init__(self, numbers: Argument, places: list[int], blocks: list[Indicators]) -> None:
        """`places` are those of the columns of `numbers`."""
        self.numbers = numbers
        self.places = places
        self.blocks = blocks
        self.shape = len(blocks[0].codes), len(places) + sum(block.size for block in blocks)
        self.dtype = np.dtype(np.float64)
        self.by_rows = True
        self.is_sorted = True

    @cached_property
    def matrix(self) -> Any:
        slots: dict[int, tuple[Any, Any, Any]] = {
            place: (place, np.asarray(part)[:, 0], True)
            for place, part in zip(self.places, self.numbers.parts, strict=False)
        }
        for start, _, codes, values in self.blocks:
            slots[start] = start - 1 + codes, 1.0 if values is None else values, codes > 0
        shape = self.shape[0], len(slots)
        indices = np.empty(shape, np.int32)
        data = np.empty(shape)
        stored = np.empty(shape, bool)
        for j, place in enumerate(sorted(slots)):
            indices[:, j], data[:, j], stored[:, j] = slots[place]
        starts = np.append(0, np.cumsum(stored.sum(axis=1)))
        return SparsePart(
            sparse.csr_array((data[stored], indices[stored], starts), self.shape)
        ).matrix


def coded_part(rows: Rows) -> CodedPart | None:
    """Return X's coded part, if all of its rows are wanted as they are stored."""
    part: Any = rows.X.parts[0]
    is_whole = isinstance(part, CodedPart) and rows.count == part.shape[0]
    return part if is_whole and rows.units.are_plain else None
