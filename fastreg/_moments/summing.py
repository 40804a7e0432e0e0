"""From rows to sums, with as much precision as the data turn out to need."""

from enum import Enum, auto
from functools import partial

from fastreg._backends.problems import Solution, WeakColumns
from fastreg._backends.protocol import Backend
from fastreg._backends.sums import FAST_ERROR, PROMISE, Sums
from fastreg._base import thresholds
from fastreg._inputs.rows import Rows
from fastreg._inputs.source import Source
from fastreg._moments.algebra import about_origin, merge_any
from fastreg._moments.cancellation import restore_residuals, restore_weak_columns
from fastreg._moments.passes import read_in_range, read_sums

MAX_FEATURES = 10_000
# With fewer, a precise read is cheap, and is worth it where it would add several digits.
FEW_FEATURES = 16
# Restoring a weak column costs about what a precise read of this many rows does.
ROWS_PER_WEAK_COLUMN = 20
# Residual squares below this share of a target's are the rounding of its values.
LOST_RESIDUALS = 1e-27


class Need(Enum):
    MERGING = auto()  # The promise must hold whatever rows these are merged with.
    SOLVING = auto()  # They will be solved, and can be read again if that falls short.
    PRECISE = auto()


def require_room(features: int) -> None:
    if features > MAX_FEATURES:
        raise ValueError(
            f"X has {features:,} features, and the limit is {MAX_FEATURES:,} for whatever needs an "
            "n × n matrix: Moments, partial_fit, Dask, summary and intervals. Fitting rows that "
            "are in memory has no limit"
        )


def is_small(count: int, width: int) -> bool:
    return count * width * (width + 20) <= thresholds.FREE_PRECISION


def has_rough_residuals(sums: Sums, found: Solution) -> bool:
    """Return whether the residual squares may miss the promise. `found` is in the sums' units."""
    n = sums.features
    rss_error = sums.error[n:] + found.theta[:, 1:] ** 2 @ sums.error[:n]
    return bool((rss_error > PROMISE * found.rss + LOST_RESIDUALS * sums.squares[0, n:]).any())


def _are_worth_restoring(weak: WeakColumns, features: int, count: int) -> bool:
    is_cheaper = features < FEW_FEATURES or ROWS_PER_WEAK_COLUMN * len(weak.columns) <= count
    return is_cheaper and (features >= FEW_FEATURES or weak.error <= PROMISE / 100)


def sum_rows(rows: Rows, backend: Backend, need: Need = Need.MERGING) -> Sums:
    n = rows.features
    require_room(n)
    precise = need is Need.PRECISE or is_small(rows.count, n + rows.targets) or rows.count <= n
    precise |= rows.sparse is not None
    sums = read_in_range(rows, backend, n, precise)
    if precise or not sums.n_rows:
        return sums
    rows = rows if sums.units.are_plain else rows.in_units(sums.units)
    found = backend.solve(sums, None, sums.n_rows - 1, stop_at_weak=True)
    if isinstance(found, WeakColumns) and _are_worth_restoring(found, n, rows.count):
        sums = restore_weak_columns(rows, sums, found, backend)
        found = backend.solve(sums, None, sums.n_rows - 1)
        # The estimate leans on large slopes, which more rows may shrink.
        if isinstance(found, Solution) and need is Need.MERGING:
            found = found if found.sensitivity * FAST_ERROR**0.5 <= PROMISE else None
    if not isinstance(found, Solution) or found.error > PROMISE:
        return read_sums(rows, backend, n, True)
    if has_rough_residuals(sums, found):
        if found.sensitivity:  # Weak columns' slopes would cancel in a float64 sweep.
            return read_sums(rows, backend, n, True)
        return restore_residuals(rows, sums, found.theta, backend)
    return Sums(*sums[:-1], (sums.cross, found))


def sum_columns(rows: Rows, backend: Backend) -> Sums:
    """Return means and squares, without cross-products."""
    return read_in_range(rows, backend, 0, False)


def _sum_part(backend: Backend, need: Need, rows: Rows) -> Sums | None:
    return sum_rows(rows, backend, need) if rows.count else None


def sum_source(source: Source, backend: Backend, need: Need = Need.MERGING) -> Sums | None:
    """Return the sums of every part from one read, or None if no part has any rows."""
    return source.reduce(partial(_sum_part, backend, need), partial(merge_any, backend))


def if_precise_enough(sums: Sums, intercept: bool, backend: Backend) -> Sums | None:
    """Return sums that were made in float64, with their solution, or None if they fall short."""
    inside = sums if intercept else about_origin(sums)
    found = backend.solve(inside, None, sums.n_rows - intercept)
    if (
        not isinstance(found, Solution)
        or found.non_unique
        or found.error > PROMISE
        or has_rough_residuals(inside, found)
    ):
        return None
    return sums._replace(solved=(sums.cross, found)) if intercept else sums
