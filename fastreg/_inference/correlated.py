"""Covariances for errors that are correlated within clusters, or over time."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.problems import ScoreModel
from fastreg._backends.protocol import Backend
from fastreg._base import thresholds
from fastreg._base.twofold import Twofold
from fastreg._base.types import Array, Floats
from fastreg._base.units import Units
from fastreg._inference.covariance import FittedRows, Meat
from fastreg._inference.same_rows import require_same_rows
from fastreg._inference.totals import (
    Scored,
    Scoring,
    add_scored,
    is_whole_sparse,
    residuals_of,
    sparse_totals,
    total_scores,
)
from fastreg._inputs.arrays import from_array
from fastreg._inputs.checks import to_argument
from fastreg._inputs.coded_matrix import coded_part
from fastreg._inputs.labels import weighted_rows_and_labels
from fastreg._inputs.rows import Rows
from fastreg._inputs.source import Source
from fastreg._levels.calendars import Calendar, calendar_of, places_in_time
from fastreg._levels.levels import Levels
from fastreg._levels.levels import combinations as combinations_of
from fastreg._levels.tally import settled
from fastreg._moments.algebra import about_origin, in_units
from fastreg._moments.passes import read_in_range

MAX_WAYS = 3

_NOTHING = Scored([], 0, 0.0)


def outer_products(matrix: Any, backend: Backend, weights: Floats | None = None) -> Twofold:
    """Return Σ w·v vᵀ over the rows."""
    size = matrix.shape[1]
    if not matrix.shape[0]:
        return Twofold.zeros(size, size)
    rows = Rows(
        to_argument("X", matrix), None, None if weights is None else from_array("w", weights)
    )
    try:
        sums = about_origin(read_in_range(rows, backend, size, False))
    except ValueError:  # Some total has overflowed.
        return Twofold.of(np.full((size, size), np.nan))
    return Twofold(in_units(sums, Units.plain(size, 0)).cross)


def small_sample_factor(groups: int, n_rows: int, df_residual: int) -> np.float64:
    return np.float64(groups / (groups - 1) * (n_rows - 1) / max(df_residual, 1))


def _ways(count: int) -> list[tuple[int, ...]]:
    return [way for size in range(1, count + 1) for way in combinations(range(count), size)]


def _groupings(rows: Rows, backend: Backend) -> tuple[Rows, list[list[Levels]]]:
    """Return the rows that have weight, and the clusters of each way."""
    rows, labels = weighted_rows_and_labels(rows, backend)
    if len(labels.clusters) > MAX_WAYS:
        raise ValueError(f"cluster has {len(labels.clusters)} columns, and the limit is {MAX_WAYS}")
    return rows, [[labels.clusters[k] for k in way] for way in _ways(len(labels.clusters))]


def _cluster_part(scoring: Scoring, rows: Rows) -> Scored:
    if not rows.count:
        return _NOTHING
    rows, groupings = _groupings(rows, scoring.backend)
    return total_scores(rows, groupings, scoring) if rows.count else _NOTHING


class _Way(NamedTuple):
    """One way of clustering: the outer products of its clusters' totals, and their count."""

    products: Twofold
    n_clusters: int
    scored: Scored


def _ways_of(scored: Scored, backend: Backend) -> list[_Way]:
    require_same_rows(scored.n_rows)
    totals = [settled(tally, backend).sums for tally in scored.tallies]
    return [
        _Way(outer_products(each, backend), len(each), scored._replace(tallies=[]))
        for each in totals
    ]


def _sparse_way(rows: Rows, levels: Levels, scoring: Scoring) -> _Way:
    model = scoring.model
    residuals = residuals_of(rows, scoring)
    scores = rows.weight_vector() * residuals
    totals, shift = sparse_totals(rows, scores, levels, model.shift[: rows.features])
    about_zero = outer_products(totals, scoring.backend)
    shift = np.append(0, shift)
    rows_shifted = about_zero - about_zero[:1] * shift[:, None]
    products = rows_shifted - rows_shifted[:, :1] * shift
    scored = Scored([], rows.count, float(np.einsum("i,i", scores, residuals)))
    return _Way(products[np.ix_(model.regressors, model.regressors)], levels.size, scored)


def _is_vast(rows: Rows, levels: Levels) -> bool:
    """Return whether a dense table of the totals would cost more than a sparse one."""
    most = thresholds.MOST_TOTALS
    if part := coded_part(rows):
        stored = rows.count * (len(part.places) + len(part.blocks))
        most = max(most, thresholds.TOTALS_PER_VALUE * stored)
    return levels.size * rows.features > most


def _whole_way(rows: Rows, grouping: list[Levels], scoring: Scoring) -> _Way:
    """Sum one way for rows in memory, without holding a vast table of totals."""
    backend = scoring.backend
    levels = combinations_of(grouping, backend)[1] if len(grouping) > 1 else grouping[0]
    if _is_vast(rows, levels) and not scoring.model.precise:
        prepared = scoring.prepared(rows)
        if is_whole_sparse(prepared):
            return _sparse_way(prepared, levels, scoring)
    return _ways_of(total_scores(rows, [[levels]], scoring), backend)[0]


def _read_ways(source: Source, scoring: Scoring) -> list[_Way]:
    backend = scoring.backend
    if source.only_part is None or not source.only_part.count or scoring.model.precise:
        scored = source.reduce(partial(_cluster_part, scoring), partial(add_scored, backend))
        return _ways_of(scored, backend)
    rows, groupings = _groupings(source.only_part, backend)
    require_same_rows(rows.count)
    return [_whole_way(rows, grouping, scoring) for grouping in groupings]


class Clustered:
    """M₁, or M₁ + M₂ − M₁₂, and so on. `nested` counts the absorbed levels that K leaves out."""

    power = 0

    def __init__(self, names: Sequence[str] = (), nested: int = 0) -> None:
        self.names = names
        self.nested = nested

    def meat(self, fitted: FittedRows, model: ScoreModel, units: Units, df_residual: int) -> Meat:
        found = _read_ways(fitted.source, Scoring(model, units, fitted.schema, fitted.backend))
        scored = found[0].scored
        matrix = Twofold.zeros(len(model.regressors), len(model.regressors))
        counts = []
        singles = []
        for way, (products, count, _) in zip(_ways(len(found).bit_length()), found, strict=True):
            matrix = matrix + products if len(way) % 2 else matrix - products
            if len(way) == 1:
                counts.append(count)
                singles.append(products)
        if (groups := min(counts)) < 2:
            which = f" of {self.names[counts.index(groups)]!r}" if self.names else ""
            raise ValueError(f"every row is in one cluster{which}; errors need at least two")
        sizes = [f"{count:,} clusters" for count in counts]
        described = [f"{size} of {name}" for size, name in zip(sizes, self.names, strict=False)]
        n_obs = scored.n_rows + fitted.schema.repeats
        factor = small_sample_factor(groups, n_obs, df_residual + self.nested)
        return Meat(
            matrix * factor,
            groups - 1,
            scored.n_rows,
            scored.rss,
            name="clustered",
            detail=" and ".join(described or sizes),
            n_clusters=counts,
            is_of_totals=True,
            factor=factor,
            ways=tuple(
                products * small_sample_factor(count, n_obs, df_residual + self.nested)
                for products, count in zip(singles, counts, strict=True)
                if len(counts) > 1
            ),
        )


def bartlett_products(scores: Floats, places: Array, lags: int, backend: Backend) -> Twofold:
    """Return Σᵢⱼ max(1 − |placeᵢ − placeⱼ|/(lags + 1), 0)·sᵢsⱼᵀ, for rising places.

    That weight is the share of the windows of lags + 1 places that hold both rows. So this is the
    mean outer product of the windows' sums, and its cost does not grow with the lags.
    """
    width = lags + 1
    size = scores.shape[1]
    running = np.zeros((len(scores) + 1, size))
    np.cumsum(scores, axis=0, out=running[1:])
    edges = np.sort(np.concatenate([places, places + width]), kind="stable")
    lengths = np.diff(edges)
    edges = edges[:-1][lengths > 0]
    shares = lengths[lengths > 0] / width
    highs = np.searchsorted(places, edges, "right")
    lows = np.searchsorted(places, edges - width, "right")
    total = Twofold.zeros(size, size)
    step = max(thresholds.WINDOW_VALUES // size, size)
    for start in range(0, len(edges), step):
        here = slice(start, start + step)
        windows = running.take(highs[here], 0) - running.take(lows[here], 0)
        total = total + outer_products(windows, backend, shares[here])
    return total


def _period_part(scoring: Scoring, rows: Rows) -> Scored:
    if not rows.count:
        return _NOTHING
    rows, labels = weighted_rows_and_labels(rows, scoring.backend)
    grouping = [labels.time] if labels.unit is None else [labels.unit, labels.time]
    return total_scores(rows, [grouping], scoring) if rows.count else _NOTHING


class _Series(NamedTuple):
    """Of consecutive rows: their meat, and the scores that can pair with other parts'."""

    matrix: Twofold
    head: Floats
    tail: Floats
    n_rows: int
    rss: float


def _of_rows(scores: Floats, lags: int, backend: Backend) -> Twofold:
    return bartlett_products(scores, np.arange(len(scores)), lags, backend)


def _series_part(lags: int, scoring: Scoring, rows: Rows) -> _Series | None:
    if rows.count:
        rows = weighted_rows_and_labels(rows, scoring.backend)[0]
    if not rows.count:
        return None
    order = np.arange(rows.count, dtype=np.int32)
    scored = total_scores(rows, [[Levels.numbered(order, rows.count)]], scoring)
    scores = settled(scored.tallies[0], scoring.backend).sums
    ends = scores[:lags].copy(), scores[max(len(scores) - lags, 0) :].copy()
    return _Series(_of_rows(scores, lags, scoring.backend), *ends, rows.count, scored.rss)


def _join_series(
    lags: int, backend: Backend, a: _Series | None, b: _Series | None
) -> _Series | None:
    if a is None or b is None:
        return a or b
    both, before, after = (
        _of_rows(each, lags, backend) for each in (np.vstack([a.tail, b.head]), a.tail, b.head)
    )
    head = np.vstack([a.head, b.head])[:lags]
    tail = np.vstack([a.tail, b.tail])
    matrix = a.matrix + b.matrix + both - before - after
    return _Series(
        matrix, head, tail[max(len(tail) - lags, 0) :], a.n_rows + b.n_rows, a.rss + b.rss
    )


def default_lags(periods: int) -> int:
    return int(np.sqrt(np.sqrt(periods)))


# The meat, the counts of periods and of lags, the rows' totals, and the step in words.
_Read = tuple[Twofold, int, int, Scored, str]


class Lagged:
    """Newey-West pairs the rows of a unit; Driscoll-Kraay first totals each period.

    Without a time, each row is a period.
    """

    power = 0

    def __init__(
        self, cov: str, lags: int | None, has_time: bool, n_rows: int, step: Calendar | None
    ) -> None:
        self.cov = cov
        self.lags = lags
        self.has_time = has_time
        self.n_rows = n_rows
        self.step = step

    def meat(self, fitted: FittedRows, model: ScoreModel, units: Units, df_residual: int) -> Meat:
        scoring = Scoring(model, units, fitted.schema, fitted.backend)
        read = self._by_period if self.has_time else self._by_row
        matrix, periods, lags, scored, step = read(fitted, scoring)
        if periods < 2:
            raise ValueError(f"every row is in one period, and cov={self.cov!r} needs at least two")
        factor = small_sample_factor(periods, scored.n_rows, df_residual)
        return Meat(
            matrix * factor,
            periods - 1,
            scored.n_rows,
            scored.rss,
            name="Newey-West" if self.cov == "HAC" else "Driscoll-Kraay",
            detail=f"{lags:,} {'lag' if lags == 1 else 'lags'}, {periods:,} periods",
            is_of_totals=self.cov == "DK",
            factor=factor,
            step=step,
        )

    def _by_row(self, fitted: FittedRows, scoring: Scoring) -> _Read:
        lags = default_lags(self.n_rows) if self.lags is None else self.lags
        merge = partial(_join_series, lags, scoring.backend)
        series = fitted.source.reduce(partial(_series_part, lags, scoring), merge)
        scored = Scored([], series.n_rows, series.rss) if series else _NOTHING
        require_same_rows(scored.n_rows)
        assert series is not None
        return series.matrix, series.n_rows, lags, scored, ""

    def _by_period(self, fitted: FittedRows, scoring: Scoring) -> _Read:
        backend = scoring.backend
        scored = fitted.source.reduce(partial(_period_part, scoring), partial(add_scored, backend))
        require_same_rows(scored.n_rows)
        (*units, times), sums = settled(scored.tallies[0], backend)
        unit = units[0] if units else None
        calendar = None
        own = np.arange(times.size)
        if self.lags != 0 or self.step:  # With no lags, the periods need no order.
            calendar = calendar_of(times, unit, self.step)
            own, period = places_in_time(calendar, times.columns, backend)
            own //= period  # Fiscal years that end in different months are one period.
        n_periods = len(np.unique(own))
        lags = default_lags(n_periods) if self.lags is None else self.lags
        places = own[times.codes]
        if unit:  # They are set so far apart that no window holds two.
            if (stride := int(own.max()) + lags + 2) * unit.size >= 2**62:
                raise ValueError(
                    "the lags reach too far for so fine a time; round it, or give step"
                )
            places += unit.codes * np.int64(stride)
        if (places[1:] < places[:-1]).any():
            order = np.argsort(places)
            places = places[order]
            sums = sums[order]
        # Quarters that are spelled as months, say, are always some steps apart.
        if lags and not self.step and n_periods > 2 and np.gcd.reduce(own - own[0]) > lags:
            raise ValueError(
                f"no two times are within {lags:,} steps of {calendar}, so the lags would pair no "
                "rows; give step, or lags=0"
            )
        if self.cov == "HAC" and (len(sums) < scored.n_rows or not np.diff(places).all()):
            repeated = "a unit has two rows at one time" if units else "two rows have one time"
            remedy = "use cov='DK'" if units else "give unit, or use cov='DK'"
            raise ValueError(f"{repeated}, so cov='HAC' cannot order them; {remedy}")
        products = bartlett_products(sums, places, lags, backend)
        return products, n_periods, lags, scored, str(calendar or "")
