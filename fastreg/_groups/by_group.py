"""A fit for each group of rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastreg._backends.blocks import Block
from fastreg._backends.groupings import GroupOptions, GroupResults
from fastreg._backends.protocol import Backend
from fastreg._base.types import Array
from fastreg._base.units import exponent_of
from fastreg._groups.fits import Fits
from fastreg._groups.grouped_sums import (
    GroupedSums,
    fit_each_group,
    groups_of,
    merge_groups,
    sum_groups,
)
from fastreg._groups.making_fits import fits_of
from fastreg._groups.running import (
    SAFE_EXPONENT,
    checked_alpha,
    checked_settings,
    group_options,
    has_far_features,
    one_block,
    run_in_range,
    with_penalty,
)
from fastreg._inputs.checks import as_droppable
from fastreg._inputs.opening import to_source
from fastreg._inputs.rows import Labels, Rows
from fastreg._inputs.schema import Schema
from fastreg._inputs.source import Source
from fastreg._levels.levels import Levels


def fit_groups(
    X: Any,
    y: Any,
    groups: Any,
    *,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    missing: str = "raise",
    statistics: bool = False,
    alpha: float = 0.0,
    n_jobs: int | None = None,
    backend: str = "auto",
) -> Fits:
    """Fit each group of rows.

    A coefficient that a group's rows do not determine is NaN, under one `RankWarning` for them all.

    Parameters
    ----------
    X : array or frame of shape (rows, features)
        Up to 500 features. A 1-D X is one.
    y : array of shape (rows,)
        The target.
    groups : array or frame
        Each row's label, or several columns of them, in any order.
    sample_weight : array of shape (rows,), optional
        Each row's weight, which may be zero but not negative.
    fit_intercept : bool, default True
        Whether to fit a constant.
    missing : {"raise", "drop"}, default "raise"
        What to do with a row that has a NaN.
    statistics : bool, default False
        Whether to find standard errors, R² and the residual sd too.
    alpha : float, default 0.0
        A penalty, as in `Ridge`. It does not go with statistics.
    n_jobs : int, optional
        The count of threads, which is every core by default. It never changes the result.
    backend : {"auto", "native", "numpy"}, default "auto"
        The compiled kernels, or their NumPy reference.

    Returns
    -------
    Fits
        It has a row for each group, in sorted order.

    Examples
    --------
    >>> x, y, g = [0, 1, 2, 0, 1, 2], [1, 3, 5, 0, 1, 3], list("aaabbb")
    >>> fastreg.fit_groups(x, y, g).coef_.round(6).tolist()
    [[2.0], [1.5]]
    """
    X, y, sample_weight = as_droppable(missing, X, y, sample_weight)
    source = to_source(X, y, sample_weight, Labels(groups=groups))
    intercept, drops, statistics = checked_settings(
        fit_intercept, missing, statistics, source.columns().features
    )
    reader = source.backend(backend, n_jobs)
    alpha = checked_alpha(alpha, statistics)
    blank = partial(GroupResults.blank, features=source.columns().features, statistics=statistics)
    if not isinstance(source, Rows):
        found, results = solve_streamed_groups(
            source, intercept, drops, partial(blank, centres=True), reader, alpha
        )
        return fits_of(results, found.schema, intercept, found.keys, found.names)
    levels, names = groups_of(source, drops, reader)
    block = one_block(source)
    results = blank(levels.size, centres=has_far_features(block))
    settings = with_penalty(group_options(block, intercept, drops, 0), alpha)
    solve_held_groups(source, block, levels, settings, results, reader)
    return fits_of(results, Schema.of(source), intercept, levels.columns, names)


def solve_streamed_groups(
    source: Source,
    intercept: bool,
    drops: bool,
    blank: Callable[[int], GroupResults],
    backend: Backend,
    alpha: float = 0.0,
) -> tuple[GroupedSums, GroupResults]:
    """Fit the groups of rows that come a part at a time. `blank` makes room for so many fits."""
    found = source.reduce(
        partial(sum_groups, intercept, drops, backend), partial(merge_groups, backend)
    )
    if not found:
        raise ValueError("X has no rows that belong to a group")
    results = blank(len(found.counts))
    results.n_obs[:] = found.counts
    backend.solve_groups(found.sums, with_penalty(found.options, alpha), results)
    return found, results


def solve_held_groups(
    rows: Rows,
    block: Block,
    levels: Levels,
    settings: GroupOptions,
    results: GroupResults,
    backend: Backend,
) -> None:
    """Fit the groups of rows that are in one block."""
    if not levels.size:
        return
    run = partial(fit_each_group, backend, block, levels, out=results)
    if not run_in_range(rows, block, settings, results, run):
        return
    # One scale may not serve every group, so those of each size are fitted again by themselves.
    kinds = _kinds_of_size(rows, levels)
    if not kinds.any():
        return
    for kind in range(kinds.max() + 1):
        groups = np.flatnonzero(kinds == kind)
        chosen = np.flatnonzero(np.isin(levels.codes, groups))
        own_rows = rows.select(chosen).copy()
        own_block = one_block(own_rows)
        codes = np.searchsorted(groups, levels.codes[chosen]).astype(np.int32)
        own = GroupResults._make(None if each is None else each[groups] for each in results)
        run = partial(
            fit_each_group, backend, own_block, Levels.numbered(codes, len(groups)), out=own
        )
        run_in_range(own_rows, own_block, settings, own, run)
        for whole, part in zip(results, own, strict=True):
            if whole is not None:
                whole[groups] = part


def _kinds_of_size(rows: Rows, levels: Levels) -> Array:
    """Number the groups, so that those with one number have columns of about the same sizes."""
    largest = np.zeros((levels.size + 1, rows.features + 1 + bool(rows.weights)))
    for start, values in rows.matrices():
        np.fmax.at(largest, levels.codes[start : start + len(values)], abs(values))
    sizes = np.round(exponent_of(largest[:-1]) / SAFE_EXPONENT)
    return np.unique(sizes, axis=0, return_inverse=True)[1].ravel()
