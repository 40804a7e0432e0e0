"""A last row that holds the table's totals is no observation."""

import numpy as np

from fastreg._inputs.arrow_columns import in_one_piece
from fastreg._io.cells.numbers import (
    Style,
    commonest_unit,
    given_style,
    read_numbers,
    style_shown,
)
from fastreg._io.cells.patterns import is_number
from fastreg._io.formats.table import Chunk, Table
from fastreg._io.read_options import tidy

# A total may be of values that were rounded after it was taken.
TOLERANCE = 5e-3


def _holds_a_sum(table: Table, footer: list[str]) -> bool:
    """Return whether the footer holds a sum other than zero. This takes a read of its own."""
    places = [j for j, cell in enumerate(footer[: len(table.names)]) if is_number(tidy(cell))]
    samples = list(map(table.sample, places))
    above, last = np.zeros((2, len(places)))
    style = given_style(table.reading) or style_shown([], samples) or Style(".")
    units = [commonest_unit(sample) or "" for sample in samples]
    for chunk in table.chunks(places):
        for k, cells in enumerate(chunk.cells):
            found = read_numbers(in_one_piece(cells), style, units[k], table.reading.missing)
            (last if chunk.footer else above)[k] += np.nansum(found.values)
    return bool(((abs(above - last) <= TOLERANCE * abs(last)) & (last != 0)).any())


def is_total(table: Table, chunk: Chunk) -> bool:
    if chunk.footer is None:
        return False
    if table.ends_in_total is None:
        table.ends_in_total = _holds_a_sum(table, chunk.footer)
        if table.ends_in_total:
            table.note("the last row is labelled as a total and holds the sums, so it is left out")
        else:
            table.note("the last row is labelled as a total but holds no sum, so it counts as data")
    return table.ends_in_total
