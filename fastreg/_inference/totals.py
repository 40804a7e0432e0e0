"""The rows' scores, totalled for each cluster or period."""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from fastreg._backends.problems import ScoreModel
from fastreg._backends.protocol import Backend
from fastreg._backends.selection import level_backend
from fastreg._base.types import Floats
from fastreg._base.units import Units
from fastreg._inputs.coded import CodedPart, coded_part
from fastreg._inputs.labels import Labels, combinations
from fastreg._inputs.rows import Rows
from fastreg._inputs.schema import Schema
from fastreg._moments.tally import Tally, Totals, add_each, block_of


class Scoring(NamedTuple):
    """All that a part needs to make its scores."""

    model: ScoreModel
    units: Units
    schema: Schema
    backend: Backend

    def prepared(self, rows: Rows) -> Rows:
        self.schema.joined(Schema.of(rows), "the model")
        return rows.in_units(self.units)


def weights_of(rows: Rows) -> Floats | None:
    if not rows.weights:
        return None
    units = Units(np.array([rows.units.weight]), np.zeros(0, np.int64), 0)
    alone = Rows(rows.weights, selection=rows.selection, units=units)
    return np.concatenate([values[:, 0] for _, values in alone.matrices()])


def _combined(rows: Rows, shift: Floats, combination: Floats, backend: Backend) -> Floats:
    """combination·[1, columns − shift], for rows with no weights."""
    values = np.empty((rows.count, 1))
    for start, block in rows.blocks():
        as_features = block._replace(features=len(shift), targets=0)
        backend.predict(as_features, shift, combination[None], values[start : start + block.n_rows])
    return values[:, 0]


def residuals_of(rows: Rows, scoring: Scoring) -> Floats:
    """In float64."""
    shift = scoring.model.shift
    combination = scoring.model.combination[0]
    part = coded_part(rows)
    if part is None:
        units = Units(rows.units.features, rows.units.targets, 0)
        plain = Rows(rows.X, rows.y, selection=rows.selection, units=units)
        return _combined(plain, shift, combination, scoring.backend)
    numbers = np.array([*part.places, *range(rows.features, len(shift))])
    level = combination[0] - np.delete(combination[1:] * shift, numbers).sum()
    own = np.append(level, combination[1 + numbers])
    of_numbers = _combined(Rows(part.numbers, rows.y), shift[numbers], own, scoring.backend)
    return of_numbers + part.coded_terms(combination[1:])


def _coded_totals(
    rows: Rows, part: CodedPart, scores: Floats, labels: Labels, scoring: Scoring
) -> Floats:
    shift = scoring.model.shift[: rows.features]
    block = Rows(part.numbers).whole()
    assert block is not None
    own = level_backend(scoring.backend).level_sums(
        block, labels.codes, labels.size, shift[part.places], scores
    )
    totals = np.empty((labels.size, rows.features + 1))
    np.multiply.outer(own[:, 0], np.append(1, -shift), out=totals)
    totals[:, 1:][:, part.places] = own[:, 1:]
    for each in part.blocks:
        cells = labels.codes * np.int64(each.size + 1) + each.codes
        shape = (labels.size, each.size + 1)
        by_cell = np.bincount(cells, each.times(scores), shape[0] * shape[1])
        totals[:, 1:][:, each.places] += by_cell.reshape(shape)[:, 1:]
    return totals


def _regressors(totals: Floats, model: ScoreModel) -> Floats:
    size = len(model.regressors)
    is_prefix = (model.regressors == np.arange(size)).all()
    return totals[:, :size] if is_prefix else totals[:, model.regressors]


def _block_totals(
    rows: Rows, scores: Floats, groupings: list[Labels], scoring: Scoring
) -> Iterator[list[tuple[Labels, Floats]]]:
    """For each block: each grouping's levels there, and their totals."""
    model = scoring.model
    backend = scoring.backend
    if not model.precise and (part := coded_part(rows)):
        found = [_coded_totals(rows, part, scores, labels, scoring) for labels in groupings]
        yield [
            (labels, _regressors(each, model))
            for labels, each in zip(groupings, found, strict=True)
        ]
        return
    for start, block in rows.blocks(bounded=model.precise):
        here = slice(start, start + block.n_rows)
        own = [each if block.n_rows == rows.count else each.take(here) for each in groupings]
        shift = model.shift
        factors = scores[here]
        if model.precise:  # White coordinates have no cancellation left for the sums to suffer.
            white = np.empty((2, len(model.regressors), block.n_rows))
            factors = backend.score_rows(block, model, white)[1]
            block = block_of(white[0].T)
            shift = np.zeros(len(model.regressors))
        found = [
            level_backend(backend).level_sums(block, *each[1:], each.size, shift, factors)
            for each in own
        ]
        found = [each[:, 1:] if model.precise else _regressors(each, model) for each in found]
        yield list(zip(own, found, strict=True))


class Scored(NamedTuple):
    tallies: list[Tally]
    n_rows: int
    rss: float


def add_scored(backend: Backend, first: Scored, second: Scored) -> Scored:
    tallies = add_each(backend, first.tallies, second.tallies)
    return Scored(tallies, first.n_rows + second.n_rows, first.rss + second.rss)


@np.errstate(over="ignore", invalid="ignore")
def total_scores(rows: Rows, groupings: list[list[Labels]], scoring: Scoring) -> Scored:
    """A tally for each grouping, which is by the distinct combinations of its labels."""
    rows = scoring.prepared(rows)
    backend = scoring.backend
    residuals = residuals_of(rows, scoring)
    weights = weights_of(rows)
    scores = residuals if weights is None else weights * residuals
    if not np.isfinite(rss := float(np.einsum("i,i", scores, residuals))):
        rows.refuse_bad_values()
    distinct = []
    numbered = []
    for labels in groupings:
        keys, codes = combinations(labels, backend)
        distinct.append(keys)
        numbered.append(Labels([np.arange(len(keys[0].codes))], codes))

    def tallies(found: list[tuple[Labels, Floats]]) -> list[Tally]:
        return [
            (
                Totals(
                    keys
                    if own.size == len(keys[0].codes)
                    else [key.take(own.levels[0]) for key in keys],
                    sums,
                ),
            )
            for keys, (own, sums) in zip(distinct, found, strict=True)
        ]

    blocks = map(tallies, _block_totals(rows, scores, numbered, scoring))
    return Scored(reduce(lambda a, b: add_each(backend, a, b), blocks), rows.count, rss)
