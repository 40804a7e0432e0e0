"""The rows' scores, totalled for each cluster or period."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastreg._backends.blocks import Block
from fastreg._backends.problems import ScoreModel
from fastreg._backends.protocol import Backend
from fastreg._base.types import Floats
from fastreg._base.units import Units
from fastreg._inputs.coded_matrix import CodedPart, coded_part
from fastreg._inputs.rows import Rows
from fastreg._inputs.schema import Schema
from fastreg._levels.levels import Levels, combinations
from fastreg._levels.tally import LevelTotals, Tally, add_each


class Scoring(NamedTuple):
    """All that a part needs to make its scores."""

    model: ScoreModel
    units: Units
    schema: Schema
    backend: Backend

    def prepared(self, rows: Rows) -> Rows:
        self.schema.joined(Schema.of(rows), "the model")
        return rows.in_units(self.units)


def _combined(rows: Rows, shift: Floats, combination: Floats, backend: Backend) -> Floats:
    """Return combination·[1, columns − shift], for rows with no weights."""
    values = np.empty((rows.count, 1))
    for start, block in rows.blocks():
        as_features = block._replace(features=len(shift), targets=0)
        backend.predict(as_features, shift, combination[None], values[start : start + block.n_rows])
    return values[:, 0]


def residuals_of(rows: Rows, scoring: Scoring) -> Floats:
    """Return the residuals in float64."""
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
    rows: Rows, part: CodedPart, scores: Floats, levels: Levels, scoring: Scoring
) -> Floats:
    shift = scoring.model.shift[: rows.features]
    block = Rows(part.numbers).whole()
    assert block is not None
    own = scoring.backend.level_sums(block, levels.codes, levels.size, shift[part.places], scores)
    totals = np.empty((levels.size, rows.features + 1))
    np.multiply.outer(own[:, 0], np.append(1, -shift), out=totals)
    totals[:, 1:][:, part.places] = own[:, 1:]
    for each in part.blocks:
        cells = levels.codes * np.int64(each.size + 1) + each.codes
        shape = (levels.size, each.size + 1)
        by_cell = np.bincount(cells, each.times(scores), shape[0] * shape[1])
        totals[:, 1:][:, each.places] += by_cell.reshape(shape)[:, 1:]
    return totals


def _regressors(totals: Floats, model: ScoreModel) -> Floats:
    size = len(model.regressors)
    is_prefix = (model.regressors == np.arange(size)).all()
    return totals[:, :size] if is_prefix else totals[:, model.regressors]


def _block_totals(
    rows: Rows, scores: Floats, groupings: list[Levels], scoring: Scoring
) -> Iterator[list[tuple[Levels, Floats]]]:
    """Yield, for each block, each grouping's levels there and their totals."""
    model = scoring.model
    backend = scoring.backend
    if not model.precise and (part := coded_part(rows)):
        found = [_coded_totals(rows, part, scores, levels, scoring) for levels in groupings]
        yield [
            (levels, _regressors(each, model))
            for levels, each in zip(groupings, found, strict=True)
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
            block = Block.of_matrix(white[0].T)
            shift = np.zeros(len(model.regressors))
        found = [backend.level_sums(block, each.codes, each.size, shift, factors) for each in own]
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
def total_scores(rows: Rows, groupings: list[list[Levels]], scoring: Scoring) -> Scored:
    """Return a tally for each grouping, which is by the distinct combinations of its levels."""
    rows = scoring.prepared(rows)
    backend = scoring.backend
    residuals = residuals_of(rows, scoring)
    scores = rows.weight_vector() * residuals if rows.weights else residuals
    if not np.isfinite(rss := float(np.einsum("i,i", scores, residuals))):
        rows.refuse_bad_values()
    keys, numbered = zip(*(combinations(levels, backend) for levels in groupings), strict=True)
    tallies: list[Tally] = []
    for found in _block_totals(rows, scores, list(numbered), scoring):
        own = [(_totals_by_key(*arguments),) for arguments in zip(keys, found, strict=True)]
        tallies = add_each(backend, tallies, list(own))
    return Scored(tallies, rows.count, rss)


def _totals_by_key(keys: list[Levels], found: tuple[Levels, Floats]) -> LevelTotals:
    """Return a block's totals, whose levels are numbered among all the distinct `keys`."""
    numbered, sums = found
    if numbered.size < len(keys[0]):
        keys = [key.take(numbered.values.array) for key in keys]
    return LevelTotals(keys, sums)
