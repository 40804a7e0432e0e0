"""Dask arrays and data frames: a function runs on each block of rows, and only results travel."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np

from fastreg._inputs.checks import is_dask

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
    if not 1 <= X.ndim <= 2:
        raise ValueError(f"X must be 2-D, but it is {X.ndim}-D")
    blocks = _blocks(X)
    others = (("y", y), ("sample_weight", sample_weight))
    beside = [_lined_up(*other, X, len(blocks), on_trust) for other in others]
    return list(zip(blocks, *beside, strict=True))


def _read_block(read: Callable[..., Any], index: int, rows: Any, *data: Any) -> Any:
    if len({len(part) for part in data if hasattr(part, "__len__")}) > 1:
        raise _CutDifferently
    if rows:
        data = tuple(p if p is None or np.isscalar(p) else _slice(p, *rows) for p in data)
    try:
        return read(*data)
    except (ValueError, TypeError) as error:
        raise type(error)(f"in Dask block {index}, counting from its first row: {error}") from None


def _add(*parts: Any) -> Any:
    return reduce(operator.add, parts)


def _tree(parts: Sequence[Any]) -> Any:
    while len(parts) > 1:
        parts = [dask.delayed(_add)(*parts[i : i + FAN_IN]) for i in range(0, len(parts), FAN_IN)]
    return parts[0]


def sum_blocks(read: Callable[..., Any], X: Any, y: Any, sample_weight: Any) -> Any:
    def compute(on_trust: bool) -> Any:
        task = dask.delayed(partial(_read_block, read))
        blocks = _row_blocks(X, y, sample_weight, on_trust)
        return _tree([task(i, None, *block) for i, block in enumerate(blocks)]).compute()

    try:
        return compute(on_trust=True)
    except _CutDifferently:
        return compute(on_trust=False)


def sum_folds(
    read: Callable[..., Any], cut: Callable[[int], list[range]], X: Any, y: Any, sample_weight: Any
) -> tuple[Any, ...]:
    """A sum for each of the ranges that `cut` makes of the count of rows."""
    task = dask.delayed(partial(_read_block, read))
    blocks = _row_blocks(X, y, sample_weight, on_trust=False)
    edges = list(accumulate(_lengths(X), initial=0))
    return dask.compute(
        *(
            _tree(
                [
                    task(i, (max(fold.start - start, 0), fold.stop - start), *blocks[i])
                    for i, (start, stop) in enumerate(pairwise(edges))
                    if start < fold.stop and fold.start < stop
                ]
            )
            for fold in cut(edges[-1])
        )
    )


def _predict_block(predict: Callable[[Any], Any], trailing: tuple[int, ...], block: Any) -> Any:
    return predict(block) if len(block) else np.empty((0, *trailing))


def blank_block(X: Any) -> Any:
    """X's columns with no rows, for checking them before anything is computed."""
    return np.empty((0, *_whole_rows(X).shape[1:])) if isinstance(X, da.Array) else X._meta


def map_rows(predict: Callable[[Any], Any], X: Any, trailing: tuple[int, ...]) -> Any:
    """A lazy array with the shape (rows, *trailing)."""
    task = dask.delayed(partial(_predict_block, predict, trailing))
    blocks = _blocks(X)
    lengths = _known_lengths(X) or [np.nan] * len(blocks)
    return da.concatenate(
        [
            da.from_delayed(task(block), (length, *trailing), np.float64)
            for block, length in zip(blocks, lengths, strict=True)
        ]
    )
