"""From rows to sums, with as much precision as the data turn out to need."""

from enum import Enum, auto
from functools import partial

from fastreg._backends.protocol import Backend
from fastreg._backends.sums import PROMISE, SINGLE_ERROR, KeptSolution, Sums
from fastreg._base import thresholds
from fastreg._base.twofold import ROUNDOFF
from fastreg._inputs.rows import Rows
from fastreg._inputs.source import Source
from fastreg._moments.algebra import about_origin, merge_any
from fastreg._moments.passes import read_in_range, read_singles, read_sums
from fastreg._moments.refining import Goal, has_rough_residuals, refined

MAX_FEATURES = 10_000
# Scores only choose among penalties, so they need half the digits of a fit.
SCORE_TOLERANCE = PROMISE**0.5


class Need(Enum):
    MERGING = auto()  # The promise must hold whatever rows these are merged with.
    SCORING = auto()  # They will be merged too, but only to compare penalties.
    SOLVING = auto()  # It must hold for least squares on these rows alone.
    REFINING = auto()  # They will be refined, once it is known for what.
    REFINING_RIDGE = auto()  # That will be a ridge, for which float32 may serve.
    PRECISE = auto()


_GOALS = {
    Need.MERGING: Goal(merged_tolerance=PROMISE),
    Need.SCORING: Goal(merged_tolerance=SCORE_TOLERANCE),
    Need.SOLVING: Goal(),
}


def require_room(features: int) -> None:
    if features > MAX_FEATURES:
        raise ValueError(
            f"X has {features:,} features, and the limit is {MAX_FEATURES:,} for whatever needs an "
            "n × n matrix: Moments, partial_fit, Dask, summary and intervals. Fitting rows that "
            "are in memory has no limit"
        )


def is_small(count: int, width: int) -> bool:
    return count * width * (width + 20) <= thresholds.FREE_PRECISION


def is_summed_precisely(rows: Rows) -> bool:
    """Return whether these rows are summed in double-double, whatever they are needed for."""
    is_cheap = is_small(rows.count, rows.features + rows.targets) or rows.count <= rows.features
    return is_cheap or rows.sparse is not None


def _gains_from_singles(rows: Rows) -> bool:
    n = rows.features
    return n >= max(
        thresholds.SINGLE_FEATURES, thresholds.SINGLE_FEATURES_PER_TARGET * rows.targets
    )


def sum_rows(rows: Rows, backend: Backend, need: Need = Need.MERGING) -> Sums:
    n = rows.features
    require_room(n)
    if need is Need.PRECISE or is_summed_precisely(rows):
        return read_in_range(rows, backend, n, True)
    may_be_single = need is Need.REFINING_RIDGE and _gains_from_singles(rows)
    if may_be_single and (single := read_singles(rows, backend)):
        return single
    sums = read_in_range(rows, backend, n, False)
    return good_for(_GOALS[need], rows, sums, backend) if need in _GOALS else sums


def good_for(goal: Goal, rows: Rows, sums: Sums, backend: Backend) -> Sums:
    """Return sums that serve a goal, from any of the same rows."""
    error = sums.relative_error().max()
    if not sums.n_rows or error < ROUNDOFF:
        return sums
    rows = rows if sums.units.are_plain else rows.in_units(sums.units)
    has_room = not goal.alpha or sums.units.with_room_for_ridge(goal.alpha) is sums.units
    found = refined(rows, sums, goal, backend) if has_room else None
    if has_room and not found and error > SINGLE_ERROR / 2:
        found = refined(rows, read_sums(rows, backend, sums.features, False), goal, backend)
    return found or read_sums(rows, backend, sums.features, True)


def sum_columns(rows: Rows, backend: Backend) -> Sums:
    """Return means and squares, without cross-products."""
    return read_in_range(rows, backend, 0, False)


def _sum_part(backend: Backend, need: Need, rows: Rows) -> Sums | None:
    return sum_rows(rows, backend, need) if rows.count else None


def sum_source(source: Source, backend: Backend, need: Need = Need.MERGING) -> Sums | None:
    """Return the sums of every part, to be solved; or None if no part has any rows."""
    need = Need.SOLVING if need is Need.MERGING and source.only_part is not None else need
    return source.reduce(partial(_sum_part, backend, need), partial(merge_any, backend))


def if_precise_enough(sums: Sums, intercept: bool, backend: Backend) -> Sums | None:
    """Return sums that were made in float64, with their solution, or None if they fall short."""
    inside = sums if intercept else about_origin(sums)
    found = backend.solve(inside, None, sums.n_rows - intercept)
    if not found or found.non_unique or found.error > PROMISE or has_rough_residuals(inside, found):
        return None
    return sums._replace(solved=KeptSolution(sums.cross, 0.0, intercept, found))
