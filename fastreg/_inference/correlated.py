"""Covariances for errors that are correlated within clusters, or over time."""

from __future__ import annotations

from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fastreg._backends.problems import ScoreModel
from fastreg._backends.protocol import Backend
from fastreg._base.twofold import Twofold
from fastreg._base.types import Array, Floats
from fastreg._base.units import Units
from fastreg._inference.covariance import Meat, Reading
from fastreg._inference.totals import Scored, Scoring, add_scored, total_scores
from fastreg._inputs.arrays import from_array
from fastreg._inputs.labels import Labels, labelled_rows
from fastreg._inputs.rows import Rows
from fastreg._moments.algebra import about_origin, in_units
from fastreg._moments.reading import read_in_range
from fastreg._moments.tally import settled

MAX_WAYS = 3
# Values of a series whose windows are summed at a time.
WINDOW_VALUES = 1 << 20

_NOTHING = Scored([], 0, 0.0)


def outer_products(matrix: Floats, backend: Backend, weights: Floats | None = None) -> Twofold:
    """Σ w·v vᵀ over the rows."""
    size = matrix.shape[1]
    if not (len(matrix) and np.isfinite(matrix.sum())):
        return Twofold.of(np.full((size, size), np.nan if len(matrix) else 0.0))
    rows = Rows(
        from_array("scores", matrix), None, None if weights is None else from_array("w", weights)
    )
    sums = about_origin(read_in_range(rows, backend, size, False))
    return Twofold(in_units(sums, Units.plain(size, 0)).cross)


def _small_sample_factor(groups: int, n_rows: int, df_residual: int) -> np.float64:
    return np.float64(groups / (groups - 1) * (n_rows - 1) / max(df_residual, 1))


def _ways(count: int) -> list[tuple[int, ...]]:
    return [way for size in range(1, count + 1) for way in combinations(range(count), size)]


def _cluster_part(given: int, scoring: Scoring, rows: Rows) -> Scored:
    if not rows.count:
        return _NOTHING
    rows, labels = labelled_rows(rows, ["cluster"] * given, scoring.backend)
    if len(labels) > MAX_WAYS:
        raise ValueError(f"cluster has {len(labels)} columns, and the limit is {MAX_WAYS}")
    groupings = [[labels[k] for k in way] for way in _ways(len(labels))]
    return total_scores(rows, groupings, scoring) if rows.count else _NOTHING


def _require_rows(scored: Scored) -> None:
    if not scored.n_rows:
        raise ValueError("X, y and sample_weight are not the rows that the model was fitted on")


class Clustered:
    """M₁, or M₁ + M₂ − M₁₂, and so on. `nested` counts the absorbed levels that K leaves out."""

    power = 0

    def __init__(self, given: int, names: list[str] | None = None, nested: int = 0) -> None:
        self.given = given
        self.names = names
        self.nested = nested

    def meat(self, reading: Reading, model: ScoreModel, units: Units, df_residual: int) -> Meat:
        backend = reading.backend
        per_part = partial(
            _cluster_part, self.given, Scoring(model, units, reading.schema, backend)
        )
        scored = reading.source.reduce(per_part, partial(add_scored, backend))
        _require_rows(scored)
        matrix = Twofold.zeros(*[len(model.regressors)] * 2)
        counts = []
        for way, tally in zip(_ways(len(scored.tallies).bit_length()), scored.tallies, strict=True):
            totals = settled(tally, backend).sums
            products = outer_products(totals, backend)
            matrix = matrix + (products if len(way) % 2 else -products)
            counts += [len(totals)] * (len(way) == 1)
        if (groups := min(counts)) < 2:
            of = f" {self.names[counts.index(groups)]!r}" if self.names else ""
            raise ValueError(
                f"every row is in one cluster{' of' * bool(of)}{of}; errors need at least two"
            )
        sizes = [f"{count:,} clusters" for count in counts]
        described = [
            f"{size} of {name}" for size, name in zip(sizes, self.names or (), strict=False)
        ]
        return Meat(
            matrix * _small_sample_factor(groups, scored.n_rows, df_residual + self.nested),
            groups - 1,
            scored.n_rows,
            scored.rss,
            name="clustered",
            detail=" and ".join(described or sizes),
            n_clusters=counts,
        )


def bartlett_products(scores: Floats, places: Array, lags: int, backend: Backend) -> Twofold:
    """Σᵢⱼ max(1 − |placeᵢ − placeⱼ|/(lags + 1), 0)·sᵢsⱼᵀ, for rising places.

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
    step = max(WINDOW_VALUES // size, size)
    for start in range(0, len(edges), step):
        here = slice(start, start + step)
        windows = running.take(highs[here], 0) - running.take(lows[here], 0)
        total = total + outer_products(windows, backend, shares[here])
    return total


def _period_part(names: list[str], scoring: Scoring, rows: Rows) -> Scored:
    if not rows.count:
        return _NOTHING
    rows, labels = labelled_rows(rows, names, scoring.backend)
    return total_scores(rows, [labels], scoring) if rows.count else _NOTHING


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
    rows = labelled_rows(rows, [], scoring.backend)[0] if rows.count else rows
    if not rows.count:
        return None
    order = np.arange(rows.count, dtype=np.int32)
    scored = total_scores(rows, [[Labels([order], order)]], scoring)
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


class Lagged:
    """Newey-West pairs the rows of a unit; Driscoll-Kraay first totals each period.

    `labels` name the rows' labels: the unit if there is one, and the time if there is one.
    """

    power = 0

    def __init__(self, cov: str, lags: int | None, labels: list[str], n_rows: int) -> None:
        self.cov = cov
        self.lags = lags
        self.labels = labels
        self.n_rows = n_rows

    def meat(self, reading: Reading, model: ScoreModel, units: Units, df_residual: int) -> Meat:
        scoring = Scoring(model, units, reading.schema, reading.backend)
        read = self._by_period if self.labels else self._by_row
        matrix, periods, lags, scored = read(reading, scoring)
        if periods < 2:
            raise ValueError(f"every row is in one period, and cov={self.cov!r} needs at least two")
        return Meat(
            matrix * _small_sample_factor(periods, scored.n_rows, df_residual),
            periods - 1,
            scored.n_rows,
            scored.rss,
            name="Newey-West" if self.cov == "HAC" else "Driscoll-Kraay",
            detail=f"{lags:,} lag{'s' * (lags != 1)}, {periods:,} periods",
        )

    def _by_row(self, reading: Reading, scoring: Scoring) -> tuple[Twofold, int, int, Scored]:
        lags = default_lags(self.n_rows) if self.lags is None else self.lags
        merge = partial(_join_series, lags, scoring.backend)
        series = reading.source.reduce(partial(_series_part, lags, scoring), merge)
        scored = Scored([], series.n_rows, series.rss) if series else _NOTHING
        _require_rows(scored)
        assert series is not None
        return series.matrix, series.n_rows, lags, scored

    def _by_period(self, reading: Reading, scoring: Scoring) -> tuple[Twofold, int, int, Scored]:
        backend = scoring.backend
        per_part = partial(_period_part, self.labels, scoring)
        scored = reading.source.reduce(per_part, partial(add_scored, backend))
        _require_rows(scored)
        labels, sums = settled(scored.tallies[0], backend)
        if self.cov == "HAC" and len(sums) < scored.n_rows:
            repeated = (
                "a unit has two rows at one time" if len(labels) > 1 else "two rows have one time"
            )
            remedy = "" if len(labels) > 1 else "give unit, or "
            raise ValueError(f"{repeated}, so cov='HAC' cannot order them; {remedy}use cov='DK'")
        periods = labels[-1].size
        lags = default_lags(periods) if self.lags is None else self.lags
        # Units are set so far apart that no window holds two.
        places = labels[-1].codes.astype(np.int64)
        if len(labels) > 1:
            places += labels[0].codes * np.int64(periods + lags + 1)
        return bartlett_products(sums, places, lags, backend), periods, lags, scored
