"""The caller's rows where they lie, served to a backend a block at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.protocol import READABLE, SPLIT, Block
from fastreg._types import Array, Floats

# Values in a block that has to be converted or gathered.
BLOCK_VALUES = 1 << 19
# Pieces shorter than this are cheaper to copy together than to read one by one.
MIN_PIECE_ROWS = 2048


class Pieces:
    """A column that is stored in several arrays, as Arrow's often are."""

    def __init__(self, pieces: Sequence[Array]) -> None:
        self.pieces = pieces
        self.starts = np.cumsum([0] + [len(piece) for piece in pieces])
        self.shape = (int(self.starts[-1]), 1)
        self.dtype = np.result_type(*{piece.dtype for piece in pieces})

    def __getitem__(self, rows: slice | Array) -> Array:
        if not isinstance(rows, slice):
            owners = np.searchsorted(self.starts, rows, "right") - 1
            values = np.empty((len(rows), 1), self.dtype)
            for i in np.unique(owners):
                values[owners == i] = self.pieces[i][rows[owners == i] - self.starts[i]]
            return values
        first, last = np.searchsorted(self.starts, [rows.start, rows.stop - 1], "right") - 1
        views = [
            self.pieces[i][max(rows.start - self.starts[i], 0) : rows.stop - self.starts[i]]
            for i in range(first, last + 1)
        ]
        return views[0] if len(views) == 1 else np.concatenate(views)


class Argument(NamedTuple):
    """One of X, y and sample_weight, as 2-D parts that stand side by side."""

    name: str
    parts: list[Array | Pieces]
    epsilon: list[float]  # of each column's stored type
    ndim: int
    labels: tuple[Any, ...] | None = None
    row_labels: Any = None  # a pandas index

    def locate(self, row: int, column: int) -> str:
        if self.ndim < 2:
            return f"row {row}"
        return f"row {row}, column {self.labels[column] if self.labels else column!r}"


def _to_float(value: Any) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf


def _remainder(value: Any, rounded: float) -> float:
    if isinstance(value, float | np.bool_) or not math.isfinite(rounded):
        return 0.0
    top, bottom = (int(value), 1) if isinstance(value, np.integer) else value.as_integer_ratio()
    rounded_top, rounded_bottom = rounded.as_integer_ratio()
    return float((top * rounded_bottom - rounded_top * bottom) / (bottom * rounded_bottom))


@np.errstate(over="ignore", invalid="ignore")
def _split(array: Array) -> Array:
    split = np.zeros(array.shape, SPLIT)
    if array.dtype == object:
        split["hi"] = np.frompyfunc(_to_float, 1, 1)(array)
        split["lo"] = np.frompyfunc(_remainder, 2, 1)(array, split["hi"])
    else:
        split["hi"] = array
        if array.itemsize >= 8:
            # Without its last eleven bits, a 64-bit integer is exact as a float64.
            low = array & 2047 if array.dtype.kind in "iu" else 0
            split["lo"] = ((array - low) - split["hi"]) + low
    return split


def _readable(array: Array) -> Array:
    if array.dtype in READABLE:
        return array
    if array.dtype == object or array.itemsize > 8:
        return _split(array)
    return array.astype(np.float32 if array.dtype.char == "e" else array.dtype.newbyteorder("="))


def as_floats(array: Array) -> Floats:
    return array["hi"] if array.dtype == SPLIT else np.asarray(array, np.float64)


class Rows:
    """X, y and sample_weight, of one length. Their values are checked only when a sum fails."""

    def __init__(
        self,
        X: Argument,
        y: Argument | None = None,
        weights: Argument | None = None,
        *,
        selection: range | Array | None = None,
        exponents: Array | None = None,
    ) -> None:
        """Columns, the weights included, are served divided by 2^exponents."""
        self.X, self.y, self.weights, self.exponents = X, y, weights, exponents
        self.arguments = [argument for argument in (X, y, weights) if argument]
        self.parts = [part for argument in self.arguments for part in argument.parts]
        self.features, self.targets = len(X.epsilon), len(y.epsilon) if y else 0
        self.selection = range(X.parts[0].shape[0]) if selection is None else selection
        self.count = len(self.selection)

    def select(self, selection: range | Array) -> Rows:
        return Rows(self.X, self.y, self.weights, selection=selection)

    def rescale(self, exponents: Array) -> Rows:
        return Rows(self.X, self.y, self.weights, selection=self.selection, exponents=exponents)

    def _is_in_place(self) -> bool:
        return (
            self.exponents is None
            and isinstance(self.selection, range)
            and all(part.dtype in READABLE for part in self.parts)
        )

    def whole(self) -> Block | None:
        """All the rows as one block, if that needs no copy."""
        arrays = [
            part for part in self.parts if isinstance(part, np.ndarray) and part.dtype in READABLE
        ]
        if len(arrays) < len(self.parts) or self.exponents is not None:
            return None
        if not isinstance(self.selection, range):
            return None
        if self.count < len(arrays[0]):
            arrays = [array[self.selection.start : self.selection.stop] for array in arrays]
        return Block(arrays, self.features, self.targets, self.weights is not None)

    def _block_rows(self) -> int:
        # Each block costs a merge of n² moments, so wide blocks must not be too short.
        width = self.features + self.targets
        return max(BLOCK_VALUES // width, min(MIN_PIECE_ROWS, 16 * BLOCK_VALUES // width), 1)

    def _cuts(self, bounded: bool) -> list[int]:
        step = self._block_rows()
        if bounded or not self._is_in_place():
            return [*range(0, self.count, step), self.count]
        starts = [part.starts for part in self.parts if isinstance(part, Pieces)]
        edges = np.unique(np.clip(np.concatenate(starts) - self.selection[0], 0, self.count))
        cuts = [0]
        for start, stop in pairwise(edges.tolist()):
            long = stop - start >= MIN_PIECE_ROWS
            if start > cuts[-1] and (long or stop - cuts[-1] > step):
                cuts.append(start)
            if long or stop == self.count:
                cuts.append(stop)
        return cuts

    def blocks(self, *, bounded: bool = False) -> Iterator[tuple[int, Block]]:
        """Each block and its first row. If `bounded`, a block is small enough to copy."""
        if not bounded and (whole := self.whole()):
            yield 0, whole
            return
        for start, stop in pairwise(self._cuts(bounded)):
            chosen = self.selection[start:stop]
            rows = slice(chosen.start, chosen.stop) if isinstance(chosen, range) else chosen
            arrays = [_readable(part[rows]) for part in self.parts]
            if self.exponents is not None:
                arrays = [self._rescaled(arrays)]
            yield start, Block(arrays, self.features, self.targets, self.weights is not None)

    def _rescaled(self, arrays: list[Array]) -> Array:
        assert self.exponents is not None
        values = np.hstack([array if array.dtype == SPLIT else _split(array) for array in arrays])
        if self.weights:
            values[values["hi"][:, -1] == 0] = (0, 0)  # Absent rows may be of any size.
        for half in ("hi", "lo"):
            values[half] = np.ldexp(values[half], -self.exponents[: values.shape[1]])
        return values

    def matrices(self) -> Iterator[tuple[int, Floats]]:
        """Blocks as float64 copies, the weights last, and the first row of each."""
        for start, block in self.blocks(bounded=True):
            yield start, np.hstack([as_floats(array) for array in block.arrays])

    def extremes(self) -> tuple[Floats, Floats]:
        """Each column's least and greatest value, over the rows that have weight."""
        width = self.features + self.targets + bool(self.weights)
        low, high = np.full(width, np.inf), np.full(width, -np.inf)
        for _, values in self.matrices():
            present = values[values[:, -1] > 0] if self.weights else values
            low = np.minimum(low, present.min(axis=0, initial=np.inf))
            high = np.maximum(high, present.max(axis=0, initial=-np.inf))
        return low, high

    def refuse_bad_values(self) -> None:
        """Raise for the first NaN, infinity or negative weight, if there is one."""
        for argument in self.arguments:
            for start, values in Rows(argument, selection=self.selection).matrices():
                bad = ~np.isfinite(values)
                if argument is self.weights:
                    bad |= values < 0
                if bad.any():
                    row, column = map(int, np.unravel_index(bad.argmax(), bad.shape))
                    place = argument.locate(self.selection[start + row], column)
                    raise ValueError(_describe_value(argument.name, values[row, column], place))


def _describe_value(name: str, value: float, place: str) -> str:
    if math.isnan(value):
        return f"{name} has a NaN or missing value at {place}; drop or fill it"
    if math.isinf(value):
        return f"{name} has infinity, or a value too large for float64, at {place}"
    return f"{name} has a negative weight, {value:g}, at {place}"
