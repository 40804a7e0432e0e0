"""Each group's sums as a value that merges, for rows that are not all in one place."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastreg._backends.many import ManyOptions, ManyResults
from fastreg._backends.protocol import Backend
from fastreg._backends.selection import many_backend
from fastreg._base.twofold import Twofold
from fastreg._base.types import Array, Floats
from fastreg._inputs.checks import check_index
from fastreg._inputs.keys import Keys, refuse_missing, to_keys
from fastreg._inputs.labels import joined_levels
from fastreg._inputs.rows import Rows
from fastreg._inputs.schema import Schema
from fastreg._solvers.many import one_block, options_for

DROP_OR_FILL = "fill it, or give missing='drop'"


class GroupedSums(NamedTuple):
    schema: Schema
    keys: list[Array]
    names: list[str | None]
    counts: Array
    sums: Floats  # as a backend lays them out
    options: ManyOptions


def keys_of(rows: Rows, drop_missing: bool, backend: Backend) -> Keys:
    keys = to_keys("groups", rows.labels[0], rows.count, many_backend(backend))
    check_index("groups", keys.row_labels, rows)
    if not drop_missing:
        refuse_missing("groups", keys.groups, DROP_OR_FILL)
    return keys


def sum_groups(
    fit_intercept: bool, drop_missing: bool, backend: Backend, rows: Rows
) -> GroupedSums | None:
    if not rows.count or not (keys := keys_of(rows, drop_missing, backend)).groups.size:
        return None
    block = one_block(rows)
    k = rows.features + 2
    options = options_for(block, fit_intercept, drop_missing, 0)._replace(precise=True)
    results = ManyResults.blank(keys.groups.size, rows.features, False, False)
    sums = np.zeros((2, keys.groups.size, k + 1, k))
    if many_backend(backend).fit_groups(block, keys.groups, options, results, sums):
        rows.refuse_bad_values(drop_missing)
    return GroupedSums(Schema.of(rows), keys.values, keys.names, results.n_obs, sums, options)


def _moved(sums: Twofold, shift: Twofold) -> Twofold:
    """About another shift: z gains d, so the sums gain s dᵀ + d sᵀ + W d dᵀ."""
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
    stacked = list(map(joined_levels, zip(first.keys, second.keys, strict=True)))
    keys = to_keys("groups", dict(enumerate(stacked)), len(stacked[0]), many_backend(backend))
    codes = keys.groups.row_codes()
    size = keys.groups.size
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
        keys.values,
        first.names,
        counts,
        sums.parts,
        first.options._replace(epsilon=epsilon),
    )
