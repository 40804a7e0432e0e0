"""A fit for the window that ends at each row."""

import math
from datetime import timedelta
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from fastreg._backends.groupings import GroupResults, Windows
from fastreg._backends.protocol import Backend
from fastreg._base import options
from fastreg._base.types import Array
from fastreg._exceptions import warn
from fastreg._groups.fits import Fits
from fastreg._groups.grouped_sums import groups_of
from fastreg._groups.making_fits import fits_of, windows_of
from fastreg._groups.running import (
    checked_alpha,
    checked_settings,
    group_options,
    has_far_features,
    one_block,
    run_in_range,
    with_penalty,
)
from fastreg._groups.saved_fits import WINDOWS
from fastreg._inputs.checks import as_droppable, check_index, require_on_one_machine, to_rows
from fastreg._inputs.columns import ColumnRequest
from fastreg._inputs.decoding import decode
from fastreg._inputs.labels import label_columns
from fastreg._inputs.rows import Labels, Rows
from fastreg._inputs.schema import Schema
from fastreg._levels.chronology import order_in_time
from fastreg._levels.levels import Levels, either, ordered_integers
from fastreg._levels.values import is_missing, key_of

_ALL_SO_FAR = 2**64 - 1


def _times(time: Any, rows: Rows, backend: Backend) -> tuple[Array, np.dtype[Any] | None]:
    """Return integers in the order of the times, and the times' dtype if they are its ticks."""
    given = label_columns("time", time, rows.count)
    check_index("time", given.pandas_index, rows)
    if len(given.columns) > 1:
        raise TypeError("time must be one column of numbers or dates")
    column = decode(
        given.columns[0], ColumnRequest("time", backend, True), next(iter(given.orders), None)
    )
    if isinstance(column, Levels):
        times = (
            np.argsort(order_in_time(column.columns, "time"))[column.codes]
            if column.size
            else column.codes
        )
        missing = column.missing()
        dtype = None
    else:
        times, not_numbers = ordered_integers(column.values)
        missing = either(column.nulls, not_numbers)
        dtype = column.values.dtype
    if missing is not None:
        raise ValueError(f"time has a missing value at row {missing.argmax()}; drop or fill it")
    return times, dtype


def _ticks(name: str, duration: Any, dtype: np.dtype[Any] | None) -> Fraction:
    """Return a duration in the times' own unit."""
    if dtype is None or dtype.kind not in "mM":
        raise TypeError(f"a {name} that is a duration needs dates in time")
    if isinstance(duration, np.timedelta64) and np.datetime_data(duration.dtype)[0] == "generic":
        raise TypeError(f"{name} has no unit; write it as np.timedelta64(5, 'D')")
    tick = np.ones((), f"m{dtype.str[2:]}")[()]
    is_in_months = [
        np.datetime_data(each.dtype)[0] in ("Y", "M")
        for each in (duration, tick)
        if isinstance(each, np.timedelta64)
    ]
    if any(is_in_months) and is_in_months != [True, True]:
        raise TypeError(
            f"months and years have no fixed length, so {name} and time must both count them, or "
            "neither"
        )
    # In Python's integers, which cannot overflow as NumPy's durations do.
    _, span = (None, 0) if is_missing(duration) else key_of(duration)
    if span <= 0:
        raise ValueError(f"{name} must be above zero, not {duration}")
    return Fraction(span, key_of(tick)[1])


def _windows(
    rows: Rows,
    window: Any,
    groups: Levels | None,
    times: Array | None,
    dtype: np.dtype[Any] | None,
    backend: Backend,
) -> Windows:
    is_duration = isinstance(window, timedelta | np.timedelta64)
    if is_duration:
        # It is rounded up, since a window is open at its start.
        width = min(math.ceil(_ticks("window", window, dtype)), _ALL_SO_FAR)
    else:
        width = _ALL_SO_FAR if window is None else options.integer("window", window, 1)

    order = None
    starts = np.array([0, rows.count])
    if groups is not None and groups.starts is not None:
        starts = groups.starts
    if times is not None and not np.isin(np.flatnonzero(times[1:] < times[:-1]) + 1, starts).all():
        order = np.argsort(times, kind="stable")
    if groups is not None and (groups.starts is None or order is not None):
        order, starts = backend.order_by_code(groups.codes, groups.size, order)

    if is_duration:
        assert times is not None
        lows = backend.window_lows(starts, times if order is None else times[order], width)
        return Windows(order, lows, int((np.arange(1, rows.count + 1) - lows).max()), starts)
    if groups is None:
        return Windows(order, None, min(width, rows.count), starts)
    return Windows(
        order,
        backend.window_lows(starts, None, width),
        min(width, int(np.diff(starts).max())),
        starts,
    )


def _with_halflife(
    windows: Windows, halflife: Any, times: Array | None, dtype: np.dtype[Any] | None
) -> Windows:
    if halflife is None:
        return windows
    if not isinstance(halflife, timedelta | np.timedelta64):
        return windows._replace(halflife=options.number("halflife", halflife, strict=True))
    ticks = float(_ticks("halflife", halflife, dtype))
    assert times is not None
    return windows._replace(
        halflife=ticks, clock=times if windows.order is None else times[windows.order]
    )


def _share_among_ties(results: GroupResults, times: Array, windows: Windows) -> Array | None:
    """Give the rows of one time the window of their last, and return where those last rows are."""
    assert windows.starts is not None
    order = windows.order
    ordered = times if order is None else times[order]
    is_last = np.append(ordered[1:] != ordered[:-1], True)
    is_last[windows.starts[1:] - 1] = True
    if is_last.all():
        return None
    lasts = np.flatnonzero(is_last)
    sources = np.repeat(lasts, np.diff(lasts, prepend=-1))
    if order is not None:
        sources[order] = order[sources]
    for values in results:
        if values is not None:
            values[:] = values[sources]
    return lasts


def _least_rows(min_rows: Any, window: Any, coefficients: int) -> int:
    is_count = window is not None and not isinstance(window, timedelta | np.timedelta64)
    if min_rows is None:
        min_rows = max(window if is_count else coefficients, 1)
    least = options.integer("min_rows", min_rows, 1)
    if is_count and least > window:
        raise ValueError(f"min_rows is {least}, but a window has only {window} rows")
    return least


def _warn_of_short_windows(windows: Windows, n_obs: Array, least: int, coefficients: int) -> None:
    """Warn of full windows that only the default `min_rows` leaves without a fit."""
    ends = np.arange(1, len(n_obs) + 1)
    lengths = ends if windows.lows is None else ends - windows.lows
    counts = n_obs if windows.order is None else n_obs[windows.order]
    if short := np.count_nonzero((lengths >= least) & (counts < least) & (counts >= coefficients)):
        warn(
            f"{short:,} of {len(n_obs):,} fits are NaN because their windows have rows that were "
            "left "
            f"out, and min_rows is by default the whole window; give a min_rows under {least}",
            UserWarning,
        )


def fit_rolling(
    X: Any,
    y: Any,
    window: Any = None,
    *,
    min_rows: int | None = None,
    halflife: Any = None,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    missing: str = "raise",
    statistics: bool = False,
    alpha: float = 0.0,
    n_jobs: int | None = None,
    backend: str = "auto",
) -> Fits:
    """Fit the window that ends at each row.

    Parameters
    ----------
    X : array or frame of shape (rows, features)
        Up to 500 features. A 1-D X is one.
    y : array of shape (rows,)
        The target.
    window : int or timedelta, optional
        A count of rows, or a span (t − window, t] of `time`. By default it is all the rows
        so far.
    min_rows : int, optional
        With fewer usable rows a fit is NaN. By default it is a count `window`, or else the
        count of coefficients.
    halflife : float or timedelta, optional
        A row that lies so many rows back, or so long ago in `time`, has half its weight.
    groups : array or frame, optional
        Labels. A window stays within its group.
    time : array, optional
        The rows are taken in this order, and ties as they are given.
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
        It has a row for each window, in the rows' own order. A dropped row keeps its place.

    Examples
    --------
    >>> fastreg.fit_rolling([0, 1, 2, 3], [0, 1, 3, 6], 2).coef_[:, 0].round(6).tolist()
    [nan, 1.0, 2.0, 3.0]
    """
    require_on_one_machine("fit_rolling", X)
    X, y, sample_weight = as_droppable(missing, X, y, sample_weight)
    rows = to_rows(X, y, sample_weight, labels=Labels(groups=groups))
    intercept, drops, statistics = checked_settings(
        fit_intercept, missing, statistics, rows.features
    )
    reader = rows.backend(backend, n_jobs)
    block = one_block(rows)
    levels = None if groups is None else groups_of(rows, drops, reader)[0]
    strays = None if levels is None else levels.missing()
    if levels is not None and strays is not None:  # They get a group, whose fits are then blanked.
        levels = Levels.numbered(np.where(strays, levels.size, levels.codes), levels.size + 1)
    times, dtype = (None, None) if time is None else _times(time, rows, reader)
    windows = _windows(rows, window, levels, times, dtype, reader)
    windows = _with_halflife(windows, halflife, times, dtype)
    alpha = checked_alpha(alpha, statistics)
    least = _least_rows(min_rows, window, 1 if alpha else rows.features + intercept)
    results = GroupResults.blank(rows.count, rows.features, statistics, has_far_features(block))
    run = partial(reader.fit_windows, block, windows, out=results)
    settings = with_penalty(group_options(block, intercept, drops, least), alpha)
    run_in_range(rows, block, settings, results, run)
    ties = None if times is None else _share_among_ties(results, times, windows)
    if strays is not None:
        for values in results:
            if values is not None:
                values[strays] = np.nan if values.dtype.kind == "f" else 0
    if min_rows is None and (drops or rows.weights):
        _warn_of_short_windows(windows, results.n_obs, least, rows.features + intercept)
    indexes = [each.pandas_index for each in rows.arguments if each.pandas_index is not None]
    fits = fits_of(results, Schema.of(rows), intercept, None, [], WINDOWS)
    assert windows.starts is not None
    return windows_of(fits, indexes[0] if indexes else None, windows.order, windows.starts, ties)
