"""The caller's rows where they lie, served to a backend a block at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from operator import methodcaller
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastreg._backends.blocks import Block, SparseBlock, is_readable
from fastreg._backends.lazy_columns import LazyColumn
from fastreg._base import thresholds
from fastreg._base.types import Array, Floats
from fastreg._base.units import Units, exponent_of
from fastreg._inputs.argument import Argument, Compressed, Pieces
from fastreg._inputs.conversion import as_floats, to_readable, to_split
from fastreg._inputs.source import Source, T

if TYPE_CHECKING:
    from fastreg._inputs.sparse_matrix import SparsePart


def _side_by_side(arrays: list[Array], columns: Array | None) -> Array:
    if len({array.dtype for array in arrays}) > 1:
        arrays = list(map(to_split, arrays))
    matrix = arrays[0] if len(arrays) == 1 else np.hstack(arrays)
    return matrix if columns is None else matrix[:, columns]


class Labels(NamedTuple):
    """What travels with the rows, beside their numbers.

    Each is `Levels`, or else a column as the caller gave it, which `labels.py` decodes.
    """

    effects: tuple[Any, ...] = ()
    clusters: tuple[Any, ...] = ()
    unit: Any = None
    time: Any = None
    groups: Any = None
    # For each effect, the arrays of numbers on which it has slopes. They are not labels.
    slopes: tuple[list[Array], ...] = ()
    # How many equal rows each stands for. Its weight is theirs in all.
    counts: Floats | None = None
    leverages: Floats | None = None  # on the effects

    def columns(self) -> list[Any]:
        """Return every label that is given, in a fixed order."""
        single = [self.unit, self.time, self.groups]
        return [*self.effects, *self.clusters, *(each for each in single if each is not None)]

    def map(self, change: Callable[[Any], Any]) -> Labels:
        """Return each label changed, in the order of `columns`."""
        effects = tuple(map(change, self.effects))
        clusters = tuple(map(change, self.clusters))
        unit, time, groups = (
            None if each is None else change(each) for each in (self.unit, self.time, self.groups)
        )
        return Labels(effects, clusters, unit, time, groups)


NO_LABELS = Labels()


class NumberedSource(Source):
    """A source whose rows can be counted and given results: arrays, frames and Dask collections."""

    is_flat: bool  # X is 1-D or a scalar, and so is one feature
    is_featureless = False  # X has rows, but no columns

    def require_matrix(self) -> None:
        """Refuse a 1-D X, or one with no columns, as scikit-learn's estimators do."""
        if self.is_flat:
            raise ValueError(
                "X must be 2-D, but it is 1-D or a scalar. Reshape your data with "
                "X.reshape(-1, 1) if it is one feature, or X.reshape(1, -1) if it is one row"
            )
        if self.is_featureless:
            raise ValueError(
                f"X has 0 feature(s) (shape={self.columns().count, 0}) while a minimum of 1 is "
                "required. fastreg.fit takes that, and gives the mean"
            )

    def columns(self) -> Rows:
        """Return rows, perhaps none, that show X's columns without anything being computed."""
        raise NotImplementedError

    def reduce_ranges(
        self,
        per_part: Callable[[Rows], T],
        merge: Callable[[T, T], T],
        cut: Callable[[int], list[range]],
    ) -> list[T]:
        """Reduce each of the ranges that `cut` makes from the count of rows."""
        raise NotImplementedError

    def each_row(self, per_part: Callable[[Rows], Any], trailing: tuple[int, ...]) -> Any:
        """Return an array of the shape (rows, *trailing), which is lazy if the source is."""
        raise NotImplementedError


class Rows(NumberedSource):
    """X, y and sample_weight, of one length. Their values are checked only when a sum fails."""

    _sparse_block: SparseBlock | None = None

    def __init__(
        self,
        X: Argument,
        y: Argument | None = None,
        weights: Argument | None = None,
        *,
        selection: range | Array | None = None,
        units: Units | None = None,
        labels: Labels = NO_LABELS,
    ) -> None:
        self.labels = labels
        self.X = X
        self.y = y
        self.weights = weights
        self.arguments = [X]
        self.parts = X.parts
        for argument in (y, weights):
            if argument:
                self.arguments.append(argument)
                self.parts = self.parts + argument.parts
        self.features = len(X.epsilon)
        self.targets = len(y.epsilon) if y else 0
        self.units = units or Units.plain(self.features, self.targets)
        self.selection = range(X.parts[0].shape[0]) if selection is None else selection
        self.count = len(self.selection)
        self.is_flat = X.ndim < 2 and self.count > 0
        self.is_featureless = not self.features and self.count > 0

    @staticmethod
    def featureless(count: int) -> Rows:
        return Rows(Argument("X", [np.empty((count, 0))], [], 2))

    def reduce(self, per_part: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T:
        return per_part(self)

    def reduce_ranges(
        self,
        per_part: Callable[[Rows], T],
        merge: Callable[[T, T], T],
        cut: Callable[[int], list[range]],
    ) -> list[T]:
        return [per_part(self.select(chosen)) for chosen in cut(self.count)]

    def each_row(self, per_part: Callable[[Rows], Any], trailing: tuple[int, ...]) -> Any:
        return per_part(self)

    def columns(self) -> Rows:
        return self

    @property
    def only_part(self) -> Rows:
        return self

    def weight_vector(self) -> Floats:
        """Return the weight of each selected row in these rows' units, which is 1 by default."""
        if not self.weights:
            return np.ones(self.count)
        units = Units(np.array([self.units.weight]), np.zeros(0, np.int64), 0)
        alone = Rows(self.weights, selection=self.selection, units=units)
        if block := alone.whole():
            return np.ascontiguousarray(as_floats(block.arrays[0][:, 0]))
        return np.concatenate([np.empty(0), *(values[:, 0] for _, values in alone.matrices())])

    def select(self, selection: range | Array) -> Rows:
        return Rows(self.X, self.y, self.weights, selection=selection)

    def of_targets(self, chosen: slice) -> Rows:
        assert self.y is not None
        return Rows(self.X, self.y.columns(chosen), self.weights, selection=self.selection)

    def target_batches(self, length: int, least: int = 1) -> list[slice]:
        """Cut the targets into batches, for work that has so many values for each."""
        step = max(thresholds.TARGET_BATCH_VALUES // max(length, 1), least, 1)
        return [slice(start, start + step) for start in range(0, self.targets, step)]

    def slices(self, step: int) -> Iterator[Rows]:
        """Yield all the rows, so many at a time, with their labels as levels."""
        if self.count <= step:
            yield self
            return
        for start in range(0, self.count, step):
            rows = slice(start, start + step)
            arguments = [
                each._replace(parts=[part[rows] for part in each.parts]) for each in self.arguments
            ]
            labels = self.labels.map(methodcaller("take", rows))
            if self.labels.counts is not None:
                labels = labels._replace(counts=self.labels.counts[rows])
            yield Rows(*arguments, labels=labels)

    def in_units(self, units: Units) -> Rows:
        return Rows(
            self.X, self.y, self.weights, selection=self.selection, units=units, labels=self.labels
        )

    def fitting_units(self) -> Units:
        """Return the units in which each column's largest value is near 1."""
        low, high = self.extremes()
        exponents = exponent_of(np.maximum(-low, high).clip(0))
        n = self.features
        weight = int(exponents[-1]) if self.weights else 0
        # Even, so that √w scales exactly.
        return Units(exponents[:n], exponents[n : n + self.targets], weight + weight % 2)

    @property
    def sparse(self) -> SparsePart | None:
        part: Any = self.X.parts[0]
        return part if isinstance(part, Compressed) else None  # type: ignore[return-value]

    def without_features(self) -> Rows:
        nothing = Rows.featureless(self.X.parts[0].shape[0]).X
        return Rows(nothing, self.y, self.weights, selection=self.selection)

    def dense_part(self) -> Block:
        """The targets and weights, in one block."""
        rows = self.without_features()
        blocks = [block.arrays for _, block in rows.blocks()]
        joined = blocks[0] if len(blocks) == 1 else map(np.concatenate, zip(*blocks, strict=True))
        return rows._block(list(joined))

    def sparse_block(self) -> SparseBlock | None:
        """Return all the rows, if X is sparse and the sparse kernels can read it."""
        if not (self.sparse and self.units.are_plain):
            return None
        if self._sparse_block is None:
            self._sparse_block = self.sparse.block(self.selection, self.dense_part())
        return self._sparse_block

    def swept_blocks(self) -> Iterator[tuple[int, Block | SparseBlock]]:
        """Yield the blocks for kernels that have a sparse form."""
        if block := self.sparse_block():
            yield 0, block
        else:
            yield from self.blocks()

    def copy(self, columns: Array | None = None) -> Rows:
        """Return a copy of the selected rows, with all of X's columns or only these."""
        copies = []
        for argument in self.arguments:
            kept = columns if argument is self.X else None
            part: Any = argument.parts[0]
            if isinstance(part, Compressed) and self.sparse:
                part = self.sparse.take(self.selection, kept)
                part = part.copy() if kept is None else part
            else:
                blocks = Rows(argument, selection=self.selection).blocks()
                part = np.concatenate([_side_by_side(block.arrays, kept) for _, block in blocks])
            epsilon = argument.epsilon if kept is None else [argument.epsilon[j] for j in kept]
            copies.append(Argument(argument.name, [part], epsilon, 2))
        return Rows(*copies)

    def _block(self, arrays: list[Array]) -> Block:
        epsilon = self.X.epsilon + self.y.epsilon if self.y else self.X.epsilon
        weighted = self.weights is not None
        return Block(arrays, self.features, self.targets, weighted, epsilon, self.units)

    def _is_in_place(self) -> bool:
        return (
            self.units.are_plain
            and not self.sparse
            and isinstance(self.selection, range)
            and all(
                is_readable(part.dtype) and not isinstance(part, LazyColumn) for part in self.parts
            )
        )

    def whole(self) -> Block | None:
        """Return all the rows as one block, if that needs no copy."""
        arrays: list[Any] = self.parts
        for part in arrays:
            is_in_place = isinstance(part, np.ndarray) or (
                isinstance(part, LazyColumn) and self.count == len(part)
            )
            if not (is_in_place and is_readable(part.dtype)):
                return None
        if not (self.units.are_plain and type(self.selection) is range):
            return None
        if self.count < len(arrays[0]):
            arrays = [array[self.selection.start : self.selection.stop] for array in arrays]
        return self._block(arrays)

    def _block_rows(self) -> int:
        # Each block costs a merge of n² moments, so wide blocks must not be too short.
        width = max(self.features + self.targets, 1)
        return max(
            thresholds.BLOCK_VALUES // width,
            min(thresholds.MIN_PIECE_ROWS, 16 * thresholds.BLOCK_VALUES // width),
            1,
        )

    def _cuts(self, bounded: bool) -> list[int]:
        step = self._block_rows()
        if bounded or not self._is_in_place():
            return [*range(0, self.count, step), self.count]
        starts = [part.starts for part in self.parts if isinstance(part, Pieces)]
        edges = np.unique(np.clip(np.concatenate(starts) - self.selection[0], 0, self.count))
        cuts = [0]
        for start, stop in pairwise(edges.tolist()):
            long = stop - start >= thresholds.MIN_PIECE_ROWS
            if start > cuts[-1] and (long or stop - cuts[-1] > step):
                cuts.append(start)
            if long or stop == self.count:
                cuts.append(stop)
        return cuts

    def blocks(self, *, bounded: bool = False) -> Iterator[tuple[int, Block]]:
        """Yield each block and its first row. If `bounded`, a block is small enough to copy."""
        if not bounded and (whole := self.whole()):
            yield 0, whole
            return
        for start, stop in pairwise(self._cuts(bounded)):
            chosen = self.selection[start:stop]
            rows = slice(chosen.start, chosen.stop) if isinstance(chosen, range) else chosen
            arrays = [to_readable(part[rows]) for part in self.parts]
            if not self.units.are_plain:
                arrays = [self._rescaled(arrays)]
            yield start, self._block(arrays)

    def _rescaled(self, arrays: list[Array]) -> Array:
        values = np.hstack(list(map(to_split, arrays)))
        if self.weights:
            values[values["hi"][:, -1] == 0] = (0, 0)  # Absent rows may be of any size.
        divisors = np.r_[self.units.columns, self.units.weight][: values.shape[1]]
        for half in ("hi", "lo"):
            values[half] = np.ldexp(values[half], -divisors)
        return values

    def matrices(self) -> Iterator[tuple[int, Floats]]:
        """Yield blocks as float64 copies, the weights last, and the first row of each."""
        for start, block in self.blocks(bounded=True):
            yield start, np.hstack([as_floats(array) for array in block.arrays])

    def extremes(self) -> tuple[Floats, Floats]:
        """Return each column's least and greatest value, over the rows that have weight."""
        if self.sparse and self.units.are_plain:
            rest = self.without_features()
            present = self.selection
            if self.weights:
                present = np.asarray(present)[self.weight_vector() > 0]
            low, high = np.hstack([self.sparse.take(present).extremes(), rest.extremes()])
            return low, high
        width = self.features + self.targets + bool(self.weights)
        low = np.full(width, np.inf)
        high = np.full(width, -np.inf)
        for _, values in self.matrices():
            present = values[values[:, -1] > 0] if self.weights else values
            low = np.minimum(low, present.min(axis=0, initial=np.inf))
            high = np.maximum(high, present.max(axis=0, initial=-np.inf))
        return low, high

    def refuse_bad_values(self, allow_missing: bool = False) -> None:
        """Raise for the first NaN, infinity or negative weight, if there is one."""
        if self.y and self.y.is_unchecked:
            raise ValueError("the rows must be checked for missing values")
        if self.sparse and (bad_entry := self.sparse.first_bad_value(allow_missing)):
            raise ValueError(_describe_value("X", bad_entry[2], self.X.locate(*bad_entry[:2])))
        for argument in self.arguments[1:] if self.sparse else self.arguments:
            for start, values in Rows(argument, selection=self.selection).matrices():
                bad = np.isinf(values) if allow_missing else ~np.isfinite(values)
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
