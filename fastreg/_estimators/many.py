"""A fit for each group of rows, or for each window of them."""

from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np

from fastreg._backends.many import (
    INACCURATE,
    UNDETERMINED,
    Grouping,
    ManyBackend,
    ManyResults,
    Windows,
)
from fastreg._backends.protocol import Backend
from fastreg._backends.selection import many_backend
from fastreg._base import options
from fastreg._base.types import Array
from fastreg._estimators.fits import Fits, fits_of
from fastreg._estimators.grouped_sums import keys_of, merge_groups, sum_groups
from fastreg._exceptions import AccuracyWarning, RankWarning, warn
from fastreg._inputs.checks import check_index
from fastreg._inputs.keys import label_columns, ordered_integers
from fastreg._inputs.opening import to_source
from fastreg._inputs.rows import Rows
from fastreg._inputs.schema import Schema
from fastreg._inputs.source import Source
from fastreg._solvers.many import is_far, one_block, options_for, run_in_range

# A fit's cost grows as the cube of its features, and a window's memory as their square.
MAX_FEATURES = 500
_ALL_SO_FAR = 2**64 - 1


def require_few_features(features: int) -> None:
    if features > MAX_FEATURES:
        raise ValueError(
            f"X has {features:,} features, and the limit for many fits is {MAX_FEATURES}"
        )


def _settings(
    fit_intercept: Any, missing: Any, statistics: Any, features: int
) -> tuple[bool, bool, bool]:
    require_few_features(features)
    drops = options.choice("missing", missing, ("raise", "drop")) == "drop"
    return (
        options.flag("fit_intercept", fit_intercept),
        drops,
        options.flag("statistics", statistics),
    )


def _warned(fits: Fits, status: Array) -> Fits:
    for bit, category, outcome in (
        [
            (
                UNDETERMINED,
                RankWarning,
                "have coefficients that their rows do not determine, which are NaN",
            ),
            (
                INACCURATE,
                AccuracyWarning,
                "may have under nine digits: their columns are nearly dependent or extreme",
            ),
        ]
        if status.any()
        else ()
    ):
        if len(places := np.flatnonzero(status & bit)):
            first = places[0]
            name = (
                f"ends at row {first}"
                if fits.groups is None
                else f"is group {fits.groups[first : first + 1].tolist()[0]!r}"
            )
            warn(f"{len(places):,} of {len(status):,} fits {outcome}; the first {name}", category)
    return fits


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
    source = to_source(X, y, sample_weight, groups)
    intercept, drops, statistics = _settings(
        fit_intercept, missing, statistics, source.columns().features
    )
    reader = source.backend(backend, n_jobs)
    if not isinstance(source, Rows):
        return fit_streamed_groups(source, intercept, drops, statistics, reader)
    schema = Schema.of(source)
    keys = keys_of(source, drops, reader)
    block = one_block(source)
    results = ManyResults.blank(keys.groups.size, source.features, statistics, is_far(block))
    if not keys.groups.size:
        return fits_of(results, schema, intercept, keys.values, keys.names)
    run = partial(many_backend(reader).fit_groups, block, keys.groups, out=results)
    run_in_range(source, block, options_for(block, intercept, drops, 0), results, run)
    return _warned(fits_of(results, schema, intercept, keys.values, keys.names), results.status)


def fit_streamed_groups(
    source: Source, intercept: bool, drops: bool, statistics: bool, backend: Backend
) -> Fits:
    """Each part's first labels are its groups."""
    found = source.reduce(
        partial(sum_groups, intercept, drops, backend), partial(merge_groups, backend)
    )
    if not found:
        raise ValueError("X has no rows that belong to a group")
    results = ManyResults.blank(len(found.counts), found.schema.features, statistics, True)
    results.n_obs[:] = found.counts
    many_backend(backend).solve_groups(found.sums, found.options, results)
    return _warned(
        fits_of(results, found.schema, intercept, found.keys, found.names), results.status
    )


def _times(time: Any, rows: Rows) -> tuple[Array, np.dtype[Any]]:
    columns, _, index = label_columns("time", time, rows.count)
    check_index("time", index, rows)
    values = columns[0]
    if not isinstance(values, np.ndarray):
        from fastreg._inputs.frame_keys import as_array

        values = as_array(values)
    if values.dtype == object and hasattr(values[0], "toordinal"):
        values = values.astype("datetime64[us]")
    if len(columns) > 1 or values.dtype.kind not in "iufmM":
        raise TypeError("time must be one column of numbers or dates")
    times, is_missing = ordered_integers(values)
    if is_missing is not None:
        raise ValueError(f"time has a missing value at row {is_missing.argmax()}; drop or fill it")
    return times, values.dtype


def _ticks(window: Any, dtype: np.dtype[Any] | None) -> int:
    """A duration in the times' own unit, rounded up, since a window is open at its start."""
    if dtype is None or dtype.kind not in "mM":
        raise TypeError("a window that is a duration needs dates in time")
    span = window.to_timedelta64() if hasattr(window, "to_timedelta64") else np.timedelta64(window)
    tick = np.ones((), f"m{dtype.str[2:]}")
    if not span > 0 * tick:
        raise ValueError(f"window must be above zero, not {window}")
    return int(-(-span // tick))


def _windows(
    rows: Rows, window: Any, groups: Grouping | None, time: Any, decay: float, kernels: ManyBackend
) -> Windows:
    order = None
    times = None
    dtype = None
    starts = np.array([0, rows.count])
    if time is not None:
        times, dtype = _times(time, rows)
    is_duration = isinstance(window, timedelta | np.timedelta64)
    width = (
        _ticks(window, dtype)
        if is_duration
        else _ALL_SO_FAR
        if window is None
        else options.integer("window", window, 1)
    )
    if groups is not None and groups.starts is not None:
        starts = groups.starts
    if times is not None and not np.isin(np.flatnonzero(times[1:] < times[:-1]) + 1, starts).all():
        order = np.argsort(times, kind="stable")
    if groups is not None and (groups.starts is None or order is not None):
        order, starts = kernels.order_by_code(groups, order)
    if groups is None and not is_duration:
        return Windows(order, None, min(width, rows.count), decay)
    times = None if times is None or not is_duration else times if order is None else times[order]
    lows = kernels.window_lows(starts, times, width)
    longest = (
        int((np.arange(1, rows.count + 1) - lows).max())
        if is_duration
        else min(width, int(np.diff(starts).max()))
    )
    return Windows(order, lows, longest, decay)


def fit_rolling(
    X: Any,
    y: Any,
    window: Any = None,
    *,
    min_rows: int | None = None,
    halflife: float | None = None,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    missing: str = "raise",
    statistics: bool = False,
    n_jobs: int | None = None,
    backend: str = "auto",
) -> Fits:
    """Least squares on the window that ends at each row, with the results in the rows' own order.

    `window` is a count of rows, a timedelta along `time`, or None for all rows so far. A row k back
    has its weight halved k / `halflife` times. With `groups`, a window stays in its group.
    """
    rows = to_source(X, y, sample_weight, groups)
    if not isinstance(rows, Rows):
        raise TypeError("fit_rolling needs the rows in memory; call compute() on them")
    intercept, drops, statistics = _settings(fit_intercept, missing, statistics, rows.features)
    decay = (
        1.0 if halflife is None else 0.5 ** (1 / options.number("halflife", halflife, strict=True))
    )
    reader = rows.backend(backend, n_jobs)
    block = one_block(rows)
    kernels = many_backend(reader)
    grouping = None
    strays = None
    if groups is not None:
        grouping = keys_of(rows, drops, reader).groups
        if grouping.codes is not None and grouping.codes.min() < 0:
            strays = grouping.codes < 0
            grouping = Grouping(grouping.size + 1, np.where(strays, grouping.size, grouping.codes))
    windows = _windows(rows, window, grouping, time, decay, kernels)
    is_count = window is not None and not isinstance(window, timedelta | np.timedelta64)
    usual = window if is_count else rows.features + intercept
    least = options.integer("min_rows", max(usual, 1) if min_rows is None else min_rows, 1)
    if is_count and least > window:
        raise ValueError(f"min_rows is {least}, but a window has only {window} rows")
    results = ManyResults.blank(rows.count, rows.features, statistics, is_far(block))
    run = partial(kernels.fit_windows, block, windows, out=results)
    run_in_range(rows, block, options_for(block, intercept, drops, least), results, run)
    for values in results if strays is not None else ():
        if values is not None:
            values[strays] = np.nan if values.dtype.kind == "f" else 0
    index = next((each.row_labels for each in rows.arguments if each.row_labels is not None), None)
    return _warned(fits_of(results, Schema.of(rows), intercept, None, [], index), results.status)


fit_groups.__module__ = fit_rolling.__module__ = "fastreg"
