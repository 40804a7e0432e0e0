"""A fit for each group of rows."""

from functools import partial
from typing import Any

from fastreg._backends.groupings import GroupResults
from fastreg._backends.protocol import Backend
from fastreg._groups.fits import Fits, fits_of
from fastreg._groups.grouped_sums import fit_each_group, groups_of, merge_groups, sum_groups
from fastreg._groups.running import (
    checked_settings,
    group_options,
    has_far_features,
    one_block,
    run_in_range,
)
from fastreg._inputs.opening import to_source
from fastreg._inputs.rows import Labels, Rows
from fastreg._inputs.schema import Schema
from fastreg._inputs.source import Source


def fit_groups(
    X: Any,
    y: Any,
    groups: Any,
    *,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    missing: str = "raise",
    statistics: bool = False,
    n_jobs: int | None = None,
    backend: str = "auto",
) -> Fits:
    """Least squares within each group. `groups` is a column of labels, or several, in any order."""
    source = to_source(X, y, sample_weight, Labels(groups=groups))
    intercept, drops, statistics = checked_settings(
        fit_intercept, missing, statistics, source.columns().features
    )
    reader = source.backend(backend, n_jobs)
    if not isinstance(source, Rows):
        return fit_streamed_groups(source, intercept, drops, statistics, reader)
    levels, names = groups_of(source, drops, reader)
    block = one_block(source)
    results = GroupResults.blank(levels.size, source.features, statistics, has_far_features(block))
    if levels.size:
        run = partial(fit_each_group, reader, block, levels, out=results)
        run_in_range(source, block, group_options(block, intercept, drops, 0), results, run)
    return fits_of(results, Schema.of(source), intercept, levels.columns, names)


def fit_streamed_groups(
    source: Source, intercept: bool, drops: bool, statistics: bool, backend: Backend
) -> Fits:
    """Fit the groups of rows that come a part at a time."""
    found = source.reduce(
        partial(sum_groups, intercept, drops, backend), partial(merge_groups, backend)
    )
    if not found:
        raise ValueError("X has no rows that belong to a group")
    results = GroupResults.blank(len(found.counts), found.schema.features, statistics, True)
    results.n_obs[:] = found.counts
    backend.solve_groups(found.sums, found.options, results)
    return fits_of(results, found.schema, intercept, found.keys, found.names)


fit_groups.__module__ = "fastreg"
