"""Rows that hold a table's totals or averages are no observations."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from fastreg._base.types import Floats
from fastreg._inputs.arrow_columns import in_one_piece
from fastreg._tables.patterns import is_number
from fastreg._tables.read_options import ReadOptions, tidy
from fastreg._tables.text.numbers import (
    Style,
    commonest_unit,
    given_style,
    read_numbers,
    style_shown,
)

# A total may be of values that were rounded after it was taken.
TOLERANCE = 5e-3
# A labelled row that is this near to the sums is hardly an observation.
NEARLY = 0.2
# With no label, sums count if two columns have at least the first count of terms, or one the
# second.
FEW_TERMS = 3
MANY_TERMS = 8
_TOTAL = re.compile(r"((grand|overall) |sub-?)?totals?:?|sum:?", re.IGNORECASE)
_AVERAGE = re.compile(r"(average|avg\.?|mean):?", re.IGNORECASE)
_SUBTOTAL = re.compile(r"(.* )?(sub-?)?totals?(:| .*)?", re.IGNORECASE)
# These are also names and states, so they count only below a row of totals or averages.
_STATISTIC = re.compile(
    r"(count|n|min(imum)?|max(imum)?|median|s\.?[de]\.?|var(iance)?|st(d|andard)?\.? ?"
    r"(dev(iation)?|err(or)?)?\.?):?",
    re.IGNORECASE,
)

Row = list[str]
# It gives the first cells of a column.
Sampler = Callable[[int], list[str]]


def is_labelled_total(row: Row) -> bool:
    return any(_TOTAL.fullmatch(tidy(cell)) for cell in row)


def is_labelled(row: Row) -> bool:
    return is_labelled_total(row) or any(_AVERAGE.fullmatch(tidy(cell)) for cell in row)


def is_statistic(row: Row) -> bool:
    return not is_labelled(row) and any(_STATISTIC.fullmatch(tidy(cell)) for cell in row)


def may_be_subtotal(row: Row) -> bool:
    return any("total" in cell.lower() and _SUBTOTAL.fullmatch(tidy(cell)) for cell in row)


def numeric_places(row: Row) -> list[int]:
    return [j for j, cell in enumerate(row) if is_number(tidy(cell))]


def _rough_size(cell: str) -> float:
    """Return a cell's digits as a number, whatever its marks. A column's cells compare roughly."""
    with suppress(ValueError):
        return abs(float(cell))
    return float("0" + re.sub(r"[^0-9]", "", re.sub(r"[.,][0-9]{1,2}\D*$", "", cell))[:300])


def stands_out(row: Row, sample: Sampler) -> bool:
    """Return whether half of a row's numbers outweigh the first rows', so that a read is due."""
    places = numeric_places(row)[:MANY_TERMS]
    outlying = 0
    for j in places:
        cells = sample(j)[:-1][:200]
        size = _rough_size(row[j])
        if cells and not any(_rough_size(cell) >= size for cell in cells):
            outlying += 1
    return bool(places) and 2 * outlying >= len(places)


def outweighs_the_next(row: Row, sample: Sampler) -> bool:
    """Return whether half of a first row's numbers could hold those below, so a read is due."""
    places = numeric_places(row)[:MANY_TERMS]
    below = [sum(map(_rough_size, sample(j)[1:200])) * (1 - TOLERANCE) for j in places]
    count = sum(0 < size <= _rough_size(row[j]) for j, size in zip(places, below, strict=True))
    return bool(places) and 2 * count >= len(places)


class NumberReader:
    """Reads the columns in which some rows have a number."""

    def __init__(self, rows: list[Row], sample: Sampler, reading: ReadOptions) -> None:
        self.missing = reading.missing
        self.places = sorted({j for row in rows for j in numeric_places(row)})
        samples = list(map(sample, self.places))
        self.style = given_style(reading) or style_shown([], samples) or Style(".")
        self.units = [commonest_unit(cells) or "" for cells in samples]

    def read(self, columns: list[Any]) -> Floats:
        """Return a row for each of the columns, with zero where there is no number."""
        found = [
            read_numbers(in_one_piece(cells), self.style, unit, self.missing).values
            for cells, unit in zip(columns, self.units, strict=True)
        ]
        return np.nan_to_num(np.array(found))


class ColumnTotals(NamedTuple):
    """What the other rows have in each column."""

    sums: Floats
    largest: Floats
    terms: Floats  # the count of values that are not zero
    n_rows: int

    @staticmethod
    def of(blocks: Iterable[Floats], width: int) -> "ColumnTotals":
        sums, largest, terms = np.zeros((3, width))
        count = 0
        for block in blocks:
            sums += block.sum(axis=1)
            largest = np.maximum(largest, abs(block).max(axis=1, initial=0))
            terms += np.count_nonzero(block, axis=1)
            count += block.shape[1]
        return ColumnTotals(sums, largest, terms, count)

    def hold_labelled_sums(self, last: Floats) -> bool:
        """One small count that happens to add up, such as a dummy's, shows nothing."""
        is_sum = (abs(self.sums - last) <= TOLERANCE * abs(last)) & (last != 0)
        is_telling = (self.terms >= MANY_TERMS) | (last != np.rint(last)) | (abs(last) > 100)
        is_most = 2 * is_sum.sum() > np.count_nonzero(last)
        return bool(is_most or (is_sum & is_telling & (self.terms > 1)).any())

    def hold_sums(self, last: Floats, cells: list[str]) -> bool:
        """Return whether a row with no label holds sums that chance cannot explain."""
        decimals = np.array([len(re.sub(r"^[^.,]*|.*[.,]|\D", "", cell)) for cell in cells])
        rounding = np.where(decimals > 0, 10.0**-decimals * np.sqrt(self.terms), 0)
        is_sum = abs(self.sums - last) <= np.clip(rounding, 1e-9 * abs(last), TOLERANCE * abs(last))
        is_sum &= (abs(last) > self.largest) & (self.terms >= FEW_TERMS)
        is_sure = is_sum.sum() >= 2 or (self.terms[is_sum] >= MANY_TERMS).any()
        return bool(is_sure and 2 * is_sum.sum() >= len(is_sum))

    def hold_means(self, last: Floats) -> bool:
        means = self.sums / max(self.n_rows, 1)
        is_mean = (abs(means - last) <= TOLERANCE * self.largest) & (last != 0)
        return bool(is_mean.any() and 2 * is_mean.sum() >= np.count_nonzero(last))

    def are_near(self, last: Floats) -> bool:
        is_near = (abs(self.sums - last) <= NEARLY * abs(last)) & (abs(last) > 2 * self.largest)
        # With subtotals above it, every value has been counted twice.
        is_half = (abs(self.sums - 2 * last) <= TOLERANCE * abs(last)) & (abs(last) > self.largest)
        return bool(is_near.any() or (is_half & (self.terms >= MANY_TERMS)).any())
