"""Dask arrays and data frames: a function runs on each block of rows, and only results travel."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial, reduce
from typing import Any

import dask
import dask.array as da
import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._base import thresholds
from fastreg._inputs.checks import to_features, to_rows
from fastreg._inputs.dask_pairing import (
    Pairing,
    Piece,
    blocks_of,
    known_lengths,
    take_rows,
    unpaired,
    whole_rows,
)
from fastreg._inputs.rows import Labels, NumberedSource, Rows
from fastreg._inputs.source import Source, T


class _CutDifferently(Exception):
    """Blocks of unknown length were paired on trust, and their lengths differ."""


def _read_block(
    per_part: Callable[[Rows], T],
    needs_unique_index: bool,
    roles: Labels,
    index: int,
    cuts: Any,
    *blocks: Any,
) -> T:
    """Read X, y, the weights and then the labels, whose places `roles` gives."""
    data = list(map(take_rows, blocks, cuts))
    if len({part.shape[0] for part in data if getattr(part, "shape", None)}) > 1:
        raise _CutDifferently
    if needs_unique_index and not blocks[0].index.is_unique:
        raise ValueError(unpaired("y"))
    try:
        labels = roles.map(data[3:].__getitem__)
        return per_part(to_rows(*data[:3], labels=labels, allow_empty=True))
    except (ValueError, TypeError) as error:
        raise type(error)(f"in Dask block {index}, counting from its first row: {error}") from None


def _merge_all(merge: Callable[[T, T], T], *parts: T) -> T:
    return reduce(merge, parts)


def _tree(merge: Callable[[T, T], T], parts: Sequence[Any]) -> Any:
    task = dask.delayed(partial(_merge_all, merge))
    while len(parts) > 1:
        parts = [
            task(*parts[i : i + thresholds.DASK_FAN_IN])
            for i in range(0, len(parts), thresholds.DASK_FAN_IN)
        ]
    return parts[0]


def _map_block(per_part: Callable[[Rows], Any], trailing: tuple[int, ...], block: Any) -> Any:
    try:
        return per_part(Rows(to_features(block))) if block.shape[0] else np.empty((0, *trailing))
    except ValueError as error:
        raise ValueError(f"in a Dask block, counting from its first row: {error}") from None


class DaskSource(NumberedSource):
    def __init__(self, X: Any, y: Any, sample_weight: Any, labels: Labels) -> None:
        if not 1 <= X.ndim <= 2:
            raise ValueError(f"X must be 2-D, but it is {X.ndim}-D")
        self.X = X
        self.y = y
        self.sample_weight = sample_weight
        self.is_flat = X.ndim == 1
        self.labels = labels

    def backend(self, name: str, n_jobs: int | None) -> Backend:
        """Return a backend of one thread by default, since Dask runs a task on each core."""
        return super().backend(name, 1 if n_jobs in (None, -1) else n_jobs)

    def columns(self) -> Rows:
        X = self.X
        blank = np.empty((0, *whole_rows(X).shape[1:])) if isinstance(X, da.Array) else X._meta
        return Rows(to_features(blank, allow_empty=True))

    @cached_property
    def _pairing(self) -> Pairing:
        return Pairing(self.X, self.y, self.sample_weight, *self.labels.columns())

    def _task(
        self, per_part: Callable[[Rows], T], merge: Callable[[T, T], T], parts: list[list[Piece]]
    ) -> Any:
        if not parts:
            raise ValueError("X has no rows")
        places = itertools.count()
        roles = self.labels.map(lambda _: next(places))
        read = dask.delayed(partial(_read_block, per_part, self._pairing.needs_unique_index, roles))
        tasks = [
            read(i, [piece.rows for piece in pieces], *(piece.block for piece in pieces))
            for i, pieces in enumerate(parts)
        ]
        return _tree(merge, tasks)

    def reduce(self, per_part: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T:
        if parts := self._pairing.on_trust():
            with suppress(_CutDifferently):
                return self._task(per_part, merge, parts).compute()
        return self.reduce_ranges(per_part, merge, lambda count: [range(count)])[0]

    def reduce_ranges(
        self,
        per_part: Callable[[Rows], T],
        merge: Callable[[T, T], T],
        cut: Callable[[int], list[range]],
    ) -> list[T]:
        edges = self._pairing.find_edges()
        ranges = [self._pairing.cut(edges, rows) for rows in cut(edges[0][-1])]
        return list(dask.compute(*(self._task(per_part, merge, parts) for parts in ranges)))

    def each_row(self, per_part: Callable[[Rows], Any], trailing: tuple[int, ...]) -> Any:
        # Unoptimised, so that the results are cut as X is.
        task = dask.delayed(partial(_map_block, per_part, trailing))
        blocks = blocks_of(self.X, optimise=False)
        lengths = known_lengths(self.X) or [np.nan] * len(blocks)
        return da.concatenate(
            [
                da.from_delayed(task(block), (length, *trailing), np.float64)
                for block, length in zip(blocks, lengths, strict=True)
            ]
        )


def _read_partition(per_part: Callable[[Any], T], index: int, partition: Any) -> T:
    try:
        return per_part(partition)
    except (ValueError, TypeError) as error:
        raise type(error)(f"in Dask partition {index}: {error}") from None


class Partitions(Source):
    """The partitions of a Dask data frame, each of which is a pandas frame."""

    def __init__(self, frame: Any, persists: bool, on_read: Callable[[int], None]) -> None:
        self.partitions = frame.to_delayed()
        if persists:
            self.partitions = dask.persist(*self.partitions)
        self.on_read = on_read

    def reduce(self, per_part: Callable[[Any], T], merge: Callable[[T, T], T]) -> T:
        # Named at random, since hashing all that it holds would cost as much as sending it.
        read = dask.delayed(partial(_read_partition, per_part), pure=False, traverse=False)
        tasks = [dask.delayed(_call)(read, i, part) for i, part in enumerate(self.partitions)]
        result = _tree(merge, tasks).compute()
        self.on_read(1)
        return result


def _call(function: Callable[..., T], *arguments: Any) -> T:
    """Call a function, which the graph then holds once and not in each task."""
    return function(*arguments)
