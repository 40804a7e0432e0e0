"""Sums for each distinct combination of some labels, as a value that merges."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend, Block
from fastreg._backends.selection import level_backend
from fastreg._base.types import Array, Floats
from fastreg._inputs.arrays import from_array
from fastreg._inputs.labels import Labels, combinations, stacked
from fastreg._inputs.rows import Rows


class Totals(NamedTuple):
    labels: list[Labels]  # with a code for each combination
    sums: Floats  # a row for each


# Totals that have yet to be matched with each other. Matching them at every merge would cost the
# parts times the levels.
Tally = tuple[Totals, ...]


def block_of(matrix: Floats) -> Block:
    block = Rows(from_array("X", matrix)).whole()
    assert block is not None
    return block


def sum_by_code(matrix: Floats, codes: Array, size: int, backend: Backend) -> Floats:
    shift = np.zeros(matrix.shape[1])
    return level_backend(backend).level_sums(block_of(matrix), codes, size, shift, None)[:, 1:]


def regrouped(totals: Totals, chosen: Iterable[int], backend: Backend) -> Totals:
    """For each distinct combination of these labels alone."""
    labels, codes = combinations([totals.labels[k] for k in chosen], backend)
    return Totals(labels, sum_by_code(totals.sums, codes, len(labels[0].codes), backend))


def settled(tally: Tally, backend: Backend) -> Totals:
    if len(tally) == 1:
        return tally[0]
    columns = zip(*(totals.labels for totals in tally), strict=True)
    labels = [stacked(list(parts), backend) for parts in columns]
    joined = Totals(labels, np.concatenate([totals.sums for totals in tally]))
    return regrouped(joined, range(len(labels)), backend)


def add_tallies(backend: Backend, first: Tally, second: Tally) -> Tally:
    tally = first + second
    sizes = [len(totals.sums) for totals in tally]
    return (settled(tally, backend),) if tally and sum(sizes[1:]) > sizes[0] else tally


def add_each(backend: Backend, first: list[Tally], second: list[Tally]) -> list[Tally]:
    """An empty list stands for no rows."""
    if not (first and second):
        return first or second
    return [add_tallies(backend, *pair) for pair in zip(first, second, strict=True)]
