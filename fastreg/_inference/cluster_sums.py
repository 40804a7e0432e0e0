"""Each cluster's share of the normal equation, from which it can be left out or given a sign."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg._backends.groupings import GroupOptions, GroupResults
from fastreg._backends.problems import ScoreModel
from fastreg._backends.protocol import Backend
from fastreg._base import thresholds
from fastreg._base.twofold import Twofold
from fastreg._base.types import Floats
from fastreg._base.units import Units
from fastreg._effects.dummies import Nesting, means_by_cell, with_dummies
from fastreg._inference.bread import Bread
from fastreg._inference.covariance import FittedRows
from fastreg._inference.same_rows import AGREEMENT, require_same_rows, residual_slack
from fastreg._inputs.arrays import from_array
from fastreg._inputs.conversion import fits_float64
from fastreg._inputs.labels import weighted_rows_and_labels
from fastreg._inputs.rows import Labels, Rows
from fastreg._inputs.schema import Schema
from fastreg._inputs.source import Source
from fastreg._levels.levels import Levels
from fastreg._levels.lookup import Lookup
from fastreg._levels.tally import LevelTotals, Tally, add_tallies, settled

MAX_CLUSTERS = 100_000
MAX_CLUSTER_COLUMNS = 500
# The clusters times the square of the columns.
MAX_CLUSTER_VALUES = 10**8
# Beyond this variance inflation, or under this share of residuals, each row is whitened first.
MAX_RAW_INFLATION = 1e3
LEAST_RAW_RESIDUALS = 1e-5
# As a share of the largest: a smaller eigenvalue of the sums is the rounding of a zero.
NO_INFORMATION = 1e-10


class ClusterSums(NamedTuple):
    """They are in coordinates in which the Gram matrices add up to the identity."""

    # It yields the raw sums of some clusters at a time, each of which has the residual last.
    read: Callable[[], Iterable[Floats]]
    basis: Floats  # It takes those to the coordinates.
    missed: Floats  # The total of the scores, which the fit had left to the effects' tolerance.
    to_white: Floats  # It takes coefficients in the coordinates to the bread's white ones.
    n_clusters: int

    def chunks(self) -> Iterator[tuple[Floats, Floats]]:
        """Yield the Gram matrices and the scores of some clusters at a time."""
        for raw in self.read():
            grams = self.basis.T @ raw[:, :-1, :-1] @ self.basis
            yield grams, raw[:, -1, :-1] @ self.basis - grams @ self.missed


class _Coordinates(NamedTuple):
    """The regressors in white coordinates, and then the residual, are mixing·(z − centre)."""

    centre: Twofold  # of z = [1, x, y]
    mixing: Floats

    def with_more(self, count: int) -> _Coordinates:
        """Return the same for rows that have further features, which are taken as they are."""
        size, width = self.mixing.shape
        mixing = np.insert(self.mixing, [size - 1] * count, 0, axis=0)
        mixing = np.insert(mixing, [width - 1] * count, 0, axis=1)
        mixing[size - 1 : -1, width - 1 : -1] = np.eye(count)
        return _Coordinates(
            Twofold(np.insert(self.centre.parts, [width - 1] * count, 0, axis=1)), mixing
        )


def _require_room(clusters: int, columns: int) -> None:
    if clusters > MAX_CLUSTERS:
        raise ValueError(
            f"there are {clusters:,} clusters, and the limit for CR2, CR3 and the wild test is "
            f"{MAX_CLUSTERS:,}; with so many, cov='cluster' is nearly the same"
        )
    if columns > MAX_CLUSTER_COLUMNS or clusters * columns**2 > MAX_CLUSTER_VALUES:
        raise ValueError(
            f"the terms, and the effects that are not nested in the clusters, make {columns:,} "
            f"columns; the limit for CR2, CR3 and the wild test is {MAX_CLUSTER_COLUMNS}, and "
            f"{MAX_CLUSTER_VALUES:,} for the clusters times its square"
        )


def _decoded(fitted: FittedRows, rows: Rows) -> Rows:
    """Return the rows that have weight, with the levels of their one cluster."""
    if not rows.count:
        return rows
    fitted.schema.joined(Schema.of(rows), "the model")
    kept, labels = weighted_rows_and_labels(rows, fitted.backend)
    if len(labels.clusters) != 1:
        raise ValueError("CR2 and CR3 need cluster, with just one column")
    _require_room(labels.clusters[0].size, rows.features)
    labels = rows.labels._replace(clusters=labels.clusters)
    return Rows(rows.X, rows.y, rows.weights, selection=kept.selection, labels=labels)


def _whitened(model: ScoreModel, units: Units, backend: Backend, rows: Rows) -> Rows:
    """Return the regressors in white coordinates, with the residual as the target."""
    white = np.empty((len(model.regressors), rows.count))
    rows = rows.in_units(units)
    weights = rows.weight_vector() if rows.count else np.empty(0)
    for start, block in rows.blocks(bounded=True) if rows.count else ():
        here = slice(start, start + block.n_rows)
        own = np.empty((2, len(white), block.n_rows))
        white[0, here] = backend.score_rows(block, model, own)[1] / weights[here]
        white[1:, here] = own[0, 1:]
    arguments = from_array("X", white[1:].T), from_array("y", white[0]), from_array("w", weights)
    return Rows(*arguments, labels=rows.labels)


def _in_white(
    bread: Bread, target: int, rows: Source, backend: Backend
) -> tuple[Source, _Coordinates]:
    is_raw = (
        bread.inflation < MAX_RAW_INFLATION
        and bread.rss[target] > LEAST_RAW_RESIDUALS * bread.sums.squares[0, -1]
        and bread.sums.units.are_plain
        and len(bread.rss) == 1
    )
    model = bread.score_model(target, not is_raw)
    assert model.whitener is not None
    size = len(model.regressors)
    if not is_raw:
        mixing = np.eye(size + 1)
        mixing[0, 0] = model.whitener[0, 0, 0]
        rows = rows.map(partial(_whitened, model, bread.sums.units, backend))
        return rows, _Coordinates(Twofold.zeros(size + 1), mixing)
    mixing = np.zeros((size + 1, len(model.shift) + 1))
    mixing[:-1, model.regressors] = model.whitener[0]
    mixing[-1] = model.combination[0]
    return rows, _Coordinates(Twofold.of(np.append(0, model.shift)), mixing)


def _sum_clusters(columns: _Coordinates, backend: Backend, rows: Rows) -> Tally:
    tally: Tally = ()
    for start, block in rows.blocks() if rows.count else ():
        (levels,) = rows.labels.clusters
        if block.n_rows < rows.count:
            levels = levels.take(slice(start, start + block.n_rows))
        k = rows.features + 2
        _require_room(levels.size, k - 1)
        precise = not all(map(fits_float64, block.arrays))
        settings = GroupOptions(True, False, 0, precise, np.ones(k), np.array(block.epsilon))
        sums = np.zeros((2, levels.size, k + 1, k))
        codes = levels.codes if levels.starts is None else None
        blank = GroupResults.blank(levels.size, rows.features, False, False)
        if backend.fit_groups(block, codes, levels.starts, settings, blank, sums):
            rows.refuse_bad_values()
        lower = np.tril(sums[0, :, 1:])
        products = lower + np.tril(lower, -1).swapaxes(1, 2)
        # Each cluster was summed about its own first row.
        mixing = np.repeat(columns.mixing[None], levels.size, axis=0)
        mixing[:, :, 0] += (Twofold(sums[:, :, 0]) - columns.centre).hi @ columns.mixing.T
        grams = (mixing @ products @ mixing.swapaxes(1, 2)).reshape(levels.size, -1)
        own = LevelTotals([Levels.one_row_each(levels.columns)], grams)
        tally = add_tallies(backend, tally, (own,))
    return tally


def _grams(rows: Source, columns: _Coordinates, backend: Backend) -> tuple[Lookup, Floats]:
    tally = rows.reduce(partial(_sum_clusters, columns, backend), partial(add_tallies, backend))
    require_same_rows(tally)
    (levels,), grams = settled(tally, backend)
    size = len(columns.mixing)
    _require_room(len(grams), size - 1)
    names = [values.take(levels.codes) for values in levels.columns]
    return Lookup(names), grams.reshape(-1, size, size)


def _grams_by_cell(
    rows: Source, columns: _Coordinates, nesting: Nesting, backend: Backend
) -> Floats:
    """Return the sums with dummies, whose products follow from the means of each cell."""
    wider = columns.with_more(nesting.count_dummies())
    of_cells, grams = _grams(
        with_dummies(means_by_cell(rows, backend), nesting, backend), wider, backend
    )
    of_rows, own = _grams(rows, columns, backend)
    places = np.r_[: len(columns.mixing) - 1, -1]
    grams[np.ix_(of_cells.find(of_rows.columns), places, places)] = own
    return grams


def _chunks_of_grams(rows: Rows, columns: _Coordinates, backend: Backend) -> Iterator[Floats]:
    (levels,) = rows.labels.clusters
    order, starts = backend.order_by_code(levels.codes, levels.size, None)
    step = max(thresholds.CLUSTER_CHUNK_VALUES // len(columns.mixing) ** 2, 1)
    for first in range(0, levels.size, step):
        chosen = order[starts[first] : starts[min(first + step, levels.size)]]
        codes = levels.codes[chosen] - first
        labels = Labels(clusters=(Levels.numbered(codes, int(codes[-1]) + 1),))
        is_whole = isinstance(rows.selection, range)
        selection = chosen if is_whole else np.asarray(rows.selection)[chosen]
        yield _grams(Rows(*rows.arguments, selection=selection, labels=labels), columns, backend)[1]


def _reader_of_grams(
    rows: Source, columns: _Coordinates, nesting: Nesting | None, backend: Backend
) -> Callable[[], Iterable[Floats]]:
    """Return what gives each cluster's sums, with dummies for the effects that are not nested."""
    count = nesting.count_dummies() if nesting else 0
    size = len(columns.mixing) + count
    clusters = 1 if rows.only_part is None else rows.only_part.labels.clusters[0].size
    _require_room(clusters, size - 1)
    are_few = clusters * size**2 <= thresholds.CLUSTER_CHUNK_VALUES
    if nesting and count and nesting.has_few_cells and are_few:
        return partial(iter, [_grams_by_cell(rows, columns, nesting, backend)])
    if nesting and count:
        rows = with_dummies(rows, nesting, backend)
        columns = columns.with_more(count)
    if are_few or rows.only_part is None:
        return partial(iter, [_grams(rows, columns, backend)[1]])
    return partial(_chunks_of_grams, rows.only_part, columns, backend)


def _require_fitted_rows(bread: Bread, target: int, total: Floats) -> None:
    size = len(bread.basis) + 1
    expected = np.diag(np.r_[bread.fit_intercept, np.ones(size - 1)])
    rss = bread.rss[target]
    slack = residual_slack(bread, target)
    require_same_rows(
        abs(total[:size, :size] - expected).max() < 10 * (AGREEMENT + bread.error)
        and abs(total[-1, -1] - rss) <= slack
        and (total[-1, :size] ** 2).sum() <= slack
    )


def cluster_sums(
    bread: Bread, target: int, fitted: FittedRows, nesting: Nesting | None
) -> ClusterSums:
    backend = fitted.backend
    rows, columns = _in_white(bread, target, fitted.source.map(partial(_decoded, fitted)), backend)
    read = _reader_of_grams(rows, columns, nesting, backend)
    counts, totals = zip(*((len(grams), grams.sum(axis=0)) for grams in read()), strict=True)
    if sum(counts) < 2:
        raise ValueError("every row is in one cluster; errors need at least two")
    total = np.sum(totals, axis=0)
    _require_fitted_rows(bread, target, total)
    squares = total.diagonal()[:-1]
    scales = np.divide(1, np.sqrt(abs(squares)), out=np.zeros(len(squares)), where=squares > 0)
    values, vectors = np.linalg.eigh(total[:-1, :-1] * scales * scales[:, None])
    is_kept = values > NO_INFORMATION * values[-1]
    basis = scales[:, None] * vectors[:, is_kept] / np.sqrt(values[is_kept])
    to_white = basis[: len(bread.basis) + 1]
    return ClusterSums(read, basis, total[-1, :-1] @ basis, to_white, sum(counts))
