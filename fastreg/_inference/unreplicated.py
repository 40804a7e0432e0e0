"""Coefficients that rest on a single cluster or row, whose robust errors hold no information.

If leaving one cluster out would leave a direction undetermined, that cluster's residuals are zero
along it. The sandwich then omits its variance, however large that is. Two cheap screens clear
ordinary fits: with no effects across clusters, such a direction is null in the meat; with them, it
is nearly absent from most of the clusters.
"""

import math
import operator
from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg._backends.protocol import Backend
from fastreg._base.types import Array, Floats
from fastreg._effects.dummies import Nesting
from fastreg._effects.graph import Cells
from fastreg._effects.slopes import sloped_effects
from fastreg._effects.within import absorb
from fastreg._exceptions import muting
from fastreg._inference.bread import Bread
from fastreg._inference.covariance import FittedRows
from fastreg._inference.totals import Scoring
from fastreg._inputs.arrays import from_array
from fastreg._inputs.labels import weighted_rows_and_labels
from fastreg._inputs.rows import Labels, Rows
from fastreg._levels.levels import Levels
from fastreg._levels.lookup import stacked

# As shares of a direction's information: less than this is none, and less than this of the largest
# is null in the meat.
NOTHING_LEFT = 1e-8
NULL_IN_MEAT = 1e-9
# The other rows' share of a unit direction, as a length, that rounding may give them.
ROUNDING = 1e-11
# A coefficient that moves by more than this along a lost direction is not determined.
NO_BEARING = 1e-6
# Effects spread a cluster's own direction over others, but leave it at least about this share.
LEAST_OWN_SHARE = 0.45
# Wider designs are judged by the meat alone, which costs nothing.
MOST_COLUMNS = 100
# The sample is cut into parts that share no cluster, each with so many rows to a column.
PARTS = 4
SAMPLED_ROWS_PER_COLUMN = 32
LEAST_SAMPLED_ROWS = 2048
# Below this share of the mean information, a part of the sample may lack a direction.
LEAST_SAMPLED_SHARE = 0.25

# For each coefficient, an id of each cluster that it cannot do without.
Owners = tuple[tuple[int, ...], ...]
# Which labels make the clusters: "clusters", "time", or "rows" if each row stands alone.
By = str


class _White(NamedTuple):
    """Rows in white coordinates, each times the root of its weight."""

    values: Floats
    weights: Floats
    ways: list[Levels]  # It is empty if each row stands alone.
    labels: Labels  # A sample has none.
    is_alone: Array  # Whether each row has no copy that stands apart from it.


def _white(scoring: Scoring, by: By, share: float | None, given: Rows) -> list[_White]:
    """Return the rows that have weight, or a sample of some share of them."""
    if not given.count:
        return []
    rows, labels = weighted_rows_and_labels(given, scoring.backend)
    ways = {"clusters": list(labels.clusters), "time": [labels.time], "rows": []}[by]
    if share is not None and rows.count:
        count = math.ceil(share * rows.count)
        chosen = np.sort(np.random.default_rng(0).choice(rows.count, count, replace=False))
        rows = rows.select(
            chosen + rows.selection.start
            if isinstance(rows.selection, range)
            else rows.selection[chosen]
        )
        ways = [Levels(each.columns, each.codes[chosen]) for each in ways]
    rows = scoring.prepared(rows)
    values = np.empty((rows.count, len(scoring.model.regressors)))
    for start, block in rows.blocks(bounded=True):
        own = np.empty((2, values.shape[1], block.n_rows))
        scoring.backend.score_rows(block, scoring.model, own)
        values[start : start + block.n_rows] = own[0].T
    weights = rows.weight_vector()
    counts = given.labels.counts if by == "rows" and share is None else None
    is_alone = np.ones(rows.count, bool) if counts is None else counts == 1
    every = given.labels if share is None else Labels()
    return [_White(values * np.sqrt(weights)[:, None], weights, ways, every, is_alone)]


def _read(bread: Bread, target: int, fitted: FittedRows, by: By, share: float | None) -> _White:
    model = bread.score_model(target, bread.inflation > 1 / NO_BEARING)
    scoring = Scoring(model, bread.sums.units, fitted.schema, fitted.backend)
    parts = fitted.source.reduce(partial(_white, scoring, by, share), operator.add)
    values, weights, ways, labels, is_alone = zip(*parts, strict=True)
    white = np.vstack(values)[:, 1 - bread.fit_intercept :]
    if len(parts) == 1:
        return parts[0]._replace(values=white)

    def joined(columns: tuple[list[Levels], ...]) -> list[Levels]:
        return [stacked(list(each), fitted.backend) for each in zip(*columns, strict=True)]

    own = Labels()
    if share is None:
        slopes = zip(*(each.slopes for each in labels), strict=True)
        own = Labels(
            tuple(joined(tuple(each.effects for each in labels))),
            slopes=tuple(list(map(np.concatenate, zip(*each, strict=True))) for each in slopes),
        )
    return _White(white, np.concatenate(weights), joined(ways), own, np.concatenate(is_alone))


def _codes(white: _White) -> list[Array]:
    return [each.codes for each in white.ways] or [np.arange(len(white.values))]


def _is_spread_out(sample: _White, n_rows: int) -> bool:
    """Return whether each of several sets of clusters has its share of every direction."""
    for ids in _codes(sample):
        _, codes, counts = np.unique(ids, return_inverse=True, return_counts=True)
        least = max(LEAST_SAMPLED_SHARE, 3 * counts.max() / len(codes))
        # Clusters are dealt out by their size, so that the parts are about even.
        parts = np.argsort(np.argsort(counts, kind="stable"))[codes] % PARTS
        for part in range(PARTS):
            own = sample.values[parts == part]
            if not len(own) or np.linalg.eigvalsh(own.T @ own)[0] * n_rows / len(own) < least:
                return False
    return True


def _gram_without(white: _White, kept: Array, nesting: Nesting, backend: Backend) -> Floats:
    """Return the sums of some rows, less the effects that those rows alone give."""
    weights = white.weights[kept]
    values = white.values[kept] / np.sqrt(weights)[:, None]
    levels = [each.take(kept) for each in white.labels.effects]
    slopes = tuple([column[kept] for column in own] for own in white.labels.slopes)
    arguments = from_array("X", values), from_array("y", values[:, 0]), from_array("w", weights)
    rows = Rows(*arguments, labels=Labels(tuple(levels), slopes=slopes))
    cells = Cells(levels, None, weights)
    intercepts = sum(part.basis is None for part in nesting.parts)
    with muting(Warning):
        sloped = sloped_effects(rows, cells, intercepts, backend) if any(slopes) else None
        sums = absorb(rows, cells, backend, lambda _: None, sloped).sums
    scales = sums.units.features_out(np.ones(sums.features))
    return sums.units.weight_out(sums.cross[0, :-1] * scales * scales[:, None])


def _absent_from(white: _White, kept: Array, nesting: Nesting, backend: Backend) -> Floats:
    """Return the directions that some rows lack."""
    shares, directions = np.linalg.eigh(_gram_without(white, kept, nesting, backend))
    faint = directions[:, shares < NOTHING_LEFT]
    if not faint.size:
        return faint.T
    # A far outlier leaves the others a faint share too, which shows in sums of those alone.
    alone = white._replace(values=white.values @ faint)
    shares, mixing = np.linalg.eigh(_gram_without(alone, kept, nesting, backend))
    return (faint @ mixing).T[shares < ROUNDING**2]


def lost_directions(values: Floats, codes: Array, is_alone: Array | bool = True) -> list[Floats]:
    """Return the directions that only one cluster has, for each such cluster.

    The columns of `values` are orthonormal.
    """
    found = []
    for rows in _heavy_clusters(values, codes, 1 - NO_BEARING, is_alone):
        _, roots, directions = np.linalg.svd(values[rows], full_matrices=False)
        is_own = roots**2 > 1 - NOTHING_LEFT
        if not is_own.any():
            continue
        # A far outlier has nearly all of a direction too. Only the other rows tell the two apart.
        own = directions[is_own].T
        growth = np.where(is_own, -1, roots**2 / np.maximum(1 - roots**2, NOTHING_LEFT))
        for _ in range(2):
            outside = values @ own
            outside[rows] = 0
            pull = values.T @ outside
            own = own - pull - directions.T @ (growth[:, None] * (directions @ pull))
        _, sizes, mixing = np.linalg.svd(outside, full_matrices=False)
        found.append((mixing @ own.T)[sizes < ROUNDING])
    return found


def _heavy_clusters(
    values: Floats, codes: Array, least: float, is_alone: Array | bool
) -> list[Array]:
    """Return the rows of each cluster whose leverages add up to so much."""
    is_heavy = np.bincount(codes, np.einsum("ij,ij->i", values, values)) > least
    rows = np.flatnonzero(is_heavy[codes] & is_alone)
    rows = rows[np.argsort(codes[rows], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(codes[rows])) + 1) if len(rows) else []


def _lost_beside_effects(
    white: _White, codes: Array, nesting: Nesting, backend: Backend
) -> list[Floats]:
    found = []
    largest = np.flatnonzero(codes == np.bincount(codes, white.weights).argmax())
    suspects = [
        rows
        for rows in _heavy_clusters(white.values, codes, LEAST_OWN_SHARE, white.is_alone)
        if np.linalg.norm(white.values[rows], 2) ** 2 > LEAST_OWN_SHARE and rows[0] != largest[0]
    ]
    for rows in [*suspects, largest] if white.is_alone[largest[0]] else suspects:
        is_large = white.weights[rows].sum() > LEAST_OWN_SHARE * white.weights.sum()
        if is_large or np.linalg.norm(white.values[rows], 2) ** 2 > LEAST_OWN_SHARE:
            kept = np.flatnonzero(codes != codes[rows[0]])
            found.append(_absent_from(white, kept, nesting, backend))
    return found


def _null_in(meat: Floats, variance: float) -> Floats:
    sizes, directions = np.linalg.eigh(meat)
    return directions.T[sizes <= NULL_IN_MEAT * max(sizes[-1], variance)]


def _lost_columns(bread: Bread, meat: Floats) -> Floats:
    """Return the directions of the single columns that have no score in any cluster."""
    first = 1 - bread.fit_intercept
    to_theta = bread.to_theta(False).hi[np.r_[0, 1 + bread.basis]][first:, first:]
    columns = np.linalg.inv(to_theta).T
    columns /= np.linalg.norm(columns, axis=1, keepdims=True)
    return columns[((columns @ meat) * columns).sum(axis=1) <= NULL_IN_MEAT * meat.diagonal().max()]


def owners_of(to_theta: Floats, lost: list[Floats]) -> Owners:
    """Return the clusters that each coefficient rests on, from each one's lost directions."""
    least = NO_BEARING * np.linalg.norm(to_theta, axis=1)
    bears = np.array([abs(to_theta @ own.T).max(axis=1, initial=0) > least for own in lost])
    if not bears.any():
        return ()
    return tuple(tuple(np.flatnonzero(each).tolist()) for each in bears.T)


def unreplicated(
    bread: Bread,
    target: int,
    fitted: FittedRows,
    by: By,
    meats: list[tuple[Floats, int]],
    nesting: Nesting | None,
) -> Owners:
    """Return no owners if every coefficient is replicated.

    `meats` has one for each way of clustering, in white coordinates, with its count of clusters.
    Effects are given if some of them reach across the clusters.
    """
    first = 1 - bread.fit_intercept
    to_theta = bread.to_theta(False).hi[:, first:]
    size = to_theta.shape[1]
    meats = [(meat[first:, first:], count) for meat, count in meats]
    variance = float(bread.residual_variance[target])
    if not (size and variance > 0 and all(np.isfinite(meat).all() for meat, _ in meats)):
        return ()
    if nesting is not None:
        count = PARTS * max(SAMPLED_ROWS_PER_COLUMN * size, LEAST_SAMPLED_ROWS // PARTS)
        n_rows = bread.sums.n_rows
        if n_rows > PARTS * count and _is_spread_out(
            _read(bread, target, fitted, by, count / n_rows), n_rows
        ):
            return ()
        white = _read(bread, target, fitted, by, None)
        found = [
            _lost_beside_effects(white, each, nesting, bread.backend) for each in _codes(white)
        ]
        return owners_of(to_theta, [own for way in found for own in way])
    nulls = [_null_in(meat, variance) for meat, _ in meats]
    if not any(map(len, nulls)):
        return ()
    if size > MOST_COLUMNS:
        # The totals of G clusters span only G − 1 directions, so then a null one proves nothing.
        lost = [
            null if size - len(null) < count - 1 else _lost_columns(bread, meat)
            for null, (meat, count) in zip(nulls, meats, strict=True)
        ]
        return owners_of(to_theta, lost)
    white = _read(bread, target, fitted, by, None)
    found = [lost_directions(white.values, codes, white.is_alone) for codes in _codes(white)]
    return owners_of(to_theta, [own for way in found for own in way])
