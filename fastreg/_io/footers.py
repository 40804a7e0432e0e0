"""A last row that holds the table's totals is no observation."""

import re
from contextlib import suppress
from typing import Any

import numpy as np

from fastreg._base.types import Floats
from fastreg._inputs.arrow_columns import in_one_piece
from fastreg._io.cells.numbers import Style, commonest_unit, given_style, read_numbers, style_shown
from fastreg._io.cells.patterns import is_number
from fastreg._io.formats.below import is_labelled_total
from fastreg._io.formats.table import Chunk, Table
from fastreg._io.read_options import tidy

# A total may be of values that were rounded after it was taken.
TOLERANCE = 5e-3
# With no label, sums count if two columns have at least the first count of terms, or one the
# second.
FEW_TERMS = 3
MANY_TERMS = 8


class _NumberReader:
    """Reads the columns in which a last row has a number."""

    def __init__(self, table: Table, row: list[str]) -> None:
        self.missing = table.reading.missing
        self.places = [j for j, cell in enumerate(row[: len(table.names)]) if is_number(tidy(cell))]
        self.samples = list(map(table.sample, self.places))
        self.style = given_style(table.reading) or style_shown([], self.samples) or Style(".")
        self.units = [commonest_unit(sample) or "" for sample in self.samples]

    def read(self, k: int, cells: Any) -> Floats:
        return np.nan_to_num(
            read_numbers(in_one_piece(cells), self.style, self.units[k], self.missing).values
        )


def _rough_size(cell: str) -> float:
    """Return a cell's digits as a number, whatever its marks. A column's cells compare roughly."""
    with suppress(ValueError):
        return abs(float(cell))
    return float("0" + re.sub(r"[^0-9]", "", re.sub(r"[.,][0-9]{1,2}\D*$", "", cell))[:300])


def stands_out(table: Table, row: list[str]) -> bool:
    """Return whether half of a row's numbers outweigh the first rows', so that a read is due."""
    places = [j for j, cell in enumerate(row[: len(table.names)]) if is_number(tidy(cell))]
    places = places[:MANY_TERMS]
    outlying = 0
    for j in places:
        cells = table.sample(j)[:-1][:200]
        size = _rough_size(row[j])
        if cells and not any(_rough_size(cell) >= size for cell in cells):
            outlying += 1
    return bool(places) and 2 * outlying >= len(places)


def _holds_sums(table: Table, row: list[str], is_labelled: bool) -> bool:
    """Return whether a row holds sums that chance cannot explain. This takes a read of its own."""
    reader = _NumberReader(table, row)
    above, last, largest, terms = np.zeros((4, len(reader.places)))
    for chunk in table.chunks(reader.places):
        for k, cells in enumerate(chunk.cells):
            values = reader.read(k, cells)
            if chunk.footer:
                last[k] = values[0]
            elif not chunk.is_note:
                above[k] += values.sum()
                largest[k] = abs(values).max(initial=largest[k])
                terms[k] += np.count_nonzero(values)
    if is_labelled:
        return bool(((abs(above - last) <= TOLERANCE * abs(last)) & (last != 0)).any())
    decimals = np.array([len(re.sub(r"^[^.,]*|.*[.,]|\D", "", row[j])) for j in reader.places])
    rounding = np.where(decimals > 0, 10.0**-decimals * np.sqrt(terms), 0)
    is_sum = abs(above - last) <= np.clip(rounding, 1e-9 * abs(last), TOLERANCE * abs(last))
    is_sum &= (abs(last) > largest) & (terms >= FEW_TERMS)
    is_sure = is_sum.sum() >= 2 or (terms[is_sum] >= MANY_TERMS).any()
    return bool(is_sure and 2 * is_sum.sum() >= len(is_sum))


def is_below_table(table: Table, chunk: Chunk) -> bool:
    if chunk.footer is None:
        return chunk.is_note
    if table.ends_in_total is None:
        is_labelled = is_labelled_total(chunk.footer)
        table.ends_in_total = _holds_sums(table, chunk.footer, is_labelled)
        if table.ends_in_total and is_labelled:
            table.note("the last row is labelled as a total and holds the sums, so it is left out")
        elif table.ends_in_total:
            table.note(
                "the last row holds the sums of those above it, so it is left out as a total; "
                "--rows would keep it"
            )
        elif is_labelled:
            table.note("the last row is labelled as a total but holds no sum, so it counts as data")
    return table.ends_in_total
