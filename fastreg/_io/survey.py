"""Finding out what kind each column is."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from fastreg._backends.protocol import Backend
from fastreg._base.text import list_names
from fastreg._formula.variables import named
from fastreg._inputs.columns import CATEGORY, DATE, FLAG, NUMBER
from fastreg._io.cells.categories import tidy_name
from fastreg._io.cells.dates import follows_format
from fastreg._io.cells.patterns import are_plain, is_date, is_number, is_quantity
from fastreg._io.formats.table import OTHER, SAMPLE_ROWS, SCALAR, SPAN, Table
from fastreg._levels.levels import Levels
from fastreg._levels.lookalikes import lookalikes, order_of_names
from fastreg._levels.tally import Tally, add_tallies, count_by_level, counted_values
from fastreg._levels.values import Values
from fastreg._moments.summing import MAX_FEATURES

EMPTY = "empty"

# It yields each chunk's table, and the levels of the named columns there.
LevelStream = Callable[[list[str]], Iterator[tuple[Table, list[Levels]]]]


def _mostly(counts: Counter[str], test: Callable[[str], bool]) -> bool:
    passed = [count for text, count in counts.items() if test(text)]
    return 2 * sum(passed) >= counts.total() or 2 * len(passed) > len(counts)


class Survey:
    """One column, and the values that have been seen in it."""

    def __init__(self, table: Table, j: int, categorical: bool = False) -> None:
        self.name = table.names[j]
        self.stored = table.stored_kind(j)
        self.reading = table.reading
        self.categorical = categorical
        self.counts = Counter[str]()  # by name
        self.values: Values | None = None  # in the order of `counts`, once every row is counted
        is_unusable = self.stored == OTHER or (self.stored in (SPAN, SCALAR) and not categorical)
        self.kind = OTHER if is_unusable else EMPTY

    def _kind_of_text(self) -> str:
        # A word that is kept as a level is still a gap among numbers.
        present = {
            text: n for text, n in self.counts.items() if text.lower() not in self.reading.missing
        }
        counts = Counter(present) or self.counts
        date_format = self.reading.strptime_format
        if date_format and _mostly(counts, partial(follows_format, date_format=date_format)):
            return DATE
        if _mostly(counts, is_number):
            return NUMBER
        return DATE if _mostly(counts, is_date) else CATEGORY

    def judge(self) -> None:
        if not self.counts:
            self.kind = EMPTY
        elif self.categorical:
            self.kind = CATEGORY
        elif self.stored in (SPAN, SCALAR):
            self.kind = OTHER
        else:
            self.kind = self.stored or self._kind_of_text()

    def judge_sample(self, cells: list[str]) -> None:
        reading = self.reading
        has_hint = self.categorical or self.stored or reading.date_format or reading.na
        if not has_hint and are_plain(cells):
            self.kind = NUMBER
            return
        for text, count in Counter(cells).items():
            if (name := tidy_name(text)).lower() not in reading.missing_levels:
                self.counts[name] += count
        self.judge()


def _has_values(cells: Any) -> bool:
    if pa.types.is_floating(cells.type):
        return not np.isnan(cells.to_numpy(zero_copy_only=False)).all()
    return bool(cells.null_count < len(cells))


def sample_columns(tables: list[Table], surveys: list[Survey]) -> None:
    """Judge the columns by their first rows, which settle most."""
    typed = [
        each for each in surveys if each.stored in (NUMBER, FLAG, DATE) and not each.categorical
    ]
    if typed and (
        chunk := next(tables[0].chunks([tables[0].find(each.name) for each in typed]), None)
    ):
        for survey, cells in zip(typed, chunk.cells, strict=True):
            survey.kind = str(survey.stored) if _has_values(cells) else EMPTY
    for survey in surveys:
        if survey.stored in (None, CATEGORY):
            cells = []
            for table in tables:
                cells += table.sample(table.find(survey.name))
                if len(cells) >= SAMPLE_ROWS:
                    break
            survey.judge_sample(cells)


def _has_too_many(tally: Tally) -> bool:
    return bool(tally) and len(tally[0].sums) > MAX_FEATURES


def count_levels(surveys: list[Survey], read: LevelStream, backend: Backend) -> None:
    """Count in a read of its own, which ends early once each has more levels than a fit takes."""
    if not surveys:
        return
    tallies: list[Tally] = [()] * len(surveys)
    for table, found in read([survey.name for survey in surveys]):
        for k, (survey, levels) in enumerate(zip(surveys, found, strict=True)):
            if not levels.size or _has_too_many(tallies[k]):
                continue
            if not tallies[k]:  # A part in which a column is empty may have given it any type.
                survey.stored = table.stored_kind(table.find(survey.name))
            tallies[k] = add_tallies(backend, tallies[k], count_by_level(levels))
        if all(map(_has_too_many, tallies)):
            break
    for survey, tally in zip(surveys, tallies, strict=True):
        survey.counts.clear()
        if tally:
            values, counts = counted_values(tally, backend)
            survey.values = named(values.take(slice(MAX_FEATURES + 1)))
            survey.counts.update(dict(zip(survey.values.spelled(), counts.tolist(), strict=False)))
        survey.judge()


def lookalike_notes(name: str, groups: list[list[str]], kept_apart: bool, remedy: str) -> list[str]:
    verdict = "apart" if kept_apart else f"as one; {remedy} would keep them apart"
    return [
        f"column {name!r}: counted {list_names(group)} {verdict}"
        for group in groups
        if len(group) > 1
    ]


def quantity_in(counts: Counter[str]) -> str | None:
    """Return a word that has spoiled a column that was meant as numbers, if there is one."""
    if _mostly(counts, lambda text: is_quantity(text) or is_number(text)) or any(
        map(is_number, counts)
    ):
        words = [text for text in counts if not is_number(text)]
        return next(filter(is_quantity, words), words[0] if words else None)
    return None


def quantity_notes(name: str, counts: Counter[str]) -> list[str]:
    if example := quantity_in(counts):
        return [
            f"column {name!r} has {example[:40]!r}, which is not a number, so its values are levels"
        ]
    return []


def levels_by_name(
    values: Values, counts: Counter[str], kept_apart: bool, are_sorted: bool = False
) -> Values:
    """Return named values in the order of their names, unless they `are_sorted` already.

    Of those that look alike only the commonest stays, unless they are to be `kept_apart`.
    """
    if not kept_apart:
        commonest = {group[0] for group in lookalikes(counts)}
        values = values.take([name in commonest for name in values.spelled()])
    return values if are_sorted else values.take(order_of_names(values.spelled()))
