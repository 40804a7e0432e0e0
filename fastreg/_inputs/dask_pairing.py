"""Pairing the blocks of X, y and the weights, so that no row meets another row's target.

Dask optimises each collection by itself. It may then join Parquet files into other partitions, and
it runs a shuffle once for each, which leaves the rows in a different order each time.
"""

import math
import re
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.core import flatten
from dask.optimization import cull

from fastreg._inputs.checks import is_dask

NAMES = ("X", "y", "sample_weight", "the labels")
# The tasks that end a data frame's shuffle. Those of an array keep a stated order.
_SHUFFLE = re.compile(r"(disk|task|simple|p2p)shuffle-|hashjoinp2p-|broadcastjoin-")


class Piece(NamedTuple):
    """Some rows of a block, or all of them if `rows` is None."""

    block: Any
    rows: tuple[int, int] | None = None


def whole_rows(data: Any) -> Any:
    if isinstance(data, da.Array) and data.ndim == 2 and data.numblocks[1] > 1:
        if math.isnan(data.shape[1]):
            data = data.copy().compute_chunk_sizes()
        return data.rechunk({1: -1})
    return data


def blocks_of(data: Any, optimise: bool = True) -> list[Any]:
    """Return the delayed blocks. Only frames are optimised, which drops their unused columns."""
    if isinstance(data, da.Array):
        return list(whole_rows(data).to_delayed(optimize_graph=False).ravel())
    return list(data.to_delayed(optimize_graph=optimise))


def known_lengths(data: Any) -> tuple[int, ...] | None:
    known = isinstance(data, da.Array) and not math.isnan(data.shape[0])
    return data.chunks[0] if known else None


def _name(key: Any) -> str:
    return str(key[0] if isinstance(key, tuple) else key)


def _shuffles(graph: Any) -> set[str]:
    return set(filter(_SHUFFLE.match, set(map(_name, graph))))


def _is_reordered(blocks: list[Any]) -> bool:
    """Return whether a shuffle orders the rows. One that every block needs whole does not."""
    graph = dict(blocks[0].dask)
    first, last = (
        {key for key in cull(graph, [block.key])[0] if _SHUFFLE.match(_name(key))}
        for block in (blocks[0], blocks[-1])
    )
    return first != last or (len(blocks) == 1 and bool(first))


def _together(*partitions: Any) -> tuple[Any, ...]:
    return partitions


def _of_one_frame(frames: list[Any]) -> list[list[Any]] | None:
    """Return blocks from one optimised graph, if the frames come from the same one."""
    graphs = [frame.__dask_graph__() for frame in frames]
    if len({frame.npartitions for frame in frames}) > 1 or not set.intersection(*map(set, graphs)):
        return None
    shuffles = list(map(_shuffles, graphs))
    if any(names != shuffles[0] for names in shuffles):
        return None
    unchecked = {"enforce_metadata": False, "transform_divisions": False, "align_dataframes": False}
    joint = frames[0].map_partitions(_together, *frames[1:], meta=frames[0]._meta, **unchecked)
    blocks = blocks_of(joint)
    if len(_shuffles(blocks[0].dask)) > len(shuffles[0]):
        blocks = blocks_of(joint, optimise=False)
    return [[block[i] for block in blocks] for i in range(len(frames))]


class Pairing:
    def __init__(self, *data: Any) -> None:
        self.data = data
        self.needs_unique_index = False
        lazy = [i for i, each in enumerate(data) if is_dask(each)]
        frames = [data[i] for i in lazy if not isinstance(data[i], da.Array)]
        joint = _of_one_frame(frames) if len(frames) == len(lazy) > 1 else None
        self.blocks = dict(zip(lazy, joint or [blocks_of(data[i]) for i in lazy], strict=True))
        self.present = [i for i, each in enumerate(data) if not (each is None or np.isscalar(each))]
        for i in self.present[1:]:
            if not (joint and i in lazy):
                self._check_order(i)

    def _check_order(self, i: int) -> None:
        sides = [self.blocks[j] for j in (0, i) if j in self.blocks]
        names = [_shuffles(blocks[0].dask) for blocks in sides]
        if not any(names) or (names[0] == names[-1] and len(sides) == 2):
            return
        if sum(map(bool, names)) == 1 and not any(map(_is_reordered, sides)):
            return
        X = self.data[0]
        other = self.data[i]
        is_sorted = [getattr(each, "known_divisions", hasattr(each, "iloc")) for each in (X, other)]
        if not all(is_sorted):
            raise ValueError(unpaired(NAMES[min(i, 3)]))
        self.needs_unique_index = True

    def on_trust(self) -> list[list[Piece]] | None:
        """Pair block with block if nothing speaks against it, since lengths cost a pass."""
        known = {known_lengths(self.data[i]) for i in self.blocks} - {None}
        if len(self.blocks) < len(self.present) or len(known) > 1:
            return None
        if len(set(map(len, self.blocks.values()))) > 1:
            return None
        return [
            [
                Piece(self.blocks[i][k] if i in self.blocks else each)
                for i, each in enumerate(self.data)
            ]
            for k in range(len(self.blocks[0]))
        ]

    def find_edges(self) -> dict[int, list[int]]:
        """Return where each argument's blocks begin, and where its last one ends."""
        lengths = {
            i: known_lengths(self.data[i]) or [block.shape[0] for block in blocks]
            for i, blocks in self.blocks.items()
        }
        (lengths,) = dask.compute(lengths)
        edges = {
            i: list(accumulate(lengths[i] if i in lengths else [len(self.data[i])], initial=0))
            for i in self.present
        }
        for i in self.present:
            if edges[i][-1] != edges[0][-1]:
                raise ValueError(
                    f"inconsistent numbers of samples: X has {edges[0][-1]} rows, "
                    f"but {NAMES[min(i, 3)]} has {edges[i][-1]}"
                )
        return edges

    def cut(self, edges: dict[int, list[int]], rows: range) -> list[list[Piece]]:
        """Return these rows, cut wherever any argument's blocks are."""
        inside = {edge for edge in flatten(list(edges.values())) if edge in rows}
        return [
            [self._piece(i, edges.get(i), start, stop) for i in range(len(self.data))]
            for start, stop in pairwise(sorted({rows.start, rows.stop} | inside))
        ]

    def _piece(self, i: int, edges: list[int] | None, start: int, stop: int) -> Piece:
        if edges is None:
            return Piece(self.data[i])
        if i not in self.blocks:
            return Piece(dask.delayed(take_rows(self.data[i], (start, stop)), traverse=False))
        k = int(np.searchsorted(edges, start, "right")) - 1
        return Piece(self.blocks[i][k], (start - edges[k], stop - edges[k]))


def take_rows(block: Any, rows: tuple[int, int] | None) -> Any:
    return block if rows is None else getattr(block, "iloc", block)[slice(*rows)]


def unpaired(name: str) -> str:
    return (
        f"X and {name} do not come from one run of a shuffle, sort or merge, so Dask may give "
        "their rows in different orders; pass both as columns of one Dask frame, without .values, "
        "or call persist() on the frame before taking them from it"
    )
