"""Finding out what kind each column is."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from fastreg._design.columns import CATEGORY, DATE, FLAG, NUMBER
from fastreg._inputs.labels import Labels, level_text
from fastreg._inputs.schema import list_names
from fastreg._moments.summing import MAX_FEATURES
from fastreg.tables._cells.dates import follows_format
from fastreg.tables._cells.levels import level_of
from fastreg.tables._cells.spelling import are_plain, is_date, is_number, is_quantity
from fastreg.tables._formats.table import OTHER, SAMPLE_ROWS, SCALAR, Table

EMPTY = "empty"

# For each chunk of every table, the levels of the named columns.
LevelReader = Callable[[list[str]], Iterator[list[Labels]]]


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
        self.counts = Counter[str]()
        is_unusable = self.stored == OTHER or (self.stored == SCALAR and not categorical)
        self.kind = OTHER if is_unusable else EMPTY

    def judge(self) -> None:
        date_format = self.reading.strptime_format
        counts = self.counts
        if not counts:
            self.kind = EMPTY
        elif self.categorical or self.stored:
            self.kind = CATEGORY if self.categorical else str(self.stored)
        else:
            # A word that is kept as a level is still a gap among numbers.
            counts = (
                Counter({t: n for t, n in counts.items() if t.lower() not in self.reading.missing})
                or counts
            )
            if date_format and _mostly(counts, partial(follows_format, date_format=date_format)):
                self.kind = DATE
            else:
                self.kind = (
                    NUMBER
                    if _mostly(counts, is_number)
                    else DATE
                    if _mostly(counts, is_date)
                    else CATEGORY
                )

    def judge_sample(self, cells: list[str]) -> None:
        reading = self.reading
        if not (self.categorical or self.stored or reading.date_format or reading.na) and are_plain(
            cells
        ):
            self.kind = NUMBER
            return
        for text, count in Counter(cells).items():
            if (level := level_of(text)).lower() not in reading.missing_levels:
                self.counts[level] += count
        self.judge()


def _has_values(cells: Any) -> bool:
    if pa.types.is_floating(cells.type):
        return not np.isnan(cells.to_numpy(zero_copy_only=False)).all()
    return bool(cells.null_count < len(cells))


def sample_columns(tables: list[Table], surveys: list[Survey]) -> None:
    """The first rows settle most columns."""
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


def count_levels(surveys: list[Survey], read: LevelReader) -> None:
    """In a read of its own, which ends early once each has more levels than any fit could take."""
    for survey in surveys:
        survey.counts.clear()
    for found in read([survey.name for survey in surveys]) if surveys else ():
        for survey, ((levels,), codes) in zip(surveys, found, strict=True):
            if len(survey.counts) <= MAX_FEATURES:
                counts = np.bincount(codes + 1, minlength=len(levels) + 1)[1:].tolist()
                survey.counts.update(
                    dict(zip(map(level_text, levels[: MAX_FEATURES + 1]), counts, strict=False))
                )
        if all(len(survey.counts) > MAX_FEATURES for survey in surveys):
            break
    for survey in surveys:
        survey.judge()


def lookalike_notes(name: str, groups: list[list[str]], kept_apart: bool, remedy: str) -> list[str]:
    verdict = "apart" if kept_apart else f"as one; {remedy} would keep them apart"
    return [
        f"column {name!r}: counted {list_names(group)} {verdict}"
        for group in groups
        if len(group) > 1
    ]


def quantity_in(counts: Counter[str]) -> str | None:
    """A value that suggests that the column was meant as numbers, which a word has spoiled."""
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
