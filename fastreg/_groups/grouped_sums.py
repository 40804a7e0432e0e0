"""Each group's sums as a value that merges, for rows that are not all in one place."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastreg._backends.blocks import Block
from fastreg._backends.groupings import GroupOptions, GroupResults
from fastreg._backends.protocol import Backend
from fastreg._base.twofold import Twofold
from fastreg._base.types import Array, Floats
from fastreg._groups.running import group_options, one_block
from fastreg._inputs.labels import decode_labels, refuse_missing
from fastreg._inputs.rows import Rows
from fastreg._inputs.schema import Schema
from fastreg._levels.levels import Levels, crossed
from fastreg._levels.lookup import stacked
from fastreg._levels.values import Values

DROP_OR_FILL = "fill it, or give missing='drop'"


class GroupedSums(NamedTuple):
    schema: Schema
    keys: list[Values]
    names: list[str | None]
    counts: Array
    sums: Floats  # as a backend lays them out
    options: GroupOptions


def groups_of(rows: Rows, drop_missing: bool, backend: Backend) -> tuple[Levels, list[str | None]]:
    """Return the rows' groups, and the names of their columns."""
    if rows.labels.groups is None:
        raise ValueError(
            f"groups must have a label, or a row of labels, for each of the {rows.count} rows"
        )
    columns, names = decode_labels("groups", rows.labels.groups, rows, backend)
    levels = crossed(columns, backend)
    if not drop_missing:
        refuse_missing("groups", levels, DROP_OR_FILL)
    return levels, names


def fit_each_group(
    backend: Backend,
    block: Block,
    levels: Levels,
    options: GroupOptions,
    out: GroupResults,
    sums_out: Floats | None = None,
) -> bool:
    """Return whether some value must be refused."""
    codes = levels.codes if levels.starts is None else None
    return backend.fit_groups(block, codes, levels.starts, options, out, sums_out)


def sum_groups(
    fit_intercept: bool, drop_missing: bool, backend: Backend, rows: Rows
) -> GroupedSums | None:
    if not rows.count:
        return None
    levels, names = groups_of(rows, drop_missing, backend)
    if not levels.size:
        return None
    block = one_block(rows)
    k = rows.features + 2
    options = group_options(block, fit_intercept, drop_missing, 0)._replace(precise=True)
    results = GroupResults.blank(levels.size, rows.features, False, False)
    sums = np.zeros((2, levels.size, k + 1, k))
    if fit_each_group(backend, block, levels, options, results, sums):
        rows.refuse_bad_values(drop_missing)
    return GroupedSums(Schema.of(rows), levels.columns, names, results.n_obs, sums, options)


def _moved(sums: Twofold, shift: Twofold) -> Twofold:
    """Move sums to another shift: z gains d, so they gain s dᵀ + d sᵀ + W d dᵀ."""
    d = sums[:, 0] - shift
    products = sums[:, 1:]
    totals = products[:, :, 0]
    return (
        products
        + totals[:, :, None] * d[:, None]
        + d[:, :, None] * (totals + totals[:, :1] * d)[:, None]
    )


@np.errstate(over="ignore", invalid="ignore")
def merge_groups(
    backend: Backend, first: GroupedSums | None, second: GroupedSums | None
) -> GroupedSums | None:
    if first is None or second is None:
        return first or second
    levels = stacked([Levels.one_row_each(first.keys), Levels.one_row_each(second.keys)], backend)
    codes = levels.codes
    size = levels.size
    counts = np.zeros(size, np.int64)
    sums = Twofold.zeros(size, *first.sums.shape[2:])
    for part, places in ((first, codes[: len(first.counts)]), (second, codes[len(first.counts) :])):
        is_new = counts[places] == 0
        sums[places[is_new]] = Twofold(part.sums[:, is_new])
        shared = ~is_new & (part.counts > 0)
        sums[places[shared], 1:] += _moved(Twofold(part.sums[:, shared]), sums[places[shared], 0])
        counts[places] += part.counts
    epsilon = np.maximum(first.options.epsilon, second.options.epsilon)
    schema = first.schema.joined(second.schema, "fit_groups")
    return GroupedSums(
        schema,
        levels.columns,
        first.names,
        counts,
        sums.parts,
        first.options._replace(epsilon=epsilon),
    )
