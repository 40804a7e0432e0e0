"""Dask arrays and data frames: a function runs on each block of rows, and only results travel."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._inputs.checks import is_dask, to_features, to_rows
from fastreg._inputs.rows import Rows
from fastreg._inputs.source import NumberedSource, T

# Results merged by one task. A task costs the scheduler far more than a merge costs.
FAN_IN = 16


class _CutDifferently(Exception):
    """Blocks of unknown length were paired on trust, and their lengths differ."""


def _whole_rows(data: Any) -> Any:
    if isinstance(data, da.Array) and data.ndim == 2 and data.numblocks[1] > 1:
        if math.isnan(data.shape[1]):
            data = data.copy().compute_chunk_sizes()
        return data.rechunk({1: -1})
    return data


def _blocks(data: Any) -> list[Any]:
    # Unoptimised, so that X and y share the tasks that they both come from.
    blocks = _whole_rows(data).to_delayed(optimize_graph=False)
    return list(blocks.ravel() if isinstance(blocks, np.ndarray) else blocks)


def _known_lengths(data: Any) -> tuple[int, ...] | None:
    known = isinstance(data, da.Array) and not math.isnan(data.shape[0])
    return data.chunks[0] if known else None


def _lengths(data: Any) -> tuple[int, ...]:
    return _known_lengths(data) or dask.compute(*map(dask.delayed(len), _blocks(data)))


def _slice(block: Any, start: int, stop: int) -> Any:
    return getattr(block, "iloc", block)[start:stop]


def _lined_up(name: str, data: Any, X: Any, count: int, on_trust: bool) -> list[Any]:
    """Blocks of y or the weights that match X's. Lengths cost a pass, so trust comes first."""
    if data is None or np.isscalar(data):
        return [data] * count
    if is_dask(data):
        blocks = _blocks(data)
        if on_trust and len(blocks) == count and not (_known_lengths(data) and _known_lengths(X)):
            return blocks
        if not isinstance(data, da.Array):
            if not isinstance(X, da.Array):
                if _lengths(X) == _lengths(data):
                    return blocks
                raise ValueError(
                    f"the partitions of X and {name} differ; take both from one Dask frame"
                )
            data = data.to_dask_array(lengths=True)
        elif not _known_lengths(data):
            data = data.copy().compute_chunk_sizes()
    lengths = _lengths(X)
    if len(data) != sum(lengths):
        raise ValueError(
            f"inconsistent numbers of samples: X has {sum(lengths)} rows, "
            f"but {name} has {len(data)}"
        )
    if is_dask(data):
        return _blocks(data.rechunk({0: lengths}))
    edges = pairwise(accumulate(lengths, initial=0))
    return [dask.delayed(_slice(data, *edge), traverse=False) for edge in edges]


def _row_blocks(X: Any, y: Any, sample_weight: Any, on_trust: bool) -> list[tuple[Any, ...]]:
    blocks = _blocks(X)
    others = (("y", y), ("sample_weight", sample_weight))
    beside = [_lined_up(*other, X, len(blocks), on_trust) for other in others]
    return list(zip(blocks, *beside, strict=True))


def _read_block(per_part: Callable[[Rows], T], index: int, within: Any, *data: Any) -> T:
    if len({len(part) for part in data if hasattr(part, "__len__")}) > 1:
        raise _CutDifferently
    if within:
        data = tuple(p if p is None or np.isscalar(p) else _slice(p, *within) for p in data)
    try:
        return per_part(to_rows(*data, allow_empty=True))
    except (ValueError, TypeError) as error:
        raise type(error)(f"in Dask block {index}, counting from its first row: {error}") from None


def _merge_all(merge: Callable[[T, T], T], *parts: T) -> T:
    return reduce(merge, parts)


def _tree(merge: Callable[[T, T], T], parts: Sequence[Any]) -> Any:
    task = dask.delayed(partial(_merge_all, merge))
    while len(parts) > 1:
        parts = [task(*parts[i : i + FAN_IN]) for i in range(0, len(parts), FAN_IN)]
    return parts[0]


def _map_block(per_part: Callable[[Rows], Any], trailing: tuple[int, ...], block: Any) -> Any:
    return per_part(Rows(to_features(block))) if len(block) else np.empty((0, *trailing))


class DaskSource(NumberedSource):
    def __init__(self, X: Any, y: Any, sample_weight: Any) -> None:
        if not 1 <= X.ndim <= 2:
            raise ValueError(f"X must be 2-D, but it is {X.ndim}-D")
        self.X, self.y, self.sample_weight, self.is_flat = X, y, sample_weight, X.ndim == 1

    def backend(self, name: str, n_jobs: int | None) -> Backend:
        """Dask already runs a task on each core."""
        return super().backend(name, 1 if n_jobs in (None, -1) else n_jobs)

    def columns(self) -> Rows:
        X = self.X
        blank = np.empty((0, *_whole_rows(X).shape[1:])) if isinstance(X, da.Array) else X._meta
        return Rows(to_features(blank, allow_empty=True))

    def reduce(self, per_part: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T:
        def compute(on_trust: bool) -> T:
            task = dask.delayed(partial(_read_block, per_part))
            blocks = _row_blocks(self.X, self.y, self.sample_weight, on_trust)
            return _tree(merge, [task(i, None, *block) for i, block in enumerate(blocks)]).compute()

        try:
            return compute(on_trust=True)
        except _CutDifferently:
            return compute(on_trust=False)

    def reduce_ranges(
        self,
        per_part: Callable[[Rows], T],
        merge: Callable[[T, T], T],
        cut: Callable[[int], list[range]],
    ) -> list[T]:
        task = dask.delayed(partial(_read_block, per_part))
        blocks = _row_blocks(self.X, self.y, self.sample_weight, on_trust=False)
        edges = list(accumulate(_lengths(self.X), initial=0))

        def parts_of(chosen: range) -> list[Any]:
            return [
                task(i, (max(chosen.start - start, 0), chosen.stop - start), *blocks[i])
                for i, (start, stop) in enumerate(pairwise(edges))
                if start < chosen.stop and chosen.start < stop
            ]

        return list(dask.compute(*(_tree(merge, parts_of(chosen)) for chosen in cut(edges[-1]))))

    def map(self, per_part: Callable[[Rows], Any], trailing: tuple[int, ...]) -> Any:
        task, blocks = dask.delayed(partial(_map_block, per_part, trailing)), _blocks(self.X)
        lengths = _known_lengths(self.X) or [np.nan] * len(blocks)
        return da.concatenate(
            [
                da.from_delayed(task(block), (length, *trailing), np.float64)
                for block, length in zip(blocks, lengths, strict=True)
            ]
        )
