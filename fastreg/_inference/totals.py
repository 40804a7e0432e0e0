"""The rows' scores, totalled for each cluster or period."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastreg._backends.blocks import Block
from fastreg._backends.lazy_columns import LessLevels, LevelTable, single_columns
from fastreg._backends.problems import ScoreModel
from fastreg._backends.protocol import Backend
from fastreg._base.types import Floats
from fastreg._base.units import Units
from fastreg._inputs.coded_matrix import CodedPart, coded_part
from fastreg._inputs.rows import Rows
from fastreg._inputs.schema import Schema
from fastreg._levels.levels import Levels, combinations
from fastreg._levels.tally import LevelTotals, Tally, add_each
from fastreg._moments.coded_sums import cell_totals
from fastreg._solvers.predictions import Predictor, predictions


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


def _less_coded_terms(
    rows: Rows, part: CodedPart, model: ScoreModel
) -> tuple[Rows, Floats, Floats]:
    """Return the numeric columns, with the indicators' terms taken out of the target.

    Their shift comes too, and the combination of them that is the residual.
    """
    assert rows.y is not None
    combination = model.combination[0]
    numbers = np.array([*part.places, *range(rows.features, len(model.shift))])
    level = combination[0] - np.delete(combination[1:] * model.shift, numbers).sum()
    tables = [
        LevelTable(
            each.codes,
            -np.append(0.0, combination[1:][each.places])[:, None],
            None if each.values is None else each.values[:, None],
        )
        for each in part.blocks
    ]
    y = rows.y._replace(parts=[LessLevels(single_columns(rows.y.parts)[0], tables, 0)])
    own = np.append(level, combination[1 + numbers])
    return Rows(part.numbers, y, rows.weights), model.shift[numbers], own


def residuals_of(rows: Rows, scoring: Scoring) -> Floats:
    """Return the residuals in float64."""
    shift = scoring.model.shift
    combination = scoring.model.combination[0]
    if part := coded_part(rows):
        rows, shift, combination = _less_coded_terms(rows, part, scoring.model)
    elif rows.sparse and rows.units.are_plain:
        n = rows.features
        fitted = predictions(
            Rows(rows.X, selection=rows.selection),
            Predictor(combination[None, : n + 1], np.append(shift[:n], 0)),
            scoring.backend,
        )
        assert rows.y is not None
        targets = Rows(rows.y, selection=rows.selection)
        return fitted[:, 0] + _combined(
            targets, shift[n:], np.append(0, combination[n + 1 :]), scoring.backend
        )
    units = Units(rows.units.features, rows.units.targets, 0)
    plain = Rows(rows.X, rows.y, selection=rows.selection, units=units)
    return _combined(plain, shift, combination, scoring.backend)


def _coded_totals(
    rows: Rows, part: CodedPart, levels: Levels, scoring: Scoring
) -> tuple[Floats, float]:
    backend = scoring.backend
    numbers, own_shift, combination = _less_coded_terms(rows, part, scoring.model)
    block = numbers.whole()
    assert block is not None
    scores = np.empty(rows.count)
    own, rss = backend.level_scores(
        block, levels.codes, levels.size, own_shift, combination, scores
    )
    totals = np.empty((levels.size, rows.features + 1))
    np.multiply.outer(own[:, 0], np.append(1, -scoring.model.shift[: rows.features]), out=totals)
    totals[:, 1:][:, part.places] = own[:, 1:-1]
    for each in part.blocks:
        by_cell = cell_totals(
            (levels.codes, each.codes), (levels.size, each.size + 1), each.times(scores), backend
        )
        totals[:, 1:][:, each.places] += by_cell[:, 1:]
    return totals, rss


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


def _total_in_place(
    rows: Rows, keys: Sequence[list[Levels]], numbered: Sequence[Levels], scoring: Scoring
) -> Scored | None:
    """Make the scores as they are totalled, in one read for each grouping, or return None."""
    model = scoring.model
    part = coded_part(rows)
    block = rows.whole()
    tallies: list[Tally] = []
    for own_keys, levels in zip(keys, numbered, strict=True):
        if part:
            totals, rss = _coded_totals(rows, part, levels, scoring)
        elif block:
            totals, rss = scoring.backend.level_scores(
                block, levels.codes, levels.size, model.shift, model.combination[0]
            )
        else:
            return None
        tallies.append((LevelTotals(own_keys, _regressors(totals, model)),))
    return Scored(tallies, rows.count, rss) if np.isfinite(rss) else None


@np.errstate(over="ignore", invalid="ignore")
def total_scores(rows: Rows, groupings: list[list[Levels]], scoring: Scoring) -> Scored:
    """Return a tally for each grouping, which is by the distinct combinations of its levels."""
    rows = scoring.prepared(rows)
    backend = scoring.backend
    keys, numbered = zip(*(combinations(levels, backend) for levels in groupings), strict=True)
    if not scoring.model.precise and (scored := _total_in_place(rows, keys, numbered, scoring)):
        return scored
    residuals = residuals_of(rows, scoring)
    scores = rows.weight_vector() * residuals if rows.weights else residuals
    if not np.isfinite(rss := float(np.einsum("i,i", scores, residuals))):
        rows.refuse_bad_values()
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


def is_whole_sparse(rows: Rows) -> bool:
    return rows.sparse is not None and rows.units.are_plain and rows.count == rows.sparse.shape[0]


def sparse_totals(rows: Rows, scores: Floats, levels: Levels, shift: Floats) -> tuple[Any, Floats]:
    """Return each level's Σ s·[1, x] as a sparse matrix, and what is left of the shift.

    Only a column that is in every row can be shifted beforehand.
    """
    from scipy import sparse

    assert rows.sparse is not None
    X = sparse.csr_array(rows.sparse.matrix, dtype=np.float64, copy=True)
    is_full = np.bincount(X.indices, minlength=rows.features) == rows.count
    X.data -= np.where(is_full, shift, 0)[X.indices]
    places = np.arange(rows.count + 1)
    by_level = sparse.csc_array((scores, levels.codes, places), (levels.size, rows.count)).tocsr()
    totals = sparse.hstack([sparse.csr_array(by_level.sum(axis=1)[:, None]), by_level @ X], "csr")
    return totals, np.where(is_full, 0, shift)
