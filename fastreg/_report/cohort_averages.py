"""Sun and Abraham's event study: the cells of each relative period, averaged over the cohorts."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastreg._base.types import Floats
from fastreg._formula.arithmetic import columns_in
from fastreg._formula.cohorts import period_name
from fastreg._formula.design import Design
from fastreg._formula.terms import cells_factor
from fastreg._inference.unreplicated import Owners
from fastreg._report.determined import NO_MOVE
from fastreg._report.summarising import tests_of
from fastreg._report.summary import Summary
from fastreg._report.term_columns import TermColumns

ATT = "ATT"
# An average has no error if over this share of it rests on one and the same cluster.
MOST_LONE_SHARE = 0.5
LONE_NOTE = "Some cohorts lie in a single cluster or row, whose own noise these errors leave out."


class Averaging(NamedTuple):
    """From a summary's columns, with a sunab term's cells among them, to those that are shown."""

    matrix: Floats
    cells: range
    term: TermColumns
    overall: Floats | None  # The ATT, from the columns that are shown.

    def places(self, columns: tuple[int, ...]) -> tuple[int, ...]:
        """Return where some other columns then stand."""
        fewer = len(self.cells) - len(self.term.columns)
        return tuple(j if j < self.cells.start else j - fewer for j in columns)

    def renamed(self, names: list[str]) -> list[str]:
        own = [f"{self.term.category}={k}" for k, column in self.term.levels if column is not None]
        return [*names[: self.cells.start], *own, *names[self.cells.stop :]]


def averaging_of(design: Design, first: int) -> Averaging | None:
    """`first` is where the design's columns begin in its summary."""
    if not ((factor := cells_factor(design.terms)) and factor.cohorts):
        return None
    places = design.places[design.terms.index((factor,))]
    cells = range(first + places.start, first + places.stop)
    relative, _, weights = np.array(factor.cohorts.cells).T
    periods, owners = np.unique(relative, return_inverse=True)
    totals = np.bincount(owners, weights)
    averages = np.zeros((len(periods), first + len(design.names)))
    averages[owners, cells] = weights / totals[owners]
    others = np.eye(averages.shape[1])
    matrix = np.vstack([others[: cells.start], averages, others[cells.stop :]])
    columns = tuple(range(cells.start, cells.start + len(periods)))
    column_of = dict.fromkeys(map(float, factor.omitted)) | dict(
        zip(periods.tolist(), columns, strict=True)
    )
    levels = tuple((period_name(k), column_of[k]) for k in sorted(column_of))
    term = TermColumns((factor.label,), columns, columns_in(factor.program)[1], levels, True)
    overall = np.zeros(len(matrix))
    overall[list(columns)] = np.where(periods >= 0, totals, 0)
    return Averaging(matrix, cells, term, overall / overall.sum() if overall.any() else None)


def _owners_of(row: Floats, owners: Owners) -> tuple[int, ...]:
    shares: dict[int, float] = defaultdict(float)
    for j in np.flatnonzero(row) if owners else ():
        for owner in owners[j]:
            shares[owner] += row[j]
    return tuple(owner for owner, share in shares.items() if share > MOST_LONE_SHARE)


@np.errstate(divide="ignore", invalid="ignore")
def averaged(summary: Summary, averaging: Averaging) -> Summary:
    A = averaging.matrix
    behind = summary._behind
    known = np.flatnonzero(~np.isnan(behind.spread))
    transform, middle = summary._correlation_of(known) if len(known) else np.zeros((2, 0, 0))
    scaled = A[:, known] * behind.spread[known]
    sizes = abs(scaled).max(axis=1, initial=1e-300)
    root = scaled / sizes[:, None] @ transform
    lengths = np.sqrt(((root @ middle) * root).sum(axis=1).clip(0))
    root = np.nan_to_num(root / lengths[:, None], posinf=0, neginf=0)
    spread = np.where(A @ np.isnan(behind.spread) > 0, np.nan, sizes * lengths)
    null = behind.null @ A.T
    null[abs(null) <= NO_MOVE * (abs(behind.null) @ A.T)] = 0
    null = null[null.any(axis=1)]
    owners = tuple(_owners_of(row, behind.owners) for row in A)
    coef = A @ behind.coef
    is_free = null.any(axis=0)
    std_error = np.where(is_free | np.array(list(map(bool, owners))), np.nan, spread)

    names = averaging.renamed(summary.names)
    satterthwaite = summary._satterthwaite
    df = summary.df_test
    if satterthwaite:
        df = satterthwaite.of(A)
        satterthwaite = satterthwaite._replace(to_white=A @ satterthwaite.to_white)
    terms = [TermColumns(*each) for each in summary._terms]
    terms = [
        averaging.term
        if each.factors == averaging.term.factors
        else each._replace(
            columns=averaging.places(each.columns),
            levels=tuple(
                (name, j if j is None else averaging.places((j,))[0]) for name, j in each.levels
            ),
        )
        for each in terms
    ]
    averages = []
    if (overall := averaging.overall) is not None:
        averages.append((ATT, overall, bool(_owners_of(overall @ A, behind.owners))))
    # Those notes name cells, which are not shown.
    cell_names = [repr(summary.names[j]) for j in averaging.cells]
    notes = [note for note in summary._notes if not any(name in note for name in cell_names)]
    if any(behind.owners[averaging.cells.start : averaging.cells.stop]):
        notes.append(LONE_NOTE)
    tests = tests_of(
        names,
        np.where(is_free, np.nan, coef),
        std_error,
        root @ middle @ root.T,
        df,
        summary._level,
    )
    return replace(
        summary,
        **tests,
        _factored=summary._factored and (root, middle),
        _underlying=(coef, spread, null, owners if any(owners) else ()),
        _freedom=satterthwaite and tuple(satterthwaite),
        _terms=tuple(map(tuple, terms)),
        _keys=tuple(averaging.renamed(list(summary._keys))),
        _averages=tuple(averages),
        _notes=notes,
    )
